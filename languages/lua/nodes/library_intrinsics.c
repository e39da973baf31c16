// Frameless fast paths of the most common library functions. Compiled code inlines them with a
// constant argument count and often constant argument types, so most of their checks are folded.
#include "nodes/library_intrinsics.h"
#include "core/call.h"
#include "core/metatable.h"
#include "core/table_length.h"

SONDE_INLINE bool has_one_number(const sonde_slot *arguments, uint32_t count) {
  return count == 1 && sl_is_number(sonde_load(&arguments[0]));
}

SONDE_INLINE bool has_two_of_type(const sonde_slot *arguments, uint32_t count, uint8_t type) {
  return count == 2 && arguments[0].type == type && arguments[1].type == type;
}

SONDE_INLINE bool has_two_numbers(const sonde_slot *arguments, uint32_t count) {
  return count == 2 && sl_is_number(sonde_load(&arguments[0])) &&
         sl_is_number(sonde_load(&arguments[1]));
}

SONDE_INLINE int64_t load_integer(const sonde_slot *slot) {
  return sonde_as_integer(sonde_load(slot));
}

SONDE_INLINE double load_float(const sonde_slot *slot) {
  return sl_to_float(sonde_load(slot));
}

// The math library

SONDE_INLINE sonde_value round_number(const sonde_slot *arguments, uint32_t count, bool rounds_up) {
  if (!has_one_number(arguments, count)) return sl_make_fallback_sentinel();
  if (arguments[0].type == SONDE_INTEGER) return sonde_load(&arguments[0]);
  double real = load_float(&arguments[0]);
  if (!(real >= -0x1p63 && real < 0x1p63)) return sl_make_fallback_sentinel();
  int64_t truncated = (int64_t)real;
  return sonde_integer(rounds_up ? truncated + ((double)truncated < real)
                                 : truncated - ((double)truncated > real));
}

sonde_value sl_try_fast_floor(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return round_number(arguments, count, false);
}

sonde_value sl_try_fast_ceil(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return round_number(arguments, count, true);
}

sonde_value sl_try_fast_tointeger(sl_state *, const sonde_slot *arguments, uint32_t count) {
  int64_t integer;
  if (count != 1 || !sl_to_integer(sonde_load(&arguments[0]), &integer))
    return sl_make_fallback_sentinel();
  return sonde_integer(integer);
}

sonde_value sl_try_fast_abs(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (!has_one_number(arguments, count)) return sl_make_fallback_sentinel();
  if (arguments[0].type == SONDE_FLOAT) return sonde_float(fabs(load_float(&arguments[0])));
  int64_t integer = load_integer(&arguments[0]);
  return sonde_integer(integer < 0 ? sl_apply_integer_operator(SL_NAME_UNM, integer, 0) : integer);
}

