// The fixture for instrumentation tests: one engine and context, and a log of the events that its
// listeners received.
//
//   TINY_TEST(order, sends_enter_before_exit) {
//     attach_listener(STATEMENT_FILTER, make_recording_listener("A"));
//     assert_run_events(load_program("print 1;"), "A+[print 1] A-[print 1]");
//   }
//
// Each such test runs twice, in separate processes: interpreted, and with eager compilation.
#ifndef SONDE_TESTS_FIXTURE_H
#define SONDE_TESTS_FIXTURE_H

#include "tests/support/support.h"
#include "tests/support/toy/toy.h"
#include <pthread.h>
#include <semaphore.h>
#include <sonde/lua.h>
#include <sonde/tiny.h>

extern host fixture;
extern sonde_instrumenter *embedder;        // the fixture engine's instrumenter
extern const char *fixture_compiler_option; // the fixture engine's --compiler option

// fixture_open opens the fixture with additional engine `options`, which may be nullptr.
// fixture_close closes the fixture. Both functions may be called repeatedly.
void fixture_open(const sonde_language *language, const char *const *options);
void fixture_close(void);

// Criterion leaks memory if tests have different timeouts, so every timeout must be 300 seconds.
#define DEFINE_TIER_TEST(tier, suite, name, body, language, options) \
  Test(suite, name, .timeout = 300) {                                \
    fixture_compiler_option = (tier);                                \
    fixture_open(language, options);                                 \
    body();                                                          \
    fixture_close();                                                 \
  }
#define FIXTURE_TEST(suite, name, language, options)                                               \
  static void suite##_##name(void);                                                                \
  DEFINE_TIER_TEST("--compiler=off", suite, name##_interpreted, suite##_##name, language, options) \
  DEFINE_TIER_TEST("--compiler=eager", suite, name##_compiled, suite##_##name, language, options)  \
  static void suite##_##name(void)

#define TINY_TEST(suite, name) FIXTURE_TEST(suite, name, &sonde_tiny, nullptr)
#define TOY_TEST(suite, name) FIXTURE_TEST(suite, name, &toy_language, nullptr)
#define LUA_TEST(suite, name) FIXTURE_TEST(suite, name, &sonde_lua, nullptr)

#define assert_ok(call) cr_assert((call) == SONDE_OK, "%s failed", #call)

// Programs

sonde_source *source_new(const char *name, const char *text); // the caller must release the result
sonde_program *load_source(sonde_source *source);
sonde_program *load_named_program(const char *name, const char *text);
sonde_program *load_program(const char *text);
sonde_status run_program(sonde_program *program);
const char *get_run_error(void);     // returns the error message of the last run
const char *read_error_output(void); // returns the contents of the engine's error stream

// Runs `program` often enough to trigger compilation, then clears the event log. One-shot listeners
// must do nothing while `is_warming_up` is true.
void warm_up_program(sonde_program *program);
extern bool is_warming_up;
static constexpr int WARMUP_RUN_COUNT = 6;

// Runs `program` repeatedly, and asserts that every run logs `expected`, both before and after
// compilation. The status is ignored, because some tests expect the program to fail.
#define assert_run_events(program, expected)                 \
  do {                                                       \
    sonde_program *repeated = (program);                     \
    for (int round = 0; round < WARMUP_RUN_COUNT; round++) { \
      (void)run_program(repeated);                           \
      assert_event_log(expected);                            \
    }                                                        \
  } while (0)

// The event log. Any thread may write to it.

[[gnu::format(printf, 1, 2)]] void log_event(const char *format, ...);
const char *take_event_log(void); // returns the entries, separated by spaces, and clears the log

#define assert_event_log(expected)             \
  do {                                         \
    const char *actual_log = take_event_log(); \
    assert_string_equal(actual_log, expected); \
  } while (0)

// Returns the name of a toy node. For other languages, returns the start of the site's source text,
// in square brackets.
const char *get_site_name(const sonde_site *site);
bool is_at_site(const sonde_event *event, const char *name);
const char *format_value(sonde_value value);

// Returns "" for a normal completion, and otherwise a suffix such as "!error".
const char *get_completion_suffix(sonde_value result);

// Listener callbacks that write to the event log. For the `name` "A", log_enter logs "A+site", and
// log_exit logs "A-site" followed by the completion suffix.

void log_enter(void *name, const sonde_event *event);
void log_exit(void *name, const sonde_event *event, sonde_value result);
void log_release(void *name);
void log_section(void *name, const sonde_event *event);
void log_site(void *unused, const sonde_site *site);
void log_count(void *unused, const sonde_site *site, uint64_t count);
sonde_listener make_recording_listener(const char *name);

// Returns the instrumenter of the fixture's language, which must be toy.
sonde_instrumenter *toy_get_instrumenter(void);

#define MAKE_TAG_FILTER(tag_set) (&(sonde_filter){.tags = (tag_set)})
#define STATEMENT_FILTER MAKE_TAG_FILTER(SONDE_TAG_STATEMENT)

sonde_binding *attach_listener(const sonde_filter *filter, sonde_listener listener);
sonde_binding *attach_factory(const sonde_filter *filter, sonde_factory factory);
sonde_binding *attach_counter(const sonde_filter *filter);
const char *format_counts(sonde_binding *counter); // returns "site=count ..." for each site
// Returns the names of the sites that match `filter`.
const char *format_matching_sites(const sonde_filter *filter);
// Returns the names of the sites in `root` that currently have a probe.
const char *format_wrapped_sites(const sonde_root *root);

// Threads

pthread_t thread_start(void *(*body)(void *data), void *data);
pthread_t run_program_in_thread(sonde_program *program);
sonde_status thread_join(pthread_t thread); // returns the result of the thread function

// A reusable barrier. barrier_block_thread blocks the calling thread until another thread calls
// barrier_release_thread.
void barrier_block_thread(void);
void barrier_wait_for_thread(void); // waits until a thread has called barrier_block_thread
void barrier_release_thread(void);

#endif
