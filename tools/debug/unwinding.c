// Frame restart and forced return. A call listener owns the unwind and ends it at the target frame,
// so that frame needs no probe and may predate the session.
//
// An unwind cannot start at a safepoint poll or while an error is being raised. In those cases it
// is deferred to the thread's next statement, loop iteration, call or return.
//
// The unwind state belongs to the thread and survives deletion of the session, because an unwind
// without an owner would terminate the program. For the same reason it uses the engine's
// instrumenter, which outlives a tool's.
#include "session.h"
#include <stdlib.h>

typedef struct sonde__unwinding {
  sonde_debugger *session;
  sonde__debug_thread *debug_thread;
  // The thread to unwind. Callbacks on other threads read only this field.
  const sonde_thread *thread;
  atomic_int reference_count;

  const sonde_frame *target;
  bool is_restart, has_started;
  bool has_reached_target;
  sonde_value value;
  sonde_handle *value_handle; // keeps `value` alive if a cleanup handler triggers GC
  sonde__step_queue steps;
  sonde_binding *call_binding, *execution_binding;
} unwinding;

static void unwinding_release(void *data) {
  unwinding *self = data;
  // Acquire-release ordering makes other threads' accesses to `self` happen before it is freed.
  if (atomic_fetch_sub_explicit(&self->reference_count, 1, memory_order_acq_rel) > 1) return;
  sonde__session_release(self->session);
  sonde_array_free(&self->steps);
  free(self);
}

void sonde__unwinding_dispose(unwinding *self) {
  if (!self) return;
  sonde_handle_delete(self->value_handle);
  sonde_binding_dispose(self->execution_binding);
  sonde_binding_dispose(self->call_binding); // may free `self`
}

// Moves the saved steps back to the thread's queue, starts them from `frame`, and disposes `self`.
static void finish_unwinding(unwinding *self, sonde_frame *frame) {
  sonde__step_state *stepping = &self->debug_thread->stepping;
  sonde_array_free(&stepping->queue);
  stepping->queue = self->steps;
  self->steps = (sonde__step_queue){};
  // On allocation failure, the steps are discarded and the thread keeps running.
  (void)sonde__step_begin(self->debug_thread, frame, nullptr);
  sonde__unwinding_dispose(self);
}

static bool find_target_frame(void *target, const sonde_stack_entry *entry) {
  if (entry->frame == *(const sonde_frame **)target) *(const sonde_frame **)target = nullptr;
  return *(const sonde_frame **)target != nullptr;
}

static void begin_unwind(void *data, const sonde_event *event) {
  unwinding *self = data;
  if (event->frame->thread != self->thread || self->has_started) return;
  const sonde_frame *missing = self->target;
  sonde_stack_walk(event->frame, find_target_frame, (void *)&missing);
  self->has_started =
      !missing && sonde_event_unwind(event, self->call_binding, nullptr) == SONDE_OK;
  if (!self->has_started) finish_unwinding(self, event->frame);
}

static void on_return(void *data, const sonde_event *event, sonde_value result) {
  unwinding *self = data;
  if (event->frame->thread != self->thread) return;
  sonde_completion completion = sonde_completion_of(result);
  // The target frame exited without a call to on_unwind: a suspension in a cleanup handler started
  // another unwind, which superseded the unwind `self`.
  if (self->has_reached_target) {
    sonde__unwinding_dispose(self);
    return;
  }
  self->has_reached_target = self->has_started && event->frame == self->target;
  // The target frame exits with a completion other than SONDE_UNWIND if a cleanup handler raised an
  // error, which supersedes the unwind.
  bool is_superseded = self->has_reached_target && completion != SONDE_UNWIND;
  if (is_superseded || completion == SONDE_KILL) {
    finish_unwinding(self, event->frame);
  } else {
    begin_unwind(self, event);
  }
}

static sonde_decision on_unwind(void *data, const sonde_event *event, void *, sonde_value *result) {
  unwinding *self = data;
  if (event->frame != self->target) return SONDE_KEEP_UNWINDING;
  sonde_decision decision = self->is_restart ? SONDE_REENTER : SONDE_FORCE_RESULT;
  *result = self->value;
  finish_unwinding(self, event->frame);
  return decision;
}

void sonde__unwinding_start(unwinding *self, const sonde__suspend_location *location) {
  sonde__step_state *stepping = &self->debug_thread->stepping;
  self->steps = stepping->queue;
  stepping->queue = (sonde__step_queue){};
  if (location->site) begin_unwind(self, location->event);
}

static sonde_status attach_listeners(unwinding *self, const sonde__suspend_location *location,
                                     sonde_error *error) {
  sonde_instrumenter *instrumenter = sonde_engine_instrumenter(self->session->engine);
  sonde_call_listener call_listener = {begin_unwind, on_return, on_unwind, unwinding_release,
                                       .data = self};
  sonde_status status =
      sonde_attach_call_listener(instrumenter, nullptr, &call_listener, &self->call_binding, error);
  if (status != SONDE_OK) {
    unwinding_release(self);
    return status;
  }
  self->value_handle = sonde_handle_new(location->frame, self->value);
  if (!self->value_handle) {
    status = sonde__set_out_of_memory_error(error, "a handle for the return value");
  } else if (!location->site) {
    sonde_filter filter = {.tags = SONDE_TAG_STATEMENT | SONDE_TAG_BRANCH};
    sonde_listener execution_listener = {
        .on_enter = begin_unwind, .on_release = unwinding_release, .data = self};
    status = sonde_attach_listener(instrumenter, &filter, &execution_listener,
                                   &self->execution_binding, error);
    if (status == SONDE_OK) self->reference_count++;
  }
  if (status != SONDE_OK) sonde__unwinding_dispose(self);
  return status;
}

static sonde_status request_unwind(sonde__suspension *suspension,
                                   const sonde_suspension_frame *frame, bool is_restart,
                                   sonde_value value, sonde_error *error) {
  sonde_suspension_stack stack = suspension->base.stack;
  if ((uintptr_t)frame - (uintptr_t)stack.frames >= stack.count * sizeof *frame) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "cannot unwind to a frame of a suspended coroutine");
  }
  if (!frame->entry.frame->root) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "cannot unwind to a native frame ('%s')",
                           frame->entry.name ? frame->entry.name : "?");
  }
  sonde__debug_thread *debug_thread = suspension->debug_thread;
  if (suspension->should_terminate || suspension->unwinding ||
      debug_thread->stepping.queue.count > 0) {
    return sonde_error_set(error, SONDE_BAD_STATE,
                           "an unwind must be the first request of a suspension");
  }
  unwinding *self = malloc(sizeof *self);
  if (!self) return sonde__set_out_of_memory_error(error, "the unwind state");
  *self = (unwinding){.session = debug_thread->session,
                      .debug_thread = debug_thread,
                      .thread = debug_thread->thread,
                      .reference_count = 1,
                      .target = frame->entry.frame,
                      .is_restart = is_restart,
                      .value = value};
  sonde__session_retain(self->session);
  sonde_status status = attach_listeners(self, suspension->location, error);
  if (status == SONDE_OK) suspension->unwinding = self;
  return status;
}

sonde_status sonde_suspension_restart_frame(sonde_suspension *self,
                                            const sonde_suspension_frame *frame,
                                            sonde_error *error) {
  return request_unwind((sonde__suspension *)self, frame, true, sonde_null(), error);
}

sonde_status sonde_suspension_force_return(sonde_suspension *self,
                                           const sonde_suspension_frame *frame, sonde_value value,
                                           sonde_error *error) {
  return request_unwind((sonde__suspension *)self, frame, false, value, error);
}
