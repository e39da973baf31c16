// Tests of source listeners.
#include "tests/support/fixture.h"

static void log_source(void *name, const sonde_event *event, sonde_source *source) {
  char sign = event->type == SONDE_EVENT_SOURCE_LOAD ? ':' : '>';
  log_event("%s%c%s", (const char *)name, sign, sonde_source_describe(source)->name);
}

static sonde_binding *attach_source_listener(const sonde_filter *filter,
                                             sonde_source_listener listener) {
  sonde_binding *binding;
  assert_ok(sonde_attach_source_listener(embedder, filter, &listener, &binding, nullptr));
  return binding;
}

static sonde_source_listener make_replaying_listener(const char *name) {
  return (sonde_source_listener){
      .on_load = log_source, .data = (void *)name, .include_existing = true};
}

TINY_TEST(source_events, bindings_receive_each_source_once_in_same_order) {
  attach_source_listener(nullptr, make_replaying_listener("A"));
  attach_source_listener(nullptr, make_replaying_listener("B"));
  sonde_source *source = source_new("a", "function f() {} function g() {}");
  load_source(source);
  load_named_program("b", "print 1;");
  load_source(source);
  sonde_source_release(source);
  assert_event_log("A:a B:a A:b B:b");
}

TOY_TEST(source_events, reports_source_used_only_by_inner_node) {
  toy.inner_source = source_new("inner", "text");
  attach_source_listener(nullptr, make_replaying_listener(""));
  load_named_program("outer", "r(i1)");
  assert_event_log(":outer :inner");
  sonde_source_release(toy.inner_source);
}

TOY_TEST(source_events, replay_reports_live_sources_in_load_order) {
  load_named_program("a", "r");
  load_named_program("dead", "r");
  toy_unload_root(toy_get_latest_root());
  load_named_program("b", "r");
  attach_source_listener(nullptr, make_replaying_listener("A"));
  attach_source_listener(nullptr, (sonde_source_listener){.on_load = log_source, .data = "B"});
  assert_event_log("A:a A:b");
}

TOY_TEST(source_events, replay_includes_sources_loaded_without_listeners) {
  sonde_binding_dispose(attach_source_listener(nullptr, make_replaying_listener("A")));
  load_named_program("meanwhile", "r");
  attach_source_listener(nullptr, make_replaying_listener("B"));
  assert_event_log("B:meanwhile");
}

static void load_nested_source(void *name, const sonde_event *event, sonde_source *source) {
  log_source(name, event, source);
  if (strcmp(sonde_source_describe(source)->name, "a") == 0) load_named_program("b", "r");
  log_event("done");
}

TOY_TEST(source_events, source_loaded_in_listener_is_reported_after_current_event) {
  attach_source_listener(nullptr,
                         (sonde_source_listener){.on_load = load_nested_source, .data = "A"});
  attach_source_listener(nullptr, make_replaying_listener("B"));
  load_named_program("a", "r");
  assert_event_log("A:a done B:a A:b done B:b");
}

static sonde_binding *handle;

static void dispose_handle(void *name, const sonde_event *event, sonde_source *source) {
  log_source(name, event, source);
  sonde_binding_dispose(handle);
}

TOY_TEST(source_events, listener_can_dispose_itself_during_replay) {
  load_named_program("a", "r");
  load_named_program("b", "r");
  sonde_source_listener listener = {
      .on_load = dispose_handle, .on_release = log_release, .data = "A", .include_existing = true};
  assert_ok(sonde_attach_source_listener(embedder, nullptr, &listener, &handle, nullptr));
  assert_event_log("A:a A.released");
}

TOY_TEST(source_events, attach_accepts_only_source_criteria) {
  sonde_source_listener listener = make_replaying_listener("");
  cr_assert_eq(
      sonde_attach_source_listener(embedder, STATEMENT_FILTER, &listener, nullptr, &fixture.error),
      SONDE_BAD_ARGUMENT);
  assert_contains(get_run_error(), "only source and language criteria");
  attach_source_listener(&(sonde_filter){.include = SONDE_STRINGS("*.b")}, listener);
  load_named_program("x.a", "r");
  load_named_program("x.b", "r");
  assert_event_log(":x.b");
}

constexpr int LOAD_COUNT = 300;
constexpr int LISTENER_COUNT = 20;

static void *load_numbered_sources(void *unused) {
  for (int i = 0; i < LOAD_COUNT; i++) load_named_program(format_string("%d", i), "r");
  return unused;
}

static void expect_next_source(void *next, const sonde_event *, sonde_source *source) {
  const char *name = sonde_source_describe(source)->name;
  if (strcmp(name, format_string("%d", (*(int *)next)++)) != 0)
    log_event("%s is out of order", name);
}

TOY_TEST(source_events, replay_reports_each_source_once_during_concurrent_loads) {
  static int received_counts[LISTENER_COUNT];
  pthread_t loader = thread_start(load_numbered_sources, nullptr);
  for (int i = 0; i < LISTENER_COUNT; i++) {
    attach_source_listener(nullptr, (sonde_source_listener){.on_load = expect_next_source,
                                                            .data = &received_counts[i],
                                                            .include_existing = true});
    sched_yield();
  }
  assert_ok(thread_join(loader));
  assert_event_log("");
  for (int i = 0; i < LISTENER_COUNT; i++) cr_assert_eq(received_counts[i], LOAD_COUNT);
}

TINY_TEST(source_events, sends_run_event_on_first_root_execution) {
  sonde_source_listener listener = make_replaying_listener("A");
  listener.on_run = log_source;
  attach_source_listener(nullptr, listener);
  sonde_program *first = load_named_program("a", "function f() {} f();");
  sonde_program *second = load_named_program("b", "print 1;");
  warm_up_program(load_named_program("c", "print 1;"));
  assert_ok(run_program(second));
  assert_ok(run_program(first));
  assert_ok(run_program(first));
  assert_event_log("A>b A>a");

  listener.data = "B";
  attach_source_listener(nullptr, listener);
  assert_event_log("B:a B:b B:c B>c B>b B>a");
}
