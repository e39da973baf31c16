-- The C API: hooks. See tests/lua/module/hooks.c.
local capi = require "capi"

local MASK_CALL, MASK_RETURN, MASK_LINE, MASK_COUNT = 1, 2, 4, 8

-- A hook that a signal handler sets interrupts any running code.
local function expect_interrupt(mask, step)
  capi.install_signal_handler(mask)
  local _, message = pcall(function()
    capi.schedule_signal(20000)
    if step then
      while true do step() end
    end
    while true do end
  end)
  assert(message == "interrupted", message)
end
expect_interrupt(MASK_COUNT)
expect_interrupt(MASK_LINE)
expect_interrupt(MASK_CALL, function() return {} end)
expect_interrupt(MASK_RETURN, function() return load "return 1" end)

-- If the signal arrives during a built-in function, the hook runs before the next statement.
local process_id = capi.install_signal_handler(MASK_RETURN | MASK_COUNT)
local has_continued = false
local _, message = pcall(function()
  os.execute("kill -ALRM " .. process_id)
  has_continued = true
end)
assert(message == "interrupted" and not has_continued)

-- Runs `body` under a hook that yields, and calls `on_yield` with the coroutine and the hook's line
-- after each yield. Returns the number of yields and the result.
local function run_with_yields(body, mask, count, on_yield)
  local task = coroutine.create(body)
  capi.install_yield_hook(task, mask, count)
  for yield_count = 0, math.huge do
    local results = table.pack(assert(coroutine.resume(task, "argument")))
    local hook_call_count, line = capi.read_and_reset_hook_yields()
    if coroutine.status(task) == "dead" then return yield_count, results[2] end
    assert(results.n == 1 and hook_call_count == 1)
    if on_yield then on_yield(task, line) end
  end
end

local function sum_integers()
  local sum = 0
  for index = 1, 100000 do sum = sum + index end
  return sum
end
local yield_count, sum = run_with_yields(sum_integers, MASK_COUNT, 1000)
assert(yield_count >= 100 and sum == 5000050000)

-- A line hook yields before its line runs, and the suspended coroutine is at that line.
-- Lua 5.4.4 reports the previous instruction's line instead.
local is_sonde = pcall(require, "sonde.ffi")
local lines, values = {}, {}
run_with_yields(load [[
  local total = 0
  for index = 1, 2 do
    if index == 2 then
      total = total + 10
    end
    total = total + 1
  end
  return total]], MASK_LINE, 0, function(task, line)
  assert(debug.getinfo(task, 0, "l").currentline == line or not is_sonde)
  lines[#lines + 1] = line
  if line > 1 then values[#values + 1] = select(2, debug.getlocal(task, 0, 1)) end
end)
assert(table.concat(lines, " ") == "1 2 3 6 2 3 4 6 2 8", table.concat(lines, " "))
assert(table.concat(values, " ") == "0 0 0 1 1 1 11 12 12", table.concat(values, " "))

-- Temporaries and arguments survive a collection during the yield.
local function join(first, second) return first[1] .. second[1] end
local function build_text(argument)
  local text = ""
  for index = 1, 20 do
    text = join(
      {text .. index},
      {argument:rep(
        6):sub(
        1,
        1)}
    )
  end
  return text
end
for _, mask in ipairs {MASK_LINE, MASK_COUNT} do
  local _, text = run_with_yields(build_text, mask, 1, function() collectgarbage() end)
  assert(text == build_text("argument"))
end

-- A coroutine that its hook has suspended can be closed.
local is_closed = false
local task = coroutine.create(function()
  local guard <close> = setmetatable({}, {__close = function() is_closed = true end})
  while true do end
end)
capi.install_yield_hook(task, MASK_COUNT, 100)
assert(coroutine.resume(task) and coroutine.close(task) and is_closed)

-- A hook cannot yield across a C call, or if it is a Lua function.
capi.read_and_reset_hook_yields()
assert(run_with_yields(function() return capi.call(1, sum_integers) end, MASK_COUNT, 1000) <= 1)
task = coroutine.create(sum_integers)
debug.sethook(task, function() coroutine.yield() end, "", 10)
assert(select(2, coroutine.resume(task)):find("attempt to yield across"))

print "ok"
