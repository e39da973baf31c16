#include "tests/support/support.h"
#include "tests/support/toy/toy.h"
#include <sonde/conformance.h>
#include <sonde/lua.h>
#include <sonde/tiny.h>

TestSuite(conformance, .init = enter_temp_directory, .fini = remove_temp_directory);

static sonde_conformance result;

static const char *check_sample(const sonde_language *language, const char *text) {
  file_write("sample", text);
  FILE *out = tmpfile();
  cr_assert(out && sonde_check_language(language, SONDE_STRINGS("sample"), out, &result, nullptr) ==
                       SONDE_OK);
  const char *report = read_stream(out);
  (void)fclose(out);
  return report;
}

// Returns `result.gaps`, minus the two compiler gaps that a build without LLVM reports.
static size_t count_non_compiler_gaps(const sonde_language *language) {
  return result.gaps - (language->module->size > 0 ? 0 : 2);
}

Test(conformance, lua_has_no_faults_or_gaps) {
  const char *report =
      check_sample(&sonde_lua, "local function f(n) if n > 2 then return {n} end end\n"
                               "for i = 1, 9 do print(f(i) and 'yes') end error('end')");
  cr_assert(result.faults == 0 && count_non_compiler_gaps(&sonde_lua) == 0, "%s", report);
  assert_contains(report, "coverage: ok\nprofile and trace: ok\nallocations: ok\nlimits: ok\n");
}

Test(conformance, gap_diagnostic_names_missing_callback) {
  sonde_language language = sonde_tiny;
  language.visit_variables = nullptr;
  const char *report = check_sample(&language, "print 1;");
  cr_assert(result.faults == 0, "%s", report);
  assert_contains(report, "debugger and scripts: no variable was listed: set visit_variables\n");
  assert_contains(report, "coverage: branches are not counted: call sonde_branch");
  assert_contains(report, "compiler: nothing was compiled");
}

static sonde_value write_output_if_instrumented(sonde_node *, sonde_frame *frame) {
  if (sonde_calls_watched(frame)) sonde_write(frame, SONDE_STDOUT, "watched", 7);
  return sonde_null();
}

Test(conformance, reports_fault_when_tool_changes_output) {
  toy.hook = write_output_if_instrumented;
  const char *report = check_sample(&toy_language, "r(h1)");
  cr_assert(result.faults == 1);
  assert_contains(report, "fault: sample, with --compiler=off and --trace: the output differs");
}

static void truncate_root_section(sonde_root *, sonde_root_info *info) {
  info->body->length = 2;
}

Test(conformance, reports_verifier_diagnostic_as_fault) {
  toy.before_publishing = truncate_root_section;
  const char *report = check_sample(&toy_language, "r(s1)");
  cr_assert(result.faults == 1);
  assert_contains(report, "fault: sample, with --compiler=off: sonde: verify: toy's");
}

Test(conformance, returns_io_error_for_missing_sample) {
  sonde_error error = {};
  cr_assert(sonde_check_language(&sonde_tiny, SONDE_STRINGS("missing"), stdout, &result, &error) ==
            SONDE_IO_ERROR);
  assert_contains(sonde_error_message(&error), "missing");
  sonde_error_clear(&error);
}

Test(conformance, returns_syntax_error_for_invalid_sample) {
  sonde_error error = {};
  file_write("sample", "print (1");
  cr_assert(sonde_check_language(&sonde_tiny, SONDE_STRINGS("sample"), stdout, &result, &error) ==
            SONDE_SYNTAX_ERROR);
  assert_contains(sonde_error_message(&error), "syntax error in sample: sample:1");
  sonde_error_clear(&error);
}

Test(conformance, attributes_gap_to_samples_when_callback_exists) {
  assert_contains(check_sample(&sonde_tiny, "print 1;"),
                  "a sample must run a statement with a local variable in scope");
}
