// The grammar of generated Lua programs.
//
// A `number` is an integer, a float, a numeric string or a Point (see the prologue), so most
// operations succeed for any combination of these types. Errors are caught and printed. Nothing
// depends on the order of `pairs`, on the length of a table with holes, or on when the collector
// runs.
#include "tests/compiler/generator.h"

static const char prologue[] = {
#embed "grammar_prologue.lua" suffix(, 0)
};

// `calls_left` bounds the run time, which would otherwise be exponential in the nesting depth.
#define FUNCTION_HEAD(parameters)              \
  "local function f$current(" parameters ")\n" \
  "calls_left = calls_left - 1 if calls_left < 0 then return n end\n"

// Iterations 1 to 20 are the warm-up. Types, metatables and callees change after iteration 20.
#define MAIN_LOOP                                                                             \
  "for n = 1, 60 do\n"                                                                        \
  "  if n % 20 == 0 and arg and arg[1] then os.execute(arg[1]) end\n"                         \
  "  if n == 2$digit then $mutation end\n"                                                    \
  "  if n == 3$digit then $mutation end\n"                                                    \
  "  if n == 4$digit then $mutation end\n"                                                    \
  "  calls_left = 20 print_values($runner(f4, n, n > 4$digit and $other or n % 7, $digit))\n" \
  "  calls_left = 20 print_values($runner(f3, n, $digit, n > 2$digit and $other or n, 2))\n"  \
  "  calls_left = 20 print_values(pcall(f$callee, n, n / 4, n > 3$digit and $other or 1))\n"  \
  "  print_values(checksum, up, G, shared.x, #list, storage.x)\n"                             \
  "  if n % 9 == 0 then collectgarbage() end\n"                                               \
  "end\n"

