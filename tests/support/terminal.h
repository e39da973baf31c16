// Runs a program on a pseudo-terminal.
#ifndef SONDE_TESTS_TERMINAL_H
#define SONDE_TESTS_TERMINAL_H

#include "tests/support/support.h"

typedef struct terminal {
  int fd, pid;
  const char *prompt;
} terminal;

// Starts `argv` and waits for its `prompt`. The pseudo-terminal becomes the child's controlling
// terminal, so Ctrl-C sends SIGINT to the child's process group. The child's home directory is the
// temporary directory, and its stderr is the file "err".
terminal terminal_start(const char *const *argv, const char *prompt);

// Reads from the terminal until its output contains `expected`, and returns that output.
const char *terminal_read_until(const terminal *self, const char *expected);

void terminal_send_keys(const terminal *self, const char *keys);

// Sends `keys`, then waits for `reply` and a prompt.
void terminal_expect_reply(const terminal *self, const char *keys, const char *reply);

// Waits for the child to exit with `status`, and closes the terminal. Returns the child's stderr.
const char *terminal_wait_for_exit(const terminal *self, int status);

#endif
