// Tests of factories, per-site state, input events and sonde_event_switch_off.
#include "ast/root.h"
#include "tests/support/fixture.h"
#include <stdlib.h>

// Per-site listener state: the site's name and its number of enter events.
typedef struct site_state {
  const char *name;
  int enter_count;
} site_state;

static void count_enter(void *state, const sonde_event *) {
  ((site_state *)state)->enter_count++;
}

static void release_site_state(void *state) {
  const site_state *self = state;
  log_event("%s=%d", self->name, self->enter_count);
  free(state);
}

static bool create_counting_listener(void *, const sonde_event *event, sonde_listener *out) {
  log_event("new:%s", get_site_name(event->site));
  if (is_at_site(event, "s0")) return false;
  site_state *state = malloc(sizeof *state);
  if (!state) abort();
  *state = (site_state){.name = format_string("%s", get_site_name(event->site))};
  *out = (sonde_listener){.on_enter = count_enter, .on_release = release_site_state, .data = state};
  if (is_at_site(event, "s8")) sonde_event_fail(event, "no");
  if (is_at_site(event, "s9")) sonde_event_raise(event, "no");
  return true;
}

static const sonde_factory counting_factory = {
    .create = create_counting_listener, .on_release = log_release, .data = "F"};

TOY_TEST(factories, factory_is_called_once_at_first_site_event) {
  sonde_program *program = load_program("r(s1 b1(s2))");
  warm_up_program(program);
  attach_factory(STATEMENT_FILTER, counting_factory);
  assert_event_log("");
  assert_ok(run_program(program));
  assert_event_log("new:s1 new:b1");
  assert_run_events(program, "");
  toy.branch_direction = true;
  assert_ok(run_program(program));
  assert_event_log("new:s2");
  assert_run_events(program, "");
  fixture_close();
  assert_event_log("s1=14 b1=14 s2=7 F.released");
}

TOY_TEST(factories, wrapper_is_removed_when_factory_rejects_site) {
  attach_factory(STATEMENT_FILTER, counting_factory);
  sonde_program *program = load_program("r(s0 s1)");
  assert_ok(run_program(program));
  assert_event_log("new:s0 new:s1");
  assert_run_events(program, "");
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "s1");
}

TOY_TEST(factories, site_is_skipped_when_factory_fails_or_raises) {
  attach_factory(STATEMENT_FILTER, counting_factory);
  sonde_program *program = load_program("r(s8 s9 s1)");
  assert_ok(run_program(program));
  assert_event_log("new:s8 new:s9 new:s1");
  assert_string_equal(read_error_output(), "sonde: embedder failed on new site: no\n");
  fixture_close();
  assert_event_log("s8=0 s9=0 s1=1 F.released");
}

TOY_TEST(factories, site_state_survives_chain_rebuild_and_is_released_before_factory) {
  sonde_binding *factory = attach_factory(STATEMENT_FILTER, counting_factory);
  sonde_program *program = load_program("r(s1)");
  warm_up_program(program);
  sonde_binding *other = attach_listener(nullptr, (sonde_listener){});
  assert_run_events(program, "");
  sonde_binding_dispose(other);
  assert_run_events(program, "");
  sonde_binding_dispose(factory);
  assert_event_log("s1=18 F.released");
  fixture_close();
  assert_event_log("");
}

TOY_TEST(factories, site_state_is_released_on_root_unload) {
  sonde_binding *factory = attach_factory(STATEMENT_FILTER, counting_factory);
  warm_up_program(load_program("r(s1)"));
  toy_unload_root(toy_get_latest_root());
  assert_event_log("s1=6");
  sonde_binding_dispose(factory);
  assert_event_log("F.released");
}

static bool create_listener_after_blocking(void *data, const sonde_event *event,
                                           sonde_listener *out) {
  static bool has_blocked;
  if (!has_blocked) {
    has_blocked = true;
    barrier_block_thread();
  }
  return create_counting_listener(data, event, out);
}

TOY_TEST(factories, threads_racing_at_new_site_share_one_listener) {
  attach_factory(STATEMENT_FILTER, (sonde_factory){.create = create_listener_after_blocking});
  sonde_program *program = load_program("r(s1)");
  pthread_t blocked_thread = run_program_in_thread(program);
  barrier_wait_for_thread();
  assert_ok(run_program(program));
  barrier_release_thread();
  assert_ok(thread_join(blocked_thread));
  assert_event_log("new:s1 new:s1 s1=0");
  fixture_close();
  assert_event_log("s1=2");
}

static sonde_binding *disposed_binding;

static bool replace_other_binding(void *, const sonde_event *, sonde_listener *out) {
  sonde_binding_dispose(disposed_binding);
  attach_listener(STATEMENT_FILTER, make_recording_listener("new"));
  *out = make_recording_listener("F");
  return true;
}

TOY_TEST(factories, chain_reflects_attach_and_dispose_inside_factory) {
  disposed_binding = attach_listener(STATEMENT_FILTER, make_recording_listener("old"));
  attach_factory(STATEMENT_FILTER, (sonde_factory){.create = replace_other_binding});
  assert_run_events(load_program("r(s1)"), "F+s1 new+s1 new-s1 F-s1");
}

// Input events

static void log_input(void *name, const sonde_event *event, uint32_t index, const sonde_site *input,
                      sonde_value value) {
  bool is_toy = strcmp(sonde_root_language(input->root)->id, "toy") == 0;
  log_event("%s%s<%u:%s", (const char *)name, get_site_name(event->site), index,
            is_toy ? get_site_name(input) : format_value(value));
}

