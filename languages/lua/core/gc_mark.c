#include "core/gc_mark.h"
#include "core/metatable.h"
#include <string.h>

// The type tag of prototypes on the gray stack. No value on that stack has the type SL_DEAD_KEY.
enum { PROTOTYPE = SL_DEAD_KEY };

bool sl_is_reachable(sonde_value value) {
  return !sl_is_collectable(value) || sl_is_marked(sonde_as_pointer(value));
}

static inline void push_to_work_list(sl_marker *self, sl_value_array *list, sonde_value value) {
  if (!sonde_array_push(list, value)) self->has_failed = true;
}

static inline void mark_value(sl_marker *self, sonde_value value) {
  if (!sl_is_collectable(value) || !sl_mark_block(sonde_as_pointer(value))) return;
  if (sl_is_string(value)) return;
  __builtin_prefetch(sonde_as_pointer(value));
  push_to_work_list(self, &self->gray, value);
}

void sl_mark_value(sl_marker *self, sonde_value value) {
  mark_value(self, value);
}

static void mark_pointer(sl_marker *self, uint8_t type, const void *object) {
  if (object) mark_value(self, sonde_pointer(type, object));
}

static void mark_string(sl_marker *self, const sl_string *string) {
  if (string) mark_value(self, sl_string_to_value(string));
}

static void mark_prototype(sl_marker *self, sl_prototype *prototype) {
  if (sl_mark_block(prototype)) {
    push_to_work_list(self, &self->gray, sonde_pointer(PROTOTYPE, prototype));
  }
}

static inline void mark_fields(sl_marker *self, const sl_field *fields, size_t count) {
  for (size_t i = 0; i < count; i++) mark_value(self, sl_get_field(&fields[i]));
}

static void mark_slots(void *data, const sonde_slot *slots, size_t count) {
  sl_marker *self = data;
  self->slot_count += count;
  for (size_t i = 0; i < count; i++) mark_value(self, sonde_load(&slots[i]));
}

// Marks the shared shape `shape`, its ancestors in the transition tree, and their keys.
static inline void mark_shared_shape(sl_marker *self, sl_shape *shape) {
  while (shape) {
    sl_transition *transition = sl_shape_get_transition(shape);
    if (!sl_mark_block(transition)) return;
    mark_string(self, transition->key);
    shape = transition->from;
  }
}

enum { WEAK_KEYS = 1, WEAK_VALUES = 2 };

static int get_weak_mode(const sl_marker *self, const sl_table *table) {
  if (sl_is_metamethod_absent(table->metatable, SL_NAME_MODE)) return 0;
  sonde_value mode = sl_metatable_get(self->state, table->metatable, SL_NAME_MODE);
  if (!sl_is_string(mode)) return 0;
  const char *letters = sl_as_string(mode)->bytes;
  return (strchr(letters, 'k') ? WEAK_KEYS : 0) | (strchr(letters, 'v') ? WEAK_VALUES : 0);
}

// Marks `value` unless `is_weak`. A string is always marked: strings have value semantics, so they
// are never removed from weak tables.
static void mark_value_unless_weak(sl_marker *self, sonde_value value, bool is_weak) {
  if (!is_weak || sl_is_string(value)) mark_value(self, value);
}

// Marks the keys and values in the hash part of `table` according to `weak_mode`. With WEAK_KEYS, a
// value is marked only if its key is marked.
//
// A deleted key that is inserted again keeps its index, whether or not a collection ran in between.
// A short string key, which the program can recreate, is therefore always marked, and any other
// deleted key is weak. Returns whether `table` has such a weak deleted key.
static bool mark_entries(sl_marker *self, sl_table *table, int weak_mode) {
  bool has_deleted_object = false;
  for (uint32_t i = 0; i < table->shape->count; i++) {
    sonde_value key = sl_shape_get_key(table->shape, i), value = sl_get_field(&table->values[i]);
    if (key.type == SL_SHORT_STRING) {
      sl_mark_block(sl_as_string(key));
    } else if (sl_is_nil(value)) {
      has_deleted_object |= sl_is_collectable(key);
    } else if (weak_mode != (WEAK_KEYS | WEAK_VALUES)) {
      // If keys and values are both weak, sl_clear_weak_keys marks a long string key later,
      // provided its value is marked.
      mark_value_unless_weak(self, key, weak_mode & WEAK_KEYS);
    }
    if (weak_mode != WEAK_KEYS || sl_is_reachable(key)) {
      mark_value_unless_weak(self, value, weak_mode & WEAK_VALUES);
    }
  }
  return has_deleted_object;
}

