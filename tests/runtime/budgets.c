// Tests context termination, step limits and memory limits.
#include "tests/support/fixture.h"
#include <poll.h>
#include <unistd.h>

static uint64_t count_steps(sonde_program *program) {
  assert_ok(sonde_context_limit_steps(fixture.context, UINT64_MAX, nullptr));
  assert_ok(run_program(program));
  return sonde_context_steps(fixture.context);
}

TINY_TEST(budgets, counts_statements_calls_and_iterations_as_steps) {
  sonde_program *program =
      load_program("function f() {} let i = 0; while i < 100 { f(); i = i + 1; }");
  // The expected count is 3 steps for the root and its two statements, 101 steps for the loop
  // conditions, and 3 steps for each of the 100 iterations (two statements and a call).
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) cr_assert_eq(count_steps(program), 3 + 101 + 300);
}

TINY_TEST(budgets, step_limit_is_exact_and_context_stays_usable) {
  sonde_program *program = load_program("let i = 0; while i < 5000 { i = i + 1; } print i;");
  warm_up_program(program);
  uint64_t required_steps = count_steps(program);
  size_t before = strlen(read_stream(fixture.out));
  assert_ok(sonde_context_limit_steps(fixture.context, required_steps - 1, nullptr));
  cr_assert_eq(run_program(program), SONDE_STOPPED);
  assert_string_equal(get_run_error(),
                      "the step budget of 10004 steps was exceeded\n  in (main) (test:1)");
  assert_string_equal(read_stream(fixture.out) + before, "");
  assert_ok(sonde_context_limit_steps(fixture.context, required_steps, nullptr));
  assert_ok(run_program(program));
}

TOY_TEST(budgets, removes_probes_when_step_limit_is_cleared) {
  sonde_program *program = load_program("r(s1(e1))");
  cr_assert_eq(count_steps(program), 2);
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "r s1");
  assert_ok(sonde_context_limit_steps(fixture.context, 0, nullptr));
  warm_up_program(program);
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "");
}

LUA_TEST(budgets, counts_library_loop_steps_regardless_of_other_tools) {
  sonde_program *program = load_program("return #('a'):rep(300):gsub('a-b', '')");
  uint64_t steps = count_steps(program);
  cr_assert_gt(steps, 10);
  attach_listener(nullptr, (sonde_listener){});
  attach_counter(nullptr);
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) cr_assert_eq(count_steps(program), steps);
}

LUA_TEST(budgets, guest_handlers_cannot_catch_or_bypass_step_limit) {
  const char *const *programs = SONDE_STRINGS(
      "while true do end", "repeat until false", "::again:: goto again",
      "local function f() return f() end f()",
      "while true do pcall(function() while true do end end) end",
      "xpcall(error, function() while true do end end)",
      "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
      "local _ <close> = setmetatable({}, {__close = function() while true do end end})",
      "load(string.dump(function() while true do end end, true))()",
      "('a'):rep(40):find(('a*'):rep(40) .. 'b')");
  for (; *programs; programs++) {
    assert_ok(sonde_context_limit_steps(fixture.context, 10000, nullptr));
    cr_assert_eq(run_program(load_program(*programs)), SONDE_STOPPED, "%s", *programs);
  }
}

TINY_TEST(budgets, threads_share_the_step_budget) {
  assert_ok(sonde_context_limit_steps(fixture.context, 1000000, nullptr));
  sonde_program *program = load_program("while 1 {}");
  pthread_t threads[] = {run_program_in_thread(program), run_program_in_thread(program)};
  cr_assert_eq(thread_join(threads[0]), SONDE_STOPPED);
  cr_assert_eq(thread_join(threads[1]), SONDE_STOPPED);
  cr_assert_eq(sonde_context_steps(fixture.context), 1000000);
}

static void run_watch_expression(void *program, const sonde_event *event) {
  if (!is_at_site(event, "[exit 0]")) return;
  sonde_error error = {};
  (void)sonde_program_run(program, nullptr, nullptr, &error); // the test checks the logged message
  log_event("%s", sonde_error_message(&error));
  sonde_error_clear(&error);
}

FIXTURE_TEST(budgets, code_run_by_tool_has_separate_step_limit, &sonde_tiny,
             SONDE_STRINGS("--instrument.steps=1000")) {
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = run_watch_expression,
                                                     .data = load_program("while 1 {}")});
  sonde_program *program = load_program("exit 0;");
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) {
    assert_ok(sonde_context_limit_steps(fixture.context, 2, nullptr));
    cr_assert_eq(run_program(program), SONDE_EXITED);
    assert_event_log("tool code exceeded its budget of 1000 steps; see --instrument.steps");
  }
}

