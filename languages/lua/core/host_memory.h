// The heap's source of memory: the host's lua_Alloc, or malloc if the state has none.
//
// A host that limits memory rejects allocations, and relies on Lua to collect garbage and retry. An
// allocation site cannot collect, because its operands may be unrooted. A rejected request is
// therefore served by malloc, as a fallback allocation, and is retried after the next collection.
// If the host rejects it again, the collector raises the memory error.
//
// Fallback allocations, ASTs and coroutine stacks are external: they do not come from the host's
// allocator. They are reported to it by allocating placeholder blocks of the same total size.
//
// An allocation fails immediately if unreported memory would exceed the most that the host has
// granted. A state therefore uses at most twice the host's limit, and garbage causes an immediate
// failure only if more than half of that limit is requested between two collection points.
#ifndef SL_HOST_MEMORY_H
#define SL_HOST_MEMORY_H

#include "core/c_state.h"

typedef struct sl_host_memory {
  const sl_c_state *c;                 // holds the allocator, which lua_setallocf may replace
  struct sl_placeholder *placeholders; // newest first
  size_t allocated_size;               // bytes held from the allocator, including placeholders
  size_t peak_size;                    // maximum of `allocated_size`
  size_t placeholder_size;             // bytes of `placeholders`
  size_t external_size;                // bytes of external memory
  size_t accepted_unreported_size;     // unreported bytes when `rejected_size` was last cleared
  size_t rejected_size;                // the largest rejected request that awaits a retry, or 0
  bool needs_collection;               // memory has run out since the last collection
  bool has_reached_limit;              // the allocator has rejected a required allocation
} sl_host_memory;

SONDE_INLINE bool sl_has_host_allocator(const sl_host_memory *self) {
  return self->c->allocator != nullptr;
}

// Allocates or resizes a block, without a fallback. As for lua_Alloc, `old_size` is a type code if
// `block` is nullptr. On failure, returns nullptr and leaves `block` unchanged.
void *sl_reallocate_host_block(sl_host_memory *self, void *block, size_t old_size, size_t size);
void sl_free_host_block(sl_host_memory *self, void *block, size_t size);

// Records that the allocator rejected a request for `size` bytes. Returns whether those bytes may
// be allocated externally; if so, they are added to `external_size`.
[[nodiscard]] bool sl_record_rejection(sl_host_memory *self, size_t size);

// Adds `size` to `external_size`, and reports it to the allocator. If that rejects it, the memory
// may remain unreported up to the limit described above. Beyond that limit, this function returns
// false and has no effect on `external_size`, unless `is_required`.
bool sl_report_external_size(sl_host_memory *self, size_t size, bool is_required);

// Call after a collection. Adjusts the placeholders to `external_size`, and retries the rejected
// requests. On success, `rejected_size` is 0.
void sl_retry_rejected_requests(sl_host_memory *self);

// Clears `rejected_size`, after a retry has succeeded or its failure has been raised.
void sl_clear_rejected_requests(sl_host_memory *self);

void sl_host_memory_destroy(sl_host_memory *self);

#endif
