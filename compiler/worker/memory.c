// Evaluation of loads and stores.
//
// A load from a snapshot region is a constant. For the slots, the C stack and the thread struct,
// each state has *memory entries* with the last loaded or stored values, so a variable's type is
// checked once. A store to tracked memory only marks an entry dirty. It is emitted when other code
// could observe it, and eliminated if the memory's lifetime ends first. Inlined calls therefore do
// not materialize a frame.
//
// All other memory is the heap. Node code accesses tracked memory only through pointers derived
// from its base pointers or through its struct types, so heap accesses do not invalidate entries.
#include "compiler/worker/evaluator.h"
#include <sonde/frame.h>
#include <string.h>

constexpr uint32_t MAX_MEMORY_ENTRIES = 96;
// The maximum number of dirty slot entries at a deoptimization point, whose exit must store each of
// them.
constexpr uint32_t MAX_DIRTY_SLOT_ENTRIES = 12;

bool read_constant(const compilation_state *self, const abstract_value *address, size_t size,
                   uint64_t *bits) {
  if (address->kind != CONSTANT) return false;
  const region *regions = self->snapshot->regions.items;
  size_t low = 0, high = self->snapshot->regions.count;
  while (low < high) { // find the first region that starts after `address`
    size_t middle = (low + high) / 2;
    if (regions[middle].address <= address->range.low) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low == 0) return false;
  const region *found = &regions[low - 1];
  uint64_t offset = address->range.low - found->address;
  if (offset >= found->size || size > found->size - offset) return false;
  *bits = 0;
  memcpy(bits, found->bytes + offset, size);
  return true;
}

static bool is_tracked_pointer(const abstract_value *pointer) {
  return get_base_pointer(pointer)->space >= IN_SLOTS;
}

bool may_point_into_frames(const abstract_value *pointer) {
  return get_base_pointer(pointer)->space >= IN_UNKNOWN_SPACE;
}

// Returns the size of `type` in bytes, or 0 if a memory entry cannot hold that type.
static int64_t get_scalar_size(const compilation_state *self, LLVMTypeRef type) {
  LLVMTypeKind kind = LLVMGetTypeKind(type);
  bool is_scalar = kind == LLVMIntegerTypeKind || kind == LLVMPointerTypeKind ||
                   kind == LLVMDoubleTypeKind || kind == LLVMFloatTypeKind;
  uint64_t width = is_scalar ? LLVMSizeOfTypeInBits(self->modules->layout, type) : 0;
  return width <= 64 && width % 8 == 0 ? (int64_t)width / 8 : 0;
}

memory_entry *find_memory_entry(const abstract_state *state, const abstract_value *base,
                                int64_t offset) {
  for (uint32_t i = state->entry_count; i-- > 0;) {
    if (state->entries[i].offset == offset && state->entries[i].base == base)
      return &state->entries[i];
  }
  return nullptr;
}

// Returns whether the `size` bytes at `address` either match one entry exactly or overlap no entry.
static bool can_track_access(const abstract_state *state, const abstract_value *address,
                             int64_t size) {
  for (uint32_t i = 0; i < state->entry_count; i++) {
    const memory_entry *entry = &state->entries[i];
    int64_t distance = entry->offset - address->offset, entry_size = entry->content->width / 8;
    if (entry->base == get_base_pointer(address) && distance < size && -distance < entry_size) {
      return distance == 0 && entry_size == size;
    }
  }
  return size > 0;
}

static memory_entry *add_memory_entry(compilation_state *self, abstract_state *state,
                                      const abstract_value *address) {
  if (state->entry_count == state->entry_capacity) {
    state->entry_capacity = 2 * state->entry_count + 4;
    memory_entry *grown = ARENA_NEW_ARRAY(self->arena, memory_entry, state->entry_capacity);
    if (state->entry_count > 0) memcpy(grown, state->entries, state->entry_count * sizeof *grown);
    state->entries = grown;
  }
  memory_entry *entry = &state->entries[state->entry_count++];
  *entry = (memory_entry){.base = get_base_pointer(address), .offset = address->offset};
  return entry;
}

static LLVMValueRef emit_entry_address(compilation_state *self, const abstract_state *state,
                                       const memory_entry *entry) {
  return emit_value(self, state, offset_pointer_new(self->arena, entry->base, entry->offset));
}

static void copy_access_metadata(const compilation_state *self, LLVMValueRef emitted,
                                 const memory_entry *entry) {
  LLVMSetAlignment(emitted, LLVMGetAlignment(entry->access));
  LLVMSetMetadata(emitted, self->tbaa_kind, LLVMGetMetadata(entry->access, self->tbaa_kind));
}

const abstract_value *reload_memory_entry(compilation_state *self, const abstract_state *state,
                                          const memory_entry *entry) {
  LLVMValueRef address = emit_entry_address(self, state, entry);
  LLVMValueRef load =
      LLVMBuildLoad2(position_builder(self, state), entry->content->type, address, "");
  copy_access_metadata(self, load, entry);
  return dynamic_value_new(self->arena, load);
}

static void flush_memory_entry(compilation_state *self, abstract_state *state,
                               memory_entry *entry) {
  if (!entry->is_dirty) return;
  LLVMValueRef content = emit_value(
      self, state, refine_value_to_constant(self->arena, state->constraints, entry->content));
  LLVMValueRef address = emit_entry_address(self, state, entry);
  copy_access_metadata(self, LLVMBuildStore(position_builder(self, state), content, address),
                       entry);
  entry->is_dirty = false;
  state->deopt_point = nullptr;
}

void flush_memory_entries(compilation_state *self, abstract_state *state) {
  for (uint32_t i = 0; i < state->entry_count; i++)
    flush_memory_entry(self, state, &state->entries[i]);
}

