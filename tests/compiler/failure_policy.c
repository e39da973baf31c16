// Tests the compiler's failure policy and resource limits.
#include "compiler/protocol.h"
#include "tests/compiler/support.h"
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

TestSuite(failure_policy, .init = create_test_programs, .fini = remove_temp_directory);

static void assert_no_files_written(void) {
  cr_assert(!glob_paths("*")[2], "expected only app.lua and many.lua in the directory");
}

static void assert_worker_exited(const char *report) {
  const char *worker = strstr(report, ", worker ");
  cr_assert(worker, "%s", report);
  long pid = strtol(worker + strlen(", worker "), nullptr, 10);
  cr_assert(pid > 1 && kill((pid_t)pid, 0) != 0, "expected worker process %ld to have exited", pid);
}

Test(failure_policy, default_actions_print_failures_but_not_bailouts) {
  const char *messages = RUN_MANY_FUNCTIONS("--compiler.crash-at=f3");
  assert_count(messages, "\n", 1);
  assert_contains(messages, "failed f3 (many.lua:3): the worker was killed by signal 11");
  assert_contains(
      messages,
      "--compiler.on-failure=silent suppresses this message, and =diagnose saves diagnostics");
  messages = RUN_MANY_FUNCTIONS("--compiler.crash-at=f3:bailout");
  assert_string_equal(messages, "");
  assert_no_files_written();
}

Test(failure_policy, failures_and_bailouts_use_separate_actions) {
  const char *messages = RUN_MANY_FUNCTIONS(
      "--compiler.crash-at=f3", "--compiler.on-failure=silent", "--compiler.on-bailout=exit");
  assert_string_equal(messages, "");
  messages = RUN_MANY_FUNCTIONS("--compiler.crash-at=f3:bailout", "--compiler.on-failure=exit",
                                "--compiler.on-bailout=print");
  assert_contains(messages,
                  "bailout f3 (many.lua:3): forced by --compiler.crash-at, in phase 0 (evaluate)");
  assert_contains(messages, "--compiler.on-bailout=silent");
}

Test(failure_policy, crash_reports_phase_and_fails_one_compilation) {
  for (sonde__phase phase = 0; phase < SONDE__PHASE_COUNT; phase++) {
    const char *name = sonde__phase_to_string(phase);
    const char *messages =
        RUN_MANY_FUNCTIONS(format_string("--compiler.crash-at=f3:%s", name), "--compiler.log");
    assert_contains(messages, format_string("in phase %u (%s)", phase, name));
    assert_count(messages, "\nfailed f3 ", 1);
    assert_count(messages, "compiled f", 9);
    assert_count(messages, "\n", 10);
    assert_worker_exited(messages);
  }
}

Test(failure_policy, crash_reports_llvm_pass_and_stack_trace) {
  const char *messages =
      RUN_MANY_FUNCTIONS("--compiler.crash-at=f3:generate", "--compiler.on-failure=diagnose");
  assert_contains(
      messages,
      "Cannot select: intrinsic %llvm.r600.group.barrier, in phase 6 (generate), LLVM pass '");
  assert_contains(messages, "Instruction Selection'; ");
  assert_contains(file_read(glob_single_path("sonde-f3-*/retry.log")),
                  "LLVMTargetMachineEmitToMemoryBuffer");

  RUN_MANY_FUNCTIONS("--compiler.crash-at=f4:prune", "--compiler.on-failure=diagnose");
  assert_contains(file_read(glob_single_path("sonde-f4-*/retry.log")), "(run_phases+");
}

Test(failure_policy, crash_at_accepts_function_name_with_colon) {
  file_write("method.lua", "local T = {} function T:m() end T:m() T:m() T:m() T:m()");
  assert_contains(
      assert_output_and_get_stderr(RUN_EAGER_MODE("--compiler.crash-at=T:m", "method.lua"), ""),
      "failed T:m");
  assert_contains(assert_output_and_get_stderr(
                      RUN_EAGER_MODE("--compiler.crash-at=T:m:prune", "method.lua"), ""),
                  "(prune)");
}

Test(failure_policy, diagnose_retries_with_all_formats_and_ignores_filter) {
  const char *messages = RUN_MANY_FUNCTIONS(
      "--compiler.crash-at=f3:prune", "--compiler.on-failure=diagnose", "--dump.filter=nothing");
  const char *directory = glob_single_path("sonde-f3-many-lua-3-*");
  assert_contains(messages, format_string("the retry failed again; see %s/retry.log", directory));
  const char *log = file_read(format_string("%s/retry.log", directory));
  assert_count(log, "failed f3 (many.lua:3): the worker was killed", 2);
  assert_contains(log, "The retry failed again.");
  const char *outline = read_bgv_file(glob_single_path("sonde-*/*.bgv"));
  assert_string_equal(
      outline, "(f3 (many.lua:3) [tree] [calls] [evaluate] [simplify] [early-cse] [combine])");
  read_cfg_file(glob_single_path("sonde-*/*.cfg"));
  glob_single_path("sonde-*/*.gv.xml");
  glob_single_path("sonde-*/*.graphs/*combine.dot");

  process_result replay =
      RUN_COMMAND(SONDE_WORKER, "--ir", format_string("%s/snapshot", directory));
  cr_assert(replay.status == 128 + SIGSEGV);
  assert_count(replay.out, "define ", 4);
  assert_contains(replay.out, "phase 4 (prune)\n");
}

