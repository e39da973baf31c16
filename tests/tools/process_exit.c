// Tests signal handling, and tool finalization when the process ends without returning to the
// launcher.
#include "tests/tools/process_support.h"
#include <sys/stat.h>
#include <unistd.h>

static void set_up_exit_test(void) {
  set_up_process_test();
  disable_leak_detection();
}

TestSuite(process_exit, .init = set_up_exit_test, .fini = remove_temp_directory);

// Asserts that `code` has the stdout and exit status that it has in lua5.4, with and without a
// tool, and that the tool's report contains `record`.
static void assert_exit_matches_reference(const char *code, const char *record) {
  write_main_file(code);
  process_result expected = RUN_COMMAND("lua5.4", "main.lua");
  FOR_EACH_MODE(mode) {
    file_write("out.info", "old");
    const process_result results[] = {RUN_SONDE("run", mode, "main.lua"),
                                      RUN_SONDE("run", mode, "--coverage=out.info", "main.lua")};
    for (size_t i = 0; i < 2; i++) {
      cr_assert_eq(results[i].status, expected.status, "%s: status %d, expected %d; %s", code,
                   results[i].status, expected.status, results[i].err);
      assert_string_equal(results[i].out, expected.out);
    }
    assert_contains(file_read("out.info"), record);
  }
}

static void assert_report_written(const char *exit_call) {
  assert_exit_matches_reference(
      format_string("guard = setmetatable({}, {__gc = function() os.execute('echo gc') end})\n"
                    "io.write('buffered')\n"
                    "%s\n"
                    "os.execute('echo survived')",
                    exit_call),
      "DA:3,1\nDA:4,1\n");
}

Test(process_exit, writes_report_when_c_code_exits) {
  assert_report_written("process.call_exit(3)");
  assert_report_written("process.call_quick_exit(4)");
  assert_report_written("process.call_raw_exit(5)");
  assert_report_written("process.execute_program('echo', 'replaced')");
}

Test(process_exit, writes_report_after_crash) {
  assert_report_written("process.call_abort()");
}

Test(process_exit, writes_report_after_signal_in_guest_code) {
  for (const int *number = (int[]){SIGHUP, SIGPIPE, SIGTERM, SIGQUIT, SIGUSR1, 0}; *number;
       number++)
    assert_report_written(format_string("process.send_signal(%d)", *number));
}

Test(process_exit, writes_report_after_signal_while_blocked_in_c) {
  for (const int *number = (int[]){SIGHUP, SIGPIPE, SIGTERM, 0}; *number; number++)
    assert_report_written(format_string("process.block_thread_indefinitely(%d)", *number));
}

Test(process_exit, every_tool_reports_from_finalizer_thread) {
  file_write("watch.lua", "on('close', '', function() print('closed') end)");
  for (const char *const *exit_call = SONDE_STRINGS("call_exit(0)", "execute_program('true')",
                                                    "block_thread_indefinitely(15)");
       *exit_call; exit_call++) {
    write_main_file(
        format_string("local function end_process() process.%s end end_process({})", *exit_call));
    process_result result = RUN_SONDE("run", "--trace=trace.json", "--allocations=heap.folded",
                                      "--profile=time.json", "--script=watch.lua", "main.lua");
    assert_string_equal(result.out, "closed\n");
    assert_contains(file_read("trace.json"), "\"name\":\"end_process\"");
    assert_contains(file_read("heap.folded"), "(table)");
    assert_contains(file_read("time.json"), "sonde-profile");
  }
}

Test(process_exit, closed_pipe_terminates_process_without_message) {
  write_main_file("while true do print('line') end");
  process_result result =
      RUN_COMMAND("sh", "-c", "(\"$0\" run --coverage=out.info main.lua; echo $? >&2) | head -1",
                  SONDE_PROGRAM);
  assert_string_equal(result.err, format_string("%d\n", 128 + SIGPIPE));
  assert_contains(file_read("out.info"), "DA:1,1\n");
}

Test(process_exit, coverage_threshold_applies_to_c_exit) {
  write_main_file("process.call_exit(0)\nprint('never')");
  cr_assert_eq(RUN_SONDE("run", "--coverage.fail-under=100", "main.lua").status, 1);
}

Test(process_exit, recording_continues_after_failed_exec) {
  cr_assert(mkdir("directory", 0777) == 0); // passes the X_OK check, but exec fails on it
  assert_exit_matches_reference("print(process.execute_program('./missing'))\n"
                                "print(process.execute_program('./directory'))\n"
                                "for _ = 1, 3 do\n"
                                "  print('continued')\n"
                                "end",
                                "DA:1,1\nDA:2,1\nDA:3,1\nDA:4,1\nDA:5,3\n");
}

Test(process_exit, sigkill_removes_previous_report) {
  write_main_file("process.send_signal(9)");
  file_write("out.folded", "old");
  cr_assert_eq(RUN_SONDE("run", "--trace=out.folded", "main.lua").status, 128 + SIGKILL);
  cr_assert(access("out.folded", F_OK) != 0);
  assert_success(RUN_SONDE("run", "--trace=out.folded", "-e", "print(1)"));
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\nout.folded\n");
}

