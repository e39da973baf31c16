#include "core/host_memory.h"
#include <stdlib.h>
#include <sys/param.h>

// Placeholder sizes are multiples of this, so that a few bytes of growth need no allocation.
constexpr size_t PLACEHOLDER_GRANULARITY = 1024;

// The header of a placeholder block. The rest of the block is never accessed.
typedef struct sl_placeholder {
  struct sl_placeholder *next;
  size_t size;
} sl_placeholder;

void *sl_reallocate_host_block(sl_host_memory *self, void *block, size_t old_size, size_t size) {
  const sl_c_state *c = self->c;
  size_t released_size = block ? old_size : 0;
  void *result;
  if (c->allocator) {
    result = c->allocator(c->allocator_data, block, old_size, size);
  } else {
    result = block ? realloc(block, size) : malloc(size);
  }
  if (!result) return nullptr;
  self->allocated_size += size - released_size;
  self->peak_size = MAX(self->peak_size, self->allocated_size);
  return result;
}

void sl_free_host_block(sl_host_memory *self, void *block, size_t size) {
  const sl_c_state *c = self->c;
  self->allocated_size -= size;
  if (c->allocator) {
    (void)c->allocator(c->allocator_data, block, size, 0);
  } else {
    free(block);
  }
}

static size_t get_unreported_size(const sl_host_memory *self) {
  return self->external_size - MIN(self->external_size, self->placeholder_size);
}

// Reports at least `size` more bytes to the allocator. Returns false if it rejects them.
static bool add_placeholder(sl_host_memory *self, size_t size) {
  if (size == 0) return true;
  size = roundup(size, PLACEHOLDER_GRANULARITY);
  sl_placeholder *placeholder = sl_reallocate_host_block(self, nullptr, 0, size);
  if (!placeholder) return false;
  *placeholder = (sl_placeholder){self->placeholders, size};
  self->placeholders = placeholder;
  self->placeholder_size += size;
  return true;
}

static void remove_placeholder(sl_host_memory *self) {
  sl_placeholder *placeholder = self->placeholders;
  self->placeholders = placeholder->next;
  self->placeholder_size -= placeholder->size;
  sl_free_host_block(self, placeholder, placeholder->size);
}

bool sl_record_rejection(sl_host_memory *self, size_t size) {
  if (!sl_has_host_allocator(self)) return false;
  self->needs_collection = self->has_reached_limit = true;
  if (get_unreported_size(self) + size > self->peak_size) return false;
  self->rejected_size = MAX(self->rejected_size, size);
  self->external_size += size;
  return true;
}

bool sl_report_external_size(sl_host_memory *self, size_t size, bool is_required) {
  size_t surplus = self->placeholder_size - MIN(self->placeholder_size, self->external_size);
  if (sl_has_host_allocator(self) && size > surplus && !add_placeholder(self, size - surplus)) {
    if (sl_record_rejection(self, size)) return true;
    if (!is_required) return false;
    self->rejected_size = MAX(self->rejected_size, size);
  }
  self->external_size += size;
  return true;
}

// Returns whether the allocator grants a request for `size` bytes.
static bool probe_allocator(sl_host_memory *self, size_t size) {
  void *block = sl_reallocate_host_block(self, nullptr, 0, size);
  if (block) sl_free_host_block(self, block, size);
  return block != nullptr;
}

void sl_retry_rejected_requests(sl_host_memory *self) {
  while (self->placeholder_size >= self->external_size + PLACEHOLDER_GRANULARITY) {
    remove_placeholder(self);
  }
  if (!sl_has_host_allocator(self)) {
    sl_clear_rejected_requests(self);
    return;
  }
  // Memory that is unreported since an earlier memory error does not cause another one.
  size_t unreported_size = get_unreported_size(self);
  size_t growth = unreported_size - MIN(unreported_size, self->accepted_unreported_size);
  if (self->rejected_size && !probe_allocator(self, MAX(self->rejected_size, growth))) return;
  if (!add_placeholder(self, unreported_size) && growth < unreported_size)
    (void)add_placeholder(self, growth);
  sl_clear_rejected_requests(self);
}

void sl_clear_rejected_requests(sl_host_memory *self) {
  self->rejected_size = 0;
  self->accepted_unreported_size = get_unreported_size(self);
}

void sl_host_memory_destroy(sl_host_memory *self) {
  while (self->placeholders) remove_placeholder(self);
}
