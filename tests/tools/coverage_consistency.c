// Tests that a tracefile describes the files on disk, and follows the rules that genhtml 2.5
// enforces.
#include "tests/tools/support.h"
#include <stdlib.h>

TestSuite(coverage_consistency, .init = enter_temp_directory, .fini = remove_temp_directory);

static constexpr long MAX_LINE_COUNT = 100;

typedef struct line_record {
  bool has_count, is_executed, has_function, has_branch, has_taken_branch;
} line_record;

static long count_lines(const char *text) {
  long count = 0;
  for (; *text; text++) count += *text == '\n' || !text[1];
  return count;
}

static void check_lines(const char *path, const line_record *lines) {
  long line_count = count_lines(file_read(path));
  for (long number = 0; number < MAX_LINE_COUNT; number++) {
    line_record line = lines[number];
    cr_assert(line.has_count || !(line.has_function || line.has_branch),
              "%s:%ld has an FN or BRDA record but no DA record", path, number);
    cr_assert(!line.has_branch || line.is_executed == line.has_taken_branch,
              "%s:%ld: the DA and BRDA records disagree on whether it ran", path, number);
    cr_assert(!line.has_count || (number >= 1 && number <= line_count), "%s has no line %ld", path,
              number);
  }
}

static bool has_prefix(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void add_record(line_record *lines, const char *record) {
  long number = strtol(strchr(record, ':') + 1, nullptr, 10);
  cr_assert(number >= 0 && number < MAX_LINE_COUNT);
  line_record *line = &lines[number];
  bool is_nonzero = strtol(strrchr(record, ',') + 1, nullptr, 10) > 0;
  if (has_prefix(record, "FN:")) {
    line->has_function = true;
  } else if (has_prefix(record, "BRDA:")) {
    line->has_branch = true;
    line->has_taken_branch |= is_nonzero;
  } else {
    cr_assert(!line->has_count, "duplicate record %s", record);
    line->has_count = true;
    line->is_executed = is_nonzero;
  }
}

// Returns the tracefile `name`, after checking its consistency.
static const char *read_tracefile(const char *name) {
  line_record lines[MAX_LINE_COUNT] = {};
  const char *report = file_read(name), *path = nullptr;
  for (const char *text = report; *text; text = strchr(text, '\n') + 1) {
    const char *record = format_string("%.*s", (int)strcspn(text, "\n"), text);
    if (has_prefix(record, "SF:")) path = record + strlen("SF:");
    if (has_prefix(record, "FN:") || has_prefix(record, "BRDA:") || has_prefix(record, "DA:"))
      add_record(lines, record);
    if (strcmp(record, "end_of_record") != 0) continue;
    check_lines(path, lines);
    memset(lines, 0, sizeof lines);
  }
  return report;
}

// Writes `text` to the file `name`, runs the file with coverage, and returns the lcov tracefile.
// Asserts that the tracefile is identical in every compiler mode and after conversion from JSON.
static const char *measure_coverage(const char *name, const char *text) {
  file_write(name, text);
  assert_success(RUN_SONDE("run", "--coverage=out.info", "--coverage.counts=false", name));
  read_tracefile("out.info");
  assert_success(RUN_SONDE("run", "--coverage=out.json", name));
  assert_success(RUN_SONDE("merge", "-o", "merged.info", "out.json"));
  const char *report = read_tracefile("merged.info");
  FOR_EACH_MODE(mode) {
    assert_success(RUN_SONDE("run", mode, "--coverage=out.info", name));
    assert_string_equal(file_read("out.info"), report);
  }
  return report;
}

Test(coverage_consistency, every_function_is_on_a_reported_line) {
  const char *report = measure_coverage("a.lua", "-- A comment.\n"
                                                 "local handlers = {\n"
                                                 "  on_start = function()\n"
                                                 "    return 1\n"
                                                 "  end,\n"
                                                 "  on_stop = function() end,\n"
                                                 "}\n"
                                                 "handlers.on_start() handlers.on_start()\n");
  assert_contains(report, "\nFN:2,(main):1\nFN:4,on_start:3\nFN:6,on_stop:6\n");
  assert_contains(report, "\nDA:2,1\nDA:4,2\nDA:6,0\nDA:8,1\nLF:4\n");
  assert_contains(measure_coverage("b.lua", "-- A comment.\n"), "\nFN:1,(main):1\n");
}

Test(coverage_consistency, line_and_branch_counts_agree) {
  const char *report = measure_coverage("a.lua", "local yes, no = true, false\n"
                                                 "local function unused() return yes and no end\n"
                                                 "pcall(function() if error() then end end)\n"
                                                 "select(1, function()\n"
                                                 "  return 1\n"
                                                 "end, no or yes)\n"
                                                 "if no then\n"
                                                 "  print() end if yes then\n"
                                                 "elseif no then\n"
                                                 "end\n");
  assert_contains(report, "\nBRDA:6,0,0,0\nBRDA:6,0,1,1\n");
  assert_contains(report, "\nBRDA:9,0,0,-\n");
  assert_contains(report, "\nDA:4,1\nDA:5,0\nDA:6,1\nDA:7,1\nDA:8,1\nDA:9,0\n");
}

Test(coverage_consistency, numeric_for_counts_every_test) {
  const char *report = measure_coverage("a.lua", "local function get_first(items)\n"
                                                 "  for i = 1, #items do return items[i] end\n"
                                                 "end\n"
                                                 "for _ = 1, 100000 do\n"
                                                 "  get_first({}) get_first({1}) get_first({1})\n"
                                                 "end\n"
                                                 "for _ = 0.5, 2 do end\n");
  assert_contains(report, "\nBRDA:2,0,0,200000\nBRDA:2,0,1,100000\nBRDA:4,0,0,100000\n"
                          "BRDA:4,0,1,1\nBRDA:7,0,0,2\nBRDA:7,0,1,1\nBRF:6\nBRH:6\n");
}

Test(coverage_consistency, constant_condition_is_not_a_branch) {
  const char *report = measure_coverage("a.lua", "local DEBUG <const> = false\n"
                                                 "while true do break end\n"
                                                 "repeat break until false\n"
                                                 "if DEBUG then elseif not DEBUG then end\n"
                                                 "local level = DEBUG and 1\n");
  assert_not_contains(report, "BRDA:");
  assert_contains(RUN_SONDE("run", "--coverage", "a.lua").err, "  -  ");
  assert_not_contains(measure_coverage("a.tiny", "while 1 { if 1 { exit 0; } }"), "BRDA:");
}

Test(coverage_consistency, branch_markers_exclude_only_branches) {
  const char *report = measure_coverage("a.lua", "local a = 1\n"
                                                 "a = a or 2 -- LCOV_EXCL_BR_LINE\n"
                                                 "-- LCOV_EXCL_BR_START\n"
                                                 "a = a or 3\n"
                                                 "-- LCOV_EXCL_BR_STOP\n"
                                                 "a = a or 4\n");
  assert_contains(report, "\nBRDA:6,0,0,1\nBRDA:6,0,1,0\nBRF:2\nBRH:1\nDA:1,1\nDA:2,1\nDA:4,1\n");
}

Test(coverage_consistency, markers_in_strings_are_ignored) {
  const char *report = measure_coverage("a.lua", "local a = '-- LCOV_EXCL_LINE'\n"
                                                 "a = \"\\\" -- luacov: disable\"\n"
                                                 "a = [==[ ]] \n-- LCOV_EXCL_START ]==]\n"
                                                 "a = '\\\\' -- it's excluded: LCOV_EXCL_LINE\n"
                                                 "a = a --[[ ' ]] .. 'LCOV_EXCL_LINE'\n"
                                                 "--[=[\nLCOV_EXCL_START ]=]\n"
                                                 "a = 1\n");
  assert_contains(report, "\nDA:1,1\nDA:2,1\nDA:3,1\nDA:6,1\nLF:4\n");
  report = measure_coverage("a.tiny", "print \"# LCOV_EXCL_LINE\";\nprint 2; # LCOV_EXCL_LINE\n");
  assert_contains(report, "\nDA:1,1\nLF:1\n");
}

Test(coverage_consistency, text_loaded_under_file_name_is_covered_as_that_file) {
  file_write("module.lua", "local rate = 2\nreturn rate\n");
  file_write("typed.tl", "local rate: integer = 2\nreturn rate\n");
  file_write("unrelated", "data\n");
  const char *report = measure_coverage("a.lua", "local text = io.open('module.lua'):read('a')\n"
                                                 "load(text, '@./module.lua')()\n"
                                                 "load(text, 'module.lua')()\n"
                                                 "dofile('module.lua')\n"
                                                 "load(text, '@typed.tl')()\n"
                                                 "load(text, '@absent.lua')()\n"
                                                 "load(text, '=unrelated')()\n");
  static const char format[] = "/%s\nFN:1,(main):1\nFNDA:%d,(main):1\nFNF:1\nFNH:1\nDA:1,%d\n";
  assert_contains(report, format_string(format, "module.lua", 3, 3));
  assert_contains(report, format_string(format, "typed.tl", 1, 1));
  assert_not_contains(report, "absent");
  assert_not_contains(report, "unrelated");
}

Test(coverage_consistency, changed_file_is_reported_with_its_current_text) {
  const char *report = measure_coverage("a.lua", "local function run(text)\n"
                                                 "  io.open('b.lua', 'w'):write(text):close()\n"
                                                 "  dofile('b.lua') collectgarbage()\n"
                                                 "end\n"
                                                 "local old, new = 'x = 1\\nx = 2', 'y = 1'\n"
                                                 "run(old) run(new) run(old) run(new)\n");
  assert_contains(report, "/b.lua\nFN:1,(main):1\nFNDA:2,(main):1\nFNF:1\nFNH:1\nDA:1,2\nLF:1\n");
  assert_contains(RUN_SONDE("run", "--coverage", "a.lua").err,
                  "b.lua was loaded with different texts; the report counts only the current text");
}

Test(coverage_consistency, tracefile_omits_deleted_and_truncated_files) {
  file_write("deleted.lua", "x = 1\n");
  file_write("truncated.lua", "x = 1\nx = 2\n");
  file_write("a.lua", "dofile('deleted.lua') os.remove('deleted.lua')\n"
                      "dofile('truncated.lua') io.open('truncated.lua', 'w'):write('\\n'):close()");
  process_result run = assert_success(RUN_SONDE("run", "--coverage=out.info", "a.lua"));
  assert_contains(run.err, "deleted.lua: the file is no longer readable");
  assert_contains(run.err, "truncated.lua: the file has fewer lines than the loaded text");
  assert_contains(read_tracefile("out.info"), "/a.lua\n");
}
