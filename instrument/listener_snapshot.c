#include "instrument/listener_snapshot.h"
#include <stdlib.h>

static void release_snapshot(sonde__retired_block *block) {
  sonde__listener_snapshot *self = (sonde__listener_snapshot *)block;
  for (size_t i = 0; i < self->count; i++) sonde__refcounted_release(&self->bindings[i]->header);
  free(self);
}

static void add_binding(sonde__listener_snapshot *self, sonde_binding *binding) {
  sonde__refcounted_retain(&binding->header);
  self->bindings[self->count++] = binding;
}

// Publishes a snapshot of the live bindings followed by `new_binding`, which may be nullptr.
// Returns false on allocation failure. The caller holds the tree lock.
static bool rebuild_snapshot(sonde__handler *handler, sonde__event_category category,
                             sonde_binding *new_binding) {
  size_t count = handler->bindings[category].live_count + (new_binding != nullptr);
  sonde__listener_snapshot *self = nullptr;
  if (count > 0) {
    self = malloc(sizeof *self + count * sizeof(sonde_binding *));
    if (!self) return false;
    *self = (sonde__listener_snapshot){.retired.release = release_snapshot};
    SONDE__FOR_EACH_BINDING(binding, handler, category) {
      add_binding(self, binding);
    }
    if (new_binding) add_binding(self, new_binding);
  }
  // The release exchange publishes the snapshot to the acquire load in
  // sonde__iterate_all_listeners.
  sonde__listener_snapshot *old =
      atomic_exchange_explicit(&handler->listener_snapshots[category], self, memory_order_release);
  if (old) sonde__retire_block(handler, &old->retired);
  return true;
}

bool sonde__listener_snapshot_on_activate(sonde_binding *binding) {
  return rebuild_snapshot(binding->handler, binding->kind->category, binding);
}

void sonde__listener_snapshot_on_attached(sonde_binding *binding, sonde__list_iterator *) {
  sonde__reclaim_retired_blocks(binding->handler);
}

void sonde__listener_snapshot_on_detached(sonde_binding *binding) {
  sonde__handler_lock(binding->handler);
  // On allocation failure, the disposed binding stays in the snapshot until the next rebuild.
  rebuild_snapshot(binding->handler, binding->kind->category, nullptr);
  sonde__handler_unlock(binding->handler);
  sonde__reclaim_retired_blocks(binding->handler);
}
