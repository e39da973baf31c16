#include "model.h"
#include <stdlib.h>

static struct {
  const script *script;
  int next, event_count;
  sonde_program *programs[ROOT_COUNT];
  sonde_binding *bindings[MAX_BINDINGS];
} replay;

static void perform_step(const step *action, const sonde_event *event);

static void perform_due_step(const sonde_event *event) {
  replay.event_count++;
  const step *next = &replay.script->steps[replay.next];
  if (replay.next == replay.script->count || next->event != replay.event_count) return;
  replay.next++;
  perform_step(next, event);
}

static void on_enter(void *name, const sonde_event *event) {
  log_enter(name, event);
  perform_due_step(event);
}

static void on_exit_event(void *name, const sonde_event *event, sonde_value result) {
  log_exit(name, event, result);
  perform_due_step(event);
}

static void on_branch(void *name, const sonde_event *event, bool direction) {
  log_event("%s%c%s", (const char *)name, direction ? 'T' : 'F', get_site_name(event->site));
}

static bool create_listener(void *name, const sonde_event *, sonde_listener *out) {
  *out = (sonde_listener){on_enter, on_exit_event, on_branch, .data = name};
  return true;
}

static sonde_ranges make_filter_ranges(const sonde_range *range) {
  return range->end ? (sonde_ranges){range, 1} : (sonde_ranges){};
}

static sonde_status attach_step_binding(const step *action) {
  const criteria *spec = &action->criteria;
  const char *const *source = SONDE_STRINGS(format_string("%d", spec->root));
  sonde_filter filter = {
      .tags = spec->tags,
      .without_tags = spec->without_tags,
      .lines = make_filter_ranges(&spec->lines),
      .first_lines = make_filter_ranges(&spec->first_lines),
      .without_lines = make_filter_ranges(&spec->without_lines),
      .offsets = make_filter_ranges(&spec->offsets),
      .last_columns = make_filter_ranges(&spec->last_columns),
      .include = spec->root == ROOT_COUNT ? nullptr : source,
  };
  void *name = (void *)format_string("%d", action->target_index);
  sonde_binding **out = &replay.bindings[action->target_index];
  sonde_listener listener;
  create_listener(name, nullptr, &listener);
  sonde_factory factory = {create_listener, .data = name};
  sonde_counter counter = {.on_unload = log_count};
  sonde_section_listener sections = {log_section, log_section, .data = name};
  switch (action->kind) {
  case LISTENER: return sonde_attach_listener(embedder, &filter, &listener, out, nullptr);
  case FACTORY: return sonde_attach_factory(embedder, &filter, &factory, out, nullptr);
  case COUNTER: return sonde_attach_counter(embedder, &filter, &counter, out, nullptr);
  default: return sonde_attach_section_listener(embedder, &filter, &sections, out, nullptr);
  }
}

static void perform_step(const step *action, const sonde_event *event) {
  int subject = action->target_index;
  switch (action->operation) {
  case LOAD:
    replay.programs[subject] = load_named_program(format_string("%d", subject), action->text);
    toy.callees[subject] = toy_get_latest_root();
    break;
  case UNLOAD:
    sonde_program_delete(replay.programs[subject]);
    toy_unload_root(toy.callees[subject]);
    toy.callees[subject] = nullptr;
    break;
  case RUN:
    toy.branch_direction = action->direction;
    log_event(run_program(replay.programs[subject]) == SONDE_OK ? "ok" : "failed");
    break;
  case ATTACH: assert_ok(attach_step_binding(action)); break;
  case DISPOSE: sonde_binding_dispose(replay.bindings[subject]); break;
  case REPLACE:
    assert_ok(toy_replace_node(toy.callees[subject], action->name, action->text, action->offset));
    break;
  case SWITCH_OFF: sonde_event_switch_off(event); break;
  case REARM: assert_ok(sonde_binding_rearm(replay.bindings[subject])); break;
  }
}

// Returns before the end of `plan` if the engine did not send an event that one of its steps
// requires.
void model_replay_script(const script *plan) {
  memset(&replay, 0, sizeof replay);
  replay.script = plan;
  while (replay.next < plan->count && plan->steps[replay.next].event == 0) {
    perform_step(&plan->steps[replay.next++], nullptr);
  }
}

static void assert_same_events(const char *expected, const char *actual, long seed) {
  size_t offset = 0;
  while (expected[offset] && expected[offset] == actual[offset]) offset++;
  size_t from = offset > 200 ? offset - 200 : 0;
  cr_assert(expected[offset] == actual[offset],
            "seed %ld, after %.*s\nexpected %.80s\nactual   %.80s", seed, (int)(offset - from),
            expected + from, expected + offset, actual + offset);
}

// Compares the engine's events with the model's for seeds 1 to `count`, using the compiler option
// `tier`. The environment variable SONDE_MODEL_SEEDS overrides `count`. Returns the number of
// compilations.
static size_t run_seeds(const char *tier, long count) {
  const char *seed_option = getenv("SONDE_MODEL_SEEDS");
  if (seed_option) count = strtol(seed_option, nullptr, 10);
  static script generated;
  size_t total_length = 0, compilation_count = 0;
  fixture_compiler_option = tier;
  for (long seed = 1; seed <= count; seed++) {
    model_generate_script(&generated, (uint64_t)seed);
    const char *expected = take_event_log();
    fixture_open(&toy_language, SONDE_STRINGS("--compiler.log"));
    model_replay_script(&generated);
    assert_same_events(expected, take_event_log(), seed);
    assert_not_contains(read_error_output(), "failed");
    assert_not_contains(read_error_output(), "may miss events");
    for (const char *cursor = read_error_output(); (cursor = strstr(cursor, "compiled ")); cursor++)
      compilation_count++;
    fixture_close();
    total_length += strlen(expected);
  }
  cr_assert_gt(total_length, (size_t)count * 1000, "the scripts produced too few events");
  return compilation_count;
}

Test(model, interpreter_events_match_reference_model) {
  cr_assert_eq(run_seeds("--compiler=off", 200), 0);
}

Test(model, compiled_events_match_reference_model) {
  size_t compilation_count = run_seeds("--compiler=eager", 12);
  cr_assert(compilation_count > 12 || sonde_tiny.module->size == 0, "%zu compilations",
            compilation_count);
}
