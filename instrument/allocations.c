// Reports guest allocations to allocation listeners.
#include "instrument/control_request.h"
#include "instrument/listener_snapshot.h"
#include <sonde/language.h>

typedef struct sonde__tracked_value {
  sonde_value value;
  uint64_t token;
  sonde_binding *binding; // the tracking binding; this entry holds a reference to it
} sonde__tracked_value;

static const sonde__binding_kind allocation_kind =
    SONDE__MAKE_SNAPSHOT_KIND("allocation listener", SONDE__ALLOCATIONS, SONDE__WATCH_ALLOCATIONS);

sonde_status sonde_attach_allocation_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                              const sonde_allocation_listener *listener,
                                              sonde_binding **out, sonde_error *error) {
  return sonde__attach_binding(self, &allocation_kind, filter,
                               SONDE__MAKE_CALLBACKS(allocation, listener), out, error);
}

static void report_allocation(sonde_frame *frame, sonde_event_type type,
                              const sonde_allocation *allocation) {
  sonde_event event = {.type = type, .frame = frame};
  sonde__listener_iterator listeners =
      sonde__iterate_listeners(sonde__as_thread(frame->thread), SONDE__ALLOCATIONS);
  while (sonde__listener_iterator_next(&listeners, &event)) {
    const sonde_allocation_listener *listener = &event.binding->callbacks.allocation;
    void (*callback)(void *data, const sonde_event *event, const sonde_allocation *allocation) =
        type == SONDE_EVENT_ALLOCATING ? listener->on_allocating : listener->on_allocated;
    if (callback) callback(listener->data, &event, allocation);
  }
}

void sonde_report_allocating(sonde_frame *frame, sonde_allocation estimate) {
  report_allocation(frame, SONDE_EVENT_ALLOCATING, &estimate);
}

void sonde_report_allocated(sonde_frame *frame, sonde_allocation allocation) {
  report_allocation(frame, SONDE_EVENT_ALLOCATED, &allocation);
}

sonde_status sonde_event_track(const sonde_event *event, sonde_value value, uint64_t token) {
  if (event->type != SONDE_EVENT_ALLOCATED) return SONDE_BAD_STATE;
  sonde__thread_instrumentation *instrumentation =
      sonde__as_thread(event->frame->thread)->instrumentation;
  sonde__tracked_value tracked = {value, token, event->binding};
  if (!sonde_array_push(&instrumentation->tracked, tracked)) return SONDE_NO_MEMORY;
  sonde__refcounted_retain(&event->binding->header);
  return SONDE_OK;
}

void sonde_report_freed(sonde_frame *frame, bool (*is_alive)(sonde_value value)) {
  sonde__thread_instrumentation *instrumentation = sonde__as_thread(frame->thread)->instrumentation;
  size_t live_count = 0;
  for (size_t i = 0; i < instrumentation->tracked.count; i++) {
    sonde__tracked_value tracked = instrumentation->tracked.items[i];
    bool is_attached = sonde__binding_is_live(tracked.binding);
    if (is_attached && is_alive(tracked.value)) {
      instrumentation->tracked.items[live_count++] = tracked;
      continue;
    }
    const sonde_allocation_listener *listener = &tracked.binding->callbacks.allocation;
    sonde_event event = {.type = SONDE_EVENT_FREED, .binding = tracked.binding, .frame = frame};
    if (is_attached && listener->on_freed)
      listener->on_freed(listener->data, &event, tracked.token);
    sonde__refcounted_release(&tracked.binding->header);
  }
  instrumentation->tracked.count = live_count;
}

void sonde__clear_tracked_values(sonde__thread_instrumentation *instrumentation) {
  for (size_t i = 0; i < instrumentation->tracked.count; i++) {
    sonde__refcounted_release(&instrumentation->tracked.items[i].binding->header);
  }
  sonde_array_free(&instrumentation->tracked);
}
