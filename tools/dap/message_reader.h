// An incremental parser for DAP messages: "Content-Length: N", an empty line, and N bytes of JSON.
//
// A request can execute arbitrary code, so parsing is strict. The stream is rejected at the first
// invalid byte (the first or second byte of an HTTP request), and the parser never resynchronizes.
#ifndef SONDE_DAP_MESSAGE_READER_H
#define SONDE_DAP_MESSAGE_READER_H

#include <jansson.h>

static constexpr size_t SONDE__MAX_MESSAGE_SIZE = 1 << 20;

// The state of the incremental parser. Must be zero-initialized before use.
typedef struct sonde__message_reader {
  const char *error; // the reason the stream was permanently rejected, or nullptr

  size_t header_offset;          // the number of fixed header bytes matched
  size_t digit_count, body_size; // the Content-Length digits read so far, and their value
  char *body;
  size_t body_offset;
} sonde__message_reader;

// Consumes input from `*bytes`, advancing that pointer, until a request is complete. Returns the
// request: a JSON object with an integer `seq`, a string `command` and an object `arguments`.
// Returns nullptr if `*bytes` reaches `end` first, or if `self->error` is set.
json_t *sonde__message_reader_read(sonde__message_reader *self, const char **bytes,
                                   const char *end);

void sonde__message_reader_clear(sonde__message_reader *self);

#endif
