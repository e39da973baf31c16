// An async list supports lock-free iteration of any duration, concurrently with modification.
//
// The list is an append-only array, so items never move while a reader iterates up to the count
// that it loaded. Removing an item only clears its `is_live` flag, and readers skip it. When the
// array is full or half of its items are removed, the writer copies the live items to a new array,
// so adding and removing are amortized O(1). A list without live items has no array, so the
// emptiness test is one load.
//
// An array holds a reference to each of its items. A replaced array is freed by a later write that
// observes no readers. A stalled reader therefore delays only reclamation, and readers never block.
#ifndef SONDE_INSTRUMENT_ASYNC_LIST_H
#define SONDE_INSTRUMENT_ASYNC_LIST_H

#include <sonde/base.h>
#include <stdatomic.h>

// The first member of a heap block that is freed when `reference_count` reaches 0. The block can be
// added to only one list, and only once.
typedef struct sonde__refcounted_header {
  atomic_uint reference_count;
  atomic_bool is_live; // true from sonde__list_add until sonde__list_remove
} sonde__refcounted_header;

// Allocates `size` zeroed bytes that start with a header whose `reference_count` is 1. Returns
// nullptr on allocation failure.
void *sonde__refcounted_new(size_t size);
void sonde__refcounted_retain(sonde__refcounted_header *self);
void sonde__refcounted_release(sonde__refcounted_header *self);

SONDE_INLINE bool sonde__refcounted_is_live(const sonde__refcounted_header *self) {
  // Relaxed: a caller that needs a stable result holds the writers' lock.
  return atomic_load_explicit(&self->is_live, memory_order_relaxed);
}

// A list with lock-free readers and externally serialized writers. Initialize it with {}.
typedef struct sonde__async_list {
  struct sonde__list_array *_Atomic array;
  atomic_uint reader_count;

  // Only writers access `live_count` and `replaced`.
  size_t live_count;
  struct sonde__list_array *replaced;
} sonde__async_list;

// Writers must be serialized by an external lock. sonde__list_add returns false on allocation
// failure. sonde__list_remove cannot fail, and may release the list's reference immediately.
[[nodiscard]] bool sonde__list_add(sonde__async_list *self, sonde__refcounted_header *item);
void sonde__list_remove(sonde__async_list *self, sonde__refcounted_header *item);
void sonde__list_destroy(sonde__async_list *self);

static inline bool sonde__list_is_empty(const sonde__async_list *self) {
  return !atomic_load_explicit(&self->array, memory_order_relaxed); // relaxed: not dereferenced
}

// Iterates, oldest first, over the items that the list contained when the iterator was opened. Open
// it under the writers' lock to order it with respect to writes.
typedef struct sonde__list_iterator {
  sonde__async_list *list; // nullptr if the list was empty
  const struct sonde__list_array *array;
  size_t next_index, count;
} sonde__list_iterator;

sonde__list_iterator sonde__list_iterator_open(sonde__async_list *list);
void sonde__list_iterator_close(sonde__list_iterator *self);

// Returns the next live item, or nullptr at the end. The item's memory stays valid until the
// iterator is closed.
void *sonde__list_iterator_next(sonde__list_iterator *self);

// Declares `type *item`, and executes the next statement for each result of `iterator_type`_next.
// `iterator_type`_close runs on every exit from the loop, including `break` and `return`.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and declarators
#define SONDE__FOR_EACH(type, item, iterator_type, opened_iterator)                               \
  for (iterator_type item##_iterator [[gnu::cleanup(iterator_type##_close)]] = (opened_iterator), \
                                     *item##_scope = &item##_iterator;                            \
       item##_scope; item##_scope = nullptr)                                                      \
    for (type * item; (item = iterator_type##_next(&item##_iterator));)
// NOLINTEND(bugprone-macro-parentheses)

#endif
