// Tests the embedding API for contexts and programs.
#include "tests/support/support.h"
#include <pthread.h>
#include <sonde/tiny.h>
#include <stdatomic.h>

static int64_t run_program_for_integer_result(sonde_program *program) {
  sonde_value result;
  bool is_integer = sonde_program_run(program, nullptr, &result, nullptr) == SONDE_OK &&
                    result.type == SONDE_INTEGER;
  return is_integer ? sonde_as_integer(result) : -1;
}

Test(programs, parse_does_not_execute_and_program_runs_repeatedly) {
  host tiny = host_open(&sonde_tiny, nullptr);
  sonde_program *program = host_parse(&tiny, "print \"hi\"; return 42;");
  assert_string_equal(read_stream(tiny.out), "");
  cr_assert(run_program_for_integer_result(program) == 42);
  cr_assert(run_program_for_integer_result(program) == 42);
  assert_string_equal(read_stream(tiny.out), "hi\nhi\n");
  host_close(&tiny); // also deletes `program`
}

Test(programs, exit_returns_status_and_context_stays_usable) {
  FOR_EACH_MODE(mode) {
    host tiny = host_open(&sonde_tiny, SONDE_STRINGS(mode));
    cr_assert(host_run(&tiny, "function f(n) { if n == 5000 { exit 3; } }"
                              "let i = 0; while 1 { f(i); i = i + 1; }") == SONDE_EXITED);
    cr_assert(sonde_as_integer(tiny.result) == 3);
    cr_assert(host_run(&tiny, "function f() { f(); } f();") == SONDE_GUEST_ERROR);
    cr_assert(host_run(&tiny, "return \"still \" + \"here\";") == SONDE_OK);
    sonde_context_display(tiny.context, tiny.result, tiny.out);
    assert_string_equal(read_stream(tiny.out), "still here");
    host_close(&tiny);
  }
}

Test(programs, stack_overflow_terminates_language_without_raise_error) {
  sonde_language language = sonde_tiny;
  language.raise_error = nullptr;
  host tiny = host_open(&language, nullptr);
  cr_assert(host_run(&tiny, "function f() { f(); } f();") == SONDE_STOPPED);
  assert_string_equal(sonde_error_message(&tiny.error), "stack overflow");
  cr_assert(host_run(&tiny, "return 1;") == SONDE_OK);
  host_close(&tiny);
}

Test(programs, rejects_unknown_language) {
  host tiny = host_open(&sonde_tiny, nullptr);
  sonde_context *context;
  cr_assert(sonde_context_new(tiny.engine, "cobol", &context, &tiny.error) == SONDE_BAD_ARGUMENT);
  assert_string_equal(sonde_error_message(&tiny.error), "unknown language 'cobol'");
  host_close(&tiny);
}

Test(programs, accounts_memory_per_context) {
  host tiny = host_open(&sonde_tiny, nullptr);
  sonde_context *idle;
  cr_assert(sonde_context_new(tiny.engine, "tiny", &idle, nullptr) == SONDE_OK);
  cr_assert(host_run(&tiny, format_string("return \"%s\" + 1;", repeat_string("x", 5000))) ==
            SONDE_OK);
  size_t used = sonde_context_memory(tiny.context);
  cr_assert(used > 5000 && used < 5100, "%zu", used);
  cr_assert(sonde_context_memory(idle) == 0);

  // The memory reserved for the string that exceeds tiny's 64 MiB limit must be released.
  cr_assert(host_run(&tiny, "let s = \"x\"; while 1 { s = s + s; }") == SONDE_GUEST_ERROR);
  cr_assert(sonde_context_memory(tiny.context) < 64 << 20);
  sonde_context_delete(idle);
  host_close(&tiny);
}

static void copy_output(void *data, const sonde_event *, sonde_stream stream, const void *bytes,
                        size_t size) {
  if (stream == SONDE_STDOUT) fwrite(bytes, 1, size, data);
}

Test(programs, writes_output_to_listeners_and_engine_stream) {
  host tiny = host_open(&sonde_tiny, nullptr);
  sonde_output_listener listener = {.on_write = copy_output, .data = tiny.err};
  cr_assert(sonde_attach_output_listener(sonde_engine_instrumenter(tiny.engine), &listener, nullptr,
                                         nullptr) == SONDE_OK);
  cr_assert(host_run(&tiny, "print 1; print \"two\";") == SONDE_OK);
  assert_string_equal(read_stream(tiny.out), "1\ntwo\n");
  assert_string_equal(read_stream(tiny.err), "1\ntwo\n");
  host_close(&tiny);
}

