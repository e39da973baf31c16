// The replacement of report files, and the summing of the processes of a run.
#include "tests/tools/process_support.h"
#include <sys/stat.h>
#include <unistd.h>

TestSuite(report_files, .init = set_up_process_test, .fini = remove_temp_directory);

static size_t count_substrings(const char *text, const char *substring) {
  size_t count = 0;
  for (; (text = strstr(text, substring)); text++) count++;
  return count;
}

static const char fork_code[] =
    "local function work() return {} end work()\n"
    "local children = {}\n"
    "for i = 1, 3 do\n"
    "  children[i] = process.fork_process()\n"
    "  if children[i] == 0 then\n"
    "    work()\n"
    "    local _ = ({os.exit, process.call_exit, process.call_raw_exit})[i](0)\n"
    "  end\n"
    "end\n"
    "for i = 1, 3 do assert(process.wait_for_child(children[i]) == 0) end";
static const char fork_counts[] =
    "DA:1,1\nDA:2,1\nDA:3,1\nDA:4,1\nDA:5,3\nDA:6,6\nDA:7,3\nDA:8,3\nDA:11,1\n";

Test(report_files, sums_forked_children) {
  disable_leak_detection();
  write_main_file(fork_code);
  FOR_EACH_MODE(mode) {
    assert_success(
        RUN_SONDE("run", mode, "--coverage=out.info", "--coverage.fail-under=100", "main.lua"));
    assert_contains(file_read("out.info"), fork_counts);
    assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\nout.info\n");
  }
}

// Only root can make the directory unusable without affecting other tests. Any other user tests the
// usual directory.
Test(report_files, sums_processes_if_another_user_owns_state_directory) {
  disable_leak_detection();
  write_main_file(fork_code);
  int user_id = 40'000 + getpid() % 20'000; // a user namespace may map only 65,536 ids
  const char *state_directory = format_string("/tmp/sonde-%d", user_id);
  cr_assert(mkdir(state_directory, 0755) == 0 && chmod(".", 0777) == 0);
  process_result result =
      geteuid() == 0 ? RUN_COMMAND("setpriv", format_string("--reuid=%d", user_id),
                                   "--inh-caps=+dac_override", "--ambient-caps=+dac_override",
                                   SONDE_PROGRAM, "run", "--coverage=out.info", "main.lua")
                     : RUN_SONDE("run", "--coverage=out.info", "main.lua");
  cr_assert(rmdir(state_directory) == 0);
  assert_success(result);
  assert_contains(file_read("out.info"), fork_counts);
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\nout.info\n");
}

Test(report_files, forked_child_starts_from_zero) {
  disable_leak_detection();
  write_main_file(fork_code);
  assert_success(RUN_SONDE("run", "--coverage=%p.json", "main.lua"));
  assert_success(
      RUN_COMMAND("sh", "-c", "\"$0\" merge -o out.info *.json && rm *.json", SONDE_PROGRAM));
  assert_contains(file_read("out.info"), fork_counts);
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\nout.info\n");
}

Test(report_files, sums_profiles_of_forked_children) {
  disable_leak_detection();
  write_main_file(fork_code);
  assert_success(RUN_SONDE("run", "--allocations=heap.folded", "--trace=trace.json", "main.lua"));
  const char *timeline = file_read("trace.json");
  cr_assert_eq(count_substrings(timeline, "\"name\":\"work\""), 4);
  cr_assert_eq(count_substrings(timeline, "process_name"), 4);
  assert_success(RUN_COMMAND("python3", "-m", "json.tool", "trace.json"));

  static const char stack[] = "work (main.lua:2);(table) ";
  long total_bytes = strtol(strstr(file_read("heap.folded"), stack) + strlen(stack), nullptr, 10);
  write_main_file("local function work() return {} end work()");
  assert_success(RUN_SONDE("run", "--allocations=heap.folded", "main.lua"));
  assert_contains(file_read("heap.folded"), format_string("%s%ld\n", stack, total_bytes / 4));
}

// The child runs until it has used a fixed amount of CPU time, which spans many sampling periods.
Test(report_files, samples_and_traces_forked_child) {
  write_main_file("local function spin() while os.clock() < 0.2 do end end\n"
                  "local child = process.fork_process()\n"
                  "if child == 0 then spin() else process.wait_for_child(child) end");
  assert_success(RUN_SONDE("run", "--profile=time.folded", "--trace=trace.folded", "main.lua"));
  for (const char *const *path = SONDE_STRINGS("time.folded", "trace.folded"); *path; path++) {
    assert_contains(file_read(*path), "spin (main.lua:2)");
    assert_contains(file_read(*path), "wait_for_child");
  }
}

Test(report_files, sums_parent_of_daemon) {
  write_main_file("process.call_daemon()\nprint('daemon')");
  // `cat` waits for the daemon to close the pipe.
  assert_success(
      RUN_COMMAND("sh", "-c", "\"$0\" run --coverage=out.info main.lua | cat", SONDE_PROGRAM));
  assert_contains(file_read("out.info"), "DA:1,1\nDA:2,1\nDA:3,1\n");
}

