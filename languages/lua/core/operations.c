#include "core/operations.h"
#include "core/allocation_events.h"
#include "core/call.h"
#include "core/debug_info.h"
#include "core/error.h"
#include "core/metatable.h"
#include "core/number.h"
#include <string.h>

// The maximum number of __index or __newindex metamethods that one table access follows.
constexpr int MAX_CHAIN_LENGTH = 2000;

// Adds the cost of looking up `key` at link number `step` of an __index or __newindex chain to the
// step count. The method cache can skip the first SL_MAX_NESTING links, so only later links cost
// one step each.
static inline sonde_value count_chain_lookup_steps(sonde_frame *frame, int step, sonde_value key) {
  if (SONDE_UNLIKELY(step > SL_MAX_NESTING)) SL_TRY(sonde_count_steps(frame, 1));
  return sl_count_string_steps(frame, key);
}

static sonde_value call_metamethod(sonde_frame *frame, sonde_value method, sonde_value left,
                                   sonde_value right) {
  return sl_get_first_result(sl_get_state(frame), SL_CALL_FUNCTION(frame, method, left, right));
}

sonde_value sl_get_indexed_value(sonde_frame *frame, sonde_value object, sonde_value key) {
  const sl_state *state = sl_get_state(frame);
  for (int step = 0; step < MAX_CHAIN_LENGTH; step++) {
    SL_TRY(count_chain_lookup_steps(frame, step, key));
    if (object.type == SL_TABLE) {
      sonde_value value = sl_table_get(sl_as_table(object), key);
      if (!sl_is_nil(value)) return value;
    }
    sonde_value method = sl_get_metamethod(state, object, SL_NAME_INDEX);
    if (sl_is_nil(method)) {
      if (object.type == SL_TABLE) return sonde_null();
      return sl_raise_type_error(frame, "index", object, step == 0 ? 0 : SL_NO_OPERAND);
    }
    if (sl_is_function(method)) return call_metamethod(frame, method, object, key);
    object = method;
  }
  return sl_raise_runtime_error(frame, "'__index' chain too long; possible loop");
}

sonde_value sl_set_raw_value(sonde_frame *frame, sl_table *table, sonde_value key,
                             sonde_value value) {
  if (sl_is_nil(key)) return sl_raise_runtime_error(frame, "table index is nil");
  if (key.type == SONDE_FLOAT && isnan(sonde_as_float(key))) {
    return sl_raise_runtime_error(frame, "table index is NaN");
  }
  SL_TRY(sl_count_string_steps(frame, key));
  size_t size = sl_begin_store(frame, table);
  if (!sl_table_set(sl_get_state(frame), table, key, value)) return sl_raise_memory_error(frame);
  sl_end_store(frame, table, size);
  return sonde_null();
}

sonde_value sl_set_indexed_value(sonde_frame *frame, sonde_value object, sonde_value key,
                                 sonde_value value) {
  const sl_state *state = sl_get_state(frame);
  for (int step = 0; step < MAX_CHAIN_LENGTH; step++) {
    sonde_value method = sl_get_metamethod(state, object, SL_NAME_NEWINDEX);
    if (object.type == SL_TABLE &&
        (sl_is_nil(method) || !sl_is_nil(sl_table_get(sl_as_table(object), key)))) {
      return sl_set_raw_value(frame, sl_as_table(object), key, value);
    }
    if (sl_is_nil(method)) {
      return sl_raise_type_error(frame, "index", object, step == 0 ? 0 : SL_NO_OPERAND);
    }
    SL_TRY(count_chain_lookup_steps(frame, step, key));
    if (sl_is_function(method)) {
      SL_TRY(SL_CALL_FUNCTION(frame, method, object, key, value));
      return sonde_null();
    }
    object = method;
  }
  return sl_raise_runtime_error(frame, "'__newindex' chain too long; possible loop");
}

// Returns whether the entry immediately before iteration position `position` is a non-nil entry of
// the hash part whose key is `key`.
static bool is_position_after_key(const sl_table *table, size_t position, sonde_value key) {
  sonde_value found, value;
  return position > table->array_size && position - table->array_size <= table->shape->count &&
         table->values[position - table->array_size - 1].type != SONDE_NULL &&
         sl_table_get_next_entry(table, position - 1, &found, &value) && found.type == key.type &&
         found.bits == key.bits;
}

// A traversal normally passes the key that the previous call returned. `next_position` caches that
// key's position, which avoids a hash lookup.
sonde_value sl_get_next_entry(sonde_frame *frame, const sl_table *table, sonde_value key) {
  SL_TRY(sl_count_string_steps(frame, key));
  size_t *position = &sl_get_state(frame)->next_position;
  if (!is_position_after_key(table, *position, key) &&
      !sl_table_find_position_after(table, key, position)) {
    return sl_raise_runtime_error(frame, "invalid key to 'next'");
  }
  sonde_value value;
  size_t start = *position;
  *position = sl_table_get_next_entry(table, *position, &key, &value);
  SL_TRY(sl_count_scan_steps(frame, sl_get_scan_length(table, start, *position)));
  return *position ? SL_RETURN_VALUES(frame, key, value) : sonde_null();
}