sonde_value sl_try_fast_sqrt(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return has_one_number(arguments, count) ? sonde_float(sqrt(load_float(arguments)))
                                          : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_sin(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return has_one_number(arguments, count) ? sonde_float(sin(load_float(arguments)))
                                          : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_cos(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return has_one_number(arguments, count) ? sonde_float(cos(load_float(arguments)))
                                          : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_exp(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return has_one_number(arguments, count) ? sonde_float(exp(load_float(arguments)))
                                          : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_log(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return has_one_number(arguments, count) ? sonde_float(log(load_float(arguments)))
                                          : sl_make_fallback_sentinel();
}

// Returns the second of two numbers if it is strictly greater (if `is_max`) or strictly less than
// the first. Otherwise returns the first.
SONDE_INLINE sonde_value select_extremum(const sonde_slot *arguments, uint32_t count, bool is_max) {
  if (!has_two_numbers(arguments, count)) return sl_make_fallback_sentinel();
  sonde_value first = sonde_load(&arguments[0]), second = sonde_load(&arguments[1]);
  if (has_two_of_type(arguments, count, SONDE_INTEGER)) {
    int64_t a = sonde_as_integer(first), b = sonde_as_integer(second);
    bool selects_second = is_max ? b > a : b < a;
    return sonde_integer(selects_second ? b : a);
  }
  if (has_two_of_type(arguments, count, SONDE_FLOAT)) {
    double a = sonde_as_float(first), b = sonde_as_float(second);
    bool selects_second = is_max ? b > a : b < a;
    return sonde_float(selects_second ? b : a);
  }
  return sl_is_number_less(is_max ? first : second, is_max ? second : first, false) ? second
                                                                                    : first;
}

sonde_value sl_try_fast_min(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return select_extremum(arguments, count, false);
}

sonde_value sl_try_fast_max(sl_state *, const sonde_slot *arguments, uint32_t count) {
  return select_extremum(arguments, count, true);
}

sonde_value sl_try_fast_fmod(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (!has_two_numbers(arguments, count)) return sl_make_fallback_sentinel();
  return sl_compute_truncated_remainder(sonde_load(&arguments[0]), sonde_load(&arguments[1]));
}

sonde_value sl_try_fast_ult(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (!has_two_of_type(arguments, count, SONDE_INTEGER)) return sl_make_fallback_sentinel();
  return sonde_boolean(arguments[0].bits < arguments[1].bits);
}

// The string library

// Returns the first argument if it is a string followed by at most two integers, and otherwise
// nullptr.
SONDE_INLINE const sl_string *match_string_arguments(const sonde_slot *arguments, uint32_t count) {
  if (count < 1 || count > 3 || !sl_is_string(sonde_load(&arguments[0]))) return nullptr;
  if (count > 1 && arguments[1].type != SONDE_INTEGER) return nullptr;
  if (count > 2 && arguments[2].type != SONDE_INTEGER) return nullptr;
  return sl_as_string(sonde_load(&arguments[0]));
}

SONDE_INLINE sonde_value get_character_string(uint8_t byte) {
  return sonde_pointer(SL_SHORT_STRING, sl_get_character_string(byte));
}

sonde_value sl_try_fast_len(sl_state *, const sonde_slot *arguments, uint32_t count) {
  const sl_string *string = match_string_arguments(arguments, count);
  return string ? sonde_integer((int64_t)string->length) : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_byte(sl_state *, const sonde_slot *arguments, uint32_t count) {
  const sl_string *string = match_string_arguments(arguments, count);
  if (!string || (count == 3 && arguments[2].bits != arguments[1].bits))
    return sl_make_fallback_sentinel();
  int64_t position = count > 1 ? load_integer(&arguments[1]) : 1;
  size_t offset = (size_t)position + (position < 0 ? string->length : SIZE_MAX);
  return offset < string->length ? sonde_integer((uint8_t)string->bytes[offset])
                                 : sl_make_fallback_sentinel();
}

sonde_value sl_try_fast_char(sl_state *, const sonde_slot *arguments, uint32_t count) {
  if (count != 1 || arguments[0].type != SONDE_INTEGER || arguments[0].bits > UINT8_MAX) {
    return sl_make_fallback_sentinel();
  }
  return get_character_string((uint8_t)arguments[0].bits);
}

sonde_value sl_try_fast_sub(sl_state *state, const sonde_slot *arguments, uint32_t count) {
  const sl_string *string = match_string_arguments(arguments, count);
  if (!string || count < 2) return sl_make_fallback_sentinel();
  int64_t last = count == 3 ? load_integer(&arguments[2]) : -1;
  sl_slice slice = sl_get_slice(string, load_integer(&arguments[1]), last);
  if (slice.length == 1) return get_character_string((uint8_t)slice.bytes[0]);
  if (slice.length > SL_MAX_SHORT_STRING) return sl_make_fallback_sentinel();
  const sl_string *part = sl_string_new(state, slice.bytes, slice.length);
  return part ? sonde_pointer(SL_SHORT_STRING, part) : sl_make_fallback_sentinel();
}

// The table library

// Returns the table in `slot` if its metatable has no __len key, and otherwise nullptr.
SONDE_INLINE sl_table *get_table_without_len(const sonde_slot *slot) {
  if (slot->type != SL_TABLE) return nullptr;
  sl_table *table = sl_as_table(sonde_load(slot));
  return sl_is_metamethod_absent(table->metatable, SL_NAME_LEN) ? table : nullptr;
}

sonde_value sl_try_fast_insert(sl_state *state, const sonde_slot *arguments, uint32_t count) {
  sl_table *table = count == 2 ? get_table_without_len(&arguments[0]) : nullptr;
  if (!table || !sl_is_metamethod_absent(table->metatable, SL_NAME_NEWINDEX))
    return sl_make_fallback_sentinel();
  int64_t end = sl_apply_integer_operator(SL_NAME_ADD, sl_table_get_length(state, table), 1);
  sonde_value element = sonde_load(&arguments[1]);
  if (!sl_table_set_integer(state, table, end, element)) return sl_make_fallback_sentinel();
  return sl_make_empty_results();
}

sonde_value sl_try_fast_remove(sl_state *state, const sonde_slot *arguments, uint32_t count) {
  sl_table *table = count == 1 ? get_table_without_len(&arguments[0]) : nullptr;
  if (!table) return sl_make_fallback_sentinel();
  int64_t length = sl_table_get_length(state, table);
  if (!sl_is_in_array(table, length)) return sl_make_fallback_sentinel();
  sonde_value last = sl_get_field(&table->array[length - 1]);
  sl_set_field(&table->array[length - 1], sonde_null());
  return last;
}
