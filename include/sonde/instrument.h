// For tool writers: execution events of a program, in any language and in both tiers.
//
//   static void on_statement(void *data, const sonde_event *event) {
//     fprintf(data, "line %u\n", sonde_section_first(event->site->section).line);
//   }
//
//   sonde_attach_listener(instrumenter, &(sonde_filter){.tags = SONDE_TAG_STATEMENT},
//                         &(sonde_listener){.on_enter = on_statement, .data = stderr}, nullptr,
//                         nullptr);
//
// Attaching creates a *binding* of a filter and a set of callbacks. A binding also applies to code
// that is loaded later. Code that matches no binding runs without instrumentation overhead, and
// disposing a binding removes its overhead.
//
// Every callback is optional, and follows the rules in event.h. A binding's `on_release` runs
// exactly once, on any thread, after all its other callbacks have returned. It is the only safe
// point at which to free `data`.
#ifndef SONDE_INSTRUMENT_H
#define SONDE_INSTRUMENT_H

#include <sonde/event.h>
#include <sonde/filter.h>

SONDE_BEGIN_C

// Every sonde_attach_* function stores the binding's handle in `*out` before any callback runs. If
// `out` is nullptr, the binding remains attached for the lifetime of the instrumenter.
//
// Ownership: copies the filter and the callbacks; borrows `data` until `on_release`. The handle is
//            valid until the binding or its instrumenter is disposed.
// Threads:   any, including in a callback.
// Errors:    SONDE_BAD_ARGUMENT if the filter is invalid for the kind of binding or for the client,
//            SONDE_BAD_STATE if the instrumenter is disposed, SONDE_NO_MEMORY. After a failure no
//            callback runs, including `on_release`.

typedef enum sonde_branch_directions {
  SONDE_BRANCH_BOTH,
  SONDE_BRANCH_TAKEN,
  SONDE_BRANCH_NOT_TAKEN
} sonde_branch_directions;

// An execution listener. Enter events are delivered to the oldest binding first, and exit events to
// the newest first. While a binding is attached, it receives one exit for each enter, and never an
// exit without its enter. A thread that is already running emits events from the first statement
// after its next poll.
typedef struct sonde_listener {
  void (*on_enter)(void *data, const sonde_event *event);
  // sonde_completion_of(result) is the node's completion kind, and sonde_payload(result) its value.
  void (*on_exit)(void *data, const sonde_event *event, sonde_value result);
  // Reports the `direction` of a site with SONDE_TAG_BRANCH, after its condition is evaluated. For
  // a loop, a true `direction` means that the loop continues.
  void (*on_branch)(void *data, const sonde_event *event, bool direction);
  // Reports the `value` of the site's input number `index`. Called only for a listener that a
  // factory created; see `inputs` in sonde_factory.
  void (*on_input)(void *data, const sonde_event *event, uint32_t index, const sonde_site *input,
                   sonde_value value);
  sonde_unwind_fn *on_unwind; // see sonde_event_unwind
  void (*on_release)(void *data);
  void *data;

  // The directions that `on_branch` receives. An excluded direction has no cost in compiled code.
  sonde_branch_directions directions;
  // Optional. The bitcode of the callbacks, which the compiler inlines into guest code. It is
  // borrowed until the engine is deleted.
  const sonde_module *module;
} sonde_listener;

sonde_status sonde_attach_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                   const sonde_listener *listener, sonde_binding **out,
                                   sonde_error *error);

// A factory creates a separate listener for each site, at the site's first event.
typedef struct sonde_factory {
  // Fills in `*out`, which is zero-initialized, and returns true; or returns false to ignore the
  // site. The listener's `on_release` runs exactly once: when the root is unloaded, or before the
  // factory's `on_release`. Threads that reach a new site concurrently may each create a listener;
  // all but the first are released immediately.
  bool (*create)(void *data, const sonde_event *event, sonde_listener *out);

  // Optional. A site's *inputs* are its direct child sites that match this filter, indexed from 0
  // in child order. Each time an input completes normally, it reports its value after its own exit
  // event, even if the parent site was entered before the binding was attached.
  const sonde_filter *inputs;

  void (*on_release)(void *data);
  void *data;
} sonde_factory;

sonde_status sonde_attach_factory(sonde_instrumenter *self, const sonde_filter *filter,
                                  const sonde_factory *factory, sonde_binding **out,
                                  sonde_error *error);

// Re-enables the sites that sonde_event_switch_off disabled. The effect is that of a new attach,
// except that the sites keep their listeners and the binding keeps its position in the call order.
//
// Ownership: borrows `self`.
// Threads:   any, including in a callback.
// Errors:    SONDE_BAD_ARGUMENT unless `self` is a listener or a factory, SONDE_BAD_STATE if it is
//            detached.
sonde_status sonde_binding_rearm(sonde_binding *self);

// Counters record exactly how often each matching site is entered or branches in one direction.
// Each event costs one add instruction and no call.
//
// An engine counts at most SONDE_MAX_COUNTERS sites at a time, in roots that have run and are still
// loaded. Beyond that limit, attaching fails with SONDE_NO_MEMORY, and a root that first runs later
// is not counted and causes a warning.
static constexpr int SONDE_MAX_COUNTERS = 1 << 22;

