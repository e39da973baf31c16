// Four threads run shared trees while other threads attach, dispose, load, unload, replace nodes
// and submit safepoint actions. SONDE_STRESS_SECONDS sets the minimum duration of each test.
#include "tests/support/fixture.h"
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

constexpr int RUNNER_COUNT = 4;
constexpr unsigned MIN_ITERATIONS = 150;
constexpr unsigned MAX_REPLACEMENTS = 200;

// Each run enters 2 + 3 * (3 + 2) statements.
static const char caller[] = "r(l(s1(e1 n1) c1 b1(e2)) f1(e3))";
static const char callee[] = "r1(s2(e4) s3)";
constexpr int STATEMENTS_PER_RUN = 17;

static sonde_program *shared_program;
static sonde_root *shared_root;
static time_t deadline;
static atomic_int active_mutator_count;
static atomic_ullong run_count, enter_count, exit_count;
static atomic_long unreleased_count;

// Criterion's assertions are too slow here, and are not intended for multiple threads.
static void require_condition(bool condition) {
  if (!condition) abort();
}

static bool should_continue(unsigned iteration) {
  return iteration < MIN_ITERATIONS || time(nullptr) < deadline;
}

static void *run_shared_program(void *unused) {
  while (active_mutator_count > 0) {
    require_condition(sonde_program_run(shared_program, nullptr, nullptr, nullptr) == SONDE_OK);
    run_count++;
  }
  return unused;
}

// Waits until the shared program has completed `count` more runs.
static void wait_for_runs(unsigned count) {
  unsigned long long target_count = run_count + count;
  while (run_count < target_count) sched_yield();
}

// A client's data is freed on release, so that a later callback is a use after free.
typedef struct client {
  atomic_long open_count; // enter events without a matching exit
} client;

static client *client_new(void) {
  client *self = calloc(1, sizeof *self);
  require_condition(self != nullptr);
  unreleased_count++;
  return self;
}

static void client_release(void *data) {
  free(data);
  unreleased_count--;
}

static void on_client_enter(void *data, const sonde_event *event) {
  if (++((client *)data)->open_count % 5 == 0) sonde_event_switch_off(event);
}

static void on_client_exit(void *data, const sonde_event *, sonde_value) {
  require_condition(--((client *)data)->open_count >= 0);
}

static void on_client_event(void *data, const sonde_event *) {
  ((client *)data)->open_count++;
}

static void on_client_branch(void *data, const sonde_event *, bool direction) {
  require_condition(direction && ((client *)data)->open_count >= 0);
}

static void on_client_input_value(void *data, const sonde_event *event, uint32_t index,
                                  const sonde_site *input, sonde_value) {
  require_condition(index < 2 && input->root == event->site->root &&
                    ((client *)data)->open_count >= 0);
}

static void on_client_source_event(void *data, const sonde_event *event, sonde_source *source) {
  require_condition(sonde_source_describe(source)->length > 0);
  on_client_event(data, event);
}

static sonde_listener make_client_listener(void) {
  return (sonde_listener){on_client_enter,
                          on_client_exit,
                          on_client_branch,
                          on_client_input_value,
                          .on_release = client_release,
                          .data = client_new()};
}

static bool create_client_listener(void *data, const sonde_event *event, sonde_listener *out) {
  on_client_event(data, event);
  *out = make_client_listener();
  return true;
}

static sonde_status attach_client(unsigned kind, const sonde_filter *filter, sonde_binding **out) {
  if (kind < 2) {
    sonde_listener listener = make_client_listener();
    return sonde_attach_listener(embedder, filter, &listener, out, nullptr);
  }
  void *data = client_new();
  sonde_factory factory = {create_client_listener, MAKE_TAG_FILTER(SONDE_TAG_EXPRESSION),
                           client_release, data};
  sonde_counter counter = {SONDE_TRUE_BRANCHES, nullptr, client_release, data};
  sonde_section_listener sections = {on_client_event, on_client_event, client_release, data, true};
  sonde_source_listener sources = {on_client_source_event, on_client_source_event, client_release,
                                   data, true};
  sonde_call_listener calls = {on_client_event, .on_release = client_release, .data = data};
  switch (kind) {
  case 2: return sonde_attach_factory(embedder, STATEMENT_FILTER, &factory, out, nullptr);
  case 3: return sonde_attach_counter(embedder, filter, &counter, out, nullptr);
  case 4: return sonde_attach_section_listener(embedder, filter, &sections, out, nullptr);
  case 5: return sonde_attach_source_listener(embedder, nullptr, &sources, out, nullptr);
  default: return sonde_attach_call_listener(embedder, nullptr, &calls, out, nullptr);
  }
}

