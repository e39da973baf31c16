-- Exercises the pure Lua modules of Debian's lua-penlight.
local scale = tonumber(arg[1]) or 1
package.path = "/usr/share/lua/5.4/?.lua;/usr/share/lua/5.1/?.lua;" .. package.path

local digest = 0
local function absorb(text)
  for i = 1, #text, 7 do digest = (digest * 131 + text:byte(i)) % 1000000007 end
  digest = digest + #text
end

local List, Map, Set = require("pl.List"), require("pl.Map"), require("pl.Set")
local OrderedMap, class = require("pl.OrderedMap"), require("pl.class")
local array2d, config, data = require("pl.array2d"), require("pl.config"), require("pl.data")
local comprehension, func = require("pl.comprehension"), require("pl.func")
local lexer, permute, pretty = require("pl.lexer"), require("pl.permute"), require("pl.pretty")
local seq, sip, stringio = require("pl.seq"), require("pl.sip"), require("pl.stringio")
local stringx, tablex = require("pl.stringx"), require("pl.tablex")
local template, url, utils = require("pl.template"), require("pl.url"), require("pl.utils")
local xml = require("pl.xml")

local PROSE = "the tide rose over the flats and the small boats turned on their moorings " ..
  "while gulls rose from the wall and settled again on the boats"

local function collections(n, emit)
  local numbers = List.range(1, 60):map(function(i) return i * n % 101 end)
  emit(numbers:filter(function(i) return i % 2 == 0 end):sort():reverse():slice(1, 10))
  emit(numbers:reduce("+"), numbers:count(n % 101), numbers:minmax())
  local a, b = Set(numbers), Set(List.range(1, 100, 3))
  emit(List(Set.values(a * b)):sort(), Set.len(a + b), Set.len(a - b), a * b < a)
  local counts, ordered = Map(tablex.count_map(stringx.split(PROSE))), OrderedMap()
  for word in counts:keys():sort():iter() do ordered:set(word, counts:get(word) + n) end
  emit(ordered)
  emit(seq(numbers):map(function(i) return i // 3 end):unique():take(12):copy():join(" "))
end

local function tables(n, emit)
  local value = { id = n, list = tablex.range(n, n + 20), inner = { text = "a\nb", ok = true } }
  local back = pretty.read(pretty.write(value))
  emit(tablex.deepcompare(back, tablex.deepcopy(value)), pretty.write(back.list, ""))
  local grid = array2d.new(8, 8, function(i, j) return (i * j + n) % 17 end)
  emit(array2d.reduce2("+", "*", array2d.slice(grid, 2, 2, 5, 5)), List(array2d.column(grid, 3)))
  emit(List(array2d.flatten(array2d.map("*", grid, 2))):join(","))
  for order in permute.order_iter({ n, 1, 2, 3 }) do emit(table.concat(order, "-")) end
end

local function strings(n, emit)
  emit(stringx.title(PROSE), stringx.count(PROSE, "the"), stringx.rfind(PROSE, "rose"))
  emit(table.concat(stringx.wrap(PROSE, 20 + n % 20), "|"), stringx.shorten(PROSE, 30))
  emit(stringx.center(stringx.strip("  x" .. n .. " "), 12, "*"), stringx.partition(PROSE, " and "))
  emit(url.quote(PROSE .. "?&" .. n), url.unquote("a%20b%26c"))
  emit(stringx.Template("$who owes ${sum}"):substitute({ who = "Ann", sum = n }))
  emit((template.substitute("# for i = 1, 5 do\nrow $(i * n)\n# end\n", { n = n })))
  local found = {}
  emit(sip.match("$v{key} = $i{value}", "width = " .. n, found), found.key, found.value)
end

local function parsers(n, emit)
  local code = ("local t = { %d, 0x1f, 'two' } -- note\nif t[1] >= 2.5 then f(t) end\n"):format(n)
  local kinds = List()
  for kind, text in lexer.lua(code:rep(3)) do kinds:append(kind .. ":" .. text) end
  emit(kinds:join(" "))
  local settings = config.read(stringio.open(("[net]\nport = %d\nsizes = 1,2,3\n"):format(n)))
  emit(settings.net.port, #settings.net.sizes)
  local csv, shelf = stringio.create(), xml.new("shelf")
  csv:write("id,weight\n")
  for i = 1, 15 do
    csv:writef("%d,%d\n", i, i * n % 23)
    shelf:addtag("book", { id = tostring(i) }):text("A & B " .. i * n):up()
  end
  for id, weight in data.read(stringio.open(csv:value())):select("id,weight where weight > 15") do
    emit(id, weight)
  end
  local parsed = xml.parse(tostring(shelf), false, true)
  emit(#parsed:get_elements_with_name("book"), xml.tostring(parsed, "", "  "))
end

local Account = class()
function Account:_init(balance) self.balance = balance end
function Account:__tostring() return "balance " .. self.balance end
local Savings = class(Account)
function Savings:_init(balance, rate)
  self:super(balance)
  self.rate = rate
end
function Savings:accrue() self.balance = self.balance + self.balance * self.rate // 100 end

local comprehend = comprehension.new()

local function functions(n, emit)
  for rate = 1, 5 do
    local account = Savings(n * 100, rate)
    account:accrue()
    emit(account, account:is_a(Account))
  end
  emit(List(tablex.imap(func.I(func._1 * 2 + n), { 1, 2, 3 })))
  emit(List(comprehend("x * x for x if x % 2 == 0")(tablex.range(n, n + 10))))
  emit(utils.string_lambda("|a, b| a * b")(n, 3), utils.bind1(math.max, 50)(n))
end

for round = 1, math.ceil(3400 * scale) do
  local function emit(...)
    local values = table.pack(...)
    for i = 1, values.n do values[i] = tostring(values[i]) end
    local line = table.concat(values, "\t")
    absorb(line)
    if round == 1 then print(line) end
  end
  for _, part in ipairs({ collections, tables, strings, parsers, functions }) do
    part(round, emit)
  end
  print(round, digest)
end
