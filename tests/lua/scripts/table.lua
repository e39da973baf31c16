-- The table library, with each storage representation of a sequence.
local checks = require "checks"
local expect_error, join_values = checks.expect_error, checks.join_values

local makers = {
  function(...) return { ... } end,
  function(...) return setmetatable({ ... }, { __index = table }) end,
  function(...) -- filled from the end, so that it starts outside the array part
    local list = { name = "backwards" }
    for i = select("#", ...), 1, -1 do list[i] = select(i, ...) end
    return list
  end,
  function(...)
    local hidden = { ... }
    return setmetatable({}, {
      __index = function(_, i) return hidden[i], "extra" end,
      __newindex = hidden,
      __len = function() return #hidden end,
    })
  end,
}

for _, make in ipairs(makers) do
  local list = make("b", "d")
  assert(join_values(table.insert(list, "e")) == "")
  table.insert(list, 1, "a")
  table.insert(list, 3, "c")
  table.insert(list, 6, 6)
  assert(join_values(table.unpack(list)) == "a b c d e 6" and
    join_values(table.unpack(list, 6, 7)) == "6 nil")
  assert(table.concat(list) == "abcde6" and table.concat(list, ", ", 2, 4) == "b, c, d")
  assert(join_values(table.remove(list), table.remove(list, 2), table.remove(list, 5)) == "6 b nil")
  assert(table.concat(table.move(list, 1, 4, 3)) == "acacde")
  assert(table.concat(table.move(list, 4, 6, 2)) == "acdede")
  assert(table.concat(table.move(list, 1, 6, 2, make("z"))) == "zacdede")
  table.sort(list)
  assert(table.concat(list) == "acddee")
  expect_error("position out of bounds", table.insert, list, 8, "x")
  expect_error("position out of bounds", table.remove, list, 8)
  expect_error("invalid value (nil) at index 7 in table for 'concat'", table.concat, list, "", 1, 7)

  local stack = make()
  for i = 1, 100 do table.insert(stack, i) end
  for i = 100, 1, -1 do assert(#stack == i and table.remove(stack) == i) end
  assert(join_values(table.remove(stack)) == "nil" and #stack == 0)
end

local packed = table.pack(1, nil, 3)
assert(packed.n == 3 and join_values(table.unpack(packed)) == "1 nil 3")
assert(select("#", table.unpack({}, 1, 5000)) == 5000)
expect_error("too many results to unpack", table.unpack, {}, math.mininteger, math.maxinteger)
expect_error("wrong number of arguments to 'insert'", table.insert, {})
expect_error("table expected, got string", table.concat, "abc")
expect_error("too many elements to move", table.move, {}, 0, math.maxinteger, 1)
expect_error("destination wrap around", table.move, {}, 1, 2, math.maxinteger)

-- Sorts each element type from each initial order.
local boxed = { __lt = function(a, b) return a[1] < b[1] end }
local kinds = {
  function(n) return n - 20 end,
  function(n) return n / 4 end,
  function(n) return n % 2 == 0 and n or n + 0.5 end,
  function(n) return ("\200\0"):rep(n % 3) .. n end,
  function(n) return setmetatable({ n }, boxed) end,
}
local shapes = {
  function(i) return i end,
  function(i) return -i end,
  function(i) return i * 7919 % 61 end,
  function() return 1 end,
}
local function is_greater(a, b) return a > b end
for _, kind in ipairs(kinds) do
  for _, shape in ipairs(shapes) do
    for _, count in ipairs { 0, 1, 2, 3, 8, 9, 70 } do
      local list, seen = {}, {}
      for i = 1, count do
        list[i] = kind(shape(i))
        seen[list[i]] = (seen[list[i]] or 0) + 1
      end
      table.sort(list)
      for i = 2, count do assert(not (list[i] < list[i - 1])) end
      table.sort(list, is_greater)
      for i = 2, count do assert(not (list[i] > list[i - 1])) end
      for i = 1, count do seen[list[i]] = seen[list[i]] - 1 end
      for _, left in pairs(seen) do assert(left == 0) end
    end
  end
end
expect_error("attempt to compare string with number", table.sort, { 1, "x" })
expect_error("invalid order function for sorting", table.sort, { 1, 2, 3, 4 },
  function() return true end)

-- A comparator that clears the table never receives a freed value.
local cleared_list = {}
for i = 1, 20 do cleared_list[i] = { i * 7 % 20 } end
pcall(table.sort, cleared_list, function(a, b)
  for i = 1, 20 do cleared_list[i] = nil end
  collectgarbage()
  return a[1] < b[1]
end)
for _, box in pairs(cleared_list) do assert(math.type(box[1]) == "integer") end

print("ok")
