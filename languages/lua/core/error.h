// Raising errors. Each function runs the active message handler, if any, and returns the completion
// that the caller must propagate.
#ifndef SL_ERROR_H
#define SL_ERROR_H

#include "core/object.h"

#define SL_ERROR_PATH [[gnu::cold]]

SL_ERROR_PATH sonde_value sl_raise_value(sonde_frame *frame, sonde_value error);
SL_ERROR_PATH sonde_value sl_raise_value_at(sonde_frame *frame, sonde_slot *top, sonde_value error);
SL_ERROR_PATH sonde_value sl_raise_memory_error(sonde_frame *frame);

// Raises a formatted message, prefixed with the source position of `frame` if it is a Lua frame,
// and otherwise with that of its caller.
SL_ERROR_PATH [[gnu::format(printf, 2, 3)]] sonde_value sl_raise_error(sonde_frame *frame,
                                                                       const char *format, ...);

// Raises a formatted message, prefixed with the source position of `frame`. A native frame adds no
// prefix.
SL_ERROR_PATH [[gnu::format(printf, 2, 3)]] sonde_value
sl_raise_runtime_error(sonde_frame *frame, const char *format, ...);

// Values of the `operand` parameter that are not operand indices: no operand, and the callee of a
// call.
enum { SL_NO_OPERAND = -1, SL_CALLEE = -2 };

// Raises "attempt to ACTION a TYPE value". The message names the variable or field that held
// `value` if `operand` is the zero-based index of an operand of the frame's current node.
SL_ERROR_PATH sonde_value sl_raise_type_error(sonde_frame *frame, const char *action,
                                              sonde_value value, int operand);

// Raises the type error for calling a non-callable `value`. Slots from `top` onward are free.
SL_ERROR_PATH sonde_value sl_raise_call_error(sonde_frame *frame, sonde_slot *top,
                                              sonde_value value);

// Implements sonde_language.overflow.
sonde_value sl_raise_stack_overflow(sonde_frame *frame, sonde_slot *top, bool is_nested);

// Returns the type name for messages: the __name field of the metatable of `value`, or else its
// basic type name.
const char *sl_get_display_type(const sl_state *state, sonde_value value);

#endif
