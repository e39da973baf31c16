// The basic embedding operations that main.c times. sonde.c implements them with Sonde, and stock.c
// with the reference Lua library. Each function exits the process on failure.
#ifndef BENCH_EMBEDDING_HOST_H
#define BENCH_EMBEDDING_HOST_H

typedef struct host host;

// Creates a Lua state with the standard libraries and the global function `twice`.
host *host_new(void);
void host_delete(host *self);

// `host_load` parses `text` as the current program. `host_run` runs it and returns its integer
// result.
void host_load(host *self, const char *text);
long host_run(host *self);

#endif
