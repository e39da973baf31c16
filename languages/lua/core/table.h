// Raw table operations, which do not call metamethods.
//
// A table has an array part for the keys 1..array_size, and a shape that maps every other key to an
// index into `values`. Keys stay in insertion order, and a key remains in the shape when its value
// becomes nil.
//
// A table is a record until it receives a key that is not a short string, or more than
// SL_MAX_RECORD_KEYS keys. It is then a dictionary. Only a dictionary is rehashed, which removes
// the nil-valued keys and may move integer keys to the array part.
//
// Records that receive the same constant field names in the same order share one immutable shape,
// so an inline cache finds a field with one pointer comparison. Any other table owns its shape and
// mutates it in place.
//
// `#` and the iteration order expose the layout of a table: `array_size`, `border`, the sequence of
// keys, and the capacity of a dictionary's shape. These must be a function of the table's own
// operations. `capacity`, `spare_count` and whether a shape is shared depend on other tables and on
// the collector, so they must never affect the layout.
#ifndef SL_TABLE_H
#define SL_TABLE_H

#include "core/object.h"

static constexpr int32_t SL_NO_INDEX = -1;
static constexpr uint32_t SL_MAX_RECORD_KEYS = 48;
// While the array part has fewer elements than this, an append grows it by exactly one element.
static constexpr uint32_t SL_SMALL_ARRAY_SIZE = 4;

typedef struct sl_key {
  uint64_t bits;
  int32_t next; // index of the next key in the bucket's chain, or SL_NO_INDEX
  uint8_t type;
} sl_key;

typedef struct sl_shape {
  int32_t *buckets; // stored after `keys`
  uint32_t mask;    // maps a hash to a bucket index
  uint32_t count, capacity;
  int32_t index_key_position; // index of the key "__index", or SL_NO_INDEX
  uint64_t filter;            // Bloom filter of the short string keys; see sl_get_filter_bits
  uint8_t names;              // bit n is set if `sl_name_strings[n]` is a key (n < SL_CACHED_NAMES)
  bool is_shared;
  bool is_dictionary; // implies that the shape is not shared
  sl_key keys[];
} sl_shape;

// Metamethod names and other frequently used strings. `sl_shape.names` records which of the first
// SL_CACHED_NAMES are keys of a shape.
// clang-format off
#define SL_NAMES(X)                                                                           \
  X(INDEX, "__index") X(NEWINDEX, "__newindex") X(GC, "__gc") X(MODE, "__mode")               \
  X(LEN, "__len") X(EQ, "__eq") X(ADD, "__add") X(SUB, "__sub") X(MUL, "__mul")               \
  X(MOD, "__mod") X(POW, "__pow") X(DIV, "__div") X(IDIV, "__idiv") X(BAND, "__band")         \
  X(BOR, "__bor") X(BXOR, "__bxor") X(SHL, "__shl") X(SHR, "__shr") X(UNM, "__unm")           \
  X(BNOT, "__bnot") X(LT, "__lt") X(LE, "__le") X(CONCAT, "__concat") X(CALL, "__call")       \
  X(CLOSE, "__close") X(TOSTRING, "__tostring") X(NAME, "__name") X(PAIRS, "__pairs")         \
  X(METATABLE, "__metatable") X(ENV, "_ENV") X(NO_MEMORY, "not enough memory")                \
  X(NIL, "nil") X(BOOLEAN, "boolean") X(NUMBER, "number") X(STRING, "string")                 \
  X(TABLE, "table") X(FUNCTION, "function") X(USERDATA, "userdata") X(THREAD, "thread") \
  X(LOADED, "_LOADED") X(HANDLER_FAILED, "error in error handling")
// clang-format on

#define SL_DECLARE_NAME(name, text) SL_NAME_##name,
typedef enum sl_name { SL_NAMES(SL_DECLARE_NAME) SL_NAME_COUNT } sl_name;
static constexpr int SL_CACHED_NAMES = SL_NAME_EQ + 1;

extern const char *const sl_name_strings[SL_NAME_COUNT];

