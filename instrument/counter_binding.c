#include "instrument/counter_binding.h"
#include "instrument/probe.h"
#include <stdlib.h>
#include <utlist.h>

constexpr uint64_t UNCOUNTED = UINT64_MAX;

typedef struct sonde__counter_baseline {
  struct sonde__counter_baseline *next;
  const sonde_binding *binding; // outlives the baseline
  SONDE_ARRAY(uint64_t) values; // by site index; UNCOUNTED where the binding does not match
} sonde__counter_baseline;

static sonde_counted get_counted_event(const sonde_binding *binding) {
  return binding->callbacks.counter.counts;
}

static bool has_baseline(const sonde__counter_baseline *self, uint32_t index) {
  return self && index < self->values.count && self->values.items[index] != UNCOUNTED;
}

static sonde__counter_baseline *find_baseline(const sonde_binding *binding,
                                              const sonde__root_instrumentation *root_state) {
  sonde__counter_baseline *baseline;
  LL_SEARCH_SCALAR(root_state->baselines, baseline, binding, binding);
  return baseline;
}

uint8_t sonde__counts_get_requested_mask(const sonde__root_instrumentation *root_state,
                                         uint32_t index) {
  unsigned mask = 0;
  const sonde__counter_baseline *baseline;
  LL_FOREACH(root_state->baselines, baseline) {
    if (has_baseline(baseline, index)) mask |= 1U << get_counted_event(baseline->binding);
  }
  return (uint8_t)mask;
}

static sonde_status set_counter_allocation_error(const sonde__counter_storage *counters,
                                                 sonde_error *error) {
  if (!sonde__counters_is_exhausted(counters)) {
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating counters");
  }
  return sonde_error_set(error, SONDE_NO_MEMORY,
                         "counter limit of %d sites exceeded; use a narrower filter",
                         counters->limit);
}

sonde_status sonde__counts_prepare(sonde__handler *handler, sonde_error *error) {
  sonde__handler_lock(handler);
  sonde__counter_storage *counters = &handler->counters;
  sonde_status status =
      sonde__counters_open(counters) ? SONDE_OK : set_counter_allocation_error(counters, error);
  sonde__handler_unlock(handler);
  return status;
}

// Returns the baseline of `binding`, created or extended to have a value for every site. Returns
// nullptr on allocation failure.
static sonde__counter_baseline *ensure_baseline(const sonde_binding *binding,
                                                sonde__root_instrumentation *root_state) {
  sonde__counter_baseline *baseline = find_baseline(binding, root_state);
  if (!baseline) {
    baseline = calloc(1, sizeof *baseline);
    if (!baseline) return nullptr;
    baseline->binding = binding;
    LL_PREPEND(root_state->baselines, baseline);
  }
  size_t missing_count = root_state->sites.count - baseline->values.count;
  if (!sonde_array_reserve(&baseline->values, missing_count)) return nullptr;
  while (missing_count-- > 0) baseline->values.items[baseline->values.count++] = UNCOUNTED;
  return baseline;
}

sonde_status sonde__counts_begin(sonde_binding *binding, sonde__root_instrumentation *root_state,
                                 sonde_error *error) {
  sonde__counter_storage *counters = &binding->handler->counters;
  sonde__site_scan scan;
  if (!sonde__scan_start(&scan, root_state, &binding->filter))
    return set_counter_allocation_error(counters, error);
  const sonde__site_entry *entry = sonde__scan_next(&scan);
  if (!entry) return SONDE_OK;

  sonde__counter_baseline *baseline = ensure_baseline(binding, root_state);
  if (!baseline) return set_counter_allocation_error(counters, error);
  for (; entry; entry = sonde__scan_next(&scan)) {
    if (has_baseline(baseline, scan.index)) continue;
    int32_t *counter = &entry->probe->counters[get_counted_event(binding)];
    if (*counter == SONDE__NO_COUNTER) *counter = sonde__counters_allocate(counters);
    if (*counter == SONDE__NO_COUNTER) return set_counter_allocation_error(counters, error);
    // NOLINTNEXTLINE(*.NullDereference): `entry` exists, so ensure_baseline allocated its value
    baseline->values.items[scan.index] = sonde__counters_get_total(counters, *counter);
  }
  return SONDE_OK;
}

static void delete_baseline(sonde__root_instrumentation *root_state,
                            sonde__counter_baseline *baseline) {
  LL_DELETE(root_state->baselines, baseline);
  sonde_array_free(&baseline->values);
  free(baseline);
}