// State of a listener that runs `program` at each statement of another program.
typedef struct reentry_state {
  sonde_program *program;
  int64_t sum;
  sonde_status other_thread_status;
} reentry_state;

static void *try_enter_context(void *data) {
  reentry_state *self = data;
  self->other_thread_status = sonde_program_run(self->program, nullptr, nullptr, nullptr);
  return nullptr;
}

static void reenter_context(void *data, const sonde_event *) {
  reentry_state *self = data;
  self->sum += run_program_for_integer_result(self->program);
  pthread_t thread;
  if (pthread_create(&thread, nullptr, try_enter_context, self) == 0) pthread_join(thread, nullptr);
}

Test(programs, busy_context_allows_reentry_only_from_same_thread) {
  sonde_language unsafe = sonde_tiny;
  unsafe.is_thread_safe = false;
  host tiny = host_open(&unsafe, nullptr);
  reentry_state reentry = {.program = host_parse(&tiny, "return 10;")};
  sonde_binding *binding;
  cr_assert(sonde_attach_listener(sonde_engine_instrumenter(tiny.engine),
                                  &(sonde_filter){.tags = SONDE_TAG_STATEMENT},
                                  &(sonde_listener){.on_enter = reenter_context, .data = &reentry},
                                  &binding, nullptr) == SONDE_OK);

  cr_assert(run_program_for_integer_result(
                host_parse(&tiny, "let a = 1; let b = 2; return a + b;")) == 3);
  cr_assert(reentry.sum == 30);
  cr_assert(reentry.other_thread_status == SONDE_BAD_STATE);

  sonde_binding_dispose(binding);
  pthread_t thread;
  cr_assert(pthread_create(&thread, nullptr, try_enter_context, &reentry) == 0);
  pthread_join(thread, nullptr);
  cr_assert(reentry.other_thread_status == SONDE_OK);
  host_close(&tiny);
}

constexpr int THREAD_COUNT = 4;
constexpr int RUN_COUNT = 5;

typedef struct shared_run_state {
  sonde_program *program;
  pthread_barrier_t barrier;
  atomic_int correct_result_count;
  uint64_t call_count;
} shared_run_state;

// Blocks each run in its `print` until all threads have entered the context.
static void wait_at_barrier(void *data, const sonde_event *, sonde_stream, const void *, size_t) {
  pthread_barrier_wait(&((shared_run_state *)data)->barrier);
}

static void *run_worker_thread(void *data) {
  shared_run_state *self = data;
  for (int i = 0; i < RUN_COUNT; i++)
    self->correct_result_count += run_program_for_integer_result(self->program) == 6765;
  return nullptr;
}

static void add_call_count(void *data, const sonde_site *site, uint64_t count) {
  if (strcmp(sonde_root_name(site->root), "fib") == 0)
    ((shared_run_state *)data)->call_count += count;
}

Test(programs, counts_exactly_when_four_threads_run_one_program) {
  FOR_EACH_MODE(mode) {
    host tiny = host_open(&sonde_tiny, SONDE_STRINGS(mode));
    shared_run_state self = {
        .program = host_parse(
            &tiny, "function fib(n) { if n < 2 { return n; } return fib(n - 1) + fib(n - 2); }"
                   "print \"\";"
                   "let i = 0; let s = \"\";"
                   "while i < 100 { s = s + i; i = i + 1; }"
                   "return fib(20);")};
    pthread_barrier_init(&self.barrier, nullptr, THREAD_COUNT);
    sonde_instrumenter *instrumenter = sonde_engine_instrumenter(tiny.engine);
    sonde_output_listener listener = {.on_write = wait_at_barrier, .data = &self};
    cr_assert(sonde_attach_output_listener(instrumenter, &listener, nullptr, nullptr) == SONDE_OK);
    sonde_binding *counter;
    cr_assert(sonde_attach_counter(instrumenter, &(sonde_filter){.tags = SONDE_TAG_ROOT},
                                   &(sonde_counter){}, &counter, nullptr) == SONDE_OK);

    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++)
      cr_assert(pthread_create(&threads[i], nullptr, run_worker_thread, &self) == 0);
    for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], nullptr);

    cr_assert(self.correct_result_count == THREAD_COUNT * RUN_COUNT, "%s", mode);
    cr_assert(sonde_counts_read(counter, add_call_count, &self) == SONDE_OK);
    cr_assert(self.call_count == 21891UL * THREAD_COUNT * RUN_COUNT, "%s: %lu", mode,
              self.call_count);
    pthread_barrier_destroy(&self.barrier);
    host_close(&tiny);
  }
}
