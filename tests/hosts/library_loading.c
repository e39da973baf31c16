// Tests the replacement liblua5.4.so.0 as a shared library.
#include "tests/hosts/library_support.h"
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

TestSuite(library_loading, .init = set_up_library_test, .fini = remove_temp_directory);

// Returns the sorted, versioned symbols that `library` defines, except Sonde's API and the symbols
// that a sanitizer adds.
static const char *list_exports(const char *library) {
  static const char script[] =
      "nm -D --defined-only --format=just-symbols \"$0\" |"
      "grep -v -e '^sonde_.*@SONDE$' -e '^SONDE$' -e '^__st[aop]*r*t*_asan' | sort";
  return assert_success(RUN_COMMAND("sh", "-c", script, library)).out;
}

Test(library_loading, exports_same_symbols_as_stock) {
  // lua_closethread is in Lua 5.4.6 and later.
  file_write("expected",
             format_string("%slua_closethread@@LUA_5.4\n", list_exports(SONDE_STOCK_LUA)));
  const char *exports = list_exports(REPLACEMENT_LIBRARY);
  assert_contains(exports, "luaL_newstate@@LUA_5.4\n");
  assert_string_equal(exports, RUN_COMMAND("sort", "-u", "expected").out);
}

Test(library_loading, has_stock_soname_and_needs_only_c_library) {
  const char *entries = assert_success(RUN_COMMAND("readelf", "-d", REPLACEMENT_LIBRARY)).out;
  assert_contains(entries, "soname: [liblua5.4.so.0]");
  for (const char *const *name = SONDE_STRINGS("libffi", "libz", "libjansson", "libedit", "LLVM");
       *name; name++) {
    assert_not_contains(entries, *name);
  }
}

Test(library_loading, uses_no_process_resource_without_options) {
  const char *commands = "open file=main.lua states=3 resources dispositions close";
  assert_host_matches_stock(SONDE_LINKED_HOST, "", commands);
  assert_host_matches_stock(SONDE_PLUGIN_HOST, "", commands);
}

#ifdef SONDE_WORKER
Test(library_loading, finds_worker_after_relative_load_and_chdir) {
  file_write("main.lua", "local sum = 0 for i = 1, 99 do sum = sum + i end print(sum)");
  cr_assert(symlink(SONDE_REPLACEMENT_DIRECTORY, "link") == 0 && mkdir("other", 0777) == 0);
  select_replacement("--compiler=eager --compiler.log");
  setenv("LD_LIBRARY_PATH", "link", 1);
  process_result result = run_host_program(SONDE_PLUGIN_HOST, "open chdir=other file=../main.lua");
  assert_string_equal(assert_success(result).out, "4950\n");
  assert_contains(result.err, "compiled ");
}

Test(library_loading, prints_nothing_without_worker_and_options) {
  file_write("main.lua", "for _ = 1, 2e7 do end");
  assert_success(RUN_COMMAND("cp", REPLACEMENT_LIBRARY, "."));
  select_replacement("--compiler=eager");
  setenv("LD_LIBRARY_PATH", get_temp_directory(), 1);
  assert_contains(run_host_program(SONDE_LINKED_HOST, "states=1").err, "sonde: no compiler");
  unsetenv("SONDE_OPTIONS");
  assert_string_equal(assert_success(run_host_program(SONDE_LINKED_HOST, "states=1")).err, "");
}
#endif

Test(library_loading, loads_tool_library_from_local_scope) {
  process_result result = run_with_replacement(
      SONDE_PLUGIN_HOST, "--tool=\"" SONDE_EXAMPLE_TOOL "\" --hotlines.least=1",
      "open file=main.lua");
  assert_string_equal(assert_success(result).err, "main.lua:1 ran 1 times\n");
}

Test(library_loading, continues_after_unwritable_report_path) {
  file_write("main.lua", "print('ran')");
  process_result result =
      run_with_replacement(SONDE_LINKED_HOST, "--coverage=missing/out.info", "states=2");
  assert_string_equal(assert_success(result).out, "ran\nran\n");
  assert_string_equal(result.err, "sonde: cannot write missing/out.info: No such file or directory "
                                  "(continuing without SONDE_OPTIONS)\n");
}

static void assert_chunk_is_covered(const char *command) {
  assert_host_matches_stock(SONDE_LINKED_HOST, "--coverage=out.info",
                            format_string("open %s close", command));
  assert_contains(file_read("out.info"), "main.lua\n");
  assert_contains(file_read("out.info"), "DA:2,1\n");
}

Test(library_loading, coverage_names_file_of_buffer_and_dump) {
  file_write("main.lua", "\nprint(debug.getinfo(1).source)\n");
  assert_chunk_is_covered("buffer=@main.lua");
  assert_chunk_is_covered("buffer==main.lua");
  assert_chunk_is_covered("buffer=main.lua");
  assert_chunk_is_covered("dump=main.lua");
  file_write("main.lua", "\xEF\xBB\xBF#!/usr/bin/lua\r\nprint(debug.getinfo(1).source)\r\n");
  assert_chunk_is_covered("dump=main.lua");
}