// The program deletes the first checkpoint, which may have been saved before the loop finished, and
// waits for the next checkpoint.
Test(process_exit, checkpoint_thread_preserves_coverage_after_sigkill) {
  write_main_file(
      "local path = ('out.info.%d.partial'):format(io.open('/proc/self/stat'):read('n'))\n"
      "for _ = 1, 1000 do\n"
      "  local _ = 1\n"
      "end\n"
      "repeat until os.remove(path)\n"
      "repeat until os.rename(path, path)\n"
      "if ... then process.send_signal(9) end");
  FOR_EACH_MODE(mode) {
    process_result result = RUN_SONDE("run", mode, "--coverage=out.info", "main.lua", "kill");
    cr_assert_eq(result.status, 128 + SIGKILL);
    const char *checkpoint_path = format_string("out.info.%d.partial", result.pid);
    assert_success(RUN_SONDE("merge", "-o", "out.info", checkpoint_path));
    assert_contains(file_read("out.info"), "DA:3,1\nDA:4,1000\n");
  }
  assert_success(RUN_SONDE("run", "--coverage=out.info", "main.lua"));
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\nout.info\n");
}

Test(process_exit, report_includes_checkpoint_of_killed_child) {
  write_main_file(
      "local child = process.fork_process()\n"
      "for _ = 1, child == 0 and 1000 or 1 do\n"
      "  local _ = 1\n"
      "end\n"
      "local path = ('out.info.%d.partial'):format(io.open('/proc/self/stat'):read('n'))\n"
      "if child > 0 then process.wait_for_child(child) end\n"
      "repeat until os.remove(path)\n"
      "repeat until os.rename(path, path)\n"
      "if child == 0 then process.send_signal(9) end");
  assert_success(RUN_SONDE("run", "--coverage=out.info", "main.lua"));
  assert_contains(file_read("out.info"), "DA:2,1\nDA:3,2\nDA:4,1001\n");
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\nout.info\n");
}

Test(process_exit, sigterm_terminates_forked_child) {
  assert_exit_matches_reference("local reader = io.popen('mkfifo ready; cat ready; rm ready')\n"
                                "local child = process.fork_process()\n"
                                "if child == 0 then\n"
                                "  os.execute('until [ -p ready ]; do :; done; echo >ready')\n"
                                "  process.block_thread_indefinitely()\n"
                                "end\n"
                                "reader:read('a') process.send_signal(15, child)\n"
                                "print(process.wait_for_child(child))",
                                "DA:3,1\nDA:4,2\nDA:5,1\n");
}

Test(process_exit, sigint_is_lua_error) {
  assert_exit_matches_reference(
      "local guard <close> = setmetatable({}, {__close = function() print('closed') end})\n"
      "print(pcall(process.send_signal, 2))",
      "DA:3,1\n");
  assert_exit_matches_reference(
      "io.write('buffered') io.popen('kill -INT $PPID') while true do end", "DA:2,1\n");
  assert_exit_matches_reference(
      "local task = coroutine.create(function() process.send_signal(2) print('ran') end)\n"
      "print(pcall(function() coroutine.resume(task) print('never') end))",
      "DA:3,1\n");
  write_main_file("process.send_signal(2)");
  assert_contains(RUN_SONDE("run", "main.lua").err, "main.lua:2: interrupted!\n");
}

Test(process_exit, second_sigint_terminates_process) {
  assert_report_written("pcall(process.send_signal, 2) process.send_signal(2)");
}

Test(process_exit, preserves_handlers_and_mask_of_program) {
  assert_exit_matches_reference("print(process.set_handler(15, true)) process.send_signal(15)\n"
                                "process.set_handler(2, true) process.send_signal(2)\n"
                                "print(process.receive_blocked_signal(1))",
                                "DA:4,1\n");
  assert_report_written(
      "process.set_handler(15, true) process.set_handler(15, false) process.send_signal(15)");
}

Test(process_exit, inherited_sig_ign_is_preserved) {
  (void)signal(SIGHUP, SIG_IGN);
  assert_exit_matches_reference("process.send_signal(1)\nprint('survived')", "DA:3,1\n");
}

Test(process_exit, only_handler_without_sa_restart_interrupts_read) {
  cr_assert(mkfifo("pipe", 0600) == 0);
  assert_exit_matches_reference(
      "process.start_alarms(false)\n"
      "print(io.open('pipe', 'w'))\n"
      "local pipe = io.open('pipe', 'r+')\n"
      "for _, format in ipairs{'l', 'n', 'a', 0, 5} do print(pipe:read(format)) end\n"
      "process.start_alarms(true) print(pipe:read('l')) process.stop_alarms()",
      "DA:6,1\n");
}

Test(process_exit, cqueues_listener_receives_signals) {
  assert_exit_matches_reference(
      "local cqueues, signal = require 'cqueues', require 'cqueues.signal'\n"
      "signal.block(signal.SIGTERM, signal.SIGINT, signal.SIGHUP)\n"
      "local listener = signal.listen(signal.SIGTERM, signal.SIGINT, signal.SIGHUP)\n"
      "print(cqueues.new():wrap(function()\n"
      "  for _, number in ipairs{signal.SIGTERM, signal.SIGINT, signal.SIGHUP} do\n"
      "    process.send_signal(number) print(listener:wait())\n"
      "  end\n"
      "end):loop())",
      "DA:7,3\n");
}
