// Control requests: errors, unwinds and forced results that callbacks request.
//
// Callbacks return void, which avoids a result check after each callback. A request is stored in
// the thread state, and the dispatcher tests `has_control_request` after every binding has received
// the event.
//
// An unwind propagates as a completion whose payload is an unwind ID. Its owners are stored in the
// thread state under that ID, because cleanup handlers may start other unwinds while it propagates.
#ifndef SONDE_INSTRUMENT_CONTROL_REQUEST_H
#define SONDE_INSTRUMENT_CONTROL_REQUEST_H

#include "instrument/binding.h"
#include <sonde/array.h>

// Per-thread instrumentation state, except for counters. Only the owning thread accesses it.
typedef struct sonde__thread_instrumentation {
  // `thrown`, `error` and `requested_unwind` are the pending control request: a guest completion,
  // an error message and an unwind, each of them optional.
  sonde_value thrown;
  sonde_error error;
  struct sonde__unwind *requested_unwind;
  sonde_deferred_fn *deferred; // runs only if there is no other request; see sonde_event_defer
  const sonde_site *deferred_site;

  struct sonde__unwind *active_unwinds; // unwinds that are propagating
  uint64_t last_unwind_id;

  SONDE_ARRAY(struct sonde__tracked_value) tracked; // values passed to sonde_event_track
} sonde__thread_instrumentation;

void sonde__thread_instrumentation_delete(sonde__thread_instrumentation *self);
void sonde__clear_tracked_values(sonde__thread_instrumentation *instrumentation);

// An event whose dispatcher checks `error` afterward: SONDE_EVENT_NEW_SITE, SONDE_EVENT_CONTEXT or
// SONDE_EVENT_THREAD. For SONDE_EVENT_NEW_SITE, only `error.status` is set.
typedef struct sonde__checked_event {
  sonde_event event;
  sonde_error error;
} sonde__checked_event;

// Consumes the thread's pending control request and returns the resulting abrupt completion, or
// `result` if there is no request. May run guest code, and therefore poll.
sonde_value sonde__apply_control_request(sonde_frame *frame, sonde_value result);

// The combined decision of an unwind's owners at one site or call.
typedef struct sonde__unwind_resolution {
  sonde_value result;
  struct sonde__unwind *unwind; // nullptr if `result` is not a tool's unwind
  bool has_decision;
  sonde_decision decision;
  sonde_value forced_result;
} sonde__unwind_resolution;

// To resolve an unwind, call sonde__unwind_resolution_begin, which applies the pending control
// request. Then call sonde__unwind_resolution_query_owner for each binding at the site or call,
// oldest first; `on_unwind` may be nullptr. sonde__unwind_resolution_finish sets `*result`, and
// returns true if the node must be re-entered instead.
sonde__unwind_resolution sonde__unwind_resolution_begin(sonde_frame *frame, sonde_value result);
void sonde__unwind_resolution_query_owner(sonde__unwind_resolution *self, const sonde_event *event,
                                          sonde_unwind_fn *on_unwind, void *data);
bool sonde__unwind_resolution_finish(sonde__unwind_resolution *self, sonde_frame *frame,
                                     sonde_value *result);

#endif
