#include "instrument/sections.h"
#include "instrument/nearest_section.h"

// Builds the root's site index if the filter of `binding` accepts the root. Returns false on
// allocation failure. The caller holds the tree lock.
static bool index_root_for_binding(const sonde_binding *binding,
                                   sonde__root_instrumentation *root_state) {
  sonde__site_scan scan;
  return sonde__scan_start(&scan, root_state, &binding->filter);
}

bool sonde__sections_prepare(sonde__handler *handler, sonde__root_instrumentation *root_state) {
  SONDE__FOR_EACH_BINDING(binding, handler, SONDE__SECTIONS) {
    if (!index_root_for_binding(binding, root_state)) return false;
  }
  return true;
}

typedef struct section_report {
  sonde_event event;
  const sonde__site_range *added; // nullptr unless reporting the sites that a rewrite added
} section_report;

// Returns whether the binding receives an event for the current site of `scan`. A site whose
// `creation_serial` exceeds the binding's `serial` is reported by the rewrite that added it; an
// older site is reported on root load or by replay.
static bool should_report(const section_report *self, const sonde__site_scan *scan) {
  if (self->event.type == SONDE_EVENT_SECTION_UNLOAD) return !scan->entry.is_duplicate;
  bool is_newer = scan->entry.creation_serial > self->event.binding->serial;
  if (!self->added) return !is_newer && !scan->entry.is_replaced;
  return is_newer && !scan->entry.is_duplicate && scan->index >= self->added->first &&
         scan->index < self->added->end;
}

typedef void section_fn(void *data, const sonde_event *event);

static section_fn *get_callback(const section_report *self) {
  const sonde_section_listener *listener = &self->event.binding->callbacks.section;
  return self->event.type == SONDE_EVENT_SECTION_LOAD ? listener->on_load : listener->on_unload;
}

static bool report_site(void *data, const sonde__site_scan *scan) {
  section_report *self = data;
  const sonde_binding *binding = self->event.binding;
  if (!sonde__binding_is_live(binding)) return false;
  self->event.site = &scan->site;
  if (should_report(self, scan)) get_callback(self)(binding->callbacks.data, &self->event);
  return true;
}

static void report_root(sonde_binding *binding, sonde__root_instrumentation *root_state,
                        sonde_event_type type, const sonde__site_range *added) {
  section_report self = {{.type = type, .binding = binding}, added};
  if (!get_callback(&self)) return;
  if (sonde__visit_sites(binding->handler, root_state, &binding->filter, report_site, &self))
    return;
  sonde__handler_lock(binding->handler);
  if (sonde__refcounted_is_live(&root_state->header))
    sonde__binding_report_missed_events(binding, root_state->root, nullptr);
  sonde__handler_unlock(binding->handler);
}

void sonde__sections_report(sonde__list_iterator listeners, sonde__root_instrumentation *root_state,
                            sonde_event_type type) {
  SONDE__FOR_EACH_BINDING_IN(binding, listeners) {
    report_root(binding, root_state, type, nullptr);
  }
}

void sonde__sections_report_added_sites(sonde__list_iterator listeners,
                                        sonde__root_instrumentation *root_state,
                                        sonde__site_range added) {
  SONDE__FOR_EACH_BINDING_IN(binding, listeners) {
    report_root(binding, root_state, SONDE_EVENT_SECTION_LOAD, &added);
  }
}

static sonde_status set_out_of_memory_error(sonde_error *error) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory indexing a root's sites");
}

static sonde_status prepare_replay(sonde_binding *self, sonde_error *error) {
  if (!self->callbacks.section.include_existing) return SONDE_OK;
  SONDE__FOR_EACH_ROOT(root_state, self->handler) {
    sonde__handler_lock(self->handler);
    bool ok =
        !sonde__refcounted_is_live(&root_state->header) || index_root_for_binding(self, root_state);
    sonde__handler_unlock(self->handler);
    if (!ok) return set_out_of_memory_error(error);
  }
  return SONDE_OK;
}

static void replay_sections(sonde_binding *self, sonde__list_iterator *roots) {
  if (!self->callbacks.section.include_existing) return;
  for (sonde__root_instrumentation *root_state; (root_state = sonde__list_iterator_next(roots));) {
    report_root(self, root_state, SONDE_EVENT_SECTION_LOAD, nullptr);
  }
}

static const sonde__binding_kind section_kind = {
    .name = "section listener",
    .category = SONDE__SECTIONS,
    .criteria = SONDE__BY_SITE,
    .prepare = prepare_replay,
    .on_attached = replay_sections,
};

sonde_status sonde_attach_section_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                           const sonde_section_listener *listener,
                                           sonde_binding **out, sonde_error *error) {
  return sonde__attach_binding(self, &section_kind, filter,
                               SONDE__MAKE_CALLBACKS(section, listener), out, error);
}

typedef struct site_query {
  void (*visit)(void *data, const sonde_site *site);
  void *data;
} site_query;

static bool visit_query_site(void *data, const sonde__site_scan *scan) {
  const site_query *self = data;
  if (!scan->entry.is_replaced) self->visit(self->data, &scan->site);
  return true;
}

static sonde_status run_query(sonde_instrumenter *self, sonde__filter *filter, site_query query,
                              sonde_error *error) {
  sonde__handler *handler = self->handler;
  sonde__handler_lock(handler);
  sonde_status status = sonde__instrumenter_check_live(self, error);
  bool ok = sonde__nearest_resolve(handler, filter);
  sonde__handler_unlock(handler);
  if (status != SONDE_OK) return status;
  if (!ok) return set_out_of_memory_error(error);

  SONDE__FOR_EACH_ROOT(root_state, handler) {
    ok &= sonde__visit_sites(handler, root_state, filter, visit_query_site, &query);
  }
  return ok ? SONDE_OK : set_out_of_memory_error(error);
}

sonde_status sonde_query_sites(sonde_instrumenter *self, const sonde_filter *filter,
                               void (*visit)(void *data, const sonde_site *site), void *data,
                               sonde_error *error) {
  sonde__filter copy;
  sonde_status status = sonde__filter_init(&copy, self, filter, SONDE__BY_SITE, error);
  if (status == SONDE_OK) status = run_query(self, &copy, (site_query){visit, data}, error);
  sonde__filter_clear(&copy);
  return status;
}
