// Tests of unwinding, re-entry and forced results.
#include "tests/support/fixture.h"

// Configures a listener that starts an unwind at one event and returns `decision` at `end_site`.
typedef struct unwinder {
  const char *name;
  const char *start_site; // the name of the site that starts the unwind, or nullptr for none
  sonde_event_type start_event;
  const sonde_binding *owner;
  const char *end_site; // at other sites, `on_unwind` returns SONDE_KEEP_UNWINDING
  sonde_decision decision;
  int64_t value;
  bool raises_on_unwind;
  bool has_started; // the unwind has started in the current run
} unwinder;

static void start_unwind_if_due(unwinder *self, const sonde_event *event) {
  if (!self->start_site || event->type != self->start_event || !is_at_site(event, self->start_site))
    return;
  if (self->decision == SONDE_REENTER && self->has_started) return;
  self->has_started = true;
  assert_ok(sonde_event_unwind(event, self->owner, (void *)self->name));
}

static void on_enter(void *data, const sonde_event *event) {
  unwinder *self = data;
  if (*self->name) log_enter((void *)self->name, event);
  start_unwind_if_due(self, event);
}

static void on_exit_event(void *data, const sonde_event *event, sonde_value result) {
  unwinder *self = data;
  if (*self->name) log_exit((void *)self->name, event, result);
  start_unwind_if_due(self, event);
}

static void on_input_value(void *data, const sonde_event *event, uint32_t, const sonde_site *,
                           sonde_value) {
  start_unwind_if_due(data, event);
}

static sonde_decision on_unwind(void *data, const sonde_event *event, void *payload,
                                sonde_value *result) {
  const unwinder *self = data;
  if (*self->name)
    log_event("%s?%s(%s)", self->name, get_site_name(event->site), (const char *)payload);
  if (self->raises_on_unwind) sonde_event_raise(event, "undecided");
  *result = sonde_integer(self->value);
  return self->end_site && is_at_site(event, self->end_site) ? self->decision
                                                             : SONDE_KEEP_UNWINDING;
}

static sonde_listener make_unwinding_listener(unwinder *self) {
  return (sonde_listener){.on_enter = on_enter,
                          .on_exit = on_exit_event,
                          .on_input = on_input_value,
                          .on_unwind = on_unwind,
                          .data = self};
}

static unwinder a = {.name = "A"}, b = {.name = "B"};

static void assert_warm_runs(const char *text, const char *expected) {
  sonde_program *program = load_program(text);
  warm_up_program(program);
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) {
    a.has_started = b.has_started = false;
    (void)run_program(program); // the test checks the run's outcome in the event log
    assert_event_log(expected);
  }
}

TOY_TEST(unwinding, each_site_sends_all_exits_then_queries_only_owner) {
  a = (unwinder){"A", "e1", .end_site = "s1", .decision = SONDE_FORCE_RESULT};
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_STATEMENT | SONDE_TAG_EXPRESSION),
                  make_unwinding_listener(&a));
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_STATEMENT | SONDE_TAG_EXPRESSION),
                  make_unwinding_listener(&b));
  assert_warm_runs("r(s1(e1(e2) e3) s2)", "A+s1 B+s1 A+e1 B+e1 B-e1!unwind A-e1!unwind A?e1(A) "
                                          "B-s1!unwind A-s1!unwind A?s1(A) A+s2 B+s2 B-s2 A-s2");
}

TOY_TEST(unwinding, unwind_from_exit_does_not_repeat_exit) {
  a = (unwinder){"A", "s1", SONDE_EVENT_EXIT, .end_site = "r", .decision = SONDE_FORCE_RESULT};
  attach_listener(nullptr, make_unwinding_listener(&a));
  assert_warm_runs("r(s1 s2)", "A+r A+s1 A-s1 A?s1(A) A-r!unwind A?r(A)");
}

TOY_TEST(unwinding, unwind_from_error_exit_replaces_error) {
  a = (unwinder){"A", "t1", SONDE_EVENT_EXIT, .end_site = "t1", .decision = SONDE_FORCE_RESULT};
  attach_listener(STATEMENT_FILTER, make_unwinding_listener(&a));
  assert_warm_runs("r(t1 s2)", "A+t1 A-t1!error A?t1(A) A+s2 A-s2");
}