typedef void sonde_count_fn(void *data, const sonde_site *site, uint64_t count);

typedef enum sonde_counted {
  SONDE_ENTERS,
  SONDE_TRUE_BRANCHES,
  SONDE_FALSE_BRANCHES
} sonde_counted;

typedef struct sonde_counter {
  sonde_counted counts;
  // Receives the counts of a root, as from sonde_counts_take, immediately before the root is
  // unloaded.
  sonde_count_fn *on_unload;
  void (*on_release)(void *data);
  void *data;
} sonde_counter;

sonde_status sonde_attach_counter(sonde_instrumenter *self, const sonde_filter *filter,
                                  const sonde_counter *counter, sonde_binding **out,
                                  sonde_error *error);

// sonde_counts_read calls `visit` for every matching site of every loaded root, executed or not,
// with its count since the attach or the last reset. Roots are visited in load order, and their
// sites in preorder. sonde_counts_take also resets each count as it reads it, so sonde_counts_take
// and `on_unload` together report each execution exactly once. No thread is suspended, and the
// counts of other bindings are not affected.
//
// Ownership: borrows its arguments. A site is valid until `visit` returns.
// Threads:   any, including in a callback. `visit` runs on the calling thread, with no lock held.
// Errors:    SONDE_BAD_ARGUMENT if `self` is not a counter, SONDE_BAD_STATE if it is detached,
//            SONDE_NO_MEMORY if a root was skipped because an allocation failed.
sonde_status sonde_counts_read(sonde_binding *self, sonde_count_fn *visit, void *data);
sonde_status sonde_counts_take(sonde_binding *self, sonde_count_fn *visit, void *data);
sonde_status sonde_counts_reset(sonde_binding *self);

// A source listener. `on_load` is called when the first root of a source is published, and `on_run`
// when any root of that source is first called. A binding receives each event once, and all
// bindings receive them in the same order. The callbacks never nest or overlap, so an event may be
// queued for a thread that is already dispatching. The filter may contain only source and language
// criteria.
typedef struct sonde_source_listener {
  void (*on_load)(void *data, const sonde_event *event, sonde_source *source);
  void (*on_run)(void *data, const sonde_event *event, sonde_source *source);
  void (*on_release)(void *data);
  void *data;
  bool include_existing; // first replay the past events of the sources that are still alive
} sonde_source_listener;

sonde_status sonde_attach_source_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                          const sonde_source_listener *listener,
                                          sonde_binding **out, sonde_error *error);

// A section listener. It receives each matching site in preorder: `on_load` when the site's root is
// published or the site is added to a root, and `on_unload` before the root is unloaded.
typedef struct sonde_section_listener {
  void (*on_load)(void *data, const sonde_event *event);
  void (*on_unload)(void *data, const sonde_event *event); // also without a prior `on_load`
  void (*on_release)(void *data);
  void *data;
  bool include_existing; // report the already loaded roots before the attach returns
} sonde_section_listener;

sonde_status sonde_attach_section_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                           const sonde_section_listener *listener,
                                           sonde_binding **out, sonde_error *error);

// Calls `visit` for each currently loaded site that matches `filter`. No binding remains attached.
//
// Ownership: borrows its arguments. A site is valid until `visit` returns.
// Threads:   any, including in a callback. `visit` runs on the calling thread, with no lock held.
// Errors:    as for sonde_attach_*; SONDE_NO_MEMORY if a root was skipped because an allocation
//            failed.
sonde_status sonde_query_sites(sonde_instrumenter *self, const sonde_filter *filter,
                               void (*visit)(void *data, const sonde_site *site), void *data,
                               sonde_error *error);

// Stores the tag called `name` in `*out`: a standard tag ("statement", "root body"), a tag that a
// language declared, or otherwise a new tag that no node has. An engine supports 21 nonstandard
// tags.
//
// Ownership: copies `name`.
// Threads:   any.
// Errors:    SONDE_BAD_STATE if the tag limit is reached, SONDE_NO_MEMORY.
sonde_status sonde_tag_named(sonde_instrumenter *self, const char *name, sonde_tags *out,
                             sonde_error *error);

// Stores in `*out` the tags of `node` that filters are matched against. `node` belongs to `root`. A
// node without a section has no tags.
//
// Ownership: borrows its arguments.
// Threads:   any, while `root` is loaded.
// Errors:    SONDE_BAD_ARGUMENT if a language queries a node of another language.
sonde_status sonde_query_tags(sonde_instrumenter *self, const sonde_root *root,
                              const sonde_node *node, sonde_tags *out, sonde_error *error);

// Detaches a binding permanently. The calling thread delivers no further events to it, including
// the exits of nodes that it has entered. Its callbacks may still be running on other threads until
// `on_release`.
//
// Ownership: consumes `self`, which may be nullptr.
// Threads:   any, including in the binding's own callback. Never blocks on a callback.
// Errors:    none.
void sonde_binding_dispose(sonde_binding *self);

SONDE_END_C

#endif
