#include "instrument/binding.h"
#include "instrument/nearest_section.h"
#include "instrument/site_binding.h"
#include "instrument/trace.h"
#include <utlist.h>

bool sonde__binding_pin(sonde_binding *self) {
  // Relaxed: the data that a pin protects was written before the binding was published.
  unsigned pin_count = atomic_load_explicit(&self->pin_count, memory_order_relaxed);
  do {
    if (pin_count == 0) return false;
  } while (!atomic_compare_exchange_weak_explicit(&self->pin_count, &pin_count, pin_count + 1,
                                                  memory_order_relaxed, memory_order_relaxed));
  return true;
}

static void release_resources(sonde_binding *self) {
  sonde__filter_clear(&self->filter);
  sonde__filter_clear(&self->inputs);
  sonde__refcounted_release(&self->owner->header);
  sonde__refcounted_release(&self->header);
}

void sonde__binding_unpin(sonde_binding *self) {
  // Acquire-release: pairs with the other decrements of `pin_count`, so that all callbacks of the
  // binding happen before `on_release`.
  if (atomic_fetch_sub_explicit(&self->pin_count, 1, memory_order_acq_rel) > 1) return;
  if (self->kind->category == SONDE__EXECUTION) sonde__site_bindings_release(self);
  if (self->callbacks.on_release) self->callbacks.on_release(self->callbacks.data);
  release_resources(self);
}

sonde_binding *sonde__binding_iterator_next(sonde__binding_iterator *self) {
  if (self->pinned) sonde__binding_unpin(self->pinned);
  do self->pinned = sonde__list_iterator_next(&self->list);
  while (self->pinned && !sonde__binding_pin(self->pinned));
  return self->pinned;
}

void sonde__binding_iterator_close(sonde__binding_iterator *self) {
  if (self->pinned) sonde__binding_unpin(self->pinned);
  sonde__list_iterator_close(&self->list);
}

static void invalidate_all_code(sonde__handler *handler) {
  SONDE__FOR_EACH_ROOT(root_state, handler) {
    if (root_state->has_run) sonde__root_increment_version(root_state->root);
  }
}

// Sets the watch flag of `kind` if and only if its category has bindings. The caller holds the tree
// lock.
static void update_watch_flags(sonde__handler *handler, const sonde__binding_kind *kind) {
  uint32_t watched = handler->shared_state->watch_mask & ~kind->watch_flag;
  if (!sonde__list_is_empty(&handler->bindings[kind->category])) watched |= kind->watch_flag;
  if (watched == handler->shared_state->watch_mask) return;
  sonde__set_watch_mask(handler->shared_state, watched);
  // Compiled code treats the watch flags below as constants; see sonde__get_watch_mask.
  if (kind->watch_flag &
      (SONDE__WATCH_CALLS | SONDE__WATCH_ALLOCATIONS | SONDE__WATCH_SAMPLES | SONDE__WATCH_STEPS))
    invalidate_all_code(handler);
}

static sonde_status set_out_of_memory_error(sonde_error *error) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a binding");
}

// Adds the binding to the handler's list, which makes it live, and stores it in `*out` unless `out`
// is nullptr. The caller holds the tree lock.
static sonde_status activate_binding(sonde_binding *self, sonde_binding **out, sonde_error *error) {
  sonde__handler *handler = self->handler;
  sonde_status status = sonde__instrumenter_check_live(self->owner, error);
  if (status != SONDE_OK) return status;

  self->serial = ++handler->serial;
  sonde_binding *previous = out ? *out : nullptr;
  if (out) *out = self; // set before another thread can run the binding's callbacks
  if (!sonde__nearest_resolve(handler, &self->filter) ||
      (self->kind->on_activate && !self->kind->on_activate(self)) ||
      !sonde__list_add(&handler->bindings[self->kind->category], &self->header)) {
    if (out) *out = previous;
    return set_out_of_memory_error(error);
  }
  self->has_handle = out != nullptr;
  sonde__refcounted_retain(&self->header);
  DL_APPEND(self->owner->bindings, self);
  update_watch_flags(handler, self->kind);
  sonde__trace_binding(self, "attached");
  return SONDE_OK;
}

