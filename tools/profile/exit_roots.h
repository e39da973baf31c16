// GC roots for the values that a program's variables held when it ended.
//
// The most common leak is a table in a local variable of the main program, whose frame no longer
// exists at the final garbage collection. Its values are therefore retained from the end of one run
// until the start of the next, as are the values of every frame that a limit, a signal or an exit
// call unwinds.
#ifndef SONDE_PROFILE_EXIT_ROOTS_H
#define SONDE_PROFILE_EXIT_ROOTS_H

#include "recording.h"

// Initialize with {.recording = ...}. `recording->lock` guards the retained values and the cache.
typedef struct sonde__exit_roots {
  sonde__recording *recording;
  sonde_binding *function_binding, *statement_binding;
  bool is_enabled;
  struct sonde__exit_root *entries;
  uint64_t root_number; // cache key: the main program's root number plus 1
  uint32_t root_end;    // cached end offset of the main program's last statement
} sonde__exit_roots;

// The caller must not hold the recording's lock. Call sonde__exit_roots_detach even if
// sonde__exit_roots_attach failed.
sonde_status sonde__exit_roots_attach(sonde__exit_roots *self, sonde_error *error);
void sonde__exit_roots_detach(sonde__exit_roots *self);

// Releases the retained values of `context`, or of all contexts if it is nullptr. Must be called
// before a context is deleted.
void sonde__exit_roots_release(sonde__exit_roots *self, const sonde_context *context);

#endif
