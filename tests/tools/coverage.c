#include "tests/support/support.h"
#include <sonde/tiny.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(coverage, .init = enter_temp_directory, .fini = remove_temp_directory);

static const char sample[] = "# A comment.\n"
                             "function fee(weight) {\n"
                             "  if weight < 0 { return 0; }\n"
                             "  if weight % 10 == 0 {\n"
                             "    return weight\n"
                             "      * 2;\n"
                             "  }\n"
                             "\n"
                             "  return 1;\n"
                             "}\n"
                             "function refund() {\n"
                             "  return 0;\n"
                             "}\n"
                             "let i = 0;\n"
                             "while i < 200000 {\n"
                             "  fee(i); i = i + 1;\n"
                             "}\n";

static const char *format_lcov_record(const char *name, const char *body) {
  return format_string("TN:\nSF:%s/%s\n%send_of_record\n", get_temp_directory(), name, body);
}

static void assert_silent_success(process_result run) {
  assert_string_equal(run.err, "");
  cr_assert(run.status == 0, "status %d", run.status);
}

Test(coverage, reports_exact_counts_in_every_mode) {
  file_write("a.tiny", sample);
  FOR_EACH_MODE(mode) {
    file_write("out.info", "stale");
    assert_silent_success(RUN_SONDE("run", mode, "--coverage=out.info", "a.tiny"));
    assert_string_equal(
        file_read("out.info"),
        format_lcov_record("a.tiny",
                           "FN:3,(main):1\nFN:3,fee:2\nFN:12,refund:11\n"
                           "FNDA:1,(main):1\nFNDA:200000,fee:2\nFNDA:0,refund:11\n"
                           "FNF:3\nFNH:2\n"
                           "BRDA:3,0,0,0\nBRDA:3,0,1,200000\nBRDA:4,0,0,20000\nBRDA:4,0,1,180000\n"
                           "BRDA:15,0,0,200000\nBRDA:15,0,1,1\nBRF:6\nBRH:5\n"
                           "DA:3,200000\nDA:4,200000\nDA:5,20000\nDA:9,180000\nDA:12,0\n"
                           "DA:14,1\nDA:15,1\nDA:16,200000\n"
                           "LF:8\nLH:7\n"));
  }
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "a.tiny\nout.info\n");
}

Test(coverage, prints_summary_without_output_file) {
  file_write("a.tiny", sample);
  process_result run = RUN_SONDE("run", "--coverage", "a.tiny");
  assert_string_equal(run.out, "");
  assert_string_equal(run.err,
                      "          Statements              Branches             Functions  File\n"
                      "         8/10  80.0%            5/6  83.3%            2/3  66.6%  a.tiny\n");
}

Test(coverage, lcov_and_genhtml_parse_report) {
  file_write("a b.tiny", sample);
  assert_silent_success(RUN_SONDE("run", "--coverage=out.info", "a b.tiny"));
  process_result lcov =
      RUN_COMMAND("lcov", "--rc", "lcov_branch_coverage=1", "--summary", "out.info");
  assert_silent_success(lcov);
  assert_contains(lcov.out, "(7 of 8 lines)");
  assert_contains(lcov.out, "(2 of 3 functions)");
  assert_contains(lcov.out, "(5 of 6 branches)");
  assert_silent_success(
      RUN_COMMAND("genhtml", "--branch-coverage", "--output-directory", "html", "out.info"));
  assert_contains(file_read("html/index.html"), "87.5");
}

Test(coverage, writes_complete_report_after_exit_or_error) {
  file_write("exit.tiny", "print 1;\nexit 5;\nprint 2;");
  file_write("error.tiny", "print 1;\nprint 1 / 0;\nprint 2;");
  cr_assert(RUN_SONDE("run", "--coverage=exit.info", "exit.tiny").status == 5);
  cr_assert(RUN_SONDE("run", "--coverage=error.info", "error.tiny").status == 1);
  assert_contains(file_read("exit.info"), "DA:1,1\nDA:2,1\nDA:3,0\n");
  assert_contains(file_read("error.info"), "DA:1,1\nDA:2,1\nDA:3,0\n");
}

Test(coverage, expands_percent_p_to_process_id) {
  file_write("a.tiny", "print 1;");
  process_result run = RUN_SONDE("run", "--coverage=%p-%%p.info", "a.tiny");
  assert_contains(file_read(format_string("%d-%%p.info", run.pid)), "DA:1,1\n");
}

static void assert_output_path_rejected(const char *file, const char *message) {
  process_result run = RUN_SONDE("run", format_string("--coverage=%s", file), "a.tiny");
  assert_string_equal(run.err, format_string("sonde: %s\n", message));
  assert_string_equal(run.out, "");
  cr_assert(run.status == 2);
}

