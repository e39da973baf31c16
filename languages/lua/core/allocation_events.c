#include "core/allocation_events.h"
#include "core/state.h"
#include "core/table.h"

static size_t get_table_size(const sl_table *table) {
  size_t field_count = table->inline_count;
  if (!sl_is_inline_storage(table, table->values)) field_count += table->capacity;
  if (!sl_is_inline_storage(table, table->array)) field_count += sl_table_get_array_capacity(table);
  size_t shape_size = table->shape->is_shared ? 0 : sl_shape_get_size(table->shape->capacity);
  return sizeof *table + field_count * sizeof(sl_field) + shape_size;
}

size_t sl_get_object_size(sonde_value object) {
  const void *pointer = sonde_as_pointer(object);
  switch (object.type) {
  case SL_SHORT_STRING:
  case SL_LONG_STRING: return sl_string_get_size(sl_as_string(object)->length);
  case SL_TABLE: return get_table_size(pointer);
  case SL_CLOSURE: return sl_closure_get_size(sl_get_prototype(pointer)->capture_count);
  case SL_NATIVE: return sl_native_get_size(((const sl_native *)pointer)->upvalue_count);
  case SL_USERDATA: {
    const sl_userdata *userdata = pointer;
    return sl_userdata_get_size(userdata->size, userdata->value_count);
  }
  case SL_THREAD: return sizeof(sl_coroutine);
  case SL_CELL: return sizeof(sl_cell);
  default: return SONDE_UNKNOWN_SIZE;
  }
}

void sl_report_allocation_estimate(sonde_frame *frame, size_t size) {
  sonde_report_allocating(frame, (sonde_allocation){.size = size});
}

void sl_report_new_object(sonde_frame *frame, sonde_value object) {
  sonde_report_allocated(frame, (sonde_allocation){object, 0, sl_get_object_size(object)});
}

void sl_report_resize(sonde_frame *frame, sl_table *table, size_t old_size) {
  sonde_allocation resize = {sl_table_to_value(table), old_size, get_table_size(table)};
  if (resize.size == old_size) return;
  sonde_report_allocating(frame, resize);
  sonde_report_allocated(frame, resize);
}
