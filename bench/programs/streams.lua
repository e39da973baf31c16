-- Lazy pipelines built from closures: upvalues, higher-order functions and iterators.
local scale = tonumber(arg[1]) or 1

local function range(first, last)
  local value = first - 1
  return function()
    if value < last then
      value = value + 1
      return value
    end
  end
end

local function map(source, transform)
  return function()
    local value = source()
    if value then return transform(value) end
  end
end

local function filter(source, accept)
  return function()
    for value in source do
      if accept(value) then return value end
    end
  end
end

local function flat_map(source, expand)
  local inner = function() end
  return function()
    while true do
      local value = inner()
      if value then return value end
      local outer = source()
      if not outer then return nil end
      inner = expand(outer)
    end
  end
end

local function fold(source, total, combine)
  for value in source do total = combine(total, value) end
  return total
end

local function compose(f, g, ...)
  if not g then return f end
  return compose(function(x) return g(f(x)) end, ...)
end

local function plus(n) return function(x) return x + n end end
local function times(n) return function(x) return x * n end end
local function modulo(n) return function(x) return x % n end end

local function running_peak()
  local peak = 0
  return function(x)
    peak = x > peak and x or peak - 1
    return peak
  end
end

local sum, count = 0, 0
for round = 1, math.ceil(6800 * scale) do
  local scrambled = map(range(1, 300), compose(plus(round), times(17), modulo(1009)))
  local runs = flat_map(scrambled, function(n) return map(range(1, n % 12), times(n)) end)
  local kept = filter(runs, function(n) return n % 3 ~= round % 3 end)
  sum = fold(map(kept, running_peak()), sum, function(total, n)
    count = count + 1
    return (total * 3 + n) % 1000000007
  end)
end
print("values", count, "checksum", sum)
