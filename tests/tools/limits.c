#include "tests/support/fixture.h"
#include <signal.h>
#include <sonde/limits.h>

TestSuite(limits, .init = enter_temp_directory, .fini = remove_temp_directory, .timeout = 300);

static void assert_limit_exceeded(process_result result, const char *message) {
  assert_contains(result.err, message);
  assert_not_contains(result.err, "ESCAPED");
  cr_assert(result.status == 124, "status %d: %s", result.status, result.err);
}

static const char *get_case_path(const char *name) {
  return format_string(SONDE_SOURCE_DIR "/tests/tools/cases/limit_%s.lua", name);
}

Test(limits, time_and_step_limits_terminate_infinite_loops) {
  FOR_EACH_MODE(mode) {
    for (const char *const *name = SONDE_STRINGS("coroutines", "pattern", "pcall_retry"); *name;
         name++) {
      assert_limit_exceeded(RUN_SONDE("run", mode, "--limit.time=50ms", get_case_path(*name)),
                            "sonde: the time limit of 50 ms was exceeded");
      assert_limit_exceeded(RUN_SONDE("run", mode, "--limit.steps=100000", get_case_path(*name)),
                            "sonde: the step budget of 100000 steps was exceeded\n  in ");
    }
  }
}

Test(limits, memory_limit_terminates_at_oversized_allocation) {
  FOR_EACH_MODE(mode) {
    assert_limit_exceeded(RUN_SONDE("run", mode, "--limit.memory=64M", get_case_path("memory")),
                          "sonde: the memory budget of 67108864 bytes was exceeded\n  in ");
  }
}

Test(limits, memory_limit_counts_live_stacks) {
  file_write("a.lua",
             "local function down(n) if n == 0 then coroutine.yield() else down(n - 1) end end\n"
             "local kept = {}\n"
             "for i = 1, 300 do\n"
             "  local co = coroutine.wrap(down)\n"
             "  co(3000)\n"
             "  kept[... and i or 1] = co\n"
             "end");
  FOR_EACH_MODE(mode) {
    cr_assert_eq(RUN_SONDE("run", mode, "--limit.memory=16M", "a.lua").status, 0);
    assert_limit_exceeded(RUN_SONDE("run", mode, "--limit.memory=16M", "a.lua", "keep"),
                          "memory budget");
  }
  assert_limit_exceeded(
      RUN_SONDE("run", "--limit.memory=4M", "-e", "local function f() f() end f()"),
      "memory budget");
}

Test(limits, exceeded_limit_prints_stack_trace) {
  file_write("a.tiny", "function spin() {\n  while 1 {}\n}\nspin();");
  FOR_EACH_MODE(mode) {
    process_result result = RUN_SONDE("run", mode, "--limit.steps=1000", "a.tiny");
    assert_string_equal(result.err, "sonde: the step budget of 1000 steps was exceeded\n"
                                    "  in spin (a.tiny:2)\n"
                                    "  in (main) (a.tiny:4)\n");
  }
}

Test(limits, limits_apply_to_finalizers_and_debug_hooks) {
  const char *at_exit = "kept = setmetatable({}, {__gc = function() while true do end end})";
  const char *in_hook = "debug.sethook(function() while true do end end, 'l')\nlocal a = 1";
  for (const char *const *limit = SONDE_STRINGS("--limit.time=50ms", "--limit.steps=1000"); *limit;
       limit++) {
    const char *message = strstr(*limit, "time") ? "the time limit of 50 ms" : " of 1000 steps";
    assert_limit_exceeded(RUN_SONDE("run", *limit, "-e", at_exit), message);
    assert_limit_exceeded(RUN_SONDE("run", *limit, "-e", in_hook), message);
    assert_limit_exceeded(RUN_SONDE("run", *limit, "-e", at_exit, "-e", "while true do end"),
                          message);
  }
}

Test(limits, time_limit_interrupts_blocking_read) {
  cr_assert(RUN_COMMAND("mkfifo", "pipe").status == 0);
  for (const char *const *format = SONDE_STRINGS("'l'", "'a'", "'n'", "10"); *format; format++) {
    const char *code = format_string("local pipe = io.open('pipe', 'r+')\n"
                                     "pipe:write(' '):flush() pipe:read(%s)",
                                     *format);
    assert_limit_exceeded(RUN_SONDE("run", "--limit.time=50ms", "-e", code), "time limit");
  }
}

Test(limits, depth_limit_spans_coroutines_and_ignores_tail_calls) {
  file_write("a.lua",
             "local function tail(n) if n > 0 then return tail(n - 1) end end\n"
             "local function down(n, last) if n > 1 then down(n - 1, last) else last() end end\n"
             "local co = coroutine.wrap(function()\n"
             "  down(10, function() coroutine.yield() tail(1000) end)\n"
             "end)\n"
             "co() down(10, co) print('done')");
  FOR_EACH_MODE(mode) {
    // The peak depth is 25: the main chunk, 10 calls and `co`, then the coroutine's function, 10
    // calls, `last` and `tail`.
    assert_string_equal(RUN_SONDE("run", mode, "--limit.depth=25", "a.lua").out, "done\n");
    assert_limit_exceeded(RUN_SONDE("run", mode, "--limit.depth=24", "a.lua"),
                          "the depth limit of 24 calls");
  }
}

Test(limits, depth_limit_counts_calls_in_debug_hook) {
  const char *code = "local function down(n) if n > 0 then down(n - 1) end end\n"
                     "debug.sethook(function() down(tonumber(arg[1])) end, 'l')\n"
                     "for _ = 1, 100 do local a = 1 end";
  file_write("a.lua", code);
  FOR_EACH_MODE(mode) {
    cr_assert_eq(RUN_SONDE("run", mode, "--limit.depth=50", "a.lua", "40").status, 0);
    assert_limit_exceeded(RUN_SONDE("run", mode, "--limit.depth=50", "a.lua", "60"),
                          "the depth limit");
  }
}

