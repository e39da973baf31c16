// Call and return nodes.
#include "nodes/inline_cache.h"

// Profile bits of a call node. Bits 0 to 7 of a method call belong to its inline cache.
enum {
  CALLABLE = 1 << 0, // the callee was a table with a Lua function as __call; not for methods
  CLOSURES = 1 << 8,
  FAST_PATH = 1 << 9,         // the callee was a native function with the node's `fast_path`
  NATIVES = 1 << 10,          // the callee was another native function, or its fast path fell back
  MULTIPLE_RESULTS = 1 << 11, // the call returned zero or multiple results where one is needed
};

// Returns the __call metamethod of `function` if it is a table, and otherwise nil.
SONDE_INLINE sonde_value get_call_metamethod(const sonde_frame *frame, sonde_value function) {
  if (function.type != SL_TABLE) return sonde_null();
  return sl_metatable_get(sl_get_state(frame), sl_as_table(function)->metatable, SL_NAME_CALL);
}

SL_SLOW_PATH sonde_value call_slow_path(sl_call *self, sonde_frame *frame, uint32_t count) {
  sonde_node *node = &self->node.base;
  sonde_slot *call_slots = frame->slots + self->node.slot;
  sonde_value function = sonde_load(call_slots);
  if (function.type == SL_NATIVE) {
    sl_fast_path_fn *fast_path = ((sl_native *)sonde_as_pointer(function))->fast_path;
    if (fast_path && (!self->fast_path || self->fast_path == fast_path)) {
      self->fast_path = fast_path;
      sonde_profile_add_state(node, FAST_PATH);
      // If a listener requires the callee's frame, call the function through
      // sl_call_function_in_slots, without further profile changes.
      if (!sonde_may_skip_frames(frame)) return sl_call_function_in_slots(frame, call_slots, count);
      sonde_value result = fast_path(sl_get_state(frame), call_slots + 1, count);
      if (result.type != sl_make_fallback_sentinel().type) return result;
    }
    sonde_profile_add_state(node, NATIVES);
  } else if (function.type != SL_CLOSURE) {
    bool is_callable =
        node->kind == &sl_call_kind && get_call_metamethod(frame, function).type == SL_CLOSURE;
    sonde_profile_add_state(node, is_callable ? CALLABLE : SL_GENERIC);
  } else {
    sonde_profile_add_state(node, CLOSURES);
    sonde_root *root = ((sl_closure *)sonde_as_pointer(function))->root;
    if (!self->is_tail) return sonde_call(&self->site, frame, root, call_slots, count);
  }
  return (self->is_tail ? sl_tail_call_function_in_slots
                        : sl_call_function_in_slots)(frame, call_slots, count);
}

SONDE_INLINE sonde_value call_closure(sl_call *self, sonde_frame *frame, sonde_value closure,
                                      uint32_t count) {
  sonde_slot *call_slots = sonde_slots(frame) + self->node.slot;
  sonde_root *root = ((sl_closure *)sonde_as_pointer(closure))->root;
  sonde_frame_set_current_node(frame, &self->node.base);
  if (self->is_tail) return sonde_tail_call(frame, root, call_slots, count);
  return sonde_call(&self->site, frame, root, call_slots, count);
}

// Calls `handler`, the __call metamethod of the table in the callee slot, with that table inserted
// as the first argument. The last argument may move into one of the SONDE_RESERVED_SLOT_COUNT
// reserved slots.
static sonde_value call_table(sl_call *self, sonde_frame *frame, sonde_value handler,
                              uint32_t count) {
  sonde_slot *call_slots = sonde_slots(frame) + self->node.slot;
  SONDE_EACH(i, count + 1) {
    sonde_store(&call_slots[count + 1 - i], sonde_load(&call_slots[count - i]));
  }
  sonde_store(call_slots, handler);
  return call_closure(self, frame, handler, count + 1);
}

SONDE_INLINE sonde_value dispatch_call(sl_call *self, sonde_frame *frame, sonde_value function,
                                       uint32_t count, bool is_method) {
  sonde_node *node = &self->node.base;
  sonde_slot *call_slots = sonde_slots(frame) + self->node.slot;
  if (sonde_profile_has_state(node, CLOSURES) && function.type == SL_CLOSURE) {
    return call_closure(self, frame, function, count);
  }
  if (sonde_profile_has_state(node, FAST_PATH | NATIVES) && function.type == SL_NATIVE) {
    const sl_native *native = sonde_as_pointer(function);
    bool has_fast_path =
        sonde_profile_has_state(node, FAST_PATH) && native->fast_path == self->fast_path;
    bool needs_frame = has_fast_path && !sonde_may_skip_frames(frame);
    if (has_fast_path && !needs_frame) {
      sl_fast_path_fn *fast_path = (sl_fast_path_fn *)sonde_constant_pointer(&self->fast_path);
      sonde_value result = fast_path(sl_get_state(frame), call_slots + 1, count);
      if (result.type != sl_make_fallback_sentinel().type) return sonde_payload(result);
    }
    if (needs_frame || sonde_profile_has_state(node, NATIVES)) {
      sonde_frame_set_current_node(frame, node);
      return sonde_call_native(frame, native->function, call_slots, count);
    }
  }
  if (!is_method && sonde_profile_has_state(node, CALLABLE)) {
    sonde_value handler = get_call_metamethod(frame, function);
    if (handler.type == SL_CLOSURE) return call_table(self, frame, handler, count);
  }
  sonde_deoptimize_unless_profiled(node, SL_GENERIC);
  sonde_frame_set_current_node(frame, node);
  return call_slow_path(self, frame, count);
}

