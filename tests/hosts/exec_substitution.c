// Which Luas `sonde exec` replaces, which it names, and its effect on other programs.
#include "tests/hosts/exec_support.h"

TestSuite(exec_substitution, .init = set_up_exec_test, .fini = remove_temp_directory);

static const char no_lua_message[] =
    "sonde: no Lua 5.4 was measured: the command started none, or only in a static executable or "
    "with a cleared environment\n";

// Asserts that `script` prints no message and runs the first line of a file `expected_count` times.
static void assert_measured(const char *script, int expected_count) {
  process_result result = assert_success(run_script_with_exec("--coverage=out.info", script));
  assert_string_equal(result.err, "");
  assert_contains(file_read("out.info"), format_string("DA:1,%d\n", expected_count));
}

Test(exec_substitution, replaces_interpreter_however_it_is_started) {
  file_write("absolute", "#!/usr/bin/lua5.4\ndofile('main.lua')");
  file_write("searched", "#!/usr/bin/env lua\ndofile('main.lua')");
  assert_measured("set -e; chmod +x absolute searched; ln -s /usr/bin/lua5.4 lua\n"
                  "cp /usr/bin/lua5.4 copy\n"
                  "lua5.4 main.lua; /usr/bin/lua5.4 main.lua; ./lua main.lua; ./copy main.lua\n"
                  "./absolute; PATH=$PWD:$PATH ./searched\n"
                  "/lib64/ld-linux-x86-64.so.2 /usr/bin/lua5.4 main.lua",
                  7);
}

Test(exec_substitution, preserves_arguments_of_interpreter) {
  file_write("main.lua", "print(arg[-2], arg[-1], arg[0], ...)");
  assert_string_equal(RUN_SONDE("exec", "--", "lua5.4", "-W", "main.lua", "a b", "").out,
                      RUN_COMMAND("lua5.4", "-W", "main.lua", "a b", "").out);
}

Test(exec_substitution, provides_interpreter_if_none_is_installed) {
  setenv("PATH", "/nonexistent", 1);
  assert_string_equal(RUN_SONDE("exec", "--", "lua", "-e", "print(_VERSION)").out, "Lua 5.4\n");
}

Test(exec_substitution, replaces_library_however_it_is_loaded) {
  assert_measured("for host in " SONDE_LINKED_HOST " " SONDE_PLUGIN_HOST " " SONDE_EXEC_PROGRAMS
                  "/rpath-host; do $host states=1; done; ln -s " SONDE_STOCK_LUA " link.so\n"
                  "LD_PRELOAD=./link.so ASAN_OPTIONS=verify_asan_link_order=0 " SONDE_LINKED_HOST
                  " states=1",
                  4);
}

Test(exec_substitution, names_each_other_interpreter_once) {
  file_write("main.lua", "print(jit and 'LuaJIT' or _VERSION)");
  process_result result = assert_success(run_script_with_exec(
      "--compiler=on",
      "for i in 1 2; do lua5.1 main.lua; luajit main.lua; done; luac5.4 main.lua"));
  assert_string_equal(result.out, "Lua 5.1\nLuaJIT\nLua 5.1\nLuaJIT\n");
  assert_string_equal(result.err, format_string("sonde: not measured: /usr/bin/lua5.1 (Lua 5.1)\n"
                                                "sonde: not measured: /usr/bin/luajit (LuaJIT)\n%s",
                                                no_lua_message));
}

Test(exec_substitution, names_static_and_cplusplus_builds) {
  file_write("main.lua", "assert(package.loadlib('liblua5.4-c++.so.0', 'lua_gettop'))");
  process_result result = assert_success(run_script_with_exec(
      "--compiler=on", SONDE_EXEC_PROGRAMS "/static-host open close; lua5.4 main.lua"));
  assert_contains(result.err, "/static-host (Lua 5.4, linked statically)\n");
  assert_contains(result.err, "/liblua5.4-c++.so.0.0.0 (Lua 5.4, compiled as C++)\n");
  assert_not_contains(result.err, no_lua_message);
}

Test(exec_substitution, starts_32_bit_program_without_warning) {
  static const char program[] = SONDE_EXEC_PROGRAMS "/exit-32-bit";
  process_result result = RUN_SONDE("exec", "--", program);
  assert_string_equal(result.err, no_lua_message);
  cr_assert_eq(result.status, 32);
}

Test(exec_substitution, starts_program_with_large_thread_local_storage) {
  process_result result = assert_success(run_script_with_exec(
      "--compiler=on", "GLIBC_TUNABLES=glibc.malloc.perturb=1 LD_PRELOAD=" SONDE_EXEC_PROGRAMS
                       "/thread-storage.so printenv GLIBC_TUNABLES"));
  assert_string_equal(result.out, "glibc.malloc.perturb=1\n");
  assert_string_equal(result.err, no_lua_message);
}

Test(exec_substitution, causes_no_valgrind_error) {
  assert_success(RUN_SONDE("exec", "--", "valgrind", "--error-exitcode=99", "true"));
}

Test(exec_substitution, preserves_ldd_and_executable_c_library) {
  process_result result = assert_success(run_script_with_exec(
      "--compiler=on", "ldd /usr/bin/lua5.4 && /lib/x86_64-linux-gnu/libc.so.6"));
  assert_contains(result.out, "libreadline");
  assert_contains(result.out, "GNU C Library");
}

Test(exec_substitution, preserves_loader_variables) {
  static const char auditor[] = SONDE_REPLACEMENT_DIRECTORY "/audit-x86_64.so";
  process_result result = assert_success(RUN_COMMAND(
      "env", "LD_LIBRARY_PATH=/first", "LD_PRELOAD=", format_string("LD_AUDIT=%s", auditor),
      SONDE_PROGRAM, "exec", "--", "printenv", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT"));
  assert_contains(result.out, format_string("/first\n\n%s:", auditor));
}

Test(exec_substitution, works_from_relocated_directory_with_space) {
  static const char copy_script[] = "mkdir -p 'a b/lib' && cp -a \"$0\" 'a b/lib' && "
                                    "cp \"$SONDE\" \"$SONDE-lua\" 'a b'";
  assert_success(RUN_COMMAND("sh", "-c", copy_script, SONDE_REPLACEMENT_DIRECTORY));
  process_result result =
      assert_success(RUN_COMMAND("a b/sonde", "exec", "--coverage=out.info", "--", "sh", "-c",
                                 "lua5.4 main.lua; \"$0\" states=1", SONDE_LINKED_HOST));
  assert_string_equal(result.err, "");
  assert_contains(file_read("out.info"), "DA:1,2\n");
}
