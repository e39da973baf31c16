// Per-binding execution counts.
//
// All counter bindings share a probe's counter, which is never reset. Instead, a binding keeps a
// baseline for each root that it matches: the values of the root's counters at the attach or the
// last reset. A root without a baseline has not run, so all its counts are 0.
#ifndef SONDE_INSTRUMENT_COUNTER_BINDING_H
#define SONDE_INSTRUMENT_COUNTER_BINDING_H

#include "instrument/site_index.h"

// Maps the per-thread counter arrays, unless they are already mapped. The caller holds no lock.
sonde_status sonde__counts_prepare(sonde__handler *handler, sonde_error *error);

// Passes the final counts of a root that is about to be unloaded to each binding's `on_unload`. The
// caller holds no lock.
void sonde__counts_report_unload(sonde__handler *handler, sonde__root_instrumentation *root_state);

// The following functions require the tree lock.

// Creates the baseline of `binding` if it has none, and allocates counters for the matching probes,
// which must exist. Call it again after sites have been added.
sonde_status sonde__counts_begin(sonde_binding *binding, sonde__root_instrumentation *root_state,
                                 sonde_error *error);

// sonde__counts_end deletes the root's baseline for `binding`, if any. sonde__counts_end_all
// deletes all baselines of the root.
void sonde__counts_end(const sonde_binding *binding, sonde__root_instrumentation *root_state);
void sonde__counts_end_all(sonde__root_instrumentation *root_state);

// Returns a mask with a bit for each sonde_counted that some binding counts at site `index`. The
// site's probe has a counter for each set bit.
uint8_t sonde__counts_get_requested_mask(const sonde__root_instrumentation *root_state,
                                         uint32_t index);

#endif
