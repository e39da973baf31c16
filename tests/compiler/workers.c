// Tests the worker's process lifecycle, including killing the worker or the host during
// compilation.
#include "tests/compiler/support.h"
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(workers, .init = enter_temp_directory, .fini = remove_temp_directory, .timeout = 300);

// Starts `sonde run` on `path` with the compiler option `mode`, and returns its PID. Its standard
// output goes to the file "out" and its standard error to "err". The test process becomes the
// subreaper of orphaned workers.
static pid_t spawn_host(const char *mode, const char *path) {
  cr_assert(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  const char *const *command =
      SONDE_STRINGS("sh", "-c", "exec \"$0\" \"$@\" >out 2>err", SONDE_PROGRAM, "run", mode,
                    "--compiler.log", "--compiler.time-limit=0", "--compiler.memory-limit=0", path);
  file_write("err", ""); // the test may read "err" before the shell creates it
  pid_t pid;
  cr_assert(posix_spawnp(&pid, "sh", nullptr, nullptr, (char *const *)command, environ) == 0);
  return pid;
}

// Returns the PID of a child of `parent_pid`, or 0 if `parent_pid` is 0 or has no child.
static pid_t find_child_pid(pid_t parent_pid) {
  if (parent_pid == 0) return 0;
  return (pid_t)strtol(RUN_COMMAND("pgrep", "-P", format_string("%d", parent_pid)).out, nullptr,
                       10);
}

// Returns the PID of the worker, which is the child of the supervisor of `host_pid`, or 0 if the
// host currently has no worker.
static pid_t find_worker_pid(pid_t host_pid) {
  return find_child_pid(find_child_pid(host_pid));
}

static void assert_no_child_processes(void) {
  cr_assert(waitpid(-1, nullptr, WNOHANG) < 0);
}

// A Lua program that creates new hot functions until a file named "stop" exists.
static const char busy_program[] =
    "local round = 0\n"
    "repeat\n"
    "  round = round + 1\n"
    "  local f = load('local n = ... local s = 0 for i = 1, n do s = s + i end return s')\n"
    "  for _ = 1, 20 do assert(f(20000) == 200010000) end\n"
    "until io.open('stop')\n"
    "print('done')";

Test(workers, killing_workers_at_random_preserves_program_output) {
  file_write("busy.lua", busy_program);
  unsigned seed = 7;
  for (int is_eager = 0; is_eager <= 1; is_eager++) {
    pid_t pid = spawn_host(is_eager ? "--compiler=eager" : "--compiler=on", "busy.lua");
    for (int kill_count = 0; kill_count < 8;) {
      usleep((useconds_t)rand_r(&seed) % 150000);
      pid_t worker = find_worker_pid(pid);
      kill_count += worker > 0 && kill(worker, SIGKILL) == 0;
      // A worker killed before its handshake disables compilation and is not restarted.
      if (worker == 0 && strstr(file_read("err"), "running interpreted")) break;
    }
    file_write("stop", "");
    int status;
    cr_assert(waitpid(pid, &status, 0) == pid && status == 0, "%s", file_read("err"));
    assert_string_equal(file_read("out"), "done\n");
    cr_assert(remove("stop") == 0);
    assert_no_child_processes();
  }
}

Test(workers, worker_exits_when_host_is_killed) {
  file_write("busy.lua", busy_program);
  pid_t pid = spawn_host("--compiler=on", "busy.lua"), worker = 0;
  while (worker == 0 || !strstr(file_read("err"), "compiled")) worker = find_worker_pid(pid);
  pid_t supervisor = find_child_pid(pid);
  cr_assert(kill(worker, SIGSTOP) == 0); // an unresponsive worker must be terminated too
  cr_assert(kill(pid, SIGKILL) == 0 && waitpid(pid, nullptr, 0) == pid);
  cr_assert(waitpid(supervisor, nullptr, 0) == supervisor && kill(worker, 0) != 0);
  assert_no_child_processes();
}

Test(workers, cancellation_at_program_exit_reports_no_error) {
  file_write("short.lua",
             format_string("local function f(t) %s end local t = {x = 0}\n"
                           "while os.clock() < 0.25 do f(t) end",
                           repeat_string("if t.x > -1 then t.x = #tostring(t.x) end ", 300)));
  pid_t pid = spawn_host("--compiler=on", "short.lua");
  int status;
  cr_assert(waitpid(pid, &status, 0) == pid && status == 0);
  assert_not_contains(file_read("err"), "failed");
  assert_not_contains(file_read("err"), "bailout");
  assert_no_child_processes();
}

Test(workers, socket_does_not_reuse_closed_standard_descriptor) {
  file_write("closed.lua", "for _ = 1, 10 do end\n"
                           "assert(not (io.write('lost') and io.flush()))\n"
                           "assert(select(3, io.read()))\n"
                           "for _ = 1, 10 do end");
  process_result run =
      RUN_COMMAND("sh", "-c", "exec \"$0\" run --compiler=eager --compiler.log closed.lua <&- >&-",
                  SONDE_PROGRAM);
  assert_count(run.err, "compiled loop", 2);
}

Test(workers, forked_child_starts_separate_worker) {
  file_write("fork.lua", "local ffi = require 'sonde.ffi'\n"
                         "local function spin_until_compiled(name)\n"
                         "  local f = load('local x = ... return x + 1', '=' .. name)\n"
                         "  repeat\n"
                         "    for i = 1, 10000 do assert(select(2, pcall(f, i)) == i + 1) end\n"
                         "    local log <close> = io.open('err')\n"
                         "  until log:read('a'):find('compiled [^\\n]*%(' .. name)\n"
                         "end\n"
                         "spin_until_compiled('before')\n"
                         "local child = ffi.bind('fork', 'int()')()\n"
                         "if child == 0 then return spin_until_compiled('child') end\n"
                         "ffi.bind('waitpid', 'int(int, pointer, int)')(child, nil, 0)\n"
                         "spin_until_compiled('after')");
  pid_t pid = spawn_host("--compiler=eager", "fork.lua");
  int status;
  cr_assert(waitpid(pid, &status, 0) == pid && status == 0, "%s", file_read("err"));
  assert_not_contains(file_read("err"), "failed");
  assert_no_child_processes();
}

// Runs the Lua program `text` with `option` in each mode that compiles, and asserts that it
// succeeds. The program can call libc functions as `C.NAME`, and `wait_until_compiled(name)`, which
// calls a new function named `name` until the log reports its compilation or failure.
static void assert_program_succeeds(const char *option, const char *text) {
  file_write(
      "main.lua",
      format_string("local ffi = require 'sonde.ffi'\n"
                    "local C = {}\n"
                    "for name, signature in pairs {\n"
                    "  fork = 'int()', _exit = 'void(int)', wait = 'int(pointer)',\n"
                    "  waitpid = 'int(int, pointer, int)', prctl = 'int(int, long)',\n"
                    "  closefrom = 'void(int)', dup = 'int(int)', sigblock = 'int(int)',\n"
                    "  sigpending = 'int(pointer)', calloc = 'pointer(size, size)',\n"
                    "  sigismember = 'int(pointer, int)', free = 'void(pointer)',\n"
                    "} do C[name] = ffi.bind(name, signature) end\n"
                    "local function wait_until_compiled(name)\n"
                    "  local f = load('local function ' .. name .. '(x) return x + 1 end return '\n"
                    "                 .. name)()\n"
                    "  repeat\n"
                    "    for i = 1, 10000 do assert(select(2, pcall(f, i)) == i + 1) end\n"
                    "    local log <close> = io.open('err')\n"
                    "  until log:read('a'):find('ed ' .. name .. ' ')\n"
                    "end\n%s",
                    text));
  FOR_EACH_MODE(mode) {
    if (strcmp(mode, "--compiler=off") == 0) continue;
    process_result run = RUN_COMMAND("sh", "-c", "exec \"$0\" \"$@\" 2>err", SONDE_PROGRAM, "run",
                                     mode, "--compiler.log", option, "main.lua");
    cr_assert(run.status == 0, "%s: status %d: %s", mode, run.status, file_read("err"));
    assert_not_contains(file_read("err"), "failed unaffected");
  }
}

Test(workers, worker_is_not_reported_by_wait_or_sigchld) {
  for (int is_subreaper = 0; is_subreaper <= 1; is_subreaper++) {
    assert_program_succeeds("--compiler.crash-at=crashing",
                            format_string("assert(C.prctl(%d, %d) == 0)\n"
                                          "local SIGCHLD, WNOHANG = %d, %d\n"
                                          "C.sigblock(1 << SIGCHLD - 1)\n"
                                          "wait_until_compiled('crashing')\n"
                                          "wait_until_compiled('unaffected')\n"
                                          "assert(C.waitpid(-1, nil, WNOHANG) == -1)\n"
                                          "local pending = C.calloc(1, %zu)\n"
                                          "assert(C.sigpending(pending) == 0)\n"
                                          "assert(C.sigismember(pending, SIGCHLD) == 0)\n"
                                          "C.free(pending)\n"
                                          "local child = C.fork()\n"
                                          "if child == 0 then C._exit(0) end\n"
                                          "assert(C.wait(nil) == child and C.wait(nil) == -1)",
                                          PR_SET_CHILD_SUBREAPER, is_subreaper, SIGCHLD, WNOHANG,
                                          sizeof(sigset_t)));
  }
}

Test(workers, subreaper_does_not_adopt_supervisor_of_forked_child) {
  disable_leak_detection();
  assert_program_succeeds(
      "--compiler.log",
      format_string(
          "assert(C.prctl(%d, 1) == 0)\n"
          "for name, exit in pairs {first = C._exit, second = ffi.bind('exit', 'void(int)')} do\n"
          "  local child = C.fork()\n"
          "  if child == 0 then wait_until_compiled(name) exit(0) end\n"
          "  assert(C.wait(nil) == child and C.wait(nil) == -1)\n"
          "end",
          PR_SET_CHILD_SUBREAPER));
}

Test(workers, compilation_continues_after_descriptors_are_closed_and_reused) {
  assert_program_succeeds("--dump=graphs",
                          "C.closefrom(3)\n"
                          "wait_until_compiled('unaffected1')\n"
                          "assert(C.dup(0) == 3)\n"
                          "C.closefrom(3)\n"
                          "local files = {}\n"
                          "for i = 1, 8 do files[i] = assert(io.open('file' .. i, 'w')) end\n"
                          "wait_until_compiled('unaffected2')\n"
                          "for i, file in ipairs(files) do\n"
                          "  assert(file:write('line') and file:close())\n"
                          "  assert(io.open('file' .. i):read('a') == 'line')\n"
                          "end");
}

Test(workers, supervisor_retains_no_copy_of_host_heap) {
  constexpr long HEAP_KILOBYTES = 64L * 1024;
  file_write("busy.lua", format_string("local text <const> = ('x'):rep(%ld)\n%s",
                                       HEAP_KILOBYTES * 1024, busy_program));
  pid_t pid = spawn_host("--compiler=eager", "busy.lua");
  while (!strstr(file_read("err"), "compiled")) continue;
  const char *path = format_string("/proc/%d/status", find_child_pid(pid));
  // Poll RssAnon, because the supervisor unmaps its copy of the host's heap concurrently with the
  // first compilation.
  while (strtol(strchr(RUN_COMMAND("grep", "RssAnon", path).out, ':') + 1, nullptr, 10) >=
         HEAP_KILOBYTES)
    continue;
  file_write("stop", "");
  cr_assert(waitpid(pid, nullptr, 0) == pid);
}

Test(workers, exec_leaves_no_child_process) {
  file_write("check.lua",
             "local waitpid = require('sonde.ffi').bind('waitpid', 'int(int, pointer, int)')\n"
             "assert(waitpid(-1, nil, tonumber(...)) == -1)");
  assert_program_succeeds(
      "--compiler.verify=off",
      format_string("wait_until_compiled('unaffected')\n"
                    "ffi.bind('execl', 'int(string, ...)')('%s', 'sonde', 'run',\n"
                    "                                      'check.lua', '%d', nil)\n"
                    "error('execl failed')",
                    SONDE_PROGRAM, __WALL | WNOHANG));
}
