// Merges abstract states at control flow joins.
#include "compiler/worker/evaluator.h"

// Returns the type of a phi that merges `sample`. A double that was bitcast to a word gets a phi of
// type double, so that the value stays in a floating-point register.
static LLVMTypeRef get_phi_type(const abstract_value *sample) {
  bool is_float = sample->opcode == LLVMBitCast &&
                  LLVMGetTypeKind(sample->parts[0]->type) == LLVMDoubleTypeKind;
  return is_float ? sample->parts[0]->type : sample->type;
}

static abstract_value *add_phi(compilation_state *self, const abstract_state *state,
                               LLVMTypeRef type) {
  LLVMValueRef first = LLVMGetFirstInstruction(state->insert_block);
  LLVMBuilderRef builder = position_builder(self, state);
  if (first) LLVMPositionBuilderBefore(builder, first);
  abstract_value *phi = dynamic_value_new(self->arena, LLVMBuildPhi(builder, type, ""));
  phi->opcode = LLVMPHI;
  return phi;
}

const abstract_value *create_phi(compilation_state *self, const abstract_state *state,
                                 const abstract_value *sample) {
  if (sample->kind == PAIR) {
    const abstract_value *first = create_phi(self, state, sample->parts[0]);
    return pair_value_new(self->arena, sample->type, first,
                          create_phi(self, state, sample->parts[1]));
  }
  abstract_value *phi = add_phi(self, state, get_phi_type(sample));
  if (may_point_into_frames(sample)) phi->space = IN_UNKNOWN_SPACE;
  return emit_conversion(self, state, phi, sample->type);
}

void add_phi_input(compilation_state *self, const abstract_value *phi, const abstract_state *state,
                   const abstract_value *incoming) {
  if (phi->kind == PAIR) {
    add_phi_input(self, phi->parts[0], state, incoming->parts[0]);
    add_phi_input(self, phi->parts[1], state, incoming->parts[1]);
    return;
  }
  if (phi->opcode != LLVMPHI) phi = phi->parts[0];
  incoming = emit_conversion(
      self, state, refine_value_to_constant(self->arena, state->constraints, incoming), phi->type);
  LLVMValueRef emitted = emit_value(self, state, incoming);
  LLVMBasicBlockRef source = state->insert_block;
  LLVMAddIncoming(phi->emitted, &emitted, &source, 1);
}

typedef struct merge_state {
  compilation_state *compilation;
  abstract_state **predecessors;
  uint32_t count;
  abstract_state *merged;
} merge_state;

// Returns the value common to all elements of `incoming` (one per predecessor), or nullptr if they
// differ.
static const abstract_value *find_common_value(const merge_state *self,
                                               const abstract_value **incoming) {
  memory_arena *arena = self->compilation->arena;
  const abstract_value *refined =
      refine_value_to_constant(arena, self->predecessors[0]->constraints, incoming[0]);
  bool is_same = true, is_same_when_refined = true;
  for (uint32_t i = 1; i < self->count && (is_same || is_same_when_refined); i++) {
    is_same = is_same && is_same_value(incoming[0], incoming[i]);
    is_same_when_refined =
        is_same_when_refined &&
        is_same_value(refined, refine_value_to_constant(arena, self->predecessors[i]->constraints,
                                                        incoming[i]));
  }
  if (is_same_when_refined && refined->kind == CONSTANT) return refined;
  if (!is_same || incoming[0]->kind == PAIR) return nullptr;

  // An extension or truncation emitted in only one predecessor does not dominate the merged block.
  for (uint32_t i = 1; i < self->count; i++) {
    if (get_base_pointer(incoming[i]) != get_base_pointer(incoming[0])) return nullptr;
  }
  return incoming[0];
}

static const abstract_value *merge_values(const merge_state *self,
                                          const abstract_value **incoming) {
  compilation_state *compilation = self->compilation;
  if (incoming[0]->kind == PAIR) {
    const abstract_value *merged[2],
        **parts = ARENA_NEW_ARRAY(compilation->arena, const abstract_value *, self->count);
    for (uint32_t part_index = 0; part_index < 2; part_index++) {
      for (uint32_t i = 0; i < self->count; i++) parts[i] = incoming[i]->parts[part_index];
      merged[part_index] = merge_values(self, parts);
    }
    return pair_value_new(compilation->arena, incoming[0]->type, merged[0], merged[1]);
  }

  range bounds = get_range(self->predecessors[0]->constraints, incoming[0]);
  const abstract_value *sample = incoming[0];
  for (uint32_t i = 1; i < self->count; i++) {
    bounds = merge_ranges(bounds, get_range(self->predecessors[i]->constraints, incoming[i]));
    if (get_phi_type(incoming[i]) != incoming[i]->type || may_point_into_frames(incoming[i])) {
      sample = incoming[i];
    }
  }
  const abstract_value *merged = find_common_value(self, incoming);
  if (!merged) {
    merged = create_phi(compilation, self->merged, sample);
    for (uint32_t i = 0; i < self->count; i++) {
      add_phi_input(compilation, merged, self->predecessors[i], incoming[i]);
    }
    ((abstract_value *)merged)->range = bounds;
  }
  range current = get_range(self->merged->constraints, merged);
  if (current.low < bounds.low || current.high > bounds.high) {
    self->merged->constraints =
        add_constraint(compilation->arena, self->merged->constraints, merged, bounds);
  }
  return merged;
}

