// Tests the validation of language and tool descriptors in an engine configuration.
#include "tests/support/support.h"
#include <sonde/coverage.h>
#include <sonde/tiny.h>

static void expect_config_error(sonde_engine_config config, const char *message) {
  sonde_error error = {};
  sonde_engine *engine;
  cr_assert_eq(sonde_engine_new(&config, &engine, &error), SONDE_BAD_ARGUMENT, "%s", message);
  assert_string_equal(sonde_error_message(&error), message);
  sonde_error_clear(&error);
}

static sonde_engine_config make_language_config(const sonde_language *language) {
  static const sonde_language *languages[2];
  languages[0] = language;
  return (sonde_engine_config){.languages = languages};
}

static sonde_engine_config make_tool_config(const sonde_tool *tool) {
  static const sonde_tool *tools[2];
  tools[0] = tool;
  return (sonde_engine_config){.tools = tools};
}

static const char *format_abi_error(const char *id, uint64_t abi, const char *macro) {
  return format_string("%s was built for another version of Sonde (`abi` is %#llx, which differs "
                       "from %s); recompile it with the current headers",
                       id, (unsigned long long)abi, macro);
}

// The fields after `id` and `abi` hold invalid data, as they would with a different struct layout.
Test(configs, rejects_abi_mismatch_before_reading_other_fields) {
  sonde_language language;
  memset(&language, 1, sizeof language);
  language.id = "old";
  language.abi = SONDE_LANGUAGE_ABI - sizeof(void *);
  expect_config_error(make_language_config(&language),
                      format_abi_error("old", language.abi, "SONDE_LANGUAGE_ABI"));

  sonde_tool tool;
  memset(&tool, 1, sizeof tool);
  tool.id = "older";
  sonde_engine_config config = make_tool_config(&tool);
  expect_config_error(config, format_abi_error("older", tool.abi, "SONDE_TOOL_ABI"));
  FILE *help = tmpfile();
  cr_assert(help);
  sonde_engine_print_options(&config, help);
  assert_contains(read_stream(help), "--compiler=");
  (void)fclose(help);
}

Test(configs, reports_missing_required_field) {
  expect_config_error(make_language_config(&(sonde_language){}), "a language must define `id`");
  expect_config_error(make_language_config(&(sonde_language){.id = "x"}),
                      "x must set `.abi = SONDE_LANGUAGE_ABI`");
  sonde_language incomplete = sonde_tiny;
  incomplete.display = nullptr;
  expect_config_error(make_language_config(&incomplete), "tiny must define `display`");

  expect_config_error(make_tool_config(&(sonde_tool){}), "a tool must define `id`");
  expect_config_error(make_tool_config(&(sonde_tool){.id = "x"}),
                      "x must set `.abi = SONDE_TOOL_ABI`");
  expect_config_error(make_tool_config(&(sonde_tool){.id = "x", .abi = SONDE_TOOL_ABI}),
                      "x must define `create`");
}

Test(configs, rejects_duplicate_ids) {
  const sonde_language *languages[] = {&sonde_tiny, &sonde_tiny, nullptr};
  expect_config_error((sonde_engine_config){.languages = languages},
                      "duplicate language id 'tiny'");
  const sonde_tool *tools[] = {&sonde_coverage, &sonde_coverage, nullptr};
  expect_config_error((sonde_engine_config){.tools = tools}, "duplicate tool id 'coverage'");
}

Test(configs, rejects_option_without_tool_id_prefix) {
  sonde_tool misnamed = sonde_coverage;
  misnamed.id = "c";
  expect_config_error(make_tool_config(&misnamed),
                      "c's option --coverage must be named --c.coverage");
}
