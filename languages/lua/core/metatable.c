#include "core/metatable.h"
#include <stdlib.h>

constexpr uint32_t MAX_UNCACHED_LOOKUPS = 64;

const sl_field sl_missing_field = {};

// Never written. It is not const, so that it takes no space in the executable.
static sl_method_cache_entry empty_method_cache[SL_METHOD_CACHE_SIZE];

sonde_value sl_metatable_get(const sl_state *state, sl_table *metatable, sl_name name) {
  if ((int)name < SL_CACHED_NAMES ? sl_is_metamethod_absent(metatable, name) : !metatable) {
    return sonde_null();
  }
  return sl_table_get_by_short_string(metatable, state->names[name]);
}

// Returns the other type tag that has the same Lua type and metatable as `type`, or `type` itself
// if its Lua type has only one tag.
static uint64_t get_paired_type(uint64_t type) {
  switch (type) {
  case SONDE_FALSE: return SONDE_TRUE;
  case SONDE_TRUE: return SONDE_FALSE;
  case SONDE_INTEGER: return SONDE_FLOAT;
  case SONDE_FLOAT: return SONDE_INTEGER;
  case SL_SHORT_STRING: return SL_LONG_STRING;
  case SL_LONG_STRING: return SL_SHORT_STRING;
  case SL_CLOSURE: return SL_NATIVE;
  case SL_NATIVE: return SL_CLOSURE;
  default: return type;
  }
}

bool sl_set_metatable(sl_state *state, sonde_value value, sl_table *metatable) {
  if (value.type != SL_TABLE && value.type != SL_USERDATA) {
    state->type_metatables[value.type] = state->type_metatables[get_paired_type(value.type)] =
        metatable;
    return true;
  }
  if (!sl_is_nil(sl_metatable_get(state, metatable, SL_NAME_GC)) &&
      !sl_register_finalizer(state, value)) {
    return false;
  }
  if (value.type == SL_TABLE) {
    sl_table_invalidate_caches(state, sl_as_table(value));
    sl_as_table(value)->metatable = metatable;
  } else {
    ((sl_userdata *)sonde_as_pointer(value))->metatable = metatable;
  }
  return true;
}

static const sl_field *walk_index_chain(sl_table *parent, const sl_string *key) {
  for (int steps = 0; steps < SL_MAX_NESTING; steps++) {
    parent->is_prototype = true;
    int32_t key_index = sl_shape_find_string(parent->shape, key);
    if (key_index != SL_NO_INDEX && parent->values[key_index].type != SONDE_NULL) {
      return &parent->values[key_index];
    }
    if (!parent->metatable) return &sl_missing_field;
    parent->metatable->is_prototype = true;
    sonde_value index = sl_get_index_metamethod(parent->metatable);
    if (index.type != SL_TABLE) return sl_is_nil(index) ? &sl_missing_field : nullptr;
    parent = sl_as_table(index);
  }
  return nullptr;
}

void sl_method_cache_init(sl_state *state) {
  state->method_cache = empty_method_cache;
}

void sl_method_cache_destroy(sl_state *state) {
  if (state->method_cache != empty_method_cache) free(state->method_cache);
}

// Returns whether `state` has its own cache. The cache has a fixed size and is optional, so it does
// not count toward a memory limit.
static bool ensure_method_cache(sl_state *state) {
  if (state->method_cache != empty_method_cache) return true;
  if (++state->uncached_lookup_count < MAX_UNCACHED_LOOKUPS) return false;
  sl_method_cache_entry *cache = calloc(SL_METHOD_CACHE_SIZE, sizeof *cache);
  if (cache) state->method_cache = cache;
  return cache != nullptr;
}

const sl_field *sl_find_inherited_field(sl_state *state, sl_table *parent, const sl_string *key) {
  if (!ensure_method_cache(state)) return walk_index_chain(parent, key);
  sl_method_cache_entry *entry =
      sl_get_method_cache_entry(state, parent, sl_compute_stable_hash(key));
  if (entry->parent == parent && entry->key == key &&
      (entry->field->type != SONDE_NULL || entry->field == &sl_missing_field)) {
    return entry->field;
  }
  const sl_field *field = walk_index_chain(parent, key);
  if (!field) return nullptr;
  if (!entry->key) {
    entry->next_used = state->used_cache_entries;
    state->used_cache_entries = entry;
  }
  entry->parent = parent;
  entry->key = key;
  entry->field = field;
  return field;
}

void sl_flush_method_cache(sl_state *state) {
  while (state->used_cache_entries) {
    sl_method_cache_entry *entry = state->used_cache_entries;
    state->used_cache_entries = entry->next_used;
    *entry = (sl_method_cache_entry){};
  }
}
