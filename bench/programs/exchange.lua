-- An order book fed by coroutines: linked queues, listeners, varargs, pcall and sorting.
local scale = tonumber(arg[1]) or 1

local Book = {}
Book.__index = Book

function Book.new()
  return setmetatable({ buy = {}, sell = {}, listeners = {} }, Book)
end

function Book:listen(listener) table.insert(self.listeners, listener) end

function Book:emit(...)
  for _, listener in ipairs(self.listeners) do listener(...) end
end

function Book:rest(order)
  local queues = self[order.side]
  local queue = queues[order.price]
  if queue then
    queue.last.next, queue.last = order, order
  else
    queues[order.price] = { first = order, last = order }
  end
end

function Book:submit(order)
  if order.amount == 0 then error({ reason = "empty order" }) end
  local buying = order.side == "buy"
  local queues = buying and self.sell or self.buy
  for price = buying and 95 or 105, order.price, buying and 1 or -1 do
    while queues[price] do
      local queue = queues[price]
      local other = queue.first
      local amount = math.min(order.amount, other.amount)
      order.amount, other.amount = order.amount - amount, other.amount - amount
      self:emit(order.owner, other.owner, price, buying and amount or -amount)
      if other.amount == 0 then
        queue.first = other.next
        if not queue.first then queues[price] = nil end
      end
      if order.amount == 0 then return end
    end
  end
  self:rest(order)
end

local function trader(id)
  local self = { name = ("trader%02d"):format(id), cash = 0, stock = 0 }
  self.next_order = coroutine.wrap(function()
    local seed = id * 7717
    while true do
      seed = seed * 16807 % 2147483647
      coroutine.yield({
        owner = self, side = seed % 2 == 0 and "buy" or "sell",
        price = 95 + seed // 2 % 11, amount = seed // 32 % 50,
      })
    end
  end)
  return self
end

local book, traders = Book.new(), {}
for id = 1, 20 do traders[id] = trader(id) end

local trades, rejected = 0, 0
book:listen(function() trades = trades + 1 end)
book:listen(function(taker, maker, price, amount)
  taker.cash, taker.stock = taker.cash - price * amount, taker.stock + amount
  maker.cash, maker.stock = maker.cash + price * amount, maker.stock - amount
end)

for round = 1, math.ceil(180000 * scale) do
  for _, each in ipairs(traders) do
    local ok, problem = pcall(book.submit, book, each.next_order())
    if not ok then
      assert(problem.reason == "empty order")
      rejected = rejected + 1
    end
  end
  if round % 50 == 0 then
    book.buy, book.sell = {}, {}
    table.sort(traders, function(a, b)
      if a.cash ~= b.cash then return a.cash > b.cash end
      return a.name < b.name
    end)
  end
end

print("trades", trades, "rejected", rejected)
for i = 1, 5 do print(traders[i].name, traders[i].cash, traders[i].stock) end