static sonde_value get_binary_metamethod(const sonde_frame *frame, sl_name name, sonde_value left,
                                         sonde_value right) {
  sonde_value method = sl_get_metamethod(sl_get_state(frame), left, name);
  return sl_is_nil(method) ? sl_get_metamethod(sl_get_state(frame), right, name) : method;
}

static sonde_value raise_arithmetic_error(sonde_frame *frame, sl_name operation, sonde_value left,
                                          sonde_value right) {
  if (!sl_is_number(left) || !sl_is_number(right)) {
    const char *action = sl_is_bitwise_operator(operation) ? "perform bitwise operation on"
                                                           : "perform arithmetic on";
    return sl_raise_type_error(frame, action, sl_is_number(left) ? right : left,
                               sl_is_number(left));
  }
  int64_t ignored;
  sl_reference origin = sl_get_operand_reference(frame, sl_to_integer(left, &ignored));
  if (!origin.kind) return sl_raise_runtime_error(frame, "number has no integer representation");
  return sl_raise_runtime_error(frame, "number (%s '%s') has no integer representation",
                                origin.kind, origin.name);
}

sonde_value sl_perform_arithmetic(sonde_frame *frame, sl_name operation, sonde_value left,
                                  sonde_value right) {
  if (sl_is_number(left) && sl_is_number(right)) {
    sonde_value result = sl_apply_number_operator(operation, left, right);
    if (!sl_is_nil(result)) return result;
    if (operation == SL_NAME_MOD) return sl_raise_runtime_error(frame, "attempt to perform 'n%%0'");
    if (operation == SL_NAME_IDIV)
      return sl_raise_runtime_error(frame, "attempt to divide by zero");
  }
  sonde_value method = get_binary_metamethod(frame, operation, left, right);
  if (sl_is_nil(method)) return raise_arithmetic_error(frame, operation, left, right);
  return call_metamethod(frame, method, left, right);
}

sonde_value sl_get_value_length(sonde_frame *frame, sonde_value value) {
  if (sl_is_string(value)) return sonde_integer((int64_t)sl_as_string(value)->length);
  sonde_value method = sl_get_metamethod(sl_get_state(frame), value, SL_NAME_LEN);
  if (!sl_is_nil(method)) return call_metamethod(frame, method, value, value);
  if (value.type == SL_TABLE)
    return sonde_integer(sl_table_get_length(sl_get_state(frame), sl_as_table(value)));
  return sl_raise_type_error(frame, "get length of", value, 0);
}

bool sl_is_raw_equal(sonde_value left, sonde_value right) {
  if (left.type != right.type) {
    int64_t a, b;
    return sl_to_integer(left, &a) && sl_to_integer(right, &b) && a == b;
  }
  if (left.type == SONDE_FLOAT) return sonde_as_float(left) == sonde_as_float(right);
  if (left.type != SL_LONG_STRING) return left.bits == right.bits;
  return sl_is_long_string_equal(sl_as_string(left), sl_as_string(right));
}

static sonde_value call_predicate(sonde_frame *frame, sonde_value method, sonde_value left,
                                  sonde_value right) {
  return sonde_boolean(sl_is_true(SL_TRY(call_metamethod(frame, method, left, right))));
}

sonde_value sl_compare_values_equal(sonde_frame *frame, sonde_value left, sonde_value right) {
  SL_TRY(sl_count_equality_steps(frame, left, right));
  if (sl_is_raw_equal(left, right)) return sonde_boolean(true);
  if (left.type != right.type || (left.type != SL_TABLE && left.type != SL_USERDATA)) {
    return sonde_boolean(false);
  }
  sonde_value method = get_binary_metamethod(frame, SL_NAME_EQ, left, right);
  return sl_is_nil(method) ? sonde_boolean(false) : call_predicate(frame, method, left, right);
}

