-- Finds the starting number below one million that has the longest Collatz chain.
--
--   sonde run --coverage --compiler.log examples/demo.lua
--
-- The loops become hot and are compiled together with their coverage counters. One function and one
-- statement never run, which the coverage summary shows.

local function get_next_term(n)
  if n % 2 == 0 then
    return n // 2
  end
  return 3 * n + 1
end

local function get_chain_length(n)
  local length = 1
  while n ~= 1 do
    n = get_next_term(n)
    length = length + 1
  end
  return length
end

local function raise_usage_error()
  error("usage: demo.lua [LIMIT]", 0)
end

local limit = math.tointeger(tonumber(arg[1] or "1000000")) or raise_usage_error()
local best, longest = 1, 1
for start = 2, limit - 1 do
  local length = get_chain_length(start)
  if length > longest then
    best, longest = start, length
  end
end
print(("the longest chain below %d starts at %d and has %d terms"):format(limit, best, longest))
