// Nodes for blocks, conditionals, goto and <close> scopes.
#include "core/debug_info.h"
#include "nodes/common.h"

static sonde_value execute_block(sonde_node *node, sonde_frame *frame) {
  return sonde_sequence(&((sl_block *)node)->statements, frame);
}

static sonde_value execute_function_body(sonde_node *node, sonde_frame *frame) {
  const sl_block *self = (sl_block *)node;
  // Read each parameter with sl_load_variable, because it is already boxed if a tool re-executes
  // the function body.
  SONDE_EACH(i, self->boxes.count) {
    uint16_t slot = self->boxes.slots[i];
    SL_TRY(sl_box_value(node, frame, slot, sl_load_variable(&sonde_slots(frame)[slot])));
  }
  SL_TRY(sonde_sequence(&self->statements, frame));
  return sl_make_empty_results();
}

static sonde_value execute_if(sonde_node *node, sonde_frame *frame) {
  const sl_conditional *self = (sl_conditional *)node;
  if (sonde_branch(node, frame, sl_is_true(SL_TRY(sl_evaluate_child(&self->test, frame))))) {
    return sonde_sequence(&self->body, frame);
  }
  return sonde_sequence(&self->else_body, frame);
}

static sonde_value execute_break(sonde_node *, sonde_frame *) {
  return sonde_complete(SONDE_BREAK, sonde_null());
}

SONDE_INLINE sonde_value make_jump_completion(uint64_t label) {
  return sonde_complete(SONDE_JUMP, sonde_value_of(SONDE_INTEGER, label));
}

static sonde_value execute_goto(sonde_node *node, sonde_frame *) {
  return make_jump_completion(((sl_goto *)node)->label);
}

// A `break` is converted to a jump to BREAK_LABEL, so that it propagates through the loop that
// implements backward gotos.
constexpr uint64_t BREAK_LABEL = UINT64_MAX;

static sonde_value execute_labels(sonde_node *node, sonde_frame *frame) {
  const sl_labels *self = (sl_labels *)node;
  sonde_slot *start = &sonde_slots(frame)[self->node.slot];
  uint64_t target_label = self->has_backward_jump ? start->bits : 0;
  SONDE_EACH(i, self->segments.count) {
    if (target_label != 0 && target_label != self->labels[i]) continue;
    sonde_value result = sonde_execute(&self->segments.items[i], frame);
    target_label = 0;
    if (!sonde_is_abrupt(result)) continue;
    if (self->has_backward_jump && sonde_completion_of(result) == SONDE_BREAK)
      return make_jump_completion(BREAK_LABEL);
    if (sonde_completion_of(result) != SONDE_JUMP) return result;
    target_label = result.bits;
  }
  if (target_label == 0)
    return self->has_backward_jump ? sonde_complete(SONDE_BREAK, sonde_null()) : sonde_null();

  SONDE_EACH(i, self->has_backward_jump ? self->segments.count : 0) {
    if (target_label != self->labels[i]) continue;
    sonde_store(start, sonde_value_of(SONDE_INTEGER, target_label));
    return sonde_null();
  }
  return make_jump_completion(target_label);
}

static sonde_value execute_label_loop(sonde_node *node, sonde_frame *frame) {
  const sl_unary *self = (sl_unary *)node;
  sonde_store(sonde_slot_at(frame, self->node.slot), sonde_integer(0));
  sonde_value result = sonde_execute(&self->operand, frame);
  bool is_break = sonde_completion_of(result) == SONDE_JUMP && result.bits == BREAK_LABEL;
  return is_break ? sonde_complete(SONDE_BREAK, sonde_null()) : result;
}

SONDE_BOUNDARY sonde_value sl_check_closable_value(sonde_node *node, sonde_frame *frame,
                                                   uint32_t slot) {
  sonde_value value = sl_load_variable(&frame->slots[slot]);
  if (!sl_is_true(value) ||
      !sl_is_nil(sl_get_metamethod(sl_get_state(frame), value, SL_NAME_CLOSE))) {
    return sonde_null();
  }
  sonde_frame_set_current_node(frame, node);
  const sl_variable *variable = sl_find_slot_variable(frame, slot);
  const char *name = variable ? variable->name->bytes : "(for state)";
  if (((const sl_prototype *)frame->root->data)->is_stripped) name = "?";
  return sl_raise_runtime_error(frame, "variable '%s' got a non-closable value", name);
}

// `slot + 1` roots the payload of `completion` while the __close handler runs.
SONDE_BOUNDARY sonde_value sl_close_variable(sonde_node *node, sonde_frame *frame, uint32_t slot,
                                             sonde_value completion) {
  sonde_frame_set_current_node(frame, node);
  return sl_close_value(frame, sl_load_variable(&frame->slots[slot]), &frame->slots[slot + 1],
                        completion);
}

static sonde_value execute_closing_scope(sonde_node *node, sonde_frame *frame) {
  const sl_block *self = (sl_block *)node;
  SL_TRY(sl_check_closable_value(node, frame, self->node.slot));
  sonde_value completion = sonde_sequence(&self->statements, frame);
  return sl_close_variable(node, frame, self->node.slot, completion);
}

#define DEFINE_BLOCK_KIND(name, function, tags) \
  SL_DEFINE_KIND(name, sl_block, function, tags, SONDE_CHILDREN(sl_block, statements))

const sonde_kind sl_block_kind = DEFINE_BLOCK_KIND("block", execute_block, 0);
const sonde_kind sl_closing_kind = DEFINE_BLOCK_KIND("closing", execute_closing_scope, 0);
const sonde_kind sl_function_kind =
    DEFINE_BLOCK_KIND("function", execute_function_body, SONDE_TAG_ROOT | SONDE_TAG_ROOT_BODY);
const sonde_kind sl_if_kind = SL_DEFINE_KIND(
    "if", sl_conditional, execute_if, SONDE_TAG_BRANCH, SONDE_CHILD(sl_conditional, test),
    SONDE_CHILDREN(sl_conditional, body), SONDE_CHILDREN(sl_conditional, else_body));
const sonde_kind sl_break_kind = SL_DEFINE_KIND("break", sl_node, execute_break, 0);
const sonde_kind sl_goto_kind =
    SL_DEFINE_KIND("goto", sl_goto, execute_goto, 0, SONDE_NUMBER(sl_goto, label));
const sonde_kind sl_labels_kind =
    SL_DEFINE_KIND("labels", sl_labels, execute_labels, 0, SONDE_CHILDREN(sl_labels, segments));
const sonde_kind sl_label_loop_kind =
    SL_DEFINE_KIND("label loop", sl_unary, execute_label_loop, 0, SL_OPERAND_FIELD);
