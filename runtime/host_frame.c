// Host frames. Each keeps a thread state acquired, and a host fiber running, until it is deleted.
#include "runtime/engine.h"
#include "runtime/fiber.h"
#include "runtime/os_thread.h"
#include <sonde/host_frame.h>
#include <stdlib.h>
#include <utlist.h>

typedef struct host_frame {
  sonde_frame frame; // first member, so a frame pointer casts to `host_frame *`
  sonde_fiber fiber;
} host_frame;

static sonde_status set_allocation_error(sonde_error *error) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a host frame");
}

// start_host_fiber and end_host_fiber go online, because other threads may read the fibers of an
// offline thread state.

[[nodiscard]] static bool start_host_fiber(host_frame *self, sonde__thread *thread) {
  sonde__thread_set_online(thread);
  bool is_started = sonde__host_fiber_begin(&self->fiber, thread);
  sonde__thread_set_offline(thread);
  return is_started;
}

static void end_host_fiber(host_frame *self) {
  sonde__thread *thread = self->fiber.thread;
  sonde__thread_set_online(thread);
  while (self->fiber.segment->below) sonde__pop_slots(&thread->base);
  sonde__host_fiber_end(&self->fiber, nullptr);
  sonde__thread_set_offline(thread);
}

static sonde_status start_host_frame(host_frame *self, sonde_context *context, sonde_error *error) {
  sonde__context_thread *context_thread;
  sonde_status status = sonde__acquire_thread(context, &context_thread, error);
  if (status == SONDE_OK && !start_host_fiber(self, &context_thread->thread))
    status = set_allocation_error(error);
  if (status == SONDE_OK) {
    self->frame = sonde__make_base_frame(&self->fiber);
  } else if (context_thread) {
    sonde__release_thread(context_thread);
  }
  return status;
}

sonde_status sonde_host_frame_new(sonde_engine *engine, const char *language, void *data,
                                  sonde_frame **out, sonde_error *error) {
  host_frame *self = malloc(sizeof *self);
  if (!self) return set_allocation_error(error);
  // Most hosts have one context, whose speed matters, or many, whose size matters. Relaxed is
  // sufficient: `has_host_frames` publishes no other data.
  bool is_compact = atomic_exchange_explicit(&engine->has_host_frames, true, memory_order_relaxed);
  sonde_context *context = nullptr, settings = {.is_compact = is_compact, .host_data = data};
  sonde_status status = sonde__context_new(engine, language, &settings, &context, error);
  if (status == SONDE_OK) status = start_host_frame(self, context, error);
  if (status == SONDE_OK) {
    *out = &self->frame;
  } else {
    sonde_context_delete(context);
    free(self);
  }
  return status;
}

// Leaves the context in the middle of guest calls, whose frames the host may then overwrite.
static void abandon_calls(host_frame *self) {
  sonde_fiber *fiber;
  DL_FOREACH(sonde__get_stacks(self->fiber.thread)->fibers, fiber) {
    if (fiber->is_host) fiber->frame = nullptr;
  }
  sonde_host_frame_leave(&self->frame);
}

bool sonde_host_frame_abandon_calls(sonde_frame *frame) {
  host_frame *self = (host_frame *)frame;
  if (sonde_host_frame_is_outside(frame)) return true;
  if (sonde__get_running_fiber(frame) != &self->fiber || self->fiber.c_segment) return false;
  while (self->fiber.segment->below) sonde__pop_slots(frame->thread);
  abandon_calls(self);
  return true;
}

void sonde_host_frame_delete(sonde_frame *frame) {
  host_frame *self = (host_frame *)frame;
  sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  if (!sonde_host_frame_is_outside(frame)) abandon_calls(self);
  if (context_thread->stacks->running != &self->fiber || self->fiber.c_segment) return;

  end_host_fiber(self);
  sonde__release_thread(context_thread);
  sonde_context_delete(context_thread->thread.context);
  free(self);
}

void *sonde_host_frame_get_data(const sonde_frame *frame) {
  return sonde__as_thread(frame->thread)->context->host_data;
}

void sonde_host_frame_enter(sonde_frame *frame) {
  sonde__os_thread *os_thread = &sonde__current_os_thread;
  frame->thread->stack_limit = sonde__os_thread_get_stack_limit(os_thread);
  sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  sonde__os_thread_enter(os_thread, context_thread);
  if (sonde__has_context_listeners(context_thread))
    sonde__thread_enter_phase_or_log(context_thread, SONDE_THREAD_ENTERED);
}

// The previous limit need not be restored: its stack is below the new limit, so guest calls on that
// stack move to a pooled stack.
void sonde__reset_stack_limit(sonde_thread *thread) {
  static_assert(SONDE__MAX_STACK_DISTANCE == SONDE__LARGE_STACK - SONDE__HEADROOM);
  thread->stack_limit = sonde__os_thread_get_stack_limit(&sonde__current_os_thread);
}

void sonde_host_frame_leave(sonde_frame *frame) {
  ((host_frame *)frame)->fiber.frame = nullptr;
  sonde__os_thread_leave(sonde__get_context_thread(frame));
}

sonde_status sonde_host_frame_end_termination(sonde_frame *frame, sonde_value completion,
                                              sonde_error *error) {
  sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  sonde_status status = sonde__describe_termination(context_thread, completion, error);
  return sonde__apply_pending_errors(context_thread, status, error);
}
