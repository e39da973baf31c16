// Debug information about running code, for error messages, tracebacks and the debug library.
//
// A frame whose `caller` is nullptr is the base frame of a coroutine, not a function call. Any
// other frame is a Lua frame if it has a `root`, and a native frame otherwise. Three kinds of
// native frame are hidden, and hold a marker in their function slot:
//
//   nil                     runs finalizers, or code on behalf of a tool
//   sl_make_hook_marker()   runs a debug hook
//   light userdata          closes a variable during an error; points to the next visible frame
#ifndef SL_DEBUG_INFO_H
#define SL_DEBUG_INFO_H

#include "core/object.h"

SONDE_INLINE sonde_value sl_frame_get_function(const sonde_frame *frame) {
  return sonde_load(&frame->slots[-1]);
}

SONDE_INLINE sonde_value sl_make_hook_marker(void) {
  return sonde_boolean(true);
}

// Returns the visible frame `level` calls above `frame`, or nullptr if there is none. `frame` may
// be nullptr.
sonde_frame *sl_get_frame_at_level(sonde_frame *frame, int64_t level);

// Adds the cost of sl_get_frame_at_level(innermost, level) to the step count. `frame` is the
// running frame. Returns null, or the kill completion if the step budget is exceeded.
sonde_value sl_count_stack_walk_steps(sonde_frame *frame, sonde_frame *innermost, int64_t level);

// Returns the current line of `frame`, or -1 for a native function or a stripped function.
int sl_frame_get_line(const sonde_frame *frame);

// How source code refers to a value. `kind` is "local", "global", "field", "method", "upvalue",
// "constant", "metamethod", "hook" or "for iterator". Both fields are nullptr if the reference is
// unknown.
typedef struct sl_reference {
  const char *kind, *name;
} sl_reference;

// Returns the kind and name by which the call site referred to the function of `frame`.
sl_reference sl_frame_get_reference(const sonde_frame *frame);

// Returns the kind and name by which the current node of `frame` refers to its operand at
// zero-based index `operand`.
sl_reference sl_get_operand_reference(const sonde_frame *frame, int operand);

// Returns the variable at zero-based `index` among those in scope in a Lua frame, or nullptr.
const sl_variable *sl_frame_get_variable(const sonde_frame *frame, uint32_t index);

// Returns the variable that currently occupies `slot` in a Lua frame, or nullptr.
const sl_variable *sl_find_slot_variable(const sonde_frame *frame, uint32_t slot);

// Like sl_find_slot_variable, at source offset `offset` instead of the current node.
const sl_variable *sl_find_variable_at(const sonde_frame *frame, uint32_t slot, uint32_t offset);

// Returns the child of `node` at zero-based `index`, in the field order of its kind, or nullptr.
const sonde_node *sl_get_child_at(const sonde_node *node, uint32_t index);

// Returns the event of the running hook if that event is for `frame`, and otherwise nullptr.
const struct sl_hook_event *sl_get_hook_event(const sonde_frame *frame);

static constexpr size_t SL_MAX_SHORT_SOURCE = 60;

// Writes the abbreviated form of `chunk_name` that error messages and tracebacks use to `out`.
void sl_format_short_source(const sl_string *chunk_name, char out[SL_MAX_SHORT_SOURCE]);

static constexpr size_t SL_MAX_POSITION = SL_MAX_SHORT_SOURCE + 16;

// Writes "file:line: " for a Lua frame, and an empty string for a native frame or nullptr.
void sl_format_frame_position(const sonde_frame *frame, char out[SL_MAX_POSITION]);

// Like sl_format_frame_position, for the frame `level` calls above `frame`. Writes an empty string
// if the line is unknown.
void sl_format_level_position(sonde_frame *frame, int64_t level, char out[SL_MAX_POSITION]);

#endif
