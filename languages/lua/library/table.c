// The table library, except table.sort.
#include "core/allocation_events.h"
#include "library/sequence_access.h"
#include "library/string_builder.h"
#include "nodes/library_intrinsics.h"
#include <inttypes.h>
#include <string.h>

// List access

// Returns the flags in `access` for which `metatable` has a metamethod.
static unsigned get_intercepted_access(const sl_state *state, sl_table *metatable,
                                       unsigned access) {
  unsigned found = 0;
  for (unsigned remaining = metatable ? access : 0; remaining; remaining &= remaining - 1) {
    sl_name name = (sl_name)__builtin_ctz(remaining);
    if (!sl_is_nil(sl_metatable_get(state, metatable, name))) found |= 1U << name;
  }
  return found;
}

sonde_value sl_check_list(sonde_frame *frame, uint32_t argument_number, unsigned access) {
  const sl_state *state = sl_get_state(frame);
  sonde_value list = sl_get_argument(frame, argument_number);
  if (list.type == SL_TABLE ||
      get_intercepted_access(state, sl_get_metatable(state, list), access) == access) {
    return list;
  }
  return sl_raise_argument_type_error(frame, argument_number, "table");
}

sonde_value sl_list_get_length(sonde_frame *frame, sonde_value list) {
  if (list.type == SL_TABLE && sl_is_metamethod_absent(sl_as_table(list)->metatable, SL_NAME_LEN)) {
    return sonde_integer(sl_table_get_length(sl_get_state(frame), sl_as_table(list)));
  }
  sonde_value length_value = SL_TRY(sl_get_value_length(frame, list));
  int64_t length;
  if (sl_to_integer(SL_TRY(sl_coerce_to_number(frame, length_value)), &length)) {
    return sonde_integer(length);
  }
  return sl_raise_error(frame, "object length is not an integer");
}

// Returns `index` + `distance`, wrapping on overflow as Lua integers do.
static int64_t offset_index(int64_t index, size_t distance) {
  return (int64_t)((uint64_t)index + distance);
}

// Returns the fields of `count` elements starting at index `first`, or nullptr unless all of those
// elements are in the array part of `list`.
static sl_field *get_array_range(sonde_value list, int64_t first, size_t count) {
  const sl_table *table = sl_as_table(list);
  if (list.type != SL_TABLE || !sl_is_in_array(table, first)) return nullptr;
  size_t offset = (size_t)first - 1;
  return count <= table->array_size - offset ? &table->array[offset] : nullptr;
}

// Like get_array_range, but also returns nullptr if a metamethod could intercept `access`.
static sl_field *get_raw_range(const sonde_frame *frame, sonde_value list, int64_t first,
                               size_t count, unsigned access) {
  sl_field *fields = get_array_range(list, first, count);
  if (!fields || get_intercepted_access(sl_get_state(frame), sl_as_table(list)->metatable, access))
    return nullptr;
  return fields;
}

// Copies `count` elements from index `from` of `source` to index `to` of `target`. If
// `is_backwards`, copies the last element first, as required when the target range starts inside
// the source range.
static sonde_value move_elements(sonde_frame *frame, sonde_value source, int64_t from,
                                 sonde_value target, int64_t to, size_t count, bool is_backwards) {
  const sl_field *source_fields = get_raw_range(frame, source, from, count, SL_ACCESS_READ);
  sl_field *target_fields = get_raw_range(frame, target, to, count, SL_ACCESS_WRITE);
  if (source_fields && target_fields) {
    memmove(target_fields, source_fields, count * sizeof(sl_field));
    return sl_account_bytes(frame, count * sizeof(sl_field));
  }

  sl_step_accumulator accumulator = sl_make_step_accumulator(frame);
  for (size_t i = 0; i < count; i++) {
    size_t distance = is_backwards ? count - 1 - i : i;
    sonde_value element = SL_TRY(sl_list_get(frame, source, offset_index(from, distance)));
    SL_TRY(sl_list_set(frame, target, offset_index(to, distance), element));
    SL_TRY(sl_accumulate_steps(&accumulator, 1));
  }
  return sonde_null();
}

