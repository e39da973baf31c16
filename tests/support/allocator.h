// Allocation failure injection. The test program is linked with `--wrap`, which redirects its calls
// to malloc, calloc, realloc, reallocarray, strdup and mprotect to allocator.c.
#ifndef SONDE_TESTS_ALLOCATOR_H
#define SONDE_TESTS_ALLOCATOR_H

#include <stddef.h>

// Makes one allocation on this thread fail. `index` is zero-based, and 0 is the next allocation.
void allocator_inject_failure(size_t index);

// Cancels the failure that allocator_inject_failure scheduled. Returns true if that failure already
// occurred.
bool allocator_cancel_failure(void);

// While `should_fail` is true, mprotect fails on this thread, as it does at the limit on mappings.
void allocator_set_mprotect_failure(bool should_fail);

// Returns the number of allocation calls that this thread has made.
size_t allocator_get_call_count(void);

// Returns the number of bytes that the process has allocated and not freed.
size_t allocator_get_live_bytes(void);

#endif
