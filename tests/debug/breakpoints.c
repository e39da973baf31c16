#include "script.h"
#include "tests/support/allocator.h"
#include <sys/stat.h>
#include <unistd.h>

TestSuite(debug_breakpoints, .init = enter_temp_directory, .fini = remove_temp_directory);

static const char lua_loop[] = "local function twice(i)\n"
                               "\n"
                               "  return 2 * i -- T\n"
                               "end\n"
                               "for i = 1, 9 do\n"
                               "  twice(i); twice(-i) -- L\n"
                               "end\n";
static const char tiny_loop[] = "function twice(i) {\n"
                                "\n"
                                "  return 2 * i; # T\n"
                                "}\n"
                                "let i = 1; while i < 10 {\n"
                                "  twice(i); twice(-i); # L\n"
                                "i = i + 1; }\n";

// Runs `script` on the loop program in both languages and both tiers, and compares the log with
// `expected`.
static void expect_loop_log(const char *line_label, sonde_breakpoint_info info, const char *script,
                            const char *expected) {
  for (int i = 0; i < 2; i++) {
    FOR_EACH_TIER(tier) {
      scripted_session self;
      session_open(&self, i ? &sonde_tiny : &sonde_lua, tier, i ? tiny_loop : lua_loop, nullptr);
      session_add_breakpoint(&self, line_label, info);
      assert_string_equal(session_run_script(&self, script), expected);
      session_close(&self);
    }
  }
}

#define MAKE_INFO(...) ((sonde_breakpoint_info){__VA_ARGS__})

Test(debug_breakpoints, false_condition_does_not_count_as_hit) {
  expect_loop_log("T", MAKE_INFO(.condition = "i > 5", .ignore_count = 2), "print i*", "T(8) T(9)");
}

Test(debug_breakpoints, period_and_one_shot_select_hits) {
  expect_loop_log("L", MAKE_INFO(.period = 4), "print i*", "L(4) L(8)");
  expect_loop_log("L", MAKE_INFO(.ignore_count = 6, .is_one_shot = true), "print i*", "L(7)");
}

Test(debug_breakpoints, logpoint_logs_without_suspending) {
  expect_loop_log("L",
                  MAKE_INFO(.condition = "i > 7", .message = "{\"i\"} is {i}, not {twice(i)} {"),
                  "", "<i is 8, not 16 {> <i is 9, not 18 {>");
}

Test(debug_breakpoints, column_and_is_after_select_suspend_location) {
  expect_loop_log("L", MAKE_INFO(.column = 13, .is_one_shot = true), "into|print i", "L T(-1)");
  expect_loop_log("T", MAKE_INFO(.is_after = true, .condition = "i == 7"), "hits", "T(#1)");
}

Test(debug_breakpoints, function_breakpoint_suspends_on_each_call) {
  expect_loop_log(nullptr,
                  MAKE_INFO(SONDE_BREAK_AT_FUNCTION, .function = "twice", .condition = "i < -7"),
                  "print i; over|print i|print i", "1(-8) T(-8) 1(-9)");
}

Test(debug_breakpoints, invalid_condition_suspends_with_diagnostic) {
  scripted_session self;
  session_open(&self, &sonde_lua, "--compiler=off", lua_loop, nullptr);
  session_add_breakpoint(&self, "L", MAKE_INFO(.condition = "i", .ignore_count = 100));
  session_add_breakpoint(&self, "L", MAKE_INFO(.condition = "error('no', 0)"));
  assert_string_equal(session_run_script(&self, "hits; kill"),
                      "L(#1 the condition has type number; expected a boolean, #2 no)");
  session_close(&self);
}

typedef struct saved_state {
  uint64_t hit_count;
  bool is_enabled;
  const char *unbound_reason;
} saved_state;

static void save_breakpoint_state(void *out, const sonde_breakpoint_state *state) {
  *(saved_state *)out = (saved_state){state->hit_count, state->is_enabled, state->problem};
}

static saved_state get_breakpoint_state(const scripted_session *self, uint32_t id) {
  saved_state result;
  cr_assert(sonde_breakpoint_read(self->debugger, id, save_breakpoint_state, &result));
  return result;
}

Test(debug_breakpoints, binds_to_nearest_statement_or_reports_reason) {
  scripted_session self;
  session_open(&self, &sonde_tiny, "--compiler=off", tiny_loop, nullptr);
  uint32_t moved = session_add_breakpoint(&self, "2", MAKE_INFO(.is_one_shot = true));
  uint32_t unbound = session_add_line_breakpoint(&self, "50");
  assert_string_equal(get_breakpoint_state(&self, moved).unbound_reason,
                      "this source is not loaded yet");
  assert_string_equal(session_run_script(&self, ""), "T");
  assert_string_equal(self.bound_lines + strlen(self.bound_lines) - 2, "T ");
  saved_state state = get_breakpoint_state(&self, moved);
  cr_assert(state.hit_count == 1 && !state.is_enabled && !state.unbound_reason);
  assert_string_equal(get_breakpoint_state(&self, unbound).unbound_reason,
                      "no loaded code is at or near this line");
  session_close(&self);
}

Test(debug_breakpoints, binds_by_equivalent_paths_on_source_load) {
  cr_assert(mkdir("lib é", 0700) == 0 && symlink("lib é", "link") == 0);
  file_write("lib é/mod.lua", "\xEF\xBB\xBFlocal a = 1\r\n\r\nreturn a -- M\r\n");
  scripted_session self;
  session_open(&self, &sonde_lua, "--compiler=off",
               "dofile 'link/mod.lua'; load('x = 1\\n\\nx = 2', '=chunk')()", nullptr);
  const char *const *paths = SONDE_STRINGS(
      "lib é/mod.lua", "./link/../link/mod.lua", "mod.lua",
      format_string("file://%s/lib%%20%%C3%%A9/mod.lua", get_temp_directory()), "od.lua", "chunk");
  for (; *paths; paths++)
    session_add_breakpoint(&self, nullptr, MAKE_INFO(.path = *paths, .line = 3));
  assert_string_equal(session_run_script(&self, "hits*"), "M(#1, #2, #3, #4) 3(#6)");
  session_close(&self);
}

