// C stack memory, pooled per thread state.
//
// Small stacks are allocated from slabs and have no guard page, because one mapping per stack would
// reach the kernel's limit of 65,530 mappings. The stack check at each call prevents overflow. Only
// the pages that a stack accesses become resident.
//
// Large stacks run foreign code, so each has a guard page. The kernel merges adjacent stacks into
// one mapping if their guard pages are guard regions (Linux 6.13). On an older kernel each guard
// page is a separate mapping, so the guard pages of suspended fibers are removed while
// `large_count` exceeds MAX_SEPARATE_STACKS.
#ifndef SONDE_RUNTIME_C_STACKS_H
#define SONDE_RUNTIME_C_STACKS_H

#include <sonde/array.h>

// The size in bytes of the first C stack segment of a coroutine.
static constexpr size_t SONDE__SMALL_STACK = 256 * 1024;
// The size in bytes of the first C stack segment of a host call, and of every additional segment.
static constexpr size_t SONDE__LARGE_STACK = 2048 * 1024;
// The number of C stack bytes that a guest or native function may use after a stack check.
static constexpr size_t SONDE__HEADROOM = 160 * 1024;

// A pool of small and large C stacks. Initialize it with {}.
typedef struct sonde__c_stacks {
  SONDE_ARRAY(void *) slabs;
  SONDE_ARRAY(void *) free_small; // has capacity for every small stack, so a release cannot fail
  size_t nonresident_count;       // the number of leading `free_small` items with no resident pages
  void *free_large[8];
  size_t free_large_count;
  SONDE_ARRAY(void *) nonresident_large; // free, but mapped, because munmap would split a mapping
  size_t large_count;                    // mapped large stacks, including the free ones
  bool has_guard_mappings;               // guard regions are unavailable, so mprotect is used
} sonde__c_stacks;

// Acquire a stack of `size` bytes from the pool, or release it to the pool. `size` is
// SONDE__SMALL_STACK or SONDE__LARGE_STACK. sonde__c_stack_acquire returns the lowest address of
// the stack, or nullptr on allocation failure.
void *sonde__c_stack_acquire(sonde__c_stacks *self, size_t size);
void sonde__c_stack_release(sonde__c_stacks *self, void *stack, size_t size);

// Like the preceding two functions for SONDE__LARGE_STACK, with the use of `free_large` inlined.

static inline void *sonde__c_stack_acquire_large(sonde__c_stacks *self) {
  if (self->free_large_count > 0) return self->free_large[--self->free_large_count];
  return sonde__c_stack_acquire(self, SONDE__LARGE_STACK);
}

static inline void sonde__c_stack_release_large(sonde__c_stacks *self, void *stack) {
  if (self->free_large_count == 0 && !__has_feature(address_sanitizer)) {
    self->free_large[self->free_large_count++] = stack;
  } else {
    sonde__c_stack_release(self, stack, SONDE__LARGE_STACK);
  }
}

// Returns true if the guard pages of large stacks must be removed while no code runs on those
// stacks, to limit the number of memory mappings.
bool sonde__c_stacks_must_limit_guards(const sonde__c_stacks *self);

// Restores the guard page of the large `stack` if `is_enabled`, and otherwise removes it. The guard
// page must be restored before the stack is released. Returns false on failure, which occurs at the
// process's limit on mappings.
[[nodiscard]] bool sonde__c_stack_set_guard(void *stack, bool is_enabled);

// Frees the acquired large `stack` without returning it to the pool. It needs no guard page.
void sonde__c_stack_unmap(sonde__c_stacks *self, void *stack);

void sonde__c_stacks_destroy(sonde__c_stacks *self);

#endif
