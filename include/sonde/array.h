// A growable array of any element type, on the C library's allocator.
//
//   SONDE_ARRAY(int) numbers = {};
//   if (!sonde_array_push(&numbers, 42)) return SONDE_NO_MEMORY;
//   for (size_t i = 0; i < numbers.count; i++) printf("%d\n", numbers.items[i]);
//   sonde_array_free(&numbers);
//
// The macros evaluate `array` more than once. Growing an array invalidates pointers to its items.
//
// Ownership: the array owns `items`, which comes from realloc, but not what the items point to.
// Threads:   any, one at a time for each array.
// Errors:    a macro that returns bool returns false on allocation failure or size overflow, and
//            leaves the array unchanged.
#ifndef SONDE_ARRAY_H
#define SONDE_ARRAY_H

#include <sonde/base.h>
#include <stdlib.h>

SONDE_BEGIN_C

// The type of a growable array with elements of `type`. Each expansion is a distinct type, so use a
// typedef for function parameters.
#define SONDE_ARRAY(type)   \
  struct {                  \
    type *items;            \
    size_t count, capacity; \
  }

// Ensures capacity for `extra_count` more items. The capacity at least doubles when it grows.
#define sonde_array_reserve(array, extra_count)                                              \
  sonde__array_reserve(&(array)->items, sizeof(__typeof__(*(array)->items)), (array)->count, \
                       &(array)->capacity, extra_count)

// Appends one item, which must not be read from the array itself. It is evaluated only on success.
// NOLINTBEGIN(bugprone-assignment-in-if-condition,bugprone-inc-dec-in-conditions)
#define sonde_array_push(array, ...)                   \
  sonde__check_result(sonde_array_reserve(array, 1) && \
                      ((array)->items[(array)->count] = (__VA_ARGS__), ++(array)->count))
// NOLINTEND(bugprone-assignment-in-if-condition,bugprone-inc-dec-in-conditions)

// Appends zero-filled items until `array` has at least `minimum_count` items.
#define sonde_array_extend_to(array, minimum_count)                                             \
  sonde__array_extend_to(&(array)->items, sizeof(__typeof__(*(array)->items)), &(array)->count, \
                         &(array)->capacity, minimum_count)

// Removes and returns the last item. The array must not be empty.
#define sonde_array_pop(array) ((array)->items[--(array)->count])

// Frees the storage of `array`, and resets it to an empty array that can be reused.
#define sonde_array_free(array)                                   \
  ((void)(free((void *)(array)->items), (array)->items = nullptr, \
          (array)->count = (array)->capacity = 0))

// The functions below implement the array macros. `items_field` is the address of the array's
// `items` field.
[[nodiscard]] bool sonde__array_grow(void *items_field, size_t item_size, size_t count,
                                     size_t *capacity, size_t extra_count);
[[nodiscard]] bool sonde__array_extend_to(void *items_field, size_t item_size, size_t *count,
                                          size_t *capacity, size_t minimum_count);

[[nodiscard]] SONDE_INLINE bool sonde__array_reserve(void *items_field, size_t item_size,
                                                     size_t count, size_t *capacity,
                                                     size_t extra_count) {
  return SONDE_LIKELY(extra_count <= *capacity - count) ||
         sonde__array_grow(items_field, item_size, count, capacity, extra_count);
}

// Returns `succeeded`. The [[nodiscard]] attribute makes the compiler warn if the result of
// sonde_array_push is ignored.
[[nodiscard]] SONDE_INLINE bool sonde__check_result(bool succeeded) {
  return succeeded;
}

SONDE_END_C

#endif
