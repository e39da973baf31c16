// Reports profiler ticks to sample listeners.
#include "instrument/listener_snapshot.h"

static const sonde__binding_kind sample_kind =
    SONDE__MAKE_SNAPSHOT_KIND("sample listener", SONDE__SAMPLES, SONDE__WATCH_SAMPLES);

sonde_status sonde_attach_sample_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                          const sonde_sample_listener *listener,
                                          sonde_binding **out, sonde_error *error) {
  return sonde__attach_binding(self, &sample_kind, filter, SONDE__MAKE_CALLBACKS(sample, listener),
                               out, error);
}

void sonde__report_samples(sonde_frame *frame, bool is_collecting) {
  sonde__thread *thread = sonde__as_thread(frame->thread);
  if (!sonde__is_pending(&thread->base, SONDE__PENDING_TICKS)) return;
  sonde__thread_clear_pending(thread, SONDE__PENDING_TICKS);
  // Relaxed: `thread->ticks` publishes no other data. A later tick sets SONDE__PENDING_TICKS again.
  uint64_t ticks = __atomic_exchange_n(&thread->ticks, 0, __ATOMIC_RELAXED);

  sonde_event event = {.type = SONDE_EVENT_SAMPLE, .frame = frame};
  sonde__listener_iterator listeners = sonde__iterate_listeners(thread, SONDE__SAMPLES);
  while (ticks > 0 && sonde__listener_iterator_next(&listeners, &event)) {
    const sonde_sample_listener *listener = &event.binding->callbacks.sample;
    if (listener->on_sample) listener->on_sample(listener->data, &event, ticks, is_collecting);
  }
}

void sonde__report_samples_from_compiled_code(sonde_frame *frame) {
  sonde__report_samples(frame, false);
}
