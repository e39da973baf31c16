#include "tests/support/support.h"
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

// The streams are temporary files instead of pipes, so the child cannot block on output.
process_result process_run(const char *const *argv, const char *input) {
  FILE *streams[] = {tmpfile(), tmpfile(), tmpfile()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; i++) {
    cr_assert(streams[i]);
    posix_spawn_file_actions_adddup2(&actions, fileno(streams[i]), i);
  }
  if (input) fputs(input, streams[STDIN_FILENO]);
  cr_assert(fseek(streams[STDIN_FILENO], 0, SEEK_SET) == 0);

  process_result result = {};
  int error_number =
      posix_spawnp(&result.pid, argv[0], &actions, nullptr, (char *const *)argv, environ);
  cr_assert(!error_number, "cannot run %s: %s", argv[0], strerror(error_number));
  posix_spawn_file_actions_destroy(&actions);
  int status;
  cr_assert(waitpid(result.pid, &status, 0) == result.pid);

  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  result.out = read_stream(streams[STDOUT_FILENO]);
  result.err = read_stream(streams[STDERR_FILENO]);
  for (int i = 0; i < 3; i++) (void)fclose(streams[i]);
  // Check stderr for sanitizer reports, because a sanitizer's exit status can equal the status that
  // the test expects.
  cr_assert(!strstr(result.err, "Sanitizer") && !strstr(result.err, ": runtime error: "), "%s",
            result.err);
  return result;
}

void disable_leak_detection(void) {
  setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
}
