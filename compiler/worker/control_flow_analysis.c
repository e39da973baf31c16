// Computes the block order, loop nesting and register liveness of a decoded function.
#include "compiler/worker/decoded_function.h"
#include <string.h>

typedef struct flow_analysis {
  memory_arena *arena; // owns the decoded function
  memory_arena scratch;
  decoded_function *function;
  decoded_block **ordered; // in reverse postorder, starting at `first_index`
  uint32_t first_index;
} flow_analysis;

static size_t get_block_index(const flow_analysis *self, const decoded_block *block) {
  return (size_t)(block - self->function->blocks);
}

static void number_blocks(flow_analysis *self, decoded_block *current) {
  if (current->order) return;
  current->order = UINT32_MAX; // marks the block as being visited
  for (uint32_t i = current->successor_count; i-- > 0;) number_blocks(self, current->successors[i]);
  current->order = self->first_index--;
  self->ordered[self->first_index] = current;
}

// Loop detection

// Sets `is_inside` for each block that reaches a back edge to `header` without passing through
// `header`. Returns whether any block does.
static bool find_loop_body(const flow_analysis *self, const decoded_block *header,
                           bool *is_inside) {
  bool has_back_edge = false, has_changed = true;
  while (has_changed) {
    has_changed = false;
    for (uint32_t i = self->function->block_count; i-- > self->first_index;) {
      const decoded_block *current = self->ordered[i];
      for (uint32_t j = 0;
           j < current->successor_count && !is_inside[get_block_index(self, current)]; j++) {
        const decoded_block *next = current->successors[j];
        if (next == header ? current->order >= header->order
                           : is_inside[get_block_index(self, next)]) {
          has_back_edge = has_changed = is_inside[get_block_index(self, current)] = true;
        }
      }
    }
  }
  return has_back_edge;
}

static bool is_effect_free(const decoded_instruction *self) {
  switch (self->opcode) {
  case LLVMLoad: return !self->may_access_frames;
  case LLVMCall: return self->call == CALL_HINT || self->call == CALL_IS_COMPILED;
  case LLVMStore:
  case LLVMFence:
  case LLVMAtomicRMW:
  case LLVMAtomicCmpXchg: return false;
  default: return true;
  }
}

// Records the loop, if any, that starts at `header`. Outer loops are detected first, so the final
// value of each block's `loop` is its innermost loop. Returns false if the loop is irreducible or
// its depth exceeds MAX_LOOP_DEPTH.
static bool find_loop(flow_analysis *self, const decoded_block *header) {
  bool *is_inside = ARENA_NEW_ARRAY(&self->scratch, bool, self->function->block_count);
  if (!find_loop_body(self, header, is_inside)) return true;
  if (is_inside[0]) return false; // irreducible: the body has a second entry

  decoded_loop *found = ARENA_NEW(self->arena, decoded_loop);
  *found = (decoded_loop){.header = header, .outer = header->loop, .is_pure = true};
  found->depth = found->outer ? found->outer->depth + 1 : 1;
  for (uint32_t i = 0; i < self->function->block_count; i++) {
    if (!is_inside[i]) continue;
    decoded_block *member = &self->function->blocks[i];
    member->loop = found;
    for (uint32_t j = 0; j < member->instruction_count; j++) {
      found->is_pure &= is_effect_free(&member->instructions[j]);
    }
  }
  return found->depth <= MAX_LOOP_DEPTH;
}

static void classify_loops(const flow_analysis *self) {
  for (uint32_t i = self->first_index; i < self->function->block_count; i++) {
    const decoded_block *current = self->ordered[i];
    decoded_loop *enclosing = (decoded_loop *)current->loop;
    if (!enclosing) continue;
    if (enclosing->outer) ((decoded_loop *)enclosing->outer)->is_guest = false;
    for (uint32_t j = 0; j < current->instruction_count; j++) {
      enclosing->is_unrolled |= current->instructions[j].call == CALL_NEXT;
      enclosing->is_guest |= current->instructions[j].call == CALL_IS_LEAVING;
    }
  }
}

// Liveness analysis

static void mark_operand_live(bool *is_live, const decoded_operand *used) {
  if (!used->constant) is_live[used->index] = true;
}

// Computes in `is_live` the live-in registers of `current`, excluding its phis, from the `live_in`
// sets of all blocks.
static void compute_live_in_set(const flow_analysis *self, const decoded_block *current,
                                const bool *live_in, bool *is_live) {
  uint32_t count = self->function->register_count;
  memset(is_live, 0, count);
  for (uint32_t i = 0; i < current->successor_count; i++) {
    const decoded_block *next = current->successors[i];
    for (uint32_t j = 0; j < count; j++)
      is_live[j] |= live_in[get_block_index(self, next) * count + j];
    for (const decoded_instruction *phi = next->instructions;
         phi < next->instructions + next->phi_count; phi++) {
      for (uint32_t j = 0; j < phi->operand_count; j++) {
        if (phi->sources[j] == current) mark_operand_live(is_live, &phi->operands[j]);
      }
    }
  }
  for (uint32_t i = current->instruction_count; i-- > 0;) {
    const decoded_instruction *decoded = &current->instructions[i];
    is_live[decoded->result] = false;
    for (uint32_t j = 0; i >= current->phi_count && j < decoded->operand_count; j++) {
      mark_operand_live(is_live, &decoded->operands[j]);
    }
  }
}

static void store_live_registers(const flow_analysis *self, decoded_block *target,
                                 const bool *is_live) {
  uint32_t count = target->phi_count;
  for (uint32_t i = 0; i < self->function->register_count; i++) count += is_live[i];
  target->live = ARENA_NEW_ARRAY(self->arena, uint32_t, count);
  for (uint32_t i = 0; i < target->phi_count; i++) {
    target->live[target->live_count++] = target->instructions[i].result;
  }
  for (uint32_t i = 0; i < self->function->register_count; i++) {
    if (is_live[i]) target->live[target->live_count++] = i;
  }
}

static void compute_liveness(flow_analysis *self) {
  size_t count = self->function->register_count, block_count = self->function->block_count;
  bool *live_in = ARENA_NEW_ARRAY(&self->scratch, bool, count *block_count);
  bool *is_live = ARENA_NEW_ARRAY(&self->scratch, bool, count);
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (size_t i = block_count; i-- > self->first_index;) {
      bool *previous = &live_in[get_block_index(self, self->ordered[i]) * count];
      compute_live_in_set(self, self->ordered[i], live_in, is_live);
      has_changed |= memcmp(previous, is_live, count) != 0;
      memcpy(previous, is_live, count);
    }
  }
  for (size_t i = 0; i < block_count; i++) {
    store_live_registers(self, &self->function->blocks[i], &live_in[i * count]);
  }
}

bool analyze_control_flow(memory_arena *arena, decoded_function *function) {
  flow_analysis self = {.arena = arena, .function = function, .first_index = function->block_count};
  arena_init(&self.scratch);
  self.ordered = ARENA_NEW_ARRAY(&self.scratch, decoded_block *, function->block_count);
  number_blocks(&self, &function->blocks[0]);

  bool is_supported = true;
  for (uint32_t i = self.first_index; is_supported && i < function->block_count; i++) {
    is_supported = find_loop(&self, self.ordered[i]);
  }
  if (is_supported) {
    classify_loops(&self);
    compute_liveness(&self);
  }
  arena_destroy(&self.scratch);
  return is_supported;
}
