-- Generated code: very long chunks, and many calls to `load`.
local function run_chunk(...) return assert(load(table.concat { ... }))() end
local function repeat_numbered(format, count)
  local parts = {}
  for i = 1, count do parts[i] = format:gsub("#", i) end
  return table.concat(parts)
end

assert(run_chunk("local n = 0\n", ("n = n + 1\n"):rep(100000), "return n") == 100000)
assert(#run_chunk("return {", ("1,"):rep(100000), "}") == 100000)
assert(run_chunk("return {", repeat_numbered("k#=#,", 100000), "}").k99999 == 99999)
assert(run_chunk("local x = ... or 1 return x", ("+x"):rep(9999)) == 10000)
assert(run_chunk("local x = false return x", (" or x"):rep(10000), " or 1") == 1)
assert(run_chunk("local t = {} t.t = t return t == t", (".t"):rep(10000)))
assert(run_chunk("local function f() return f end return f == f", ("()"):rep(10000)))
assert(run_chunk("local x = 5000 if x == 0 then ",
  repeat_numbered("elseif x == # then return # ", 5000), "end")
  == 5000)
assert(coroutine.wrap(run_chunk)("local x = ... or 1 return x", ("*x"):rep(9999)) == 1)

-- Exceeding the nesting limit is an ordinary syntax error.
assert(run_chunk("return ", ("("):rep(150), "1", (")"):rep(150)) == 1)
assert(not load("return " .. ("("):rep(1000) .. "1" .. (")"):rep(1000)))

-- The memory that `load` allocates is freed with the loaded function.
local function get_resident_kilobytes()
  local status <close> = assert(io.open("/proc/self/status"))
  return tonumber(status:read("a"):match("VmRSS:%s*(%d+)"))
end
local padding = ("x = x + 1 "):rep(20) .. "--" .. ("-"):rep(10000)
local function load_many_chunks()
  for i = 1, 10000 do assert(run_chunk("local x = ", i, " ", padding, "\nreturn x") == i + 20) end
  collectgarbage()
  return collectgarbage("count"), get_resident_kilobytes()
end
local counted, resident = load_many_chunks()
local counted_later, resident_later = load_many_chunks()
assert(counted_later < counted + 1000 and resident_later < resident + 50000)

-- Repeated calls to collectgarbage("step") do not each mark the entire heap.
local heap, cycles = {}, 0
for i = 1, 200000 do heap[i] = {} end
collectgarbage("incremental")
collectgarbage()
for _ = 1, 1000 do cycles = cycles + (collectgarbage("step") and 1 or 0) end
assert(cycles < 500 and #heap == 200000)

print("ok")
