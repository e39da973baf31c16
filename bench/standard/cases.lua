-- One part of Lua's library or runtime at a time: `cases.lua NAME SIZE`, or no arguments to list
-- them. The work grows with SIZE, and so does the data wherever that makes sense.
local cases, names = {}, {}
local function case(name, run)
  cases[name], names[#names + 1] = run, name
end

local function repeated(name, step)
  case(name, function(n)
    local last
    for i = 1, n do last = step(i) end
    return last
  end)
end

local function numbers(n)
  local list = {}
  for i = 1, n do list[i] = i * 7919 % 10007 end
  return list
end

local function prose(n) return ("lorem ipsum 42 dolor, "):rep(n // 4) end
local line = prose(12)

repeated("tostring", function(i) return tostring(i + 0.25) end)
repeated("tonumber", function(i) return tonumber("12.5") + tonumber("123") + i end)
repeated("select", function(i) return select(2, i, i, i) + select("#", i, i) end)
repeated("pcall", function(i) return select(2, pcall(math.abs, i)) end)
repeated("error", function(i) return #select(2, pcall(error, "failed")) + i end)
repeated("setmetatable", function(i) return setmetatable({i}, cases)[1] end)
repeated("load", function(i) return i % 10 == 0 and load("local a = ... return a + " .. i)(1) end)
case("next", function(n)
  local set, count = {}, 0
  for i = 1, n do set[i * 3] = true end
  local key = next(set)
  while key do count, key = count + 1, next(set, key) end
  return count
end)

repeated("concatenation", function(i) return "key" .. i .. ":" .. line:sub(1, i % 9) end)
repeated("string.byte", function(i) return line:byte(i % 50 + 1) + #string.char(i % 256, 65) end)
repeated("string.sub", function(i) return line:sub(i % 20, i % 20 + 7) end)
repeated("string.upper", function() return line:upper():lower():reverse() end)
repeated("string.rep", function(i) return ("ab"):rep(i % 30, ",") end)
repeated("string.find", function() return line:find("dolor", 20, true) + line:find("%d+") end)
repeated("string.match", function() return line:match("^(%a+) (%a+) (%d+)") end)
repeated("string.format", function(i) return ("%5d %s %.2f %q"):format(i, "text", i / 3, "a") end)
repeated("string.pack", function(i) return string.unpack("<i4dz", string.pack("<i4dz", i, i, "x")) end)
case("string.gsub", function(n) return #prose(n):gsub("%a+", string.upper):gsub("%s", "_") end)
case("string.gmatch", function(n)
  local count = 0
  for word in prose(n):gmatch("%w+") do count = count + #word end
  return count
end)
case("utf8", function(n)
  local text, sum = (utf8.char(97, 233, 8364, 128512)):rep(n // 4), 0
  for _, code in utf8.codes(text) do sum = sum + code end
  return sum + utf8.len(text)
end)

case("table.insert", function(n)
  local list = {}
  for i = 1, n do table.insert(list, i) end
  for _ = 2, n do table.remove(list) end
  return #list
end)
case("table.sort", function(n)
  local plain, compared = numbers(n), numbers(n)
  table.sort(plain)
  table.sort(compared, function(a, b) return a > b end)
  return plain[1] == compared[n]
end)
case("table.concat", function(n) return #table.concat(numbers(n), ", ") end)
case("table.move", function(n)
  local list = numbers(n)
  for _ = 1, 10 do list = table.move(list, 1, n, 1, {}) end
  return #list
end)
repeated("table.unpack", function(i) return table.unpack(table.pack(i, 2, 3, 4)) end)
case("string keys", function(n)
  local map, sum = {}, 0
  for i = 1, n do map["k" .. i] = i end
  for key, value in pairs(map) do sum, map[key] = sum + value, nil end
  return sum
end)

repeated("math", function(i) return math.floor(math.sqrt(i)) + math.max(i, 9) + math.fmod(i, 7) end)
repeated("math.random", function() return math.random(100) + math.random() > 0 end)
repeated("os.time", function(i) return i % 10 == 0 and os.date("!%F", i) .. type(os.time()) end)
case("io", function(n)
  local file <close>, count = io.tmpfile(), 0
  for i = 1, n do file:write(i, " a line of text\n") end
  file:seek("set")
  for text in file:lines() do count = count + #text end
  return count
end)
repeated("debug.getinfo", function() return debug.getinfo(1, "Sl").currentline end)

case("collector", function(n)
  local kept = {}
  for i = 1, 4 * n do kept[i % n + 1] = {i, {name = "x"}, function() return i end} end
  return #kept
end)
case("weak tables", function(n)
  -- Short chains of keys, since lua5.4 takes quadratic time for a long one.
  local weak, kept = setmetatable({}, {__mode = "k"}), {}
  for i = 1, n // 4 do
    local last = {}
    kept[i] = last
    for _ = 1, 4 do weak[last], weak[{}] = {}, 1; last = weak[last] end
  end
  collectgarbage()
  return #kept == 0 or weak[weak[kept[1]]] ~= nil
end)
case("finalizers", function(n)
  local count = 0
  local class = {__gc = function() count = count + 1 end}
  for _ = 1, n do setmetatable({}, class) end
  collectgarbage()
  return count
end)

local forever = coroutine.wrap(function(i) while true do i = coroutine.yield(i) end end)
repeated("coroutine switch", function(i) return forever(i) end)
repeated("coroutine.create", function(i) return coroutine.wrap(math.abs)(i) end)

local has_lpeg, lpeg = pcall(require, "lpeg")
if has_lpeg then
  local letters = lpeg.R "az" ^ 1
  local words = lpeg.Ct((letters / string.len + 1) ^ 0)
  repeated("C call", function() return lpeg.type(letters) end)
  case("C callback", function(n) return #words:match(prose(n)) end)
end

if ... then
  print((cases[...](math.tointeger(arg[2]))))
else
  print(table.concat(names, "\n"))
end
