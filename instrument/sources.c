#include "instrument/sources.h"
#include "ast/source.h"
#include "instrument/binding.h"
#include "instrument/site_index.h"
#include <utlist.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

// The key of a source event in the hash table. uthash hashes it as raw bytes, so it must have no
// padding.
typedef struct source_event_key {
  sonde_source *source;
  const sonde_context *context; // nullptr for an engine-wide event
  uintptr_t type;               // SONDE_EVENT_SOURCE_LOAD or SONDE_EVENT_SOURCE_RUN
} source_event_key;

typedef struct sonde__source_event_state {
  source_event_key key;           // holds a weak reference to `key.source`
  const sonde_language *language; // the language of the first root with this source
  struct sonde__context_sources *group;
  struct sonde__source_event_state *prev, *next; // in `group->states`
  UT_hash_handle hh;
} sonde__source_event_state;

// The table entries that have one `key.context`, so that deleting a context does not scan the
// entries of all others. A group exists only while it has entries.
typedef struct sonde__context_sources {
  const sonde_context *context;
  sonde__source_event_state *states;
  UT_hash_handle hh;
} sonde__context_sources;

typedef struct sonde__queued_source_event {
  struct sonde__queued_source_event *prev, *next;
  source_event_key key; // holds a strong reference to `key.source`
  const sonde_language *language;
  uint64_t min_serial, max_serial; // the inclusive `serial` range of the receiving bindings
} sonde__queued_source_event;

// Appends the event that `state` records to `*events`, unless its source has expired. Returns false
// on allocation failure.
static bool append_event(sonde__queued_source_event **events,
                         const sonde__source_event_state *state, uint64_t min_serial,
                         uint64_t max_serial) {
  if (!sonde__source_try_retain(state->key.source)) return true;
  sonde__queued_source_event *queued = malloc(sizeof *queued);
  if (!queued) {
    sonde_source_release(state->key.source);
    return false;
  }
  *queued = (sonde__queued_source_event){.key = state->key,
                                         .language = state->language,
                                         .min_serial = min_serial,
                                         .max_serial = max_serial};
  DL_APPEND(*events, queued);
  return true;
}

static void delete_events(sonde__queued_source_event *events) {
  sonde__queued_source_event *queued, *next;
  DL_FOREACH_SAFE(events, queued, next) {
    sonde_source_release(queued->key.source);
    free(queued);
  }
}

static sonde__source_event_state *find_state(const sonde__sources *self, source_event_key key) {
  sonde__source_event_state *state;
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): false positive; the table head has no predecessor
  HASH_FIND(hh, self->table, &key, sizeof key, state);
  return state;
}

static sonde__context_sources *find_group(const sonde__sources *self,
                                          const sonde_context *context) {
  sonde__context_sources *group;
  HASH_FIND_PTR(self->contexts, &context, group);
  return group;
}

// Adds `state` to the group of its context. Returns false on allocation failure.
static bool add_to_group(sonde__sources *self, sonde__source_event_state *state) {
  sonde__context_sources *group = find_group(self, state->key.context);
  if (!group) {
    group = malloc(sizeof *group);
    if (!group) return false;
    *group = (sonde__context_sources){.context = state->key.context};
    HASH_ADD_PTR(self->contexts, context, group);
    if (!group->hh.tbl) { // uthash's indication of allocation failure
      free(group);
      return false;
    }
  }
  state->group = group;
  DL_APPEND(group->states, state);
  return true;
}

static void remove_from_group(sonde__sources *self, sonde__source_event_state *state) {
  sonde__context_sources *group = state->group;
  DL_DELETE(group->states, state);
  if (group->states) return;
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): false positive; the table has this element
  HASH_DEL(self->contexts, group);
  free(group);
}

static sonde__source_event_state *add_state(sonde__sources *self, source_event_key key,
                                            const sonde_language *language) {
  sonde__source_event_state *state = malloc(sizeof *state);
  if (!state) return nullptr;
  *state = (sonde__source_event_state){.key = key, .language = language};
  if (!add_to_group(self, state)) {
    free(state);
    return nullptr;
  }
  HASH_ADD(hh, self->table, key, sizeof key, state);
  if (!state->hh.tbl) {
    remove_from_group(self, state);
    free(state);
    return nullptr;
  }
  sonde__source_retain_weak(key.source);
  return state;
}

static void remove_state(sonde__sources *self, sonde__source_event_state *state) {
  HASH_DEL(self->table, state);
  remove_from_group(self, state);
  sonde__source_release_weak(state->key.source);
  free(state);
}

// Removes the entries of expired sources. Runs only after the table has doubled in size, so the
// amortized cost is O(1) per source.
static void sweep_expired_sources(sonde__sources *self) {
  if (HASH_COUNT(self->table) < self->sweep_threshold) return;
  sonde__source_event_state *state, *next;
  size_t live_count = 0;
  HASH_ITER(hh, self->table, state, next) {
    if (sonde__source_is_expired(state->key.source)) {
      remove_state(self, state);
    } else {
      live_count++;
    }
  }
  self->sweep_threshold = 2 * live_count + 16;
}

