-- require and the package library.
local function get_error_message(...) return select(2, pcall(...)) end

local stem = os.tmpname()
local files = { stem }
local function write_module(suffix, text)
  files[#files + 1] = stem .. suffix
  assert(assert(io.open(stem .. suffix, "w")):write(text)):close()
end
package.path, package.cpath = stem .. "-?.lua;" .. stem .. "-?", stem .. "-?.so"

write_module("-echo.lua", "loads = (loads or 0) + 1 return { ... }")
local module, origin = require "echo"
assert(module[1] == "echo" and module[2] == stem .. "-echo.lua" and origin == module[2])
assert(require "echo" == module and package.loaded.echo == module and loads == 1)

write_module("-quiet", "")
write_module("-own.lua", "package.loaded[...] = 'set'")
assert(require "quiet" == true and require "own" == "set" and require "string" == string)

package.preload.early = function(...) return table.concat({ ... }, " ") end
assert(require "early" == "early :preload:")

write_module("-broken.lua", "x =")
assert(get_error_message(require, "broken"):find(
  "error loading module 'broken' from file '" .. stem .. "-broken.lua':\n\t", 1, true))
write_module("-throws.lua", "error('thrown', 0)")
assert(get_error_message(require, "throws") == "thrown" and package.loaded.throws == nil)
write_module("-native.so", "not a library")
assert(get_error_message(require, "native"):find("error loading module 'native' from file", 1,
  true))

assert(get_error_message(require, "a.b") == ([[module 'a.b' not found:
	no field package.preload['a.b']
	no file '@-a/b.lua'
	no file '@-a/b'
	no file '@-a/b.so'
	no file '@-a.so']]):gsub("@", stem))

table.insert(package.searchers, 1, function(name)
  if name ~= "made" then return "not made" end
  return function(_, extra) return extra end, 42
end)
assert(require "made" == 42 and
  get_error_message(require, "other"):find("not found:\n\tnot made\n"))

assert(package.searchpath("echo", package.path) == stem .. "-echo.lua")
assert(select(2, package.searchpath("a::b", "/?/?;", "::", "_")) ==
  "no file '/a_b/a_b'\n\tno file ''")
package.path = nil
assert(get_error_message(require, "other") == "'package.path' must be a string")

for _, path in ipairs(files) do assert(os.remove(path)) end
print("ok")
