-- Metamethods, and invalidation of the caches that depend on them.
local log = {}
for _, name in ipairs { "add", "sub", "mul", "div", "mod", "pow", "idiv", "band", "bor", "bxor",
                        "shl", "shr", "concat", "unm", "bnot", "len" } do
  log["__" .. name] = function(a, b) return name .. ":" .. type(a) .. "," .. type(b), "dropped" end
end
local o = setmetatable({}, log)
assert(o + 1 == "add:table,number" and "x" - o == "sub:string,table" and o * o == "mul:table,table")
assert(1 / o == "div:number,table" and o % 1 == "mod:table,number" and o ^ 2 == "pow:table,number")
assert(o // 0 == "idiv:table,number" and 1.5 & o == "band:number,table")
assert(o | 1 == "bor:table,number" and o ~ 1 == "bxor:table,number")
assert(o << 1 == "shl:table,number" and 1 >> o == "shr:number,table")
assert(-o == "unm:table,table" and ~o == "bnot:table,table" and #o == "len:table,table")
assert("a" .. "b" .. o == "aconcat:string,table" and o .. 1 .. 2 == "concat:table,string")
assert(select("#", o + 1) == 1)

local ranked = {
  __eq = function(a, b) return a[1] == b[1] and "yes" end,
  __lt = function(a, b) return a[1] < b[1] and 1 or nil end,
  __le = function(a, b) return a[1] <= b[1] end,
}
local one, two = setmetatable({ 1 }, ranked), setmetatable({ 2 }, ranked)
assert((one == { 1 }) == true and one ~= two and one ~= 1 and not rawequal(one, { 1 }))
assert((one < two) == true and (one > two) == false and one <= one and two >= one)

local callable = setmetatable({}, { __call = function(self, ...) return self, ... end })
local outer = setmetatable({}, { __call = callable })
local a, b, c = outer(1)
assert(a == callable and b == outer and c == 1)

-- One call site must observe every kind of change to the method that it resolves.
local function call_speak(object)
  local result
  for _ = 1, 50 do result = object:speak() end
  return result
end
local function make_constant_function(text) return function() return text end end
local Base, Derived = { speak = make_constant_function "base" }, {}
Base.__index, Derived.__index = Base, Derived
local object = setmetatable({}, setmetatable(Derived, Base))
assert(call_speak(object) == "base")
Base.speak = make_constant_function "replaced"
assert(call_speak(object) == "replaced")
Derived.speak = make_constant_function "derived"
assert(call_speak(object) == "derived")
object.speak = make_constant_function "own"
assert(call_speak(object) == "own")
object.speak, Derived.speak = nil, nil
assert(call_speak(object) == "replaced")
Derived.speak = make_constant_function "back"
assert(call_speak(object) == "back")
rawset(Derived, "speak", nil)
setmetatable(Derived, { __index = { speak = make_constant_function "adopted" } })
assert(call_speak(object) == "adopted")
Derived.__index = function() return make_constant_function "computed" end
assert(call_speak(object) == "computed")
Derived.__index = nil
assert(not pcall(call_speak, object))

-- A metamethod that is added after first use, or removed and added again, takes effect.
local late = {}
local subject = setmetatable({}, late)
local function access_fields()
  for _ = 1, 50 do subject.x, subject[1] = nil, nil end
  return subject.x, subject[1], #subject
end
for _ = 1, 2 do
  assert(access_fields() == nil)
  local stores = 0
  late.__index, late.__len = make_constant_function "found", make_constant_function(9)
  late.__newindex = function() stores = stores + 1 end
  assert(table.concat({ access_fields() }, " ") == "found found 9" and stores == 100)
  late.__index, late.__len, late.__newindex = nil
end

local store = {}
local proxy = setmetatable({ kept = 1 }, { __newindex = store })
proxy.kept, proxy.new = 2, 3
assert(proxy.kept == 2 and proxy.new == nil and store.new == 3 and store.kept == nil)

local function read_global() return undeclared end
for _ = 1, 50 do assert(read_global() == nil) end
setmetatable(_G, { __index = function(_, name) return name end })
assert(read_global() == "undeclared")
setmetatable(_G, nil)

local locked = setmetatable({}, { __metatable = "locked" })
assert(getmetatable(locked) == "locked" and not pcall(setmetatable, locked, {}))
assert(tostring(setmetatable({}, { __tostring = make_constant_function "text" })) == "text")
assert(tostring(setmetatable({}, { __name = "Point" })):match("^Point: 0x%x+$"))
local listed = setmetatable({}, { __pairs = function() return ipairs { "only" } end })
for key, value in pairs(listed) do a, b = key, value end
assert(a == 1 and b == "only")

debug.setmetatable(1, { __index = math })
assert((4):sqrt() == 2 and (2.5):floor() == 2)
debug.setmetatable(1.0, nil)
assert(getmetatable(1) == nil)

print("ok")
