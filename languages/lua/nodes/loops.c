// Loop nodes. The runtime's loop node executes one of the iteration nodes defined here until it
// returns a break completion.
#include "core/number.h"
#include "nodes/common.h"

SONDE_INLINE sonde_value make_break_completion(void) {
  return sonde_complete(SONDE_BREAK, sonde_null());
}

static sonde_value execute_while_iteration(sonde_node *node, sonde_frame *frame) {
  const sl_conditional *self = (sl_conditional *)node;
  if (!sonde_loop_branch(node, frame, sl_is_true(SL_TRY(sl_evaluate_child(&self->test, frame))))) {
    return make_break_completion();
  }
  return sonde_sequence(&self->body, frame);
}

static sonde_value execute_until(sonde_node *node, sonde_frame *frame) {
  const sl_conditional *self = (sl_conditional *)node;
  bool is_done = sl_is_true(SL_TRY(sl_evaluate_child(&self->test, frame)));
  return sonde_loop_branch(node, frame, !is_done) ? sonde_null() : make_break_completion();
}

// Profile bits. FLOATS: a numeric loop had a float counter. The BY_* bits record which iterators a
// generic loop has used.
enum { FLOATS = 1 << 0, BY_NEXT = 1 << 1, BY_IPAIRS = 1 << 2, BY_CLOSURE = 1 << 3 };

// Prepares an integer loop by precomputing the counter's last value, so that the counter cannot
// overflow. Returns whether the loop has at least one iteration.
SONDE_INLINE bool prepare_integer_loop(sonde_slot *slots, int64_t first, int64_t limit,
                                       int64_t step) {
  if (step > 0 ? first > limit : first < limit) return false;
  uint64_t last = (uint64_t)limit;
  if (step > 1) last -= ((uint64_t)limit - (uint64_t)first) % (uint64_t)step;
  if (step < -1) last += ((uint64_t)first - (uint64_t)limit) % (0 - (uint64_t)step);
  sonde_store(&slots[SL_FOR_LAST], sonde_value_of(SONDE_INTEGER, last));
  return true;
}

static sonde_value coerce_loop_operand(sonde_frame *frame, const sonde_slot *slot,
                                       const char *operand_name) {
  sonde_value value = sonde_load(slot), number = sl_coerce_to_number(frame, value);
  if (!sl_is_nil(number)) return number;
  return sl_raise_runtime_error(frame, "bad 'for' %s (number expected, got %s)", operand_name,
                                sl_get_display_type(sl_get_state(frame), value));
}

// Converts the operands of a numeric `for` loop in `slots`. Returns a boolean value that indicates
// whether the loop has at least one iteration, or raises an error for an invalid operand.
SL_SLOW_PATH sonde_value prepare_loop_slow_path(sonde_node *node, sonde_frame *frame,
                                                sonde_slot *slots) {
  sonde_frame_set_current_node(frame, node);
  bool is_integer =
      slots[SL_FOR_COUNTER].type == SONDE_INTEGER && slots[SL_FOR_STEP].type == SONDE_INTEGER;
  if (is_integer && slots[SL_FOR_STEP].bits == 0)
    return sl_raise_runtime_error(frame, "'for' step is zero");
  sonde_value limit = SL_TRY(coerce_loop_operand(frame, &slots[SL_FOR_LAST], "limit"));
  sonde_value step = SL_TRY(coerce_loop_operand(frame, &slots[SL_FOR_STEP], "step"));
  sonde_value first = SL_TRY(coerce_loop_operand(frame, &slots[SL_FOR_COUNTER], "initial value"));
  double float_first = sl_to_float(first), float_limit = sl_to_float(limit),
         float_step = sl_to_float(step);
  if (float_step == 0) return sl_raise_runtime_error(frame, "'for' step is zero");

  if (is_integer) {
    int64_t last = sonde_as_integer(limit);
    if (limit.type == SONDE_FLOAT &&
        !sl_float_to_integer(float_step > 0 ? floor(float_limit) : ceil(float_limit), &last)) {
      if (isnan(float_limit) || (float_limit > 0) != (float_step > 0)) return sonde_boolean(false);
      last = float_limit > 0 ? INT64_MAX : INT64_MIN;
    }
    return sonde_boolean(
        prepare_integer_loop(slots, sonde_as_integer(first), last, sonde_as_integer(step)));
  }
  sonde_store(&slots[SL_FOR_COUNTER], sonde_float(float_first));
  sonde_store(&slots[SL_FOR_LAST], sonde_float(float_limit));
  sonde_store(&slots[SL_FOR_STEP], sonde_float(float_step));
  return sonde_boolean(!(float_step > 0 ? float_limit < float_first : float_first < float_limit));
}

