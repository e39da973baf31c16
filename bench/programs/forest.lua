-- A large live heap: a trie of words that keeps growing and being pruned, beside short-lived paths.
local scale = tonumber(arg[1]) or 1

local seed = 99
local function random(limit)
  seed = seed * 48271 % 2147483647
  return seed % limit + 1
end

local function new_node(parent) return { parent = parent, visits = 0, children = {} } end

local function visit(root, depth)
  local node, path = root, nil
  for _ = 1, depth do
    local way = random(6)
    local child = node.children[way]
    if not child then
      child = new_node(node)
      node.children[way] = child
    end
    child.visits = child.visits + 1
    node, path = child, { way = way, rest = path }
  end
  return path
end

local function size(node)
  local total = 1
  for _, child in pairs(node.children) do total = total + size(child) end
  return total
end

local root, checksum = new_node(nil), 0
for round = 1, math.ceil(7 * scale) do
  for _ = 1, 60000 do
    local path = visit(root, 5 + random(5))
    while path do
      checksum = (checksum * 7 + path.way) % 1000003
      path = path.rest
    end
  end
  root.children[round % 6 + 1] = nil
end
print(size(root), checksum)
