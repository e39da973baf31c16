// Toy's node kinds. Every child runs in a sequence, so compiled code detects a new probe at the
// next node, and tests can expect identical events in both tiers.
#include "toy.h"

static sonde_value execute_list(sonde_node *node, sonde_frame *frame) {
  return sonde_sequence(&((toy_node *)node)->children, frame);
}

static sonde_value execute_fused(sonde_node *, sonde_frame *) {
  return sonde_null();
}

static sonde_value execute_call(sonde_node *node, sonde_frame *frame) {
  toy_node *self = (toy_node *)node;
  // Acquire: pairs with a release store, if a test sets the callee while another thread runs.
  sonde_root *callee = __atomic_load_n(&toy.callees[self->number], __ATOMIC_ACQUIRE);
  if (!callee) return sonde_null();
  sonde_slot *call_slots = sonde_frame_top(frame);
  sonde_store(call_slots, sonde_null());
  sonde_frame_set_current_node(frame, node);
  return sonde_call(&self->site, frame, callee, call_slots, 0);
}

static SONDE_BOUNDARY sonde_value call_hook(sonde_node *node, sonde_frame *frame) {
  sonde_frame_set_current_node(frame, node);
  return toy.hook ? toy.hook(node, frame) : sonde_null();
}

static sonde_value execute_hook(sonde_node *node, sonde_frame *frame) {
  return call_hook(node, frame);
}

static sonde_value execute_throw(sonde_node *node, sonde_frame *frame) {
  sonde_frame_set_current_node(frame, node);
  return toy_raise_error(frame, nullptr, "thrown");
}

// The iteration counter is in slot `self->number`.
static sonde_value execute_loop(sonde_node *node, sonde_frame *frame) {
  const toy_node *self = (toy_node *)node;
  sonde_store(&sonde_slots(frame)[self->number], sonde_integer(0));
  return sonde_sequence(&self->children, frame);
}

static sonde_value execute_iteration(sonde_node *node, sonde_frame *frame) {
  const toy_node *self = (toy_node *)node;
  if (sonde_slots(frame)[self->number].bits++ == TOY_ITERATION_COUNT) {
    return sonde_complete(SONDE_BREAK, sonde_null());
  }
  return sonde_sequence(&self->children, frame);
}

static sonde_value execute_branch(sonde_node *node, sonde_frame *frame) {
  return sonde_branch(node, frame, toy.branch_direction) ? execute_list(node, frame) : sonde_null();
}

static sonde_value execute_assume(sonde_node *node, sonde_frame *frame) {
  return sonde_assumption_is_valid(node, &toy.assumption) ? execute_list(node, frame)
                                                          : sonde_null();
}

#define INIT_TOY_KIND(kind_name, function)                              \
  .name = (kind_name), .size = sizeof(toy_node), .execute = (function), \
  .fields = SONDE_FIELDS(SONDE_NUMBER(toy_node, number), SONDE_CHILDREN(toy_node, children))

const sonde_kind toy_list = {INIT_TOY_KIND("list", execute_list)};
const sonde_kind toy_fused = {INIT_TOY_KIND("fused", execute_fused)};
const sonde_kind toy_call = {INIT_TOY_KIND("call", execute_call)};
const sonde_kind toy_hook = {INIT_TOY_KIND("hook", execute_hook)};
const sonde_kind toy_throw = {INIT_TOY_KIND("throw", execute_throw)};
const sonde_kind toy_loop = {INIT_TOY_KIND("repeat", execute_loop)};
const sonde_kind toy_iteration = {INIT_TOY_KIND("lap", execute_iteration)};
const sonde_kind toy_branch = {INIT_TOY_KIND("branch", execute_branch), .tags = SONDE_TAG_BRANCH};
const sonde_kind toy_assume = {INIT_TOY_KIND("assume", execute_assume)};