static sonde_value execute_numeric_for(sonde_node *node, sonde_frame *frame) {
  const sl_for *self = (sl_for *)node;
  const sonde_child *values = self->values.items.items;
  sonde_slot *slots = sonde_slot_at(frame, self->node.slot);
  sonde_value first = SL_TRY(sl_evaluate_child(&values[0], frame));
  sonde_store(&slots[SL_FOR_COUNTER], first);
  sonde_value limit = SL_TRY(sl_evaluate_child(&values[1], frame));
  sonde_store(&slots[SL_FOR_LAST], limit);
  sonde_value step = SL_TRY(sl_evaluate_child(&values[2], frame));
  sonde_store(&slots[SL_FOR_STEP], step);

  bool should_run;
  if (SONDE_LIKELY(first.type == SONDE_INTEGER && limit.type == SONDE_INTEGER &&
                   step.type == SONDE_INTEGER && step.bits != 0)) {
    should_run = prepare_integer_loop(slots, sonde_as_integer(first), sonde_as_integer(limit),
                                      sonde_as_integer(step));
  } else {
    sonde_profile_add_state(node, SL_GENERIC);
    should_run = sl_is_true(SL_TRY(prepare_loop_slow_path(node, frame, slots)));
  }
  // This node reports the branch event of the first loop test, and the iteration node reports the
  // later ones. Both nodes have the same source section, so coverage counts them as one branch.
  if (!sonde_loop_branch(node, frame, should_run)) return sonde_null();
  return sonde_execute(&self->loop, frame);
}

static sonde_value execute_numeric_iteration(sonde_node *node, sonde_frame *frame) {
  const sl_iteration *self = (sl_iteration *)node;
  sonde_slot *slots = sonde_slots(frame) + self->node.slot;
  sonde_value counter = sonde_load(&slots[SL_FOR_COUNTER]);
  if (SONDE_LIKELY(counter.type == SONDE_INTEGER)) {
    counter.type = SONDE_INTEGER; // makes the type a constant if the float case is not compiled
  } else {
    sonde_profile_add_state(node, FLOATS);
  }
  sonde_store(sonde_slot_at(frame, self->node.slot + (uint32_t)SL_NUMERIC_SLOTS), counter);
  SL_TRY(sl_box_variables(node, frame, &self->boxes));
  SL_TRY(sonde_sequence(&self->body, frame));

  if (SONDE_LIKELY(counter.type == SONDE_INTEGER)) {
    if (!sonde_loop_branch(node, frame, counter.bits != slots[SL_FOR_LAST].bits))
      return make_break_completion();
    uint64_t step = self->step ? (uint64_t)self->step : slots[SL_FOR_STEP].bits;
    slots[SL_FOR_COUNTER].bits = counter.bits + step;
    return sonde_null();
  }
  double step = sonde_as_float(sonde_load(&slots[SL_FOR_STEP]));
  double next = sonde_as_float(counter) + step;
  double last = sonde_as_float(sonde_load(&slots[SL_FOR_LAST]));
  sonde_store(&slots[SL_FOR_COUNTER], sonde_float(next));
  bool should_continue = step > 0 ? next <= last : last <= next;
  return sonde_loop_branch(node, frame, should_continue) ? sonde_null() : make_break_completion();
}

// Returns the initial value of the mode slot: an integer table position for `next`, true for
// `ipairs`, and otherwise nil.
SONDE_INLINE sonde_value select_iteration_mode(const sonde_frame *frame, const sonde_slot *slots) {
  const sl_state *state = sl_get_state(frame);
  if (slots[SL_FOR_FUNCTION].type != SL_NATIVE || slots[SL_FOR_STATE].type != SL_TABLE) {
    return sonde_null();
  }
  const sl_native *function = sonde_as_pointer(sonde_load(&slots[SL_FOR_FUNCTION]));
  uint8_t control = slots[SL_FOR_CONTROL].type;
  if (function == state->next_function && control == SONDE_NULL) return sonde_integer(0);
  bool is_ipairs = function == state->ipairs_step && control == SONDE_INTEGER;
  return is_ipairs ? sonde_boolean(true) : sonde_null();
}

