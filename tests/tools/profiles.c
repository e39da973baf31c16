// Tests of the sampler, the tracer and the allocation profiler. Most sampler tests disable the
// timer and inject ticks, so that percentages are deterministic.
#include "tests/tools/support.h"
#include <stdlib.h>

TestSuite(profiles, .init = enter_temp_directory, .fini = remove_temp_directory, .timeout = 300);

#define DISABLE_TIMER_OPTION "--profile.period=1h"

static void inject_tick(void *, const sonde_event *) {
  sonde_engine_tick(fixture.engine, 1);
}

// Returns the total weight of the lines of `folded` that contain `substring`.
static uint64_t sum_folded_weights(const char *folded, const char *substring) {
  uint64_t sum = 0;
  for (const char *end; (end = strchr(folded, '\n')); folded = end + 1) {
    const char *line = format_string("%.*s", (int)(end - folded), folded);
    if (strstr(line, substring)) sum += strtoull(strrchr(line, ' '), nullptr, 10);
  }
  return sum;
}

// Runs case `name` with one tick injected per statement. Returns the sampler's recorder service.
static sonde_recorder *sample_case_file(const char *name) {
  fixture_open(&sonde_lua, SONDE_STRINGS(DISABLE_TIMER_OPTION));
  attach_listener(STATEMENT_FILTER, (sonde_listener){.on_enter = inject_tick});
  const char *text = file_read(format_string(SONDE_SOURCE_DIR "/tests/tools/cases/%s", name));
  sonde_arguments arguments = {2, 0, SONDE_STRINGS(name, "100")};
  assert_ok(sonde_program_run(load_program(text), &arguments, nullptr, nullptr));
  return find_recorder("profile");
}

static void assert_percentage(const char *folded, const char *substring, uint64_t expected) {
  uint64_t percentage =
      sum_folded_weights(folded, substring) * 100 / sum_folded_weights(folded, "(thread 1)");
  cr_assert(percentage + 2 >= expected && percentage <= expected + 2,
            "%s has %d%% of the total weight", substring, (int)percentage);
}

Test(profiles, sampler_attributes_no_time_to_suspended_coroutine) {
  FOR_EACH_MODE(mode) {
    fixture_compiler_option = mode;
    const char *folded = get_report(sample_case_file("prof_coroutines.lua"), ".folded");
    assert_percentage(folded, ";busy (test:10) ", 74);
    assert_percentage(folded, ";(wrapped coroutine);napper (test:3) ", 25);
    fixture_close();
  }
}

Test(profiles, sampler_records_stacks_across_recursion_tail_calls_and_errors) {
  FOR_EACH_MODE(mode) {
    fixture_compiler_option = mode;
    sonde_recorder *sampler = sample_case_file("prof_tail_recursion.lua");
    const char *folded = get_report(sampler, ".folded");
    assert_percentage(folded, ";descend (test:6)", 75);
    assert_percentage(folded, "(main) (test:1);landing (test:12) ", 24);
    assert_percentage(folded, "fail", 0);
    assert_not_contains(folded, "fail (test:21);descend");
    assert_contains(get_report(sampler, ""), " 75.5%   75.5%  ");
    fixture_close();
  }
}

static void inject_tick_on_write(void *data, const sonde_event *event, sonde_stream, const void *,
                                 size_t) {
  inject_tick(data, event);
}

Test(profiles, sampler_attributes_ticks_to_leaf_native_or_collector) {
  FOR_EACH_MODE(mode) {
    fixture_compiler_option = mode;
    fixture_open(&sonde_lua, SONDE_STRINGS(DISABLE_TIMER_OPTION));
    attach_listener(
        &(sonde_filter){.tags = SONDE_TAG_STATEMENT, .first_lines = SONDE_RANGES({2, 3}, {5, 6})},
        (sonde_listener){.on_enter = inject_tick});
    assert_ok(sonde_attach_output_listener(
        embedder, &(sonde_output_listener){.on_write = inject_tick_on_write}, nullptr, nullptr));
    assert_ok(sonde_attach_section_listener(embedder, STATEMENT_FILTER,
                                            &(sonde_section_listener){.on_unload = inject_tick},
                                            nullptr, nullptr));
    assert_ok(run_program(
        load_program("local function leaf(x)\n"
                     "  return x + 1\n"
                     "end\n"
                     "for i = 1, 1000 do\n"
                     "  local y = leaf(i)\n"
                     "end\n"
                     "io.write('x') load('return 1') collectgarbage() collectgarbage()")));
    assert_string_equal(get_report(find_recorder("profile"), ".folded"),
                        "(thread 1);(main) (test:1) 1000\n"
                        "(thread 1);(main) (test:1);leaf (test:1) 1000\n"
                        "(thread 1);(main) (test:1);io.write 1\n"
                        "(thread 1);(main) (test:1);collectgarbage;(collector) 1\n");
    fixture_close();
  }
}

