-- Packs integers into variable-length codes, reads them back and hashes them: bit operations.
local scale = tonumber(arg[1]) or 1

local Writer = {}
Writer.__index = Writer

function Writer.new() return setmetatable({ bytes = {}, pending = 0, count = 0 }, Writer) end

function Writer:put(value, width)
  self.pending = self.pending << width | value
  self.count = self.count + width
  while self.count >= 8 do
    self.count = self.count - 8
    self.bytes[#self.bytes + 1] = self.pending >> self.count & 0xff
  end
end

local function reader(bytes)
  local position, pending, count = 0, 0, 0
  return function(width)
    while count < width do
      position = position + 1
      pending, count = pending << 8 | bytes[position], count + 8
    end
    count = count - width
    return pending >> count & ~(-1 << width)
  end
end

local function bit_length(n)
  local length = 0
  while n ~= 0 do n, length = n >> 1, length + 1 end
  return length
end

local function encode(values)
  local writer, previous = Writer.new(), 0
  for _, value in ipairs(values) do
    local delta = value - previous
    local folded = delta < 0 and ~(delta << 1) or delta << 1
    local width = bit_length(folded)
    writer:put(width, 5)
    writer:put(folded, width)
    previous = value
  end
  writer:put(0, 7)
  return writer.bytes
end

local function decode(bytes, count)
  local take, values, previous = reader(bytes), {}, 0
  for i = 1, count do
    local folded = take(take(5))
    previous = previous + (folded >> 1 ~ -(folded & 1))
    values[i] = previous
  end
  return values
end

local state, digest, packed = 0x1234567, 0, 0
for _ = 1, math.ceil(2100 * scale) do
  local values, level = {}, 0
  for i = 1, 2000 do
    state = state ~ state << 13
    state = state ~ state >> 7
    state = state ~ state << 17
    level = level + (state >> 44 >> (state & 15)) * (1 - (state >> 4 & 2))
    values[i] = level
  end
  local bytes = encode(values)
  for i, value in ipairs(decode(bytes, #values)) do assert(value == values[i]) end
  for i = 1, #bytes do digest = (digest << 5 | digest >> 59) ~ bytes[i] * 0x9e3779b1 end
  packed = packed + #bytes
end
print(("%d bytes, digest %016x"):format(packed, digest))
