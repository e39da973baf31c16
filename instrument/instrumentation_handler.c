// The handler's lifecycle, and its root and thread hooks. handler_internal.h has an overview.
#include "instrument/control_request.h"
#include "instrument/counter_binding.h"
#include "instrument/execution_binding.h"
#include "instrument/sections.h"
#include "instrument/trace.h"
#include "instrument/tree_rewrite.h"
#include "instrument/verify.h"
#include <stdlib.h>
#include <utlist.h>

// Adds the root to `self->roots` and queues its source load events. On allocation failure, returns
// false and leaves the root unregistered. The caller holds the tree lock.
static bool register_root(sonde__handler *self, sonde__root_instrumentation *root_state) {
  if (!sonde__sections_prepare(self, root_state)) return false;
  if (!sonde__update_nearest_bindings(self, root_state)) return false;
  if (!sonde__list_add(&self->roots, &root_state->header)) return false;
  if (!sonde__sources_queue_events(self, root_state->root, SONDE_EVENT_SOURCE_LOAD)) {
    sonde__list_remove(&self->roots, &root_state->header);
    return false;
  }
  sonde__as_root(root_state->root)->probes = root_state;
  sonde__trace_root(self, root_state->root, "loaded");
  sonde__verify_tree(self, root_state);
  return true;
}

static void delete_root_state(sonde__handler *self, sonde__root_instrumentation *root_state) {
  // A thread that is iterating over the roots may still read the site count, under the lock.
  sonde__handler_lock(self);
  sonde_array_free(&root_state->sites);
  sonde__handler_unlock(self);
  free(root_state->checksums);
  sonde__refcounted_release(&root_state->header);
}

static sonde_status on_publish(void *data, sonde_root *root) {
  sonde__handler *self = data;
  sonde__root_instrumentation *root_state = sonde__refcounted_new(sizeof *root_state);
  if (!root_state) return SONDE_NO_MEMORY;
  root_state->root = root;
  root_state->tag_map = sonde__tags_find_map(&self->tags, sonde_root_language(root));

  sonde__handler_lock(self);
  if (!register_root(self, root_state)) {
    sonde__handler_unlock(self);
    delete_root_state(self, root_state);
    return SONDE_NO_MEMORY;
  }
  // `listeners` contains the bindings attached before this critical section; later bindings find
  // the root in `self->roots`.
  sonde__list_iterator listeners = sonde__list_iterator_open(&self->bindings[SONDE__SECTIONS]);
  bool has_source_events = self->sources.queue != nullptr;
  sonde__handler_unlock(self);

  if (has_source_events) sonde__sources_dispatch_events(self);
  sonde__sections_report(listeners, root_state, SONDE_EVENT_SECTION_LOAD);
  return SONDE_OK;
}

static void on_first_run(void *data, sonde_root *root) {
  sonde__handler *self = data;
  sonde__root_instrumentation *root_state = sonde__get_root_instrumentation(root);
  sonde__handler_lock(self);
  if (!root_state->has_run) { // another thread may have started the root concurrently
    root_state->has_run = true;
    sonde__trace_root(self, root, "first run");
    // On allocation failure, the source's run event is queued when another root of that source
    // first runs.
    (void)sonde__sources_queue_events(self, root, SONDE_EVENT_SOURCE_RUN);
    sonde__instrument_root(self, root_state);
  }
  sonde__unlock_handler_and_report_loads(self, root_state);
}

static void on_unload(void *data, sonde_root *root) {
  sonde__handler *self = data;
  sonde__root_instrumentation *root_state = sonde__get_root_instrumentation(root);
  sonde__list_iterator listeners = sonde__list_iterator_open(&self->bindings[SONDE__SECTIONS]);
  sonde__sections_report(listeners, root_state, SONDE_EVENT_SECTION_UNLOAD);
  sonde__counts_report_unload(self, root_state);

  sonde__handler_lock(self);
  sonde__trace_root(self, root, "unloaded");
  sonde__verify_checksums(self, root_state);
  sonde__site_binding *unlinked = sonde__destroy_root_probes(root_state);
  sonde__list_remove(&self->roots, &root_state->header);
  sonde__as_root(root)->probes = nullptr;
  sonde__handler_unlock(self);
  sonde__site_bindings_destroy_unlinked(unlinked);
  sonde__reclaim_retired_blocks(self);
  delete_root_state(self, root_state);
}

