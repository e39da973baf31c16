-- string.dump writes one function, which behaves like the original after `load`.
local join_values = require("checks").join_values

local function copy_function(f, should_strip) return assert(load(string.dump(f, should_strip))) end

-- Checks that copies of the function that `code` returns give the same results as that function.
local function check_copies(code, ...)
  local original = assert(load(code))()
  local expected = debug.getinfo(original, "Su")
  for _, should_strip in ipairs { false, true } do
    for _, copy in ipairs {
      copy_function(original, should_strip),
      copy_function(copy_function(original, should_strip), not should_strip),
    } do
      local actual = debug.getinfo(copy, "Su")
      for _, key in ipairs { "linedefined", "lastlinedefined", "nups", "nparams", "isvararg", "what" } do
        assert(actual[key] == expected[key], key)
      end
      for i = 1, expected.nups do debug.upvaluejoin(copy, i, original, i) end
      assert(join_values(copy(...)) == join_values(original(...)), code)
    end
  end
end

check_copies("local a, b = 1, 2 return function(c) return b, a, c, type(c) end --[[ after ]]", 3)
check_copies("local t = {} function t\n:\nmethod\n(x) return self, x end return t.method", 1, 2)
check_copies("local t = {u = {}} function t.u.f(...) return ... end return t.u.f", 1, 2)
check_copies("local function f(n) return n > 0 and n + f(n - 1) or 0 end return f", 4)
check_copies("local k <const> = 1 local k = function() return k end return k")
check_copies("local t = {} t['end'] = function() return 1 end return t['end']")
check_copies("local t = {} t['a b.'] = function() return 1 end return t['a b.']")
check_copies("local _ENV = {x = 5} return function() return x end")
check_copies("return load('local a = ... return a, [[\\n\\nx]] -- comment')", 1)
check_copies("return load('')")
check_copies("return function(a) local b = a-- comment\r\nreturn a--[[ ]]-b, a - -b, '--', [=[ -- a]=], ({b})[a] end", 1)
check_copies(("\n"):rep(70000) .. "return function()\nreturn 1 end")
check_copies [[
  local x = 1
  return function()
    local _ENV, y = {L0_0 = 7, L0_1 = 8, L1_0 = 9}, x
    local x = {x = x, y, [y + 1] = y}
    function x:x() return self.x end
    for x = 1, 2 do if x == 1 then goto x end y = y - -x ::x:: end
    return L0_0, L0_1, L1_0, x:x() == x.x, x[1], x[2], y .. 1, 1 .. y, "a\z
      b"
  end]]

for _, literal in ipairs {
  "nil", "true", "false", "-1", "0x8000000000000000", "0.1", "-0.0", "3.0", "5e-324", "1e308",
  "1 / 0", "-1 / 0", "0 / 0", "-(0 / 0)", [["a\0\r\n\"\\b"]], "'" .. ("long"):rep(20) .. "'",
} do
  check_copies("local k <const> = " .. literal .. [[
    return function() return (function() return ("%s %q"):format(k, k) end)() end]])
end

-- More outer variables than one function can declare.
local declarations, names = {}, {}
for i = 1, 250 do
  names[i] = "v" .. i
  declarations[i] = ("local v%d = %d%s"):format(i, i, i == 125 and " return (function()" or "")
end
check_copies(("%s return function() return %s end end)()"):format(
  table.concat(declarations, " "), table.concat(names, "+")))

-- An unstripped copy has the names and line numbers of the original.
local failing = load("local upvalue\n\nreturn function(parameter)\nreturn parameter.x, upvalue end", "@name")()
assert(select(2, pcall(copy_function(failing))) == select(2, pcall(failing)))
assert(debug.getupvalue(copy_function(failing), 1) == "upvalue")

local chunk = load([[
  local other_value = "other text" -- outer comment
  local hidden_upvalue, hidden_constant <const> = 1, 2
  local function hidden_function(hidden_parameter) -- hidden comment
    local hidden_local <close> = nil --[=[ hidden comment ]=]
    for hidden_index = 1, 2 do goto hidden_label ::hidden_label:: end
    for _, hidden_element in next, {} do local function hidden_inner() end end
    return hidden_parameter + hidden_upvalue + hidden_constant, hidden_function
  end
  return hidden_function, "other text"]], "=chunk")
assert(not string.dump((chunk())):find("other") and not string.dump((chunk())):find("outer"))
for _, f in ipairs { chunk, (chunk()) } do
  assert(not string.dump(f, true):find("hidden") and not string.dump(f, true):find("comment"))
end
local closing = copy_function(function() local hidden <close> = 1 end, true)
assert(not select(2, pcall(closing)):find("L0_"))

print "ok"
