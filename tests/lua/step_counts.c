// Tests that operations count steps in proportion to their operand size, and count equally in both
// tiers.
#include "tests/support/fixture.h"
#include <inttypes.h>
#include <stdlib.h>

// The minimum step count of each tested operation. Each operand has 32,000 bytes or 2,000 values,
// which cost 500 steps. That is less than one batch of sl_step_accumulator, so the tests also fail
// if a partial batch is not counted.
constexpr uint64_t MIN_STEP_COUNT = 250;

static const char operands[] =
    "text, copy, padded_number = ('x'):rep(32000), ('x'):rep(32000), (' '):rep(32000) .. 1\n"
    "continuations = 'x' .. ('\\x80'):rep(32000)\n"
    "keyed = {[text] = 1}\n"
    "proxy = setmetatable({}, {__index = keyed, __newindex = rawequal})\n"
    "list, emptied, chained, callable = {}, {}, {}, rawequal\n"
    "for i = 1, 2000 do list[i], emptied[i] = i, i end\n"
    "for i = 1, 2000 do emptied[i] = nil end\n"
    "for i = 1, 2000 do callable = setmetatable({}, {__call = callable}) end\n"
    "for i = 1, 1000 do chained = setmetatable({}, {__index = chained, __newindex = chained}) end\n"
    "local function recurse(depth)\n"
    "  if depth == 0 then coroutine.yield() else recurse(depth - 1) end\n"
    "end\n"
    "deep = coroutine.create(recurse) coroutine.resume(deep, 2000)\n"
    "forward = coroutine.wrap(function(...)\n"
    "  while true do coroutine.yield(select('#', ...)) end\n"
    "end)\n"
    "forward(table.unpack(list))\n"
    "long_function = load('return ' .. text)\n"
    "file = io.tmpfile() file:write(padded_number)";

static uint64_t count_steps(sonde_program *program, const char *code) {
  assert_ok(sonde_context_limit_steps(fixture.context, UINT64_MAX, nullptr));
  cr_assert(run_program(program) == SONDE_OK, "%s: %s", code, get_run_error());
  return sonde_context_steps(fixture.context);
}

static void expect_proportional_steps(const char *code) {
  sonde_program *program = load_program(code);
  uint64_t step_count = count_steps(program, code);
  cr_expect(step_count >= MIN_STEP_COUNT, "%s: %" PRIu64 " steps", code, step_count);
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) {
    uint64_t repeated_count = count_steps(program, code);
    cr_expect(repeated_count == step_count, "%s: %" PRIu64 " steps, then %" PRIu64, code,
              step_count, repeated_count);
  }
}

static void expect_proportional_lua_steps(const char *const *programs) {
  assert_ok(run_program(load_program(operands)));
  for (; *programs; programs++) expect_proportional_steps(*programs);
}

LUA_TEST(step_counts, operators_count_operand_size) {
  expect_proportional_lua_steps(SONDE_STRINGS(
      "local _ = text .. 1", "local _ = text .. copy", "local _ = text == copy",
      "local _ = text < copy", "local _ = padded_number + 1", "local _ = keyed[copy]",
      "keyed[copy] = 2", "local _ = {[copy] = 1}", "local _ = proxy[copy]", "proxy[copy] = 1",
      "local _ = chained.missing", "chained[1] = nil", "callable()", "forward()",
      "for _ in pairs(emptied) do end", "for _ = 1, padded_number do end"));
}

LUA_TEST(step_counts, base_functions_count_operand_size) {
  expect_proportional_lua_steps(
      SONDE_STRINGS("rawequal(text, copy)", "rawget(keyed, copy)", "rawset(keyed, copy, 1)",
                    "next(emptied)", "next(keyed, copy)", "tonumber(padded_number)",
                    "tonumber(padded_number, 10)", "pcall(error, text, 2)", "warn(text)",
                    "print(text)", "load(padded_number)", "pcall(require, text)"));
}

LUA_TEST(step_counts, libraries_count_operand_size) {
  expect_proportional_lua_steps(SONDE_STRINGS(
      "text:upper()", "text:sub(2)", "text:byte(1, 2000)", "('x'):rep(32000)", "text:find 'y'",
      "text:find 'x*$'", "('x'):find(text)", "('x'):match(text)", "pcall(text.find, text, 'x*%')",
      "text:gsub('^x', 'y')", "('%.1s'):format(text)", "string.unpack('c32000', text)",
      "string.dump(long_function)", "utf8.len(text)", "utf8.codepoint(text, 1, 2000)",
      "utf8.offset(continuations, 2)", "table.unpack(list)", "table.move(list, 1, 2000, 1)",
      "table.concat({text, 1})", "math.abs(padded_number)", "os.getenv(text)",
      "file:seek 'set' file:read 'a'", "file:seek 'set' file:read 'n'",
      "file:seek 'set' file:write(padded_number)", "debug.traceback(deep)",
      "debug.getinfo(deep, 1999, 'l')", "debug.getlocal(deep, 1999, 1)"));
}

LUA_TEST(step_counts, collections_count_heap_size) {
  assert_ok(run_program(load_program("retained = ('x'):rep(5 << 20) collectgarbage()")));
  for (const char *const *code =
           SONDE_STRINGS("collectgarbage()", "collectgarbage('step', 1 << 20)",
                         "pcall(io.stdin.read, io.stdin, -1)");
       *code; code++) {
    expect_proportional_steps(*code);
    cr_expect(sonde_context_steps(fixture.context) >= (4 << 20) / 64, "%s", *code);
  }
}

TINY_TEST(step_counts, tiny_strings_count_operand_size) {
  const char *text = repeat_string("x", 32000);
  expect_proportional_steps(format_string("let copy = \"%s\" + 1;", text));
  expect_proportional_steps(format_string("let is_equal = \"%s\" == \"%s\";", text, text));
  expect_proportional_steps(format_string("print \"%s\";", text));
}

Test(step_counts, limit_stops_loop_with_large_operands) {
  setenv("LUA_CPATH", SONDE_TEST_MODULES "/?.so", 1);
  for (const char *const *operation = SONDE_STRINGS("text .. index", "capi.concat(text, index)");
       *operation; operation++) {
    const char *program = format_string("local capi, text = require 'capi', ('x'):rep(1000000)\n"
                                        "for index = 1, 100 do local _ = %s end",
                                        *operation);
    FOR_EACH_MODE(mode) {
      process_result run = RUN_SONDE("run", mode, "--limit.steps=100000", "-e", program);
      cr_expect(run.status == 124, "%s: %d %s", *operation, run.status, run.err);
    }
  }
}

// The weak table's entries form a chain, and are inserted in an order in which each GC marking pass
// reaches only a few more keys.
Test(step_counts, repeated_passes_over_weak_keys_count_steps) {
  const char *program = "collectgarbage 'stop'\n"
                        "local keys, links = {}, setmetatable({}, {__mode = 'k'})\n"
                        "for i = 1, 2001 do keys[i] = {} end\n"
                        "for i = 1, 2000 do\n"
                        "  local index = i * 997 % 2000 + 1\n"
                        "  links[keys[index]] = keys[index + 1]\n"
                        "end\n"
                        "keys = keys[1] collectgarbage() keys = nil";
  cr_expect(RUN_SONDE("run", "--limit.steps=100000", "-e", program).status == 124);
}
