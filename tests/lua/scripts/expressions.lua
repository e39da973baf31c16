-- Operators, conversions and evaluation order.
local function is_identical(a, b) return a == b and math.type(a) == math.type(b) end
local function return_arguments(...) return ... end

-- Each operator returns the same result for constants, locals and call results, also after it has
-- been specialized for other operand types.
local cases = {
  { 7, "+", 2, 9 }, { 7, "+", 2.0, 9.0 }, { 7.5, "-", 2, 5.5 }, { 3, "*", -4, -12 },
  { 7, "/", 2, 3.5 }, { 4, "/", 2, 2.0 }, { 7, "//", 2, 3 }, { -7, "//", 2, -4 },
  { 7.0, "//", -2, -4.0 }, { -7, "%", 3, 2 }, { 7, "%", -3, -2 }, { -7.5, "%", 2, 0.5 },
  { 2, "^", 10, 1024.0 }, { 12, "&", 10, 8 }, { 12, "|", 3.0, 15 }, { 12, "~", 10, 6 },
  { 1, "<<", 62, 1 << 62 }, { 1, "<<", 64, 0 }, { -1, ">>", 63, 1 }, { 8, ">>", -1, 16 },
  { 1, "<", 1.5, true }, { 2.0, "<=", 2, true }, { 3, ">", 3, false }, { 3, ">=", 3.0, true },
  { 1, "==", 1.0, true }, { 1, "~=", 2, true }, { 1, "..", 2.0, "12.0" },
  { "10", "+", 1, 11 }, { "0x10", "*", "1.5", 24.0 }, { "a", "<", "b", true },
  { "1", "==", 1, false }, { false, "or", 3, 3 }, { 1, "and", false, false },
}
for _, case in ipairs(cases) do
  local a, operator, b, expected = table.unpack(case)
  local left, right = ("(%q)"):format(a), ("(%q)"):format(b)
  for _, form in ipairs { left .. " @ " .. right, "a @ " .. right, left .. " @ b", "a @ b",
                          "id(a) @ id(b)" } do
    local code = form:gsub("@", { ["@"] = operator })
    local f = assert(load("local id, a, b = ... return " .. code))
    for _ = 1, 20 do f(return_arguments, tonumber(a) and 5 or a, tonumber(b) and 3 or b) end
    assert(is_identical(f(return_arguments, a, b), expected), code)
  end
end

local max, min = math.maxinteger, math.mininteger
assert(max + 1 == min and min - 1 == max and -min == min and max * 2 == -2)
assert(min // -1 == min and min % -1 == 0)
assert(max + 0.0 > max and max < 2^63 and min == -2^63 and not (max == 2^63))
assert((1 << 53) + 1 > 2^53 and (1 << 53) + 1 ~= 2^53)
assert(1 / 0 == math.huge and 1 // 0.0 == math.huge and 1 / -0.0 == -math.huge)
local nan = 0 / 0
assert(nan ~= nan and not (nan < 1) and not (nan >= 1) and not (1 <= nan))

assert(2 ^ 3 ^ 2 == 512 and -2 ^ 2 == -4 and 1 .. 2 .. 3 == "123" and not 1 == 2 == false)
assert(1 | 2 ~ 3 & 4 << 1 == 3 and #"abc" + 1 == 4 and ~0 == -1)
assert("a\0b" < "a\0c" and "" < "a" and not ("a" < "a"))

-- Literals
assert(0xff == 255 and is_identical(0x.8p1, 1.0) and is_identical(3e2, 300.0) and
  0xffffffffffffffff == -1)
assert(is_identical(9223372036854775808, 2^63))
assert("\65\x41\u{41}\z
        A" == "AAAA" and "\u{20AC}" == "\xE2\x82\xAC" and "a\
b" == "a\nb")
assert([==[
]]x]==] == "]]x" and load("return [[a\r\nb\n\rc]]")() == "a\nb\nc")

-- Expression lists and multiple results
assert(select("#", return_arguments(1, 2), return_arguments(3, 4)) == 3 and
  select("#", (return_arguments(1, 2))) == 1)
assert(select("#", return_arguments()) == 0 and
  select("#", return_arguments(), return_arguments()) == 1 and
  #{ return_arguments(1, 2), return_arguments(3, 4) } == 3)
local a, b, c = return_arguments(1, 2)
assert(a == 1 and b == 2 and c == nil)
a, b, c = b, a, return_arguments(3, 4)
assert(a == 2 and b == 1 and c == 3)
local t, i = {}, 1
i, t[i] = 2, "first"
assert(t[1] == "first" and t[2] == nil)
t = { [1] = "key", "item"; x = 1, x = 2, [2.0] = "two" }
assert(t[1] == "item" and t.x == 2 and t[2] == "two")

local order = {}
local function record_order(value) order[#order + 1] = value return value end
local _ = { record_order(1) + record_order(2), [record_order(3)] = record_order(4),
  record_order(5) > record_order(6), record_order(7) .. record_order(8) }
assert(table.concat(order) == "12345678")

-- A <const> with a constant value is neither an upvalue nor a local visible to the debug library.
do
  local size <const>, mask <const> = 1 << 4, ~0 << 4
  local function get_mask() return mask end
  assert(get_mask() == -size and debug.getinfo(get_mask, "u").nups == 0)
  do
    local mask = mask + 1
    assert((function() return mask end)() == -15)
  end
end
assert(load("local a <const> = 1; local b = 2; return (debug.getlocal(1, 1))")() == "b")
assert(1 / -0.0 < 0 and 1 / (0 * -1) > 0 and 7 // -2 == -4 and 2 ^ -1 == 0.5)

-- A string literal may contain any unescaped byte except its delimiters.
local bytes = {}
for code = 0, 255 do bytes[#bytes + 1] = string.char(code):match "[^\r\n'\\]" end
bytes = table.concat(bytes)
local quoted, bracketed = assert(load("return '" .. bytes .. "', [=[" .. bytes .. "]=] --\0" .. bytes))()
assert(#bytes == 252 and quoted == bytes and bracketed == bytes)

print("ok")