static bool create_input_listener(void *name, const sonde_event *, sonde_listener *out) {
  *out = (sonde_listener){.on_input = log_input, .data = name};
  return true;
}

static bool create_logging_listener(void *name, const sonde_event *, sonde_listener *out) {
  *out = make_recording_listener(name);
  out->on_input = log_input;
  return true;
}

#define EXPRESSIONS MAKE_TAG_FILTER(SONDE_TAG_EXPRESSION)

TOY_TEST(inputs, matching_child_sites_are_indexed_in_order) {
  attach_factory(
      MAKE_TAG_FILTER(SONDE_TAG_ROOT),
      (sonde_factory){.create = create_input_listener, .inputs = EXPRESSIONS, .data = ""});
  assert_run_events(load_program("r(e1(e2) s1(e3) n1(x1(e4)) e5)"), "r<0:e1 r<1:e4 r<2:e5");
}

TOY_TEST(inputs, input_is_reported_once_per_execution) {
  sonde_filter filter = {.tags = SONDE_TAG_LOOP | SONDE_TAG_BRANCH};
  attach_factory(
      &filter, (sonde_factory){.create = create_input_listener, .inputs = EXPRESSIONS, .data = ""});
  assert_run_events(load_program("r(l(e1) b1(e2))"), "l<0:e1 l<0:e1 l<0:e1");
}

LUA_TEST(inputs, indexes_are_stable_when_input_is_skipped) {
  sonde_factory factory = {.create = create_input_listener, .inputs = EXPRESSIONS, .data = ""};
  attach_factory(MAKE_TAG_FILTER(SONDE_TAG_BRANCH), factory);
  assert_run_events(load_program("local a, b = 1, 2; local c = a or b; c = a and b"),
                    "[a or b]<0:1 [a and b]<0:1 [a and b]<1:2");
}

TINY_TEST(inputs, input_follows_exit_and_reaches_only_requesting_binding) {
  attach_factory(EXPRESSIONS, (sonde_factory){.create = create_logging_listener, .data = "A"});
  attach_factory(
      EXPRESSIONS,
      (sonde_factory){.create = create_logging_listener, .inputs = EXPRESSIONS, .data = "B"});
  assert_run_events(load_program("print 1+2;"),
                    "A+[1+2] B+[1+2] A+[1] B+[1] B-[1] B[1+2]<0:1 A-[1] "
                    "A+[2] B+[2] B-[2] B[1+2]<1:2 A-[2] B-[1+2] A-[1+2]");
}

TOY_TEST(inputs, failing_child_sends_no_input) {
  attach_factory(
      MAKE_TAG_FILTER(SONDE_TAG_ROOT),
      (sonde_factory){.create = create_input_listener, .inputs = STATEMENT_FILTER, .data = ""});
  assert_run_events(load_program("r(s1 t1)"), "r<0:s1");
}

TOY_TEST(inputs, input_wrappers_are_removed_on_dispose) {
  sonde_binding *binding = attach_factory(
      STATEMENT_FILTER,
      (sonde_factory){.create = create_input_listener, .inputs = EXPRESSIONS, .data = ""});
  sonde_program *program = load_program("r(s1(e1(e2)))");
  warm_up_program(program);
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "s1 e1");
  sonde_binding_dispose(binding);
  assert_run_events(program, "");
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "");
}

// Disabling and rearming sites

static void log_enter_and_switch_off_site(void *name, const sonde_event *event) {
  log_enter(name, event);
  if (!is_warming_up) sonde_event_switch_off(event);
}

TOY_TEST(switching, switch_off_disables_one_site_until_rearm) {
  sonde_binding *once =
      attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = log_enter_and_switch_off_site,
                                                         .on_exit = log_exit,
                                                         .data = "A"});
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_CALL), make_recording_listener("B"));
  sonde_program *program = load_program("r(n(l(s1)) c1)");
  warm_up_program(program);
  for (int i = 0; i < 2; i++) {
    assert_ok(run_program(program));
    assert_event_log("A+l A+s1 A+c1 B+c1 B-c1");
    assert_run_events(program, "B+c1 B-c1");
    assert_ok(sonde_binding_rearm(once));
  }
}

TOY_TEST(switching, switch_off_preserves_compiled_code_until_next_attach) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = log_enter_and_switch_off_site, .data = "A"});
  sonde_program *program = load_program("r(s1)");
  warm_up_program(program);
  const sonde__root *root = sonde__as_root(toy_get_latest_root());
  uint64_t version = root->version;
  assert_ok(run_program(program));
  assert_event_log("A+s1");
  assert_run_events(program, "");
  cr_assert_eq(root->version, version);

  attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
  assert_run_events(program, "B+s1 B-s1");
}

static sonde_binding *switched_binding;

static void rearm_binding(void *, const sonde_event *) {
  if (!is_warming_up) assert_ok(sonde_binding_rearm(switched_binding));
}

TOY_TEST(switching, rearmed_site_skips_pending_exit_and_preserves_order) {
  switched_binding =
      attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = log_enter_and_switch_off_site,
                                                         .on_exit = log_exit,
                                                         .data = "A"});
  attach_listener(STATEMENT_FILTER, make_recording_listener("B"));
  attach_listener(EXPRESSIONS, (sonde_listener){.on_enter = rearm_binding});
  sonde_program *program = load_program("r(s1(e1))");
  warm_up_program(program);
  assert_run_events(program, "A+s1 B+s1 B-s1");
}

TOY_TEST(switching, rearm_rejects_counter_binding) {
  cr_assert_eq(sonde_binding_rearm(attach_counter(nullptr)), SONDE_BAD_ARGUMENT);
}
