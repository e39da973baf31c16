// Tests of section listeners and site queries.
#include "tests/support/fixture.h"

static sonde_binding *handle;

static void attach_section_listener(const sonde_filter *filter, sonde_section_listener listener) {
  assert_ok(sonde_attach_section_listener(embedder, filter, &listener, &handle, nullptr));
}

TOY_TEST(sections, reports_sites_in_preorder_on_load_and_unload) {
  attach_section_listener(
      MAKE_TAG_FILTER(SONDE_TAG_STATEMENT | SONDE_TAG_EXPRESSION),
      (sonde_section_listener){.on_load = log_section, .on_unload = log_section, .data = ""});
  load_program("r(s1(e1(e2) x1) s2)");
  assert_event_log(":s1 :e1 :e2 :s2");
  toy_unload_root(toy_get_latest_root());
  assert_event_log("~s1 ~e1 ~e2 ~s2");
}

TOY_TEST(sections, replays_loaded_roots_with_include_existing) {
  load_program("r1");
  load_program("r2");
  attach_section_listener(nullptr, (sonde_section_listener){.on_load = log_section, .data = "A"});
  attach_section_listener(
      nullptr,
      (sonde_section_listener){.on_load = log_section, .data = "B", .include_existing = true});
  assert_event_log("B:r1 B:r2");
}

TINY_TEST(sections, reports_each_node_of_shared_section) {
  attach_section_listener(MAKE_TAG_FILTER(SONDE_TAG_LOOP | SONDE_TAG_BRANCH),
                          (sonde_section_listener){.on_load = log_section, .data = ""});
  load_program("while 0 {}");
  assert_event_log(":[while 0] :[while 0]");
}

static void query_sites_and_dispose_binding(void *name, const sonde_event *event) {
  log_section(name, event);
  assert_ok(sonde_query_sites(embedder, STATEMENT_FILTER, log_site, nullptr, nullptr));
  sonde_binding_dispose(handle);
}

TOY_TEST(sections, listener_can_query_and_dispose_itself_during_replay) {
  load_program("r(s1 s2)");
  attach_section_listener(nullptr,
                          (sonde_section_listener){.on_load = query_sites_and_dispose_binding,
                                                   .on_release = log_release,
                                                   .data = "A",
                                                   .include_existing = true});
  assert_event_log("A:r s1 s2 A.released");
}

TOY_TEST(sections, query_attaches_no_binding) {
  load_program("r(s1)");
  assert_string_equal(format_matching_sites(STATEMENT_FILTER), "s1");
  assert_run_events(load_program("r(s2)"), "");
}

static void unload_and_log_site(void *root, const sonde_site *site) {
  toy_unload_root(root);
  log_site(nullptr, site);
}

TOY_TEST(sections, site_stays_valid_when_root_is_unloaded_in_callback) {
  load_program("r(s1 s2)");
  assert_ok(sonde_query_sites(embedder, STATEMENT_FILTER, unload_and_log_site,
                              toy_get_latest_root(), nullptr));
  assert_event_log("s1");
}
