#include "tests/support/fixture.h"

TOY_TEST(counters, reports_exact_counts_including_unexecuted_sites) {
  sonde_binding *counter = attach_counter(STATEMENT_FILTER);
  warm_up_program(load_program("r(l(s1(e1)) t1 s2)"));
  load_program("r(s3)");
  assert_string_equal(format_counts(counter), "l=6 s1=18 t1=6 s2=0 s3=0");
}

TOY_TEST(counters, each_binding_counts_from_its_attach_or_reset) {
  sonde_program *program = load_program("r(s1)");
  sonde_binding *first = attach_counter(STATEMENT_FILTER);
  warm_up_program(program);
  sonde_binding *second = attach_counter(nullptr);
  warm_up_program(program);
  assert_string_equal(format_counts(first), "s1=12");
  assert_ok(sonde_counts_reset(first));
  assert_ok(run_program(program));
  assert_string_equal(format_counts(first), "s1=1");
  sonde_binding_dispose(first);
  warm_up_program(program);
  assert_string_equal(format_counts(second), "r=13 s1=13");
}

TOY_TEST(counters, counts_are_unaffected_by_listener_attach_and_dispose) {
  sonde_program *program = load_program("r(s1)");
  sonde_binding *counter = attach_counter(STATEMENT_FILTER);
  warm_up_program(program);
  sonde_binding *listener = attach_listener(nullptr, make_recording_listener(""));
  warm_up_program(program);
  sonde_binding_dispose(listener);
  warm_up_program(program);
  assert_string_equal(format_counts(counter), "s1=18");
}

static void log_final_counts(void *counter, const sonde_event *event) {
  log_section("", event);
  if (sonde_counts_read(counter, log_count, nullptr) != SONDE_OK) log_event("unreadable");
}

TOY_TEST(counters, final_counts_are_readable_during_unload) {
  sonde_binding *counter;
  sonde_counter counting = {.on_unload = log_count};
  assert_ok(sonde_attach_counter(embedder, STATEMENT_FILTER, &counting, &counter, nullptr));
  sonde_section_listener sections = {.on_unload = log_final_counts, .data = counter};
  assert_ok(sonde_attach_section_listener(embedder, STATEMENT_FILTER, &sections, nullptr, nullptr));
  warm_up_program(load_program("r(s1)"));
  toy_unload_root(toy_get_latest_root());
  assert_event_log("~s1 s1=6 s1=6");

  assert_ok(run_program(load_program("r(s2)"))); // reuses the released counter
  assert_string_equal(format_counts(counter), "s2=1");
}

LUA_TEST(counters, collected_function_reports_counts_on_unload) {
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT, .exclude = SONDE_STRINGS("test")};
  sonde_counter counting = {.on_unload = log_count};
  assert_ok(sonde_attach_counter(embedder, &filter, &counting, nullptr, nullptr));
  assert_ok(run_program(load_program("local function use() local f = load('return 1') f() f() end\n"
                                     "use() collectgarbage() collectgarbage()")));
  assert_event_log("[return 1]=2");
}

static void add_count(void *total, const sonde_site *, uint64_t count) {
  *(uint64_t *)total += count;
}

TINY_TEST(counters, counts_take_loses_no_counts_while_other_threads_run) {
  sonde_binding *counter = attach_counter(MAKE_TAG_FILTER(SONDE_TAG_WRITE_VARIABLE));
  sonde_program *program = load_program("let i = 0; while i < 100000 { i = i + 1; }");
  pthread_t threads[] = {run_program_in_thread(program), run_program_in_thread(program),
                         run_program_in_thread(program)};
  uint64_t total = 0;
  for (int i = 0; i < 3; i++) {
    for (int j = 0; j < 200; j++) assert_ok(sonde_counts_take(counter, add_count, &total));
    assert_ok(thread_join(threads[i]));
  }
  assert_ok(sonde_counts_take(counter, add_count, &total));
  cr_assert_eq(total, 3 * 100001);
}

TOY_TEST(counters, reset_rejects_non_counter_binding) {
  cr_assert_eq(sonde_counts_reset(attach_listener(nullptr, make_recording_listener(""))),
               SONDE_BAD_ARGUMENT);
}
