// The runtime's interface to instrumentation. Each engine has one handler, which is notified of
// roots through the hooks in sonde__shared_state, and of threads and output by the functions below.
//
// Any thread may call these functions, while holding neither lock of sonde__shared_state.
#ifndef SONDE_INSTRUMENT_INSTRUMENTATION_HANDLER_H
#define SONDE_INSTRUMENT_INSTRUMENTATION_HANDLER_H

#include "ast/thread.h"
#include <sonde/activity.h>
#include <sonde/call.h>
#include <stdio.h>

typedef struct sonde__handler sonde__handler;

typedef struct sonde__handler_settings {
  FILE *error_stream;
  bool is_strict;    // --instrument.strict
  bool is_tracing;   // --instrument.trace
  bool is_verifying; // --instrument.verify
} sonde__handler_settings;

// Installs the `shared_state->roots` hooks. Call it before any root or thread exists. Returns
// nullptr on allocation failure.
sonde__handler *sonde__handler_new(sonde__shared_state *shared_state,
                                   const sonde__handler_settings *settings);

// Registers the tags of `language`. Call it before the language has a context.
sonde_status sonde__handler_add_language(sonde__handler *self, const sonde_language *language,
                                         sonde_error *error);

// Disposes and frees every instrumenter. Call it after the last root and thread have been removed.
// Accepts nullptr.
void sonde__handler_delete(sonde__handler *self);

// Creates an instrumenter that `handler` owns. `name` is copied, and identifies it in messages.
// Returns nullptr on allocation failure.
sonde_instrumenter *sonde__instrumenter_new(sonde__handler *handler, const char *name);

// sonde__language_instrumenter_new creates the instrumenter that `language` owns in `context`, and
// returns nullptr on allocation failure. sonde__language_instrumenter_delete disposes and frees the
// instrumenter, and accepts nullptr; call it once the context has no roots.
sonde_instrumenter *sonde__language_instrumenter_new(sonde__handler *handler,
                                                     const sonde_context *context,
                                                     const sonde_language *language);
void sonde__language_instrumenter_delete(sonde_instrumenter *self);

// Attaches a binding that counts each statement, call and branch in the context of the instrumenter
// `language` as a step of the executing thread.
sonde_status sonde__attach_step_meter(sonde_instrumenter *language, sonde_binding **out,
                                      sonde_error *error);

// Disposes all bindings of the instrumenter and their handles, and makes later attaches fail. If no
// thread is online or in a callback, all `on_release` callbacks have run on return. Idempotent;
// accepts nullptr.
void sonde__instrumenter_dispose(sonde_instrumenter *self);

// sonde__handler_add_thread allocates the counters of `thread` before the thread first goes online,
// and returns false on allocation failure. Call sonde__handler_remove_thread once the thread is
// permanently offline; it preserves the thread's counts, and does nothing if the thread was never
// added.
[[nodiscard]] bool sonde__handler_add_thread(sonde__handler *self, sonde__thread *thread);
void sonde__handler_remove_thread(sonde__handler *self, sonde__thread *thread);

// sonde__handler_suppress_events increments `thread->event_suppression_depth`, and
// sonde__handler_resume_events decrements it. Call both on `thread` itself. While the depth is
// nonzero, guest code sends no events and increments no execution counts.
void sonde__handler_suppress_events(sonde__handler *self, sonde__thread *thread);
void sonde__handler_resume_events(sonde__handler *self, sonde__thread *thread);

// Returns the value that `unwind` forces at the current site, or null if it forces none.
sonde_value sonde__handler_get_forced_result(const sonde__thread *thread, sonde_value unwind);

// Frees the state of an unwind that has propagated to the host.
void sonde__handler_end_unwind(sonde__thread *thread, sonde_value unwind);

// The sonde__send_output_* functions notify the output listeners. Call each before the
// corresponding write, flush or close of the underlying stream.
void sonde__send_output_write(sonde_frame *frame, sonde_stream stream, const void *bytes,
                              size_t size);
void sonde__send_output_flush(sonde_frame *frame, sonde_stream stream);
void sonde__send_output_close(sonde__handler *self, sonde_stream stream);

// Notifies the fiber listeners. Call it if SONDE__WATCH_FIBERS is set for `thread`, which must be
// online. `frame` may be nullptr.
void sonde__report_fiber(sonde__thread *thread, sonde_frame *frame, const sonde_fiber *fiber,
                         sonde_fiber_change change);

// Notify the call listeners that `frame` is entered or exited. sonde__report_call returns null, or
// an abrupt completion that ends the frame immediately. sonde__report_return returns the frame's
// final result, and may first restart the frame by running `native`, or the root's body if `native`
// is nullptr.
sonde_value sonde__report_call(sonde_frame *frame);
sonde_value sonde__report_return(sonde_frame *frame, sonde_native_fn *native, sonde_value result);

// Reports the thread's pending profiler ticks, if any, to the sample listeners.
void sonde__report_samples(sonde_frame *frame, bool is_collecting);

// The variant of sonde__report_samples that compiled code calls. It is SONDE_NO_VISIBLE_EFFECTS
// because sample listeners write no memory that node code reads.
SONDE_NO_VISIBLE_EFFECTS void sonde__report_samples_from_compiled_code(sonde_frame *frame);

#endif
