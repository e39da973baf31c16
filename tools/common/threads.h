// A tool's data for each operating system thread that runs guest code. All contexts share it, so
// its size does not depend on the number of contexts.
#ifndef SONDE_TOOLS_THREADS_H
#define SONDE_TOOLS_THREADS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

// The header of a tool's data for one thread. A later thread with the same pthread_t reuses it.
typedef struct sonde__per_thread {
  struct sonde__per_thread *next;
  pthread_t thread;
  uint32_t number; // 1-based, in order of first use
} sonde__per_thread;

// A prepend-only list, newest entry first, that can be read without a lock. Initialize with {}.
typedef struct sonde__thread_list {
  sonde__per_thread *_Atomic first;
} sonde__thread_list;

// Returns the entry of the calling thread. A new entry is `size` bytes, zero-filled after the
// header. Returns nullptr on allocation failure.
void *sonde__per_thread_get_or_create(sonde__thread_list *list, size_t size);

// Frees the entries. No callback may still be using them.
void sonde__thread_list_clear(sonde__thread_list *list);

#endif
