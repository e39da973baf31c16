#include "compiler/worker/arena.h"
#include <stdlib.h>
#include <string.h>

constexpr int CHUNK_SIZE = 64 * 1024;

void arena_init(memory_arena *self) {
  obstack_specify_allocation(self, CHUNK_SIZE, 0, malloc, free);
}

void arena_destroy(memory_arena *self) {
  obstack_free(self, nullptr);
}

static void *allocate_uninitialized_block(memory_arena *self, size_t size) {
  return obstack_alloc(self, (int)size); // NOLINT(*.NullPointerArithm): in glibc's alignment macro
}

void *arena_allocate(memory_arena *self, size_t size) {
  return memset(allocate_uninitialized_block(self, size), 0, size);
}

void *arena_copy(memory_arena *self, const void *bytes, size_t size) {
  return size > 0 ? memcpy(allocate_uninitialized_block(self, size), bytes, size) : nullptr;
}
