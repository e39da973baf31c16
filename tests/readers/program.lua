-- Has known call counts, a coroutine, an error, a tail call, and a chunk name that needs escaping.
local function leaf(n)
  return { n }
end

local function branch(n)
  local made = leaf(n)
  if n % 2 == 0 then
    return leaf(n)
  end
  return made
end

for i = 1, 100 do
  branch(i)
end

local resume = coroutine.wrap(function()
  while true do
    coroutine.yield(leaf(0))
  end
end)
resume()
resume()

pcall(error)
load("return {}", "=a;b\n\"</script>\255 1")()

local function spin()
  local start = os.clock()
  repeat until os.clock() - start > 0.05
end
if ... then spin() end
