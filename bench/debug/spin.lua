-- Loops until a debugger sets is_hit at line 10, and for two more seconds. Prints the highest rate,
-- in iterations per microsecond, before the hit and after it.
local STRETCH = 20000000
local best, is_hit, sum, i = { [false] = 0, [true] = 0 }, false, 0, 0
local deadline = os.clock() + 60
while os.clock() < deadline do
  local start, was_hit = os.clock(), is_hit
  for _ = 1, STRETCH do
    i = i + 1
    sum = sum + i
  end
  if was_hit == is_hit then
    best[is_hit] = math.max(best[is_hit], STRETCH / (os.clock() - start) / 1e6)
  else
    deadline = os.clock() + 2
  end
  if i > 2e9 then i, sum = 0, 0 end
end
assert(is_hit, "the breakpoint was not hit, or saw the wrong locals")
print(best[false], best[true])
