// Tests the tool lifecycle: registering services, starting and stopping tools, and loading tools
// from shared libraries.
#include "tests/support/fixture.h"

typedef struct mock_tool {
  uint32_t size;
  const char *id;
  sonde_engine *engine;
  sonde_instrumenter *instrumenter;
} mock_tool;

// If not nullptr, each mock tool calls this function at the end of its `create` callback.
static sonde_status (*create_hook)(mock_tool *self, sonde_error *error);

static void log_write(void *data, const sonde_event *, sonde_stream, const void *bytes, size_t) {
  if (*(const char *)bytes != '\n') log_event("%s.write", ((mock_tool *)data)->id);
}

static void log_tool_release(void *data) {
  log_event("%s.released", ((mock_tool *)data)->id);
}

static sonde_status create_mock_tool(const char *id, mock_tool *self, sonde_engine *engine,
                                     sonde_instrumenter *instrumenter, sonde_error *error) {
  cr_assert(!self->id, "tool data is not zero-initialized");
  *self = (mock_tool){self->size, id, engine, instrumenter};
  log_event("%s.create(%u)", id, self->size);
  sonde_output_listener output = {
      .on_write = log_write, .on_release = log_tool_release, .data = self};
  assert_ok(sonde_attach_output_listener(instrumenter, &output, nullptr, nullptr));
  assert_ok(sonde_service_register(engine, "widget", self, nullptr));
  return create_hook ? create_hook(self, error) : SONDE_OK;
}

static sonde_status create_tool_a(void *data, sonde_engine *engine,
                                  sonde_instrumenter *instrumenter, sonde_error *error) {
  return create_mock_tool("a", data, engine, instrumenter, error);
}

static sonde_status create_tool_b(void *data, sonde_engine *engine,
                                  sonde_instrumenter *instrumenter, sonde_error *error) {
  return create_mock_tool("b", data, engine, instrumenter, error);
}

static sonde_status finalize_tool(void *data, sonde_error *error) {
  mock_tool *self = data;
  log_event("%s.finalize", self->id);
  return sonde_query_sites(self->instrumenter, nullptr, log_site, nullptr, error);
}

static void dispose_tool(void *data) {
  mock_tool *self = data;
  log_event("%s.dispose", self->id);
  void *service;
  cr_assert_eq(sonde_service_find(self->engine, self->id, "widget", &service, nullptr),
               SONDE_BAD_STATE);
}

static const sonde_option a_options[] = {
    {"a.size", SONDE_OPTION(mock_tool, size), .value = "N", .preset = "3", .help = "its size"},
    {0}};
static const char *const a_services[] = {"widget", nullptr};
static const char *const b_services[] = {"widget", "gadget", nullptr};
static const sonde_tool tool_a = {"a",           SONDE_TOOL_ABI, a_options,    sizeof(mock_tool),
                                  create_tool_a, finalize_tool,  dispose_tool, a_services};
static const sonde_tool tool_b = {"b",           SONDE_TOOL_ABI, nullptr,      sizeof(mock_tool),
                                  create_tool_b, finalize_tool,  dispose_tool, b_services};

static void open_fixture_with_tools(const char *const *options) {
  fixture = (host){.out = tmpfile(), .err = tmpfile()};
  sonde_engine_config config = {.languages = (const sonde_language *[]){&sonde_tiny, nullptr},
                                .tools = (const sonde_tool *[]){&tool_a, &tool_b, nullptr},
                                .options = options,
                                .ignores_environment = true,
                                .out = fixture.out,
                                .err = fixture.err};
  assert_ok(sonde_engine_new(&config, &fixture.engine, nullptr));
  assert_ok(sonde_context_new(fixture.engine, "tiny", &fixture.context, nullptr));
}

static mock_tool *find_service(const char *tool) {
  void *service;
  assert_ok(sonde_service_find(fixture.engine, tool, "widget", &service, nullptr));
  return service;
}

TestSuite(tool_lifecycle, .fini = fixture_close);

Test(tool_lifecycle, creates_tool_once_on_option_or_service_lookup) {
  open_fixture_with_tools(SONDE_STRINGS("--a.size=5"));
  assert_event_log("a.create(5)");
  void *service;
  cr_assert_eq(sonde_service_find(fixture.engine, "b", "other", &service, nullptr),
               SONDE_BAD_ARGUMENT);
  cr_assert_eq(find_service(nullptr), find_service("a"));
  assert_event_log("");
  cr_assert_eq(find_service("b"), find_service("b"));
  assert_event_log("b.create(0)");
}

static sonde_status register_extra_services(mock_tool *self, sonde_error *error) {
  void *service;
  cr_assert_eq(sonde_service_find(self->engine, self->id, "widget", &service, nullptr),
               SONDE_BAD_STATE);
  cr_assert_eq(sonde_service_register(self->engine, "other", self, nullptr), SONDE_BAD_ARGUMENT);
  if (strcmp(self->id, "a") == 0) assert_string_equal(find_service("b")->id, "b");
  return sonde_service_register(self->engine, "widget", &fixture, error);
}

Test(tool_lifecycle, registers_services_only_in_create_and_finds_first) {
  create_hook = register_extra_services;
  open_fixture_with_tools(nullptr);
  assert_string_equal(find_service("a")->id, "a");
  cr_assert_eq(sonde_service_register(fixture.engine, "widget", &fixture, nullptr),
               SONDE_BAD_STATE);
  assert_string_equal(read_error_output(),
                      "sonde: b declares the service 'gadget' but did not register it\n");
  void *service;
  cr_assert_eq(sonde_service_find(fixture.engine, nullptr, "gadget", &service, nullptr),
               SONDE_BAD_ARGUMENT);
}

