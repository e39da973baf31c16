-- Steering with immutable vectors: operator metamethods and many short-lived objects.
local scale = tonumber(arg[1]) or 1

local Vector = {}
Vector.__index = Vector

local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end

function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__sub(a, b) return vector(a.x - b.x, a.y - b.y) end
function Vector.__mul(a, k) return vector(a.x * k, a.y * k) end
function Vector.__div(a, k) return vector(a.x / k, a.y / k) end
function Vector.__unm(a) return vector(-a.x, -a.y) end
function Vector:__tostring() return ("(%.4f, %.4f)"):format(self.x, self.y) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end
function Vector:limit(most)
  local length = self:length()
  return length > most and self * (most / length) or self
end

local function steer(bird, flock)
  local centre, heading, away = vector(0.0, 0.0), vector(0.0, 0.0), vector(0.0, 0.0)
  local near = 0
  for _, other in ipairs(flock) do
    if other ~= bird then
      local offset = other.position - bird.position
      local distance = offset:length()
      if distance < 30 then
        near = near + 1
        centre = centre + offset
        heading = heading + other.velocity
        if distance < 8 then away = away - offset / (distance + 0.1) end
      end
    end
  end
  local force = -bird.position * 0.001
  if near > 0 then
    force = force + centre / near * 0.01 + (heading / near - bird.velocity) * 0.05 + away * 0.3
  end
  return force:limit(0.5)
end

local flock = {}
for i = 1, 40 do
  flock[i] = {
    position = vector(i * 37 % 101 - 50.0, i * 53 % 103 - 50.0),
    velocity = vector(i % 5 - 2.0, i % 3 - 1.0),
  }
end

for _ = 1, math.ceil(3400 * scale) do
  local forces = {}
  for i, bird in ipairs(flock) do forces[i] = steer(bird, flock) end
  for i, bird in ipairs(flock) do
    bird.velocity = (bird.velocity + forces[i]):limit(3)
    bird.position = bird.position + bird.velocity
  end
end

for i = 1, #flock, 5 do print(i, flock[i].position, flock[i].velocity) end
