// Captures the output of a launched program. File descriptors 1 and 2 are redirected to pipes, so
// output from C modules and child processes is captured too, and cannot corrupt the protocol
// stream.
#ifndef SONDE_DAP_OUTPUT_H
#define SONDE_DAP_OUTPUT_H

#include "client.h"

static constexpr size_t SONDE__PIPE_SIZE = 1 << 16;

typedef struct sonde__output {
  sonde__client *client;
  sonde_descriptor_table *descriptors; // contains `shutdown_fd` and the pipes' read ends
  pthread_t thread;
  int shutdown_fd; // an eventfd that makes `thread` exit

  pthread_mutex_t lock; // guards `pipes` and `buffer`
  struct sonde__pipe {
    int fd;
    char partial[3]; // an incomplete UTF-8 sequence from the previous read
    size_t partial_size;
  } pipes[2];
  char buffer[SONDE__PIPE_SIZE + 3]; // too large to allocate on a coroutine's stack
} sonde__output;

// Redirects standard output and standard error, and starts the thread that forwards both streams to
// `client`. Returns false and sets errno on failure.
[[nodiscard]] bool sonde__output_start(sonde__output *self, sonde__client *client);

// Sends all pending output to the client. Thread-safe.
void sonde__output_flush(sonde__output *self);

void sonde__output_stop(sonde__output *self);

#endif
