-- string.format.
local expect_error = require "checks".expect_error

local function expect_formatted(expected, format, ...)
  local text = format:format(...)
  assert(text == expected, text)
end

expect_formatted("0 -5 7 100%", "%d %i %d %d%%", 0, -5, 7.0, "100")
expect_formatted("-9223372036854775808 18446744073709551615", "%d %u", math.mininteger, -1)
expect_formatted("[   42][42   ][00042][+0042][ 42][  042][]",
  "[%5d][%-05d][%05d][%+05d][% d][%05.3d][%.d]",
  42, 42, 42, 42, 42, 42, 0)
expect_formatted("ff 0XFF 0x00ff 0 17 017 0", "%x %#X %#06x %#x %o %#o %#o", 255, 255, 255, 0, 15,
  15, 0)

-- Exact ties round to even; literals that are not exact ties in binary round to the nearest.
expect_formatted("0 2 2 0.12 0.38 1.00 2.67", "%.0f %.0f %.0f %.2f %.2f %.2f %.2f",
  0.5, 1.5, 2.5, 0.125, 0.375, 1.005, 2.675)
expect_formatted("3.000000 -0.00 10.0 -001.5 +1.5  |", "%f %.2f %.1f %06.1f %-+6.1f|", 3, -0.001,
  9.99, -1.5, 1.5)
expect_formatted("0.1000000000000000056 0.10000000000000000555", "%.19f %.20f", 0.1, 0.1)
expect_formatted("100000000000000000000.0   inf 3.", "%.1f %05f %#.0f", 1e20, math.huge, 3)
expect_formatted("0 100000 1e+06 1e+06 0.0001 1e-05 1", "%g %g %g %g %g %g %g",
  0, 1e5, 1e6, 999999.5, 1e-4, 1e-5, 0.9999999)
expect_formatted("0.33333333333333 0.10000000000000001 2", "%.14g %.17g %.0g", 1 / 3, 0.1, 2.5)
expect_formatted("1.50e+03 1.5E-10 0x1.8p+0", "%.2e %G %a", 1500, 1.5e-10, 1.5)

local shown = setmetatable({}, { __tostring = function() collectgarbage() return "shown" end })
expect_formatted("a\0b 1 1.5 nil shown", "%s %s %s %s %s", "a\0b", 1, 1.5, nil, shown)
expect_formatted("[  ab][ab  ][ 12][A  ]", "[%4s][%-4.2s][%3.2s][%-3c]", "ab", "abc", 123, 65)
expect_formatted(("x"):rep(600) .. "shown", "%5s%s", ("x"):rep(600), shown)
expect_formatted("  (null)", "%8p", 1)
expect_formatted(tostring(expect_formatted), "function: %p", expect_formatted)

expect_formatted('"a\\"\\\\\\\n\\13\\0001\\127\200"', "%q", 'a"\\\n\r\0001\127\200')
for _, value in ipairs { 1, 1.0, -0.1, math.mininteger, math.huge, true, "\0\1\2" } do
  local copy = load(("return %q"):format(value))()
  assert(copy == value and math.type(copy) == math.type(value))
end

expect_error("bad argument #3 to 'string.format' (no value)", string.format, "%d %d", 1)
expect_error("number has no integer representation", string.format, "%d", 1.5)
expect_error("invalid conversion '%5y' to 'format'", string.format, "%5y", 1)
expect_error("invalid conversion '%' to 'format'", string.format, "%", 1)
expect_error("invalid conversion specification: '%123d'", string.format, "%123d", 1)
expect_error("invalid conversion specification: '%+x'", string.format, "%+x", 1)
expect_error("invalid format (too long)", string.format, "%" .. ("-"):rep(21) .. "d", 1)
expect_error("specifier '%q' cannot have modifiers", string.format, "%1q", 1)
expect_error("value has no literal form", string.format, "%q", print)
expect_error("string contains zeros", string.format, "%5s", "\0")

print("ok")
