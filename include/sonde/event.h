// Events, and the operations that a callback can perform on its event. instrument.h and activity.h
// declare the listeners.
//
// A callback runs on the thread that caused the event, so callbacks may run concurrently. No lock
// is held: a callback may attach and dispose bindings and read counters. It may run guest code only
// through engine.h or sonde_run_uninstrumented; that code emits no events and increments no
// counters.
//
// Defaults for every function in this header:
//
// Ownership: borrows its arguments.
// Threads:   inside the callback that received `event`.
// Errors:    none.
#ifndef SONDE_EVENT_H
#define SONDE_EVENT_H

#include <sonde/fiber.h>
#include <sonde/root.h>

SONDE_BEGIN_C

// The object through which one client attaches bindings. Each tool receives an instrumenter, an
// embedder uses sonde_engine_instrumenter, and a language has one per context. Disposing the client
// disposes its bindings.
typedef struct sonde_instrumenter sonde_instrumenter;
typedef struct sonde_binding sonde_binding;

// An instrumentable node: a node with a source section and at least one tag. Roots can be unloaded,
// so key persistent results by source (which must be retained) and section.
typedef struct sonde_site {
  const sonde_root *root; // see the accessors in root.h, such as sonde_root_name
  const sonde_node *node;
  sonde_section section;
  sonde_tags tags;
} sonde_site;

typedef enum sonde_event_type {
  // Callbacks for the first six event types can change the completion of the node or call.
  SONDE_EVENT_ENTER,
  SONDE_EVENT_EXIT,
  SONDE_EVENT_INPUT,
  SONDE_EVENT_CALL,
  SONDE_EVENT_RETURN,
  SONDE_EVENT_UNWIND,

  SONDE_EVENT_BRANCH,
  SONDE_EVENT_NEW_SITE,
  SONDE_EVENT_SOURCE_LOAD,
  SONDE_EVENT_SOURCE_RUN,
  SONDE_EVENT_SECTION_LOAD,
  SONDE_EVENT_SECTION_UNLOAD,
  SONDE_EVENT_WRITE,
  SONDE_EVENT_FLUSH,
  SONDE_EVENT_CLOSE,
  SONDE_EVENT_RAISE,
  SONDE_EVENT_ALLOCATING,
  SONDE_EVENT_ALLOCATED,
  SONDE_EVENT_FREED,
  SONDE_EVENT_FIBER,
  SONDE_EVENT_SAMPLE,
  SONDE_EVENT_CONTEXT,
  SONDE_EVENT_THREAD,
} sonde_event_type;

// An event and all its pointers are borrowed until the callback returns.
typedef struct sonde_event {
  sonde_event_type type;
  sonde_binding *binding; // the binding whose callback is running
  const sonde_site *site; // nullptr unless the event concerns a node
  sonde_frame *frame;     // the current frame, or nullptr if guest code did not cause the event
} sonde_event;

// Returns the fiber on which the event occurs, or nullptr if `event->frame` is nullptr. Enter and
// exit events are paired within one fiber. The address may be reused after the fiber finishes or is
// discarded.
const sonde_fiber *sonde_event_fiber(const sonde_event *event);

// Detaches `event->binding` as sonde_binding_dispose does, but leaves its handle valid. This
// function is therefore safe to call while another thread detaches the binding or disposes the
// handle.
void sonde_event_detach(const sonde_event *event);

// Disables the binding at `event->site` until sonde_binding_rearm. The binding receives no further
// events from that site, including the exits of executions in progress. No compiled code is
// invalidated. Has no effect unless the event comes from a site of an execution listener or a
// factory.
void sonde_event_switch_off(const sonde_event *event);

// The functions below take effect after all other bindings have received the event. After an enter
// or call event, the node is skipped, and every binding that received the enter receives an exit.
// After an exit or return event, the result is replaced unless it is a kill. After any other event
// they take effect at the thread's next poll. A kill takes precedence over an error, and an error
// over an unwind. If there are several errors, the first is raised and its message lists the
// others.

// Reports that the callback failed. For a tool or an embedder, the binding's first failure is
// written to the engine's error stream with the names of the client and the event; the binding
// remains attached, and neither the guest nor other bindings are affected. For a language, and for
// every client under --instrument.strict, the failure is raised as a guest error.
[[gnu::format(printf, 2, 3)]] void sonde_event_fail(const sonde_event *event, const char *format,
                                                    ...);

// Raises the formatted message as a guest error, without reporting a callback failure. In a
// factory's `create`, the call is equivalent to sonde_event_fail.
[[gnu::format(printf, 2, 3)]] void sonde_event_raise(const sonde_event *event, const char *format,
                                                     ...);

// Propagates an error or kill completion from guest code, such as a result of
// sonde_run_uninstrumented. Any other value has no effect. If the event cannot change the
// completion of a node or call, only the error's message is preserved.
void sonde_event_throw(const sonde_event *event, sonde_value completion);

// Terminates the guest code on this thread. Its run returns SONDE_STOPPED with the formatted
// message and a stack trace.
[[gnu::format(printf, 2, 3)]] void sonde_event_stop(const sonde_event *event, const char *format,
                                                    ...);

// Starts an unwind. Guest handlers cannot catch it, but cleanup handlers run. Each unwound site and
// call reports its exit, and then calls the `on_unwind` of `owner` if `owner` is bound there. A
// nullptr `owner` means `event->binding`. If no `on_unwind` ends the unwind, the run returns
// SONDE_STOPPED.
//
// Ownership: `payload` is passed to `on_unwind` and not otherwise used.
// Errors:    SONDE_BAD_STATE unless the event is an enter, input, exit, call or return;
//            SONDE_NO_MEMORY.
sonde_status sonde_event_unwind(const sonde_event *event, const sonde_binding *owner,
                                void *payload);

// Completes the event's node or call with `result`. This is an unwind that resolves without calling
// `on_unwind` and takes precedence over any owner, so it takes effect even if the binding is
// disposed first.
//
// Errors: SONDE_BAD_STATE unless the event is an enter, exit, call or return; SONDE_NO_MEMORY.
sonde_status sonde_event_force(const sonde_event *event, sonde_value result);

// Calls `run(event->frame, event->site)` after every binding has received the event, outside any
// callback. Unlike a callback, `run` may therefore yield the fiber. If it returns an abrupt
// completion, the node or call completes with that completion; otherwise execution continues. It is
// not called if the node or call already completes abruptly. The result of an exit event is not a
// GC root.
//
// Errors: SONDE_BAD_STATE unless the event is an enter, exit or call, or if it already has a
//         deferred function.
typedef sonde_value sonde_deferred_fn(sonde_frame *frame, const sonde_site *site);
sonde_status sonde_event_defer(const sonde_event *event, sonde_deferred_fn *run);

// The result of `on_unwind`. If several owners of an unwind return different decisions, the
// enumerator listed first takes precedence.
typedef enum sonde_decision {
  SONDE_KEEP_UNWINDING,
  SONDE_REENTER,      // re-execute the node in the same frame, with a new enter event
  SONDE_FORCE_RESULT, // complete the node with `*result`; the oldest owner takes precedence
} sonde_decision;

typedef sonde_decision sonde_unwind_fn(void *data, const sonde_event *event, void *payload,
                                       sonde_value *result);

SONDE_END_C

#endif
