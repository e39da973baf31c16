// Tests complete Lua programs, mostly by comparing their output and exit status with lua5.4.
#include "tests/lua/reference_lua.h"
#include <sonde/lua.h>
#include <stdlib.h>
#include <sys/stat.h>

TestSuite(lua_programs, .init = enter_temp_directory, .fini = remove_temp_directory);

static void expect_reference_behavior(const char *const *programs) {
  for (; *programs; programs++) {
    file_write("main.lua", *programs);
    process_result reference = RUN_COMMAND("lua5.4", "main.lua", "one", "-2");
    FOR_EACH_MODE(mode) {
      expect_same_result(RUN_SONDE("run", mode, "main.lua", "one", "-2"), reference);
    }
  }
}

Test(lua_programs, uncaught_errors_match_reference_messages_and_tracebacks) {
  expect_reference_behavior(SONDE_STRINGS(
      "print('before') error('plain')", "error({})", "error()", "error(12)",
      "error(setmetatable({}, {__tostring = function() return 'own words' end}))", "x = = 1",
      "local t = {}\n"
      "function t.field(n) return n + {} end\n"
      "function t:method() t.field(1) end\n"
      "local function jump() return t:method() end\n"
      "function global() jump() end\n"
      "table.sort({1, 2}, function() global() end)",
      "local function deep(n) if n > 0 then deep(n - 1) end string.rep() end deep(40)",
      "for _ in function() return setmetatable({}, {__index = error}).x end do end",
      "local run = coroutine.wrap(function()\nlocal x = #5\nend)\nrun()",
      "local c <close> = setmetatable({}, {__close = function(_, e) print(e) end}) error('x')",
      "local function f(v) return v.x end for i = 1, 3000 do f(i < 3000 and {} or nil) end",
      "require 'absent.module'"));
}

Test(lua_programs, exit_with_close_flag_closes_main_coroutine_variables) {
  const char *const *exit_calls = SONDE_STRINGS(
      "os.exit(3, true)", "os.exit(3)", "pcall(os.exit, 3, true)",
      "coroutine.wrap(function() local c <close> = closer 'c' os.exit(3, true) end)()");
  for (; *exit_calls; exit_calls++) {
    expect_reference_behavior(SONDE_STRINGS(
        format_string("local function closer(name)\n"
                      "  return setmetatable({}, {__close = function(_, e) print(name, "
                      "e and e:sub(1, 1)) error(name, 0) end})\n"
                      "end\n"
                      "local a <close> = closer 'a'\n"
                      "for _ in next, {1}, nil, closer 'b' do %s end",
                      *exit_calls)));
  }
}

Test(lua_programs, exit_in_finalizer_sets_exit_status) {
  const char *const *exit_calls = SONDE_STRINGS("os.exit(5)", "os.exit(5, true)");
  for (; *exit_calls; exit_calls++) {
    const char *const *endings =
        SONDE_STRINGS("", "os.exit(3, true)", "error('main', 0)", "b = nil collectgarbage()");
    for (; *endings; endings++) {
      expect_reference_behavior(SONDE_STRINGS(
          format_string("a = setmetatable({}, {__gc = function() print 'a' end})\n"
                        "b = setmetatable({}, {__gc = function() print 'b' %s end})\n%s",
                        *exit_calls, *endings)));
    }
  }
}

Test(lua_programs, infinite_recursion_prints_truncated_traceback) {
  FOR_EACH_MODE(mode) {
    process_result run = RUN_SONDE("run", mode, "-e", "local function f() return 1 + f() end f()");
    cr_assert(run.status == 1 && strlen(run.err) < 2000);
    assert_contains(run.err, "sonde: (command line):1: stack overflow\nstack traceback:\n");
  }
}

// The expected line matches Lua 5.4.8. Lua 5.4.4 reports the first line of the call chain instead.
Test(lua_programs, call_error_reports_line_of_arguments) {
  assert_contains(RUN_SONDE("run", "-e", "local s = ('x')\n:upper()\n:absent()").err,
                  "(command line):3: attempt to call a nil value (method 'absent')");
}

#define FINALIZER_PREFIX "kept = setmetatable({}, {__gc = function() print('finalized') end}) "

