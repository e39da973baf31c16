// Runs the scripted host, whose commands are listed in scripted_host/commands.c.
#ifndef SONDE_TESTS_HOSTS_LIBRARY_SUPPORT_H
#define SONDE_TESTS_HOSTS_LIBRARY_SUPPORT_H

#include "tests/tools/process_support.h"

#define REPLACEMENT_LIBRARY SONDE_REPLACEMENT_DIRECTORY "/liblua5.4.so.0"

// The `.init` function of a suite. Writes a main.lua that has one statement.
static inline void set_up_library_test(void) {
  set_up_process_test();
  // The process engine is never deleted, so its compiler thread is never joined.
  setenv("TSAN_OPTIONS", "report_thread_leaks=0", 1);
  file_write("main.lua", "local value = 1\n");
}

// Makes the hosts that this process starts use Sonde's library, with `options`.
static inline void select_replacement(const char *options) {
  setenv("LD_LIBRARY_PATH", SONDE_REPLACEMENT_DIRECTORY, 1);
  setenv("SONDE_OPTIONS", options, 1);
}

// Runs `program` with the space-separated `commands`.
static inline process_result run_host_program(const char *program, const char *commands) {
  return RUN_COMMAND("sh", "-c", "exec \"$0\" $1", program, commands);
}

static inline process_result run_with_stock(const char *program, const char *commands) {
  unsetenv("LD_LIBRARY_PATH");
  return run_host_program(program, commands);
}

static inline process_result run_with_replacement(const char *program, const char *options,
                                                  const char *commands) {
  select_replacement(options);
  return run_host_program(program, commands);
}

// Asserts that `program` has the output and exit status that it has with stock Lua.
static inline void assert_host_matches_stock(const char *program, const char *options,
                                             const char *commands) {
  process_result expected = run_with_stock(program, commands);
  process_result result = run_with_replacement(program, options, commands);
  cr_assert_neq(expected.status, 99, "%s: %s", commands, expected.err);
  cr_assert_eq(result.status, expected.status, "%s: status %d, expected %d; %s", commands,
               result.status, expected.status, result.err);
  assert_string_equal(result.out, expected.out);
  assert_string_equal(result.err, expected.err);
}

#endif