// Returns the name that Lua's `type` function returns for the type tag `type`.
SONDE_INLINE sl_name sl_type_to_name(uint8_t type) {
  switch (type) {
  case SONDE_NULL: return SL_NAME_NIL;
  case SONDE_FALSE:
  case SONDE_TRUE: return SL_NAME_BOOLEAN;
  case SONDE_INTEGER:
  case SONDE_FLOAT: return SL_NAME_NUMBER;
  case SL_SHORT_STRING:
  case SL_LONG_STRING: return SL_NAME_STRING;
  case SL_TABLE: return SL_NAME_TABLE;
  case SL_CLOSURE:
  case SL_NATIVE: return SL_NAME_FUNCTION;
  case SL_THREAD: return SL_NAME_THREAD;
  default: return SL_NAME_USERDATA;
  }
}

struct sl_table {
  sl_shape *shape;
  sl_field *values;
  sl_table *metatable;
  sl_field *array;
  uint32_t array_size;
  uint32_t border;      // start index of the border search; see core/table_length.h
  uint32_t capacity;    // number of fields allocated for `values`
  uint8_t inline_count; // number of `inline_fields`, the initial storage of `values` and `array`
  uint8_t spare_count;  // number of uninitialized fields allocated after the array part
  bool is_prototype;    // atomic; if set, adding a key requires sl_table_invalidate_caches
  bool has_finalizer;
  sl_field inline_fields[];
};

static constexpr uint32_t SL_MAX_INLINE_FIELDS = 64;

// Creates a table with capacity for `array_size` elements and `key_count` other keys. Returns
// nullptr on allocation failure.
sl_table *sl_table_new(sl_state *state, size_t array_size, size_t key_count);

// Gives a table that has never had a hashed key the capacity for `key_count` keys. Has no effect on
// any other table. Returns false on allocation failure.
[[nodiscard]] bool sl_table_reserve_keys(sl_state *state, sl_table *self, size_t key_count);

// sl_table_get and sl_table_get_hashed_value return nil for a missing key. sl_table_get may cache
// the hash of a long string key.
SONDE_NO_VISIBLE_EFFECTS sonde_value sl_table_get(const sl_table *self, sonde_value key);
[[gnu::pure]] sonde_value sl_table_get_hashed_value(const sl_table *self, int64_t key);

// Returns the non-nil field of `key` in the hash part, or nullptr. Always returns nullptr for a
// float or long string key.
[[gnu::pure]] sl_field *sl_table_find_hashed_field(const sl_table *self, sonde_value key);

SONDE_INLINE sonde_value sl_shape_get_key(const sl_shape *shape, size_t index) {
  return sonde_value_of(shape->keys[index].type, shape->keys[index].bits);
}

// Returns the index of the short string `key` in `shape`, or SL_NO_INDEX.
SONDE_INLINE int32_t sl_shape_find_string(const sl_shape *shape, const sl_string *key) {
  int32_t index = shape->buckets[key->hash & shape->mask];
  while (index != SL_NO_INDEX && (shape->keys[index].bits != (uintptr_t)key ||
                                  shape->keys[index].type != SL_SHORT_STRING)) {
    index = shape->keys[index].next;
  }
  return index;
}

SONDE_INLINE sonde_value sl_table_get_by_short_string(const sl_table *self, const sl_string *key) {
  int32_t index = sl_shape_find_string(self->shape, key);
  return index == SL_NO_INDEX ? sonde_null() : sl_get_field(&self->values[index]);
}

SONDE_INLINE bool sl_is_in_array(const sl_table *self, int64_t key) {
  return (uint64_t)key - 1 < self->array_size;
}

SONDE_INLINE sonde_value sl_table_get_integer(const sl_table *self, int64_t key) {
  if (sl_is_in_array(self, key)) return sl_get_field(&self->array[key - 1]);
  return sl_table_get_hashed_value(self, key);
}

// sl_table_set and sl_table_set_constant store `value` at `key`, and return false on allocation
// failure. `key` must not be nil or NaN; see sl_set_raw_value. sl_table_set_constant takes a short
// string that is a constant in the source, and may create a shared shape for it.
[[nodiscard]] bool sl_table_set(sl_state *state, sl_table *self, sonde_value key,
                                sonde_value value);
[[nodiscard]] bool sl_table_set_constant(sl_state *state, sl_table *self, sl_string *key,
                                         sonde_value value);