static void *attach_and_dispose_clients(void *seed) {
  unsigned state = (unsigned)(uintptr_t)seed;
  const sonde_filter filters[] = {
      {0}, {.tags = SONDE_TAG_STATEMENT}, {.tags = SONDE_TAG_EXPRESSION}, {.nearest.line = 1}};
  sonde_binding *bindings[3] = {};
  for (unsigned iteration = 0; should_continue(iteration); iteration++) {
    sonde_binding **slot = &bindings[rand_r(&state) % 3];
    sonde_binding_dispose(*slot);
    unsigned kind = (unsigned)rand_r(&state) % 7;
    require_condition(attach_client(kind, &filters[rand_r(&state) % 4], slot) == SONDE_OK);
    wait_for_runs((unsigned)rand_r(&state) % 8);
    if (kind <= 2) require_condition(sonde_binding_rearm(*slot) == SONDE_OK);
    if (kind == 3) require_condition(sonde_counts_reset(*slot) == SONDE_OK);
  }
  for (int i = 0; i < 3; i++) sonde_binding_dispose(bindings[i]);
  active_mutator_count--;
  return nullptr;
}

static void *load_and_unload_roots(void *unused) {
  for (unsigned iteration = 0; should_continue(iteration); iteration++) {
    sonde_source *source = source_new("passing", "r(l(s1(e1)) b1)");
    sonde_program *program = load_source(source);
    sonde_source_release(source);
    for (unsigned i = 0; i < iteration % 3; i++)
      require_condition(sonde_program_run(program, nullptr, nullptr, nullptr) == SONDE_OK);
    sonde_program_delete(program);
    toy_unload_root(toy_get_latest_root());
    if (iteration < MAX_REPLACEMENTS && iteration % 4 == 0) {
      require_condition(toy_replace_node(shared_root, "n1", "n1(e9)", 10) == SONDE_OK);
    }
    wait_for_runs(1);
  }
  active_mutator_count--;
  return unused;
}

static bool count_frame(void *depth, const sonde_stack_entry *entry) {
  ++*(int *)depth;
  return entry->name[0] == 'r';
}

static void check_stack_depth(void *data, sonde_frame *frame) {
  int depth = 0;
  sonde_stack_walk(frame, count_frame, &depth);
  require_condition(depth <= 2);
  ((client *)data)->open_count++;
}

static void *submit_actions(void *unused) {
  for (unsigned iteration = 0; should_continue(iteration); iteration++) {
    sonde_action_info info = {check_stack_depth, client_release, client_new(),
                              .is_synchronous = iteration % 2};
    sonde_action *action;
    require_condition(sonde_action_submit(fixture.engine, &info, &action, nullptr) == SONDE_OK);
    if (iteration % 5 == 0) sonde_action_cancel(action);
    if (iteration % 3 == 0) require_condition(sonde_action_wait(action) != SONDE_BAD_STATE);
    sonde_action_release(action);
    wait_for_runs(1);
  }
  active_mutator_count--;
  return unused;
}

static void count_enter(void *, const sonde_event *) {
  enter_count++;
}

static void count_exit(void *, const sonde_event *, sonde_value) {
  exit_count++;
}

static void add_count(void *total, const sonde_site *, uint64_t count) {
  *(uint64_t *)total += count;
}

static void run_stress_test(const char *tier) {
  const char *seconds = getenv("SONDE_STRESS_SECONDS");
  deadline = seconds ? time(nullptr) + strtol(seconds, nullptr, 10) : 0;
  fixture_compiler_option = tier;
  fixture_open(&toy_language, nullptr);
  toy.branch_direction = true;
  load_program(callee);
  toy.callees[1] = toy_get_latest_root();
  shared_program = load_program(caller);
  shared_root = toy_get_latest_root();
  sonde_filter statement_filter = {.tags = SONDE_TAG_STATEMENT, .include = SONDE_STRINGS("test")};
  attach_listener(&statement_filter,
                  (sonde_listener){.on_enter = count_enter, .on_exit = count_exit});
  sonde_binding *counter = attach_counter(&statement_filter);

  active_mutator_count = 4;
  pthread_t threads[RUNNER_COUNT + 4] = {thread_start(attach_and_dispose_clients, (void *)1),
                                         thread_start(attach_and_dispose_clients, (void *)2),
                                         thread_start(load_and_unload_roots, nullptr),
                                         thread_start(submit_actions, nullptr)};
  for (int i = 0; i < RUNNER_COUNT; i++) threads[4 + i] = thread_start(run_shared_program, nullptr);
  for (int i = 0; i < RUNNER_COUNT + 4; i++) assert_ok(thread_join(threads[i]));

  uint64_t counted = 0, expected = run_count * STATEMENTS_PER_RUN;
  assert_ok(sonde_counts_read(counter, add_count, &counted));
  cr_assert(enter_count == expected && exit_count == expected && counted == expected,
            "expected %llu: %llu enters, %llu exits, %llu counted", (unsigned long long)expected,
            (unsigned long long)enter_count, (unsigned long long)exit_count,
            (unsigned long long)counted);
  cr_assert_eq(unreleased_count, 0);
  assert_string_equal(read_error_output(), "");
  fixture_close();
}

Test(stress, event_counts_are_exact_in_interpreter) {
  run_stress_test("--compiler=off");
}

Test(stress, event_counts_are_exact_with_background_compilation) {
  run_stress_test("--compiler=on");
}

Test(stress, event_counts_are_exact_with_eager_compilation) {
  run_stress_test("--compiler=eager");
}