Test(profiles, sampler_truncates_deep_stack_to_innermost_frames) {
  fixture_open(&sonde_tiny, SONDE_STRINGS(DISABLE_TIMER_OPTION));
  attach_listener(MAKE_TAG_FILTER(SONDE_TAG_WRITE_VARIABLE),
                  (sonde_listener){.on_enter = inject_tick});
  assert_ok(
      run_program(load_program("function f(n) { if n { f(n - 1); } else { n = 0; } } f(1000);")));
  assert_string_equal(
      get_report(find_recorder("profile"), ".folded"),
      format_string("(thread 1);(deeper frames)%s 1\n", repeat_string(";f (test:1)", 256)));
  fixture_close();
}

static bool has_sampled_two_threads(sonde_recorder *sampler) {
  const char *stacks = get_report(sampler, ".folded");
  return strstr(stacks, "(thread 1);r (test:1) ") && strstr(stacks, "(thread 2);r (test:1) ");
}

Test(profiles, timer_samples_each_thread_without_inserting_probes) {
  fixture_open(&toy_language, SONDE_STRINGS("--profile=out.folded"));
  sonde_program *program = load_program("r(l(l(l(l(l(l(s1)))))))");
  sonde_recorder *sampler = find_recorder("profile");
  while (!has_sampled_two_threads(sampler)) {
    pthread_t threads[] = {run_program_in_thread(program), run_program_in_thread(program)};
    for (int i = 0; i < 50; i++) assert_ok(sonde_program_run(program, nullptr, nullptr, nullptr));
    assert_ok(thread_join(threads[0]));
    assert_ok(thread_join(threads[1]));
  }
  assert_string_equal(format_wrapped_sites(toy_get_latest_root()), "");
  fixture_close();
  assert_contains(file_read("out.folded"), "(thread 1);r (test:1) ");
}

static const char program[] =
    "local util = require 'util'\n"
    "local a, b = function() return {} end, function() return {} end\n"
    "kept = {}\n"
    "for i = 1, 3000 do\n"
    "  kept[i % 100 + 1] = a()\n"
    "  b()\n"
    "  util.pad(i)\n"
    "end\n"
    "local co = coroutine.wrap(function() b() coroutine.yield() end) co()\n"
    "pcall(error)";

static void write_program(void) {
  file_write("a.lua", program);
  file_write("util.lua", "return {pad = function(n)\n  return ('x'):rep(100)\nend}");
}

// Returns the last `count` numbers in the row of `summary` for `name`, separated by single spaces.
static const char *get_row_values(const char *summary, const char *name, int count) {
  const char *end = strstr(summary, format_string("  %s\n", name)), *start = end;
  cr_assert(end, "no row for %s in summary: %s", name, summary);
  const char *row = "";
  for (; count > 0; count--) {
    while (start[-1] == ' ') start--;
    for (end = start; start[-1] != ' '; start--) continue;
    row = format_string("%.*s%s%s", (int)(end - start), start, *row ? " " : "", row);
  }
  return row;
}

Test(profiles, tracer_counts_calls_and_distinguishes_anonymous_functions) {
  write_program();
  file_write("a.tiny",
             "function fib(n) { if n < 2 { return n; } return fib(n - 1) + fib(n - 2); } fib(20);");
  FOR_EACH_MODE(mode) {
    const char *summary = assert_success(RUN_SONDE("run", mode, "--trace", "a.lua")).err;
    assert_string_equal(get_row_values(summary, "a (a.lua:2)", 1), "3000");
    assert_string_equal(get_row_values(summary, "string.rep", 1), "3000");
    assert_string_equal(get_row_values(summary, "error", 1), "1");
    assert_string_equal(
        get_row_values(assert_success(RUN_SONDE("run", mode, "--trace", "a.tiny")).err,
                       "fib (a.tiny:1)", 1),
        "21891");
  }
  const char *anonymous_summary =
      assert_success(
          RUN_SONDE("run", "--trace", "-e", "pcall(function() end) pcall(function() end)"))
          .err;
  assert_string_equal(get_row_values(anonymous_summary, "(anonymous) ((command line):1:7)", 1),
                      "1");
  assert_string_equal(get_row_values(anonymous_summary, "(anonymous) ((command line):1:29)", 1),
                      "1");
}

