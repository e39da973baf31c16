-- string.pack, packsize and unpack.
local checks = require "checks"
local expect_error, join_values = checks.expect_error, checks.join_values

local function expect_packed(bytes, format, ...)
  assert(format:pack(...) == bytes)
  assert(join_values(format:unpack(bytes)) == join_values(...) .. " " .. #bytes + 1)
end

expect_packed("\1\2\2\1", ">i2<i2", 0x102, 0x102)
expect_packed("\254\255\255\255\255\255", "<i3I3", -2, 0xFFFFFF)
expect_packed(("\255"):rep(11) .. "\254", ">i12", -2)
expect_packed("\0" .. ("\255"):rep(8), ">I9", -1)
expect_packed("\63\192\0\0\0\0\0\0\0\0\248\63", ">f<d", 1.5, 1.5)
expect_packed("\0\2hiyou\0abc", ">s2zc3", "hi", "you", "abc")
expect_packed("\1\0\0\0\2\0\0\0\0\0\0\0\0\0\3\0", "<!4 b i8 x Xh h", 1, 2, 3)
assert(("c4"):pack("ab") == "ab\0\0")
assert(join_values(("B"):unpack("abc", -1)) == "99 4")
assert(select("#", ("B"):rep(1000):unpack(("x"):rep(1000))) == 1001)
assert(("!8 b d c3 Xi4"):packsize() == 20 and ("b d c3 Xi4"):packsize() == 12)

expect_error("integer overflow", string.pack, "b", 128)
expect_error("unsigned overflow", string.pack, "B", -1)
expect_error("number expected, got nil", string.pack, "b")
expect_error("string length does not fit in given size", string.pack, "s1", ("x"):rep(256))
expect_error("string longer than given size", string.pack, "c1", "ab")
expect_error("string contains zeros", string.pack, "z", "\0")
expect_error("integral size (17) out of limits [1,16]", string.pack, "i17", 1)
expect_error("invalid format option 'y'", string.pack, "y")
expect_error("format asks for alignment not power of 2", string.pack, "!8i3", 1)
expect_error("invalid next option for option 'X'", string.pack, "Xz")
expect_error("variable-length format", string.packsize, "z")
expect_error("format result too large", string.packsize, "c2000000000c2000000000")
expect_error("data string too short", string.unpack, "s8", ("\255"):rep(9))
expect_error("unfinished string for format 'z'", string.unpack, "z", "abc")
expect_error("initial position out of string", string.unpack, "b", "a", 3)
expect_error("9-byte integer does not fit into Lua Integer", string.unpack, "<i9", ("\1"):rep(9))

print("ok")
