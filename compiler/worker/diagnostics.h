// Messages and error reports to the host. The worker is a separate process, so it can exit on any
// error at the cost of one compilation.
#ifndef SONDE_WORKER_DIAGNOSTICS_H
#define SONDE_WORKER_DIAGNOSTICS_H

#include "compiler/protocol.h"
#include <setjmp.h>
#include <stddef.h>

// Sends a message to the host. After enable_replay_output, prints a description to standard output
// instead.
void send_message(sonde__message_type type, uint64_t address, const void *body, size_t size);
void enable_replay_output(void);

// Sends a failure message to the host, and exits the worker.
[[gnu::format(printf, 1, 2)]] [[noreturn]] void exit_with_failure(const char *format, ...);

// Sends the bailout reason to the host, and calls longjmp on `bailout_target`.
[[gnu::format(printf, 2, 3)]] [[noreturn]] void raise_bailout(jmp_buf bailout_target,
                                                              const char *format, ...);

#endif