Test(profiles, timeline_nests_calls_on_one_track_per_coroutine) {
  write_program();
  assert_success(RUN_SONDE("run", "--trace=out.json", "a.lua"));
  const char *check =
      "import collections, json\n"
      "events = json.load(open('out.json'))['traceEvents']\n"
      "names = {e['tid']: e['args']['name'] for e in events if e['ph'] == 'M'}\n"
      "ends, calls = collections.defaultdict(list), collections.Counter()\n"
      "for e in sorted((e for e in events if e['ph'] == 'X'), key=lambda e: e['ts']):\n"
      "  open_ends, end = ends[e['tid']], e['ts'] + e['dur']\n"
      "  while open_ends and open_ends[-1] < e['ts']: open_ends.pop()\n"
      "  assert not open_ends or end < open_ends[-1]\n"
      "  open_ends.append(end); calls[names[e['tid']], e['name']] += 1\n"
      "print(calls['thread 1', 'string.rep'], calls['coroutine 2', 'coroutine.yield'])";
  assert_string_equal(assert_success(RUN_COMMAND("python3", "-c", check)).out, "3000 1\n");
}

Test(profiles, reports_total_and_live_allocations_by_line_and_type) {
  write_program();
  file_write("a.tiny", "let i = 0;\nwhile i < 50 {\n  let s = \"x\" + 1;\n  i = i + 1;\n}");
  FOR_EACH_MODE(mode) {
    const char *summary = assert_success(RUN_SONDE("run", mode, "--allocations", "a.lua")).err;
    assert_string_equal(get_row_values(summary, "util.lua:2", 4),
                        "339000 3000 0 0"); // allocated by `rep`
    assert_string_equal(get_row_values(summary, "a.lua:2", 1),
                        "103"); // includes `a`, `b` and the upvalue of `b`
    assert_string_equal(get_row_values(summary, "(thread)", 1), "1"); // the coroutine `co`
    summary = assert_success(RUN_SONDE("run", mode, "--allocations", "a.tiny")).err;
    assert_string_equal(get_row_values(summary, "(string)", 4), "1350 50 1350 50");
  }
}

Test(profiles, counts_values_of_reachable_coroutines_only_as_live) {
  file_write("a.lua", "local function run() local own = {}\n"
                      "  coroutine.yield() end\n"
                      "for i = 1, 1000 do\n"
                      "  last = coroutine.wrap(run) last()\n"
                      "  if i == 500 then collectgarbage() end\n"
                      "end");
  FOR_EACH_MODE(mode) {
    const char *summary = assert_success(RUN_SONDE("run", mode, "--allocations", "a.lua")).err;
    assert_string_equal(get_row_values(summary, "(table)", 1), "1");
  }
}

Test(profiles, counts_values_in_locals_as_live_on_every_exit_path) {
  file_write("a.lua", "local cache = {}\n"
                      "local function fill(into) for i = 1, 5000 do\n"
                      "  into[i] = {}\n"
                      "end end\n"
                      "local function serve() local own = {} fill(own) os.exit(3) end\n"
                      "fill({}) fill(cache)\n"
                      "if ... == 'exit' then serve() elseif ... then error('failed') end\n");
  FOR_EACH_MODE(mode) {
    assert_string_equal(
        get_row_values(RUN_SONDE("run", mode, "--allocations", "a.lua").err, "a.lua:3", 1), "5000");
    assert_string_equal(
        get_row_values(RUN_SONDE("run", mode, "--allocations", "a.lua", "error").err, "a.lua:3", 1),
        "5000");
    assert_string_equal(
        get_row_values(RUN_SONDE("run", mode, "--allocations", "a.lua", "exit").err, "a.lua:3", 1),
        "10000");
  }
  const char *first = "local t = {} weak = setmetatable({t}, {__mode = 'v'}) t = t";
  assert_string_equal(
      RUN_SONDE("run", "--allocations", "-e", first, "-e", "collectgarbage() print(#weak)").out,
      "0\n");
}

Test(profiles, attributes_excluded_file_to_its_caller) {
  write_program();
  assert_success(RUN_SONDE("run", "--allocations=out.folded", "--allocations.exclude=util.lua",
                           "--trace=trace.folded", "--trace.exclude=util.lua", "a.lua"));
  assert_contains(file_read("out.folded"), "(main) (a.lua:1);(string) 339000\n");
  assert_not_contains(file_read("trace.folded"), "util");
  assert_not_contains(file_read("trace.folded"), "string.rep");
  assert_contains(assert_success(RUN_SONDE("run", "--trace.include=none", "a.lua")).err,
                  "sonde: trace matched nothing");
}

