// Functions that rewrite a published AST: kind changes, subtree replacement and node fusion.
#include "ast/root.h"

// Returns the instrumentation hooks, or nullptr if `root` is not registered with instrumentation.
static const sonde__root_hooks *get_root_hooks(const sonde_root *root) {
  const sonde__root *self = sonde__as_root(root);
  return self->probes ? &self->shared_state->roots : nullptr;
}

void sonde__root_increment_version(sonde_root *root) {
  sonde__root *self = sonde__as_root(root);
  self->version++;
  const sonde__code_hooks *hooks = &self->shared_state->code;
  if (hooks->on_change) hooks->on_change(hooks->data, root);
}

void sonde_root_begin_change(sonde_root *root) {
  pthread_mutex_lock(&sonde__as_root(root)->shared_state->tree_lock);
  const sonde__root_hooks *hooks = get_root_hooks(root);
  if (hooks) hooks->on_begin_change(hooks->data, root);
}

void sonde_root_end_change(sonde_root *root) {
  sonde__as_root(root)->rewrite_count++;
  sonde__root_increment_version(root);
  sonde__shared_state *shared_state = sonde__as_root(root)->shared_state;
  if (sonde__as_root(root)->probes) {
    shared_state->roots.end_change(shared_state->roots.data, root);
  } else {
    pthread_mutex_unlock(&shared_state->tree_lock);
  }
}

void sonde_node_become(sonde_node *node, const sonde_kind *kind) {
  // A probe may read `kind` without the tree lock. Kinds are immutable, so relaxed is sufficient.
  __atomic_store_n(&node->kind, kind, __ATOMIC_RELAXED);
  // Pairs with the acquire load in sonde_executor, to publish the fields that the new kind reads.
  __atomic_store_n(&node->execute, kind->execute, __ATOMIC_RELEASE);
}

sonde_status sonde_root_replace(sonde_root *root, sonde_child *child, sonde_node *node) {
  const sonde__root_hooks *hooks = get_root_hooks(root);
  if (hooks) return hooks->replace(hooks->data, root, child, node);
  __atomic_store_n(&child->node, node, __ATOMIC_RELEASE); // pairs with sonde_execute
  return SONDE_OK;
}

bool sonde__fusion_apply(sonde__fusion *self, bool is_applied) {
  // If the language has changed the node to a kind other than `fused` or `unfused`, keep that kind.
  const sonde_kind *expected = self->is_applied ? self->fused : self->unfused;
  if (is_applied == self->is_applied || self->node->kind != expected) return false;
  self->is_applied = is_applied;
  sonde_node_become(self->node, is_applied ? self->fused : self->unfused);
  return true;
}

void sonde_node_fuse(sonde_root *root, sonde_node *node, const sonde_kind *fused,
                     sonde_tags hidden_tags) {
  sonde__root *self = sonde__as_root(root);
  sonde__fusion *fusion = sonde_root_allocate(root, sizeof *fusion);
  if (!fusion) return;
  *fusion = (sonde__fusion){self->fusions, node, node->kind, fused, hidden_tags, false};
  self->fusions = fusion;
  if (!get_root_hooks(root))
    sonde__fusion_apply(fusion, true); // otherwise sonde_root_end_change selects the kind
}

// Adds `direction` to the profile of `node`, unless the node has a branch probe. The tree lock
// prevents the bit from being set after a new branch probe has moved the direction bits to the
// probe's profile.
void sonde__profile_add_direction(sonde_node *node, const sonde_frame *frame, uint32_t direction) {
  if (sonde_profile_has_state(node, direction)) return;
  pthread_mutex_t *lock = &sonde__as_root(frame->root)->shared_state->tree_lock;
  pthread_mutex_lock(lock);
  if (!sonde__get_branch_probe(node)) sonde_profile_add_state(node, direction);
  pthread_mutex_unlock(lock);
}