sonde_value sl_compare_values_less(sonde_frame *frame, sonde_value left, sonde_value right,
                                   bool or_equal) {
  if (sl_is_number(left) && sl_is_number(right)) {
    return sonde_boolean(sl_is_number_less(left, right, or_equal));
  }
  if (sl_is_string(left) && sl_is_string(right)) {
    SL_TRY(sl_count_ordering_steps(frame, left, right));
    int order = sl_string_compare(sl_as_string(left), sl_as_string(right));
    return sonde_boolean(or_equal ? order <= 0 : order < 0);
  }
  sonde_value method =
      get_binary_metamethod(frame, or_equal ? SL_NAME_LE : SL_NAME_LT, left, right);
  if (!sl_is_nil(method)) return call_predicate(frame, method, left, right);

  // Lua 5.3 compatibility, as in Debian's lua5.4: without __le, evaluate a <= b as not (b < a).
  if (or_equal) method = get_binary_metamethod(frame, SL_NAME_LT, right, left);
  if (!sl_is_nil(method)) {
    return sonde_boolean(!sl_is_true(SL_TRY(call_metamethod(frame, method, right, left))));
  }
  const char *a = sl_get_display_type(sl_get_state(frame), left);
  const char *b = sl_get_display_type(sl_get_state(frame), right);
  if (strcmp(a, b) == 0)
    return sl_raise_runtime_error(frame, "attempt to compare two %s values", a);
  return sl_raise_runtime_error(frame, "attempt to compare %s with %s", a, b);
}

static bool is_concatenable(const sonde_slot *slot) {
  return sl_is_string(sonde_load(slot)) || sl_is_number(sonde_load(slot));
}

// Concatenates the `count` strings and numbers in `parts`. If all parts are strings, a long result
// is written directly, with no intermediate buffer.
static sonde_value join_strings(sonde_frame *frame, const sonde_slot *parts, uint32_t count) {
  size_t length = 0;
  bool has_numbers = false;
  for (uint32_t i = 0; i < count; i++) {
    sonde_value part = sonde_load(&parts[i]);
    has_numbers |= sl_is_number(part);
    if (sl_is_string(part)) length += sl_as_string(part)->length;
  }
  if (has_numbers || length <= SL_MAX_SHORT_STRING) {
    sl_buffer buffer;
    sl_buffer_init(&buffer, frame);
    for (uint32_t i = 0; i < count; i++) sl_buffer_add_value(&buffer, sonde_load(&parts[i]));
    return sl_buffer_finish(&buffer);
  }
  SL_TRY(sl_count_byte_steps(frame, length));
  sl_begin_allocation(frame, sl_string_get_size(length));
  sl_string *joined = sl_string_new_uninitialized(sl_get_state(frame), length);
  if (!joined) return sl_raise_memory_error(frame);
  char *cursor = joined->bytes;
  for (uint32_t i = 0; i < count; i++) {
    const sl_string *part = sl_as_string(sonde_load(&parts[i]));
    cursor = mempcpy(cursor, part->bytes, part->length);
  }
  return sl_end_allocation(frame, sl_string_to_value(joined));
}

sonde_value sl_concatenate_slots(sonde_frame *frame, sonde_slot *parts, uint32_t count) {
  while (count > 1) { // right to left, because `..` is right-associative
    uint32_t first = count;
    while (first > 0 && is_concatenable(&parts[first - 1])) first--;
    sonde_value result;
    if (count - first >= 2) {
      result = SL_TRY(join_strings(frame, &parts[first], count - first));
    } else {
      first = count - 2;
      sonde_value left = sonde_load(&parts[first]), right = sonde_load(&parts[first + 1]);
      sonde_value method = get_binary_metamethod(frame, SL_NAME_CONCAT, left, right);
      if (sl_is_nil(method)) {
        uint32_t invalid_index = first + is_concatenable(&parts[first]);
        return sl_raise_type_error(frame, "concatenate", sonde_load(&parts[invalid_index]),
                                   (int)invalid_index);
      }
      result = SL_TRY(call_metamethod(frame, method, left, right));
    }
    sonde_store(&parts[first], result);
    count = first + 1;
  }
  return sonde_load(parts);
}

sonde_value sl_coerce_to_number(sonde_frame *frame, sonde_value value) {
  SL_TRY(sl_count_string_steps(frame, value));
  return sl_to_number(value);
}

sonde_value sl_number_to_string(sonde_frame *frame, sonde_value number) {
  char text[SL_NUMBER_BUFFER_SIZE];
  return sl_make_string(frame, text, sl_format_number(number, text));
}

sonde_value sl_to_string(sonde_frame *frame, sonde_value value) {
  const sl_state *state = sl_get_state(frame);
  sonde_value method = sl_get_metamethod(state, value, SL_NAME_TOSTRING);
  if (!sl_is_nil(method)) {
    value = sl_get_first_result(state, SL_TRY(SL_CALL_FUNCTION(frame, method, value)));
    if (!sl_is_string(value) && !sl_is_number(value)) {
      return sl_raise_error(frame, "'__tostring' must return a string");
    }
  }
  if (sl_is_string(value)) return value;
  if (sl_is_number(value)) return sl_number_to_string(frame, value);
  if (sl_is_nil(value)) return sl_string_to_value(state->names[SL_NAME_NIL]);
  if (value.type <= SONDE_TRUE)
    return sl_make_c_string(frame, sl_is_true(value) ? "true" : "false");
  return sl_format_string(frame, "%s: %p", sl_get_display_type(state, value),
                          sl_get_address(value));
}
