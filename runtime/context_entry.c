// The code by which a host thread enters a context, either from outside any context or reentrantly
// from a callback.
#include "runtime/engine.h"
#include "runtime/fiber.h"
#include "runtime/os_thread.h"
#include <stdlib.h>

static bool is_in_context(const sonde__context_thread *context_thread, const void *context) {
  return context_thread->thread.context == context;
}

static bool is_in_engine(const sonde__context_thread *context_thread, const void *engine) {
  return context_thread->thread.context->engine == engine;
}

sonde__context_thread *sonde__get_entered_thread(const sonde_context *context) {
  return sonde__find_entered_thread(is_in_context, context);
}

// Thread state allocation

void sonde__context_thread_delete(sonde__context_thread *self) {
  sonde__safepoints_remove_thread(self);
  sonde__handler_remove_thread(self->thread.context->engine->handler, &self->thread);
  sonde__thread_unregister(&self->thread);
  sonde__stacks_delete(&self->thread);
  free(self);
}

static sonde__context_thread *context_thread_new(sonde_context *context) {
  sonde__context_thread *self = calloc(1, sizeof *self);
  if (!self) return nullptr;
  self->thread.base.state = context->state;
  self->thread.language = context->language;
  self->thread.context = context;
  self->thread.hides_roots = context->is_private;
  self->context_listeners = &context->engine->handler->bindings[SONDE__CONTEXTS];
  sonde__thread_register(&self->thread, &context->engine->shared_state);
  sonde__safepoints_add_thread(self);
  if (sonde__stacks_new(&self->thread) &&
      sonde__handler_add_thread(context->engine->handler, &self->thread)) {
    return self;
  }
  sonde__context_thread_delete(self);
  return nullptr;
}

static sonde__context_thread *acquire_idle_thread(sonde__context_thread *context_thread) {
  // Pairs with the release store in sonde__release_thread, so that all writes by the previous user
  // of the state are visible.
  while (context_thread &&
         atomic_exchange_explicit(&context_thread->is_acquired, true, memory_order_acquire)) {
    context_thread = context_thread->next;
  }
  return context_thread;
}

sonde_status sonde__acquire_thread(sonde_context *self, sonde__context_thread **out,
                                   sonde_error *error) {
  // Pairs with the release store to `threads` below.
  sonde__context_thread *threads = atomic_load_explicit(&self->threads, memory_order_acquire);
  *out = acquire_idle_thread(threads);
  if (*out) return SONDE_OK;
  if (threads && !self->language->is_thread_safe) {
    return sonde_error_set(error, SONDE_BAD_STATE,
                           "another thread is in the context, and language %s is not thread-safe",
                           self->language->id);
  }

  sonde__context_thread *context_thread = *out = context_thread_new(self);
  if (!context_thread)
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a thread state");
  atomic_init(&context_thread->is_acquired, true);
  pthread_mutex_lock(&self->lock);
  context_thread->next = self->threads;
  // Pairs with the acquire load of `threads` above.
  atomic_store_explicit(&self->threads, context_thread, memory_order_release);
  pthread_mutex_unlock(&self->lock);
  return sonde__thread_enter_phase(context_thread, SONDE_THREAD_INITIALIZED, error);
}

void sonde__release_thread(sonde__context_thread *self) {
  // Pairs with the acquire exchange in acquire_idle_thread.
  atomic_store_explicit(&self->is_acquired, false, memory_order_release);
}

// Guest code execution

// Specifies how a call is isolated from the guest program.
typedef struct entry_flags {
  bool is_reentrant; // the thread state is already executing other guest code
  bool suppresses_events;
  bool is_tool_code; // runs on the --instrument.steps budget
} entry_flags;

typedef struct guest_call {
  sonde_fiber_fn *body;
  void *data;
  sonde_frame *caller; // the `caller` of the base frame, or nullptr
  // The fiber that a reentrant call interrupts; nullptr if a control request may hold a guest
  // value.
  sonde_fiber *interrupted;
} guest_call;

static sonde_value run_reentrant_call(sonde_frame *base, void *data, sonde_value first) {
  const guest_call *self = data;
  const sonde_language *language = sonde__as_thread(base->thread)->language;
  base->caller = self->caller;
  if (language->run_reentrant) return language->run_reentrant(base, self->body, self->data);
  return self->body(base, self->data, first);
}

