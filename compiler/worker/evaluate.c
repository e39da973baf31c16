// Propagates abstract states through the blocks of a decoded function.
//
// States are queued at merge points, which are evaluated in position order, so all predecessors of
// a block are processed before the block. Deoptimized states are ordered last, because any later
// position can branch to a deoptimization point.
#include "compiler/worker/evaluator.h"
#include <inttypes.h>
#include <string.h>

constexpr uint64_t MAX_STEPS = 20'000'000;
constexpr uint32_t MAX_UNROLLED_ITERATIONS = 10000;

typedef struct merge_point {
  struct merge_point *next;
  position position;
  uint32_t sort_key[2 * MAX_LOOP_DEPTH + 3];
  abstract_state *states;
} merge_point;

// Computes `sort_key`, the evaluation order of a merge point. Relative to the blocks outside a
// loop, all blocks of the loop sort at the position of the loop header.
static void compute_sort_key(merge_point *self, completion_class completion) {
  const decoded_block *block = self->position.block;
  self->sort_key[0] = completion == COMPLETION_DEOPTIMIZED;
  for (const decoded_loop *enclosing = block->loop; enclosing; enclosing = enclosing->outer) {
    self->sort_key[2 * enclosing->depth - 1] = enclosing->header->order;
    self->sort_key[2 * enclosing->depth] = self->position.iterations[enclosing->depth - 1];
  }
  self->sort_key[block->loop ? 2 * block->loop->depth + 1 : 1] = block->order;
  self->sort_key[2 * MAX_LOOP_DEPTH + 2] = completion;
}

static int compare_merge_points(const merge_point *a, const merge_point *b) {
  for (size_t i = 0; i < sizeof a->sort_key / sizeof a->sort_key[0]; i++) {
    if (a->sort_key[i] != b->sort_key[i]) return a->sort_key[i] < b->sort_key[i] ? -1 : 1;
  }
  return 0;
}

void enqueue_state(activation *self, position target, abstract_state *state) {
  // Merge the completion classes before a call or a residual loop. Otherwise the child node or loop
  // would be emitted once per class.
  if (state->completion != COMPLETION_DEOPTIMIZED &&
      (target.block->starts_with_call || is_residual_loop_header(target.block))) {
    state->completion = COMPLETION_NORMAL;
  }
  merge_point point = {.position = target};
  compute_sort_key(&point, state->completion);
  merge_point **link = &self->merge_points;
  while (*link && compare_merge_points(*link, &point) < 0) link = &(*link)->next;
  if (!*link || compare_merge_points(*link, &point) != 0) {
    point.next = *link;
    *link = arena_copy(self->compilation->arena, &point, sizeof point);
  }
  state->next = (*link)->states;
  (*link)->states = state;
}

// Completion classes

static completion_class classify_completion(const abstract_state *state,
                                            const abstract_value *result) {
  if (state->completion == COMPLETION_DEOPTIMIZED) return COMPLETION_DEOPTIMIZED;
  range type = get_range(state->constraints, result->kind == PAIR ? result->parts[1] : result);
  uint64_t kind = type.low >> 8;
  return kind == type.high >> 8 && kind < COMPLETION_OTHER ? (completion_class)kind
                                                           : COMPLETION_OTHER;
}

abstract_state *set_result(compilation_state *self, abstract_state *state,
                           const abstract_value *result) {
  state->values = arena_copy(self->arena, &result, sizeof(abstract_value *));
  state->next = nullptr;
  return state;
}

