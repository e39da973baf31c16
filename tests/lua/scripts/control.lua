-- Loops, goto, closures, varargs and tail calls.
local function list_loop_values(first, limit, step)
  local seen = {}
  for i = first, limit, step do seen[#seen + 1] = i end
  return table.concat(seen, " ")
end
local max, min = math.maxinteger, math.mininteger
assert(list_loop_values(1, 3, 1) == "1 2 3" and list_loop_values(3, 1, -2) == "3 1" and
  list_loop_values(1, 0, 1) == "")
assert(list_loop_values(1, 2.5, 1) == "1 2" and list_loop_values(1, 2, 0.5) == "1.0 1.5 2.0" and
  list_loop_values(1, 0 / 0, 1) == "")
assert(list_loop_values(max - 1, math.huge, 1) == (max - 1) .. " " .. max)
assert(list_loop_values(min + 1, min, -1) == (min + 1) .. " " .. min and
  list_loop_values(0, max, max) == "0 " .. max)

local count = 0
for i = 1, 3 do i = i * 10 count = count + 1 end
assert(count == 3)
repeat local done = count == 5 count = count + 1 until done
assert(count == 6)

-- Each loop iteration, and each execution of a declaration, creates a new variable.
local getters = {}
for i = 1, 2 do getters[#getters + 1] = function() return i end end
for _, v in ipairs { 3, 4 } do getters[#getters + 1] = function() return v end end
do
  local n = 5
  ::again::
  local copy = n
  getters[#getters + 1] = function() return copy end
  n = n + 1
  if n <= 6 then goto again end
end
for i = 1, 6 do assert(getters[i]() == i) end

local function make_counter(n)
  return function() n = n + 1 end, function() return n end
end
local increment, read = make_counter(10)
increment() increment()
assert(read() == 12 and select(2, make_counter(0))() == 0)

-- goto exits nested blocks and loops, and can continue an outer loop.
local visited = {}
for i = 1, 3 do
  for j = 1, 3 do
    while true do
      if i == 3 then goto out end
      if j == 2 then goto next_row end
      do visited[#visited + 1] = i .. j break end
    end
  end
  visited[#visited + 1] = "never"
  ::next_row::
end
::out::
assert(table.concat(visited, " ") == "11 21")

-- A traversal may clear fields, and ipairs respects __index.
local fields, sum = { 1, 2, a = 3, b = 4, [{}] = 5 }, 0
for key, value in pairs(fields) do fields[key], sum = nil, sum + value end
assert(sum == 15 and next(fields) == nil)
local squares = setmetatable({}, { __index = function(_, i) return i <= 3 and i * i or nil end })
for _, square in ipairs(squares) do sum = sum + square end
assert(sum == 29)

local function summarize_varargs(first, ...)
  local packed = table.pack(...)
  return first, packed.n, (...), packed[packed.n]
end
assert(select("#", summarize_varargs()) == 4 and select(2, summarize_varargs(1, nil, nil)) == 2)
assert(table.concat({ summarize_varargs(1, 2, 3, 4) }, " ") == "1 3 2 4")
assert(select(2, summarize_varargs(table.unpack({}, 1, 5000))) == 4999)

-- A tail call does not grow the stack, even through a __call metamethod.
local callable = {}
local function count_down(n, ...)
  if n == 0 then return debug.getinfo(4) == nil, ... end
  if n % 2 == 0 then return callable(n - 1, ...) end
  return count_down(n - 1, ...)
end
setmetatable(callable, { __call = function(_, ...) return count_down(...) end })
local is_shallow, x, y = count_down(300000, "x", "y")
assert(is_shallow and x == "x" and y == "y")

do
  local assert, _ENV = assert, { value = 1 }
  value = value + 1
  assert(_ENV.value == 2 and print == nil)
end
assert(value == nil)

print("ok")
