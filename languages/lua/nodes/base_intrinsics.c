#include "nodes/base_intrinsics.h"
#include "core/metatable.h"
#include "core/operations.h"

sonde_value sl_try_fast_type(sl_state *state, const sonde_slot *arguments, uint32_t count) {
  if (count < 1) return sl_make_fallback_sentinel();
  return sonde_pointer(SL_SHORT_STRING, state->names[sl_type_to_name(arguments[0].type)]);
}

sonde_value sl_try_fast_getmetatable(sl_state *state, const sonde_slot *arguments, uint32_t count) {
  if (count < 1) return sl_make_fallback_sentinel();
  sl_table *metatable = sl_get_metatable(state, sonde_load(&arguments[0]));
  if (!metatable) return sonde_null();
  sonde_value override = sl_metatable_get(state, metatable, SL_NAME_METATABLE);
  return sl_is_nil(override) ? sl_table_to_value(metatable) : override;
}

// Handles the object construction case: the table has no metatable and is not a prototype, and the
// new metatable has no __gc.
sonde_value sl_try_fast_setmetatable(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (count < 2 || arguments[0].type != SL_TABLE || arguments[1].type != SL_TABLE) {
    return sl_make_fallback_sentinel();
  }
  sl_table *table = sl_as_table(sonde_load(&arguments[0]));
  sl_table *metatable = sl_as_table(sonde_load(&arguments[1]));
  if (table->metatable || sl_table_is_prototype(table) ||
      !sl_is_metamethod_absent(metatable, SL_NAME_GC)) {
    return sl_make_fallback_sentinel();
  }
  table->metatable = metatable;
  return sl_table_to_value(table);
}

sonde_value sl_try_fast_rawget(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (count < 2 || arguments[0].type != SL_TABLE || arguments[1].type == SL_LONG_STRING)
    return sl_make_fallback_sentinel();
  return sl_table_get(sl_as_table(sonde_load(&arguments[0])), sonde_load(&arguments[1]));
}

sonde_value sl_try_fast_rawequal(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (count < 2 || arguments[0].type == SL_LONG_STRING) return sl_make_fallback_sentinel();
  return sonde_boolean(sl_is_raw_equal(sonde_load(&arguments[0]), sonde_load(&arguments[1])));
}

sonde_value sl_try_fast_rawlen(sl_state *state, const sonde_slot *arguments, uint32_t count) {
  if (count < 1) return sl_make_fallback_sentinel();
  sonde_value value = sonde_load(&arguments[0]);
  if (value.type == SL_TABLE) return sonde_integer(sl_table_get_length(state, sl_as_table(value)));
  return sl_is_string(value) ? sonde_integer((int64_t)sl_as_string(value)->length)
                             : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_assert(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (count != 1) return sl_make_fallback_sentinel();
  sonde_value value = sonde_load(&arguments[0]);
  return sl_is_true(value) ? value : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_select(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (count < 1) return sl_make_fallback_sentinel();
  sonde_value selector = sonde_load(&arguments[0]);
  if (!sl_is_string(selector) || sl_as_string(selector)->bytes[0] != '#')
    return sl_make_fallback_sentinel();
  return sonde_integer(count - 1);
}

sonde_value sl_try_fast_tonumber(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (count != 1) return sl_make_fallback_sentinel();
  sonde_value value = sonde_load(&arguments[0]);
  return sl_is_number(value) ? value : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_tostring(sl_state *state, const sonde_slot *arguments, uint32_t count) {
  if (count < 1) return sl_make_fallback_sentinel();
  sonde_value value = sonde_load(&arguments[0]);
  if (!sl_is_string(value)) return sl_make_fallback_sentinel();
  return sl_is_nil(sl_get_metamethod(state, value, SL_NAME_TOSTRING)) ? value
                                                                      : sl_make_fallback_sentinel();
}
