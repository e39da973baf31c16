// For interpreter authors: the language descriptor, and the runtime services that a language calls.
// languages/tiny is a complete example.
#ifndef SONDE_LANGUAGE_H
#define SONDE_LANGUAGE_H

#include <sonde/call.h>
#include <sonde/event.h>
#include <stdio.h>

SONDE_BEGIN_C

typedef struct sonde_marshaller sonde_marshaller;

// A program's command line. `values[script]` is the program's name, preceded by the launcher's
// arguments and followed by the program's. `script` equals `count` if the name is absent.
typedef struct sonde_arguments {
  int count, script;
  const char *const *values;
} sonde_arguments;

typedef enum sonde_scope_kind {
  SONDE_SCOPE_LOCAL,    // a block's locals or a function's parameters
  SONDE_SCOPE_FUNCTION, // the function itself, its receiver and its varargs
  SONDE_SCOPE_CAPTURED, // variables captured from enclosing functions
  SONDE_SCOPE_GLOBAL,
} sonde_scope_kind;

typedef struct sonde_variable {
  const char *name;
  sonde_scope_kind scope;
  sonde_value value;
} sonde_variable;

// A variable visitor. To assign the variable, it modifies `variable->value` and returns true.
typedef bool sonde_variable_fn(void *data, sonde_variable *variable);

// A language-independent description of a value. The value's *members* are indexed from 0: elements
// first, then fields.
typedef struct sonde_value_info {
  // Borrowed while the value is alive. If `describe` leaves it nullptr, `name_type` supplies it.
  const char *type;
  bool is_text;             // the value is a string, and `display` writes its characters
  bool is_boolean, is_true; // `is_boolean`: the value has the type of a comparison result
  size_t element_count, field_count;
} sonde_value_info;

typedef struct sonde_member {
  const char *name; // the name of a member without a key, such as "(metatable)", or nullptr
  sonde_value key, value;
} sonde_member;

// A member visitor. To assign the member, it modifies `member->value` and returns true.
typedef bool sonde_member_fn(void *data, sonde_member *member);

// The descriptor of a guest language. Each operation with a frame parameter runs on a fiber, like
// guest code, and may call guest code.
struct sonde_language {
  // The offsets of `id`, `abi` and `extension` are the same in every version of Sonde.
  const char *id;        // the language id, such as "lua"
  uint64_t abi;          // must be SONDE_LANGUAGE_ABI
  const char *extension; // the source file extension, such as ".lua"

  const char *mime_type;
  sonde_tags tags; // the standard tags that the language's nodes use
  // Optional. The names of language-specific tags, terminated by nullptr. In nodes, the first is
  // SONDE_FIRST_OWN_TAG and the others are the successive higher bits. Filters obtain these tags
  // from sonde_tag_named.
  const char *const *own_tags;
  bool is_thread_safe; // several threads may be in one context concurrently
  const sonde_module *module;
  const sonde_marshaller *marshaller; // optional, for calls to C; see ffi.h

  // A context's state is `state_size` zero-initialized bytes. `create` initializes it, and the
  // optional `initialize` then runs startup code; both return null or an error. The optional
  // `finalize` may run guest code, and returns null, or that code's completion if it exits.
  // `destroy` must not run guest code, and is called even if `create` failed. It must delete the
  // context's fibers and unload its roots.
  size_t state_size;
  sonde_value (*create)(sonde_frame *base);
  sonde_value (*initialize)(sonde_frame *base);
  sonde_value (*finalize)(sonde_frame *base);
  void (*destroy)(void *state);

  // `parse` returns a function or an error, and runs no guest code. `run` calls such a function as
  // the main program; `arguments` may be nullptr.
  sonde_value (*parse)(sonde_frame *base, sonde_source *source);
  sonde_value (*run)(sonde_frame *base, sonde_value function, const sonde_arguments *arguments);

  // Writes a value, such as an error's payload, in human-readable form. Must not run guest code.
  void (*display)(void *state, sonde_value value, FILE *out);

  // Optional. Raises a guest error with a `message` from the framework or a tool. Slots from `top`
  // upward are unused, and `frame->site` may be nullptr. If `raise_error` is nullptr, such an error
  // terminates the program.
  sonde_value (*raise_error)(sonde_frame *frame, sonde_slot *top, const char *message);

