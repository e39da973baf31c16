// Arithmetic, comparison, logical, length and concatenation nodes.
#include "core/number.h"
#include "nodes/common.h"

// Profile bits for the observed operand types. The first four are the pairs of number types.
enum {
  INTEGERS = 1 << 0,
  FLOATS = 1 << 1,
  INTEGER_FLOAT = 1 << 2,
  FLOAT_INTEGER = 1 << 3,
  // The meaning of OTHERS depends on the operator. Equality: operands that are not both numbers.
  // Ordering: strings. Arithmetic: a table whose metamethod is a Lua function.
  OTHERS = 1 << 4,
  TABLES = 1 << 5, // tables with no metamethod for the operator
  STRINGS = 1 << 6,
};

static uint32_t classify_number_pair(sonde_value left, sonde_value right) {
  if (!sl_is_number(left) || !sl_is_number(right)) return SL_GENERIC;
  if (left.type == right.type) return left.type == SONDE_INTEGER ? INTEGERS : FLOATS;
  return left.type == SONDE_INTEGER ? INTEGER_FLOAT : FLOAT_INTEGER;
}

SONDE_INLINE bool is_profiled_pair(const sonde_node *node, uint32_t pair, sonde_value left,
                                   sonde_value right) {
  return sonde_profile_has_state(node, pair) &&
         left.type == (pair & (INTEGERS | INTEGER_FLOAT) ? SONDE_INTEGER : SONDE_FLOAT) &&
         right.type == (pair & (INTEGERS | FLOAT_INTEGER) ? SONDE_INTEGER : SONDE_FLOAT);
}

SONDE_INLINE bool is_profiled_mixed_pair(const sonde_node *node, sonde_value left,
                                         sonde_value right) {
  return is_profiled_pair(node, INTEGER_FLOAT, left, right) ||
         is_profiled_pair(node, FLOAT_INTEGER, left, right);
}

// Returns whether `left` is a number. Compiled code tests only for the profiled types, so a fast
// path must not handle a type pair that is missing from the profile: the pair would never be
// recorded.
SONDE_INLINE bool is_expected_number(const sonde_node *node, sonde_value left) {
  if (!sonde_is_compiled()) return sl_is_number(left);
  return (sonde_profile_has_state(node, INTEGERS | INTEGER_FLOAT) && left.type == SONDE_INTEGER) ||
         (sonde_profile_has_state(node, FLOATS | FLOAT_INTEGER) && left.type == SONDE_FLOAT);
}

// Stores the left operand's value in `*left`. Returns the right operand's value or an abrupt
// completion.
SONDE_INLINE sonde_value evaluate_operands(sonde_node *node, sonde_frame *frame,
                                           sonde_value *left) {
  const sl_binary *self = (sl_binary *)node;
  *left = SL_TRY(sl_evaluate_child(&self->left, frame));
  if (!is_expected_number(node, *left)) {
    sonde_deoptimize_unless_profiled(node, SL_GENERIC | OTHERS);
    sl_spill_value_to_slot(frame, self->node.slot, *left, &self->right);
  }
  return sl_evaluate_child(&self->right, frame);
}

// Returns the metamethod of a table operand for `operation`, or nil if there is none or the generic
// lookup is required.
SONDE_INLINE sonde_value find_table_metamethod(const sonde_frame *frame, sonde_value left,
                                               sonde_value right, sl_name operation) {
  if (left.type != SL_TABLE && !sl_is_number(left)) return sonde_null();
  sonde_value owner = left.type == SL_TABLE ? left : right;
  const sl_state *state = sl_get_state(frame);
  if (owner.type != SL_TABLE || (left.type != SL_TABLE && state->type_metatables[SONDE_INTEGER])) {
    return sonde_null();
  }
  return sl_metatable_get(state, sl_as_table(owner)->metatable, operation);
}

