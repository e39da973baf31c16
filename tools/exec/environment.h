// The environment of the command of `sonde exec`.
#ifndef SONDE_EXEC_ENVIRONMENT_H
#define SONDE_EXEC_ENVIRONMENT_H

#include <limits.h>
#include <sonde/array.h>
#include <sonde/exec.h>
#include <stdio.h>

// A null-terminated list of `NAME=VALUE` strings, which it owns.
typedef SONDE_ARRAY(char *) sonde__environment;

// Sets `out` to the canonical path of the library directory of `config`.
sonde_status sonde__find_library_directory(const sonde_exec_config *config,
                                           char out[static PATH_MAX], sonde_error *error);

// Writes `name` and `value` to `out` as one word of SONDE_OPTIONS.
void sonde__write_option(FILE *out, const char *name, const char *value);

// Fills the empty `self` with the variables of this process, the variables of <sonde/exec.h>, and
// `options` as SONDE_OPTIONS. Returns false on allocation failure.
[[nodiscard]] bool sonde__environment_init(sonde__environment *self, const char *library_directory,
                                           const char *run_directory, const char *options);
void sonde__environment_destroy(sonde__environment *self);

#endif