// The first worker exits after its handshake; the second runs normally.
Test(failure_policy, successful_retry_installs_code) {
  file_write("flaky",
             "#!/bin/sh\n"
             "mkdir ran 2>/dev/null || exec " SONDE_WORKER "\n" SONDE_WORKER " </dev/null\n");
  cr_assert(chmod("flaky", 0700) == 0);
  const char *messages = RUN_MANY_FUNCTIONS("--compiler.worker=./flaky",
                                            "--compiler.on-failure=diagnose", "--compiler.log");
  assert_contains(messages, "the retry succeeded");
  assert_count(messages, "compiled f", 10);
  assert_contains(file_read(glob_single_path("sonde-f1-*/retry.log")), "The retry succeeded");

  process_result replay = RUN_COMMAND(SONDE_WORKER, glob_single_path("sonde-f1-*/snapshot"));
  cr_assert(replay.status == 0);
  assert_contains(replay.out, "phase 7 (link)\ncompiled: ");
}

Test(failure_policy, replay_rejects_invalid_snapshot) {
  process_result replay = RUN_COMMAND(SONDE_WORKER, "app.lua");
  cr_assert(replay.status == 1);
  assert_contains(replay.out, "not a snapshot");
  replay = RUN_COMMAND(SONDE_WORKER, "missing");
  cr_assert(replay.status == 2);
  assert_contains(replay.err, "cannot read missing");
}

Test(failure_policy, diagnose_skips_retry_when_dump_is_enabled) {
  const char *messages =
      RUN_MANY_FUNCTIONS("--compiler.crash-at=f3:clean-up", "--compiler.on-failure=diagnose",
                         "--dump=out", "--dump.filter=f3");
  assert_contains(messages, "retry skipped: --dump is already enabled");
  cr_assert(!glob_paths("sonde-*")[0]);
  assert_contains(read_bgv_file(glob_single_path("out/*")), "[prune])");
}

Test(failure_policy, diagnose_skips_retry_when_directory_creation_fails) {
  const char *script = "mkdir gone && cd gone && rmdir ../gone && exec \"$0\" \"$@\"";
  const char *messages = assert_output_and_get_stderr(
      RUN_COMMAND("sh", "-c", script, SONDE_PROGRAM, "run", "--compiler=eager",
                  "--compiler.crash-at=f3", "--compiler.on-failure=diagnose",
                  format_string("%s/many.lua", get_temp_directory())),
      MANY_FUNCTIONS_OUTPUT);
  assert_contains(messages, "cannot be created: No such file or directory");
  assert_count(messages, "failed f3", 1);
}

Test(failure_policy, exit_action_diagnoses_then_exits_process) {
  process_result run = RUN_EAGER_MODE("--compiler.crash-at=f*", "--compiler.on-failure=exit",
                                      "--compiler.max-problems=1", "many.lua");
  cr_assert(run.status == 70 && !run.out[0]);
  assert_contains(file_read(glob_single_path("sonde-f1-*/retry.log")), "The retry failed again.");
  assert_worker_exited(run.err);
}

Test(failure_policy, actions_downgrade_with_one_warning_each) {
  const char *messages =
      RUN_MANY_FUNCTIONS("--compiler.crash-at=*:bailout", "--compiler.on-bailout=diagnose",
                         "--compiler.max-problems=3");
  assert_count(messages, "the retry failed again", 3);
  assert_count(messages, "bailout f", 6);
  assert_count(messages, "'diagnose' is downgraded to 'print'", 1);
  assert_count(messages, "'print' is downgraded to 'silent'", 1);
  messages = RUN_MANY_FUNCTIONS("--compiler.crash-at=*:bailout", "--compiler.on-bailout=print",
                                "--compiler.max-problems=0");
  assert_count(messages, "\n", 10);
}

