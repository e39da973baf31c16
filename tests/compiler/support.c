#include "tests/compiler/support.h"
#include <glob.h>

void create_test_programs(void) {
  enter_temp_directory();
  file_write("app.lua", "local function square(x) return x * x end\n"
                        "local function sum(n)\n"
                        "  local total = 0\n"
                        "  for i = 1, n do if i % 2 == 0 then total = total + square(i) end end\n"
                        "  return total\n"
                        "end\n"
                        "sum(10) sum(10) sum(10) sum(10)\n"
                        "print(sum(100))\n");
  const char *text = "";
  for (int i = 1; i <= 10; i++) {
    text = format_string("%slocal function f%d(x) return x + %d end %s\n", text, i, i,
                         repeat_string(format_string("f%d(1) ", i), 5));
  }
  file_write("many.lua", format_string("%sprint('done')", text));
}

const char *assert_output_and_get_stderr(process_result run, const char *expected_output) {
  cr_assert(run.status == 0, "status %d: %s", run.status, run.err);
  assert_string_equal(run.out, expected_output);
  return run.err;
}

size_t count_occurrences(const char *text, const char *substring) {
  size_t count = 0;
  for (const char *match = strstr(text, substring); match; match = strstr(match + 1, substring))
    count++;
  return count;
}

const char *const *glob_paths(const char *pattern) {
  constexpr size_t MAX_CALLS = 64;
  static glob_t results[MAX_CALLS];
  static size_t call_count;
  static const char *const no_paths[] = {nullptr};
  cr_assert(call_count < MAX_CALLS);
  glob_t *next = &results[call_count++];
  return glob(pattern, 0, nullptr, next) == 0 ? (const char *const *)next->gl_pathv : no_paths;
}

const char *glob_single_path(const char *pattern) {
  const char *const *paths = glob_paths(pattern);
  cr_assert(paths[0] && !paths[1], "expected exactly one path matching %s", pattern);
  return paths[0];
}
