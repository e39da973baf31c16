// Listeners for events other than node execution: calls, fibers, errors, allocations, samples,
// output, and the lifecycle of contexts and threads. These events require no wrapper nodes.
//
// Bindings are called oldest first. Every sonde_attach_* function here follows the Ownership,
// Threads and Errors rules in instrument.h. Its filter may specify only languages and MIME types.
#ifndef SONDE_ACTIVITY_H
#define SONDE_ACTIVITY_H

#include <sonde/instrument.h>

SONDE_BEGIN_C

// Receives calls and returns of every function that is not hidden, including native functions.
// `event->frame` is the callee's frame. Unlike enter and exit events, these events are not paired:
// a frame that was created before the binding still reports its return.
typedef struct sonde_call_listener {
  // `event->frame->is_tail_call` is true if the callee has replaced the frame that made the call.
  void (*on_call)(void *data, const sonde_event *event);
  // Called for every completion of the frame: a value, a tail call, an error, an unwind or a kill.
  // This is the only callback here that runs on the newest binding first.
  void (*on_return)(void *data, const sonde_event *event, sonde_value result);
  sonde_unwind_fn *on_unwind; // SONDE_REENTER restarts the frame with its current slot values
  void (*on_release)(void *data);
  void *data;
  // Also report calls inside sonde_run_uninstrumented, such as those of debug hooks.
  bool includes_uninstrumented_calls;
} sonde_call_listener;

sonde_status sonde_attach_call_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                        const sonde_call_listener *listener, sonde_binding **out,
                                        sonde_error *error);

// Fiber state changes. A yield causes no exit events, and a resume causes no enter events.
typedef enum sonde_fiber_change {
  SONDE_FIBER_RESUMED,   // the fiber is about to run; `event->frame` is the resuming frame
  SONDE_FIBER_YIELDED,   // `event->frame` is the yielding frame
  SONDE_FIBER_FINISHED,  // the body has returned; `event->frame` is the resuming frame
  SONDE_FIBER_DISCARDED, // replaces the fiber's outstanding exit events; no frame
} sonde_fiber_change;

typedef struct sonde_fiber_listener {
  void (*on_change)(void *data, const sonde_event *event, const sonde_fiber *fiber,
                    sonde_fiber_change change);
  void (*on_release)(void *data);
  void *data;
} sonde_fiber_listener;

sonde_status sonde_attach_fiber_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                         const sonde_fiber_listener *listener, sonde_binding **out,
                                         sonde_error *error);

// Receives each guest error once, at the point where it is raised. `is_caught` is true if a guest
// handler will catch `error`.
typedef struct sonde_raise_listener {
  void (*on_raise)(void *data, const sonde_event *event, sonde_value error, bool is_caught);
  void (*on_release)(void *data);
  void *data;
} sonde_raise_listener;

sonde_status sonde_attach_raise_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                         const sonde_raise_listener *listener, sonde_binding **out,
                                         sonde_error *error);

// Receives an event before and after each guest allocation. Pairs may nest. A failed allocation has
// no `on_allocated` event.
typedef struct sonde_allocation_listener {
  void (*on_allocating)(void *data, const sonde_event *event, const sonde_allocation *estimate);
  void (*on_allocated)(void *data, const sonde_event *event, const sonde_allocation *allocation);
  // Reports that a value passed to sonde_event_track was collected. Values that live as long as
  // their context are not reported.
  void (*on_freed)(void *data, const sonde_event *event, uint64_t token);
  void (*on_release)(void *data);
  void *data;
} sonde_allocation_listener;

sonde_status sonde_attach_allocation_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                              const sonde_allocation_listener *listener,
                                              sonde_binding **out, sonde_error *error);

// Requests a call of `on_freed` with `token` after `value` is collected.
//
// Ownership: does not keep `value` alive.
// Threads:   inside `on_allocated`.
// Errors:    SONDE_BAD_STATE in any other callback, SONDE_NO_MEMORY.
sonde_status sonde_event_track(const sonde_event *event, sonde_value value, uint64_t token);

