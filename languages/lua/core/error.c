#include "core/error.h"
#include "core/call.h"
#include "core/debug_info.h"
#include "core/metatable.h"

// Sends the raise event to tools. The outermost protected call of the main coroutine belongs to the
// launcher, and does not count as catching the error.
static void report_error(sonde_frame *frame, sonde_value error) {
  const sl_state *state = sl_get_state(frame);
  const sl_protected_call *protected_call = state->running->protected_call;
  bool is_caught = state->running != state->main || (protected_call && protected_call->outer);
  (void)sonde_raise(frame, error, is_caught); // raise_error_without_handler creates the completion
}

// Raises `error` without calling a message handler.
static sonde_value raise_error_without_handler(sonde_frame *frame, sonde_value error) {
  const sl_coroutine *running = sl_get_state(frame)->running;
  sonde_value completion = sonde_complete(SONDE_ERROR, error);
  if (running->protected_call || running->is_closing || !sonde_fiber_can_yield(frame))
    return completion;
  return sl_coroutine_fail(frame, error);
}

// Like raise_error_without_handler, for an error value that the program supplied.
static sonde_value raise_program_error(sonde_frame *frame, sonde_value error) {
  sl_state *state = sl_get_state(frame);
  if (error.type == SL_SHORT_STRING && sl_as_string(error) == state->names[SL_NAME_HANDLER_FAILED])
    state->has_handler_failed = false;
  return raise_error_without_handler(frame, error);
}

static sonde_value raise_handler_error(sonde_frame *frame) {
  sl_get_state(frame)->has_handler_failed = true;
  return raise_error_without_handler(
      frame, sl_string_to_value(sl_get_state(frame)->names[SL_NAME_HANDLER_FAILED]));
}

sonde_value sl_raise_value_at(sonde_frame *frame, sonde_slot *top, sonde_value error) {
  sl_state *state = sl_get_state(frame);
  sl_coroutine *running = state->running;
  sl_protected_call *protected_call = running->protected_call;
  report_error(frame, error);
  if (!protected_call || !protected_call->handler) return raise_program_error(frame, error);

  // An error in the message handler invokes the handler recursively, and the recursive call's
  // result becomes this function's error.
  sonde_slot *call_slots = sonde_window_open(frame, top, 0, 2);
  if (!call_slots) return raise_handler_error(frame);
  sonde_store(&call_slots[0], sonde_load(protected_call->handler));
  sonde_store(&call_slots[1], error);
  bool is_at_depth_limit = protected_call->handler_depth == SL_MAX_NESTING;
  protected_call->handler_depth++;
  running->non_yieldable_depth++;
  sonde_value handler_result = is_at_depth_limit ? raise_handler_error(frame)
                                                 : sl_call_function_in_slots(frame, call_slots, 1);
  running->non_yieldable_depth--;
  protected_call->handler_depth--;
  sonde_window_close(frame, top, call_slots);
  return raise_program_error(frame, sl_get_first_result(state, SL_TRY(handler_result)));
}

sonde_value sl_raise_value(sonde_frame *frame, sonde_value error) {
  return sl_raise_value_at(frame, sl_get_top(frame), error);
}

sonde_value sl_raise_memory_error(sonde_frame *frame) {
  SL_TRY(sl_count_collection_steps(frame));
  sonde_request_collection(frame->thread);
  sonde_value error = sl_string_to_value(sl_get_state(frame)->names[SL_NAME_NO_MEMORY]);
  report_error(frame, error);
  return raise_error_without_handler(frame, error);
}

static sonde_value prepend_position(sonde_frame *frame, const sonde_frame *source_frame,
                                    sonde_value message) {
  char position[SL_MAX_POSITION];
  sl_format_frame_position(source_frame, position);
  return sl_format_string(frame, "%s%s", position, sl_as_string(SL_TRY(message))->bytes);
}

sonde_value sl_raise_error(sonde_frame *frame, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sonde_value message = sl_vformat_string(frame, format, arguments);
  va_end(arguments);
  return sl_raise_value(
      frame, SL_TRY(prepend_position(frame, frame->root ? frame : frame->caller, message)));
}

sonde_value sl_raise_runtime_error(sonde_frame *frame, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sonde_value message = sl_vformat_string(frame, format, arguments);
  va_end(arguments);
  return sl_raise_value(frame, SL_TRY(prepend_position(frame, frame, message)));
}

const char *sl_get_display_type(const sl_state *state, sonde_value value) {
  if (value.type == SL_TABLE || value.type == SL_USERDATA) {
    sonde_value name = sl_get_metamethod(state, value, SL_NAME_NAME);
    if (sl_is_string(name)) return sl_as_string(name)->bytes;
  }
  return sl_get_type_name(value);
}

static sonde_value format_type_error(sonde_frame *frame, const char *action, sonde_value value,
                                     int operand) {
  const char *type = sl_get_display_type(sl_get_state(frame), value);
  sl_reference origin = sl_get_operand_reference(frame, operand);
  sonde_value message = origin.kind
                            ? sl_format_string(frame, "attempt to %s a %s value (%s '%s')", action,
                                               type, origin.kind, origin.name)
                            : sl_format_string(frame, "attempt to %s a %s value", action, type);
  return prepend_position(frame, frame, message);
}

sonde_value sl_raise_type_error(sonde_frame *frame, const char *action, sonde_value value,
                                int operand) {
  return sl_raise_value(frame, SL_TRY(format_type_error(frame, action, value, operand)));
}

sonde_value sl_raise_call_error(sonde_frame *frame, sonde_slot *top, sonde_value value) {
  return sl_raise_value_at(frame, top, SL_TRY(format_type_error(frame, "call", value, SL_CALLEE)));
}

sonde_value sl_raise_stack_overflow(sonde_frame *frame, sonde_slot *top, bool is_nested) {
  if (is_nested) return raise_handler_error(frame);
  sonde_value message = sl_make_c_string(frame, "stack overflow");
  return sl_raise_value_at(frame, top, SL_TRY(prepend_position(frame, frame, message)));
}
