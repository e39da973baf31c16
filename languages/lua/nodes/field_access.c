// Nodes that read and write a table field with a constant name.
#include "nodes/inline_cache.h"

// A node with more inline cache misses than this is treated as megamorphic.
constexpr uint32_t MAX_MISSES = 24;

int32_t sl_search_shape(const sl_shape *shape, const sl_string *key) {
  return sl_shape_find_string(shape, key);
}

static void count_cache_miss(sonde_node *node, sl_field_cache *cache) {
  if (cache->miss_count++ > MAX_MISSES) sonde_profile_add_state(node, SL_FIELD_GENERIC);
}

// Makes `*reference`, a field of an inline cache in the running function, point to `shape`. Returns
// false if `shape` is not shared, `*reference` points to another shape, or allocation fails.
static bool cache_shape(const sonde_frame *frame, sl_shape **reference, sl_shape *shape) {
  if (!*reference && shape->is_shared &&
      sl_retain_shape(sl_get_state(frame), frame->root->data, shape)) {
    *reference = shape;
  }
  return *reference == shape;
}

// Updates `cache` and the profile of `node` so that sl_find_cached_index finds `cache->key` at
// `index` in `shape`.
static void profile_key_index(sonde_node *node, const sonde_frame *frame, sl_field_cache *cache,
                              sl_shape *shape, int32_t index) {
  if (cache_shape(frame, &cache->shape, shape)) {
    cache->index = (uint32_t)index;
    sonde_profile_add_state(node, SL_SHAPED);
  } else if (!sonde_profile_has_state(node, SL_HINTED) || cache->hint == (uint32_t)index) {
    cache->hint = (uint32_t)index;
    sonde_profile_add_state(node, SL_HINTED);
  } else {
    sonde_profile_add_state(node, SL_SEARCHED);
  }
}

static void profile_missing_key(sonde_node *node, const sonde_frame *frame, sl_field_cache *cache,
                                sl_shape *shape) {
  bool is_filtered = !sl_shape_may_have_key(shape, cache->stable_hash) ||
                     cache_shape(frame, &cache->shape_without_key, shape);
  sonde_profile_add_state(node, is_filtered ? SL_FILTERED : SL_SEARCHED);
}

static void profile_read(sonde_node *node, const sonde_frame *frame, sl_field_cache *cache,
                         const sl_table *table) {
  sl_state *state = sl_get_state(frame);
  int32_t index = sl_shape_find_string(table->shape, cache->key);
  if (index == SL_NO_INDEX) {
    profile_missing_key(node, frame, cache, table->shape);
  } else {
    profile_key_index(node, frame, cache, table->shape, index);
    if (table->values[index].type != SONDE_NULL) return;
  }
  sonde_value parent = table->metatable ? sl_get_index_metamethod(table->metatable) : sonde_null();
  if (table->metatable) sonde_profile_add_state(node, SL_INHERITED);
  // sl_find_inherited_field also refreshes a method cache entry whose field has become nil.
  if (sl_is_nil(parent) ||
      (parent.type == SL_TABLE &&
       sl_find_inherited_field(state, sl_as_table(parent), cache->key) == &sl_missing_field)) {
    sonde_profile_add_state(node, SL_ABSENT);
  }
}

sonde_value sl_get_field_slow_path(sonde_node *node, sonde_frame *frame, sonde_value object,
                                   sl_field_cache *cache) {
  count_cache_miss(node, cache);
  if (cache->key->length <= SL_MAX_SHORT_STRING) { // a method name may be a long string
    if (object.type == SL_TABLE) profile_read(node, frame, cache, sl_as_table(object));
    if (sl_is_string(object)) sonde_profile_add_state(node, SL_STRING_RECEIVER);
  }
  sonde_frame_set_current_node(frame, node);
  return sl_get_indexed_value(frame, object, sl_string_to_value(cache->key));
}

static sonde_value execute_get_field(sonde_node *node, sonde_frame *frame) {
  sl_field_access *self = (sl_field_access *)node;
  sonde_value object = SL_TRY(sl_evaluate_object(&self->object, frame));
  return sl_get_cached_field(node, frame, object, &self->cache);
}

// Profile bits of a field store. STORES_TO_NIL_FIELD: it overwrote a nil value. ADDS_KEY: it added
// the key to a table whose shape was `shape_without_key`.
enum { STORES_TO_NIL_FIELD = SL_ABSENT, ADDS_KEY = SL_INHERITED };

