// The terminal debugger that implements `sonde debug`. It installs a SIGINT handler, so a process
// can have only one open console.
#ifndef SONDE_CONSOLE_H
#define SONDE_CONSOLE_H

#include <sonde/engine.h>

SONDE_BEGIN_C

typedef struct sonde_console sonde_console;

// Starts a debugger that suspends at the first statement that `engine` executes, and reads commands
// from standard input at each suspension.
//
// Ownership: borrows `engine`. The caller owns `*out`, and must call sonde_console_close before
//            sonde_engine_delete.
// Threads:   any thread.
// Errors:    SONDE_NO_MEMORY, and the errors of sonde_debugger_new.
sonde_status sonde_console_open(sonde_engine *engine, sonde_console **out, sonde_error *error);

// Returns whether the user has terminated the program with `quit` or end of input. Returns false if
// `self` is nullptr.
//
// Ownership: borrows `self`.
// Threads:   any thread.
// Errors:    none.
bool sonde_console_has_quit(const sonde_console *self);

// Prints the program's exit status, `status`, unless the user has quit, and restores the previous
// SIGINT handler.
//
// Ownership: consumes `self`.
// Threads:   any thread, after the program has finished.
// Errors:    none.
void sonde_console_close(sonde_console *self, int status);

SONDE_END_C

#endif
