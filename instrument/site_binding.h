// Site bindings: the listener and enabled state of one binding at one site.
//
// A site binding is created when a chain first needs it. It is in its probe's list and its
// binding's list until either is destroyed. Chains may hold references for longer, but read only
// `epoch`. The tree lock guards the other fields.
#ifndef SONDE_INSTRUMENT_SITE_BINDING_H
#define SONDE_INSTRUMENT_SITE_BINDING_H

#include "instrument/binding.h"

typedef struct sonde__probe sonde__probe;

typedef struct sonde__site_binding {
  sonde__refcounted_header header;
  // The serial number assigned when the site binding was last enabled, or 0 while it is disabled. A
  // chain link is live while this equals the link's `epoch`.
  _Atomic uint64_t epoch;
  sonde_listener listener; // `on_release` is set only in a listener that a factory created
  bool is_rejected;

  sonde_binding *binding;
  sonde__probe *probe; // nullptr after the probe is destroyed
  struct sonde__site_binding *prev_at_site, *next_at_site;
  struct sonde__site_binding *prev, *next; // links in `binding->site_bindings`
} sonde__site_binding;

SONDE_INLINE uint64_t sonde__site_binding_get_epoch(const sonde__site_binding *self) {
  return atomic_load_explicit(&self->epoch, memory_order_relaxed); // see sonde__refcounted_is_live
}

// Calls the factory of `binding` to create the site binding at `probe`, for an event in `frame`,
// and unpins `binding`. Returns false on allocation failure. The caller holds no lock.
[[nodiscard]] bool sonde__site_binding_create_from_factory(sonde_binding *binding,
                                                           sonde__probe *probe, sonde_frame *frame);

// Destroys the site bindings of a binding that is being released. The caller holds no lock.
void sonde__site_bindings_release(sonde_binding *binding);

// Destroys a list built by sonde__site_bindings_unlink. The caller holds no lock.
void sonde__site_bindings_destroy_unlinked(sonde__site_binding *unlinked);

// The following functions require the tree lock.

// Returns the site binding of `binding` at `probe`, or nullptr if there is none.
sonde__site_binding *sonde__site_binding_find(const sonde_binding *binding,
                                              const sonde__probe *probe);

// Creates an enabled site binding for `binding`, which must not be a factory, at `probe`. Returns
// nullptr on allocation failure.
sonde__site_binding *sonde__site_binding_new(sonde_binding *binding, sonde__probe *probe);

// sonde__site_bindings_disable_all disables every site binding of `binding`.
// sonde__site_bindings_enable_all re-enables those that a factory has not rejected.
void sonde__site_bindings_disable_all(sonde_binding *binding);
void sonde__site_bindings_enable_all(sonde_binding *binding);

// Moves the site bindings of a probe that is being destroyed to `*unlinked`.
void sonde__site_bindings_unlink(sonde__probe *probe, sonde__site_binding **unlinked);

#endif
