// Tests of attaching and disposing bindings during guest execution, from listener callbacks and
// from other threads.
#include "tests/support/fixture.h"
#include <stdatomic.h>

static sonde_binding *target;

static void attach_listener_at_site(void *name, const sonde_event *event) {
  if (is_at_site(event, name) && !target)
    target = attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
}

static void dispose_binding_at_site(void *name, const sonde_event *event) {
  if (!is_at_site(event, name)) return;
  sonde_binding_dispose(target);
  target = nullptr;
}

static sonde_listener make_release_logging_listener(const char *name) {
  sonde_listener listener = make_recording_listener(name);
  listener.on_release = log_release;
  return listener;
}

static void assert_warm_run(const char *text, const char *expected) {
  sonde_program *program = load_program(text);
  warm_up_program(program);
  assert_ok(run_program(program));
  assert_event_log(expected);
}

TOY_TEST(attaching, new_binding_skips_current_event_and_pending_exits) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = attach_listener_at_site, .data = "s2"});
  attach_listener(STATEMENT_FILTER, make_recording_listener("A"));
  assert_warm_run("r(s1(s2) s3)", "A+s1 A+s2 A-s2 A-s1 A+s3 B+s3 B-s3 A-s3");
}

static void attach_listener_in_second_call(void *, const sonde_event *event) {
  if (is_at_site(event, "[if n]") && event->frame->slots[0].bits == 1) {
    attach_listener(MAKE_TAG_FILTER(SONDE_TAG_BRANCH), make_recording_listener("B"));
  }
}

TINY_TEST(attaching, recursive_site_pairs_events_per_activation) {
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_BRANCH),
                  (sonde_listener){.on_enter = attach_listener_in_second_call,
                                   .on_exit = log_exit,
                                   .data = "A"});
  assert_warm_run("function f(n) { if n { f(n - 1); } } f(2);",
                  "B+[if n] B-[if n] A-[if n] A-[if n] A-[if n]");
}

TOY_TEST(attaching, attach_in_running_loop_applies_from_next_statement) {
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_EXPRESSION),
                  (sonde_listener){.on_enter = attach_listener_at_site, .data = "e1"});
  assert_warm_run("r(l(s1 e1 s2))", "B+s2 B-s2 B+s1 B-s1 B+s2 B-s2 B+s1 B-s1 B+s2 B-s2");
}

TOY_TEST(attaching, disposed_binding_skips_pending_exits) {
  target = attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = dispose_binding_at_site, .data = "s2"});
  assert_warm_run("r(s1(s2) s3)", "B+s1 B+s2");
}

TOY_TEST(attaching, binding_disposed_by_earlier_listener_skips_current_event) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = dispose_binding_at_site, .data = "s2"});
  target = attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
  assert_warm_run("r(s1 s2 s3)", "B+s1 B-s1");
}

static void detach_own_binding(void *name, const sonde_event *event) {
  log_enter(name, event);
  if (is_warming_up) return;
  sonde_event_detach(event);
  sonde_event_detach(event);
  log_event("still running");
}

TOY_TEST(attaching, self_detached_binding_is_released_after_callback_returns) {
  sonde_listener listener = make_release_logging_listener("A");
  listener.on_enter = detach_own_binding;
  sonde_binding *binding = attach_listener(STATEMENT_FILTER, listener);
  assert_warm_run("r(s1 s2)", "A+s1 still running A.released");

  // Attaching listener B rebuilds the event chains, which must not include the detached listener A.
  attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
  assert_run_events(load_program("r(s1)"), "B+s1 B-s1");
  sonde_binding_dispose(binding);
  assert_event_log("");
}

TOY_TEST(attaching, binding_is_released_once_on_engine_delete) {
  assert_ok(sonde_attach_listener(embedder, nullptr,
                                  &(sonde_listener){.on_release = log_release, .data = "A"},
                                  nullptr, nullptr));
  warm_up_program(load_program("r(s1)"));
  fixture_close();
  assert_event_log("A.released");
}

static void block_thread_at_site(void *name, const sonde_event *event) {
  if (!is_at_site(event, name)) return;
  barrier_block_thread();
  log_event("returning");
}

TOY_TEST(attaching, release_but_not_dispose_waits_for_callback_on_other_thread) {
  target = attach_listener(
      STATEMENT_FILTER,
      (sonde_listener){.on_enter = block_thread_at_site, .on_release = log_release, .data = "s1"});
  sonde_program *program = load_program("r(l(s1))");
  warm_up_program(program);
  pthread_t thread = run_program_in_thread(program);
  barrier_wait_for_thread();
  sonde_binding_dispose(target);
  log_event("disposed");
  barrier_release_thread();
  assert_ok(thread_join(thread));
  assert_event_log("disposed returning s1.released");
}

static atomic_bool has_entered;

static void block_thread_on_first_enter(void *, const sonde_event *) {
  if (!atomic_exchange(&has_entered, true)) barrier_block_thread();
}

static void clear_loop_condition(void *, const sonde_event *event) {
  sonde_store(&event->frame->slots[0], sonde_integer(0));
}

TINY_TEST(attaching, attach_instruments_loop_running_on_other_thread) {
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_CALL),
                  (sonde_listener){.on_enter = block_thread_on_first_enter});
  pthread_t thread =
      run_program_in_thread(load_program("function hot() {}\n"
                                         "let spins = 1; let n = 0;\n"
                                         "while spins { n = n + 1; if n % 1000 == 0 { hot(); } }\n"
                                         "print 7;"));
  barrier_wait_for_thread();
  barrier_release_thread();
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = clear_loop_condition});
  assert_ok(thread_join(thread));
  assert_string_equal(read_stream(fixture.out), "7\n");
}

static pthread_barrier_t start_barrier;
static atomic_int enter_count;

static void count_enter(void *, const sonde_event *) {
  enter_count++;
}

static void *run_program_after_barrier(void *program) {
  pthread_barrier_wait(&start_barrier);
  return (void *)(uintptr_t)sonde_program_run(program, nullptr, nullptr, nullptr);
}

TOY_TEST(attaching, attach_concurrent_with_first_run_wraps_each_site_once) {
  pthread_barrier_init(&start_barrier, nullptr, 3);
  for (int iteration = 0; iteration < 100; iteration++) {
    sonde_program *program = load_program("r(s1(s2) s3)");
    pthread_t threads[] = {thread_start(run_program_after_barrier, program),
                           thread_start(run_program_after_barrier, program)};
    pthread_barrier_wait(&start_barrier);
    target = attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = count_enter});
    assert_ok(thread_join(threads[0]));
    assert_ok(thread_join(threads[1]));

    assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "s1 s2 s3");
    enter_count = 0;
    assert_ok(run_program(program));
    cr_assert_eq(enter_count, 3);
    sonde_binding_dispose(target);
    toy_unload_root(toy_get_latest_root());
  }
}
