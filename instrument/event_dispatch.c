// Dispatches output, raise and fiber events to all bindings of their category.
#include "instrument/listener_snapshot.h"
#include <sonde/language.h>

// Output uses no listener snapshot, because the engine closes its streams with no thread online.
static const sonde__binding_kind output_kind = {.name = "output listener",
                                                .category = SONDE__OUTPUT};
static const sonde__binding_kind raise_kind =
    SONDE__MAKE_SNAPSHOT_KIND("raise listener", SONDE__RAISES, SONDE__WATCH_RAISES);
static const sonde__binding_kind fiber_kind =
    SONDE__MAKE_SNAPSHOT_KIND("fiber listener", SONDE__FIBERS, SONDE__WATCH_FIBERS);

sonde_status sonde_attach_output_listener(sonde_instrumenter *self,
                                          const sonde_output_listener *listener,
                                          sonde_binding **out, sonde_error *error) {
  return sonde__attach_binding(self, &output_kind, nullptr, SONDE__MAKE_CALLBACKS(output, listener),
                               out, error);
}

sonde_status sonde_attach_raise_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                         const sonde_raise_listener *listener, sonde_binding **out,
                                         sonde_error *error) {
  return sonde__attach_binding(self, &raise_kind, filter, SONDE__MAKE_CALLBACKS(raise, listener),
                               out, error);
}

sonde_status sonde_attach_fiber_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                         const sonde_fiber_listener *listener, sonde_binding **out,
                                         sonde_error *error) {
  return sonde__attach_binding(self, &fiber_kind, filter, SONDE__MAKE_CALLBACKS(fiber, listener),
                               out, error);
}

static void send_output(sonde__handler *handler, sonde_event event, sonde_stream stream,
                        const void *bytes, size_t size) {
  const sonde__thread *thread = event.frame ? sonde__as_thread(event.frame->thread) : nullptr;
  SONDE__FOR_EACH_BINDING(binding, handler, SONDE__OUTPUT) {
    event.binding = binding;
    const sonde_context *binding_context = event.binding->filter.context;
    if (binding_context && thread && binding_context != thread->context) continue;
    const sonde_output_listener *listener = &event.binding->callbacks.output;
    if (event.type == SONDE_EVENT_WRITE && listener->on_write) {
      listener->on_write(listener->data, &event, stream, bytes, size);
    } else if (event.type == SONDE_EVENT_FLUSH && listener->on_flush) {
      listener->on_flush(listener->data, &event, stream);
    } else if (event.type == SONDE_EVENT_CLOSE && listener->on_close) {
      listener->on_close(listener->data, &event, stream);
    }
  }
}

static sonde__handler *get_handler(const sonde_frame *frame) {
  return sonde__get_handler(sonde__as_thread(frame->thread)->shared_state);
}

void sonde__send_output_write(sonde_frame *frame, sonde_stream stream, const void *bytes,
                              size_t size) {
  sonde__handler *handler = get_handler(frame);
  if (sonde__list_is_empty(&handler->bindings[SONDE__OUTPUT])) return;
  send_output(handler, (sonde_event){SONDE_EVENT_WRITE, .frame = frame}, stream, bytes, size);
}

void sonde__send_output_flush(sonde_frame *frame, sonde_stream stream) {
  send_output(get_handler(frame), (sonde_event){SONDE_EVENT_FLUSH, .frame = frame}, stream, nullptr,
              0);
}

void sonde__send_output_close(sonde__handler *self, sonde_stream stream) {
  send_output(self, (sonde_event){.type = SONDE_EVENT_CLOSE}, stream, nullptr, 0);
}

void sonde__report_raise(sonde_frame *frame, sonde_value error, bool is_caught) {
  const sonde__thread *thread = sonde__as_thread(frame->thread);
  // Record the stack trace of a pending termination now: an out-of-memory error may unwind the
  // entire stack before any safepoint poll.
  if (sonde__is_pending(&thread->base, SONDE__PENDING_TERMINATION))
    thread->shared_state->append_termination_trace(frame, nullptr);
  sonde_event event = {.type = SONDE_EVENT_RAISE, .frame = frame};
  sonde__listener_iterator listeners = sonde__iterate_listeners(thread, SONDE__RAISES);
  while (sonde__listener_iterator_next(&listeners, &event)) {
    const sonde_raise_listener *listener = &event.binding->callbacks.raise;
    if (listener->on_raise) listener->on_raise(listener->data, &event, error, is_caught);
  }
}

void sonde__report_fiber(sonde__thread *thread, sonde_frame *frame, const sonde_fiber *fiber,
                         sonde_fiber_change change) {
  sonde_event event = {.type = SONDE_EVENT_FIBER, .frame = frame};
  sonde__listener_iterator listeners = sonde__iterate_listeners(thread, SONDE__FIBERS);
  while (sonde__listener_iterator_next(&listeners, &event)) {
    const sonde_fiber_listener *listener = &event.binding->callbacks.fiber;
    if (listener->on_change) listener->on_change(listener->data, &event, fiber, change);
  }
}
