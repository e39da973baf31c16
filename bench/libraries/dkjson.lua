-- Encodes and decodes documents with Debian's lua-dkjson, using its pure Lua scanner.
local scale = tonumber(arg[1]) or 1
package.path = "/usr/share/lua/5.4/?.lua;/usr/share/lua/5.1/?.lua;" .. package.path
local json = require("dkjson")

local digest = 0
local function absorb(text)
  for i = 1, #text, 7 do digest = (digest * 131 + text:byte(i)) % 1000000007 end
  digest = digest + #text
end

-- Lists every key, so that no output depends on the order of pairs.
local keyorder = {
  "page", "orders", "id", "customer", "name", "note", "paid", "coupon", "placed", "lines", "sku",
  "quantity", "price", "tags", "extra", "self",
}

local notes = {
  "plain", 'say "hello"', "tab\tand\nnewline", "back\\slash", "na\u{ef}ve \u{2603} \u{1f600}",
  "control \1\31", "separator \u{2028}", "",
}

local Day = { __tojson = function(day) return ('"2020-01-%02d"'):format(day.number) end }

local function order(id)
  local lines = {}
  for i = 1, id % 5 do
    lines[i] = { sku = ("P-%05d"):format(id * i % 99991), quantity = i, price = id % 977 / 8 - 9 }
  end
  return {
    id = id,
    customer = { name = "customer " .. id % 313, note = notes[id % #notes + 1] },
    paid = id % 3 == 0,
    coupon = id % 4 == 0 and json.null or id * 1e15,
    placed = setmetatable({ number = id % 28 + 1 }, Day),
    lines = lines,
    tags = { "a", { id % 7, { true, false } } },
    extra = setmetatable({}, { __jsontype = "object" }),
  }
end

local unusual = {
  '["\\u00e9\\ud83d\\ude00\\/\\b", -0.5e-3, 1E2, 12345678901234]',
  '/* comment */ [1, // another\n 2]', "\u{feff}[null, true]", ' "alone" ',
  '{"id": 1', '[1, 2,\n oops]', '"open', '{"id": }', "",
}

local function awkward_cases(emit)
  for _, text in ipairs(unusual) do
    local value, position, problem = json.decode(text, 1, json.null)
    emit(("%s at %d: %s"):format(problem or "ok", position, json.encode(value)))
  end
  local cycle = {}
  cycle.self = cycle
  emit(json.encode({ cycle, print }, { exception = function(why) return json.quotestring(why) end }))
  emit(tostring(pcall(json.encode, cycle)))
  emit(json.encode({ math.huge, 0 / 0, math.mininteger, { [1] = 1, [4] = 4 }, { [1000] = 1 } }))
end

for page = 1, math.ceil(850 * scale) do
  local orders = {}
  for i = 1, 25 do orders[i] = order(page * 25 + i) end
  local text = json.encode({ page = page, orders = orders }, { keyorder = keyorder })
  local decoded = assert(json.decode(text, 1, json.null))
  local indented = json.encode(decoded, { keyorder = keyorder, indent = true })
  assert(#json.decode(indented).orders == #orders)
  absorb(text)
  absorb(indented)
  awkward_cases(page == 1 and print or absorb)
  if page == 1 then print(text, indented) end
  print(page, #text, #indented, digest)
end
