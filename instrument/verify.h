// --instrument.verify: checks a language's trees against the framework's invariants. Each
// diagnostic is reported once per node kind, with a suggested fix.
//
// This file has the static checks; runtime/event_verifier.c has the run-time checks.
#ifndef SONDE_INSTRUMENT_VERIFY_H
#define SONDE_INSTRUMENT_VERIFY_H

#include "instrument/site_index.h"

// The functions that check trees and checksums do nothing unless --instrument.verify is set. The
// caller holds the tree lock.

// Checks a tree that was just published or rewritten, and records checksums of its constant fields.
void sonde__verify_tree(sonde__handler *handler, sonde__root_instrumentation *root_state);

// sonde__verify_checksums reports the nodes whose constant fields no longer match their checksums.
// sonde__verify_update_checksum records the new checksum of `node` after a change made through the
// root.h API.
void sonde__verify_checksums(sonde__handler *handler, sonde__root_instrumentation *root_state);
void sonde__verify_update_checksum(sonde__root_instrumentation *root_state, const sonde_node *node);

// Reports `message` for `node`, unless it was already reported for the node's kind. `message` must
// be a string constant, because it is compared by address.
void sonde__verify_report_diagnostic(sonde__handler *handler, const sonde_root *root,
                                     const sonde_node *node, const char *message);

// Returns the number of diagnostics reported so far.
size_t sonde__verify_count_diagnostics(const sonde__handler *handler);
void sonde__verify_destroy(sonde__handler *handler);

#endif
