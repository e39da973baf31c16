-- Trains a small neural network by gradient descent: float matrices as arrays of rows.
local scale = tonumber(arg[1]) or 1

local function matrix(rows, columns, fill)
  local m = {}
  for i = 1, rows do
    m[i] = {}
    for j = 1, columns do m[i][j] = fill(i, j) end
  end
  return m
end

local function transpose(m)
  return matrix(#m[1], #m, function(i, j) return m[j][i] end)
end

local function multiply(a, b)
  local product = {}
  for i = 1, #a do
    local row, out = a[i], {}
    for j = 1, #b[1] do
      local sum = 0.0
      for k = 1, #row do sum = sum + row[k] * b[k][j] end
      out[j] = sum
    end
    product[i] = out
  end
  return product
end

local function descend(weights, gradient, rate)
  for i, row in ipairs(weights) do
    for j = 1, #row do row[j] = row[j] - rate * gradient[i][j] end
  end
end

local function noise(i, j) return (i * 131 + j * 71 + i * j * 17) % 199 / 199 - 0.5 end

local SAMPLES, INPUTS, HIDDEN, OUTPUTS = 64, 24, 32, 8
local input = matrix(SAMPLES, INPUTS, noise)
local target = matrix(SAMPLES, OUTPUTS, function(i, j) return input[i][j] * input[i][j + 8] * 4 end)
local first = matrix(INPUTS, HIDDEN, function(i, j) return noise(j + 3, i) end)
local second = matrix(HIDDEN, OUTPUTS, function(i, j) return noise(i, j + 9) / 4 end)

local epochs = math.ceil(1100 * scale)
for epoch = 1, epochs do
  local raw = multiply(input, first)
  local hidden = matrix(SAMPLES, HIDDEN, function(i, j)
    return raw[i][j] / (1 + math.abs(raw[i][j]))
  end)
  local output = multiply(hidden, second)

  local loss = 0.0
  local miss = matrix(SAMPLES, OUTPUTS, function(i, j)
    local difference = output[i][j] - target[i][j]
    loss = loss + difference ^ 2
    return difference
  end)
  local back = multiply(miss, transpose(second))
  local blame = matrix(SAMPLES, HIDDEN, function(i, j)
    return back[i][j] / (1 + math.abs(raw[i][j])) ^ 2
  end)
  descend(second, multiply(transpose(hidden), miss), 0.004)
  descend(first, multiply(transpose(input), blame), 0.004)

  if epoch % 50 == 1 or epoch == epochs then print(epoch, ("%.8f"):format(loss / SAMPLES)) end
end
