#include "core/value_factory.h"
#include "core/allocation_events.h"
#include "core/error.h"
#include "core/operations.h"
#include "core/state.h"

sonde_value sl_make_table(sonde_frame *frame, size_t array_size, size_t key_count) {
  sl_begin_allocation(frame, sizeof(sl_table) + (array_size + key_count) * sizeof(sl_field));
  sl_table *table = sl_table_new(sl_get_state(frame), array_size, key_count);
  return table ? sl_end_allocation(frame, sl_table_to_value(table)) : sl_raise_memory_error(frame);
}

sonde_value sl_make_weak_table(sonde_frame *frame, const char *mode) {
  sl_table *metatable = sl_as_table(SL_TRY(sl_make_table(frame, 0, 1)));
  SL_TRY(sl_set_named_field(frame, metatable, "__mode", sl_make_c_string(frame, mode)));
  sonde_value table = SL_TRY(sl_make_table(frame, 0, 0));
  sl_as_table(table)->metatable = metatable;
  return table;
}

sonde_value sl_make_native(sonde_frame *frame, sonde_native_fn *function, uint32_t upvalue_count) {
  sl_begin_allocation(frame, sl_native_get_size(upvalue_count));
  sl_native *native = sl_native_new(sl_get_state(frame), function, upvalue_count);
  return native ? sl_end_allocation(frame, sonde_pointer(SL_NATIVE, native))
                : sl_raise_memory_error(frame);
}

sonde_value sl_make_builtin(sonde_frame *frame, const char *name, sonde_native_fn *function,
                            uint32_t upvalue_count) {
  sonde_value native = SL_TRY(sl_make_native(frame, function, upvalue_count));
  ((sl_native *)sonde_as_pointer(native))->name = name;
  return native;
}

sonde_value sl_get_named_field(sonde_frame *frame, const sl_table *table, const char *name) {
  return sl_table_get(table, SL_TRY(sl_make_c_string(frame, name)));
}

sonde_value sl_set_named_field(sonde_frame *frame, sl_table *table, const char *name,
                               sonde_value value) {
  SL_TRY(value);
  return sl_set_raw_value(frame, table, SL_TRY(sl_make_c_string(frame, name)), value);
}

sonde_value sl_ensure_registry_table(sonde_frame *frame, const char *name) {
  sl_table *registry = sl_get_state(frame)->registry;
  sonde_value table = SL_TRY(sl_get_named_field(frame, registry, name));
  if (table.type == SL_TABLE) return table;
  table = SL_TRY(sl_make_table(frame, 0, 0));
  SL_TRY(sl_set_named_field(frame, registry, name, table));
  return table;
}
