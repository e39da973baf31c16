// Tests of call listeners and fiber listeners.
#include "tests/support/fixture.h"

static bool store_frame_name(void *name, const sonde_stack_entry *entry) {
  const sonde_frame *frame = entry->frame;
  if (frame == *(const void **)name) *(const char **)name = entry->name ? entry->name : "?";
  return false;
}

// Returns the function name of `event->frame`, "?" if the function is anonymous, or nullptr if the
// stack walk omits the frame, as it does for Lua's launcher.
static const char *get_callee_name(const sonde_event *event) {
  const void *name = event->frame;
  sonde_stack_walk(event->frame, store_frame_name, (void *)&name);
  return name == event->frame ? nullptr : name;
}

static void log_call(void *name, const sonde_event *event) {
  if (!get_callee_name(event)) return;
  log_event("%s%s%s", (const char *)name, event->frame->is_tail_call ? ">>" : ">",
            get_callee_name(event));
}

static void log_return(void *name, const sonde_event *event, sonde_value result) {
  if (get_callee_name(event))
    log_event("%s<%s%s", (const char *)name, get_callee_name(event), get_completion_suffix(result));
}

static sonde_binding *attach_call_listener(sonde_call_listener listener) {
  sonde_binding *binding;
  assert_ok(sonde_attach_call_listener(embedder, nullptr, &listener, &binding, nullptr));
  return binding;
}

static sonde_call_listener make_call_logger(const char *name) {
  return (sonde_call_listener){.on_call = log_call, .on_return = log_return, .data = (void *)name};
}

TINY_TEST(calls, every_frame_reports_call_and_return) {
  sonde_program *program = load_program("function f(n) { return 1 / n; } f(1); f(0);");
  warm_up_program(program);
  sonde_binding *first = attach_call_listener(make_call_logger("A"));
  assert_run_events(program, "A>(main) A>f A<f A>f A<f!error A<(main)!error");
  attach_call_listener(make_call_logger("B"));
  assert_run_events(load_program("print 1;"), "A>(main) B>(main) B<(main) A<(main)");
  sonde_binding_dispose(first);
  assert_run_events(load_program("exit 1;"), "B>(main) B<(main)!kill");
}

TOY_TEST(calls, listener_inserts_no_wrapper_and_stops_on_dispose) {
  sonde_binding *binding = attach_call_listener(make_call_logger(""));
  sonde_program *program = load_program("r(s1)");
  assert_run_events(program, ">r <r");
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "");
  sonde_binding_dispose(binding);
  assert_run_events(program, "");
}

LUA_TEST(calls, reports_native_calls_and_tail_calls) {
  sonde_program *program = load_program("local function g() return 1 end\n"
                                        "local function f() return g() end\n"
                                        "local floor = math.floor\n"
                                        "f() floor(1.5)");
  warm_up_program(program);
  attach_call_listener(make_call_logger(""));
  assert_run_events(program, ">(main) >f <f!tail >>g <g >math.floor <math.floor <(main)");
}

static sonde_binding *late_binding;

static sonde_value attach_listener_after_warmup(sonde_node *, sonde_frame *) {
  if (!is_warming_up) late_binding = attach_call_listener(make_call_logger(""));
  return sonde_null();
}

TOY_TEST(calls, frames_entered_before_attach_report_returns) {
  toy.hook = attach_listener_after_warmup;
  load_program("r2(h1)");
  toy.callees[2] = toy_get_latest_root();
  load_program("r3");
  toy.callees[3] = toy_get_latest_root();
  sonde_program *program = load_program("r1(c2 c3)");
  warm_up_program(program);
  assert_ok(run_program(program));
  assert_event_log("<r2 >r3 <r3 <r1");
}

static void raise_error_on_call(void *name, const sonde_event *event) {
  if (strcmp(get_callee_name(event), name) == 0) sonde_event_raise(event, "refused");
}

TINY_TEST(calls, error_from_call_event_skips_function_body) {
  attach_call_listener((sonde_call_listener){.on_call = raise_error_on_call, .data = "f"});
  attach_call_listener(make_call_logger(""));
  assert_run_events(load_program("function f() { print 1; } f();"),
                    ">(main) >f <f!error <(main)!error");
  assert_string_equal(read_stream(fixture.out), "");
}

static sonde_decision decision;

static sonde_decision resolve_unwind_in_target_function(void *, const sonde_event *event, void *,
                                                        sonde_value *result) {
  *result = sonde_integer(9);
  return strcmp(get_callee_name(event), "f") == 0 ? decision : SONDE_KEEP_UNWINDING;
}

static void start_unwind_once(void *, const sonde_event *event) {
  if (!is_at_site(event, "[print 2]") || late_binding) return;
  late_binding =
      attach_call_listener((sonde_call_listener){.on_unwind = resolve_unwind_in_target_function});
  assert_ok(sonde_event_unwind(event, late_binding, nullptr));
}

