// Tests the compilation of Lua nodes. Each program checks one property of the compiler or of a
// node's profile.
#include "tests/compiler/support.h"

TestSuite(lua_nodes, .timeout = 300);

// Asserts that `program` prints the same output in both tiers, and returns the compiler log.
static const char *compare_tiers(const char *program) {
  process_result interpreted = RUN_SONDE("run", "--compiler=off", "-e", program);
  assert_string_equal(assert_output_and_get_stderr(interpreted, interpreted.out), "");
  const char *log = assert_output_and_get_stderr(
      RUN_EAGER_MODE("--compiler.verify=fail", "--compiler.log", "-e", program), interpreted.out);
  assert_contains(log, "compiled f ");
  return log;
}

// The field names `axbxxcxd` and `aybyycyd` have the same stable hash, so they share a cache entry.
Test(lua_nodes, inherited_field_read_returns_expected_value_after_cache_collision) {
  compare_tiers("local class = {axbxxcxd = 1, aybyycyd = 100} class.__index = class\n"
                "local o = setmetatable({}, class)\n"
                "local function f(o) return o.axbxxcxd + o.axbxxcxd end\n"
                "for _ = 1, 8 do print(o.aybyycyd, pcall(f, o)) end");
}

Test(lua_nodes, operators_profile_each_pair_of_number_types) {
  const char *log =
      compare_tiers("local function f(x) return x & 255 end\n"
                    "for _ = 1, 8 do pcall(f, 1024.0) end\n"
                    "local function g(x) return x == 2.0 end\n"
                    "for _ = 1, 8 do pcall(g, 1) end\n"
                    "for i = 1, 200 do print(select(2, pcall(f, i)), pcall(g, i + 0.5)) end");
  assert_count(log, "compiled f ", 2);
  assert_count(log, "compiled g ", 2);
}

Test(lua_nodes, nan_bits_match_reference_lua_in_both_tiers) {
  const char *path = SONDE_SOURCE_DIR "/tests/compiler/nan_bits.lua";
  process_result reference = RUN_COMMAND("lua5.4", path);
  cr_assert(reference.status == 0, "%s", reference.err);
  assert_output_and_get_stderr(RUN_SONDE("run", "--compiler=off", path), reference.out);
  const char *log = assert_output_and_get_stderr(
      RUN_EAGER_MODE("--compiler.verify=fail", "--compiler.log", path), reference.out);
  assert_contains(log, "compiled f ");
  assert_not_contains(log, "bailout ");
}

Test(lua_nodes, call_site_profiles_self_recursive_tail_callee) {
  const char *log = compare_tiers(
      "local function g(t, n) t.n = n if n > 0 then return g(t, n - 1) end return n end\n"
      "local function h(t, n) return g(t, n) end\n"
      "local function f(t, n) return h(t, n) + 1 end\n"
      "local t = {n = 0}\n"
      "for _ = 1, 20 do pcall(f, t, 0) end\n"
      "for _ = 1, 200 do print(pcall(f, t, 1)) end");
  assert_count(log, "compiled f ", 2);
}
