-- The C API: calls, errors, continuations and coroutines. See tests/lua/module.
local capi = require "capi"

local function format_values(...)
  local values = table.pack(...)
  for i = 1, values.n do
    local value = values[i]
    values[i] = type(value) == "function" and "f" or tostring(value):gsub("^.*%.lua:%d+:", "HERE:")
  end
  return table.concat(values, " ")
end

local function expect_values(expected, ...)
  local actual = format_values(...)
  if actual ~= expected then error("expected " .. expected .. ", got " .. actual, 2) end
end

local function return_arguments(...) return ... end
local function append_exclamation(message) return message .. "!" end
local wrap, yield = coroutine.wrap, coroutine.yield

expect_values("1 2 3", capi.call(-1, return_arguments, 1, 2, 3))
expect_values("1", capi.call(1, return_arguments, 1, 2, 3))
expect_values("1 nil nil", capi.call(3, return_arguments, 1))
expect_values("0 0 nil a b", capi.pcall(nil, return_arguments, "a", "b"))
expect_values("2 0 nil x", capi.pcall(nil, capi.call, 0, capi.raise, "x"))
expect_values("2 0 f x!", capi.pcall(append_exclamation, capi.raise, "x"))
expect_values("2 0 nil attempt to call a number value", capi.pcall(nil, 1))
expect_values("false x!", xpcall(capi.call, append_exclamation, 0, error, "x"))
local function call_recursively() return capi.call(0, call_recursively) end
assert(select(2, pcall(call_recursively)):find("stack overflow"))

-- A continuation replaces the remainder of its C function, but only after a yield or an error.
expect_values("0 0 1 a", wrap(capi.callk)(1, return_arguments, "a"))
local run = wrap(capi.callk)
expect_values("a", run(2, yield, "a"))
expect_values("1 7 2 b nil", run("b"))
run = wrap(capi.pcallk)
expect_values("a", run(append_exclamation, function() error(yield("a"), 0) end))
expect_values("2 7 f b!", run("b"))
expect_values("2 7 nil x", wrap(capi.pcallk)(nil, error, "x"))
expect_values("2 0 nil x", capi.pcallk(nil, error, "x"))
run = wrap(capi.yieldk)
expect_values("a b", run("kept", "a", "b"))
collectgarbage()
expect_values("1 8 kept c", run("c"))
run = wrap(function() return "after", capi.yield(1, 2) end)
expect_values("1 2", run())
expect_values("after 3", run(3))
local sum = 0
for n in wrap(function() capi.count_down(20000) end) do sum = sum + n end
assert(sum == 20000 * 20001 // 2)
expect_values("false attempt to yield from outside a coroutine", pcall(capi.yield))
expect_values("2 0 nil attempt to yield across a C-call boundary", wrap(capi.pcall)(nil, yield))
expect_values("false attempt to yield across a C-call boundary",
  pcall(wrap(capi.call), 0, capi.yield))

-- Coroutines that are created or resumed from C behave like those created in Lua.
local function run_coroutine_body(a) return capi.callk(-1, yield, yield(a + 1)) end
for _, make in ipairs {coroutine.create, capi.create_coroutine} do
  local co = make(run_coroutine_body)
  assert(coroutine.status(co) == "suspended")
  expect_values("1 2", capi.resume(co, 1))
  expect_values("true x", coroutine.resume(co, "x"))
  expect_values("0 1 7 -1 y", capi.resume(co, "y"))
  assert(coroutine.status(co) == "dead")
  expect_values("2 cannot resume dead coroutine", capi.resume(co))
  expect_values("true 5", coroutine.resume(capi.create_coroutine(return_arguments, co), 5))
end
expect_values("true 3", coroutine.resume(capi.create_coroutine(run_coroutine_body), 2))
local failed = capi.create_coroutine(function() capi.raise("oops") end)
expect_values("2 oops", capi.resume(failed))
assert(debug.traceback(failed):find("in function 'capi.raise'"))
expect_values("2 2 oops", capi.reset_thread(failed))
expect_values("1 again", capi.resume(capi.create_coroutine(yield, failed), "again"))
expect_values("1 0", capi.reset_thread(failed))
expect_values("value 0", wrap(capi.call_on_main)(function() return "value" end))
expect_values("x 2", wrap(capi.call_on_main)(function() capi.raise("x") end))

local log
local function make_closables()
  log = {}
  local function make_closable(name)
    return setmetatable({}, {__close = function(_, e)
      collectgarbage()
      log[#log + 1] = format_values(name, e)
    end})
  end
  return make_closable "a", make_closable "b", make_closable "c"
end
for _, exit_mode in ipairs {"return", "early"} do
  expect_values(exit_mode .. "! 2", capi.close_three(exit_mode, make_closables()))
  expect_values("c nil b nil a nil", table.unpack(log))
end
expect_values("false from C", pcall(capi.close_three, "error", make_closables()))
expect_values("c from C b from C a from C", table.unpack(log))
local suspended = coroutine.create(capi.close_three)
assert(coroutine.resume(suspended, "yield", make_closables()) and #log == 0 and
  coroutine.close(suspended))
expect_values("c nil b nil a nil", table.unpack(log))
assert(select(2, pcall(capi.close_three, "return", false, nil, 1)):find("non%-closable value"))

local function make_reader(text) return text:gmatch("..?") end
expect_values("3", capi.load(make_reader "return 1 + 2")())
expect_values("piece:1: unexpected symbol near '+' 3", capi.load(make_reader "+"))
expect_values("true x! 2", xpcall(capi.load, append_exclamation, function() error("x", 0) end))
expect_values("abc", capi.load(make_reader(capi.dump(return_arguments)))("abc"))
expect_values("", capi.dump(print))
assert(select(2, capi.load_file("absent.lua")) == 6)
io.open("broken.lua", "w"):write("+"):close()
assert(select(2, capi.load_file("broken.lua")) == 3)

local outer = 10
local function check_caller_info(parameter)
  local before = outer
  local description, traceback = capi.inspect_caller()
  assert(before == 10 and outer == 11 and parameter == 2)
  assert(traceback:find("^here\nstack traceback:\n\t%[C%]: in function 'capi.inspect_caller'\n"))
  return description
end
expect_values("Lua local check_caller_info 2 1 3 parameter outer", check_caller_info(1))
local function get_outer() return outer end
capi.join_upvalues(get_outer, function() return sum end)
assert(get_outer() == sum)

-- The status depends on how the error arose, not on its message.
local handler_message = "error in error handling"
assert(capi.pcall(nil, error, handler_message, 0) == 2)
assert(capi.pcall(function() return handler_message end, error) == 2)

-- A reader is not called again once the result is determined.
for _, load_function in ipairs { load, capi.load } do
  local function count_reads(...)
    local fragments, read_count = { ... }, 0
    load_function(function()
      read_count = read_count + 1
      return fragments[read_count]
    end)
    return read_count
  end
  assert(count_reads("x = = 1", "y = 2", "z = 3") == 1)
  assert(count_reads("x = 1 ", "y = = 2", "z = 3") == 2)
  assert(count_reads("x = 1 =", "= 2 -", "- comment ) \n y = [", "[ ) ]", "] z = 1e", "1") == 7)
  assert(count_reads(string.dump(function() end), "unused") == 1)
end
assert(not load(function() return "endless ) input " end))
local mode_read_count = 0
assert(not load(function() mode_read_count = mode_read_count + 1 return "x = 1 " end, "=text", "b"))
assert(mode_read_count == 1)

print "ok"