sonde_value sl_list_copy(sonde_frame *frame, sonde_value list, int64_t first, size_t count,
                         size_t extra_count) {
  sonde_value copy = SL_TRY(sl_make_table(frame, count + extra_count, 0));
  sonde_frame_add_root(frame, copy);
  SL_TRY(move_elements(frame, list, first, copy, 1, count, false));
  return copy;
}

// table.insert, table.remove and table.move

static sonde_value builtin_table_insert(sonde_frame *frame) {
  sonde_value list =
      SL_TRY(sl_check_list(frame, 1, SL_ACCESS_READ | SL_ACCESS_WRITE | SL_ACCESS_LENGTH));
  int64_t length = sonde_as_integer(SL_TRY(sl_list_get_length(frame, list)));
  int64_t end = offset_index(length, 1), position = end;
  if (frame->argument_count == 3) {
    position = SL_CHECK_INTEGER(frame, 2);
    if ((uint64_t)position - 1 >= (uint64_t)end) {
      return sl_raise_argument_error(frame, 2, "position out of bounds");
    }
  } else if (frame->argument_count != 2) {
    return sl_raise_error(frame, "wrong number of arguments to 'insert'");
  }

  if (position < end) {
    // Move the last element first: this grows the array part, so the remaining elements can be
    // moved with memmove.
    SL_TRY(sl_list_set(frame, list, end, SL_TRY(sl_list_get(frame, list, length))));
    size_t count = (size_t)length - (size_t)position;
    SL_TRY(move_elements(frame, list, position, list, position + 1, count, true));
  }
  SL_TRY(sl_list_set(frame, list, position, sl_get_argument(frame, frame->argument_count)));
  return sl_make_empty_results();
}

static sonde_value builtin_table_remove(sonde_frame *frame) {
  sonde_value list =
      SL_TRY(sl_check_list(frame, 1, SL_ACCESS_READ | SL_ACCESS_WRITE | SL_ACCESS_LENGTH));
  int64_t length = sonde_as_integer(SL_TRY(sl_list_get_length(frame, list)));
  int64_t position = SL_GET_INTEGER_OR(frame, 2, length);
  if (position != length && (uint64_t)position - 1 > (uint64_t)length) {
    return sl_raise_argument_error(frame, 2, "position out of bounds");
  }

  const sonde_slot *removed =
      sonde_frame_add_root(frame, SL_TRY(sl_list_get(frame, list, position)));
  if (position < length) {
    size_t count = (size_t)length - (size_t)position;
    SL_TRY(move_elements(frame, list, position + 1, list, position, count, false));
    position = length;
  }
  SL_TRY(sl_list_set(frame, list, position, sonde_null()));
  return sonde_load(removed);
}

// Returns whether `list` is a table with `count` non-nil raw elements starting at index `first`.
static bool has_non_nil_elements(sonde_value list, int64_t first, size_t count) {
  if (list.type != SL_TABLE) return false;
  for (size_t i = 0; i < count; i++) {
    if (sl_is_nil(sl_table_get_integer(sl_as_table(list), offset_index(first, i)))) return false;
  }
  return true;
}

// Preallocates the array part of `target` for `count` elements at index `to`, if `target` is a
// table without a metatable. Preallocation affects the borders of `target`, so the decision depends
// only on the elements of `source` and not on its layout. On allocation failure, move_elements adds
// the elements individually.
static void reserve_array_part(sonde_frame *frame, sonde_value source, int64_t first,
                               sonde_value target, int64_t to, size_t count) {
  sl_table *table = sl_as_table(target);
  if (target.type != SL_TABLE || table->metatable || (uint64_t)to - 1 > table->array_size) return;

  // Growing the array part by a factor of less than 2 could make a series of table.move calls take
  // quadratic time.
  size_t size = (size_t)to - 1 + count;
  if (size < 2 * (size_t)table->array_size) return;
  // Preallocate more than SL_MAX_INLINE_FIELDS fields only if all `count` source elements are
  // non-nil, because the source range may be sparse.
  if (count > SL_MAX_INLINE_FIELDS && !has_non_nil_elements(source, first, count)) return;
  size_t old_size = sl_begin_store(frame, table);
  // Preallocation is only an optimization, so ignore an allocation failure.
  (void)sl_table_reserve(sl_get_state(frame), table, size);
  sl_end_store(frame, table, old_size);
}

