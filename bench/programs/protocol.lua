-- A packet decoder as a state machine of tail calls, with varargs, a sliding window and callable
-- objects.
local scale = tonumber(arg[1]) or 1

local Meter = {}
Meter.__index = Meter
function Meter:__call(...)
  for i = 1, select("#", ...) do self.total = (self.total + select(i, ...)) % 65521 end
end
local meter = setmetatable({ total = 0 }, Meter)

local window, oldest, newest = {}, 1, 0
local function accept(kind, sum)
  newest = newest + 1
  window[newest] = sum
  if newest - oldest >= 64 then
    meter(kind, window[oldest])
    window[oldest], oldest = nil, oldest + 1
  end
end

local idle, header, body

function idle(bytes, at)
  local byte = bytes[at]
  if not byte then return at end
  if byte & 3 == 0 then return header(bytes, at + 1) end
  return idle(bytes, at + 1)
end

function header(bytes, at)
  local byte = bytes[at]
  if not byte then return at end
  return body(bytes, at + 1, byte >> 4, byte & 7, 0)
end

function body(bytes, at, kind, left, sum)
  if left > 0 and bytes[at] then return body(bytes, at + 1, kind, left - 1, sum ~ bytes[at] << left) end
  accept(kind, sum)
  return idle(bytes, at)
end

local bytes, seed = {}, 11
for i = 1, 50000 do
  seed = seed * 69069 % 4294967296 + 1
  bytes[i] = seed >> 20 & 255
end
for _ = 1, math.ceil(1100 * scale) do meter(idle(bytes, 1)) end
print(newest, meter.total)