static bool create_unwinding_listener(void *data, const sonde_event *, sonde_listener *out) {
  *out = make_unwinding_listener(data);
  return true;
}

TOY_TEST(unwinding, unwind_from_input_targets_parent_site) {
  a = (unwinder){"A", "s1", SONDE_EVENT_INPUT, .end_site = "s1", .decision = SONDE_FORCE_RESULT};
  attach_factory(
      STATEMENT_FILTER,
      (sonde_factory){.create = create_unwinding_listener, .inputs = STATEMENT_FILTER, .data = &a});
  assert_warm_runs("r(s1(s2 s3))", "A+s1 A+s2 A-s2 A-s1!unwind A?s1(A)");
}

TOY_TEST(unwinding, unwind_propagates_to_site_of_other_owner) {
  b = (unwinder){"B", .end_site = "r", .decision = SONDE_FORCE_RESULT};
  a = (unwinder){"A", "s2",
                 .owner =
                     attach_listener(MAKE_TAG_FILTER(SONDE_TAG_ROOT), make_unwinding_listener(&b))};
  attach_listener(STATEMENT_FILTER, make_unwinding_listener(&a));
  assert_warm_runs("r(s1(s2))", "B+r A+s1 A+s2 A-s2!unwind A-s1!unwind B-r!unwind B?r(A)");
}

TOY_TEST(unwinding, unhandled_unwind_terminates_run) {
  a = (unwinder){"", .start_site = "s1"};
  attach_listener(STATEMENT_FILTER, make_unwinding_listener(&a));
  cr_assert_eq(run_program(load_program("r(s1)")), SONDE_STOPPED);
  assert_string_equal(get_run_error(),
                      "a tool's unwind was not handled by any `on_unwind` callback");
  assert_ok(run_program(load_program("r(s2)")));
}

TINY_TEST(unwinding, reenter_executes_node_again_in_same_frame) {
  a = (unwinder){"A", "[x = x + 1]", SONDE_EVENT_EXIT, .end_site = "[x = x + 1]", SONDE_REENTER};
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT, .lines = SONDE_RANGES({2, 3})};
  attach_listener(&filter, make_unwinding_listener(&a));
  sonde_binding *counter = attach_counter(&filter);
  assert_warm_runs("let x = 0;\nx = x + 1;\nprint x;",
                   "A+[x = x + 1] A-[x = x + 1] "
                   "A?[x = x + 1](A) A+[x = x + 1] A-[x = x + 1]");
  assert_string_equal(read_stream(fixture.out),
                      format_string("%s%s", repeat_string("1\n", WARMUP_RUN_COUNT),
                                    repeat_string("2\n", WARMUP_RUN_COUNT)));
  assert_string_equal(format_counts(counter), "[x = x + 1]=18");
}

TINY_TEST(unwinding, result_forced_on_enter_skips_node) {
  a = (unwinder){"", "[f()]", .end_site = "[f()]", SONDE_FORCE_RESULT, .value = 41};
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_CALL), make_unwinding_listener(&a));
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_CALL | SONDE_TAG_WRITE_VARIABLE),
                  make_recording_listener("B"));
  assert_warm_runs("function f() { let y = 0; return y; } print f() + 1;",
                   "B+[f()] B-[f()]!unwind");
  assert_string_equal(read_stream(fixture.out),
                      format_string("%s%s", repeat_string("1\n", WARMUP_RUN_COUNT),
                                    repeat_string("42\n", WARMUP_RUN_COUNT)));
}

static const char *run_program_with_decisions(sonde_decision first, sonde_decision second) {
  a = (unwinder){"", "[7]", .end_site = "[7]", first, .value = 1};
  b = (unwinder){"", "[7]", .end_site = "[7]", second, .value = 2};
  sonde_binding *bindings[] = {
      attach_listener(nullptr, make_unwinding_listener(&a)),
      attach_listener(nullptr, make_unwinding_listener(&b)),
      attach_listener(MAKE_TAG_FILTER(SONDE_TAG_EXPRESSION), make_recording_listener(""))};
  sonde_status status = run_program(load_program("return 7;"));
  for (int i = 0; i < 3; i++) sonde_binding_dispose(bindings[i]);
  const char *events = take_event_log();
  return format_string("%s: %s", events,
                       status == SONDE_OK ? format_value(fixture.result) : "stopped");
}

