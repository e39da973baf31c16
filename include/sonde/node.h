// For interpreter authors: AST nodes.
//
// A node is a struct whose first member is a sonde_node. Its kind specifies its execute function
// and its fields; tree traversal, instrumentation and compilation all use that description. Node
// code does not depend on any tool or on the compiler. root.h builds trees, and call.h calls them.
//
// Ownership: a root owns its nodes.
// Threads:   the frame's thread. Several threads may execute one tree concurrently if its nodes
//            modify only their profile and atomic fields.
// Errors:    returned as completions.
#ifndef SONDE_NODE_H
#define SONDE_NODE_H

#include <sonde/frame.h>

SONDE_BEGIN_C

typedef sonde_value sonde_execute_fn(sonde_node *node, sonde_frame *frame);
typedef struct sonde_kind sonde_kind;
typedef struct sonde_snapshot sonde_snapshot;

struct sonde_node {
  sonde_execute_fn *execute; // a copy of `kind->execute`, which saves one load
  const sonde_kind *kind;
  uint32_t start, length; // the source section; a `length` of 0 means no section
  sonde_tags tags;        // a node with a section and a tag is instrumentable
  uint16_t profile;       // atomic: see sonde_profile_has_state
  uint16_t source;        // 0 for the root's own source; see sonde_root_add_source
};

// A child slot, which may be empty. Instrumentation inserts and removes wrappers in child slots, so
// after the root is published, a slot must be read only with sonde_execute and
// sonde_child_get_raw_node.
typedef struct sonde_child {
  sonde_node *node;
} sonde_child;

typedef struct sonde_children {
  sonde_child *items;
  uint32_t count;
} sonde_children;

typedef enum sonde_field_type {
  SONDE_FIELD_CHILD,
  SONDE_FIELD_CHILDREN,
  SONDE_FIELD_NUMBER, // an unsigned integer, shown in dumps
} sonde_field_type;

typedef struct sonde_field {
  const char *name;
  sonde_field_type type;
  uint16_t offset, size;
} sonde_field;

struct sonde_kind {
  const char *name;
  size_t size;
  sonde_execute_fn *execute;
  sonde_tags tags;           // the initial tags of new nodes
  const sonde_field *fields; // SONDE_FIELDS(...), with children in execution order; or nullptr

  // Optional. Called with the tree lock held, before the node is copied for the compiler.
  void (*on_snapshot)(sonde_root *root, sonde_node *node, sonde_snapshot *snapshot);

  // Optional. Called when a tool forces a normal completion of a node that was skipped or failed.
  // Establishes the state that later nodes depend on, such as a variable's initial value, and
  // returns null or an error.
  sonde_execute_fn *on_forced;
};