static sonde_value execute_generic_for(sonde_node *node, sonde_frame *frame) {
  const sl_for *self = (sl_for *)node;
  uint32_t slot = self->node.slot;
  SL_TRY(sl_adjust_list(&self->values, frame, slot, SL_FOR_MODE));
  sonde_slot *slots = sonde_slot_at(frame, slot);
  sonde_store(&slots[SL_FOR_MODE], select_iteration_mode(frame, slots));

  bool has_closing_value = sl_is_true(sonde_load(&slots[SL_FOR_CLOSING]));
  if (SONDE_UNLIKELY(has_closing_value)) {
    sonde_profile_add_state(node, SL_GENERIC);
    SL_TRY(sl_check_closable_value(node, frame, slot + SL_FOR_CLOSING));
  }
  sonde_value completion = sonde_execute(&self->loop, frame);
  if (SONDE_LIKELY(!has_closing_value)) return completion;
  return sl_close_variable(node, frame, slot + SL_FOR_CLOSING, completion);
}

// Assigns `first` and `second` to the first two loop variables, and nil to any others.
SONDE_INLINE void set_loop_variables(const sl_iteration *self, sonde_frame *frame,
                                     sonde_value first, sonde_value second) {
  sonde_slot *variables = sonde_slots(frame) + self->node.slot + SL_GENERIC_SLOTS;
  SONDE_EACH(i, self->count) {
    sonde_value result = i == 0 ? first : second;
    sonde_store(&variables[i], i < 2 ? result : sonde_null());
  }
}

// Adds the cost of the next search by advance_table_iterator to the step count. Repeats that
// search, so that a loop without a step budget need not track the scan length.
SL_SLOW_PATH sonde_value count_next_scan_steps(sonde_node *node, sonde_frame *frame,
                                               const sonde_slot *slots) {
  const sl_table *table = sl_as_table(sonde_load(&slots[SL_FOR_STATE]));
  sonde_value key, value;
  size_t start = slots[SL_FOR_MODE].bits, end = sl_table_get_next_entry(table, start, &key, &value);
  sonde_frame_set_current_node(frame, node);
  return sl_count_scan_steps(frame, sl_get_scan_length(table, start, end));
}

// Each advance_* function returns true if there is another iteration, false at the end, or an
// abrupt completion.

SONDE_INLINE sonde_value advance_table_iterator(sl_iteration *self, sonde_frame *frame,
                                                sonde_slot *slots) {
  const sl_table *table = sl_as_table(sonde_load(&slots[SL_FOR_STATE]));
  sonde_value key, value;
  if (sonde_steps_watched(frame)) SL_TRY(count_next_scan_steps(&self->node.base, frame, slots));
  size_t position = sl_table_get_next_entry(table, slots[SL_FOR_MODE].bits, &key, &value);
  if (position == 0) return sonde_boolean(false);
  slots[SL_FOR_MODE].bits = position;
  set_loop_variables(self, frame, key, value);
  return sonde_boolean(true);
}

// Replaces the implementation of `next` while a tool or hook observes calls, and continues from the
// position in the SL_FOR_MODE slot. If the loop inserts keys, continuing from the last key could
// visit different keys or fail, and instrumentation must not change behavior.
static SONDE_BOUNDARY sonde_value get_next_entry_from_position(sonde_frame *frame) {
  sonde_slot *slots = frame->caller->slots + sl_get_slot(frame->caller->site);
  const sl_table *table = sl_as_table(sonde_load(&slots[SL_FOR_STATE]));
  sonde_value key, value;
  size_t start = slots[SL_FOR_MODE].bits;
  size_t position = sl_table_get_next_entry(table, start, &key, &value);
  SL_TRY(sl_count_scan_steps(frame, sl_get_scan_length(table, start, position)));
  if (position == 0) return sonde_null();
  slots[SL_FOR_MODE].bits = position;
  return SL_RETURN_VALUES(frame, key, value);
}

SL_SLOW_PATH sonde_value call_iterator(sonde_frame *frame, sonde_slot *slots) {
  sonde_slot *call_slots = &slots[SL_GENERIC_SLOTS];
  if (slots[SL_FOR_MODE].type != SONDE_INTEGER)
    return sl_call_function_in_slots(frame, call_slots, 2);
  // advance_table_iterator does not store the control variable, which a listener can inspect.
  const sl_table *table = sl_as_table(sonde_load(&slots[SL_FOR_STATE]));
  size_t position = slots[SL_FOR_MODE].bits;
  sonde_value key, value;
  if (position > 0 && sl_table_get_next_entry(table, position - 1, &key, &value) == position)
    sonde_store(&call_slots[SL_FOR_CONTROL], key);
  return sonde_call_native(frame, get_next_entry_from_position, call_slots, 2);
}

