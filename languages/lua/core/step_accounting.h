// Step accounting for operations whose running time grows with their operands or with the heap.
//
// A count may depend only on values that the program can observe, never on a cache, a profile or
// the tier. The functions that create long strings and result lists count them, so an operation
// must count only the work that is not proportional to its result.
//
// The sl_count_* functions do not poll. Each returns null, or the kill completion if the step
// budget is exceeded. A caller that cannot propagate it may discard it, because the termination
// remains pending.
#ifndef SL_STEP_ACCOUNTING_H
#define SL_STEP_ACCOUNTING_H

#include "core/object.h"

static constexpr size_t SL_STEPS_PER_BATCH = 1024;
static constexpr size_t SL_BYTES_PER_STEP = 64;
static constexpr size_t SL_SOURCE_BYTES_PER_STEP = 8; // source bytes that the parser reads per step

// Adds the cost of processing `size` bytes to the step count: one step per SL_BYTES_PER_STEP.
SONDE_INLINE sonde_value sl_count_byte_steps(sonde_frame *frame, size_t size) {
  if (SONDE_LIKELY(size < SL_BYTES_PER_STEP)) return sonde_null();
  return sonde_count_steps(frame, size / SL_BYTES_PER_STEP);
}

// Adds the cost of processing `count` values, table entries or frames to the step count.
SONDE_INLINE sonde_value sl_count_value_steps(sonde_frame *frame, size_t count) {
  return sl_count_byte_steps(frame, count * sizeof(sl_field));
}

// A table scan of fewer positions than this costs no steps, because every traversal must skip the
// unused capacity of an array part.
static constexpr size_t SL_MIN_COUNTED_SCAN_LENGTH = 64;

// Adds the cost of a search for the next table entry, which visited `length` positions, to the step
// count.
SONDE_INLINE sonde_value sl_count_scan_steps(sonde_frame *frame, size_t length) {
  return length < SL_MIN_COUNTED_SCAN_LENGTH ? sonde_null() : sl_count_value_steps(frame, length);
}

// If `value` is a long string, adds the cost of reading its bytes, as in a table lookup or a
// conversion, to the step count.
SONDE_INLINE sonde_value sl_count_string_steps(sonde_frame *frame, sonde_value value) {
  if (SONDE_LIKELY(value.type != SL_LONG_STRING)) return sonde_null();
  return sl_count_byte_steps(frame, sl_as_string(value)->length);
}

// Adds the cost of a raw equality test of `left` and `right` to the step count. Only distinct long
// strings of equal length have a cost.
SONDE_INLINE sonde_value sl_count_equality_steps(sonde_frame *frame, sonde_value left,
                                                 sonde_value right) {
  bool compares_bytes = left.type == SL_LONG_STRING && right.type == SL_LONG_STRING &&
                        left.bits != right.bits &&
                        sl_as_string(left)->length == sl_as_string(right)->length;
  return compares_bytes ? sl_count_string_steps(frame, left) : sonde_null();
}

// If `left` and `right` are both long strings, adds the cost of comparing their order to the step
// count.
SONDE_INLINE sonde_value sl_count_ordering_steps(sonde_frame *frame, sonde_value left,
                                                 sonde_value right) {
  if (SONDE_LIKELY(left.type != SL_LONG_STRING) || right.type != SL_LONG_STRING)
    return sonde_null();
  size_t left_length = sl_as_string(left)->length, right_length = sl_as_string(right)->length;
  return sl_count_byte_steps(frame, left_length < right_length ? left_length : right_length);
}

// Accumulates the steps of a loop that limits and tools must be able to interrupt, and reports them
// to sonde_charge in batches. Reporting never collects garbage, but a tool may run guest code
// during it, which invalidates `state->results` and pointers into tables.
typedef struct sl_step_accumulator {
  sonde_frame *frame;
  size_t steps;
  size_t batch_size; // 1 under a step budget, so that no steps are unreported when the loop ends
} sl_step_accumulator;

SONDE_INLINE sl_step_accumulator sl_make_step_accumulator(sonde_frame *frame) {
  return (sl_step_accumulator){.frame = frame,
                               .batch_size = sonde_steps_watched(frame) ? 1 : SL_STEPS_PER_BATCH};
}

// Adds `steps` to the accumulator, and calls sonde_charge when the total reaches `batch_size`.
// Returns null, or an abrupt completion that the caller must propagate.
SONDE_INLINE sonde_value sl_accumulate_steps(sl_step_accumulator *self, size_t steps) {
  steps += self->steps;
  bool is_batch_full = steps >= self->batch_size;
  self->steps = is_batch_full ? 0 : steps;
  return SONDE_UNLIKELY(is_batch_full) ? sonde_charge(self->frame, steps) : sonde_null();
}

// Like sl_count_byte_steps, but also performs a safepoint poll if `size` costs at least
// SL_STEPS_PER_BATCH steps.
SONDE_INLINE sonde_value sl_account_bytes(sonde_frame *frame, size_t size) {
  if (size < SL_STEPS_PER_BATCH * SL_BYTES_PER_STEP) return sl_count_byte_steps(frame, size);
  return sonde_charge(frame, size / SL_BYTES_PER_STEP);
}

#endif
