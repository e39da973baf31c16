// The private fields of a root, and tree traversal.
//
// Unloading frees the tree immediately, unless it is pinned. The struct remains allocated until its
// last reference is released, so lists, call sites and compiled code can refer to a root without
// retaining its tree, and its address is not reused while they do.
#ifndef SONDE_AST_ROOT_H
#define SONDE_AST_ROOT_H

#include "ast/shared_state.h"
#include <stdatomic.h>

// One chunk of a root's arena.
typedef struct sonde__chunk {
  struct sonde__chunk *next;
  size_t used, capacity;
  char bytes[];
} sonde__chunk;

// A list entry for a call site that has recorded target roots, and therefore holds references to
// those roots.
typedef struct sonde__site_link {
  struct sonde__site_link *next;
  struct sonde_call_site *site;
} sonde__site_link;

// The arguments and current state of one sonde_node_fuse call.
typedef struct sonde__fusion {
  struct sonde__fusion *next;
  sonde_node *node;
  const sonde_kind *unfused, *fused;
  sonde_tags hidden_tags;
  bool is_applied;
} sonde__fusion;

typedef struct sonde__node_link {
  struct sonde__node_link *next;
  const sonde_node *node;
} sonde__node_link;

typedef struct sonde__root {
  sonde_root base;
  sonde__shared_state *shared_state;
  const sonde_language *language;
  const sonde_context *context;
  uint64_t number;
  atomic_uint reference_count;
  atomic_uint pin_count; // references to the tree: one while loaded, plus each sonde__root_pin

  // Set by sonde_root_publish, and valid until the root is unloaded.
  const char *name;
  uint32_t start, length;
  bool is_internal, is_hidden, is_published;

  // Guarded by the tree lock.
  bool is_unloaded; // check before accessing the tree through an unpinned reference
  uint64_t version;
  uint64_t rewrite_count; // incremented by each change that the language makes to the tree
  uint32_t node_count;
  sonde__chunk *chunks;
  sonde__site_link *sites;
  sonde__fusion *fusions;
  sonde__node_link *nodes;        // all nodes; only if `shared_state->tracks_nodes` is set
  sonde_source **_Atomic sources; // also read without the lock; old arrays stay in the arena
  uint32_t source_count;          // sources[0] may be nullptr

  bool has_spilled; // atomic: a call of this root has required a new value stack segment

  void *probes; // owned by the instrumentation layer
  void *code;   // owned by the compiler
} sonde__root;

static inline sonde__root *sonde__as_root(const sonde_root *root) {
  return (sonde__root *)root;
}

sonde_root *sonde__root_retain(sonde_root *root);
void sonde__root_release(sonde_root *root);

// A pin keeps the tree readable after the root is unloaded, so that a tool can access it with no
// lock held. `root` must be loaded when it is pinned. The last unpin frees the tree.
void sonde__root_pin(sonde_root *root);
void sonde__root_unpin(sonde_root *root);

// Increments `version`, which invalidates all compiled code that includes `root`. The caller holds
// the tree lock.
void sonde__root_increment_version(sonde_root *root);

// Sets the kind of `self->node` to `fused` if `is_applied`, and otherwise to `unfused`. Returns
// true if the kind changed.
bool sonde__fusion_apply(sonde__fusion *self, bool is_applied);

// The common header of instrumentation wrappers. A wrapper has no section and no tags, and its kind
// lists `wrapped` as the only child.
typedef struct sonde__wrapper {
  sonde_node base;
  sonde_child wrapped;
} sonde__wrapper;

// The value of `sonde_node.source` that identifies a wrapper.
static constexpr uint16_t SONDE__WRAPPER_SOURCE = UINT16_MAX;

static inline bool sonde__is_wrapper(const sonde_node *node) {
  return node->source == SONDE__WRAPPER_SOURCE;
}

// Calls `visit` for `top` and each non-empty child slot below it, in preorder and field order,
// without recursion. `visit` may replace the node in `child`; the traversal descends into the
// replacement. It does not visit a wrapper's `wrapped` slot. If `visit` returns false, the subtree
// is skipped. The caller holds the tree lock. Returns false on allocation failure.
[[nodiscard]] bool sonde__walk_tree(sonde_child *top, bool (*visit)(void *data, sonde_child *child),
                                    void *data);

// A visitor for sonde__walk_tree_with_state, which is like sonde__walk_tree but also visits empty
// child slots. Returns the node to descend into, or nullptr to skip the subtree. `*state` is the
// value that the visit of the parent stored; the visitor may modify it for the children of `child`.
typedef const sonde_node *sonde__state_visitor_fn(void *data, sonde_child *child, uintptr_t *state);
[[nodiscard]] bool sonde__walk_tree_with_state(sonde_child *top, uintptr_t state,
                                               sonde__state_visitor_fn *visit, void *data);

// Returns the child slots of `field` in `node`; the list is empty if `field` has no children.
sonde_children sonde__get_field_children(const sonde_node *node, const sonde_field *field);

#endif
