// Tests of node specialization, replacement and fusion in instrumented trees.
#include "tests/support/fixture.h"

#define EXPRESSIONS MAKE_TAG_FILTER(SONDE_TAG_EXPRESSION)

static const sonde_kind *get_node_kind(const char *name) {
  return sonde_child_node(toy_find_child(toy_get_latest_root(), name))->kind;
}

static bool create_logging_listener(void *data, const sonde_event *event, sonde_listener *out) {
  log_event("new:%s", get_site_name(event->site));
  *out = make_recording_listener(data);
  return true;
}

TOY_TEST(tree_rewrite, kind_change_preserves_wrapper_and_site_state) {
  attach_factory(STATEMENT_FILTER, (sonde_factory){.create = create_logging_listener, .data = ""});
  sonde_program *program = load_program("r(s1)");
  warm_up_program(program);
  sonde_root *root = toy_get_latest_root();
  const sonde_node *wrapper = sonde_child_get_raw_node(toy_find_child(root, "s1"));
  sonde_root_begin_change(root);
  sonde_node_become(sonde_child_node(toy_find_child(root, "s1")), &toy_throw);
  sonde_root_end_change(root);
  assert_run_events(program, "+s1 -s1!error");
  cr_assert_eq(sonde_child_get_raw_node(toy_find_child(root, "s1")), wrapper);
}

static void log_source(void *, const sonde_event *event, sonde_source *source) {
  log_event("%s:%s", event->type == SONDE_EVENT_SOURCE_LOAD ? "load" : "run",
            sonde_source_describe(source)->name);
}

TOY_TEST(tree_rewrite, replacement_wraps_and_reports_new_nodes_and_sources) {
  toy.inner_source = source_new("inner", "text");
  attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  sonde_binding *counter = attach_counter(STATEMENT_FILTER);
  sonde_program *program = load_program("r(s1(e1) s2)                ");
  warm_up_program(program);
  sonde_section_listener sections = {.on_load = log_section, .data = ""};
  assert_ok(sonde_attach_section_listener(embedder, nullptr, &sections, nullptr, nullptr));
  sonde_source_listener sources = {.on_load = log_source, .on_run = log_source};
  assert_ok(sonde_attach_source_listener(embedder, nullptr, &sources, nullptr, nullptr));

  assert_ok(toy_replace_node(toy_get_latest_root(), "s1", "s3(@ i1)", 13));
  assert_event_log("load:inner run:inner :s3 :i1");
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "s3 s1 i1 s2");
  assert_run_events(program, "+s3 +s1 -s1 +i1 -i1 -s3 +s2 -s2");
  assert_string_equal(format_counts(counter), "s1=12 s2=12 s3=6 i1=6");
  sonde_source_release(toy.inner_source);
}

TOY_TEST(tree_rewrite, replacement_does_not_report_duplicate_section) {
  sonde_section_listener sections = {.on_load = log_section, .data = ""};
  assert_ok(sonde_attach_section_listener(embedder, STATEMENT_FILTER, &sections, nullptr, nullptr));
  load_program("r(s1 s2)");
  assert_event_log(":s1 :s2");
  assert_ok(toy_replace_node(toy_get_latest_root(), "s1", "s9", 2));
  assert_event_log("");
  assert_string_equal(format_matching_sites(STATEMENT_FILTER), "s2 s9");
}

static sonde_value replace_own_subtree(sonde_node *, sonde_frame *frame) {
  if (!is_warming_up) assert_ok(toy_replace_node(frame->root, "s1", "s7", 0));
  return sonde_null();
}

TOY_TEST(tree_rewrite, subtree_replaced_during_execution_sends_remaining_events) {
  toy.hook = replace_own_subtree;
  sonde_binding *binding = attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  sonde_program *program = load_program("r(s1(h1 s2) s3)");
  warm_up_program(program);
  assert_ok(run_program(program));
  assert_event_log("+s1 +h1 -h1 +s2 -s2 -s1 +s3 -s3");
  assert_run_events(program, "+s7 -s7 +s3 -s3");

  // Removing the old wrapper must not restore the replaced node.
  sonde_binding_dispose(binding);
  assert_run_events(program, "");
  cr_assert(toy_find_child(toy_get_latest_root(), "s7") &&
            !toy_find_child(toy_get_latest_root(), "s1"));
}

