// Tests a debugger that attaches from another thread while the program runs.
#include "script.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

typedef struct thread_fixture {
  host host;
  sonde_program *program;
  sonde_debugger *debugger;
  sem_t spin_semaphore, suspend_semaphore;
  void (*handle_suspension)(struct thread_fixture *self, sonde_suspension *suspension);
  sonde_cancel cancel;
  atomic_uint suspended_thread_mask;
  pthread_barrier_t barrier;
  pthread_t threads[4];
  int thread_count;
} thread_fixture;

static void on_write(void *data, const sonde_event *, sonde_stream, const void *bytes,
                     size_t size) {
  if (memchr(bytes, '~', size)) sem_post(&((thread_fixture *)data)->spin_semaphore);
}

static void on_suspend(void *data, sonde_suspension *suspension) {
  thread_fixture *self = data;
  self->handle_suspension(self, suspension);
  sem_post(&self->suspend_semaphore);
}

static void *run_program(void *data) {
  sonde_status status =
      sonde_program_run(((thread_fixture *)data)->program, nullptr, nullptr, nullptr);
  cr_assert(status == SONDE_OK || status == SONDE_STOPPED);
  return nullptr;
}

// Starts `thread_count` guest threads that run the program `text`, waits until each thread has
// printed "~", then creates the debugger session.
static void start_guest_threads(thread_fixture *self, const sonde_language *language,
                                const char *tier, const char *text) {
  self->host = host_open(language, SONDE_STRINGS(tier, "--compiler.log", "--instrument.steps=0"));
  self->program = host_parse(&self->host, text);
  sem_init(&self->spin_semaphore, 0, 0);
  sem_init(&self->suspend_semaphore, 0, 0);
  sonde_instrumenter *instrumenter = sonde_engine_instrumenter(self->host.engine);
  sonde_output_listener listener = {.on_write = on_write, .data = self};
  cr_assert(sonde_attach_output_listener(instrumenter, &listener, nullptr, nullptr) == SONDE_OK);
  for (int i = 0; i < self->thread_count; i++) {
    cr_assert(pthread_create(&self->threads[i], nullptr, run_program, self) == 0);
    sem_wait(&self->spin_semaphore);
  }
  cr_assert(sonde_debugger_new(self->host.engine, instrumenter,
                               &(sonde_debugger_config){.on_suspend = on_suspend, .data = self},
                               &self->debugger, nullptr) == SONDE_OK);
}

// Joins the guest threads, closes the fixture, and returns the program's output.
static const char *join_guest_threads(thread_fixture *self) {
  for (int i = 0; i < self->thread_count; i++) pthread_join(self->threads[i], nullptr);
  const char *output = read_stream(self->host.out);
  sonde_debugger_delete(self->debugger);
  host_close(&self->host);
  return output;
}

static sonde_value evaluate_expression(sonde_suspension *suspension, size_t frame_index,
                                       const char *text) {
  sonde_value value;
  sonde_error error = {};
  cr_assert(sonde_suspension_evaluate_expression(suspension, &suspension->stack.frames[frame_index],
                                                 text, nullptr, &value, &error) == SONDE_OK,
            "%s", sonde_error_message(&error));
  return value;
}

static const char *const busy_loop_programs[] = {
    "local function add(a, b)\n"
    "  return a + b\n"
    "end\n"
    "local i, twice, done = 0, 0, 0\n"
    "while done == 0 do\n"
    "  i = i + 1; twice = add(twice, 2)\n"
    "  if i % 1000 == 0 and i < 21000 then io.write(i == 20000 and '~\\n' or '') end\n"
    "end\n"
    "print(done)",
    "function add(a, b) {\n"
    "  return a + b;\n"
    "}\n"
    "let i = 0; let twice = 0; let done = 0;\n"
    "while done == 0 {\n"
    "  i = i + 1; twice = add(twice, 2);\n"
    "  if i == 1 { print \"\"; } if i == 20000 { print \"~\"; }\n"
    "}\n"
    "print done;",
};

static void end_loop_from_callee(thread_fixture *self, sonde_suspension *suspension) {
  int64_t iteration_count = sonde_as_integer(evaluate_expression(suspension, 1, "i"));
  cr_assert(iteration_count > 20000 &&
            sonde_as_integer(evaluate_expression(suspension, 0, "a + b")) == 2 * iteration_count);
  (void)evaluate_expression(suspension, 1, "done = 77");
  cr_assert(sonde_breakpoint_remove(self->debugger, 1));
}

Test(debug_threads, breakpoint_in_busy_loop_reads_and_writes_locals, .timeout = 300) {
  for (int i = 0; i < 2; i++) {
    FOR_EACH_TIER(tier) {
      thread_fixture self = {.handle_suspension = end_loop_from_callee, .thread_count = 1};
      start_guest_threads(&self, i ? &sonde_tiny : &sonde_lua, tier, busy_loop_programs[i]);
      sonde_breakpoint_info info = {.path = "test", .line = 2};
      cr_assert(sonde_breakpoint_add(self.debugger, &info, nullptr, nullptr) == SONDE_OK);
      sem_wait(&self.suspend_semaphore);
      pthread_join(self.threads[0], nullptr);
      self.thread_count = 0;
#ifdef SONDE_WORKER
      if (strstr(tier, "eager")) assert_contains(read_stream(self.host.err), "compiled");
#endif
      assert_contains(join_guest_threads(&self), "~\n77\n");
    }
  }
}

