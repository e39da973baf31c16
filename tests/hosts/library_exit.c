// Tests that a host writes its report however it ends, and ends as it does with stock Lua.
#include "tests/hosts/library_support.h"
#include <sys/stat.h>
#include <unistd.h>

static void set_up_exit_test(void) {
  set_up_library_test();
  disable_leak_detection();
}

TestSuite(library_exit, .init = set_up_exit_test, .fini = remove_temp_directory);

// Asserts that both forms of the host match stock Lua, and that the report contains `record`.
static void assert_report_contains(const char *commands, const char *record) {
  for (const char *const *program = SONDE_STRINGS(SONDE_LINKED_HOST, SONDE_PLUGIN_HOST); *program;
       program++) {
    assert_host_matches_stock(*program, "--coverage=out.info", commands);
    assert_contains(file_read("out.info"), record);
  }
}

// The buffered output of `print` reveals whether stdout is flushed, and whether the host continues.
static void assert_report_written(const char *exit_commands) {
  assert_report_contains(
      format_string("states=1 open file=main.lua print=before %s print=after", exit_commands),
      "DA:1,2\n");
}

Test(library_exit, writes_report_on_return_exit_and_exec) {
  assert_report_written("");
  assert_report_written("chdir=/");
  assert_report_written("exit=3");
  assert_report_written("_exit=4");
  assert_report_written("exec=replaced");
}

Test(library_exit, writes_report_on_fatal_signal) {
  assert_report_written("abort");
  assert_report_written("raise=2 exec=survived");
  assert_report_written("raise=13 exec=survived");
  assert_report_written("raise=15 _exit=0");
}

// The tracer's lock is held most of the time, so the signal usually interrupts its holder.
Test(library_exit, writes_report_if_signal_interrupts_tool) {
  file_write("main.lua", "local function do_nothing() end\n"
                         "do_nothing() local command = io.popen('kill -TERM $PPID')\n"
                         "while true do do_nothing() end");
  for (int i = 0; i < 4; i++) {
    assert_host_matches_stock(SONDE_LINKED_HOST, "--trace=calls.folded", "states=1");
    assert_contains(file_read("calls.folded"), "do_nothing");
  }
}

Test(library_exit, includes_code_of_earlier_exit_handler) {
  assert_host_matches_stock(SONDE_LINKED_HOST, "--coverage=out.info", "atexit open file=main.lua");
  assert_contains(file_read("out.info"), "DA:1,2\n");
}

Test(library_exit, preserves_handlers_and_dispositions_of_host) {
  assert_report_contains("handle=15 states=1 handle=1 dispositions raise=15 raise=1", "DA:1,1\n");
  assert_report_contains("handle=15 states=1 default=15 raise=15", "DA:1,1\n");
  assert_report_contains("states=1 handle-once=15 raise=15", "DA:1,1\n");
}

Test(library_exit, keeps_exit_status_below_coverage_threshold) {
  file_write("main.lua", "if arg then\n  print(1)\nend");
  process_result result = run_with_replacement(
      SONDE_LINKED_HOST, "--coverage=out.info --coverage.fail-under=100", "states=1");
  assert_contains(assert_success(result).err, "statement coverage is below 100%");
}

// `cat` ends when the daemon has closed its stdout.
Test(library_exit, sums_reports_of_parent_and_daemon) {
  select_replacement("--coverage=out.info");
  assert_success(RUN_COMMAND("sh", "-c",
                             "\"$0\" open file=main.lua daemon file=\"$PWD/main.lua\" | cat",
                             SONDE_LINKED_HOST));
  assert_contains(file_read("out.info"), "DA:1,2\n");
}

// The failed `exec` saves the count of line 1 as an earlier result of the run.
Test(library_exit, writes_report_after_dropping_privileges) {
  file_write("main.lua", "function run_unprivileged()\n  return 1\nend");
  select_replacement("--coverage=out.info");
  process_result result = run_host_program(
      SONDE_LINKED_HOST, "open file=main.lua failed-exec drop run=run_unprivileged()");
  cr_assert(chmod(get_temp_directory(), 0700) == 0);
  assert_string_equal(assert_success(result).err, "");
  assert_contains(file_read("out.info"), "DA:1,1\nDA:2,1\n");
}

// ThreadSanitizer's background thread would keep the process alive, even with stock Lua.
Test(library_exit, helpers_do_not_keep_process_alive) {
  assert_host_matches_stock(SONDE_LINKED_HOST, "--coverage=out.info --limit.time=1h",
                            "states=1 print=buffered pthread_exit");
  assert_contains(file_read("out.info"), "DA:1,1\n");
}

Test(library_exit, writes_report_while_thread_runs_lua) {
  for (const char *const *ending = SONDE_STRINGS("", "_exit=4", "exec=replaced", "raise=15");
       *ending; ending++) {
    assert_host_matches_stock(SONDE_LINKED_HOST, "--coverage=out.info",
                              format_string("background %s", *ending));
    assert_contains(file_read("out.info"), "LH:1\n");
  }
}

Test(library_exit, forked_child_runs_lua_despite_busy_parent) {
  file_write("watch.lua", "on('enter', '', function() end)");
  assert_host_matches_stock(SONDE_LINKED_HOST, "", "background children=20");
  assert_host_matches_stock(SONDE_LINKED_HOST, "--coverage=out.info --script=watch.lua",
                            "background children=20");
  assert_contains(file_read("out.info"), "LH:1\n");
}

Test(library_exit, launcher_exits_while_thread_of_module_runs_lua) {
  file_write("start.lua", "local thread = require 'cqueues.thread'\n"
                          "local _, socket = thread.start(function(socket)\n"
                          "  dofile('main.lua') socket:write('started\\n') socket:flush()\n"
                          "  while true do end\n"
                          "end)\n"
                          "print(socket:read())");
  process_result result = RUN_SONDE("run", "--coverage=out.info", "start.lua");
  assert_string_equal(assert_success(result).out, "started\n");
  assert_string_equal(result.err, "");
  assert_contains(file_read("out.info"), "main.lua\n");
}
