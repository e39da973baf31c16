// Tests the growable array in <sonde/array.h>.
#include "tests/support/allocator.h"
#include "tests/support/support.h"
#include <sonde/array.h>

typedef SONDE_ARRAY(size_t) size_array;

Test(array, keeps_items_in_order_with_logarithmically_many_allocations) {
  size_array array = {};
  size_t initial_call_count = allocator_get_call_count();
  bool succeeded = true;
  for (size_t i = 0; i < 4096; i++) succeeded &= sonde_array_push(&array, 3 * i);
  cr_assert_eq(allocator_get_call_count() - initial_call_count, 11);
  cr_assert(succeeded);
  for (size_t i = 4096; i-- > 0;) {
    size_t item = sonde_array_pop(&array);
    cr_assert_eq(item, 3 * i);
  }
  cr_assert_eq(array.count, 0);
  sonde_array_free(&array);
  cr_assert(!array.items && array.capacity == 0);
}

Test(array, extends_with_zeros_and_never_shrinks) {
  size_array array = {};
  cr_assert(sonde_array_push(&array, 7) && sonde_array_push(&array, 8));
  array.count = 1;
  cr_assert(sonde_array_extend_to(&array, 100) && sonde_array_extend_to(&array, 5));
  cr_assert_eq(array.count, 100);
  for (size_t i = 0; i < array.count; i++) cr_assert_eq(array.items[i], i == 0 ? 7 : 0);
  sonde_array_free(&array);
}

Test(array, stays_unchanged_on_allocation_failure_or_overflow) {
  size_array array = {};
  cr_assert(sonde_array_extend_to(&array, 8));
  size_array original = array;
  allocator_inject_failure(0);
  bool is_pushed = sonde_array_push(&array, 1);
  cr_assert(allocator_cancel_failure() && !is_pushed);
  cr_assert(!sonde_array_reserve(&array, SIZE_MAX));
  cr_assert(array.items == original.items && array.count == 8 && array.capacity == 8);
  sonde_array_free(&array);
}
