-- Applies seeded random operations to tables, and prints every length and iteration order.
-- Usage: table_operations.lua SEED CASE_COUNT [PERTURBATION...]
-- No perturbation operates on the tables under test, so none may change the output.
local random_state, case_count = tonumber(arg[1]), tonumber(arg[2])
local perturbations = {}
for i = 3, #arg do perturbations[arg[i]] = true end

local function get_random(limit)
  random_state = random_state * 6364136223846793005 + 1442695040888963407
  return (random_state >> 33) % limit + 1
end

local CONSTRUCTORS = {
  "{}", "{}", "{}", "{f1 = 1}", "{f1 = 1, f2 = nil, f3 = 3}", "{1, 2}", "{1, nil, 3, f2 = 2}",
  "{f4 = 1, f3 = 2, f2 = 3, f1 = 4, f5 = 5}", "{[2] = 2, f1 = 1}", "{f1 = nil, (...)}", "{...}",
}
local FIELD_COUNT = 60

-- Each function stores to a constant field name, unlike `t["f" .. index]`.
local field_setters = setmetatable({}, {__index = function(self, index)
  self[index] = load("local t, value = ... t.f" .. index .. " = value")
  return self[index]
end})

local object_keys, object_names = {}, {}
for i = 1, 6 do
  object_keys[i] = {}
  object_names[object_keys[i]] = "object" .. i
end

-- Returns a constructor that has created no table, or one whose earlier tables have grown.
local trained_constructors = {}
local function get_constructor(text)
  if not perturbations.history then return load("return " .. text) end
  if not trained_constructors[text] then
    trained_constructors[text] = load("return " .. text)
    for size = 1, 14 do
      local earlier = trained_constructors[text]()
      for i = 1, size do earlier[i], earlier["extra" .. i] = i, i end
    end
  end
  return trained_constructors[text]
end

-- Creates the shared shapes for every sequence of three of the first six field names.
local retained_tables = {}
if perturbations.shapes then
  for code = 0, 6 * 6 * 6 - 1 do
    local other = {}
    for _, divisor in ipairs {1, 6, 36} do field_setters[code // divisor % 6 + 1](other, true) end
    retained_tables[#retained_tables + 1] = other
  end
end

-- Keeps more shared shapes alive than the shape budget allows.
if perturbations.budget then
  for code = 0, 999 do
    local other = {}
    for i = 0, 46 do field_setters[7 + (code + i * (code // 47 + 1)) % 47](other, true) end
    retained_tables[#retained_tables + 1] = other
  end
end

if perturbations.hook then debug.sethook(function() end, "cr") end

local function format_keys(t)
  local keys = {}
  for key in pairs(t) do keys[#keys + 1] = object_names[key] or tostring(key):sub(-4) end
  local key, count = next(t), 0
  while key ~= nil do
    count = count + 1
    assert(keys[count] == (object_names[key] or tostring(key):sub(-4)))
    key = next(t, key)
  end
  assert(count == #keys)
  return table.concat(keys, ",")
end

-- Returns the list 1..size. Its layout depends on the `history` perturbation.
local function create_list(size)
  local list = {}
  if perturbations.history then
    list = {[1] = 1, [3] = 3, [5] = 5, [7] = 7}
    for i = 1, 7 do list[i] = nil end
    for i = size, 1, -1 do list[i] = i end
  else
    for i = 1, size do list[i] = i end
  end
  return list
end

-- Each operation receives the table, a value that may be nil, and the range of its keys.
local OPERATIONS = {
  function(t, value, range) t[get_random(range)] = value end,
  function(t, value) t[get_random(5)] = value end,
  function(t, value) t[#t + 1] = value end,
  function(t, value, range) rawset(t, get_random(range) - 2, value) end,
  function(t, value) table.insert(t, value) end,
  function(t) return table.remove(t) end,
  function(t, value) table.insert(t, get_random(#t + 1), value) end,
  function(t) table.move(create_list(6), 1, get_random(6), get_random(3), t) end,
  function(t, value) t[object_keys[get_random(#object_keys)]] = value end,
  function(t, value) t[("long"):rep(11) .. get_random(4)] = value end,
  function(t, value) t[get_random(4) + 0.5] = value end,
  function(t, value, range) t["key" .. get_random(range)] = value end,
  function(t, value, range) t["f" .. get_random(range)] = value end,
  function(t, value, range) field_setters[get_random(range)](t, value) end,
  function(t) return select("#", table.unpack(t)) end,
  function(t)
    local length = #t
    assert(t[length + 1] == nil and (length == 0 or t[length] ~= nil))
    return length
  end,
  function(t) local _ = #t end,
}
local FIRST_FIELD_OPERATION = 12

for case = 1, case_count do
  local t = get_constructor(CONSTRUCTORS[get_random(#CONSTRUCTORS)])(1, nil, 3)
  local range = ({4, 6, 12, FIELD_COUNT})[get_random(4)]
  -- Starts with string keys only, so that the table remains a record for a while.
  local field_operation_count = get_random(3) == 1 and get_random(3 * range) or 0
  local results = {}
  for step = 1, field_operation_count + get_random(40) do
    local index = step <= field_operation_count and FIRST_FIELD_OPERATION + get_random(3) - 1
      or get_random(#OPERATIONS)
    results[#results + 1] = OPERATIONS[index](t, get_random(3) > 1 and step or nil, range)
    if step % 8 == 0 then results[#results + 1] = format_keys(t) end
    if perturbations.collection then collectgarbage() end
  end
  print(case, #t, format_keys(t), table.concat(results, " "))
end