SL_SLOW_PATH sonde_value compute_arithmetic_slow_path(sonde_node *node, sonde_frame *frame,
                                                      sonde_value left, sonde_value right,
                                                      sl_name operation) {
  bool has_method = find_table_metamethod(frame, left, right, operation).type == SL_CLOSURE;
  uint32_t observed = has_method ? OTHERS : classify_number_pair(left, right);
  // Numeric operands that raise an error always take the slow path.
  if (observed < OTHERS && sl_is_nil(sl_apply_number_operator(operation, left, right)))
    observed = SL_GENERIC;
  sonde_profile_add_state(node, observed);
  sonde_frame_set_current_node(frame, node);
  return sl_perform_arithmetic(frame, operation, left, right);
}

// Calls `method` through the node's call site, so that the JIT can inline it.
SONDE_INLINE sonde_value call_metamethod(sonde_node *node, sonde_frame *frame, sonde_value method,
                                         sonde_value left, sonde_value right) {
  sl_arithmetic_node *self = (sl_arithmetic_node *)node;
  sonde_slot *call_slots = sonde_slot_at(frame, self->operands.node.top);
  sonde_store(&call_slots[0], method);
  sonde_store(&call_slots[1], left);
  sonde_store(&call_slots[2], right);
  sonde_frame_set_current_node(frame, node);
  sonde_root *root = ((sl_closure *)sonde_as_pointer(method))->root;
  return sl_get_first_result(sl_get_state(frame),
                             sonde_call(&self->site, frame, root, call_slots, 2));
}

// Handles the operands that compute_arithmetic does not. It is a separate function to reduce
// register pressure in the interpreter's arithmetic fast paths.
static sonde_value compute_arithmetic_fallback(sonde_node *node, sonde_frame *frame,
                                               sonde_value left, sonde_value right,
                                               sl_name operation) {
  if (sonde_profile_has_state(node, OTHERS)) {
    sonde_value method = find_table_metamethod(frame, left, right, operation);
    if (method.type == SL_CLOSURE) return call_metamethod(node, frame, method, left, right);
  }
  sonde_deoptimize_unless_profiled(node, SL_GENERIC);
  return compute_arithmetic_slow_path(node, frame, left, right, operation);
}

SONDE_INLINE sonde_value compute_arithmetic(sonde_node *node, sonde_frame *frame, sonde_value left,
                                            sonde_value right, sl_name operation) {
  int64_t a = sonde_as_integer(left), b = sonde_as_integer(right);
  double x = sonde_as_float(left), y = sonde_as_float(right);
  if (is_profiled_pair(node, INTEGERS, left, right)) {
    if (sl_is_float_only_operator(operation)) {
      return sonde_float(sl_apply_float_operator(operation, (double)a, (double)b));
    }
    if (SONDE_LIKELY(!sl_is_division_by_zero(operation, b))) {
      return sonde_integer(sl_apply_integer_operator(operation, a, b));
    }
  } else if (sl_is_bitwise_operator(operation)) {
    if (is_profiled_pair(node, FLOATS, left, right) || is_profiled_mixed_pair(node, left, right)) {
      sonde_value result = sl_apply_number_operator(operation, left, right);
      if (result.type == SONDE_INTEGER) return sonde_integer(sonde_as_integer(result));
    }
  } else if (is_profiled_pair(node, FLOATS, left, right)) {
    return sonde_float(sl_apply_float_operator(operation, x, y));
  } else if (is_profiled_pair(node, FLOAT_INTEGER, left, right)) {
    return sonde_float(sl_apply_float_operator(operation, x, (double)b));
  } else if (is_profiled_pair(node, INTEGER_FLOAT, left, right)) {
    return sonde_float(sl_apply_float_operator(operation, (double)a, y));
  }
  return compute_arithmetic_fallback(node, frame, left, right, operation);
}

#define DEFINE_BINARY_OPERATOR(name, operation)                        \
  static sonde_value name(sonde_node *node, sonde_frame *frame) {      \
    sonde_value left;                                                  \
    sonde_value right = SL_TRY(evaluate_operands(node, frame, &left)); \
    return compute_arithmetic(node, frame, left, right, operation);    \
  }

