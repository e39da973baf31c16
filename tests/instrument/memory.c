// Tests of allocation failure handling and of memory leaks.
#include "tests/support/allocator.h"
#include "tests/support/fixture.h"
#include <sonde/coverage.h>

static size_t release_count;

static void count_release(void *) {
  release_count++;
}

static bool create_empty_listener(void *, const sonde_event *, sonde_listener *) {
  return true;
}

constexpr int KIND_COUNT = 12;

static sonde_status attach_binding_of_kind(int kind, sonde_binding **out, sonde_error *error) {
  sonde_filter by_language = {.languages = SONDE_STRINGS("toy", "tiny", "lua")};
  sonde_filter by_source = {.exclude = SONDE_STRINGS("none"), .also = &by_language};
  sonde_filter by_site = {.lines = SONDE_RANGES({1, 99}), .also = &by_source};
  sonde_filter nearest = {.nearest.line = 1};
  sonde_listener listener = {.on_release = count_release};
  sonde_factory factory = {create_empty_listener, STATEMENT_FILTER, .on_release = count_release};
  sonde_counter counter = {.on_release = count_release};
  sonde_source_listener sources = {.on_release = count_release, .include_existing = true};
  sonde_section_listener sections = {.on_release = count_release, .include_existing = true};
  sonde_output_listener output = {.on_release = count_release};
  sonde_raise_listener raises = {.on_release = count_release};
  sonde_allocation_listener allocations = {.on_release = count_release};
  sonde_call_listener calls = {.on_release = count_release};
  sonde_fiber_listener fibers = {.on_release = count_release};
  sonde_context_listener contexts = {.on_release = count_release, .include_existing = true};
  switch (kind) {
  case 0: return sonde_attach_listener(embedder, &by_site, &listener, out, error);
  case 1: return sonde_attach_factory(embedder, &by_site, &factory, out, error);
  case 2: return sonde_attach_counter(embedder, &by_site, &counter, out, error);
  case 3: return sonde_attach_listener(embedder, &nearest, &listener, out, error);
  case 4: return sonde_attach_source_listener(embedder, &by_source, &sources, out, error);
  case 5: return sonde_attach_section_listener(embedder, &by_site, &sections, out, error);
  case 6: return sonde_attach_output_listener(embedder, &output, out, error);
  case 7: return sonde_attach_raise_listener(embedder, &by_language, &raises, out, error);
  case 8: return sonde_attach_allocation_listener(embedder, &by_language, &allocations, out, error);
  case 9: return sonde_attach_call_listener(embedder, &by_language, &calls, out, error);
  case 10: return sonde_attach_fiber_listener(embedder, &by_language, &fibers, out, error);
  default: return sonde_attach_context_listener(embedder, &by_language, &contexts, out, error);
  }
}

static void attach_bindings_of_all_kinds(void) {
  for (int kind = 0; kind < KIND_COUNT; kind++)
    assert_ok(attach_binding_of_kind(kind, nullptr, nullptr));
}

static void assert_instrumentation_works(sonde_program *program, const char *expected) {
  sonde_binding *binding = attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  assert_ok(run_program(program));
  assert_event_log(expected);
  sonde_binding_dispose(binding);
}

// Each iteration uses a new engine, so that it cannot reuse an earlier iteration's allocations.
Test(out_of_memory, attach_handles_each_allocation_failure) {
  for (int kind = 0; kind < KIND_COUNT; kind++) {
    size_t failure_count = 0;
    for (size_t index = 0, has_failed = true; has_failed; index++) {
      fixture_open(&toy_language, nullptr);
      sonde_program *program = load_program("r(s1(e1) s2 e2 e3 e4 e5 e6 e7 e8)");
      assert_ok(run_program(program));
      sonde_binding *binding = nullptr;
      release_count = 0;
      allocator_inject_failure(index);
      sonde_status status = attach_binding_of_kind(kind, &binding, &fixture.error);
      has_failed = allocator_cancel_failure();

      // An allocation failure must fail the attach with SONDE_NO_MEMORY, unless it affects only
      // reclamation, which is retried later.
      cr_assert(status == SONDE_OK || (has_failed && status == SONDE_NO_MEMORY && !binding));
      failure_count += status != SONDE_OK;
      assert_instrumentation_works(program, "+s1 -s1 +s2 -s2");
      assert_string_equal(read_error_output(), "");
      fixture_close();
      cr_assert_eq(release_count, status == SONDE_OK);
    }
    cr_assert_gt(failure_count, 0);
  }
}

static void inject_load_allocation_failures(const sonde_language *language, const char *text,
                                            const char *sites) {
  sonde_source *source = source_new("test", text);
  for (size_t index = 0, has_failed = true; has_failed; index++) {
    fixture_open(language, nullptr);
    attach_bindings_of_all_kinds();
    sonde_program *program;
    allocator_inject_failure(index);
    sonde_status status = sonde_program_parse(fixture.context, source, &program, &fixture.error);
    has_failed = allocator_cancel_failure();
    cr_assert_eq(status != SONDE_OK, has_failed, "allocation %zu", index);
    if (has_failed) assert_contains(get_run_error(), "memory");
    assert_instrumentation_works(load_source(source), sites);
    fixture_close();
  }
  sonde_source_release(source);
}

