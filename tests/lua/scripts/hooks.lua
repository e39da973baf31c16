-- Debug hooks, in the cases where they receive the same events as in lua5.4.
local capi = require "capi"

local function expect_list(expected, list)
  local got = table.concat(list, " ")
  if got ~= expected then error("expected " .. expected .. ", got " .. got, 3) end
end

local function expect_lines(expected, text)
  local chunk, lines = assert(load(text, "=traced")), {}
  debug.sethook(function(_, line)
    local info = debug.getinfo(2, "SlL")
    if info.short_src ~= "traced" then return end
    assert(info.currentline == line and info.activelines[line])
    lines[#lines + 1] = line
  end, "l")
  chunk()
  debug.sethook()
  expect_list(expected, lines)
end

expect_lines("1 3 5", "local a = 1; a = 2\n\nif a == 1 then\n  a = 3\nend")
expect_lines("1 2 4 5 8", "local a = 2\nif a == 1 then\n  a = 3\nelseif a == 2 then\n  a = 4\nelse\n  a = 5\nend")
expect_lines("1 2 3 2 3 2 4", "local n = 0\nwhile n < 2 do\n  n = n + 1\nend")
expect_lines("1 3 4 3 4", "local n = 0\nrepeat\n  n = n + 1\nuntil n == 2")
expect_lines("1 2 1 2 1 3", "for i = 1, 2 do\n  local x = i\nend")
expect_lines("1 2 1 2 1 3", "for _, v in ipairs {5, 6} do\n  local x = v\nend")
expect_lines("1 1 1", "local n = 0 while n < 2 do n = n + 1 end")
expect_lines("1 1", "local n = 0 ::again:: n = n + 1 if n < 2 then goto again end")
expect_lines("3 4 2 3 2 3", "local function f()\n  local x = 1\nend\nf() f()")
expect_lines("1 2 3 1 4", "math.max(\n  1,\n  2)\nreturn")
expect_lines("1 2 3 4", "local t = {\n  a = 1,\n  ['b'] = 2}\nreturn t")
expect_lines("1 4 2 5", "local f\nfunction f()\n  return 1\nend\nreturn")
expect_lines("1 4 2 5", "local f\nfunction f()\n  return f\nend\nreturn")
expect_lines("1 4 2 5", "local _ENV = {}\nfunction global()\n  return 1\nend\nreturn")
expect_lines("1 4 2 5", "local t = {}\nfunction t.f()\n  return 1\nend\nreturn")
expect_lines("1 2 4 2 5", "local t = {u = {}}\nfunction t.u:f()\n  return 1\nend\nreturn")
expect_lines("1 4 5", "local t = {}\nt.f = function()\n  return 1\nend\nreturn")
expect_lines("3 4", "local function f()\n  return 1\nend\nreturn")

local function expect_calls(expected, f, ...)
  local events = {}
  debug.sethook(function(event)
    local info = debug.getinfo(2, "nr")
    local values = {}
    for i = 1, info.ntransfer do values[i] = tostring(select(2, debug.getlocal(2, info.ftransfer + i - 1))) end
    if info.name == "sethook" or info.name == "pcall" then return end
    events[#events + 1] = ("%s:%s(%s)"):format(event, info.name or "", table.concat(values, ","))
  end, "cr")
  pcall(f, ...)
  debug.sethook()
  expect_list(expected, events)
end

local function swap_values(a, b) return b, a end
expect_calls("call:(1) call:abs(-1) return:abs(1) " ..
  "call:swap_values(1,nil) return:swap_values(nil,1) return:()",
  function(n) swap_values(math.abs(-n)) end, 1)
expect_calls("call:() tail call:(1,2) return:(2,1)", function() return swap_values(1, 2) end)
expect_calls("call:() call:error(x)", function() error("x") end)
local step = "call:for iterator(t,%s) return:for iterator(%s) "
local named = setmetatable({7}, {__tostring = function() return "t" end})
local step_ipairs = ipairs(named)
expect_calls("call:() " .. step:format(0, "1,7") .. step:format(1, nil) .. "return:()",
  function() for _ in step_ipairs, named, 0 do end end)
expect_calls("call:() " .. step:format(nil, "1,7") .. step:format(1, nil) .. "return:()",
  function() for _ in next, named do end end)
unreachable = setmetatable({}, {__gc = function() was_finalized = swap_values(1, true) end})
expect_calls("call:() call:collectgarbage() return:collectgarbage(0) return:()", function()
  unreachable = nil
  collectgarbage()
end)
assert(was_finalized)

-- A hook can read and write locals, and does not trigger hooks itself.
local function sum_integers()
  local total = 0
  for i = 1, 3000 do
    total = total + i
  end
  return total
end
local target = debug.getinfo(sum_integers).linedefined + 3
debug.sethook(function(_, line)
  assert(debug.getinfo(1).namewhat == "hook")
  if line == target and select(2, debug.getlocal(2, 5)) == 3000 then debug.setlocal(2, 1, 0) end
end, "l")
assert(sum_integers() == 3000)
debug.sethook()
assert(sum_integers() == 3000 * 3001 // 2 and debug.gethook() == nil)

-- A count hook can interrupt any kind of loop by raising any error value.
local timeout = {}
local function raise_timeout() error(timeout) end
for _, text in ipairs {"while true do end", "repeat until false", "::a:: goto a",
  "for i = 1, math.huge do end", "local function f() return f() end f()"} do
  local co = coroutine.create(load(text))
  debug.sethook(co, raise_timeout, "", 5000)
  local hook, mask, count = debug.gethook(co)
  assert(hook == raise_timeout and mask == "" and count == 5000 and not debug.gethook())
  assert(select(2, coroutine.resume(co)) == timeout)
end
local ok, message = xpcall(function()
  debug.sethook(function() debug.sethook() error("from the hook") end, "l")
  return "never"
end, debug.traceback)
assert(not ok and message:find("from the hook.*in hook '%?'"))

-- A coroutine's hook stays installed while other coroutines run without hooks.
local event_count = 0
local co = coroutine.create(function() coroutine.yield() swap_values() end)
debug.sethook(co, function() event_count = event_count + 1 end, "c")
coroutine.resume(co)
for _ = 1, 120000 do swap_values() end
coroutine.resume(co)
assert(event_count == 3)
for _ = 1, 120000 do swap_values() end
expect_lines("1 2", "local a\nlocal b")

-- C can set hooks too, and new coroutines inherit them.
capi.hook_lines()
local function get_current_hook() return debug.gethook() end
assert(coroutine.wrap(get_current_hook)() == "external hook")
debug.sethook()
local here = debug.getinfo(1, "l").currentline
expect_list(("%d %d %d %d"):format(here - 3, here - 2, here - 3, here - 1), hooked_lines)

-- A hook that is set inside a loop receives the remaining calls of the loop's iterator.
local long_list = {}
for i = 1, 20000 do long_list[i] = i end
local function get_last_controls(iterate)
  local controls = {}
  local function record_control()
    if debug.getinfo(2, "n").name ~= "for iterator" then return end
    controls[#controls + 1] = select(2, debug.getlocal(2, 2))
  end
  for index in iterate(long_list) do
    if index == 19998 then debug.sethook(record_control, "c") end
  end
  debug.sethook()
  return controls
end
for _, iterate in ipairs {pairs, ipairs} do
  for _ = 1, 150000 do local _ = 1 end -- the listeners of a removed hook are disposed after a delay
  expect_list("19998 19999 20000", get_last_controls(iterate))
end

-- Garbage is collected inside a hook, both on request and automatically.
local function call_in_hook(body)
  debug.sethook(function()
    debug.sethook()
    body()
  end, "l")
  local _ = 1
end
local weak_values, finalized_count = setmetatable({}, {__mode = "v"}), 0
local function create_garbage()
  weak_values[1] = setmetatable({}, {__gc = function() finalized_count = finalized_count + 1 end})
end
call_in_hook(function()
  create_garbage()
  collectgarbage()
  assert(weak_values[1] == nil and finalized_count == 1)
  create_garbage()
  for _ = 1, 10000 do
    if weak_values[1] == nil then break end
    local _ = ("x"):rep(10000)
  end
  assert(weak_values[1] == nil)
end)
assert(finalized_count >= 1)

-- A collection in a hook preserves temporaries, arguments and results, also those of the resumer.
local function box(n) return {("x"):rep(50) .. n} end
local function box_many(...) return box(1), box(2), ... end
local function join_boxes(...)
  local suffixes = {}
  for _, boxed in ipairs {...} do suffixes[#suffixes + 1] = boxed[1]:sub(51) end
  return table.concat(suffixes, " ")
end
local function build_text()
  return box(0)[1]:sub(51) ..
    " " .. join_boxes(
      box(9),
      box_many(box(3), box(4),
        table.unpack {box(5), box(6)}))
end
local function collect_and_reuse_memory()
  collectgarbage()
  for _ = 1, 20 do box(0) end
end
for _, mask in ipairs {"l", "c", "r", ""} do
  local hooked = coroutine.create(build_text)
  debug.sethook(hooked, collect_and_reuse_memory, mask, mask == "" and 1 or 0)
  local results = {box(7), coroutine.resume(hooked)}
  expect_list("7 0 9 1 2 3 4 5 6", {join_boxes(results[1]), results[3]})
end

-- An error from a line hook stops the function at that line, and keeps its value.
local iteration_count
local count_iterations = load([[
  local on_iteration = ...
  for _ = 1, 2 do
    on_iteration()
  end]], "=loop")
for failing_event = 1, 3 do
  local error_object, event_count = {}, 0
  iteration_count = 0
  debug.sethook(function(_, line)
    if line ~= 2 or debug.getinfo(2, "S").source ~= "=loop" then return end
    event_count = event_count + 1
    if event_count == failing_event then error(error_object) end
  end, "l")
  local _, caught = pcall(count_iterations, function() iteration_count = iteration_count + 1 end)
  debug.sethook()
  assert(caught == error_object and iteration_count == failing_event - 1)
end

print "ok"