Test(limits, rejected_allocation_reports_source_location) {
  const char *code = "local s = 'x'\nwhile true do s = s .. s .. s .. s end";
  FOR_EACH_MODE(mode) {
    assert_limit_exceeded(RUN_SONDE("run", mode, "--limit.memory=12M", "-e", code),
                          "was exceeded\n  in (main) ((command line):2)");
  }
}

Test(limits, output_limit_suppresses_write_that_exceeds_it) {
  process_result result =
      RUN_SONDE("run", "--limit.output=7", "-e", "while true do pcall(io.write, 'abc') end");
  assert_limit_exceeded(result, "the output limit of 7 bytes was exceeded");
  assert_string_equal(result.out, "abcabc");
  assert_string_equal(RUN_SONDE("run", "--limit.output=3", "-e", "io.write('abc')").out, "abc");
}

Test(limits, service_reads_usage_and_resets_limits) {
  fixture_open(&sonde_lua,
               SONDE_STRINGS("--limit.steps=1000000", "--limit.output=1K", "--limit.depth=50",
                             "--limit.memory=1M", "--limit.time=1h"));
  void *service_pointer;
  assert_ok(
      sonde_service_find(fixture.engine, nullptr, SONDE_LIMITS_SERVICE, &service_pointer, nullptr));
  sonde_limits_service *service = service_pointer;
  sonde_program *program = load_program("kept = ('x'):rep(100000) io.write('abc')");
  cr_assert_eq(run_program(load_program("while true do end")), SONDE_STOPPED);
  cr_assert_eq(run_program(program), SONDE_STOPPED);

  assert_ok(service->reset(service, fixture.context));
  assert_ok(run_program(program));
  sonde_usage usage;
  assert_ok(service->read(service, fixture.context, &usage));
  cr_assert(usage.nanoseconds > 0 && usage.memory >= 100000 && usage.memory < 200000);
  cr_assert(usage.steps >= 3 && usage.steps < 1000000 && usage.depth >= 2 && usage.depth <= 3);
  cr_assert_eq(usage.output, 3);

  assert_ok(sonde_tool_stop(fixture.engine, "limit", nullptr));
  assert_ok(run_program(load_program("for i = 1, 10000 do end")));
  fixture_close();
}

Test(limits, time_limit_terminates_every_thread) {
  fixture_open(&sonde_tiny, SONDE_STRINGS("--limit.time=200ms"));
  sonde_program *program = load_program("while 1 {}");
  pthread_t threads[] = {run_program_in_thread(program), run_program_in_thread(program)};
  cr_assert_eq(thread_join(threads[0]), SONDE_STOPPED);
  cr_assert_eq(thread_join(threads[1]), SONDE_STOPPED);
  fixture_close();
}

Test(limits, parent_and_child_exit_after_fork_with_timers_running) {
  const char *code = "local ffi = require 'sonde.ffi'\n"
                     "for _ = 1, 20 do\n"
                     "  local child = ffi.bind('fork', 'int()')()\n"
                     "  if child == 0 then return end\n"
                     "  ffi.bind('waitpid', 'int(int, pointer, int)')(child, nil, 0)\n"
                     "end\n"
                     "print(os.rename('dap.sock', 'dap.sock'))";
  process_result result = RUN_SONDE("run", "--dap=dap.sock", "--limit.time=1h",
                                    "--profile=%p.folded", "--profile.period=10us", "-e", code);
  assert_string_equal(result.out, "true\n");
  assert_string_equal(RUN_COMMAND("sh", "-c", "ls *.folded | wc -l").out, "21\n");
}

Test(limits, writes_complete_report_after_exceeded_limit_or_signal) {
  file_write("a.lua", "local name = ...\n"
                      "if name then io.popen('kill -' .. name .. ' $PPID') end\n"
                      "while true do end\n"
                      "print('never')");
  assert_limit_exceeded(RUN_SONDE("run", "--limit.steps=1000", "--coverage=limit.info", "a.lua"),
                        "was exceeded");
  assert_contains(file_read("limit.info"), "DA:3,1\nDA:4,0\n");

  (void)signal(SIGINT, SIG_DFL); // a shell starts background jobs with SIGINT ignored
  cr_assert_eq(RUN_SONDE("run", "--coverage=int.info", "a.lua", "INT").status, 1); // a Lua error
  assert_contains(file_read("int.info"), "DA:2,1\n");
  process_result result = RUN_SONDE("run", "--coverage=term.info", "a.lua", "TERM");
  cr_assert_eq(result.status, 128 + SIGTERM);
  assert_contains(result.err, "sonde: terminated");
  assert_contains(file_read("term.info"), "DA:4,0\n");
}

Test(limits, time_limit_terminates_forked_child) {
  file_write("a.lua", "local ffi = require 'sonde.ffi'\n"
                      "local child = ffi.bind('fork', 'int()')()\n"
                      "while child == 0 do end\n"
                      "ffi.bind('waitpid', 'int(int, pointer, int)')(child, nil, 0)\n"
                      "while true do end");
  FOR_EACH_MODE(mode) {
    // `timeout` kills the process group, so a child that ignores the limit does not outlive the
    // test.
    process_result run = RUN_COMMAND("timeout", "--signal=KILL", "100", SONDE_PROGRAM, "run", mode,
                                     "--limit.time=500ms", "a.lua");
    assert_limit_exceeded(run, "the time limit of 500 ms was exceeded");
  }
}