Test(report_files, sums_commands_that_program_starts) {
  setenv("SONDE", SONDE_PROGRAM, 1);
  cr_assert(mkdir("directory", 0777) == 0);
  file_write("child.lua", "local _ = 1");
  write_main_file(
      "os.execute('cd directory && $SONDE run --coverage=../out.info ../child.lua')\n"
      "process.execute_program('sh', '-c', ('$SONDE run --coverage=out.info child.lua;'):rep(2))");
  for (int i = 0; i < 2; i++) {
    assert_success(RUN_SONDE("run", "--coverage=out.info", "main.lua"));
    assert_contains(file_read("out.info"), "DA:1,3\nLF:1\n");
    assert_contains(file_read("out.info"), "DA:1,1\nDA:2,1\nDA:3,1\n");
    assert_string_equal(RUN_COMMAND("ls", "-A").out, "child.lua\ndirectory\nmain.lua\nout.info\n");
  }
}

Test(report_files, sums_command_with_sonde_options) {
  file_write("main.lua", "local _ = 1");
  for (int i = 0; i < 2; i++) {
    assert_success(RUN_COMMAND(
        "env", "SONDE_OPTIONS=--coverage=out.info", "sh", "-c",
        "\"$0\" run main.lua; for i in 1 2 3 4 5 6; do \"$0\" run main.lua & done; wait",
        SONDE_PROGRAM));
    assert_contains(file_read("out.info"), "DA:1,7\n");
    assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\nout.info\n");
  }
}

Test(report_files, next_run_removes_directory_of_killed_run) {
  write_main_file("for line in io.lines('/proc/self/maps') do\n"
                  "  io.write(line:match('(/.*)/members$') or ''):flush()\n"
                  "end\n"
                  "process.send_signal(9)");
  const char *run_directory = RUN_SONDE("run", "--trace=out.folded", "main.lua").out;
  assert_contains(run_directory, "/sonde-");
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\n");
  // A run skips the directory while the run of a parallel test has locked it.
  do assert_success(RUN_SONDE("run", "--trace=other.folded", "-e", "print(1)"));
  while (access(run_directory, F_OK) == 0);
}

Test(report_files, writes_incompatible_results_separately) {
  setenv("SONDE", SONDE_PROGRAM, 1);
  file_write("main.lua", "os.execute('$SONDE run --allocations=out.json -e x={}')");
  process_result result = RUN_SONDE("run", "--coverage=out.json", "main.lua");
  assert_contains(result.err, "because the results cannot be added to out.json");
  assert_contains(file_read("out.json"), "sonde-allocations");
  assert_contains(file_read(format_string("%d-out.json", result.pid)), "sonde-coverage");
}

Test(report_files, timeline_keeps_no_descriptor_open) {
  write_main_file("local function work() end\n"
                  "for _ = 1, 5000 do work() end\n"
                  "os.execute('ls /proc/self/fd')\n"
                  "process.close_descriptors()\n"
                  "local log = io.open('log', 'w')\n"
                  "for _ = 1, 5000 do work() end");
  assert_string_equal(RUN_SONDE("run", "--trace=trace.json", "main.lua").out,
                      RUN_COMMAND("lua5.4", "main.lua").out);
  cr_assert_eq(count_substrings(file_read("trace.json"), "\"name\":\"work\""), 10'000);
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "log\nmain.lua\ntrace.json\n");
}

Test(report_files, rejects_two_tools_with_one_output_path) {
  file_write("out.json", "old");
  cr_assert(symlink("out.json", "link.json") == 0);
  process_result result =
      RUN_SONDE("run", "--coverage=./out.json", "--profile=link.json", "-e", "print(1)");
  assert_string_equal(result.err,
                      "sonde: --coverage and --profile have the same output path: link.json\n");
  assert_string_equal(result.out, "");
  cr_assert_eq(result.status, 2);
  assert_string_equal(file_read("out.json"), "old");
}

Test(report_files, syntax_error_preserves_previous_report) {
  file_write("main.lua", "x = = 1");
  file_write("out.info", "old");
  cr_assert_eq(RUN_SONDE("run", "--coverage=out.info", "main.lua").status, 1);
  assert_string_equal(file_read("out.info"), "old");
  assert_string_equal(RUN_COMMAND("ls", "-A").out, "main.lua\nout.info\n");
}

Test(report_files, preserves_file_mode) {
  file_write("main.lua", "local _ = 1");
  file_write("out.info", "old");
  cr_assert(chmod("out.info", 0600) == 0);
  assert_success(RUN_SONDE("run", "--coverage=out.info", "main.lua"));
  assert_string_equal(RUN_COMMAND("stat", "-c", "%a", "out.info").out, "600\n");
}

Test(report_files, follows_dangling_symbolic_links) {
  file_write("main.lua", "local _ = 1");
  cr_assert(mkdir("directory", 0777) == 0);
  cr_assert(symlink("directory/link", "link.info") == 0 &&
            symlink("target", "directory/link") == 0);
  assert_success(RUN_SONDE("run", "--coverage=link.info", "main.lua"));
  assert_contains(file_read("directory/target"), "DA:1,1\n");
}
