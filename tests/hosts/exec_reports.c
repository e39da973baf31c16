// The options and the merged reports of `sonde exec`.
#include "tests/hosts/exec_support.h"

TestSuite(exec_reports, .init = set_up_exec_test, .fini = remove_temp_directory);

// Each argument executes two of the three statements.
static const char branching_code[] = "if ... == 'a' then\n"
                                     "  print('a')\n"
                                     "else\n"
                                     "  print('b')\n"
                                     "end";

Test(exec_reports, prints_one_summary_after_command) {
  file_write("main.lua", branching_code);
  process_result result = assert_success(
      run_script_with_exec("--coverage", "lua5.4 main.lua a 2>&1; lua5.4 main.lua b 2>&1"));
  assert_string_equal(result.out, "a\nb\n");
  assert_string_equal(
      result.err, "          Statements              Branches             Functions  File\n"
                  "          3/3 100.0%            2/2 100.0%            1/1 100.0%  main.lua\n");
}

Test(exec_reports, applies_threshold_to_total) {
  file_write("main.lua", branching_code);
  assert_success(
      run_script_with_exec("--coverage.fail-under=100", "lua5.4 main.lua a && lua5.4 main.lua b"));
  process_result result =
      run_script_with_exec("--coverage.fail-under=100", "lua5.4 main.lua a && echo passed");
  assert_string_equal(result.out, "a\npassed\n");
  assert_contains(result.err, "statement coverage is below 100%: 2 of 3");
  cr_assert_eq(result.status, 1);
  cr_assert_eq(run_script_with_exec("--coverage.fail-under=100", "exit 7").status, 7);
}

Test(exec_reports, sums_parallel_and_forked_processes) {
  disable_leak_detection();
  write_main_file("local child = process.fork_process()\n"
                  "if child ~= 0 then process.wait_for_child(child) end");
  assert_success(run_script_with_exec("--coverage=out.info",
                                      "for i in 1 2 3 4; do lua5.4 main.lua & done; wait"));
  assert_contains(file_read("out.info"), "DA:1,4\nDA:2,4\nDA:3,8\n");
}

Test(exec_reports, merges_profiles_and_timelines) {
  file_write("main.lua", "local function work() return {} end work()");
  assert_success(RUN_SONDE("exec", "--trace=trace.json", "--allocations=heap.folded",
                           "--profile=time.pb.gz", "--", "sh", "-c",
                           "lua5.4 main.lua; cd tmp; lua5.4 ../main.lua"));
  assert_string_equal(
      RUN_COMMAND("python3", "-c",
                  "import json\n"
                  "events = json.load(open('trace.json'))['traceEvents']\n"
                  "print(len({event['pid'] for event in events if event['name'] == 'work'}))")
          .out,
      "2\n");
  assert_contains(file_read("heap.folded"), "work (main.lua:1);(table) ");
  assert_not_contains(file_read("heap.folded"), "../main.lua");
  assert_success(RUN_COMMAND("gzip", "-t", "time.pb.gz"));
  assert_no_temporary_files();
}

Test(exec_reports, resolves_paths_and_globs_against_its_directory) {
  assert_success(RUN_COMMAND("mkdir", "-p", "my \"src\"", "other/my \"src\""));
  file_write("my \"src\"/used.lua", "local _ = 1");
  file_write("my \"src\"/unused.lua", "local _ = 1");
  file_write("other/my \"src\"/decoy.lua", "local _ = 1");
  file_write("tool.lua", "print('tool')");
  process_result result =
      assert_success(RUN_SONDE("exec", "--coverage=it's \"100%\".info",
                               "--coverage.include=my \"src\"/*", "--script=tool.lua", "--", "sh",
                               "-c", "cd other && lua5.4 ../my*/used.lua && lua5.4 my*/decoy.lua"));
  assert_string_equal(result.out, "tool\ntool\n");
  assert_string_equal(result.err, "");
  const char *report = file_read("it's \"100%\".info");
  assert_contains(strstr(report, "/used.lua"), "DA:1,1\n");
  assert_contains(strstr(report, "/unused.lua"), "DA:1,0\n");
  assert_not_contains(report, "decoy");
}

Test(exec_reports, keeps_results_of_process_that_loads_rewritten_file) {
  process_result result = assert_success(run_script_with_exec(
      "--coverage=out.info", "for i in 1 2; do echo \"dofile('main.lua') -- $i\" >generated.lua\n"
                             "lua5.4 generated.lua; done"));
  assert_contains(result.err, "generated.lua was loaded with different texts");
  assert_contains(file_read("out.info"), "DA:1,2\n");
}

