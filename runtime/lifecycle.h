// Delivery of context and thread lifecycle events to context listeners.
//
// The engine's `lifecycle_mutex` is held while a phase is recorded and delivered, and during the
// replay for a new listener. Each listener therefore receives each phase exactly once, in order.
#ifndef SONDE_RUNTIME_LIFECYCLE_H
#define SONDE_RUNTIME_LIFECYCLE_H

#include "instrument/handler_internal.h"
#include "runtime/context.h"
#include <sonde/activity.h>

// Record that the context or thread state has reached `phase`, and notify the context listeners.
// Return an error if a listener fails.
sonde_status sonde__context_enter_phase(sonde_context *context, sonde_context_phase phase,
                                        sonde_error *error);
sonde_status sonde__thread_enter_phase(sonde__context_thread *context_thread,
                                       sonde_thread_phase phase, sonde_error *error);

// Variants of sonde__context_enter_phase and sonde__thread_enter_phase for callers that cannot
// return an error. They print a listener failure to the engine's error stream.
void sonde__context_enter_phase_or_log(sonde_context *context, sonde_context_phase phase);
void sonde__thread_enter_phase_or_log(sonde__context_thread *context_thread,
                                      sonde_thread_phase phase);

// Returns false if no listener would receive SONDE_THREAD_ENTERED or SONDE_THREAD_LEFT, which occur
// on every host call.
static inline bool sonde__has_context_listeners(const sonde__context_thread *context_thread) {
  return SONDE_UNLIKELY(!sonde__list_is_empty(context_thread->context_listeners));
}

#endif
