// Event chains: the listeners and counters of one site, in the form that event dispatch reads.
//
// A chain is immutable, so the compiler can treat it as a constant, and each event uses a
// consistent set of bindings. A probe that replaces its chain retires the old chain, which threads
// may read until their next poll, and compiled code for its entire lifetime.
#ifndef SONDE_INSTRUMENT_EVENT_CHAIN_H
#define SONDE_INSTRUMENT_EVENT_CHAIN_H

#include "instrument/site_binding.h"

// A copy of a site binding's listener, so that the listener is also a constant. A link either
// receives the site's own events, or passes the site's result to the parent site as an input.
typedef struct sonde__chain_link {
  sonde_listener listener; // only the callbacks that this link dispatches
  sonde_binding *binding;
  sonde__site_binding *site_binding; // holds a reference
  uint64_t epoch;                    // the epoch of `site_binding` when the chain was built
  const sonde_site *site;            // the site of `site_binding`
  uint32_t input_index;
} sonde__chain_link;

SONDE_INLINE bool sonde__link_is_live(const sonde__chain_link *self) {
  return sonde__site_binding_get_epoch(self->site_binding) == self->epoch;
}

typedef struct sonde__chain {
  sonde__retired_block retired;
  atomic_size_t reference_count; // held by the probe and the compiler; 0 in static chains

  // Event dispatch reads only the following fields.
  uint32_t link_count;
  uint8_t counted_mask;      // a bit for each sonde_counted that is counted at the site
  bool is_metered;           // each enter event counts as one step toward the step limit
  bool is_incomplete;        // lacks the links of a factory that has not been called yet
  bool has_enter;            // some link has `on_enter`
  bool has_exit;             // some link has `on_exit`, `on_input` or `on_unwind`
  bool has_branch;           // some link has `on_branch`, or branches are counted
  bool is_single_enter;      // the only action around the node is one `on_enter` call
  uint64_t max_epoch;        // the highest `epoch` in `links`
  sonde__chain_link links[]; // oldest binding first
} sonde__chain;

// Statically allocated chains: one with no actions, and one that only counts enters.
extern const sonde__chain sonde__empty_chain, sonde__counting_chain;

// A factory that must be called for the site of `probe` before a chain is complete.
typedef struct sonde__pending_factory_call {
  sonde_binding *binding;
  sonde__probe *probe;
} sonde__pending_factory_call;

// Builds the chain for the bindings that currently match `probe`. Sets `*factory_call` if the chain
// is incomplete. Returns nullptr on allocation failure. The caller holds the tree lock.
const sonde__chain *sonde__chain_new(sonde__handler *handler, sonde__probe *probe,
                                     sonde__pending_factory_call *factory_call);

// sonde__chain_release drops a probe's reference to the chain immediately. sonde__chain_retire
// drops it once no thread can be reading the chain, and requires the tree lock.
void sonde__chain_release(const sonde__chain *self);
void sonde__chain_retire(sonde__handler *handler, const sonde__chain *self);

// Adds the chain to `snapshot` as constant memory, and retains it for the compiled code's lifetime.
void sonde__chain_add_to_snapshot(const sonde__chain *self, sonde_snapshot *snapshot);

#endif
