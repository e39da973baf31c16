// Function name lookup and stack traceback formatting.
#ifndef SL_TRACEBACK_H
#define SL_TRACEBACK_H

#include "core/object.h"

// The name under which a loaded module exports a function, or else its FFI symbol name.
typedef struct sl_export {
  const char *module; // nullptr if `name` needs no qualifier
  const char *name;   // nullptr if the function is not exported
} sl_export;

sl_export sl_find_export(const sl_state *state, sonde_value function);

// Returns the qualified name of `function`, such as "print" or "string.rep"; nil if it has none; or
// the memory error.
sonde_value sl_format_exported_name(sonde_frame *frame, sonde_value function);

// Returns the name that tools report for the native function running in `frame`, or nullptr if
// tools should omit the frame.
const char *sl_get_native_name(const sonde_frame *frame);

// Formats `message` (a string, a number, or nil to omit it), "stack traceback:", and one line per
// frame from `innermost` outward. `innermost` may be nullptr. Returns a string or the memory error.
sonde_value sl_format_traceback(sonde_frame *frame, sonde_value message, sonde_frame *innermost);

#endif
