// Tests of lazy wrapper insertion and removal.
#include "ast/root.h"
#include "instrument/handler_internal.h"
#include "tests/support/fixture.h"

static const sonde_listener empty_listener = {};

TOY_TEST(wrapping, wraps_nothing_without_execution_binding) {
  sonde_section_listener sections = {.on_load = log_section, .data = ""};
  assert_ok(sonde_attach_section_listener(embedder, nullptr, &sections, nullptr, nullptr));
  warm_up_program(load_program("r(s1(e1))"));
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "");
}

TOY_TEST(wrapping, attach_defers_wrapping_until_first_run) {
  warm_up_program(load_program("r(s1(e1))"));
  sonde_root *old = toy_get_latest_root();
  sonde_program *program = load_program("r(s2(e2))");
  attach_listener(STATEMENT_FILTER, empty_listener);
  assert_string_equal(format_wrapped_sites(old), "s1");
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "");
  assert_ok(run_program(program));
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "s2");
}

TOY_TEST(wrapping, wraps_and_reports_only_nodes_with_tag_and_section) {
  attach_listener(nullptr, empty_listener);
  warm_up_program(load_program("r(n1(s1) x1(e1))"));
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "r s1 e1");
  assert_string_equal(format_matching_sites(nullptr), "r s1 e1");
}

static void hide_root(sonde_root *, sonde_root_info *info) {
  info->is_hidden = true;
}

TOY_TEST(wrapping, hidden_root_is_neither_wrapped_nor_reported) {
  toy.before_publishing = hide_root;
  attach_listener(nullptr, make_recording_listener(""));
  assert_run_events(load_program("r(s1)"), "");
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "");
  assert_string_equal(format_matching_sites(nullptr), "");
}

TOY_TEST(wrapping, all_bindings_share_one_wrapper) {
  attach_listener(STATEMENT_FILTER, empty_listener);
  attach_counter(STATEMENT_FILTER);
  warm_up_program(load_program("r(s1)"));
  const sonde_node *wrapper = sonde_child_get_raw_node(toy_find_child(toy_get_latest_root(), "s1"));
  attach_listener(nullptr, empty_listener);
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "r s1");
  cr_assert_eq(sonde_child_get_raw_node(toy_find_child(toy_get_latest_root(), "s1")), wrapper);
}

TOY_TEST(wrapping, wrapper_is_removed_at_first_event_after_dispose) {
  sonde_binding *binding = attach_listener(STATEMENT_FILTER, empty_listener);
  sonde_program *program = load_program("r(s1 t1 s2)");
  warm_up_program(program);
  sonde_binding_dispose(binding);
  assert_contains(format_wrapped_sites(toy_get_latest_root()), "s1 t1");
  cr_assert_eq(run_program(program), SONDE_GUEST_ERROR);
  const char *remaining = format_wrapped_sites(toy_get_latest_root());
  // The wrapper of s2 remains because s2 never executes, unless a compiler snapshot has removed it.
  cr_assert(strcmp(remaining, "s2") == 0 ||
                (strstr(fixture_compiler_option, "eager") && !*remaining),
            "%s", remaining);
}

TOY_TEST(wrapping, binding_list_is_empty_after_last_dispose) {
  sonde_binding *bindings[] = {attach_listener(nullptr, empty_listener),
                               attach_listener(nullptr, empty_listener),
                               attach_listener(nullptr, empty_listener)};
  warm_up_program(load_program("r(s1)"));
  const sonde__handler *handler =
      sonde__get_handler(sonde__as_root(toy_get_latest_root())->shared_state);
  for (int i = 0; i < 3; i++) {
    cr_assert(!sonde__list_is_empty(&handler->bindings[SONDE__EXECUTION]));
    sonde_binding_dispose(bindings[i]);
  }
  cr_assert(sonde__list_is_empty(&handler->bindings[SONDE__EXECUTION]));
}