abstract_state *split_state_by_completion(compilation_state *self, abstract_state *state,
                                          const abstract_value *result) {
  set_result(self, state, result);
  if (state->completion == COMPLETION_DEOPTIMIZED || result->type != self->guest_value_type)
    return state;
  const abstract_value *type = result->parts[1];
  range bounds = get_range(state->constraints, type);
  if (bounds.low <= UINT8_MAX && bounds.high > UINT8_MAX) {
    const abstract_value *limit = constant_new(self->arena, self->word_type, UINT8_MAX);
    abstract_value *is_normal = dynamic_value_new(
        self->arena, LLVMBuildICmp(position_builder(self, state), LLVMIntULE, type->emitted,
                                   emit_value(self, state, limit), ""));
    is_normal->opcode = LLVMICmp;
    is_normal->predicate = LLVMIntULE;
    is_normal->parts[0] = type;
    is_normal->parts[1] = limit;
    state->next = fork_state(self, state, is_normal, nullptr);
    state->next->completion = classify_completion(state->next, result);
    mark_last_fork_likely(self, state);
  }
  state->completion = classify_completion(state, result);
  return state;
}

// Control transfer

static const abstract_value *read_operand(const activation *self, const abstract_state *state,
                                          const decoded_operand *operand) {
  if (operand->constant) return operand->constant;
  return refine_value_to_constant(self->compilation->arena, state->constraints,
                                  self->registers[operand->index]);
}

const abstract_value **read_operands(const activation *self, const abstract_state *state,
                                     const decoded_instruction *current,
                                     const abstract_value **buffer) {
  const abstract_value **operands = buffer;
  // Initialize the operands that callers read even if the instruction has none.
  buffer[0] = buffer[1] = buffer[2] = self->compilation->void_value;
  if (current->operand_count > OPERAND_BUFFER_SIZE) {
    operands =
        ARENA_NEW_ARRAY(self->compilation->arena, const abstract_value *, current->operand_count);
  }
  for (uint32_t i = 0; i < current->operand_count; i++) {
    operands[i] = read_operand(self, state, &current->operands[i]);
  }
  return operands;
}

static bool is_in_loop(const decoded_block *block, const decoded_loop *loop) {
  const struct decoded_loop *enclosing = block->loop;
  while (enclosing && enclosing != loop) enclosing = enclosing->outer;
  return enclosing != nullptr;
}

static position get_target_position(const activation *self, const decoded_block *target) {
  position next = {.block = target};
  for (const decoded_loop *enclosing = target->loop; enclosing; enclosing = enclosing->outer) {
    if (!is_in_loop(self->position.block, enclosing)) continue;
    uint32_t iteration =
        self->position.iterations[enclosing->depth - 1] + (enclosing->header == target);
    if (iteration > MAX_UNROLLED_ITERATIONS) {
      raise_bailout(self->compilation->bailout_target,
                    "the count of a SONDE_EACH in %s is not a constant of at most %u",
                    self->function->name, MAX_UNROLLED_ITERATIONS);
    }
    next.iterations[enclosing->depth - 1] = iteration;
  }
  return next;
}

static void jump_to_successor(activation *self, abstract_state *state, uint32_t successor) {
  const decoded_block *source = self->position.block, *target = source->successors[successor];
  state->values =
      ARENA_NEW_ARRAY(self->compilation->arena, const abstract_value *, target->live_count);
  for (uint32_t i = 0; i < target->phi_count; i++) {
    const decoded_instruction *phi = &target->instructions[i];
    uint32_t source_index = 0;
    while (phi->sources[source_index] != source) source_index++;
    state->values[i] = read_operand(self, state, &phi->operands[source_index]);
    if (phi->is_completion) state->completion = classify_completion(state, state->values[i]);
  }
  for (uint32_t i = target->phi_count; i < target->live_count; i++) {
    state->values[i] = self->registers[target->live[i]];
  }
  enqueue_state(self, get_target_position(self, target), state);
}

static void evaluate_branch(activation *self, abstract_state *state,
                            const decoded_instruction *instruction,
                            const abstract_value *const *operands) {
  if (instruction->operand_count == 0) {
    jump_to_successor(self, state, 0);
  } else if (operands[0]->kind == CONSTANT) {
    jump_to_successor(self, state, !operands[0]->range.low);
  } else {
    abstract_state *false_state =
        fork_state(self->compilation, state, operands[0], instruction->original);
    jump_to_successor(self, state, 0);
    jump_to_successor(self, false_state, 1);
  }
}

