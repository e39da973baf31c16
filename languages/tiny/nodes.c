// The execute function of each node kind. This is the only definition of tiny's semantics: the
// interpreter calls these functions, and the compiler inlines them into one another with the nodes
// as constants. No code here is specific to a tool.
//
// Each node checks the results of its children, and returns an abrupt completion (an error, a
// `return`, or an unwind requested by a tool) to its parent.
#include "tiny.h"
#include <stdckdint.h>

static sonde_value execute_constant(sonde_node *node, sonde_frame *) {
  return ((tiny_constant_node *)node)->value;
}

const sonde_kind tiny_constant = {
    .name = "constant",
    .size = sizeof(tiny_constant_node),
    .execute = execute_constant,
    .tags = SONDE_TAG_EXPRESSION,
};

static sonde_value execute_read(sonde_node *node, sonde_frame *frame) {
  const tiny_variable_node *self = (tiny_variable_node *)node;
  return sonde_load(&sonde_slots(frame)[self->slot]);
}

const sonde_kind tiny_read = {
    .name = "read",
    .size = sizeof(tiny_variable_node),
    .execute = execute_read,
    .tags = SONDE_TAG_EXPRESSION | SONDE_TAG_READ_VARIABLE,
    .fields = SONDE_FIELDS(SONDE_NUMBER(tiny_variable_node, slot)),
};

static sonde_value execute_write(sonde_node *node, sonde_frame *frame) {
  const tiny_variable_node *self = (tiny_variable_node *)node;
  sonde_value value = sonde_execute(&self->value, frame);
  if (sonde_is_abrupt(value)) return value;
  sonde_store(&sonde_slots(frame)[self->slot], value);
  return value;
}

const sonde_kind tiny_write = {
    .name = "write",
    .size = sizeof(tiny_variable_node),
    .execute = execute_write,
    .tags = SONDE_TAG_WRITE_VARIABLE,
    .fields = SONDE_FIELDS(SONDE_NUMBER(tiny_variable_node, slot),
                           SONDE_CHILD(tiny_variable_node, value)),
};

// Profile states of a binary node: the operand cases that it has observed.
enum { STATE_INTEGER = 1 << 0, STATE_GENERIC = 1 << 1 };

// Computes `*result`. Returns false if an operand is not an integer, on overflow, or on division by
// zero. In compiled code `operation` is a constant, so the switch folds to one case.
SONDE_INLINE bool try_integer_operation(tiny_operator operation, sonde_value left,
                                        sonde_value right, int64_t *result) {
  if (left.type != SONDE_INTEGER || right.type != SONDE_INTEGER) return false;
  int64_t a = sonde_as_integer(left), b = sonde_as_integer(right);
  switch (operation) {
  case TINY_EQUAL: *result = a == b; return true;
  case TINY_NOT_EQUAL: *result = a != b; return true;
  case TINY_LESS: *result = a < b; return true;
  case TINY_LESS_EQUAL: *result = a <= b; return true;
  case TINY_GREATER: *result = a > b; return true;
  case TINY_GREATER_EQUAL: *result = a >= b; return true;
  case TINY_ADD: return !ckd_add(result, a, b);
  case TINY_SUBTRACT: return !ckd_sub(result, a, b);
  case TINY_MULTIPLY: return !ckd_mul(result, a, b);
  case TINY_DIVIDE:
    if (b == 0 || (a == INT64_MIN && b == -1)) return false;
    *result = a / b;
    return true;
  case TINY_REMAINDER:
    if (b == 0) return false;
    *result = b == -1 ? 0 : a % b; // C leaves INT64_MIN % -1 undefined
    return true;
  }
  return false;
}

