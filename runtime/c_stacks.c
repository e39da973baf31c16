#include "runtime/c_stacks.h"
#include "runtime/execution_context.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr size_t STACKS_PER_SLAB = 32;
constexpr size_t SLAB_SIZE = STACKS_PER_SLAB * SONDE__SMALL_STACK;
// The maximum number of free small stacks whose pages remain resident.
constexpr size_t MAX_RESIDENT_STACKS = 1024;

// While `large_count` exceeds this limit, the pool avoids operations that split a memory mapping.
constexpr size_t MAX_SEPARATE_STACKS = 2048;

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102 // since Linux 6.13
#endif

bool sonde__c_stack_set_guard(void *stack, bool is_enabled) {
  int protection = is_enabled ? PROT_NONE : PROT_READ | PROT_WRITE;
  return mprotect(stack, (size_t)getpagesize(), protection) == 0;
}

bool sonde__c_stacks_must_limit_guards(const sonde__c_stacks *self) {
  return self->has_guard_mappings && self->large_count > MAX_SEPARATE_STACKS;
}

// Maps `size` bytes of stack memory, or returns nullptr on failure. The lowest page is a guard
// page, which reduces the usable size of the lowest stack in the mapping.
static char *map_stack(sonde__c_stacks *self, size_t size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
  char *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_NOHUGEPAGE);
  if (!self->has_guard_mappings && madvise(memory, (size_t)getpagesize(), MADV_GUARD_INSTALL) == 0)
    return memory;
  self->has_guard_mappings = true;
  if (sonde__c_stack_set_guard(memory, true)) return memory;
  munmap(memory, size);
  return nullptr;
}

static void *acquire_large_stack(sonde__c_stacks *self) {
  if (self->free_large_count > 0) return self->free_large[--self->free_large_count];
  if (self->nonresident_large.count > 0) {
    void *stack = self->nonresident_large.items[self->nonresident_large.count - 1];
    if (self->has_guard_mappings && !sonde__c_stack_set_guard(stack, true)) return nullptr;
    return sonde_array_pop(&self->nonresident_large);
  }
  void *stack = map_stack(self, SONDE__LARGE_STACK);
  self->large_count += stack != nullptr;
  return stack;
}

void sonde__c_stack_unmap(sonde__c_stacks *self, void *stack) {
  sonde__unpoison_stack(stack, SONDE__LARGE_STACK);
  munmap(stack, SONDE__LARGE_STACK);
  self->large_count--;
}

static void release_large_stack(sonde__c_stacks *self, void *stack) {
  if (self->free_large_count < sizeof self->free_large / sizeof self->free_large[0]) {
    self->free_large[self->free_large_count++] = stack;
  } else if (self->large_count > MAX_SEPARATE_STACKS &&
             sonde_array_push(&self->nonresident_large, stack)) {
    madvise(stack, SONDE__LARGE_STACK, MADV_DONTNEED);
    // On failure the stack keeps its guard page, which only uses one more mapping.
    if (self->has_guard_mappings) (void)sonde__c_stack_set_guard(stack, false);
  } else {
    sonde__c_stack_unmap(self, stack);
  }
}

// Maps a new slab, and adds its stacks to `free_small`, which must be empty. Returns false on
// allocation failure.
[[nodiscard]] static bool add_slab(sonde__c_stacks *self) {
  size_t slab_count = self->slabs.count + 1;
  if (!sonde_array_reserve(&self->slabs, 1)) return false;
  if (!sonde_array_reserve(&self->free_small, slab_count * STACKS_PER_SLAB)) return false;
  char *slab = map_stack(self, SLAB_SIZE);
  if (!slab) return false;
  self->slabs.items[self->slabs.count++] = slab;
  for (size_t i = 0; i < STACKS_PER_SLAB; i++) {
    self->free_small.items[self->free_small.count++] = slab + i * SONDE__SMALL_STACK;
  }
  self->nonresident_count = STACKS_PER_SLAB;
  return true;
}

void *sonde__c_stack_acquire(sonde__c_stacks *self, size_t size) {
  if (size == SONDE__LARGE_STACK) return acquire_large_stack(self);
  if (self->free_small.count == 0 && !add_slab(self)) return nullptr;
  void *stack = sonde_array_pop(&self->free_small);
  if (self->nonresident_count > self->free_small.count)
    self->nonresident_count = self->free_small.count;
  return stack;
}

void sonde__c_stack_release(sonde__c_stacks *self, void *stack, size_t size) {
  sonde__unpoison_stack(stack, size);
  if (size == SONDE__LARGE_STACK) {
    release_large_stack(self, stack);
    return;
  }
  self->free_small.items[self->free_small.count++] = stack;
  if (self->free_small.count - self->nonresident_count > MAX_RESIDENT_STACKS) {
    madvise(self->free_small.items[self->nonresident_count++], size, MADV_DONTNEED);
  }
}

void sonde__c_stacks_destroy(sonde__c_stacks *self) {
  for (size_t i = 0; i < self->slabs.count; i++) munmap(self->slabs.items[i], SLAB_SIZE);
  for (size_t i = 0; i < self->free_large_count; i++) {
    munmap(self->free_large[i], SONDE__LARGE_STACK);
  }
  for (size_t i = 0; i < self->nonresident_large.count; i++) {
    munmap(self->nonresident_large.items[i], SONDE__LARGE_STACK);
  }
  sonde_array_free(&self->nonresident_large);
  sonde_array_free(&self->slabs);
  sonde_array_free(&self->free_small);
}
