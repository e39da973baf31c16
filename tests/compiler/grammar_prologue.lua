-- The start of every generated Lua program; see grammar_lua.c.
local up, calls_left, checksum = 1, 0, 0
local list, map = {1, 2, 3.5, 4}, {[1.5] = 1, [true] = 2, key = 3}

-- A Point behaves like a number, so a variable can change type without raising an error.
local Point = {scale = 2}
Point.__index = Point
local function new(x) return setmetatable({x = tonumber(x) or 5, y = 1}, Point) end
local function plain(value) return tonumber(value) or type(value) == "table" and value.x or 0 end
function Point:get(offset) return self.x + offset end
function Point.__add(left, right) return new(plain(left) + plain(right)) end
function Point.__sub(left, right) return plain(left) - plain(right) end
function Point.__mul(left, right) return plain(left) * plain(right) end
function Point.__div(left, right) return plain(left) / plain(right) end
function Point.__idiv(left, right) return plain(left) // plain(right) end
function Point.__mod(left, right) return plain(left) % plain(right) end
function Point.__pow(left) return left end
function Point.__band() return 6 end
function Point.__unm(point) return new(-plain(point)) end
function Point.__len(point) return point.y end
function Point.__eq(left, right) return left.x == right.x end
function Point.__lt(left, right) return plain(left) < plain(right) end
function Point.__le(left, right) return plain(left) <= plain(right) end
function Point.__concat() return "point" end
function Point.__call(point, value, ...) return value or point.x, ... end
function Point.__close(point, message) up = plain(up) % 1000 + (message and 2 or point.y) end
local shared = new(1)
local Derived = setmetatable({scale = 0.5}, Point)
for name, method in pairs(Point) do Derived[name] = name ~= "scale" and method or 0.5 end
Derived.__index = Derived

local storage = {}
local proxy = setmetatable({}, {
  __index = function(_, key) return storage[key] or 7 end,
  __newindex = function(_, key, value) storage[key] = value end,
})

-- Formats a value without its address.
local function show(value)
  if type(value) == "table" then return "{" .. show(value.x) .. "}" end
  return tostring(value)
end

local function print_values(...)
  local values = table.pack(...)
  for index = 1, values.n do values[index] = show(values[index]) end
  print(table.concat(values, " "))
end

local function record(value)
  local text = show(value)
  checksum = (checksum * 31 + #text + text:byte(1) + text:byte(-1)) % 1000003
  return value
end

local function to_integer(value) return math.tointeger(plain(value) // 1) or 3 end

-- On one line, because Lua 5.4.4 reports an earlier line for an integer division by zero.
local function divide(left, right) return left // right + left % right end

local function sum(...)
  local total = select("#", ...)
  for index = 1, total do total = total + (select(index, ...) or 0) end
  return total
end

local function range(limit)
  local index = 0
  return function()
    index = index + 1
    if index <= limit then return index, index / 2 end
  end
end

local function try_yield(value)
  if coroutine.isyieldable() then return coroutine.yield(value) or value end
  return value
end

local function run_in_coroutine(body, ...)
  local thread = coroutine.create(body)
  local results = table.pack(coroutine.resume(thread, ...))
  while coroutine.status(thread) == "suspended" do
    results = table.pack(coroutine.resume(thread, record(results[2])))
  end
  return table.unpack(results, 1, results.n)
end

local function f0(_, first, ...) return first, ... end
local callback = function(value) return value end
