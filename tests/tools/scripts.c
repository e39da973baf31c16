// Tests of --script: tools written in a guest language.
#include "tests/tools/support.h"

TestSuite(scripts, .init = enter_temp_directory, .fini = remove_temp_directory, .timeout = 300);

// Writes equivalent Lua and tiny programs, with matching line numbers.
static void write_programs(void) {
  file_write("a.lua", "local function add(a, b)\n"
                      "  local sum = a + b\n"
                      "  return sum\n"
                      "end\n"
                      "local total = 0\n"
                      "while total < 3000 do\n"
                      "  total = add(total, 1)\n"
                      "end\n"
                      "print(total)");
  file_write("a.tiny", "function add(a, b) {\n"
                       "  let sum = a + b;\n"
                       "  return sum;\n"
                       "}\n"
                       "let total = 0;\n"
                       "while total < 3000 {\n"
                       "  total = add(total, 1);\n"
                       "}\n"
                       "print total;");
}

// Writes `script` to `file`, and runs a.lua and a.tiny with that script in each compiler mode.
// Asserts that stdout is `expected`, and that stderr, which receives script errors, is empty.
static void assert_script_output(const char *file, const char *script, const char *expected) {
  write_programs();
  file_write(file, script);
  const char *option = format_string("--script=%s", file);
  FOR_EACH_MODE(mode) {
    for (const char *const *program = SONDE_STRINGS("a.lua", "a.tiny"); *program; program++) {
      process_result result = assert_success(RUN_SONDE("run", mode, option, *program));
      assert_string_equal(result.err, "");
      assert_string_equal(result.out, expected);
    }
  }
}

static process_result run_lua_with_script(const char *script, const char *program) {
  file_write("watch.lua", script);
  return RUN_SONDE("run", "--script=watch.lua", "-e", program);
}

Test(scripts, instruments_programs_across_languages) {
  assert_script_output("watch.lua",
                       "local calls, sum = 0, 0\n"
                       "on('enter', 'function=add', function() calls = calls + 1 end)\n"
                       "on('return', 'function=add', function() sum = sum + event_value() end)\n"
                       "on('close', '', function() print(calls, sum) end)",
                       "3000\n3000\t4501500\n");
  assert_script_output("watch.tiny",
                       "function show() { if event_get(\"sum\") == 2999 { print event_function()"
                       " + \":\" + event_line(); } }\n"
                       "on(\"enter\", \"line=3\", &show);",
                       "add:3\n3000\n");
}

Test(scripts, hook_reads_operands_locals_and_stack) {
  assert_script_output(
      "watch.lua",
      "on('operand', 'line=2', function()\n"
      "  if event_get('a') == 2999 then print(event_text(), event_operand(), event_value()) end\n"
      "end)\n"
      "on('enter', 'line=3', function()\n"
      "  if event_get('sum') < 3000 then return end\n"
      "  print(event_variable(1), event_variable(4), event_get('nothing'))\n"
      "  print(event_function(1), event_line(1), event_get('total', 1), event_function(2))\n"
      "end)",
      "a + b\t1\t2999\na + b\t2\t1\nsum\tnil\tnil\n(main)\t7\t2999\tnil\n3000\n");
}

Test(scripts, hook_sets_locals_and_forces_results_in_hot_code) {
  assert_script_output("watch.lua",
                       "on('enter', 'line=2', function()\n"
                       "  if event_get('a') == 2900 then event_set('b', 500) end\n"
                       "end)\n"
                       "on('enter', 'line=9', function()\n"
                       "  event_set('total', 'was ' .. event_get('total'))\n"
                       "end)",
                       "was 3400\n");
  assert_script_output("watch.lua",
                       "on('enter', 'function=add', function()\n"
                       "  if event_get('a') == 2000 then event_force(2990) end\n"
                       "end)\n"
                       "on('return', 'function=add', function()\n"
                       "  if event_ending() == 'forced' then print('skipped') end\n"
                       "  if event_value() == 2995 then event_force(7000) end\n"
                       "end)",
                       "skipped\n7000\n");
}

