#include "core/shape.h"
#include "core/state.h"
#include <string.h>

// Table stores may create shared shapes until their total size reaches this many bytes or half of
// the heap size, whichever is larger.
constexpr size_t MIN_SHAPE_BUDGET = 8UL * 1024 * 1024;
constexpr size_t INITIAL_BUCKET_COUNT = 8;

static uint32_t get_bucket_count(uint32_t capacity) {
  return capacity <= 1 ? 1 : UINT32_C(2) << (31 - __builtin_clz(capacity - 1));
}

size_t sl_shape_get_size(uint32_t capacity) {
  return sizeof(sl_shape) + capacity * sizeof(sl_key) +
         get_bucket_count(capacity) * sizeof(int32_t);
}

void sl_shape_init(sl_shape *self, uint32_t capacity) {
  uint32_t buckets = get_bucket_count(capacity);
  *self = (sl_shape){.buckets = (int32_t *)&self->keys[capacity],
                     .mask = buckets - 1,
                     .capacity = capacity,
                     .index_key_position = SL_NO_INDEX};
  memset(self->buckets, SL_NO_INDEX, buckets * sizeof *self->buckets);
}

static uint32_t hash_key(sonde_value key) {
  if (key.type == SL_SHORT_STRING) return sl_as_string(key)->hash;
  if (key.type == SL_LONG_STRING) return sl_hash_long_string(sl_as_string(key));
  return sl_hash_bits(key.bits);
}

static int32_t *get_bucket(const sl_shape *self, sonde_value key) {
  return &self->buckets[hash_key(key) & self->mask];
}

static void record_string_key(sl_shape *self, const sl_string *key) {
  self->filter |= sl_get_filter_bits(sl_compute_stable_hash(key));
  if (key->bytes[0] != '_' || key->bytes[1] != '_') return;
  for (int name = 0; name < SL_CACHED_NAMES; name++) {
    const char *text = sl_name_strings[name];
    if (strlen(text) != key->length || memcmp(text, key->bytes, key->length) != 0) continue;
    self->names |= (uint8_t)(1U << name);
    if (name == SL_NAME_INDEX) self->index_key_position = (int32_t)self->count;
  }
}

uint32_t sl_shape_add_key(sl_shape *self, sonde_value key) {
  if (key.type == SL_SHORT_STRING) record_string_key(self, sl_as_string(key));
  int32_t *bucket = get_bucket(self, key);
  self->keys[self->count] = (sl_key){.bits = key.bits, .next = *bucket, .type = (uint8_t)key.type};
  *bucket = (int32_t)self->count;
  return self->count++;
}

int32_t sl_shape_find_key(const sl_shape *self, sonde_value key) {
  if (key.type == SL_SHORT_STRING) return sl_shape_find_string(self, sl_as_string(key));
  if (key.type != SL_LONG_STRING) return sl_shape_find_bits(self, key);
  int32_t index = *get_bucket(self, key);
  for (; index != SL_NO_INDEX; index = self->keys[index].next) {
    sonde_value other = sl_shape_get_key(self, (size_t)index);
    if (other.type == key.type && sl_is_long_string_equal(sl_as_string(other), sl_as_string(key))) {
      break;
    }
  }
  return index;
}

void sl_shape_copy_keys(sl_shape *self, const sl_shape *source) {
  for (uint32_t i = 0; i < source->count; i++) sl_shape_add_key(self, sl_shape_get_key(source, i));
}

void sl_shape_remove_key(sl_shape *self, int32_t index) {
  int32_t *link = get_bucket(self, sl_shape_get_key(self, (size_t)index));
  while (*link != index) link = &self->keys[*link].next;
  *link = self->keys[index].next;
  self->keys[index].type = SL_DEAD_KEY;
}

// The transition tree

static sl_shape *get_target_shape(sl_transition *transition) {
  return (sl_shape *)(transition + 1);
}

static size_t get_shared_shape_size(uint32_t key_count) {
  return sizeof(sl_transition) + sl_shape_get_size(key_count);
}

// Returns a shared shape with no keys yet, or nullptr on allocation failure.
static sl_shape *allocate_shared_shape(sl_state *state, uint32_t capacity) {
  sl_transition *transition = sl_heap_allocate(&state->heap, get_shared_shape_size(capacity));
  if (!transition) return nullptr;
  *transition = (sl_transition){};
  sl_shape *shape = get_target_shape(transition);
  sl_shape_init(shape, capacity);
  shape->is_shared = true;
  return shape;
}

