// The engine of `sonde exec`. It validates the options, runs no program, and sums the results of
// the command's processes into its own recordings; see recording_parts.h.
#ifndef SONDE_EXEC_COLLECTOR_H
#define SONDE_EXEC_COLLECTOR_H

#include "child.h"
#include <sonde/launcher.h>

typedef struct sonde__collector sonde__collector;

// Creates the engine with SONDE_OPTIONS and the null-terminated `options`, and its parts
// directories in `run_directory`. Fails as sonde_engine_new does.
sonde_status sonde__collector_new(const sonde_launcher *launcher, const char *const *options,
                                  const char *run_directory, sonde__collector **out,
                                  sonde_error *error);

// Returns the value of SONDE_OPTIONS for the command.
const char *sonde__collector_get_options(const sonde__collector *self);

// Sums the results that have been saved, which bounds the size of the run's directory.
void sonde__collector_poll(sonde__collector *self);

// Waits briefly for the processes that have outlived the command, sums the remaining results, and
// prints a message for each process whose results are incomplete.
void sonde__collector_close(sonde__collector *self, sonde__child *child);

// Stops the tools. They write their reports if sonde__collector_close has been called, and
// otherwise keep the previous ones. Prints the errors, and returns false if there was any. `self`
// may be nullptr.
bool sonde__collector_finalize(sonde__collector *self);

#endif
