// Tests of listener failures and of errors that listeners raise.
#include "tests/support/fixture.h"

static void report_failure_on_enter(void *name, const sonde_event *event) {
  log_enter(name, event);
  sonde_event_fail(event, "reason %d", 7);
}

static void raise_error_on_enter(void *name, const sonde_event *event) {
  log_enter(name, event);
  if (is_at_site(event, "s1")) sonde_event_raise(event, "from %s", (const char *)name);
}

static void raise_error_on_exit(void *name, const sonde_event *event, sonde_value result) {
  log_exit(name, event, result);
  sonde_event_raise(event, "from %s", (const char *)name);
}

TOY_TEST(failures, failure_is_reported_once_and_execution_continues) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = report_failure_on_enter, .data = "A"});
  attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
  sonde_program *program = load_program("r(s1)");
  assert_run_events(program, "A+s1 B+s1 B-s1");
  assert_ok(run_program(program));
  assert_string_equal(read_error_output(), "sonde: embedder failed on enter: reason 7\n");
}

FIXTURE_TEST(failures, strict_option_converts_failure_to_guest_error, &toy_language,
             SONDE_STRINGS("--instrument.strict")) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = report_failure_on_enter, .data = "A"});
  attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
  assert_run_events(load_program("r(s1 s2)"), "A+s1 B+s1 B-s1!error");
  assert_string_equal(get_run_error(), "embedder failed on enter: reason 7");
  assert_string_equal(read_error_output(), "");
}

TOY_TEST(failures, error_on_enter_skips_node_and_sends_exit_to_all_listeners) {
  sonde_listener raising_listener = {
      .on_enter = raise_error_on_enter, .on_exit = log_exit, .data = "A"};
  attach_listener(STATEMENT_FILTER, raising_listener);
  attach_listener(nullptr, make_recording_listener("B"));
  sonde_program *program = load_program("r(s1(e1) s2)");
  warm_up_program(program);
  assert_run_events(program, "B+r A+s1 B+s1 B-s1!error A-s1!error B-r!error");
  assert_string_equal(get_run_error(), "from A");
}

TOY_TEST(failures, multiple_errors_are_appended_to_first_message) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = raise_error_on_enter, .data = "A"});
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = raise_error_on_enter, .data = "B"});
  assert_run_events(load_program("r(s1)"), "A+s1 B+s1");
  assert_string_equal(get_run_error(), "from A; and also: from B");
}

TOY_TEST(failures, error_on_exit_replaces_guest_error) {
  attach_listener(STATEMENT_FILTER, make_recording_listener("A"));
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_exit = raise_error_on_exit, .data = "B"});
  assert_run_events(load_program("r(t1)"), "A+t1 B-t1!error A-t1!error");
  assert_string_equal(get_run_error(), "from B");
  assert_run_events(load_program("r(s1 s2)"), "A+s1 B-s1 A-s1");
  assert_string_equal(get_run_error(), "from B");
}

LUA_TEST(failures, guest_catches_error_raised_by_listener) {
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT, .first_lines = SONDE_RANGES({2, 3})};
  attach_listener(&filter, (sonde_listener){.on_exit = raise_error_on_exit, .data = "A"});
  assert_run_events(load_program("local ok, error = xpcall(function()\n"
                                 "  local x = 1\n"
                                 "end, string.upper) io.write(error, ' ')"),
                    "A-[local x = 1]");
  assert_string_equal(read_stream(fixture.out), repeat_string("FROM A ", WARMUP_RUN_COUNT));
}

TINY_TEST(failures, error_on_exit_does_not_replace_kill) {
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_exit = raise_error_on_exit, .data = "A"});
  sonde_program *program = load_program("exit 3;");
  warm_up_program(program);
  cr_assert_eq(run_program(program), SONDE_EXITED);
}

static void terminate_run_at_site(void *text, const sonde_event *event) {
  if (is_at_site(event, text)) sonde_event_stop(event, "stopped after %d", 1);
}

LUA_TEST(failures, termination_from_listener_bypasses_guest_handlers) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = terminate_run_at_site, .data = "[io.write('b')]"});
  sonde_program *program =
      load_program("pcall(function()\n"
                   "  local _ <close> = setmetatable({}, {__close = function()\n"
                   "    io.write('closed') end})\n"
                   "  io.write('a')\n"
                   "  io.write('b')\n"
                   "end) io.write('c')");
  warm_up_program(program);
  size_t output_offset = strlen(read_stream(fixture.out));
  cr_assert_eq(run_program(program), SONDE_STOPPED);
  assert_string_equal(
      get_run_error(),
      "stopped after 1\n  in a function (test:5)\n  in pcall\n  in (main) (test:1)");
  assert_string_equal(read_stream(fixture.out) + output_offset, "a");
  assert_ok(run_program(load_program("io.write('d')")));
}

static void raise_error_on_branch(void *, const sonde_event *event, bool) {
  sonde_event_raise(event, "late");
}

TOY_TEST(failures, error_from_branch_event_is_raised_at_next_poll) {
  attach_listener(nullptr, (sonde_listener){.on_branch = raise_error_on_branch});
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_exit = log_exit, .data = ""});
  load_program("r(s2)");
  toy.callees[1] = toy_get_latest_root();
  sonde_program *program = load_program("r(b1 s1 c1 s3)");
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) {
    cr_assert_eq(run_program(program), SONDE_GUEST_ERROR);
    assert_string_equal(get_run_error(), "late");
    assert_contains(take_event_log(), "-b1 -s1");
  }
  cr_assert_eq(run_program(load_program("r(b1)")), SONDE_GUEST_ERROR,
               "the error must be raised even if the program never polls");
}
