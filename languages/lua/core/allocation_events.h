// Allocation events for tools. Strings, tables, functions, userdata, coroutines and the cells of
// captured variables are reported when a program creates them, and tables are reported again when
// they are resized. Parser allocations and the buffers of library functions are not reported.
//
//   sl_begin_allocation(frame, size);
//   sl_table *table = ...;
//   if (!table) return sl_raise_memory_error(frame);
//   return sl_end_allocation(frame, sl_table_to_value(table));
#ifndef SL_ALLOCATION_EVENTS_H
#define SL_ALLOCATION_EVENTS_H

#include "core/object.h"

// Returns the heap size of `object` in bytes. A table's size includes its array, values and
// unshared shape.
size_t sl_get_object_size(sonde_value object);

[[gnu::cold]] void sl_report_allocation_estimate(sonde_frame *frame, size_t size);
[[gnu::cold]] void sl_report_new_object(sonde_frame *frame, sonde_value object);
[[gnu::cold]] void sl_report_resize(sonde_frame *frame, sl_table *table, size_t old_size);

SONDE_INLINE void sl_begin_allocation(sonde_frame *frame, size_t estimate) {
  if (sonde_allocations_watched(frame)) sl_report_allocation_estimate(frame, estimate);
}

SONDE_INLINE sonde_value sl_end_allocation(sonde_frame *frame, sonde_value object) {
  if (sonde_allocations_watched(frame)) sl_report_new_object(frame, object);
  return object;
}

// Call sl_begin_store before a store that may resize `table`, and pass its result to sl_end_store
// as `old_size`. Whether a store allocates is known only afterward, so sl_end_store sends both the
// "allocating" and the "allocated" event.
SONDE_INLINE size_t sl_begin_store(const sonde_frame *frame, const sl_table *table) {
  return sonde_allocations_watched(frame) ? sl_get_object_size(sonde_pointer(SL_TABLE, table)) : 0;
}

SONDE_INLINE void sl_end_store(sonde_frame *frame, sl_table *table, size_t old_size) {
  if (SONDE_UNLIKELY(old_size)) sl_report_resize(frame, table, old_size);
}

#endif