TOY_TEST(tree_rewrite, node_is_unfused_only_while_binding_matches_hidden_child) {
  sonde_program *program = load_program("r(f1(e1))");
  attach_listener(STATEMENT_FILTER, make_recording_listener("A"));
  assert_run_events(program, "A+f1 A-f1");
  cr_assert_eq(get_node_kind("f1"), &toy_fused);

  sonde_binding *first = attach_listener(EXPRESSIONS, make_recording_listener("B"));
  sonde_binding *second = attach_counter(EXPRESSIONS);
  assert_run_events(program, "A+f1 B+e1 B-e1 A-f1");
  sonde_binding_dispose(first);
  assert_run_events(program, "A+f1 A-f1");
  assert_string_equal(format_counts(second), "e1=12");
  sonde_binding_dispose(second);
  cr_assert_eq(get_node_kind("f1"), &toy_fused);
  assert_run_events(program, "A+f1 A-f1");
}

TOY_TEST(tree_rewrite, filter_without_tags_matches_hidden_children) {
  attach_listener(&(sonde_filter){.without_tags = SONDE_TAG_ROOT}, make_recording_listener(""));
  assert_run_events(load_program("r(f1(e1))"), "+f1 +e1 -e1 -f1");
}

TOY_TEST(tree_rewrite, unfused_children_send_events_to_all_bindings) {
  sonde_program *program = load_program("r(f1(e1 s1))");
  attach_listener(STATEMENT_FILTER, make_recording_listener("A"));
  assert_run_events(program, "A+f1 A-f1");
  attach_listener(EXPRESSIONS, (sonde_listener){});
  assert_run_events(program, "A+f1 A+s1 A-s1 A-f1");
}

static void attach_expression_listener(void *, const sonde_event *event) {
  if (is_warming_up) return;
  attach_listener(EXPRESSIONS, make_recording_listener("B"));
  log_event("%u+%u", event->site->section.start, event->site->section.length);
}

TOY_TEST(tree_rewrite, unfusing_during_enter_preserves_section) {
  attach_listener(
      STATEMENT_FILTER,
      (sonde_listener){.on_enter = attach_expression_listener, .on_exit = log_exit, .data = "A"});
  sonde_program *program = load_program("r(f1(e1))");
  warm_up_program(program);
  assert_ok(run_program(program));
  const char *events = take_event_log();
  assert_contains(events, "2+6");
  assert_contains(events, "A-f1");
  const sonde_node *node = sonde_child_node(toy_find_child(toy_get_latest_root(), "f1"));
  cr_assert(node->kind == &toy_list && node->start == 2 && node->length == 6);
}

TOY_TEST(tree_rewrite, fusion_is_deferred_until_probe_is_removed) {
  sonde_binding *binding = attach_listener(EXPRESSIONS, make_recording_listener(""));
  sonde_program *program = load_program("r(s1(e1))");
  warm_up_program(program);
  sonde_root *root = toy_get_latest_root();
  sonde_root_begin_change(root);
  sonde_node_fuse(root, sonde_child_node(toy_find_child(root, "s1")), &toy_fused,
                  SONDE_TAG_EXPRESSION);
  sonde_root_end_change(root);
  assert_run_events(program, "+e1 -e1");
  sonde_binding_dispose(binding);
  cr_assert_eq(get_node_kind("s1"), &toy_fused);
}

// A `prepare_tags` hook that adds expression nodes only when a binding requests them.
static void add_expressions(sonde_root *root, sonde_tags tags) {
  log_event("requested:%x", tags);
  if (!(tags & SONDE_TAG_EXPRESSION)) return;
  sonde_child *slot = toy_find_child(root, "n1");
  assert_ok(sonde_root_replace(root, slot, toy_build_tree(root, "e1", 2, nullptr)));
}

static const sonde_language *make_lazy_toy_language(void) {
  static sonde_language language;
  language = toy_language;
  language.prepare_tags = add_expressions;
  return &language;
}

FIXTURE_TEST(tree_rewrite, prepare_tags_receives_each_requested_tag_before_wrapping,
             make_lazy_toy_language(), nullptr) {
  sonde_program *program = load_program("r(n1 s1)");
  attach_listener(STATEMENT_FILTER, (sonde_listener){});
  assert_event_log("");
  assert_ok(run_program(program));
  assert_event_log("requested:4");
  warm_up_program(program);

  sonde_section_listener sections = {.on_load = log_section, .data = ""};
  assert_ok(sonde_attach_section_listener(embedder, nullptr, &sections, nullptr, nullptr));
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_STATEMENT | SONDE_TAG_EXPRESSION),
                  make_recording_listener(""));
  assert_event_log("requested:8 :e1");
  assert_run_events(program, "+e1 -e1 +s1 -s1");
}