Test(coverage, rejects_unwritable_output_path_before_program_starts) {
  file_write("a.tiny", "print 1;");
  cr_assert(mkdir("directory.info", 0777) == 0);
  assert_output_path_rejected(
      "a.txt", "--coverage=a.txt: unknown format; the name must end in .info, .xml, .json, .html");
  assert_output_path_rejected("no/a.info", "cannot write no/a.info: No such file or directory");
  assert_output_path_rejected("a.tiny/a.info", "cannot write a.tiny/a.info: Not a directory");
  assert_output_path_rejected("directory.info", "cannot write directory.info: not a regular file");
}

Test(coverage, usage_error_preserves_existing_report) {
  file_write("out.info", "old");
  cr_assert(RUN_SONDE("run", "--coverage=out.info", "absent.tiny").status == 2);
  assert_string_equal(file_read("out.info"), "old");
}

Test(coverage, partial_write_preserves_existing_report_and_fails_run) {
  file_write("a.tiny", format_string("let x = 0;\n%s", repeat_string("x = 1;\n", 2000)));
  file_write("out.info", "old");
  process_result run = RUN_COMMAND(
      "sh", "-c",
      "trap '' XFSZ; ulimit -f 1; exec \"$0\" run --compiler=off --coverage=out.info a.tiny",
      SONDE_PROGRAM);
  assert_string_equal(run.err, format_string("sonde: cannot write %s/out.info: File too large\n",
                                             get_temp_directory()));
  cr_assert(run.status == 1);
  assert_string_equal(file_read("out.info"), "old");
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "a.tiny\nout.info\n");
}

Test(coverage, follows_symlink_in_output_path) {
  file_write("a.tiny", "print 1;");
  file_write("real", "old");
  cr_assert(symlink("real", "link.info") == 0);
  assert_silent_success(RUN_SONDE("run", "--coverage=link.info", "a.tiny"));
  assert_contains(file_read("real"), "DA:1,1\n");
}

Test(coverage, warns_and_replaces_report_when_no_file_matches) {
  file_write("a.tiny", "print 1;");
  file_write("out.info", "old");
  assert_string_equal(
      RUN_SONDE("run", "--coverage=out.info", "--coverage.include=*.c", "a.tiny").err,
      "sonde: coverage matched nothing: "
      "no loaded file matches --coverage.include and --coverage.exclude\n");
  assert_string_equal(file_read("out.info"), "");
  assert_string_equal(RUN_SONDE("run", "--coverage", "--language=tiny", "-e", "print 1;").err,
                      "sonde: coverage matched nothing: no code was loaded from a file\n");
}

Test(coverage, newline_in_path_cannot_inject_lcov_record) {
  file_write("a\nDA:9,9.tiny", "print 1;");
  assert_contains(RUN_SONDE("run", "--coverage", "a\nDA:9,9.tiny").err, "  a\\x0aDA:9,9.tiny\n");
  assert_contains(RUN_SONDE("run", "--coverage=out.info", "a\nDA:9,9.tiny").err,
                  "a\\x0aDA:9,9.tiny: the lcov format does not support a line break in a path\n");
  assert_string_equal(file_read("out.info"), "");
}

// Runs the file at `path` in a new context, so that its roots are unloaded on return.
static void run_file(const host *self, const char *path) {
  sonde_source *source;
  sonde_context *context;
  sonde_program *program;
  cr_assert(sonde_source_read(path, &source, nullptr) == SONDE_OK);
  cr_assert(sonde_context_new(self->engine, "tiny", &context, nullptr) == SONDE_OK);
  cr_assert(sonde_program_parse(context, source, &program, nullptr) == SONDE_OK);
  cr_assert(sonde_program_run(program, nullptr, nullptr, nullptr) == SONDE_OK);
  sonde_context_delete(context);
  sonde_source_release(source);
}

