// Compares the C API with stock Lua's, by running the host in api_host/ with both libraries.
#include "tests/hosts/library_support.h"
#include "tests/lua/reference_lua.h"

TestSuite(host_api, .init = set_up_library_test, .fini = remove_temp_directory);

// Fails at the first line that differs, because the complete outputs are long.
static void assert_lines_equal(const char *actual, const char *expected, const char *options) {
  for (int line = 1; *actual || *expected; line++) {
    size_t actual_length = strcspn(actual, "\n"), expected_length = strcspn(expected, "\n");
    if (actual_length != expected_length || memcmp(actual, expected, actual_length) != 0) {
      cr_assert_fail("with options \"%s\", line %d is\n%.*s\nexpected\n%.*s", options, line,
                     (int)actual_length, actual, (int)expected_length, expected);
    }
    actual += actual_length + (actual[actual_length] != '\0');
    expected += expected_length + (expected[expected_length] != '\0');
  }
}

// Runs `argv` with stock Lua, which must exit with `expected_status`, and then with Sonde and each
// of the nullptr-terminated `option_sets`. Asserts that the outputs and the statuses are equal.
static void assert_runs_match(const char *const *argv, int expected_status,
                              const char *const *option_sets) {
  unsetenv("LD_LIBRARY_PATH");
  process_result expected = process_run(argv, "");
  cr_assert_eq(expected.status, expected_status, "status %d: %s", expected.status, expected.err);
  for (; *option_sets; option_sets++) {
    select_replacement(*option_sets);
    process_result result = process_run(argv, "");
    assert_string_equal(result.err, expected.err);
    assert_lines_equal(result.out, expected.out, *option_sets);
    cr_assert_eq(result.status, expected_status);
  }
}

static void assert_command_matches_stock(const char *command) {
  const char *const *argv = SONDE_STRINGS(SONDE_API_HOST, command);
  assert_runs_match(
      argv, 0,
      SONDE_STRINGS("", "--coverage=out.info --limit.steps=1000000000 --instrument.verify"));
  setenv("SONDE_LUA_GC_STRESS", "1", 1);
  assert_runs_match(argv, 0, SONDE_STRINGS(""));
}

#define COMPARISON_TEST(name, command)     \
  Test(host_api, name) {                   \
    assert_command_matches_stock(command); \
  }

COMPARISON_TEST(stack_functions_match_stock, "stack")
COMPARISON_TEST(value_functions_match_stock, "values")
COMPARISON_TEST(table_functions_match_stock, "tables")
COMPARISON_TEST(operators_match_stock, "operators")
COMPARISON_TEST(auxiliary_library_matches_stock, "auxiliary")
COMPARISON_TEST(calls_match_stock, "calls")
COMPARISON_TEST(loading_and_dumping_match_stock, "chunks")
COMPARISON_TEST(coroutines_match_stock, "coroutines")
COMPARISON_TEST(resuming_the_main_coroutine_matches_stock, "main-resume")
COMPARISON_TEST(debug_interface_matches_stock, "debug")
COMPARISON_TEST(c_functions_of_builtins_match_stock, "builtins")
COMPARISON_TEST(opening_single_libraries_matches_stock, "libraries")
COMPARISON_TEST(file_handles_match_stock, "streams")
COMPARISON_TEST(warnings_match_stock, "warnings")
COMPARISON_TEST(closing_a_state_matches_stock, "close")

Test(host_api, collector_options_match_stock) {
  assert_runs_match(SONDE_STRINGS(SONDE_API_HOST, "collector"), 0, SONDE_STRINGS(""));
}

Test(host_api, default_panic_function_prints_the_error_and_aborts) {
  for (const char *const *code = SONDE_STRINGS("error 'message'", "error {}", "error(12)"); *code;
       code++) {
    assert_runs_match(SONDE_STRINGS(SONDE_API_HOST, "panic", *code), 128 + SIGABRT,
                      SONDE_STRINGS(""));
  }
}

Test(host_api, os_exit_matches_stock) {
  static const struct {
    const char *code;
    int status;
  } cases[] = {
      {"os.exit()", 0},
      {"os.exit(false)", 1},
      {"local value <close> = make_object 'local' pcall(os.exit, 3)", 3},
      {"local value <close> = make_object 'local' os.exit(true, true)", 0},
      {"coroutine.wrap(os.exit)(4, true)", 4},
      {"kept = setmetatable({}, {__gc = function() os.exit(5) end})", 5},
      {"setmetatable({}, {__gc = function() os.exit(6) end}) collectgarbage()", 6},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    assert_runs_match(SONDE_STRINGS(SONDE_API_HOST, "exit", cases[i].code), cases[i].status,
                      SONDE_STRINGS(""));
  }
}

Test(host_api, test_host_references_every_symbol_of_stock_lua) {
  const char *command =
      "nm -D --defined-only \"$0\" | grep -o 'lua[A-Za-z_0-9]*' | sort -u >stock\n"
      "nm -D \"$1\" | grep -o 'lua[A-Za-z_0-9]*' | sort -u >host\n"
      "grep -x lua_pcallk stock && comm -23 stock host";
  assert_string_equal(RUN_COMMAND("sh", "-c", command, SONDE_STOCK_LUA, SONDE_API_HOST).out,
                      "lua_pcallk\n");
}

// C++ bindings throw an exception from the panic function.
Test(host_api, cpp_host_catches_exceptions) {
  const char *const *argv = SONDE_STRINGS(SONDE_CPP_HOST);
  assert_runs_match(argv, 0, SONDE_STRINGS(""));
}

Test(host_api, threads_run_independent_states) {
  const char *const *argv = SONDE_STRINGS(SONDE_API_HOST, "threads", "2");
  assert_runs_match(
      argv, 0,
      SONDE_STRINGS("", "--compiler=eager --compiler.threshold=5000", "--coverage=out.info"));
  assert_contains(file_read("out.info"), "DA:2,16\n");
}

// Standard error is not compared, because the profiler prints a message if it takes no sample.
Test(host_api, threads_run_independent_states_under_the_profiler) {
  const char *expected = run_with_stock(SONDE_API_HOST, "threads 2").out;
  process_result result = run_with_replacement(SONDE_API_HOST, "--profile=out.json", "threads 2");
  assert_string_equal(assert_success(result).out, expected);
}

// The name excludes this test from ThreadSanitizer, which does not support the robust mutex with
// which cqueues joins a thread, and deadlocks while it reports that mutex.
Test(host_api, cqueues_workers_match_lua5_4) {
  const char *script = SONDE_SOURCE_DIR "/tests/hosts/cqueues_threads.lua";
  process_result expected = RUN_COMMAND("lua5.4", script);
  assert_contains(expected.out, "finished");
  expect_same_result(RUN_COMMAND(SONDE_LUA_PROGRAM, script), expected);
  expect_same_result(RUN_SONDE("run", script), expected);
  expect_same_result(RUN_SONDE("run", "--coverage=out.info", script), expected);
}
