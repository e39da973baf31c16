// Inspection of guest stacks and variables, in any language and in both tiers. No function here
// runs guest code.
//
// Ownership: every argument is borrowed. The arguments of `visit` are valid until it returns, and
//            frames until the enclosing listener or action returns.
// Threads:   the frame's thread, inside a listener or a safepoint action.
// Errors:    none.
#ifndef SONDE_STACK_H
#define SONDE_STACK_H

#include <sonde/language.h>

SONDE_BEGIN_C

// One frame of a stack walk. Inlined calls are reported like any other call.
typedef struct sonde_stack_entry {
  sonde_frame *frame; // `frame->root` is nullptr for a native function
  const sonde_fiber *fiber;
  const char *name; // may be nullptr
  // The source section of the current node, or of the root if there is no current node. Empty for a
  // native function.
  sonde_section section;
} sonde_stack_entry;

// A stack visitor. Returns true to continue the walk.
typedef bool sonde_stack_fn(void *data, const sonde_stack_entry *entry);

// Visits the frames of the running fiber from `frame` outward, and then those of each fiber in its
// chain of resumers. Hidden roots and unnamed native functions are omitted.
void sonde_stack_walk(sonde_frame *frame, sonde_stack_fn *visit, void *data);

// Returns true if sonde_stack_walk would visit `frame`.
bool sonde_frame_is_listed(sonde_frame *frame);

// Visits the frames of every suspended fiber of the thread of `frame`. Each fiber is walked from
// its innermost frame outward.
void sonde_stack_walk_suspended(sonde_frame *frame, sonde_stack_fn *visit, void *data);

// Visits the variables that are in scope at `node`, or at the frame's current node if `node` is
// nullptr. Scopes are visited innermost first, so the first variable with a given name shadows the
// others. Assignments are ignored in an action without `has_side_effects`.
void sonde_frame_visit_variables(sonde_frame *frame, const sonde_node *node,
                                 sonde_variable_fn *visit, void *data);

// Like sonde_frame_visit_variables, for the global scope. Requires no frame.
//
// Threads: any thread that could currently enter the context.
void sonde_context_visit_globals(sonde_context *context, sonde_variable_fn *visit, void *data);

// Extracts the guest value from the `result` of an exit, return or input event: the payload of a
// normal, return or error completion, the result that sonde_event_force supplied for skipped code,
// and otherwise null. For multiple values, returns the first. Call it before displaying a result.
sonde_value sonde_result_value(const sonde_frame *frame, sonde_value result);

// Returns the context in which `frame` runs.
sonde_context *sonde_frame_context(const sonde_frame *frame);

SONDE_END_C

#endif
