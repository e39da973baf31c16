-- A ray tracer over vectors with arithmetic metamethods, and classes that are called to construct.
local scale = tonumber(arg[1]) or 1

local function class(parent)
  local cls = {}
  cls.__index = cls
  return setmetatable(cls, {
    __index = parent,
    __call = function(_, ...)
      local self = setmetatable({}, cls)
      self:init(...)
      return self
    end,
  })
end

local Vector = class()
function Vector:init(x, y, z) self.x, self.y, self.z = x, y, z end
function Vector.__add(a, b) return Vector(a.x + b.x, a.y + b.y, a.z + b.z) end
function Vector.__sub(a, b) return Vector(a.x - b.x, a.y - b.y, a.z - b.z) end
function Vector.__mul(a, k) return Vector(a.x * k, a.y * k, a.z * k) end
function Vector:dot(other) return self.x * other.x + self.y * other.y + self.z * other.z end
function Vector:unit() return self * (1 / math.sqrt(self:dot(self))) end

local Shape = class()
function Shape:shine() return 0.4 end

local Ball = class(Shape)
function Ball:init(centre, radius) self.centre, self.radius = centre, radius end
function Ball:normal(point) return (point - self.centre):unit() end
function Ball:distance(origin, way)
  local offset = self.centre - origin
  local along = offset:dot(way)
  local square = self.radius ^ 2 - offset:dot(offset) + along ^ 2
  return along > 0 and square > 0 and along - math.sqrt(square) or nil
end

local Floor = class(Shape)
function Floor:init(height) self.height = height end
function Floor:normal() return Vector(0.0, 1.0, 0.0) end
function Floor:shine() return 0.2 end
function Floor:distance(origin, way) return way.y < 0 and (self.height - origin.y) / way.y or nil end

local light = Vector(0.5, 0.8, -0.3):unit()
local shapes = { Floor(-1.0) }
for i = 1, 5 do shapes[#shapes + 1] = Ball(Vector(i - 3.0, i % 2 - 0.5, 4.0 + i % 3), 0.6) end

local function trace(origin, way, bounces)
  local nearest, least = nil, math.huge
  for _, shape in ipairs(shapes) do
    local distance = shape:distance(origin, way)
    if distance and distance > 1e-6 and distance < least then nearest, least = shape, distance end
  end
  if not nearest then return 0.1 end
  local point = origin + way * least
  local normal = nearest:normal(point)
  local brightness = math.max(0.0, normal:dot(light))
  if bounces == 0 then return brightness end
  return brightness + nearest:shine() * trace(point, way - normal * (2 * way:dot(normal)), bounces - 1)
end

local side, eye, total = math.ceil(600 * math.sqrt(scale)), Vector(0.0, 0.0, 0.0), 0.0
for row = 1, side do
  for column = 1, side do
    total = total + trace(eye, Vector(column / side - 0.5, 0.5 - row / side, 1.0):unit(), 2)
  end
end
print(("%.6f"):format(total / side ^ 2))
