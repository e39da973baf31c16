// Debug hooks, for debug.sethook and lua_sethook.
#ifndef SL_HOOKS_H
#define SL_HOOKS_H

#include "core/state.h"
#include <lua.h>

// Sets the hook of `coroutine`, or removes it if `function` is nullptr or `mask` is 0. This
// function is async-signal-safe: the listeners are attached at the next safepoint poll or return
// from a native function.
void sl_set_hook(sl_coroutine *coroutine, lua_Hook function, int mask, int count);

// The language's `on_interrupt`: attaches the listeners that sl_request_hook_listeners requested.
// Returns null or an error.
sonde_value sl_attach_hook_listeners(sonde_frame *frame, sonde_slot *top);

// Returns whether the innermost C function of `L` is a count or line hook that may yield.
bool sl_can_yield_from_hook(const lua_State *L);

#endif
