// Compares the command line of sonde-lua with that of lua5.4.
#include "tests/support/support.h"
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(lua_executable, .init = enter_temp_directory, .fini = remove_temp_directory);

// Runs the shell `command`, in which `lua` and `lua5.4` are links to `interpreter`. Replaces the
// version line, which differs.
static process_result run_with_interpreter(const char *interpreter, const char *command) {
  const char *script = format_string(
      "mkdir -p bin && ln -sf \"$(command -v \"$0\")\" bin/lua && ln -sf lua bin/lua5.4 &&"
      "PATH=\"$PWD/bin:$PATH\" && { { %s\n} 2>&1; echo \"status $?\"; } |"
      "sed 's/^Lua 5\\.4\\.[0-9]*  .*PUC-Rio$/VERSION/'",
      command);
  return RUN_COMMAND("sh", "-c", script, interpreter);
}

static void expect_reference_behavior(const char *const *commands) {
  for (; *commands; commands++) {
    process_result actual = run_with_interpreter(SONDE_LUA_PROGRAM, *commands),
                   expected = run_with_interpreter("lua5.4", *commands);
    assert_contains(expected.out, "status ");
    cr_expect(strcmp(actual.out, expected.out) == 0, "%s: expected \"%s\", got \"%s\"", *commands,
              expected.out, actual.out);
  }
}

#define EXPECT_REFERENCE_BEHAVIOR(...) expect_reference_behavior(SONDE_STRINGS(__VA_ARGS__))
#define PRINT_ARG "for i = -9, 9 do if arg[i] then print(i, arg[i]) end end print(...)"

Test(lua_executable, reports_usage_errors) {
  EXPECT_REFERENCE_BEHAVIOR("lua -x", "lua --help", "lua ---", "lua -iv", "lua -Ex", "lua -e",
                            "lua5.4 -l", "lua -e -i", "lua -e 'print(1)' -vv");
}

Test(lua_executable, runs_options_in_order) {
  file_write("module.lua", "print('loading', ...) return {value = 7}");
  EXPECT_REFERENCE_BEHAVIOR(
      "lua -v", "lua -e 'print(1)' -v", "lua -ex=1 -e '' -l module -e 'print(x, module.value)'",
      "lua -lm=module -l n=math -e 'print(m.value, module, n.pi)'",
      "lua -e 'warn\"hidden\"' -W -e 'warn\"shown\"'", "lua -l absent -e 'print(1)'",
      "lua -e 'require = print' -l name", "lua -e 'print(collectgarbage\"incremental\")'");
}

Test(lua_executable, names_module_with_and_without_suffix) {
  file_write("name-v2.lua", "return 1");
  file_write("string-extras.lua", "return 2");
  process_result run = RUN_COMMAND(SONDE_LUA_PROGRAM, "-lname-v2", "-lstring-extras", "-e",
                                   "print(name, _G['name-v2'], type(string), _G['string-extras'])");
  assert_string_equal(run.out, "1\t1\ttable\t2\n");
}

Test(lua_executable, passes_arguments_through_arg) {
  file_write("main.lua", PRINT_ARG);
  file_write("-", "print('the file')");
  EXPECT_REFERENCE_BEHAVIOR("lua main.lua a '' 'b c' -e", "lua -W -e x=1 -- main.lua -- é",
                            "lua -e \"$(cat main.lua)\" -E --", "lua - -h b <main.lua", "lua -- -",
                            "lua -e 'arg[1] = 100; arg[3] = true' main.lua a b",
                            "lua -e 'arg = nil' main.lua",
                            "echo 'print(select(\"#\", ...))' | lua - $(seq 5000)");
}

Test(lua_executable, runs_standard_input_without_script) {
  file_write("main.lua", "\xEF\xBB\xBF#!lua\r\nprint('ran', ...)\r\nerror('failed')\r\n");
  EXPECT_REFERENCE_BEHAVIOR("lua <main.lua", "cat main.lua | lua -W -lmath --", "lua - <main.lua",
                            "lua -v <main.lua", "lua -e 'print(io.read(\"a\"))' <main.lua",
                            "echo 'x x' | lua");
}