// Flushes a slot's payload and type tag together. Otherwise the garbage collector could read a
// numeric payload with a pointer's type tag.
void flush_slot(compilation_state *self, abstract_state *state, const memory_entry *slot_entry) {
  int64_t slot = slot_entry->offset & -(int64_t)sizeof(sonde_slot);
  for (uint32_t i = 0; i < state->entry_count; i++) {
    memory_entry *entry = &state->entries[i];
    if (entry->base == slot_entry->base && (entry->offset & -(int64_t)sizeof(sonde_slot)) == slot) {
      flush_memory_entry(self, state, entry);
    }
  }
}

void flush_excess_entries(compilation_state *self, abstract_state *state) {
  if (state->entry_count > MAX_MEMORY_ENTRIES) {
    flush_memory_entries(self, state);
    state->entries += state->entry_count - MAX_MEMORY_ENTRIES / 2;
    state->entry_count = state->entry_capacity = MAX_MEMORY_ENTRIES / 2;
  }
  uint32_t dirty_count = 0;
  for (uint32_t i = 0; i < state->entry_count; i++) {
    dirty_count += state->entries[i].is_dirty && state->entries[i].base->space == IN_SLOTS;
  }
  if (state->deopt_point || dirty_count <= MAX_DIRTY_SLOT_ENTRIES) return;
  for (uint32_t i = 0; i < state->entry_count; i++) {
    if (state->entries[i].base->space == IN_SLOTS)
      flush_memory_entry(self, state, &state->entries[i]);
  }
}

void invalidate_memory_entries(compilation_state *self, abstract_state *state) {
  flush_memory_entries(self, state);
  state->entry_count = 0;
}

void discard_memory_entries(abstract_state *state, const abstract_value *first) {
  uint32_t retained_count = 0;
  for (uint32_t i = 0; i < state->entry_count; i++) {
    const memory_entry *entry = &state->entries[i];
    if (entry->base != get_base_pointer(first) || entry->offset < first->offset)
      state->entries[retained_count++] = *entry;
  }
  state->entry_count = retained_count;
}

static bool is_plain_access(const decoded_instruction *access) {
  return LLVMGetOrdering(access->original) == LLVMAtomicOrderingNotAtomic &&
         !LLVMGetVolatile(access->original);
}

// Converts `access` to a volatile access if it is a relaxed atomic access. LLVM treats even a
// relaxed atomic access as aliasing all memory; a volatile access produces the same machine code
// without that restriction.
static void convert_relaxed_to_volatile(const compilation_state *self, LLVMValueRef access) {
  if (LLVMGetOrdering(access) != LLVMAtomicOrderingMonotonic) return;
  LLVMSetOrdering(access, LLVMAtomicOrderingNotAtomic);
  LLVMSetVolatile(access, true);
  if (LLVMIsAStoreInst(access)) LLVMSetMetadata(access, self->tbaa_kind, self->atomic_tag);
}

// Returns whether an untracked access may alias a memory entry. Atomic fields of the thread struct
// never have entries.
static bool may_alias_entries(const decoded_instruction *access, const abstract_value *address) {
  if (get_base_pointer(address)->space == IN_THREAD && !is_plain_access(access)) return false;
  if (address->kind == CONSTANT || get_base_pointer(address)->space == IN_FRESH_OBJECT)
    return false;
  return may_point_into_frames(address) || access->may_access_frames;
}

const abstract_value *evaluate_load(compilation_state *self, abstract_state *state,
                                    const decoded_instruction *load,
                                    const abstract_value *address) {
  int64_t size = is_plain_access(load) ? get_scalar_size(self, load->type) : 0;
  uint64_t bits;
  if (size > 0 && read_constant(self, address, (size_t)size, &bits)) {
    return constant_new(self->arena, load->type, bits);
  }

  bool has_entry =
      is_tracked_pointer(address) && size > 0 && can_track_access(state, address, size);
  const memory_entry *existing =
      has_entry ? find_memory_entry(state, get_base_pointer(address), address->offset) : nullptr;
  if (existing) {
    const abstract_value *content =
        refine_value_to_constant(self->arena, state->constraints, existing->content);
    return emit_conversion(self, state, content, load->type);
  }
  if (!has_entry && may_alias_entries(load, address)) flush_memory_entries(self, state);

  LLVMValueRef emitted = emit_instruction_copy(self, state, load, &address);
  convert_relaxed_to_volatile(self, emitted);
  const abstract_value *result = wrap_emitted_value(self, state, emitted);
  if (has_entry) {
    memory_entry *entry = add_memory_entry(self, state, address);
    entry->content = result;
    entry->access = load->original;
  }
  return result;
}

void evaluate_store(compilation_state *self, abstract_state *state,
                    const decoded_instruction *store, const abstract_value *const *operands) {
  const abstract_value *content = operands[0], *address = operands[1],
                       *base = get_base_pointer(address);
  int64_t size = is_plain_access(store) ? get_scalar_size(self, content->type) : 0;
  if (is_tracked_pointer(address) && size > 0 && can_track_access(state, address, size)) {
    memory_entry *existing = find_memory_entry(state, base, address->offset);
    if (existing &&
        is_same_value(refine_value_to_constant(self->arena, state->constraints, existing->content),
                      content))
      return;
    if (!existing) existing = add_memory_entry(self, state, address);
    existing->content = content;
    existing->access = store->original;
    existing->is_dirty = true;
    return;
  }

  if (may_alias_entries(store, address)) invalidate_memory_entries(self, state);
  convert_relaxed_to_volatile(self, emit_instruction_copy(self, state, store, operands));
  if (base->space != IN_FRESH_OBJECT || base->allocation_point != state->deopt_point)
    state->deopt_point = nullptr;
}