static sonde_status start_binding(sonde_binding *self, sonde_binding **out, sonde_error *error) {
  sonde__handler *handler = self->handler;
  if (sonde__has_nearest_criterion(&self->filter)) { // `prepare` needs the resolved sections
    sonde__handler_lock(handler);
    bool is_resolved = sonde__nearest_resolve(handler, &self->filter);
    sonde__handler_unlock(handler);
    if (!is_resolved) return set_out_of_memory_error(error);
  }
  sonde_status status = self->kind->prepare ? self->kind->prepare(self, error) : SONDE_OK;
  if (status != SONDE_OK) return status;

  // `roots` contains the roots published before this critical section; later roots find the binding
  // in the handler's list.
  sonde__handler_lock(handler);
  status = activate_binding(self, out, error);
  sonde__list_iterator roots = sonde__list_iterator_open(&handler->roots);
  sonde__handler_unlock(handler);

  if (status == SONDE_OK && self->kind->on_attached) self->kind->on_attached(self, &roots);
  sonde__list_iterator_close(&roots);
  return status;
}

static sonde_status copy_filters(sonde_binding *self, const sonde_filter *filter,
                                 sonde_error *error) {
  const sonde_filter *inputs = self->kind->is_factory ? self->callbacks.factory.inputs : nullptr;
  if (inputs && (inputs->nearest.line || (filter && filter->nearest.line))) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "factory.inputs cannot be combined with filter.nearest");
  }
  sonde__filter_level allowed = self->kind->criteria;
  sonde_status status = sonde__filter_init(&self->filter, self->owner, filter, allowed, error);
  if (status != SONDE_OK) return status;
  return sonde__filter_init(&self->inputs, self->owner, inputs, allowed, error);
}

sonde_status sonde__attach_binding(sonde_instrumenter *owner, const sonde__binding_kind *kind,
                                   const sonde_filter *filter, const sonde__callbacks *callbacks,
                                   sonde_binding **out, sonde_error *error) {
  sonde_binding *self = sonde__refcounted_new(sizeof *self);
  if (!self) return set_out_of_memory_error(error);
  self->kind = kind;
  self->handler = owner->handler;
  self->owner = owner;
  sonde__refcounted_retain(&owner->header);
  self->callbacks = *callbacks;
  // Start with two pins: one for the probes, and one for this call, because a callback may dispose
  // the binding before the call returns.
  atomic_init(&self->pin_count, 2);

  sonde_status status = copy_filters(self, filter, error);
  if (status == SONDE_OK) {
    status = start_binding(self, out, error);
    if (status != SONDE_OK && kind->on_detached) kind->on_detached(self);
  }
  if (status == SONDE_OK) {
    sonde__binding_unpin(self);
  } else {
    release_resources(self);
  }
  return status;
}

static void end_grace_period(sonde__action *action) {
  sonde__binding_unpin((sonde_binding *)((char *)action - offsetof(sonde_binding, grace_period)));
}

// Stops the binding's events and starts its grace period. If `keeps_handle`, an existing handle
// stays valid. Idempotent and thread-safe.
static void detach_binding(sonde_binding *self, bool keeps_handle) {
  sonde__handler *handler = self->handler;
  sonde__handler_lock(handler);
  bool was_live = sonde__binding_is_live(self);
  if (was_live) {
    // Remove the binding from the list before `on_detached` invalidates its probes, so that no
    // rebuilt chain includes the binding.
    sonde__list_remove(&handler->bindings[self->kind->category], &self->header);
    sonde__site_bindings_disable_all(self);
    update_watch_flags(handler, self->kind);
    sonde__trace_binding(self, "disposed");
  }
  self->has_handle = self->has_handle && keeps_handle;
  bool should_unlink = self->prev && !self->has_handle;
  if (should_unlink) {
    DL_DELETE(self->owner->bindings, self);
    self->prev = self->next = nullptr;
  }
  sonde__handler_unlock(handler);

  if (was_live) {
    if (self->kind->on_detached) self->kind->on_detached(self);
    self->grace_period.on_done = end_grace_period;
    sonde__submit_shared_action(handler->shared_state, &self->grace_period);
  }
  if (should_unlink) sonde__refcounted_release(&self->header);
}

void sonde_binding_dispose(sonde_binding *self) {
  if (self) detach_binding(self, false);
}

void sonde_event_detach(const sonde_event *event) {
  detach_binding(event->binding, true);
}
