// Tests safepoint actions, and stack inspection from actions and listeners.
#include "tests/support/fixture.h"
#include <stdatomic.h>

static sem_t loop_entered;
static sonde_thread *thread_states[2];
static atomic_int started_count;

static void signal_loop_entry(void *, const sonde_event *event) {
  thread_states[started_count++] = event->frame->thread;
  sem_post(&loop_entered);
}

static pthread_t spinning_threads[2];

// Starts `count` threads, each of which loops until its guest variable `on` is 0.
static void start_spinning_threads(int count) {
  sem_init(&loop_entered, 0, 0);
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_LOOP), (sonde_listener){.on_enter = signal_loop_entry});
  sonde_program *program = load_program("function spin(on) {\n  while on {}\n}\nspin(1);");
  for (int i = 0; i < count; i++) {
    spinning_threads[i] = run_program_in_thread(program);
    while (sem_wait(&loop_entered) != 0) continue;
  }
}

static void stop_spinning_threads(void) {
  sonde_context_stop(fixture.context, "done");
  for (int i = 0; i < started_count; i++)
    cr_assert_eq(thread_join(spinning_threads[i]), SONDE_STOPPED);
}

static sonde_action *submit_action(sonde_action_info info) {
  sonde_action *action;
  assert_ok(sonde_action_submit(fixture.engine, &info, &action, nullptr));
  return action;
}

static sonde_status await_and_release_action(sonde_action *action) {
  sonde_status status = sonde_action_wait(action);
  sonde_action_release(action);
  return status;
}

static void log_action_run(void *name, sonde_frame *) {
  log_event("%s", (const char *)name);
}

static void log_thread_index(void *, sonde_frame *frame) {
  log_event("%d", frame->thread == thread_states[1]);
}

TINY_TEST(safepoint_threads, action_runs_on_selected_threads_and_is_released) {
  start_spinning_threads(2);
  assert_ok(await_and_release_action(
      submit_action((sonde_action_info){log_action_run, log_release, .data = "A"})));
  assert_event_log("A A A.released");
  sonde_action_info second = {log_thread_index,
                              .threads = (sonde_thread *[]){thread_states[1], nullptr}};
  assert_ok(await_and_release_action(submit_action(second)));
  assert_event_log("1");

  sonde_context *idle;
  assert_ok(sonde_context_new(fixture.engine, "tiny", &idle, nullptr));
  assert_ok(await_and_release_action(
      submit_action((sonde_action_info){log_action_run, log_release, "B", .context = idle})));
  assert_event_log("B.released");
  sonde_context_delete(idle);
  stop_spinning_threads();
}

static void block_thread_at_barrier(void *, sonde_frame *) {
  barrier_block_thread();
}

TINY_TEST(safepoint_threads, actions_run_in_order_and_can_be_cancelled_until_they_start) {
  start_spinning_threads(1);
  sonde_action *first = submit_action((sonde_action_info){.run = block_thread_at_barrier});
  barrier_wait_for_thread();
  assert_ok(sonde_action_submit(fixture.engine, &(sonde_action_info){log_action_run, .data = "A"},
                                nullptr, nullptr));
  sonde_action *cancelled =
      submit_action((sonde_action_info){log_action_run, log_release, .data = "B"});
  sonde_action *last = submit_action((sonde_action_info){log_action_run, .data = "C"});
  cr_assert(!sonde_action_cancel(first));
  cr_assert(sonde_action_cancel(cancelled));
  cr_assert_eq(await_and_release_action(cancelled), SONDE_STOPPED);
  barrier_release_thread();
  assert_ok(await_and_release_action(first));
  assert_ok(await_and_release_action(last));
  assert_event_log("B.released A C");
  stop_spinning_threads();
}

static pthread_barrier_t action_barrier;

static void synchronize_threads(void *, sonde_frame *frame) {
  sonde_action_info inner = {log_action_run, .data = "inner", .is_synchronous = true};
  log_event("%d", sonde_action_submit(fixture.engine, &inner, nullptr, nullptr) == SONDE_BAD_STATE);
  pthread_barrier_wait(&action_barrier);
  if (frame->thread == thread_states[1]) barrier_block_thread();
}