Test(profiles, counts_are_unchanged_when_tools_are_combined) {
  write_program();
  FOR_EACH_MODE(mode) {
    assert_success(RUN_SONDE("run", mode, "--coverage=alone.info", "a.lua"));
    const char *allocations = assert_success(RUN_SONDE("run", mode, "--allocations", "a.lua")).err;
    const char *combined =
        assert_success(RUN_SONDE("run", mode, "--coverage=all.info", "--allocations", "--trace",
                                 "--profile=out.json", "--limit.steps=100000000",
                                 "--limit.depth=100", "--limit.time=1h", "a.lua"))
            .err;
    assert_string_equal(file_read("all.info"), file_read("alone.info"));
    assert_contains(combined, allocations);
    assert_string_equal(get_row_values(combined, "a (a.lua:2)", 1), "3000");
  }
}

// Loads a chunk whose name contains delimiters of the folded, JSON and HTML formats, and invalid
// UTF-8.
static const char special_name_code[] = "load('return {}', '=a;b\\n\"</script><b>\\255 1')()";

static const char *decode_pprof(const char *path) {
  const char *command = "gzip -dc \"$0\" | protoc --decode=perftools.profiles.Profile "
                        "-I/usr/share/gocode/src/github.com/google/pprof/proto profile.proto";
  return assert_success(RUN_COMMAND("sh", "-c", command, path)).out;
}

Test(profiles, external_readers_parse_names_with_special_characters) {
  assert_success(RUN_SONDE("run", "--allocations=out.json", "-e", special_name_code));
  assert_success(RUN_SONDE("merge", "-o", "twice.folded", "out.json", "out.json"));
  assert_success(RUN_SONDE("run", "--allocations=out.folded", "-e", special_name_code));
  uint64_t bytes = sum_folded_weights(file_read("out.folded"), "(table)");
  cr_assert(bytes > 0 && sum_folded_weights(file_read("twice.folded"), "(table)") == 2 * bytes);
  process_result flame_graph = assert_success(
      RUN_COMMAND("perl", "/usr/share/perl5/Devel/NYTProf/flamegraph.pl", "twice.folded"));
  assert_string_equal(flame_graph.err, "");
  assert_contains(flame_graph.out, "a\\x3bb\\x0a");

  assert_success(RUN_SONDE("run", "--allocations=out.pb.gz", "-e", special_name_code));
  const char *decoded = decode_pprof("out.pb.gz");
  assert_contains(decoded, "string_table: \"live_bytes\"\n");
  assert_contains(decoded, format_string("  value: %d\n  value: 1\n  value: 0\n", (int)bytes));

  assert_success(RUN_SONDE("run", "--allocations=out.speedscope.json", "-e", special_name_code));
  const char *check = "import json\n"
                      "report = json.load(open('out.speedscope.json'))\n"
                      "frames, [one] = report['shared']['frames'], report['profiles']\n"
                      "assert sum(one['weights']) == one['endValue']\n"
                      "assert len(one['weights']) == len(one['samples'])\n"
                      "print({frames[i].get('file') for stack in one['samples'] for i in stack}"
                      " > {'a;b\\n\"</script><b>? 1'})";
  assert_string_equal(assert_success(RUN_COMMAND("python3", "-c", check)).out, "True\n");
}

Test(profiles, pprof_report_has_period_duration_and_heap_sample_types) {
  assert_success(RUN_SONDE("run", "--profile=time.json", "--profile.period=2ms",
                           "--allocations=heap.pb.gz", "-e", "kept = {}"));
  assert_success(RUN_SONDE("merge", "-o", "time.pb.gz", "time.json"));
  assert_contains(decode_pprof("time.pb.gz"), "\nperiod: 2000000\n");
  assert_contains(decode_pprof("time.pb.gz"), "\nduration_nanos: ");
  const char *heap = decode_pprof("heap.pb.gz");
  assert_contains(heap, "\nduration_nanos: ");
  assert_contains(heap, "\nperiod_type {");
  assert_contains(heap, "string_table: \"alloc_space\"\n");
  assert_contains(heap, "string_table: \"inuse_space\"\n");
}

Test(profiles, merge_reads_report_without_period_and_duration) {
  file_write("old.json", "{\"format\":\"sonde-profile\",\"version\":1,\"sources\":[],\n"
                         "\"functions\":[{\"name\":\"(thread 1)\"},\n"
                         "{\"name\":\"f\",\"file\":\"a.lua\",\"line\":1,\"col\":7}],\n"
                         "\"nodes\":[[0,0,0,0,0],[1,1,2,500,0]]}");
  assert_success(RUN_SONDE("merge", "-o", "out.folded", "old.json", "old.json"));
  assert_string_equal(file_read("out.folded"), "(thread 1);f (a.lua:1) 1000\n");
}

