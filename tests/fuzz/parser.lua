-- Loading any text must succeed or return an error message. A loaded chunk is inspected and run.
local function make_sandbox()
  return {
    assert = assert, error = error, ipairs = ipairs, next = next, pairs = pairs, pcall = pcall,
    select = select, setmetatable = setmetatable, type = type, wrap = coroutine.wrap,
    yield = coroutine.yield,
  }
end

return function(text)
  local chunk, message = load(text, "=input", "t", make_sandbox())
  if not chunk then return assert(type(message) == "string") end
  assert(debug.getinfo(chunk, "L").activelines and load(string.dump(chunk)))
  local run = coroutine.create(chunk)
  if not coroutine.resume(run) then assert(debug.traceback(run)) end
  coroutine.close(run)
end
