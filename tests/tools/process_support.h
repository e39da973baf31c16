// The setup of the tests that use the Lua module process_control.
#ifndef SONDE_TESTS_TOOLS_PROCESS_SUPPORT_H
#define SONDE_TESTS_TOOLS_PROCESS_SUPPORT_H

#include "tests/tools/support.h"
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

// The `.init` function of a suite. Enters a temporary directory, sets LUA_CPATH, disables core
// dumps, and restores SIG_DFL for the signals that a shell or a test runner may have ignored.
static inline void set_up_process_test(void) {
  enter_temp_directory();
  setenv("LUA_CPATH", SONDE_TEST_MODULES "/?.so;;", 1);
  setrlimit(RLIMIT_CORE, &(struct rlimit){});
  for (const int *number = (int[]){SIGHUP, SIGINT, SIGQUIT, SIGPIPE, 0}; *number; number++)
    (void)signal(*number, SIG_DFL);
}

// Writes main.lua. Line 1 loads process_control as `process`, and `code` starts on line 2.
static inline void write_main_file(const char *code) {
  file_write("main.lua", format_string("local process = require 'process_control'\n%s", code));
}

#endif
