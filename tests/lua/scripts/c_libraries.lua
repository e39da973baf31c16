-- The registry's predefined entries, and the luaopen_* functions. See tests/lua/module.
local capi = require "capi"
local registry = debug.getregistry()
local LUA_RIDX_GLOBALS = 2

-- Loaders and the C API use the current globals entry, whatever its type.
registry[LUA_RIDX_GLOBALS] = {value = 42}
collectgarbage()
assert(load("return value")() == 42 and capi.get_global("value") == 42)
assert(load(string.dump(load("return value")))() == 42)

local sandbox = capi.open_library("_G")
assert(sandbox == registry[LUA_RIDX_GLOBALS] and sandbox._G == sandbox and sandbox.next == next)
assert(load("local sum = 0 for _, n in pairs {1, 2} do sum = sum + n end return sum")() == 3)

registry[LUA_RIDX_GLOBALS] = 7
assert(load("return _ENV")() == 7 and not pcall(capi.get_global, "value"))
assert(not pcall(capi.open_library, "_G"))
registry[LUA_RIDX_GLOBALS] = _G

-- `require` uses the current _LOADED entry.
registry._LOADED = {module = "replacement"}
assert(require "module" == "replacement")
registry._LOADED = 7
assert(not pcall(require, "module") and debug.traceback())
registry._LOADED = package.loaded

-- Each luaopen_* function returns a new, complete table.
package.preload.module = function() return "preloaded" end
local file = io.tmpfile()
for name in ("coroutine debug io math os package string table utf8"):gmatch("%w+") do
  local original, copy = _G[name], capi.open_library(name)
  assert(copy ~= original and package.loaded[name] == original, name)
  for key, value in pairs(original) do assert(type(copy[key]) == type(value), key) end
end
assert(require "module" == "preloaded")

-- Instances of the io library share their files.
local second_io = capi.open_library("io")
collectgarbage()
assert(second_io.type(file) == "file" and io.type(second_io.stdout) == "file")
second_io.output(file)
assert(io.output() == file and file:close())

print "ok"
