#include "core/metatable.h"
#include "core/number.h"
#include <sys/param.h>

constexpr size_t MAX_ELEMENTS_LOG2 = 30;
constexpr size_t MAX_ELEMENTS = (size_t)1 << MAX_ELEMENTS_LOG2;
constexpr size_t INITIAL_CAPACITY = 4;

static void clear_fields(sl_field *fields, size_t from, size_t to) {
  for (size_t i = from; i < to; i++) sl_set_field(&fields[i], sonde_null());
}

// Resizes `fields`, which is the table's `values` or `array`, from `old_count` to `count` elements.
// Returns the new storage, or nullptr on allocation failure.
static sl_field *resize_fields(sl_state *state, const sl_table *self, sl_field *fields,
                               size_t old_count, size_t count) {
  if (count > MAX_ELEMENTS) return nullptr;
  if (!sl_is_inline_storage(self, fields)) {
    return sl_heap_resize(&state->heap, fields, old_count * sizeof *fields, count * sizeof *fields);
  }
  sl_field *moved = sl_heap_allocate(&state->heap, count * sizeof *fields);
  for (size_t i = 0; moved && i < old_count && i < count; i++) moved[i] = fields[i];
  return moved;
}

static bool reserve_values(sl_state *state, sl_table *self, size_t capacity) {
  if (capacity <= self->capacity) return true;
  sl_field *values = resize_fields(state, self, self->values, self->capacity, capacity);
  if (!values) return false;
  self->values = values;
  self->capacity = (uint32_t)capacity;
  return true;
}

// Returns an empty unshared shape, or nullptr on allocation failure.
static sl_shape *allocate_shape(sl_state *state, size_t capacity, bool is_dictionary) {
  sl_shape *shape = sl_heap_allocate(&state->heap, sl_shape_get_size((uint32_t)capacity));
  if (!shape) return nullptr;
  sl_shape_init(shape, (uint32_t)capacity);
  shape->is_dictionary = is_dictionary;
  return shape;
}

bool sl_table_reserve_keys(sl_state *state, sl_table *self, size_t key_count) {
  if (self->shape != state->shapes.empty) return true;
  if (!reserve_values(state, self, key_count)) return false;
  sl_shape *shape =
      key_count > SL_MAX_RECORD_KEYS ? allocate_shape(state, key_count, true) : self->shape;
  if (shape) self->shape = shape;
  return shape != nullptr;
}

sl_table *sl_table_new(sl_state *state, size_t array_size, size_t key_count) {
  // Inline fields stay allocated for the table's lifetime, even if unused, so their number is
  // limited.
  constexpr size_t MAX_INLINE_COUNT = 16;
  uint32_t inline_keys = key_count <= MAX_INLINE_COUNT ? (uint32_t)key_count : 0;
  uint32_t inline_array = array_size <= MAX_INLINE_COUNT ? (uint32_t)array_size : 0;
  sl_table *self =
      sl_heap_allocate_table(&state->heap, sl_table_get_size(inline_keys + inline_array));
  if (!self) return nullptr;
  sl_table_init(self, state->shapes.empty, inline_keys, inline_array, inline_array);
  clear_fields(self->array, 0, inline_array);
  if (inline_keys == key_count && inline_array == array_size) return self;
  bool is_reserved =
      sl_table_reserve(state, self, array_size) && sl_table_reserve_keys(state, self, key_count);
  return is_reserved ? self : nullptr;
}

// Converts a float key with an integral value to an integer.
static sonde_value normalize_key(sonde_value key) {
  int64_t integer;
  bool is_integral = key.type == SONDE_FLOAT && sl_float_to_integer(sonde_as_float(key), &integer);
  return is_integral ? sonde_integer(integer) : key;
}

static sonde_value get_value_at(const sl_table *self, int32_t index) {
  return index == SL_NO_INDEX ? sonde_null() : sl_get_field(&self->values[index]);
}

sonde_value sl_table_get_hashed_value(const sl_table *self, int64_t key) {
  return get_value_at(self, sl_shape_find_bits(self->shape, sonde_integer(key)));
}

sonde_value sl_table_get(const sl_table *self, sonde_value key) {
  if (key.type == SL_SHORT_STRING) return sl_table_get_by_short_string(self, sl_as_string(key));
  key = normalize_key(key);
  if (key.type == SONDE_INTEGER) return sl_table_get_integer(self, sonde_as_integer(key));
  return get_value_at(self, sl_shape_find_key(self->shape, key));
}

