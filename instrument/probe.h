// Probes: wrapper nodes between a site and its parent.
//
// A site has one probe, shared by all bindings and reused. It lives as long as its root, because a
// thread or a suspended coroutine may stay inside it indefinitely. Its node kind encodes its state:
//
//                   attach                      next event
//     idle  -------------------->  stale  --  or a snapshot  -->  counting, listening or idle
//                                    ^                                |         |
//                                    +------ attach or dispose -------+---------+
//
// An idle probe is not in the tree. An entering probe is a listening probe with a fast path for one
// `on_enter`. Attach and dispose invalidate compiled code; leaving the stale state does not. Attach
// and dispose build no chains, so only sites that execute allocate a chain. A snapshot cannot call
// a factory, so compiled code deoptimizes at a site for which a factory has not been called yet.
//
// Kinds change under the tree lock, but event dispatch takes no lock. A thread may therefore run an
// earlier kind's code with a later chain, so every kind must be correct with any chain.
#ifndef SONDE_INSTRUMENT_PROBE_H
#define SONDE_INSTRUMENT_PROBE_H

#include "instrument/event_chain.h"
#include "instrument/site_index.h"

struct sonde__probe {
  sonde__wrapper wrapper;
  // The current event chain; accessed atomically, and never nullptr. A stale probe keeps its old
  // chain to send pending exit events.
  const sonde__chain *chain;
  // Counter indexes by sonde_counted, or SONDE__NO_COUNTER. All counter bindings share them.
  int32_t counters[SONDE_FALSE_BRANCHES + 1];
  // A bit for each element of `counters` that a thread may be incrementing. Such an element must no
  // longer change.
  uint8_t active_counter_mask;
  uint32_t index; // the site's index in `root_state->sites`
  sonde__site_binding *site_bindings;
  sonde_site site;
};

// The node kinds of the probe states, defined in probe_execute.c.
extern const sonde_kind sonde__idle_probe, sonde__stale_probe, sonde__counting_probe,
    sonde__entering_probe, sonde__listening_probe;

// Rebuilds the chain of a stale probe for an event in `frame`, and calls the factories that have
// not been called for its site. On allocation failure the probe is unchanged. The caller holds no
// lock.
[[gnu::cold]] void sonde__probe_refresh(sonde__probe *self, sonde_frame *frame);

// The following functions require the tree lock.

// Creates an idle probe for site `index`, if it has none. Returns false on allocation failure.
[[nodiscard]] bool sonde__probe_reserve(sonde__root_instrumentation *root_state, uint32_t index);

// Marks the probe as stale, and inserts it into the tree if it was idle.
void sonde__probe_invalidate(sonde__probe *self);

// Stores the probe in its site's current child slot, or the wrapped node if the probe is idle.
void sonde__probe_update_slot(sonde__probe *self);

static inline bool sonde__probe_is_idle(const sonde__probe *self) {
  return self->wrapper.base.kind == &sonde__idle_probe;
}

static inline bool sonde__probe_is_stale(const sonde__probe *self) {
  return self->wrapper.base.kind == &sonde__stale_probe;
}

// Returns whether site `index` is an input of a site that `binding` matches.
bool sonde__probe_is_input(const sonde__root_instrumentation *root_state, uint32_t index,
                           const sonde_binding *binding);

// The `on_snapshot` hook of all probe kinds.
void sonde__probe_add_to_snapshot(sonde_root *root, sonde_node *node, sonde_snapshot *snapshot);

// Makes the probe idle, releases its chain and counters, and moves its site bindings to
// `*unlinked`. No thread may be executing its root.
void sonde__probe_destroy(sonde__probe *self, sonde__site_binding **unlinked);

#endif
