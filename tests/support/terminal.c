#include "tests/support/terminal.h"
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

const char *terminal_read_until(const terminal *self, const char *expected) {
  char output[1 << 14] = {};
  for (size_t i = 0; !strstr(output, expected); i++) {
    bool has_more = i < sizeof output - 1 &&
                    poll(&(struct pollfd){self->fd, POLLIN, 0}, 1, 60000) == 1 &&
                    read(self->fd, output + i, 1) == 1;
    cr_assert(has_more, "expected \"%s\" in \"%s\"", expected, output);
  }
  return format_string("%s", output);
}

void terminal_send_keys(const terminal *self, const char *keys) {
  cr_assert(write(self->fd, keys, strlen(keys)) == (ssize_t)strlen(keys));
}

void terminal_expect_reply(const terminal *self, const char *keys, const char *reply) {
  terminal_send_keys(self, keys);
  terminal_read_until(self, reply);
  terminal_read_until(self, self->prompt);
}

terminal terminal_start(const char *const *argv, const char *prompt) {
  terminal self = {.fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), .prompt = prompt};
  cr_assert(self.fd >= 0 && grantpt(self.fd) == 0 && unlockpt(self.fd) == 0);
  setenv("HOME", get_temp_directory(), true);
  setenv("TERM", "dumb", true);
  setenv("LC_ALL", "C", true);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, ptsname(self.fd), O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "err", O_WRONLY | O_CREAT | O_TRUNC,
                                   0600);
  cr_assert(posix_spawn(&self.pid, argv[0], &actions, &attributes, (char *const *)argv, environ) ==
            0);
  posix_spawn_file_actions_destroy(&actions);
  terminal_read_until(&self, prompt);
  return self;
}

const char *terminal_wait_for_exit(const terminal *self, int status) {
  int wait_status;
  cr_assert(waitpid(self->pid, &wait_status, 0) == self->pid);
  close(self->fd);
  const char *errors = file_read("err");
  assert_not_contains(errors, "Sanitizer");
  cr_assert(WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == status,
            "wait status %#x, expected exit status %d: %s", wait_status, status, errors);
  return errors;
}
