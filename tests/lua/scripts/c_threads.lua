-- The C API: operations on a lua_State other than the running one. See tests/lua/module/calls.c.
local capi = require "capi"
local call_api_function_on_thread = capi.call_api_function_on_thread
local main, thread = coroutine.running(), capi.create_empty_thread()

local function describe_running_thread()
  collectgarbage()
  assert(not coroutine.isyieldable())
  return tostring(coroutine.running())
end
local object = setmetatable({}, {
  __call = describe_running_thread,
  __index = describe_running_thread,
  __len = describe_running_thread,
  __tostring = describe_running_thread,
})
for _, operation in ipairs {"call", "pcall", "getfield", "len", "tolstring"} do
  assert(call_api_function_on_thread(thread, operation, object) == tostring(thread), operation)
  assert(coroutine.wrap(call_api_function_on_thread)(main, operation, object) == tostring(main), operation)
end
assert(coroutine.running() == main and coroutine.status(thread) == "dead")

-- Each thread has its own status and stack levels.
assert(call_api_function_on_thread(thread, "call", function()
  assert(coroutine.status(thread) == "running" and coroutine.status(main) == "normal")
  assert(debug.getinfo(1).what == "Lua" and not debug.getinfo(2))
  assert(debug.getinfo(main, 0).func == call_api_function_on_thread)
  assert(not coroutine.resume(thread) and not pcall(coroutine.close, thread))
  assert(coroutine.wrap(function() coroutine.yield(coroutine.status(thread)) end)() == "normal")
  return call_api_function_on_thread(main, "call", function()
    return coroutine.running() == main and debug.getinfo(2).func == call_api_function_on_thread and
      debug.getinfo(3).what == "main"
  end)
end))

-- Errors and yields.
assert(call_api_function_on_thread(thread, "pcall", function() error("message", 0) end) == "message")
assert(coroutine.wrap(call_api_function_on_thread)(thread, "pcall", coroutine.yield):find("attempt to yield"))
local _, message = pcall(call_api_function_on_thread, capi.create_empty_thread(), "call", function()
  error("uncaught", 0)
end)
assert(message == "uncaught" and coroutine.running() == main)
assert(call_api_function_on_thread(thread, "pcall", function() return capi.call(1, tostring, 1) end) == "1")

-- The thread's hook applies, even after the thread was idle, and the caller's hook does not.
debug.sethook(thread, function() error("timeout", 0) end, "", 1000)
local function loop_forever() while true do end end
assert(call_api_function_on_thread(thread, "pcall", loop_forever) == "timeout")
for _ = 1, 300000 do end
assert(call_api_function_on_thread(thread, "pcall", loop_forever) == "timeout")
debug.sethook(thread)

local has_hooked_callee = false
local function do_nothing() end
debug.sethook(function()
  has_hooked_callee = has_hooked_callee or debug.getinfo(2).func == do_nothing
end, "c")
call_api_function_on_thread(thread, "call", do_nothing)
debug.sethook()
assert(not has_hooked_callee)

-- All coroutines share one rounding mode.
local function rounds_upward() return 1 + tonumber("1e-30") > 1 end
local switch_rounding = coroutine.wrap(function()
  capi.set_upward_rounding(true)
  coroutine.yield(rounds_upward())
  return rounds_upward()
end)
assert(switch_rounding() and rounds_upward())
assert(capi.set_upward_rounding(false) and not switch_rounding())

print "ok"
