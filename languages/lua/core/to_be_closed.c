// Calls the __close metamethods of to-be-closed variables.
#include "core/call.h"
#include "core/error.h"
#include "core/metatable.h"

// Copies `results` into the array part of a new table, which preserves them across other calls.
static sonde_value pack_results(sonde_frame *frame, sonde_value results) {
  sl_state *state = sl_get_state(frame);
  size_t count = sl_expand_results(state, results);
  sl_table *packed = sl_table_new(state, count, 0);
  if (!packed) return sl_raise_memory_error(frame);
  for (size_t i = 0; i < count; i++) packed->array[i] = state->results[i];
  return sl_table_to_value(packed);
}

static sonde_value unpack_results(sonde_frame *frame, sonde_value packed) {
  sl_state *state = sl_get_state(frame);
  const sl_table *table = sl_as_table(packed);
  if (!sl_reserve_results(state, table->array_size)) return sl_raise_memory_error(frame);
  for (size_t i = 0; i < table->array_size; i++) state->results[i] = table->array[i];
  return sl_make_results(state, table->array_size);
}

static sonde_value call_first_argument(sonde_frame *frame) {
  sonde_value arguments =
      SL_TRY(sl_return_slots(frame, &frame->slots[1], frame->argument_count - 1));
  sonde_slot *call_slots = sonde_frame_top(frame);
  *call_slots = frame->slots[0];
  return sl_call_with_expanded_arguments(frame, call_slots, 0, arguments, false);
}

// Calls `handler` while `error` propagates. `catch_frame` is the frame that will catch the error,
// or nullptr if none will. The frames in between are hidden from stack inspection, as if they were
// already unwound.
static sonde_value call_handler_during_unwind(sonde_frame *frame, sonde_frame *catch_frame,
                                              sonde_value handler, sonde_value value,
                                              sonde_value error) {
  const sonde_value values[] = {sonde_pointer(SL_LIGHT_USERDATA, catch_frame), handler, value,
                                error};
  constexpr uint32_t COUNT = sizeof values / sizeof values[0];
  sonde_slot *top = sl_get_top(frame), *call_slots = sonde_window_open(frame, top, 0, COUNT);
  if (!call_slots) return sonde_overflow(frame, top);
  for (size_t i = 0; i < COUNT; i++) sonde_store(&call_slots[i], values[i]);
  sonde_value results = sonde_call_native(frame, call_first_argument, call_slots, COUNT - 1);
  sonde_window_close(frame, top, call_slots);
  return results;
}

// os.exit with `close` set closes the variables of the main coroutine only. An error in a __close
// handler is passed to the next handler and is not propagated.
static sonde_value close_value_for_exit(sonde_frame *frame, sonde_value value, sonde_value kill) {
  const sl_state *state = sl_get_state(frame);
  bool is_exit = sonde_payload(kill).type == SONDE_INTEGER;
  if (!is_exit || state->skips_finalizers || state->running != state->main) return kill;
  sl_field *error = &state->main->value;
  sonde_value handler = sl_get_metamethod(state, value, SL_NAME_CLOSE);
  sonde_value handler_result = sl_call_function_protected(
      frame, handler, SL_RETURN_VALUES(frame, value, sl_get_field(error)), nullptr);
  if (sonde_completion_of(handler_result) == SONDE_ERROR)
    sl_set_field(error, sonde_payload(handler_result));
  return sonde_completion_of(handler_result) == SONDE_KILL ? handler_result : kill;
}

sonde_value sl_close_value(sonde_frame *frame, sonde_value value, sonde_slot *scratch_slot,
                           sonde_value completion) {
  const sl_state *state = sl_get_state(frame);
  sonde_completion completion_type = sonde_completion_of(completion);
  sonde_value payload = sonde_payload(completion);
  if (!sl_is_true(value)) return completion;
  if (completion_type == SONDE_KILL) return close_value_for_exit(frame, value, completion);

  bool is_packed = completion_type == SONDE_RETURN && payload.type == SL_RESULTS;
  if (is_packed) payload = SL_TRY(pack_results(frame, payload));
  sonde_store(scratch_slot, payload);

  bool is_closing = completion_type == SONDE_UNWIND && state->running->is_closing;
  bool has_error = completion_type == SONDE_ERROR ||
                   (is_closing && payload.type != sl_make_fallback_sentinel().type);
  sonde_value handler = sl_get_metamethod(state, value, SL_NAME_CLOSE), handler_result;
  sonde_value error = has_error ? payload : sonde_null();
  if (has_error || is_closing) {
    const sl_protected_call *protected_call = is_closing ? nullptr : state->running->protected_call;
    handler_result = call_handler_during_unwind(
        frame, protected_call ? protected_call->frame : nullptr, handler, value, error);
  } else {
    handler_result = SL_CALL_FUNCTION(frame, handler, value, error);
  }
  if (is_closing && sonde_completion_of(handler_result) == SONDE_ERROR) {
    return sonde_complete(SONDE_UNWIND, sonde_payload(handler_result));
  }
  if (sonde_is_abrupt(handler_result)) return handler_result;
  return is_packed ? sonde_complete(completion_type, SL_TRY(unpack_results(frame, payload)))
                   : completion;
}
