-- A sheet of cloth blown against a ball: float fields of long-lived objects, updated in place.
local scale = tonumber(arg[1]) or 1
local SIDE, STEP = 20, 0.02

local Particle = {}
Particle.__index = Particle

function Particle.new(x, y, z, pinned)
  return setmetatable({ x = x, y = y, z = z, px = x, py = y, pz = z, pinned = pinned }, Particle)
end

function Particle:move(dx, dy, dz)
  if self.pinned then return end
  self.x, self.y, self.z = self.x + dx, self.y + dy, self.z + dz
end

function Particle:advance(wind)
  local vx, vy, vz = self.x - self.px, self.y - self.py, self.z - self.pz
  self.px, self.py, self.pz = self.x, self.y, self.z
  self:move(vx * 0.99, vy * 0.99 - 9.8 * STEP * STEP, vz * 0.99 + wind * STEP * STEP)
end

function Particle:avoid(ball)
  local dx, dy, dz = self.x - ball.x, self.y - ball.y, self.z - ball.z
  local distance = math.sqrt(dx * dx + dy * dy + dz * dz)
  if distance < ball.radius then
    local push = ball.radius / distance - 1
    self:move(dx * push, dy * push, dz * push)
  end
end

local Thread = {}
Thread.__index = Thread

function Thread.new(a, b) return setmetatable({ a = a, b = b, rest = 1.0 }, Thread) end

function Thread:relax()
  local a, b = self.a, self.b
  local dx, dy, dz = b.x - a.x, b.y - a.y, b.z - a.z
  local length = math.sqrt(dx * dx + dy * dy + dz * dz)
  local pull = (length - self.rest) / length / 2
  a:move(dx * pull, dy * pull, dz * pull)
  b:move(-dx * pull, -dy * pull, -dz * pull)
end

local particles, threads = {}, {}
for row = 1, SIDE do
  for column = 1, SIDE do
    local particle = Particle.new(column * 1.0, -row * 1.0, 0.0, row == 1 and column % 3 == 1)
    table.insert(particles, particle)
    if column > 1 then table.insert(threads, Thread.new(particles[#particles - 1], particle)) end
    if row > 1 then table.insert(threads, Thread.new(particles[#particles - SIDE], particle)) end
  end
end

local ball = { x = 10.3, y = -12.0, z = 3.5, radius = 4.0 }
for frame = 1, math.ceil(3800 * scale) do
  local wind = math.abs(frame % 200 - 100) / 15
  for _, particle in ipairs(particles) do particle:advance(wind) end
  for _ = 1, 4 do
    for _, thread in ipairs(threads) do thread:relax() end
  end
  for _, particle in ipairs(particles) do particle:avoid(ball) end
end

for i = 30, #particles, 60 do
  local p = particles[i]
  print(i, ("%.5f %.5f %.5f"):format(p.x, p.y, p.z))
end
