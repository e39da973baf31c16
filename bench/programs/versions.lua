-- A persistent search tree whose recent versions all stay alive: a large heap under churn.
local scale = tonumber(arg[1]) or 1

local seed = 11
local function random(n)
  seed = seed * 48271 % 2147483647
  return seed % n + 1
end

local function size(tree) return tree and tree.size or 0 end

local function node(key, priority, left, right)
  return {
    key = key, priority = priority, left = left, right = right,
    size = size(left) + size(right) + 1,
  }
end

-- Returns the trees of the keys below and above `key`.
local function split(tree, key)
  if not tree then return nil, nil end
  if key == tree.key then return tree.left, tree.right end
  if key < tree.key then
    local below, above = split(tree.left, key)
    return below, node(tree.key, tree.priority, above, tree.right)
  end
  local below, above = split(tree.right, key)
  return node(tree.key, tree.priority, tree.left, below), above
end

local function insert(tree, key, priority)
  if not tree or priority > tree.priority then return node(key, priority, split(tree, key)) end
  if key < tree.key then
    return node(tree.key, tree.priority, insert(tree.left, key, priority), tree.right)
  elseif key > tree.key then
    return node(tree.key, tree.priority, tree.left, insert(tree.right, key, priority))
  end
  return tree
end

local function nth(tree, n)
  local before = size(tree.left)
  if n <= before then return nth(tree.left, n) end
  if n == before + 1 then return tree.key end
  return nth(tree.right, n - before - 1)
end

local function height(tree)
  return tree and 1 + math.max(height(tree.left), height(tree.right)) or 0
end

local edits = math.ceil(70000 * scale)
local kept = edits // 10 + 1
local history, current, checksum = {}, nil, 0
for edit = 0, edits do
  current = insert(current, random(10000000), random(1000000000))
  history[edit % kept + 1] = current
  local old = history[random(#history)]
  for _ = 1, 4 do checksum = (checksum * 31 + nth(old, random(old.size))) % 1000000007 end
end

print("keys", current.size, "height", height(current))
print("versions", #history, "checksum", checksum)
