-- The garbage collector: reachability, weak tables, ephemerons and finalizers.
local function count_entries(t)
  local n = 0
  for _ in pairs(t) do n = n + 1 end
  return n
end

-- A temporary in a partially evaluated expression survives a collection in a later operand.
local function make_object(n) return { n, ("x"):rep(50) .. n } end
local function collect_and_allocate(result)
  collectgarbage()
  for i = 1, 20 do make_object(-i) end
  return result
end
local function get_first(a) return a[1] end
local summable = { __add = function(a, b) return a[1] + b end, __lt = get_first }
assert(make_object(1)[collect_and_allocate(1)] == 1 and
  get_first(make_object(2), collect_and_allocate()) == 2)
assert(setmetatable(make_object(3), summable) + collect_and_allocate(1) == 4)
assert(make_object(4)[2] .. collect_and_allocate("!") == ("x"):rep(50) .. "4!")
assert(make_object(5)[2] == collect_and_allocate(("x"):rep(50)) .. 5)
local built = { make_object(6), [make_object(7)] = collect_and_allocate(true), key = make_object(8),
  collect_and_allocate() }
assert(built[1][1] == 6 and built.key[1] == 8)
built[make_object(9)[2]], built.other = make_object(9), collect_and_allocate()
assert(built[make_object(9)[2]][1] == 9)
assert((function() return make_object(10), collect_and_allocate() end)()[1] == 10)
assert((function(...) collect_and_allocate() return ... end)(make_object(11))[1] == 11)
assert((function()
  local _ <close> = setmetatable({}, { __close = collect_and_allocate })
  return make_object(12), make_object(13)
end)()[1] == 12)
for _, value in pairs(make_object(14)) do
  assert(collect_and_allocate(value) == 14 or #value == 52)
end
local waiting = coroutine.wrap(function() return get_first(make_object(15), coroutine.yield()) end)
waiting()
assert(collect_and_allocate(waiting)() == 15)

-- Weak tables remove unreachable objects, but not strings or numbers.
local kept = {}
local function make_weak_table(mode)
  local t = setmetatable({}, { __mode = mode })
  t[1], t.object, t[{}], t[kept], t.text = {}, function() return t end, 1, kept, ("s"):rep(99)
  return t
end
local keys, values, both = make_weak_table "k", make_weak_table "v", make_weak_table "kv"
collectgarbage()
assert(count_entries(keys) == 4 and count_entries(values) == 3 and count_entries(both) == 2 and
  both[kept] == kept)

-- A reachable ephemeron chain survives regardless of the order in which it was created.
do
  local links, head = setmetatable({}, { __mode = "k" }), {}
  for _ = 1, 100 do
    local key = {}
    links[key], head = { head }, key
  end
  collectgarbage()
  local length = 0
  while links[head] do length, head = length + 1, links[head][1] end
  assert(length == 100)
end

-- An ephemeron's value keeps the next key alive, but not its own key.
local chain = setmetatable({}, { __mode = "k" })
local function build_chain(length)
  local key = {}
  chain[key] = { key, length > 1 and build_chain(length - 1) }
  return key
end
local head = build_chain(30)
collectgarbage()
assert(count_entries(chain) == 30 and chain[head])
head = nil
collectgarbage()
assert(count_entries(chain) == 0)

-- Finalizers run once, newest first. At that point weak values are cleared, but weak keys are not.
local order, saved = {}, nil
local function create_finalizable_objects()
  local held = {}
  for i = 1, 3 do
    held[i] = setmetatable({}, { __gc = function(object)
      order[#order + 1] = i .. tostring(keys[object]) .. tostring(values[i])
      saved = object
      error("only a warning")
    end })
    keys[held[i]], values[i] = "key", held[i]
  end
end
create_finalizable_objects()
collectgarbage()
assert(table.concat(order, " ") == "3keynil 2keynil 1keynil" and keys[saved] == "key")
saved = nil
collectgarbage()
assert(#order == 3 and count_entries(keys) == 4)

-- A __gc field that is added after setmetatable has no effect.
local metatable = {}
setmetatable({}, metatable)
metatable.__gc = function() order = nil end
collectgarbage()
assert(order)

-- Collections run automatically unless the collector is stopped.
local has_run = false
local function create_finalizable_object()
  setmetatable({}, { __gc = function() has_run = true end })
end
collectgarbage("stop")
create_finalizable_object()
local before = collectgarbage("count")
for i = 1, 3000 do local _ = ("x"):rep(1000) .. i end
assert(not has_run and not collectgarbage("isrunning") and collectgarbage("count") > before + 2000)
collectgarbage("restart")
repeat local _ = {} until has_run

assert(collectgarbage("incremental") == "generational")
assert(collectgarbage("setpause", 160) == 200 and collectgarbage("setpause", 200) == 160)
assert(collectgarbage("setstepmul", 400) == 100 and collectgarbage("setstepmul", 100) == 400)
collectgarbage()
has_run = false
create_finalizable_object()
repeat until collectgarbage("step")
assert(has_run and collectgarbage("generational") == "incremental")

-- With weak keys and values, a string key is freed in the same cycle as its value.
do
  collectgarbage()
  local before, weak = collectgarbage("count"), setmetatable({}, {__mode = "kv"})
  weak[("k"):rep(1 << 20)], weak[("s"):rep(50)] = {}, true
  collectgarbage()
  assert(collectgarbage("count") < before + 512 and next(weak) == ("s"):rep(50))
end

print("ok")
