-- string.find, match, gmatch and gsub.
local checks = require "checks"
local expect_error, join_values = checks.expect_error, checks.join_values

local function join_matches(text, pattern, first)
  local found = {}
  for a, b in text:gmatch(pattern, first) do found[#found + 1] = b and a .. ":" .. b or a end
  return table.concat(found, "|")
end

-- Plain-text search, including subjects in which the first byte of the pattern is frequent.
assert(join_values(("a.b)"):find(".b", 1, true)) == "2 3" and
  join_values(("a.b)"):find("b)")) == "3 4")
assert(join_values((("a"):rep(100) .. "b"):find("aab")) == "99 101" and
  not ("a"):rep(100):find("ab"))
assert(join_values(("abc"):find("", 4)) == "4 3" and not ("abc"):find("", 5))

-- The number of bytes that each character class matches.
local bytes = {}
for code = 0, 255 do bytes[code + 1] = string.char(code) end
bytes = table.concat(bytes)
local sizes = { a = 52, c = 33, d = 10, g = 94, l = 26, p = 32, s = 6, u = 26, w = 62, x = 22 }
for class, size in pairs(sizes) do
  assert(#bytes:gsub("%" .. class:upper(), "") == size)
  assert(#bytes:gsub("[^%" .. class .. "]", "") == size)
end
assert(bytes:gsub("[^]%-a-c^]", "") == "-]^abc" and bytes:gsub("[^x-]", "") == "-x")
assert(bytes:match("[\250-\255]+") == bytes:sub(-6) and bytes:match("[^\200]*") == bytes:sub(1, 200))

-- Greedy and lazy repetitions backtrack until the remainder of the pattern matches.
assert(join_values(("a/b/c.d.e"):match("(.*)/(.-)%.(.+)")) == "a/b c d.e")
assert(join_values(("  two words  "):match("^%s*(.-)%s*$")) == "two words")
assert(join_values(("1234"):match("(%d+)(%d%d)")) == "12 34")
assert(join_values(("aab"):match("(a?)(a?)(ab)")) == "a  ab")
assert(join_values(("abbbc"):match("ab-()b?c")) == "4" and not ("abbb"):match("^ab-c"))
assert(join_values(("say 'it' \"so\""):find("(['\"])(.-)%1", 9)) == "10 13 \" so")
assert(("f(a(b)c) (d"):match("%b()") == "(a(b)c)" and not ("(d"):match("%b()"))
assert(join_matches("THE (quick) fox", "%f[%a]%a+%f[%A]") == "THE|quick|fox")
assert(("a$b"):match("a$b") and ("a^"):match("a^") and ("*a"):match("*a"))

assert(join_matches("a=1, b=2", "(%w)=(%w)") == "a:1|b:2" and
  join_matches("a,,b", "[^,]*") == "a||b")
assert(join_matches("abc", "()", 2) == "2|3|4" and join_matches("abc", ".", 5) == "")

-- "^" is an anchor in gsub but a literal in gmatch, even for the same pattern string.
assert(join_matches("x^x^x", "^x") == "^x|^x" and join_values(("x^x^x"):gsub("^x", "")) == "^x^x 1")

assert(join_values(("abc"):gsub("", "-")) == "-a-b-c- 4" and
  join_values(("abc"):gsub("%w*", "x")) == "x 1")
assert(join_values(("abc"):gsub("()(.)", "%2%1%%%0", 2)) == "a1%ab2%bc 2")
assert(join_values(("abc"):gsub(".", { a = 1, b = false, c = 0.5 })) == "1b0.5 3")
assert(join_values(("abc"):gsub("b", 7)) == "a7c 1" and
  join_values(("abc"):gsub(".", "x", 0)) == "abc 0")

-- The pattern and partial output stay valid if a callback collects garbage or matches a pattern.
local count = 0
local replaced = ("word "):rep(200):gsub("%l" .. "+", function(word)
  count = count + 1
  if count % 20 == 0 then collectgarbage() end
  return (word .. count):match("^%a+(" .. count .. ")$") and word:upper()
end)
assert(replaced == ("WORD "):rep(200))

-- A malformed pattern item is reported only when matching reaches it.
assert(not ("a"):find("b["))
expect_error("malformed pattern (missing ']')", string.find, "b", "b[")
expect_error("malformed pattern (ends with '%')", string.find, "b", "b%")
expect_error("missing arguments to '%b'", string.find, "b", "%b(")
expect_error("missing '[' after '%f' in pattern", string.find, "b", "%fb")
expect_error("invalid capture index %2", string.find, "b", "(b)%2")
expect_error("invalid pattern capture", string.match, "b", "b)")
expect_error("unfinished capture", string.match, "b", "(b")
expect_error("too many captures", string.match, "b", ("()"):rep(33))
expect_error("pattern too complex", string.match, ("b"):rep(300), ("b?"):rep(300))
expect_error("invalid capture index %2", string.gsub, "b", "b", "%2")
expect_error("invalid use of '%' in replacement string", string.gsub, "b", "b", "%")
expect_error("invalid replacement value (a boolean)", string.gsub, "b", "b", { b = true })
expect_error("string/function/table expected, got no value", string.gsub, "b", "b")

print("ok")