Test(coverage, accumulates_counts_when_file_is_reloaded) {
  file_write("a.tiny", "print 1;");
  cr_assert(symlink("a.tiny", "alias.tiny") == 0);
  host tiny = host_open(&sonde_tiny, SONDE_STRINGS("--coverage=out.info"));
  run_file(&tiny, "a.tiny");
  run_file(&tiny, "./alias.tiny");
  cr_assert(host_run(&tiny, "print \"from no file\";") == SONDE_OK);

  // The third program is still loaded when the report is written, and the working directory has
  // changed by then.
  sonde_source *source;
  sonde_program *program;
  cr_assert(sonde_source_read("a.tiny", &source, nullptr) == SONDE_OK);
  cr_assert(sonde_program_parse(tiny.context, source, &program, nullptr) == SONDE_OK);
  cr_assert(sonde_program_run(program, nullptr, nullptr, nullptr) == SONDE_OK);
  cr_assert(mkdir("elsewhere", 0777) == 0 && chdir("elsewhere") == 0);
  cr_assert(sonde_engine_finalize(tiny.engine, nullptr) == SONDE_OK);
  assert_string_equal(file_read("../out.info"),
                      format_lcov_record("a.tiny", "FN:1,(main):1\nFNDA:3,(main):1\nFNF:1\nFNH:1\n"
                                                   "DA:1,3\nLF:1\nLH:1\n"));
  sonde_source_release(source);
  host_close(&tiny);
}

static const char *get_summary_with_options(const char *const *options) {
  host tiny = host_open(&sonde_tiny, options);
  run_file(&tiny, "./src/b.tiny");
  run_file(&tiny, format_string("%s/src/a.tiny", get_temp_directory()));
  run_file(&tiny, "c.tiny");
  cr_assert(sonde_engine_finalize(tiny.engine, nullptr) == SONDE_OK);
  const char *summary = read_stream(tiny.err);
  host_close(&tiny);
  return summary;
}

Test(coverage, patterns_match_relative_and_absolute_paths) {
  cr_assert(mkdir("src", 0777) == 0);
  file_write("src/a.tiny", "print 1;");
  file_write("src/b.tiny", "if 1 < 0 { print 1; }");
  file_write("c.tiny", "print 1;");
  assert_string_equal(
      get_summary_with_options(SONDE_STRINGS("--coverage.include=src/*")),
      "          Statements              Branches             Functions  File\n"
      "          1/1 100.0%                     -            1/1 100.0%  src/a.tiny\n"
      "          1/2  50.0%            1/2  50.0%            1/1 100.0%  src/b.tiny\n"
      "          2/3  66.6%            1/2  50.0%            2/2 100.0%  (total)\n");

  const char *summary = get_summary_with_options(SONDE_STRINGS(
      "--coverage.include=./src/*", "--coverage.include=c.*", "--coverage.exclude=*/b.tiny"));
  assert_contains(summary, "src/a.tiny");
  assert_contains(summary, "c.tiny");
  assert_not_contains(summary, "b.tiny");
}

// A stub language that parses any source into three functions on one line. Two are anonymous, and
// the name of the third contains lcov delimiters.
static sonde_value execute_empty_body(sonde_node *, sonde_frame *) {
  return sonde_null();
}

static sonde_value parse_conflicting_names(sonde_frame *base, sonde_source *source) {
  static const sonde_kind kind = {"body", sizeof(sonde_node), execute_empty_body,
                                  .tags = SONDE_TAG_ROOT};
  const char *names[] = {nullptr, nullptr, "a,b\nDA:1,1"};
  for (uint32_t i = 0; i < 3; i++) {
    sonde_root *root = sonde_root_new(base, source);
    sonde_root_info info = {.name = names[i], .body = sonde_node_new(root, &kind, i, 1)};
    cr_assert(sonde_root_publish(root, &info) == SONDE_OK);
    sonde_root_unload(root);
  }
  return sonde_null();
}

static sonde_value run_stub_program(sonde_frame *, sonde_value function, const sonde_arguments *) {
  return function;
}

Test(coverage, lcov_function_names_are_unique_and_escaped) {
  sonde_language language = sonde_tiny;
  language.parse = parse_conflicting_names;
  language.run = run_stub_program;
  file_write("a.txt", "xyz");
  host self = host_open(&language, SONDE_STRINGS("--coverage=out.info"));
  run_file(&self, "a.txt");
  host_close(&self);
  assert_contains(file_read("out.info"),
                  "FN:1,(anonymous):1\nFN:1,(anonymous):1#2\nFN:1,a\\x2cb\\x0aDA:1\\x2c1:1#3\n");
}

Test(coverage, reports_every_function_of_large_program) {
  constexpr int FUNCTION_COUNT = 20000;
  FILE *file = fopen("a.tiny", "we");
  cr_assert(file);
  for (int i = 0; i < FUNCTION_COUNT; i++) {
    fprintf(file, "function f%d() { return 1; }\n", i);
    if (i % 2) fprintf(file, "f%d();\n", i);
  }
  cr_assert(fclose(file) == 0);
  assert_silent_success(RUN_SONDE("run", "--coverage=out.info", "a.tiny"));
  const char *report = file_read("out.info");
  cr_assert(strstr(report, "FNF:20001\nFNH:10001\n") && strstr(report, "LF:30000\nLH:20000\n"));
}
