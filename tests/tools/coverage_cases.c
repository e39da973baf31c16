// The programs in cases/ declare their expected counts in annotations. `@ hits=N` is the execution
// count of the statement that starts on that line, and `@ none` marks a line that must be absent
// from the report.
#include "tests/support/support.h"
#include <stdlib.h>

TestSuite(coverage_cases, .init = enter_temp_directory, .fini = remove_temp_directory);

// Checks the annotation on `line` against `report`. Returns false if there is no annotation.
static bool check_line(const char *line, int number, const char *report) {
  const char *hits = strstr(line, "@ hits=");
  if (hits) {
    long count = strtol(hits + strlen("@ hits="), nullptr, 10);
    assert_contains(report, format_string("\nDA:%d,%ld\n", number, count));
    return true;
  }
  if (!strstr(line, "@ none")) return false;
  assert_not_contains(report, format_string("\nDA:%d,", number));
  return true;
}

// Checks the annotations of the file `name` in cases/. Returns the lcov report, which must be
// identical in every compiler mode.
static const char *check_case(const char *name) {
  const char *path = format_string("%s/tests/tools/cases/%s", SONDE_SOURCE_DIR, name);
  const char *report = "";
  FOR_EACH_MODE(mode) {
    process_result run = RUN_SONDE("run", mode, "--coverage=out.info", path);
    cr_assert(run.status == 0, "%s: %s", mode, run.err);
    if (*report) assert_string_equal(file_read("out.info"), report);
    report = file_read("out.info");
  }

  int annotation_count = 0;
  const char *text = file_read(path);
  for (int number = 1; *text; number++) {
    int length = (int)strcspn(text, "\n");
    annotation_count += check_line(format_string("%.*s", length, text), number, report);
    text += length + (text[length] == '\n');
  }
  cr_assert(annotation_count > 0);
  return report;
}

Test(coverage_cases, tiny_statements_count_on_their_first_line) {
  check_case("cov_layout.tiny");
}

Test(coverage_cases, lua_continuation_lines_are_not_reported) {
  const char *report = check_case("cov_multiline.lua");
  assert_contains(report, "\nFNDA:1,(main):1\nFNDA:3,label:3\nFNF:");
  assert_not_contains(strstr(report, "\nDA:"), ",0\n");
}

Test(coverage_cases, lua_uncalled_functions_have_zero_count) {
  assert_contains(check_case("cov_branches.lua"),
                  "\nFNDA:1,(main):1\nFNDA:4,fee:4\nFNDA:0,refund:14\nFNDA:0,(anonymous):17\nFNF:");
}

Test(coverage_cases, lua_partially_covered_branches_are_reported) {
  assert_contains(check_case("cov_branches.lua"),
                  "\nBRDA:5,0,0,4\nBRDA:5,0,1,0\nBRDA:6,0,0,0\nBRDA:6,0,1,4\n");
}

Test(coverage_cases, lua_coroutine_resume_does_not_recount_statements) {
  assert_contains(check_case("cov_coroutines.lua"),
                  "\nFNDA:1,(main):1\nFNDA:1,feed:2\nFNDA:1,(anonymous):9\n"
                  "FNDA:0,(anonymous):18\nFNF:");
}

Test(coverage_cases, lua_hot_code_and_loaded_files_are_counted_exactly) {
  file_write("lib.lua", "return function(n)\n"
                        "  if n % 4 == 0 then\n"
                        "    return n\n"
                        "  end\n"
                        "  return 0\n"
                        "end\n");
  file_write("main.lua", "local f = require 'lib'\n"
                         "for i = 1, 200000 do f(i) end\n"
                         "dofile('lib.lua')(4)\n"
                         "collectgarbage()\n");
  FOR_EACH_MODE(mode) {
    cr_assert(RUN_SONDE("run", mode, "--coverage=out.info", "main.lua").status == 0);
    assert_contains(file_read("out.info"), "DA:1,2\nDA:2,200001\nDA:3,50001\nDA:5,150000\n");
  }
}
