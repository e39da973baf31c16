// The lifecycle that all kinds of binding share.
//
// A binding is destroyed in three non-blocking steps:
//
//   1. Disposal clears `is_live`, which is tested before every callback.
//   2. The binding is released (`on_release` runs) when `pin_count` reaches 0. A thread pins a
//      binding while it runs a callback. Pinning is too slow for probes, so they share one pin,
//      held from the attach until every thread has polled after the dispose.
//   3. The memory is freed with the last reference. Lists, chains and compiled code may hold a
//      reference for much longer, but read only `is_live`.
#ifndef SONDE_INSTRUMENT_BINDING_H
#define SONDE_INSTRUMENT_BINDING_H

#include "instrument/filter.h"
#include "instrument/handler_internal.h"

// Describes one kind of binding. The hooks are optional, and are listed in call order.
typedef struct sonde__binding_kind {
  const char *name;
  sonde__event_category category;
  sonde__filter_level criteria;
  uint32_t watch_flag; // the SONDE__WATCH_* bit that enables its events, or 0
  bool is_factory;

  // Allocates the resources that `on_attached` needs, before the binding becomes live, so that an
  // error fails the attach. No lock is held.
  sonde_status (*prepare)(sonde_binding *self, sonde_error *error);
  // Runs in the critical section that makes the binding live. Returns false on allocation failure.
  bool (*on_activate)(sonde_binding *self);
  // Processes `roots`, the roots published before the binding became live. No lock is held.
  void (*on_attached)(sonde_binding *self, sonde__list_iterator *roots);
  // Reverts the effects of `prepare`, `on_activate` and `on_attached` after a dispose or a failed
  // attach. No lock is held.
  void (*on_detached)(sonde_binding *self);
} sonde__binding_kind;

typedef struct sonde__callbacks {
  void *data;
  void (*on_release)(void *data);
  union {
    sonde_listener execution;
    sonde_factory factory;
    sonde_counter counter;
    sonde_source_listener source;
    sonde_section_listener section;
    sonde_output_listener output;
    sonde_raise_listener raise;
    sonde_allocation_listener allocation;
    sonde_call_listener call;
    sonde_fiber_listener fiber;
    sonde_sample_listener sample;
    sonde_context_listener context;
  };
} sonde__callbacks;

// Builds a sonde__callbacks from `listener`, a pointer to the type of the union member `member`.
#define SONDE__MAKE_CALLBACKS(member, listener) \
  (&(sonde__callbacks){(listener)->data, (listener)->on_release, .member = *(listener)})

struct sonde_binding {
  sonde__refcounted_header header;
  atomic_uint pin_count;
  atomic_bool has_failed;

  const sonde__binding_kind *kind;
  sonde__handler *handler;
  sonde_instrumenter *owner;
  sonde__filter filter, inputs; // cleared on release; only a factory's `inputs` has criteria
  sonde__callbacks callbacks;
  uint64_t serial; // attach order, starting at 1

  // The tree lock guards `prev`, `next`, `has_handle` and `site_bindings`.
  sonde_binding *prev, *next; // links in `owner->bindings` (which retains the binding), or nullptr
  bool has_handle;
  struct sonde__site_binding *site_bindings;

  sonde__action grace_period;
};

// Creates a binding of `kind` for `owner`, with copies of `filter` and `callbacks`, and attaches
// it. Implements every sonde_attach_* function.
sonde_status sonde__attach_binding(sonde_instrumenter *owner, const sonde__binding_kind *kind,
                                   const sonde_filter *filter, const sonde__callbacks *callbacks,
                                   sonde_binding **out, sonde_error *error);

// Returns SONDE_BAD_STATE if the instrumenter has been disposed. The caller holds the tree lock.
sonde_status sonde__instrumenter_check_live(const sonde_instrumenter *self, sonde_error *error);

SONDE_INLINE bool sonde__binding_is_live(const sonde_binding *self) {
  return sonde__refcounted_is_live(&self->header);
}

// sonde__binding_pin returns false if the binding has been released. Unpinning a disposed binding
// may run `on_release`, so the caller must hold no lock. A live binding needs no pin while the tree
// lock is held.
bool sonde__binding_pin(sonde_binding *self);
void sonde__binding_unpin(sonde_binding *self);

// Reports on the error stream that the binding may miss events of `root`, unless a failure of this
// binding was already reported. A null `cause` means allocation failure.
void sonde__binding_report_missed_events(sonde_binding *self, const sonde_root *root,
                                         const sonde_error *cause);

// Executes the next statement for each live binding of `category`, oldest first.
//
//   SONDE__FOR_EACH_BINDING(binding, handler, SONDE__OUTPUT) {
//     send_event(binding);
//   }
//
// `binding` is pinned during its iteration, and the body may exit the loop early. The tree lock may
// be held for the entire loop: no binding can then be disposed, so no unpin releases one.
// Frequent events use listener_snapshot.h instead, which avoids the atomic pin.
#define SONDE__FOR_EACH_BINDING(binding, handler, category) \
  SONDE__FOR_EACH_BINDING_IN(binding, sonde__list_iterator_open(&(handler)->bindings[category]))

// Like SONDE__FOR_EACH_BINDING, but consumes a sonde__list_iterator that was opened earlier.
#define SONDE__FOR_EACH_BINDING_IN(binding, opened_iterator)       \
  SONDE__FOR_EACH(sonde_binding, binding, sonde__binding_iterator, \
                  ((sonde__binding_iterator){.list = (opened_iterator)}))

typedef struct sonde__binding_iterator {
  sonde__list_iterator list;
  sonde_binding *pinned; // the current binding, or nullptr
} sonde__binding_iterator;

sonde_binding *sonde__binding_iterator_next(sonde__binding_iterator *self);
void sonde__binding_iterator_close(sonde__binding_iterator *self);

#endif
