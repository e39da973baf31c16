// Threads and file descriptors that are isolated from the program.
//
// A program may block any signal, close any descriptor and reuse its number. A helper thread blocks
// all signals, so it never receives a signal intended for the program. A descriptor that is open
// while guest code runs belongs in a private descriptor table, which the program cannot access and
// a forked child does not inherit.
#ifndef SONDE_HELPER_THREAD_H
#define SONDE_HELPER_THREAD_H

#include <pthread.h>
#include <sonde/base.h>
#include <stdio.h>

SONDE_BEGIN_C

// A file descriptor table that only the helper threads started in it can access. Those threads
// cannot access the program's descriptors, so they must not use the standard streams or call
// listeners. They must not call `fopen` or `fdopen` for output either: `fflush(nullptr)` on another
// thread would write to the program's descriptor of the same number.
typedef struct sonde_descriptor_table sonde_descriptor_table;

// Like pthread_create, but the thread blocks all signals. It uses the descriptors of `table`, or
// those of the calling thread if `table` is nullptr.
//
// Ownership: the caller joins or detaches `*thread`.
// Threads:   any.
// Errors:    returns 0 or an errno value; ESRCH if `table` was created before a `fork`.
[[nodiscard]] int sonde_helper_thread_start(pthread_t *thread, sonde_descriptor_table *table,
                                            void *(*body)(void *data), void *data);

// Makes the process exit with status 0 when its main thread has called `pthread_exit` and only
// helper threads remain, as it does when no thread remains.
//
// Ownership: the library that contains this function must never be unloaded.
// Threads:   the main thread, once. A call on another thread has no effect.
// Errors:    none.
void sonde_helper_threads_watch_main_thread(void);

// Creates a table with a duplicate of each of the `count` `descriptors`, and replaces each element
// with the duplicate's number.
//
// Ownership: the caller deletes the result. The original descriptors stay open.
// Threads:   any.
// Errors:    returns nullptr and sets errno.
[[nodiscard]] sonde_descriptor_table *sonde_descriptor_table_new(int *descriptors, size_t count);

// Frees `self`, which may be nullptr. The kernel closes its descriptors asynchronously.
//
// Ownership: consumes `self`.
// Threads:   any, after all other threads in the table have been joined.
// Errors:    none.
void sonde_descriptor_table_delete(sonde_descriptor_table *self);

// Calls `function` on a helper thread in `self`, or in a temporary table if `self` is nullptr, and
// waits for it. `function` returns 0 or an errno value.
//
// Ownership: borrows `data`.
// Threads:   any; calls may be concurrent or nested.
// Errors:    returns the result of `function`, or an errno value if it was not called.
[[nodiscard]] int sonde_descriptor_table_call(sonde_descriptor_table *self,
                                              int (*function)(void *data), void *data);

// Like `open` followed by `fdopen`, but the stream's descriptor is in a private table.
//
// Ownership: the caller closes the result with `fclose`.
// Threads:   any thread may use the stream.
// Errors:    returns nullptr and sets errno. In a forked child, all I/O on an inherited stream
//            fails and leaves the file unchanged.
[[nodiscard]] FILE *sonde_open_private_file(const char *path, int flags, unsigned permissions);

SONDE_END_C

#endif
