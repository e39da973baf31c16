// The mark phase of a collection, including weak tables and ephemerons.
#ifndef SL_GC_MARK_H
#define SL_GC_MARK_H

#include "core/state.h"

// The state of one mark phase. Initialize it as {.state = state}.
typedef struct sl_marker {
  sl_state *state;
  sl_value_array gray;    // marked objects that have not been scanned
  sl_value_array weak;    // tables with weak keys or values, or with deleted object keys
  size_t external_size;   // bytes of live ASTs, sources and stacks
  size_t slot_count;      // number of slots scanned on live stacks
  size_t rescanned_count; // weak tables and entries visited after MAX_AMORTIZED_PASSES passes
  bool has_failed;        // an allocation failed, so marking is incomplete and nothing may be freed
} sl_marker;

void sl_mark_value(sl_marker *self, sonde_value value);
void sl_mark_roots(sl_marker *self, sonde_frame *frame);

// Marks every object that is transitively reachable from the marked objects.
void sl_mark_reachable_objects(sl_marker *self);

bool sl_is_reachable(sonde_value value);

// sl_clear_weak_values removes the weak table entries whose values are unmarked. sl_clear_weak_keys
// removes the entries whose keys are unmarked.
void sl_clear_weak_values(const sl_marker *self);
void sl_clear_weak_keys(const sl_marker *self);

void sl_marker_destroy(sl_marker *self);

#endif
