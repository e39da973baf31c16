// The thread state, and the handshake by which any thread schedules work at other threads' polls.
//
// A thread state belongs to one context and has the same lifetime. It is *online* while an
// operating system thread is using it. No function here blocks until a thread polls.
//
// Going online or offline takes no lock. It is one atomic operation on the SONDE__OFFLINE bit of
// `pending`, the word in which other threads post their requests, so the modification order of that
// word decides whether the thread or the requester handles each request.
#ifndef SONDE_AST_THREAD_H
#define SONDE_AST_THREAD_H

#include "ast/shared_state.h"
#include <sonde/fiber.h>

// Precedes a `return` in the framework's node code to guarantee a tail call in bitcode. Expands to
// nothing in the native build.
#ifdef SONDE_BITCODE
#define SONDE__MUST_TAIL [[clang::musttail]]
#else
#define SONDE__MUST_TAIL
#endif

// The bits of `sonde_thread.pending` that make up the SONDE__POLL_WORK mask.
enum {
  SONDE__PENDING_ACTIONS = 1 << 0,
  SONDE__PENDING_COLLECTION = 1 << 1,
  SONDE__PENDING_TERMINATION = 1 << 2, // remains set until the thread leaves the context
  SONDE__PENDING_ERROR = 1 << 3,       // `deferred_error` must be raised
  SONDE__PENDING_SAFEPOINTS = 1 << 4,  // sonde_action_submit has queued an action
  SONDE__PENDING_TOOL_CODE = 1 << 5,   // tool code is running; polls count toward its budget
  SONDE__PENDING_VERIFIER = 1 << 6,    // set by --instrument.verify to detect the next poll
  SONDE__PENDING_TICKS = 1 << 7,
  SONDE__PENDING_INTERRUPT = 1 << 8, // see sonde_request_interrupt
};

// The fields are grouped by the layer that owns them. Fields that only the runtime uses are in
// sonde__context_thread (runtime/context.h), which extends this struct.
struct sonde__thread {
  sonde_thread base;

  // Identity. Immutable after sonde__thread_register.
  sonde__shared_state *shared_state;
  const sonde_language *language;
  sonde_context *context;
  bool hides_roots; // the context is private to a tool

  // Owned by instrument/. These fields are stored inline because the event path reads them.
  bool has_control_request; // a callback has requested a throw, an unwind or a forced result
  uint32_t event_suppression_depth; // nonzero while the running guest code emits no events
  // The instrumentation handler's `listener_snapshots` array.
  struct sonde__listener_snapshot *_Atomic *listener_snapshots;
  struct sonde__thread_counters *counters; // the storage of counter probes
  // The thread's instrumentation state that only slow paths access.
  struct sonde__thread_instrumentation *instrumentation;

  // Owned by ast/: step and tick accounting, which instrument/ and runtime/ both use.
  uint64_t steps;          // atomic: the number of steps executed
  uint64_t step_threshold; // atomic: the step budget is checked when `steps` exceeds this
  uint64_t step_size;      // 0 while tool code runs on its own budget, otherwise 1
  uint64_t ticks;          // atomic: sampler ticks that are not yet reported

  // Owned by ast/: the state of the poll handshake. Guarded by `shared_state->thread_lock`.
  sonde__thread *prev, *next;
  uint64_t action_serial;         // the serial number of the last action that this thread ran
  sonde_error termination_reason; // set with SONDE__PENDING_TERMINATION
  sonde_error deferred_error;     // raised in the guest at the next poll
};

static inline sonde__thread *sonde__as_thread(const sonde_thread *thread) {
  return (sonde__thread *)thread;
}

// sonde__thread_register adds the zero-initialized `self` to `shared_state` as an offline thread
// state. sonde__thread_unregister removes `self`, which must be offline.
void sonde__thread_register(sonde__thread *self, sonde__shared_state *shared_state);
void sonde__thread_unregister(sonde__thread *self);

// Set or clear `bits` in `self->base.pending`. Both functions may be called from any thread.
void sonde__thread_set_pending(sonde__thread *self, uint32_t bits);
void sonde__thread_clear_pending(sonde__thread *self, uint32_t bits);

// Like sonde__thread_set_pending, but returns false, with no effect, if `self` is offline.
bool sonde__thread_set_pending_if_online(sonde__thread *self, uint32_t bits);

// Selects all threads of a context, or one of them.
typedef struct sonde__target {
  const sonde_context *context;
  const sonde__thread *thread; // nullptr selects all threads of `context`
} sonde__target;

static inline sonde__target sonde__make_thread_target(const sonde__thread *thread) {
  return (sonde__target){thread->context, thread};
}

// Terminate the online threads of `target`, or raise an error in them, at their next poll. Only the
// first `reason` is kept, whereas each `message` is appended to a pending error. Both return true
// if `target` matched an online thread.
bool sonde__terminate_threads(sonde__shared_state *self, sonde__target target, const char *reason);
bool sonde__raise_error_in_threads(sonde__shared_state *self, sonde__target target,
                                   const char *message);