DEFINE_BINARY_OPERATOR(execute_add, SL_NAME_ADD)
DEFINE_BINARY_OPERATOR(execute_subtract, SL_NAME_SUB)
DEFINE_BINARY_OPERATOR(execute_multiply, SL_NAME_MUL)
DEFINE_BINARY_OPERATOR(execute_modulo, SL_NAME_MOD)
DEFINE_BINARY_OPERATOR(execute_power, SL_NAME_POW)
DEFINE_BINARY_OPERATOR(execute_divide, SL_NAME_DIV)
DEFINE_BINARY_OPERATOR(execute_floor_divide, SL_NAME_IDIV)
DEFINE_BINARY_OPERATOR(execute_bitwise_and, SL_NAME_BAND)
DEFINE_BINARY_OPERATOR(execute_bitwise_or, SL_NAME_BOR)
DEFINE_BINARY_OPERATOR(execute_bitwise_xor, SL_NAME_BXOR)
DEFINE_BINARY_OPERATOR(execute_shift_left, SL_NAME_SHL)
DEFINE_BINARY_OPERATOR(execute_shift_right, SL_NAME_SHR)

SONDE_INLINE sonde_value evaluate_operand(sonde_node *node, sonde_frame *frame) {
  return sl_evaluate_child(&((sl_unary *)node)->operand, frame);
}

static sonde_value execute_negate(sonde_node *node, sonde_frame *frame) {
  sonde_value value = SL_TRY(evaluate_operand(node, frame));
  return compute_arithmetic(node, frame, value, value, SL_NAME_UNM);
}

static sonde_value execute_complement(sonde_node *node, sonde_frame *frame) {
  sonde_value value = SL_TRY(evaluate_operand(node, frame));
  return compute_arithmetic(node, frame, value, value, SL_NAME_BNOT);
}

// Returns whether `integer` is within +/-2^53, where conversion to a double is exact.
SONDE_INLINE bool is_exact_as_float(sonde_value integer) {
  return integer.bits + (UINT64_C(1) << 53) <= UINT64_C(1) << 54;
}

// Returns whether both operands are strings and at least one is short. Comparing two long strings
// adds to the step count, which only the slow path updates.
SONDE_INLINE bool has_short_string_operand(sonde_value left, sonde_value right) {
  if (left.type == SL_SHORT_STRING) return sl_is_string(right);
  return left.type == SL_LONG_STRING && right.type == SL_SHORT_STRING;
}

SL_SLOW_PATH sonde_value compare_operand_order_slow_path(sonde_node *node, sonde_frame *frame,
                                                         sonde_value low, sonde_value high,
                                                         bool or_equal, bool is_swapped) {
  uint32_t observed =
      is_swapped ? classify_number_pair(high, low) : classify_number_pair(low, high);
  if (has_short_string_operand(low, high)) observed = OTHERS;
  // An integer that does not convert exactly to a double always takes the slow path.
  bool is_mixed = observed == INTEGER_FLOAT || observed == FLOAT_INTEGER;
  sonde_profile_add_state(
      node, is_mixed && !is_exact_as_float(low.type == SONDE_INTEGER ? low : high) ? SL_GENERIC
                                                                                   : observed);
  sonde_frame_set_current_node(frame, node);
  return sl_compare_values_less(frame, low, high, or_equal);
}

