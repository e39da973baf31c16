// Tests of coverage's XML, HTML and JSON formats, its options, its recorder service and merging.
#include "tests/tools/support.h"
#include <sys/stat.h>
#include <unistd.h>

TestSuite(coverage_reports, .init = enter_temp_directory, .fini = remove_temp_directory);

static const char sample[] = "local n = tonumber(...)\n"
                             "for i = 1, n do\n"
                             "  if i > 100 then print('big') end\n"
                             "end\n"
                             "local function unused()\n"
                             "  return '<b>&\xff\x01'\n"
                             "end\n";

Test(coverage_reports, xmllint_and_diff_cover_parse_cobertura) {
  assert_success(RUN_COMMAND("git", "init", "-q", "-b", "base"));
  assert_success(RUN_COMMAND("git", "-c", "user.name=a", "-c", "user.email=a@example.org", "commit",
                             "-q", "--allow-empty", "-m", "base"));
  file_write("a&b.lua", sample);
  assert_success(RUN_COMMAND("git", "add", "."));
  assert_success(RUN_SONDE("run", "--coverage=out.xml", "a&b.lua", "3"));
  const char *query =
      "concat(/coverage/@lines-valid, ' ', //line[@number=3]/@condition-coverage, ' ', "
      "//method[@name='unused']//@hits, ' ', //class/@filename, ' ', "
      "count(//method[not(@complexity)]))";
  assert_string_equal(assert_success(RUN_COMMAND("xmllint", "--xpath", query, "out.xml")).out,
                      "5 50% (1/2) 0 a&b.lua 0\n");
  assert_contains(
      assert_success(RUN_COMMAND("diff-cover", "out.xml", "--compare-branch", "base")).out,
      "a&b.lua (80.0%): Missing lines 6");
}

Test(coverage_reports, html_marks_unexecuted_ranges_and_escapes_source) {
  file_write("<a>.lua", sample);
  assert_success(RUN_SONDE("run", "--coverage=out.html", "<a>.lua", "3"));
  const char *page = file_read("out.html");
  assert_contains(page, "if i &#62; 100 then <mark>print(&#39;big&#39;)</mark> end\n");
  assert_contains(page, "<mark>return &#39;&#60;b&#62;&#38;?"
                        "?&#39;</mark>\n");
  assert_contains(page, "<a href=\"#file1\">&#60;a&#62;.lua</a>");
  assert_not_contains(page, "http:");
  assert_not_contains(page, "https:");
}

Test(coverage_reports, html_displays_table_or_selected_file_in_browser) {
  file_write("a.lua", sample);
  assert_success(RUN_SONDE("run", "--coverage=out.html", "a.lua", "3"));
  assert_string_equal(evaluate_script_in_browser(
                          "out.html",
                          "const shown = name => document.querySelector(name).offsetHeight > 0;"
                          "const before = [shown('table'), shown('section')];"
                          "location.hash = '#file1';"
                          "return [before, shown('table'), shown('mark'),"
                          "        document.querySelectorAll('section b').length].join();"),
                      "true,false,false,true,0");
}

Test(coverage_reports, boolean_mode_matches_count_mode) {
  file_write("a.lua", sample);
  FOR_EACH_MODE(mode) {
    const char *counted =
        assert_success(RUN_SONDE("run", mode, "--coverage", "a.lua", "100000")).err;
    assert_string_equal(
        assert_success(RUN_SONDE("run", mode, "--coverage.counts=false", "a.lua", "100000")).err,
        counted);
    assert_success(
        RUN_SONDE("run", mode, "--coverage=out.info", "--coverage.counts=false", "a.lua", "99"));
    assert_contains(file_read("out.info"), "BRDA:3,0,0,0\nBRDA:3,0,1,1\n");
    assert_contains(file_read("out.info"), "DA:3,1\nDA:5,1\nDA:6,0\n");
  }
}

Test(coverage_reports, function_spanning_file_is_separate_from_top_level) {
  file_write("a.lua", "function f() return 1 end");
  assert_success(RUN_SONDE("run", "--coverage=out.json", "a.lua"));
  assert_success(RUN_SONDE("merge", "-o", "out.info", "out.json", "out.json"));
  assert_contains(file_read("out.info"), "FNDA:2,(main):1\nFNDA:0,f:1#2\n");
}