TINY_TEST(calls, frame_entered_before_attach_supports_restart_and_forced_return) {
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = start_unwind_once});
  sonde_program *program = load_program("function g() { print 2; }\n"
                                        "function f(n) { print n; n = n + 4; g(); return 3; }\n"
                                        "print f(1);");
  const char *expected[] = {[SONDE_REENTER] = "1\n5\n2\n3\n", [SONDE_FORCE_RESULT] = "1\n9\n"};
  for (decision = SONDE_REENTER; decision <= SONDE_FORCE_RESULT; decision++) {
    warm_up_program(program);
    size_t output_offset = strlen(read_stream(fixture.out));
    assert_ok(run_program(program));
    assert_string_equal(read_stream(fixture.out) + output_offset, expected[decision]);
    sonde_binding_dispose(late_binding);
    late_binding = nullptr;
  }
}

static void set_first_parameter(sonde_frame *frame) {
  sonde_store(sonde_slot_at(frame, 0), sonde_integer(7));
}

Test(calls, language_rewinds_frame_before_restart) {
  sonde_language rewinding = sonde_tiny;
  rewinding.rewind = set_first_parameter;
  fixture_open(&rewinding, nullptr);
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = start_unwind_once});
  decision = SONDE_REENTER;
  assert_ok(
      run_program(load_program("function g() { print 2; } function f(n) { print n; g(); } f(1);")));
  assert_string_equal(read_stream(fixture.out), "1\n7\n2\n");
  fixture_close();
}

static void run_program_on_return(void *program, const sonde_event *, sonde_value) {
  assert_ok(sonde_program_run(program, nullptr, nullptr, nullptr));
}

LUA_TEST(calls, guest_code_in_listener_preserves_results_and_tail_calls) {
  sonde_program *nested_program = load_program("local function f() return 7, 8, 9 end\n"
                                               "local function g() return f() end g()");
  attach_call_listener(
      (sonde_call_listener){.on_return = run_program_on_return, .data = nested_program});
  assert_run_events(load_program("local function f(...) return ... end\n"
                                 "local function g() return f(1, 2, 3) end\n"
                                 "io.write(g())"),
                    "");
  assert_string_equal(read_stream(fixture.out), repeat_string("123", WARMUP_RUN_COUNT));
}

// Fiber events

static const sonde_fiber *known_fibers[8];

// Returns the index of `fiber` in `known_fibers`, and appends `fiber` if it is absent.
static int get_fiber_index(const sonde_fiber *fiber) {
  int i = 0;
  while (known_fibers[i] && known_fibers[i] != fiber) i++;
  known_fibers[i] = fiber;
  return i;
}

static void log_fiber_change(void *, const sonde_event *, const sonde_fiber *fiber,
                             sonde_fiber_change change) {
  static const char *const names[] = {"resume", "yield", "finish", "discard"};
  log_event("%s%d", names[change], get_fiber_index(fiber));
}

static void log_enter_with_fiber(void *, const sonde_event *event) {
  log_event("%d+%s", get_fiber_index(sonde_event_fiber(event)), get_site_name(event->site));
}

static void log_exit_with_fiber(void *, const sonde_event *event, sonde_value) {
  log_event("%d-%s", get_fiber_index(sonde_event_fiber(event)), get_site_name(event->site));
}

static void assert_fiber_events(bool logs_exits, const char *text, const char *expected) {
  sonde_fiber_listener fibers = {.on_change = log_fiber_change};
  assert_ok(sonde_attach_fiber_listener(embedder, nullptr, &fibers, nullptr, nullptr));
  attach_listener(&(sonde_filter){.tags = SONDE_TAG_STATEMENT, .first_lines = SONDE_RANGES({2, 4})},
                  (sonde_listener){.on_enter = log_enter_with_fiber,
                                   .on_exit = logs_exits ? log_exit_with_fiber : nullptr});
  sonde_program *program = load_program(text);
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) {
    memset((void *)known_fibers, 0, sizeof known_fibers);
    assert_ok(run_program(program));
    assert_event_log(expected);
  }
}

LUA_TEST(fiber_events, enter_and_exit_pair_per_fiber_across_yield) {
  assert_fiber_events(true,
                      "local yield = coroutine.yield; local co = coroutine.wrap(function()\n"
                      "yield() end)\n"
                      "co() co()",
                      "0+[co()] resume1 1+[yield()] yield1 0-[co()] "
                      "0+[co()] resume1 1-[yield()] finish1 0-[co()]");
}

// Asserts that a suspended coroutine that is garbage-collected logs `expected`, and that deleting
// the context of a reachable suspended coroutine logs `expected_at_close`.
static void assert_abandoned_fiber_events(bool logs_exits, const char *expected,
                                          const char *expected_at_close) {
  assert_fiber_events(
      logs_exits,
      "local yield = coroutine.yield; local function start() coroutine.wrap(function()\n"
      "yield() end)() end\n\n"
      "start() collectgarbage() collectgarbage()",
      expected);
  assert_ok(run_program(
      load_program("suspended = coroutine.wrap(function() coroutine.yield() end) suspended()")));
  take_event_log();
  fixture_close();
  const char *log = take_event_log();
  assert_contains(log, expected_at_close);
}

LUA_TEST(fiber_events, abandoned_fiber_is_discarded_without_exit_listener) {
  assert_abandoned_fiber_events(false, "resume0 0+[yield()] yield0 discard0", "discard");
}

LUA_TEST(fiber_events, abandoned_fiber_is_unwound_for_exit_listener) {
  assert_abandoned_fiber_events(true, "resume0 0+[yield()] yield0 resume0 0-[yield()] finish0",
                                "finish");
}
