-- Deep recursion, and many coroutines.
local function recurse_to_depth(n) return n == 0 and 0 or 1 + recurse_to_depth(n - 1) end
local function raises_stack_overflow(f, ...)
  local ok, message = pcall(f, ...)
  return not ok and message:find("stack overflow")
end

-- The stack memory of unreachable coroutines triggers a collection, even without other allocations.
local function yield_at_depth(n)
  return n == 0 and coroutine.yield() or 1 + yield_at_depth(n - 1)
end
local dropped, max_live_count = setmetatable({}, { __mode = "k" }), 0
collectgarbage("incremental")
collectgarbage()
for _ = 1, 30 do
  local co, kept = coroutine.create(yield_at_depth), 0
  dropped[co] = coroutine.resume(co, 20000)
  for _ in pairs(dropped) do kept = kept + 1 end
  max_live_count = math.max(max_live_count, kept)
end
assert(max_live_count < 20)

assert(recurse_to_depth(190000) == 190000 and coroutine.wrap(recurse_to_depth)(190000) == 190000)
assert(raises_stack_overflow(recurse_to_depth, -1) and
  raises_stack_overflow(coroutine.wrap(recurse_to_depth), -1) and recurse_to_depth(1000) == 1000)

local ok, trace = xpcall(recurse_to_depth, debug.traceback, -1)
assert(not ok and trace:find("stack overflow") and trace:find("%.%.%.\t%(skipping %d+ levels%)"))
assert(select(2, xpcall(recurse_to_depth,
  function() return select(2, pcall(recurse_to_depth, -1)) end, -1))
  :find("error in error handling"))

-- Infinite recursion through metamethods, natives and coroutines also raises a stack overflow.
assert(raises_stack_overflow(function()
  return setmetatable({}, { __index = function(t, key) return t[key] + 1 end }).x
end))
local function recurse_through_gsub() return (("x"):gsub(".", recurse_through_gsub)) end
assert(raises_stack_overflow(recurse_through_gsub))
local function recurse_through_coroutine() return coroutine.wrap(recurse_through_coroutine)() end
assert(raises_stack_overflow(recurse_through_coroutine))

-- Results may fill the stack; exceeding its size raises an error that names the cause.
assert(select(2, pcall(table.unpack, {}, 1, 1000000)):find("too many results"))
assert(coroutine.resume(coroutine.create(table.unpack), {}, 1, 999900))
local outcome = { pcall(pcall, pcall, table.unpack, {}, 1, 999999) }
assert(outcome[#outcome] == "stack overflow" or outcome[#outcome] == "too many results to unpack")

local workers = {}
for i = 1, 100000 do
  workers[i] = coroutine.wrap(function(n) return n + coroutine.yield() end)
  workers[i](i)
end
for i = 1, #workers do assert(workers[i](1) == i + 1) end

do
  local capi = require "capi"
  local function overflow() return 1 + overflow() end
  assert(capi.pcall(overflow, overflow) == 5)
  assert(capi.pcall(nil, error, "error in error handling", 0) == 2)
end

print("ok")
