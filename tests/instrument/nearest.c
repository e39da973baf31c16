// Tests of resolving a position to the nearest site.
#include "tests/support/fixture.h"

static const char program[] = "local a = 1 local b = 2\n" // 1
                              "\n"                        // 2
                              "local function f(x)\n"     // 3
                              "  -- comment\n"            // 4
                              "  if x then\n"             // 5
                              "    a = g(1,\n"            // 6
                              "          2)\n"            // 7
                              "\n"                        // 8
                              "  end\n"                   // 9
                              "end\n"                     // 10
                              "local function empty()\n"  // 11
                              "\n"                        // 12
                              "end\n"                     // 13
                              "b = 3\n";                  // 14

static const char *find_nearest_statement(uint32_t line, uint32_t column, bool by_end) {
  return format_matching_sites(
      &(sonde_filter){.nearest = {line, column, by_end, SONDE_TAG_STATEMENT}});
}

#define assert_nearest(line, column, by_end, expected)                \
  do {                                                                \
    const char *found = find_nearest_statement(line, column, by_end); \
    assert_string_equal(found, expected);                             \
  } while (0)

static void open_program(void) {
  fixture_open(&sonde_lua, nullptr);
  load_program(program);
}

Test(nearest, selects_first_start_or_last_end_on_line_without_column, .init = open_program,
     .fini = fixture_close) {
  assert_nearest(1, 0, false, "[local a = 1]");
  assert_nearest(1, 0, true, "[local b = 2]");
  assert_nearest(3, 0, false, "[local function f(x)]");
  assert_nearest(7, 0, true, "[a = g(1,]");
}

Test(nearest, prefers_exact_anchor_then_longer_site_with_column, .init = open_program,
     .fini = fixture_close) {
  assert_nearest(1, 13, false, "[local b = 2]");
  assert_nearest(1, 11, true, "[local a = 1]");
  assert_string_equal(
      format_matching_sites(&(sonde_filter){.nearest = {6, 9, .tags = SONDE_TAG_EXPRESSION}}),
      "[g(1,]");
}

Test(nearest, prefers_following_site_within_enclosing_site, .init = open_program,
     .fini = fixture_close) {
  assert_nearest(2, 0, false, "[local function f(x)]");
  assert_nearest(1, 12, false, "[local b = 2]");
  assert_nearest(7, 0, false, "[a = g(1,]"); // line 7 continues the statement on line 6
  assert_nearest(8, 0, false, "[a = g(1,]"); // no later statement exists inside the `if`
}

Test(nearest, position_in_nested_function_resolves_within_it, .init = open_program,
     .fini = fixture_close) {
  assert_nearest(4, 0, false, "[if x then]");
  assert_nearest(12, 0, false, "");
}

Test(nearest, base_filter_restricts_candidates, .init = open_program, .fini = fixture_close) {
  sonde_filter filter = {.without_lines = SONDE_RANGES({3, 14}),
                         .nearest = {.line = 2, .tags = SONDE_TAG_STATEMENT}};
  assert_string_equal(format_matching_sites(&filter), "[b = 3]");
  filter.exclude = SONDE_STRINGS("test");
  assert_string_equal(format_matching_sites(&filter), "");
}

static void narrow_root_section(sonde_root *root, sonde_root_info *info) {
  assert_string_equal(info->name, "n");
  (void)root;
  info->start = 4;
  info->length = 2;
}

Test(nearest, position_outside_roots_matches_only_later_on_same_line) {
  fixture_open(&toy_language, nullptr);
  toy.before_publishing = narrow_root_section;
  load_program("n(  s1)\n   \n");
  assert_nearest(1, 2, false, "s1");
  assert_nearest(1, 7, false, "");
  assert_nearest(2, 0, false, "");
  assert_nearest(99, 0, false, "");
  fixture_close();
}

static const sonde_node *find_fixed_nearest_node(const sonde_root *root, uint32_t offset,
                                                 sonde_tags tags) {
  log_event("%u/%x", offset, tags);
  return sonde_child_node(toy_find_child((sonde_root *)root, "s1"));
}

Test(nearest, language_hook_overrides_search) {
  sonde_language language = toy_language;
  language.find_nearest = find_fixed_nearest_node;
  fixture_open(&language, nullptr);
  load_program("r(s1\n\ns2)");
  assert_nearest(2, 0, false, "5/4 s1");
  assert_nearest(3, 0, false, "s2");
  fixture_close();
}

TOY_TEST(nearest, binding_moves_when_nearer_section_is_loaded) {
  sonde_filter filter = {.nearest = {.line = 2, .tags = SONDE_TAG_STATEMENT}};
  sonde_section_listener sections = {.on_load = log_section, .data = ""};
  assert_ok(sonde_attach_section_listener(embedder, &filter, &sections, nullptr, nullptr));
  attach_listener(&filter, make_recording_listener(""));
  sonde_program *outer = load_program("r(s1 n1\n   \ns2)");
  assert_event_log(":s2");
  assert_run_events(outer, "+s2 -s2");

  assert_ok(toy_replace_node(toy_get_latest_root(), "n1", "s3", 8));
  assert_event_log(":s3");
  assert_run_events(outer, "+s3 -s3");
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "s3");
}

LUA_TEST(nearest, binding_attached_before_load_resolves_to_innermost_function) {
  attach_listener(&(sonde_filter){.nearest = {.line = 3, .tags = SONDE_TAG_STATEMENT}},
                  make_recording_listener(""));
  assert_run_events(
      load_program("local function f()\n local function g()\n\n a = 1\n end\n g()\n end\n f()"),
      "+[a = 1] -[a = 1]");
}

Test(nearest, attach_rejects_nearest_with_inputs, .init = open_program, .fini = fixture_close) {
  cr_assert_eq(sonde_attach_factory(embedder, &(sonde_filter){.nearest.line = 1},
                                    &(sonde_factory){.inputs = STATEMENT_FILTER}, nullptr, nullptr),
               SONDE_BAD_ARGUMENT);
}
