// Decides whether a thread suspends, combining breakpoints, steps and pause requests.
//
// Several hooks of one session may receive the same event. The first processes all breakpoints and
// steps at the location, and the others must ignore the event. Hooks are called in ascending
// `serial` order (descending for exit events), and a hook attached during dispatch does not receive
// the event. An event is therefore a duplicate if it has the previous event's location, and its
// hook is later in dispatch order and already existed when that event was first processed.
#include "session.h"
#include <utlist.h>

static bool is_duplicate_event(sonde__debug_thread *debug_thread, const sonde__hook *hook,
                               const sonde__suspend_location *location) {
  const sonde_node *node = location->site ? location->site->node : nullptr;
  uint64_t last_serial = debug_thread->last_event.hook_serial;
  bool is_next = location->phase == SONDE__PHASE_EXIT ? hook->serial < last_serial
                                                      : hook->serial > last_serial;
  debug_thread->last_event.hook_serial = hook->serial;
  if (is_next && hook->serial <= debug_thread->last_event.max_hook_serial &&
      debug_thread->last_event.node == node && debug_thread->last_event.frame == location->frame &&
      debug_thread->last_event.phase == location->phase) {
    return true;
  }
  debug_thread->last_event.frame = location->frame;
  debug_thread->last_event.node = node;
  debug_thread->last_event.phase = location->phase;
  debug_thread->last_event.max_hook_serial = hook->session->serial;
  return false;
}

static void suspend_thread_if_triggered(const sonde__hook *hook,
                                        const sonde__suspend_location *location) {
  sonde_debugger *session = hook->session;
  sonde__debug_thread *debug_thread = sonde__get_debug_thread(session, location->frame->thread);
  if (!debug_thread) {
    sonde_event_fail(location->event, "out of memory allocating debugger thread state");
    return;
  }
  pthread_mutex_lock(&session->lock);
  bool is_new = !is_duplicate_event(debug_thread, hook, location);
  bool is_pause = is_new && session->entry_hook && location->phase == SONDE__PHASE_ENTER;
  // Dispose `entry_hook`, so that only the first thread to enter a statement pauses.
  if (is_pause) sonde__hook_dispose(&session->entry_hook);
  pthread_mutex_unlock(&session->lock);
  if (!is_new) return;

  sonde__hits hits = sonde__check_breakpoints(session, location, hook->breakpoint_id);
  bool ends_step = sonde__step_is_complete(debug_thread, location) &&
                   !sonde__step_advance(debug_thread, location);
  if (hits.count > 0 || ends_step || is_pause) {
    sonde_suspension reasons = {
        .hits = hits.items, .hit_count = hits.count, .ends_step = ends_step, .is_pause = is_pause};
    sonde__suspend_thread(debug_thread, location, reasons);
  }
  sonde__hits_clear(&hits);
}

// Forwards an event to suspend_thread_if_triggered. Most events that a step hook receives do not
// end the step, so a fast path discards those events without acquiring the session lock.
static void filter_event(const sonde__hook *hook, const sonde__suspend_location *location) {
  bool should_skip = hook->thread && (hook->thread != location->frame->thread ||
                                      !sonde__step_is_complete(hook->debug_thread, location));
  if (!should_skip) suspend_thread_if_triggered(hook, location);
}

void sonde__debug_on_enter(void *hook, const sonde_event *event) {
  filter_event(hook, &(sonde__suspend_location){SONDE__PHASE_ENTER, event, event->frame,
                                                .site = event->site});
}

void sonde__debug_on_exit(void *hook, const sonde_event *event, sonde_value result) {
  sonde_completion completion = sonde_completion_of(result);
  if (completion == SONDE_KILL || completion == SONDE_UNWIND) return;
  // The payload of any other completion may be language-specific and not a guest value.
  sonde_value value = completion == SONDE_NORMAL || completion == SONDE_RETURN
                          ? sonde_payload(result)
                          : sonde_null();
  filter_event(hook, &(sonde__suspend_location){SONDE__PHASE_EXIT, event, event->frame, event->site,
                                                .value = value});
}

void sonde__debug_on_raise(void *hook, const sonde_event *event, sonde_value error,
                           bool is_caught) {
  suspend_thread_if_triggered(hook,
                              &(sonde__suspend_location){SONDE__PHASE_RAISE, event, event->frame,
                                                         nullptr, error, is_caught});
}

// Pause requests. A request is handled at a safepoint poll, so it needs no probes, and can suspend
// a thread in a loop without statements or in a blocking library function.

static bool find_source_frame(void *is_found, const sonde_stack_entry *entry) {
  *(bool *)is_found = entry->section.source != nullptr;
  return !*(bool *)is_found;
}

// Suspends the polling thread if its `is_pause_requested` flag is set. A thread that has no frame
// with source code keeps running; `entry_hook` suspends it at its first statement.
static void run_pause_action(void *data, sonde_frame *frame) {
  sonde_debugger *self = data;
  sonde__debug_thread *debug_thread = sonde__get_debug_thread(self, frame->thread);
  pthread_mutex_lock(&self->lock);
  bool is_requested = debug_thread && debug_thread->is_pause_requested;
  pthread_mutex_unlock(&self->lock);
  bool is_in_code = false;
  if (is_requested) sonde_stack_walk(frame, find_source_frame, &is_in_code);
  if (!is_in_code) return;
  sonde__suspend_thread(debug_thread, &(sonde__suspend_location){SONDE__PHASE_POLL, .frame = frame},
                        (sonde_suspension){.is_pause = true});
}

static void attach_entry_hook(sonde_debugger *self) {
  sonde__hook *hook = sonde__hook_new(self, nullptr);
  if (!hook) return;
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT, .skip_internal = true};
  sonde_listener listener = {
      .on_enter = sonde__debug_on_enter, .on_release = sonde__hook_release, .data = hook};
  // If attaching fails, the pause request stays pending; no caller can receive the error.
  (void)sonde__hook_finish_attach(
      hook, sonde_attach_listener(self->instrumenter, &filter, &listener, &hook->binding, nullptr),
      &self->entry_hook);
}

static void finish_pause(void *data) {
  sonde_debugger *self = data;
  pthread_mutex_lock(&self->lock);
  if (self->is_pause_pending && !self->entry_hook && !sonde_is_cancelled(&self->closed))
    attach_entry_hook(self);
  pthread_mutex_unlock(&self->lock);
  sonde__session_release(self);
}

sonde_status sonde_debugger_pause(sonde_debugger *self, uint32_t thread, sonde_error *error) {
  sonde__debug_thread *debug_thread;
  pthread_mutex_lock(&self->lock);
  DL_FOREACH(self->threads, debug_thread) {
    if (thread == 0 || debug_thread->id == thread) debug_thread->is_pause_requested = true;
  }
  self->is_pause_pending = true;
  pthread_mutex_unlock(&self->lock);

  sonde__session_retain(self);
  sonde_action_info action = {run_pause_action, finish_pause, self, .has_side_effects = true};
  sonde_status status = sonde_action_submit(self->engine, &action, nullptr, error);
  if (status != SONDE_OK) sonde__session_release(self);
  return status;
}