Test(exec_reports, includes_nested_launchers_once) {
  process_result result = assert_success(run_script_with_exec(
      "--coverage=out.info", "set -e; $SONDE run main.lua\n"
                             "$SONDE run --coverage=out.info main.lua\n"
                             "$SONDE run --coverage=run.info main.lua\n"
                             "$SONDE exec -- lua5.4 main.lua\n"
                             "$SONDE exec --coverage=exec.info -- lua5.4 main.lua"));
  assert_string_equal(result.err, "");
  assert_contains(file_read("out.info"), "DA:1,5\n");
  assert_contains(file_read("run.info"), "DA:1,1\n");
  assert_contains(file_read("exec.info"), "DA:1,1\n");
}

Test(exec_reports, rejects_invalid_options_before_command_starts) {
  file_write("out.info", "old");
  static const char *const options[] = {"--covrage",
                                        "--profile=out.txt",
                                        "--limit.time=soon",
                                        "--script=missing.lua",
                                        "--trace=missing/out.json",
                                        "--language=lua"};
  for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
    process_result result = RUN_SONDE("exec", "--coverage=out.info", options[i], "--", "echo", "x");
    cr_assert_eq(result.status, 2, "%s", options[i]);
    assert_string_equal(result.out, "");
    assert_string_equal(file_read("out.info"), "old");
  }
  assert_contains(RUN_SONDE("exec", "--").err, "missing command");
  assert_no_temporary_files();
}

Test(exec_reports, keeps_previous_report_if_command_cannot_start) {
  file_write("out.info", "old");
  process_result result = RUN_SONDE("exec", "--coverage=out.info", "--", "./missing");
  assert_string_equal(result.err, "sonde: cannot execute ./missing: No such file or directory\n");
  cr_assert_eq(result.status, 127);
  cr_assert_eq(RUN_SONDE("exec", "--coverage=out.info", "--", "./main.lua").status, 126);
  assert_string_equal(file_read("out.info"), "old");
  assert_no_temporary_files();
}

Test(exec_reports, names_killed_process_and_uses_its_checkpoint) {
  write_main_file("repeat\n"
                  "  local files <close> = io.popen('find tmp -name \"*.partial\" -size +0')\n"
                  "until files:read()\n"
                  "process.send_signal(9)");
  process_result result = run_script_with_exec("--coverage=out.info", "exec lua5.4 main.lua");
  cr_assert_eq(result.status, 128 + SIGKILL);
  assert_contains(result.err, "sonde: the results of lua5.4 (process ");
  assert_contains(file_read("out.info"), "DA:1,1\n");
}

Test(exec_reports, waits_for_process_that_ends_after_command) {
  file_write("main.lua", "print('started') io.stdout:close()\nio.read()");
  process_result result = assert_success(
      run_script_with_exec("--coverage=out.info", "mkfifo in out; lua5.4 main.lua <in >out &\n"
                                                  "exec 3>in; read line <out"));
  assert_string_equal(result.err, "");
  assert_contains(file_read("out.info"), "DA:2,1\n");
}

Test(exec_reports, background_process_that_starts_lua_after_the_command_ends_is_included) {
  file_write("late.lua", "local x = 1");
  process_result result =
      assert_success(RUN_SONDE("exec", "--coverage=out.info", "--", "sh", "-c",
                               "{ while kill -0 $$ 2>/dev/null; do :; done; lua5.4 late.lua; } &"));
  assert_string_equal(result.err, "");
  assert_contains(file_read("out.info"), "DA:1,1\n");
}

Test(exec_reports, process_that_outlives_run_is_named_and_changes_nothing) {
  file_write("daemon.lua", "io.open('started', 'w'):write('\\n'):close()\n"
                           "io.open('resume'):read()\n"
                           "os.execute('lua5.4 main.lua; $SONDE run main.lua')");
  process_result result = assert_success(RUN_COMMAND(
      "sh", "-c",
      "mkfifo resume started\n"
      "{ $SONDE exec --coverage=out.info -- sh -c 'lua5.4 daemon.lua 2>&1 & read line <started'\n"
      "  cp out.info first.info; echo >resume; } | cat"));
  assert_contains(result.err, "are incomplete: it was killed or is still running\n");
  assert_string_equal(result.out, "");
  assert_string_equal(file_read("out.info"), file_read("first.info"));
  assert_no_temporary_files();
}

Test(exec_reports, run_directory_is_sticky_and_its_removal_follows_no_link) {
  process_result result = run_script_with_exec(
      "--coverage=out.info", "mkdir outside $SONDE_RUN/nested; echo retained >outside/file\n"
                             "ln -s \"$PWD/outside\" $SONDE_RUN/nested/link\n"
                             "stat -c %a $SONDE_RUN $SONDE_RUN/audit");
  assert_string_equal(result.out, "1777\n1777\n");
  assert_string_equal(file_read("outside/file"), "retained\n");
}