// Receives profiler samples. sonde_engine_tick adds ticks to every running thread. A thread reports
// its accumulated ticks before its stack next changes (at a poll, a return or a fiber switch) and
// after a garbage collection. Ticks are therefore attributed to the frame that was executing when
// they were added, including inlined and native frames, but line numbers are only as precise as the
// poll locations. The callback may inspect the stack, but must not modify guest state.
typedef struct sonde_sample_listener {
  void (*on_sample)(void *data, const sonde_event *event, uint64_t ticks, bool is_collecting);
  void (*on_release)(void *data);
  void *data;
} sonde_sample_listener;

sonde_status sonde_attach_sample_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                          const sonde_sample_listener *listener,
                                          sonde_binding **out, sonde_error *error);

// Adds `ticks` to every running thread. All sample listeners of `engine` receive the same ticks, so
// by convention the unit is nanoseconds.
//
// Ownership: borrows `engine`.
// Threads:   any, but not in a signal handler.
// Errors:    none.
void sonde_engine_tick(sonde_engine *engine, uint64_t ticks);

// Receives the guest's standard output and standard error, before they are written to the stream.
typedef struct sonde_output_listener {
  void (*on_write)(void *data, const sonde_event *event, sonde_stream stream, const void *bytes,
                   size_t size);
  void (*on_flush)(void *data, const sonde_event *event, sonde_stream stream);
  // Called during sonde_engine_delete, after the engine's last use of `stream`.
  void (*on_close)(void *data, const sonde_event *event, sonde_stream stream);
  void (*on_release)(void *data);
  void *data;
} sonde_output_listener;

sonde_status sonde_attach_output_listener(sonde_instrumenter *self,
                                          const sonde_output_listener *listener,
                                          sonde_binding **out, sonde_error *error);

// The lifecycle phases of a context, in order. The language's `create` and `initialize` steps each
// end in either a success phase or a failure (NOT_*) phase.
typedef enum sonde_context_phase {
  SONDE_CONTEXT_CREATED,
  SONDE_LANGUAGE_CREATING,
  SONDE_LANGUAGE_CREATED,
  SONDE_LANGUAGE_NOT_CREATED,
  SONDE_LANGUAGE_INITIALIZING,
  SONDE_LANGUAGE_INITIALIZED,
  SONDE_LANGUAGE_NOT_INITIALIZED,
  SONDE_LANGUAGE_FINALIZED,
  SONDE_LANGUAGE_DISPOSED,
  SONDE_CONTEXT_CLOSED,
} sonde_context_phase;

// The lifecycle phases of a thread state (sonde_thread). A context creates a thread state when a
// thread enters and all existing states are in use. It assigns each state to one thread at a time,
// and retains it until the context is deleted.
typedef enum sonde_thread_phase {
  SONDE_THREAD_INITIALIZED,
  // SONDE_THREAD_ENTERED and SONDE_THREAD_LEFT are reported on the thread that enters the context.
  // A new binding may receive SONDE_THREAD_LEFT without a preceding SONDE_THREAD_ENTERED.
  SONDE_THREAD_ENTERED,
  SONDE_THREAD_LEFT,
  SONDE_THREAD_DISPOSED,
} sonde_thread_phase;

// Receives lifecycle events. Except for ENTERED and LEFT, the callbacks never overlap: a thread
// that creates or deletes a context waits for the callback in progress. A callback failure
// propagates to the call that was creating or entering the context; if there is no such call, it is
// written to the engine's error stream. A language cannot attach this listener.
typedef struct sonde_context_listener {
  void (*on_context)(void *data, const sonde_event *event, sonde_context *context,
                     sonde_context_phase phase);
  void (*on_thread)(void *data, const sonde_event *event, sonde_context *context,
                    sonde_thread *thread, sonde_thread_phase phase);
  void (*on_release)(void *data);
  void *data;
  bool include_existing; // first replay the past phases of existing contexts and thread states
} sonde_context_listener;

sonde_status sonde_attach_context_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                           const sonde_context_listener *listener,
                                           sonde_binding **out, sonde_error *error);

SONDE_END_C

#endif