TINY_TEST(unwinding, keep_unwinding_overrides_reenter_which_overrides_force) {
  assert_string_equal(run_program_with_decisions(SONDE_FORCE_RESULT, SONDE_FORCE_RESULT),
                      "+[7] -[7]!unwind: 1");
  assert_string_equal(run_program_with_decisions(SONDE_FORCE_RESULT, SONDE_REENTER),
                      "+[7] -[7]!unwind +[7] -[7]!unwind: 1");
  assert_string_equal(run_program_with_decisions(SONDE_REENTER, SONDE_KEEP_UNWINDING),
                      "+[7] -[7]!unwind: stopped");
}

static void raise_error_at_site(void *site, const sonde_event *event) {
  if (is_at_site(event, site)) sonde_event_raise(event, "raised");
}

TOY_TEST(unwinding, error_in_same_event_overrides_unwind) {
  a = (unwinder){"A", "s1", .end_site = "s1", .decision = SONDE_FORCE_RESULT};
  attach_listener(STATEMENT_FILTER, make_unwinding_listener(&a));
  sonde_binding *raising_binding = attach_listener(
      STATEMENT_FILTER, (sonde_listener){.on_enter = raise_error_at_site, .data = "s1"});
  assert_warm_runs("r(s1)", "A+s1 A-s1!error");
  assert_string_equal(get_run_error(), "raised");

  sonde_binding_dispose(raising_binding);
  a.raises_on_unwind = true;
  assert_warm_runs("r(s1)", "A+s1 A-s1!unwind A?s1(A)");
  assert_string_equal(get_run_error(), "undecided");
}

LUA_TEST(unwinding, unwind_bypasses_pcall_but_runs_close_handlers) {
  a = (unwinder){"", "[mark()]", .end_site = "[f()]", SONDE_FORCE_RESULT, .value = 5};
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_CALL), make_unwinding_listener(&a));
  sonde_program *program =
      load_program("local log, mark = {}, function() end\n"
                   "local function f()\n"
                   "  pcall(coroutine.wrap(function()\n"
                   "    local _ <close> = setmetatable({}, {__close = function()\n"
                   "      collectgarbage() log[#log + 1] = 'closed' end})\n"
                   "    mark()\n"
                   "  end))\n"
                   "  log[#log + 1] = 'caught'\n"
                   "end\n"
                   "local result = f() io.write(table.concat(log), tostring(result))");
  warm_up_program(program);
  size_t output_offset = strlen(read_stream(fixture.out));
  assert_ok(run_program(program));
  assert_string_equal(read_stream(fixture.out) + output_offset, "closed5");
}

static void start_unwind_on_branch(void *, const sonde_event *event, bool) {
  log_event("%d", sonde_event_unwind(event, nullptr, nullptr) == SONDE_BAD_STATE);
}

TOY_TEST(unwinding, unwind_from_branch_event_is_rejected) {
  attach_listener(nullptr, (sonde_listener){.on_branch = start_unwind_on_branch});
  assert_run_events(load_program("r(b1)"), "1");
}

static void force_result_and_detach_binding(void *, const sonde_event *event) {
  if (is_warming_up || !event->frame->root || strcmp(sonde_root_name(event->frame->root), "f") != 0)
    return;
  assert_ok(sonde_event_force(event, sonde_integer(7)));
  sonde_event_detach(event);
}

static void log_result(void *, const sonde_event *event, sonde_value result) {
  log_event("%s", format_value(sonde_result_value(event->frame, result)));
}

TINY_TEST(unwinding, forced_result_applies_after_binding_detaches) {
  sonde_program *program = load_program("function f() { return 1; } f(); f();");
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_CALL), (sonde_listener){.on_exit = log_result});
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_ROOT),
                  (sonde_listener){.on_enter = force_result_and_detach_binding});
  warm_up_program(program);
  assert_ok(run_program(program));
  assert_event_log("7 1");

  sonde_call_listener calls = {.on_call = force_result_and_detach_binding};
  assert_ok(sonde_attach_call_listener(embedder, nullptr, &calls, nullptr, nullptr));
  warm_up_program(program);
  assert_ok(run_program(program));
  assert_event_log("7 1");
}