static void mark_storage(const sl_table *table, sl_field *fields, size_t count) {
  if (count > 0 && !sl_is_inline_storage(table, fields)) sl_mark_block(fields);
}

static void scan_table(sl_marker *self, sl_table *table) {
  sl_shape *shape = table->shape;
  mark_storage(table, table->values, table->capacity);
  mark_storage(table, table->array, sl_table_get_array_capacity(table));
  if (shape->is_shared) {
    mark_shared_shape(self, shape);
  } else {
    sl_mark_block(shape);
  }
  mark_pointer(self, SL_TABLE, table->metatable);

  int weak_mode = get_weak_mode(self, table);
  if (weak_mode & WEAK_VALUES) {
    for (uint32_t i = 0; i < table->array_size; i++) {
      mark_value_unless_weak(self, sl_get_field(&table->array[i]), true);
    }
  } else {
    mark_fields(self, table->array, table->array_size);
  }
  if (shape->is_shared && !weak_mode) {
    mark_fields(self, table->values, shape->count);
  } else if (mark_entries(self, table, weak_mode) || weak_mode) {
    push_to_work_list(self, &self->weak, sl_table_to_value(table));
  }
}

static void scan_closure(sl_marker *self, const sl_closure *closure) {
  sl_prototype *prototype = sl_get_prototype(closure);
  mark_prototype(self, prototype);
  for (uint32_t i = 0; i < prototype->capture_count; i++) {
    sl_cell *cell = closure->cells[i];
    if (cell && sl_mark_block(cell)) mark_value(self, sl_get_cell(cell));
  }
}

static void scan_prototype(sl_marker *self, const sl_prototype *prototype) {
  self->external_size += prototype->tree_size;
  if (sl_mark_block(prototype->source_size)) self->external_size += *prototype->source_size;
  mark_string(self, prototype->chunk_name);
  mark_string(self, prototype->local_name_map);
  for (uint32_t i = 0; i < prototype->string_count; i++) mark_string(self, prototype->strings[i]);
  for (sl_shape_reference *reference = prototype->shapes; reference; reference = reference->next) {
    sl_mark_block(reference);
    mark_shared_shape(self, reference->shape);
  }
  for (uint32_t i = 0; i < prototype->child_count; i++) {
    mark_prototype(self, prototype->children[i]);
  }
}

static void scan_userdata(sl_marker *self, const sl_userdata *userdata) {
  mark_pointer(self, SL_TABLE, userdata->metatable);
  mark_fields(self, sl_get_user_value(userdata, 1), userdata->value_count);
}

static void scan_c_stack(sl_marker *self, const lua_State *stack) {
  if (!stack->bottom) return;
  sl_mark_block(stack->bottom);
  for (const sl_entry *entry = stack->bottom; entry < stack->top; entry++) {
    mark_value(self, sl_get_entry(entry));
  }
}

static void scan_coroutine(sl_marker *self, const sl_coroutine *coroutine) {
  scan_c_stack(self, &coroutine->c);
  mark_value(self, sl_get_field(&coroutine->value));
  mark_value(self, sonde_payload(coroutine->hook_failure.completion));
  mark_pointer(self, SL_THREAD, coroutine->resumer);
  if (!coroutine->fiber) return;
  self->external_size += coroutine->fiber_size;
  // The stacks of running and resuming coroutines are visited as GC roots.
  if (!coroutine->resumer) sonde_fiber_visit(coroutine->fiber, mark_slots, self);
}

static void scan_object(sl_marker *self, sonde_value value) {
  void *object = sonde_as_pointer(value);
  switch (value.type) {
  case SL_TABLE: scan_table(self, object); break;
  case SL_CLOSURE: scan_closure(self, object); break;
  case SL_CELL: mark_value(self, sl_get_cell(object)); break;
  case SL_THREAD: scan_coroutine(self, object); break;
  case PROTOTYPE: scan_prototype(self, object); break;
  case SL_NATIVE:
    mark_fields(self, ((sl_native *)object)->upvalues, ((sl_native *)object)->upvalue_count);
    break;
  default: scan_userdata(self, object);
  }
}