sl_field *sl_table_find_hashed_field(const sl_table *self, sonde_value key) {
  int32_t index = SL_NO_INDEX;
  if (key.type == SL_SHORT_STRING) {
    index = sl_shape_find_string(self->shape, sl_as_string(key));
  } else if (key.type != SONDE_FLOAT && key.type != SL_LONG_STRING) {
    index = sl_shape_find_bits(self->shape, key);
  }
  return index != SL_NO_INDEX && self->values[index].type != SONDE_NULL ? &self->values[index]
                                                                        : nullptr;
}

// Grows the array part to `array_size` elements. If its storage is too small, allocates `capacity`
// fields, which may exceed `array_size` only up to SL_SMALL_ARRAY_SIZE.
static bool grow_array(sl_state *state, sl_table *self, size_t array_size, size_t capacity) {
  size_t old_capacity = sl_table_get_array_capacity(self);
  sl_field *array = self->array;
  if (array_size <= old_capacity) {
    capacity = old_capacity;
  } else {
    array = resize_fields(state, self, array, old_capacity, capacity);
    if (!array) return false;
  }
  clear_fields(array, self->array_size, array_size);
  self->array = array;
  self->array_size = self->border = (uint32_t)array_size;
  self->spare_count = (uint8_t)(capacity - array_size);

  // Move integer keys that are now within the array's range from the hash part to the array.
  const sl_shape *shape = self->shape;
  if (!shape->is_dictionary || !self->values) return true;
  for (uint32_t i = 0; i < shape->count; i++) {
    int64_t key = (int64_t)shape->keys[i].bits;
    if (shape->keys[i].type != SONDE_INTEGER || self->values[i].type == SONDE_NULL) continue;
    if (!sl_is_in_array(self, key)) continue;
    array[key - 1] = self->values[i];
    sl_set_field(&self->values[i], sonde_null());
  }
  return true;
}

bool sl_table_reserve(sl_state *state, sl_table *self, size_t array_size) {
  return array_size <= self->array_size || grow_array(state, self, array_size, array_size);
}

static size_t count_non_nil_fields(const sl_field *fields, size_t from, size_t to) {
  size_t count = 0;
  for (size_t i = from; i < to; i++) count += fields[i].type != SONDE_NULL;
  return count;
}

// If `key` is a valid array index, increments `counts[n]` for the smallest n with key <= 2^n and
// returns true.
static bool count_array_index_key(size_t counts[MAX_ELEMENTS_LOG2 + 1], sonde_value key) {
  if (key.type != SONDE_INTEGER || key.bits - 1 >= MAX_ELEMENTS) return false;
  counts[key.bits == 1 ? 0 : 64 - __builtin_clzll(key.bits - 1)]++;
  return true;
}

// Returns the largest power of two for which the array part would be more than half full, counting
// `new_key`. Returns the current size if the hash part has too few integer keys to amortize a scan
// of the array.
static size_t compute_array_size(const sl_table *self, sonde_value new_key) {
  size_t counts[MAX_ELEMENTS_LOG2 + 1] = {};
  size_t total = count_array_index_key(counts, new_key);
  const sl_shape *shape = self->shape;
  for (uint32_t i = 0; i < shape->count; i++) {
    if (self->values[i].type == SONDE_NULL) continue;
    total += count_array_index_key(counts, sl_shape_get_key(shape, i));
  }
  if (total * 16 <= self->array_size) return self->array_size;

  size_t optimal_size = 0, cumulative_count = 0;
  for (size_t log = 0, size = 1; log <= MAX_ELEMENTS_LOG2; log++, size *= 2) {
    size_t end = size < self->array_size ? size : self->array_size;
    cumulative_count += counts[log] + count_non_nil_fields(self->array, size / 2, end);
    if (cumulative_count > size / 2) optimal_size = size;
    if (size / 2 > total + self->array_size) break;
  }
  return optimal_size;
}

static void discard_fields(sl_state *state, const sl_table *self, sl_field *fields, size_t count) {
  if (!sl_is_inline_storage(self, fields))
    sl_heap_discard(&state->heap, fields, count * sizeof *fields);
}