static void force_return(thread_fixture *, sonde_suspension *suspension) {
  cr_assert(suspension->is_pause);
  const sonde_suspension_frame *spin = &suspension->stack.frames[suspension->stack.count - 2];
  cr_assert(sonde_suspension_force_return(suspension, spin, sonde_integer(5), nullptr) == SONDE_OK);
}

Test(debug_threads, pauses_empty_loop_and_forces_return, .timeout = 300) {
  static const char *const programs[] = {
      "local function spin() while print('~') or true do while true do end end end\nprint(spin() + "
      "0)",
      "function spin() { print \"~\"; while 1 { } }\nprint spin();"};
  for (int i = 0; i < 2; i++) {
    FOR_EACH_TIER(tier) {
      thread_fixture self = {.handle_suspension = force_return, .thread_count = 1};
      start_guest_threads(&self, i ? &sonde_tiny : &sonde_lua, tier, programs[i]);
      cr_assert(sonde_debugger_pause(self.debugger, 0, nullptr) == SONDE_OK);
      assert_string_equal(join_guest_threads(&self), "~\n5\n");
    }
  }
}

static void evaluate_infinite_loop(thread_fixture *self, sonde_suspension *suspension) {
  sonde_value value;
  sonde_error error = {};
  sem_post(&self->spin_semaphore);
  sonde_status status = sonde_suspension_evaluate_expression(
      suspension, nullptr, "while true do pcall(string.rep, 'x', 0) end", &self->cancel, &value,
      &error);
  cr_assert(status != SONDE_OK);
  assert_string_equal(sonde_error_message(&error), "cancelled");
  sonde_error_clear(&error);
  (void)evaluate_expression(suspension, suspension->stack.count - 1, "done = 3");
}

Test(debug_threads, cancels_nonterminating_evaluation, .timeout = 300) {
  FOR_EACH_TIER(tier) {
    thread_fixture self = {.handle_suspension = evaluate_infinite_loop, .thread_count = 1};
    start_guest_threads(&self, &sonde_lua, tier, busy_loop_programs[0]);
    cr_assert(sonde_debugger_pause(self.debugger, 1, nullptr) == SONDE_OK);
    sem_wait(&self.spin_semaphore);
    sonde_cancel_set(&self.cancel, true);
    assert_string_equal(join_guest_threads(&self), "~\n3\n");
  }
}

static void request_step_after_barrier(thread_fixture *self, sonde_suspension *suspension) {
  if (suspension->is_pause) {
    self->suspended_thread_mask |= 1U << suspension->thread;
    pthread_barrier_wait(&self->barrier);
    cr_assert(sonde_suspension_request_step(suspension, (sonde_step){SONDE_STEP_OVER, .count = 20},
                                            nullptr) == SONDE_OK);
  } else {
    cr_assert(suspension->ends_step);
    (void)evaluate_expression(suspension, suspension->stack.count - 1, "done = 9");
  }
}

Test(debug_threads, threads_suspend_and_step_independently, .timeout = 300) {
  FOR_EACH_TIER(tier) {
    thread_fixture self = {.handle_suspension = request_step_after_barrier, .thread_count = 3};
    pthread_barrier_init(&self.barrier, nullptr, 3);
    start_guest_threads(&self, &sonde_tiny, tier, busy_loop_programs[1]);
    cr_assert(sonde_debugger_threads(self.debugger, nullptr, 0) == 3);
    cr_assert(sonde_debugger_pause(self.debugger, 0, nullptr) == SONDE_OK);
    assert_contains(join_guest_threads(&self), "9");
    cr_assert(self.suspended_thread_mask == 0xE);
    pthread_barrier_destroy(&self.barrier);
  }
}

static void request_steps_until_cancelled(thread_fixture *self, sonde_suspension *suspension) {
  if (sonde_is_cancelled(&self->cancel)) {
    sonde_suspension_terminate_context(suspension);
  } else {
    sonde_status status = sonde_suspension_request_step(
        suspension, (sonde_step){suspension->thread % 3, .count = 2}, nullptr);
    cr_assert(status == SONDE_OK);
  }
}

Test(debug_threads, creates_and_deletes_sessions_under_load, .timeout = 300) {
  thread_fixture self = {.handle_suspension = request_steps_until_cancelled, .thread_count = 3};
  start_guest_threads(&self, &sonde_tiny, "--compiler=on", busy_loop_programs[1]);
  sonde_engine *engine = self.host.engine;
  for (uint32_t i = 0; i <= 40; i++) {
    sonde_debugger_delete(self.debugger);
    sonde_cancel_set(&self.cancel, i == 40);
    cr_assert(sonde_debugger_new(engine, sonde_engine_instrumenter(engine),
                                 &(sonde_debugger_config){.on_suspend = on_suspend, .data = &self},
                                 &self.debugger, nullptr) == SONDE_OK);
    while (sem_trywait(&self.suspend_semaphore) == 0) continue;
    sonde_breakpoint_info info = {.path = "test", .line = i % 2 ? 2 : 6, .condition = "1 == 1"};
    cr_assert(sonde_breakpoint_add(self.debugger, &info, nullptr, nullptr) == SONDE_OK);
    if (i < 40) sem_wait(&self.suspend_semaphore);
  }
  join_guest_threads(&self);
}

Test(debug_pause, pause_before_run_suspends_at_first_statement) {
  scripted_session self;
  session_open(&self, &sonde_tiny, "--compiler=off", "step_over.tiny", nullptr);
  session_add_line_breakpoint(&self, "A");
  cr_assert(sonde_debugger_pause(self.debugger, 0, nullptr) == SONDE_OK);
  assert_string_equal(session_run_script(&self, "hits"), "A(#1, pause)");
  session_close(&self);
}
