// Tests of the --instrument.trace and --instrument.verify options.
#include "tests/support/fixture.h"
#include <setjmp.h>

Test(trace, logs_binding_root_and_wrapper_changes) {
  fixture_open(&toy_language, SONDE_STRINGS("--instrument.trace"));
  sonde_program *program = load_program("r(s1 e1)");
  assert_ok(run_program(program));
  sonde_binding *binding = attach_listener(STATEMENT_FILTER, (sonde_listener){});
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_LOOP), (sonde_listener){});
  assert_ok(run_program(program));
  sonde_binding_dispose(binding);
  assert_ok(run_program(program));
  toy_unload_root(toy_get_latest_root());
  assert_string_equal(read_error_output(),
                      "instrument: root r at test:1:1 loaded\n"
                      "instrument: root r at test:1:1 first run\n"
                      "instrument: binding 1 attached: embedder's listener, for tags statement\n"
                      "instrument: wrapper inserted: list at test:1:3\n"
                      "instrument: root r at test:1:1 visited for binding 1: 1 hit, 2 missed\n"
                      "instrument: binding 2 attached: embedder's listener, for tags loop\n"
                      "instrument: root r at test:1:1 skipped for binding 2\n"
                      "instrument: chain built: list at test:1:3\n"
                      "instrument: binding 1 disposed: embedder's listener, for tags statement\n"
                      "instrument: wrapper invalidated: list at test:1:3\n"
                      "instrument: wrapper removed: list at test:1:3\n"
                      "instrument: root r at test:1:1 unloaded\n");
  fixture_close();
}

#define VERIFY SONDE_STRINGS("--instrument.verify")
#define VERIFIED_TEST(name) FIXTURE_TEST(verify, name, &toy_language, VERIFY)

// Asserts that there is exactly one diagnostic, which starts with `prefix` and contains `hint`.
static void assert_diagnostic(const char *prefix, const char *hint) {
  sonde_context_delete(fixture.context);
  fixture.context = nullptr;
  const char *output = read_error_output();
  assert_contains(output, format_string("sonde: verify: toy's %s", prefix));
  assert_contains(output, hint);
  cr_assert_eq(sonde_engine_finalize(fixture.engine, &fixture.error), SONDE_BAD_STATE);
  cr_assert(strcmp(get_run_error(), "--instrument.verify reported 1 error") == 0, "%s", output);
}

static sonde_node *find_node(sonde_root *root, sonde_root_info *info, const char *name) {
  root->body.node = info->body;
  return sonde_child_node(toy_find_child(root, name));
}

VERIFIED_TEST(valid_trees_produce_no_diagnostics) {
  sonde_program *program = load_program("r(s1(e1 o1) l(f1(e2) b1) c1 n1)");
  warm_up_program(program);
  attach_listener(nullptr, (sonde_listener){});
  assert_ok(toy_replace_node(toy_get_latest_root(), "n1", "s3", 28));
  warm_up_program(program);
  toy_unload_root(toy_get_latest_root());
  assert_string_equal(read_error_output(), "");
  assert_ok(sonde_engine_finalize(fixture.engine, nullptr));
}

static const sonde_kind kind_without_fields = {.name = "no_fields", .size = sizeof(toy_node)};

static void remove_field_descriptors(sonde_root *root, sonde_root_info *info) {
  find_node(root, info, "s1")->kind = &kind_without_fields;
}

VERIFIED_TEST(reports_child_missing_from_descriptor) {
  toy.before_publishing = remove_field_descriptors;
  load_program("r(s1(s2))");
  load_program("r(s1(s2))"); // each diagnostic is reported once per kind
  assert_diagnostic("'no_fields' node at test:1:3 references a node", "SONDE_CHILD");
}

VERIFIED_TEST(reports_constant_field_modified_outside_change) {
  warm_up_program(load_program("r(s1)"));
  ((toy_node *)sonde_child_node(toy_find_child(toy_get_latest_root(), "s1")))->number = 5;
  assert_diagnostic("'list' node at test:1:3 has had", "sonde_root_begin_change");
}

static void widen_section(sonde_root *root, sonde_root_info *info) {
  find_node(root, info, "e1")->length += 3;
}

VERIFIED_TEST(reports_section_outside_parent) {
  toy.before_publishing = widen_section;
  load_program("r(s1(e1) s2)");
  assert_diagnostic("'list' node at test:1:6 has a section outside",
                    "extend the enclosing section");
}

VERIFIED_TEST(reports_section_outside_source) {
  toy.before_publishing = widen_section;
  load_program("r(s1 e1)");
  assert_diagnostic("'list' node at test:1:6 has a section that ends beyond its source",
                    "in bytes");
}

static void add_try_tag(sonde_root *root, sonde_root_info *info) {
  find_node(root, info, "s1")->tags |= SONDE_TAG_TRY;
}

VERIFIED_TEST(reports_undeclared_tag) {
  toy.before_publishing = add_try_tag;
  load_program("r(s1)");
  assert_diagnostic("'list' node at test:1:3 has a tag", "add it to `tags`");
}

VERIFIED_TEST(reports_root_without_statements) {
  load_program("r");
  load_program("r(e1)");
  assert_diagnostic("'list' node at test:1:1 is a root with code but no statement",
                    "SONDE_TAG_STATEMENT");
}

static sonde_value execute_loop_without_poll(sonde_node *node, sonde_frame *frame) {
  for (int i = 0; i < 300000; i++) (void)sonde_sequence(&((toy_node *)node)->children, frame);
  return sonde_null();
}

VERIFIED_TEST(reports_loop_without_poll) {
  toy.hook = execute_loop_without_poll;
  assert_ok(run_program(load_program("r(h1(s1(e1)))")));
  assert_diagnostic("'hook' node at test:1:3 loops without polling", "sonde_loop_new");
}

static jmp_buf jump_target;

// The outer hook node runs its children, and the inner hook node exits them with longjmp.
static sonde_value execute_longjmp_hook(sonde_node *node, sonde_frame *frame) {
  const toy_node *self = (toy_node *)node;
  if (self->children.count == 0) longjmp(jump_target, 1); // NOLINT(cert-err52-cpp)
  return setjmp(jump_target) ? sonde_null() : sonde_sequence(&self->children, frame);
}

VERIFIED_TEST(reports_enter_without_exit) {
  toy.hook = execute_longjmp_hook;
  assert_ok(run_program(load_program("r(h1(s1(h2)))")));
  assert_diagnostic("'list' node at test:1:6 has an enter event but no exit event", "longjmp");
}

Test(verify, empty_child_list_does_not_alias_next_allocated_node) {
  process_result result =
      RUN_SONDE("run", "--instrument.verify", "-e", "local f, n = function() end, 1 + 2");
  assert_string_equal(result.err, "");
}

Test(verify, tiny_and_lua_produce_no_diagnostics) {
  const char *programs[] = {
      "tests/tools/cases/cov_multiline.lua", "tests/tools/cases/cov_layout.tiny",
      "tests/tools/cases/cov_coroutines.lua", "tests/tools/cases/cov_branches.lua"};
  for (size_t i = 0; i < sizeof programs / sizeof programs[0]; i++) {
    process_result result =
        RUN_SONDE("run", "--instrument.verify", format_string(SONDE_SOURCE_DIR "/%s", programs[i]));
    assert_string_equal(result.err, "");
    cr_assert_eq(result.status, 0);
  }
}
