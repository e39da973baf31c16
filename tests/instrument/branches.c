// Tests of branch events and branch counters.
#include "tests/support/fixture.h"

#define BRANCHES MAKE_TAG_FILTER(SONDE_TAG_BRANCH)

static void log_branch(void *, const sonde_event *event, bool direction) {
  log_event("%s%c", get_site_name(event->site), direction ? 'T' : 'F');
}

static const sonde_listener branch_listener = {.on_branch = log_branch};

TINY_TEST(branches, reports_both_directions_of_if_and_loop_conditions) {
  attach_listener(BRANCHES, branch_listener);
  assert_run_events(
      load_program("let i = 0; while i < 2 { if i { i = 2; } else { i = 1; } } if 0 { print 1; }"),
      "[while i < 2]T [if i]F [while i < 2]T [if i]T [while i < 2]F [if 0]F");
}

TINY_TEST(branches, listener_receives_only_requested_direction) {
  attach_listener(BRANCHES,
                  (sonde_listener){.on_branch = log_branch, .directions = SONDE_BRANCH_NOT_TAKEN});
  sonde_program *program = load_program("let i = 0; while i < 2 { i = i + 1; } if i { i = 0; }");
  assert_run_events(program, "[while i < 2]F");
  attach_listener(BRANCHES,
                  (sonde_listener){.on_branch = log_branch, .directions = SONDE_BRANCH_TAKEN});
  assert_run_events(program, "[while i < 2]T [while i < 2]T [while i < 2]F [if i]T");
}

LUA_TEST(branches, reports_lua_loops_and_short_circuit_operators) {
  attach_listener(BRANCHES, branch_listener);
  assert_run_events(
      load_program("local a, b = 1, nil\n"
                   "local c = a and b\n"
                   "c = b or a\n"
                   "while b do\n end\n"
                   "for _ in ipairs{1} do\n end\n"
                   "repeat\n until a"),
      "[a and b]T [b or a]F [while b do]F [for _ in ipairs]T [for _ in ipairs]F [until a]F");
}

TOY_TEST(branches, late_binding_receives_already_profiled_directions) {
  sonde_program *program = load_program("r(b1(s1))");
  warm_up_program(program);
  toy.branch_direction = true;
  warm_up_program(program);
  sonde_binding *binding = attach_listener(BRANCHES, branch_listener);
  assert_run_events(program, "b1T");
  toy.branch_direction = false;
  assert_run_events(program, "b1F");

  sonde_binding_dispose(binding);
  assert_run_events(program, "");
  const sonde_node *node = sonde_child_node(toy_find_child(toy_get_latest_root(), "b1"));
  cr_assert(sonde_profile_has_state(node, SONDE__PROFILE_TAKEN) &&
            sonde_profile_has_state(node, SONDE__PROFILE_NOT_TAKEN));
  cr_assert(!sonde__get_branch_probe(node));
}

static sonde_binding *attach_branch_counter(sonde_counted counted) {
  sonde_binding *binding;
  assert_ok(sonde_attach_counter(embedder, BRANCHES, &(sonde_counter){.counts = counted}, &binding,
                                 nullptr));
  return binding;
}

TINY_TEST(branches, counters_count_each_direction_separately) {
  sonde_binding *taken = attach_branch_counter(SONDE_TRUE_BRANCHES),
                *not_taken = attach_branch_counter(SONDE_FALSE_BRANCHES);
  sonde_binding *enters = attach_branch_counter(SONDE_ENTERS);
  warm_up_program(load_program("let i = 0; while i < 100 { if i > 89 { print i; } i = i + 1; }"));
  assert_string_equal(format_counts(taken), "[while i < 100]=600 [if i > 89]=60");
  assert_string_equal(format_counts(not_taken), "[while i < 100]=6 [if i > 89]=540");
  assert_string_equal(format_counts(enters), "[while i < 100]=606 [if i > 89]=600");
}
