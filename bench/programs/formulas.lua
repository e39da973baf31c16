-- Parses, differentiates and evaluates formulas: syntax trees with a class per node kind.
local scale = tonumber(arg[1]) or 1

local function kind()
  local cls = {}
  cls.__index = cls
  return setmetatable(cls, { __call = function(_, fields) return setmetatable(fields, cls) end })
end

local Number, Variable = kind(), kind()
local Sum, Difference, Product, Quotient = kind(), kind(), kind(), kind()

function Number:evaluate() return self.value end
function Variable:evaluate(scope) return scope[self.name] end
function Sum:evaluate(scope) return self[1]:evaluate(scope) + self[2]:evaluate(scope) end
function Difference:evaluate(scope) return self[1]:evaluate(scope) - self[2]:evaluate(scope) end
function Product:evaluate(scope) return self[1]:evaluate(scope) * self[2]:evaluate(scope) end
function Quotient:evaluate(scope) return self[1]:evaluate(scope) / self[2]:evaluate(scope) end

function Number:derive() return Number { value = 0.0 } end
function Variable:derive(name) return Number { value = self.name == name and 1.0 or 0.0 } end
function Sum:derive(name) return Sum { self[1]:derive(name), self[2]:derive(name) } end
function Difference:derive(name)
  return Difference { self[1]:derive(name), self[2]:derive(name) }
end
function Product:derive(name)
  local a, b = self[1], self[2]
  return Sum { Product { a:derive(name), b }, Product { a, b:derive(name) } }
end
function Quotient:derive(name)
  local a, b = self[1], self[2]
  local top = Difference { Product { a:derive(name), b }, Product { a, b:derive(name) } }
  return Quotient { top, Product { b, b } }
end

local levels = { { ["+"] = Sum, ["-"] = Difference }, { ["*"] = Product, ["/"] = Quotient } }

local function parse(text)
  local tokens = text:gsub("[()]", " %0 "):gmatch("%S+")
  local token = tokens()
  local function take()
    local taken = token
    token = tokens()
    return taken
  end
  local function expression(level)
    if levels[level] then
      local tree = expression(level + 1)
      while levels[level][token] do
        local operator = levels[level][take()]
        tree = operator { tree, expression(level + 1) }
      end
      return tree
    end
    local word = take()
    if word == "(" then
      local tree = expression(1)
      assert(take() == ")")
      return tree
    end
    return tonumber(word) and Number { value = tonumber(word) + 0.0 } or Variable { name = word }
  end
  return expression(1)
end

for _, text in ipairs({
  "x * x * x - 2 * x * y + y / 3",
  "(x + y) * (x - y) / (1 + x * x)",
  "1 / (1 + 1 / (2 + x * y))",
  "(x * (x * (x * 0.5 + y) - 3) + 7) / (y + 4)",
}) do
  local total = 0.0
  local rounds = math.ceil(550 * scale)
  for round = 1, rounds do
    local slope = parse(text):derive("x"):derive(round % 2 == 0 and "x" or "y")
    for i = 1, 150 do total = total + slope:evaluate({ x = i / 150, y = round / rounds }) end
  end
  print(("%-46s %.6f"):format(text, total))
end
