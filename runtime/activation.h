// The activation of a root, shared by the interpreter, compiled roots and inlined calls.
#ifndef SONDE_RUNTIME_ACTIVATION_H
#define SONDE_RUNTIME_ACTIVATION_H

#include "ast/root.h"
#include "ast/thread.h"
#include "runtime/poll.h"
#include <sonde/language.h>

// A flag in the `count` parameter of a sonde__entry_fn that marks a tail call. The low 32 bits of
// `count` are the argument count.
static constexpr uint64_t SONDE__IS_TAIL_CALL = UINT64_C(1) << 32;

// A frame's list of the compiled code that it is executing. There may be several entries, because a
// compiled loop can run inside a compiled root that has deoptimized.
typedef struct sonde__code_use {
  struct sonde__code *code;
  const struct sonde__code_use *outer;
} sonde__code_use;

// A root's `entry` is sonde__enter_first_call until its first call, and then sonde__enter_root
// while it has no compiled code. The compiler specializes sonde__enter_root to compile a root.
sonde__entry_fn sonde__enter_first_call, sonde__enter_root;

// The entry point for a call that has a pending poll or insufficient stack space, or that is
// interpreted while call listeners are attached.
[[gnu::cold]] sonde__entry_fn sonde__enter_slow_path;

// Interprets the body of a root, without poll, stack or hotness checks.
sonde__entry_fn sonde__interpret_root;

// Notifies the compiler that `root`, or `loop` inside it, is hot, and resets `*counter`.
void sonde__report_hot_code(sonde_frame *frame, sonde_root *root, sonde_node *loop,
                            uint32_t *counter);

void sonde__record_tail_target(sonde_call_site *site, const sonde_frame *frame, sonde_root *root,
                               uint64_t count);

// Returns true if a call must take the slow path: if a poll is pending or, in the interpreter, if a
// call listener is attached. One bit test covers both conditions.
SONDE_INLINE bool sonde__is_slow_call(const sonde_thread *thread) {
  return sonde__is_pending(thread,
                           SONDE__POLL_WORK | (sonde_is_compiled() ? 0 : SONDE__WATCH_CALLS));
}

// Returns true if a return must take the slow path: if a call listener is attached or, in the
// interpreter, if sampler ticks are pending. One bit test covers both conditions.
SONDE_INLINE bool sonde__is_slow_return(const sonde_thread *thread) {
  return sonde__is_pending(thread,
                           SONDE__WATCH_CALLS | (sonde_is_compiled() ? 0 : SONDE__PENDING_TICKS));
}

// Returns true if the return from a native function must take the slow path. Interrupts are checked
// because the function may have requested one, or a signal may have arrived while it was blocked.
SONDE_INLINE bool sonde__is_slow_native_return(const sonde_thread *thread) {
  return sonde__is_pending(thread,
                           SONDE__WATCH_CALLS | SONDE__PENDING_TICKS | SONDE__PENDING_INTERRUPT);
}

// Decrements `*counter` and returns true, or returns false if `*counter` is already 0.
SONDE_INLINE bool sonde__decrement_hotness_counter(uint32_t *counter) {
  // Relaxed is sufficient: the count is approximate and publishes no other data.
  uint32_t remaining = __atomic_load_n(counter, __ATOMIC_RELAXED);
  if (SONDE_UNLIKELY(remaining == 0)) return false;
  __atomic_store_n(counter, remaining - 1, __ATOMIC_RELAXED);
  return true;
}

// Returns true if a call of `root` with `count` arguments has varargs. The varargs remain in the
// argument window, and the callee's slots start above them.
SONDE_INLINE bool sonde__has_varargs(const sonde_root *root, uint32_t count) {
  return root->is_variadic && count > root->parameter_count;
}

// Returns the number of slots that a call requires, from the start of its argument window.
SONDE_INLINE size_t sonde__count_required_slots(const sonde_root *root, uint32_t count) {
  size_t prefix_slots = sonde__has_varargs(root, count) ? (size_t)count + 2 : 1;
  return prefix_slots + root->slot_count + SONDE_RESERVED_SLOT_COUNT;
}

SONDE_INLINE bool sonde__has_slots(const sonde_thread *thread, const sonde_slot *window,
                                   size_t required_slots) {
  return SONDE_LIKELY((uintptr_t)window + required_slots * sizeof *window <=
                      (uintptr_t)thread->slot_limit);
}

SONDE_INLINE bool sonde__has_c_stack(const sonde_thread *thread) {
  return SONDE_LIKELY((uintptr_t)__builtin_frame_address(0) >= thread->stack_limit);
}

#endif
