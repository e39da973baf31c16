-- To-be-closed variables.
local log
local function make_resource(name, failure)
  return setmetatable({}, { __close = function(_, e)
    log[#log + 1] = e and name .. "(" .. e .. ")" or name
    if failure then error(failure, 0) end
  end })
end
local function expect_log(expected, f)
  log = {}
  local results = table.pack(pcall(f))
  for i = 2, results.n do log[#log + 1] = tostring(results[i]) end
  assert(table.concat(log, " ") == expected, table.concat(log, " "))
end

expect_log("b a 1 nil 3", function()
  local a <close> = make_resource "a"
  local nothing <close> = false
  local b <close> = make_resource "b"
  return 1, nil, 3
end)
expect_log("call a result", function()
  local a <close> = make_resource "a"
  return (function() log[#log + 1] = "call" return "result" end)()
end)
expect_log("b(e) a(f) f", function()
  local a <close> = make_resource "a"
  local b <close> = make_resource("b", "f")
  error("e", 0)
end)
expect_log("b a(f) f", function()
  local a <close> = make_resource "a"
  local b <close> = make_resource("b", "f")
  return "lost"
end)
expect_log("1 2 3 out", function()
  for i = 1, 9 do
    local r <close> = make_resource(i)
    if i == 3 then break end
  end
  do
    local r <close> = make_resource "out"
    goto done
  end
  ::done::
end)
expect_log("body until", function()
  repeat
    local r <close> = make_resource "until"
  until table.insert(log, "body") == nil
end)

-- A generic for closes its fourth value on normal completion, on break and on error.
local function iterate_items(name) return next, { 1, 2 }, nil, make_resource(name) end
expect_log("end break error(e) e", function()
  for _ in iterate_items "end" do end
  for _ in iterate_items "break" do break end
  for _ in iterate_items "error" do error("e", 0) end
end)

-- A coroutine's variables are not closed until coroutine.close, even after an error.
expect_log("waiting a true", function()
  local co = coroutine.create(function()
    local a <close> = make_resource "a"
    pcall(coroutine.yield)
    log[#log + 1] = "never"
  end)
  coroutine.resume(co)
  log[#log + 1] = "waiting"
  return coroutine.close(co)
end)
expect_log("failed a(e) false e", function()
  local co = coroutine.create(function()
    local a <close> = make_resource "a"
    error("e", 0)
  end)
  coroutine.resume(co)
  log[#log + 1] = "failed"
  return coroutine.close(co)
end)

local yielding = coroutine.wrap(function()
  local a <close> = setmetatable({}, { __close = function() coroutine.yield("closing", 0) end })
  return "x", "y"
end)
assert(yielding() == "closing" and table.concat({ yielding(1, 2, 3) }) == "xy")

-- When an error closes a variable, the frames above the pcall have already been unwound.
do
  local callers = {}
  local function record_caller()
    callers[#callers + 1] = (debug.getinfo(2, "f") or {}).func or "none"
  end
  local function run_with_closable(leave)
    local _ <close> = setmetatable({}, {__close = record_caller})
    leave()
  end
  pcall(function() run_with_closable(error) end)
  run_with_closable(os.clock)
  local suspended = coroutine.create(run_with_closable)
  coroutine.resume(suspended, coroutine.yield)
  coroutine.close(suspended)
  assert(callers[1] == pcall and callers[2] == run_with_closable and callers[3] == "none")
end

print("ok")
