// Internal state of the instrumentation handler. The files of this directory are:
//
//   instrumentation_handler.c  root and thread lifecycle hooks
//   instrumenter.c, binding.c  instrumenters; attach, dispose and release of all bindings
//   filter*.c                  filter validation, matching and printing
//   nearest_section.c, tags.c  `nearest` resolution; tag numbering
//   site_index.c               per-root state, and the search for matching sites
//   tree_rewrite.c             index and probe updates after node replacement or fusion
//   execution_binding.c        probe insertion and invalidation for listeners and counters
//   probe.c, probe_execute.c   probe state transitions; event dispatch in probes
//   site_binding.c             one binding at one site
//   event_chain.c              the immutable list of a site's bindings
//   control_request.c          errors, unwinds and forced results requested by callbacks
//   listener_snapshot.c        bindings for events without probes, as in calls.c
//   counter_*.c, sources.c, sections.c  the other kinds of binding
//   trace.c, verify.c          --instrument.trace and --instrument.verify
//
// The only lock is the tree lock in sonde__shared_state. All state here is modified under it, one
// root at a time, and filter predicates are the only tool callbacks that run under it. The lock
// serializes an attach and a concurrent root publication, so whichever is second observes the
// first. Event dispatch takes no lock.
#ifndef SONDE_INSTRUMENT_HANDLER_INTERNAL_H
#define SONDE_INSTRUMENT_HANDLER_INTERNAL_H

#include "instrument/async_list.h"
#include "instrument/counter_storage.h"
#include "instrument/instrumentation_handler.h"
#include "instrument/sources.h"
#include "instrument/tags.h"

// Each category has its own binding list, so an event without listeners costs one emptiness test.
typedef enum sonde__event_category {
  SONDE__EXECUTION,
  SONDE__COUNTS,
  SONDE__STEPS, // categories up to and including this one require probes
  SONDE__SECTIONS,
  SONDE__SOURCES,
  SONDE__OUTPUT,
  SONDE__CONTEXTS,
  SONDE__RAISES,
  SONDE__ALLOCATIONS,
  SONDE__CALLS,
  SONDE__FIBERS,
  SONDE__SAMPLES,
  SONDE__CATEGORY_COUNT,
} sonde__event_category;

// The header of a block that has been replaced, but that event dispatch may still be reading.
typedef struct sonde__retired_block {
  struct sonde__retired_block *next;
  void (*release)(struct sonde__retired_block *self);
} sonde__retired_block;

struct sonde__handler {
  sonde__shared_state *shared_state;
  sonde__handler_settings settings;

  sonde__async_list bindings[SONDE__CATEGORY_COUNT]; // each list is ordered by `serial`
  sonde__async_list roots; // the sonde__root_instrumentation of each loaded root
  struct sonde__listener_snapshot *_Atomic listener_snapshots[SONDE__CATEGORY_COUNT];

  // All instrumenters. Disposed instrumenters stay allocated, so that attaching to one returns an
  // error.
  sonde_instrumenter *instrumenters;
  uint64_t serial; // the last serial number assigned to a binding, a site binding or a site entry
  sonde__retired_block *retired_blocks;
  sonde__tag_registry tags;
  sonde__counter_storage counters;
  sonde__sources sources;
  struct sonde__verifier_diagnostic *diagnostics; // see verify.h
};

// Executes the next statement for the sonde__root_instrumentation of each loaded root. Without the
// tree lock, a root may be unloaded during its iteration.
#define SONDE__FOR_EACH_ROOT(root_state, handler)                                       \
  SONDE__FOR_EACH(struct sonde__root_instrumentation, root_state, sonde__list_iterator, \
                  sonde__list_iterator_open(&(handler)->roots))

struct sonde_instrumenter {
  sonde__refcounted_header header; // each binding holds a reference until it is released
  sonde__handler *handler;
  const sonde_context *context;           // nullptr unless a language owns the instrumenter
  const sonde__language_tag_map *tag_map; // nullptr unless a language owns the instrumenter
  sonde_instrumenter *prev, *next;
  sonde_binding *bindings; // bindings that are attached or have a handle
  bool is_disposed;
  char name[];
};

// sonde__retire_block queues `block` for release, and requires the tree lock.
// sonde__reclaim_retired_blocks releases the queued blocks after a grace period; its caller must
// not hold the tree lock.
//
// Blocks are retired during events, where one grace period per block would interrupt every thread
// once per site. A loaded site retires a bounded number of blocks between consecutive attach,
// dispose or rearm operations, so reclamation is deferred until the next such operation or root
// unload.
void sonde__retire_block(sonde__handler *self, sonde__retired_block *block);
void sonde__reclaim_retired_blocks(sonde__handler *self);

// Frees all retired blocks immediately. No thread may be online.
void sonde__free_retired_blocks(sonde__handler *self);

static inline sonde__handler *sonde__get_handler(const sonde__shared_state *shared_state) {
  return shared_state->roots.data;
}

static inline void sonde__handler_lock(const sonde__handler *self) {
  pthread_mutex_lock(&self->shared_state->tree_lock);
}

static inline void sonde__handler_unlock(const sonde__handler *self) {
  pthread_mutex_unlock(&self->shared_state->tree_lock);
}

#endif
