-- The utf8 library.
local checks = require "checks"
local expect_error, join_values = checks.expect_error, checks.join_values

local text = "a\u{E9}\u{20AC}\u{1F600}z"

assert(utf8.char(0x61, 0xE9, 0x20AC, 0x1F600, 0x7A) == text and utf8.char() == "")
assert(join_values(utf8.codepoint(text, 1, -1)) == "97 233 8364 128512 122")
assert(join_values(utf8.codepoint(text, 4)) == "8364" and
  join_values(utf8.codepoint(text, 4, 3)) == "")
assert(utf8.len(text) == 5 and utf8.len(text, 4, 7) == 2 and utf8.len("") == 0)
assert(utf8.len(("plain text " .. text):rep(9)) == 144)
assert(select(2, text:gsub(utf8.charpattern, "")) == 5)

local starts = {}
for position, code in utf8.codes(text) do
  starts[#starts + 1] = position
  assert(utf8.codepoint(text, position) == code)
  assert(utf8.offset(text, #starts) == position and utf8.offset(text, #starts - 6) == position)
end
assert(table.concat(starts, " ") == "1 2 4 7 11")
assert(utf8.offset(text, 0, 9) == 7 and utf8.offset(text, 6) == 12)
assert(not utf8.offset(text, 7) and not utf8.offset(text, -6))

-- Overlong, truncated and invalid sequences, followed by those that are valid only in lax mode.
for _, bad in ipairs { "\xC0\x80", "\xE0\x80\x80", "\xE2\x82", "\x80", "\xFE", "\xFF" } do
  assert(join_values(utf8.len("plain text " .. bad, 1, -1, true)) == "nil 12")
  expect_error("invalid UTF-8 code", utf8.codepoint, bad)
end
for _, code in ipairs { 0xD800, 0xDFFF, 0x110000, 0x7FFFFFFF } do
  assert(not utf8.len(utf8.char(code)) and utf8.codepoint(utf8.char(code), 1, 1, true) == code)
end

expect_error("invalid UTF-8 code", function() for _ in utf8.codes("a\xFF") do end end)
expect_error("value out of range", utf8.char, -1)
expect_error("out of bounds", utf8.codepoint, text, 12)
expect_error("initial position out of bounds", utf8.len, text, 13)
expect_error("initial position is a continuation byte", utf8.offset, text, 1, 3)

print("ok")
