-- Lints Penlight's installed sources, and some faulty snippets, with Debian's lua-check.
local scale = tonumber(arg[1]) or 1
package.path = "/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua;" .. package.path
local luacheck = require("luacheck")

local FAULTY = [[
local unused, twice = 1, 2
local twice = undefined_global
leaked = function(a, b, ...)
  local t = { x = 1, x = 2 }
  for i = #t, 1 do local a = i end
  if b then else end
  local never
  print(never.field, string.nothing, not a == b) 
  a, b = 1
  goto done
  print("unreachable")
  ::done::
  ::spare::
  local quiet -- luacheck: ignore quiet
  repeat break until twice
end
]]

local MODULES = {
  "url", "permute", "Set", "class", "template", "List", "lexer", "pretty", "stringx", "seq",
  "tablex", "xml", "data", "config", "array2d", "func", "sip", "utils", "Date", "lapp",
}

local OPTIONS = {
  { std = "lua54", max_line_length = 100 },
  { std = "min", max_cyclomatic_complexity = 8 },
  { std = "none", ignore = { "21." }, read_globals = { "require", "type", "pairs", "ipairs" } },
}

local function lint(name, source, options)
  local report = luacheck.check_strings({ source }, options)
  print(("%s: %d warnings, %d errors"):format(name, report.warnings, report.errors))
  local lines = {}
  for i, event in ipairs(report[1]) do
    lines[i] = ("%5d:%-3d %s %s"):format(event.line, event.column, event.code,
      luacheck.get_message(event))
  end
  table.sort(lines) -- Luacheck leaves the order of equally placed warnings open.
  for _, line in ipairs(lines) do print(line) end
end

lint("faulty", FAULTY, OPTIONS[1])
lint("unclosed", "if x then\n  f('a\\n', 0x10)\n", OPTIONS[1])
lint("bad string", "return 'abc", OPTIONS[1])

local bytes_left, turn = 3600000 * scale, 0
while bytes_left > 0 do
  local name = "pl." .. MODULES[turn % #MODULES + 1]
  local file <close> = assert(io.open(assert(package.searchpath(name, package.path))))
  local source = file:read("a")
  lint(name, source, OPTIONS[turn % #OPTIONS + 1])
  bytes_left, turn = bytes_left - #source, turn + 1
end
