// Tests of listeners whose callbacks are inlined into compiled guest code.
#include "tests/support/fixture.h"
#include "tests/support/inlined/listeners.h"

extern const sonde_module listeners_module;

constexpr size_t LENGTH = sizeof "return n + 1" - 1;

static const char program[] = "local function next(n)\n"
                              "  return n + 1\n"
                              "end\n"
                              "local sum = 0\n"
                              "for i = 1, 100 do sum = sum + next(i) end";

static sonde_binding *attach_counting_listener(event_totals *counts) {
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT, .first_lines = SONDE_RANGES({2, 3})};
  return attach_listener(&filter, (sonde_listener){accumulate_enter_event, accumulate_exit_event,
                                                   .data = counts, .module = &listeners_module});
}

LUA_TEST(inlining, listener_with_bitcode_is_compiled_and_receives_same_events) {
  event_totals counts = {};
  sonde_binding *binding = attach_counting_listener(&counts);
  sonde_program *loaded = load_program(program);
  warm_up_program(loaded);
  counts = (event_totals){};
  assert_ok(run_program(loaded));
  cr_assert(counts.enter_count == 100 && counts.length_sum == UINT64_C(100) * LENGTH);
  cr_assert(counts.first_slot_sum == 5050 && counts.result_sum == 5150);
  bool is_compiled =
      listeners_module.size > 0 && strcmp(fixture_compiler_option, "--compiler=off") != 0;
  cr_assert_eq(counts.compiled_enter_count, is_compiled ? 100 : 0);

  sonde_binding_dispose(binding);
  assert_ok(run_program(loaded));
  cr_assert_eq(counts.enter_count, 100);
}

LUA_TEST(inlining, inlined_listener_forces_result_without_duplicate_events) {
  event_totals counts = {};
  sonde_binding *binding = attach_counting_listener(&counts);
  sonde_program *loaded = load_program(program);
  warm_up_program(loaded);
  counts = (event_totals){.forced_enter_number = 50};
  cr_assert_eq(run_program(loaded), SONDE_GUEST_ERROR); // `next` returned no value
  cr_assert(counts.enter_count == 50 && counts.first_slot_sum == 1275);
  sonde_binding_dispose(binding);
}
