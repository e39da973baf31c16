#include "tests/support/allocator.h"
#include <errno.h>
#include <malloc.h>
#include <stdckdint.h>

// `failing_call` is the value of `call_count` at which an allocation fails; 0 disables failure
// injection.
static thread_local size_t call_count, failing_call;
static thread_local bool should_mprotect_fail;

void allocator_inject_failure(size_t index) {
  failing_call = call_count + 1 + index;
}

bool allocator_cancel_failure(void) {
  bool has_failed = call_count >= failing_call;
  failing_call = 0;
  return has_failed;
}

void allocator_set_mprotect_failure(bool should_fail) {
  should_mprotect_fail = should_fail;
}

size_t allocator_get_call_count(void) {
  return call_count;
}

// The linker and the sanitizers require these reserved names.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)

[[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes(void);

size_t allocator_get_live_bytes(void) {
  if (__sanitizer_get_current_allocated_bytes) return __sanitizer_get_current_allocated_bytes();
  struct mallinfo2 info = mallinfo2();
  return info.uordblks + info.hblkhd;
}

#define WRAP_ALLOCATOR(name, parameters, arguments)                   \
  void *__real_##name parameters;                                     \
  void *__wrap_##name parameters;                                     \
  void *__wrap_##name parameters {                                    \
    if (++call_count != failing_call) return __real_##name arguments; \
    errno = ENOMEM;                                                   \
    return nullptr;                                                   \
  }

WRAP_ALLOCATOR(malloc, (size_t size), (size))
WRAP_ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
WRAP_ALLOCATOR(realloc, (void *old, size_t size), (old, size))
WRAP_ALLOCATOR(strdup, (const char *text), (text))

// The real reallocarray can come from the static libbsd, whose call to realloc is also wrapped.
// Call __wrap_realloc directly, so that each reallocarray call is counted once.
void *__wrap_reallocarray(void *old, size_t count, size_t size);
void *__wrap_reallocarray(void *old, size_t count, size_t size) {
  size_t total_size;
  if (!ckd_mul(&total_size, count, size)) return __wrap_realloc(old, total_size);
  errno = ENOMEM;
  return nullptr;
}

int __real_mprotect(void *address, size_t size, int protection);
int __wrap_mprotect(void *address, size_t size, int protection);
int __wrap_mprotect(void *address, size_t size, int protection) {
  if (!should_mprotect_fail) return __real_mprotect(address, size, protection);
  errno = ENOMEM;
  return -1;
}

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