Test(debug_breakpoints, filters_caught_and_uncaught_errors_separately) {
  for (int caught = 0; caught < 2; caught++) {
    scripted_session self;
    session_open(&self, &sonde_lua, "--compiler=off",
                 "pcall(function() return nil + 1 end) -- C\nreturn #nil -- U\n", nullptr);
    session_add_breakpoint(
        &self, nullptr,
        MAKE_INFO(SONDE_BREAK_AT_ERROR, .on_caught = caught, .on_uncaught = !caught));
    assert_string_equal(session_run_script(&self, ""), caught ? "C" : "U");
    session_close(&self);
  }
}

Test(debug_breakpoints, halt_suspends_by_default_and_kinds_deactivate_separately) {
  scripted_session self;
  session_open(&self, &sonde_tiny, "--compiler=off", "halt; # H\nprint 1; # P\nprint 1 / 0; # E\n",
               nullptr);
  uint32_t id = session_add_line_breakpoint(&self, "P");
  session_add_breakpoint(&self, nullptr, MAKE_INFO(SONDE_BREAK_AT_ERROR, .on_uncaught = true));
  assert_string_equal(session_run_script(&self, "hits"), "H(#0) P E");
  cr_assert(sonde_debugger_activate(self.debugger, SONDE_BREAK_AT_HALT, false, nullptr) ==
            SONDE_OK);
  assert_string_equal(session_run_script(&self, ""), "P E");
  cr_assert(sonde_debugger_activate(self.debugger, SONDE_BREAK_AT_ERROR, false, nullptr) ==
            SONDE_OK);
  cr_assert(sonde_breakpoint_enable(self.debugger, id, false, nullptr) == SONDE_OK);
  assert_string_equal(session_run_script(&self, ""), "");
  cr_assert(sonde_debugger_activate(self.debugger, SONDE_BREAK_AT_HALT, true, nullptr) == SONDE_OK);
  assert_string_equal(session_run_script(&self, ""), "H");
  session_close(&self);
}

Test(debug_breakpoints, sessions_suspend_and_close_independently) {
  scripted_session first, second;
  session_open(&first, &sonde_tiny, "--compiler=off", "step_over.tiny", nullptr);
  session_open_shared(&second, &first);
  session_add_line_breakpoint(&first, "A");
  session_add_line_breakpoint(&second, "A");
  session_add_line_breakpoint(&second, "F");
  second.script = "into|close";
  assert_string_equal(session_run_script(&first, "over|over"), "A B C");
  assert_string_equal(second.log, "A R");
  session_close(&first);
  cr_assert(second.release_count == 1);
}

static void ignore_suspension(void *, sonde_suspension *) {}

Test(debug_breakpoints, returns_no_memory_on_allocation_failure) {
  host self = host_open(&sonde_tiny, nullptr);
  host_parse(&self, tiny_loop);
  bool has_failed = true;
  for (size_t i = 0; has_failed; i++) {
    sonde_debugger *debugger = nullptr;
    allocator_inject_failure(i);
    sonde_status status = sonde_debugger_new(
        self.engine, sonde_engine_instrumenter(self.engine),
        &(sonde_debugger_config){.on_suspend = ignore_suspension}, &debugger, nullptr);
    sonde_breakpoint_info info = {.path = "test", .line = 3, .condition = "i", .message = "m"};
    if (status == SONDE_OK) status = sonde_breakpoint_add(debugger, &info, nullptr, nullptr);
    has_failed = allocator_cancel_failure();
    cr_assert(status == SONDE_OK || (has_failed && status == SONDE_NO_MEMORY));
    sonde_debugger_delete(debugger);
  }
  host_close(&self);
}

typedef struct callback_counts {
  int suspension_count, log_count;
} callback_counts;

static void count_suspension(void *data, sonde_suspension *) {
  ((callback_counts *)data)->suspension_count++;
}

static void count_log_message(void *data, uint32_t, const char *) {
  ((callback_counts *)data)->log_count++;
}

Test(debug_breakpoints, logpoint_reports_allocation_failure_without_suspending) {
  host self = host_open(&sonde_tiny, SONDE_STRINGS("--compiler=off"));
  sonde_program *program = host_parse(&self, "let i = 0;");
  callback_counts counts = {};
  sonde_debugger_config config = {
      .on_suspend = count_suspension, .on_log = count_log_message, .data = &counts};
  sonde_debugger *debugger;
  cr_assert(sonde_debugger_new(self.engine, sonde_engine_instrumenter(self.engine), &config,
                               &debugger, nullptr) == SONDE_OK);
  sonde_breakpoint_info info = {.path = "test", .line = 1, .message = "m"};
  cr_assert(sonde_breakpoint_add(debugger, &info, nullptr, nullptr) == SONDE_OK);
  cr_assert(sonde_program_run(program, nullptr, nullptr, nullptr) == SONDE_OK);
  cr_assert(counts.log_count == 1);

  bool has_failed = true;
  for (size_t i = 0; has_failed; i++) {
    allocator_inject_failure(i);
    (void)sonde_program_run(program, nullptr, nullptr, nullptr);
    has_failed = allocator_cancel_failure();
  }
  cr_assert(counts.suspension_count == 0);
  assert_contains(read_stream(self.err), "out of memory formatting the message of logpoint 1");
  sonde_debugger_delete(debugger);
  host_close(&self);
}
