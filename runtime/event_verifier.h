// The run-time checks of --instrument.verify: enter events without an exit, and loops that never
// poll. instrument/verify.h declares the other checks.
#ifndef SONDE_RUNTIME_EVENT_VERIFIER_H
#define SONDE_RUNTIME_EVENT_VERIFIER_H

#include "instrument/instrumentation_handler.h"

// Attaches the verifier's listener for the lifetime of `handler`.
sonde_status sonde__event_verifier_start(sonde__handler *handler, sonde_error *error);

typedef struct sonde__open_site_stack sonde__open_site_stack;

// Frees the `open_sites` of a fiber. `self` may be nullptr.
void sonde__open_site_stack_delete(sonde__open_site_stack *self);

#endif
