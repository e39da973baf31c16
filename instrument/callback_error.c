// Routes a callback's failure or error to a control request, to the thread's next poll, or to the
// error stream. Only a binding's first failure is printed, because a listener that fails once is
// likely to fail at every statement.
#include "instrument/control_request.h"
#include <sonde/language.h>
#include <stdarg.h>
#include <stdlib.h>

static const char *const event_names[] = {
    [SONDE_EVENT_ENTER] = "enter",
    [SONDE_EVENT_EXIT] = "exit",
    [SONDE_EVENT_INPUT] = "input",
    [SONDE_EVENT_CALL] = "call",
    [SONDE_EVENT_RETURN] = "return",
    [SONDE_EVENT_UNWIND] = "unwind",
    [SONDE_EVENT_BRANCH] = "branch",
    [SONDE_EVENT_NEW_SITE] = "new site",
    [SONDE_EVENT_SOURCE_LOAD] = "source load",
    [SONDE_EVENT_SOURCE_RUN] = "source run",
    [SONDE_EVENT_SECTION_LOAD] = "section load",
    [SONDE_EVENT_SECTION_UNLOAD] = "section unload",
    [SONDE_EVENT_WRITE] = "write",
    [SONDE_EVENT_FLUSH] = "flush",
    [SONDE_EVENT_CLOSE] = "close",
    [SONDE_EVENT_RAISE] = "raise",
    [SONDE_EVENT_ALLOCATING] = "allocating",
    [SONDE_EVENT_ALLOCATED] = "allocated",
    [SONDE_EVENT_FREED] = "freed",
    [SONDE_EVENT_FIBER] = "fiber",
    [SONDE_EVENT_SAMPLE] = "sample",
    [SONDE_EVENT_CONTEXT] = "context",
    [SONDE_EVENT_THREAD] = "thread",
};

static bool is_first_failure(sonde_binding *self) {
  // Relaxed: the exchange only selects one of the failing threads, and publishes no data.
  return !atomic_exchange_explicit(&self->has_failed, true, memory_order_relaxed);
}

static void report_first_failure(sonde_binding *binding, const char *message) {
  if (is_first_failure(binding))
    fprintf(binding->handler->settings.error_stream, "sonde: %s\n", message);
}

static bool can_change_outcome(const sonde_event *event) {
  return event->frame && event->type <= SONDE_EVENT_UNWIND;
}

static bool is_lifecycle_event(const sonde_event *event) {
  return event->type == SONDE_EVENT_CONTEXT || event->type == SONDE_EVENT_THREAD;
}

// Returns the target of a deferred error or a termination: the thread of `event->frame`, or,
// without a frame, the context of the binding's owner. A tool has no context, so its target then
// has no threads.
static sonde__target get_event_target(const sonde_event *event) {
  if (event->frame) return sonde__make_thread_target(sonde__as_thread(event->frame->thread));
  return (sonde__target){.context = event->binding->owner->context};
}

static void raise_message(const sonde_event *event, const char *message) {
  if (can_change_outcome(event)) {
    sonde__thread *thread = sonde__as_thread(event->frame->thread);
    sonde__error_append(&thread->instrumentation->error, SONDE_GUEST_ERROR, message);
    thread->has_control_request = true;
  } else if (is_lifecycle_event(event)) {
    sonde__error_append(&((sonde__checked_event *)event)->error, SONDE_BAD_STATE, message);
  } else if (!sonde__raise_error_in_threads(event->binding->handler->shared_state,
                                            get_event_target(event), message)) {
    report_first_failure(event->binding, message);
  }
}

