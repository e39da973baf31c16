-- Builds log lines, parses them again and indexes them: strings, patterns, hash maps and sorting.
local scale = tonumber(arg[1]) or 1

local verbs = { "GET", "PUT", "POST", "DELETE" }
local seed = 5
local function random(limit)
  seed = seed * 16807 % 2147483647
  return seed % limit + 1
end

local function make_log(count)
  local lines = {}
  for i = 1, count do
    local path = "/shop/" .. random(40) .. "/item/" .. random(300)
    lines[i] = ("10.0.%d.%d %s %s %d"):format(random(4), random(250), verbs[random(4)], path, random(9000))
  end
  return table.concat(lines, "\n")
end

local function split(text, separator)
  local parts, start = {}, 1
  for i = 1, #text + 1 do
    if i > #text or text:sub(i, i) == separator then
      if i > start then parts[#parts + 1] = text:sub(start, i - 1) end
      start = i + 1
    end
  end
  return parts
end

local function summarise(log)
  local bytes_by_host, hits = {}, {}
  for host, verb, path, size in log:gmatch("(%S+) (%u+) (%S+) (%d+)") do
    bytes_by_host[host] = (bytes_by_host[host] or 0) + tonumber(size)
    local key = verb:lower() .. ":" .. split(path, "/")[2]
    hits[key] = (hits[key] or 0) + 1
  end
  local hosts = {}
  for host in pairs(bytes_by_host) do hosts[#hosts + 1] = host end
  table.sort(hosts, function(a, b)
    if bytes_by_host[a] ~= bytes_by_host[b] then return bytes_by_host[a] > bytes_by_host[b] end
    return a < b
  end)
  return hosts[1], bytes_by_host[hosts[1]], hits["get:7"]
end

for _ = 1, math.ceil(44 * scale) do print(summarise(make_log(20000))) end
