// Tests the lifecycle events of contexts and threads, including a thread entering and leaving a
// context.
#include "tests/support/fixture.h"

static const char *const phases[] = {
    "created",     "creating",        "made",      "not made", "initializing",
    "initialized", "not initialized", "finalized", "disposed", "closed"};
static const char *const thread_phases[] = {"thread", "(", ")", "~thread"};

static const char *failing_phase = "";

static void log_phase(const sonde_event *event, const char *phase) {
  log_event("%s", phase);
  if (strcmp(phase, failing_phase) == 0) sonde_event_fail(event, "at %s", phase);
}

static void log_context_phase(void *, const sonde_event *event, sonde_context *context,
                              sonde_context_phase phase) {
  cr_assert_eq(sonde_context_language(context)->id, toy_language.id);
  log_phase(event, phases[phase]);
}

static void log_thread_phase(void *, const sonde_event *event, sonde_context *, sonde_thread *,
                             sonde_thread_phase phase) {
  log_phase(event, thread_phases[phase]);
}

static void attach_context_listener(bool include_existing) {
  sonde_context_listener listener = {log_context_phase, log_thread_phase,
                                     .include_existing = include_existing};
  assert_ok(sonde_attach_context_listener(embedder, nullptr, &listener, nullptr, nullptr));
}

static bool should_fail_initialize;

static sonde_value initialize_context(sonde_frame *base) {
  return should_fail_initialize ? toy_raise_error(base, nullptr, "no") : sonde_null();
}

static void open_fixture(void) {
  static sonde_language language;
  language = toy_language;
  language.initialize = initialize_context;
  fixture_open(&language, nullptr);
}

TestSuite(lifecycle, .init = open_fixture, .fini = fixture_close);

Test(lifecycle, reports_each_context_phase_in_order) {
  attach_context_listener(false);
  sonde_context *context;
  assert_ok(sonde_context_new(fixture.engine, "toy", &context, nullptr));
  assert_event_log("created creating thread ( ) made initializing ( ) initialized");
  sonde_context_delete(context);
  assert_event_log("finalized disposed ~thread closed");
}

Test(lifecycle, reports_failed_phase_and_still_closes_context) {
  attach_context_listener(false);
  should_fail_initialize = true;
  sonde_context *context;
  cr_assert_eq(sonde_context_new(fixture.engine, "toy", &context, nullptr), SONDE_GUEST_ERROR);
  assert_event_log(
      "created creating thread ( ) made initializing ( ) not initialized disposed ~thread "
      "closed");
}

Test(lifecycle, replays_existing_contexts_on_request) {
  attach_context_listener(true);
  assert_event_log("created creating made initializing initialized thread");
}

Test(lifecycle, propagates_listener_failures) {
  attach_context_listener(false);
  failing_phase = "creating";
  sonde_context *context;
  cr_assert_eq(sonde_context_new(fixture.engine, "toy", &context, &fixture.error), SONDE_BAD_STATE);
  assert_string_equal(get_run_error(), "embedder failed on context: at creating");
  assert_event_log("created creating not made closed");

  sonde_program *program = load_program("r(s1)");
  attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  take_event_log();
  failing_phase = "(";
  cr_assert_eq(run_program(program), SONDE_BAD_STATE);
  assert_event_log("( )");
  failing_phase = ")";
  assert_ok(run_program(program));
  assert_string_equal(read_error_output(), "sonde: embedder failed on thread: at )\n");
}

static sonde_value attach_listener_from_guest(sonde_node *, sonde_frame *) {
  attach_context_listener(false);
  return sonde_null();
}

Test(lifecycle, listener_attached_during_run_receives_leave_event_first) {
  toy.hook = attach_listener_from_guest;
  sonde_program *program = load_program("r");
  assert_ok(run_program(load_program("h")));
  assert_ok(run_program(program));
  assert_ok(run_program(program));
  assert_event_log(") ( ) ( )");
}

static sonde_value block_thread_at_barrier(sonde_node *, sonde_frame *) {
  barrier_block_thread();
  return sonde_null();
}

Test(lifecycle, second_thread_gets_separate_thread_state) {
  toy.hook = block_thread_at_barrier;
  sonde_program *program = load_program("r");
  pthread_t first = run_program_in_thread(load_program("h"));
  barrier_wait_for_thread();
  attach_context_listener(false);
  assert_ok(run_program(program));
  barrier_release_thread();
  assert_ok(thread_join(first));
  assert_event_log("thread ( ) )");
  fixture_close();
  assert_event_log("finalized disposed ~thread ~thread closed");
}