static void report_failure(const sonde_event *event, const char *cause) {
  sonde_binding *binding = event->binding;
  if (event->type == SONDE_EVENT_NEW_SITE) {
    ((sonde__checked_event *)event)->error.status = SONDE_BAD_STATE;
  }
  sonde_error failure = {};
  (void)sonde_error_set(&failure, SONDE_BAD_STATE, "%s failed on %s: %s", binding->owner->name,
                        event_names[event->type], cause);
  if (binding->owner->context || binding->handler->settings.is_strict ||
      is_lifecycle_event(event)) {
    raise_message(event, sonde_error_message(&failure));
  } else {
    report_first_failure(binding, sonde_error_message(&failure));
  }
  sonde_error_clear(&failure);
}

static void raise_requested_error(const sonde_event *event, const char *message) {
  (event->type == SONDE_EVENT_NEW_SITE ? report_failure : raise_message)(event, message);
}

static void terminate_target(const sonde_event *event, const char *reason) {
  sonde__shared_state *shared_state = event->binding->handler->shared_state;
  if (!sonde__terminate_threads(shared_state, get_event_target(event), reason)) {
    report_failure(event, reason);
    return;
  }
  if (!event->frame) return;
  shared_state->append_termination_trace(event->frame, event->site ? event->site->node : nullptr);
  if (can_change_outcome(event)) sonde_event_throw(event, sonde__make_kill_completion());
}

[[gnu::format(printf, 3, 0)]] static void
dispatch_formatted_message(void (*handle_message)(const sonde_event *event, const char *message),
                           const sonde_event *event, const char *format, va_list arguments) {
  char *message;
  if (vasprintf(&message, format, arguments) < 0) message = nullptr;
  handle_message(event, message ? message : format);
  free(message);
}

void sonde_event_fail(const sonde_event *event, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  dispatch_formatted_message(report_failure, event, format, arguments);
  va_end(arguments);
}

void sonde_event_raise(const sonde_event *event, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  dispatch_formatted_message(raise_requested_error, event, format, arguments);
  va_end(arguments);
}

void sonde_event_stop(const sonde_event *event, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  dispatch_formatted_message(terminate_target, event, format, arguments);
  va_end(arguments);
}

static void raise_error_as_message(const sonde_event *event, sonde_value error) {
  char *message = nullptr;
  size_t length;
  FILE *out = event->frame ? open_memstream(&message, &length) : nullptr;
  if (out) {
    const sonde__thread *thread = sonde__as_thread(event->frame->thread);
    thread->language->display(thread->base.state, sonde_payload(error), out);
    (void)fclose(out);
  }
  raise_requested_error(event, message ? message : "an error in guest code");
  free(message);
}

void sonde_event_throw(const sonde_event *event, sonde_value completion) {
  sonde_completion completion_kind = sonde_completion_of(completion);
  if (completion_kind != SONDE_ERROR && completion_kind != SONDE_KILL) return;
  if (can_change_outcome(event)) {
    sonde__thread *thread = sonde__as_thread(event->frame->thread);
    sonde__thread_instrumentation *instrumentation = thread->instrumentation;
    if (sonde_completion_of(instrumentation->thrown) == SONDE_KILL) return;
    if (completion_kind == SONDE_KILL ||
        (!sonde_is_abrupt(instrumentation->thrown) && instrumentation->error.status == SONDE_OK)) {
      instrumentation->thrown = completion;
      thread->has_control_request = true;
      return;
    }
  }
  if (completion_kind == SONDE_KILL) {
    sonde__terminate_threads(event->binding->handler->shared_state, get_event_target(event),
                             "the program was stopped");
  } else {
    raise_error_as_message(event, completion);
  }
}

void sonde__binding_report_missed_events(sonde_binding *self, const sonde_root *root,
                                         const sonde_error *cause) {
  if (!is_first_failure(self)) return;
  const sonde_error out_of_memory = {.status = SONDE_NO_MEMORY};
  const char *name = sonde_root_name(root);
  fprintf(self->handler->settings.error_stream,
          "sonde: %s may miss events of %s and other functions: %s\n", self->owner->name,
          name ? name : "an anonymous function",
          sonde_error_message(cause ? cause : &out_of_memory));
}
