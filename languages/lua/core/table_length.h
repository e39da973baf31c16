// The length of a table.
//
// A table with holes has several borders. The search starts at `border`, which is the previous
// result or the size to which the array part last grew. `border` therefore selects the result, and
// every tier and every fast path must get the length through sl_table_get_length.
#ifndef SL_TABLE_LENGTH_H
#define SL_TABLE_LENGTH_H

#include "core/state.h"

// Returns whether `index` is a border whose following nil element is within the array part.
SONDE_INLINE bool sl_is_border(const sl_table *self, uint32_t index) {
  return index < self->array_size && self->array[index].type == SONDE_NULL &&
         (index == 0 || self->array[index - 1].type != SONDE_NULL);
}

// The slow path of sl_table_get_length, for a table whose `border` fails sl_is_border.
[[gnu::pure]] int64_t sl_table_find_border(const sl_table *self);

// Returns a border, as `#` does without a metamethod, and stores it in `border`.
SONDE_INLINE int64_t sl_table_get_length(const sl_state *state, sl_table *self) {
  if (sl_is_border(self, self->border)) return self->border;
  int64_t length = sl_table_find_border(self);
  // An expression that a tool evaluates must not change the program's later results.
  if (!state->is_evaluating) self->border = (uint32_t)length;
  return length;
}

#endif
