// C API operations on a lua_State other than the running coroutine's.
//
// Such an operation runs on the current fiber, but as the coroutine of its lua_State: that
// coroutine is running, its hook applies, and its stack levels include the new frames. It cannot
// yield. An error unwinds to the operation, and is then raised in the calling coroutine.
#ifndef SL_THREAD_SWITCH_H
#define SL_THREAD_SWITCH_H

#include "core/host_state.h"

// The state of one sl_enter_thread call, allocated on the C stack. The fields after
// `protected_call` save the fields of `target` that sl_leave_thread restores.
typedef struct sl_thread_switch {
  sonde_frame frame; // links the new frames to the earlier frames of `target`
  sl_coroutine *caller, *target;
  sl_protected_call protected_call;
  sonde_frame *resuming_frame;
  sl_coroutine_status status;
  uint32_t nesting;
} sl_thread_switch;

// Makes the coroutine of `L` the running coroutine. Returns the frame for the operation.
sonde_frame *sl_enter_thread(sl_thread_switch *self, lua_State *L);

// Makes the calling coroutine the running coroutine again. If `outcome` is an error, raises it in
// that coroutine; otherwise returns `outcome`.
sonde_value sl_leave_thread(sl_thread_switch *self, sonde_value outcome);

// Returns `function(frame, ...)`, called in the context as the coroutine of `L`. Neither `function`
// nor its arguments may throw.
#define SL_RUN_AS_THREAD(L, function, ...)                                                 \
  SL_RUN_IN_CONTEXT(L, ({                                                                  \
                      sl_thread_switch switch_;                                            \
                      bool is_running_ = SONDE_LIKELY((L) == &(L)->state->running->c);     \
                      sonde_frame *frame_ =                                                \
                          is_running_ ? (L)->call->frame : sl_enter_thread(&switch_, (L)); \
                      sonde_value outcome_ = function(frame_ __VA_OPT__(, ) __VA_ARGS__);  \
                      is_running_ ? outcome_ : sl_leave_thread(&switch_, outcome_);        \
                    }))

// Closes the coroutine of `L` and its to-be-closed entries, and empties its stack. `outcome` is
// null, or an error to pass to the __close handlers of those entries. Returns null or the final
// abrupt completion, which has not been raised in the calling coroutine.
sonde_value sl_reset_thread(lua_State *L, sonde_value outcome);

#endif