// Handles every operand case and records it in the node's profile. Compiled code calls a
// SONDE_BOUNDARY function instead of inlining it.
static SONDE_BOUNDARY sonde_value execute_binary_slow_path(tiny_binary_node *self,
                                                           sonde_frame *frame, sonde_value left,
                                                           sonde_value right) {
  int64_t result;
  if (try_integer_operation(self->operation, left, right, &result)) {
    sonde_profile_add_state(&self->base, STATE_INTEGER);
    return sonde_integer(result);
  }
  sonde_profile_add_state(&self->base, STATE_GENERIC);
  sonde_frame_set_current_node(frame, &self->base);
  if (self->operation == TINY_EQUAL)
    return sonde_integer(tiny_are_values_equal(frame, left, right));
  if (self->operation == TINY_NOT_EQUAL)
    return sonde_integer(!tiny_are_values_equal(frame, left, right));
  if (self->operation == TINY_ADD && (left.type == TINY_STRING || right.type == TINY_STRING)) {
    return tiny_concatenate_values(frame, left, right);
  }
  if (left.type != SONDE_INTEGER || right.type != SONDE_INTEGER) {
    char message[64];
    (void)snprintf(message, sizeof message, "operands must be integers, got %s and %s",
                   tiny_get_type_name(left), tiny_get_type_name(right));
    return tiny_raise_error(frame, message);
  }
  return tiny_raise_error(frame,
                          sonde_as_integer(right) == 0 ? "division by zero" : "integer overflow");
}

static sonde_value execute_binary(sonde_node *node, sonde_frame *frame) {
  tiny_binary_node *self = (tiny_binary_node *)node;
  // A language with a garbage collector would store `left` in a slot while `self->right` executes.
  sonde_value left = sonde_execute(&self->left, frame);
  if (sonde_is_abrupt(left)) return left;
  sonde_value right = sonde_execute(&self->right, frame);
  if (sonde_is_abrupt(right)) return right;

  // Only the cases recorded in this node's profile are compiled.
  int64_t result;
  if (sonde_profile_has_state(node, STATE_INTEGER) &&
      try_integer_operation(self->operation, left, right, &result)) {
    return sonde_integer(result);
  }
  sonde_deoptimize_unless_profiled(node, STATE_GENERIC);
  return execute_binary_slow_path(self, frame, left, right);
}

const sonde_kind tiny_binary = {
    .name = "binary",
    .size = sizeof(tiny_binary_node),
    .execute = execute_binary,
    .tags = SONDE_TAG_EXPRESSION,
    .fields =
        SONDE_FIELDS(SONDE_NUMBER(tiny_binary_node, operation), SONDE_CHILD(tiny_binary_node, left),
                     SONDE_CHILD(tiny_binary_node, right)),
};

// Stores the function and its arguments in the outgoing call slots. The arguments become the
// callee's first slots.
static sonde_value execute_call(sonde_node *node, sonde_frame *frame) {
  tiny_call_node *self = (tiny_call_node *)node;
  sonde_slot *call_slots = sonde_slot_at(frame, self->first_call_slot);
  sonde_store(&call_slots[0], self->native ? sonde_pointer(TINY_NATIVE, self->native)
                                           : sonde_pointer(TINY_FUNCTION, self->callee));
  SONDE_EACH(i, self->arguments.count) {
    sonde_value argument = sonde_execute(&self->arguments.items[i], frame);
    if (sonde_is_abrupt(argument)) return argument;
    sonde_store(&call_slots[1 + i], argument);
  }
  sonde_frame_set_current_node(frame, node);
  if (self->native) {
    return sonde_call_native(frame, self->native->function, call_slots, self->arguments.count);
  }
  return sonde_call(&self->call_site, frame, self->callee, call_slots, self->arguments.count);
}

const sonde_kind tiny_call = {
    .name = "call",
    .size = sizeof(tiny_call_node),
    .execute = execute_call,
    .tags = SONDE_TAG_EXPRESSION | SONDE_TAG_CALL,
    .fields = SONDE_FIELDS(SONDE_CHILDREN(tiny_call_node, arguments)),
};

static sonde_value execute_block(sonde_node *node, sonde_frame *frame) {
  return sonde_sequence(&((tiny_block_node *)node)->statements, frame);
}

const sonde_kind tiny_block = {
    .name = "block",
    .size = sizeof(tiny_block_node),
    .execute = execute_block,
    .fields = SONDE_FIELDS(SONDE_CHILDREN(tiny_block_node, statements)),
};