Test(coverage_reports, includes_directory_recursively_without_applying_limits) {
  cr_assert(mkdir("src", 0777) == 0);
  file_write("a.lua", "local a = 1");
  file_write("src/idle.lua", repeat_string("x = 1\n", 20000));
  for (const char *const *option =
           SONDE_STRINGS("--coverage.include=src", "--coverage.include=src/");
       *option; option++) {
    assert_contains(assert_success(RUN_SONDE("run", *option, "--limit.memory=200K",
                                             "--limit.steps=100", "a.lua"))
                        .err,
                    " 0/20000 ");
  }
}

Test(coverage_reports, reports_zero_counts_for_unexecuted_included_files) {
  cr_assert(mkdir("src", 0777) == 0 && mkdir("src/deep", 0777) == 0);
  file_write("src/main.lua", "local a = 1");
  file_write("src/deep/idle.lua", "print('ran')");
  file_write("src/other.tiny", "print 1;");
  file_write("src/broken.lua", "local = 1");
  file_write("src/skipped.lua", "local a = 1");
  file_write("src/notes.txt", "words");
  for (const char *const *counts =
           SONDE_STRINGS("--coverage.counts=true", "--coverage.counts=false");
       *counts; counts++) {
    process_result result =
        assert_success(RUN_SONDE("run", *counts, "--coverage.include=src/*",
                                 "--coverage.exclude=*/skipped.lua", "src/main.lua"));
    assert_string_equal(result.out, "");
    assert_contains(result.err, "0/1   0.0%  src/deep/idle.lua\n");
    assert_contains(result.err, "0/1   0.0%  src/other.tiny\n");
    assert_contains(result.err, "1/3  33.3%  (total)\n");
    assert_contains(result.err, "coverage skips src/broken.lua, which was never loaded: ");
    assert_not_contains(result.err, "skipped");
  }
}

Test(coverage_reports, exclusion_markers_remove_items_from_hits_and_totals) {
  file_write("a.lua", "local a = 1\n"
                      "-- luacov: disable\n"
                      "local function unused() if a then return 1 end end\n"
                      "local b = 2 -- luacov: enable\n"
                      "local c = 3\r\n"
                      "-- luacov: enable\r\n"
                      "local d = 4 --luacov:disable\n"
                      "local e = 5\n"
                      "local f = 6 -- LCOV_EXCL_LINE\n"
                      "-- LCOV_EXCL_START\n"
                      "local g = 7\n"
                      "-- LCOV_EXCL_STOP\n"
                      "local h = 8");
  assert_success(RUN_SONDE("run", "--coverage=out.info", "a.lua"));
  assert_contains(file_read("out.info"), "FNF:1\nFNH:1\nDA:1,1\nDA:4,1\nDA:8,1\nDA:13,1\nLF:4\n");
}

Test(coverage_reports, fail_under_fails_run_and_writes_report) {
  file_write("a.tiny", "if 0 { print 1; }");
  assert_success(RUN_SONDE("run", "--coverage.fail-under=50", "a.tiny"));
  process_result result =
      RUN_SONDE("run", "--coverage=out.info", "--coverage.fail-under=51", "a.tiny");
  assert_string_equal(result.err,
                      "sonde: statement coverage is below 51%: 1 of 2 statements ran\n");
  cr_assert_eq(result.status, 1);
  assert_contains(file_read("out.info"), "DA:1,1");
  cr_assert_eq(RUN_SONDE("run", "--coverage.fail-under=101", "a.tiny").status, 2);
}

Test(coverage_reports, recorder_service_counts_between_start_and_stop) {
  file_write("a.tiny", "print 1;");
  FOR_EACH_MODE(mode) {
    fixture_compiler_option = mode;
    fixture_open(&sonde_tiny, nullptr);
    sonde_source *source;
    assert_ok(sonde_source_read("a.tiny", &source, nullptr));
    sonde_program *program = load_source(source);
    sonde_source_release(source);
    warm_up_program(program);

    sonde_recorder *coverage = find_recorder("coverage");
    warm_up_program(program);
    assert_contains(get_report(coverage, ".info"), "DA:1,6\n");
    assert_ok(coverage->stop(coverage, nullptr));
    warm_up_program(program);
    assert_ok(coverage->start(coverage, nullptr));
    assert_ok(run_program(program));
    assert_contains(get_report(coverage, ".info"), "DA:1,7\n");
    assert_ok(coverage->reset(coverage, nullptr));
    assert_contains(get_report(coverage, ""), "0/1   0.0%  a.tiny");
    cr_assert_eq(coverage->write(coverage, ".txt", fixture.out, nullptr), SONDE_BAD_ARGUMENT);
    fixture_close();
  }
}

