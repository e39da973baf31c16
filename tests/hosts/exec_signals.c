// The signals, job control and exit status of `sonde exec`.
#include "tests/hosts/exec_support.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

TestSuite(exec_signals, .init = set_up_exec_test, .fini = remove_temp_directory);

// `sonde exec` as the leader of a process group, with pipes for its standard input and output.
typedef struct job {
  pid_t pid;
  int input_fd;
  FILE *output;
} job;

// Returns nullptr at end of file. The result is valid until the next call.
static const char *read_line(const job *self) {
  static char line[100];
  return fgets(line, sizeof line, self->output);
}

// Runs `interpreter` with `option` and `argument`, and waits until it has printed a line.
static job start_job(const char *interpreter, const char *option, const char *argument) {
  int input[2], output[2];
  cr_assert(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "err", O_WRONLY | O_CREAT, 0600);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  (void)signal(SIGTSTP, SIG_DFL);
  job started = {.input_fd = input[1], .output = fdopen(output[0], "r")};
  const char *const *command = SONDE_STRINGS(SONDE_PROGRAM, "exec", "--coverage=out.info", "--",
                                             interpreter, option, argument);
  cr_assert(posix_spawn(&started.pid, SONDE_PROGRAM, &actions, &attributes, (char *const *)command,
                        environ) == 0);
  posix_spawn_file_actions_destroy(&actions);
  close(input[0]);
  close(output[1]);
  cr_assert(read_line(&started), "%s", file_read("err"));
  return started;
}

// Waits until every process of the job has ended. Returns the wait status of `sonde exec`.
static int finish_job(const job *self) {
  int status;
  cr_assert(waitpid(self->pid, &status, 0) == self->pid);
  while (read_line(self)) continue;
  cr_assert(fclose(self->output) == 0 && close(self->input_fd) == 0);
  assert_no_temporary_files();
  return status;
}

static const char looping_code[] = "print('started') io.stdout:flush()\nwhile true do end";

Test(exec_signals, forwards_sigterm_and_writes_report) {
  disable_leak_detection();
  file_write("main.lua", looping_code);
  job started = start_job("lua5.4", "--", "main.lua");
  cr_assert(kill(started.pid, SIGTERM) == 0);
  int status = finish_job(&started);
  cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM, "status %d", status);
  assert_contains(file_read("out.info"), "DA:1,1\n");
}

Test(exec_signals, writes_report_after_sigint_to_group) {
  disable_leak_detection();
  file_write("main.lua", looping_code);
  job started = start_job("sh", "-c", "lua5.4 main.lua; echo unreachable");
  cr_assert(killpg(started.pid, SIGINT) == 0);
  int status = finish_job(&started);
  cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT, "status %d", status);
  assert_contains(file_read("out.info"), "DA:1,1\n");
}

// Real-time signals are queued, so a duplicate can be counted.
Test(exec_signals, delivers_each_signal_once) {
  job started = start_job("python3", "-uc",
                          "from signal import *\n"
                          "pthread_sigmask(SIG_BLOCK, [SIGRTMIN, SIGRTMAX])\n"
                          "print('started')\n"
                          "sigwait([SIGRTMAX])\n"
                          "print(len(list(iter(lambda: sigtimedwait([SIGRTMIN], 0), None))))");
  cr_assert(killpg(started.pid, SIGRTMIN) == 0 && kill(started.pid, SIGRTMIN) == 0 &&
            kill(started.pid, SIGRTMAX) == 0);
  const char *signal_count = read_line(&started);
  cr_assert(signal_count);
  assert_string_equal(signal_count, "2\n");
  cr_assert_eq(finish_job(&started), 0);
}

Test(exec_signals, stops_and_continues_with_command) {
  job started = start_job("sh", "-c", "echo started; read line; exit 3");
  for (int sign = -1; sign <= 1; sign += 2) { // signals the group, and then only the launcher
    int status;
    cr_assert(kill(sign * started.pid, SIGTSTP) == 0);
    cr_assert(waitpid(started.pid, &status, WUNTRACED) == started.pid);
    cr_assert(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTSTP, "status %d", status);
    cr_assert(kill(sign * started.pid, SIGCONT) == 0);
  }
  cr_assert(write(started.input_fd, "\n", 1) == 1);
  cr_assert_eq(finish_job(&started), W_EXITCODE(3, 0));
}

Test(exec_signals, sigkill_ends_command_and_removes_temporary_directory) {
  job started = start_job("sh", "-c", "echo started; read line");
  cr_assert(kill(started.pid, SIGKILL) == 0);
  cr_assert_eq(finish_job(&started), SIGKILL);
}

// Compares signals 1 to 32. glibc reserves signal 33, and handles it once a process has a thread.
Test(exec_signals, command_inherits_dispositions_mask_and_descriptors) {
  disable_leak_detection(); // LeakSanitizer prints a warning if SIGCHLD is ignored
  static const char script[] = "trap '' HUP CHLD\n"
                               "$0 grep -oP '^Sig(Blk|Ign):.{9}\\K.*' /proc/self/status\n"
                               "$0 ls /proc/self/fd";
  assert_string_equal(
      RUN_COMMAND("bash", "-c", script, format_string("%s exec --profile", SONDE_PROGRAM)).out,
      RUN_COMMAND("bash", "-c", script, "env").out);
}
