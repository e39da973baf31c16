// Nodes that read and write a table with a computed key.
#include "nodes/common.h"

// Profile bits. ELEMENT: a key in the array part. HOLE: an array element that was nil. HASHED: any
// other key, with no metamethod involved. NEW_KEY: a store to the hash part that could not
// overwrite a field in place. APPEND: a store that grew a small array part.
enum { ELEMENT = 1 << 0, HOLE = 1 << 1, HASHED = 1 << 2, NEW_KEY = 1 << 3, APPEND = 1 << 4 };

// Returns the array element for `key`, or nullptr if `key` is outside the array part.
SONDE_INLINE sl_field *find_element(const sl_table *table, sonde_value key) {
  bool is_element = key.type == SONDE_INTEGER && sl_is_in_array(table, sonde_as_integer(key));
  return is_element ? &table->array[key.bits - 1] : nullptr;
}

SONDE_INLINE bool has_element(const sonde_node *node, sonde_value object, sonde_value key) {
  return sonde_profile_has_state(node, ELEMENT) && object.type == SL_TABLE &&
         key.type == SONDE_INTEGER && sl_is_in_array(sl_as_table(object), sonde_as_integer(key));
}

static uint32_t classify_access(sonde_value object, sonde_value key, sl_name metamethod) {
  // A lookup with a long string key adds to the step count, which only the slow path updates.
  if (object.type != SL_TABLE || key.type == SL_LONG_STRING) return SL_GENERIC;
  bool is_nil = sl_is_nil(sl_table_get(sl_as_table(object), key));
  if (is_nil && !sl_is_metamethod_absent(sl_as_table(object)->metatable, metamethod)) {
    return SL_GENERIC;
  }
  if (!find_element(sl_as_table(object), key)) return HASHED;
  return is_nil ? ELEMENT | HOLE : ELEMENT;
}

SL_SLOW_PATH sonde_value get_index_slow_path(sonde_node *node, sonde_frame *frame,
                                             sonde_value object, sonde_value key) {
  sonde_profile_add_state(node, classify_access(object, key, SL_NAME_INDEX));
  sonde_frame_set_current_node(frame, node);
  return sl_get_indexed_value(frame, object, key);
}

static sonde_value execute_get_index(sonde_node *node, sonde_frame *frame) {
  const sl_binary *self = (sl_binary *)node;
  sonde_value object = SL_TRY(sl_evaluate_object(&self->left, frame));
  sl_spill_value_to_slot(frame, self->node.slot, object, &self->right);
  sonde_value key = SL_TRY(sl_evaluate_child(&self->right, frame));

  const sl_table *table = sl_as_table(object);
  if (has_element(node, object, key)) {
    sonde_value value = sl_get_field(&table->array[key.bits - 1]);
    if (SONDE_LIKELY(!sl_is_nil(value))) return value;
    if (sonde_profile_has_state(node, HOLE) &&
        sl_is_metamethod_absent(table->metatable, SL_NAME_INDEX)) {
      return sonde_null();
    }
  } else if (sonde_profile_has_state(node, HASHED) && object.type == SL_TABLE &&
             key.type != SL_LONG_STRING) {
    sonde_value value = sonde_payload(sl_table_get(table, key));
    if (!sl_is_nil(value) || sl_is_metamethod_absent(table->metatable, SL_NAME_INDEX)) return value;
  }
  sonde_deoptimize_unless_profiled(node, SL_GENERIC);
  return get_index_slow_path(node, frame, object, key);
}

// Returns the non-nil field of `key` in the hash part if overwriting it needs no cache
// invalidation, and otherwise nullptr.
SONDE_INLINE sl_field *find_replaceable_field(const sl_table *table, sonde_value key) {
  return sl_table_is_prototype(table) ? nullptr : sl_table_find_hashed_field(table, key);
}

