// Evaluates calls. Callees defined in node files are inlined, and other calls are emitted.
#include "compiler/worker/evaluator.h"

constexpr uint32_t MAX_ACTIVATION_DEPTH = 300;

const decoded_function *find_inlinable_function(const compilation_state *self,
                                                const abstract_state *state, uint64_t address,
                                                LLVMTypeRef type) {
  if (state->completion == COMPLETION_DEOPTIMIZED || self->depth > MAX_ACTIVATION_DEPTH ||
      self->size > MAX_UNIT_SIZE + MAX_UNIT_SIZE / 4) {
    return nullptr;
  }
  const decoded_function *function = modules_get_function(self->modules, address);
  return function && function->type == type ? function : nullptr;
}

static bool has_frame_argument(const decoded_instruction *call,
                               const abstract_value *const *operands) {
  for (uint32_t i = 0; i < call->operand_count; i++) {
    if (may_point_into_frames(operands[i])) return true;
  }
  return false;
}

// Lets LLVM preserve heap loads across `call` and eliminate dead stores. The attributes do not
// permit deleting the call, because a program may allocate only to trigger a garbage collection.
static void mark_writes_inaccessible(const compilation_state *self, LLVMValueRef call) {
  add_call_attribute(self, call, "memory", MEMORY_READ_ANY | MEMORY_WRITE_INACCESSIBLE);
  add_call_attribute(self, call, "willreturn", 0);
}

static void apply_call_effects(compilation_state *self, abstract_state *state,
                               const decoded_instruction *call,
                               const abstract_value *const *operands) {
  switch (call->call) {
  case CALL_PURE:
  case CALL_NO_VISIBLE_EFFECTS:
  case CALL_ALLOCATOR:
    if (has_frame_argument(call, operands)) flush_memory_entries(self, state);
    break;
  case CALL_MEMORY:
    invalidate_memory_entries(self, state);
    state->deopt_point = nullptr;
    break;
  default:
    invalidate_memory_entries(self, state);
    state->deopt_point = nullptr;
    state->is_validated = false;
    self->call_count += state->completion == COMPLETION_NORMAL;
    break;
  }
}

abstract_state *emit_call(compilation_state *self, abstract_state *state,
                          const decoded_instruction *call, const abstract_value **operands) {
  apply_call_effects(self, state, call, operands);
  if (call->is_by_name) fence_float_arguments(self, state, call, operands);
  LLVMValueRef emitted = emit_instruction_copy(self, state, call, operands);
  add_call_attribute(self, emitted, "nounwind", 0);
  if (state->completion == COMPLETION_DEOPTIMIZED) add_call_attribute(self, emitted, "cold", 0);

  if (self->depth == 1 && LLVMGetTailCallKind(call->original) == LLVMTailCallKindMustTail) {
    LLVMSetTailCallKind(emitted, LLVMTailCallKindMustTail);
    LLVMBuildRet(position_builder(self, state), emitted);
    return nullptr;
  }
  bool has_no_visible_effects = call->call == CALL_NO_VISIBLE_EFFECTS;
  if (has_no_visible_effects || call->call == CALL_ALLOCATOR)
    mark_writes_inaccessible(self, emitted);
  if (call->call == CALL_ALLOCATOR) {
    abstract_value *object = dynamic_value_new(self->arena, emitted);
    object->space = IN_FRESH_OBJECT;
    object->allocation_point = state->deopt_point;
    return set_result(self, state, object);
  }
  if (LLVMGetTypeKind(call->type) == LLVMVoidTypeKind)
    return set_result(self, state, self->void_value);
  const abstract_value *result = wrap_emitted_value(self, state, emitted);
  if (has_no_visible_effects || call->call == CALL_PURE) return set_result(self, state, result);
  return split_state_by_completion(self, state, result);
}

abstract_state *evaluate_call(activation *self, abstract_state *state,
                              const decoded_instruction *call, const abstract_value **operands) {
  compilation_state *compilation = self->compilation;
  switch (call->call) {
  case CALL_LIFETIME_END:
    discard_memory_entries(state, operands[0]);
    return set_result(compilation, state, compilation->void_value);
  case CALL_HINT: return set_result(compilation, state, compilation->void_value);
  case CALL_MEMORY:
  case CALL_ALLOCATOR: return emit_call(compilation, state, call, operands);
  case CALL_PURE:
  case CALL_NO_VISIBLE_EFFECTS:
  case CALL_ORDINARY: break;
  default: return evaluate_intrinsic(self, state, call, operands);
  }

  const abstract_value *callee = call->is_by_name ? nullptr : operands[call->operand_count - 1];
  const decoded_function *function = nullptr;
  if (callee && callee->kind == CONSTANT) {
    LLVMTypeRef type = LLVMGetCalledFunctionType(call->original);
    function = find_inlinable_function(compilation, state, callee->range.low, type);
  }
  return function ? evaluate_function(compilation, function, operands, state)
                  : emit_call(compilation, state, call, operands);
}
