#include "instrument/counter_binding.h"
#include "instrument/probe.h"
#include <stdlib.h>

const sonde__chain sonde__empty_chain = {};
const sonde__chain sonde__counting_chain = {.counted_mask = 1 << SONDE_ENTERS};

static bool is_shared_chain(const sonde__chain *self) {
  return self == &sonde__empty_chain || self == &sonde__counting_chain;
}

static void release_chain(void *data) {
  sonde__chain *self = data;
  // Acquire-release: pairs with the other decrements of `reference_count`, so that all reads of the
  // chain happen before the free.
  if (atomic_fetch_sub_explicit(&self->reference_count, 1, memory_order_acq_rel) > 1) return;
  for (uint32_t i = 0; i < self->link_count; i++)
    sonde__refcounted_release(&self->links[i].site_binding->header);
  free(self);
}

static void release_retired_chain(sonde__retired_block *garbage) {
  release_chain(garbage);
}

typedef struct chain_builder {
  sonde__probe *probe;
  const sonde__root_instrumentation *root_state;
  sonde__chain *chain; // nullptr until the first reserve_links call
  sonde__pending_factory_call *factory_call;
} chain_builder;

// The functions that take a chain_builder and return bool return false on allocation failure.

static bool reserve_links(chain_builder *self, uint32_t count) {
  sonde__chain *resized = realloc(self->chain, sizeof *resized + count * sizeof(sonde__chain_link));
  if (!resized) return false;
  if (!self->chain)
    *resized = (sonde__chain){.retired.release = release_retired_chain, .reference_count = 1};
  self->chain = resized;
  return true;
}

static bool add_link(chain_builder *self, sonde__site_binding *site_binding,
                     sonde_listener listener, uint32_t input_index) {
  if (!reserve_links(self, self->chain ? self->chain->link_count + 1 : 1)) return false;
  sonde__chain *chain = self->chain;
  uint64_t epoch = sonde__site_binding_get_epoch(site_binding);
  sonde__refcounted_retain(&site_binding->header);
  chain->links[chain->link_count++] =
      (sonde__chain_link){listener, site_binding->binding,      site_binding,
                          epoch,    &site_binding->probe->site, input_index};
  chain->has_enter |= listener.on_enter != nullptr;
  chain->has_exit |= listener.on_exit || listener.on_input || listener.on_unwind;
  chain->has_branch |= listener.on_branch != nullptr;
  if (epoch > chain->max_epoch) chain->max_epoch = epoch;
  return true;
}

// Stores the site binding of `binding` at `probe` in `*out`, and creates it if necessary. Stores
// nullptr if the site binding is disabled, or if a factory must be called first.
static bool resolve_site_binding(chain_builder *self, sonde_binding *binding, sonde__probe *probe,
                                 sonde__site_binding **out) {
  *out = sonde__site_binding_find(binding, probe);
  if (*out) {
    if (sonde__site_binding_get_epoch(*out) == 0) *out = nullptr;
    return true;
  }
  if (binding->kind->is_factory) {
    if (!self->factory_call->binding)
      *self->factory_call = (sonde__pending_factory_call){binding, probe};
    return true;
  }
  *out = sonde__site_binding_new(binding, probe);
  return *out != nullptr;
}

static const sonde__chain_link *find_input_link(const sonde__probe *probe,
                                                const sonde_binding *binding) {
  if (!probe || sonde__probe_is_stale(probe)) return nullptr;
  for (uint32_t i = 0; i < probe->chain->link_count; i++) {
    const sonde__chain_link *link = &probe->chain->links[i];
    if (link->binding == binding && link->listener.on_input && sonde__link_is_live(link))
      return link;
  }
  return nullptr;
}

// Returns the index of the probe's site among the inputs of its parent for `binding`. Inputs
// usually execute in child order, so the backward search stops at the first sibling whose chain
// link has an `input_index`.
static uint32_t compute_input_index(const chain_builder *self, const sonde_binding *binding) {
  const sonde__site_entry *entries = self->root_state->sites.items;
  uint32_t count = 0;
  for (uint32_t i = entries[self->probe->index].previous; i != SONDE__NO_SITE;
       i = entries[i].previous) {
    const sonde__chain_link *sibling_link = find_input_link(entries[i].probe, binding);
    if (sibling_link) return sibling_link->input_index + 1 + count;
    sonde_site sibling = sonde__get_site(self->root_state, i);
    count += sonde__filter_matches_site(&binding->inputs, &sibling);
  }
  return count;
}

