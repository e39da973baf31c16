// Tests of each filter criterion.
#include "tests/support/fixture.h"
#include <stdlib.h>

#define assert_matches(expected, ...)                                        \
  do {                                                                       \
    const char *found = format_matching_sites(&(sonde_filter){__VA_ARGS__}); \
    assert_string_equal(found, expected);                                    \
  } while (0)

// The inclusive byte offsets of the sites in LAYOUT: r 0-19, s1 2-11, e1 5-6, e2 9-10, s2 15-16.
#define LAYOUT "r(s1(e1\n e2)\n  s2 \n)"

Test(filters, combines_criteria_with_and_and_values_with_or) {
  fixture_open(&toy_language, nullptr);
  load_program(LAYOUT);
  assert_string_equal(format_matching_sites(nullptr), "r s1 e1 e2 s2");
  assert_matches("r s1 e1 e2 s2", 0);
  assert_matches("r e1 e2", .tags = SONDE_TAG_ROOT | SONDE_TAG_EXPRESSION);
  assert_matches("s1 e1 s2", .without_tags = SONDE_TAG_ROOT,
                 .first_lines = SONDE_RANGES({1, 2}, {3, 4}));
  assert_matches("r s1", .lines = SONDE_RANGES({1, 2}),
                 .also = &(sonde_filter){.lines = SONDE_RANGES({2, 3})});
  assert_matches("", .tags = SONDE_TAG_ROOT, .also = STATEMENT_FILTER);
  fixture_close();
}

Test(filters, empty_positive_criterion_matches_nothing) {
  fixture_open(&toy_language, nullptr);
  load_program("r");
  sonde_ranges none = {&(sonde_range){}, 0};
  assert_matches("", .lines = none);
  assert_matches("", .sources = (sonde_source *[]){nullptr});
  assert_matches("", .sections = &(sonde_section){});
  assert_matches("", .include = (const char *[]){nullptr});
  assert_matches("", .languages = (const char *[]){nullptr});
  assert_matches("r", .without_lines = none, .exclude = (const char *[]){nullptr});
  fixture_close();
}

TOY_TEST(filters, attach_copies_filter) {
  char *pattern = strdup("te*");
  sonde_range *line = malloc(sizeof *line);
  if (!pattern || !line) abort();
  *line = (sonde_range){1, 2};
  attach_listener(&(sonde_filter){.include = SONDE_STRINGS(pattern),
                                  .also = &(sonde_filter){.lines = {line, 1}}},
                  make_recording_listener(""));
  pattern[0] = 'x';
  *line = (sonde_range){5, 6};
  assert_run_events(load_program("r"), "+r -r");
  free(pattern);
  free(line);
}

static bool has_source_name(void *name, const sonde_source *source) {
  return strcmp(sonde_source_describe(source)->name, name) == 0;
}

Test(filters, matches_sources_by_identity_pattern_predicate_mime_type_and_language) {
  fixture_open(&toy_language, nullptr);
  sonde_source *source;
  sonde_source_info info = {.name = "one", .path = "/lib/one.toy", .text = "r1", .length = 2};
  assert_ok(sonde_source_new(&info, &source, nullptr));
  load_source(source);
  load_named_program("two", "r2");
  assert_matches("r1", .sources = SONDE_SOURCES(source));
  assert_matches("r1 r2", .include = SONDE_STRINGS("/lib/*", "t?o"));
  assert_matches("r2", .exclude = SONDE_STRINGS("*.toy"));
  assert_matches("r2", .predicate = has_source_name, .predicate_data = "two");
  assert_matches("r1 r2", .mime_types = SONDE_STRINGS("text/x-lua", "text/x-toy"));
  assert_matches("", .mime_types = SONDE_STRINGS("text/x-lua"));
  assert_matches("r1 r2", .languages = SONDE_STRINGS("toy"));
  assert_matches("", .languages = SONDE_STRINGS("lua"));
  sonde_source_release(source);
  fixture_close();
}

