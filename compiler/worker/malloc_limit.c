// Replaces the malloc family with wrappers that count allocated bytes and call glibc's __libc_*
// implementations. The worker is single-threaded, so the counters need no synchronization.
#include "compiler/worker/malloc_limit.h"
#include "compiler/worker/diagnostics.h"
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static int64_t allocated_bytes, max_bytes = INT64_MAX, saved_max_bytes;

void set_malloc_limit(uint64_t limit) {
  max_bytes = limit > 0 && limit < INT64_MAX / 2 ? allocated_bytes + (int64_t)limit : INT64_MAX;
}

void suspend_malloc_limit(void) {
  saved_max_bytes = max_bytes;
  max_bytes = INT64_MAX;
}

void resume_malloc_limit(void) {
  max_bytes = saved_max_bytes;
}

static void *account_allocation(void *block) {
  allocated_bytes += (int64_t)malloc_usable_size(block);
  if (allocated_bytes <= max_bytes) return block;
  max_bytes = INT64_MAX;
  send_message(SONDE__MESSAGE_MEMORY_LIMIT, 0, "", 0);
  _Exit(EXIT_FAILURE);
}

void *malloc(size_t size) {
  return account_allocation(__libc_malloc(size));
}

void *calloc(size_t count, size_t size) {
  return account_allocation(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size) {
  size_t old_size = malloc_usable_size(block);
  void *resized = __libc_realloc(block, size);
  if (resized || size == 0) allocated_bytes -= (int64_t)old_size;
  return account_allocation(resized);
}

void *aligned_alloc(size_t alignment, size_t size) {
  return account_allocation(__libc_memalign(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block ? 0 : ENOMEM;
}

void free(void *block) {
  allocated_bytes -= (int64_t)malloc_usable_size(block);
  __libc_free(block);
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-inconsistent-declaration-parameter-name)