[[nodiscard]] SONDE_INLINE bool sl_table_set_integer(sl_state *state, sl_table *self, int64_t key,
                                                     sonde_value value) {
  if (!sl_is_in_array(self, key)) return sl_table_set(state, self, sonde_integer(key), value);
  sl_set_field(&self->array[key - 1], value);
  return true;
}

// Returns whether storing a non-nil value at `key` grows a small array part by one element.
SONDE_INLINE bool sl_is_small_append(const sl_table *self, int64_t key) {
  uint32_t size = self->array_size;
  return key == (int64_t)size + 1 && size < SL_SMALL_ARRAY_SIZE &&
         (size == 0 || self->array[size - 1].type != SONDE_NULL);
}

// The fast path of sl_table_set for a small append to a preallocated field. Returns false, and has
// no effect, in any other case.
SONDE_INLINE bool sl_table_try_append(sl_table *self, int64_t key, sonde_value value) {
  if (self->spare_count == 0 || !sl_is_small_append(self, key) || self->shape->is_dictionary ||
      sl_is_nil(value)) {
    return false;
  }
  sl_set_field(&self->array[key - 1], value);
  self->array_size = self->border = (uint32_t)key;
  self->spare_count--;
  return true;
}

// Grows the array part to at least `array_size` elements. Returns false on allocation failure.
[[nodiscard]] bool sl_table_reserve(sl_state *state, sl_table *self, size_t array_size);

// Iterates by position, starting from 0. Stores the first entry at or after `position` in `*key`
// and `*value`, and returns the following position. Returns 0 at the end.
SONDE_INLINE size_t sl_table_get_next_entry(const sl_table *self, size_t position, sonde_value *key,
                                            sonde_value *value) {
  for (; position < self->array_size; position++) {
    if (self->array[position].type == SONDE_NULL) continue;
    *key = sonde_integer((int64_t)position + 1);
    *value = sl_get_field(&self->array[position]);
    return position + 1;
  }
  const sl_shape *shape = self->shape;
  for (size_t index = position - self->array_size; index < shape->count; index++) {
    if (self->values[index].type == SONDE_NULL) continue;
    *key = sl_shape_get_key(shape, index);
    *value = sl_get_field(&self->values[index]);
    return self->array_size + index + 1;
  }
  return 0;
}

// Stores the iteration position after `key` in `*position`, or 0 if `key` is nil. Returns false if
// `key` is in neither the array part nor the shape; a key with a nil value counts as present.
bool sl_table_find_position_after(const sl_table *self, sonde_value key, size_t *position);

SONDE_INLINE bool sl_table_is_prototype(const sl_table *self) {
  // The load is atomic only to force a reload in compiled code: sl_find_inherited_field sets the
  // flag but is declared to have no visible effects. No other thread is involved.
  return __atomic_load_n(&self->is_prototype, __ATOMIC_RELAXED);
}

// Flushes the method cache if `is_prototype` is set, and clears the flag; see core/metatable.h.
void sl_table_invalidate_caches(sl_state *state, sl_table *self);

SONDE_INLINE size_t sl_table_get_size(uint32_t inline_count) {
  return sizeof(sl_table) + inline_count * sizeof(sl_field);
}

SONDE_INLINE size_t sl_table_get_array_capacity(const sl_table *self) {
  return (size_t)self->array_size + self->spare_count;
}

SONDE_INLINE bool sl_is_inline_storage(const sl_table *self, const sl_field *fields) {
  return (uintptr_t)fields - (uintptr_t)self->inline_fields < self->inline_count * sizeof *fields;
}

// Initializes a table in `sl_table_get_size(capacity + array_capacity)` bytes. The caller
// initializes the `array_size` array elements and one value for each key of `shape`.
SONDE_INLINE void sl_table_init(sl_table *self, sl_shape *shape, uint32_t capacity,
                                uint32_t array_size, uint32_t array_capacity) {
  self->shape = shape;
  self->values = capacity ? self->inline_fields : nullptr;
  self->metatable = nullptr;
  self->array = array_capacity ? self->inline_fields + capacity : nullptr;
  self->array_size = array_size;
  self->border = array_size;
  self->capacity = capacity;
  self->inline_count = (uint8_t)(capacity + array_capacity);
  self->spare_count = (uint8_t)(array_capacity - array_size);
  self->is_prototype = false;
  self->has_finalizer = false;
}

#endif