static sonde_value builtin_table_move(sonde_frame *frame) {
  int64_t first = SL_CHECK_INTEGER(frame, 2), last = SL_CHECK_INTEGER(frame, 3),
          to = SL_CHECK_INTEGER(frame, 4);
  bool has_target = !sl_is_nil(sl_get_argument(frame, 5));
  sonde_value source = SL_TRY(sl_check_list(frame, 1, SL_ACCESS_READ));
  sonde_value target = SL_TRY(sl_check_list(frame, has_target ? 5 : 1, SL_ACCESS_WRITE));
  if (last < first) return target;

  uint64_t extent = (uint64_t)last - (uint64_t)first;
  if (extent >= INT64_MAX) return sl_raise_argument_error(frame, 3, "too many elements to move");
  if (to > INT64_MAX - (int64_t)extent) {
    return sl_raise_argument_error(frame, 4, "destination wrap around");
  }

  // Compare `source` and `target` with __eq, because two distinct proxies may refer to the same
  // list.
  bool is_backwards = to > first && to <= last;
  if (is_backwards && has_target)
    is_backwards = sl_is_true(SL_TRY(sl_compare_values_equal(frame, source, target)));
  reserve_array_part(frame, source, first, target, to, extent + 1);
  SL_TRY(move_elements(frame, source, first, target, to, extent + 1, is_backwards));
  return target;
}

// table.concat

// The maximum result length of join_strings, in bytes. A longer result uses join_elements, which
// counts steps incrementally.
constexpr size_t MAX_DIRECT_JOIN_LENGTH = 32 * 1024 * 1024;

// Stores in `*out` the total length of the `count` strings in `fields` and the separators between
// them. Returns false if a field is not a string or the length exceeds MAX_DIRECT_JOIN_LENGTH.
static bool compute_joined_length(const sl_field *fields, size_t count, size_t separator_length,
                                  size_t *out) {
  size_t length = 0;
  for (size_t i = 0; i < count; i++) {
    sonde_value element = sl_get_field(&fields[i]);
    if (!sl_is_string(element)) return false;
    length += sl_as_string(element)->length + separator_length;
    if (length > MAX_DIRECT_JOIN_LENGTH) return false;
  }
  *out = length - separator_length;
  return true;
}

// Copies `length` bytes to `out` and returns `out + length`. Avoids a memcpy call for the common
// case of a single byte.
SONDE_INLINE char *append_bytes(char *out, const char *bytes, size_t length) {
  if (length == 1) {
    *out = *bytes;
  } else if (length > 1) {
    memcpy(out, bytes, length);
  }
  return out + length;
}

static sonde_value join_strings(sonde_frame *frame, const sl_field *fields, size_t count,
                                sl_slice separator, size_t length) {
  sl_string_builder builder;
  char *out = sl_string_builder_begin(&builder, frame, length);
  if (!out) return sl_raise_memory_error(frame);
  for (size_t i = 0; i < count; i++) {
    const sl_string *string = sl_as_string(sl_get_field(&fields[i]));
    if (i > 0) out = append_bytes(out, separator.bytes, separator.length);
    out = append_bytes(out, string->bytes, string->length);
  }
  SL_TRY(sl_account_bytes(frame, length + count * sizeof(sl_field)));
  return sl_string_builder_finish(&builder, frame);
}

