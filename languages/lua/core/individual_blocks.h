// The heap's individual blocks; see core/heap.h. Only core/heap.c uses these functions.
#ifndef SL_INDIVIDUAL_BLOCKS_H
#define SL_INDIVIDUAL_BLOCKS_H

#include "core/heap.h"

// Both functions return nullptr on allocation failure. sl_resize_individual_block then leaves
// `block` unchanged.
void *sl_allocate_individual_block(sl_heap *self, size_t size, int type_code);
void *sl_resize_individual_block(sl_heap *self, void *block, size_t size);

void sl_free_individual_block(sl_heap *self, void *block);
void sl_clear_individual_marks(const sl_heap *self);

// Frees the unmarked blocks and clears the marks of the others. Adds the sizes of the remaining
// blocks to `self->size`, and those of the fallback allocations to `self->host.external_size`.
void sl_sweep_individual_blocks(sl_heap *self);

void sl_destroy_individual_blocks(sl_heap *self);

// Adds `size` to `self->size`, and requests a collection if that reaches the threshold.
SONDE_INLINE void sl_heap_add_size(sl_heap *self, size_t size) {
  self->size += size;
  if (self->size >= self->threshold) sonde_request_collection(self->thread);
}

#endif
