// Safepoint polls: the points at which a running thread handles asynchronous requests.
#ifndef SONDE_RUNTIME_POLL_H
#define SONDE_RUNTIME_POLL_H

#include <sonde/frame.h>

SONDE_INLINE bool sonde__poll_is_pending(const sonde_thread *thread) {
  return sonde__is_pending(thread, SONDE__POLL_WORK);
}

// The slow path of a poll. Slots from `top` upward are unused. Returns null, or a completion to
// propagate.
[[gnu::cold]] sonde_value sonde__poll_safepoint(sonde_frame *frame, sonde_slot *top);

// Calls the language's `on_interrupt` if sonde_request_interrupt has requested it. Returns null, or
// an error to propagate.
[[gnu::cold]] sonde_value sonde__run_interrupt_handler(sonde_frame *frame, sonde_slot *top);

#endif