static sl_transition **get_transition_bucket(const sl_shape_tree *self, const sl_shape *from,
                                             const sl_string *key) {
  return &self->buckets[(sl_hash_bits((uintptr_t)from) ^ key->hash) & (self->bucket_count - 1)];
}

static void link_transition(const sl_shape_tree *self, sl_transition *transition) {
  sl_transition **bucket = get_transition_bucket(self, transition->from, transition->key);
  transition->next = *bucket;
  *bucket = transition;
}

// Rehashes the transitions into `bucket_count` buckets. On allocation failure, keeps the current
// buckets, which affects only lookup speed.
static void resize_buckets(sl_state *state, size_t bucket_count) {
  sl_shape_tree *self = &state->shapes;
  sl_transition **old_buckets = self->buckets;
  size_t old_count = self->bucket_count;
  sl_transition **buckets = (sl_transition **)sl_heap_resize_pinned_block(
      &state->heap, nullptr, bucket_count * sizeof *buckets);
  if (!buckets) return;
  memset((void *)buckets, 0, bucket_count * sizeof *buckets);
  self->buckets = buckets;
  self->bucket_count = bucket_count;
  for (size_t i = 0; i < old_count; i++) {
    for (sl_transition *transition = old_buckets[i], *next; transition; transition = next) {
      next = transition->next;
      link_transition(self, transition);
    }
  }
  sl_heap_free_pinned_block(&state->heap, (void *)old_buckets);
}

bool sl_shape_tree_init(sl_state *state) {
  sl_shape_tree *self = &state->shapes;
  resize_buckets(state, INITIAL_BUCKET_COUNT);
  self->empty = allocate_shared_shape(state, 0);
  return self->buckets && self->empty;
}

void sl_shape_tree_sweep(sl_shape_tree *self) {
  self->peak_count = self->transition_count;
  for (size_t i = 0; i < self->bucket_count; i++) {
    for (sl_transition **link = &self->buckets[i]; *link;) {
      sl_transition *transition = *link;
      if (sl_is_marked(transition)) {
        link = &transition->next;
        continue;
      }
      *link = transition->next;
      self->transition_count--;
      self->size -= get_shared_shape_size(get_target_shape(transition)->count);
    }
  }
}

void sl_shape_tree_shrink(sl_state *state) {
  const sl_shape_tree *self = &state->shapes;
  if (self->peak_count < self->bucket_count / 4 && self->bucket_count > INITIAL_BUCKET_COUNT) {
    resize_buckets(state, self->bucket_count / 2);
  }
}

sl_shape *sl_find_successor_shape(const sl_shape_tree *self, const sl_shape *from,
                                  const sl_string *key) {
  sl_transition *transition = *get_transition_bucket(self, from, key);
  while (transition && (transition->from != from || transition->key != key)) {
    transition = transition->next;
  }
  return transition ? get_target_shape(transition) : nullptr;
}

sl_shape *sl_get_successor_shape(sl_state *state, sl_shape *from, sl_string *key) {
  sl_shape_tree *self = &state->shapes;
  sl_shape *shape = sl_find_successor_shape(self, from, key);
  if (shape) return shape;
  shape = allocate_shared_shape(state, from->count + 1);
  if (!shape) return nullptr;
  sl_shape_copy_keys(shape, from);
  sl_shape_add_key(shape, sl_string_to_value(key));

  sl_transition *transition = sl_shape_get_transition(shape);
  *transition = (sl_transition){.from = from, .key = key};
  link_transition(self, transition);
  self->size += get_shared_shape_size(shape->count);
  if (++self->transition_count > self->bucket_count) resize_buckets(state, 2 * self->bucket_count);
  return shape;
}

bool sl_is_within_shape_budget(const sl_state *state) {
  return state->shapes.size < MIN_SHAPE_BUDGET || state->shapes.size < state->heap.size / 2;
}

bool sl_retain_shape(sl_state *state, sl_prototype *prototype, sl_shape *shape) {
  if (shape->count == 0) return true; // the empty shape is a GC root
  if (prototype->shapes && prototype->shapes->shape == shape) return true;
  sl_shape_reference *reference = sl_heap_allocate(&state->heap, sizeof *reference);
  if (!reference) return false;
  *reference = (sl_shape_reference){.next = prototype->shapes, .shape = shape};
  prototype->shapes = reference;
  return true;
}
