// Shared helpers for the compiler tests. Without LLVM, only the tree dump tests are built.
#ifndef SONDE_TESTS_COMPILER_SUPPORT_H
#define SONDE_TESTS_COMPILER_SUPPORT_H

#include "tests/support/support.h"

// Enters a temporary directory and creates two programs. In app.lua, `sum` and its loop become hot
// and inline `square`. many.lua has ten hot functions, f1 to f10, and no hot loop.
void create_test_programs(void);
#define APP_OUTPUT "171700\n"
#define MANY_FUNCTIONS_OUTPUT "done\n"

#define RUN_EAGER_MODE(...) RUN_SONDE("run", "--compiler=eager", __VA_ARGS__)

// RUN_APP_PROGRAM runs app.lua, and RUN_MANY_FUNCTIONS runs many.lua, in eager mode with the given
// options. Each macro asserts the program's output and exit status, and returns its standard error.
#define RUN_APP_PROGRAM(...) \
  assert_output_and_get_stderr(RUN_EAGER_MODE(__VA_ARGS__, "app.lua"), APP_OUTPUT)
#define RUN_MANY_FUNCTIONS(...) \
  assert_output_and_get_stderr(RUN_EAGER_MODE(__VA_ARGS__, "many.lua"), MANY_FUNCTIONS_OUTPUT)
const char *assert_output_and_get_stderr(process_result run, const char *expected_output);

size_t count_occurrences(const char *text, const char *substring);

#define assert_count(text, part, count)                                                         \
  cr_assert(count_occurrences(text, part) == (count), "expected %d of \"%s\" in \"%s\"", count, \
            part, text)

// glob_paths returns the sorted, nullptr-terminated matches of `pattern`. glob_single_path asserts
// that there is exactly one match.
const char *const *glob_paths(const char *pattern);
const char *glob_single_path(const char *pattern);

// The BGV and CFG parsers below fail the test on malformed input. Each returns an outline of the
// groups and graphs, such as "(group [graph] (nested [graph]))".
const char *read_bgv(const void *bytes, size_t size);
const char *read_bgv_file(const char *path);
const char *read_cfg_file(const char *path);

#endif
