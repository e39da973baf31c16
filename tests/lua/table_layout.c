// Tests that the length and the iteration order of a table depend only on that table's own
// operations, and that unused shapes are freed.
#include "tests/lua/reference_lua.h"

TestSuite(lua_table_layout, .init = enter_temp_directory, .fini = remove_temp_directory);

static const char OPERATIONS_SCRIPT[] = SONDE_SOURCE_DIR "/tests/lua/table_operations.lua";

// Returns the output of table_operations.lua. `perturbation` may be nullptr.
static const char *run_operations(const char *option, const char *seed, const char *case_count,
                                  const char *perturbation) {
  process_result run = RUN_SONDE("run", option, OPERATIONS_SCRIPT, seed, case_count, perturbation);
  cr_assert(run.status == 0 && run.out[0], "%s: %s", option, run.err);
  return run.out;
}

static void expect_same_lines(const char *actual, const char *expected, const char *description) {
  while (*actual || *expected) {
    int actual_length = (int)strcspn(actual, "\n"), expected_length = (int)strcspn(expected, "\n");
    cr_assert(strncmp(actual, expected, (size_t)expected_length + 1) == 0,
              "%s:\nexpected: %.*s\nactual:   %.*s", description, expected_length, expected,
              actual_length, actual);
    actual += actual_length + (actual[actual_length] != '\0');
    expected += expected_length + (expected[expected_length] != '\0');
  }
}

Test(lua_table_layout, is_independent_of_other_tables) {
  for (const char *const *seed = SONDE_STRINGS("1", "2", "3"); *seed; seed++) {
    const char *expected = run_operations("--compiler=off", *seed, "1000", nullptr);
    const char *const *perturbation = SONDE_STRINGS("history", "shapes", "budget");
    for (; *perturbation; perturbation++) {
      expect_same_lines(run_operations("--compiler=off", *seed, "1000", *perturbation), expected,
                        format_string("seed %s with %s", *seed, *perturbation));
    }
  }
}

// This test runs only 150 cases, because AddressSanitizer allocates a shadow stack for each hook
// call.
Test(lua_table_layout, is_independent_of_hooks) {
  const char *expected = run_operations("--compiler=off", "6", "150", nullptr);
  expect_same_lines(run_operations("--compiler=off", "6", "150", "hook"), expected, "a call hook");
}

Test(lua_table_layout, is_independent_of_collections) {
  const char *expected = run_operations("--compiler=off", "4", "300", nullptr);
  expect_same_lines(run_operations("--compiler=off", "4", "300", "collection"), expected,
                    "a collection after each operation");
}

Test(lua_table_layout, is_independent_of_tier_and_tools) {
  const char *expected = run_operations("--compiler=off", "5", "500", nullptr);
  const char *const *option =
      SONDE_STRINGS("--compiler=on", "--compiler=eager", "--coverage=out.info",
                    "--allocations=out.json", "--limit.steps=1000000000");
  for (; *option; option++) {
    expect_same_lines(run_operations(*option, "5", "500", "history"), expected, *option);
  }
}

// The debugger's `#t` finds the border 5. If that border were cached, it would still be valid at
// the program's `#t`, which must find 2.
Test(lua_table_layout, is_independent_of_debugger_expressions) {
  file_write("main.lua", "local t = {1, 2, 3, 4, 5, nil, nil, nil}\n"
                         "t[4], t[3] = nil\n"
                         "print('length', #t)\n");
  process_result run = process_run(SONDE_STRINGS(SONDE_PROGRAM, "debug", "main.lua"),
                                   "break 2\ncontinue\nprint #t * 111\ncontinue\n");
  assert_contains(format_string("%s%s", run.out, run.err), "555");
  assert_contains(run.out, "length\t2\n");
}

// Each expression is evaluated for every combination of up to 8 nil and non-nil `values`.
Test(lua_table_layout, common_borders_match_reference) {
  file_write("main.lua",
             "local function pack(...) return {...} end\n"
             "local function fill(t, values, count)\n"
             "  for i = 1, count do t[i] = values[i] end\n"
             "  return t\n"
             "end\n"
             "for count = 1, 8 do for mask = 0, (1 << count) - 1 do\n"
             "  local values, items, dense = {}, {}, {}\n"
             "  for i = 1, count do\n"
             "    values[i] = mask >> i - 1 & 1 == 1 or nil\n"
             "    items[i], dense[i] = tostring(values[i]), true\n"
             "  end\n"
             "  local list = table.concat(items, ',')\n"
             "  print(list, #load('return {' .. list .. '}')(),\n"
             "        #load('return {name = 1, ' .. list .. '}')(),\n"
             "        #pack(table.unpack(values, 1, count)),\n"
             "        #table.pack(table.unpack(values, 1, count)), #fill(dense, values, count))\n"
             "  if count <= 4 then\n"
             "    print(#values, #fill({a = 1, b = 2}, values, count),\n"
             "          #fill({a = 1, b = 2, c = 3, d = 4}, values, count))\n"
             "  end\n"
             "end end");
  process_result reference = RUN_COMMAND("lua5.4", "main.lua");
  expect_same_lines(RUN_SONDE("run", "main.lua").out, reference.out, "lua5.4");
}

// No live table contains the generated keys, so only a leaked shape could keep them alive.
Test(lua_table_layout, unused_shapes_and_their_keys_are_freed) {
  const char *program =
      "local function run(first, last)\n"
      "  for i = first, last do\n"
      "    local text = 'local t = {key%d = 1, value = 2} t.other%d = 3 return t'\n"
      "    assert(load(text:format(i, i))().value == 2)\n"
      "  end\n"
      "  collectgarbage()\n"
      "  return collectgarbage 'count'\n"
      "end\n"
      "local before = run(1, 10)\n"
      "print(run(11, 10000) - before < 20)";
  assert_string_equal(RUN_SONDE("run", "--compiler=off", "-e", program).out, "true\n");
}

// If the shape that an inline cache references were freed, a shape with another key order would
// reuse its address.
Test(lua_table_layout, inline_caches_keep_their_shapes_alive) {
  const char *program = "for round = 1, 3 do\n"
                        "  local get = load 'local t = ... return t.value'\n"
                        "  for i = 1, 20 do\n"
                        "    local text = i % 2 == 0 and '{value = 1, key%d = 2}'\n"
                        "                            or '{key%d = 2, value = 1}'\n"
                        "    assert(get(load('return ' .. text:format(i))()) == 1)\n"
                        "    collectgarbage()\n"
                        "  end\n"
                        "end";
  FOR_EACH_MODE(mode) {
    process_result run = RUN_SONDE("run", mode, "-e", program);
    cr_assert(run.status == 0, "%s: %s", mode, run.err);
  }
}