static sonde_value join_elements(sonde_frame *frame, sonde_value list, int64_t first, int64_t last,
                                 sl_slice separator) {
  sl_step_accumulator accumulator = sl_make_step_accumulator(frame);
  sl_buffer out;
  sl_buffer_init_rooted(&out, frame);
  for (int64_t index = first; !out.has_failed; index++) {
    sonde_value element = SL_TRY(sl_list_get(frame, list, index));
    if (!sl_is_string(element) && !sl_is_number(element)) {
      return sl_raise_error(frame, "invalid value (%s) at index %" PRId64 " in table for 'concat'",
                            sl_get_type_name(element), index);
    }
    size_t length = out.length;
    sl_buffer_add_value(&out, element);
    if (index == last) break;
    if (separator.length) sl_buffer_add(&out, separator.bytes, separator.length);
    SL_TRY(sl_accumulate_steps(&accumulator, 1 + (out.length - length) / SL_BYTES_PER_STEP));
  }
  return sl_buffer_finish(&out);
}

static sonde_value builtin_table_concat(sonde_frame *frame) {
  sonde_value list = SL_TRY(sl_check_list(frame, 1, SL_ACCESS_READ | SL_ACCESS_LENGTH));
  int64_t size = sonde_as_integer(SL_TRY(sl_list_get_length(frame, list)));
  sl_slice separator = {"", 0};
  if (!sl_is_nil(sl_get_argument(frame, 2)))
    separator = sl_get_slice(SL_CHECK_STRING(frame, 2), 1, -1);
  int64_t first = SL_GET_INTEGER_OR(frame, 3, 1), last = SL_GET_INTEGER_OR(frame, 4, size);
  if (last < first) return sl_make_string(frame, "", 0);

  size_t count = (size_t)last - (size_t)first + 1, length;
  const sl_field *fields = get_array_range(list, first, count);
  if (fields && compute_joined_length(fields, count, separator.length, &length)) {
    return join_strings(frame, fields, count, separator, length);
  }
  return join_elements(frame, list, first, last, separator);
}

// table.pack and table.unpack

static sonde_value builtin_table_pack(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  uint32_t count = frame->argument_count;
  sl_table *table = sl_as_table(SL_TRY(sl_make_table(frame, count, 1)));
  for (uint32_t i = 0; i < count; i++) sl_set_field(&table->array[i], sonde_load(&frame->slots[i]));
  sl_string *key = sl_string_new(state, "n", 1);
  if (!key || !sl_table_set_constant(state, table, key, sonde_integer(count))) {
    return sl_raise_memory_error(frame);
  }
  return sl_table_to_value(table);
}

static sonde_value builtin_table_unpack(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  sonde_value list = sl_get_argument(frame, 1);
  int64_t first = SL_GET_INTEGER_OR(frame, 2, 1);
  int64_t last =
      SL_GET_INTEGER_OR(frame, 3, sonde_as_integer(SL_TRY(sl_list_get_length(frame, list))));
  if (last < first) return sl_make_empty_results();

  size_t extent = (size_t)last - (size_t)first, count = extent + 1;
  if (extent >= SONDE_MAX_STACK_SLOTS - 1)
    return sl_raise_error(frame, "too many results to unpack");

  // If a metamethod can intercept the reads, copy the elements to a table first, because a
  // metamethod call would overwrite `state->results`.
  const sl_field *fields = get_raw_range(frame, list, first, count, SL_ACCESS_READ);
  if (!fields) fields = sl_as_table(SL_TRY(sl_list_copy(frame, list, first, count, 0)))->array;
  if (!sl_reserve_results(state, count)) {
    return sl_raise_error(frame, "too many results to unpack");
  }
  SL_TRY(sl_count_value_steps(frame, count));
  memcpy(state->results, fields, count * sizeof(sl_field));
  return sl_make_results(state, count);
}

static const sl_function_entry functions[] = {
    SL_BUILTIN("table.concat", builtin_table_concat, nullptr),
    SL_BUILTIN("table.insert", builtin_table_insert, sl_try_fast_insert),
    SL_BUILTIN("table.move", builtin_table_move, nullptr),
    SL_BUILTIN("table.pack", builtin_table_pack, nullptr),
    SL_BUILTIN("table.remove", builtin_table_remove, sl_try_fast_remove),
    SL_BUILTIN("table.sort", sl_builtin_table_sort, nullptr),
    SL_BUILTIN("table.unpack", builtin_table_unpack, nullptr),
    {},
};

sonde_value sl_open_table(sonde_frame *frame) {
  return sl_make_library(frame, functions, 0);
}
