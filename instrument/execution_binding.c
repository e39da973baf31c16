#include "instrument/execution_binding.h"
#include "instrument/counter_binding.h"
#include "instrument/nearest_section.h"
#include "instrument/probe.h"
#include "instrument/trace.h"
#include "instrument/tree_rewrite.h"
#include <sonde/language.h>

// Functions with a `root_state` parameter require the tree lock.

static bool is_counter(const sonde_binding *binding) {
  return binding->kind->category == SONDE__COUNTS;
}

static bool needs_probes(const sonde__root_instrumentation *root_state) {
  return sonde__refcounted_is_live(&root_state->header) && root_state->has_run;
}

static sonde_status set_out_of_memory_error(sonde_error *error) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating probes");
}

// Iterates over the sites where a binding requires probes: the matching sites, then their inputs.
typedef struct probe_site_iterator {
  const sonde_binding *binding;
  sonde__site_scan scan;
  uint32_t match_count; // the matching sites visited so far, excluding inputs
  uint32_t next_input;
} probe_site_iterator;

static bool probe_sites_start(probe_site_iterator *self, const sonde_binding *binding,
                              sonde__root_instrumentation *root_state) {
  *self = (probe_site_iterator){.binding = binding};
  return sonde__scan_start(&self->scan, root_state, &binding->filter);
}

static bool probe_sites_next(probe_site_iterator *self, uint32_t *index) {
  if (sonde__scan_next(&self->scan)) {
    self->match_count++;
    *index = self->scan.index;
    return true;
  }
  while (self->match_count > 0 && self->binding->inputs.criteria &&
         self->next_input < self->scan.end) {
    *index = self->next_input++;
    if (sonde__probe_is_input(self->scan.root_state, *index, self->binding)) return true;
  }
  return false;
}

// Allocates the probes and counters that `binding` requires in the root. Idempotent.
static sonde_status reserve_probes(sonde_binding *binding, sonde__root_instrumentation *root_state,
                                   sonde_error *error) {
  sonde__rewrite_prepare_tags(binding, root_state);
  probe_site_iterator sites;
  if (!probe_sites_start(&sites, binding, root_state)) return set_out_of_memory_error(error);
  for (uint32_t index; probe_sites_next(&sites, &index);) {
    if (!sonde__probe_reserve(root_state, index)) return set_out_of_memory_error(error);
  }
  return is_counter(binding) ? sonde__counts_begin(binding, root_state, error) : SONDE_OK;
}

// Invalidates the probes that `binding` requires, and inserts idle probes if `is_attaching`.
// Compiled code is invalidated even if the probes are already stale or idle, because
// sonde_event_switch_off leaves it valid.
static void invalidate_probes(const sonde_binding *binding, sonde__root_instrumentation *root_state,
                              bool is_attaching) {
  probe_site_iterator sites = {};
  bool has_probes = false;
  if (root_state->is_indexed && probe_sites_start(&sites, binding, root_state)) {
    for (uint32_t index; probe_sites_next(&sites, &index);) {
      sonde__probe *probe = root_state->sites.items[index].probe;
      has_probes |= probe != nullptr;
      if (probe && (is_attaching || !sonde__probe_is_idle(probe))) sonde__probe_invalidate(probe);
    }
  }
  if (is_attaching)
    sonde__trace_visit(binding, root_state->root, sites.match_count, sites.scan.end);
  if (!has_probes) return;
  sonde__rewrite_update_fusions(binding->handler, root_state);
  sonde__root_increment_version(root_state->root);
}

// Allocates and inserts the probes that `binding` requires in the root. The binding is already
// live, so an allocation failure is reported on the error stream instead of failing the attach.
static void install_probes(sonde_binding *binding, sonde__root_instrumentation *root_state) {
  sonde_error error = {};
  if (reserve_probes(binding, root_state, &error) != SONDE_OK) {
    sonde__binding_report_missed_events(binding, root_state->root, &error);
    sonde_error_clear(&error);
  }
  invalidate_probes(binding, root_state, true);
}

void sonde__instrument_root(sonde__handler *handler, sonde__root_instrumentation *root_state) {
  if (!root_state->has_run) return;
  for (int category = SONDE__EXECUTION; category <= SONDE__STEPS; category++) {
    SONDE__FOR_EACH_BINDING(binding, handler, category) {
      install_probes(binding, root_state);
    }
  }
}

bool sonde__is_probe_requested(sonde__handler *handler,
                               const sonde__root_instrumentation *root_state, uint32_t index) {
  sonde_site site = sonde__get_site(root_state, index);
  for (int category = SONDE__EXECUTION; category <= SONDE__STEPS; category++) {
    SONDE__FOR_EACH_BINDING(binding, handler, category) {
      if (sonde__filter_matches_site(&binding->filter, &site)) return true;
      if (sonde__probe_is_input(root_state, index, binding)) return true;
    }
  }
  return false;
}

static void invalidate_old_section(void *data) {
  const sonde_binding *binding = data;
  if (binding->kind->category == SONDE__SECTIONS) return;
  SONDE__FOR_EACH_ROOT(root_state, binding->handler) {
    invalidate_probes(binding, root_state, false);
  }
}

bool sonde__update_nearest_bindings(sonde__handler *handler,
                                    sonde__root_instrumentation *root_state) {
  bool ok = true;
  for (int category = SONDE__EXECUTION; category <= SONDE__SECTIONS; category++) {
    SONDE__FOR_EACH_BINDING(binding, handler, category) {
      if (!sonde__has_nearest_criterion(&binding->filter)) continue;
      ok &= sonde__nearest_update(&binding->filter, root_state, invalidate_old_section, binding);
    }
  }
  return ok;
}

