// Sends and receives protocol messages on the worker's socket, with a deadline.
#ifndef SONDE_COMPILER_CHANNEL_H
#define SONDE_COMPILER_CHANNEL_H

#include "compiler/protocol.h"
#include <sonde/language.h>

typedef struct sonde__channel {
  int socket;
  uint64_t deadline; // a sonde__channel_read_clock time; UINT64_MAX for no deadline
  bool has_timed_out;
} sonde__channel;

uint64_t sonde__channel_read_clock(void); // monotonic time in nanoseconds

// Sends `size` bytes to the worker. Returns false if the worker disconnected or `self->deadline`
// expired.
[[nodiscard]] bool sonde__channel_send(sonde__channel *self, const char *bytes, size_t size);

// Reads the header of the next message into `header`, and returns the NUL-terminated body, which
// the caller frees. Returns nullptr if the worker disconnected, `self->deadline` expired or the
// body cannot be allocated.
char *sonde__channel_receive(sonde__channel *self, sonde__message_header *header);

void sonde__write_message_header(FILE *out, sonde__message_type type, uintptr_t address,
                                 size_t size);
void sonde__write_message(FILE *out, sonde__message_type type, uintptr_t address, const void *body,
                          size_t size);
void sonde__write_module(FILE *out, const sonde_module *module);

// Writes the initial messages for a new worker: the C library symbols and the core node module.
void sonde__write_preamble(FILE *out);

#endif