Test(lua_executable, reports_errors_and_exit_status) {
  file_write("kept.lua", "return setmetatable({}, {__gc = function() print('finalized') end})");
  EXPECT_REFERENCE_BEHAVIOR(
      "lua absent.lua", "lua .", "lua -e 'x x'", "lua -e 'error{}'", "lua -e 'error(1)'",
      "lua -e 'error(setmetatable({}, {__tostring = function() return \"text\" end}))'",
      "lua -e 'io.write(\"buffered\") local function f() error(\"x\") end f()' -e 'print(1)'",
      "lua -lkept -e 'error(\"x\")'", "lua -lkept -e 'io.write(1) os.exit(3)'",
      "lua -lkept -e 'os.exit(false, true)'",
      "lua -e 'kept = setmetatable({}, {__gc = function() os.exit(5) end})'",
      "lua -W -e 'kept = setmetatable({}, {__gc = function() warn(debug.traceback()) end})'",
      "lua -e 'setmetatable(_G, {__newindex = function() error(\"read-only\") end})' -lm=math",
      "lua -e 'local function f(n) return n == 0 and 0 or 1 + f(n - 1) end print(f(50000))'");
}

Test(lua_executable, reads_environment_unless_disabled) {
  file_write("paths.lua", "print(package.path, package.cpath)");
  file_write("first.lua", "print('first', arg[0], arg[1], ...)");
  EXPECT_REFERENCE_BEHAVIOR("LUA_INIT=@first.lua lua -v first.lua a",
                            "LUA_INIT='error\"x\"' lua -e 'print(1)'", "LUA_INIT=@absent lua -v",
                            "LUA_INIT='x x' lua -v",
                            "LUA_INIT_5_4='x = 1' LUA_INIT='x = 2' lua -e 'print(x)'",
                            "LUA_INIT='x x' LUA_PATH=a LUA_CPATH_5_4=b lua -E paths.lua");
}

Test(lua_executable, runs_from_shebang_line) {
  file_write("by env", "#!/usr/bin/env lua5.4\n" PRINT_ARG);
  file_write("by_path", "#!bin/lua -W\nwarn('on') " PRINT_ARG);
  cr_assert(chmod("by env", 0700) == 0 && chmod("by_path", 0700) == 0);
  EXPECT_REFERENCE_BEHAVIOR("'./by env' a", "./by_path a");
}

Test(lua_executable, evaluates_redirected_input_interactively) {
  file_write("session",
             "x = 1\nx\n=x, 2\nnil\n\n=\nreturn\nmath.abs(1);\n1 +\nx x\n1, 2 -- comment\n"
             "for i = 1, 2 do\nprint(i)\nend\ns = [[a\nb]]\n=s ..\n'c'\nlocal y = 1\ny\n"
             "error('failed')\nerror({})\nio.read()\nthe next line\n_PROMPT = 3\n"
             "_PROMPT2 = setmetatable({}, {__tostring = function() return 'T' end})\n"
             "print(\n4)\nprint = nil\n5\nio.write('no newline')");
  file_write("main.lua", "x = ...");
  EXPECT_REFERENCE_BEHAVIOR("cat session | lua -i", "echo x | lua -i main.lua a",
                            "echo x | lua -i -e 'error(\"x\")'", "echo 'os.exit(4)' | lua -i");
}

// Lua 5.4.4 prints no message; the expected one is that of 5.4.8.
Test(lua_executable, reports_statement_that_is_incomplete_at_end_of_input) {
  process_result run = process_run(SONDE_STRINGS(SONDE_LUA_PROGRAM, "-i"), "if x then\n");
  assert_string_equal(run.err, "stdin:1: 'end' expected near <eof>\n");
  cr_assert(run.status == 0);
}

Test(lua_executable, interactive_mode_ignores_byte_order_mark_and_crlf) {
  const char *const *command = SONDE_STRINGS(SONDE_LUA_PROGRAM, "-i");
  const char *actual = process_run(command, "\xEF\xBB\xBFs = [[a\r\né]]\r\n#s\r\n").out,
             *expected = process_run(command, "s = [[a\né]]\n#s\n").out;
  assert_contains(expected, "\n4\n");
  assert_string_equal(actual, expected);
}

Test(lua_executable, sigint_raises_error_once) {
  file_write("main.lua", "local function wait() io.popen('kill -INT $PPID') while true do end end\n"
                         "print((select(2, pcall(wait)):match('interrupted!'))) wait()");
  process_result run = RUN_COMMAND(SONDE_LUA_PROGRAM, "main.lua");
  assert_string_equal(run.out, "interrupted!\n");
  cr_assert(run.status == 128 + SIGINT);
}

