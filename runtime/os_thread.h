// The state of an operating system thread: the contexts that it has entered, and its C stack. These
// functions are inline because every call from the host runs them.
#ifndef SONDE_RUNTIME_OS_THREAD_H
#define SONDE_RUNTIME_OS_THREAD_H

#include "runtime/c_stacks.h"
#include "runtime/lifecycle.h"

typedef struct sonde__os_thread {
  sonde__context_thread *innermost_entry; // the thread state that was entered last, or nullptr
  uintptr_t stack_bottom;
  size_t stack_size; // 0 before the bounds are queried, and if the query failed
  bool has_queried_stack;
} sonde__os_thread;

[[gnu::visibility("hidden")]] extern thread_local sonde__os_thread sonde__current_os_thread;

// Queries the stack bounds of the calling thread `self`, at most once. Returns the number of bytes
// between the bottom of that stack and `address`, or 0 if `address` is not on it.
[[gnu::cold]] size_t sonde__os_thread_locate_address(sonde__os_thread *self, uintptr_t address);

// Returns the `stack_limit` for guest code that continues on the caller's C stack. If the bounds of
// that stack are unknown, as on a host's own coroutine, the limit is above the caller, so the first
// guest call moves to a pooled stack.
static inline uintptr_t sonde__os_thread_get_stack_limit(sonde__os_thread *self) {
  uintptr_t top = (uintptr_t)__builtin_frame_address(0), available = top - self->stack_bottom;
  if (SONDE_UNLIKELY(available >= self->stack_size))
    available = sonde__os_thread_locate_address(self, top);
  // Deeper recursion uses pooled stacks, whose memory is released when it ends.
  if (available > SONDE__LARGE_STACK) available = SONDE__LARGE_STACK;
  return top - available + SONDE__HEADROOM;
}

// Makes the calling thread `self` enter the context of the acquired `context_thread`. The caller
// reports SONDE_THREAD_ENTERED.
static inline void sonde__os_thread_enter(sonde__os_thread *self,
                                          sonde__context_thread *context_thread) {
  context_thread->os_thread = self;
  context_thread->outer_entry = self->innermost_entry;
  self->innermost_entry = context_thread;
  sonde__thread_set_online(&context_thread->thread);
}

// Reports SONDE_THREAD_LEFT, and makes the calling thread leave the context of `context_thread`.
static inline void sonde__os_thread_leave(sonde__context_thread *context_thread) {
  if (sonde__has_context_listeners(context_thread))
    sonde__thread_enter_phase_or_log(context_thread, SONDE_THREAD_LEFT);
  sonde__context_thread **link = &context_thread->os_thread->innermost_entry;
  // The entry is absent if its thread ended inside the context.
  while (SONDE_UNLIKELY(*link != context_thread) && *link) link = &(*link)->outer_entry;
  if (*link) *link = context_thread->outer_entry;
  uint32_t pending = sonde__thread_set_offline(&context_thread->thread);
  // An action is queued without SONDE__PENDING_SAFEPOINTS only while side effects are deferred.
  if (SONDE_UNLIKELY(pending & SONDE__PENDING_SAFEPOINTS ||
                     context_thread->action_queue.defers_side_effects)) {
    context_thread->action_queue.defers_side_effects = false;
    sonde__safepoints_skip_actions(context_thread);
  }
}

#endif
