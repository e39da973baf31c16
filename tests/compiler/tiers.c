// Tests the installation, deoptimization and reclamation of compiled code.
#include "tests/compiler/support.h"
#include "tests/support/fixture.h"
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

TestSuite(tiers, .timeout = 300);

static void open_fixture_with_log(const char *tier, const sonde_language *language) {
  fixture_compiler_option = tier;
  fixture_open(language, SONDE_STRINGS("--compiler.log"));
  cr_assert(setvbuf(fixture.err, nullptr, _IONBF, 0) == 0);
}

// Returns the number of occurrences of `substring` in the compiler log. Uses pread, because other
// threads may be writing the log concurrently.
static size_t count_log_occurrences(const char *substring) {
  static char log[1 << 18];
  ssize_t size = pread(fileno(fixture.err), log, sizeof log - 1, 0);
  cr_assert(size >= 0);
  log[size] = '\0';
  return count_occurrences(log, substring);
}

static void wait_for_log(const char *substring, size_t count) {
  while (count_log_occurrences(substring) < count) usleep(1000);
}

static atomic_ulong event_count;

static void count_event(void *, const sonde_event *) {
  atomic_fetch_add(&event_count, 1);
}

static void wait_for_events(void) {
  for (unsigned long before = event_count; event_count < before + 1000;) sched_yield();
}

// Attaches and disposes a listener three times while another thread runs the loop in `text`. The
// loop's condition becomes false only if a statement is skipped or executed twice.
static void attach_to_running_loop(const sonde_language *language, const char *text) {
  open_fixture_with_log("--compiler=on", language);
  pthread_t guest = run_program_in_thread(load_program(text));
  for (size_t iteration = 0; iteration < 3; iteration++) {
    wait_for_log("compiled loop", 2 * iteration + 1);
    sonde_binding *binding =
        attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = count_event});
    wait_for_events();
    wait_for_log("compiled loop", 2 * iteration + 2);
    wait_for_events(); // these events come from compiled code
    sonde_binding_dispose(binding);
  }
  wait_for_log("compiled loop", 7);
  unsigned long after = event_count;
  cr_assert(sonde_context_stop(fixture.context, "enough"));
  cr_assert(thread_join(guest) == SONDE_STOPPED);
  cr_assert(event_count == after);
  cr_assert(count_log_occurrences("invalidated loop") == 6, "%s", read_error_output());
  fixture_close();
}

Test(tiers, second_thread_attaches_to_running_tiny_loop) {
  attach_to_running_loop(&sonde_tiny, "let a = 0; let b = 0;\n"
                                      "while b == 3 * a { a = a + 1; b = b + 3; }");
}

Test(tiers, second_thread_attaches_to_running_lua_loop) {
  attach_to_running_loop(&sonde_lua, "local t, b = {a = 0}, 0\n"
                                     "while b == 3 * t.a do t.a = t.a + 1 b = b + 3 end");
}

Test(tiers, attach_and_dispose_do_not_count_toward_recompilation_limit) {
  open_fixture_with_log("--compiler=eager", &sonde_tiny);
  sonde_program *program = load_program("print 1;");
  for (size_t iteration = 1; iteration <= 60; iteration++) {
    sonde_binding *binding = attach_counter(STATEMENT_FILTER);
    warm_up_program(program);
    sonde_binding_dispose(binding);
    warm_up_program(program);
    cr_assert(count_log_occurrences("compiled ") == 2 * iteration, "%s", read_error_output());
  }
  fixture_close();
}

Test(tiers, unit_stays_interpreted_after_rewrite_limit) {
  open_fixture_with_log("--compiler=eager", &toy_language);
  sonde_program *program = load_program("r(s1)");
  for (int iteration = 0; iteration < 60; iteration++) {
    warm_up_program(program);
    sonde_root_begin_change(toy_get_latest_root());
    sonde_root_end_change(toy_get_latest_root());
  }
  cr_assert(count_log_occurrences("compiled ") == 50 &&
                count_log_occurrences("tree rewrite limit exceeded") == 1,
            "%s", read_error_output());
  fixture_close();
}

Test(tiers, recompilation_limit_disables_speculation) {
  open_fixture_with_log("--compiler=eager", &sonde_lua);
  const char *cases = "";
  for (int i = 1; i <= 14; i++)
    cases = format_string("%sif n == %d then return -n end\n", cases, i);
  cr_assert(run_program(load_program(format_string("local function f(n)\n%sreturn 0 end\n"
                                                   "for n = 0, 14 do for _ = 1, 1500 do\n"
                                                   "  assert(select(2, pcall(f, n)) == -n)\n"
                                                   "end end",
                                                   cases))) == SONDE_OK,
            "%s", get_run_error());
  cr_assert(count_log_occurrences("compiled f ") == 1 + 10, "%s", read_error_output());
  assert_contains(read_error_output(),
                  "invalidated f (test:1): unprofiled case in 'if' at test:2:1\n");
  fixture_close();
}