Test(profiles, timeline_reports_cause_of_io_error) {
  const char *code = "local function f() end for _ = 1, 100000 do f() end\n"
                     "local run = io.open('/proc/self/maps'):read('a'):match('(/%S*)/members\\n')\n"
                     "assert(os.execute('rm ' .. run .. '/sonde-timeline-*'))";
  process_result result = RUN_SONDE("run", "--trace=out.json", "-e", code);
  assert_contains(result.err, "out.json: No such file or directory");
}

Test(profiles, merge_rejects_modified_source_and_timeline) {
  write_program();
  assert_success(RUN_SONDE("run", "--allocations=one.json", "--trace=timeline.json", "a.lua"));
  file_write("util.lua", format_string("%s -- changed", file_read("util.lua")));
  assert_success(RUN_SONDE("run", "--allocations=two.json", "a.lua"));
  assert_success(RUN_SONDE("merge", "-o", "sum.json", "one.json", "one.json"));
  process_result result = RUN_SONDE("merge", "sum.json", "two.json");
  cr_assert(result.status != 0);
  assert_contains(result.err,
                  "two.json: the text of util.lua differs from that in an earlier report");
  assert_contains(RUN_SONDE("merge", "timeline.json").err, "the input is a trace-event timeline");
}

Test(profiles, summary_folds_direct_recursion) {
  const char *code =
      "local function f(n) if n > 0 then f(n - 1) else kept = ('x'):rep(1e6) end end f(50)";
  assert_contains(assert_success(RUN_SONDE("run", "--allocations", "-e", code)).err,
                  "    f ((command line):1)\n 99.9%    0.0%     string.rep\n");
}

Test(profiles, flame_graph_zooms_and_searches_in_browser) {
  write_program();
  assert_success(RUN_SONDE("run", "--allocations=out.html", "-e",
                           repeat_string(format_string("%s;", special_name_code), 50), "a.lua"));
  const char *script =
      "const labels = [...document.querySelectorAll('#graph p')];"
      "const find = text => labels.find(label => label.textContent.includes(text));"
      "const width = text => find(text).offsetWidth;"
      "const wasNarrower = width('string.rep') > 0 && width('string.rep') < width('(all)');"
      "find('string.rep').click();"
      "const input = document.getElementById('search');"
      "input.value = 'THREAD 1';"
      "input.dispatchEvent(new Event('input'));"
      "return [wasNarrower, width('string.rep') == width('(all)'), width('a (a.lua:2)'),"
      "        document.getElementById('found').textContent, !!find('<b>'),"
      "        document.querySelectorAll('b').length].join();";
  assert_string_equal(evaluate_script_in_browser("out.html", script),
                      "true,true,0,100.0% matched,true,0");
}

Test(profiles, recorder_service_traces_between_reset_and_stop) {
  fixture_open(&sonde_tiny, SONDE_STRINGS("--trace.timeline"));
  sonde_recorder *tracer = find_recorder("trace"), *allocations = find_recorder("allocations");
  warm_up_program(load_program("function before() { return \"a\" + 1; } before();"));
  assert_ok(tracer->reset(tracer, nullptr));
  assert_ok(allocations->reset(allocations, nullptr));
  warm_up_program(load_program("function during() { return \"a\" + 1; } during();"));
  assert_ok(tracer->stop(tracer, nullptr));
  assert_ok(allocations->stop(allocations, nullptr));
  warm_up_program(load_program("function after() { return \"a\" + 1; } after();"));

  assert_string_equal(get_row_values(get_report(tracer, ""), "during (test:1)", 1), "6");
  const char *const reports[] = {get_report(tracer, ".json"), get_report(allocations, ".folded")};
  for (int i = 0; i < 2; i++) {
    assert_contains(reports[i], "during");
    assert_not_contains(reports[i], "before");
    assert_not_contains(reports[i], "after");
  }
  fixture_close();
}

Test(profiles, sampler_continues_in_forked_child) {
  file_write("a.lua", "local ffi = require 'sonde.ffi'\n"
                      "local function spin_in_child() while os.clock() < 0.3 do end end\n"
                      "local child = ffi.bind('fork', 'int()')()\n"
                      "if child == 0 then return spin_in_child() end\n"
                      "ffi.bind('waitpid', 'int(int, pointer, int)')(child, nil, 0)\n"
                      "print(child)");
  process_result run = RUN_SONDE("run", "--profile=%p.folded", "a.lua");
  assert_contains(file_read(format_string("%.*s.folded", (int)strcspn(run.out, "\n"), run.out)),
                  "spin_in_child");
}