Test(filters, half_open_ranges_match_by_overlap) {
  fixture_open(&toy_language, nullptr);
  load_program(LAYOUT);
  assert_matches("r s1 e2", .lines = SONDE_RANGES({2, 3}));
  assert_matches("", .lines = SONDE_RANGES({2, 2}));
  assert_matches("e2", .first_lines = SONDE_RANGES({2, 3}));
  assert_matches("s1 e2", .last_lines = SONDE_RANGES({2, 3}));
  assert_matches("e1 s2", .without_lines = SONDE_RANGES({2, 3}));

  assert_matches("r s1 e1", .offsets = SONDE_RANGES({6, 9}));
  assert_matches("r s1", .offsets = SONDE_RANGES({7, 9})); // e1 ends at offset 7, exclusive
  assert_matches("e1 e2 s2", .without_offsets = SONDE_RANGES({7, 9}));

  assert_matches("s1 e2 s2", .columns = SONDE_RANGES({3, 4}));
  assert_matches("s1 s2", .first_columns = SONDE_RANGES({3, 4}));
  assert_matches("e2", .last_columns = SONDE_RANGES({3, 4}));
  assert_matches("r e1", .without_columns = SONDE_RANGES({3, 4}));
  fixture_close();
}

Test(filters, section_outside_source_matches_only_negated_ranges) {
  fixture_open(&toy_language, nullptr);
  load_program("r(s1)");
  assert_ok(toy_replace_node(toy_get_latest_root(), "s1", "s2", 100));
  assert_matches("r", .lines = SONDE_RANGES({1, 1000}));
  assert_matches("r", .offsets = SONDE_RANGES({0, 1000}));
  assert_matches("s2", .without_lines = SONDE_RANGES({1, 1000}));
  fixture_close();
}

static const char *get_attach_error(sonde_filter filter) {
  cr_assert_eq(
      sonde_attach_listener(embedder, &filter, &(sonde_listener){}, nullptr, &fixture.error),
      SONDE_BAD_ARGUMENT);
  return get_run_error();
}

Test(filters, attach_rejects_malformed_filter) {
  fixture_open(&toy_language, nullptr);
  assert_contains(get_attach_error((sonde_filter){.lines = SONDE_RANGES({0, 2})}),
                  "lines cannot be {0, 2}");
  assert_contains(get_attach_error((sonde_filter){.last_columns = SONDE_RANGES({3, 2})}),
                  "last_columns");
  assert_contains(get_attach_error((sonde_filter){.offsets = SONDE_RANGES({-1, 2})}), "at least 0");
  assert_contains(get_attach_error((sonde_filter){.lines = {nullptr, 1}}), "no items");
  assert_contains(get_attach_error((sonde_filter){.nearest.column = 1}), "nearest.line is 0");
  assert_contains(get_attach_error((sonde_filter){.also = &(sonde_filter){.nearest.line = 1}}),
                  "outermost");
  fixture_close();
}

static bool has_name(void *expected, const char *name) {
  return expected ? name && strcmp(name, expected) == 0 : !name;
}

static void store_site(void *out, const sonde_site *site) {
  *(sonde_site *)out = *site;
}

Test(filters, root_criteria_exclude_nested_functions) {
  fixture_open(&sonde_lua, nullptr);
  load_program("local function outer()\n a = 1\n return function()\n b = 2\n end\n end");
  sonde_site site;
  sonde_filter first = {.tags = SONDE_TAG_STATEMENT, .first_lines = SONDE_RANGES({2, 3})};
  assert_ok(sonde_query_sites(embedder, &first, store_site, &site, nullptr));
  assert_matches("[a = 1]", .tags = SONDE_TAG_STATEMENT, .sections = SONDE_SECTIONS(site.section));
  assert_matches("[a = 1] [return function()]", .tags = SONDE_TAG_STATEMENT,
                 .root_sections = SONDE_SECTIONS(sonde_root_section(site.root)));
  assert_matches("[a = 1] [return function()]", .tags = SONDE_TAG_STATEMENT, .root_name = has_name,
                 .predicate_data = "outer");
  assert_matches("[b = 2]", .tags = SONDE_TAG_STATEMENT, .root_name = has_name);
  fixture_close();
}

