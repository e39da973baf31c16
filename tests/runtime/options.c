// Option parsing and the tool lifecycle, tested with mock tools that log their callbacks.
#include "tests/support/support.h"
#include <stdlib.h>

typedef struct mock_tool {
  bool flag;
  uint32_t number;
  int color;
  const char *string;
  sonde_texts list;
  const char *failing_step;

  const char *id;
  sonde_instrumenter *instrumenter;
} mock_tool;

static const sonde_option first_options[] = {
    {"first", SONDE_OPTION(mock_tool, flag), .help = "a flag"},
    {"first.number", SONDE_OPTION(mock_tool, number), .value = "N", .preset = "7",
     .help = "a number"},
    {"first.colour", SONDE_OPTION(mock_tool, color), .value = "red|green", .help = "a choice"},
    {"first.text", SONDE_OPTION(mock_tool, string), .value = "TEXT", .implied = "bare",
     .help = "a text"},
    {"first.list", SONDE_OPTION(mock_tool, list), .value = "ITEM", .help = "a list"},
    {"first.fail", SONDE_OPTION(mock_tool, failing_step), .value = "STEP", .preset = "",
     .help = "fails"},
    {0},
};

static const sonde_option second_options[] = {
    {"second", SONDE_OPTION(mock_tool, flag), .help = "a flag"},
    {"second.fail", SONDE_OPTION(mock_tool, failing_step), .value = "STEP", .preset = "",
     .help = "fails"},
    {0},
};

static const char *event_log = "";
static const mock_tool *first_tool;

static sonde_status log_step(const mock_tool *self, const char *step, sonde_error *error) {
  event_log = format_string("%s%s %s, ", event_log, step, self->id);
  if (strcmp(self->failing_step, step) != 0) return SONDE_OK;
  return sonde_error_set(error, SONDE_IO_ERROR, "%s cannot %s", self->id, step);
}

static void on_release(void *data) {
  (void)log_step(data, "release", nullptr);
}

static sonde_status create_mock_tool(mock_tool *self, const char *id,
                                     sonde_instrumenter *instrumenter, sonde_error *error) {
  self->id = id;
  self->instrumenter = instrumenter;
  sonde_listener listener = {.on_release = on_release, .data = self};
  cr_assert(sonde_attach_listener(instrumenter, nullptr, &listener, nullptr, nullptr) == SONDE_OK);
  return log_step(self, "create", error);
}

static sonde_status create_first_tool(void *data, sonde_engine *engine,
                                      sonde_instrumenter *instrumenter, sonde_error *error) {
  cr_assert(instrumenter != sonde_engine_instrumenter(engine));
  first_tool = data;
  return create_mock_tool(data, "first", instrumenter, error);
}

static sonde_status create_second_tool(void *data, sonde_engine *engine,
                                       sonde_instrumenter *instrumenter, sonde_error *error) {
  cr_assert(instrumenter != sonde_engine_instrumenter(engine));
  return create_mock_tool(data, "second", instrumenter, error);
}

static sonde_status finalize_tool(void *data, sonde_error *error) {
  return log_step(data, "finalize", error);
}

static void dispose_tool(void *data) {
  (void)log_step(data, "dispose", nullptr);
}

static const sonde_tool *const tools[] = {
    &(const sonde_tool){"first", SONDE_TOOL_ABI, first_options, sizeof(mock_tool),
                        create_first_tool, finalize_tool, dispose_tool, nullptr},
    &(const sonde_tool){"second", SONDE_TOOL_ABI, second_options, sizeof(mock_tool),
                        create_second_tool, finalize_tool, dispose_tool, nullptr},
    nullptr,
};

static void clear_environment(void) {
  unsetenv("SONDE_OPTIONS");
}

TestSuite(options, .init = clear_environment);
TestSuite(tools, .init = clear_environment);

static sonde_engine *create_engine(const char *const *options, FILE *err) {
  sonde_engine_config config = {.tools = tools, .options = options, .err = err};
  sonde_engine *engine;
  sonde_error error = {};
  cr_assert(sonde_engine_new(&config, &engine, &error) == SONDE_OK, "%s",
            sonde_error_message(&error));
  return engine;
}

static void expect_engine_error(const char *const *options, sonde_status status,
                                const char *message) {
  sonde_engine_config config = {.tools = tools, .options = options};
  sonde_engine *engine = nullptr;
  sonde_error error = {};
  cr_assert(sonde_engine_new(&config, &engine, &error) == status, "%s", message);
  cr_assert(engine == nullptr);
  assert_string_equal(sonde_error_message(&error), message);
  sonde_error_clear(&error);
  cr_assert(sonde_engine_new(&config, &engine, nullptr) == status);
}

static void expect_bad_option(const char *option, const char *message) {
  expect_engine_error(SONDE_STRINGS("--first.list=a", option), SONDE_BAD_ARGUMENT, message);
  assert_string_equal(event_log, "");
}

Test(options, stores_each_option_type_in_its_field) {
  sonde_engine *engine = create_engine(
      SONDE_STRINGS("--first", "first.number=4294967295", "--first.colour=green",
                    "--first.text=a=b", "--first.list=one", "--first.list=", "--first.list=three"),
      nullptr);
  cr_assert(first_tool->flag && first_tool->number == UINT32_MAX && first_tool->color == 1);
  assert_string_equal(first_tool->string, "a=b");
  cr_assert(first_tool->list.count == 3);
  assert_string_equal(first_tool->list.items[0], "one");
  assert_string_equal(first_tool->list.items[1], "");
  assert_string_equal(first_tool->list.items[2], "three");
  sonde_engine_delete(engine);
}