// Evaluates the operands from left to right, and computes `left < right`, or `left <= right` if
// `or_equal`. If `is_swapped`, exchanges the operand values first, which implements `>` and `>=`.
SONDE_INLINE sonde_value compare_operand_order(sonde_node *node, sonde_frame *frame, bool or_equal,
                                               bool is_swapped) {
  sonde_value left;
  sonde_value right = SL_TRY(evaluate_operands(node, frame, &left));
  sonde_value low = is_swapped ? right : left, high = is_swapped ? left : right;
  if (is_profiled_pair(node, INTEGERS, left, right)) {
    int64_t a = sonde_as_integer(low), b = sonde_as_integer(high);
    return sonde_boolean(or_equal ? a <= b : a < b);
  }
  double x = sonde_as_float(left), y = sonde_as_float(right);
  if (is_profiled_pair(node, FLOAT_INTEGER, left, right) && is_exact_as_float(right)) {
    y = (double)sonde_as_integer(right);
  } else if (is_profiled_pair(node, INTEGER_FLOAT, left, right) && is_exact_as_float(left)) {
    x = (double)sonde_as_integer(left);
  } else if (!is_profiled_pair(node, FLOATS, left, right)) {
    if (sonde_profile_has_state(node, OTHERS) && has_short_string_operand(low, high)) {
      return sonde_boolean(sl_string_compare(sl_as_string(low), sl_as_string(high)) < or_equal);
    }
    sonde_deoptimize_unless_profiled(node, SL_GENERIC);
    return compare_operand_order_slow_path(node, frame, low, high, or_equal, is_swapped);
  }
  if (is_swapped) return sonde_boolean(or_equal ? y <= x : y < x);
  return sonde_boolean(or_equal ? x <= y : x < y);
}

static sonde_value execute_less(sonde_node *node, sonde_frame *frame) {
  return compare_operand_order(node, frame, false, false);
}

static sonde_value execute_less_equal(sonde_node *node, sonde_frame *frame) {
  return compare_operand_order(node, frame, true, false);
}

static sonde_value execute_greater(sonde_node *node, sonde_frame *frame) {
  return compare_operand_order(node, frame, false, true);
}

static sonde_value execute_greater_equal(sonde_node *node, sonde_frame *frame) {
  return compare_operand_order(node, frame, true, true);
}

// Returns whether equality of `left` and `right` can differ from equality of their types and bits.
SONDE_INLINE bool needs_full_comparison(sonde_value left, sonde_value right) {
  if (left.type != right.type) return sl_is_number(right) && sl_is_number(left);
  if (right.type == SONDE_FLOAT) return true;
  bool may_equal_by_content =
      right.type == SL_TABLE || right.type == SL_USERDATA || right.type == SL_LONG_STRING;
  return may_equal_by_content && left.bits != right.bits;
}

SONDE_INLINE bool is_table_pair_without_eq(sonde_value left, sonde_value right) {
  return right.type == SL_TABLE &&
         sl_is_metamethod_absent(sl_as_table(left)->metatable, SL_NAME_EQ) &&
         sl_is_metamethod_absent(sl_as_table(right)->metatable, SL_NAME_EQ);
}

SL_SLOW_PATH sonde_value compare_operands_equal_slow_path(sonde_node *node, sonde_frame *frame,
                                                          sonde_value left, sonde_value right,
                                                          bool expected) {
  sonde_frame_set_current_node(frame, node);
  uint32_t observed = classify_number_pair(left, right);
  if (observed == SL_GENERIC && !needs_full_comparison(left, right)) {
    observed = OTHERS;
  } else if (observed == SL_GENERIC && is_table_pair_without_eq(left, right)) {
    observed = OTHERS | TABLES;
  }
  sonde_profile_add_state(node, observed);
  return sonde_boolean(sl_is_true(SL_TRY(sl_compare_values_equal(frame, left, right))) == expected);
}

SONDE_INLINE sonde_value compare_operands_equal(sonde_node *node, sonde_frame *frame,
                                                bool expected) {
  sonde_value left;
  sonde_value right = SL_TRY(evaluate_operands(node, frame, &left));
  if (is_profiled_pair(node, INTEGERS, left, right))
    return sonde_boolean((left.bits == right.bits) == expected);
  if (sonde_profile_has_state(node, OTHERS)) {
    if (!needs_full_comparison(left, right)) {
      return sonde_boolean((left.type == right.type && left.bits == right.bits) == expected);
    }
    if (sonde_profile_has_state(node, TABLES) && is_table_pair_without_eq(left, right))
      return sonde_boolean(!expected);
  }
  if (is_profiled_pair(node, FLOATS, left, right)) {
    return sonde_boolean((sonde_as_float(left) == sonde_as_float(right)) == expected);
  }
  if (is_profiled_mixed_pair(node, left, right))
    return sonde_boolean(sl_is_raw_equal(left, right) == expected);
  sonde_deoptimize_unless_profiled(node, SL_GENERIC);
  return compare_operands_equal_slow_path(node, frame, left, right, expected);
}

