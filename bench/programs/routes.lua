-- Shortest routes and hop counts in a graph of named towns: hash maps, a heap and a queue.
local scale = tonumber(arg[1]) or 1
local TOWNS = 2000

local Heap = {}
Heap.__index = Heap

function Heap:push(item)
  local i = #self + 1
  while i > 1 and self[i // 2].cost > item.cost do
    self[i] = self[i // 2]
    i = i // 2
  end
  self[i] = item
end

function Heap:pop()
  local top, last = self[1], table.remove(self)
  local count, i = #self, 1
  if count == 0 then return top end
  while 2 * i <= count do
    local child = 2 * i
    if child < count and self[child + 1].cost < self[child].cost then child = child + 1 end
    if self[child].cost >= last.cost then break end
    self[i] = self[child]
    i = child
  end
  self[i] = last
  return top
end

local function cheapest(roads, start)
  local costs, open = { [start] = 0 }, setmetatable({}, Heap)
  open:push({ town = start, cost = 0 })
  while #open > 0 do
    local step = open:pop()
    if step.cost == costs[step.town] then
      for town, length in pairs(roads[step.town]) do
        local cost = step.cost + length
        if cost < (costs[town] or math.maxinteger) then
          costs[town] = cost
          open:push({ town = town, cost = cost })
        end
      end
    end
  end
  return costs
end

local function fewest_hops(roads, start)
  local hops, queue, head, tail = { [start] = 0 }, { start }, 1, 1
  while head <= tail do
    local from = queue[head]
    queue[head], head = nil, head + 1
    for town in pairs(roads[from]) do
      if not hops[town] then
        hops[town] = hops[from] + 1
        tail = tail + 1
        queue[tail] = town
      end
    end
  end
  return hops
end

local function total(map)
  local sum = 0
  for _, value in pairs(map) do sum = sum + value end
  return sum
end

local function name(n) return "town" .. n % TOWNS end

local roads = {}
for n = 1, TOWNS do roads[name(n)] = {} end
for n = 1, TOWNS do
  for _, m in ipairs({ n + 1, n + 45, n * n + 7 }) do
    local length = 1 + (n * 13 + m * 7) % 97
    roads[name(n)][name(m)], roads[name(m)][name(n)] = length, length
  end
end

local distance, hops = 0, 0
for trip = 1, math.ceil(630 * scale) do
  distance = distance + total(cheapest(roads, name(trip * 61)))
  hops = hops + total(fewest_hops(roads, name(trip * 67)))
end
print("distance", distance, "hops", hops)