static void mark_root_internal(sonde_root *, sonde_root_info *info) {
  info->is_internal = strcmp(info->name, "r2") == 0;
}

Test(filters, matches_internal_code_unless_skip_internal_is_set) {
  fixture_open(&toy_language, nullptr);
  sonde_source_info info = {.name = "inner", .text = "x", .length = 1, .internal = true};
  assert_ok(sonde_source_new(&info, &toy.inner_source, nullptr));
  toy.before_publishing = mark_root_internal;
  load_program("r1(i1 s1)");
  load_program("r2(s2)");
  assert_matches("r1 i1 s1 r2 s2", 0);
  assert_matches("r1 s1", .skip_internal = true);
  sonde_source_release(toy.inner_source);
  fixture_close();
}

static const char *format_filter(const sonde_filter *filter) {
  FILE *out = tmpfile();
  cr_assert(out);
  sonde_filter_print(filter, out);
  const char *text = read_stream(out);
  (void)fclose(out);
  return text;
}

Test(filters, print_lists_all_criteria) {
  sonde_source *source = source_new("a.toy", "r");
  assert_string_equal(format_filter(nullptr), "everything");
  sonde_filter more = {.without_tags = SONDE_FIRST_OWN_TAG, .languages = (const char *[]){nullptr}};
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT | SONDE_TAG_CALL,
                         .lines = SONDE_RANGES({3, 5}, {9, 10}),
                         .nearest = {.line = 4, .column = 2},
                         .root_sections = SONDE_SECTIONS({source, 0, 1}),
                         .sources = SONDE_SOURCES(source),
                         .exclude = SONDE_STRINGS("*/vendor/*"),
                         .skip_internal = true,
                         .also = &more};
  assert_string_equal(format_filter(&filter),
                      "tags statement|call, lines 3..5|9..10, nearest to 4:2, "
                      "root_sections a.toy@0+1, sources a.toy, exclude */vendor/*, "
                      "skip_internal, without_tags #11, languages (none)");
  sonde_source_release(source);
}

// Tag registration

Test(tags, registers_custom_tags_by_name) {
  fixture_open(&toy_language, nullptr);
  load_program("r(o1 s1)");
  sonde_tags odd, custom_tag, repeated_tag, statement;
  assert_ok(sonde_tag_named(embedder, "odd", &odd, nullptr));
  assert_ok(sonde_tag_named(embedder, "mine", &custom_tag, nullptr));
  assert_ok(sonde_tag_named(embedder, "mine", &repeated_tag, nullptr));
  assert_ok(sonde_tag_named(embedder, "statement", &statement, nullptr));
  cr_assert(custom_tag == repeated_tag && custom_tag != odd && statement == SONDE_TAG_STATEMENT);
  assert_matches("o1", .tags = odd | custom_tag);

  int count = 0;
  while (sonde_tag_named(embedder, format_string("%d", count), &repeated_tag, nullptr) == SONDE_OK)
    count++;
  cr_assert_eq(count, 19);
  fixture_close();
}

Test(tags, undeclared_tag_never_matches) {
  sonde_language limited_language = toy_language;
  limited_language.tags = SONDE_TAG_ROOT | SONDE_TAG_STATEMENT;
  fixture_open(&limited_language, nullptr);
  load_program("r(e1 l(s1) x1)");
  assert_matches("", .tags = SONDE_TAG_EXPRESSION | SONDE_TAG_LOOP);
  assert_matches("r l s1", .without_tags = SONDE_TAG_LOOP);

  sonde_root *root = toy_get_latest_root();
  sonde_tags tags;
  assert_ok(sonde_query_tags(embedder, root, sonde_child_node(toy_find_child(root, "l")), &tags,
                             nullptr));
  cr_assert_eq(tags, SONDE_TAG_STATEMENT);
  assert_ok(sonde_query_tags(embedder, root, sonde_child_node(toy_find_child(root, "x1")), &tags,
                             nullptr));
  cr_assert_eq(tags, 0);
  fixture_close();
}
