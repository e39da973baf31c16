#include "runtime/c_stacks.h"
#include "tests/support/allocator.h"
#include "tests/support/support.h"

Test(c_stacks, acquire_fails_if_guard_page_cannot_be_set) {
  sonde__c_stacks pool = {.has_guard_mappings = true};
  allocator_set_mprotect_failure(true);
  cr_assert_null(sonde__c_stack_acquire(&pool, SONDE__LARGE_STACK));
  allocator_set_mprotect_failure(false);
  void *stack = sonde__c_stack_acquire(&pool, SONDE__LARGE_STACK);
  cr_assert_not_null(stack);
  cr_assert_eq(pool.large_count, 1);
  sonde__c_stack_release(&pool, stack, SONDE__LARGE_STACK);
  sonde__c_stacks_destroy(&pool);
}
