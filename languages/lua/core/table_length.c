#include "core/table_length.h"

static bool has_integer_key(const sl_table *self, uint64_t key) {
  return !sl_is_nil(sl_table_get_integer(self, (int64_t)key));
}

// Finds a border by binary search. `present` is 0 or a key with a non-nil value, and `absent` is a
// larger key with a nil value.
static int64_t find_border_between(const sl_table *self, uint64_t present, uint64_t absent) {
  while (absent - present > 1) {
    uint64_t middle = present + (absent - present) / 2;
    *(has_integer_key(self, middle) ? &present : &absent) = middle;
  }
  return (int64_t)present;
}

// Finds a border at or after the end of an array part whose last element is not nil.
[[gnu::noinline]] static int64_t find_border_after_array(const sl_table *self) {
  uint64_t present = self->array_size, absent = present + 1;
  while (has_integer_key(self, absent)) {
    if (absent == INT64_MAX) return INT64_MAX;
    present = absent;
    absent = absent > INT64_MAX / 2 ? INT64_MAX : absent * 2;
  }
  return find_border_between(self, present, absent);
}

int64_t sl_table_find_border(const sl_table *self) {
  uint32_t size = self->array_size, last = self->border;
  if (size == 0 || self->array[size - 1].type != SONDE_NULL) {
    return self->shape->is_dictionary ? find_border_after_array(self) : size;
  }
  // Try the indices adjacent to `border` first: usually one element was appended or removed since
  // it was computed.
  if (sl_is_border(self, last + 1)) return last + 1;
  if (last > 0 && sl_is_border(self, last - 1)) return last - 1;
  return find_border_between(self, 0, size);
}