Test(scripts, return_hook_reports_each_completion_kind_and_value) {
  process_result result = assert_success(run_lua_with_script(
      "on('return', 'function=f', function() print(event_ending(), event_value()) end)",
      "local function f(how)\n"
      "  if how == 1 then return 'a', 'b' elseif how == 2 then error('bad', 0) end\n"
      "  if how == 3 then return f(4) elseif how == 5 then return true end\n"
      "  if how == 6 then os.exit(0) end\n"
      "end\n"
      "print(f(1)) pcall(f, 2) f(3) f(5) f(6)"));
  assert_string_equal(result.out,
                      "normal\ta\na\tb\nerror\tbad\ntail call\tnil\nnormal\tnil\nnormal\ttrue\n"
                      "stopped\tnil\n");
}

Test(scripts, return_hook_replaces_error_with_forced_result) {
  process_result result = assert_success(
      run_lua_with_script("on('return', 'function=f', function() event_force('fine') end)",
                          "local function f() error('bad') end print(f())"));
  assert_string_equal(result.out, "fine\n");
}

Test(scripts, return_hook_receives_result_that_another_script_forced) {
  file_write("force.lua", "on('enter', 'function=f', function() event_force('forced value') end)");
  file_write("watch.lua",
             "on('return', 'function=f', function() print(event_ending(), event_value()) end)");
  FOR_EACH_MODE(mode) {
    process_result result =
        assert_success(RUN_SONDE("run", mode, "--script=watch.lua", "--script=force.lua", "-e",
                                 "local function f() return 1 end f() print((f()))"));
    assert_string_equal(result.out, "forced\tforced value\nforced\tforced value\nforced value\n");
  }
}

Test(scripts, assignment_to_folded_constant_fails) {
  process_result result =
      assert_success(run_lua_with_script("on('enter', 'line=3', function()\n"
                                         "  print(pcall(event_set, 'limit', 6))\n"
                                         "  print(pcall(event_evaluate, 'limit = 7'))\n"
                                         "  event_evaluate('shadowed = limit + 1')\n"
                                         "end)",
                                         "local limit <const> = 5 local shadowed <const> = 1\n"
                                         "local shadowed = 2\n"
                                         "print(limit, shadowed)"));
  assert_contains(result.out, "variable is read-only");
  assert_contains(result.out, "attempt to assign to const variable 'limit'");
  assert_contains(result.out, "\n5\t6\n");
}

Test(scripts, hook_forces_result_while_removing_itself) {
  assert_script_output(
      "watch.lua", "on('enter', 'function=add', function() event_force(5000) off() end)", "5000\n");
}

Test(scripts, load_hook_adds_hook_that_removes_itself) {
  assert_script_output("watch.lua",
                       "on('load', 'file=a.*', function()\n"
                       "  print(event_file():sub(1, 2), event_text():sub(-5, -2) ~= '')\n"
                       "  on('enter', 'line=2-3, file=' .. event_file(), function()\n"
                       "    print(event_line())\n"
                       "    if event_line() == 3 then off() end\n"
                       "  end)\n"
                       "end)",
                       "a.\ttrue\n2\n3\n3000\n");
}

Test(scripts, reports_hook_error_once_and_continues_program) {
  write_programs();
  const char *const bodies[] = {"error('broken')", "while true do end", "os.exit(3)"};
  const char *const reports[] = {"watch.lua:1: broken", "--instrument.steps", "status 3"};
  for (int i = 0; i < 3; i++) {
    file_write("watch.lua",
               format_string("on('enter', 'function=add', function() %s end)", bodies[i]));
    process_result result =
        assert_success(RUN_SONDE("run", "--script=watch.lua", "--instrument.steps=1000", "a.tiny"));
    assert_string_equal(result.out, "3000\n");
    assert_contains(result.err, reports[i]);
    assert_not_contains(strstr(result.err, reports[i]) + 1, reports[i]);
  }
}

