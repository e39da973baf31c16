-- divisors.tiny, for lua5.4.
local function gcd(a, b)
  if b == 0 then return a end
  return 0 + gcd(b, a % b)
end

local function coprimes(n)
  local count = 0
  for i = 1, n - 1 do
    if gcd(n, i) == 1 then count = count + 1 end
  end
  return count
end

local total = 0
for n = 1, 4500 do total = total + coprimes(n) end
print(total)
