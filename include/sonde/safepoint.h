// Safepoint actions: callbacks that run on threads that are executing guest code.
//
//   static void print_stack(void *data, sonde_frame *frame) { sonde_stack_walk(frame, ...); }
//
//   sonde_action_submit(engine, &(sonde_action_info){.run = print_stack}, nullptr, nullptr);
//
// A thread polls at each call, at each loop iteration, and while it blocks in
// sonde_poll_descriptor. It runs its actions at those polls, in submission order, but never inside
// another callback. The targets are the threads that are in a context at submission. A target that
// leaves its context before it polls is skipped.
#ifndef SONDE_SAFEPOINT_H
#define SONDE_SAFEPOINT_H

#include <sonde/frame.h>

SONDE_BEGIN_C

typedef struct sonde_action sonde_action;

typedef struct sonde_action_info {
  void (*run)(void *data, sonde_frame *frame); // runs on each target, with its innermost frame
  void (*on_release)(void *data); // optional; runs once, on any thread, after every `run`
  void *data;

  // `context` and `threads` optionally restrict the target threads. `threads` lists thread states,
  // such as `frame->thread`.
  const sonde_context *context;
  sonde_thread *const *threads; // terminated by nullptr

  // If set, the targets wait at a barrier both before and after `run`. If they do not all reach the
  // first barrier within --safepoint.timeout, the action is cancelled with a warning.
  bool is_synchronous;

  // Must be set if `run` assigns variables, runs guest code or raises errors. The language can
  // defer such an action, and later actions without side effects then run before it.
  bool has_side_effects;
} sonde_action_info;

// Submits an action, and stores its handle in `*out` unless `out` is nullptr.
//
// Ownership: copies `info`; borrows `data` until `on_release`. The caller owns the handle, and must
//            call sonde_action_release before sonde_engine_delete.
// Threads:   any, including in a callback, but not in a signal handler.
// Errors:    SONDE_BAD_ARGUMENT if `info->run` is nullptr; SONDE_BAD_STATE if a synchronous action
//            is submitted from inside another synchronous action; SONDE_NO_MEMORY. After a failure
//            no callback runs.
sonde_status sonde_action_submit(sonde_engine *engine, const sonde_action_info *info,
                                 sonde_action **out, sonde_error *error);

// Blocks until every target has finished the action and `on_release` has returned.
//
// Ownership: borrows `self`.
// Threads:   any.
// Errors:    SONDE_STOPPED if the action was cancelled; SONDE_BAD_STATE, immediately, if the
//            calling thread is an unfinished target.
sonde_status sonde_action_wait(sonde_action *self);

// Cancels the action on the targets that have not started it, and returns true if there were any. A
// synchronous action starts on all targets simultaneously.
//
// Ownership: borrows `self`.
// Threads:   any.
// Errors:    none.
bool sonde_action_cancel(sonde_action *self);

// Releases the handle without cancelling the action.
//
// Ownership: consumes `self`, which may be nullptr.
// Threads:   any.
// Errors:    none.
void sonde_action_release(sonde_action *self);

// Raises a guest error at the poll that is running the current action.
//
// Ownership: copies `message`.
// Threads:   inside `run`, with the `frame` that it received.
// Errors:    SONDE_BAD_STATE unless the action has `has_side_effects`.
sonde_status sonde_action_raise(sonde_frame *frame, const char *message);

SONDE_END_C

#endif
