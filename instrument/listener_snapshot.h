// Listener snapshots: the bindings for an event category that guest code raises without a probe.
//
// These events can be as frequent as probe events, so pinning each binding would be too slow. A
// snapshot is an immutable copy of the category's binding list. Like an event chain, it is freed
// only after every thread has polled, so only an online thread may read it.
#ifndef SONDE_INSTRUMENT_LISTENER_SNAPSHOT_H
#define SONDE_INSTRUMENT_LISTENER_SNAPSHOT_H

#include "instrument/binding.h"

typedef struct sonde__listener_snapshot {
  sonde__retired_block retired;
  size_t count;
  sonde_binding *bindings[]; // the snapshot holds a reference to each binding
} sonde__listener_snapshot;

// The sonde__binding_kind hooks for categories that use a snapshot.
bool sonde__listener_snapshot_on_activate(sonde_binding *binding);
void sonde__listener_snapshot_on_attached(sonde_binding *binding, sonde__list_iterator *roots);
void sonde__listener_snapshot_on_detached(sonde_binding *binding);

#define SONDE__MAKE_SNAPSHOT_KIND(kind_name, kind_category, kind_watch_flag) \
  {.name = (kind_name),                                                      \
   .category = (kind_category),                                              \
   .watch_flag = (kind_watch_flag),                                          \
   .on_activate = sonde__listener_snapshot_on_activate,                      \
   .on_attached = sonde__listener_snapshot_on_attached,                      \
   .on_detached = sonde__listener_snapshot_on_detached}

// Iterates over a snapshot for one event. The thread must not poll during the iteration.
//
//   sonde__listener_iterator listeners = sonde__iterate_listeners(thread, category);
//   while (sonde__listener_iterator_next(&listeners, &event)) send_event(event.binding);
typedef struct sonde__listener_iterator {
  const sonde__thread *thread;
  sonde_binding *const *first, *const *end;
} sonde__listener_iterator;

static inline sonde__listener_iterator
sonde__iterate_all_listeners(const sonde__thread *thread, sonde__event_category category) {
  if (sonde__thread_is_offline(thread)) return (sonde__listener_iterator){};
  // The acquire load pairs with the release exchange that publishes the snapshot in
  // rebuild_snapshot.
  const sonde__listener_snapshot *snapshot =
      atomic_load_explicit(&thread->listener_snapshots[category], memory_order_acquire);
  if (!snapshot) return (sonde__listener_iterator){};
  return (sonde__listener_iterator){thread, snapshot->bindings,
                                    snapshot->bindings + snapshot->count};
}

static inline sonde__listener_iterator sonde__iterate_listeners(const sonde__thread *thread,
                                                                sonde__event_category category) {
  return thread->event_suppression_depth > 0 ? (sonde__listener_iterator){}
                                             : sonde__iterate_all_listeners(thread, category);
}

static inline bool sonde__listener_iterator_select(const sonde__listener_iterator *self,
                                                   sonde_binding *binding, sonde_event *event) {
  event->binding = binding;
  if (!sonde__binding_is_live(binding)) return false;
  const sonde__filter *filter = &binding->filter;
  return (!filter->criteria && !filter->context) ||
         sonde__filter_matches_context(filter, self->thread->context, self->thread->language);
}

// sonde__listener_iterator_next sets `event->binding` to the oldest remaining binding that is live
// and matches the thread's context. sonde__listener_iterator_get_previous selects the newest such
// binding. Both return false if none remains.
static inline bool sonde__listener_iterator_next(sonde__listener_iterator *self,
                                                 sonde_event *event) {
  while (self->first != self->end) {
    if (sonde__listener_iterator_select(self, *self->first++, event)) return true;
  }
  return false;
}

static inline bool sonde__listener_iterator_get_previous(sonde__listener_iterator *self,
                                                         sonde_event *event) {
  while (self->first != self->end) {
    if (sonde__listener_iterator_select(self, *--self->end, event)) return true;
  }
  return false;
}

#endif
