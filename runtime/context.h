// The private fields of a context, and the functions by which host threads enter it.
#ifndef SONDE_RUNTIME_CONTEXT_H
#define SONDE_RUNTIME_CONTEXT_H

#include "ast/thread.h"
#include "runtime/safepoint.h"
#include <sonde/engine.h>
#include <sonde/inspect.h>
#include <stdatomic.h>

// A thread state, extended with the fields that the runtime owns. The number of thread states in a
// context equals its peak number of concurrent threads.
struct sonde__context_thread {
  sonde__thread thread;
  struct sonde__stacks *stacks; // the fibers and stack pools; see fiber.h

  // The number of nested re-entries from inside guest code, such as a listener that evaluates a
  // condition. While it is nonzero a callback may be in progress, so polls run no actions.
  uint32_t reentry_depth;
  // The number of outermost re-entries that called sonde_enable_collection. Garbage collection is
  // disabled unless it equals `reentry_depth`.
  uint32_t collectable_depth;

  atomic_size_t memory;          // bytes reserved minus bytes released; may wrap around
  bool is_over_memory_limit;     // recheck the memory budget after the next collection
  size_t live_memory_size;       // bytes counted toward `memory_budget` after the last collection
  uint64_t remaining_tool_steps; // the remaining step budget of the running tool code
  const sonde_cancel *cancel;    // cancels the running tool code; may be nullptr
  bool has_termination_trace;    // `termination_reason` already includes a stack trace
  sonde__action_queue action_queue;
  bool is_reported; // reported to context listeners; guarded by `lifecycle_mutex`

  const struct sonde__async_list *context_listeners; // the engine's list
  struct sonde__os_thread *os_thread;                // valid while online
  // The thread state that the same operating system thread entered before this one, or nullptr.
  // A host that switches between its own coroutines may leave the entries in any order.
  sonde__context_thread *outer_entry;
  atomic_bool is_acquired;
  sonde__context_thread *next; // immutable after insertion into the list
};

static inline sonde__context_thread *sonde__as_context_thread(const sonde__thread *thread) {
  return (sonde__context_thread *)thread;
}

static inline sonde__context_thread *sonde__get_context_thread(const sonde_frame *frame) {
  return (sonde__context_thread *)frame->thread;
}

struct sonde_program {
  sonde_context *context;
  sonde_slot function;
  sonde_program *prev, *next; // guarded by `context->lock`
};

struct sonde_context {
  sonde_engine *engine;
  const sonde_language *language;
  void *state;
  sonde_instrumenter *instrumenter; // the language's instrumenter
  bool has_called_create;           // the language's `create` has been called
  bool is_closed;                   // the context can no longer be entered
  bool is_finalized;
  int exit_status;                              // set if a finalizer exited
  bool is_private;                              // created by sonde_context_new_private
  bool is_compact;                              // host calls start with a small value stack
  void *host_data;                              // the `data` of sonde_host_frame_new
  atomic_size_t memory_budget, memory_baseline; // the baseline is the usage when the budget was set

  // `lock` guards `threads`, `programs`, `step_budget` and `step_baseline`. `threads` grows only at
  // its head, so it may be read without the lock.
  pthread_mutex_t lock;
  sonde__context_thread *_Atomic threads;
  sonde_program *programs;
  uint64_t step_budget;
  uint64_t step_baseline; // the step count when `step_budget` was set

  // Guarded by `engine->lifecycle_mutex`.
  sonde_context *prev, *next;
  uint32_t phases;             // a bit for each sonde_context_phase that has been reached
  sonde_binding *step_binding; // counts steps while `step_budget` is nonzero
};

// A call from the host into a context.
typedef struct sonde__host_call {
  sonde_fiber_fn *body;
  void *data;
  sonde_status on_error; // the status to return if `body` returns a guest error
  sonde_value result;    // the result of `body`, or the payload of its completion
} sonde__host_call;

// Creates a context, as sonde_context_new does. Takes `is_private`, `is_compact` and `host_data`
// from `settings`.
sonde_status sonde__context_new(sonde_engine *engine, const char *language,
                                const sonde_context *settings, sonde_context **out,
                                sonde_error *error);

// Enters the context, runs `call` on a fiber, and leaves the context.
sonde_status sonde__context_enter(sonde_context *self, sonde__host_call *call, sonde_error *error);

// Search the thread states that the calling thread has entered, innermost first.
// sonde__find_entered_thread returns the first that satisfies `predicate`, and
// sonde__get_entered_thread the first that belongs to `context`. Both return nullptr if none
// matches.
sonde__context_thread *sonde__find_entered_thread(
    bool (*predicate)(const sonde__context_thread *context_thread, const void *data),
    const void *data);
sonde__context_thread *sonde__get_entered_thread(const sonde_context *context);

// sonde__acquire_thread stores an idle or new thread state of `self` in `*out`. `*out` may be
// non-null even on failure, and must then be passed to sonde__release_thread.
sonde_status sonde__acquire_thread(sonde_context *self, sonde__context_thread **out,
                                   sonde_error *error);
void sonde__release_thread(sonde__context_thread *self);
void sonde__context_thread_delete(sonde__context_thread *self);

// Returns the status for the kill or unwind `completion` that ended a host call, and sets `error`.
sonde_status sonde__describe_termination(sonde__context_thread *self, sonde_value completion,
                                         sonde_error *error);

// Merges a pending termination, or an error that no poll has raised, into `error`, and returns the
// updated `status`. `self` must be offline.
sonde_status sonde__apply_pending_errors(sonde__context_thread *self, sonde_status status,
                                         sonde_error *error);

// Implements `check_steps` of sonde__shared_state. Returns false, after terminating the context, if
// its step budget is exceeded.
bool sonde__check_steps(sonde_frame *frame, const sonde_node *node);

// Appends the guest's stack trace to the thread's `termination_reason`, at most once. `node` is the
// current node, or nullptr for `frame->site`.
void sonde__append_termination_trace(sonde_frame *frame, const sonde_node *node);

// Changes the reservation for an existing allocation from `old_size` to `size` bytes. Terminates
// the context if the increase exceeds its memory budget.
void sonde__adjust_reserved_memory(sonde__context_thread *context_thread, size_t old_size,
                                   size_t size);

static inline size_t sonde__get_memory_budget(const sonde_context *self) {
  // Relaxed is sufficient: the budget publishes no other data.
  return atomic_load_explicit(&self->memory_budget, memory_order_relaxed);
}

// Terminates the context if its memory usage still exceeds `memory_budget` after a garbage
// collection. Call this function after each collection.
void sonde__check_memory_after_gc(sonde__context_thread *context_thread);

#endif