Test(options, applies_default_and_implied_values) {
  sonde_engine *engine = create_engine(SONDE_STRINGS("--first.text"), nullptr);
  cr_assert(!first_tool->flag && first_tool->number == 7 && first_tool->list.count == 0);
  assert_string_equal(first_tool->string, "bare");
  sonde_engine_delete(engine);
}

Test(options, parses_quoted_environment_options_before_arguments) {
  setenv("SONDE_OPTIONS", " --first\t--first.number=1 --first.text=\"a b\" --first.list=x\n", 1);
  sonde_engine *engine =
      create_engine(SONDE_STRINGS("--first=false", "--first.number=2", "--first.list=y"), nullptr);
  cr_assert(!first_tool->flag && first_tool->number == 2 && first_tool->list.count == 2);
  assert_string_equal(first_tool->string, "a b");
  assert_string_equal(first_tool->list.items[0], "x");
  sonde_engine_delete(engine);
}

Test(options, reports_environment_errors_unless_environment_is_ignored) {
  setenv("SONDE_OPTIONS", "--first.text=\"a b", 1);
  expect_bad_option("--first",
                    "in SONDE_OPTIONS: unterminated double quote in '--first.text=\"a b'");
  setenv("SONDE_OPTIONS", "--nonsense", 1);
  expect_bad_option("--first", "in SONDE_OPTIONS: unknown option --nonsense");

  sonde_engine *engine;
  cr_assert(sonde_engine_new(&(sonde_engine_config){.ignores_environment = true}, &engine,
                             nullptr) == SONDE_OK);
  sonde_engine_delete(engine);
}

Test(options, rejects_unknown_option_and_suggests_closest_name) {
  expect_bad_option("--frist.number=1",
                    "unknown option --frist.number; did you mean --first.number?");
  expect_bad_option("--compiler-log",
                    "unknown option --compiler-log; did you mean --compiler.log?");
  expect_bad_option("--zebra", "unknown option --zebra");
  const char *huge = repeat_string("x", 1000);
  expect_bad_option(huge, format_string("unknown option --%s", huge));
}

Test(options, rejects_invalid_value_and_lists_valid_values) {
  expect_bad_option("--first=yes", "--first takes true|false, not 'yes'");
  expect_bad_option("--first.colour=gree", "--first.colour takes red|green, not 'gree'");
  expect_bad_option("--compiler=", "--compiler takes on|off|eager, not ''");
  expect_bad_option("--compiler", "--compiler requires a value: --compiler=on|off|eager");
  for (const char *const *bad =
           SONDE_STRINGS("", "-1", "1k", " 1", "4294967296", "99999999999999999999999");
       *bad; bad++) {
    expect_bad_option(
        format_string("--first.number=%s", *bad),
        format_string("--first.number takes an integer from 0 to 4294967295, not '%s'", *bad));
  }
}

Test(options, prints_help_for_each_option) {
  FILE *out = tmpfile();
  cr_assert(out);
  sonde_engine_print_options(&(sonde_engine_config){.tools = tools}, out);
  const char *help = read_stream(out);
  assert_contains(help, "  --first                     a flag\n");
  assert_contains(help, "  --first.number=N            a number (default: 7)\n");
  assert_contains(help, "  --first.text[=TEXT]         a text\n");
  assert_contains(help, "  --compiler=on|off|eager ");
  (void)fclose(out);
}

Test(tools, creates_only_tools_with_an_option_set) {
  sonde_engine_delete(
      create_engine(SONDE_STRINGS("--second", "--second", "--compiler=off"), nullptr));
  assert_string_equal(event_log,
                      "create second, finalize second, dispose second, release second, ");
}

Test(tools, finalizes_all_tools_once_before_disposing_any) {
  sonde_engine *engine = create_engine(SONDE_STRINGS("--second", "--first"), nullptr);
  cr_assert(sonde_engine_finalize(engine, nullptr) == SONDE_OK);
  cr_assert(sonde_engine_finalize(engine, nullptr) == SONDE_OK);
  sonde_engine_delete(engine);
  assert_string_equal(event_log, "create first, create second, finalize first, finalize second, "
                                 "dispose second, release second, dispose first, release first, ");
}

Test(tools, failed_create_fails_engine_and_releases_bindings) {
  expect_engine_error(SONDE_STRINGS("--first", "--second.fail=create"), SONDE_IO_ERROR,
                      "second cannot create");
  assert_string_equal(event_log,
                      repeat_string("create first, create second, dispose second, release second, "
                                    "dispose first, release first, ",
                                    2));
}

Test(tools, reports_every_finalize_error) {
  FILE *err = tmpfile();
  cr_assert(err);
  const char *const *options = SONDE_STRINGS("--first.fail=finalize", "--second.fail=finalize");
  sonde_engine *engine = create_engine(options, err);
  sonde_error error = {};
  cr_assert(sonde_engine_finalize(engine, &error) == SONDE_IO_ERROR);
  assert_string_equal(sonde_error_message(&error), "first cannot finalize");
  sonde_engine_delete(engine);
  assert_string_equal(read_stream(err), "sonde: second cannot finalize\n");

  sonde_engine_delete(create_engine(options, err));
  assert_contains(read_stream(err), "sonde: first cannot finalize\n");
  sonde_error_clear(&error);
  (void)fclose(err);
}
