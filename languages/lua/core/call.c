#include "core/call.h"
#include "core/error.h"
#include "core/metatable.h"
#include "core/node.h"
#include <string.h>
#include <sys/param.h>

// The maximum number of __call metamethods that one call follows to reach a function.
constexpr uint32_t MAX_CALL_CHAIN_LENGTH = 20000;

static bool resize_results(sl_state *state, size_t capacity) {
  sl_field *results =
      sl_heap_resize_pinned_block(&state->heap, state->results, capacity * sizeof *results);
  if (!results) return false;
  state->results = results;
  state->result_capacity = capacity;
  return true;
}

bool sl_grow_results(sl_state *state, size_t count) {
  size_t capacity = MIN(MAX(count, 2 * state->result_capacity), SONDE_MAX_STACK_SLOTS);
  return count <= capacity && resize_results(state, capacity);
}

void sl_shrink_results(sl_state *state) {
  if (state->result_capacity > SL_LIST_RESULT_CAPACITY)
    (void)resize_results(state, SL_LIST_RESULT_CAPACITY);
}

sonde_value sl_return_slots(sonde_frame *frame, const sonde_slot *slots, size_t count) {
  if (count == 1) return sonde_load(slots);
  SL_TRY(sl_count_value_steps(frame, count));
  sl_state *state = sl_get_state(frame);
  if (!sl_reserve_results(state, count)) return sl_raise_memory_error(frame);
  sl_field *results = state->results;
  for (size_t i = 0; i < count; i++) sl_set_field(&results[i], sonde_load(&slots[i]));
  return sl_make_results(state, count);
}

sonde_value sl_prepend_result(sonde_frame *frame, sonde_value first, sonde_value results) {
  sl_state *state = sl_get_state(frame);
  size_t count = sl_expand_results(state, results);
  SL_TRY(sl_count_value_steps(frame, count));
  if (count == SONDE_MAX_STACK_SLOTS) return sl_raise_runtime_error(frame, "stack overflow");
  if (!sl_reserve_results(state, count + 1)) return sl_raise_memory_error(frame);
  sl_field *fields = state->results;
  for (size_t i = count; i > 0; i--) sl_set_field(&fields[i], sl_get_field(&fields[i - 1]));
  sl_set_field(&fields[0], first);
  return sl_make_results(state, count + 1);
}

sonde_slot *sl_get_top(const sonde_frame *frame) {
  if (!frame->root || !frame->site) return sonde_frame_top(frame);
  return frame->slots + ((const sl_node *)frame->site)->top;
}

static sonde_value call_object(sonde_frame *frame, sonde_slot *call_slots, uint32_t count,
                               bool is_tail);

static inline sonde_value dispatch_call(sonde_frame *frame, sonde_slot *call_slots, uint32_t count,
                                        bool is_tail) {
  sonde_value function = sonde_load(call_slots);
  if (function.type == SL_CLOSURE) {
    sonde_root *root = ((sl_closure *)sonde_as_pointer(function))->root;
    return is_tail ? sonde_tail_call(frame, root, call_slots, count)
                   : sonde_call(nullptr, frame, root, call_slots, count);
  }
  if (function.type != SL_NATIVE) return call_object(frame, call_slots, count, is_tail);
  const sl_native *native = sonde_as_pointer(function);
  return sonde_call_native(frame, native->function, call_slots, count);
}

// Calls a non-function value by following its __call chain to a function. Each object in the chain
// is inserted as the first argument of its metamethod.
static sonde_value call_object(sonde_frame *frame, sonde_slot *call_slots, uint32_t count,
                               bool is_tail) {
  const sl_state *state = sl_get_state(frame);
  uint32_t chain_length = 0;
  for (sonde_value value = sonde_load(call_slots); !sl_is_function(value); chain_length++) {
    sonde_value next = sl_get_metamethod(state, value, SL_NAME_CALL);
    if (sl_is_nil(next)) return sl_raise_call_error(frame, call_slots, value);
    if (chain_length == MAX_CALL_CHAIN_LENGTH) return sonde_overflow(frame, call_slots);
    value = next;
  }
  SL_TRY(sl_count_value_steps(frame, chain_length));
  sonde_slot *new_slots =
      sonde_window_open(frame, call_slots, count + 1, (size_t)count + 1 + chain_length);
  if (!new_slots) return sonde_overflow(frame, call_slots);
  memmove(new_slots + chain_length, new_slots, (count + 1) * sizeof *new_slots);
  for (uint32_t i = chain_length; i > 0; i--) {
    sonde_store(&new_slots[i - 1],
                sl_get_metamethod(state, sonde_load(&new_slots[i]), SL_NAME_CALL));
  }
  sonde_value results = dispatch_call(frame, new_slots, count + chain_length, is_tail);
  sonde_window_close(frame, call_slots, new_slots);
  return results;
}

