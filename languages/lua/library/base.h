// Base library declarations, shared with the coroutine and debug libraries and the C API.
#ifndef SL_BASE_H
#define SL_BASE_H

#include "library/library.h"

sonde_native_fn sl_builtin_load, sl_builtin_loadfile, sl_builtin_dofile;

sonde_native_fn sl_builtin_collectgarbage;

typedef enum sl_collector_action {
  SL_GC_COLLECT,
  SL_GC_COUNT,
  SL_GC_STOP,
  SL_GC_RESTART,
  SL_GC_IS_RUNNING,
  SL_GC_STEP, // SL_GC_STEP to SL_GC_SET_MULTIPLIER take one parameter
  SL_GC_SET_PAUSE,
  SL_GC_SET_MULTIPLIER,
  SL_GC_INCREMENTAL, // SL_GC_INCREMENTAL and SL_GC_GENERATIONAL take two parameters
  SL_GC_GENERATIONAL,
} sl_collector_action;

// Performs `action` with `parameters`, and returns the result that `collectgarbage` returns for
// that action.
sonde_value sl_control_collector(sonde_frame *frame, sl_collector_action action,
                                 const int parameters[2]);
uint32_t sl_get_collector_parameter_count(sl_collector_action action);

// Sets the metatable of argument 1 to argument 2 (a table or nil). Returns argument 1.
sonde_native_fn sl_replace_metatable;

// Raises `error`. If `error` is a string and `level` is positive, prefixes it with the source
// position of stack level `level`.
SL_ERROR_PATH sonde_value sl_raise_error_at_level(sonde_frame *frame, int64_t level,
                                                  sonde_value error);

// Converts the call result `outcome` to the results of pcall: true followed by the call's results,
// or false followed by the error value. Returns an abrupt completion other than an error unchanged.
sonde_value sl_make_pcall_results(sonde_frame *frame, sonde_value outcome);

#endif