Test(out_of_memory, load_handles_each_allocation_failure) {
  inject_load_allocation_failures(&toy_language, "r(s1(e1))", "+s1 -s1");
  inject_load_allocation_failures(&sonde_tiny, "function f(a) { let b = a; } f(1);",
                                  "+[f(1)] +[let b = a] -[let b = a] -[f(1)]");
  inject_load_allocation_failures(&sonde_lua, "local a = function() end",
                                  "+[local a = function() end] -[local a = function() end]");
}

Test(out_of_memory, replacement_handles_each_allocation_failure) {
  for (size_t index = 0, has_failed = true; has_failed; index++) {
    fixture_open(&toy_language, nullptr);
    attach_bindings_of_all_kinds();
    sonde_program *program = load_program("r(s1 s2)        ");
    assert_ok(run_program(program));
    allocator_inject_failure(index);
    sonde_status status = toy_replace_node(toy_get_latest_root(), "s1", "s3(@)", 9);
    has_failed = allocator_cancel_failure();
    assert_instrumentation_works(program, status == SONDE_OK ? "+s3 +s1 -s1 -s3 +s2 -s2"
                                                             : "+s1 -s1 +s2 -s2");
    fixture_close();
  }
}

Test(out_of_memory, probe_allocation_failure_is_reported_and_execution_continues) {
  size_t report_count = 0;
  for (size_t index = 0, has_failed = true; has_failed; index++) {
    fixture_open(&toy_language, nullptr);
    attach_bindings_of_all_kinds();
    sonde_program *program = load_program("r(s1(e1) s2)");
    allocator_inject_failure(index);
    sonde_status status = run_program(program);
    has_failed = allocator_cancel_failure();
    assert_ok(status);
    report_count += strstr(read_error_output(), "embedder may miss events of r") != nullptr;
    assert_instrumentation_works(program, "+s1 -s1 +s2 -s2");
    fixture_close();
  }
  cr_assert_gt(report_count, 0);
}

Test(out_of_memory, tool_start_handles_each_allocation_failure) {
  for (size_t index = 0, has_failed = true; has_failed; index++) {
    fixture_open(&toy_language, nullptr);
    sonde_program *program = load_program("r(s1)");
    assert_ok(run_program(program));
    allocator_inject_failure(index);
    sonde_status status = sonde_tool_start(fixture.engine, "coverage", &fixture.error);
    has_failed = allocator_cancel_failure();
    cr_assert_eq(status, has_failed ? SONDE_NO_MEMORY : SONDE_OK, "allocation %zu", index);
    assert_ok(sonde_tool_start(fixture.engine, "coverage", nullptr));
    assert_instrumentation_works(program, "+s1 -s1");
    fixture_close();
  }
}

Test(out_of_memory, engine_and_context_creation_handle_each_allocation_failure) {
  FILE *err = tmpfile();
  cr_assert(err);
  sonde_engine_config config = {
      .languages = (const sonde_language *[]){&toy_language, nullptr},
      .tools = (const sonde_tool *[]){&sonde_coverage, nullptr},
      .options = SONDE_STRINGS("--coverage", "--coverage.exclude=*", "--instrument.verify"),
      .err = err,
  };
  for (size_t index = 0, has_failed = true; has_failed; index++) {
    sonde_engine *engine = nullptr;
    sonde_context *context = nullptr;
    allocator_inject_failure(index);
    sonde_status status = sonde_engine_new(&config, &engine, nullptr);
    if (status == SONDE_OK) status = sonde_context_new(engine, "toy", &context, nullptr);
    has_failed = allocator_cancel_failure();
    cr_assert_eq(status, has_failed ? SONDE_NO_MEMORY : SONDE_OK, "allocation %zu", index);
    if (engine && !context) assert_ok(sonde_context_new(engine, "toy", &context, nullptr));
    sonde_context_delete(context);
    sonde_engine_delete(engine);
  }
  (void)fclose(err);
}

static void ignore_enter(void *, const sonde_event *) {}

TINY_TEST(memory, events_allocate_nothing_in_steady_state) {
  attach_bindings_of_all_kinds();
  attach_listener(nullptr, (sonde_listener){.on_enter = ignore_enter});
  sonde_program *program =
      load_program("function f(n) { return n + 1; } let i = 0; while i < 99 { i = f(i); }");
  warm_up_program(program);
  warm_up_program(program);
  size_t before = allocator_get_call_count();
  assert_ok(run_program(program));
  cr_assert_eq(allocator_get_call_count(), before);
}

// Tests that memory usage is bounded over many attach or load cycles. A coroutine stays suspended
// inside `work`, and the main program stays inside its wrapper nodes, so a grace period must end
// without either of them returning.

static const char suspending_script[] = "function work(should_yield)\n"
                                        "  if should_yield then coroutine.yield() end\n"
                                        "end\n"
                                        "suspended = coroutine.wrap(work) suspended(true)";