sonde_value sl_call_function_in_slots(sonde_frame *frame, sonde_slot *call_slots, uint32_t count) {
  return dispatch_call(frame, call_slots, count, false);
}

sonde_value sl_tail_call_function_in_slots(sonde_frame *frame, sonde_slot *call_slots,
                                           uint32_t count) {
  return dispatch_call(frame, call_slots, count, true);
}

sonde_value sl_call_with_expanded_arguments(sonde_frame *frame, sonde_slot *call_slots,
                                            uint32_t count, sonde_value extra_results,
                                            bool is_tail) {
  sl_state *state = sl_get_state(frame);
  size_t extra_count = sl_expand_results(state, extra_results);
  sonde_slot *new_slots = sonde_window_open(frame, call_slots, count + 1, count + 1 + extra_count);
  if (!new_slots) return sonde_overflow(frame, call_slots);
  const sl_field *results = state->results;
  for (size_t i = 0; i < extra_count; i++)
    sonde_store(&new_slots[count + 1 + i], sl_get_field(&results[i]));
  sonde_value result = dispatch_call(frame, new_slots, count + (uint32_t)extra_count, is_tail);
  sonde_window_close(frame, call_slots, new_slots);
  return result;
}

sonde_value sl_raise_c_stack_overflow(sonde_frame *frame) {
  return sl_raise_runtime_error(frame, "C stack overflow");
}

sonde_value sl_call_with_argument_list(sonde_frame *frame, sonde_value function,
                                       sonde_value arguments) {
  sl_coroutine *running = sl_get_state(frame)->running;
  if (sl_is_at_nesting_limit(running)) return sl_raise_c_stack_overflow(frame);
  sonde_slot *call_slots = sl_get_top(frame);
  sonde_store(call_slots, function);
  running->nesting++;
  sonde_value results = sl_call_with_expanded_arguments(frame, call_slots, 0, arguments, false);
  running->nesting--;
  return results;
}

sonde_value sl_call_function_in_array(sonde_frame *frame, const sonde_value *values, size_t count) {
  sonde_slot *top = sl_get_top(frame), *call_slots = sonde_window_open(frame, top, 0, count);
  if (!call_slots) return sonde_overflow(frame, top);
  for (size_t i = 0; i < count; i++) sonde_store(&call_slots[i], values[i]);

  sl_coroutine *running = sl_get_state(frame)->running;
  uint32_t is_native = frame->root == nullptr;
  if (is_native && sl_is_at_nesting_limit(running)) {
    sonde_window_close(frame, top, call_slots);
    return sl_raise_c_stack_overflow(frame);
  }
  running->nesting += is_native;
  running->non_yieldable_depth += is_native;
  sonde_value results = dispatch_call(frame, call_slots, (uint32_t)count - 1, false);
  running->nesting -= is_native;
  running->non_yieldable_depth -= is_native;
  sonde_window_close(frame, top, call_slots);
  return results;
}

sonde_value sl_call_function_protected(sonde_frame *frame, sonde_value function,
                                       sonde_value arguments, const sonde_slot *handler) {
  sl_coroutine *running = sl_get_state(frame)->running;
  sl_protected_call protected_call = {
      .outer = running->protected_call, .frame = frame, .handler = handler};
  running->protected_call = &protected_call;
  sonde_value results =
      sl_check_rejected_allocations(frame, sl_call_with_argument_list(frame, function, arguments));
  running->protected_call = protected_call.outer;
  return results;
}

// Collects garbage while the arguments are rooted, and returns them.
static sonde_value collect_with_arguments(sonde_frame *frame) {
  // The poll at the start of this call may have collected already.
  if (sl_get_state(frame)->heap.host.needs_collection) SL_TRY(sonde_collect(frame));
  return sl_return_slots(frame, frame->slots, frame->argument_count);
}

sonde_value sl_collect_with_outcome(sonde_frame *frame, sonde_value outcome) {
  bool is_error = sonde_completion_of(outcome) == SONDE_ERROR;
  if (sonde_is_abrupt(outcome) && !is_error) return outcome;
  sl_state *state = sl_get_state(frame);
  size_t count = sl_expand_results(state, is_error ? sonde_payload(outcome) : outcome);
  sonde_slot *top = sl_get_top(frame), *call_slots = sonde_window_open(frame, top, 0, count + 1);
  if (!call_slots) return outcome; // the next poll collects
  sonde_store(call_slots, sonde_null());
  for (size_t i = 0; i < count; i++)
    sonde_store(&call_slots[i + 1], sl_get_field(&state->results[i]));
  sonde_value results =
      sonde_call_native(frame, collect_with_arguments, call_slots, (uint32_t)count);
  sonde_window_close(frame, top, call_slots);
  return is_error && !sonde_is_abrupt(results) ? outcome : results;
}
