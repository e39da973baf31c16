// A Debug Adapter Protocol (DAP) server for editors. docs/debugging.md lists the supported
// requests.
#ifndef SONDE_DAP_H
#define SONDE_DAP_H

#include <sonde/tool.h>

SONDE_BEGIN_C

// The tool that implements --dap=SOCKET. One client at a time can attach to the engine.
extern const sonde_tool sonde_dap;

// A debug adapter on the standard streams, for a launcher's `dap` command. It redirects file
// descriptors 0, 1 and 2, so a process can have only one.
//
//   if (sonde_adapter_open(engine, &adapter, &error) != SONDE_OK) ... report the error ...
//   const sonde_adapter_launch *launch = sonde_adapter_wait(adapter);
//   ... parse launch->program ...
//   if (sonde_adapter_start(adapter)) ... run the program ...
//   sonde_adapter_report_exit(adapter, exit_status);
//   sonde_status status = sonde_adapter_close(adapter, &error);
//
// Threads: all sonde_adapter functions must be called on the same thread.
typedef struct sonde_adapter sonde_adapter;

typedef struct sonde_adapter_launch {
  sonde_source *program;
  const char *language; // nullptr if the client did not specify a language
  sonde_arguments arguments;
} sonde_adapter_launch;

// Starts a debug adapter for `engine` on the standard streams, and stores it in `*out`.
//
// Ownership: the caller owns `*out`, and must call sonde_adapter_close before sonde_engine_delete.
// Errors:    SONDE_IO_ERROR, SONDE_NO_MEMORY.
sonde_status sonde_adapter_open(sonde_engine *engine, sonde_adapter **out, sonde_error *error);

// Waits for the client's `launch` request, which also sets the working directory and the
// environment. If the client disconnects afterward, the program is terminated; if it is still
// running two seconds later, the process exits.
//
// Ownership: the adapter owns the result.
// Errors:    returns nullptr if the client has disconnected; only sonde_adapter_close may follow.
const sonde_adapter_launch *sonde_adapter_wait(sonde_adapter *self);

// Waits for the client's `configurationDone` request. Call this function after parsing the program,
// so that breakpoints bind as soon as they are set.
//
// Ownership: borrows `self`.
// Errors:    returns false if the client has disconnected.
bool sonde_adapter_start(sonde_adapter *self);

// Flushes the program's output to the client, then reports `status` as the exit code.
//
// Ownership: borrows `self`.
// Errors:    none.
void sonde_adapter_report_exit(sonde_adapter *self, int status);

// Waits for the client to disconnect, and restores standard error.
//
// Ownership: consumes `self`.
// Errors:    SONDE_BAD_ARGUMENT if the client sent input that is not valid DAP.
sonde_status sonde_adapter_close(sonde_adapter *self, sonde_error *error);

SONDE_END_C

#endif
