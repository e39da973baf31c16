-- Prints the bits of floating-point results that a compiler's algebraic simplification can change.
local expressions = {
  "a + b", "b + a", "a - b", "a * b", "b * a", "a / b", "a // b", "a % b", "a ^ b", "a ^ 2",
  "a * -1", "-1 * a", "a / -1", "-0.0 - a", "a * 1", "a + -0.0", "a / 2", "a * -2", "2 - a",
  "-(a * b)", "-(a * 2)", "-(2 / a)", "-(a - b)", "- -a",
  "a + -b", "-a + b", "a - -b", "-a * -b", "-a / b", "-a * 2", "-a + 2", "2 / -a", "-a ^ 2",
  "a + 0/0", "0/0 + a", "a * -(0/0)", "0/0 + -(0/0)", "0/0 * -(0/0)", "a * 0", "a - 1/0",
  "zero / zero", "-(zero / zero)", "huge - huge", "huge * zero", "huge % 2",
  "(a < b and zero or 1.0) / 0", "zero / zero + -(zero / zero)", "zero / zero * -(zero / zero)",
  "fmod(a, b)", "fmod(-a, 2)", "fmod(a, zero)", "fmod(1, zero)", "fmod(huge, 2)",
  "sqrt(a)", "sqrt(-1)", "sqrt(-huge)", "log(a)", "log(-1)", "exp(-a)", "exp(0/0)",
  "sin(-a)", "sin(huge)", "cos(-a)", "cos(abs(a))", "cos(huge)",
  "abs(a) * abs(a)", "abs(a) / abs(b)", "abs(a * a)", "-abs(a)", "a < 0 and -a or a",
  "max(a, b)", "min(a, b)", "log(a, b)", "select(2, pcall(fmod, a, b))",
}
local signaling_nan = string.unpack("<d", string.pack("<i8", 0x7FF0000000000001))
local operands = {0/0, -(0/0), signaling_nan, 0.0, -1.5, 1/0}

local TEMPLATE = [[
local abs, cos, exp, fmod, log = math.abs, math.cos, math.exp, math.fmod, math.log
local max, min, sin, sqrt = math.max, math.min, math.sin, math.sqrt
local function f(a, b)
  local zero, huge = 0.0, 1 / 0
  return (%s)
end
return f]]

for _, expression in ipairs(expressions) do
  local f = assert(load(TEMPLATE:format(expression)))()
  -- Two passes, so that compiled code also receives the operands of the warm-up calls.
  for _ = 1, 2 do
    for _, a in ipairs(operands) do
      for _, b in ipairs(operands) do
        local _, result = assert(pcall(f, a, b)) -- pcall prevents inlining
        print(expression, a, b, ("%016x"):format((string.unpack("<i8", string.pack("<d", result)))))
      end
    end
  end
end
