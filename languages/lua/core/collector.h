// A stop-the-world mark collector with no sweep phase: the allocator reuses unmarked blocks. It has
// no write barriers and is not incremental, so Lua's incremental and generational modes behave
// identically.
#ifndef SL_COLLECTOR_H
#define SL_COLLECTOR_H

#include "core/object.h"
#include <sonde/array.h>

typedef SONDE_ARRAY(sonde_value) sl_value_array;

typedef struct sl_collector {
  // `collectgarbage` sets `is_stopped` and `is_generational`. After changing `is_stopped`, call
  // sl_schedule_collection.
  bool is_stopped, is_generational;
  int pause; // the next collection threshold, as a percentage of `live_size`
  int step_multiplier;
  size_t accumulated_steps; // running sum of the `collectgarbage("step")` size arguments

  bool is_stressed; // for tests: collect at the first poll after every allocation
  bool is_finalizing, is_closing;
  bool is_forced; // sl_force_collection is starting a collection
  uint64_t collection_count;
  size_t live_size;

  sl_value_array finalizable; // objects registered for finalization, in registration order
  // Unreachable objects queued for finalization. The finalizers of the objects at
  // `next_pending_index` and above have not run yet.
  sl_value_array pending_finalization;
  size_t next_pending_index;
} sl_collector;

// Implements sonde_language.collect. A native function must call sonde_collect instead.
// Raises the memory error if the host's allocator rejects a retried request; see
// core/host_memory.h.
sonde_value sl_collect_garbage(sonde_frame *frame, sonde_slot *top);

// Recomputes `state->heap.threshold`, the heap size that triggers the next collection.
void sl_schedule_collection(sl_state *state);

// Counts the steps of a collection that the program causes without allocating. Other collections
// are amortized over the allocations that trigger them. Returns null or the kill completion.
sonde_value sl_count_collection_steps(sonde_frame *frame);

// Runs a collection immediately, and counts its steps. Returns null or an abrupt completion other
// than the memory error.
sonde_value sl_force_collection(sonde_frame *frame);

// Registers a table or userdata to be finalized when it becomes unreachable. Returns false on
// allocation failure.
[[nodiscard]] bool sl_register_finalizer(sl_state *state, sonde_value object);

// Runs all remaining finalizers in reverse registration order. Returns null, or the SONDE_KILL
// completion of a finalizer that called os.exit or was terminated.
sonde_value sl_finalize_all_objects(sonde_frame *base);

// At shutdown, unwinds every suspended coroutine if a tool may be listening for exit events.
void sl_discard_all_coroutines(sonde_frame *base);

void sl_collector_destroy(sl_collector *self);

#endif
