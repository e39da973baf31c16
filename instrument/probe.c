#include "instrument/probe.h"
#include "instrument/trace.h"

static sonde__handler *get_handler(const sonde__probe *self) {
  return sonde__get_handler(sonde__as_root(self->site.root)->shared_state);
}

void sonde__probe_update_slot(sonde__probe *self) {
  sonde_child *slot =
      sonde__get_root_instrumentation(self->site.root)->sites.items[self->index].slot;
  sonde_node *node = sonde__probe_is_idle(self) ? self->wrapper.wrapped.node : &self->wrapper.base;
  if (slot) __atomic_store_n(&slot->node, node, __ATOMIC_RELEASE); // pairs with sonde_execute
}

// Moves the branch direction bits from `from` to `to`. Relaxed: the bits are only profile hints.
static void move_branch_profile(sonde_node *from, sonde_node *to) {
  uint16_t directions = SONDE__PROFILE_TAKEN | SONDE__PROFILE_NOT_TAKEN;
  uint16_t profile = __atomic_fetch_and(&from->profile, (uint16_t)~directions, __ATOMIC_RELAXED);
  __atomic_fetch_or(&to->profile, profile & directions, __ATOMIC_RELAXED);
}

// Stores the probe in the child slot that precedes its wrapped branch node if `is_enabled`, and
// clears that slot otherwise; see sonde__record_branch.
static void set_branch_probe(sonde__probe *self, bool is_enabled) {
  sonde_node *node = self->wrapper.wrapped.node, *probe = &self->wrapper.base;
  if (!(node->tags & node->kind->tags & SONDE_TAG_BRANCH)) return;
  sonde_child *prefix = (sonde_child *)node - 1;
  if (is_enabled == (prefix->node != nullptr)) return;
  // The release store publishes the probe to the load in sonde__get_branch_probe.
  __atomic_store_n(&prefix->node, is_enabled ? probe : nullptr, __ATOMIC_RELEASE);
  move_branch_profile(is_enabled ? node : probe, is_enabled ? probe : node);
}

// Installs `chain` and the corresponding probe kind. Returns the old chain.
static const sonde__chain *set_chain(sonde__probe *self, const sonde__chain *chain) {
  const sonde__chain *old = self->chain;
  __atomic_store_n(&self->chain, chain, __ATOMIC_RELEASE); // pairs with sonde_constant_pointer
  set_branch_probe(self, chain->has_branch);

  const sonde_kind *kind =
      chain->is_single_enter ? &sonde__entering_probe : &sonde__listening_probe;
  if (chain == &sonde__counting_chain) kind = &sonde__counting_probe;
  if (chain == &sonde__empty_chain) kind = &sonde__idle_probe;
  sonde_node_become(&self->wrapper.base, kind);
  if (kind == &sonde__idle_probe) sonde__probe_update_slot(self);
  return old;
}

// Builds and installs a new chain for the probe. If `may_call_factory` and a factory must be called
// first, installs nothing and returns that pending call.
//
// The caller holds the tree lock, which prevents changes to site bindings, so the chain includes
// every enabled site binding up to its `max_epoch`. should_send_exit_event relies on that
// invariant.
static sonde__pending_factory_call rebuild_chain(sonde__probe *self, bool may_call_factory) {
  sonde__handler *handler = get_handler(self);
  sonde__pending_factory_call factory_call = {};
  const sonde__chain *chain = sonde__chain_new(handler, self, &factory_call);
  if (!chain) return (sonde__pending_factory_call){};
  if (may_call_factory && factory_call.binding) {
    sonde__chain_release(chain);
    return factory_call;
  }
  self->active_counter_mask |= chain->counted_mask;
  sonde__chain_retire(handler, set_chain(self, chain));
  sonde__trace_site(handler, &self->site,
                    sonde__probe_is_idle(self) ? "wrapper removed" : "chain built");
  return (sonde__pending_factory_call){};
}

bool sonde__probe_reserve(sonde__root_instrumentation *root_state, uint32_t index) {
  sonde__site_entry *entry = &root_state->sites.items[index];
  if (entry->probe) return true;
  sonde__probe *self = sonde_root_allocate(root_state->root, sizeof *self);
  if (!self) return false;
  *self = (sonde__probe){
      .wrapper = {.base.source = SONDE__WRAPPER_SOURCE, .wrapped = {entry->node}},
      .chain = &sonde__empty_chain,
      .counters = {SONDE__NO_COUNTER, SONDE__NO_COUNTER, SONDE__NO_COUNTER},
      .index = index,
      .site = sonde__get_site(root_state, index),
  };
  sonde_node_become(&self->wrapper.base, &sonde__idle_probe);
  entry->probe = self;
  return true;
}

void sonde__probe_invalidate(sonde__probe *self) {
  if (sonde__probe_is_stale(self)) return;
  bool was_idle = sonde__probe_is_idle(self);
  sonde_node_become(&self->wrapper.base, &sonde__stale_probe);
  if (was_idle) sonde__probe_update_slot(self);
  sonde__trace_site(get_handler(self), &self->site,
                    was_idle ? "wrapper inserted" : "wrapper invalidated");
}

bool sonde__probe_is_input(const sonde__root_instrumentation *root_state, uint32_t index,
                           const sonde_binding *binding) {
  uint32_t parent = root_state->sites.items[index].parent;
  if (!binding->inputs.criteria || parent == SONDE__NO_SITE) return false;
  sonde_site input = sonde__get_site(root_state, index),
             parent_site = sonde__get_site(root_state, parent);
  return sonde__filter_matches_site(&binding->inputs, &input) &&
         sonde__filter_matches_site(&binding->filter, &parent_site);
}

void sonde__probe_refresh(sonde__probe *self, sonde_frame *frame) {
  const sonde__handler *handler = get_handler(self);
  // Call no factory while events are suppressed, that is, for guest code run by a callback or by
  // the factory itself.
  bool may_call_factory = sonde__as_thread(frame->thread)->event_suppression_depth == 0;
  for (;;) {
    sonde__pending_factory_call factory_call = {};
    sonde__handler_lock(handler);
    // Another thread may have rebuilt the chain already.
    if (sonde__probe_is_stale(self) || (may_call_factory && self->chain->is_incomplete))
      factory_call = rebuild_chain(self, may_call_factory);
    bool calls_factory = factory_call.binding && sonde__binding_pin(factory_call.binding);
    sonde__handler_unlock(handler);
    if (!calls_factory ||
        !sonde__site_binding_create_from_factory(factory_call.binding, factory_call.probe, frame))
      return;
  }
}

void sonde__probe_add_to_snapshot(sonde_root *, sonde_node *node, sonde_snapshot *snapshot) {
  sonde__probe *self = (sonde__probe *)node;
  if (sonde__probe_is_stale(self)) rebuild_chain(self, false);
  sonde__chain_add_to_snapshot(self->chain, snapshot);
}

void sonde__probe_destroy(sonde__probe *self, sonde__site_binding **unlinked) {
  // Install the empty chain first, because the compiler may still take a snapshot of the tree and
  // read the probe's chain.
  sonde__chain_release(set_chain(self, &sonde__empty_chain));
  sonde__site_bindings_unlink(self, unlinked);
  for (int i = SONDE_FALSE_BRANCHES; i >= SONDE_ENTERS; i--) {
    if (self->counters[i] == SONDE__NO_COUNTER) continue;
    sonde__counters_release(&get_handler(self)->counters, self->counters[i]);
  }
}
