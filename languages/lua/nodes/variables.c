// Nodes for constants, variables and closure creation.
//
// A captured variable is boxed in a heap cell at its declaration, and its slot holds the cell.
// Leaving a scope therefore has no cost, and no closure points into a stack.
#include "nodes/common.h"

enum {
  READ = SONDE_TAG_EXPRESSION | SONDE_TAG_READ_VARIABLE,
  WRITE = SONDE_TAG_WRITE_VARIABLE,
};

sonde_value sl_execute_constant(sonde_node *node, sonde_frame *) {
  return ((sl_constant *)node)->value;
}

sonde_value sl_execute_local(sonde_node *node, sonde_frame *frame) {
  return sl_read_local(node, frame);
}

SONDE_INLINE sl_cell *get_variable_cell(const sonde_node *node, const sonde_frame *frame) {
  return sonde_as_pointer(sl_read_local(node, frame));
}

static sonde_value execute_get_boxed(sonde_node *node, sonde_frame *frame) {
  return sl_get_cell(get_variable_cell(node, frame));
}

sonde_value sl_execute_upvalue(sonde_node *node, sonde_frame *frame) {
  return sl_get_cell(sl_get_upvalue_cell(frame, sl_get_slot(node)));
}

SONDE_INLINE sonde_value evaluate_operand(sonde_node *node, sonde_frame *frame) {
  return sl_evaluate_child(&((sl_unary *)node)->operand, frame);
}

static sonde_value execute_set_local(sonde_node *node, sonde_frame *frame) {
  sonde_value value = SL_TRY(evaluate_operand(node, frame));
  sonde_store(&sonde_slots(frame)[sl_get_slot(node)], value);
  return sonde_null();
}

static sonde_value execute_set_boxed(sonde_node *node, sonde_frame *frame) {
  sonde_value value = SL_TRY(evaluate_operand(node, frame));
  sl_set_cell(get_variable_cell(node, frame), value);
  return sonde_null();
}

static sonde_value execute_set_upvalue(sonde_node *node, sonde_frame *frame) {
  sonde_value value = SL_TRY(evaluate_operand(node, frame));
  sl_set_cell(sl_get_upvalue_cell(frame, sl_get_slot(node)), value);
  return sonde_null();
}

static sonde_value execute_new_boxed(sonde_node *node, sonde_frame *frame) {
  return sl_box_value(node, frame, sl_get_slot(node), SL_TRY(evaluate_operand(node, frame)));
}

static sonde_value execute_new_boxed_function(sonde_node *node, sonde_frame *frame) {
  SL_TRY(sl_box_value(node, frame, sl_get_slot(node), sonde_null()));
  return execute_set_boxed(node, frame);
}

static sonde_value execute_declare(sonde_node *node, sonde_frame *frame) {
  const sl_declare *self = (sl_declare *)node;
  SL_TRY(sl_adjust_list(&self->values, frame, self->node.slot, self->count));
  return sl_box_variables(node, frame, &self->boxes);
}

// `on_forced` callbacks. A declaration that a tool skips must still initialize its variables to nil
// and create the cells that closures capture.

static sonde_value on_set_local_skipped(sonde_node *node, sonde_frame *frame) {
  // `slot == top` identifies a declaration: unlike an assignment, it stores into a free slot.
  const sl_node *self = (sl_node *)node;
  if (self->slot == self->top) sonde_store(sonde_slot_at(frame, self->slot), sonde_null());
  return sonde_null();
}

static sonde_value on_new_boxed_skipped(sonde_node *node, sonde_frame *frame) {
  return sl_box_value(node, frame, sl_get_slot(node), sonde_null());
}

static sonde_value on_declare_skipped(sonde_node *node, sonde_frame *frame) {
  const sl_declare *self = (sl_declare *)node;
  sl_store_results(frame, self->node.slot, self->count, sl_make_empty_results());
  return sl_box_variables(node, frame, &self->boxes);
}