TINY_TEST(safepoint_threads, synchronous_action_blocks_all_threads_until_complete) {
  pthread_barrier_init(&action_barrier, nullptr, 2);
  start_spinning_threads(2);
  sonde_thread *const *first = (sonde_thread *[]){thread_states[0], nullptr};
  sonde_action *delay =
      submit_action((sonde_action_info){block_thread_at_barrier, .threads = first});
  barrier_wait_for_thread();
  sonde_action *synchronous =
      submit_action((sonde_action_info){synchronize_threads, .is_synchronous = true});
  sonde_action *after =
      submit_action((sonde_action_info){log_action_run, .data = "after", .threads = first});
  log_event("open");
  barrier_release_thread();
  assert_ok(await_and_release_action(delay));
  barrier_wait_for_thread();
  log_event("open");
  barrier_release_thread();
  assert_ok(await_and_release_action(synchronous));
  assert_ok(await_and_release_action(after));
  assert_event_log("open 1 1 open after");
  stop_spinning_threads();
}

FIXTURE_TEST(safepoint_threads, cancels_synchronous_action_on_timeout, &sonde_tiny,
             SONDE_STRINGS("--safepoint.timeout=1")) {
  start_spinning_threads(2);
  sonde_action *delay = submit_action((sonde_action_info){
      block_thread_at_barrier, .threads = (sonde_thread *[]){thread_states[0], nullptr}});
  barrier_wait_for_thread();
  sonde_action_info info = {log_action_run, log_release, "A", .is_synchronous = true};
  cr_assert_eq(await_and_release_action(submit_action(info)), SONDE_STOPPED);
  barrier_release_thread();
  assert_ok(await_and_release_action(delay));
  stop_spinning_threads();
  assert_event_log("A.released");
  assert_contains(read_error_output(), "a synchronous action was cancelled");
}

static bool set_variable_to_zero(void *, sonde_variable *variable) {
  variable->value = sonde_integer(0);
  return true;
}

static void zero_frame_variables(void *data, sonde_frame *frame) {
  sonde_frame_visit_variables(frame, nullptr, set_variable_to_zero, data);
}

static void attempt_side_effects(void *program, sonde_frame *frame) {
  zero_frame_variables(nullptr, frame);
  log_event("%d %d", sonde_action_raise(frame, "no") == SONDE_BAD_STATE,
            sonde_program_run(program, nullptr, nullptr, nullptr) == SONDE_BAD_STATE);
}

static bool log_variable(void *, sonde_variable *variable) {
  const char *text = format_value(variable->value);
  log_event("%c:%s=%.*s", "LFCG"[variable->scope], variable->name, (int)strcspn(text, ":"), text);
  return false;
}

static bool log_stack_entry(void *should_log_variables, const sonde_stack_entry *entry) {
  uint32_t line = entry->section.source ? sonde_section_first(entry->section).line : 0;
  log_event("%s@%u", entry->name ? entry->name : "?", line);
  if (should_log_variables)
    sonde_frame_visit_variables(entry->frame, nullptr, log_variable, nullptr);
  return true;
}

static void log_stack(void *data, sonde_frame *frame) {
  sonde_stack_walk(frame, log_stack_entry, data);
}

TINY_TEST(safepoint_threads, only_action_with_side_effects_modifies_guest_state) {
  sonde_program *other = load_program("print 1;");
  start_spinning_threads(1);
  assert_ok(await_and_release_action(
      submit_action((sonde_action_info){attempt_side_effects, .data = other})));
  assert_ok(
      await_and_release_action(submit_action((sonde_action_info){log_stack, .data = &fixture})));
  assert_event_log("1 1 spin@2 L:on=1 (main)@4");
  assert_ok(await_and_release_action(
      submit_action((sonde_action_info){zero_frame_variables, .has_side_effects = true})));
  assert_ok(thread_join(spinning_threads[0]));
}

static void raise_error(void *data, sonde_frame *frame) {
  log_action_run(data, frame);
  assert_ok(sonde_action_raise(frame, "interrupted"));
}