Test(scripts, rejects_invalid_script_before_program_starts) {
  const char *const cases[][2] = {
      {"on(", "watch.lua:1:"},
      {"on('leave', '', print)",
       "event must be load, enter, operand, return, read or close, got 'leave'"},
      {"on('enter', print)", "#2 to 'on' (string expected, got function)"},
      {"on('enter', '', 1)", "function expected, got number"},
      {"on('enter', 'tag=statment', print)", "no language defines the tag 'statment'"},
      {"on('enter', 'line=5-3', print)", "invalid line '5-3'"},
      {"on('enter', 'line=1, line=2', print)", "unknown or repeated key 'line'"},
      {"on('enter', 'root', print)", "'root' is not KEY=VALUE"},
      {"on('load', 'line=1', print)", "#2 to 'on'"},
      {"on('close', 'line=1', print)", "close requires an empty filter, got 'line=1'"},
      {"event_line()", "no current event"},
      {"event_force(1)", "requires an enter or return event"},
      {"off()", "no hook is running"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    process_result result = run_lua_with_script(cases[i][0], "print('started')");
    cr_assert(result.status == 2, "%s: exit status is %d", cases[i][0], result.status);
    assert_string_equal(result.out, "");
    assert_contains(result.err, cases[i][1]);
  }
  assert_contains(RUN_SONDE("run", "--script=none.lua", "-e", "").err, "cannot open none.lua");
  assert_contains(RUN_SONDE("run", "--script=a.txt", "-e", "").err,
                  "no language matches the extension");
}

Test(scripts, invalid_native_arguments_raise_script_errors) {
  process_result result =
      assert_success(run_lua_with_script("on('enter', 'function=f', function()\n"
                                         "  print(select(2, pcall(event_set, 'x', {})))\n"
                                         "  print(select(2, pcall(event_set, 'y', 1)))\n"
                                         "  print(select(2, pcall(event_set, 'x', 1, 9)))\n"
                                         "  print(select(2, pcall(event_line, -1)))\n"
                                         "end)",
                                         "local function f(x) print(x) end f('kept')"));
  for (const char *const *fragment = SONDE_STRINGS(
           "a table cannot be converted to a guest value", "no such variable: 'y'",
           "no stack frame at level 9", "level must be a non-negative integer, got -1", "kept");
       *fragment; fragment++) {
    assert_contains(result.out, *fragment);
  }
}

Test(scripts, close_hooks_run_on_every_exit_path_and_can_fail_run) {
  const char *script = "on('close', '', function() print('closed') end)";
  assert_string_equal(run_lua_with_script(script, "os.exit(3)").out, "closed\n");
  assert_string_equal(run_lua_with_script(script, "error()").out, "closed\n");
  assert_string_equal(
      RUN_SONDE("run", "--script=watch.lua", "--limit.steps=9", "-e", "while true do end").out,
      "closed\n");
  process_result result = run_lua_with_script(
      format_string("on('close', '', function() error('late') end) %s", script), "");
  cr_assert(result.status == 1);
  assert_string_equal(result.out, "closed\n");
  assert_contains(result.err, "late");
}

Test(scripts, script_is_isolated_from_tools_and_other_scripts) {
  write_programs();
  file_write("helper.lua", "return function() return ('x'):rep(1000) end");
  file_write("watch.lua", "shared = true\n"
                          "on('enter', '', function() kept = require('helper')() end)\n"
                          "on('close', '', function() print(collectgarbage('count') < 2000) end)");
  file_write("second.lua", "print(shared) on('load', '', function() print(event_file()) end)");
  FOR_EACH_MODE(mode) {
    process_result baseline = RUN_SONDE("run", mode, "--coverage", "--allocations", "a.lua");
    process_result scripted = assert_success(
        RUN_SONDE("run", mode, "--coverage", "--allocations", "--limit.output=5", "--limit.depth=3",
                  "--script=watch.lua", "--script=second.lua", "a.lua"));
    assert_string_equal(scripted.out, "nil\na.lua\n3000\ntrue\n");
    assert_string_equal(scripted.err, baseline.err);
    assert_not_contains(
        assert_success(RUN_SONDE("run", mode, "--trace", "--script=watch.lua", "a.lua")).err,
        "rep");
  }
}

Test(scripts, time_limit_terminates_instrumented_program) {
  file_write("watch.lua", "on('enter', 'tag=statement', function() end)");
  process_result result = RUN_SONDE("run", "--script=watch.lua", "--limit.time=50ms", "-e",
                                    "while true do local x = 1 end");
  cr_assert(result.status == 124);
}

Test(scripts, serializes_hooks_across_threads_during_tool_stop) {
  file_write("watch.tiny", "function double() { event_force(2 * event_value()); }\n"
                           "on(\"return\", \"function=id\", &double);");
  FOR_EACH_MODE(mode) {
    fixture_compiler_option = mode;
    fixture_open(&sonde_tiny, SONDE_STRINGS("--script=watch.tiny"));
    const char *text = "function id(n) { return n; }\n"
                       "let i = 0;\n"
                       "while i < 2000 { if %s { print 1 / 0; } i = i + 1; }";
    sonde_program *strict = load_program(format_string(text, "id(i) != 2 * i"));
    sonde_program *lenient = load_program(format_string(text, "id(i) > 2 * i"));
    for (sonde_program *const *program = (sonde_program *[]){strict, lenient, nullptr}; *program;
         program++) {
      pthread_t threads[] = {run_program_in_thread(*program), run_program_in_thread(*program)};
      assert_ok(sonde_program_run(*program, nullptr, nullptr, nullptr));
      if (*program == lenient) assert_ok(sonde_tool_stop(fixture.engine, "script", nullptr));
      assert_ok(thread_join(threads[0]));
      assert_ok(thread_join(threads[1]));
    }
    cr_assert(run_program(strict) == SONDE_GUEST_ERROR);
    assert_string_equal(read_error_output(), "");
    fixture_close();
  }
}

Test(scripts, example_output_matches_manual) {
  file_write("fib.tiny", "function fib(n) {\n"
                         "  if n < 2 { return n; }\n"
                         "  return fib(n - 1) + fib(n - 2);\n"
                         "}\n"
                         "print fib(20);\n");
  const char *option = "--script=" SONDE_SOURCE_DIR "/examples/arguments.lua";
  process_result result = assert_success(RUN_SONDE("run", option, "fib.tiny"));
  assert_contains(result.out, "fib.tiny:1: fib(n = 19)\n");
  assert_contains(file_read(SONDE_SOURCE_DIR "/docs/tools.md"), result.out);
}

Test(scripts, event_evaluate_uses_guest_language) {
  assert_script_output("watch.lua",
                       "on('enter', 'line=3', function()\n"
                       "  print(event_evaluate('sum * 10 + b'), (pcall(event_evaluate, '1 +')))\n"
                       "  off()\n"
                       "end)",
                       "11\tfalse\n3000\n");
  process_result result =
      run_lua_with_script("on('enter', 'function=f', function()\n"
                          "  print(event_evaluate('order.items[2]', 1))\n"
                          "end)",
                          "local function f() end local order = {items = {'a', 'b'}} f()");
  assert_string_equal(result.out, "b\n");
}

Test(scripts, recorder_service_stops_starts_reads_and_resets_scripts) {
  file_write("watch.lua", "local calls, firsts = 0, 0\n"
                          "on('enter', 'function=f', function() calls = calls + 1 end)\n"
                          "on('enter', 'function=f', function() firsts = firsts + 1 off() end)\n"
                          "on('read', '', function() return calls .. ' ' .. firsts end)");
  fixture_open(&sonde_lua, SONDE_STRINGS("--script=watch.lua"));
  sonde_recorder *scripts = find_recorder("script");
  sonde_program *program = load_program("local function f() end f() f()");
  assert_ok(run_program(program));
  assert_ok(scripts->stop(scripts, nullptr));
  assert_ok(run_program(program));
  assert_string_equal(get_report(scripts, ""), "2 1");
  assert_ok(scripts->start(scripts, nullptr));
  assert_ok(run_program(program));
  assert_string_equal(get_report(scripts, ""), "4 1");

  assert_ok(scripts->reset(scripts, nullptr));
  assert_string_equal(get_report(scripts, ""), "0 0");
  assert_ok(run_program(program));
  assert_string_equal(get_report(scripts, ""), "2 1");
  cr_assert_eq(scripts->write(scripts, ".json", stdout, nullptr), SONDE_BAD_ARGUMENT);
  fixture_close();
}

Test(scripts, ignores_filter_whitespace_and_reports_unmatched_hooks) {
  process_result result =
      run_lua_with_script("on('enter', ' function = f , tag=root ', function() print('f') end)\n"
                          "on('return', 'function=nope', print)\n"
                          "on('enter', 'file=other.*', print)\n"
                          "on('enter', 'language=other', print)",
                          "local function f() end f()");
  assert_string_equal(result.out, "f\n");
  assert_string_equal(result.err,
                      "sonde: a script's return hook matched no executed code: function=nope\n"
                      "sonde: a script's enter hook matched no executed code: file=other.*\n"
                      "sonde: a script's enter hook matched no executed code: language=other\n");
}

Test(scripts, removed_hook_releases_its_function) {
  process_result result =
      run_lua_with_script("local weak = setmetatable({}, {__mode = 'k'})\n"
                          "do local function once() off() end\n"
                          "  weak[once] = true on('enter', 'function=f', once) end\n"
                          "on('close', '', function() collectgarbage() print(next(weak)) end)",
                          "local function f() end f()");
  assert_string_equal(result.out, "nil\n");
}
