#include "runtime/os_thread.h"
#include <sys/resource.h>

thread_local sonde__os_thread sonde__current_os_thread;

static pthread_key_t exit_key;
static bool has_exit_key;

// A thread may end inside a context, by pthread_exit or cancellation. Another thread can then
// abandon its calls, after `thread` has been freed.
static void detach_entries(void *thread) {
  static sonde__os_thread ended_thread; // has no entries, so it is never modified
  sonde__os_thread *self = thread;
  for (; self->innermost_entry; self->innermost_entry = self->innermost_entry->outer_entry)
    self->innermost_entry->os_thread = &ended_thread;
}

static void create_exit_key(void) {
  has_exit_key = pthread_key_create(&exit_key, detach_entries) == 0;
}

// Prevents a call of detach_entries after this library is unloaded.
[[gnu::destructor]] static void delete_exit_key(void) {
  if (has_exit_key) pthread_key_delete(exit_key);
}

static void watch_thread_exit(sonde__os_thread *self) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_exit_key);
  if (has_exit_key) pthread_setspecific(exit_key, self);
}

static void query_stack_bounds(sonde__os_thread *self) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void *bottom;
  pthread_attr_getstack(&attributes, &bottom, &self->stack_size);
  pthread_attr_destroy(&attributes);
  self->stack_bottom = (uintptr_t)bottom;
}

// The initial stack pointer of the process, defined by the dynamic loader.
extern void *__libc_stack_end; // NOLINT(*-reserved-identifier,cert-dcl*,*-identifier-naming)

// If `address` is near the top of the main thread's stack, sets the bounds to that part and returns
// true. pthread_getattr_np would parse /proc/self/maps, which is 7% of the time of a trivial
// process.
static bool assume_main_stack_bounds(sonde__os_thread *self, uintptr_t address) {
  constexpr size_t ASSUMED_SIZE = 2 * SONDE__LARGE_STACK;
  uintptr_t top = (uintptr_t)__libc_stack_end;
  // The kernel uses at most a quarter of the limit for the arguments and environment above `top`.
  struct rlimit limit;
  if (top - address > SONDE__LARGE_STACK || getrlimit(RLIMIT_STACK, &limit) != 0 ||
      limit.rlim_cur < 2 * ASSUMED_SIZE) {
    return false;
  }
  self->stack_bottom = top - ASSUMED_SIZE;
  self->stack_size = ASSUMED_SIZE;
  return true;
}

size_t sonde__os_thread_locate_address(sonde__os_thread *self, uintptr_t address) {
  if (!self->stack_size && assume_main_stack_bounds(self, address))
    return address - self->stack_bottom;
  if (!self->has_queried_stack) {
    query_stack_bounds(self);
    watch_thread_exit(self);
  }
  self->has_queried_stack = true;
  size_t offset = address - self->stack_bottom;
  return offset < self->stack_size ? offset : 0;
}

sonde__context_thread *sonde__find_entered_thread(
    bool (*predicate)(const sonde__context_thread *context_thread, const void *data),
    const void *data) {
  sonde__context_thread *entry = sonde__current_os_thread.innermost_entry;
  while (entry && !predicate(entry, data)) entry = entry->outer_entry;
  return entry;
}