// Evaluates the arguments and makes the call. The first `implicit_count` arguments are already in
// their slots.
SONDE_INLINE sonde_value finish_call(sl_call *self, sonde_frame *frame, sonde_value function,
                                     uint32_t implicit_count) {
  sonde_node *node = &self->node.base;
  uint32_t slot = self->node.slot, count = implicit_count + self->arguments.items.count;
  sonde_store(sonde_slot_at(frame, slot), function);
  sonde_value extra_results =
      SL_TRY(sl_evaluate_list(&self->arguments, frame, slot + 1 + implicit_count));

  sonde_value results;
  if (SONDE_LIKELY(extra_results.type != SL_RESULTS)) {
    results = dispatch_call(self, frame, function, count, implicit_count > 0);
  } else {
    sonde_profile_add_state(node, SL_GENERIC);
    sonde_frame_set_current_node(frame, node);
    results = sl_call_with_expanded_arguments(frame, sonde_slots(frame) + slot, count - 1,
                                              extra_results, self->is_tail);
  }
  if (!self->is_tail || !sonde_is_abrupt(results)) sonde_discard(sonde_slot_at(frame, slot));
  if (SONDE_LIKELY(results.type != SL_RESULTS) || self->is_open) return results;
  sonde_profile_add_state(node, MULTIPLE_RESULTS);
  return sl_get_first_result(sl_get_state(frame), results);
}

static sonde_value execute_call(sonde_node *node, sonde_frame *frame) {
  sl_call *self = (sl_call *)node;
  return finish_call(self, frame, SL_TRY(sl_evaluate_object(&self->function, frame)), 0);
}

static sonde_value execute_method_call(sonde_node *node, sonde_frame *frame) {
  sl_method_call *self = (sl_method_call *)node;
  sonde_value object = SL_TRY(sl_evaluate_object(&self->call.function, frame));
  sonde_store(sonde_slot_at(frame, self->call.node.slot + 1U), object);
  sonde_value method = SL_TRY(sl_get_cached_field(node, frame, object, &self->cache));
  return finish_call(&self->call, frame, method, 1);
}

static sonde_value execute_return(sonde_node *node, sonde_frame *frame) {
  return sonde_complete(SONDE_RETURN,
                        SL_TRY(sl_evaluate_child(&((sl_unary *)node)->operand, frame)));
}

// Inserts the `count` values in `slots` before the `extra_count` values in `state->results`, and
// returns the combined result list as a SONDE_RETURN completion.
SL_SLOW_PATH sonde_value join_results(sonde_frame *frame, const sonde_slot *slots, uint32_t count,
                                      size_t extra_count) {
  sl_state *state = sl_get_state(frame);
  SL_TRY(sl_count_value_steps(frame, extra_count));
  if (!sl_reserve_results(state, count + extra_count)) return sl_raise_memory_error(frame);
  __builtin_memmove(state->results + count, state->results, extra_count * sizeof *state->results);
  for (uint32_t i = 0; i < count; i++) sl_set_field(&state->results[i], sonde_load(&slots[i]));
  return sonde_complete(SONDE_RETURN, sl_make_results(state, count + extra_count));
}

static sonde_value execute_return_list(sonde_node *node, sonde_frame *frame) {
  const sl_declare *self = (sl_declare *)node;
  uint32_t count = self->values.items.count;
  sonde_value extra_results = SL_TRY(sl_evaluate_list(&self->values, frame, self->node.slot));
  const sonde_slot *slots = sonde_slots(frame) + self->node.slot;
  if (extra_results.type == SL_RESULTS) {
    sonde_profile_add_state(node, SL_GENERIC);
    sonde_frame_set_current_node(frame, node);
    return join_results(frame, slots, count - 1, extra_results.bits);
  }
  sl_field *results = sl_get_state(frame)->results;
  SONDE_EACH(i, count) {
    sl_set_field(&results[i], sonde_load(&slots[i]));
  }
  return sonde_complete(SONDE_RETURN, sonde_value_of(SL_RESULTS, count));
}

#define DEFINE_CALL_KIND(name, type, execute)                                \
  SL_DEFINE_KIND(name, type, execute, SONDE_TAG_EXPRESSION | SONDE_TAG_CALL, \
                 SONDE_CHILD(sl_call, function), SONDE_CHILDREN(sl_call, arguments.items))

const sonde_kind sl_call_kind = DEFINE_CALL_KIND("call", sl_call, execute_call);
const sonde_kind sl_method_call_kind =
    DEFINE_CALL_KIND("method call", sl_method_call, execute_method_call);
const sonde_kind sl_return_kind =
    SL_DEFINE_KIND("return", sl_unary, execute_return, 0, SL_OPERAND_FIELD);
const sonde_kind sl_return_list_kind = SL_DEFINE_KIND(
    "return list", sl_declare, execute_return_list, 0, SONDE_CHILDREN(sl_declare, values.items));