// Evaluates a switch instruction. Successor 0 is the default case. Operand 0 is the selector, and
// operand `i` is the case value for successor `i`.
static void evaluate_switch(activation *self, abstract_state *state,
                            const decoded_instruction *instruction,
                            const abstract_value *const *operands) {
  compilation_state *compilation = self->compilation;
  const abstract_value *selector = operands[0];
  range bounds = get_range(state->constraints, selector);
  LLVMValueRef emitted = nullptr;
  if (selector->kind != CONSTANT) {
    LLVMBasicBlockRef default_block = append_block(compilation);
    emitted =
        LLVMBuildSwitch(position_builder(compilation, state), selector->emitted, default_block, 0);
    state->insert_block = default_block;
  }
  for (uint32_t i = 1; i < instruction->operand_count; i++) {
    range case_range = operands[i]->range;
    if (case_range.low < bounds.low || case_range.high > bounds.high) continue;
    if (!emitted) {
      jump_to_successor(self, state, i);
      return;
    }
    abstract_state *taken = copy_state(compilation, state);
    taken->insert_block = append_block(compilation);
    taken->constraints =
        add_constraint(compilation->arena, state->constraints, selector, case_range);
    LLVMAddCase(emitted, emit_value(compilation, state, operands[i]), taken->insert_block);
    jump_to_successor(self, taken, i);
  }
  jump_to_successor(self, state, 0);
}

static void evaluate_return(activation *self, abstract_state *state, const abstract_value *result) {
  if (state->deopt_point && state->deopt_point->owner == self) state->deopt_point = nullptr;
  const decoded_block *first = &self->function->blocks[0];
  for (uint32_t i = 0; i < first->instruction_count; i++) {
    const decoded_instruction *local = &first->instructions[i];
    if (local->opcode == LLVMAlloca) discard_memory_entries(state, self->registers[local->result]);
  }
  abstract_state *outcomes = split_state_by_completion(self->compilation, state, result);
  (outcomes->next ? outcomes->next : outcomes)->next = self->returns;
  self->returns = outcomes;
}

// Instruction evaluation

// Converts a select between different completion classes to a branch, and returns both states.
// Returns nullptr if no branch is required.
static abstract_state *split_completion_select(compilation_state *self, abstract_state *state,
                                               const abstract_value *const *operands) {
  if (operands[0]->kind == CONSTANT) return nullptr;
  if (classify_completion(state, operands[1]) == classify_completion(state, operands[2]))
    return nullptr;
  abstract_state *false_state =
      set_result(self, fork_state(self, state, operands[0], nullptr), operands[2]);
  set_result(self, state, operands[1])->next = false_state;
  state->completion = classify_completion(state, operands[1]);
  false_state->completion = classify_completion(false_state, operands[2]);
  return state;
}

static const abstract_value *evaluate_alloca(compilation_state *self,
                                             const decoded_instruction *instruction,
                                             const abstract_value *const *operands) {
  abstract_state prologue = {.insert_block = self->prologue};
  abstract_value *memory =
      dynamic_value_new(self->arena, emit_instruction_copy(self, &prologue, instruction, operands));
  memory->space = IN_C_STACK;
  memory->range.low = 1;
  return memory;
}

const abstract_value *evaluate_instruction(compilation_state *self, abstract_state *state,
                                           const decoded_instruction *instruction,
                                           const abstract_value *const *operands) {
  switch (instruction->opcode) {
  case LLVMAlloca: return evaluate_alloca(self, instruction, operands);
  case LLVMLoad: return evaluate_load(self, state, instruction, operands[0]);
  case LLVMStore: evaluate_store(self, state, instruction, operands); return nullptr;
  case LLVMFence:
  case LLVMAtomicRMW:
  case LLVMAtomicCmpXchg:
    invalidate_memory_entries(self, state);
    state->deopt_point = nullptr;
    return wrap_emitted_value(self, state,
                              emit_instruction_copy(self, state, instruction, operands));
  default: return evaluate_operation(self, state, instruction, operands);
  }
}