Test(failure_policy, missing_or_invalid_worker_is_reported_once, .timeout = 300) {
  const char *const workers[][2] = {{"./missing", "cannot start ./missing: No such file"},
                                    {"/bin/false", "the worker exited with status 1"},
                                    {"/usr/bin/yes", "is not a worker with protocol version"}};
  // long.lua loops until the worker error is logged, and then runs another 1,000,000 iterations so
  // that a duplicate report would be detected.
  file_write("long.lua",
             "repeat local log <close> = io.open('log') until log:read('a'):find('\\n')\n"
             "for _ = 1, 1000000 do end print('done')");
  for (size_t i = 0; i < 6; i++) {
    assert_output_and_get_stderr(
        RUN_COMMAND("sh", "-c", "exec \"$0\" \"$@\" 2>log", SONDE_PROGRAM, "run",
                    i < 3 ? "--compiler=on" : "--compiler=eager",
                    format_string("--compiler.worker=%s", workers[i % 3][0]), "long.lua"),
        "done\n");
    const char *messages = file_read("log");
    assert_contains(messages, workers[i % 3][1]);
    assert_count(messages, "\n", 1);
  }
}

Test(failure_policy, memory_limit_report_includes_phase_limit_and_worker) {
  const char *messages = RUN_APP_PROGRAM("--compiler.memory-limit=128K");
  assert_string_equal(messages, "");
  messages = RUN_APP_PROGRAM("--compiler.memory-limit=128K", "--compiler.log");
  assert_contains(messages,
                  "bailout loop in sum (app.lua:4): heap limit exceeded, in phase 0 (evaluate); "
                  "limit 128K, ");
  assert_contains(messages, " ms spent, 0 in the queue, worker ");
  assert_not_contains(messages, "compiled");
  assert_worker_exited(messages);
  messages = RUN_APP_PROGRAM("--compiler.memory-limit=128K", "--compiler.on-bailout=print");
  assert_contains(messages, "heap limit exceeded");
}

// Each completed phase dumps a graph, so the reported phase must be the first without a graph.
Test(failure_policy, memory_limit_report_names_interrupted_phase) {
  file_write("wide.lua",
             format_string("local function f(t) %s end local t = {x = 0} f(t) f(t) f(t) f(t)",
                           repeat_string("if t.x > -1 then t.x = t.x + #tostring(t.x) end ", 40)));
  unsigned phase_mask = 0;
  for (int limit = 256; limit < 40000; limit += limit / 3) {
    const char *directory = format_string("out%d", limit);
    const char *messages = assert_output_and_get_stderr(
        RUN_EAGER_MODE(format_string("--compiler.memory-limit=%dK", limit), "--compiler.log",
                       format_string("--dump=%s", directory), "--dump.format=text", "wide.lua"),
        "");
    const char *phase_text = strstr(messages, "in phase ");
    if (!phase_text) break;
    long phase = strtol(phase_text + strlen("in phase "), nullptr, 10),
         completed_count = -2; // excludes the tree and call graphs
    for (const char *const *path = glob_paths(format_string("%s/*/*", directory)); *path; path++) {
      completed_count++;
    }
    cr_assert(completed_count == (phase < SONDE__PHASE_GENERATE ? phase : SONDE__PHASE_GENERATE),
              "%s", messages);
    phase_mask |= 1U << (phase & 31);
  }
  cr_assert(__builtin_popcount(phase_mask) >= 2, "expected at least two phases in phase_mask 0x%x",
            phase_mask);
}

Test(failure_policy, time_limit_aborts_compilation) {
  const char *messages = RUN_APP_PROGRAM("--compiler.time-limit=1us", "--compiler.log");
  assert_contains(messages, "bailout loop in sum (app.lua:4): time limit exceeded, in phase ");
  assert_contains(messages, "limit 0.001 ms, ");
  assert_worker_exited(messages);
}

Test(failure_policy, perf_map_lists_each_compiled_unit) {
  process_result run = RUN_EAGER_MODE("--compiler.perf-map", "many.lua");
  const char *path = format_string("/tmp/perf-%d.map", run.pid), *map = file_read(path);
  cr_assert(remove(path) == 0);
  assert_count(map, "\n", 10);
  char *end;
  cr_assert(strtoull(map, &end, 16) > 0 && strtoull(end, &end, 16) > 0);
  cr_assert(strncmp(end, " f1 (many.lua:1)\n", 17) == 0, "%s", map);
}

Test(failure_policy, diagnostics_option_selects_parent_directory) {
  const char *messages = RUN_MANY_FUNCTIONS(
      "--compiler.crash-at=f3", "--compiler.on-failure=diagnose", "--compiler.diagnostics=a/b");
  assert_contains(messages, glob_single_path("a/b/sonde-f3-*/retry.log"));
  cr_assert(!glob_paths("sonde-*")[0]);
}

Test(failure_policy, report_is_not_written_to_file_that_reuses_stderr_descriptor) {
  file_write("daemon.lua", "require('sonde.ffi').bind('close', 'int(int)')(2)\n"
                           "local file <close> = io.open('data', 'w')\n"
                           "for _ = 1, 100 do end");
  assert_output_and_get_stderr(RUN_EAGER_MODE("--compiler.worker=./missing", "daemon.lua"), "");
  assert_string_equal(file_read("data"), "");
}
