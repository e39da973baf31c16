// End-to-end tests of the `sonde` executable.
#include "tests/support/support.h"
#include <stdlib.h>

TestSuite(command_line, .init = enter_temp_directory, .fini = remove_temp_directory);

static void assert_process_result(process_result run, int status, const char *out,
                                  const char *err) {
  assert_string_equal(run.err, err);
  assert_string_equal(run.out, out);
  cr_assert(run.status == status, "exit status is %d, expected %d", run.status, status);
}

Test(command_line, selects_language_by_extension_unless_option_overrides) {
  file_write("a.tiny", "print 1 + 1;");
  file_write("a.lua", "print 2 + 2;");
  assert_process_result(RUN_SONDE("run", "a.tiny"), 0, "2\n", "");
  assert_process_result(RUN_SONDE("run", "--language=tiny", "a.lua"), 0, "4\n", "");
}

Test(command_line, reads_program_from_stdin_when_file_is_dash) {
  const char *const *command = SONDE_STRINGS(SONDE_PROGRAM, "run", "--language=tiny", "-");
  assert_process_result(process_run(command, "print 7;"), 0, "7\n", "");
  assert_process_result(process_run(command, "\nprint;"), 1, "",
                        "sonde: stdin:2: expected an expression before ';'\n");
}

Test(command_line, runs_snippets_in_order_before_file) {
  file_write("a.tiny", "print 3;");
  assert_process_result(RUN_SONDE("run", "-e", "print 1;", "-eprint 2;", "a.tiny"), 0, "1\n2\n3\n",
                        "");
  assert_process_result(RUN_SONDE("run", "--language=tiny", "-e", "print 1;"), 0, "1\n", "");
  assert_process_result(RUN_SONDE("run", "-e", "print 1 / 0;", "a.tiny"), 1, "",
                        "sonde: (command line):1: division by zero\n");
  assert_process_result(RUN_SONDE("run", "-e", "exit 0;", "a.tiny"), 0, "", "");
}

Test(command_line, stops_parsing_options_at_file_or_double_dash) {
  file_write("-a.tiny", "print 1;");
  assert_process_result(RUN_SONDE("run", "./-a.tiny", "--help", "--nonsense", "-e"), 0, "1\n", "");
  assert_process_result(RUN_SONDE("run", "--", "-a.tiny"), 0, "1\n", "");
}

Test(command_line, propagates_guest_exit_status) {
  file_write("a.tiny", "print 1; exit 42; print 2;");
  assert_process_result(RUN_SONDE("run", "a.tiny"), 42, "1\n", "");
}

Test(command_line, guest_error_prints_one_message_and_exits_with_1) {
  file_write("syntax.tiny", "print 1;\nprint (;");
  file_write("error.tiny", "print 1;\nprint 1 / 0;");
  file_write("endless.tiny", "function f() {\n  f();\n}\nf();");
  FOR_EACH_MODE(mode) {
    assert_process_result(RUN_SONDE("run", mode, "syntax.tiny"), 1, "",
                          "sonde: syntax.tiny:2: expected an expression before ';'\n");
    assert_process_result(RUN_SONDE("run", mode, "error.tiny"), 1, "1\n",
                          "sonde: error.tiny:2: division by zero\n");
    assert_process_result(RUN_SONDE("run", mode, "endless.tiny"), 1, "",
                          "sonde: endless.tiny:2: stack overflow\n");
  }
}

Test(command_line, flushes_stdout_before_error_message) {
  file_write("a.tiny", "print 1; print 1 / 0;");
  assert_process_result(RUN_COMMAND("sh", "-c", "\"$0\" run a.tiny 2>&1", SONDE_PROGRAM), 1,
                        "1\nsonde: a.tiny:1: division by zero\n", "");
}

Test(command_line, fails_when_stdout_write_fails) {
  file_write("a.tiny", "print 1;");
  assert_process_result(RUN_COMMAND("sh", "-c", "\"$0\" run a.tiny >/dev/full", SONDE_PROGRAM), 1,
                        "", "sonde: cannot write to stdout: No space left on device\n");
}

Test(command_line, run_may_be_omitted_before_code_option_or_path) {
  file_write("main.lua", "print(value, ...)");
  assert_process_result(RUN_SONDE("-e", "value = 1", "main.lua", "two"), 0, "1\ttwo\n", "");
  assert_process_result(RUN_SONDE("./main.lua", "two"), 0, "nil\ttwo\n", "");
}

static void assert_usage_error(process_result run, const char *message) {
  assert_process_result(run, 2, "", format_string("sonde: %s\n", message));
}

Test(command_line, usage_error_prints_one_message_and_exits_with_2) {
  file_write("a.tiny", "print 1;");
  assert_usage_error(RUN_COMMAND(SONDE_PROGRAM), "no command; see sonde --help");
  assert_usage_error(RUN_SONDE("a.tiny"),
                     "unknown command 'a.tiny'; try sonde run [OPTION...] FILE");
  assert_usage_error(RUN_SONDE("run"), "missing program; expected FILE, - or -e CODE");
  assert_usage_error(RUN_SONDE("run", "-e"), "-e requires a value");
  assert_usage_error(RUN_SONDE("run", "-x", "a.tiny"), "unknown option -x");
  assert_usage_error(RUN_SONDE("run", "--help=me"), "--help=me: the option does not take a value");
  assert_usage_error(RUN_SONDE("run", "--covrage", "a.tiny"),
                     "unknown option --covrage; did you mean --coverage?");
  assert_usage_error(RUN_SONDE("run", "--compiler=fast", "a.tiny"),
                     "--compiler takes on|off|eager, not 'fast'");
  assert_usage_error(RUN_SONDE("run", "--language=cobol", "a.tiny"),
                     "unknown language 'cobol'; see sonde --help");
  assert_usage_error(RUN_SONDE("run", "-e", "print 1;", "b.tiny"),
                     "cannot open b.tiny: No such file or directory");
  assert_usage_error(RUN_SONDE("run", "."), "cannot read .: Is a directory");
}

Test(command_line, reads_options_from_environment) {
  file_write("a.tiny", "print 1;");
  setenv("SONDE_OPTIONS", "--coverage", 1);
  assert_contains(RUN_SONDE("run", "a.tiny").err, "1/1 100.0%  a.tiny\n");
}

Test(command_line, help_lists_engine_and_tool_options) {
  process_result help = RUN_SONDE("--help");
  assert_contains(help.out, "--coverage[=FILE]");
  assert_contains(help.out, "--compiler.threshold=N");
  assert_contains(help.out, "tiny (.tiny");
  assert_process_result(RUN_SONDE("run", "--help"), 0, help.out, "");
}

Test(command_line, version_prints_program_name) {
  process_result version = RUN_SONDE("--version");
  cr_assert(strncmp(version.out, "sonde ", 6) == 0);
  assert_process_result(RUN_SONDE("run", "--version"), 0, version.out, "");
}