sonde__site_binding *sonde__destroy_root_probes(sonde__root_instrumentation *root_state) {
  sonde__site_binding *unlinked = nullptr;
  sonde__counts_end_all(root_state);
  // Destroy the probes in reverse order: released counter indexes are reused LIFO, so the next root
  // receives them in ascending order.
  for (size_t i = root_state->sites.count; i-- > 0;) {
    if (root_state->sites.items[i].probe)
      sonde__probe_destroy(root_state->sites.items[i].probe, &unlinked);
  }
  return unlinked;
}

static sonde_status reserve_all_probes(sonde_binding *self, sonde_error *error) {
  sonde__handler *handler = self->handler;
  sonde_status status = is_counter(self) ? sonde__counts_prepare(handler, error) : SONDE_OK;
  SONDE__FOR_EACH_ROOT(root_state, handler) {
    if (status != SONDE_OK) break;
    sonde__handler_lock(handler);
    if (needs_probes(root_state)) status = reserve_probes(self, root_state, error);
    sonde__unlock_handler_and_report_loads(handler, root_state);
  }
  return status;
}

static void install_all_probes(sonde_binding *self, sonde__list_iterator *roots) {
  for (sonde__root_instrumentation *root_state; (root_state = sonde__list_iterator_next(roots));) {
    sonde__handler_lock(self->handler);
    if (needs_probes(root_state) && sonde__binding_is_live(self)) install_probes(self, root_state);
    sonde__unlock_handler_and_report_loads(self->handler, root_state);
  }
  sonde__reclaim_retired_blocks(self->handler);
}

static void invalidate_all_probes(sonde_binding *self) {
  SONDE__FOR_EACH_ROOT(root_state, self->handler) {
    sonde__handler_lock(self->handler);
    if (needs_probes(root_state)) {
      if (is_counter(self)) sonde__counts_end(self, root_state);
      invalidate_probes(self, root_state, false);
    }
    sonde__handler_unlock(self->handler);
  }
  sonde__reclaim_retired_blocks(self->handler);
}

#define PROBE_HOOKS                                                                             \
  .criteria = SONDE__BY_SITE, .prepare = reserve_all_probes, .on_attached = install_all_probes, \
  .on_detached = invalidate_all_probes

static const sonde__binding_kind listener_kind = {"listener", SONDE__EXECUTION, PROBE_HOOKS};
static const sonde__binding_kind factory_kind = {"factory", SONDE__EXECUTION, .is_factory = true,
                                                 PROBE_HOOKS};
static const sonde__binding_kind counter_kind = {"counter", SONDE__COUNTS, PROBE_HOOKS};
static const sonde__binding_kind meter_kind = {"step meter", SONDE__STEPS,
                                               .watch_flag = SONDE__WATCH_STEPS, PROBE_HOOKS};

bool sonde_exits_watched(const sonde_frame *frame) {
  sonde__handler *handler = sonde__get_handler(sonde__as_thread(frame->thread)->shared_state);
  SONDE__FOR_EACH_BINDING(binding, handler, SONDE__EXECUTION) {
    if (binding->owner->context) continue; // skip the bindings that a language owns
    if (binding->kind->is_factory || binding->callbacks.execution.on_exit) return true;
  }
  return false;
}

sonde_status sonde_attach_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                   const sonde_listener *listener, sonde_binding **out,
                                   sonde_error *error) {
  return sonde__attach_binding(self, &listener_kind, filter,
                               SONDE__MAKE_CALLBACKS(execution, listener), out, error);
}

sonde_status sonde_attach_factory(sonde_instrumenter *self, const sonde_filter *filter,
                                  const sonde_factory *factory, sonde_binding **out,
                                  sonde_error *error) {
  return sonde__attach_binding(self, &factory_kind, filter, SONDE__MAKE_CALLBACKS(factory, factory),
                               out, error);
}

sonde_status sonde_attach_counter(sonde_instrumenter *self, const sonde_filter *filter,
                                  const sonde_counter *counter, sonde_binding **out,
                                  sonde_error *error) {
  if ((unsigned)counter->counts > SONDE_FALSE_BRANCHES) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "counter.counts is %d, which is not a sonde_counted value",
                           counter->counts);
  }
  return sonde__attach_binding(self, &counter_kind, filter, SONDE__MAKE_CALLBACKS(counter, counter),
                               out, error);
}

sonde_status sonde__attach_step_meter(sonde_instrumenter *language, sonde_binding **out,
                                      sonde_error *error) {
  sonde_tags steps = SONDE_TAG_ROOT | SONDE_TAG_STATEMENT | SONDE_TAG_BRANCH;
  sonde_filter filter = {.tags = steps & language->tag_map->declared};
  return sonde__attach_binding(language, &meter_kind, &filter, &(sonde__callbacks){}, out, error);
}

sonde_status sonde_binding_rearm(sonde_binding *self) {
  if (self->kind->category != SONDE__EXECUTION) return SONDE_BAD_ARGUMENT;
  sonde__handler_lock(self->handler);
  bool is_live = sonde__binding_is_live(self) && sonde__binding_pin(self);
  if (is_live) sonde__site_bindings_enable_all(self);
  sonde__list_iterator roots = sonde__list_iterator_open(&self->handler->roots);
  sonde__handler_unlock(self->handler);

  if (is_live) install_all_probes(self, &roots);
  sonde__list_iterator_close(&roots);
  if (is_live) sonde__binding_unpin(self);
  return is_live ? SONDE_OK : SONDE_BAD_STATE;
}
