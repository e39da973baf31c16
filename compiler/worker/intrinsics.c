// The compile-time semantics of the intrinsics. If a required argument is not constant, the
// intrinsic is emitted as an ordinary call and has its interpreter semantics.
#include "compiler/worker/evaluator.h"
#include <sonde/node.h>

static bool read_field(const compilation_state *self, const abstract_value *object, size_t offset,
                       size_t size, uint64_t *bits) {
  return read_constant(self, offset_pointer_new(self->arena, object, (int64_t)offset), size, bits);
}

// Makes the current position the deoptimization point of `state`, unless `state` already has one or
// is deoptimized. The current call is the first instruction of its block, so `state->values` still
// holds the block's live-in registers.
static void set_deoptimization_point(activation *self, abstract_state *state) {
  if (state->deopt_point || state->completion == COMPLETION_DEOPTIMIZED) return;
  compilation_state *compilation = self->compilation;
  deoptimization_point *point = ARENA_NEW(compilation->arena, deoptimization_point);
  *point = (deoptimization_point){self, self->position, copy_state(compilation, state)};
  point->state->insert_block = nullptr;
  state->deopt_point = point;
}

static void mark_deoptimized(compilation_state *self, abstract_state *state, uint64_t cause) {
  state->completion = COMPLETION_DEOPTIMIZED;
  state->deopt_point = nullptr;
  state->cause = constant_new(self->arena, self->pointer_type, cause);
}

static abstract_state *evaluate_deoptimize(compilation_state *self, abstract_state *state) {
  deoptimization_point *point = state->deopt_point;
  if (state->completion == COMPLETION_DEOPTIMIZED || !self->snapshot->unit.is_speculative) {
    return set_result(self, state, self->void_value);
  }
  if (!point) {
    mark_deoptimized(self, state, self->node);
    return set_result(self, state, self->void_value);
  }
  // `point->state` is evaluated only after all states that can branch to `point`, so the first such
  // branch can enqueue it.
  if (!point->state->insert_block) {
    point->state->insert_block = append_block(self);
    mark_deoptimized(self, point->state, self->node);
    enqueue_state(point->owner, point->position, point->state);
  }
  LLVMBuildBr(position_builder(self, state), point->state->insert_block);
  return nullptr;
}

// Evaluates sonde__is_deoptimizing. Invalidation becomes visible to a thread only during a call or
// poll, so `invalid_flag` is loaded only if a call or poll has occurred since the previous check.
static abstract_state *evaluate_validity_check(activation *self, abstract_state *state) {
  compilation_state *compilation = self->compilation;
  const abstract_value *true_value = constant_new(compilation->arena, compilation->bit_type, true);
  if (state->completion == COMPLETION_DEOPTIMIZED)
    return set_result(compilation, state, true_value);

  abstract_state *invalid = nullptr;
  if (!state->is_validated) {
    const abstract_value *flag = constant_new(compilation->arena, compilation->pointer_type,
                                              compilation->snapshot->unit.invalid_flag);
    LLVMValueRef address = emit_value(compilation, state, flag);
    LLVMBuilderRef builder = position_builder(compilation, state);
    LLVMValueRef load = LLVMBuildLoad2(builder, compilation->byte_type, address, "");
    LLVMSetVolatile(load, true);
    const abstract_value *is_valid =
        dynamic_value_new(compilation->arena, LLVMBuildIsNull(builder, load, ""));
    invalid =
        set_result(compilation, fork_state(compilation, state, is_valid, nullptr), true_value);
    mark_last_fork_likely(compilation, state);
    mark_deoptimized(compilation, invalid, 0);
    state->is_validated = true;
  }
  flush_excess_entries(compilation, state);
  set_deoptimization_point(self, state);
  set_result(compilation, state, constant_new(compilation->arena, compilation->bit_type, false));
  state->next = invalid;
  return state;
}

static abstract_state *evaluate_execute(activation *self, abstract_state *state,
                                        const decoded_instruction *call,
                                        const abstract_value **operands) {
  compilation_state *compilation = self->compilation;
  uint64_t address, function;
  if (!read_constant(compilation, operands[0], sizeof(sonde_node *), &address)) {
    return emit_call(compilation, state, call, operands);
  }
  const abstract_value *arguments[] = {
      constant_new(compilation->arena, compilation->pointer_type, address), operands[1]};
  const decoded_function *decoded = nullptr;
  if (read_field(compilation, arguments[0], offsetof(sonde_node, execute),
                 sizeof(sonde_execute_fn *), &function)) {
    decoded = find_inlinable_function(compilation, state, function,
                                      LLVMGetCalledFunctionType(call->original));
  }
  if (!decoded) return emit_call(compilation, state, call, operands);

  set_deoptimization_point(self, state);
  uint64_t parent = compilation->node;
  compilation->node = address;
  abstract_state *outcomes = evaluate_function(compilation, decoded, arguments, state);
  compilation->node = parent;
  return outcomes;
}

