-- Renders nested, shared and cyclic tables with Debian's lua-inspect.
local scale = tonumber(arg[1]) or 1
package.path = "/usr/share/lua/5.4/?.lua;/usr/share/lua/5.1/?.lua;" .. package.path
local inspect = require("inspect")

local digest = 0
local function absorb(text)
  for i = 1, #text, 7 do digest = (digest * 131 + text:byte(i)) % 1000000007 end
  digest = digest + #text
end

local Folder = { __index = { kind = "folder" }, __name = "Folder" }

-- Keys are strings, numbers and one boolean, which inspect puts in a fixed order.
local function folder(id, depth, parent)
  local self = setmetatable({ name = "folder" .. id, parent = parent, secret = id * 31 }, Folder)
  self.sizes = { id, id / 4, -id, [10 + id % 5] = "sparse", [0.5] = false }
  self.labels = {
    ["two words"] = "it's", ["end"] = 'a "quote"', [true] = "line\nbreak\0\0011",
    ["key_" .. id % 11] = "both ' and \"", open = id % 2 == 0 and print or type,
  }
  for i = 1, depth > 0 and 2 + id % 2 or 0 do self[i] = folder(id * 3 + i, depth - 1, self) end
  return self
end

local function redact(item, path)
  local last = path[#path]
  if last == inspect.METATABLE or last == "open" then return nil end
  if last == "secret" then return "***" end
  if last == inspect.KEY and item == "sizes" then return "SIZES" end
  return item
end

local styles = {
  {},
  { depth = 2 },
  { newline = " ", indent = "" },
  { process = redact, indent = "\t" },
}

local scalars = { 1, -2.5, 1e100, math.mininteger, "", "\a\b\127", true, coroutine.create(print) }

for round = 1, math.ceil(740 * scale) do
  local emit = round == 1 and print or absorb
  local tree = folder(round, 3)
  tree.shortcut = tree[2]
  for _, options in ipairs(styles) do emit(inspect(tree, options)) end
  for _, value in ipairs(scalars) do emit(inspect(value)) end
  print(round, digest)
end
