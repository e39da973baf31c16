-- Loading a corrupt dump must succeed or return an error message, and a dump of any loaded function
-- must load. The input is used as a dump, as a list of (position, byte) mutations to valid dumps of
-- each format, and as source code whose functions are dumped.
local code = "local a = ... local k <const> = 1.5\nreturn function(b) return a, b, k, function() end end"
local valid_dumps = {
  string.dump(load(code)(1)),
  string.dump(load(code)(1), true),
  string.pack("<c8I4I4I4", "\27SondeT\1", code:find "function" - 1, 2, #code) .. "=f" .. code,
}
for _, dump in ipairs(valid_dumps) do assert(load(dump)) end

local function check_dumps(f)
  for _, should_strip in ipairs { false, true } do
    local copy, message = load(string.dump(f, should_strip))
    -- The declarations of a function's upvalues can add nesting levels.
    assert(copy or message:find "levels of nesting", message)
    assert(not copy or debug.getinfo(copy, "u").nups == debug.getinfo(f, "u").nups)
  end
end

local function try_load(bytes, mode)
  local chunk, message = load(bytes, "=input", mode, {})
  if not chunk then return assert(type(message) == "string") end
  check_dumps(chunk)
  local _, result = pcall(chunk)
  if type(result) == "function" and debug.getinfo(result, "S").what ~= "C" then check_dumps(result) end
end

return function(input)
  try_load(input, "bt")
  for _, dump in ipairs(valid_dumps) do
    local bytes = {dump:byte(1, -1)}
    for i = 1, math.min(#input - 1, 64), 2 do bytes[input:byte(i) % #bytes + 1] = input:byte(i + 1) end
    try_load(string.char(table.unpack(bytes)), "b")
  end
end
