// Debug library declarations, shared with the C API.
#ifndef SL_DEBUG_H
#define SL_DEBUG_H

#include "core/debug_info.h"
#include "library/library.h"
#include <lua.h>

// The coroutine that a debug library function operates on, selected by its optional first argument.
typedef struct sl_target_thread {
  sl_coroutine *coroutine;      // defaults to the running coroutine
  sonde_frame *innermost_frame; // nullptr if the coroutine has no frames
  uint32_t next_argument;       // number of the first argument after the optional coroutine
} sl_target_thread;

sl_target_thread sl_get_target_thread(sonde_frame *frame);

sonde_native_fn sl_builtin_debug_getinfo, sl_builtin_debug_sethook, sl_builtin_debug_gethook;

// Fills the fields of `out` that `options` selects. Returns false if `options` contains an invalid
// letter. `call` is an active frame of `function`, or nullptr.
bool sl_get_function_info(sonde_value function, const sonde_frame *call, const char *options,
                          lua_Debug *out);

// Local variables and upvalues are numbered from 1. sl_local_reference_set and
// sl_upvalue_reference_set return false if the variable is read-only or does not exist.

typedef struct sl_local_reference {
  const char *name; // nullptr if there is no such local
  sonde_value value;
  sonde_slot *slot; // nullptr if the local is read-only
} sl_local_reference;

sl_local_reference sl_find_frame_local(const sonde_frame *call, int64_t number);
bool sl_local_reference_set(sl_local_reference local, sonde_value value);
// Returns the name of parameter `number` of `function`, or nullptr if the parameter does not exist
// or `function` has no debug information.
const sl_string *sl_get_parameter_name(sonde_value function, int64_t number);

typedef struct sl_upvalue_reference {
  const char *name; // nullptr if there is no such upvalue
  sonde_value value;
  void *identity;
  sl_cell **cell;  // non-null only for an upvalue of a Lua closure
  sl_field *field; // non-null only for an upvalue of a C function
} sl_upvalue_reference;

sl_upvalue_reference sl_find_upvalue(sonde_value function, int64_t number);
bool sl_upvalue_reference_set(sl_upvalue_reference upvalue, sonde_value value);

#endif
