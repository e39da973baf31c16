// Internal state of a debugger session.
//
// Every binding of a session has a *hook* as its callback data. Each hook holds a reference to the
// session, so a callback that is still running when the session is deleted reads the `closed` flag
// instead of freed memory. The session lock is recursive. It is held while hooks are attached and
// disposed, and never while guest code or a client callback runs.
#ifndef SONDE_DEBUG_SESSION_H
#define SONDE_DEBUG_SESSION_H

#include <pthread.h>
#include <sonde/array.h>
#include <sonde/debug.h>
#include <stdatomic.h>

typedef struct sonde__debug_thread sonde__debug_thread;
typedef struct sonde__breakpoint sonde__breakpoint;

typedef struct sonde__hook {
  sonde_debugger *session;
  uint64_t serial; // increases in attach order, which is the dispatch order of execution listeners
  sonde_binding *binding;

  uint32_t breakpoint_id;     // the owning breakpoint's ID, for a trap or locator
  const sonde_thread *thread; // for a step hook, the only thread that may use `debug_thread`
  sonde__debug_thread *debug_thread;
  char target[]; // the path or function name that the filter's predicates match
} sonde__hook;

struct sonde_debugger {
  sonde_engine *engine;
  sonde_instrumenter *instrumenter;
  sonde_debugger_config config;
  sonde_tags halt_tag;
  atomic_size_t reference_count;
  sonde_cancel closed; // set with `lock` held; cancels running condition evaluations

  pthread_mutex_t lock; // guards the remaining fields of this struct
  uint64_t serial;
  sonde__hook *thread_hook; // receives thread lifecycle events
  sonde__debug_thread *threads;
  uint32_t last_thread_id;
  sonde__breakpoint *breakpoints;
  uint32_t next_id;
  bool is_inactive[SONDE_BREAK_AT_HALT + 1];
  bool is_pause_pending;   // a pause was requested, and no thread has suspended since
  sonde__hook *entry_hook; // suspends at the next statement while a pause is pending
};

typedef enum sonde__suspend_phase {
  SONDE__PHASE_ENTER,
  SONDE__PHASE_EXIT,
  SONDE__PHASE_RAISE,
  SONDE__PHASE_POLL,
} sonde__suspend_phase;

// A point of execution at which a thread may suspend.
typedef struct sonde__suspend_location {
  sonde__suspend_phase phase;
  const sonde_event *event; // nullptr in SONDE__PHASE_POLL
  sonde_frame *frame;
  const sonde_site *site; // nullptr except in SONDE__PHASE_ENTER and SONDE__PHASE_EXIT
  sonde_value value;
  bool is_caught;
} sonde__suspend_location;

// An activation in which a step may end.
typedef struct sonde__step_target {
  const sonde_frame *frame;
  const sonde_root *root;      // nullptr once the activation is known to have exited
  const sonde_node *call_site; // the caller's current node
} sonde__step_target;

typedef SONDE_ARRAY(sonde_step) sonde__step_queue;

typedef struct sonde__step_state {
  sonde__step_queue queue; // pending steps; `items[0]` is the step in progress

  const sonde_fiber *fiber;
  SONDE_ARRAY(sonde__step_target) targets; // sorted by frame address
  const sonde_frame *frame; // the frame in which an expression step started at `origin`
  sonde_section origin;

  const sonde_frame *caller; // the caller of the function that a step out exits, or nullptr
  sonde_value return_value;  // the exited function's result; valid if `return_handle` is set

  // The session lock guards the four hooks and `return_handle`.
  sonde__hook *statement_hook, *expression_hook, *fiber_hook, *return_hook;
  sonde_handle *return_handle;
} sonde__step_state;

// A session's state for one guest thread. Only that guest thread accesses this struct, except for
// the fields that the session lock guards.
struct sonde__debug_thread {
  sonde_debugger *session;
  const sonde_thread *thread;
  uint32_t id;
  sonde__step_state stepping;

  // The location of the last processed event, and the range of hook serial numbers that can still
  // receive that event. Used by is_duplicate_event in suspend_check.c.
  struct {
    const sonde_frame *frame;
    const sonde_node *node;
    sonde__suspend_phase phase;
    uint64_t hook_serial, max_hook_serial;
  } last_event;

  // The session lock guards `is_pause_requested`, `prev` and `next`.
  bool is_pause_requested;
  sonde__debug_thread *prev, *next;
};

// A suspension and its pending requests.
typedef struct sonde__suspension {
  sonde_suspension base;
  sonde__debug_thread *debug_thread;
  const sonde__suspend_location *location;
  sonde_suspension_stack *coroutines;
  size_t coroutine_count;
  bool has_coroutines, should_terminate;
  struct sonde__unwinding *unwinding;
} sonde__suspension;

