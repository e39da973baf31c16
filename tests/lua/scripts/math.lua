-- The math library. Results are compared as strings, to distinguish integers from floats.
local checks = require "checks"
local expect_error, join_values = checks.expect_error, checks.join_values

local min, max = math.mininteger, math.maxinteger

assert(join_values(math.floor(-1.5), math.floor(1.5), math.floor(2), math.floor("2.5")) ==
  "-2 1 2 2")
assert(join_values(math.ceil(-1.5), math.ceil(1.5), math.ceil(-0.5), math.ceil(1e100)) ==
  "-1 2 0 1e+100")
assert(join_values(math.floor(-2.0 ^ 63), math.floor(2.0 ^ 63)) == join_values(min, 2.0 ^ 63))
assert(join_values(math.abs(-3), math.abs(-0.0), math.abs("-3"), math.abs(min)) ==
  "3 0.0 3.0 " .. min)
assert(join_values(math.fmod(-7, 2), math.fmod(7, -2.0), math.fmod(min, -1)) == "-1 1.0 0")
assert(join_values(math.modf(-2.25)) == "-2 -0.25" and
  join_values(math.modf(math.huge)) == "inf 0.0")
assert(join_values(math.tointeger(3.0), math.tointeger(3.5), math.tointeger({})) == "3 nil nil")
assert(join_values(math.type(1), math.type(1.0), math.type("1")) == "integer float nil")
assert(math.ult(1, -1) and not math.ult(-1, 1) and math.ult(1.0, "2"))
expect_error("bad argument #2 to 'math.fmod' (zero)", math.fmod, 1, 0)
expect_error("number expected, got table", math.floor, {})

-- min and max return the first of equal arguments, and compare integers without rounding.
assert(join_values(math.max(1, 1.0), math.min(1.0, 1), math.max(0.0, -0.0)) == "1 1.0 0.0")
assert(join_values(math.max(2, 3), math.min(2.5, 0.5), math.max(1, 7.5, 3)) == "3 0.5 7.5")
assert(join_values(math.min(2.0 ^ 63, max)) == join_values(max))
expect_error("value expected", math.max)

assert(join_values(math.sqrt(16), math.exp(0), math.log(1), math.sqrt("4")) == "4.0 1.0 0.0 2.0")
assert(math.log(8, 2) == 3 and math.log(1000, 10) == 3 and join_values(math.log(81, 3)) == "4.0")
assert(join_values(math.sin(0), math.cos(0), math.tan(0), math.acos(1)) == "0.0 1.0 0.0 0.0")
assert(math.atan(1) == math.pi / 4 and math.atan(0, -1) == math.pi and math.asin(1) == math.pi / 2)
assert(math.deg(math.pi) == 180 and math.rad(180) == math.pi)
assert(join_values(math.pow(2, 3), math.ldexp(3, 2), math.log10(100), math.frexp(12)) ==
  "8.0 12.0 2.0 0.75 4")

-- A seed produces the same sequence as in lua5.4.
assert(join_values(math.randomseed(2024, 7)) == "2024 7")
assert(math.random(0) == -6515655573004687524)
assert(join_values(math.random(1000), math.random(-5, 5), math.random(3, 3), math.random(5)) ==
  "1 -1 3 3")
assert(math.random() == 0x1.f4c1557b7bccp-1)
assert(math.type(math.random(min, max)) == "integer")
expect_error("interval is empty", math.random, 2, 1)
expect_error("wrong number of arguments", math.random, 1, 2, 3)

print("ok")