static sonde_value execute_equal(sonde_node *node, sonde_frame *frame) {
  return compare_operands_equal(node, frame, true);
}

static sonde_value execute_not_equal(sonde_node *node, sonde_frame *frame) {
  return compare_operands_equal(node, frame, false);
}

SONDE_INLINE sonde_value evaluate_short_circuit(sonde_node *node, sonde_frame *frame,
                                                bool continue_condition) {
  const sl_binary *self = (sl_binary *)node;
  sonde_value left = SL_TRY(sl_evaluate_child(&self->left, frame));
  if (sonde_branch(node, frame, sl_is_true(left)) != continue_condition) return left;
  return sl_evaluate_child(&self->right, frame);
}

static sonde_value execute_logical_and(sonde_node *node, sonde_frame *frame) {
  return evaluate_short_circuit(node, frame, true);
}

static sonde_value execute_logical_or(sonde_node *node, sonde_frame *frame) {
  return evaluate_short_circuit(node, frame, false);
}

static sonde_value execute_logical_not(sonde_node *node, sonde_frame *frame) {
  return sonde_boolean(!sl_is_true(SL_TRY(evaluate_operand(node, frame))));
}

SL_SLOW_PATH sonde_value get_length_slow_path(sonde_node *node, sonde_frame *frame,
                                              sonde_value value) {
  bool is_raw_table =
      value.type == SL_TABLE && sl_is_metamethod_absent(sl_as_table(value)->metatable, SL_NAME_LEN);
  uint32_t non_string_state = is_raw_table ? TABLES : SL_GENERIC;
  sonde_profile_add_state(node, sl_is_string(value) ? STRINGS : non_string_state);
  sonde_frame_set_current_node(frame, node);
  return sl_get_value_length(frame, value);
}

static sonde_value execute_length(sonde_node *node, sonde_frame *frame) {
  sonde_value value = SL_TRY(evaluate_operand(node, frame));
  if (sonde_profile_has_state(node, TABLES) && value.type == SL_TABLE &&
      sl_is_metamethod_absent(sl_as_table(value)->metatable, SL_NAME_LEN)) {
    return sonde_integer(sl_table_get_length(sl_get_state(frame), sl_as_table(value)));
  }
  if (sonde_profile_has_state(node, STRINGS) && sl_is_string(value)) {
    return sonde_integer((int64_t)sl_as_string(value)->length);
  }
  sonde_deoptimize_unless_profiled(node, SL_GENERIC);
  return get_length_slow_path(node, frame, value);
}

static sonde_value execute_concat(sonde_node *node, sonde_frame *frame) {
  const sl_concat *self = (sl_concat *)node;
  SONDE_EACH(i, self->parts.count) {
    sonde_value part = SL_TRY(sl_evaluate_child(&self->parts.items[i], frame));
    sonde_store(sonde_slot_at(frame, self->node.slot + i), part);
  }
  sonde_frame_set_current_node(frame, node);
  return sl_concatenate_slots(frame, sonde_slots(frame) + self->node.slot, self->parts.count);
}

static sonde_value execute_comma(sonde_node *node, sonde_frame *frame) {
  const sl_binary *self = (sl_binary *)node;
  SL_TRY(sonde_execute(&self->left, frame));
  return sonde_execute(&self->right, frame);
}

