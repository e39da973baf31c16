#include "core/individual_blocks.h"
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

typedef struct sl_block_header {
  struct sl_block_header *prev, *next;
  sl_block_info info;
} sl_block_header;

static_assert(sizeof(sl_block_header) % SL_GRANULE_SIZE == SL_INDIVIDUAL_BLOCK_OFFSET,
              "a header that is aligned to a granule must be followed by an individual block");

// A host's allocator may return memory that is aligned to only 8 bytes. The header is then preceded
// by this many bytes.
constexpr size_t PADDING_SIZE = 8;
constexpr size_t SIZE_MASK = ((size_t)1 << 60) - 1; // the bits of `sl_block_info.size`
constexpr size_t MAX_BLOCK_SIZE = SIZE_MASK / 2;

static sl_block_header *get_header(void *block) {
  return (sl_block_header *)block - 1;
}

static char *get_allocation(sl_block_header *header) {
  return (char *)header - (header->info.is_padded ? PADDING_SIZE : 0);
}

static size_t get_allocation_size(const sl_heap *self, size_t size) {
  return sizeof(sl_block_header) + size + (sl_has_host_allocator(&self->host) ? PADDING_SIZE : 0);
}

static bool needs_padding(const char *allocation) {
  return (uintptr_t)allocation % SL_GRANULE_SIZE != 0;
}

// Writes the header into `allocation`, and returns the block.
static void *link_block(sl_heap *self, char *allocation, sl_block_info info) {
  info.is_padded = needs_padding(allocation);
  sl_block_header *header = (sl_block_header *)(allocation + (info.is_padded ? PADDING_SIZE : 0));
  *header = (sl_block_header){.next = self->individual_blocks, .info = info};
  if (header->next) header->next->prev = header;
  self->individual_blocks = header;
  return header + 1;
}

static void unlink_block(sl_heap *self, const sl_block_header *header) {
  *(header->prev ? &header->prev->next : &self->individual_blocks) = header->next;
  if (header->next) header->next->prev = header->prev;
}

void sl_heap_request_emergency_collection(sl_heap *self) {
  self->threshold = 0;
  sonde_request_collection(self->thread);
}

// Serves a request for `size` bytes that the host's allocator has rejected. Returns nullptr on
// failure.
[[gnu::cold]] static char *allocate_fallback(sl_heap *self, size_t size) {
  if (self->is_shrinking) return nullptr;
  sl_heap_request_emergency_collection(self);
  if (!sl_record_rejection(&self->host, size)) return nullptr;
  char *allocation = malloc(size);
  if (!allocation) self->host.external_size -= size;
  return allocation;
}

void *sl_allocate_individual_block(sl_heap *self, size_t size, int type_code) {
  if (size > MAX_BLOCK_SIZE) return nullptr;
  size = get_allocation_size(self, size);
  if (!sonde_reserve_memory(self->thread, size)) return nullptr;
  char *allocation = sl_reallocate_host_block(&self->host, nullptr, (size_t)type_code, size);
  bool is_fallback = !allocation;
  if (is_fallback) allocation = allocate_fallback(self, size);
  if (!allocation) {
    sonde_release_memory(self->thread, size);
    return nullptr;
  }
  sl_heap_add_size(self, size);
  return link_block(self, allocation,
                    (sl_block_info){.is_fallback = is_fallback, .size = size & SIZE_MASK});
}

static void free_allocation(sl_heap *self, sl_block_header *header) {
  if (header->info.is_fallback) {
    free(get_allocation(header));
  } else {
    sl_free_host_block(&self->host, get_allocation(header), header->info.size);
  }
}

// Resizes the allocation of the unlinked `header` to `info->size` bytes, and updates
// `info->is_fallback`. Returns the new allocation, or nullptr on failure.
static char *resize_allocation(sl_heap *self, sl_block_header *header, sl_block_info *info) {
  sl_block_info old = header->info;
  char *old_allocation = get_allocation(header);
  char *allocation =
      old.is_fallback ? sl_reallocate_host_block(&self->host, nullptr, 0, info->size)
                      : sl_reallocate_host_block(&self->host, old_allocation, old.size, info->size);
  info->is_fallback = !allocation;
  if (allocation && !old.is_fallback) return allocation;
  if (!allocation) allocation = allocate_fallback(self, info->size);
  if (!allocation) return nullptr;
  memcpy(allocation, old_allocation, MIN((size_t)old.size, (size_t)info->size));
  free_allocation(self, header);
  if (old.is_fallback) self->host.external_size -= old.size;
  return allocation;
}

void *sl_resize_individual_block(sl_heap *self, void *block, size_t size) {
  if (size > MAX_BLOCK_SIZE) return nullptr;
  sl_block_header *header = get_header(block);
  sl_block_info old = header->info, info = old;
  size_t old_offset = old.is_padded ? PADDING_SIZE : 0;
  info.size = get_allocation_size(self, size) & SIZE_MASK;
  if (!sonde_reserve_memory(self->thread, info.size)) return nullptr;
  unlink_block(self, header);
  char *allocation = resize_allocation(self, header, &info);
  sonde_release_memory(self->thread, allocation ? old.size : info.size);
  if (!allocation) {
    link_block(self, get_allocation(header), old);
    return nullptr;
  }
  size_t offset = needs_padding(allocation) ? PADDING_SIZE : 0;
  if (offset != old_offset) {
    memmove(allocation + offset, allocation + old_offset,
            MIN(old.size - old_offset, sizeof *header + size));
  }
  self->size -= old.size;
  sl_heap_add_size(self, info.size);
  return link_block(self, allocation, info);
}

static void delete_block(sl_heap *self, sl_block_header *header) {
  unlink_block(self, header);
  sonde_release_memory(self->thread, header->info.size);
  free_allocation(self, header);
}

void sl_free_individual_block(sl_heap *self, void *block) {
  sl_block_header *header = get_header(block);
  self->size -= header->info.size;
  if (header->info.is_fallback) self->host.external_size -= header->info.size;
  delete_block(self, header);
}

void *sl_heap_resize_pinned_block(sl_heap *self, void *block, size_t size) {
  if (block) return sl_resize_individual_block(self, block, size);
  block = sl_allocate_individual_block(self, size, 0);
  if (block) get_header(block)->info.is_pinned = true;
  return block;
}

void sl_heap_free_pinned_block(sl_heap *self, void *block) {
  if (block) sl_free_individual_block(self, block);
}

void sl_clear_individual_marks(const sl_heap *self) {
  for (sl_block_header *header = self->individual_blocks; header; header = header->next) {
    header->info.is_marked = false;
  }
}

void sl_sweep_individual_blocks(sl_heap *self) {
  size_t live_size = 0;
  for (sl_block_header *header = self->individual_blocks, *next; header; header = next) {
    next = header->next;
    if (!header->info.is_marked && !header->info.is_pinned) {
      delete_block(self, header);
      continue;
    }
    header->info.is_marked = false;
    live_size += header->info.size;
    if (SONDE_UNLIKELY(header->info.is_fallback)) self->host.external_size += header->info.size;
  }
  self->size += live_size;
}

void sl_destroy_individual_blocks(sl_heap *self) {
  for (sl_block_header *header = self->individual_blocks, *next; header; header = next) {
    next = header->next;
    free_allocation(self, header);
  }
}