// Resumes evaluation after instruction `index` for each state in `outcomes`, whose `values[0]` is
// that instruction's result.
static void evaluate_remaining_instructions(activation *self, abstract_state *outcomes,
                                            uint32_t index) {
  while (outcomes) {
    abstract_state *state = outcomes;
    outcomes = state->next;
    self->registers[self->position.block->instructions[index].result] = state->values[0];
    evaluate_block(self, state, index + 1);
  }
}

void evaluate_block(activation *self, abstract_state *state, uint32_t index) {
  compilation_state *compilation = self->compilation;
  const decoded_block *block = self->position.block;
  for (; index < block->instruction_count; index++) {
    const decoded_instruction *current = &block->instructions[index];
    const abstract_value *buffer[OPERAND_BUFFER_SIZE],
        **operands = read_operands(self, state, current, buffer);
    abstract_state *outcomes = nullptr;
    switch (current->opcode) {
    case LLVMBr: evaluate_branch(self, state, current, operands); return;
    case LLVMSwitch: evaluate_switch(self, state, current, operands); return;
    case LLVMUnreachable: LLVMBuildUnreachable(position_builder(compilation, state)); return;
    case LLVMRet: evaluate_return(self, state, operands[0]); return;
    case LLVMCall:
      evaluate_remaining_instructions(self, evaluate_call(self, state, current, operands), index);
      return;
    case LLVMSelect:
      if (current->is_completion) outcomes = split_completion_select(compilation, state, operands);
      break;
    default: break;
    }
    if (outcomes) {
      evaluate_remaining_instructions(self, outcomes, index);
      return;
    }
    self->registers[current->result] = evaluate_instruction(compilation, state, current, operands);
  }
  jump_to_successor(self, state, 0);
}

void load_registers(activation *self, const abstract_state *state) {
  const decoded_block *block = self->position.block;
  for (uint32_t i = 0; i < block->live_count; i++)
    self->registers[block->live[i]] = state->values[i];
}

static void evaluate_merge_point(activation *self, const merge_point *point) {
  compilation_state *compilation = self->compilation;
  const decoded_block *block = point->position.block;
  compilation->step_count += block->instruction_count + 1;
  if (compilation->step_count > MAX_STEPS)
    raise_bailout(compilation->bailout_target,
                  "the tree is too large: evaluation exceeds %" PRIu64 " steps", MAX_STEPS);

  self->position = point->position;
  abstract_state *merged = thread_jumps(self, point->states);
  if (merged) merged = merge_states(compilation, merged, block->live_count);
  if (merged && is_residual_loop_header(block)) merged = enter_loop(self, merged);
  if (!merged) return;
  load_registers(self, merged);
  evaluate_block(self, merged, block->phi_count);
}

abstract_state *evaluate_function(compilation_state *compilation, const decoded_function *function,
                                  const abstract_value **arguments, abstract_state *entry) {
  activation self = {.compilation = compilation, .function = function};
  self.registers =
      ARENA_NEW_ARRAY(compilation->arena, const abstract_value *, function->register_count);
  const decoded_block *first = &function->blocks[0];
  entry->values = ARENA_NEW_ARRAY(compilation->arena, const abstract_value *, first->live_count);
  for (uint32_t i = 0; i < first->live_count; i++) entry->values[i] = arguments[first->live[i]];
  enqueue_state(&self, (position){.block = first}, entry);

  compilation->depth++;
  while (self.merge_points) {
    const merge_point *next = self.merge_points;
    self.merge_points = next->next;
    evaluate_merge_point(&self, next);
  }
  compilation->depth--;
  return self.returns;
}
