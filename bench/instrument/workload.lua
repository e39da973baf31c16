-- Short statements, one per line, so that event overhead dominates the run time.
local function step(state, i)
  local mixed = (state * 31 + i) % 1000003
  if mixed % 2 == 0 then
    mixed = mixed + 7
  end
  return mixed
end

local function work(count)
  local state, recent = 1, { 0, 0, 0, 0, 0, 0, 0, 0 }
  for i = 1, count do
    state = step(state, i)
    recent[i % 8 + 1] = state
  end
  return state
end

local count = math.tointeger(tonumber((...)))
if select(2, ...) ~= "time" then return work(count) end
local start = os.clock()
work(count)
print(os.clock() - start)
