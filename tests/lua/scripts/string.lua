-- The simple string functions, and arithmetic on strings.
local checks = require "checks"
local expect_error, join_values = checks.expect_error, checks.join_values

local min, max = math.mininteger, math.maxinteger
local word = "sounding"

-- Compares every pair of positions with a reference computation.
for _, text in ipairs { "", "s", word, word:rep(6) } do
  for first = -#text - 2, #text + 2 do
    for last = -#text - 2, #text + 2, #text > 10 and 7 or 1 do
      local from = math.max(first < 0 and #text + first + 1 or first, 1)
      local to = math.min(last < 0 and #text + last + 1 or last, #text)
      local part = text:sub(first, last)
      assert(#part == math.max(to - from + 1, 0))
      assert(part == string.char(text:byte(first, last)))
      assert(part == "" or text:find(part, from, true) == from)
    end
  end
end
assert(word:sub(min, max) == word and word:sub(max) == "" and word:sub(2, min) == "")
assert(word:sub(2.0, "3") == "ou" and string.sub(12345, -2) == "45" and string.len(1.5) == 3)
assert(join_values(word:byte()) == "115" and join_values(word:byte(-1)) == "103" and
  join_values(("\255"):byte()) == "255")
assert(join_values(word:byte(0)) == "" and join_values(word:byte(9)) == "" and
  join_values(word:byte(min)) == "")
expect_error("number has no integer representation", string.sub, word, 1.5)
expect_error("string slice too long", string.byte, ("x"):rep(2000000), 1, -1)
expect_error("value out of range", string.char, 65, 256)

assert(("@AZ[`az{\200"):lower() == "@az[`az{\200" and ("@AZ[`az{\200"):upper() == "@AZ[`AZ{\200")
assert(word:rep(20):upper() == word:upper():rep(20))
assert(word:reverse() == "gnidnuos" and word:rep(20):reverse() == word:reverse():rep(20))

for count = 0, 25 do
  local parts = {}
  for i = 1, count do parts[i] = "ab" end
  assert(("ab"):rep(count) == table.concat(parts))
  assert(("ab"):rep(count, ", ") == table.concat(parts, ", "))
end
assert(("abc"):rep(100000, "-"):gsub("abc%-", "") == "abc")
assert(word:rep(-1) == "" and (""):rep(3, "-") == "--")
expect_error("resulting string too large", string.rep, word, max)

assert(join_values("7" + 1, "7" - "1.0", 2 * " 0x10 ", "7" / 2) == "8 6.0 32 3.5")
assert(join_values("7" // 2, "-7" % 2, "2" ^ 3, -"7") == "3 1 8.0 -7")
assert("x" + setmetatable({}, { __add = function(left) return left .. "!" end }) == "x!")
expect_error("attempt to mul a 'string' with a 'number'", function() return word * 2 end)
expect_error("attempt to add a 'table' with a 'string'", function() return {} + "1" end)
expect_error("attempt to perform 'n%0'", function() return "1" % 0 end)

print("ok")
