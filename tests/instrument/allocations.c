// Tests of allocation listeners and raise listeners.
#include "tests/support/fixture.h"

static uint32_t get_event_line(const sonde_event *event) {
  const sonde_frame *frame = event->frame;
  while (frame && !frame->root) frame = frame->caller;
  if (!frame || !frame->site) return 0;
  return sonde_section_first(sonde_node_section(frame->root, frame->site)).line;
}

// Returns the type name of `value` if it is a table, function or thread, and otherwise the
// formatted value.
static const char *get_type_name(sonde_value value) {
  const char *text = format_value(value);
  return format_string("%.*s", (int)strcspn(text, ":"), text);
}

static void log_allocating_event(void *name, const sonde_event *event,
                                 const sonde_allocation *estimate) {
  if (get_event_line(event) == 0) return;
  cr_assert((estimate->old_size == 0) == (estimate->value.type == SONDE_NULL));
  log_event("%s%u(", (const char *)name, get_event_line(event));
}

static void log_allocated_event(void *name, const sonde_event *event,
                                const sonde_allocation *allocation) {
  if (get_event_line(event) == 0) return;
  cr_assert(allocation->size > 0 && allocation->size != allocation->old_size);
  log_event("%s%s%s)", (const char *)name, allocation->old_size ? "resized " : "",
            get_type_name(allocation->value));
}

static sonde_binding *attach_allocation_listener(const sonde_filter *filter,
                                                 sonde_allocation_listener listener) {
  sonde_binding *binding;
  assert_ok(sonde_attach_allocation_listener(embedder, filter, &listener, &binding, nullptr));
  return binding;
}

static sonde_allocation_listener make_allocation_logger(const char *name) {
  return (sonde_allocation_listener){log_allocating_event, log_allocated_event,
                                     .data = (void *)name};
}

TINY_TEST(allocations, sends_allocating_and_allocated_in_attach_order) {
  sonde_program *program = load_program("let a = \"x\" + 1;");
  warm_up_program(program);
  attach_allocation_listener(nullptr, make_allocation_logger("A"));
  attach_allocation_listener(nullptr, make_allocation_logger("B"));
  attach_allocation_listener(&(sonde_filter){.languages = SONDE_STRINGS("lua")},
                             make_allocation_logger("C"));
  assert_run_events(program, "A1( B1( Ax1) Bx1)");
}

LUA_TEST(allocations, lua_attributes_library_allocations_to_calling_line) {
  sonde_program *program = load_program("local t = {}\n"
                                        "local f = function() return t end\n"
                                        "local co = coroutine.create(f)\n"
                                        "local s = ('x'):rep(42):sub(2)\n"
                                        "local list = {1, 2} list[3] = 3\n");
  warm_up_program(program);
  sonde_binding *binding = attach_allocation_listener(nullptr, make_allocation_logger(""));
  const char *text = repeat_string("x", 42);
  assert_run_events(program, format_string("1( table) 1( upvalue) 2( function) 3( thread) "
                                           "4( %s) 4( %s) 5( table) 5( resized table)",
                                           text, text + 1));
  sonde_binding_dispose(binding);
  assert_run_events(program, "");
}

static sonde_value report_nested_allocations(sonde_node *, sonde_frame *frame) {
  sonde_allocation unknown = {.size = SONDE_UNKNOWN_SIZE}, shrunk = {sonde_integer(7), 64, 16};
  sonde_report_allocating(frame, unknown);
  sonde_report_allocating(frame, shrunk);
  sonde_report_allocated(frame, shrunk);
  sonde_report_allocated(frame, (sonde_allocation){sonde_integer(8), 0, 32});
  return sonde_null();
}

static void log_sizes(void *, const sonde_event *event, const sonde_allocation *allocation) {
  log_event("%c%d:%zd-%zd", event->type == SONDE_EVENT_ALLOCATING ? '(' : ')',
            (int)allocation->value.bits, (ssize_t)allocation->old_size, (ssize_t)allocation->size);
}

TOY_TEST(allocations, accepts_nested_shrinking_and_unknown_size_allocations) {
  toy.hook = report_nested_allocations;
  attach_allocation_listener(nullptr,
                             (sonde_allocation_listener){log_sizes, .on_allocated = log_sizes});
  assert_run_events(load_program("h"), "(0:0--1 (7:64-16 )7:64-16 )8:0-32");
}

static void track_tables(void *, const sonde_event *event, const sonde_allocation *allocation) {
  if (get_event_line(event) > 0 && strcmp(get_type_name(allocation->value), "table") == 0) {
    assert_ok(sonde_event_track(event, allocation->value, get_event_line(event)));
  }
}

static void log_freed_event(void *, const sonde_event *event, uint64_t token) {
  log_event("freed%d", (int)token);
  cr_assert_eq(sonde_event_track(event, sonde_null(), 0), SONDE_BAD_STATE);
}

LUA_TEST(allocations, reports_tracked_value_when_freed) {
  sonde_binding *binding =
      attach_allocation_listener(nullptr, (sonde_allocation_listener){.on_allocated = track_tables,
                                                                      .on_freed = log_freed_event});
  assert_ok(run_program(load_program("kept = {}\nlost = {}\nlost = nil")));
  sonde_program *collect = load_program("collectgarbage()");
  assert_ok(run_program(collect));
  assert_event_log("freed2");
  assert_run_events(collect, "");
  sonde_binding_dispose(binding);
  assert_run_events(load_program("kept = nil collectgarbage()"), "");
}

static sonde_value log_watched_flag(sonde_node *, sonde_frame *frame) {
  log_event("%d", sonde_allocations_watched(frame));
  return sonde_null();
}

TOY_TEST(allocations, watched_flag_tracks_bindings_and_site_filter_is_rejected) {
  toy.hook = log_watched_flag;
  sonde_program *program = load_program("h");
  assert_run_events(program, "0");
  sonde_binding *binding = attach_allocation_listener(nullptr, (sonde_allocation_listener){});
  assert_run_events(program, "1");
  sonde_binding_dispose(binding);
  assert_run_events(program, "0");
  cr_assert_eq(sonde_attach_allocation_listener(embedder, STATEMENT_FILTER,
                                                &(sonde_allocation_listener){}, nullptr, nullptr),
               SONDE_BAD_ARGUMENT);
}

static void log_raise(void *, const sonde_event *event, sonde_value error, bool is_caught) {
  log_event("%u:%s:%s", get_event_line(event), format_value(error),
            is_caught ? "caught" : "uncaught");
}

LUA_TEST(raises, reports_error_once_at_raise_before_handlers_run) {
  assert_ok(sonde_attach_raise_listener(
      embedder, nullptr, &(sonde_raise_listener){.on_raise = log_raise}, nullptr, nullptr));
  assert_run_events(load_program("local function fail(text) error(text, 0) end\n"
                                 "pcall(fail, 'a')\n"
                                 "xpcall(fail, string.upper, 'b')\n"
                                 "coroutine.resume(coroutine.create(fail), 'c')\n"
                                 "error('d', 0)"),
                    "1:a:caught 1:b:caught 1:c:caught 5:d:uncaught");
}
