// `sonde exec`: runs a command whose processes use Sonde's implementation of a language, and writes
// one report for all of them.
#ifndef SONDE_EXEC_EXEC_H
#define SONDE_EXEC_EXEC_H

#include <sonde/launcher.h>

// Runs `command` with the engine options `options`. Both are null-terminated. Returns the exit
// status of the launcher, or ends the process with the signal that terminated `command`.
int sonde__exec_command(const sonde_launcher *launcher, const char *const *options,
                        char *const *command);

#endif
