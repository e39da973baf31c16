// The loop node. This is a node file, which is also compiled to bitcode.
#include "runtime/loop.h"
#include "runtime/activation.h"

// The result of sonde__run_iterations if the loop must continue in the interpreter.
#define UNFINISHED sonde_complete((sonde_completion)(SONDE_KILL + 1), sonde_null())

SONDE_INLINE bool is_unfinished(sonde_value result) {
  return result.type == UNFINISHED.type;
}

SONDE_INLINE sonde_value get_loop_result(sonde_value completion) {
  return sonde_completion_of(completion) == SONDE_BREAK ? sonde_null() : completion;
}

[[gnu::cold]] static SONDE_BOUNDARY sonde_value poll_safepoint(const sonde__loop *self,
                                                               sonde_frame *frame) {
  frame->site = sonde_child_node(&self->iteration);
  return sonde__poll_safepoint(frame, frame->slots + self->live_slots);
}

// The two C loops are nested so that the inner loop contains no call of poll_safepoint, which
// allows values to stay in registers across iterations.
sonde_value sonde__run_iterations(sonde_node *node, sonde_frame *frame) {
  const sonde__loop *self = (sonde__loop *)node;
  while (!sonde__is_deoptimizing()) {
    do {
      sonde_value result = sonde_execute(&self->iteration, frame);
      if (sonde_is_abrupt(result)) return get_loop_result(result);
      sonde_discard(sonde_slot_at(frame, self->live_slots));
      if (sonde__is_deoptimizing()) return UNFINISHED;
    } while (!sonde__poll_is_pending(sonde_thread_of(frame)));

    sonde_value poll_result = poll_safepoint(self, frame);
    if (sonde_is_abrupt(poll_result)) return poll_result;
  }
  return UNFINISHED;
}

// Runs the loop's compiled code if it exists; `iterations_until_hot` then remains 0, so that the
// next execution of the loop also calls this function. Otherwise, reports the loop as hot and
// returns UNFINISHED.
static SONDE_BOUNDARY sonde_value run_hot_loop(sonde__loop *self, sonde_frame *frame) {
  // Pairs with the release store that installed `self->code`.
  sonde__loop_code *code = atomic_load_explicit(&self->code, memory_order_acquire);
  if (!code) {
    sonde__report_hot_code(frame, frame->root, &self->base, &self->iterations_until_hot);
    return UNFINISHED;
  }
  // Deoptimized code keeps its possibly large C frame while inner loops enter their own code, so
  // the C stack must be checked.
  if (!sonde__has_c_stack(frame->thread)) {
    return sonde_execute_deep(&(sonde_child){&self->base}, frame);
  }
  sonde__code_use use = {code->code, frame->code};
  frame->code = &use;
  sonde_value result = code->run(&self->base, frame);
  frame->code = use.outer;
  return result;
}

static SONDE_BOUNDARY sonde_value interpret_loop(sonde__loop *self, sonde_frame *frame) {
  const sonde_thread *thread = sonde_thread_of(frame);
  for (;;) {
    if (sonde__poll_is_pending(thread)) {
      sonde_value poll_result = poll_safepoint(self, frame);
      if (sonde_is_abrupt(poll_result)) return poll_result;
    }
    if (!sonde__decrement_hotness_counter(&self->iterations_until_hot)) {
      sonde_value result = run_hot_loop(self, frame);
      if (!is_unfinished(result)) return result;
    }
    sonde_value result = sonde_execute(&self->iteration, frame);
    if (sonde_is_abrupt(result)) return get_loop_result(result);
  }
}

static sonde_value execute_loop(sonde_node *node, sonde_frame *frame) {
  if (sonde_is_compiled()) {
    sonde_value result = sonde__run_iterations(node, frame);
    if (!is_unfinished(result)) return result;
  }
  return interpret_loop((sonde__loop *)node, frame);
}

static const sonde_kind loop_kind = {
    .name = "loop",
    .size = sizeof(sonde__loop),
    .execute = execute_loop,
    .fields = SONDE_FIELDS(SONDE_CHILD(sonde__loop, iteration)),
};

sonde_node *sonde_loop_new(sonde_root *root, sonde_node *iteration, uint32_t live_slots) {
  sonde__loop *self = sonde_node_new(root, &loop_kind, 0, 0);
  if (!self) return nullptr;
  self->iteration.node = iteration;
  self->live_slots = live_slots;
  self->iterations_until_hot = sonde__as_root(root)->shared_state->code.hotness_interval;
  return &self->base;
}
