// Selects the calls to inline, using the interpreter's call counts. Calls are inlined in descending
// order of frequency per node until the node budget is exhausted. The default budget is small,
// because the extra compile time of larger code outweighs its speedup.
#ifndef SONDE_COMPILER_INLINING_H
#define SONDE_COMPILER_INLINING_H

#include "compiler/compile_queue.h"
#include <sonde/array.h>
#include <sonde/call.h>

typedef enum sonde__inlining_decision {
  SONDE__UNDECIDED,
  SONDE__INLINED,
  SONDE__TOO_RARE,
  SONDE__TOO_LARGE,
  SONDE__TOO_DEEP,
  SONDE__TOO_RECURSIVE,
  SONDE__OVER_BUDGET,
  SONDE__UNAVAILABLE,
} sonde__inlining_decision;

// One edge of the call graph. Entry 0 of a plan represents the unit itself.
typedef struct sonde__planned_call {
  uint32_t caller;        // index of the caller in the plan
  uint32_t depth;         // inlining depth
  const sonde_node *node; // the node in the caller's tree that contains `site`
  const sonde_call_site *site;
  sonde_root *root;
  uint32_t size;    // the callee's node count, excluding wrappers
  double frequency; // calls per run of the unit
  sonde__inlining_decision decision;
} sonde__planned_call;

typedef struct sonde__inlining_plan {
  SONDE_ARRAY(sonde__planned_call) calls; // each call is stored after its caller
  uint32_t budget, size;                  // node counts
  uint32_t inlined_count;
} sonde__inlining_plan;

// Returns the child slot that holds the tree of `unit`.
sonde_child *sonde__unit_get_body(const sonde__unit *unit);

// Fills `plan`. Returns false on allocation failure. The caller holds the tree lock, and frees
// `plan->calls` in either case.
[[nodiscard]] bool sonde__plan_inlining(const sonde__unit *unit, uint32_t budget,
                                        sonde__inlining_plan *plan);

const char *sonde__inlining_decision_to_string(sonde__inlining_decision decision);

#endif
