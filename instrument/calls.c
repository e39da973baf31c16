// Reports calls and returns to call listeners.
#include "ast/root.h"
#include "instrument/control_request.h"
#include "instrument/listener_snapshot.h"
#include <sonde/language.h>

static const sonde__binding_kind call_kind =
    SONDE__MAKE_SNAPSHOT_KIND("call listener", SONDE__CALLS, SONDE__WATCH_CALLS);

sonde_status sonde_attach_call_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                        const sonde_call_listener *listener, sonde_binding **out,
                                        sonde_error *error) {
  return sonde__attach_binding(self, &call_kind, filter, SONDE__MAKE_CALLBACKS(call, listener), out,
                               error);
}

static sonde__listener_iterator iterate_call_listeners(const sonde_frame *frame) {
  if (frame->root && sonde__as_root(frame->root)->is_hidden) return (sonde__listener_iterator){};
  const sonde__thread *thread = sonde__as_thread(frame->thread);
  bool is_tool_code = thread->step_size == 0;
  return is_tool_code ? (sonde__listener_iterator){}
                      : sonde__iterate_all_listeners(thread, SONDE__CALLS);
}

// Returns the call listener of `event->binding`, or nullptr if events are suppressed on the thread
// (as in sonde_run_uninstrumented) and the listener does not set `includes_uninstrumented_calls`.
static const sonde_call_listener *get_listener(const sonde_event *event) {
  const sonde_call_listener *listener = &event->binding->callbacks.call;
  bool is_uninstrumented = sonde__as_thread(event->frame->thread)->event_suppression_depth > 0;
  return !is_uninstrumented || listener->includes_uninstrumented_calls ? listener : nullptr;
}

sonde_value sonde__report_call(sonde_frame *frame) {
  sonde_event event = {.type = SONDE_EVENT_CALL, .frame = frame};
  sonde__listener_iterator listeners = iterate_call_listeners(frame);
  while (sonde__listener_iterator_next(&listeners, &event)) {
    const sonde_call_listener *listener = get_listener(&event);
    if (listener && listener->on_call) listener->on_call(listener->data, &event);
  }
  bool has_control_request = sonde__as_thread(frame->thread)->has_control_request;
  return has_control_request ? sonde__apply_control_request(frame, sonde_null()) : sonde_null();
}

static void send_return_event(sonde_frame *frame, sonde_value result) {
  sonde_event event = {.type = SONDE_EVENT_RETURN, .frame = frame};
  sonde__listener_iterator listeners = iterate_call_listeners(frame);
  while (sonde__listener_iterator_get_previous(&listeners, &event)) {
    const sonde_call_listener *listener = get_listener(&event);
    if (listener && listener->on_return) listener->on_return(listener->data, &event, result);
  }
}

// Applies the pending control request and queries the unwind's owners. Returns true if the frame
// must be restarted.
static bool resolve_unwind(sonde_frame *frame, sonde_value *result) {
  sonde__unwind_resolution resolution = sonde__unwind_resolution_begin(frame, *result);
  sonde_event event = {.type = SONDE_EVENT_UNWIND, .frame = frame};
  sonde__listener_iterator listeners = iterate_call_listeners(frame);
  while (resolution.unwind && sonde__listener_iterator_next(&listeners, &event)) {
    const sonde_call_listener *listener = get_listener(&event);
    if (listener)
      sonde__unwind_resolution_query_owner(&resolution, &event, listener->on_unwind,
                                           listener->data);
  }
  return sonde__unwind_resolution_finish(&resolution, frame, result);
}

sonde_value sonde__report_return(sonde_frame *frame, sonde_native_fn *native, sonde_value result) {
  const sonde__thread *thread = sonde__as_thread(frame->thread);
  if (sonde__is_pending(frame->thread, SONDE__PENDING_TICKS)) sonde__report_samples(frame, false);
  for (;;) {
    if (sonde_completion_of(result) == SONDE_RETURN) result = sonde_payload(result);
    send_return_event(frame, result);
    if (!thread->has_control_request && sonde_completion_of(result) != SONDE_UNWIND) return result;
    if (!resolve_unwind(frame, &result)) return result;

    frame->site = nullptr;
    frame->root_count = 0;
    if (!native && thread->language->rewind) thread->language->rewind(frame);
    result = sonde__report_call(frame);
    if (sonde_is_abrupt(result)) continue;
    result = native ? native(frame) : sonde_execute(&frame->root->body, frame);
  }
}
