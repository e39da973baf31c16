-- Calls lpeg, cjson and lfs, and prints the results.
local cjson, lfs, lpeg, re = require "cjson", require "lfs", require "lpeg", require "re"
local inspect = require "inspect"

local function print_values(...) print(inspect(table.pack(...), {newline = " ", indent = ""})) end

-- A calculator whose captures call a Lua function that runs the garbage collector.
local function apply_operator(left, operator, right)
  collectgarbage("step")
  return load(("return (%s) %s (%s)"):format(left, operator, right))()
end
local function make_operator_chain(operand, operators)
  return lpeg.Cf(operand * lpeg.Cg(lpeg.C(lpeg.S(operators)) * operand) ^ 0, apply_operator)
end
local calculator = lpeg.P {
  "sum",
  sum = make_operator_chain(lpeg.V "product", "+-"),
  product = make_operator_chain(lpeg.V "atom", "*/%"),
  atom = lpeg.R "09" ^ 1 / tonumber + "(" * lpeg.V "sum" * ")",
} * -1
for _, text in ipairs {"1+2*3", "(1+2)*3/2", "1+", ("1+"):rep(500) .. "1", "1%0"} do
  print_values(pcall(calculator.match, calculator, text))
end
local even = lpeg.Cmt(lpeg.R "09" ^ 1, function(_, _, n) return n % 2 == 0, "<" .. n .. ">" end)
print_values(#lpeg.Cs((even + 1) ^ 0):match(("12 7 "):rep(5000)))
print_values(re.match("a=1, b=2", "{| ({| {:key: %a+ :} '=' {%d+} |} ', '?)* |}"))
print_values(re.gsub("hello world", "[aeiou]", string.upper))
print_values(pcall(lpeg.P, {lpeg.V(1) * "a"}))
print_values(pcall(lpeg.match, lpeg.P "a" / error, "a"))

local value = cjson.decode '{"list": [1, 2.5, null, "\\u00e9\\n"], "empty": {}, "yes": true}'
print_values(value.list[3] == cjson.null, cjson.encode(value.list), value.empty, value.yes)
print_values(#cjson.decode(cjson.encode {("x"):rep(20000):byte(1, -1)}))
print_values(coroutine.wrap(function()
  return #cjson.decode(("["):rep(900) .. ("]"):rep(900))
end)())
print_values(pcall(cjson.decode, "[1,"))
print_values(pcall(cjson.encode, print))
print_values(require "cjson.safe".decode "{")

print_values(lfs.mkdir "directory", lfs.mkdir "directory")
local file = assert(io.open("directory/file", "w"))
print_values(lfs.lock(file, "w"), file:write("four"):close(), pcall(lfs.lock, file, "w"))
print_values(lfs.attributes("directory/file", "size"), lfs.attributes "directory".mode,
  lfs.attributes "absent")
local names = {}
for name in lfs.dir "directory" do names[#names + 1] = name end
table.sort(names)
print_values(names, os.remove "directory/file", lfs.rmdir "directory", pcall(lfs.dir, "directory"))

print "finished"
