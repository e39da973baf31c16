-- The io and os libraries.
local expect_error = require "checks".expect_error

local function join_values(...)
  local values = table.pack(...)
  for i = 1, values.n do values[i] = tostring(values[i]) end
  return table.concat(values, "|")
end

local path = os.tmpname()
local long = ("0123456789"):rep(2000)
local file = assert(io.open(path, "w+b"))
assert(file:write("one\n\n", 12, " ", -1.5, " ", 2.0, " 0x1p4 1e+x\0\n", long, "\nlast") == file)
assert(file:seek() == #long + 32 and file:seek("set") == 0 and file:flush())
assert(join_values(file:read("l", "L", "n", "*n", "n", "n")) == "one|\n|12|-1.5|2|16.0")
assert(join_values(file:read("n", "l")) == "nil" and file:read() == "x\0" and file:read() == long)
assert(join_values(file:read(0, 2, 100, 0)) == "|la|st|nil" and file:read("a") == "")
assert(file:read() == nil and file:seek("end", -#long - 5) == 27 and file:read(#long) == long)
assert(file:seek("set") and #file:read("a") == #long + 32)
expect_error("invalid format", file.read, file, "x")
expect_error("string expected, got table", file.write, file, {})
assert(io.type(file) == "file" and file:close() == true and io.type(file) == "closed file")
assert(tostring(file) == "file (closed)" and io.type(path) == nil)
expect_error("attempt to use a closed file", file.read, file)

-- Default files, and iterators
io.output(path)
assert(io.write("ab\n", "cd\n") == io.output() and io.close())
expect_error("default output file is closed", io.write, "x")
io.output(io.stdout)
io.input(path)
assert(io.read() == "ab" and io.lines()() == "cd" and io.input():close())
local pieces = {}
for letter, rest in io.lines(path, 1, "L") do pieces[#pieces + 1] = letter .. "-" .. rest end
assert(table.concat(pieces) == "a-b\nc-d\n")
local iterator, _, _, handle = io.lines(path)
assert(join_values(iterator(), iterator(), iterator()) == "ab|cd" and
  io.type(handle) == "closed file")
expect_error("file is already closed", iterator)

-- I/O failures are returned as results; invalid arguments raise errors.
local missing = path .. ".missing"
assert(join_values(io.open(missing)) == "nil|" .. missing .. ": No such file or directory|2")
assert(join_values(os.remove(missing)) == join_values(io.open(missing)))
assert(join_values(io.open(path):write("x")) == "nil|Bad file descriptor|9")
assert(join_values(io.stdout:close()) == "nil|cannot close standard file")
expect_error("invalid mode", io.open, path, "rw")
expect_error("No such file or directory", io.lines, missing)
expect_error("Bad file descriptor", io.open(path, "a"):lines())

-- A file closes when it goes out of scope, or is collected.
do
  local scoped <close> = io.tmpfile()
  file = scoped
end
assert(io.type(file) == "closed file");
(function() io.open(path, "w"):write("unflushed") end)()
collectgarbage()
assert(os.rename(path, missing) and io.lines(missing)() == "unflushed" and os.remove(missing))

-- Subprocesses
local pipe = io.popen("echo out; exit 3")
assert(pipe:read("a") == "out\n" and join_values(pipe:close()) == "nil|exit|3")
assert(join_values(io.popen("read x; exit $x", "w"):write("0\n"):close()) == "true|exit|0")
assert(os.execute() == true and join_values(os.execute("kill -9 $$")) == "nil|signal|9")
assert(os.getenv("PATH") and os.getenv("NO SUCH VARIABLE") == nil)

-- Dates
assert(os.date("!%Y-%m-%d %H:%M:%S %j %% %Ey", 86400 * 365 + 61) == "1971-01-01 00:01:01 001 % 71")
local date = os.date("!*t", 951782400)
assert(join_values(date.year, date.month, date.day, date.wday, date.yday, date.isdst) ==
  "2000|2|29|3|60|false")
date = { year = 2001, month = 14, day = 0 }
local moment = os.time(date)
assert(join_values(date.year, date.month, date.day, date.hour) == "2002|1|31|12")
assert(os.time(os.date("*t", moment)) == moment and os.difftime(moment + 5, moment) == 5)
expect_error("field 'day' missing in date table", os.time, { year = 1, month = 1 })
expect_error("field 'year' is out-of-bound", os.time,
  { year = math.mininteger, month = 1, day = 1 })
expect_error("invalid conversion specifier '%Ea'", os.date, "%Ea")
assert(math.type(os.clock()) == "float" and os.setlocale() == "C" and not os.setlocale("none such"))

print("ok")