static sonde_value execute_if(sonde_node *node, sonde_frame *frame) {
  const tiny_if_node *self = (tiny_if_node *)node;
  sonde_value condition = sonde_execute(&self->condition, frame);
  if (sonde_is_abrupt(condition)) return condition;
  bool is_true = condition.bits != 0; // neither 0 nor null
  if (sonde_branch(node, frame, is_true)) return sonde_execute(&self->then_branch, frame);
  return sonde_child_get_raw_node(&self->else_branch) ? sonde_execute(&self->else_branch, frame)
                                                      : sonde_null();
}

const sonde_kind tiny_if = {
    .name = "if",
    .size = sizeof(tiny_if_node),
    .execute = execute_if,
    .tags = SONDE_TAG_BRANCH,
    .fields =
        SONDE_FIELDS(SONDE_CHILD(tiny_if_node, condition), SONDE_CHILD(tiny_if_node, then_branch),
                     SONDE_CHILD(tiny_if_node, else_branch)),
};

// There is no `while` node kind: the parser wraps `if ... else break` in a framework loop node.
static sonde_value execute_break(sonde_node *, sonde_frame *) {
  return sonde_complete(SONDE_BREAK, sonde_null());
}

const sonde_kind tiny_break = {
    .name = "break",
    .size = sizeof(sonde_node),
    .execute = execute_break,
};

static sonde_value execute_return(sonde_node *node, sonde_frame *frame) {
  sonde_value result = sonde_execute(&((tiny_command_node *)node)->operand, frame);
  return sonde_is_abrupt(result) ? result : sonde_complete(SONDE_RETURN, result);
}

const sonde_kind tiny_return = {
    .name = "return",
    .size = sizeof(tiny_command_node),
    .execute = execute_return,
    .fields = SONDE_FIELDS(SONDE_CHILD(tiny_command_node, operand)),
};

static SONDE_BOUNDARY sonde_value print_line(sonde_frame *frame, sonde_value value) {
  char buffer[TINY_NUMBER_BUFFER_SIZE];
  tiny_string string = tiny_value_to_string(value, buffer);
  tiny_count_byte_steps(frame, string.length);
  bool is_written = sonde_write(frame, SONDE_STDOUT, string.bytes, string.length) &&
                    sonde_write(frame, SONDE_STDOUT, "\n", 1);
  return is_written ? sonde_null() : tiny_raise_error(frame, "cannot write to stdout");
}

static sonde_value execute_print(sonde_node *node, sonde_frame *frame) {
  sonde_value value = sonde_execute(&((tiny_command_node *)node)->operand, frame);
  if (sonde_is_abrupt(value)) return value;
  sonde_frame_set_current_node(frame, node);
  return print_line(frame, value);
}

const sonde_kind tiny_print = {
    .name = "print",
    .size = sizeof(tiny_command_node),
    .execute = execute_print,
    .fields = SONDE_FIELDS(SONDE_CHILD(tiny_command_node, operand)),
};

static SONDE_BOUNDARY sonde_value raise_exit_status_error(sonde_frame *frame, sonde_value status) {
  char buffer[TINY_NUMBER_BUFFER_SIZE], message[100];
  (void)snprintf(message, sizeof message, "exit status must be an integer from 0 to 255, got %s",
                 status.type == SONDE_INTEGER ? tiny_value_to_string(status, buffer).bytes
                                              : tiny_get_type_name(status));
  return tiny_raise_error(frame, message);
}

static sonde_value execute_exit(sonde_node *node, sonde_frame *frame) {
  sonde_value status = sonde_execute(&((tiny_command_node *)node)->operand, frame);
  if (sonde_is_abrupt(status)) return status;
  if (status.type == SONDE_INTEGER && status.bits <= UINT8_MAX)
    return sonde_make_exit_completion((int)status.bits);
  sonde_frame_set_current_node(frame, node);
  return raise_exit_status_error(frame, status);
}

const sonde_kind tiny_exit = {
    .name = "exit",
    .size = sizeof(tiny_command_node),
    .execute = execute_exit,
    .fields = SONDE_FIELDS(SONDE_CHILD(tiny_command_node, operand)),
};
