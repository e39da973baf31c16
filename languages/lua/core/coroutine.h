// Coroutines, implemented on the runtime's fibers.
//
// An uncaught error does not unwind a coroutine. The coroutine is suspended at the point of
// failure, so debug.traceback can still inspect its frames. Its __close handlers run only when it
// is closed.
#ifndef SL_COROUTINE_H
#define SL_COROUTINE_H

#include "core/c_state.h"
#include "core/hook.h"

// The minimum number of bytes that a started coroutine adds to the heap size.
static constexpr size_t SL_MIN_FIBER_SIZE = 4096;

typedef enum sl_coroutine_status {
  SL_SUSPENDED, // not started, or yielded; see sl_coroutine_get_status
  SL_RUNNING,
  SL_NORMAL, // waiting for a coroutine that it resumed
  SL_FAILED, // terminated by an error, and not yet closed
  SL_DEAD,
} sl_coroutine_status;

// A protected call in progress. It is allocated on the C stack.
typedef struct sl_protected_call {
  struct sl_protected_call *outer;
  sonde_frame *frame;        // the frame that made the protected call
  const sonde_slot *handler; // the message handler, or nullptr
  uint32_t handler_depth;    // number of `handler` calls in progress
} sl_protected_call;

typedef struct sl_coroutine {
  struct sl_coroutine *next; // next in `state->coroutines`
  struct sl_coroutine *resumer;
  sonde_fiber *fiber;          // nullptr before the first resume and when dead
  sonde_frame *resuming_frame; // valid while `status` is SL_NORMAL
  // The body function before the first resume, or the error value after a failure or during
  // os.exit.
  sl_field value;
  sl_protected_call *protected_call; // the innermost protected call, or nullptr
  uint32_t nesting; // depth of calls from native functions, including the resumers' calls
  uint32_t non_yieldable_depth; // number of active calls that a yield cannot cross
  uint32_t yield_count;         // wraps around on overflow
  size_t fiber_size;            // bytes of `fiber` currently counted in the heap size
  sl_coroutine_status status;
  bool is_closing;
  sl_hook hook;
  sl_hook_yield hook_yield;
  sl_hook_failure hook_failure;
  void *extra_space; // lua_getextraspace requires this to directly precede `c`
  lua_State c;
} sl_coroutine;

// Returns the status of `self`. A C module can start even a finished coroutine by pushing a
// function on its API stack. A coroutine with no fiber and no active call is therefore SL_SUSPENDED
// if that stack or `value` holds a function, and SL_DEAD otherwise.
sl_coroutine_status sl_coroutine_get_status(const sl_coroutine *self);

// Returns the active message handler, or nullptr. Stock Lua keeps the handler active while `load`
// calls a reader function.
SONDE_INLINE const sonde_slot *sl_get_message_handler(const sl_coroutine *self) {
  return self->protected_call ? self->protected_call->handler : nullptr;
}

// Requests the listeners for the debug hook of `self`. Call it before running a coroutine that has
// no frames, because the listeners may have been disposed while the coroutine was dead.
SONDE_INLINE void sl_coroutine_restore_hook(const sl_coroutine *self) {
  if (self->hook.mask) sl_request_hook_listeners(self->c.state, self->hook.mask);
}

// Creates a suspended coroutine whose body is `function`. Returns nullptr on allocation failure.
sl_coroutine *sl_coroutine_new(sl_state *state, sonde_value function);

// Native functions call sl_coroutine_resume, sl_coroutine_yield and sl_coroutine_close, which pass
// values as result lists (see core/call.h).
//
// sl_coroutine_resume returns the values that the coroutine yields or returns, or an abrupt
// completion. An error completion, including "cannot resume", has not been raised in the caller:
// report it or pass it to sl_raise_value.
sonde_value sl_coroutine_resume(sonde_frame *frame, sl_coroutine *self, sonde_value results);
sonde_value sl_coroutine_yield(sonde_frame *frame, sonde_value results);

// Closes a suspended, failed or dead coroutine by running its pending __close handlers. Returns
// null or, like sl_coroutine_resume, the final error.
//
// The coroutine is unwound with a SONDE_UNWIND completion. Its payload is the current error, or
// sl_make_fallback_sentinel() if there is none.
sonde_value sl_coroutine_close(sonde_frame *frame, sl_coroutine *self);

// If `self` is suspended or failed, unwinds its frames without running guest code, so that tools
// receive their exit events.
void sl_coroutine_discard(sonde_frame *frame, sl_coroutine *self, bool is_reachable);

bool sl_coroutine_can_yield(const sl_state *state, const sl_coroutine *self);

// Returns the innermost frame of `self`, or nullptr if it has no frames. `frame` is the innermost
// frame of the running coroutine.
sonde_frame *sl_coroutine_get_frame(sonde_frame *frame, const sl_coroutine *self);

// Suspends the running coroutine as failed with `error`, and returns only when the coroutine is
// closed. Called by sl_raise_value.
sonde_value sl_coroutine_fail(sonde_frame *frame, sonde_value error);

#endif
