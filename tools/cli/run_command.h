// The commands that run a program in the launcher's process: `run`, `debug` and `dap`.
#ifndef SONDE_CLI_RUN_COMMAND_H
#define SONDE_CLI_RUN_COMMAND_H

#include "command_line.h"

// Returns the exit status of the launcher.
int sonde__run_command(const sonde_launcher *self, const sonde__command_line *request);

#endif