Test(lua_programs, startup_and_shutdown_match_reference) {
  expect_reference_behavior(SONDE_STRINGS(
      "print(#arg, arg[0], arg[1], arg[2], ...)", "\xEF\xBB\xBF#!/bin/lua\r\nerror('line 2')\r\n",
      FINALIZER_PREFIX "return 3", FINALIZER_PREFIX "error('x')",
      FINALIZER_PREFIX "io.write('kept') os.exit(3)", FINALIZER_PREFIX "os.exit(false, true)",
      "pcall(coroutine.wrap(os.exit), true) print('never')",
      "warn('hidden') warn('@on') warn('a', 'b') setmetatable({}, {__gc = error})"));
}

Test(lua_programs, exiting_flushes_open_files) {
  cr_assert(RUN_SONDE("run", "-e", "io.open('left', 'w'):write('open') os.exit()").status == 0);
  assert_string_equal(file_read("left"), "open");
}

Test(lua_programs, stream_and_subprocess_output_order_matches_reference) {
  file_write("main.lua", "print(1) io.write(2) io.stderr:write(3) os.execute('echo 4')\n"
                         "io.write(5) io.popen('echo 6', 'w'):close() io.write(7)");
  assert_string_equal(RUN_COMMAND("sh", "-c", SONDE_PROGRAM " run main.lua 2>&1").out,
                      RUN_COMMAND("sh", "-c", "lua5.4 main.lua 2>&1").out);
}

Test(lua_programs, reads_standard_input) {
  static const char input[] = "12 line\nprint(1)\nerror('x')\ncont\nreturn 'rest'";
  file_write("main.lua", "print(io.read('n', 'l')) debug.debug() print(dofile())");
  expect_same_result(process_run(SONDE_STRINGS(SONDE_PROGRAM, "run", "main.lua"), input),
                     process_run(SONDE_STRINGS("lua5.4", "main.lua"), input));
}

Test(lua_programs, unreachable_files_release_descriptors) {
  file_write("main.lua", "for i = 1, 500 do assert(io.open('main.lua')) end print('ok')");
  assert_string_equal(RUN_COMMAND("sh", "-c", "ulimit -n 20 && " SONDE_PROGRAM " run main.lua").out,
                      "ok\n");
}

Test(lua_programs, environment_sets_search_paths) {
  const char *const *program = SONDE_STRINGS("print(package.path, package.cpath)");
  for (const char *const *path = SONDE_STRINGS("a/?", ";;", "a;;", ";;b", "a;;b;;c"); *path;
       path++) {
    setenv("LUA_PATH", *path, 1);
    setenv("LUA_CPATH", *path, 1);
    expect_reference_behavior(program);
  }
  setenv("LUA_PATH_5_4", "preferred/?", 1);
  expect_reference_behavior(program);
}

Test(lua_programs, runs_lua_init_before_program) {
  const char *const *program = SONDE_STRINGS("print(first, ...)");
  file_write("first.lua", "first = 'from a file'");
  for (const char *const *code = SONDE_STRINGS("first = arg[1] collectgarbage()", "@first.lua",
                                               "@absent.lua", "error('early')", "+", "os.exit(4)");
       *code; code++) {
    setenv("LUA_INIT", *code, 1);
    expect_reference_behavior(program);
  }
  setenv("LUA_INIT_5_4", "first = (first or 0) + 1", 1);
  assert_string_equal(RUN_SONDE("run", "-e", "print(first)", "-e", "print(first)").out, "1\n1\n");
}

Test(lua_programs, accepts_non_ascii_paths_bom_shebang_and_crlf) {
  static const char text[] = "\xEF\xBB\xBF#!/usr/bin/env lua\r\n"
                             "local s = [[\r\ncaf\xC3\xA9\r\n\xFF]] .. 'a\\\r\nb'\r\n"
                             "print(s:byte(1, -1))\r\n"
                             "print(debug.getinfo(1).source, ...)\r\n"
                             "if not ... then require 'mod\xC3\xBCle x' end\r\n"
                             "error('last')";
  static const char script[] = "d\xC3\xA9j\xC3\xA0 vu/a b.lua";
  cr_assert(mkdir("d\xC3\xA9j\xC3\xA0 vu", 0700) == 0);
  file_write(script, text);
  file_write("mod\xC3\xBCle x.lua", text);
  process_result reference = RUN_COMMAND("lua5.4", script);
  assert_contains(reference.err, "x.lua:9: last");
  FOR_EACH_MODE(mode) {
    expect_same_result(RUN_SONDE("run", mode, script), reference);
  }
}