SL_SLOW_PATH sonde_value set_index_slow_path(sonde_node *node, sonde_frame *frame,
                                             const sonde_slot *operands, sonde_value value) {
  sonde_value object = sonde_load(&operands[0]), key = sonde_load(&operands[1]);
  sonde_frame_set_current_node(frame, node);
  if (sonde_profile_has_state(node, SL_GENERIC) && object.type == SL_TABLE &&
      sl_as_table(object)->metatable) {
    return sl_set_indexed_value(frame, object, key, value);
  }
  uint32_t observed = classify_access(object, key, SL_NAME_NEWINDEX);
  if (observed == HASHED && !find_replaceable_field(sl_as_table(object), key)) {
    bool is_raw = sl_is_metamethod_absent(sl_as_table(object)->metatable, SL_NAME_NEWINDEX);
    observed = is_raw ? NEW_KEY : SL_GENERIC;
    if (is_raw && key.type == SONDE_INTEGER &&
        sl_is_small_append(sl_as_table(object), sonde_as_integer(key))) {
      observed |= APPEND;
    }
  }
  sonde_profile_add_state(node, observed);
  return sl_set_indexed_value(frame, object, key, value);
}

static sonde_value execute_set_index(sonde_node *node, sonde_frame *frame) {
  const sl_set_index *self = (sl_set_index *)node;
  uint32_t slot = self->node.slot;
  sonde_value object = SL_TRY(sl_evaluate_object(&self->object, frame));
  sl_spill_value_to_slot(frame, slot, object,
                         sonde_is_compiled() && sl_is_leaf(&self->key) ? &self->value : &self->key);
  sonde_value key = SL_TRY(sl_evaluate_child(&self->key, frame));
  if (key.type != SONDE_INTEGER) {
    sonde_deoptimize_unless_profiled(node, HASHED | NEW_KEY | SL_GENERIC);
    sl_spill_value_to_slot(frame, slot + 1, key, &self->value);
  }
  sonde_value value = SL_TRY(sl_evaluate_child(&self->value, frame));

  if (has_element(node, object, key)) {
    const sl_table *table = sl_as_table(object);
    sl_field *element = &table->array[key.bits - 1];
    if (sonde_profile_has_state(node, HOLE)
            ? sl_is_metamethod_absent(table->metatable, SL_NAME_NEWINDEX) ||
                  element->type != SONDE_NULL
            : SONDE_LIKELY(element->type != SONDE_NULL)) {
      sl_set_field(element, value);
      return sonde_null();
    }
  } else if (sonde_profile_has_state(node, HASHED | NEW_KEY) && object.type == SL_TABLE) {
    sl_table *table = sl_as_table(object);
    if (sonde_profile_has_state(node, APPEND) && key.type == SONDE_INTEGER &&
        sl_is_metamethod_absent(table->metatable, SL_NAME_NEWINDEX) &&
        sl_table_try_append(table, sonde_as_integer(key), value)) {
      return sonde_null();
    }
    sl_field *field =
        sonde_profile_has_state(node, HASHED) ? find_replaceable_field(table, key) : nullptr;
    if (field) {
      sl_set_field(field, value);
      return sonde_null();
    }
    if (sonde_profile_has_state(node, NEW_KEY) &&
        sl_is_metamethod_absent(table->metatable, SL_NAME_NEWINDEX) && !find_element(table, key)) {
      sonde_store(sonde_slot_at(frame, slot), object);
      sonde_frame_set_current_node(frame, node);
      return sl_set_raw_value(frame, table, key, value);
    }
  }
  sonde_deoptimize_unless_profiled(node, SL_GENERIC);
  sonde_store(sonde_slot_at(frame, slot), object);
  sonde_store(sonde_slot_at(frame, slot + 1), key);
  return set_index_slow_path(node, frame, sonde_slots(frame) + slot, value);
}

const sonde_kind sl_get_index_kind = SL_DEFINE_KIND("get index", sl_binary, execute_get_index,
                                                    SONDE_TAG_EXPRESSION, SL_BINARY_FIELDS);
const sonde_kind sl_set_index_kind = SL_DEFINE_KIND(
    "set index", sl_set_index, execute_set_index, 0, SONDE_CHILD(sl_set_index, object),
    SONDE_CHILD(sl_set_index, key), SONDE_CHILD(sl_set_index, value));