// Runs `call` reentrantly, saving and restoring the interrupted code's pending tail call and
// control request. Returns false on allocation failure.
[[nodiscard]] static bool run_call_with_saved_state(sonde__thread *thread, guest_call *call,
                                                    sonde_value *outcome) {
  sonde_root *tail_root = thread->base.tail_root;
  sonde_slot *tail_window = thread->base.tail_window;
  bool had_control_request = thread->has_control_request;
  thread->has_control_request = false;
  sonde__context_thread *context_thread = sonde__as_context_thread(thread);
  if (!had_control_request) call->interrupted = context_thread->stacks->running;
  uint32_t collectable_depth = context_thread->collectable_depth;
  context_thread->reentry_depth++;
  bool has_run = sonde__run_body_on_fiber(thread, run_reentrant_call, call, outcome);
  context_thread->reentry_depth--;
  context_thread->collectable_depth = collectable_depth;
  thread->has_control_request = had_control_request;
  thread->base.tail_root = tail_root;
  thread->base.tail_window = tail_window;
  return has_run;
}

// Runs `call` on a new fiber, isolated as `flags` specifies, and stores its result in `*outcome`.
// Returns false on allocation failure.
[[nodiscard]] static bool run_guest_call(sonde__context_thread *context_thread, entry_flags flags,
                                         guest_call *call, sonde_value *outcome) {
  sonde__thread *thread = &context_thread->thread;
  const sonde_engine *engine = thread->context->engine;
  bool starts_budget = flags.is_tool_code && thread->step_size != 0;
  if (starts_budget) {
    thread->step_size = 0;
    context_thread->remaining_tool_steps = engine->settings.tool_steps;
    if (context_thread->remaining_tool_steps)
      sonde__thread_set_pending(thread, SONDE__PENDING_TOOL_CODE);
  }
  if (flags.suppresses_events) sonde__handler_suppress_events(engine->handler, thread);

  bool has_run = flags.is_reentrant
                     ? run_call_with_saved_state(thread, call, outcome)
                     : sonde__run_body_on_fiber(thread, call->body, call->data, outcome);

  if (flags.suppresses_events) sonde__handler_resume_events(engine->handler, thread);
  if (starts_budget) {
    thread->step_size = 1;
    sonde__thread_clear_pending(thread, SONDE__PENDING_TOOL_CODE);
  }
  return has_run;
}

sonde_value sonde_run_uninstrumented(sonde_frame *frame, sonde_fiber_fn *body, void *data) {
  sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  entry_flags flags = {.is_reentrant = true, .suppresses_events = true};
  sonde_value outcome;
  if (run_guest_call(context_thread, flags,
                     &(guest_call){.body = body, .data = data, .caller = frame}, &outcome))
    return outcome;
  return sonde__raise_stack_overflow(frame, sonde_frame_top(frame), true);
}

void sonde_enable_collection(sonde_frame *base, sonde_slot *top) {
  sonde__context_thread *context_thread = sonde__get_context_thread(base);
  sonde_fiber *fiber = context_thread->stacks->running;
  const guest_call *call = fiber->data;
  if (context_thread->collectable_depth + 1 != context_thread->reentry_depth || !call->interrupted)
    return;
  context_thread->collectable_depth++;
  fiber->interrupted = call->interrupted;
  fiber->interrupted->top = top;
}

static sonde_status format_guest_error(const sonde_context *self, sonde_value value,
                                       sonde_status status, sonde_error *error) {
  if (!error) return status;
  sonde_error_clear(error);
  error->status = status;
  size_t length;
  FILE *message = open_memstream(&error->message, &length);
  if (!message) return status; // the default message for `status` is used
  sonde_context_display(self, value, message);
  (void)fclose(message);
  return status;
}

sonde_status sonde__describe_termination(sonde__context_thread *self, sonde_value completion,
                                         sonde_error *error) {
  if (sonde_completion_of(completion) == SONDE_UNWIND) {
    sonde__handler_end_unwind(&self->thread, completion);
    return sonde_error_set(error, SONDE_STOPPED,
                           "a tool's unwind was not handled by any `on_unwind` callback");
  }
  sonde_value payload = sonde_payload(completion);
  if (payload.type != SONDE_INTEGER)
    return sonde_error_set(error, SONDE_STOPPED, "the program was terminated");
  return sonde_error_set(error, SONDE_EXITED, "the program exited with status %d",
                         (int)sonde_as_integer(payload));
}

