// Tracks which sources have been loaded or run, and notifies source listeners.
//
// An insertion-ordered table records each first load and first run of a source, per engine (for
// tools) and per context (for its language). It references sources weakly. Each new or replayed
// event is queued for a range of binding serial numbers. Events are queued under the lock that also
// activates bindings, so a binding receives each event exactly once, either live or by replay, and
// all bindings receive them in the same order. One thread at a time dispatches the queue, with no
// lock held.
#ifndef SONDE_INSTRUMENT_SOURCES_H
#define SONDE_INSTRUMENT_SOURCES_H

#include "instrument/instrumentation_handler.h"

// An engine's source event table and queue, guarded by the tree lock. Initialize it with {}.
typedef struct sonde__sources {
  struct sonde__source_event_state *table;
  struct sonde__context_sources *contexts; // the entries of `table`, grouped by context
  size_t sweep_threshold; // the table size that triggers the next removal of expired sources
  struct sonde__queued_source_event *queue;
  bool is_dispatching;
} sonde__sources;

// Queues an event of `type` for each source of `root` for which no such event was queued before. On
// allocation failure, returns false and changes nothing. The caller holds the tree lock.
[[nodiscard]] bool sonde__sources_queue_events(sonde__handler *handler, const sonde_root *root,
                                               sonde_event_type type);

// Removes the table entries of a deleted context. The caller holds the tree lock.
void sonde__sources_remove_context(sonde__sources *self, const sonde_context *context);

// Dispatches all queued events, unless a dispatch is already in progress. The caller holds no lock.
void sonde__sources_dispatch_events(sonde__handler *handler);

void sonde__sources_destroy(sonde__sources *self);

#endif