void sonde__sources_remove_context(sonde__sources *self, const sonde_context *context) {
  const sonde__context_sources *group = find_group(self, context);
  sonde__source_event_state *states = group ? group->states : nullptr, *state, *next;
  DL_FOREACH_SAFE(states, state, next) {
    remove_state(self, state);
  }
}

// Records `key` in the source table and appends its event to `*new_events`, unless `key` is already
// recorded. On allocation failure, returns false and changes nothing.
static bool queue_event_once(sonde__handler *handler, sonde__queued_source_event **new_events,
                             source_event_key key, const sonde_language *language) {
  if (find_state(&handler->sources, key)) return true;
  sonde__source_event_state *state = add_state(&handler->sources, key, language);
  bool ok = state && append_event(new_events, state, 0, handler->serial);
  if (state && !ok) remove_state(&handler->sources, state);
  return ok;
}

bool sonde__sources_queue_events(sonde__handler *handler, const sonde_root *root,
                                 sonde_event_type type) {
  sonde__sources *self = &handler->sources;
  sweep_expired_sources(self);

  const sonde__root *root_private = sonde__as_root(root);
  sonde__queued_source_event *new_events = nullptr, *queued;
  bool ok = true;
  uint32_t count;
  sonde_source *const *sources = sonde__get_root_sources(root, &count);
  for (uint32_t i = 0; ok && i < count; i++) {
    source_event_key in_engine = {sources[i], nullptr, type},
                     in_context = {sources[i], root_private->context, type};
    if (!sources[i] || find_state(self, in_context)) continue;
    ok = queue_event_once(handler, &new_events, in_engine, root_private->language) &&
         queue_event_once(handler, &new_events, in_context, root_private->language);
  }
  if (ok) {
    DL_CONCAT(self->queue, new_events);
    return true;
  }
  DL_FOREACH(new_events, queued) {
    remove_state(self, find_state(self, queued->key));
  }
  delete_events(new_events);
  return false;
}

static bool matches_binding(const sonde__queued_source_event *queued,
                            const sonde_binding *binding) {
  const sonde__filter *filter = &binding->filter;
  return binding->serial >= queued->min_serial && binding->serial <= queued->max_serial &&
         filter->context == queued->key.context &&
         sonde__filter_matches_context(filter, queued->key.context, queued->language) &&
         sonde__filter_matches_source(filter, queued->key.source);
}

static void dispatch_event(sonde__handler *handler, const sonde__queued_source_event *queued) {
  SONDE__FOR_EACH_BINDING(binding, handler, SONDE__SOURCES) {
    sonde_event event = {.type = (sonde_event_type)queued->key.type, .binding = binding};
    const sonde_source_listener *listener = &event.binding->callbacks.source;
    void (*callback)(void *data, const sonde_event *event, sonde_source *source) =
        event.type == SONDE_EVENT_SOURCE_LOAD ? listener->on_load : listener->on_run;
    if (callback && matches_binding(queued, event.binding)) {
      callback(listener->data, &event, queued->key.source);
    }
  }
}

void sonde__sources_dispatch_events(sonde__handler *handler) {
  sonde__sources *self = &handler->sources;
  sonde__handler_lock(handler);
  while (self->queue && !self->is_dispatching) {
    sonde__queued_source_event *events = self->queue, *queued;
    self->queue = nullptr;
    self->is_dispatching = true;
    sonde__handler_unlock(handler);
    DL_FOREACH(events, queued) {
      dispatch_event(handler, queued);
    }
    delete_events(events);
    sonde__handler_lock(handler);
    self->is_dispatching = false;
  }
  sonde__handler_unlock(handler);
}

void sonde__sources_destroy(sonde__sources *self) {
  delete_events(self->queue);
  sonde__source_event_state *state = self->table;
  HASH_CLEAR(hh, self->table);
  for (sonde__source_event_state *next; state; state = next) {
    next = state->hh.next;
    remove_from_group(self, state);
    sonde__source_release_weak(state->key.source);
    free(state);
  }
}

static bool queue_replay(sonde_binding *binding) {
  if (!binding->callbacks.source.include_existing) return true;
  sonde__sources *self = &binding->handler->sources;
  sonde__queued_source_event *replay = nullptr;
  for (const sonde__source_event_state *state = self->table; state; state = state->hh.next) {
    if (state->key.context != binding->filter.context) continue;
    if (!append_event(&replay, state, binding->serial, binding->serial)) {
      delete_events(replay);
      return false;
    }
  }
  DL_CONCAT(self->queue, replay);
  return true;
}

static void dispatch_replay(sonde_binding *binding, sonde__list_iterator *roots) {
  // Close the unused `roots` iterator first: dispatching may be slow, and an open iterator delays
  // freeing the root list's replaced arrays.
  sonde__list_iterator_close(roots);
  sonde__sources_dispatch_events(binding->handler);
}

static const sonde__binding_kind source_kind = {
    .name = "source listener",
    .category = SONDE__SOURCES,
    .criteria = SONDE__BY_SOURCE,
    .on_activate = queue_replay,
    .on_attached = dispatch_replay,
};

sonde_status sonde_attach_source_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                          const sonde_source_listener *listener,
                                          sonde_binding **out, sonde_error *error) {
  return sonde__attach_binding(self, &source_kind, filter, SONDE__MAKE_CALLBACKS(source, listener),
                               out, error);
}