static sonde_value execute_closure(sonde_node *node, sonde_frame *frame) {
  const sl_make_closure *self = (sl_make_closure *)node;
  size_t size = sl_closure_get_size(self->capture_count);
  sl_begin_node_allocation(node, frame, size);
  sl_closure *closure = sl_heap_allocate_function(&sl_get_state(frame)->heap, size);
  if (SONDE_UNLIKELY(!closure)) return sl_fail_allocation(node, frame);
  closure->root = self->root;
  SONDE_EACH(i, self->capture_count) {
    const sl_capture *capture = &self->captures[i];
    closure->cells[i] = capture->is_local
                            ? sonde_as_pointer(sonde_load(&sonde_slots(frame)[capture->index]))
                            : sl_get_upvalue_cell(frame, capture->index);
  }
  return sl_end_allocation(frame, sonde_pointer(SL_CLOSURE, closure));
}

static sonde_value execute_vararg(sonde_node *, sonde_frame *frame) {
  uint32_t count;
  const sonde_slot *arguments = sonde_frame_get_varargs(frame, &count);
  return count > 0 ? sonde_load(arguments) : sonde_null();
}

static sonde_value execute_varargs(sonde_node *node, sonde_frame *frame) {
  uint32_t count;
  const sonde_slot *arguments = sonde_frame_get_varargs(frame, &count);
  if (count == 1) return sonde_load(arguments);
  if (count == 0) return sl_make_empty_results();
  sonde_frame_set_current_node(frame, node);
  return sl_return_slots(frame, arguments, count);
}

#define DEFINE_STORE_KIND(kind_name, function, if_skipped)  \
  {.name = (kind_name),                                     \
   .size = sizeof(sl_unary),                                \
   .execute = (function),                                   \
   .tags = WRITE,                                           \
   .fields = SONDE_FIELDS(SL_SLOT_FIELD, SL_OPERAND_FIELD), \
   .on_forced = (if_skipped)}

// clang-format off
const sonde_kind
  sl_constant_kind = SL_DEFINE_KIND("constant", sl_constant, sl_execute_constant, SONDE_TAG_EXPRESSION),
  sl_local_kind = SL_DEFINE_KIND("local", sl_node, sl_execute_local, READ, SL_SLOT_FIELD),
  sl_temporary_kind = SL_DEFINE_KIND("temporary", sl_temporary, sl_execute_local, 0, SL_SLOT_FIELD),
  sl_boxed_kind = SL_DEFINE_KIND("boxed", sl_node, execute_get_boxed, READ, SL_SLOT_FIELD),
  sl_upvalue_kind = SL_DEFINE_KIND("upvalue", sl_node, sl_execute_upvalue, READ, SL_SLOT_FIELD),
  sl_set_local_kind = DEFINE_STORE_KIND("set local", execute_set_local, on_set_local_skipped),
  sl_set_boxed_kind = DEFINE_STORE_KIND("set boxed", execute_set_boxed, nullptr),
  sl_set_upvalue_kind = DEFINE_STORE_KIND("set upvalue", execute_set_upvalue, nullptr),
  sl_new_boxed_kind = DEFINE_STORE_KIND("new boxed", execute_new_boxed, on_new_boxed_skipped),
  sl_new_boxed_function_kind = DEFINE_STORE_KIND("new boxed function", execute_new_boxed_function, on_new_boxed_skipped),
  sl_declare_kind = {"declare", sizeof(sl_declare), execute_declare, WRITE,
                     SONDE_FIELDS(SL_SLOT_FIELD, SONDE_CHILDREN(sl_declare, values.items)),
                     .on_forced = on_declare_skipped},
  sl_closure_kind = SL_DEFINE_KIND("closure", sl_make_closure, execute_closure, SONDE_TAG_EXPRESSION),
  sl_vararg_kind = SL_DEFINE_KIND("vararg", sl_node, execute_vararg, SONDE_TAG_EXPRESSION),
  sl_varargs_kind = SL_DEFINE_KIND("varargs", sl_node, execute_varargs, SONDE_TAG_EXPRESSION);
// clang-format on
