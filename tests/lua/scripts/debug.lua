-- The debug library.
local join_values = require "checks".join_values

local sample = load([[
local up = ...
return function(a, b, ...)
  local c = up

  return c
end]], "@sample.lua")("value")
local info = debug.getinfo(sample)
assert(join_values(info.source, info.short_src, info.what, info.linedefined, info.lastlinedefined,
  info.currentline, info.nups, info.nparams, info.isvararg) ==
  "@sample.lua sample.lua Lua 2 6 -1 1 2 true" and info.func == sample)
local lines = debug.getinfo(sample, "L").activelines
assert(lines[3] and not lines[4] and lines[5] and lines[6])
info = debug.getinfo(print, "S")
assert(join_values(info.what, info.short_src, info.linedefined, info.func) == "C [C] -1 nil")
assert(debug.getinfo(1, "S").what == "main" and debug.getinfo(2, "S").what == "C")
assert(debug.getinfo(3) == nil and not pcall(debug.getinfo, 1, "X"))

-- Call information: name, namewhat and istailcall
local function describe_call()
  local call = debug.getinfo(1, "nt")
  return join_values(call.namewhat, call.name, call.istailcall)
end
local holder = setmetatable({ describe_call = describe_call }, { __index = describe_call })
global_describe_call = describe_call
assert(describe_call() == "local describe_call false" and
  global_describe_call() == "global global_describe_call false")
assert(holder.describe_call() == "field describe_call false" and
  holder:describe_call() == "method describe_call false")
assert(holder.other == "metamethod index false")
assert((function() return (describe_call()) end)() == "upvalue describe_call false")
assert((function() return describe_call() end)() == " nil true")

-- Locals, whether or not a closure captures them
local function check_locals(plain, shared, ...)
  local function read() return shared end
  do local gone = 0 end
  assert(join_values(debug.getlocal(1, 1)) == "plain 1" and
    join_values(debug.getlocal(1, 2)) == "shared 2")
  assert(debug.getlocal(1, 3) == "read" and debug.getlocal(1, 40) == nil)
  assert(join_values(debug.getlocal(1, -2)) == "(vararg) 4" and debug.getlocal(1, -3) == nil)
  assert(debug.setlocal(1, 1, "a") == "plain" and debug.setlocal(1, 2, "b") == "shared")
  debug.setlocal(1, -1, "c")
  return plain .. read() .. (...)
end
for _ = 1, 20 do assert(check_locals(1, 2, 3, 4) == "abc") end
assert(debug.getlocal(sample, 2) == "b" and debug.getlocal(sample, 3) == nil)
assert(select(2, pcall(debug.getlocal, 99, 1)):find("level out of range"))

-- Upvalues
local other = "other"
local function read_other() return other end
assert(join_values(debug.getupvalue(sample, 1)) == "up value" and
  join_values(debug.getupvalue(sample, 2)) == "")
assert(debug.setupvalue(sample, 1, "new") == "up" and sample() == "new")
assert(debug.upvalueid(sample, 1) ~= debug.upvalueid(read_other, 1))
debug.upvaluejoin(sample, 1, read_other, 1)
other = "joined"
assert(sample() == "joined" and debug.upvalueid(sample, 1) == debug.upvalueid(read_other, 1))
local sandboxed = load("return name")
for _ = 1, 20 do assert(sandboxed() == nil) end
debug.setupvalue(sandboxed, 1, { name = "sandbox" })
assert(sandboxed() == "sandbox")

-- Tracebacks
assert(coroutine.wrap(load([[
local t = {}
local function leaf() return (debug.traceback("note")) end
function t:method() return (leaf()) end
local function jump() return t:method() end
function t.field() return (select(2, pcall(jump))) end
return (t.field())]], "=s"))() == [[
note
stack traceback:
	s:2: in upvalue 'leaf'
	s:3: in function <s:3>
	(...tail calls...)
	[C]: in function 'pcall'
	s:5: in field 'field'
	s:6: in main chunk]])
assert(debug.traceback(holder) == holder and debug.traceback("m", 99) == "m\nstack traceback:")

assert(debug.getmetatable(setmetatable({}, { __metatable = 1 })).__metatable == 1)
assert(debug.getregistry()._LOADED == package.loaded and debug.gethook() == nil)

-- A stripped function has no lines and no names.
local function load_stripped(code) return load(string.dump(load(code), true)) end
assert(select(2, pcall(load_stripped "local a; a.x = 1")) == "?:-1: attempt to index a nil value")
assert(select(2, pcall(load_stripped "error('bare')")) == "bare")
assert(debug.getupvalue(load_stripped "return x", 1) == "(no name)")
assert(load_stripped "local a = 1; return (debug.getlocal(1, 1))"() == "(temporary)")
assert(next(debug.getinfo(load_stripped "return function() end"(), "L").activelines) == nil)

print("ok")