static void drain_gray_stack(sl_marker *self) {
  while (self->gray.count > 0) scan_object(self, sonde_array_pop(&self->gray));
}

// Transitively marks the values of the reachable keys of the weak-keyed `table`. Returns whether
// any value was newly marked.
static bool mark_ephemerons(sl_marker *self, const sl_table *table, bool is_reversed) {
  bool has_progressed = false;
  for (uint32_t i = 0, count = table->shape->count; i < count; i++) {
    uint32_t index = is_reversed ? count - 1 - i : i;
    sonde_value value = sl_get_field(&table->values[index]);
    if (sl_is_reachable(value) || !sl_is_reachable(sl_shape_get_key(table->shape, index))) continue;
    mark_value(self, value);
    drain_gray_stack(self);
    has_progressed = true;
  }
  return has_progressed;
}

// Iterates to a fixed point, because a value in a table with weak keys may reference the key of
// another entry. Passes alternate direction, so a chain of entries needs few passes whether it was
// inserted forward or backward.
void sl_mark_reachable_objects(sl_marker *self) {
  drain_gray_stack(self);
  constexpr size_t MAX_AMORTIZED_PASSES = 16;
  size_t pass_count = 0;
  for (bool has_progressed = true, is_reversed = false; has_progressed; pass_count++) {
    has_progressed = false;
    if (pass_count >= MAX_AMORTIZED_PASSES) self->rescanned_count += self->weak.count;
    for (size_t i = 0; i < self->weak.count; i++) {
      const sl_table *table = sl_as_table(self->weak.items[i]);
      if (get_weak_mode(self, table) != WEAK_KEYS) continue;
      has_progressed |= mark_ephemerons(self, table, is_reversed);
      if (pass_count >= MAX_AMORTIZED_PASSES) self->rescanned_count += table->shape->count;
    }
    is_reversed = !is_reversed;
  }
}

void sl_mark_roots(sl_marker *self, sonde_frame *frame) {
  const sl_state *state = self->state;
  sonde_visit_gc_roots(frame, mark_slots, self);
  const sl_hook_event *event = state->hooks.event;
  if (event && event->results) mark_fields(self, event->results, event->count);
  mark_pointer(self, SL_TABLE, state->registry);
  mark_pointer(self, SL_TABLE, state->io_state);
  mark_pointer(self, SL_USERDATA, state->pattern_cache);
  mark_pointer(self, SL_TABLE, state->c.functions);
  mark_pointer(self, SL_TABLE, state->c.ffi.metatable);
  mark_pointer(self, SL_THREAD, state->main);
  mark_pointer(self, SL_THREAD, state->running);
  for (size_t i = 0; i < SL_RESULTS; i++) mark_pointer(self, SL_TABLE, state->type_metatables[i]);
  mark_shared_shape(self, state->shapes.empty);
}

static void clear_unreachable_fields(sl_field *fields, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!sl_is_reachable(sl_get_field(&fields[i]))) sl_set_field(&fields[i], sonde_null());
  }
}

void sl_clear_weak_values(const sl_marker *self) {
  for (size_t i = 0; i < self->weak.count; i++) {
    sl_table *table = sl_as_table(self->weak.items[i]);
    if (!(get_weak_mode(self, table) & WEAK_VALUES)) continue;
    clear_unreachable_fields(table->array, table->array_size);
    clear_unreachable_fields(table->values, table->shape->count);
  }
}

void sl_clear_weak_keys(const sl_marker *self) {
  for (size_t i = 0; i < self->weak.count; i++) {
    sl_table *table = sl_as_table(self->weak.items[i]);
    for (uint32_t index = 0; index < table->shape->count; index++) {
      sonde_value key = sl_shape_get_key(table->shape, index);
      if (sl_is_string(key) && table->values[index].type != SONDE_NULL) {
        sl_mark_block(sl_as_string(key));
      }
      if (sl_is_reachable(key)) continue;
      table->shape->keys[index].type = SL_DEAD_KEY;
      sl_set_field(&table->values[index], sonde_null());
    }
  }
}

void sl_marker_destroy(sl_marker *self) {
  sonde_array_free(&self->gray);
  sonde_array_free(&self->weak);
}