  // Optional. Raises the stack overflow error instead of `raise_error`, for a language that runs
  // guest code while raising. The stack limit is extended temporarily. If the extended stack also
  // overflows, this is called again with `is_nested` set, and must then not call guest code.
  sonde_value (*overflow)(sonde_frame *frame, sonde_slot *top, bool is_nested);

  // Optional. Collects garbage, and returns null or a kill completion. Slots from `top` upward are
  // unused. `collect` runs only at a poll or inside sonde_collect, so other C code need not root
  // its local variables.
  sonde_value (*collect)(sonde_frame *frame, sonde_slot *top);

  // Handles a request from sonde_request_interrupt; optional if the language never calls that
  // function. Returns null or an error, and runs guest code only to raise that error. Slots from
  // `top` upward are unused.
  sonde_value (*on_interrupt)(sonde_frame *frame, sonde_slot *top);

  // Optional; see sonde_context_interrupt. Makes the running program raise an error asynchronously,
  // typically through sonde_request_interrupt. Must be async-signal-safe.
  void (*request_user_interrupt)(void *state);

  // The remaining operations are optional, and support tools.

  // Calls `body(base, data, null)`, which runs guest code during an event, and returns its result.
  // `run_reentrant` must save and restore any language state that is being passed from one node to
  // another.
  sonde_value (*run_reentrant)(sonde_frame *base, sonde_fiber_fn *body, void *data);

  // `visit_variables` visits the variables that are in scope at `node`, innermost first and
  // including shadowed variables. `node` may be nullptr, and `frame->root` is not nullptr.
  // `visit_globals` visits the globals of a context. Neither may run guest code.
  void (*visit_variables)(sonde_frame *frame, const sonde_node *node, sonde_variable_fn *visit,
                          void *data);
  void (*visit_globals)(void *state, sonde_variable_fn *visit, void *data);

  const char *(*name_type)(sonde_value value); // returns a type name, such as "string"

  // `describe` fills in `*out`, which is zero-initialized. `visit_members` visits up to `count`
  // members from index `first`. Neither may run guest code.
  void (*describe)(void *state, sonde_value value, sonde_value_info *out);
  void (*visit_members)(void *state, sonde_value value, size_t first, size_t count,
                        sonde_member_fn *visit, void *data);

  // Evaluates `source`, an expression or an assignment, in the scope of `node` in `frame`, and
  // returns its value or an error. In a frame without a root, only globals are in scope. Breakpoint
  // conditions are evaluated repeatedly, so cache the parsed code.
  sonde_value (*evaluate)(sonde_frame *base, sonde_frame *frame, const sonde_node *node,
                          sonde_source *source);

  // Called before a frame's body is restarted. Reverts the prologue's changes to the parameters.
  void (*rewind)(sonde_frame *frame);

  // For a language with multiple-value results: returns the first value that `result` represents,
  // or null if it represents no values. Returns an ordinary value unchanged.
  sonde_value (*first_result)(void *state, sonde_value result);

  // Returns the name of a native frame's function, or nullptr to omit the frame from stack traces.
  const char *(*name_native)(const sonde_frame *frame);

  // Returns the first comment in `source` at or after `offset`, or an empty section if there is
  // none. `offset` is 0 or the end of the previous comment. May be called on any thread. If
  // `find_comment` is nullptr, coverage recognizes exclusion markers anywhere in the text.
  sonde_section (*find_comment)(sonde_source *source, uint32_t offset);

  // `prepare_tags` and `find_nearest` run on any thread, inside a change (see root.h).
  // `prepare_tags` is called once per tag, before sites with `tags` receive probes, so that the
  // language can materialize nodes that it omitted. `find_nearest` implements step 2 of
  // sonde_nearest (see filter.h) for an `offset` in `root`; a nullptr result selects the
  // framework's default search.
  void (*prepare_tags)(sonde_root *root, sonde_tags tags);
  const sonde_node *(*find_nearest)(const sonde_root *root, uint32_t offset, sonde_tags tags);
};

#define SONDE_LANGUAGE_ABI                                                              \
  SONDE__MAKE_ABI(sizeof(sonde_language) + sizeof(sonde_thread) + sizeof(sonde_frame) + \
                  sizeof(sonde_node) + sizeof(sonde_kind) + sizeof(sonde_root) +        \
                  sizeof(sonde_root_info) + sizeof(sonde_call_site))

// Defaults for every function below:
//
// Ownership: borrows its arguments.
// Threads:   the thread of `frame` or `thread`.
// Errors:    none.