// NOLINTBEGIN(bugprone-suspicious-missing-comma): long productions span several literals
static const grammar_rule rules[] = {
    {"prologue", .productions = ONE_OF(prologue)},
    {"function",
     .productions = ONE_OF(
         FUNCTION_HEAD("n, a, b") "local c, t = $digit, $simple_object\n"
                                  "$statement\n$statement\n$statement\n$return end\n",
         FUNCTION_HEAD("n, a, ...") "local b, c, t = select('#', ...), (...) or 1, $simple_object\n"
                                    "$statement\n$vararg_use\n$statement\n$vararg_return end\n")},
    {"main", .productions = ONE_OF(MAIN_LOOP)},
    {"runner", .productions = ONE_OF("pcall", "pcall", "run_in_coroutine")},
    {"other", .productions = ONE_OF("0.5", "n + 0.0", "-n", "new(n)", "shared", "'3'", "2^53",
                                    "math.maxinteger", "math.mininteger", "-0.0", "1/0", "0/0",
                                    "-(0/0)", "(n % 2 == 0 and 1.5)", "(n % 3 == 0 and new(2))")},
    {"mutation",
     .productions = ONE_OF(
         "up = $other", "G = $other", "shared.x = plain($other)", "list[2] = $other or 1",
         "Point.scale = 1.5", "Point.y = 9", "shared.y = nil", "f1 = f0", "f2 = f1", "f2 = shared",
         "function Point:get(offset) return offset - self.y end",
         "shared = setmetatable({y = 2, z = 0, x = 3}, Point)", "setmetatable(shared, Derived)",
         "shared.get = function(_, offset) return offset end",
         "setmetatable(list, {__index = function() return 2 end})",
         "Point.__index = {scale = 3, get = Point.get}",
         "Point.__index = function(_, key) return rawget(Point, key) end",
         "function Point.__add(left) return try_yield(plain(left)) end",
         "Point.__mul = Point.__add", "Point.__eq = nil",
         "Point.__newindex = function() up = 2 end", "math.abs = math.floor",
         "select = function() return 1 end", "getmetatable(proxy).__index = storage",
         "setmetatable(_G, {__index = {G = 8}})", "callback = shared")},

    {"variable", .productions = ONE_OF("a", "a", "b", "b", "c", "c", "up", "t.y", "proxy.x")},
    {"simple_object", .productions = ONE_OF("shared", "new(n)", "new(a)")},
    {"object", ONE_OF("shared", "new(n)"),
     ONE_OF("new($number)", "(new(a) + shared)", "($condition and shared or new(b))",
            "setmetatable({y = $digit, x = n}, Derived)")},
    {"optional", ONE_OF("G", "list[n % 7]", "map[n % 4 / 2]", "t.z", "storage.x"),
     ONE_OF("($condition and $number)", "f$callee(n, $number, $number)", "tonumber($number)",
            "math.tointeger(plain($number))")},
    {"integer", ONE_OF("n", "$digit", "-$digit", "#list", "(n - 30)"),
     ONE_OF("to_integer($number)", "($integer $bitwise $integer)", "(~$integer)",
            "($integer * $integer)", "#$string", "$string:byte(-1)")},
    {"string", ONE_OF("('text')", "(n .. '')", "show($variable)"),
     ONE_OF("($string .. $integer)", "($string .. '-' .. $string)", "$string:upper()",
            "$string:sub(1, $digit)", "$string:rep(n % 3 + 1)", "('%5d'):format($integer)",
            "type($optional)", "(shared .. n)",
            "($string:gsub('%d', function(digit) return to_integer(digit + $number) end))")},
    {"arithmetic", .productions = ONE_OF("+", "+", "-", "-", "*", "*", "/")},
    {"special", .productions = ONE_OF("-1", "-1.0", "0.0", "(1/0)", "(0/0)", "-(0/0)")},
    {"bitwise", .productions = ONE_OF("&", "|", "~", "<<", ">>")},
    {"comparison", .productions = ONE_OF("<", "<=", ">", ">=", "==", "~=")},
    {"number",
     ONE_OF("$variable", "$variable", "$variable", "$variable", "$digit", "n", "$digit.5", "t.x",
            "shared.x", "t.scale", "($optional or $digit)"),
     ONE_OF("($number $arithmetic $number)", "($number $arithmetic $number)",
            "($number $arithmetic $number)", "($number // $digit)", "($number % $digit)",
            "($number // -$digit.5)", "($number % -$digit)", "($number ^ 2)", "(- $number)",
            "($number $arithmetic $special)", "math.sqrt(plain($number))", "$integer",
            "($integer // ($integer | 1))", "divide($integer, $integer)", "($optional or $number)",
            "($number $arithmetic ($optional or $number))",
            "($object $arithmetic ($optional or n / 2))", "($condition and $number or $number)",
            "(f$callee(n, $number, $number) or 0)", "t:get($number)", "(t($number))", "#t",
            "math.abs(plain($number))", "math.max(plain($number), n)", "math.floor(n / $digit)",
            "(function() return $variable + $number end)()", "(callback($number))", "($object).x",
            "({$number, $number})[1 + n % 2]", "sum($arguments)", "select('#', $arguments)",
            "try_yield($number)", "record($number)")},
    {"arguments", ONE_OF("f0()", "a, b", "table.unpack(list, 1, n % 4)"),
     ONE_OF("$number, $optional", "$number, f$callee(n, a, b)",
            "select(2, pcall(f0, n, $number))")},
    {"condition", ONE_OF("n > 2$digit", "n % $digit == 0", "$variable < $digit", "t == shared"),
     ONE_OF("$number $comparison $number", "$integer $comparison $number", "not ($condition)",
            "($condition and $condition)", "($condition or $condition)", "$optional",
            "$string < $string", "math.type($number) == 'float'")},

    {"return", .productions = ONE_OF("return $number", "return $number, $optional",
                                     "return f$callee(n, $number, $number)",
                                     "return c, f$callee(n, a, b)", "return callback(a, b, c)")},
    {"vararg_use",
     .productions =
         ONE_OF("c = sum(...)", "do local p, q = ... c = (q or p or 0) + a end",
                "for _, v in ipairs({...}) do b = v $statement end", "c = table.pack(a, ...).n",
                "b = select(-1, 1, ...) or 2", "c = f$callee(n, c, ...) or 0")},
    {"vararg_return", .productions = ONE_OF("$return", "return c, ...", "return sum(b, ...)",
                                            "return f$callee(n, b, ...)")},
    {"statement",
     ONE_OF("$variable = $number", "$variable = $number % 1000", "record($number)", "G = $variable",
            "a, b = b, a", "list[1 + n % 4] = $number or 0", "map[n % 4 / 2] = $optional",
            "t = $object", "t.x = plain($number)", "t.z = $optional"),
     ONE_OF("$loop", "$loop", "$loop", "$protected", "$protected", "$closure", "$coroutine",
            "if $condition then $statement else $statement end",
            "if $condition then $statement $statement end",
            "if $condition then $statement elseif $condition then $return end",
            "if n == 3$digit then error('at ' .. show($variable)) end",
            "do local p <close> = new(1) $statement end",
            "do local p, q = f$callee(n, $number, $number) c = q or p or 0 end",
            "if #list < 8 then table.insert(list, $number or 1) else c = table.remove(list) end")},
    {"loop", .productions = ONE_OF(
                 "for i = 1, $digit do c = c + i $statement if $condition then break end end",
                 "for i = to_integer(a) % 3, 0, -1 do $statement end",
                 "for i = 0.5, n % 3 do b = b + i $statement end",
                 "for _, v in ipairs({$number, $number}) do b = v $statement end",
                 "for _ in pairs({x = 1, 2}) do $statement end",
                 "for i, half in range(n % 4) do c = n % 2 == 0 and i or half $statement end",
                 "do local i = 0 repeat i = i + 1 $statement until i > 2 or $condition end",
                 "do local i = 0 while i < 3 and $condition do i = i + 1 $statement end end",
                 "for i = 1, 3 do if $condition then goto skip end $variable = i ::skip:: end")},
    {"protected",
     .productions =
         ONE_OF("record(pcall(function() $statement end))",
                "record(select(2, xpcall(function() $statement return $number end, show)))",
                "do local _, e = pcall(function() if $condition then error(new(n)) end end) c = e "
                "or c end",
                "do local ok, v = pcall(f$callee, n, $number, b) c = ok and v or #show(v) end",
                "pcall(function() local p <close> = new(2) $statement error('closing') end)")},
    {"closure",
     .productions = ONE_OF(
         "callback = function(v) c = c + 1 return v + a, b end",
         "do local k = $number local function add(v) k = k + v end add(1) add(b) c = k end",
         "do local fs = {} for i = 1, 3 do fs[i] = function() i = i + a return i end end "
         "c = fs[1 + n % 3]() + fs[1]() end",
         "do local s = {3, n, 2} table.sort(s, function(p, q) return p > q end) c = s[2] end")},
    {"coroutine",
     .productions = ONE_OF(
         "for v in coroutine.wrap(function() coroutine.yield($number) $statement end) do "
         "b = v break end",
         "print_values(run_in_coroutine(function(v) c = try_yield(v) $statement end, $number))",
         "do local co = coroutine.create(function() local p <close> = new(1) $statement "
         "try_yield(a) end) coroutine.resume(co) record(coroutine.close(co)) end")},
    {},
};
// NOLINTEND(bugprone-suspicious-missing-comma)

const char *generate_lua_program(unsigned seed) {
  return generate_program(rules, seed);
}
