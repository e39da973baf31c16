// States that lua_newstate creates, whose host calls the C API from outside any Lua call.
//
// Such a state is a context with a host frame (sonde/host_frame.h). The host appears to the API as
// the outermost C function of the main coroutine: an sl_c_call whose frame is the host frame. It
// has no adapter to longjmp to, so an error that it does not catch is a panic.
#ifndef SL_HOST_STATE_H
#define SL_HOST_STATE_H

#include "core/c_adapter.h"
#include <sonde/host_frame.h>

// Creates a state in `engine`, without the standard libraries. A nullptr `allocator` selects the
// default allocator. Returns the main thread, or nullptr on failure.
lua_State *sl_host_state_new(sonde_engine *engine, lua_Alloc allocator, void *allocator_data);

// The language's `create` for the context that sl_host_state_new creates.
sonde_value sl_host_state_init(sonde_frame *base);

// Closes the main thread's to-be-closed entries, runs the finalizers, and frees the state. Exits
// the process if a finalizer calls os.exit.
void sl_host_state_close(sl_state *state);

// Returns true if the caller is the host, rather than a C function that Lua has called.
SONDE_INLINE bool sl_is_host_call(const lua_State *L) {
  return sl_get_running_call(L) == L->state->c.host_call;
}

// Enters the context if the host is outside it, and then returns the frame to pass to
// sonde_host_frame_leave. Otherwise returns nullptr.
SONDE_INLINE sonde_frame *sl_enter_from_host(const lua_State *L) {
  sonde_frame *frame = sl_get_api_frame(L);
  if (!sonde_host_frame_is_outside(frame)) {
    sonde_host_frame_check_stack(frame);
    return nullptr;
  }
  sonde_host_frame_enter(frame);
  return frame;
}

// Evaluates the sonde_value `expression`, which must not throw, inside the context. Required around
// anything that may parse, run guest code or collect garbage.
#define SL_RUN_IN_CONTEXT(L, expression)                  \
  ({                                                      \
    sonde_frame *host_frame_ = sl_enter_from_host(L);     \
    sonde_value value_ = (expression);                    \
    if (host_frame_) sonde_host_frame_leave(host_frame_); \
    value_;                                               \
  })

// lua_resume can run the main coroutine on a fiber, and suspend it. Meanwhile, the host is the
// outermost C function of a hidden coroutine instead. sl_detach_host_from_main creates that
// coroutine, and throws on allocation failure. sl_attach_host_to_main discards it if the main
// coroutine has finished. Both have no effect unless the caller is the host.
void sl_detach_host_from_main(lua_State *L);
void sl_attach_host_to_main(lua_State *L);

// The remaining functions require sl_is_host_call, with the host outside the context.

// Returns `outcome`, unless it is a termination. For os.exit, exits the process. For any other
// termination, returns an error completion whose value is the reason.
sonde_value sl_catch_termination(lua_State *L, sonde_value outcome);

// Resets the thread `L`, and calls the panic function with the error value of the abrupt
// `completion`. Aborts the process if that function returns, as the manual specifies.
[[noreturn]] void sl_throw_to_host(lua_State *L, sonde_value completion);

#endif
