// A language-independent debugger: sessions and breakpoints. suspended_thread.h declares the
// operations on a suspended thread, and docs/debugging.md has an example.
//
//   sonde_debugger_config config = {.on_suspend = on_suspend};
//   sonde_breakpoint_info info = {.path = "a.lua", .line = 3};
//   sonde_status status = sonde_debugger_new(engine, instrumenter, &config, &debugger, &error);
//   if (status == SONDE_OK) status = sonde_breakpoint_add(debugger, &info, &id, &error);
//
// An engine can have several independent sessions. A session with no step in progress has probes
// only at its breakpoints.
//
// Unless documented otherwise, each function in this header:
//
// Ownership: borrows its arguments.
// Threads:   any thread, including inside the session's callbacks. Not async-signal-safe.
// Errors:    none.
#ifndef SONDE_DEBUG_H
#define SONDE_DEBUG_H

#include <sonde/suspended_thread.h>

SONDE_BEGIN_C

typedef struct sonde_debugger sonde_debugger;

typedef enum sonde_breakpoint_kind {
  SONDE_BREAK_AT_POSITION,
  SONDE_BREAK_AT_FUNCTION,
  SONDE_BREAK_AT_ERROR, // suspends where an error is raised
  SONDE_BREAK_AT_HALT,  // suspends at nodes tagged "halt"; predefined as breakpoint ID 0
} sonde_breakpoint_kind;

typedef struct sonde_breakpoint_info {
  sonde_breakpoint_kind kind;

  // For SONDE_BREAK_AT_POSITION. The breakpoint binds to the statement nearest to `line`; if
  // `column` is nonzero, to the nearest statement or call. It applies to `source` or, if that is
  // nullptr, to each current or future source that matches `path`. `path` is any path to a file, a
  // file: URI, a suffix of a file's path, or a source name.
  sonde_source *source;
  const char *path;
  uint32_t line, column;
  bool is_after; // suspend after the node that ends at the position has executed

  // For SONDE_BREAK_AT_FUNCTION: the function's name, or its suffix after a dot or a colon.
  const char *function;

  bool on_caught, on_uncaught; // the error categories that trigger SONDE_BREAK_AT_ERROR

  // Optional guest expression. Reaching the breakpoint counts as a *hit* unless `condition`
  // evaluates to false. If `condition` raises an error or its value is not a boolean, the thread
  // suspends regardless of `ignore_count`, `period` and `message`.
  const char *condition;
  uint64_t ignore_count; // the number of initial hits that do not suspend
  uint64_t period;       // if nonzero, suspend only on hit counts divisible by `period`
  bool is_one_shot;      // disable the breakpoint after it first triggers
  // Optional. If non-null, the breakpoint is a logpoint: instead of suspending the thread, it
  // passes `message` to `on_log`, with each {expression} replaced by its value.
  const char *message;
} sonde_breakpoint_info;

typedef struct sonde_breakpoint_state {
  uint32_t id;
  bool is_enabled;
  uint64_t hit_count;
  // The section that the breakpoint was last bound to. `section.source` is nullptr for an error or
  // halt breakpoint, and while the breakpoint is unbound.
  sonde_section section;
  const char *problem; // the reason the breakpoint is unbound, or nullptr
} sonde_breakpoint_state;

// Receives the state of a breakpoint. `state` and the data it points to are valid until the
// callback returns.
typedef void sonde_breakpoint_fn(void *data, const sonde_breakpoint_state *state);

// Callbacks run with no lock held, and concurrently if the guest has several threads. Only
// `on_suspend` is required.
typedef struct sonde_debugger_config {
  // Called on a thread when it suspends. The thread stays suspended until this callback returns,
  // then applies any requests that were made on `suspension` and resumes.
  void (*on_suspend)(void *data, sonde_suspension *suspension);
  sonde_breakpoint_fn *on_bound; // called when a breakpoint is bound or rebound
  void (*on_log)(void *data, uint32_t breakpoint, const char *text);
  // Called when a guest thread starts or exits.
  void (*on_thread)(void *data, uint32_t thread, bool has_started);
  void (*on_release)(void *data); // called once, on any thread, after all other callbacks
  void *data;

  bool steps_by_expression; // permits steps with `by_expression` set
  bool steps_into_internal;
  // Steps end only in sources that this predicate accepts. The rules for predicates in filter.h
  // apply.
  bool (*steps_into)(void *data, const sonde_source *source);
} sonde_debugger_config;