// Returns whether adding a string key to `table` requires neither __newindex nor cache
// invalidation.
SONDE_INLINE bool can_add_key_directly(const sl_table *table) {
  return !sl_table_is_prototype(table) &&
         sl_is_metamethod_absent(table->metatable, SL_NAME_NEWINDEX);
}

static void profile_write(sonde_node *node, const sonde_frame *frame, sl_field_cache *cache,
                          const sl_table *table, sl_shape *old_shape, bool was_nil) {
  sl_shape *shape = table->shape;
  int32_t index = sl_shape_find_string(shape, cache->key);
  if (shape == old_shape && index != SL_NO_INDEX) {
    profile_key_index(node, frame, cache, shape, index);
    if (was_nil) sonde_profile_add_state(node, STORES_TO_NIL_FIELD);
  } else if (shape != old_shape && cache_shape(frame, &cache->shape, shape)) {
    cache->shape_without_key = old_shape; // kept alive by its child `shape`
    cache->index = (uint32_t)index;
    sonde_profile_add_state(node, ADDS_KEY);
  }
}

SL_SLOW_PATH sonde_value set_field_slow_path(sonde_node *node, sonde_frame *frame,
                                             sonde_value object, sonde_value value) {
  sl_state *state = sl_get_state(frame);
  sl_field_cache *cache = &((sl_field_access *)node)->cache;
  count_cache_miss(node, cache);
  sonde_frame_set_current_node(frame, node);
  sl_table *table = sl_as_table(object);
  bool was_nil =
      object.type != SL_TABLE || sl_is_nil(sl_table_get_by_short_string(table, cache->key));
  if (object.type != SL_TABLE ||
      (was_nil && !sl_is_nil(sl_get_metamethod(state, object, SL_NAME_NEWINDEX)))) {
    return sl_set_indexed_value(frame, object, sl_string_to_value(cache->key), value);
  }
  sl_shape *old_shape = table->shape;
  size_t size = sl_begin_store(frame, table);
  if (!sl_table_set_constant(state, table, cache->key, value)) return sl_raise_memory_error(frame);
  sl_end_store(frame, table, size);
  // Never cache an overwrite of __index, because every such store must invalidate the method cache.
  if (cache->key != state->names[SL_NAME_INDEX] || table->shape != old_shape) {
    profile_write(node, frame, cache, table, old_shape, was_nil);
  }
  return sonde_null();
}

static sonde_value execute_set_field(sonde_node *node, sonde_frame *frame) {
  const sl_field_access *self = (sl_field_access *)node;
  const sl_field_cache *cache = &self->cache;
  sonde_value object = SL_TRY(sl_evaluate_object(&self->object, frame));
  sl_spill_value_to_slot(frame, self->node.slot, object, &self->value);
  sonde_value value = SL_TRY(sl_evaluate_child(&self->value, frame));

  if (SONDE_LIKELY(object.type == SL_TABLE)) {
    sl_table *table = sl_as_table(object);
    if (sonde_profile_has_state(node, ADDS_KEY) && table->shape == cache->shape_without_key &&
        cache->index < table->capacity && can_add_key_directly(table)) {
      table->shape = cache->shape;
      sl_set_field(&table->values[cache->index], value);
      return sonde_null();
    }
    int32_t index = sl_find_cached_index(node, cache, table);
    if (index >= 0 &&
        (SONDE_LIKELY(table->values[index].type != SONDE_NULL) ||
         (sonde_profile_has_state(node, STORES_TO_NIL_FIELD) && can_add_key_directly(table)))) {
      sl_set_field(&table->values[index], value);
      return sonde_null();
    }
  }
  sonde_deoptimize_unless_profiled(node, SL_FIELD_GENERIC);
  return set_field_slow_path(node, frame, object, value);
}

const sonde_kind sl_get_field_kind =
    SL_DEFINE_KIND("get field", sl_field_access, execute_get_field, SONDE_TAG_EXPRESSION,
                   SONDE_CHILD(sl_field_access, object));
const sonde_kind sl_set_field_kind =
    SL_DEFINE_KIND("set field", sl_field_access, execute_set_field, 0,
                   SONDE_CHILD(sl_field_access, object), SONDE_CHILD(sl_field_access, value));