// Runs `call`, and converts its completion to a status. A guest error is formatted before the
// thread leaves the context, because another thread could collect the error value afterwards.
static sonde_status run_host_call(sonde__context_thread *context_thread, entry_flags flags,
                                  sonde__host_call *call, sonde_error *error) {
  const sonde_context *context = context_thread->thread.context;
  sonde_value outcome;
  if (!run_guest_call(context_thread, flags, &(guest_call){.body = call->body, .data = call->data},
                      &outcome)) {
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a stack");
  }
  call->result = sonde_payload(outcome);
  if (!sonde_is_abrupt(outcome)) return SONDE_OK;

  if (sonde_completion_of(outcome) == SONDE_ERROR)
    return format_guest_error(context, call->result, call->on_error, error);
  sonde_status status = sonde__describe_termination(context_thread, outcome, error);
  uint32_t budget = context->engine->settings.tool_steps;
  if (status == SONDE_STOPPED && flags.is_tool_code && budget &&
      context_thread->remaining_tool_steps == 0) {
    return sonde_error_set(error, SONDE_STOPPED,
                           "tool code exceeded its budget of %u steps; see --instrument.steps",
                           budget);
  }
  return status;
}

sonde_status sonde__apply_pending_errors(sonde__context_thread *self, sonde_status status,
                                         sonde_error *error) {
  sonde__thread *thread = &self->thread;
  if (!sonde__is_pending(&thread->base, SONDE__PENDING_TERMINATION | SONDE__PENDING_ERROR))
    return status;
  self->has_termination_trace = false;
  sonde_error termination, deferred;
  sonde__thread_take_error(thread, SONDE__PENDING_TERMINATION, &termination);
  sonde__thread_take_error(thread, SONDE__PENDING_ERROR, &deferred);
  if (termination.status != SONDE_OK) {
    status = sonde_error_set(error, termination.status, "%s", sonde_error_message(&termination));
  } else if (status == SONDE_OK) {
    status = sonde_error_set(error, deferred.status, "%s", sonde_error_message(&deferred));
  } else if (error) {
    sonde__error_append(error, status, sonde_error_message(&deferred));
  }
  sonde_error_clear(&termination);
  sonde_error_clear(&deferred);
  return status;
}

static sonde_status enter_and_run_call(sonde__context_thread *context_thread,
                                       sonde__host_call *call, sonde_error *error) {
  const sonde_context *context = context_thread->thread.context;
  bool is_tool_code =
      context->is_private || sonde__find_entered_thread(is_in_engine, context->engine);
  sonde__os_thread_enter(&sonde__current_os_thread, context_thread);
  sonde_status status = SONDE_OK;
  if (sonde__has_context_listeners(context_thread))
    status = sonde__thread_enter_phase(context_thread, SONDE_THREAD_ENTERED, error);
  entry_flags flags = {.suppresses_events = is_tool_code, .is_tool_code = is_tool_code};
  if (status == SONDE_OK) status = run_host_call(context_thread, flags, call, error);
  sonde__os_thread_leave(context_thread);
  return sonde__apply_pending_errors(context_thread, status, error);
}

sonde_status sonde__context_enter(sonde_context *self, sonde__host_call *call, sonde_error *error) {
  if (self->is_closed)
    return sonde_error_set(error, SONDE_BAD_STATE, "the context is being deleted");
  sonde__context_thread *context_thread = sonde__get_entered_thread(self);
  if (context_thread && sonde__is_in_read_only_action(context_thread)) {
    return sonde_error_set(error, SONDE_BAD_STATE,
                           "an action without `has_side_effects` cannot run guest code");
  }
  if (context_thread)
    return run_host_call(context_thread, (entry_flags){true, true, true}, call, error);

  sonde_status status = sonde__acquire_thread(self, &context_thread, error);
  if (!context_thread) return status;
  if (status == SONDE_OK) status = enter_and_run_call(context_thread, call, error);
  sonde__release_thread(context_thread);
  return status;
}