// Rebuilds the hash part as a dictionary that omits nil-valued keys and has free capacity.
// If `removes_array`, also moves the array elements into the hash part.
static bool rehash_table(sl_state *state, sl_table *self, bool removes_array) {
  sl_shape *old = self->shape;
  size_t count = count_non_nil_fields(self->values, 0, old->count);
  if (removes_array) count += count_non_nil_fields(self->array, 0, self->array_size);
  size_t capacity = INITIAL_CAPACITY;
  // A table that both deletes and inserts keys, such as a queue, needs more capacity to avoid
  // frequent rehashing.
  size_t extra_capacity = count < old->count ? count / 2 : count / 4;
  while (capacity < count + extra_capacity + 1) capacity *= 2;
  if (capacity > MAX_ELEMENTS) return false;

  sl_shape *shape = allocate_shape(state, capacity, true);
  sl_field *values = self->values;
  // Keep a record's preallocated storage, but let a dictionary shrink.
  bool keeps_values = old->is_dictionary ? capacity == self->capacity : capacity <= self->capacity;
  if (!keeps_values) values = sl_heap_allocate(&state->heap, capacity * sizeof *values);
  if (!shape || !values) return false;

  for (uint32_t i = 0; i < old->count; i++) {
    if (self->values[i].type == SONDE_NULL) continue;
    sonde_value key = sl_shape_get_key(old, i);
    values[sl_shape_add_key(shape, key)] = self->values[i];
  }
  for (uint32_t i = 0; removes_array && i < self->array_size; i++) {
    if (self->array[i].type == SONDE_NULL) continue;
    values[sl_shape_add_key(shape, sonde_integer(i + 1))] = self->array[i];
  }

  if (!old->is_shared) sl_heap_discard(&state->heap, old, sl_shape_get_size(old->capacity));
  self->shape = shape;
  if (!keeps_values) {
    discard_fields(state, self, self->values, self->capacity);
    self->values = values;
    self->capacity = (uint32_t)capacity;
  }
  if (removes_array) {
    discard_fields(state, self, self->array, self->array_size);
    self->array = nullptr;
    self->array_size = self->border = 0;
  }
  return true;
}

// Grows a small array part by one element, plus one for each consecutive integer key that follows
// in the hash part. Returns false on allocation failure.
static bool grow_small_array(sl_state *state, sl_table *self) {
  size_t size = self->array_size + 1;
  while (self->shape->is_dictionary &&
         !sl_is_nil(sl_table_get_hashed_value(self, (int64_t)size + 1))) {
    size++;
  }
  return grow_array(state, self, size, MAX(size, SL_SMALL_ARRAY_SIZE));
}

// Ensures capacity for `key`, in the array part or in a dictionary's shape.
static bool reserve_key_capacity(sl_state *state, sl_table *self, sonde_value key) {
  size_t size = self->array_size;
  if (key.type == SONDE_INTEGER && key.bits == size + 1 && size < MAX_ELEMENTS) {
    if (sl_is_small_append(self, sonde_as_integer(key))) return grow_small_array(state, self);
    if (size >= SL_SMALL_ARRAY_SIZE &&
        count_non_nil_fields(self->array, 0, size) >= size - size / 2) {
      return sl_table_reserve(state, self, (size_t)1 << (64 - __builtin_clzll(size)));
    }
  }
  const sl_shape *shape = self->shape;
  bool has_capacity = shape->is_dictionary && shape->count < shape->capacity;
  // For an integer key, a hash part with at most `INITIAL_CAPACITY / 2` keys is treated as full. A
  // small sparse sequence then moves to the array part as early as in lua5.4, so `#` returns the
  // same length.
  if (has_capacity && (key.type != SONDE_INTEGER || shape->count > INITIAL_CAPACITY / 2))
    return true;

  size_t optimal_size = key.type == SONDE_INTEGER ? compute_array_size(self, key) : size;
  if (optimal_size > size) {
    if (!sl_table_reserve(state, self, optimal_size)) return false;
    if (sl_is_in_array(self, sonde_as_integer(key))) return true;
  }
  return has_capacity ||
         rehash_table(state, self, optimal_size == 0 && size > SL_MAX_INLINE_FIELDS);
}

