// Inspection of guest values, and evaluation of code in guest frames. stack.h enumerates frames and
// variables.
//
// Garbage collection is disabled while a listener or a safepoint action runs, even if it runs guest
// code. A value that the callback obtains is therefore valid until the callback returns.
//
// Defaults for every function in this header:
//
// Ownership: borrows its arguments.
// Threads:   the frame's thread, inside a listener or a safepoint action.
// Errors:    none.
#ifndef SONDE_INSPECT_H
#define SONDE_INSPECT_H

#include <sonde/language.h>

SONDE_BEGIN_C

// sonde_value_get_info describes `value`, which belongs to the context of `frame`.
// sonde_value_visit_members visits up to `count` members of `value`, starting at index `first`.
// Neither function runs guest code. Assignments by `visit` are ignored in an action without
// `has_side_effects`.
sonde_value_info sonde_value_get_info(const sonde_frame *frame, sonde_value value);
void sonde_value_visit_members(const sonde_frame *frame, sonde_value value, size_t first,
                               size_t count, sonde_member_fn *visit, void *data);

// A cancellation token for sonde_frame_evaluate. Initialize it with {}.
//
// Threads: any, including a signal handler.
typedef struct sonde_cancel {
  bool is_set; // atomic; relaxed, because the flag publishes no other data
} sonde_cancel;

SONDE_INLINE void sonde_cancel_set(sonde_cancel *self, bool is_set) {
  __atomic_store_n(&self->is_set, is_set, __ATOMIC_RELAXED);
}

// Returns true if `self` is not nullptr and is set.
SONDE_INLINE bool sonde_is_cancelled(const sonde_cancel *self) {
  return self && __atomic_load_n(&self->is_set, __ATOMIC_RELAXED);
}

// Evaluates `source`, an expression or an assignment, in the scope of `node`, or of the frame's
// current node if `node` is nullptr. `frame` may be any frame from a stack walk (stack.h). The code
// runs as tool code (see engine.h). `cancel` may be nullptr; setting it terminates the evaluation
// at its next poll.
//
// Ownership: may retain `source`. The parse is cached for repeated evaluation at the same node.
// Errors:    SONDE_GUEST_ERROR, including for a syntax error; SONDE_STOPPED if the evaluation is
//            cancelled or exceeds its budget; SONDE_EXITED, although the program continues;
//            SONDE_BAD_STATE if the language has no `evaluate`, or in an action without
//            `has_side_effects`; SONDE_NO_MEMORY.
sonde_status sonde_frame_evaluate(sonde_frame *frame, const sonde_node *node, sonde_source *source,
                                  const sonde_cancel *cancel, sonde_value *result,
                                  sonde_error *error);

// A persistent handle, which keeps `value` alive after the callback returns.
//
// Ownership: the caller owns the result, until sonde_handle_delete or sonde_context_delete.
// Errors:    returns nullptr on allocation failure.
typedef struct sonde_handle sonde_handle;
sonde_handle *sonde_handle_new(const sonde_frame *frame, sonde_value value);

// Frees the handle, so that it no longer keeps its value alive.
//
// Ownership: consumes `self`, which may be nullptr.
// Threads:   any.
void sonde_handle_delete(sonde_handle *self);

SONDE_END_C

#endif