Test(tiers, invalidated_assumption_deoptimizes_then_recompiles) {
  open_fixture_with_log("--compiler=eager", &toy_language);
  sonde_program *program = load_program("r(a(s1) s2)");
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = log_enter, .data = ""});
  assert_run_events(program, "+a +s1 +s2");
  size_t compiled = count_log_occurrences("compiled r");
  cr_assert(compiled > 0);

  sonde_assumption_invalidate(&toy.assumption);
  assert_run_events(program, "+a +s2");
  assert_contains(read_error_output(), "unprofiled case in 'assume'");
  cr_assert(count_log_occurrences("compiled r") == compiled + 1, "%s", read_error_output());
  fixture_close();
}

static size_t count_executable_pages(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  cr_assert(maps);
  size_t pages = 0;
  for (char line[512], *end; fgets(line, sizeof line, maps);) {
    size_t first = strtoull(line, &end, 16), last = strtoull(end + 1, nullptr, 16);
    cr_assert(!strstr(line, " rwx"), "%s", line);
    if (strstr(line, " r-xp 00000000 00:00 0 ")) pages += (last - first) / 4096;
  }
  (void)fclose(maps);
  return pages;
}

Test(tiers, machine_code_is_freed_with_its_root) {
  open_fixture_with_log("--compiler=eager", &sonde_lua);
  size_t before = count_executable_pages();
  cr_assert(run_program(load_program(
                "kept = {}\n"
                "for i = 1, 40 do\n"
                "  local f = load('return 1') pcall(f) pcall(f) pcall(f) pcall(f) kept[i] = f\n"
                "end")) == SONDE_OK);
  cr_assert(count_executable_pages() >= before + 40);
  cr_assert(run_program(load_program("kept = nil collectgarbage()")) == SONDE_OK);
  cr_assert(count_executable_pages() < before + 5);
  fixture_close();
  cr_assert(count_executable_pages() == before);
}

Test(tiers, suspended_coroutine_retains_its_machine_code) {
  open_fixture_with_log("--compiler=eager", &sonde_lua);
  cr_assert(run_program(load_program("local function step(n) return coroutine.yield(n) + n end\n"
                                     "next_of = coroutine.wrap(function()\n"
                                     "  local n = 0 while true do n = step(n) end\n"
                                     "end)\n"
                                     "for _ = 1, 20 do next_of(1) end")) == SONDE_OK);
  assert_contains(read_error_output(), "1 calls inlined");
  sonde_binding_dispose(attach_counter(STATEMENT_FILTER));
  // The sweep of the invalidated code takes place during the next run_program call.
  cr_assert(run_program(load_program("collectgarbage()")) == SONDE_OK);
  cr_assert(run_program(load_program("assert(next_of(1) == 20 and next_of(2) == 22)")) == SONDE_OK,
            "%s", get_run_error());
  fixture_close();
}

static const char traceback_program[] =
    "local function inner(x) local y = 10 // x return y end\n"
    "local function tail(x) return inner(x) end\n"
    "local function outer(x) return tail(x) + 1 end\n"
    "local function all() for x = 50, 0, -1 do outer(x) end end\n"
    "print(select(2, xpcall(all, function(message)\n"
    "  return debug.traceback(message) .. debug.getlocal(3, 1)\n"
    "    .. select(2, debug.getlocal(3, 1))\n"
    "end)))";

Test(tiers, stack_traces_and_locals_show_inlined_frames) {
  process_result interpreted = RUN_SONDE("run", "--compiler=off", "-e", traceback_program);
  assert_contains(interpreted.out, "(...tail calls...)");
  const char *log = assert_output_and_get_stderr(
      RUN_EAGER_MODE("--compiler.log", "-e", traceback_program), interpreted.out);
  assert_contains(log, "3 calls inlined");
}

// Each loop deoptimizes and enters the compiled code of the next nested loop. The loops' combined
// native frames exceed a small C stack, and suspended coroutines occupy the adjacent stacks.
Test(tiers, nested_loops_with_large_frames_do_not_overrun_c_stack) {
  const char *program = format_string(
      "local function add(a, b) return a + b end\n"
      "local function f(t, z, k) local a, b = 0, 1 b = b + z %s %s %s return a end\n"
      "for _ = 1, 6 do pcall(f, {x = 1}, 1, 2) end\n"
      "local function park(n) return n == 0 and coroutine.yield() or 1 + park(n - 1) end\n"
      "local function wait() return f(coroutine.yield()) end\n"
      "local all = {}\n"
      "for i = 1, 9 do all[i] = coroutine.wrap(i == 5 and wait or park) all[i](1000) end\n"
      "print(table.remove(all, 5)({x = 1}, 0.5, 1))\n"
      "for _, parked in ipairs(all) do assert(parked(0) == 1000) end",
      repeat_string("for _ = 1, k do b = b + z ", 4),
      repeat_string("a = add(a, b, t.x) or b ", 600), repeat_string("end ", 4));
  assert_string_equal(assert_output_and_get_stderr(RUN_EAGER_MODE("-e", program), "2100.0\n"), "");
}
