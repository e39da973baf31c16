#include <sonde/array.h>
#include <stdckdint.h>
#include <string.h>

constexpr size_t MIN_CAPACITY = 4;

// Returns the `items` pointer stored at `items_field`. The pointer's declared type is not `char *`,
// so memcpy is used to avoid a strict aliasing violation.
static char *load_items(const void *items_field) {
  char *items;
  memcpy(&items, items_field, sizeof items);
  return items;
}

bool sonde__array_grow(void *items_field, size_t item_size, size_t count, size_t *capacity,
                       size_t extra_count) {
  size_t new_capacity;
  if (ckd_add(&new_capacity, count, extra_count)) return false;
  // No allocation exceeds PTRDIFF_MAX bytes, so doubling an existing capacity cannot overflow.
  if (new_capacity < 2 * *capacity) new_capacity = 2 * *capacity;
  if (new_capacity < MIN_CAPACITY) new_capacity = MIN_CAPACITY;

  char *items = reallocarray(load_items(items_field), new_capacity, item_size);
  if (!items) return false;
  memcpy(items_field, &items, sizeof items);
  *capacity = new_capacity;
  return true;
}

bool sonde__array_extend_to(void *items_field, size_t item_size, size_t *count, size_t *capacity,
                            size_t minimum_count) {
  if (minimum_count <= *count) return true;
  size_t extra_count = minimum_count - *count;
  if (!sonde__array_reserve(items_field, item_size, *count, capacity, extra_count)) return false;
  memset(load_items(items_field) + *count * item_size, 0, extra_count * item_size);
  *count = minimum_count;
  return true;
}
