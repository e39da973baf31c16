// The inline cache for lookups with a constant key: fields, globals and methods.
//
// The cache is validated on every use, so it may be stale and compiled code can treat it as
// constant. Profile bits are only ever added, which bounds the number of recompilations.
#ifndef SL_NODES_INLINE_CACHE_H
#define SL_NODES_INLINE_CACHE_H

#include "nodes/common.h"

// Profile bits of a node with an inline cache. Call nodes define additional bits.
enum {
  SL_SHAPED = 1 << 0, // the key was found at `index` in the cached `shape`
  SL_HINTED = 1 << 1, // the key was found at index `hint` in a shape other than `shape`
  // The key was at neither `index` nor `hint`, or was missing from an uncached shape.
  SL_SEARCHED = 1 << 2,
  SL_FILTERED = 1 << 3,  // the Bloom filter excludes the key, or the shape is `shape_without_key`
  SL_ABSENT = 1 << 4,    // the table neither has nor inherits a value for the key
  SL_INHERITED = 1 << 5, // the lookup followed a table's metatable
  SL_STRING_RECEIVER = 1 << 6, // the lookup followed the string metatable
  SL_FIELD_GENERIC = 1 << 7,
};

[[gnu::pure]] SONDE_BOUNDARY int32_t sl_search_shape(const sl_shape *shape, const sl_string *key);

SONDE_INLINE bool sl_is_hint_valid(const sl_field_cache *cache, const sl_shape *shape) {
  return cache->hint < shape->count && shape->keys[cache->hint].bits == (uintptr_t)cache->key &&
         shape->keys[cache->hint].type == SL_SHORT_STRING;
}

static constexpr int32_t SL_UNKNOWN_INDEX = -2;

// Returns the index of the cached key in `table`, SL_NO_INDEX if it is absent, or SL_UNKNOWN_INDEX
// if the profile does not cover this case.
SONDE_INLINE int32_t sl_find_cached_index(const sonde_node *node, const sl_field_cache *cache,
                                          const sl_table *table) {
  const sl_shape *shape = table->shape;
  if (sonde_profile_has_state(node, SL_SHAPED) && shape == cache->shape)
    return (int32_t)(cache->index & 0xFF);
  if (sonde_profile_has_state(node, SL_FILTERED)) {
    if (!sl_shape_may_have_key(shape, cache->stable_hash)) return SL_NO_INDEX;
    if (cache->shape_without_key && shape == cache->shape_without_key) return SL_NO_INDEX;
  }
  if (sonde_profile_has_state(node, SL_HINTED) && sl_is_hint_valid(cache, shape)) {
    return (int32_t)(cache->hint & INT32_MAX);
  }
  if (!sonde_profile_has_state(node, SL_SEARCHED)) return SL_UNKNOWN_INDEX;
  return sonde_is_compiled() ? sl_search_shape(shape, cache->key)
                             : sl_shape_find_string(shape, cache->key);
}

// Looks up the cached key through the __index of `metatable`. Returns sl_make_fallback_sentinel()
// if the slow path is required. Returns nil only if `may_be_nil`.
SONDE_INLINE sonde_value sl_get_inherited_value(const sl_field_cache *cache,
                                                const sonde_frame *frame, const sl_table *metatable,
                                                bool may_be_nil) {
  sonde_value index = sl_get_index_metamethod(metatable);
  if (SONDE_UNLIKELY(index.type != SL_TABLE)) {
    return may_be_nil && sl_is_nil(index) ? sonde_null() : sl_make_fallback_sentinel();
  }
  sl_state *state = sl_get_state(frame);
  sl_table *parent = sl_as_table(index);
  // The loads are atomic only to force a reload; no other thread is involved.
  // sl_find_inherited_field replaces the entry, so plain loads could combine the old entry's field
  // with the new entry's key.
  const sl_method_cache_entry *entry = sl_get_method_cache_entry(state, parent, cache->stable_hash);
  const sl_field *field = __atomic_load_n(&entry->field, __ATOMIC_RELAXED);
  if (SONDE_UNLIKELY(__atomic_load_n(&entry->parent, __ATOMIC_RELAXED) != parent ||
                     __atomic_load_n(&entry->key, __ATOMIC_RELAXED) != cache->key)) {
    field = sl_find_inherited_field(state, parent, cache->key);
    if (!field) return sl_make_fallback_sentinel();
  }
  if (SONDE_LIKELY(field->type != SONDE_NULL)) return sl_get_field(field);
  return may_be_nil && field == &sl_missing_field ? sonde_null() : sl_make_fallback_sentinel();
}

SONDE_BOUNDARY sonde_value sl_get_field_slow_path(sonde_node *node, sonde_frame *frame,
                                                  sonde_value object, sl_field_cache *cache);

SONDE_INLINE sonde_value sl_get_cached_field(sonde_node *node, sonde_frame *frame,
                                             sonde_value object, sl_field_cache *cache) {
  sl_table *metatable = nullptr;
  if (SONDE_LIKELY(object.type == SL_TABLE)) {
    const sl_table *table = sl_as_table(object);
    int32_t index = sl_find_cached_index(node, cache, table);
    if (index >= 0 && SONDE_LIKELY(table->values[index].type != SONDE_NULL)) {
      return sl_get_field(&table->values[index]);
    }
    if (index != SL_UNKNOWN_INDEX) {
      if (sonde_profile_has_state(node, SL_ABSENT) && !table->metatable) return sonde_null();
      if (sonde_profile_has_state(node, SL_INHERITED)) metatable = table->metatable;
    }
  } else if (sonde_profile_has_state(node, SL_STRING_RECEIVER) && sl_is_string(object)) {
    metatable = sl_get_state(frame)->type_metatables[SL_SHORT_STRING];
  }
  if (sonde_profile_has_state(node, SL_INHERITED | SL_STRING_RECEIVER) && metatable) {
    // Without __index, indexing a string is an error, whereas indexing a table returns nil.
    bool may_be_nil = sonde_profile_has_state(node, SL_ABSENT) && object.type == SL_TABLE;
    sonde_value value = sl_get_inherited_value(cache, frame, metatable, may_be_nil);
    if (SONDE_LIKELY(value.type != sl_make_fallback_sentinel().type)) return value;
  }
  sonde_deoptimize_unless_profiled(node, SL_FIELD_GENERIC);
  return sl_get_field_slow_path(node, frame, object, cache);
}

#endif