// Fills `incoming` with each predecessor's content at the location of `entry`. Returns false if the
// entry must be dropped: a predecessor lacks it, or it would require a phi in a deoptimized state.
static bool collect_entry_values(const merge_state *self, const memory_entry *entry,
                                 const abstract_value **incoming) {
  for (uint32_t i = 0; i < self->count; i++) {
    const memory_entry *found =
        find_memory_entry(self->predecessors[i], entry->base, entry->offset);
    if (!found || found->content->width != entry->content->width) return false;
    incoming[i] = found->content;
  }
  return self->merged->completion != COMPLETION_DEOPTIMIZED || find_common_value(self, incoming);
}

static void merge_memory_entries(const merge_state *self, const abstract_value **incoming) {
  compilation_state *compilation = self->compilation;
  abstract_state *merged = self->merged;
  uint32_t retained_count = 0;
  for (uint32_t i = 0; i < merged->entry_count; i++) {
    if (collect_entry_values(self, &merged->entries[i], incoming))
      merged->entries[retained_count++] = merged->entries[i];
  }
  merged->entry_count = retained_count;

  for (uint32_t i = 0; i < self->count; i++) {
    abstract_state *predecessor = self->predecessors[i];
    for (const memory_entry *entry = predecessor->entries;
         entry < predecessor->entries + predecessor->entry_count; entry++) {
      if (entry->is_dirty && !find_memory_entry(merged, entry->base, entry->offset)) {
        flush_slot(compilation, predecessor, entry);
      }
    }
  }

  for (memory_entry *entry = merged->entries; entry < merged->entries + retained_count; entry++) {
    entry->is_dirty = false;
    for (uint32_t i = 0; i < self->count; i++) {
      const memory_entry *found =
          find_memory_entry(self->predecessors[i], entry->base, entry->offset);
      entry->is_dirty |= found->is_dirty;
      incoming[i] =
          emit_conversion(compilation, self->predecessors[i], found->content, entry->content->type);
    }
    entry->content = merge_values(self, incoming);
  }
}

abstract_state *merge_states(compilation_state *self, abstract_state *states, uint32_t count) {
  if (!states->next) return states;
  merge_state merge = {.compilation = self, .merged = copy_state(self, states)};
  for (const abstract_state *state = states; state; state = state->next) merge.count++;
  merge.predecessors = ARENA_NEW_ARRAY(self->arena, abstract_state *, merge.count);
  const abstract_value **incoming =
      ARENA_NEW_ARRAY(self->arena, const abstract_value *, merge.count);

  abstract_state *merged = merge.merged;
  merged->insert_block = append_block(self);
  for (uint32_t i = 0; states; i++, states = states->next) {
    merge.predecessors[i] = states;
    merged->constraints = find_common_constraints(merged->constraints, states->constraints);
    merged->is_validated &= states->is_validated;
  }

  merge_memory_entries(&merge, incoming);
  merged->values = ARENA_NEW_ARRAY(self->arena, const abstract_value *, count);
  for (uint32_t index = 0; index < count; index++) {
    for (uint32_t i = 0; i < merge.count; i++) incoming[i] = merge.predecessors[i]->values[index];
    merged->values[index] = merge_values(&merge, incoming);
  }
  if (merged->completion == COMPLETION_DEOPTIMIZED) {
    for (uint32_t i = 0; i < merge.count; i++) incoming[i] = merge.predecessors[i]->cause;
    merged->cause = merge_values(&merge, incoming);
  }

  for (uint32_t i = 0; i < merge.count; i++) {
    if (merge.predecessors[i]->deopt_point != merged->deopt_point) merged->deopt_point = nullptr;
    LLVMBuildBr(position_builder(self, merge.predecessors[i]), merged->insert_block);
  }
  return merged;
}