// Starts a debugger session and stores it in `*out`. `instrumenter` must belong to `engine` or to
// one of its tools.
//
// Ownership: copies `config`, and borrows `config->data` until `on_release`. The caller owns the
//            session, and must delete it before `instrumenter` is disposed.
// Errors:    SONDE_BAD_ARGUMENT if `on_suspend` is nullptr; any error from attaching a listener.
//            `on_release` is not called after a failure.
sonde_status sonde_debugger_new(sonde_engine *engine, sonde_instrumenter *instrumenter,
                                const sonde_debugger_config *config, sonde_debugger **out,
                                sonde_error *error);

// Removes the session's breakpoints and cancels its steps. Does not wait for callbacks: a suspended
// thread resumes when its `on_suspend` returns.
//
// Ownership: consumes `self`, which may be nullptr.
void sonde_debugger_delete(sonde_debugger *self);

// Suspends the thread with ID `thread`, or all threads if it is 0, at the next safepoint poll, even
// if the thread is currently suspended. If no such thread is in guest code, the next statement that
// executes suspends.
//
// Errors: SONDE_NO_MEMORY.
sonde_status sonde_debugger_pause(sonde_debugger *self, uint32_t thread, sonde_error *error);

// Writes up to `capacity` guest thread IDs to `out`, and returns the total thread count. IDs start
// at 1 and are never reused.
size_t sonde_debugger_threads(sonde_debugger *self, uint32_t *out, size_t capacity);

// Activates or deactivates all breakpoints of `kind`, without changing their `is_enabled` flags.
//
// Errors: SONDE_BAD_ARGUMENT for an invalid `kind`; any error from attaching a listener.
sonde_status sonde_debugger_activate(sonde_debugger *self, sonde_breakpoint_kind kind,
                                     bool is_active, sonde_error *error);

// Adds an enabled breakpoint. IDs start at 1 and are never reused. `id` may be nullptr; `*id` is
// set before `on_bound` is called for code that is already loaded.
//
// Ownership: copies `info`, and retains `info->source`.
// Errors:    SONDE_BAD_ARGUMENT if a field that `info->kind` requires is missing or invalid; any
//            error from attaching a listener.
sonde_status sonde_breakpoint_add(sonde_debugger *self, const sonde_breakpoint_info *info,
                                  uint32_t *id, sonde_error *error);

// Enables or disables breakpoint `id`, according to `is_enabled`.
//
// Errors: SONDE_BAD_ARGUMENT for an unknown `id`; any error from attaching a listener.
sonde_status sonde_breakpoint_enable(sonde_debugger *self, uint32_t id, bool is_enabled,
                                     sonde_error *error);

// sonde_breakpoint_set_condition replaces the condition, or removes it if `condition` is nullptr.
// sonde_breakpoint_ignore makes the breakpoint skip its next `count` hits.
//
// Ownership: copies `condition`.
// Errors:    SONDE_BAD_ARGUMENT for an unknown `id`; SONDE_NO_MEMORY.
sonde_status sonde_breakpoint_set_condition(sonde_debugger *self, uint32_t id,
                                            const char *condition, sonde_error *error);
sonde_status sonde_breakpoint_ignore(sonde_debugger *self, uint32_t id, uint64_t count,
                                     sonde_error *error);

// sonde_breakpoint_remove deletes breakpoint `id`. sonde_breakpoint_read passes the breakpoint's
// state to `visit`, on the calling thread and with no lock held. Both functions return false for an
// unknown `id`.
bool sonde_breakpoint_remove(sonde_debugger *self, uint32_t id);
bool sonde_breakpoint_read(sonde_debugger *self, uint32_t id, sonde_breakpoint_fn *visit,
                           void *data);

// Visits each loaded site that has one of `tags`. `source` and `path` select sources as in
// sonde_breakpoint_info; if both are nullptr, all non-internal sources are selected.
//
// Ownership: `site` is valid until `visit` returns.
// Errors:    as for sonde_query_sites.
sonde_status sonde_debugger_visit_sites(sonde_debugger *self, sonde_source *source,
                                        const char *path, sonde_tags tags,
                                        void (*visit)(void *data, const sonde_site *site),
                                        void *data, sonde_error *error);

SONDE_END_C

#endif
