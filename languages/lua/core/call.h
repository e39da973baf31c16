// Function calls and multiple results.
//
// A function returns exactly one result as a plain value. Any other number of results is stored in
// `state->results`, and the function returns an SL_RESULTS value that holds the count. That buffer
// is not a GC root and the next call overwrites it, so the caller must copy the results out
// immediately.
//
// Any call may trigger garbage collection. That applies to every function here, and to any other
// that takes a frame and can invoke a metamethod or a message handler. A native function's
// arguments stay alive; any other object that it uses after a call must be reachable from them or
// be rooted with sonde_frame_add_root.
#ifndef SL_CALL_H
#define SL_CALL_H

#include "core/state.h"

SONDE_INLINE sonde_value sl_make_empty_results(void) {
  return sonde_value_of(SL_RESULTS, 0);
}

[[nodiscard]] bool sl_grow_results(sl_state *state, size_t count);

// Grows `state->results` to at least `count` entries, preserving its contents. The capacity lasts
// until the next collection. Returns false on allocation failure or if `count` exceeds
// SONDE_MAX_STACK_SLOTS.
[[nodiscard]] SONDE_INLINE bool sl_reserve_results(sl_state *state, size_t count) {
  return SONDE_LIKELY(count <= state->result_capacity) || sl_grow_results(state, count);
}

// Frees the capacity of `state->results` beyond SL_LIST_RESULT_CAPACITY. The collector calls it.
void sl_shrink_results(sl_state *state);

// Returns the value that represents the first `count` entries of `state->results`.
SONDE_INLINE sonde_value sl_make_results(const sl_state *state, size_t count) {
  return count == 1 ? sl_get_field(&state->results[0]) : sonde_value_of(SL_RESULTS, count);
}

// Ensures that `results` is stored in `state->results`, and returns the result count. Only a single
// result needs to be copied. `results` must not be an abrupt completion.
SONDE_INLINE size_t sl_expand_results(sl_state *state, sonde_value results) {
  if (results.type == SL_RESULTS) return results.bits;
  sl_set_field(&state->results[0], results);
  return 1;
}

// Returns the first result, or nil if there is none. An abrupt completion is returned unchanged.
SONDE_INLINE sonde_value sl_get_first_result(const sl_state *state, sonde_value results) {
  if (SONDE_LIKELY(results.type != SL_RESULTS)) return results;
  return results.bits ? sl_get_field(&state->results[0]) : sonde_null();
}

// Evaluates to a result list of the arguments after `frame`. Example: `return
// SL_RETURN_VALUES(frame, sonde_null(), message);`
#define SL_RETURN_VALUES(frame, ...) \
  sl_return_values(frame, SL__MAKE_ARRAY(__VA_ARGS__), SL__COUNT_VALUES(__VA_ARGS__))
#define SL__MAKE_ARRAY(...) ((const sonde_value[]){__VA_ARGS__})
#define SL__COUNT_VALUES(...) (sizeof SL__MAKE_ARRAY(__VA_ARGS__) / sizeof(sonde_value))

SONDE_INLINE sonde_value sl_return_values(const sonde_frame *frame, const sonde_value *values,
                                          size_t count) {
  sl_state *state = sl_get_state(frame);
  for (size_t i = 0; i < count; i++) sl_set_field(&state->results[i], values[i]);
  return sl_make_results(state, count);
}

// sl_return_slots returns the values in the first `count` elements of `slots` as a result list.
// sl_prepend_result returns `results` with `first` inserted at the start. Either may raise the
// out-of-memory error.
sonde_value sl_return_slots(sonde_frame *frame, const sonde_slot *slots, size_t count);
sonde_value sl_prepend_result(sonde_frame *frame, sonde_value first, sonde_value results);

// Returns the first slot that `frame` does not use at its current node.
sonde_slot *sl_get_top(const sonde_frame *frame);

// Calls the value in `call_slots[0]` with the `count` arguments that follow it, through __call if
// it is not a function. A yield can cross this call.
sonde_value sl_call_function_in_slots(sonde_frame *frame, sonde_slot *call_slots, uint32_t count);

// Like sl_call_function_in_slots, but returns a tail-call completion if the callee is a Lua
// function.
sonde_value sl_tail_call_function_in_slots(sonde_frame *frame, sonde_slot *call_slots,
                                           uint32_t count);

// Calls `call_slots[0]` with the `count` arguments that follow it and then the values of the result
// list `extra_results`. Makes a tail call if `is_tail`.
sonde_value sl_call_with_expanded_arguments(sonde_frame *frame, sonde_slot *call_slots,
                                            uint32_t count, sonde_value extra_results,
                                            bool is_tail);

// Raises the error for a call that sl_is_at_nesting_limit rejects.
sonde_value sl_raise_c_stack_overflow(sonde_frame *frame);

// Returns whether the `nesting` of `coroutine` has reached SL_MAX_NESTING. The limit is 10% higher
// while a message handler runs.
SONDE_INLINE bool sl_is_at_nesting_limit(const sl_coroutine *coroutine) {
  if (SONDE_LIKELY(coroutine->nesting < SL_MAX_NESTING)) return false;
  bool is_in_handler = coroutine->protected_call && coroutine->protected_call->handler_depth > 0;
  return !is_in_handler || coroutine->nesting >= SL_MAX_NESTING + SL_MAX_NESTING / 10;
}

// Calls `function` with the results in `arguments` as its arguments. A yield can cross this call.
sonde_value sl_call_with_argument_list(sonde_frame *frame, sonde_value function,
                                       sonde_value arguments);

// Calls a function with a fixed argument list and returns all its results:
//
//   SL_CALL_FUNCTION(frame, function, a, b)
//
// As in stock Lua, a yield cannot cross this call if `frame` is a native frame.
#define SL_CALL_FUNCTION(frame, ...) \
  sl_call_function_in_array(frame, SL__MAKE_ARRAY(__VA_ARGS__), SL__COUNT_VALUES(__VA_ARGS__))
sonde_value sl_call_function_in_array(sonde_frame *frame, const sonde_value *values, size_t count);

// Like sl_call_with_argument_list, but the caller catches errors. `handler` is a rooted slot with
// the message handler, or nullptr. The handler runs where the error is raised, and the error is
// then returned as a completion. The caller must propagate all other abrupt completions.
sonde_value sl_call_function_protected(sonde_frame *frame, sonde_value function,
                                       sonde_value arguments, const sonde_slot *handler);

[[gnu::cold]] sonde_value sl_collect_with_outcome(sonde_frame *frame, sonde_value outcome);

// Call before control leaves a protected call or a coroutine with `outcome`, which is a result list
// or an abrupt completion. If the host's allocator has rejected a request, collects garbage and
// retries it, so that the memory error is raised in the scope that made the request. Returns
// `outcome`, or the completion that replaces it.
SONDE_INLINE sonde_value sl_check_rejected_allocations(sonde_frame *frame, sonde_value outcome) {
  if (SONDE_LIKELY(!sl_get_state(frame)->heap.host.needs_collection)) return outcome;
  return sl_collect_with_outcome(frame, outcome);
}

// Calls the __close metamethod of `value`, whose scope exits with `completion`, and returns the
// scope's final completion. `scratch_slot` must be below sl_get_top; it roots the payload of
// `completion` during the call.
sonde_value sl_close_value(sonde_frame *frame, sonde_value value, sonde_slot *scratch_slot,
                           sonde_value completion);

#endif
