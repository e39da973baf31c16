-- Coroutines.
local join_values = require "checks".join_values

local main, is_main = coroutine.running()
assert(is_main and not coroutine.isyieldable() and coroutine.status(main) == "running")

local co
co = coroutine.create(function(...)
  assert(coroutine.running() == co and coroutine.isyieldable())
  assert(coroutine.status(co) == "running" and coroutine.status(main) == "normal")
  assert(join_values(coroutine.resume(co)) == "false cannot resume non-suspended coroutine")
  assert(join_values(pcall(coroutine.close, main)) == "false cannot close a normal coroutine")
  return coroutine.yield(select("#", ...), ...)
end)
assert(coroutine.status(co) == "suspended")
assert(join_values(coroutine.resume(co, 1, nil)) == "true 2 1 nil")
assert(join_values(coroutine.resume(co, nil, "b")) == "true nil b" and
  coroutine.status(co) == "dead")
assert(join_values(coroutine.resume(co)) == "false cannot resume dead coroutine")
assert(join_values(coroutine.close(co)) == "true")

-- A coroutine can yield across pcall, metamethods and iterators, but not across a native callback.
local lazy = setmetatable({}, {
  __add = function() return coroutine.yield("add") end,
  __index = function(_, key) return coroutine.yield(key) end,
  __lt = function() return coroutine.yield("lt") end,
  __concat = function() return coroutine.yield("concat") end,
})
local step = coroutine.wrap(function()
  local _, sum = pcall(function() return 1 + (lazy + 1) + lazy.field end)
  for value in coroutine.yield, "iterator" do sum = sum + value break end
  return sum .. "<" .. lazy .. ">" .. tostring(lazy < lazy)
end)
assert(join_values(step(), step(10), step(100), step(1000), step(0), (step("c"))) ==
  "add field iterator lt concat 1111<c")
assert(join_values(pcall(coroutine.yield)) == "false attempt to yield from outside a coroutine")
assert(join_values(coroutine.resume(coroutine.create(table.sort), { 1, 2 }, coroutine.yield)) ==
  "false attempt to yield across a C-call boundary")

-- A failed coroutine keeps its frames. coroutine.wrap rethrows with the caller's position.
co = coroutine.create(load("local clue = 7\nerror('boom')", "=body"))
assert(join_values(coroutine.resume(co)) == "false body:2: boom" and coroutine.status(co) == "dead")
assert(debug.traceback(co) ==
  "stack traceback:\n\t[C]: in function 'error'\n\tbody:2: in main chunk")
assert(join_values(debug.getlocal(co, 1, 1)) == "clue 7")
assert(join_values(pcall(load("coroutine.wrap(error)('boom')", "=caller"))) ==
  "false caller:1: boom")
assert(select(2, pcall(coroutine.wrap(error), lazy)) == lazy)

local function yield_permutations(items, n)
  if n <= 1 then return coroutine.yield(items) end
  for i = 1, n do
    items[i], items[n] = items[n], items[i]
    yield_permutations(items, n - 1)
    items[i], items[n] = items[n], items[i]
  end
end
local seen, count = {}, 0
for items in coroutine.wrap(function() yield_permutations({ 1, 2, 3, 4 }, 4) end) do
  local key = table.concat(items)
  assert(not seen[key])
  seen[key], count = true, count + 1
end
assert(count == 24)

local echo = coroutine.wrap(function(...) return coroutine.yield(...) end)
assert(select("#", echo(table.unpack({}, 1, 3000))) == 3000 and select("#", echo()) == 0)

print("ok")
