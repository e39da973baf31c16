-- The C API: values, the auxiliary library, and loading modules. See tests/lua/module.
local capi, path = require "capi"

local function expect_error(pattern, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok and message:find(pattern), message)
end

assert(select("#", capi.check_stack_operations()) == 50000)
capi.check_conversions()
capi.check_tables(setmetatable({}, {
  __newindex = function(t, key, value) rawset(t, key, 2 * value) end,
  __index = function(_, key) return "no" .. key end,
}))
assert(from_c == 6)
capi.check_collector_options()
capi.check_pointer_stability(function()
  for i = 1, 300 do local _ = {i .. ""} collectgarbage() end
end)
capi.check_references()
capi.check_helpers()
assert(required == "required" and package.loaded.required == "required")
assert(coroutine.wrap(capi.use_stack)() == 1 and capi.placeholder == false)

-- Operators, in the order of their LUA_OP* codes.
for code, expected in ipairs {9, 5, 14, 1, 49.0, 3.5, 3, 2, 7, 5, 28, 1} do
  assert(tostring(capi.arith(code - 1, 7, 2)) == tostring(expected))
end
assert(capi.arith(12, 7) == -7 and capi.arith(13, 7) == -8 and capi.arith(0, "1", 2) == 3)
expect_error("^attempt to perform arithmetic on a table value", capi.arith, 0, 1, {})
local equal, less, at_most = capi.compare(1, 1.0)
assert(equal and not less and at_most)
expect_error("^attempt to compare number with string", capi.compare, 1, "1")
local joins = setmetatable({}, {__concat = function(_, b) collectgarbage() return "<" .. b end})
assert(capi.concat() == "" and capi.concat(joins) == joins)
assert(capi.concat("a", 1, joins, 2.5, "b") == "a1<2.5b")
assert(capi.concat(("x"):rep(300):byte(1, -1)) == ("120"):rep(300))

local count = capi.make_counter(10, 5)
assert(count() == 15 and count() == 20 and select(2, debug.getupvalue(count, 2)) == 5)
assert(debug.setupvalue(count, 2, 1) == "" and count() == 21)

-- Userdata keep their user values alive, and are finalized.
local finalized = 0
for _, size in ipairs {0, 3, 2500, 100000} do
  local u = capi.make_userdata(size, 3, {__gc = function() finalized = finalized + 1 end})
  collectgarbage()
  assert(debug.getuservalue(u, 3) == "value " .. 3 and debug.getuservalue(u, 4) == nil)
  assert(debug.setuservalue(u, u, 2) == u and debug.setuservalue(u, 0, 4) == nil)
  assert(debug.getuservalue(u, 2) == u and tostring(u) == ("userdata: %p"):format(u))
end
collectgarbage()
assert(finalized == 4)

assert(capi.format_arguments("1") == "1 0.5 none 1 9" and
  capi.format_arguments(1.0, 2, 3, "red", 4) == "1 2.0 3 0 4")
expect_error("^bad argument #1 to 'capi.format_arguments' %(number expected, got no value%)$",
  capi.format_arguments)
expect_error("#1 .* %(number has no integer representation%)$", capi.format_arguments, 1.5)
expect_error("#2 .* %(number expected, got FILE%*%)$", capi.format_arguments, 1, io.stdin)
expect_error("#3 .* %(string expected, got boolean%)$", capi.format_arguments, 1, 2, false)
expect_error("#4 .* %(invalid option 'blue'%)$", capi.format_arguments, 1, 2, 3, "blue")
expect_error("#1 .* %(table expected, got nil%)$", capi.require_table, nil)
expect_error("#2 .* %(value expected%)$", capi.require_table, {})
expect_error("^stack overflow %(as asked%)$", capi.require_table, {}, nil)

local point = capi.new_point(2)
local x, upvalue = point:x()
assert(x == 2 and upvalue == "shared" and tostring(point):find("^Point: 0x"))
expect_error("c_values.lua:%d+: bad argument #1 to 'x' %(Point expected, got FILE%*%)$",
  function() point.x(io.stdin) end)
expect_error("calling 'x' on bad self", function() ({x = point.x}):x() end)

local function get_element(i)
  if i % 100 == 0 then collectgarbage() end
  return i
end
local expected = {}
for i = 1, 1000 do expected[i] = "[" .. i .. "a  b]" end
assert(capi.build_string(1000, get_element) == table.concat(expected) .. "." and
  capi.build_string(0, nil) == ".")

-- File handles can be passed in both directions between C and the io library.
local stream = capi.open_stream()
assert(io.type(stream) == "file" and stream:write("text"):seek("set") and stream:read("a") == "text")
assert(stream:close() == "closed by C" and io.type(stream) == "closed file")
stream = io.open("written", "w")
assert(capi.finish_stream(stream) == true and io.type(stream) == "closed file")
assert(io.lines("written")() == "from C")

assert(capi.catch_warnings(function() warn("a", "b") warn("@on") end) == "own.a+b.@on.")

assert(path == package.searchpath("capi", package.cpath) and require "capi.inner" == "capi.inner")
expect_error("no module 'capi.absent' in file '", require, "capi.absent")
assert(package.loadlib(path, "*") == true and package.loadlib(path, "luaopen_capi_inner")(3) == 3)
assert(select(3, package.loadlib(path, "absent")) == "init")
assert(select(3, package.loadlib("./absent.so", "f")) == "open")
package.cpath = path
assert(require "capi.inner-2" == "capi.inner-2" and require "2-capi.inner" == "2-capi.inner")
expect_error("^error loading module 'other' from file .*undefined symbol: luaopen_other", require,
  "other")
package.cpath = "./written"
expect_error("^error loading module 'other' from file './written':\n\t", require, "other")

print "ok"
