// Metatable access and the method cache.
#ifndef SL_METATABLE_H
#define SL_METATABLE_H

#include "core/state.h"

SONDE_INLINE sl_table *sl_get_metatable(const sl_state *state, sonde_value value) {
  if (value.type == SL_TABLE) return sl_as_table(value)->metatable;
  if (value.type == SL_USERDATA) return ((sl_userdata *)sonde_as_pointer(value))->metatable;
  return state->type_metatables[value.type];
}

// Sets the metatable of a table or userdata, or of all values of any other type. `metatable` may be
// nullptr. Registers `value` for finalization if `metatable` has __gc. Returns false on allocation
// failure.
[[nodiscard]] bool sl_set_metatable(sl_state *state, sonde_value value, sl_table *metatable);

// sl_metatable_get returns the field `name` of `metatable`, which may be nullptr. sl_get_metamethod
// returns that field of the metatable of `value`. Both return nil if the field is absent.
[[gnu::pure]] sonde_value sl_metatable_get(const sl_state *state, sl_table *metatable,
                                           sl_name name);

SONDE_INLINE sonde_value sl_get_metamethod(const sl_state *state, sonde_value value, sl_name name) {
  return sl_metatable_get(state, sl_get_metatable(state, value), name);
}

// Returns whether `metatable` is nullptr or its shape has no key `name`, which must be below
// SL_CACHED_NAMES. Returns false for a key that is present with a nil value.
SONDE_INLINE bool sl_is_metamethod_absent(const sl_table *metatable, sl_name name) {
  return !metatable || !(metatable->shape->names & (1U << name));
}

// Returns the __index field of `metatable`, or nil.
SONDE_INLINE sonde_value sl_get_index_metamethod(const sl_table *metatable) {
  int32_t index = metatable->shape->index_key_position;
  return index < 0 ? sonde_null() : sl_get_field(&metatable->values[index]);
}

// The method cache. One cache per state maps a `parent` (a table used as __index) and a short
// string key to the field that `parent` has or inherits. It therefore works whether objects share a
// metatable or each have their own. An entry points to the field, not to its value, so it becomes
// stale only when a table in the __index chain gains a key or changes its __index or metatable.
// Those tables have `is_prototype` set. Such a change flushes the cache, as does a collection.

extern const sl_field sl_missing_field; // the lookup result for a key absent from the __index chain

// Looks up `key` along the __index chain from `parent`, and caches the result. Returns the field,
// or &sl_missing_field if no table has `key`. Returns nullptr if the chain reaches a non-table or
// has more than SL_MAX_NESTING tables.
[[gnu::cold]] SONDE_NO_VISIBLE_EFFECTS const sl_field *
sl_find_inherited_field(sl_state *state, sl_table *parent, const sl_string *key);

SONDE_INLINE sl_method_cache_entry *
sl_get_method_cache_entry(sl_state *state, const sl_table *parent, uint32_t stable_hash) {
  return &state->method_cache[((uintptr_t)parent / SL_GRANULE_SIZE ^ stable_hash) %
                              SL_METHOD_CACHE_SIZE];
}

// A state starts with a cache that is shared, read-only and empty, and allocates its own once it
// has made enough lookups to benefit. Compiled code that still reads the shared cache only misses.
void sl_method_cache_init(sl_state *state);
void sl_method_cache_destroy(sl_state *state);

void sl_flush_method_cache(sl_state *state);

#endif
