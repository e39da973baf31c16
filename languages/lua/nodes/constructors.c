// Table constructor nodes. While the items are evaluated, the table is rooted in the node's slot
// and is not reachable by guest code.
#include "nodes/common.h"

// Limit on the extra keys that a record constructor preallocates for later insertions.
constexpr uint32_t MAX_EXTRA_KEYS = 12;

// Raises `capacity` and `array_capacity` according to the size that `last_table` has grown to, so
// that `local self = {}` followed by a few assignments needs one allocation. These hints affect
// only the preallocated storage, never the layout of a new table.
SL_SLOW_PATH void update_size_hint(sl_constructor *self) {
  const sl_table *last = self->last_table;
  uint32_t keys = last->shape->count;
  if (keys > self->capacity && keys <= self->key_count + MAX_EXTRA_KEYS) self->capacity = keys;
  if (self->array_capacity == 0 && last->array_size > 0) self->array_capacity = SL_SMALL_ARRAY_SIZE;
}

SONDE_INLINE void update_size_hint_if_exceeded(sl_constructor *self, const sl_state *state) {
  if (self->last_table && self->collection_count == state->collector.collection_count &&
      (self->last_table->shape->count > self->capacity ||
       self->last_table->array_size > self->array_capacity)) {
    update_size_hint(self);
  }
}

static sonde_value execute_record(sonde_node *node, sonde_frame *frame) {
  sl_constructor *self = (sl_constructor *)node;
  sl_state *state = sl_get_state(frame);
  if (!sonde_is_compiled()) update_size_hint_if_exceeded(self, state);
  uint32_t capacity = self->capacity, array_capacity = self->array_capacity;
  sl_begin_node_allocation(node, frame, sl_table_get_size(capacity + array_capacity));
  sl_table *table =
      sl_heap_allocate_table(&state->heap, sl_table_get_size(capacity + array_capacity));
  if (SONDE_UNLIKELY(!table)) return sl_fail_allocation(node, frame);
  sl_table_init(table, self->shape, capacity, self->element_count, array_capacity);
  SONDE_EACH(i, self->key_count) {
    sl_set_field(&table->inline_fields[i], sonde_null());
  }
  SONDE_EACH(i, self->element_count) {
    sl_set_field(&table->inline_fields[capacity + i], sonde_null());
  }
  if (!sonde_is_compiled()) {
    self->last_table = table;
    self->collection_count = state->collector.collection_count;
  }
  (void)sl_end_allocation(frame, sl_table_to_value(table));

  SONDE_EACH(i, self->list.items.count) {
    const sonde_child *item = &self->list.items.items[i];
    sl_spill_value_to_slot(frame, self->node.slot, sl_table_to_value(table), item);
    sonde_value value = SL_TRY(sl_evaluate_child(item, frame));
    uint32_t field_index = self->field_indices[i];
    if (field_index >= self->key_count) field_index += capacity - self->key_count;
    sl_set_field(&table->inline_fields[field_index], value);
  }
  return sl_table_to_value(table);
}

SL_SLOW_PATH sonde_value append_results(sonde_frame *frame, sl_table *table,
                                        uint32_t preceding_count, sonde_value results) {
  sl_state *state = sl_get_state(frame);
  size_t count = sl_expand_results(state, results);
  size_t size = sl_begin_store(frame, table);
  if (!sl_table_reserve(state, table, preceding_count + count)) return sl_raise_memory_error(frame);
  sl_end_store(frame, table, size);
  for (size_t i = 0; i < count; i++) table->array[preceding_count + i] = state->results[i];
  table->border = table->array_size;
  return sonde_null();
}

SONDE_INLINE sonde_value fill_table(sonde_node *node, sonde_frame *frame) {
  const sl_constructor *self = (sl_constructor *)node;
  sonde_frame_set_current_node(frame, node);
  sl_begin_allocation(frame, sl_table_get_size(self->element_count + self->key_count));
  sl_table *table = sl_table_new(sl_get_state(frame), self->element_count, self->key_count);
  if (SONDE_UNLIKELY(!table)) return sl_fail_allocation(node, frame);
  sonde_store(sonde_slot_at(frame, self->node.slot),
              sl_end_allocation(frame, sl_table_to_value(table)));

  uint32_t filled = 0, count = self->list.items.count;
  SONDE_EACH(i, count) {
    sonde_value value = SL_TRY(sl_evaluate_child(&self->list.items.items[i], frame));
    if (self->field_indices[i] != 0) continue;
    sonde_frame_set_current_node(frame, node);
    if (self->list.is_open && i + 1 == count) {
      SL_TRY(append_results(frame, table, filled, value));
    } else if (!sl_table_set_integer(sl_get_state(frame), table, ++filled, value)) {
      return sl_fail_allocation(node, frame);
    }
  }
  return sl_table_to_value(table);
}

SL_SLOW_PATH sonde_value fill_large_table(sonde_node *node, sonde_frame *frame) {
  return fill_table(node, frame);
}

static sonde_value execute_table(sonde_node *node, sonde_frame *frame) {
  bool is_large = ((sl_constructor *)node)->list.items.count > SL_MAX_INLINE_FIELDS / 2;
  return is_large || !sonde_is_compiled() ? fill_large_table(node, frame) : fill_table(node, frame);
}

// Executes a keyed entry of a table constructor. The node's slot roots the key, and the preceding
// slot holds the table.
static sonde_value execute_entry(sonde_node *node, sonde_frame *frame) {
  const sl_binary *self = (sl_binary *)node;
  sonde_value key = SL_TRY(sl_evaluate_child(&self->left, frame));
  sl_spill_value_to_slot(frame, self->node.slot, key, &self->right);
  sonde_value value = SL_TRY(sl_evaluate_child(&self->right, frame));

  sl_table *table = sl_as_table(sonde_load(&sonde_slots(frame)[self->node.slot - 1]));
  sonde_frame_set_current_node(frame, node);
  if (key.type != SL_SHORT_STRING ||
      sonde_child_get_raw_node(&self->left)->kind != &sl_constant_kind) {
    return sl_set_raw_value(frame, table, key, value);
  }
  if (sl_table_set_constant(sl_get_state(frame), table, sl_as_string(key), value)) {
    return sonde_null();
  }
  return sl_fail_allocation(node, frame);
}

const sonde_kind sl_record_kind =
    SL_DEFINE_KIND("record", sl_constructor, execute_record, SONDE_TAG_EXPRESSION,
                   SONDE_CHILDREN(sl_constructor, list.items));
const sonde_kind sl_constructor_kind =
    SL_DEFINE_KIND("table", sl_constructor, execute_table, SONDE_TAG_EXPRESSION,
                   SONDE_CHILDREN(sl_constructor, list.items));
const sonde_kind sl_entry_kind =
    SL_DEFINE_KIND("entry", sl_binary, execute_entry, 0, SL_BINARY_FIELDS);