Test(tool_lifecycle, finalizes_all_then_disposes_each_before_its_bindings) {
  open_fixture_with_tools(nullptr);
  find_service("a");
  find_service("b");
  take_event_log();
  fixture_close();
  assert_event_log("a.finalize b.finalize b.dispose b.released a.dispose a.released");
}

Test(tool_lifecycle, stop_disposes_own_bindings_and_start_creates_new_instance) {
  open_fixture_with_tools(SONDE_STRINGS("--a.size=5"));
  mock_tool *first = find_service("a");
  find_service("b");
  take_event_log();
  assert_ok(sonde_tool_stop(fixture.engine, "a", nullptr));
  assert_ok(host_run(&fixture, "print 1;"));
  assert_event_log("a.finalize a.dispose a.released b.write");
  cr_assert_eq(sonde_attach_listener(first->instrumenter, nullptr, &(sonde_listener){}, nullptr,
                                     &fixture.error),
               SONDE_BAD_STATE);
  assert_string_equal(get_run_error(), "a has been disposed");

  assert_ok(sonde_tool_start(fixture.engine, "a", nullptr));
  cr_assert_neq(find_service("a"), first);
  assert_ok(host_run(&fixture, "print 1;"));
  assert_event_log("a.create(5) b.write a.write");
  cr_assert_eq(sonde_tool_start(fixture.engine, "c", nullptr), SONDE_BAD_ARGUMENT);
}

static sonde_status attach_bindings_and_fail(mock_tool *self, sonde_error *error) {
  sonde_instrumenter *instrumenter = self->instrumenter;
#define ATTACH_BINDING(function, type)                                                         \
  assert_ok(function(instrumenter, nullptr, &(type){.on_release = log_release, .data = #type}, \
                     nullptr, nullptr))
  ATTACH_BINDING(sonde_attach_listener, sonde_listener);
  ATTACH_BINDING(sonde_attach_factory, sonde_factory);
  ATTACH_BINDING(sonde_attach_counter, sonde_counter);
  ATTACH_BINDING(sonde_attach_source_listener, sonde_source_listener);
  ATTACH_BINDING(sonde_attach_section_listener, sonde_section_listener);
  ATTACH_BINDING(sonde_attach_call_listener, sonde_call_listener);
  ATTACH_BINDING(sonde_attach_fiber_listener, sonde_fiber_listener);
  ATTACH_BINDING(sonde_attach_raise_listener, sonde_raise_listener);
  ATTACH_BINDING(sonde_attach_allocation_listener, sonde_allocation_listener);
  ATTACH_BINDING(sonde_attach_context_listener, sonde_context_listener);
  return sonde_error_set(error, SONDE_IO_ERROR, "no disk");
}

Test(tool_lifecycle, failed_create_removes_all_bindings_and_services) {
  open_fixture_with_tools(nullptr);
  create_hook = attach_bindings_and_fail;
  void *service;
  cr_assert_eq(sonde_service_find(fixture.engine, "a", "widget", &service, &fixture.error),
               SONDE_IO_ERROR);
  assert_string_equal(get_run_error(), "no disk");
  assert_event_log(
      "a.create(3) a.dispose a.released sonde_listener.released sonde_factory.released "
      "sonde_counter.released sonde_source_listener.released "
      "sonde_section_listener.released sonde_call_listener.released "
      "sonde_fiber_listener.released sonde_raise_listener.released "
      "sonde_allocation_listener.released sonde_context_listener.released");
  assert_ok(host_run(&fixture, "print 1;"));
  assert_event_log("");

  create_hook = nullptr;
  find_service("a");
  assert_event_log("a.create(3)");
}

Test(libraries, example_tool_reports_in_each_language_and_tier) {
  const char *tool = "--tool=" SONDE_EXAMPLE_TOOL;
  FOR_EACH_MODE(mode) {
    process_result lua = RUN_SONDE("run", mode, "--hotlines.least=50", tool, "-e",
                                   "local n = 0\nfor i = 1, 100 do\n  n = n + i\nend");
    assert_string_equal(lua.err, "(command line):3 ran 100 times\n");
    process_result tiny = RUN_SONDE("run", mode, tool, "--language=tiny", "-e",
                                    "let n = 0;\nwhile n < 1000 {\n  n = n + 1;\n}");
    assert_string_equal(tiny.err, "(command line):3 ran 1000 times\n");
    cr_assert(lua.status == 0 && tiny.status == 0);
  }
}

Test(libraries, guide_quotes_example_tool_verbatim) {
  const char *guide = file_read(SONDE_SOURCE_DIR "/docs/writing-a-tool.md");
  cr_assert(strstr(guide, file_read(SONDE_SOURCE_DIR "/examples/hotlines.c")));
}

static void assert_library_rejected(const char *library, const char *cause) {
  process_result result = RUN_SONDE("run", format_string("--tool=%s", library), "-e", "print(1)");
  assert_contains(result.err, cause);
  assert_string_equal(result.out, "");
  cr_assert_eq(result.status, 2);
}

Test(libraries, rejects_missing_outdated_or_non_tool_library) {
  assert_library_rejected("missing.so", "cannot load a tool: ./missing.so");
  assert_library_rejected(SONDE_OUTDATED_TOOL, "old was built for another version of Sonde");
  assert_library_rejected(SONDE_EMPTY_TOOL, "does not use SONDE_EXPORT_TOOL");
}