// Records the slots pointer and the inlined call ID of a frame. The first frame's slots pointer
// becomes the IN_SLOTS base pointer, from which all other slots have a constant offset.
static void evaluate_open_frame(compilation_state *self, const abstract_value *const *operands) {
  abstract_value *frame = (abstract_value *)operands[0];
  frame->slots = operands[1];
  frame->inlined_call = (uint32_t)operands[2]->range.low;
  if (self->has_slots) return;
  ((abstract_value *)get_base_pointer(frame->slots))->space = IN_SLOTS;
  self->has_slots = true;
}

static uint64_t find_inlined_call(const compilation_state *self, const abstract_state *state,
                                  const abstract_value *const *operands) {
  const abstract_value *frame = operands[0], *site = operands[1], *root = operands[2];
  if (state->completion == COMPLETION_DEOPTIMIZED || self->size > MAX_UNIT_SIZE) return 0;
  if (!frame->slots || site->kind != CONSTANT || root->kind != CONSTANT) return 0;
  for (size_t i = 0; i < self->snapshot->call_count; i++) {
    const sonde__inlined_call_entry *call = &self->snapshot->calls[i];
    if (call->caller_id == frame->inlined_call && call->site == site->range.low &&
        call->root == root->range.low) {
      return call->id;
    }
  }
  return 0;
}

// Stores the constant result of an intrinsic in `bits`. Returns false if the result is not
// constant.
static bool fold_intrinsic(const compilation_state *self, const abstract_state *state,
                           call_kind kind, const abstract_value *const *operands, uint64_t *bits) {
  switch (kind) {
  case CALL_IS_COMPILED: *bits = true; return true;
  case CALL_IS_FULL: *bits = self->size > MAX_UNIT_SIZE; return true;
  case CALL_MAY_BE_STALE:
    *bits = state->completion == COMPLETION_DEOPTIMIZED || !state->is_validated;
    return true;
  case CALL_MAY_WATCH: *bits = self->snapshot->unit.watched_events; return true;
  case CALL_RUNNING_CODE: *bits = self->snapshot->unit.code_use; return true;
  case CALL_INLINED_CALL: *bits = find_inlined_call(self, state, operands); return true;
  case CALL_NEXT: *bits = operands[0]->range.low + 1; return operands[0]->kind == CONSTANT;
  case CALL_CONSTANT_POINTER: return read_constant(self, operands[0], sizeof(void *), bits);
  case CALL_PROFILE:
    // In a deoptimized state the profile folds to 0, so that the node takes its generic path, which
    // is an out-of-line call.
    if (!read_field(self, operands[0], offsetof(sonde_node, profile), sizeof(uint16_t), bits)) {
      return false;
    }
    if (state->completion == COMPLETION_DEOPTIMIZED) *bits = 0;
    return true;
  default: return false;
  }
}

abstract_state *evaluate_intrinsic(activation *self, abstract_state *state,
                                   const decoded_instruction *call,
                                   const abstract_value **operands) {
  compilation_state *compilation = self->compilation;
  const abstract_value *result = compilation->void_value;
  uint64_t bits;
  switch (call->call) {
  case CALL_DEOPTIMIZE: return evaluate_deoptimize(compilation, state);
  case CALL_IS_LEAVING: return evaluate_validity_check(self, state);
  case CALL_EXECUTE: return evaluate_execute(self, state, call, operands);
  case CALL_OPEN_FRAME: evaluate_open_frame(compilation, operands); break;
  case CALL_DISCARD: discard_memory_entries(state, operands[0]); break;
  case CALL_SLOTS: result = operands[0]->slots; break;
  case CALL_THREAD_OF: result = compilation->thread; break;
  case CALL_STATE: result = compilation->language_state; break;
  default:
    result = fold_intrinsic(compilation, state, call->call, operands, &bits)
                 ? constant_new(compilation->arena, call->type, bits)
                 : nullptr;
    break;
  }
  return result ? set_result(compilation, state, result)
                : emit_call(compilation, state, call, operands);
}
