// Element access for the table library. A list is a table, or any value that has the metamethods
// that an operation requires.
#ifndef SL_SEQUENCE_ACCESS_H
#define SL_SEQUENCE_ACCESS_H

#include "library/library.h"

// Flags for the kinds of list access. Each flag's bit index is the sl_name of the metamethod that
// can intercept that access.
enum {
  SL_ACCESS_READ = 1 << SL_NAME_INDEX,
  SL_ACCESS_WRITE = 1 << SL_NAME_NEWINDEX,
  SL_ACCESS_LENGTH = 1 << SL_NAME_LEN,
};

// Returns argument `argument_number`, or an error if it does not support every operation in
// `access`.
sonde_value sl_check_list(sonde_frame *frame, uint32_t argument_number, unsigned access);

// sl_list_get_length, sl_list_get and sl_list_set may call a metamethod, and propagate its abrupt
// completion.
sonde_value sl_list_get_length(sonde_frame *frame, sonde_value list);

SONDE_INLINE sonde_value sl_list_get(sonde_frame *frame, sonde_value list, int64_t index) {
  if (list.type == SL_TABLE) {
    const sl_table *table = sl_as_table(list);
    sonde_value element = sl_table_get_integer(table, index);
    if (!sl_is_nil(element) || !table->metatable) return element;
  }
  return sl_get_indexed_value(frame, list, sonde_integer(index));
}

SONDE_INLINE sonde_value sl_list_set(sonde_frame *frame, sonde_value list, int64_t index,
                                     sonde_value element) {
  sl_table *table = sl_as_table(list);
  if (list.type == SL_TABLE && sl_is_in_array(table, index) &&
      (!table->metatable || table->array[index - 1].type != SONDE_NULL)) {
    sl_set_field(&table->array[index - 1], element);
    return sonde_null();
  }
  return sl_set_indexed_value(frame, list, sonde_integer(index), element);
}

// Copies `count` elements of `list`, starting at index `first`, into the array part of a new table,
// followed by `extra_count` nils. Returns the table, rooted in `frame`, or an abrupt completion.
sonde_value sl_list_copy(sonde_frame *frame, sonde_value list, int64_t first, size_t count,
                         size_t extra_count);

sonde_native_fn sl_builtin_table_sort;

#endif
