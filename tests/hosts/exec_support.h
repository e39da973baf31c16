// The setup of the tests of `sonde exec`.
#ifndef SONDE_TESTS_HOSTS_EXEC_SUPPORT_H
#define SONDE_TESTS_HOSTS_EXEC_SUPPORT_H

#include "tests/hosts/library_support.h"
#include <sys/stat.h>
#include <unistd.h>

// The `.init` function of a suite. Also sets TMPDIR to the empty directory `tmp`, and SONDE to the
// launcher.
static inline void set_up_exec_test(void) {
  set_up_library_test();
  cr_assert(mkdir("tmp", 0777) == 0);
  setenv("TMPDIR", format_string("%s/tmp", get_temp_directory()), 1);
  setenv("SONDE", SONDE_PROGRAM, 1);
}

static inline void assert_no_temporary_files(void) {
  assert_string_equal(RUN_COMMAND("find", ".", "-path", "./tmp/*", "-o", "-name", ".sonde*", "-o",
                                  "-name", "*.partial")
                          .out,
                      "");
}

// Runs the shell command `script` under `sonde exec` with one option.
static inline process_result run_script_with_exec(const char *option, const char *script) {
  process_result result = RUN_SONDE("exec", option, "--", "sh", "-c", script);
  assert_no_temporary_files();
  return result;
}

#endif