sonde__handler *sonde__handler_new(sonde__shared_state *shared_state,
                                   const sonde__handler_settings *settings) {
  sonde__handler *self = calloc(1, sizeof *self);
  if (!self) return nullptr;
  self->shared_state = shared_state;
  self->settings = *settings;
  sonde__counters_init(&self->counters, SONDE_MAX_COUNTERS);
  shared_state->tracks_nodes = settings->is_verifying;
  shared_state->roots = (sonde__root_hooks){
      .data = self,
      .on_publish = on_publish,
      .on_first_run = on_first_run,
      .on_unload = on_unload,
      .on_begin_change = sonde__rewrite_begin,
      .replace = sonde__rewrite_replace_child,
      .end_change = sonde__rewrite_end,
  };
  return self;
}

sonde_status sonde__handler_add_language(sonde__handler *self, const sonde_language *language,
                                         sonde_error *error) {
  return sonde__tags_add_language(&self->tags, language, error);
}

void sonde__handler_delete(sonde__handler *self) {
  if (!self) return;
  // Dispose all instrumenters before freeing any, because an `on_release` callback may use another
  // instrumenter.
  sonde_instrumenter *instrumenter, *next;
  LL_FOREACH(self->instrumenters, instrumenter) {
    sonde__instrumenter_dispose(instrumenter);
  }
  LL_FOREACH_SAFE(self->instrumenters, instrumenter, next) {
    sonde__refcounted_release(&instrumenter->header);
  }
  for (int category = 0; category < SONDE__CATEGORY_COUNT; category++) {
    sonde__list_destroy(&self->bindings[category]);
  }
  sonde__list_destroy(&self->roots);
  sonde__free_retired_blocks(self);
  sonde__tags_destroy(&self->tags);
  sonde__verify_destroy(self);
  sonde__sources_destroy(&self->sources);
  sonde__counters_destroy(&self->counters);
  self->shared_state->roots = (sonde__root_hooks){};
  free(self);
}

bool sonde__handler_add_thread(sonde__handler *self, sonde__thread *thread) {
  thread->listener_snapshots = self->listener_snapshots;
  thread->instrumentation = calloc(1, sizeof *thread->instrumentation);
  if (!thread->instrumentation) return false;
  sonde__handler_lock(self);
  bool ok = sonde__counters_add_thread(&self->counters, thread);
  sonde__handler_unlock(self);
  return ok;
}

void sonde__handler_remove_thread(sonde__handler *self, sonde__thread *thread) {
  sonde__handler_lock(self);
  sonde__counters_remove_thread(&self->counters, thread);
  sonde__handler_unlock(self);
  sonde__thread_instrumentation_delete(thread->instrumentation);
}

// Listener dispatch tests `event_suppression_depth`. A counting probe has no test, so its
// increments are redirected to the sink array instead.
static void set_counters_suppressed(sonde__handler *self, sonde__thread *thread,
                                    bool is_suppressed) {
  sonde__handler_lock(self);
  sonde__counters_set_suppressed(&self->counters, thread, is_suppressed);
  sonde__handler_unlock(self);
}

void sonde__handler_suppress_events(sonde__handler *self, sonde__thread *thread) {
  if (thread->event_suppression_depth++ == 0) set_counters_suppressed(self, thread, true);
}

void sonde__handler_resume_events(sonde__handler *self, sonde__thread *thread) {
  if (--thread->event_suppression_depth == 0) set_counters_suppressed(self, thread, false);
}