static sonde_value execute_stack_check(sonde_node *node, sonde_frame *frame) {
  const sonde_child *operand = &((sl_unary *)node)->operand;
  if (sonde_is_compiled()) return sonde_execute(operand, frame);
  sonde_frame_set_current_node(frame, node);
  return sonde_execute_deep(operand, frame);
}

#define DEFINE_UNARY(name, function) \
  SL_DEFINE_KIND(name, sl_unary, function, SONDE_TAG_EXPRESSION, SL_OPERAND_FIELD)
#define DEFINE_BINARY(name, function) \
  SL_DEFINE_KIND(name, sl_binary, function, SONDE_TAG_EXPRESSION, SL_BINARY_FIELDS)
#define DEFINE_ARITHMETIC(name, function) \
  SL_DEFINE_KIND(name, sl_arithmetic_node, function, SONDE_TAG_EXPRESSION, SL_BINARY_FIELDS)
#define DEFINE_UNARY_ARITHMETIC(name, function) \
  SL_DEFINE_KIND(name, sl_arithmetic_node, function, SONDE_TAG_EXPRESSION, SL_OPERAND_FIELD)
#define DEFINE_LOGICAL(name, function)                                               \
  SL_DEFINE_KIND(name, sl_binary, function, SONDE_TAG_EXPRESSION | SONDE_TAG_BRANCH, \
                 SL_BINARY_FIELDS)

// The node kinds of the binary arithmetic and bitwise operators, indexed by `sl_name` minus
// SL_NAME_ADD.
const sonde_kind sl_arithmetic_kinds[] = {
    DEFINE_ARITHMETIC("+", execute_add),           DEFINE_ARITHMETIC("-", execute_subtract),
    DEFINE_ARITHMETIC("*", execute_multiply),      DEFINE_ARITHMETIC("%", execute_modulo),
    DEFINE_ARITHMETIC("^", execute_power),         DEFINE_ARITHMETIC("/", execute_divide),
    DEFINE_ARITHMETIC("//", execute_floor_divide), DEFINE_ARITHMETIC("&", execute_bitwise_and),
    DEFINE_ARITHMETIC("|", execute_bitwise_or),    DEFINE_ARITHMETIC("~", execute_bitwise_xor),
    DEFINE_ARITHMETIC("<<", execute_shift_left),   DEFINE_ARITHMETIC(">>", execute_shift_right),
};

const sonde_kind sl_negate_kind = DEFINE_UNARY_ARITHMETIC("negate", execute_negate);
const sonde_kind sl_complement_kind = DEFINE_UNARY_ARITHMETIC("complement", execute_complement);
const sonde_kind sl_not_kind = DEFINE_UNARY("not", execute_logical_not);
const sonde_kind sl_length_kind = DEFINE_UNARY("#", execute_length);
const sonde_kind sl_less_kind = DEFINE_BINARY("<", execute_less);
const sonde_kind sl_less_equal_kind = DEFINE_BINARY("<=", execute_less_equal);
const sonde_kind sl_greater_kind = DEFINE_BINARY(">", execute_greater);
const sonde_kind sl_greater_equal_kind = DEFINE_BINARY(">=", execute_greater_equal);
const sonde_kind sl_equal_kind = DEFINE_BINARY("==", execute_equal);
const sonde_kind sl_unequal_kind = DEFINE_BINARY("~=", execute_not_equal);
const sonde_kind sl_and_kind = DEFINE_LOGICAL("and", execute_logical_and);
const sonde_kind sl_or_kind = DEFINE_LOGICAL("or", execute_logical_or);
const sonde_kind sl_concat_kind = SL_DEFINE_KIND(
    "..", sl_concat, execute_concat, SONDE_TAG_EXPRESSION, SONDE_CHILDREN(sl_concat, parts));
const sonde_kind sl_comma_kind =
    SL_DEFINE_KIND("then", sl_binary, execute_comma, 0, SL_BINARY_FIELDS);
const sonde_kind sl_stack_check_kind =
    SL_DEFINE_KIND("deep", sl_unary, execute_stack_check, 0, SL_OPERAND_FIELD);