static sonde_value defer_side_effects(sonde_node *, sonde_frame *frame) {
  bool was_deferred = sonde_set_side_effects_deferred(frame, true);
  sonde_action *action =
      submit_action((sonde_action_info){raise_error, .data = "A", .has_side_effects = true});
  cr_assert_eq(await_and_release_action(action), SONDE_BAD_STATE,
               "waiting on the target thread would deadlock");
  sonde_action_release(submit_action((sonde_action_info){log_action_run, .data = "B"}));
  cr_assert(!sonde_is_abrupt(sonde_charge(frame, 1)));
  log_event("free");
  sonde_set_side_effects_deferred(frame, was_deferred);
  return sonde_null();
}

TOY_TEST(safepoints, language_can_defer_actions_with_side_effects) {
  toy.hook = defer_side_effects;
  assert_run_events(load_program("r(h1 l(s1))"), "B free A");
  assert_string_equal(get_run_error(), "interrupted");
}

static sonde_value submit_action_before_return(sonde_node *, sonde_frame *) {
  sonde_action_release(
      submit_action((sonde_action_info){log_action_run, log_release, .data = "A"}));
  return sonde_null();
}

TOY_TEST(safepoints, cancels_action_if_thread_leaves_before_polling) {
  toy.hook = submit_action_before_return;
  assert_run_events(load_program("h"), "A.released");
}

// Stack inspection

static void log_scopes(void *site_name, const sonde_event *event) {
  if (is_at_site(event, site_name))
    sonde_frame_visit_variables(event->frame, event->site->node, log_variable, nullptr);
}

TINY_TEST(stacks, visits_variables_in_scope_from_innermost_to_outermost) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = log_scopes, .data = "[let d = 0]"});
  assert_run_events(
      load_program(
          "function f(a) { if a { let gone = 5; } let b = 2; if a { let a = 3; let d = 0; } }"
          "f(1);"),
      "L:a=3 L:b=2 L:a=1");
}

LUA_TEST(stacks, visits_lua_locals_function_varargs_and_upvalues) {
  attach_listener(STATEMENT_FILTER,
                  (sonde_listener){.on_enter = log_scopes, .data = "[return up]"});
  assert_run_events(load_program("local up = 1\n"
                                 "local function f(a, ...)\n"
                                 "  local b = 3; local _ = function() return b end\n"
                                 "  for i = 4, 4 do return up\n end\n"
                                 "end f(2, 5, 6)"),
                    "L:i=4 L:_=function L:b=3 L:a=2 F:(function)=function F:...=5 F:...=6 C:up=1");
}

static bool increment_answer_variable(void *, sonde_variable *variable) {
  if (strcmp(variable->name, "answer") != 0) return false;
  variable->value.bits++;
  return true;
}

LUA_TEST(stacks, visits_globals_without_frame) {
  assert_ok(run_program(load_program("answer = 41")));
  sonde_context_visit_globals(fixture.context, increment_answer_variable, nullptr);
  assert_ok(run_program(load_program("io.write(answer)")));
  assert_string_equal(read_stream(fixture.out), "42");
}

static void log_stacks_on_write(void *data, const sonde_event *event, sonde_stream, const void *,
                                size_t) {
  sonde_stack_walk(event->frame, log_stack_entry, data);
  log_event("|");
  sonde_stack_walk_suspended(event->frame, log_stack_entry, data);
}

LUA_TEST(stacks, walk_includes_natives_inlined_calls_and_suspended_fibers) {
  assert_ok(run_program(
      load_program("\n\nparked = coroutine.wrap(function() coroutine.yield() end) parked()")));
  sonde_output_listener listener = {.on_write = log_stacks_on_write};
  assert_ok(sonde_attach_output_listener(embedder, &listener, nullptr, nullptr));
  assert_run_events(
      load_program("local function inner()\n io.write('x')\n end\n"
                   "local function outer()\n inner()\n end\n"
                   "coroutine.resume(coroutine.create(outer))"),
      "io.write@0 inner@2 outer@5 coroutine.resume@0 (main)@7 | coroutine.yield@0 ?@3");
}