static inline sonde_status sonde__set_out_of_memory_error(sonde_error *error, const char *object) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating %s", object);
}

// session.c

void sonde__session_retain(sonde_debugger *self);
void sonde__session_release(sonde_debugger *self);

// Creates a hook with a copy of `target`, which may be nullptr. Returns nullptr on allocation
// failure. Pass the hook as its binding's data, and sonde__hook_release as `on_release`.
sonde__hook *sonde__hook_new(sonde_debugger *session, const char *target);
void sonde__hook_release(void *hook);

// Completes the attachment of the hook `self`, whose attach call returned `status`. Stores the hook
// in `*slot`, or releases the hook if attaching failed or the session is closed. Returns `status`.
// The caller holds the session lock.
sonde_status sonde__hook_finish_attach(sonde__hook *self, sonde_status status, sonde__hook **slot);

// Disposes the binding of the hook in `*slot`, if any, and clears `*slot`. The caller holds the
// session lock.
void sonde__hook_dispose(sonde__hook **slot);

// Returns the session's state for `thread`, creating it on first use. Returns nullptr on allocation
// failure.
sonde__debug_thread *sonde__get_debug_thread(sonde_debugger *self, const sonde_thread *thread);

// suspend_check.c

// Listener callbacks for every hook that can suspend a thread.
void sonde__debug_on_enter(void *hook, const sonde_event *event);
void sonde__debug_on_exit(void *hook, const sonde_event *event, sonde_value result);
void sonde__debug_on_raise(void *hook, const sonde_event *event, sonde_value error, bool is_caught);

// breakpoint_conditions.c

// An array of breakpoint hits. Each hit owns its `problem` string.
typedef SONDE_ARRAY(sonde_hit) sonde__hits;

// Evaluates each breakpoint at `location`, and returns the hits that suspend the thread.
// `trapped_id` is the ID of the breakpoint whose trap received the event.
sonde__hits sonde__check_breakpoints(sonde_debugger *self, const sonde__suspend_location *location,
                                     uint32_t trapped_id);
void sonde__hits_clear(sonde__hits *self);

// stepping.c

// Returns whether a step is in progress and ends at `location`.
bool sonde__step_is_complete(sonde__debug_thread *debug_thread,
                             const sonde__suspend_location *location);

// Starts the first queued step, or ends stepping if the queue is empty. `site` may be nullptr.
// Returns false on allocation failure.
[[nodiscard]] bool sonde__step_begin(sonde__debug_thread *debug_thread, sonde_frame *frame,
                                     const sonde_site *site);

// Decrements the repeat count of the current step, and starts the next repetition or queued step
// from `location`. Returns whether a step was started.
bool sonde__step_advance(sonde__debug_thread *debug_thread,
                         const sonde__suspend_location *location);

// Disposes the thread's step hooks. The caller holds the session lock.
void sonde__step_dispose_hooks(sonde__debug_thread *debug_thread);

// suspended_thread.c

// Calls `on_suspend` with the hits and flags in `reasons`, then applies the callback's requests.
void sonde__suspend_thread(sonde__debug_thread *debug_thread,
                           const sonde__suspend_location *location, sonde_suspension reasons);

// unwinding.c

// sonde__unwinding_start begins the requested unwind at `location`; sonde__unwinding_dispose
// cancels the unwind. Both functions take ownership of `self`.
void sonde__unwinding_start(struct sonde__unwinding *self, const sonde__suspend_location *location);
void sonde__unwinding_dispose(struct sonde__unwinding *self);

// values.c

// sonde__evaluate_text calls sonde_frame_evaluate on `length` bytes of `text`.
// sonde__expression_new creates the internal source for such an expression.
sonde_status sonde__evaluate_text(sonde_frame *frame, const sonde_node *node, const char *text,
                                  size_t length, const sonde_cancel *cancel, sonde_value *result,
                                  sonde_error *error);
sonde_status sonde__expression_new(const char *text, size_t length, sonde_source **out,
                                   sonde_error *error);

// value_format.c

// sonde__format_value writes `value` to `out` in the format of sonde_suspension_format_value.
// sonde__format_member_name writes the name of `member` to `out` as sonde_suspension_list_variables
// reports it.
void sonde__format_value(const sonde_frame *frame, sonde_value value, size_t width, FILE *out);
void sonde__format_member_name(const sonde_frame *frame, const sonde_member *member, FILE *out);

#endif
