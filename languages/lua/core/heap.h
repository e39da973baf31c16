// The object allocator. See core/collector.h for the garbage collector.
//
// A block is either paged or individual, and its address tells which.
//
// A paged block is in a page of one size class. Pages have no sweep phase: after a collection the
// allocator bumps a pointer through the free runs between marked blocks, so reclaiming a dead
// object has no cost. Pages are grouped in aligned chunks. The first page of a chunk is a bitmap
// with one mark bit per granule. Bitmaps at the start of each page would all map to the same few
// CPU cache sets.
//
// An individual block is one allocation of core/host_memory.h, and has a header. Large blocks are
// individual, and so are all blocks while the heap is too small to justify a region of pages.
//
// The usage counted toward the context's memory budget is the live size at the last collection,
// plus the free space of each page that the allocator has started to use since then.
#ifndef SL_HEAP_H
#define SL_HEAP_H

#include "core/host_memory.h"

static constexpr size_t SL_GRANULE_SIZE = 16;
static constexpr size_t SL_MAX_SMALL_SIZE = 2560; // largest paged block in bytes
// The number of size classes that are spaced SL_GRANULE_SIZE apart. Larger classes are spaced
// further apart.
static constexpr size_t SL_FINE_CLASSES = 16;
static constexpr size_t SL_CLASS_COUNT = 30;
static constexpr size_t SL_PAGE_SIZE = 16UL * 1024;
static constexpr size_t SL_CHUNK_SIZE = 1024UL * 1024;
// The address of an individual block modulo SL_GRANULE_SIZE. That of a paged block is 0.
static constexpr size_t SL_INDIVIDUAL_BLOCK_OFFSET = 8;

// The word that precedes an individual block.
typedef struct sl_block_info {
  uint64_t is_marked : 1;
  uint64_t is_pinned : 1;   // see sl_heap_resize_pinned_block
  uint64_t is_fallback : 1; // see core/host_memory.h
  uint64_t is_padded : 1;   // the allocation starts 8 bytes before the block's header
  uint64_t size : 60;       // bytes of the allocation, including the header
} sl_block_info;

typedef struct sl_size_class {
  char *cursor, *end; // bounds of the free run from which blocks are allocated
  struct sl_page *pages;
  struct sl_page *unsearched; // the suffix of `pages` not yet searched for free runs
} sl_size_class;

typedef struct sl_heap {
  sl_size_class classes[SL_CLASS_COUNT];
  struct sl_page *empty_pages;
  struct sl_region *regions;       // newest first
  char *unused_start, *unused_end; // the pages of the newest region that were never used
  struct sl_block_header *individual_blocks;
  sl_host_memory host;

  sonde_thread *thread;
  size_t page_count;   // number of pages owned by size classes
  size_t reserved;     // bytes of the context's budget reserved for paged blocks
  size_t size;         // bytes live at the last collection, plus bytes allocated since
  size_t threshold;    // the `size` at which a collection is requested
  bool is_marking;     // a collection has started and has not freed the unmarked blocks
  bool is_shrinking;   // allocations only replace larger blocks, so they need no fallback
  bool allows_regions; // a region may be requested from the host's allocator
} sl_heap;

// Each function returns uninitialized memory aligned to 8 bytes, or nullptr on allocation failure.
// `size` must be positive. They differ only in the type code that the host's allocator receives.
// The frequent types have their own functions, so that the fast path has no additional argument.
SONDE_ALLOCATOR void *sl_heap_allocate(sl_heap *self, size_t size);
SONDE_ALLOCATOR void *sl_heap_allocate_table(sl_heap *self, size_t size);
SONDE_ALLOCATOR void *sl_heap_allocate_function(sl_heap *self, size_t size);
SONDE_ALLOCATOR void *sl_heap_allocate_object(sl_heap *self, size_t size, int type_code);

// Reallocates `block` from `old_size` to `size` bytes. On allocation failure, returns nullptr and
// leaves `block` unchanged.
void *sl_heap_resize(sl_heap *self, void *block, size_t old_size, size_t size);

// Declares `block` unreferenced. A large block is freed immediately; a small block is reclaimed by
// the next collection.
void sl_heap_discard(sl_heap *self, void *block, size_t size);

// A pinned block holds an internal array of the state. It needs no marking, and lives until
// sl_heap_free_pinned_block or sl_heap_destroy. sl_heap_resize_pinned_block allocates one if
// `block` is nullptr; on allocation failure it returns nullptr and leaves `block` unchanged.
void *sl_heap_resize_pinned_block(sl_heap *self, void *block, size_t size);
void sl_heap_free_pinned_block(sl_heap *self, void *block);

// sl_heap_add_external_size and sl_heap_remove_external_size account `size` bytes of off-heap
// memory that heap objects own. That memory counts toward the collection threshold, and is reported
// to the host's allocator.
void sl_heap_add_external_size(sl_heap *self, size_t size);

SONDE_INLINE void sl_heap_remove_external_size(sl_heap *self, size_t size) {
  self->size -= size;
  self->host.external_size -= size;
}

// Like sl_heap_add_external_size, but also reserves `size` bytes of the context's memory budget,
// which the collector releases. Returns false if the budget or the host's limit would be exceeded.
[[nodiscard]] bool sl_heap_reserve_external_size(sl_heap *self, size_t size);

// Returns `self->size` minus the unallocated bytes of the current free runs.
size_t sl_heap_get_used_size(const sl_heap *self);

// Requests a collection because memory has run out, even if the collector is stopped.
void sl_heap_request_emergency_collection(sl_heap *self);

// A collection calls sl_heap_clear_marks, marks the live blocks, and calls
// sl_heap_free_unmarked_blocks with the off-heap bytes that those blocks own.
void sl_heap_clear_marks(sl_heap *self);
void sl_heap_free_unmarked_blocks(sl_heap *self, size_t external_size);

void sl_heap_destroy(sl_heap *self);

SONDE_INLINE bool sl_is_individual_block(const void *block) {
  return ((uintptr_t)block & SL_INDIVIDUAL_BLOCK_OFFSET) != 0;
}

// Returns the bitmap word for the first granule of the paged `block`, and stores the mask of its
// mark bit in `*bit`.
SONDE_INLINE uint64_t *sl_get_mark_word(const void *block, uint64_t *bit) {
  size_t offset = (uintptr_t)block % SL_CHUNK_SIZE, granule = offset / SL_GRANULE_SIZE;
  *bit = UINT64_C(1) << (granule % 64);
  return (uint64_t *)((char *)block - offset) + granule / 64;
}

SONDE_INLINE bool sl_is_paged_block_marked(const void *block) {
  uint64_t bit;
  return (*sl_get_mark_word(block, &bit) & bit) != 0;
}

SONDE_INLINE bool sl_is_marked(const void *block) {
  if (sl_is_individual_block(block)) return ((const sl_block_info *)block - 1)->is_marked;
  return sl_is_paged_block_marked(block);
}

// Marks `block`. Returns false, and writes nothing, if it was already marked.
SONDE_INLINE bool sl_mark_block(void *block) {
  if (sl_is_marked(block)) return false;
  if (sl_is_individual_block(block)) {
    ((sl_block_info *)block - 1)->is_marked = true;
  } else {
    uint64_t bit, *word = sl_get_mark_word(block, &bit);
    *word |= bit;
  }
  return true;
}

#endif