// Moves `termination_reason` or `deferred_error`, as selected by `bit`, to the uninitialized
// `*out`, and clears `bit`.
void sonde__thread_take_error(sonde__thread *self, uint32_t bit, sonde_error *out);

// Sets `self` to `status` and `message` if it holds no error. Otherwise, keeps its status and
// appends `message` to its message.
void sonde__error_append(sonde_error *self, sonde_status status, const char *message);

// Returns the completion with which a terminated thread unwinds.
SONDE_INLINE sonde_value sonde__make_kill_completion(void) {
  return sonde_complete(SONDE_KILL, sonde_null());
}

// Raises `message` with the language's `raise_error`, or terminates the thread if the language does
// not define `raise_error`.
sonde_value sonde__raise_message(sonde_frame *frame, sonde_slot *top, const char *message);

// Raises the stack overflow error, with the language's `overflow` if it is defined.
sonde_value sonde__raise_stack_overflow(sonde_frame *frame, sonde_slot *top, bool is_nested);

// Adds `steps` to `self->steps`, unless `step_size` is 0. Returns true if the total exceeds
// `step_threshold`, in which case the step budget must be checked.
SONDE_INLINE bool sonde__add_steps(sonde__thread *self, uint64_t steps) {
  // Relaxed is sufficient: only this thread writes `steps`. Other threads read it and lower
  // `step_threshold`, and neither field publishes other data.
  uint64_t total = __atomic_load_n(&self->steps, __ATOMIC_RELAXED) + steps * self->step_size;
  __atomic_store_n(&self->steps, total, __ATOMIC_RELAXED);
  return SONDE_UNLIKELY(total > __atomic_load_n(&self->step_threshold, __ATOMIC_RELAXED));
}

// Runs the pending actions during a poll. Only the thread that is using `self` may call it.
void sonde__thread_run_actions(sonde__thread *self);

// The slow path of sonde__thread_set_online.
void sonde__thread_synchronize(sonde__thread *self);

static inline bool sonde__thread_is_offline(const sonde__thread *self) {
  return sonde__is_pending(&self->base, SONDE__OFFLINE);
}

static inline void sonde__thread_set_online(sonde__thread *self) {
  // Pairs with the release in sonde__thread_set_offline.
  uint32_t pending = __atomic_fetch_sub(&self->base.pending, SONDE__OFFLINE, __ATOMIC_ACQUIRE);
  if (SONDE_UNLIKELY(pending & (SONDE__PENDING_ACTIONS | SONDE__PENDING_TICKS)))
    sonde__thread_synchronize(self);
}

// Runs the pending actions of `self`, as a poll does, and marks it as offline. Returns the bits
// that remain pending.
static inline uint32_t sonde__thread_set_offline(sonde__thread *self) {
  for (;;) {
    // Relaxed is sufficient: the compare-exchange validates the value.
    uint32_t pending = __atomic_load_n(&self->base.pending, __ATOMIC_RELAXED);
    if (SONDE_UNLIKELY(pending & SONDE__PENDING_ACTIONS)) {
      sonde__thread_run_actions(self);
      continue;
    }
    // Pairs with the acquires in sonde__submit_shared_action and sonde__thread_set_online.
    if (__atomic_compare_exchange_n(&self->base.pending, &pending, pending | SONDE__OFFLINE, true,
                                    __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
      return pending;
    }
  }
}

// An action that runs once for every thread state. The caller embeds it in its own object, so
// submission cannot fail.
struct sonde__action {
  // Optional. Called once for each thread state, with the thread lock held. An online thread calls
  // it at a poll outside any callback; for an offline state, the submitter calls it immediately.
  void (*on_thread)(sonde__action *self, sonde__thread *thread);
  // Called once after every `on_thread`, with no lock held, by the last thread to poll or by the
  // submitter. Every event that began before the submission has finished, so it may free memory
  // that those events could read. It may also free the action.
  void (*on_done)(sonde__action *self);

  // The remaining fields are private to ast/thread.c.
  sonde__action *prev, *next;
  uint64_t serial;
  uint32_t remaining_count;
};

// Schedules `action` for every thread state of `self`. `action->on_done` may run before this
// function returns, so the caller must hold no lock.
void sonde__submit_shared_action(sonde__shared_state *self, sonde__action *action);

// Forces every thread to take the slow path at its next poll, or when it next goes online. After
// that, all writes that precede this call are visible to the thread.
void sonde__interrupt_threads(sonde__shared_state *self);

// Adds `ticks` to the unreported sampler ticks of every online thread.
void sonde__add_ticks(sonde__shared_state *self, uint64_t ticks);

// Sets the SONDE__WATCH_* bits of all current and future threads. The caller holds the tree lock.
void sonde__set_watch_mask(sonde__shared_state *self, uint32_t watch_mask);

#endif
