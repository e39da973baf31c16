// Tests resource limits in Lua's loader, heap and standard libraries.
#include "tests/support/support.h"
#include <sys/stat.h>

TestSuite(lua_limits, .init = enter_temp_directory, .fini = remove_temp_directory);

static void expect_limit_exceeded(const char *limit, const char *expected_message,
                                  const char *program) {
  process_result run = RUN_SONDE("run", limit, "-e", program);
  cr_expect(run.status == 124 && strstr(run.err, expected_message), "%s: %d %s", program,
            run.status, run.err);
}

Test(lua_limits, loading_counts_toward_step_limit) {
  expect_limit_exceeded("--limit.steps=100000", "step", "load(math.random)");
  expect_limit_exceeded("--limit.steps=1000", "step", "dofile '/dev/zero'");
  expect_limit_exceeded("--limit.steps=100000", "step",
                        "local text = (' '):rep(1e6) for i = 1, 100 do load(text) end");
}

Test(lua_limits, file_being_loaded_counts_toward_memory_limit) {
  expect_limit_exceeded("--limit.memory=4M", "memory", "dofile '/dev/zero'");
  expect_limit_exceeded("--limit.memory=4M", "memory", "pcall(loadfile, '/dev/zero')");
  expect_limit_exceeded("--limit.memory=4M", "memory", "package.path = '/dev/zero' require 'any'");
}

// The finalizer prints one byte per garbage collection. Collecting each time the heap exceeds the
// memory limit would take thousands of collections.
Test(lua_limits, slow_leak_exceeds_memory_limit_after_few_collections) {
  const char *program = "local metatable, retained = {}\n"
                        "function metatable.__gc() io.write '.' setmetatable({}, metatable) end\n"
                        "setmetatable({}, metatable)\n"
                        "while true do\n"
                        "  for i = 1, 50 do temporary = {i} end\n"
                        "  retained = {retained}\n"
                        "end";
  FOR_EACH_MODE(mode) {
    process_result run = RUN_SONDE("run", mode, "--limit.memory=2M", "-e", program);
    cr_assert(run.status == 124 && strstr(run.err, "memory"), "%d %s", run.status, run.err);
    cr_assert(strlen(run.out) < 300, "%zu collections", strlen(run.out));
  }
}

// Each name lookup scans 199 locals, so parsing takes much longer than the time limit. A parse that
// completed would log "loaded".
Test(lua_limits, time_limit_interrupts_parser) {
  file_write("main.lua", format_string("local a%s %s", repeat_string(",a", 198),
                                       repeat_string("x=x ", 2000000)));
  process_result run = RUN_SONDE("run", "--limit.time=20ms", "--instrument.trace", "main.lua");
  cr_assert(run.status == 124, "%s", run.err);
  assert_not_contains(run.err, "loaded");
}

// This test would take minutes if each label required a linear search of the labels or gotos.
Test(lua_limits, labels_are_parsed_in_linear_time, .timeout = 300) {
  const char *program = "local parts, count = {}, 300000\n"
                        "for i = 1, count do parts[i] = 'goto l' .. i end\n"
                        "for i = 1, count do parts[count + i] = '::l' .. i .. '::' end\n"
                        "print(load(table.concat(parts, ' ') .. ' return 7')())";
  assert_string_equal(RUN_SONDE("run", "-e", program).out, "7\n");
}

// For each of 14 string sizes, allocates 3 MB of strings and retains one in every `stride`. Returns
// the exit status.
static int run_sparse_heap_program(const char *limit, int stride) {
  const char *program =
      format_string("local kept = {}\n"
                    "for n = 1, 14 do\n"
                    "  local all = {}\n"
                    "  for i = 1, 3e6 // (n * 16 + 60) do all[i] = ('x'):rep(41 + n * 16) end\n"
                    "  for i = 1, #all, %d do kept[#kept + 1] = all[i] end\n"
                    "end",
                    stride);
  return RUN_SONDE("run", limit, "-e", program).status;
}

Test(lua_limits, fragmentation_counts_only_when_it_dominates_heap) {
  cr_expect(run_sparse_heap_program("--limit.memory=16M", 40) == 0);
  cr_expect(run_sparse_heap_program("--limit.memory=16M", 2) == 124);
  cr_expect(run_sparse_heap_program("--limit.memory=7M", 40) == 124);
}

Test(lua_limits, sort_step_count_includes_string_length) {
  expect_limit_exceeded("--limit.steps=1000000", "sort",
                        "local texts, list = {('x'):rep(1e6), ('x'):rep(1e6)}, {}\n"
                        "for i = 1, 1000 do list[i] = texts[i % 2 + 1] end\n"
                        "table.sort(list)");
}

Test(lua_limits, time_limit_interrupts_blocking_fifo_open, .timeout = 300) {
  cr_assert(mkfifo("fifo", 0600) == 0);
  expect_limit_exceeded("--limit.time=50ms", "time", "io.open 'fifo'");
  expect_limit_exceeded("--limit.time=50ms", "time", "io.open('fifo', 'w')");
  expect_limit_exceeded("--limit.time=50ms", "time", "dofile 'fifo'");

  const char *program = "local child = io.popen 'echo return 1 > fifo'\n"
                        "print(dofile 'fifo') child:close()\n"
                        "child = io.popen 'cat fifo'\n"
                        "io.open('fifo', 'w'):write 'two':close() print(child:read 'a')";
  assert_string_equal(RUN_SONDE("run", "-e", program).out, "1\ntwo\n");
}

// The first writer writes nothing until the reader has returned from io.open. The second one only
// opens and closes the FIFO.
Test(lua_limits, fifo_open_returns_when_writer_has_opened, .timeout = 300) {
  cr_assert(mkfifo("fifo", 0600) == 0);
  const char *program = "local child = io.popen('touch first; cat > fifo', 'w')\n"
                        "local reader = io.open 'fifo'\n"
                        "print(os.remove 'first')\n"
                        "child:write 'data':close() print(reader:read 'a') reader:close()\n"
                        "child = io.popen 'touch second; : > fifo'\n"
                        "io.open 'fifo':close()\n"
                        "print(os.remove 'second', child:close())";
  assert_string_equal(RUN_SONDE("run", "-e", program).out, "true\ndata\ntrue\ttrue\texit\t0\n");
}
