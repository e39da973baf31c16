// Tests forced results, with which a tool skips a Lua node or replaces its result.
#include "tests/support/support.h"
#include <sonde/lua.h>

TestSuite(lua_forced_results, .init = enter_temp_directory, .fini = remove_temp_directory);

// Runs `statement` on line 2 of a program, forces its result at each `event`, and checks that the
// program prints `expected`. Line 1 leaves stale values in the slots that `statement` uses.
static void expect_forced_output(const char *event, const char *statement, const char *expected) {
  file_write(
      "tool.lua",
      format_string("on('%s', 'tag=statement, line=2', function() event_force(5) end)", event));
  file_write("main.lua",
             format_string(
                 "local function run() do local p, q = {}, 'old'; (function() return p end)() end\n"
                 "%s\n"
                 "return a, (function() return b end)() end\n"
                 "for _ = 1, 3000 do run() end print(run())",
                 statement));
  FOR_EACH_MODE(mode) {
    process_result run = RUN_SONDE("run", mode, "--script=tool.lua", "main.lua");
    cr_expect(run.status == 0 && strcmp(run.out, expected) == 0, "%s %s: %s%s", mode, statement,
              run.out, run.err);
  }
}

Test(lua_forced_results, skipped_or_failed_declaration_sets_variables_to_nil) {
  const char *const *skipped = SONDE_STRINGS("local a = 1", "local b = 1", "local a, b = 1, 2",
                                             "local b, a", "local function b() return b end",
                                             "local function a() end", "local a <close> = 1");
  for (; *skipped; skipped++) expect_forced_output("enter", *skipped, "nil\tnil\n");
  expect_forced_output("return", "local a, b = 1, error()", "nil\tnil\n");
}

Test(lua_forced_results, completed_declaration_keeps_its_values) {
  expect_forced_output("return", "local a, b = 1, 2", "1\t2\n");
  expect_forced_output("return", "local a = 1", "1\tnil\n");
  expect_forced_output("return", "local b = 1", "nil\t1\n");
}

typedef struct forcing_tool {
  long countdown;
  sonde_value value;
} forcing_tool;

static void force_result_on_enter(void *data, const sonde_event *event) {
  forcing_tool *self = data;
  if (self->countdown-- == 0) cr_assert(sonde_event_force(event, self->value) == SONDE_OK);
}

static void force_result_on_exit(void *data, const sonde_event *event, sonde_value) {
  force_result_on_enter(data, event);
}

Test(lua_forced_results, forced_result_accepts_any_value_at_any_event) {
  static const char program[] =
      "local n, t = 1, {1, k = 2, [3] = 4}\n"
      "local function f(p, ...) local c <const> = 2 return function() p = c return f, n end, ... "
      "end\n"
      "local closer <close> = setmetatable({}, {__close = function() local e = n end})\n"
      "for i = 1, 2 do local g = f(i) t[i], n = g(), n + i end\n"
      "for x = 0.5, 1 do t.x = function() return x end end\n"
      "for k, v in pairs {1, a = 2} do local s = k .. v t.k = function() return k, s end end\n"
      "for _, v in ipairs {1} do if v > 1 or not v then goto out end n = -#('a'):rep(v) ::out:: "
      "end\n"
      "local w = 0 while w < 1 do w = w + 1 end repeat local u = t.k() until u\n"
      "pcall(function() local a, b = error(t) return function() return a, b end end)\n"
      "collectgarbage() return t.x()";
  const sonde_value values[] = {sonde_null(), sonde_boolean(true), sonde_integer(2),
                                sonde_float(0.5)};
  host embedder = host_open(&sonde_lua, SONDE_STRINGS("--compiler=off"));
  forcing_tool tool;
  sonde_listener listener = {
      .on_enter = force_result_on_enter, .on_exit = force_result_on_exit, .data = &tool};
  cr_assert(sonde_attach_listener(sonde_engine_instrumenter(embedder.engine), &(sonde_filter){},
                                  &listener, nullptr, nullptr) == SONDE_OK);
  for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
    long event = 0;
    do {
      tool = (forcing_tool){event++, values[i]};
      sonde_status status = host_run(&embedder, program);
      cr_assert(status == SONDE_OK || (status == SONDE_GUEST_ERROR && tool.countdown < 0), "%s",
                sonde_error_message(&embedder.error));
    } while (tool.countdown < 0);
    cr_assert(event > 300);
  }
  host_close(&embedder);
}
