// Counts and limits the worker's allocations, including LLVM's. With an operating system limit,
// memory exhaustion would be indistinguishable from a crash.
#ifndef SONDE_WORKER_MALLOC_LIMIT_H
#define SONDE_WORKER_MALLOC_LIMIT_H

#include <stdint.h>

// Makes the worker send SONDE__MESSAGE_MEMORY_LIMIT and exit if its allocated memory grows by more
// than `limit` bytes. 0 removes the limit.
void set_malloc_limit(uint64_t limit);

// Allocations between suspend_malloc_limit and resume_malloc_limit are exempt from the limit, and
// must be freed before resume_malloc_limit.
void suspend_malloc_limit(void);
void resume_malloc_limit(void);

#endif