// The peak allocated bytes in the first and second half of the cycles.
static size_t peaks[2];
static uint64_t cycle, cycle_count;

static void record_peak_memory(void) {
  size_t half = cycle >= cycle_count / 2;
  if (cycle++ % (cycle_count / 100) != 0) return;
  size_t bytes = allocator_get_live_bytes();
  if (bytes > peaks[half]) peaks[half] = bytes;
}

static void run_cycles(uint64_t count, const char *body,
                       void (*on_cycle)(void *, const sonde_event *)) {
  cycle_count = count;
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = ignore_enter});
  assert_ok(run_program(load_named_program("suspending", suspending_script)));
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT,
                         .first_lines = SONDE_RANGES({2, 3}),
                         .include = SONDE_STRINGS("test")};
  attach_listener(&filter, (sonde_listener){.on_enter = on_cycle});
  assert_ok(run_program(
      load_program(format_string("for i = 1, %d do\n%s\nend suspended()", (int)count, body))));
  cr_assert_eq(cycle, count);
  // The tolerance is 32 KiB, which is less than one byte per cycle if `count` exceeds 32,768.
  cr_assert_leq(peaks[1], peaks[0] + 32 * 1024, "memory grew from %zu to %zu bytes", peaks[0],
                peaks[1]);
}

static void reattach_binding(void *, const sonde_event *) {
  static sonde_binding *binding;
  sonde_binding_dispose(binding);
  record_peak_memory();
  if (attach_binding_of_kind((int)(cycle % KIND_COUNT), &binding, nullptr) != SONDE_OK)
    cr_assert_fail("attach_binding_of_kind failed");
}

Test(memory, usage_is_bounded_over_million_attach_dispose_cycles, .timeout = 300) {
  fixture_open(&sonde_lua, nullptr);
  run_cycles(1000000, "work()", reattach_binding);
  fixture_close();
  cr_assert_eq(release_count, cycle_count);
}

Test(memory, usage_is_bounded_under_repeated_recompilation, .timeout = 300) {
  fixture_compiler_option = "--compiler=eager";
  fixture_open(&sonde_lua, nullptr);
  run_cycles(200, "for _ = 1, 10 do\n work() end", reattach_binding);
  fixture_close();
}

static void switch_off_site(void *, const sonde_event *event) {
  sonde_event_switch_off(event);
}

static void record_peak_on_enter(void *, const sonde_event *) {
  record_peak_memory();
}

Test(memory, usage_is_bounded_over_repeated_load_unload_cycles, .timeout = 300) {
  fixture_open(&sonde_lua, nullptr);
  attach_bindings_of_all_kinds();
  attach_listener(&(sonde_filter){.exclude = SONDE_STRINGS("test")},
                  (sonde_listener){.on_enter = switch_off_site});
  run_cycles(100000,
             "local f = load('work()')\n f() f()\n if i % 100 == 0 then collectgarbage() end",
             record_peak_on_enter);
  fixture_close();
}

static void create_and_delete_engine(void) {
  fixture_open(&sonde_lua, nullptr);
  attach_bindings_of_all_kinds();
  assert_ok(run_program(load_program(suspending_script)));
  fixture_close();
}

// The first loop fills the C library's caches, which allocator_get_live_bytes counts as allocated.
// The tolerance, 24 bytes per iteration, is less than the minimum allocation size.
Test(memory, engine_delete_frees_all_memory) {
  constexpr size_t ITERATION_COUNT = 1000;
  for (size_t i = 0; i < ITERATION_COUNT; i++) create_and_delete_engine();
  size_t before = allocator_get_live_bytes();
  for (size_t i = 0; i < ITERATION_COUNT; i++) create_and_delete_engine();
  size_t after = allocator_get_live_bytes();
  cr_assert_leq(after, before + ITERATION_COUNT * 24, "memory grew from %zu to %zu bytes", before,
                after);
}

static void run_program_in_other_engine(void *other, const sonde_event *) {
  assert_ok(host_run(other, "r2(s2)"));
}

TOY_TEST(memory, engines_do_not_share_bindings_or_sites) {
  host other = host_open(&toy_language, SONDE_STRINGS(fixture_compiler_option));
  sonde_instrumenter *other_instrumenter = sonde_engine_instrumenter(other.engine);
  sonde_listener listener = make_recording_listener("B");
  assert_ok(
      sonde_attach_listener(other_instrumenter, STATEMENT_FILTER, &listener, nullptr, nullptr));
  attach_listener(STATEMENT_FILTER, make_recording_listener("A"));
  sonde_binding *bridge = attach_listener(
      STATEMENT_FILTER, (sonde_listener){.on_enter = run_program_in_other_engine, .data = &other});
  sonde_program *program = load_program("r1(s1)");
  assert_run_events(program, "A+s1 B+s2 B-s2 A-s1");
  assert_string_equal(format_matching_sites(nullptr), "r1 s1");

  sonde_binding_dispose(bridge);
  host_close(&other);
  assert_run_events(program, "A+s1 A-s1");
}
