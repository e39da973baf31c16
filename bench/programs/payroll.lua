-- A three-level class hierarchy: inherited methods, super calls and polymorphic call sites.
local scale = tonumber(arg[1]) or 1

local function class(parent)
  local cls = setmetatable({}, { __index = parent })
  cls.__index = cls
  function cls.new(...)
    local self = setmetatable({}, cls)
    self:init(...)
    return self
  end
  return cls
end

local Employee = class()
function Employee:init(id, rate)
  self.id, self.rate, self.earned, self.withheld = id, rate, 0, 0
end
function Employee:gross() return self.rate * 40 end
function Employee:allowance() return 20000 end
function Employee:tax(amount)
  local taxable = math.max(0, amount - self:allowance())
  if taxable > 100000 then return 20000 + (taxable - 100000) * 2 // 5 end
  return taxable // 5
end
function Employee:pay(week)
  local amount = self:gross(week)
  local tax = self:tax(amount)
  self.earned = self.earned + amount - tax
  self.withheld = self.withheld + tax
  return amount
end

local Hourly = class(Employee)
Hourly.title = "hourly"
function Hourly:hours(week) return 30 + (self.id + week) % 20 end
function Hourly:gross(week)
  local hours = self:hours(week)
  return self.rate * hours + self.rate * math.max(0, hours - 40) // 2
end

local Apprentice = class(Hourly)
Apprentice.title = "apprentice"
function Apprentice:hours(week) return math.min(35, Hourly.hours(self, week)) end
function Apprentice:allowance() return 35000 end

local Salaried = class(Employee)
Salaried.title = "salaried"

local Seller = class(Salaried)
Seller.title = "seller"
function Seller:init(id, rate)
  Salaried.init(self, id, rate)
  self.commission = 3 + id % 5
end
function Seller:gross(week)
  local sales = (self.id * 7919 + week * 104729) % 900000
  return Salaried.gross(self, week) + sales * self.commission // 100
end

local Manager = class(Salaried)
Manager.title = "manager"
function Manager:gross(week)
  local bonus = week % 13 == 0 and self.rate * 100 or 0
  return Salaried.gross(self, week) + bonus
end

local roles = { Hourly, Apprentice, Salaried, Seller, Manager }
local staff = {}
for id = 1, 500 do
  staff[id] = roles[id * id // 7 % #roles + 1].new(id, 1200 + id * 37 % 3000)
end

local cost = {}
for week = 1, math.ceil(20000 * scale) do
  for _, person in ipairs(staff) do
    cost[person.title] = (cost[person.title] or 0) + person:pay(week)
  end
end

for _, role in ipairs(roles) do print(role.title, cost[role.title]) end
for id = 1, #staff, 100 do print(id, staff[id].earned, staff[id].withheld) end