void sonde__counts_end(const sonde_binding *binding, sonde__root_instrumentation *root_state) {
  sonde__counter_baseline *baseline = find_baseline(binding, root_state);
  if (!baseline) return;
  delete_baseline(root_state, baseline);

  // Release the counters that no binding uses. Otherwise an attach that failed at
  // SONDE_MAX_COUNTERS would leave all counters allocated.
  sonde_counted counted = get_counted_event(binding);
  for (uint32_t i = 0; i < root_state->sites.count; i++) {
    sonde__probe *probe = root_state->sites.items[i].probe;
    if (!probe || probe->counters[counted] == SONDE__NO_COUNTER) continue;
    if ((probe->active_counter_mask | sonde__counts_get_requested_mask(root_state, i)) >> counted &
        1)
      continue;
    sonde__counters_release(&binding->handler->counters, probe->counters[counted]);
    probe->counters[counted] = SONDE__NO_COUNTER;
  }
}

void sonde__counts_end_all(sonde__root_instrumentation *root_state) {
  while (root_state->baselines) delete_baseline(root_state, root_state->baselines);
}

typedef struct count_reader {
  sonde_binding *binding; // pinned for the duration of the read
  bool should_reset;
  sonde_count_fn *visit; // may be nullptr
  void *data;
} count_reader;

// Returns the count of the current site of `scan` since the binding's baseline, and advances the
// baseline if `self->should_reset`. The caller holds the tree lock.
static uint64_t read_count(const count_reader *self, const sonde__site_scan *scan) {
  sonde__counter_baseline *baseline = find_baseline(self->binding, scan->root_state);
  if (!has_baseline(baseline, scan->index)) return 0;
  int32_t counter =
      scan->root_state->sites.items[scan->index].probe->counters[get_counted_event(self->binding)];
  uint64_t sum = sonde__counters_get_total(&self->binding->handler->counters, counter);
  uint64_t count = sum - baseline->values.items[scan->index];
  if (self->should_reset) baseline->values.items[scan->index] = sum;
  return count;
}

static bool visit_site_count(void *data, const sonde__site_scan *scan) {
  const count_reader *self = data;
  sonde__handler_lock(self->binding->handler);
  bool is_live =
      sonde__binding_is_live(self->binding) && sonde__refcounted_is_live(&scan->root_state->header);
  uint64_t count = is_live ? read_count(self, scan) : 0;
  sonde__handler_unlock(self->binding->handler);
  if (is_live && self->visit) self->visit(self->data, &scan->site, count);
  return is_live;
}

static bool read_root_counts(count_reader *self, sonde__root_instrumentation *root_state) {
  const sonde_binding *binding = self->binding;
  return sonde__visit_sites(binding->handler, root_state, &binding->filter, visit_site_count, self);
}

static sonde_status read_all_counts(count_reader self) {
  if (self.binding->kind->category != SONDE__COUNTS) return SONDE_BAD_ARGUMENT;
  if (!sonde__binding_is_live(self.binding) || !sonde__binding_pin(self.binding)) {
    return SONDE_BAD_STATE;
  }
  bool ok = true;
  SONDE__FOR_EACH_ROOT(root_state, self.binding->handler) {
    ok &= read_root_counts(&self, root_state);
  }
  sonde__binding_unpin(self.binding);
  return ok ? SONDE_OK : SONDE_NO_MEMORY;
}

sonde_status sonde_counts_read(sonde_binding *self, sonde_count_fn *visit, void *data) {
  return read_all_counts((count_reader){.binding = self, .visit = visit, .data = data});
}

sonde_status sonde_counts_take(sonde_binding *self, sonde_count_fn *visit, void *data) {
  return read_all_counts(
      (count_reader){.binding = self, .should_reset = true, .visit = visit, .data = data});
}

sonde_status sonde_counts_reset(sonde_binding *self) {
  return sonde_counts_take(self, nullptr, nullptr);
}

void sonde__counts_report_unload(sonde__handler *handler, sonde__root_instrumentation *root_state) {
  SONDE__FOR_EACH_BINDING(binding, handler, SONDE__COUNTS) {
    const sonde_counter *counter = &binding->callbacks.counter;
    count_reader final_reader = {binding, .should_reset = true, .visit = counter->on_unload,
                                 .data = counter->data};
    if (final_reader.visit && !read_root_counts(&final_reader, root_state))
      sonde__binding_report_missed_events(binding, root_state->root, nullptr);
  }
}
