// Operations on a thread that a debugger has suspended: stack and value inspection, stepping and
// unwinding.
//
// Unless documented otherwise, each function in this header:
//
// Ownership: borrows its arguments. The suspension, its frames and all guest values obtained from
//            it are valid until `on_suspend` returns.
// Threads:   the suspended thread only, inside `on_suspend`.
// Errors:    none.
#ifndef SONDE_SUSPENDED_THREAD_H
#define SONDE_SUSPENDED_THREAD_H

#include <sonde/inspect.h>
#include <sonde/tool.h>

SONDE_BEGIN_C

typedef struct sonde_hit {
  uint32_t breakpoint;
  const char *problem; // the error message if the breakpoint's condition failed, or nullptr
} sonde_hit;

typedef struct sonde_suspension_frame {
  sonde_stack_entry entry; // in the innermost frame, `entry.section` is the section of `node`
  const sonde_node *node;  // the frame's current node, or nullptr
} sonde_suspension_frame;

typedef struct sonde_suspension_stack {
  const sonde_suspension_frame *frames; // innermost frame first
  size_t count;
} sonde_suspension_stack;

// Breakpoint hits, a completed step and a pause request at the same node produce one suspension.
typedef struct sonde_suspension {
  uint32_t thread;
  const sonde_hit *hits; // in ascending order of breakpoint ID
  size_t hit_count;
  bool ends_step, is_pause;

  bool is_after; // the node has executed; `value` is its result, or null after an abrupt completion
  bool is_error; // `value` is an error that is being raised
  bool is_caught;
  sonde_value value;

  // After a step out of a function that returned normally, its first return value; otherwise
  // nullptr.
  const sonde_value *returned;

  sonde_suspension_stack
      stack; // The running fiber's frames, then its resumers' frames. May be empty.
} sonde_suspension;

// Returns the stacks of the thread's suspended coroutines, and stores their number in `*count`.
//
// Errors: on allocation failure, some stacks are omitted.
const sonde_suspension_stack *sonde_suspension_get_coroutines(sonde_suspension *self,
                                                              size_t *count);

// Value inspection. Only sonde_suspension_evaluate_expression runs guest code.

// A scope of a frame, or a value with members. Variables are indexed from 0; in a scope, they are
// ordered from the innermost block outward.
typedef struct sonde_variable_container {
  const sonde_suspension_frame *frame; // nullptr if the container is `value`
  sonde_scope_kind scope;
  sonde_value value;
} sonde_variable_container;

// Receives one variable or member. `name` is valid until the callback returns. Names are unique
// within a scope: a shadowed variable has a numeric suffix, as in "x #2". A member key that is not
// an identifier is enclosed in brackets.
typedef void sonde_item_fn(void *data, const char *name, sonde_value value);

// Returns the type and member counts of `container`. The variables of a scope count as fields.
sonde_value_info sonde_suspension_get_value_info(sonde_suspension *self,
                                                 sonde_variable_container container);

// Calls `visit` for up to `count` variables of `container`, starting at index `first`.
//
// Errors: SONDE_NO_MEMORY if variables were omitted on allocation failure.
sonde_status sonde_suspension_list_variables(sonde_suspension *self,
                                             sonde_variable_container container, size_t first,
                                             size_t count, sonde_item_fn *visit, void *data);

// Assigns `value` to the variable that sonde_suspension_list_variables reports as `name`.
//
// Errors: SONDE_BAD_ARGUMENT if the variable does not exist or is read-only.
sonde_status sonde_suspension_set_variable(sonde_suspension *self,
                                           sonde_variable_container container, const char *name,
                                           sonde_value value, sonde_error *error);

// Formats `value` as a human-readable string of about `width` bytes. Strings are quoted and
// escaped, and a value with elements or fields shows its first members. If `width` is 0, returns
// the language's display string verbatim, up to the first NUL.
//
// Ownership: the caller frees the result.
// Errors:    returns nullptr on allocation failure.
char *sonde_suspension_format_value(sonde_suspension *self, sonde_value value, size_t width);

// Looks up `path`, a variable name or a member path such as "a.b.c", without running guest code. If
// `path` resolves, stores its value in `*out` and returns true. If `frame` is nullptr, only globals
// are searched.
bool sonde_suspension_find_variable(sonde_suspension *self, const sonde_suspension_frame *frame,
                                    const char *path, sonde_value *out);

// Visits each completion of the identifier at the end of `text`, and returns that identifier's
// offset in `text`. Resolves member paths as sonde_suspension_find_variable does.
size_t sonde_suspension_list_completions(sonde_suspension *self,
                                         const sonde_suspension_frame *frame, const char *text,
                                         sonde_item_fn *visit, void *data);

// Returns the index of the innermost frame that has source code, or 0 if no frame has any.
size_t sonde_suspension_get_default_frame_index(const sonde_suspension *self);

// Evaluates an expression or an assignment in `frame`, or in the innermost frame if `frame` is
// nullptr.
//
// Errors: as for sonde_frame_evaluate, which also documents `cancel`.
sonde_status sonde_suspension_evaluate_expression(sonde_suspension *self,
                                                  const sonde_suspension_frame *frame,
                                                  const char *text, const sonde_cancel *cancel,
                                                  sonde_value *result, sonde_error *error);

// Execution requests. They are applied in order after `on_suspend` returns, and the thread suspends
// after the last step. Breakpoints stay active, and a suspension at a breakpoint discards the
// remaining steps.

typedef enum sonde_step_kind {
  SONDE_STEP_INTO, // runs to the next statement in any function
  // Runs to the next statement in the current activation or one of its callers. The step stays in
  // the current coroutine until that coroutine finishes.
  SONDE_STEP_OVER,
  SONDE_STEP_OUT, // runs to the next statement in a caller of the current activation
} sonde_step_kind;

typedef struct sonde_step {
  sonde_step_kind kind;
  uint32_t count; // the repeat count; at least 1
  // If true, the step can also end before and after each expression. Stepping over an expression
  // skips its subexpressions, and stepping out runs to the end of the enclosing expression. A
  // sequence of expression steps does not suspend after an expression that was entered before the
  // sequence began.
  bool by_expression;
} sonde_step;

// Appends `step` to the thread's step queue.
//
// Errors: SONDE_BAD_ARGUMENT if `step.count` is 0, or if `step.by_expression` is set without
//         `steps_by_expression`; SONDE_BAD_STATE if termination was requested; SONDE_NO_MEMORY.
sonde_status sonde_suspension_request_step(sonde_suspension *self, sonde_step step,
                                           sonde_error *error);

// sonde_suspension_restart_frame and sonde_suspension_force_return unwind to `frame`, an element of
// `self->stack`, and run the cleanup handlers of the unwound frames. The former then re-executes
// `frame` with the current values of its parameters; the latter makes `frame` return `value`.
// Queued steps start after the unwind. If the thread is suspended at an error that terminates its
// coroutine before the unwind can start, no unwind occurs.
//
// Errors: SONDE_BAD_ARGUMENT if `frame` is native or belongs to another stack; SONDE_BAD_STATE
//         unless this is the suspension's first request; SONDE_NO_MEMORY.
sonde_status sonde_suspension_restart_frame(sonde_suspension *self,
                                            const sonde_suspension_frame *frame,
                                            sonde_error *error);
sonde_status sonde_suspension_force_return(sonde_suspension *self,
                                           const sonde_suspension_frame *frame, sonde_value value,
                                           sonde_error *error);

// Terminates execution in the thread's context with SONDE_STOPPED. Overrides all other requests.
void sonde_suspension_terminate_context(sonde_suspension *self);

SONDE_END_C

#endif
