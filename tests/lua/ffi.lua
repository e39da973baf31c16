-- Tests the module sonde.ffi. Prints only "ok" on success.
local ffi = require "sonde.ffi"

local function expect_error(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok and message:find(expected, 1, true), message)
end

local snprintf = ffi.bind("snprintf", "int(pointer, size, string, ...)")
local text = ffi.buffer(32)
assert(snprintf(text, 32, "%d %s %.1f %ld %p", -1, "two", 3.25, 1 << 40, nil) == 30)
assert(ffi.string(text) == "-1 two 3.2 1099511627776 (nil)" and ffi.string(text, 2) == "-1")
assert(snprintf(nil, 0, ("%d"):rep(29), ("x"):rep(29):byte(1, -1)) == 87)

local div = ffi.bind("div", "{int, int}(int, int)")
assert(table.concat(div(-7, 2), " ") == "-3 -1" and div(7.0, 2)[1] == 3)
assert(ffi.bind("inet_ntoa", "string({u32})")({0x0100007F}) == "127.0.0.1")
assert(ffi.bind("hypotf", "float(float, float)", "libm.so.6")(3, 4) == 5)
assert(ffi.bind(ffi.symbol("strlen"), "size(string)")("four") == 4)
assert(ffi.bind("getenv", "string(string)")("SONDE_HAS_NO_SUCH_VARIABLE") == nil)
assert(ffi.bind("strtoull", "u64(string, pointer, int)")(("f"):rep(16), nil, 16) == -1)
assert(ffi.bind("chdir", "int(string)")("absent") == -1 and ffi.errno() == 2)

-- Memory
local record = "{i8, {double, u16}, pointer, bool}"
local bytes = ffi.buffer(ffi.sizeof(record) + 1)
ffi.write(record, bytes, 1, {-2, {0.5, 65535}, nil, true})
local read_back = ffi.read(record, ffi.offset(bytes, 1))
assert(ffi.sizeof(record) == 40 and ffi.read("u8", bytes, 1) == 254)
assert(read_back[1] == -2 and read_back[2][1] == 0.5 and read_back[2][2] == 65535 and
  not read_back[3] and read_back[4] == true)
expect_error("#4 to 'sonde.ffi.write' (65536 is out of range for u16)", ffi.write, record, bytes, 1,
  {1, {1, 65536}, nil, true})
assert(ffi.read("i8", bytes, 1) == -2)
expect_error("offset 2 and size 40 are out of bounds for a buffer of 41 bytes",
  ffi.read, record, bytes, 2)
expect_error("offset -1 and size 1 are out of bounds for a buffer of 41 bytes",
  ffi.read, "u8", bytes, -1)
expect_error("offset 0 and size 42 are out of bounds for a buffer of 41 bytes",
  ffi.string, bytes, 42)
expect_error("size must not be negative, got -1", ffi.buffer, -1)
expect_error("length must not be negative, got -2", ffi.string, bytes, -2)
expect_error("pointer expected, got nil", ffi.read, "u8", nil)
expect_error("a string converts to C only as a call argument", ffi.write, "string", bytes, 0, "text")

-- Callbacks
local qsort = ffi.bind("qsort", "void(pointer, size, size, int(pointer, pointer))")
local function sort_numbers(comparator)
  local numbers, sorted = ffi.buffer(4 * 50), {}
  for i = 0, 49 do ffi.write("int", numbers, 4 * i, i * 7 % 50) end
  qsort(numbers, 50, 4, comparator)
  for i = 0, 49 do sorted[i + 1] = ffi.read("int", numbers, 4 * i) end
  return sorted
end
local function compare_descending(a, b)
  collectgarbage("step")
  return ffi.read("int", b) - ffi.read("int", a)
end
for _, comparator in ipairs {compare_descending,
  ffi.callback("int(pointer, pointer)", compare_descending)} do
  for i, n in ipairs(coroutine.wrap(sort_numbers)(comparator)) do assert(n == 50 - i) end
end
assert(sort_numbers(function(a,
  b) return sort_numbers(compare_descending)[1] * compare_descending(b, a) end)[50] == 49)

-- Returns a wrapper that calls `f` through C, by binding a callback address with `signature`.
local function wrap_as_c_function(signature, f)
  local callback, cell = ffi.callback(signature, f), ffi.buffer(8)
  ffi.write("pointer", cell, 0, callback)
  local bound = ffi.bind(ffi.read("pointer", cell), signature)
  return function(...) return bound(...), callback end
end
assert(wrap_as_c_function("i8(i8, bool)", function(n, negates) return negates and -n end)(5,
  true) == -5)
local wide = wrap_as_c_function("{long, float, long}({u8, double}, string)", function(pair, s)
  return {pair[1], pair[2], #s}
end)({200, 1.5}, "abc")
assert(wide[1] == 200 and wide[2] == 1.5 and wide[3] == 3)

-- An error in a callback is deferred until the C function returns; later callbacks are skipped.
local calls, error_value = 0, {}
assert(select(2, pcall(sort_numbers, function() calls = calls + 1 error(error_value) end)) ==
  error_value)
assert(calls == 1)
local traceback = select(2, xpcall(sort_numbers, debug.traceback, function() error("inside") end))
assert(traceback:find("inside\nstack traceback:.*'error'.*%[C%]: in function 'qsort'"), traceback)
local failing = coroutine.create(sort_numbers)
assert(select(2, coroutine.resume(failing, function() error(error_value) end)) == error_value)
expect_error("attempt to yield across a C-call boundary", coroutine.wrap(sort_numbers),
  coroutine.yield)
expect_error("bad callback result: int expected, got string", sort_numbers,
  function() return "x" end)
local function sort_recursively() sort_numbers(sort_recursively) end
expect_error("stack overflow", sort_recursively)

-- Error messages name the invalid argument.
expect_error("#2 to 'div' (int expected, got no value)", div, 1)
expect_error("#3 to 'div' (too many arguments: expected at most 2, got 3)", div, 1, 2, 3)
expect_error("#1 to 'div' (2147483648 is out of range for int)", div, 1 << 31, 1)
expect_error("#2 to 'div' (0.5 is not an exact int)", div, 1, 0.5)
expect_error("#1 to 'div' (int expected, got string)", div, "1", 1)
expect_error("#2 to 'snprintf' (-1 is out of range for size)", snprintf, nil, -1, "")
expect_error("#4 to 'snprintf' (pointer expected, got table)", snprintf, nil, 0, "", {})
expect_error("#33 to 'snprintf' (too many arguments", snprintf, nil, 0, "",
  ("x"):rep(30):byte(1, -1))
expect_error("#4 to 'qsort' (function expected, got string)", qsort, nil, 0, 0, "f")
expect_error("cannot convert the table value to a struct of 1 fields",
  ffi.bind("inet_ntoa", "string({u32})"), {1, 2})
expect_error("1e+300 is out of range for float", ffi.bind("fabsf", "float(float)"), 1e300)
expect_error("#2 to 'sonde.ffi.bind' (unknown type 'char' at character 5 of 'int(char)')",
  ffi.bind, "abs", "int(char)")
expect_error("undefined symbol: sonde_absent", ffi.bind, "sonde_absent", "void()")
expect_error("#3 to 'sonde.ffi.bind' (libabsent.so:", ffi.bind, "f", "void()", "libabsent.so")
expect_error("a callback cannot be variadic", ffi.callback, "void(int, ...)", print)

print "ok"