Test(lua_executable, limit_gives_status_124) {
  setenv("SONDE_OPTIONS", "--limit.steps=10000", true);
  for (const char *const *code = SONDE_STRINGS(
           "while true do pcall(function() while true do end end) end",
           "kept = setmetatable({}, {__gc = function() while true do end end})",
           "setmetatable({}, {__gc = function() while true do end end}) os.exit(0, true)");
       *code; code++) {
    for (const char *const *option = SONDE_STRINGS("-", "-i", "--"); *option; option++) {
      process_result run = process_run(SONDE_STRINGS(SONDE_LUA_PROGRAM, *option), *code);
      assert_contains(run.err, "step");
      cr_assert(run.status == 124, "%s %s: status %d", *option, *code, run.status);
    }
  }
}

Test(lua_executable, invalid_option_gives_status_2_before_anything_runs) {
  setenv("SONDE_OPTIONS", "--limit.time=1s --coverage=missing/out.info", true);
  process_result run = RUN_COMMAND(SONDE_LUA_PROGRAM, "-e", "print 'ran'");
  assert_contains(run.err, "missing/out.info");
  assert_string_equal(run.out, "");
  cr_assert(run.status == 2);
}

Test(lua_executable, coverage_below_threshold_gives_status_1) {
  setenv("SONDE_OPTIONS", "--coverage=out.info --coverage.fail-under=90", true);
  file_write("main.lua", "if ... then\nprint 'covered'\nend");
  cr_assert(RUN_COMMAND(SONDE_LUA_PROGRAM, "main.lua").status == 1);
  cr_assert(RUN_COMMAND(SONDE_LUA_PROGRAM, "main.lua", "argument").status == 0);
}

Test(lua_executable, writes_report_however_process_ends) {
  setenv("SONDE_OPTIONS", "--coverage=out.info", true);
  setenv("LUA_CPATH", SONDE_TEST_MODULES "/?.so", true);
  static const struct {
    const char *code;
    int status;
  } endings[] = {
      {"return", 0},
      {"error('x')", 1},
      {"os.exit(3)", 3},
      {"os.exit(4, true)", 4},
      {"process_control.call_raw_exit(5)", 5},
      {"process_control.execute_program('false')", 1},
      {"process_control.send_signal(15) while true do end", 128 + SIGTERM},
  };
  for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
    file_write("main.lua", format_string("local x = 1\n%s\n", endings[i].code));
    process_result run = RUN_COMMAND(SONDE_LUA_PROGRAM, "-lprocess_control", "main.lua");
    cr_assert(run.status == endings[i].status, "%s: status %d", endings[i].code, run.status);
    assert_contains(file_read("out.info"), "\nDA:1,1\n");
    cr_assert(unlink("out.info") == 0);
  }
}

Test(lua_executable, loads_tool_library) {
  setenv("SONDE_OPTIONS", "--tool=" SONDE_EXAMPLE_TOOL " --hotlines.least=3", true);
  file_write("main.lua", "for i = 1, 3 do\nlocal x = i\nend");
  process_result run = RUN_COMMAND(SONDE_LUA_PROGRAM, "main.lua");
  assert_contains(run.err, "main.lua:2 ran 3 times\n");
  cr_assert(run.status == 0);
}

// `sonde run`

Test(lua_executable, launcher_puts_equivalent_command_line_in_arg) {
  file_write("main.lua", PRINT_ARG);
  process_result run = RUN_SONDE("run", "--language", "lua", "-e", "x = 1", "--compiler=off",
                                 "-ey=2", "--", "main.lua", "--a");
  char *path = realpath(SONDE_LUA_PROGRAM, nullptr);
  const char *expected = RUN_COMMAND(path, "-e", "x = 1", "-ey=2", "--", "main.lua", "--a").out;
  assert_string_equal(run.out, expected);
  run = RUN_SONDE("run", "--compiler=off", "-e", PRINT_ARG);
  expected = RUN_COMMAND(path, "-e", PRINT_ARG).out;
  assert_string_equal(run.out, expected);
  free(path);
}

Test(lua_executable, program_restarts_interpreter_in_other_directory) {
  cr_assert(symlink(SONDE_PROGRAM, "link") == 0);
  file_write("main.lua", "os.execute(('cd / && \"%s\" -E -lm=math -e \"print(m.pi // 1)\"')"
                         ":format(arg[-1]))");
  assert_string_equal(RUN_COMMAND("./link", "run", "--compiler=off", "main.lua").out, "3.0\n");
  assert_contains(process_run(SONDE_STRINGS("./link", "debug", "main.lua"), "run\n").out, "3.0\n");
}
