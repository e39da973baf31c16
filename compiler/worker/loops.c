// Evaluation of residual (not unrolled) loops.
//
// The body is first evaluated from a header state with no memory entries. A small guest loop
// without calls is then peeled: the header of a second copy holds the variables in phis, and
// assumes the type tags that the first copy produced. An iteration that ends with different tags
// branches back to the first copy. Because the first copy dominates the second, LLVM also
// eliminates loop-invariant loads and checks from the second.
#include "compiler/worker/evaluator.h"
#include <string.h>

constexpr uint32_t MAX_PEELED_BODY_SIZE = 1500; // size of the loop body, in emitted instructions

static bool is_constant_type_tag(const memory_entry *self) {
  return self->content->kind == CONSTANT && self->content->width == 8;
}

static void jump_to_header(activation *self, const abstract_state *header_state,
                           abstract_state *state) {
  compilation_state *compilation = self->compilation;
  for (uint32_t i = 0; i < self->position.block->phi_count; i++) {
    add_phi_input(compilation, header_state->values[i], state, state->values[i]);
  }
  LLVMBuildBr(position_builder(compilation, state), header_state->insert_block);
}

// Returns whether `state` has every constant type tag that `header_state` assumes.
static bool has_same_type_tags(compilation_state *self, const abstract_state *header_state,
                               const abstract_state *state) {
  for (const memory_entry *entry = header_state->entries;
       entry < header_state->entries + header_state->entry_count; entry++) {
    if (!is_constant_type_tag(entry)) continue;
    const memory_entry *found = find_memory_entry(state, entry->base, entry->offset);
    if (!found ||
        !is_same_value(refine_value_to_constant(self->arena, state->constraints, found->content),
                       entry->content)) {
      return false;
    }
  }
  return true;
}

static void add_memory_phi_inputs(compilation_state *self, const abstract_state *header_state,
                                  const abstract_state *state) {
  for (const memory_entry *entry = header_state->entries;
       entry < header_state->entries + header_state->entry_count; entry++) {
    if (is_constant_type_tag(entry)) continue;
    const memory_entry *found = find_memory_entry(state, entry->base, entry->offset);
    bool is_usable = found && found->content->width == entry->content->width;
    add_phi_input(self, entry->content, state,
                  is_usable ? found->content : reload_memory_entry(self, state, entry));
  }
}

// Emits the header of one copy of the loop, records the copy in `active`, and returns the state
// that enters the body. `peeled_state` is nullptr for the first copy, and the first copy's header
// state for the second copy.
static abstract_state *begin_loop_copy(activation *self, active_loop *active, abstract_state *state,
                                       abstract_state *peeled_state) {
  compilation_state *compilation = self->compilation;
  const decoded_block *header = self->position.block;
  if (!header->loop->is_pure) {
    flush_memory_entries(compilation, state);
    if (!peeled_state) state->entry_count = 0;
    state->deopt_point = nullptr;
    state->is_validated &= header->loop->is_guest;
  }

  abstract_state *header_state = copy_state(compilation, state);
  header_state->insert_block = append_block(compilation);
  header_state->values =
      arena_copy(compilation->arena, state->values, header->live_count * sizeof(abstract_value *));
  for (uint32_t i = 0; i < header->phi_count; i++) {
    header_state->values[i] = create_phi(compilation, header_state, state->values[i]);
  }
  if (peeled_state) {
    for (memory_entry *entry = header_state->entries;
         entry < header_state->entries + header_state->entry_count; entry++) {
      entry->content =
          refine_value_to_constant(compilation->arena, state->constraints, entry->content);
      if (!is_constant_type_tag(entry))
        entry->content = create_phi(compilation, header_state, entry->content);
    }
    add_memory_phi_inputs(compilation, header_state, state);
  }
  jump_to_header(self, header_state, state);

  compilation->guest_loop_count += header->loop->is_guest;
  *active = (active_loop){.position = self->position,
                          .header_state = header_state,
                          .peeled_state = peeled_state,
                          .size = compilation->size,
                          .call_count = compilation->call_count,
                          .guest_loop_count = compilation->guest_loop_count};
  return copy_state(compilation, header_state);
}

static bool should_peel_loop(const activation *self, const active_loop *active) {
  const compilation_state *compilation = self->compilation;
  return self->position.block->loop->is_guest && !active->peeled_state &&
         compilation->size - active->size <= MAX_PEELED_BODY_SIZE &&
         compilation->call_count == active->call_count &&
         compilation->guest_loop_count == active->guest_loop_count;
}

static void emit_back_edge(activation *self, const active_loop *active, abstract_state *state) {
  compilation_state *compilation = self->compilation;
  const abstract_state *header_state = active->header_state;
  if (!self->position.block->loop->is_pure) flush_memory_entries(compilation, state);
  if ((header_state->is_validated && !state->is_validated) ||
      (header_state->deopt_point && !state->deopt_point)) {
    raise_bailout(compilation->bailout_target, "a loop in %s has an unexpected side effect",
                  self->function->name);
  }
  if (active->peeled_state && has_same_type_tags(compilation, header_state, state)) {
    add_memory_phi_inputs(compilation, header_state, state);
  } else if (active->peeled_state) {
    header_state = active->peeled_state;
  }
  jump_to_header(self, header_state, state);
}

abstract_state *enter_loop(activation *self, abstract_state *state) {
  uint32_t level = self->position.block->loop->depth - 1;
  active_loop *active = &self->loops[level];
  position previous = self->position;
  previous.iterations[level]--;
  // A state that deoptimized inside the loop body gets a separate, deoptimized copy of the loop.
  bool is_back_edge = active->header_state &&
                      memcmp(&active->position, &previous, sizeof previous) == 0 &&
                      (active->header_state->completion == COMPLETION_DEOPTIMIZED) ==
                          (state->completion == COMPLETION_DEOPTIMIZED);
  if (!is_back_edge) return begin_loop_copy(self, active, state, nullptr);
  if (should_peel_loop(self, active))
    return begin_loop_copy(self, active, state, active->header_state);
  emit_back_edge(self, active, state);
  return nullptr;
}