#define SONDE_FIELDS(...) ((const sonde_field[]){__VA_ARGS__, {0}})
#define SONDE_CHILD(type, field) SONDE__DESCRIBE_FIELD(SONDE_FIELD_CHILD, type, field)
#define SONDE_CHILDREN(type, field) SONDE__DESCRIBE_FIELD(SONDE_FIELD_CHILDREN, type, field)
#define SONDE_NUMBER(type, field) SONDE__DESCRIBE_FIELD(SONDE_FIELD_NUMBER, type, field)
#define SONDE__DESCRIBE_FIELD(as, type, field) \
  {#field, as, offsetof(type, field), sizeof(((type *)0)->field)}

// Returns the current content of `child`: the language's node, a wrapper around it, or nullptr. A
// parent may execute a simple child inline if the result has that child's kind. A probe on the
// child has a different kind, so instrumentation disables such a fast path automatically.
SONDE_INLINE sonde_node *sonde_child_get_raw_node(const sonde_child *child) {
  return (sonde_node *)sonde_constant_pointer(&child->node);
}

// Returns the execute function of `node`. Only the interpreter may call the result directly.
SONDE_INLINE sonde_execute_fn *sonde_executor(const sonde_node *node) {
  return __atomic_load_n(&node->execute, __ATOMIC_ACQUIRE); // pairs with sonde_node_become
}

// Executes `child`, which must not be empty.
SONDE__INTRINSIC sonde_value sonde_execute(const sonde_child *child, sonde_frame *frame) {
  // Pairs with the release store that inserts a wrapper.
  sonde_node *node = __atomic_load_n(&child->node, __ATOMIC_ACQUIRE);
  return sonde_executor(node)(node, frame);
}

// Executes `child` after a C stack check, which extends the stack or raises a stack overflow error.
// A parser that allows trees deeper than 200 nodes must use this function at least once every 200
// levels.
sonde_value sonde_execute_deep(const sonde_child *child, sonde_frame *frame);

sonde_value sonde__resume_sequence(const sonde_children *list, uint32_t first, sonde_frame *frame);

// Executes statements in order, and returns null or the first abrupt completion. Every statement
// must be executed through this function, because it is where compiled code checks for invalidation
// by new probes.
SONDE_INLINE sonde_value sonde_sequence(const sonde_children *list, sonde_frame *frame) {
  const sonde_child *items = list->items;
  uint32_t count = list->count;
  SONDE_EACH(i, count) {
    if (sonde__is_deoptimizing() || sonde__is_size_limit_reached(i))
      return sonde__resume_sequence(list, i, frame);
    sonde_value result = sonde_execute(&items[i], frame);
    if (sonde_is_abrupt(result)) return result;
  }
  return sonde_null();
}

// Profiles. A node's profile has one bit for each state that it has observed, and the compiler
// omits the code for the other states:
//
//   if (sonde_profile_has_state(node, INTEGERS) && both_are_integers) return the sum;
//   sonde_deoptimize_unless_profiled(node, OTHERS);
//   return add_generic(node, left, right); // adds INTEGERS or OTHERS to the profile
//
// A profile affects only performance. sonde_profile_has_state may return false at any time, so the
// generic path must handle every case. The low 13 bits are available to the language.
enum {
  SONDE__PROFILE_INVALIDATED = 1 << 13,
  SONDE__PROFILE_TAKEN = 1 << 14,
  SONDE__PROFILE_NOT_TAKEN = 1 << 15
};

SONDE__INTRINSIC uint32_t sonde__load_profile(const sonde_node *node) {
  return __atomic_load_n(&node->profile, __ATOMIC_RELAXED); // relaxed: the profile is only a hint
}

// Returns true if the profile of `node` contains any of `states`.
SONDE_INLINE bool sonde_profile_has_state(const sonde_node *node, uint32_t states) {
  return (sonde__load_profile(node) & states) != 0;
}

// Adds `states` to the profile of `node`. Deoptimizes if the profile lacks any of `states`.
SONDE_INLINE void sonde_profile_add_state(sonde_node *node, uint32_t states) {
  if (SONDE_LIKELY((sonde__load_profile(node) & states) == states)) return;
  sonde_deoptimize();
  __atomic_fetch_or(&node->profile, (uint16_t)states, __ATOMIC_RELAXED); // relaxed: only a hint
}

// Excludes the code after this call from compilation until the profile of `node` contains one of
// `states`.
SONDE_INLINE void sonde_deoptimize_unless_profiled(const sonde_node *node, uint32_t states) {
  if (!sonde_profile_has_state(node, states)) sonde_deoptimize();
}

void sonde__profile_add_direction(sonde_node *node, const sonde_frame *frame, uint32_t direction);
void sonde__report_branch(sonde_node *probe, sonde_frame *frame, bool direction);

// Returns the probe that receives the branch events of `node`, or nullptr. A node whose kind has
// SONDE_TAG_BRANCH stores that pointer in the word that precedes it.
SONDE_INLINE sonde_node *sonde__get_branch_probe(const sonde_node *node) {
  sonde_node *probe = (sonde_node *)sonde_constant_pointer((const sonde_child *)node - 1);
  return SONDE_UNLIKELY(probe) && (node->tags & SONDE_TAG_BRANCH) ? probe : nullptr;
}

// Records `direction` in the branch profile of `node`. While `node` has a branch probe, the two
// direction bits are stored in the probe's profile instead, so that the node's profile test always
// fails and every branch is reported to the probe.
SONDE_INLINE void sonde__record_branch(sonde_node *node, sonde_frame *frame, uint32_t direction) {
  if (SONDE_LIKELY(sonde_profile_has_state(node, direction))) return;
  sonde_node *probe = sonde__get_branch_probe(node);
  if (probe) {
    sonde_profile_add_state(probe, direction);
    sonde__report_branch(probe, frame, direction == SONDE__PROFILE_TAKEN);
  } else {
    sonde_deoptimize();
    sonde__profile_add_direction(node, frame, direction);
  }
}

// Profiles a branch and returns `taken`. Use it for every conditional branch of the guest program,
// at most one per node; a direction that was never taken is not compiled. Tools receive the event
// only if the node's kind has SONDE_TAG_BRANCH. Do not add that tag to a node whose kind lacks it.
SONDE_INLINE bool sonde_branch(sonde_node *node, sonde_frame *frame, bool taken) {
  if (taken) {
    sonde__record_branch(node, frame, SONDE__PROFILE_TAKEN);
    return true;
  }
  sonde__record_branch(node, frame, SONDE__PROFILE_NOT_TAKEN);
  return false;
}

// Like sonde_branch, for a loop condition. Both directions are always compiled, because a loop that
// becomes hot in its first execution has not yet taken its exit.
SONDE_INLINE bool sonde_loop_branch(sonde_node *node, sonde_frame *frame, bool continues) {
  sonde_node *probe = sonde__get_branch_probe(node);
  if (probe) sonde__report_branch(probe, frame, continues);
  return SONDE_LIKELY(continues);
}

// A speculative condition that is valid until it is permanently invalidated. Initialize it with {}.
typedef struct sonde_assumption {
  bool broken; // atomic: set by sonde_assumption_invalidate
} sonde_assumption;

// Returns true if `assumption` is valid. The code for an invalid assumption is not compiled until
// `node` has observed the invalidation.
SONDE_INLINE bool sonde_assumption_is_valid(sonde_node *node, const sonde_assumption *assumption) {
  // A relaxed load is sufficient: other threads observe an invalidation by their next poll.
  if (SONDE_LIKELY(!__atomic_load_n(&assumption->broken, __ATOMIC_RELAXED))) return true;
  sonde_profile_add_state(node, SONDE__PROFILE_INVALIDATED);
  return false;
}

// Invalidates `assumption`. May be called from any thread.
SONDE_INLINE void sonde_assumption_invalidate(sonde_assumption *assumption) {
  __atomic_store_n(&assumption->broken, true, __ATOMIC_RELAXED); // see sonde_assumption_is_valid
}

SONDE_END_C

#endif
