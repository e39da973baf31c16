// Compilation units (roots and loops), their hotness counters, and the queue of hot units.
//
// The tree lock guards all of this state.
#ifndef SONDE_COMPILER_COMPILE_QUEUE_H
#define SONDE_COMPILER_COMPILE_QUEUE_H

#include "ast/root.h"
#include "runtime/loop.h"

typedef struct sonde__unit {
  sonde_root *root;
  sonde__loop *loop;             // nullptr for a root unit
  struct sonde__unit *next_loop; // list of loop units, headed by the root unit

  struct sonde__code *installed_code, *pending_code;
  struct sonde__code_dependency *dependencies; // all code compiled from this root's tree
  uint32_t recompilation_count;                // recompilations caused by deoptimization
  uint32_t rewrite_count;                      // invalidations caused by a language's tree rewrite
  uint64_t last_root_rewrite_count;            // the root's rewrite count at the last invalidation
  bool is_not_compilable;                      // set after a bailout or a failure

  uint64_t run_count;      // interpreted calls or iterations, as of the last hotness report
  uint64_t root_run_count; // loop units: the root's run count at the last hotness report
  uint64_t decayed_count;  // run count with exponential decay
  uint64_t epoch;          // the epoch in which `decayed_count` last decayed

  const sonde_thread *thread; // while queued, the last thread to run the unit; otherwise nullptr
  struct sonde__unit *prev, *next;
} sonde__unit;

// The queue of hot units. Each unit's `decayed_count` halves whenever `total_run_count` advances by
// RUNS_PER_EPOCH. Hotness therefore measures a unit's share of interpreted execution, and inactive
// units are dequeued.
typedef struct sonde__compile_queue {
  sonde__unit *units;
  uint32_t length;
  uint64_t threshold;
  uint64_t total_run_count; // summed over all units
} sonde__compile_queue;

// Returns the unit of `loop`, or of `root` if `loop` is nullptr, creating it if necessary. Returns
// nullptr on allocation failure.
sonde__unit *sonde__get_or_create_unit(sonde_root *root, sonde__loop *loop);

// Dequeues and frees the units of `root`, which must have no installed or pending code.
void sonde__units_delete(sonde__compile_queue *queue, sonde_root *root);

// Returns the interpreted iteration count of `loop`, or the call count of `root` if `loop` is
// nullptr.
uint64_t sonde__get_run_count(const sonde_root *root, const sonde__loop *loop);

// Adds `run_count` interpreted runs to `unit`, and enqueues `unit` if it reaches `self->threshold`.
// For a loop in a repeatedly called function, enqueues the function's unit instead.
void sonde__queue_count_runs(sonde__compile_queue *self, sonde__unit *unit,
                             const sonde_thread *thread, uint32_t run_count);

// Counts one deoptimization of the unit's code, and enqueues `unit` if it reaches the recompilation
// threshold.
void sonde__queue_count_deoptimization(sonde__compile_queue *self, sonde__unit *unit,
                                       const sonde_thread *thread);

// Dequeues and returns the hottest unit that `thread` last ran, or nullptr if none is queued. The
// snapshot must be taken on `thread`, because only then are the unit's inline caches guaranteed not
// to change.
sonde__unit *sonde__queue_pop_hottest(sonde__compile_queue *self, const sonde_thread *thread);

#endif