Test(lua_programs, rejects_c_modules_unless_embedder_enables_them) {
  host embedder = host_open(&sonde_lua, nullptr);
  const char *program = "package.cpath = '" SONDE_TEST_MODULES "/?.so' require 'capi'";
  cr_assert(host_run(&embedder, program) == SONDE_GUEST_ERROR);
  assert_contains(sonde_error_message(&embedder.error), "the host does not allow native libraries");
  host_close(&embedder);
}

Test(lua_programs, every_function_of_the_c_api_is_exported) {
  process_result missing =
      RUN_COMMAND("sh", "-c",
                  "names() { nm -D --defined-only \"$1\" | grep -o ' lua[^@]*' | sort; }\n"
                  "names \"$(command -v lua5.4)\" >stock && names " SONDE_PROGRAM " >own &&\n"
                  "grep -c lua_gettop stock && comm -23 stock own");
  assert_string_equal(missing.out, "1\n");
}

Test(lua_programs, exit_propagates_through_protected_calls_from_c) {
  setenv("LUA_CPATH", SONDE_TEST_MODULES "/?.so", 1);
  expect_reference_behavior(
      SONDE_STRINGS("local capi = require 'capi'\n"
                    "capi.pcall(nil, capi.resume, coroutine.create(os.exit), 3)\n"
                    "print('never')"));
}

Test(lua_programs, rejects_puc_rio_bytecode) {
  RUN_COMMAND("lua5.4", "-e", "io.open('stock.luac', 'w'):write(string.dump(load('')))");
  assert_contains(RUN_SONDE("run", "stock.luac").err, "cannot run PUC-Rio bytecode");
}

// Sonde 0.1 wrote both dumps from the same function. Only the second dump is stripped.
Test(lua_programs, loads_dumps_of_format_1) {
  const char *program =
      "local text = 'local a = 1\\nreturn function(b)\\n'\n"
      "  .. 'return b + 1, debug.getinfo(1, \"l\").currentline end'\n"
      "print(load('\\27SondeT\\1\\19\\0\\0\\0\\4\\0\\0\\0R\\0\\0\\0=old' .. text)(1))\n"
      "print(load('\\27SondeT\\1\\19\\0\\0\\0\\255\\255\\255\\127R\\0\\0\\0' .. text)(2))";
  assert_string_equal(RUN_SONDE("run", "-e", program).out, "2\t3\n3\t-1\n");
}

Test(lua_programs, rejects_dump_with_corrupt_header) {
  process_result run =
      RUN_SONDE("run", "-e",
                "local dump, refused = string.dump(function() return 1 end), 0\n"
                "for i = 1, 20 do\n"
                "  local damaged = dump:sub(1, i - 1) .. '\\x7F' .. dump:sub(i + 1)\n"
                "  if not load(damaged) then refused = refused + 1 end\n"
                "end\n"
                "print(refused)");
  assert_string_equal(run.out, "20\n");
}

Test(lua_programs, conversions_and_character_classes_follow_locale) {
  process_result build = RUN_COMMAND("localedef", "-i", "de_DE", "-f", "ISO-8859-1", "./german");
  cr_assert(build.status == 0, "%s", build.err);
  setenv("LOCPATH", ".", 1);
  expect_reference_behavior(SONDE_STRINGS(
      "local function print_classes()\n"
      "  for name in ('acdglpsuwxACDGLPSUWX'):gmatch '.' do\n"
      "    local count = 0\n"
      "    for byte = 0, 255 do count = count + select(2, string.char(byte):gsub('%' .. name, '')) "
      "end\n"
      "    io.write(count, ' ')\n"
      "  end\n"
      "  print(('a\\xE4'):upper():byte(1, 2)) print(('A\\xC4'):lower():byte(1, 2))\n"
      "end\n"
      "print_classes() assert(os.setlocale 'german') print_classes()\n"
      "print(1.5, 2.0, 1e100, tonumber(tostring(1.5)), tonumber '1.5', tonumber '1,5,', '0x,8' + "
      "1)\n"
      "print(tonumber ',5', tonumber ' -1,5e1 ', load 'return 1,5, 2.5'())\n"
      "local file = io.tmpfile() file:write(1.5, ' 2.5 ', 3.0) file:seek 'set'\n"
      "print(file:read('n', 'n', 'n'))\n"
      "local half <const> = 0.5 print(load(string.dump(function() return half end))())"));
}
