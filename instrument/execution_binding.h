// Bindings that require probes: listeners, factories, counters and step meters.
//
// A root is instrumented once it has run and a binding matches it. This has two phases, so that an
// attach fails before it has any effect: the first allocates the probes and counters, and the
// second inserts the probes into the tree.
//
// All these functions require the tree lock.
#ifndef SONDE_INSTRUMENT_EXECUTION_BINDING_H
#define SONDE_INSTRUMENT_EXECUTION_BINDING_H

#include "instrument/site_binding.h"
#include "instrument/site_index.h"

// Installs the probes of all bindings, if the root has run. Idempotent.
void sonde__instrument_root(sonde__handler *handler, sonde__root_instrumentation *root_state);

// Destroys the probes of a root that is being unloaded. Returns a list of site bindings, which the
// caller passes to sonde__site_bindings_destroy_unlinked.
sonde__site_binding *sonde__destroy_root_probes(sonde__root_instrumentation *root_state);

// Re-resolves each binding that has a `nearest` filter, including section listeners, against a new
// or rewritten root. Returns false on allocation failure.
[[nodiscard]] bool sonde__update_nearest_bindings(sonde__handler *handler,
                                                  sonde__root_instrumentation *root_state);

// Returns whether any binding requires a probe at site `index` of the root.
bool sonde__is_probe_requested(sonde__handler *handler,
                               const sonde__root_instrumentation *root_state, uint32_t index);

#endif
