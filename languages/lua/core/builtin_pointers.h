// The lua_CFunction pointers of builtins, which are native functions rather than C functions.
//
// A lua_CFunction receives only a lua_State, so each builtin needs its own entry point. Entry
// points are assigned on demand from a fixed array, and are valid in every state of the process.
#ifndef SL_BUILTIN_POINTERS_H
#define SL_BUILTIN_POINTERS_H

#include "core/object.h"

// Returns the C function that calls the builtin `native` with the caller's stack as its arguments.
// As in stock Lua, the builtin runs at the caller's stack level and uses the caller's upvalues.
sl_c_function *sl_get_builtin_pointer(const sl_native *native);

// Returns the builtin whose pointer is `function`, if all states share it. Otherwise returns
// nullptr.
const sl_native *sl_find_shared_builtin(sl_c_function *function);

#endif
