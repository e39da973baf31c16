// The generic implementations of Lua's operators, including metamethods and errors. Nodes handle
// the common cases inline and call these functions otherwise. Each returns one value or an abrupt
// completion, and may trigger garbage collection.
#ifndef SL_OPERATIONS_H
#define SL_OPERATIONS_H

#include "core/string.h"
#include "core/table_length.h"

sonde_value sl_get_indexed_value(sonde_frame *frame, sonde_value object, sonde_value key);
sonde_value sl_set_indexed_value(sonde_frame *frame, sonde_value object, sonde_value key,
                                 sonde_value value);

// Sets `table[key]` to `value` without calling metamethods. Raises an error if `key` is nil or NaN.
sonde_value sl_set_raw_value(sonde_frame *frame, sl_table *table, sonde_value key,
                             sonde_value value);

// Implements `next`: returns the key and value that follow `key`, or nil at the end.
sonde_value sl_get_next_entry(sonde_frame *frame, const sl_table *table, sonde_value key);

// Returns the number of positions that sl_table_get_next_entry visited, if it started at `start`
// and returned `end`.
SONDE_INLINE size_t sl_get_scan_length(const sl_table *table, size_t start, size_t end) {
  if (end) return end - start;
  size_t position_count = (size_t)table->array_size + table->shape->count;
  return start < position_count ? position_count - start : 0;
}

// Applies the arithmetic or bitwise `operation`, from SL_NAME_ADD to SL_NAME_BNOT, with
// metamethods. For a unary operator, pass the operand as both `left` and `right`.
sonde_value sl_perform_arithmetic(sonde_frame *frame, sl_name operation, sonde_value left,
                                  sonde_value right);

sonde_value sl_get_value_length(sonde_frame *frame, sonde_value value);

// sl_compare_values_equal implements `==`. sl_compare_values_less implements `<`, or `<=` if
// `or_equal`. Both return a boolean value or an abrupt completion.
sonde_value sl_compare_values_equal(sonde_frame *frame, sonde_value left, sonde_value right);
sonde_value sl_compare_values_less(sonde_frame *frame, sonde_value left, sonde_value right,
                                   bool or_equal);

[[gnu::pure]] bool sl_is_raw_equal(sonde_value left, sonde_value right);

// Concatenates the values in the `count` slots of `parts`. The slots must be below sl_get_top and
// may be overwritten.
sonde_value sl_concatenate_slots(sonde_frame *frame, sonde_slot *parts, uint32_t count);

// Like sl_to_number, but also adds the cost of scanning a long string to the step count.
sonde_value sl_coerce_to_number(sonde_frame *frame, sonde_value value);

// Converts `value` as `tostring` does.
sonde_value sl_to_string(sonde_frame *frame, sonde_value value);
sonde_value sl_number_to_string(sonde_frame *frame, sonde_value number);

#endif