SONDE_INLINE sonde_value advance_function_iterator(sl_iteration *self, sonde_frame *frame,
                                                   sonde_slot *slots) {
  sonde_node *node = &self->node.base;
  uint32_t first = self->node.slot + (uint32_t)SL_GENERIC_SLOTS;
  SONDE_EACH(i, 3) {
    sonde_store(sonde_slot_at(frame, first + i), sonde_load(&slots[i]));
  }
  sonde_frame_set_current_node(frame, node);
  sonde_value results;
  if (slots[SL_FOR_FUNCTION].type == SL_CLOSURE) {
    sonde_profile_add_state(node, BY_CLOSURE);
    const sl_closure *closure = sonde_as_pointer(sonde_load(&slots[SL_FOR_FUNCTION]));
    results = SL_TRY(sonde_call(&self->site, frame, closure->root, &slots[SL_GENERIC_SLOTS], 2));
  } else {
    if (!sonde_calls_watched(frame))
      sonde_profile_add_state(node, SL_GENERIC); // Instrumentation must not change the profile.
    results = SL_TRY(call_iterator(frame, slots));
  }
  if (results.type == SL_RESULTS) {
    sl_store_results(frame, first, self->count, results);
  } else {
    set_loop_variables(self, frame, results, sonde_null());
  }
  sonde_value control = sonde_load(&slots[SL_GENERIC_SLOTS]);
  sonde_store(&slots[SL_FOR_CONTROL], control);
  return sonde_boolean(!sl_is_nil(control));
}

SONDE_INLINE sonde_value advance_iterator(sl_iteration *self, sonde_frame *frame) {
  sonde_node *node = &self->node.base;
  sonde_slot *slots = sonde_slots(frame) + self->node.slot;
  // A tool or hook can start to observe calls in any iteration.
  bool may_skip_call = !sonde_calls_watched(frame);
  if (may_skip_call && slots[SL_FOR_MODE].type == SONDE_INTEGER) {
    sonde_profile_add_state(node, BY_NEXT);
    return advance_table_iterator(self, frame, slots);
  }
  if (may_skip_call && slots[SL_FOR_MODE].type == SONDE_TRUE) {
    sonde_profile_add_state(node, BY_IPAIRS);
    const sl_table *table = sl_as_table(sonde_load(&slots[SL_FOR_STATE]));
    int64_t index = (int64_t)(slots[SL_FOR_CONTROL].bits + 1);
    sonde_value value = sonde_payload(sl_table_get_integer(table, index));
    if (SONDE_LIKELY(!sl_is_nil(value))) {
      slots[SL_FOR_CONTROL].bits = (uint64_t)index;
      set_loop_variables(self, frame, sonde_integer(index), value);
      return sonde_boolean(true);
    }
    if (sl_is_metamethod_absent(table->metatable, SL_NAME_INDEX)) return sonde_boolean(false);
  }
  if (may_skip_call) sonde_deoptimize_unless_profiled(node, BY_CLOSURE | SL_GENERIC);
  return advance_function_iterator(self, frame, slots);
}

static sonde_value execute_generic_iteration(sonde_node *node, sonde_frame *frame) {
  sl_iteration *self = (sl_iteration *)node;
  if (!sonde_loop_branch(node, frame, sl_is_true(SL_TRY(advance_iterator(self, frame)))))
    return make_break_completion();
  SL_TRY(sl_box_variables(node, frame, &self->boxes));
  return sonde_sequence(&self->body, frame);
}

#define DEFINE_FOR_KIND(name, function, tags)                                        \
  SL_DEFINE_KIND(name, sl_for, function, tags, SONDE_CHILDREN(sl_for, values.items), \
                 SONDE_CHILD(sl_for, loop))
#define DEFINE_ITERATION_KIND(name, function) \
  SL_DEFINE_KIND(name, sl_iteration, function, SONDE_TAG_BRANCH, SONDE_CHILDREN(sl_iteration, body))

const sonde_kind sl_numeric_for_kind =
    DEFINE_FOR_KIND("numeric for", execute_numeric_for, SONDE_TAG_LOOP | SONDE_TAG_BRANCH);
const sonde_kind sl_generic_for_kind =
    DEFINE_FOR_KIND("generic for", execute_generic_for, SONDE_TAG_LOOP);
const sonde_kind sl_numeric_iteration_kind =
    DEFINE_ITERATION_KIND("numeric step", execute_numeric_iteration);
const sonde_kind sl_generic_iteration_kind =
    DEFINE_ITERATION_KIND("generic step", execute_generic_iteration);
const sonde_kind sl_while_kind =
    SL_DEFINE_KIND("while", sl_conditional, execute_while_iteration, SONDE_TAG_BRANCH,
                   SONDE_CHILD(sl_conditional, test), SONDE_CHILDREN(sl_conditional, body));
const sonde_kind sl_until_kind = SL_DEFINE_KIND(
    "until", sl_conditional, execute_until, SONDE_TAG_BRANCH, SONDE_CHILD(sl_conditional, test));
