-- The base library, and loading chunks.
local expect_error = require "checks".expect_error

assert(_G._G == _G and _VERSION == "Lua 5.4")
local names = {}
for i, value in ipairs { false, 1, 1.5, "", ("x"):rep(99), {}, print, expect_error, io.stdin,
                         (coroutine.running()), debug.upvalueid(expect_error, 1) } do
  names[i] = type(value)
end
assert(table.concat(names, " ") ==
  "boolean number number string string table function function userdata thread userdata")
assert(type(nil) == "nil")
expect_error("bad argument #1 to 'type' (value expected)", type)

assert(select("#") == 0 and select(-1, "a", "b") == "b" and select("#", select(9, 1)) == 0)
expect_error("index out of range", select, -2, "a")
assert(select("#", assert(1, 2, nil)) == 3)

assert(tonumber(" 0x10 ") == 16 and tonumber("1e1") == 10 and tonumber(2.5) == 2.5)
assert(not tonumber("1 2") and not tonumber("") and not tonumber("inf") and not tonumber("1\0"))
assert(tonumber(" -ff ", 16) == -255 and tonumber("Zz", 36) == 1295)
assert(not tonumber("2", 2) and not tonumber("", 10) and not tonumber("-", 10) and not tonumber({}))
expect_error("base out of range", tonumber, "1", 37)
expect_error("string expected, got number", tonumber, 1, 10)
assert(tostring(1e15) == "1e+15" and tostring(-0.0) == "-0.0" and tostring(nil) == "nil")
expect_error("'__tostring' must return a string", tostring, setmetatable({}, { __tostring = next }))

local guarded = setmetatable({ 1 }, { __index = error, __newindex = error, __len = error })
assert(rawset(guarded, "k", 2) == guarded and rawget(guarded, "k") == 2)
assert(rawget(guarded, 1.0) == 1 and rawget(guarded, nil) == nil and rawlen(guarded) == 1)
assert(rawlen("abc") == 3 and rawequal(1, 1.0) and rawequal(("x"):rep(99), ("xxx"):rep(33)))
expect_error("table or string expected", rawlen, 1)
expect_error("index is nil", rawset, {}, nil, 1)
expect_error("invalid key to 'next'", next, {}, "absent")
assert(pairs({}) == next and select("#", next({})) == 1 and select("#", ipairs({})) == 3)

-- load
assert(load("return ...")(1) == 1 and load("return x", "chunk", "t", { x = 2 })() == 2)
assert(load("return _ENV", nil, nil, nil)() == nil and load("return _ENV")() == _G)
assert(load(("return 1 + 20"):gmatch("."))() == 21)
assert(select(2, load(function() return {} end)):find("reader function must return a string"))
assert(select(2, load(function() error("torn", 0) end)):find("^torn"))
assert(select(2, load("", "", "b")) == "attempt to load a text chunk (mode is 'b')")

local captured, limit <const> = "captured", 3
local dumped = string.dump(function(n) return tostring(n + limit), captured end)
local copy = assert(load(dumped, "copy", "b"))
assert(copy(1) == "4" and select(2, copy(1)) == nil and debug.getupvalue(copy, 2) == "captured")
assert(debug.getinfo(copy, "S").source == debug.getinfo(1, "S").source)
assert(load(string.dump(load("return 'main'")))() == "main" and load(string.dump(load(""))))
assert(select(2, load(dumped, "", "t")) == "attempt to load a binary chunk (mode is 't')")
for _, length in ipairs { 1, 7, 19, #dumped - 1 } do
  assert(select(2, load(dumped:sub(1, length))):find("truncated"))
end
expect_error("unable to dump given function", string.dump, print)

-- Files may start with a byte-order mark or #!, use CRLF line endings, and contain any bytes.
local path = os.tmpname()
local function write_temp_file(text)
  assert(assert(io.open(path, "wb")):write(text)):close()
  return path
end
local where = "return debug.getinfo(1, 'l').currentline"
assert(dofile(write_temp_file("\xEF\xBB\xBF#!/usr/bin/lua\r\n\r\n" .. where .. "\r\n")) == 3)
assert(dofile(write_temp_file("return '\0\xFF\x80', 2")) == "\0\xFF\x80" and
  select(2, dofile(path)) == 2)
assert(dofile(write_temp_file("#!lua\n" .. string.dump(load("return 5")))) == 5)
assert(loadfile(write_temp_file("return x"), "t", { x = 6 })() == 6)
assert(coroutine.wrap(dofile)(write_temp_file("coroutine.yield(7)")) == 7)
expect_error(path .. ":1: unexpected symbol near '+'", dofile, write_temp_file("+"))
os.remove(path)
assert(select(2, loadfile(path)):find("cannot open " .. path, 1, true))

-- An error in a reader function is passed to the current message handler.
assert(select(3, xpcall(load, string.upper, function() error("reader", 0) end)) == "READER")

print("ok")
