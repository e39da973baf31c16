#include "instrument/async_list.h"
#include <stdlib.h>

typedef struct sonde__list_array {
  struct sonde__list_array *older; // the next array in the list's `replaced` chain
  size_t capacity;
  atomic_size_t count;
  sonde__refcounted_header *items[];
} sonde__list_array;

void *sonde__refcounted_new(size_t size) {
  sonde__refcounted_header *self = calloc(1, size);
  if (self) atomic_init(&self->reference_count, 1);
  return self;
}

void sonde__refcounted_retain(sonde__refcounted_header *self) {
  // Relaxed: the caller's reference keeps the block alive.
  atomic_fetch_add_explicit(&self->reference_count, 1, memory_order_relaxed);
}

void sonde__refcounted_release(sonde__refcounted_header *self) {
  // Acquire-release: pairs with the other decrements of `reference_count`, so that all accesses to
  // the block happen before the free.
  if (atomic_fetch_sub_explicit(&self->reference_count, 1, memory_order_acq_rel) == 1) free(self);
}

// Only writers call get_array and get_item_count. They hold the writers' lock, so relaxed loads
// observe the last store.
static sonde__list_array *get_array(const sonde__async_list *self) {
  return atomic_load_explicit(&self->array, memory_order_relaxed);
}

static size_t get_item_count(const sonde__list_array *array) {
  return array ? atomic_load_explicit(&array->count, memory_order_relaxed) : 0;
}

static void append_item(sonde__list_array *array, sonde__refcounted_header *item) {
  size_t count = get_item_count(array);
  sonde__refcounted_retain(item);
  array->items[count] = item;
  // The release store publishes `item` to the acquire load in sonde__list_iterator_open.
  atomic_store_explicit(&array->count, count + 1, memory_order_release);
}

static void replace_array(sonde__async_list *self, sonde__list_array *array) {
  sonde__list_array *old = get_array(self);
  atomic_store_explicit(&self->array, array, memory_order_seq_cst); // see free_replaced_arrays
  if (!old) return;
  old->older = self->replaced;
  self->replaced = old;
}

// Copies the live items to a new array whose capacity is about twice `live_count`.
static bool compact_list(sonde__async_list *self) {
  size_t capacity = 2 * self->live_count + 2;
  sonde__list_array *array = malloc(sizeof *array + capacity * sizeof(sonde__refcounted_header *));
  if (!array) return false;
  array->capacity = capacity;
  atomic_init(&array->count, 0);

  const sonde__list_array *old = get_array(self);
  for (size_t i = 0, count = get_item_count(old); i < count; i++) {
    if (sonde__refcounted_is_live(old->items[i])) append_item(array, old->items[i]);
  }
  replace_array(self, array);
  return true;
}

static void free_replaced_arrays(sonde__async_list *self) {
  // A writer stores `array` and then loads `reader_count`; a reader increments `reader_count` and
  // then loads `array`. All four accesses are sequentially consistent, so a reader that is not
  // counted here loads the new array. Also pairs with the release in sonde__list_iterator_close.
  if (!self->replaced || atomic_load_explicit(&self->reader_count, memory_order_seq_cst) > 0)
    return;
  while (self->replaced) {
    sonde__list_array *array = self->replaced;
    self->replaced = array->older;
    for (size_t i = 0, count = get_item_count(array); i < count; i++) {
      sonde__refcounted_release(array->items[i]);
    }
    free(array);
  }
}

bool sonde__list_add(sonde__async_list *self, sonde__refcounted_header *item) {
  const sonde__list_array *array = get_array(self);
  bool has_capacity = array && get_item_count(array) < array->capacity;
  if (!has_capacity && !compact_list(self)) return false;
  atomic_store_explicit(&item->is_live, true, memory_order_relaxed); // published by append_item
  append_item(get_array(self), item);
  self->live_count++;
  free_replaced_arrays(self);
  return true;
}

void sonde__list_remove(sonde__async_list *self, sonde__refcounted_header *item) {
  atomic_store_explicit(&item->is_live, false,
                        memory_order_relaxed); // see sonde__refcounted_is_live
  if (--self->live_count == 0) {
    replace_array(self, nullptr);
  } else if (2 * self->live_count < get_item_count(get_array(self))) {
    (void)compact_list(self); // on allocation failure, a later write removes the dead items
  }
  free_replaced_arrays(self);
}

void sonde__list_destroy(sonde__async_list *self) {
  replace_array(self, nullptr);
  free_replaced_arrays(self);
}

sonde__list_iterator sonde__list_iterator_open(sonde__async_list *list) {
  if (sonde__list_is_empty(list)) return (sonde__list_iterator){};
  // See free_replaced_arrays for why the accesses to `reader_count` and `array` are sequentially
  // consistent.
  atomic_fetch_add_explicit(&list->reader_count, 1, memory_order_seq_cst);
  const sonde__list_array *array = atomic_load_explicit(&list->array, memory_order_seq_cst);
  // The acquire load of `count` pairs with the release store in append_item.
  size_t count = array ? atomic_load_explicit(&array->count, memory_order_acquire) : 0;
  return (sonde__list_iterator){.list = list, .array = array, .count = count};
}

void sonde__list_iterator_close(sonde__list_iterator *self) {
  // Pairs with the load in free_replaced_arrays, so this iterator's reads happen before the free.
  if (self->list) atomic_fetch_sub_explicit(&self->list->reader_count, 1, memory_order_release);
  *self = (sonde__list_iterator){};
}

void *sonde__list_iterator_next(sonde__list_iterator *self) {
  while (self->next_index < self->count) {
    sonde__refcounted_header *item = self->array->items[self->next_index++];
    if (sonde__refcounted_is_live(item)) return item;
  }
  return nullptr;
}