// Returns the language's instrumenter for the frame's context, for features such as debug hooks.
// Its bindings receive events from that context only, and may use only tags that the language
// declares. Their failures are raised as guest errors. They are disposed immediately before
// `destroy`.
//
// Ownership: the context owns the result.
sonde_instrumenter *sonde_language_instrumenter(const sonde_frame *frame);

// Runs guest code from inside a callback. `body` runs on a new fiber that cannot yield, in a frame
// whose caller is `frame` and whose function is null. The code emits no events and by default
// triggers no garbage collection, but counts toward the program's budgets. Pass the result to
// sonde_event_throw.
//
// Errors: returns the stack overflow error if a stack cannot be allocated.
sonde_value sonde_run_uninstrumented(sonde_frame *frame, sonde_fiber_fn *body, void *data);

// Enables garbage collection for the rest of the sonde_run_uninstrumented call whose base frame is
// `base`. Every value that the interrupted code will use, including the event's result, must be
// reachable from the language's own roots or from a slot below `top`, the first unused slot of the
// interrupted fiber. The collection and its finalizers emit events as usual. Has no effect while a
// tool may hold a value: inside a tool's code, or if a callback has made a request in this event.
//
// Errors: none.
void sonde_enable_collection(sonde_frame *base, sonde_slot *top);

// Returns true if any of the SONDE__WATCH_* `bits` is set for the thread of `frame`. In compiled
// code the result is the constant false, unless one of `bits` was set at compile time.
SONDE_INLINE bool sonde__is_watched(const sonde_frame *frame, uint32_t bits) {
  return (sonde__get_watch_mask() & bits) && sonde__is_pending(sonde_thread_of(frame), bits);
}

// Returns true if a call listener is attached.
SONDE_INLINE bool sonde_calls_watched(const sonde_frame *frame) {
  return sonde__is_watched(frame, SONDE__WATCH_CALLS);
}

// Returns true if a tool or an embedder may be listening for exit events. A language should then
// unwind a suspended fiber before deleting it, by resuming it with a kill completion, so that those
// listeners receive the outstanding exits.
// If the fiber is unreachable, the completion's payload is false, so that tools can distinguish its
// frames from those that were live when the program ended.
bool sonde_exits_watched(const sonde_frame *frame);

// Returns true if a native function may be executed inline, without sonde_call_native. Returns
// false while a call listener or an allocation listener is attached, because both require the
// native function's frame.
SONDE_INLINE bool sonde_may_skip_frames(const sonde_frame *frame) {
  return !sonde__is_watched(frame, SONDE__WATCH_CALLS | SONDE__WATCH_ALLOCATIONS);
}

void sonde__report_raise(sonde_frame *frame, sonde_value error, bool is_caught);

// Reports a new guest error to tools and returns its completion. A language must create every error
// with this function. `is_caught` specifies whether a guest handler will catch it. To rethrow an
// error, use sonde_complete.
SONDE_INLINE sonde_value sonde_raise(sonde_frame *frame, sonde_value error, bool is_caught) {
  if (sonde__is_pending(sonde_thread_of(frame), SONDE__WATCH_RAISES | SONDE__POLL_WORK)) {
    sonde__report_raise(frame, error, is_caught);
  }
  return sonde_complete(SONDE_ERROR, error);
}

// Returns the source section for an error message: that of the frame's current node or, for a
// native frame, of the nearest guest caller on the same fiber. The `source` of the result is
// nullptr if the current node is unset or has no section.
sonde_section sonde_frame_get_source_section(const sonde_frame *frame);

// Returns the kill completion that exits the program with `status`. Tools still write their
// reports.
SONDE_INLINE sonde_value sonde_make_exit_completion(int status) {
  return sonde_complete(SONDE_KILL, sonde_integer(status));
}

// Returns true if an allocation listener is attached. If so, call sonde_report_allocating with an
// estimate before each allocation, and sonde_report_allocated after it. Both may also be called
// without this check, which only avoids their overhead.
SONDE_INLINE bool sonde_allocations_watched(const sonde_frame *frame) {
  return sonde__is_watched(frame, SONDE__WATCH_ALLOCATIONS);
}
void sonde_report_allocating(sonde_frame *frame, sonde_allocation estimate);
void sonde_report_allocated(sonde_frame *frame, sonde_allocation allocation);

// Call from `collect`, after marking and before freeing. Notifies tools of each value tracked on
// this thread for which `is_alive` returns false.
void sonde_report_freed(sonde_frame *frame, bool (*is_alive)(sonde_value value));

