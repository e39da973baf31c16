-- Raising and catching errors, and the exact text of error messages.
local function get_error_message(code)
  local f, message = load(code, "=t")
  if f then message = select(2, pcall(f)) end
  return message
end

for code, expected in pairs {
  ["x.y = 1"] = "1: attempt to index a nil value (global 'x')",
  ["local t = {} t.a.b = 1"] = "1: attempt to index a nil value (field 'a')",
  ["local t = {} return t[1].b"] = "1: attempt to index a nil value (field 'integer index')",
  ["local t = {} return t[t].b"] = "1: attempt to index a nil value (field '?')",
  ["local u; (function() return u.x end)()"] = "1: attempt to index a nil value (upvalue 'u')",
  ["local t = {} t:m()"] = "1: attempt to call a nil value (method 'm')",
  ["local f = 1 return f()"] = "1: attempt to call a number value (local 'f')",
  ["for _ in 1 do end"] = "1: attempt to call a number value (for iterator 'for iterator')",
  ["local a = {} return 1 + a"] = "1: attempt to perform arithmetic on a table value (local 'a')",
  ["return 'a' + 1"] = "1: attempt to add a 'string' with a 'number'",
  ["local s = 'a' return s | 1"] =
    "1: attempt to perform bitwise operation on a string value (local 's')",
  ["local f = 1.5 return f | 1"] = "1: number (local 'f') has no integer representation",
  ["return 'a' .. x .. 'b'"] = "1: attempt to concatenate a nil value (global 'x')",
  ["return #x"] = "1: attempt to get length of a nil value (global 'x')",
  ["return 1 < 'a'"] = "1: attempt to compare number with string",
  ["return 1 > 'a'"] = "1: attempt to compare string with number",
  ["return {} <= {}"] = "1: attempt to compare two table values",
  ["return io.stdin + 1"] = "1: attempt to perform arithmetic on a FILE* value (field 'stdin')",
  ["return 1 // 0"] = "1: attempt to divide by zero",
  ["return 1 % 0"] = "1: attempt to perform 'n%0'",
  ["local t = {} t[nil] = 1"] = "1: table index is nil",
  ["return { [0/0] = 1 }"] = "1: table index is NaN",
  ["for i = 1, 2, 0 do end"] = "1: 'for' step is zero",
  ["for i = 1, {} do end"] = "1: bad 'for' limit (number expected, got table)",
  ["local c <close> = 1"] = "1: variable 'c' got a non-closable value",
  ["x = 1 +\n{}"] = "1: attempt to perform arithmetic on a table value",
  ["local t = {}\nlocal a = t\n.b\n.c"] = "4: attempt to index a nil value (field 'b')",
  ["('x'):rep({})"] = "1: bad argument #1 to 'rep' (number expected, got table)",
  ["local t = {rep = ('').rep} t:rep()"] =
    "1: calling 'rep' on bad self (string expected, got table)",
  ["setmetatable({})"] =
    "1: bad argument #2 to 'setmetatable' (nil or table expected, got no value)",
  ["for _ in pairs(nil) do end"] = "1: bad argument #1 to 'for iterator' (table expected, got nil)",
  ["assert(false)"] = "1: assertion failed!",
  ["local function f() error('up', 2) end\nf()"] = "2: up",

  ["x ="] = "1: unexpected symbol near <eof>",
  ["x y"] = "1: syntax error near 'y'",
  ["if x then\n\n"] = "3: 'end' expected (to close 'if' at line 1) near <eof>",
  ["for 1"] = "1: <name> expected near '1'",
  ["for i do end"] = "1: '=' or 'in' expected near 'do'",
  ["x = 'a\nb'"] = "1: unfinished string near ''a'",
  ["x = '\\q'"] = "1: invalid escape sequence near ''\\q'",
  ["x = '\\65\\x4g'"] = "1: hexadecimal digit expected near ''A\\x4g'",
  ["x = 1 '\\65'"] = "1: unexpected symbol near ''A''",
  ["x = 1 [=[\na]=]"] = "2: unexpected symbol near '[=[a]=]'",
  ["x = [[a"] = "1: unfinished long string (starting at line 1) near <eof>",
  ["x = 1e+"] = "1: malformed number near '1e+'",
  ["break"] = "1: break outside loop at line 1",
  ["goto l"] = "1: no visible label 'l' for <goto> at line 1",
  ["goto l; local a; ::l:: a = 1"] = "1: <goto l> at line 1 jumps into the scope of local 'a'",
  ["::l:: ::l::"] = "1: label 'l' already defined on line 1",
  ["local c <const> = 1; c = 2"] = "1: attempt to assign to const variable 'c'",
  ["local c <const> = 1; function c() end"] = "1: attempt to assign to const variable 'c'",
  ["local c <const> = 1; return function() _, c = 1 end"] =
    "1: attempt to assign to const variable 'c'",
  ["local c <const> = 'k'; c()"] = "1: attempt to call a string value (constant 'k')",
  ["local c <odd> = 1"] = "1: unknown attribute 'odd'",
  ["function f() return ... end"] = "1: cannot use '...' outside a vararg function near '...'",
} do
  local message = get_error_message(code)
  assert(message == "t:" .. expected, ("%s gave: %s"):format(code, message))
end

assert(get_error_message("error('bare', 0)") == "bare" and get_error_message("error()") == nil)
assert(get_error_message("error(42)") == 42 and
  get_error_message("assert(nil, 'own')") == "t:1: own")
assert(get_error_message("error('a\\0b')") == "t:1: a\0b" and get_error_message("error(_G)") == _G)
assert(select(2, load("x=", "@" .. ("d/"):rep(40) .. "f.lua")):match("^%.%.%.[d/]+f.lua:1:"))
assert(select(2, load("x=\n")):match('^%[string "x=%.%.%."%]:2:'))

-- A message handler runs before the stack unwinds, and applies only to its own xpcall.
local function raise_error() local witness = "here" error("boom") end
local ok, seen = xpcall(raise_error, function() return select(2, debug.getlocal(3, 1)) end)
assert(not ok and seen == "here")
assert(select(2, xpcall(pcall, error, error, "inner")) == false)
assert(select(3, xpcall(function(...) return ... end, error, 1, 2)) == 2)

local failures = 0
ok, seen = xpcall(error, function(e)
  failures = failures + 1
  if failures < 3 then error(e + 1) end
  return e
end, 1)
assert(not ok and seen == 3)
assert(xpcall(error, error) == false)

-- A logical operator that cannot short-circuit names its right operand.
for expression, origin in pairs {
  ["false or record.missing"] = " (field 'missing')", ["nil or absent"] = " (local 'absent')",
  ["1 and undefined"] = " (global 'undefined')", ["not nil and absent"] = " (local 'absent')",
  ["record and false or absent"] = " (local 'absent')", ["record and absent"] = "",
  ["(absent or true) and absent"] = " (local 'absent')", ["absent or false or absent"] = "",
  ["false or (absent or absent)"] = "", ["(false or _ENV).missing"] = " (global 'missing')",
  ["record[false or 'missing']"] = " (field 'missing')",
} do
  local _, message = pcall(load("local record, absent = {} return (" .. expression .. ") + 1", "=c"))
  assert(message == "c:1: attempt to perform arithmetic on a nil value" .. origin, expression)
end

print("ok")
