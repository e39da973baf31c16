// Jump threading. If a state's constants determine a block's branch, the block is duplicated for
// that state before the other states merge. This eliminates `if (index >= 0)` after `return -1`,
// and preserves the constraints of each state.
#include "compiler/worker/evaluator.h"

// The maximum number of instructions duplicated per state: MAX_THREADING_COST if duplication folds
// a branch, and MAX_FORWARDING_COST if it only defers a merge.
constexpr int MAX_THREADING_COST = 3;
constexpr int MAX_FORWARDING_COST = 1;

// Returns whether evaluating `current` yields exactly the input state, without forking or
// terminating it.
static bool has_single_outcome(const decoded_instruction *current,
                               const abstract_value *const *operands) {
  if (current->opcode == LLVMSelect)
    return !current->is_completion || operands[0]->kind == CONSTANT;
  return current->opcode != LLVMCall ||
         (current->call != CALL_DEOPTIMIZE && current->call != CALL_PURE &&
          current->call != CALL_NO_VISIBLE_EFFECTS);
}

// Returns the number of instructions that may be duplicated to reach `last`, or -1 if threading is
// unprofitable.
static int get_duplication_budget(const abstract_state *state, const decoded_instruction *last,
                                  const abstract_value *const *operands) {
  switch (last->opcode) {
  case LLVMBr:
  case LLVMSwitch:
    if (last->operand_count == 0) return MAX_FORWARDING_COST;
    return operands[0]->kind == CONSTANT ? MAX_THREADING_COST : -1;
  case LLVMRet: return MAX_FORWARDING_COST;
  case LLVMCall:
    return last->call == CALL_DEOPTIMIZE && state->deopt_point ? MAX_THREADING_COST : -1;
  default: return -1;
  }
}

// Evaluates the current block for `state` alone. If that exceeds the duplication budget, erases the
// emitted instructions and returns false with `state` unchanged.
static bool try_thread_jump(activation *self, const abstract_state *state) {
  compilation_state *compilation = self->compilation;
  const decoded_block *block = self->position.block;
  LLVMValueRef last_instruction = LLVMGetLastInstruction(state->insert_block);
  uint32_t size = compilation->size, index = block->phi_count;
  abstract_state *trial = copy_state(compilation, state);
  load_registers(self, trial);

  int budget = MAX_FORWARDING_COST;
  for (; index < block->instruction_count && (int)(compilation->size - size) <= MAX_THREADING_COST;
       index++) {
    const decoded_instruction *current = &block->instructions[index];
    const abstract_value *buffer[OPERAND_BUFFER_SIZE],
        **operands = read_operands(self, trial, current, buffer);
    if (LLVMIsATerminatorInst(current->original) || !has_single_outcome(current, operands)) {
      budget = get_duplication_budget(trial, current, operands);
      break;
    }
    self->registers[current->result] =
        current->opcode == LLVMCall ? evaluate_call(self, trial, current, operands)->values[0]
                                    : evaluate_instruction(compilation, trial, current, operands);
  }
  if ((int)(compilation->size - size) <= budget) {
    evaluate_block(self, trial, index);
    return true;
  }
  while (LLVMGetLastInstruction(state->insert_block) != last_instruction) {
    LLVMInstructionEraseFromParent(LLVMGetLastInstruction(state->insert_block));
  }
  compilation->size = size;
  return false;
}

abstract_state *thread_jumps(activation *self, abstract_state *states) {
  const decoded_block *block = self->position.block;
  if (!states->next || block->starts_with_call || is_residual_loop_header(block)) return states;
  abstract_state *remaining = nullptr;
  for (abstract_state *state = states, *next; state; state = next) {
    next = state->next;
    self->compilation->step_count += block->instruction_count;
    if (try_thread_jump(self, state)) continue;
    state->next = remaining;
    remaining = state;
  }
  return remaining;
}