static bool add_input_link(chain_builder *self, sonde_binding *binding) {
  if (!sonde__probe_is_input(self->root_state, self->probe->index, binding)) return true;
  sonde__probe *parent =
      self->root_state->sites.items[self->root_state->sites.items[self->probe->index].parent].probe;
  // The parent has no probe if a concurrent attach has not processed this root yet. That attach
  // will invalidate the chain.
  if (!parent) return true;
  sonde__site_binding *site_binding;
  if (!resolve_site_binding(self, binding, parent, &site_binding)) return false;
  if (!site_binding || !site_binding->listener.on_input) return true;
  const sonde_listener *parent_listener = &site_binding->listener;
  sonde_listener listener = {.on_input = parent_listener->on_input,
                             .data = parent_listener->data,
                             .module = parent_listener->module};
  return add_link(self, site_binding, listener, compute_input_index(self, binding));
}

static bool add_site_link(chain_builder *self, sonde_binding *binding) {
  if (!sonde__filter_matches_site(&binding->filter, &self->probe->site)) return true;
  sonde__site_binding *site_binding;
  if (!resolve_site_binding(self, binding, self->probe, &site_binding)) return false;
  if (!site_binding) return true;
  sonde_listener listener = site_binding->listener;
  listener.on_input = nullptr;
  return add_link(self, site_binding, listener, 0);
}

// Adds the input link, then the site link, of each execution binding. Exit dispatch iterates over
// the links in reverse, so a binding's input event follows its exit event.
static bool add_links(chain_builder *self, sonde__handler *handler) {
  SONDE__FOR_EACH_BINDING(binding, handler, SONDE__EXECUTION) {
    if (add_input_link(self, binding) && add_site_link(self, binding)) continue;
    sonde__binding_report_missed_events(binding, self->root_state->root, nullptr);
    return false;
  }
  return true;
}

static bool is_metered_site(sonde__handler *handler, const sonde_site *site) {
  SONDE__FOR_EACH_BINDING(meter, handler, SONDE__STEPS) {
    if (sonde__filter_matches_site(&meter->filter, site)) return true;
  }
  return false;
}

const sonde__chain *sonde__chain_new(sonde__handler *handler, sonde__probe *probe,
                                     sonde__pending_factory_call *factory_call) {
  chain_builder self = {probe, sonde__get_root_instrumentation(probe->site.root), nullptr,
                        factory_call};
  if (!add_links(&self, handler)) {
    if (self.chain) release_chain(self.chain);
    return nullptr;
  }

  uint8_t counted_mask = sonde__counts_get_requested_mask(self.root_state, probe->index);
  bool is_metered = is_metered_site(handler, &probe->site);
  bool counts_branches = counted_mask > sonde__counting_chain.counted_mask;
  if (!self.chain && !is_metered && !counts_branches && !factory_call->binding) {
    return counted_mask ? &sonde__counting_chain : &sonde__empty_chain;
  }
  if (!self.chain && !reserve_links(&self, 0)) return nullptr;
  self.chain->counted_mask = counted_mask;
  self.chain->is_metered = is_metered;
  self.chain->is_incomplete = factory_call->binding != nullptr;
  self.chain->has_branch |= counts_branches;
  self.chain->is_single_enter = self.chain->link_count == 1 && self.chain->has_enter &&
                                !self.chain->has_exit && !(counted_mask >> SONDE_ENTERS & 1) &&
                                !is_metered && !factory_call->binding;
  return self.chain;
}

void sonde__chain_release(const sonde__chain *self) {
  if (!is_shared_chain(self)) release_chain((sonde__chain *)self);
}

void sonde__chain_retire(sonde__handler *handler, const sonde__chain *self) {
  if (!is_shared_chain(self)) sonde__retire_block(handler, (sonde__retired_block *)&self->retired);
}

void sonde__chain_add_to_snapshot(const sonde__chain *self, sonde_snapshot *snapshot) {
  // Copy only the fields that dispatch reads: another thread may be modifying `reference_count`.
  size_t size =
      (size_t)((const char *)&self->links[self->link_count] - (const char *)&self->link_count);
  if (is_shared_chain(self) || !sonde_snapshot_add(snapshot, &self->link_count, size)) return;
  for (uint32_t i = 0; i < self->link_count; i++) {
    sonde_snapshot_add_module(snapshot, self->links[i].listener.module);
  }
  sonde__chain *retained = (sonde__chain *)self;
  // Relaxed: the probe's reference keeps the chain alive.
  atomic_fetch_add_explicit(&retained->reference_count, 1, memory_order_relaxed);
  if (!sonde_snapshot_add_release_callback(snapshot, release_chain, retained))
    release_chain(retained);
}
