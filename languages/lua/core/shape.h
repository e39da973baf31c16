// Shapes (hidden classes), which map table keys to value indices. See core/table.h.
//
// Shared shapes form a transition tree, in which each shape has one more key than its parent. Only
// constant field names create shared shapes. They are garbage collected: a shape is kept alive by
// its tables, its children, and each prototype whose nodes reference it. A node never replaces a
// shape reference, so the prototype also keeps alive the shapes that compiled code references.
#ifndef SL_SHAPE_H
#define SL_SHAPE_H

#include "core/table.h"

// The edge of the transition tree that leads to a shared shape. The shape is stored after the edge,
// in the same heap block.
typedef struct sl_transition {
  struct sl_transition *next; // next in the hash bucket
  sl_shape *from;             // the parent shape, or nullptr for the empty shape
  sl_string *key;
} sl_transition;

typedef struct sl_shape_tree {
  sl_shape *empty;
  sl_transition **buckets; // a weak hash table of the transitions, indexed by `from` and `key`
  size_t bucket_count;     // a power of two
  size_t transition_count;
  size_t peak_count; // `transition_count` before the last sweep, which predicts the next peak
  size_t size;       // bytes of the shapes in `buckets`
} sl_shape_tree;

// A list element in the heap that keeps `shape` alive for the nodes of one prototype.
typedef struct sl_shape_reference {
  struct sl_shape_reference *next;
  sl_shape *shape;
} sl_shape_reference;

// Initializes `state->shapes`. Returns false on allocation failure.
[[nodiscard]] bool sl_shape_tree_init(sl_state *state);

// Removes the transitions to unmarked shapes.
void sl_shape_tree_sweep(sl_shape_tree *self);

// Call after a sweep. Halves the hash table of `state->shapes` if it was mostly empty.
void sl_shape_tree_shrink(sl_state *state);

SONDE_INLINE sl_transition *sl_shape_get_transition(sl_shape *shared_shape) {
  return (sl_transition *)shared_shape - 1;
}

// sl_find_successor_shape and sl_get_successor_shape return the shared shape that appends `key` to
// the shared shape `from`. If that shape does not exist, sl_find_successor_shape returns nullptr,
// and sl_get_successor_shape creates it or returns nullptr on allocation failure.
sl_shape *sl_find_successor_shape(const sl_shape_tree *self, const sl_shape *from,
                                  const sl_string *key);
sl_shape *sl_get_successor_shape(sl_state *state, sl_shape *from, sl_string *key);

// Returns whether a store may create another shared shape. A program that adds fields in many
// different orders would otherwise need memory quadratic in the number of keys for each table.
bool sl_is_within_shape_budget(const sl_state *state);

// Keeps the shared `shape` alive as long as `prototype`. Returns false on allocation failure.
[[nodiscard]] bool sl_retain_shape(sl_state *state, sl_prototype *prototype, sl_shape *shape);

// sl_shape_get_size returns the size in bytes of a shape for `capacity` keys. sl_shape_init
// initializes a block of that size as an empty shape.
size_t sl_shape_get_size(uint32_t capacity);
void sl_shape_init(sl_shape *self, uint32_t capacity);

// Adds `key` and returns its index. `key` must be absent, and `count` must be below `capacity`.
uint32_t sl_shape_add_key(sl_shape *self, sonde_value key);

// Adds all keys of `source`, in order, to the empty shape `self`.
void sl_shape_copy_keys(sl_shape *self, const sl_shape *source);

// Replaces the key at `index`, whose value must be nil, with a dead key that is in no bucket.
void sl_shape_remove_key(sl_shape *self, int32_t index);

// Returns the index of `key`, or SL_NO_INDEX. A float `key` must not have an integral value.
int32_t sl_shape_find_key(const sl_shape *self, sonde_value key);

SONDE_INLINE uint32_t sl_hash_bits(uint64_t bits) {
  bits ^= bits >> 32;
  return (uint32_t)((bits * UINT64_C(0x9E3779B97F4A7C15)) >> 32);
}

// Returns a cheap hash of `name` that, unlike `name->hash`, is identical in every run, so compiled
// code that embeds it is reproducible. Collisions are predictable, so use it only for caches and
// filters.
SONDE_INLINE uint32_t sl_compute_stable_hash(const sl_string *name) {
  const uint8_t *bytes = (const uint8_t *)name->bytes;
  size_t length = name->length;
  return sl_hash_bits(length << 32 | (uint64_t)bytes[0] << 24 | (uint64_t)bytes[length / 3] << 16 |
                      (uint64_t)bytes[length * 2 / 3] << 8 | bytes[length - (length > 0)]);
}

SONDE_INLINE uint64_t sl_get_filter_bits(uint32_t stable_hash) {
  return UINT64_C(1) << (stable_hash >> 26) | UINT64_C(1) << (stable_hash >> 20 & 63);
}

// Tests the shape's Bloom filter. Returns false only if no key has `stable_hash`.
SONDE_INLINE bool sl_shape_may_have_key(const sl_shape *self, uint32_t stable_hash) {
  return (self->filter & sl_get_filter_bits(stable_hash)) == sl_get_filter_bits(stable_hash);
}

// Like sl_shape_find_key, for a `key` that is not a string and can be compared by type and bits.
SONDE_INLINE int32_t sl_shape_find_bits(const sl_shape *self, sonde_value key) {
  int32_t index = self->buckets[sl_hash_bits(key.bits) & self->mask];
  while (index != SL_NO_INDEX &&
         (self->keys[index].bits != key.bits || self->keys[index].type != key.type)) {
    index = self->keys[index].next;
  }
  return index;
}

#endif
