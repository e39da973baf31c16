// Suspends a thread: captures its stacks, calls `on_suspend`, and applies the callback's requests.
#include "session.h"
#include <stdlib.h>

// Stack capture

typedef SONDE_ARRAY(sonde_suspension_frame) frame_array;

// Appends `entry` to the frame_array `data`. On allocation failure, ends the stack walk, so the
// outer frames are omitted.
static bool add_frame(void *data, const sonde_stack_entry *entry) {
  frame_array *frames = data;
  return sonde_array_push(frames, (sonde_suspension_frame){*entry, entry->frame->site});
}

static sonde_suspension_stack capture_running_stack(const sonde__suspend_location *location) {
  frame_array frames = {};
  sonde_stack_walk(location->frame, add_frame, &frames);
  if (location->site && frames.count > 0) {
    frames.items[0].entry.section = location->site->section;
    frames.items[0].node = location->site->node;
  }
  return (sonde_suspension_stack){frames.items, frames.count};
}

// Stores the stacks of the suspended coroutines in `self->coroutines`. All stacks share one frame
// array, which `coroutines[0].frames` owns.
static void capture_coroutine_stacks(sonde__suspension *self) {
  frame_array frames = {};
  sonde_stack_walk_suspended(self->location->frame, add_frame, &frames);
  self->coroutines = frames.count > 0 ? calloc(frames.count, sizeof *self->coroutines) : nullptr;
  if (!self->coroutines) {
    sonde_array_free(&frames);
    return;
  }
  for (size_t i = 0; i < frames.count; i++) {
    if (i == 0 || frames.items[i].entry.fiber != frames.items[i - 1].entry.fiber) {
      self->coroutines[self->coroutine_count++].frames = &frames.items[i];
    }
    self->coroutines[self->coroutine_count - 1].count++;
  }
}

const sonde_suspension_stack *sonde_suspension_get_coroutines(sonde_suspension *self,
                                                              size_t *count) {
  sonde__suspension *suspension = (sonde__suspension *)self;
  if (!suspension->has_coroutines) capture_coroutine_stacks(suspension);
  suspension->has_coroutines = true;
  *count = suspension->coroutine_count;
  return suspension->coroutines;
}

size_t sonde_suspension_get_default_frame_index(const sonde_suspension *self) {
  for (size_t i = 0; i < self->stack.count; i++) {
    if (self->stack.frames[i].entry.section.source) return i;
  }
  return 0;
}

// Execution requests

sonde_status sonde_suspension_request_step(sonde_suspension *self, sonde_step step,
                                           sonde_error *error) {
  const sonde__suspension *suspension = (sonde__suspension *)self;
  if (suspension->should_terminate)
    return sonde_error_set(error, SONDE_BAD_STATE,
                           "cannot queue a step: termination was already requested");
  if (step.count == 0 || step.kind > SONDE_STEP_OUT) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "invalid step: kind %d, count %u",
                           (int)step.kind, step.count);
  }
  if (step.by_expression && !suspension->debug_thread->session->config.steps_by_expression) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "`by_expression` requires a session with `steps_by_expression`");
  }
  sonde__step_queue *queue = &suspension->debug_thread->stepping.queue;
  return sonde_array_push(queue, step) ? SONDE_OK
                                       : sonde__set_out_of_memory_error(error, "the step queue");
}

void sonde_suspension_terminate_context(sonde_suspension *self) {
  ((sonde__suspension *)self)->should_terminate = true;
}

static void apply_requests(const sonde__suspension *self) {
  static const char reason[] = "the debugger terminated the program";
  const sonde__suspend_location *location = self->location;
  if (self->should_terminate) {
    self->debug_thread->stepping.queue.count = 0;
    if (location->event) sonde_event_stop(location->event, reason);
    sonde_context_stop(sonde_frame_context(location->frame), reason);
    sonde__unwinding_dispose(self->unwinding);
  } else if (self->unwinding) {
    sonde__unwinding_start(self->unwinding, location); // takes ownership of the queued steps
  }
  if (!sonde__step_begin(self->debug_thread, location->frame, location->site)) {
    fputs("sonde: out of memory starting a step\n",
          sonde_engine_output(self->debug_thread->session->engine, SONDE_STDERR));
  }
}

// Clears the pending pause request, which any suspension satisfies. Returns whether the session is
// still open.
static bool clear_pause_request(sonde__debug_thread *debug_thread) {
  sonde_debugger *session = debug_thread->session;
  pthread_mutex_lock(&session->lock);
  debug_thread->is_pause_requested = session->is_pause_pending = false;
  sonde__hook_dispose(&session->entry_hook);
  pthread_mutex_unlock(&session->lock);
  return !sonde_is_cancelled(&session->closed);
}

static const sonde_value *get_return_value(sonde__debug_thread *debug_thread) {
  pthread_mutex_lock(&debug_thread->session->lock);
  bool has_value = debug_thread->stepping.return_handle != nullptr;
  pthread_mutex_unlock(&debug_thread->session->lock);
  return has_value ? &debug_thread->stepping.return_value : nullptr;
}

void sonde__suspend_thread(sonde__debug_thread *debug_thread,
                           const sonde__suspend_location *location, sonde_suspension reasons) {
  sonde__suspension self = {reasons, debug_thread, .location = location};
  self.base.thread = debug_thread->id;
  self.base.is_after = location->phase == SONDE__PHASE_EXIT;
  self.base.is_error = location->phase == SONDE__PHASE_RAISE;
  self.base.is_caught = location->is_caught;
  self.base.value = location->value;
  self.base.returned = reasons.ends_step ? get_return_value(debug_thread) : nullptr;
  self.base.stack = capture_running_stack(location);

  debug_thread->stepping.queue.count = 0;
  const sonde_debugger_config *config = &debug_thread->session->config;
  if (clear_pause_request(debug_thread)) config->on_suspend(config->data, &self.base);
  apply_requests(&self);

  free((sonde_suspension_frame *)self.base.stack.frames);
  if (self.coroutines) free((sonde_suspension_frame *)self.coroutines[0].frames);
  free(self.coroutines);
}
