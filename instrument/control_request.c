#include "instrument/control_request.h"
#include <stdlib.h>
#include <utlist.h>

typedef struct unwind_owner {
  struct unwind_owner *next;
  uint64_t binding_serial; // the owning binding's `serial`, or 0 if `is_forced`
  void *payload;
  bool is_deferred; // an input event's unwind has not yet reached the parent site
  bool is_forced;   // no binding owns the unwind; it forces `value` at the first site it reaches
  sonde_value value;
} unwind_owner;

typedef struct sonde__unwind {
  struct sonde__unwind *next;
  uint64_t id;
  unwind_owner *owners;
} sonde__unwind;

static void delete_unwind(sonde__unwind *self) {
  if (!self) return;
  unwind_owner *owner, *next;
  LL_FOREACH_SAFE(self->owners, owner, next) {
    free(owner);
  }
  free(self);
}

// Returns the active unwind that the completion `result` identifies, or nullptr if `result` is not
// an unwind that a tool requested.
static sonde__unwind *find_unwind(const sonde__thread_instrumentation *instrumentation,
                                  sonde_value result) {
  if (!sonde_is_tool_unwind(result)) return nullptr;
  sonde__unwind *unwind;
  LL_SEARCH_SCALAR(instrumentation->active_unwinds, unwind, id, result.bits);
  return unwind;
}

sonde_value sonde__handler_get_forced_result(const sonde__thread *thread, sonde_value unwind) {
  const sonde__unwind *found = find_unwind(thread->instrumentation, unwind);
  const unwind_owner *owner = found ? found->owners : nullptr;
  while (owner && !owner->is_forced) owner = owner->next;
  return owner ? owner->value : sonde_null();
}

void sonde__handler_end_unwind(sonde__thread *thread, sonde_value unwind) {
  sonde__unwind *ended = find_unwind(thread->instrumentation, unwind);
  if (ended) LL_DELETE(thread->instrumentation->active_unwinds, ended);
  delete_unwind(ended);
}

void sonde__thread_instrumentation_delete(sonde__thread_instrumentation *self) {
  if (!self) return;
  sonde__unwind *unwind, *next;
  LL_FOREACH_SAFE(self->active_unwinds, unwind, next) {
    delete_unwind(unwind);
  }
  sonde__clear_tracked_values(self);
  free(self);
}

static sonde_status start_unwind(const sonde_event *event, unwind_owner new_owner) {
  if (event->type >= SONDE_EVENT_UNWIND) return SONDE_BAD_STATE;
  sonde__thread *thread = sonde__as_thread(event->frame->thread);
  sonde__thread_instrumentation *instrumentation = thread->instrumentation;
  unwind_owner *added = malloc(sizeof *added);
  if (added && !instrumentation->requested_unwind)
    instrumentation->requested_unwind = calloc(1, sizeof *instrumentation->requested_unwind);
  if (!added || !instrumentation->requested_unwind) {
    free(added);
    return SONDE_NO_MEMORY;
  }
  *added = new_owner;
  added->is_deferred = event->type == SONDE_EVENT_INPUT;
  LL_APPEND(instrumentation->requested_unwind->owners, added);
  thread->has_control_request = true;
  return SONDE_OK;
}

sonde_status sonde_event_unwind(const sonde_event *event, const sonde_binding *owner,
                                void *payload) {
  return start_unwind(event,
                      (unwind_owner){.binding_serial = (owner ? owner : event->binding)->serial,
                                     .payload = payload});
}

sonde_status sonde_event_force(const sonde_event *event, sonde_value result) {
  if (event->type == SONDE_EVENT_INPUT) return SONDE_BAD_STATE;
  return start_unwind(event, (unwind_owner){.is_forced = true, .value = result});
}

sonde_status sonde_event_defer(const sonde_event *event, sonde_deferred_fn *run) {
  if (event->type != SONDE_EVENT_ENTER && event->type != SONDE_EVENT_EXIT &&
      event->type != SONDE_EVENT_CALL) {
    return SONDE_BAD_STATE;
  }
  sonde__thread *thread = sonde__as_thread(event->frame->thread);
  if (thread->instrumentation->deferred) return SONDE_BAD_STATE;
  thread->instrumentation->deferred = run;
  thread->instrumentation->deferred_site = event->site;
  thread->has_control_request = true;
  return SONDE_OK;
}