void sl_table_invalidate_caches(sl_state *state, sl_table *self) {
  if (self->is_prototype) sl_flush_method_cache(state);
  self->is_prototype = false;
}

// Appends `key` to the shape of a record, which keeps its nil-valued keys. `values` must have
// capacity for the key.
static bool extend_record_shape(sl_state *state, sl_table *self, sl_string *key, bool is_constant) {
  sl_shape *shape = self->shape;
  if (shape->is_shared) {
    sl_shape *next = sl_find_successor_shape(&state->shapes, shape, key);
    if (!next && is_constant && sl_is_within_shape_budget(state)) {
      next = sl_get_successor_shape(state, shape, key);
    }
    if (next) {
      self->shape = next;
      return true;
    }
  }
  if (shape->is_shared || shape->count == shape->capacity) {
    sl_shape *copy = allocate_shape(state, self->capacity, false);
    if (!copy) return false;
    sl_shape_copy_keys(copy, shape);
    self->shape = copy;
  }
  sl_shape_add_key(self->shape, sl_string_to_value(key));
  return true;
}

static bool add_key(sl_state *state, sl_table *self, sonde_value key, sonde_value value,
                    bool is_constant) {
  uint32_t index = self->shape->count;
  bool is_record_key =
      key.type == SL_SHORT_STRING && !self->shape->is_dictionary && index < SL_MAX_RECORD_KEYS;
  // A constant key is added even with a nil value, so that objects of one class keep the same
  // shape.
  if (sl_is_nil(value) && !(is_record_key && is_constant)) return true;
  sl_table_invalidate_caches(state, self);

  if (is_record_key) {
    size_t new_capacity = index < INITIAL_CAPACITY ? INITIAL_CAPACITY : 2 * (size_t)index;
    if (index == self->capacity && !reserve_values(state, self, new_capacity)) return false;
    if (!extend_record_shape(state, self, sl_as_string(key), is_constant)) return false;
    sl_set_field(&self->values[index], value);
    return true;
  }
  if (!reserve_key_capacity(state, self, key)) return false;
  if (key.type == SONDE_INTEGER && sl_is_in_array(self, sonde_as_integer(key))) {
    sl_set_field(&self->array[key.bits - 1], value);
  } else {
    sl_set_field(&self->values[sl_shape_add_key(self->shape, key)], value);
  }
  return true;
}

static bool set_hashed_value(sl_state *state, sl_table *self, sonde_value key, sonde_value value,
                             bool is_constant) {
  int32_t index = sl_shape_find_key(self->shape, key);
  if (index == SL_NO_INDEX) return add_key(state, self, key, value, is_constant);
  sl_field *field = &self->values[index];
  if (key.type == SL_LONG_STRING && field->type == SONDE_NULL && !sl_is_nil(value)) {
    // The collector may free a deleted long string key at any time, so its index is never reused.
    sl_shape_remove_key(self->shape, index);
    return add_key(state, self, key, value, false);
  }
  if (self->is_prototype &&
      (field->type == SONDE_NULL || key.bits == (uintptr_t)state->names[SL_NAME_INDEX])) {
    sl_table_invalidate_caches(state, self);
  }
  sl_set_field(field, value);
  return true;
}

bool sl_table_set(sl_state *state, sl_table *self, sonde_value key, sonde_value value) {
  key = normalize_key(key);
  if (key.type == SONDE_INTEGER) {
    if (sl_is_in_array(self, sonde_as_integer(key))) {
      sl_set_field(&self->array[key.bits - 1], value);
      return true;
    }
    if (sl_table_try_append(self, sonde_as_integer(key), value)) return true;
  }
  return set_hashed_value(state, self, key, value, false);
}

bool sl_table_set_constant(sl_state *state, sl_table *self, sl_string *key, sonde_value value) {
  return set_hashed_value(state, self, sl_string_to_value(key), value, true);
}

bool sl_table_find_position_after(const sl_table *self, sonde_value key, size_t *position) {
  key = normalize_key(key);
  if (sl_is_nil(key) || (key.type == SONDE_INTEGER && sl_is_in_array(self, (int64_t)key.bits))) {
    *position = key.bits;
    return true;
  }
  int32_t index = sl_shape_find_key(self->shape, key);
  *position = self->array_size + (size_t)(index + 1);
  return index != SL_NO_INDEX;
}
