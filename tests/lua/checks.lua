-- Shared helpers for the test scripts. scripts.c adds this directory to LUA_PATH.
local checks = {}

-- Calls `f`, which must raise an error that contains `message`.
function checks.expect_error(message, f, ...)
  local ok, actual = pcall(f, ...)
  assert(not ok and actual:find(message, 1, true), actual)
end

-- Joins all arguments into one string, so that a comparison also checks their count.
function checks.join_values(...)
  local values = table.pack(...)
  for i = 1, values.n do values[i] = tostring(values[i]) end
  return table.concat(values, " ")
end

return checks