Test(coverage_reports, merge_sums_reports_from_different_directories) {
  cr_assert(mkdir("other", 0777) == 0);
  file_write("a.lua", sample);
  file_write("other/a.lua", sample);
  assert_success(RUN_SONDE("run", "--coverage=one.json", "a.lua", "3"));
  assert_success(RUN_SONDE("run", "--coverage=direct.html", "a.lua", "3"));
  cr_assert(chdir("other") == 0);
  assert_success(RUN_SONDE("run", "--coverage=../two.json", "a.lua", "102"));
  cr_assert(chdir("..") == 0);

  assert_success(RUN_SONDE("merge", "-o", "both.json", "one.json", "two.json"));
  assert_success(RUN_SONDE("merge", "both.json", "one.json", "-o", "all.info"));
  assert_contains(file_read("all.info"), format_string("SF:%s/a.lua\n", get_temp_directory()));
  assert_contains(file_read("all.info"), "BRDA:3,0,0,2\nBRDA:3,0,1,106\n");
  assert_contains(file_read("all.info"), "DA:1,3\nDA:2,3\nDA:3,108\nDA:5,3\nDA:6,0\n");
  assert_contains(assert_success(RUN_SONDE("merge", "both.json")).out, "5/6  83.3%");
  assert_success(RUN_SONDE("merge", "-o", "merged.html", "one.json"));
  assert_string_equal(file_read("merged.html"), file_read("direct.html"));
}

static void assert_merge_rejected(const char *input, const char *message) {
  process_result result = RUN_SONDE("merge", "-o", "out.info", "one.json", input);
  assert_contains(result.err, message);
  cr_assert(result.status == 2 && access("out.info", F_OK) != 0);
}

Test(coverage_reports, merge_rejects_invalid_or_incompatible_reports) {
  file_write("a.lua", "local a = '\xfe'");
  assert_success(RUN_SONDE("run", "--coverage=one.json", "a.lua"));
  assert_success(RUN_SONDE("run", "--coverage=hits.json", "--coverage.counts=false", "a.lua"));
  file_write("a.lua", "local a = '\xff'");
  assert_success(RUN_SONDE("run", "--coverage=two.json", "a.lua"));
  file_write("new.json", "{\"format\": \"sonde-coverage\", \"version\": 2}");
  file_write("cut.json", format_string("%.60s", file_read("one.json")));
  file_write("odd.json",
             "{\"format\": \"sonde-coverage\", \"version\": 1, \"counts\": true, \"files\": "
             "[{\"path\": \"b\", \"digest\": \"0\", \"text\": \"\", \"statements\": [[1, -1]]}]}");
  assert_merge_rejected(
      "two.json",
      "cannot merge two.json: the text of a.lua differs from that in an earlier report");
  assert_merge_rejected(
      "hits.json",
      "the report has --coverage.counts=false, but earlier reports have --coverage.counts=true");
  assert_merge_rejected("new.json", "unsupported format version 2; expected version 1");
  assert_merge_rejected("cut.json", "cannot merge cut.json: invalid JSON at line 1, column 60: ");
  assert_merge_rejected("odd.json", "files[0].statements[0][1]: expected an integer from 0 to ");
  file_write("odd.json", "{\"version\": 1}");
  assert_merge_rejected("odd.json",
                        "cannot merge odd.json: format: expected a string, got no value");
  file_write("odd.json", "{\"format\": \"sonde-profile\", \"version\": 1, \"sources\": [], "
                         "\"functions\": [{\"name\": \"f\"}], \"nodes\": [[0, 1, 0, 0, 0]]}");
  assert_contains(RUN_SONDE("merge", "odd.json").err,
                  "nodes[0][1]: expected an integer from 0 to 0");
  assert_merge_rejected("absent.json", "cannot open absent.json");
  cr_assert_eq(RUN_SONDE("merge").status, 2);
  assert_contains(RUN_SONDE("merge", "-o", "out.txt", "one.json").err, "unknown format");
}

Test(coverage_reports, counts_finalizer_that_runs_inside_debug_hook) {
  file_write("a.lua", "object = setmetatable({}, {__gc = function()\n"
                      "  print('finalized')\n"
                      "end})\n"
                      "debug.sethook(function()\n"
                      "  debug.sethook() object = nil collectgarbage() print('collected')\n"
                      "end, 'l')\n"
                      "local _ = 1\n");
  assert_string_equal(
      assert_success(RUN_SONDE("run", "--coverage=out.info", "--instrument.verify", "a.lua")).out,
      "finalized\ncollected\n");
  assert_contains(file_read("out.info"), "DA:2,1\n");
}