TINY_TEST(budgets, code_run_by_tool_in_other_context_sends_no_events) {
  sonde_context *original = fixture.context, *other;
  assert_ok(sonde_context_new(fixture.engine, "tiny", &other, nullptr));
  fixture.context = other;
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = run_watch_expression,
                                                     .data = load_program("let a = 1;")});
  fixture.context = original;
  attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  assert_run_events(load_program("exit 0;"), "no error +[exit 0] -[exit 0]!kill");
  sonde_context_delete(other);
}

LUA_TEST(budgets, garbage_does_not_count_against_the_memory_budget) {
  sonde_context_limit_memory(fixture.context, 300000);
  assert_ok(run_program(load_program("collectgarbage('stop')\n"
                                     "for i = 1, 200 do local text = ('x'):rep(100000) end\n"
                                     "for i = 1, 100000 do local table = {i} end")));
}

LUA_TEST(budgets, live_objects_over_memory_limit_terminate_guest) {
  sonde_context_limit_memory(fixture.context, 300000);
  sonde_program *allocating_program =
      load_program("local all = {}\n"
                   "pcall(function() for i = 1, 1e9 do all[i] = {} end end)\n"
                   "print('escaped')");
  cr_assert_eq(run_program(allocating_program), SONDE_STOPPED);
  assert_contains(get_run_error(), "the memory budget of");
  assert_string_equal(read_stream(fixture.out), "");
  assert_ok(run_program(load_program("collectgarbage() local text = ('x'):rep(100000)")));
}

LUA_TEST(budgets, rejects_allocation_larger_than_memory_limit) {
  sonde_context_limit_memory(fixture.context, 1 << 20);
  size_t before = sonde_context_memory(fixture.context);
  cr_assert_eq(run_program(load_program("pcall(string.rep, 'x', 1 << 30) print('escaped')")),
               SONDE_STOPPED);
  cr_assert_lt(sonde_context_memory(fixture.context), before + (1 << 20));
  assert_string_equal(read_stream(fixture.out), "");
}

TINY_TEST(budgets, language_without_gc_never_exceeds_memory_limit) {
  sonde_context_limit_memory(fixture.context, 1000);
  cr_assert_eq(run_program(load_program("let s = \"\"; while 1 { s = s + \"x\"; }")),
               SONDE_STOPPED);
  cr_assert_leq(sonde_context_memory(fixture.context), 1000);
}

static void block_thread_once_at_barrier(void *, const sonde_event *event) {
  barrier_block_thread();
  sonde_event_detach(event);
}

TINY_TEST(budgets, termination_from_other_thread_sends_pending_exit_events) {
  cr_assert(!sonde_context_stop(fixture.context, "too early"));
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_LOOP), make_recording_listener(""));
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_BRANCH),
                  (sonde_listener){.on_enter = block_thread_once_at_barrier});
  pthread_t thread = run_program_in_thread(load_program("while 1 {}"));
  barrier_wait_for_thread();
  barrier_release_thread();
  cr_assert(sonde_context_stop(fixture.context, "enough"));
  cr_assert_eq(thread_join(thread), SONDE_STOPPED);
  assert_event_log("+[while 1] -[while 1]!kill");
  assert_ok(run_program(load_program("print 1;")));
}

static int pipe_fds[2];

static sonde_value wait_for_pipe(sonde_node *, sonde_frame *frame) {
  cr_assert_eq(sonde_poll_descriptor(frame, pipe_fds[0], POLLIN, 0).type, SONDE_FALSE);
  barrier_block_thread();
  return sonde_poll_descriptor(frame, pipe_fds[0], POLLIN, -1);
}

TOY_TEST(budgets, terminates_thread_blocked_on_descriptor) {
  cr_assert(pipe(pipe_fds) == 0);
  toy.hook = wait_for_pipe;
  sonde_program *program = load_program("h");
  for (int should_stop = 1; should_stop >= 0; should_stop--) {
    pthread_t thread = run_program_in_thread(program);
    barrier_wait_for_thread();
    barrier_release_thread();
    cr_assert(should_stop ? sonde_context_stop(fixture.context, "enough")
                          : write(pipe_fds[1], "", 1) == 1);
    cr_assert_eq(thread_join(thread), should_stop ? SONDE_STOPPED : SONDE_OK);
  }
}
