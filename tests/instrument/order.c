// Tests of event order and of enter/exit pairing.
#include "tests/support/fixture.h"

TOY_TEST(order, sends_enter_oldest_first_and_exit_newest_first) {
  attach_listener(STATEMENT_FILTER, make_recording_listener("A"));
  attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
  assert_run_events(load_program("r(s1 t1)"),
                    "A+s1 B+s1 B-s1 A-s1 A+t1 B+t1 B-t1!error A-t1!error");
}

TOY_TEST(order, child_events_nest_inside_parent_events) {
  attach_listener(nullptr, make_recording_listener(""));
  assert_run_events(load_program("r(s1(e1 e2) s2)"), "+r +s1 +e1 -e1 +e2 -e2 -s1 +s2 -s2 -r");
}

static void log_value(void *, const sonde_event *event, sonde_value result) {
  log_event("%s=%s", get_site_name(event->site), format_value(result));
}

TINY_TEST(order, exit_receives_value_or_error) {
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_EXPRESSION), (sonde_listener){.on_exit = log_value});
  assert_run_events(load_program("print 2 + 3; print 1 / 0;"),
                    "[2]=2 [3]=3 [2 + 3]=5 [1]=1 [0]=0 [1 / 0]=test:1: division by zero");
}

LUA_TEST(order, exit_receives_completion_kind_for_control_flow) {
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_exit = log_exit, .data = ""});
  assert_run_events(load_program("local function f()\n return 1\n end\n"
                                 "while true do\n break\n end\n"
                                 "goto last\n ::last::\n return f()"),
                    "-[local function f()] -[break]!break -[while true do] -[goto last]!jump "
                    "-[return f()]!tail -[return 1]!return");
}

TINY_TEST(order, kill_sends_exit_for_every_open_site) {
  attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  assert_run_events(load_program("function f() { exit 3; } if 1 { f(); } print 1;"),
                    "+[if 1] +[f()] +[exit 3] -[exit 3]!kill -[f()]!kill -[if 1]!kill");
}

TOY_TEST(order, binding_is_called_once_when_several_tags_match) {
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_STATEMENT | SONDE_TAG_CALL),
                  make_recording_listener("A"));
  assert_run_events(load_program("r(c1)"), "A+c1 A-c1");
}

TOY_TEST(order, listener_attached_twice_is_called_twice) {
  sonde_listener listener = make_recording_listener("A");
  sonde_binding *first = attach_listener(STATEMENT_FILTER, listener);
  attach_listener(STATEMENT_FILTER, listener);
  sonde_program *program = load_program("r(s1)");
  assert_run_events(program, "A+s1 A+s1 A-s1 A-s1");
  sonde_binding_dispose(first);
  assert_run_events(program, "A+s1 A-s1");
}

static pthread_t guest_thread;

static void log_slot(void *, const sonde_event *event) {
  if (!is_at_site(event, "[print x]")) return;
  log_event("x=%s", format_value(sonde_load(&event->frame->slots[0])));
  if (!pthread_equal(guest_thread, pthread_self())) log_event("on another thread");
  sonde_store(&event->frame->slots[0], sonde_integer(8));
}

TINY_TEST(order, listener_runs_on_guest_thread_with_live_frame) {
  guest_thread = pthread_self();
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = log_slot});
  assert_run_events(load_program("let x = 7; print x;"), "x=7");
  assert_string_equal(read_stream(fixture.out), repeat_string("8\n", WARMUP_RUN_COUNT));
}

static void run_watch_program(void *program, const sonde_event *event) {
  if (is_at_site(event, "[print(1)]"))
    log_event("watch=%d", sonde_program_run(program, nullptr, nullptr, nullptr));
}

TINY_TEST(order, guest_code_run_by_tool_sends_no_events_and_is_not_counted) {
  sonde_binding *counter = attach_counter(STATEMENT_FILTER);
  attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = run_watch_program,
                                                     .data = load_program("print 2;")});
  assert_run_events(load_program("print(1);"), "+[print(1)] watch=0 -[print(1)]");
  assert_string_equal(format_counts(counter), "[print 2]=0 [print(1)]=6");
}

LUA_TEST(order, yield_inside_listener_raises_error) {
  sonde_program *yield = load_program("coroutine.yield()");
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = run_watch_program, .data = yield});
  sonde_program *program = load_program("local function print() end\n"
                                        "assert(coroutine.wrap(function()\n"
                                        "  print(1)\n"
                                        "  return true\n"
                                        "end)())");
  assert_run_events(program, format_string("watch=%d", SONDE_GUEST_ERROR));
  assert_ok(run_program(program));
}
