// Tests of the instrumenter that a language owns.
#include "tests/support/fixture.h"

static sonde_program *load_source_in_context(sonde_context *context, sonde_source *source) {
  sonde_program *program;
  assert_ok(sonde_program_parse(context, source, &program, nullptr));
  return program;
}

static void log_source(void *name, const sonde_event *, sonde_source *source) {
  log_event("%s:%s", (const char *)name, sonde_source_describe(source)->name);
}

TOY_TEST(languages, bindings_match_only_roots_and_sources_of_own_context) {
  sonde_instrumenter *instrumenter = toy_get_instrumenter();
  sonde_listener listener = make_recording_listener("L");
  assert_ok(sonde_attach_listener(instrumenter, nullptr, &listener, nullptr, nullptr));
  sonde_source_listener sources = {.on_load = log_source, .data = "L", .include_existing = true};
  assert_ok(sonde_attach_source_listener(instrumenter, nullptr, &sources, nullptr, nullptr));
  sources.data = "E";
  assert_ok(sonde_attach_source_listener(embedder, nullptr, &sources, nullptr, nullptr));

  sonde_context *other;
  assert_ok(sonde_context_new(fixture.engine, "toy", &other, nullptr));
  sonde_source *shared = source_new("shared", "r");
  sonde_program *foreign = load_source_in_context(other, shared);
  assert_event_log("E:shared");
  assert_run_events(foreign, "");
  sonde_program *program = load_source(shared);
  assert_event_log("L:shared");
  assert_run_events(program, "L+r L-r");
  assert_ok(sonde_query_sites(instrumenter, nullptr, log_site, nullptr, nullptr));
  assert_event_log("r");
  sonde_source_release(shared);
  sonde_context_delete(other);
}

TOY_TEST(languages, instrumenter_rejects_undeclared_tags) {
  sonde_instrumenter *instrumenter = toy_get_instrumenter();
  sonde_filter filter = {.without_tags = SONDE_TAG_TRY};
  cr_assert_eq(
      sonde_attach_listener(instrumenter, &filter, &(sonde_listener){}, nullptr, &fixture.error),
      SONDE_BAD_ARGUMENT);
  assert_string_equal(get_run_error(),
                      "toy does not declare the tag 'try'; add it to `tags` in its sonde_language");
  assert_ok(sonde_attach_listener(embedder, &filter, &(sonde_listener){}, nullptr, nullptr));

  assert_ok(sonde_tag_named(instrumenter, "even", &filter.without_tags, nullptr));
  cr_assert_eq(sonde_query_sites(instrumenter, &filter, log_site, nullptr, &fixture.error),
               SONDE_BAD_ARGUMENT);
  assert_contains(get_run_error(), "'even'; add it to `own_tags`");
  assert_ok(sonde_tag_named(instrumenter, "odd", &filter.without_tags, nullptr));
  assert_ok(sonde_query_sites(instrumenter, &filter, log_site, nullptr, nullptr));
}

static void query_site_tags(void *instrumenter, const sonde_site *site) {
  sonde_tags tags;
  log_event("%d",
            sonde_query_tags(instrumenter, site->root, site->node, &tags, nullptr) == SONDE_OK);
}

Test(languages, instrumenter_rejects_foreign_nodes_and_context_listeners) {
  sonde_engine_config config = {
      .languages = (const sonde_language *[]){&toy_language, &sonde_tiny, nullptr}};
  assert_ok(sonde_engine_new(&config, &fixture.engine, nullptr));
  sonde_context *tiny;
  assert_ok(sonde_context_new(fixture.engine, "toy", &fixture.context, nullptr));
  assert_ok(sonde_context_new(fixture.engine, "tiny", &tiny, nullptr));
  sonde_instrumenter *instrumenter = toy_get_instrumenter();
  load_program("s1");
  sonde_source *source = source_new("other", "exit 1;");
  load_source_in_context(tiny, source);
  sonde_source_release(source);
  assert_ok(sonde_query_sites(sonde_engine_instrumenter(fixture.engine), STATEMENT_FILTER,
                              query_site_tags, instrumenter, nullptr));
  assert_event_log("1 0");
  cr_assert_eq(sonde_attach_context_listener(instrumenter, nullptr, &(sonde_context_listener){},
                                             nullptr, nullptr),
               SONDE_BAD_ARGUMENT);
  sonde_context_delete(tiny);
  sonde_context_delete(fixture.context);
  sonde_engine_delete(fixture.engine);
}

static void report_failure_on_enter(void *, const sonde_event *event) {
  sonde_event_fail(event, "broken");
}

static void report_failure_on_load(void *data, const sonde_event *event, sonde_source *) {
  report_failure_on_enter(data, event);
}

TOY_TEST(languages, listener_failure_becomes_guest_error) {
  sonde_instrumenter *instrumenter = toy_get_instrumenter();
  assert_ok(sonde_attach_listener(instrumenter, STATEMENT_FILTER,
                                  &(sonde_listener){.on_enter = report_failure_on_enter}, nullptr,
                                  nullptr));
  attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  assert_run_events(load_program("r(s1 s2)"), "+s1 -s1!error");
  assert_string_equal(get_run_error(), "toy failed on enter: broken");

  sonde_source_listener sources = {.on_load = report_failure_on_load};
  assert_ok(sonde_attach_source_listener(instrumenter, nullptr, &sources, nullptr, nullptr));
  cr_assert_eq(host_run(&fixture, "r"), SONDE_GUEST_ERROR);
  assert_string_equal(get_run_error(), "toy failed on source load: broken");
  assert_string_equal(read_error_output(), "");
}

TOY_TEST(languages, bindings_are_released_on_context_delete) {
  sonde_listener listener = {.on_release = log_release, .data = "L"};
  assert_ok(sonde_attach_listener(toy_get_instrumenter(), nullptr, &listener, nullptr, nullptr));
  sonde_context_delete(fixture.context);
  fixture.context = nullptr;
  assert_event_log("L.released");
}

static bool log_entry(void *, const sonde_stack_entry *entry) {
  log_event("in:%s", entry->name);
  return true;
}

static sonde_value call_hook_function(sonde_frame *base, void *root, sonde_value) {
  sonde_stack_walk(base, log_entry, nullptr);
  log_event("yields:%d", sonde_fiber_can_yield(base));
  return sonde_call(nullptr, base, root, sonde_frame_top(base), 0);
}

static void run_hook_function(void *root, const sonde_event *event) {
  sonde_event_throw(event, sonde_run_uninstrumented(event->frame, call_hook_function, root));
}

TOY_TEST(languages, listener_runs_guest_code_and_propagates_error) {
  sonde_instrumenter *instrumenter = toy_get_instrumenter();
  load_program("r2(s2 t2)");
  sonde_listener hook = {.on_enter = run_hook_function, .data = toy_get_latest_root()};
  assert_ok(sonde_attach_listener(instrumenter, STATEMENT_FILTER, &hook, nullptr, nullptr));
  attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  assert_run_events(load_program("r1(s1)"), "in:r1 yields:0 +s1 -s1!error");
  assert_string_equal(get_run_error(), "thrown");
}