// Starts the unwind `requested`, takes ownership of it, and returns the unwind completion. If
// `result` is already a tool's unwind, the owners of `requested` are appended to that unwind
// instead. If `result` is the language's own unwind, `requested` is freed.
static sonde_value activate_unwind(sonde__thread_instrumentation *instrumentation,
                                   sonde__unwind *requested, sonde_value result) {
  if (sonde_completion_of(result) != SONDE_UNWIND) {
    requested->id = ++instrumentation->last_unwind_id;
    LL_PREPEND(instrumentation->active_unwinds, requested);
    return sonde_complete(SONDE_UNWIND, sonde_value_of(SONDE__UNWIND_TOKEN, requested->id));
  }
  sonde__unwind *active = find_unwind(instrumentation, result);
  if (active) {
    LL_CONCAT(active->owners, requested->owners);
    requested->owners = nullptr;
  }
  delete_unwind(requested);
  return result;
}

sonde_value sonde__apply_control_request(sonde_frame *frame, sonde_value result) {
  sonde__thread *thread = sonde__as_thread(frame->thread);
  if (!thread->has_control_request) return result;
  sonde__thread_instrumentation *instrumentation = thread->instrumentation,
                                request = *instrumentation;
  thread->has_control_request = false;
  instrumentation->thrown = sonde_null();
  instrumentation->error = (sonde_error){};
  instrumentation->requested_unwind = nullptr;
  instrumentation->deferred = nullptr;

  bool is_thrown = sonde_is_abrupt(request.thrown), has_message = request.error.status != SONDE_OK;
  if (request.requested_unwind && !is_thrown && !has_message &&
      sonde_completion_of(result) != SONDE_KILL) {
    return activate_unwind(instrumentation, request.requested_unwind, result);
  }
  delete_unwind(request.requested_unwind);
  if (sonde_completion_of(result) != SONDE_KILL && (is_thrown || has_message)) {
    sonde__handler_end_unwind(thread, result);
    const char *message = sonde_error_message(&request.error);
    // A thrown guest value has no message that `message` could be appended to, so print it.
    if (is_thrown && has_message) {
      fprintf(sonde__get_handler(thread->shared_state)->settings.error_stream, "sonde: %s\n",
              message);
    }
    result =
        is_thrown ? request.thrown : sonde__raise_message(frame, sonde_frame_top(frame), message);
  }
  sonde_error_clear(&request.error);
  if (!request.deferred || sonde_is_abrupt(result)) return result;
  sonde_value outcome = request.deferred(frame, request.deferred_site);
  return sonde_is_abrupt(outcome) ? outcome : result;
}

static void merge_unwind_decision(sonde__unwind_resolution *self, sonde_decision decision,
                                  sonde_value forced_result) {
  if (self->has_decision && decision >= self->decision) return;
  self->has_decision = true;
  self->decision = decision;
  self->forced_result = forced_result;
}

sonde__unwind_resolution sonde__unwind_resolution_begin(sonde_frame *frame, sonde_value result) {
  result = sonde__apply_control_request(frame, result);
  const sonde__thread_instrumentation *instrumentation =
      sonde__as_thread(frame->thread)->instrumentation;
  sonde__unwind_resolution self = {.result = result,
                                   .unwind = find_unwind(instrumentation, result)};
  for (unwind_owner *owner = self.unwind ? self.unwind->owners : nullptr; owner;
       owner = owner->next) {
    if (owner->is_forced) merge_unwind_decision(&self, SONDE_FORCE_RESULT, owner->value);
    owner->is_forced = false;
  }
  return self;
}

void sonde__unwind_resolution_query_owner(sonde__unwind_resolution *self, const sonde_event *event,
                                          sonde_unwind_fn *on_unwind, void *data) {
  const unwind_owner *owner;
  LL_FOREACH(self->unwind->owners, owner) {
    if (owner->is_deferred || !sonde__binding_is_live(event->binding)) continue;
    if (owner->binding_serial != event->binding->serial) continue;
    sonde_value forced_result = sonde_null();
    sonde_decision decision =
        on_unwind ? on_unwind(data, event, owner->payload, &forced_result) : SONDE_KEEP_UNWINDING;
    merge_unwind_decision(self, decision, forced_result);
  }
}

bool sonde__unwind_resolution_finish(sonde__unwind_resolution *self, sonde_frame *frame,
                                     sonde_value *result) {
  sonde__thread *thread = sonde__as_thread(frame->thread);
  *result = self->result;
  if (!self->unwind) return false;
  unwind_owner *owner;
  LL_FOREACH(self->unwind->owners, owner) {
    owner->is_deferred = false;
  }
  if (thread->has_control_request || self->decision == SONDE_KEEP_UNWINDING) {
    *result = sonde__apply_control_request(frame, *result);
    return false;
  }

  sonde__handler_end_unwind(thread, *result);
  // A SONDE_REENTER loop has no safepoint poll, so check for a pending termination here.
  bool is_terminating = sonde__is_pending(&thread->base, SONDE__PENDING_TERMINATION);
  *result = is_terminating ? sonde__make_kill_completion() : self->forced_result;
  return self->decision == SONDE_REENTER && !is_terminating;
}