// Memory budget accounting. The language's allocator reserves the bytes that it obtains from the
// system, and releases the bytes that it frees. If sonde_reserve_memory returns false, handle it as
// an allocation failure; the program is terminated at its next poll.
bool sonde_reserve_memory(sonde_thread *thread, size_t size);
void sonde_release_memory(sonde_thread *thread, size_t size);

// For a malloc-based heap: reports the estimate, reserves `size` bytes and allocates them. Call
// sonde_report_allocated once the new value is initialized. Both functions run listeners, so a
// SONDE_ALLOCATOR function must use sonde_reserve_memory instead, and its caller must report.
//
// Ownership: the caller owns the result, and calls `free` and then sonde_release_memory. The
//            release is unnecessary in `destroy`.
// Errors:    returns nullptr, with nothing reserved, on allocation failure or if the budget is
//            exceeded.
void *sonde_allocate(sonde_frame *frame, size_t size);

sonde_value sonde__count_steps_and_poll(sonde_frame *frame, uint64_t steps);

// Polls from library code, and counts `steps` toward the step budget. Call it about once per
// millisecond or more often in any loop whose length the guest controls. It never collects garbage.
// Returns null, or a completion to propagate.
SONDE_INLINE sonde_value sonde_charge(sonde_frame *frame, uint64_t steps) {
  bool has_work = sonde__is_pending(sonde_thread_of(frame), SONDE__POLL_WORK | SONDE__WATCH_STEPS);
  return has_work ? sonde__count_steps_and_poll(frame, steps) : sonde_null();
}

// Returns true if steps are counted, because the context has a step budget.
SONDE_INLINE bool sonde_steps_watched(const sonde_frame *frame) {
  return sonde__is_watched(frame, SONDE__WATCH_STEPS);
}

sonde_value sonde__count_steps(sonde_frame *frame, uint64_t steps);

// Counts `steps` toward the step budget without polling, so no guest or tool code runs. Use it for
// an operation whose time grows with its operands but that need not be interrupted. `steps` must
// not depend on the tier or on a profile. Returns null, or a kill completion if the budget is
// exceeded. If the caller discards that completion, the next poll terminates the program.
SONDE_INLINE sonde_value sonde_count_steps(sonde_frame *frame, uint64_t steps) {
  return sonde_steps_watched(frame) ? sonde__count_steps(frame, steps) : sonde_null();
}

// Blocks until `fd` has one of `events`, as in poll(2), or until the timeout `milliseconds`
// expires. Polls for safepoints while it blocks, as sonde_charge does. If `fd` is negative it only
// sleeps, and a negative timeout is infinite. Returns a boolean that is true if `fd` is ready; or
// null, with errno set to EINTR, after a signal whose handler lacks SA_RESTART; or a completion to
// propagate.
sonde_value sonde_poll_descriptor(sonde_frame *frame, int fd, short events, int64_t milliseconds);

// While `is_deferred` is set, the thread's polls defer actions with `has_side_effects` and errors
// that tools requested. Returns the previous setting, which the caller must restore.
bool sonde_set_side_effects_deferred(const sonde_frame *frame, bool is_deferred);

// Schedules the language's `on_interrupt` for the next poll of `thread` or the next return from a
// native function, outside guest code that a callback runs. Pending requests are merged into one
// call, to which all writes that precede them are visible.
//
// Threads: any. Async-signal-safe.
void sonde_request_interrupt(sonde_thread *thread);

// sonde_request_collection schedules the language's `collect` for the next poll of `thread`.
// sonde_collect calls `collect` immediately, with the slots below sonde_frame_top(frame) live. No
// collection runs inside guest code that a tool has called.
void sonde_request_collection(sonde_thread *thread);
sonde_value sonde_collect(sonde_frame *frame);

// Write to or flush the guest's standard output or standard error, and notify output listeners.
// Output is discarded after termination of the thread has been requested.
//
// Errors: return false and set errno if the engine's stream fails.
bool sonde_write(const sonde_frame *frame, sonde_stream stream, const void *bytes, size_t size);
bool sonde_flush(const sonde_frame *frame, sonde_stream stream);

// Return the engine's input stream, or its output or error stream, for reading, seeking and buffer
// configuration. Use sonde_write for output.
FILE *sonde_input(const sonde_frame *frame);
FILE *sonde_output(const sonde_frame *frame, sonde_stream stream);

SONDE_END_C

#endif
