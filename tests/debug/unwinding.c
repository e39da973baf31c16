// Tests frame restart, forced return and termination.
#include "script.h"

static const char nested_calls_program[] =
    "local function inner(n)\n"
    "  local guard <close> = setmetatable({}, {__close = function()\n"
    "    closed = (closed or 0) + 1; collectgarbage() end})\n"
    "  return n + 1 -- I\n"
    "end\n"
    "local function outer(n)\n"
    "  local get = function() return n end -- O\n"
    "  n = n + 10\n"
    "  local _, r = pcall(coroutine.wrap(inner), get())\n"
    "  return r\n"
    "end\n"
    "closed = 0\n"
    "local result = outer(1)\n"
    "return result -- E\n";

Test(debug_unwinding, restart_preserves_arguments_and_runs_cleanup_handlers) {
  EXPECT_LUA_LOG(nested_calls_program, "I",
                 "print n; frame 3; restart; into|print n; print closed|print n",
                 "I(11) O(11)(1) I(21)");
  EXPECT_TINY_LOG("step_over.tiny", "T",
                  "remove 1; frame 1; set n 7; restart; into|print n; over|print a",
                  "T R(7) B(24)");
}

Test(debug_unwinding, forced_return_value_survives_gc_during_unwind) {
  EXPECT_LUA_LOG(nested_calls_program, "I",
                 "frame 3; return {('x'):rep(3) .. n}; over|print result; print closed",
                 "I E({\"xxx11\"})(1)");
  EXPECT_TINY_LOG("step_over.tiny", "T", "remove 1; frame 1; return 5; over|print a", "T B(5)");
}

Test(debug_unwinding, rejects_unwind_of_native_frame_or_after_step_request) {
  EXPECT_LUA_LOG(nested_calls_program, "I", "frame 2; restart; frame 0; out; restart|",
                 "I(!cannot unwind to a native frame ('pcall'))(!an unwind must be the first "
                 "request of a suspension) 10");
}

Test(debug_unwinding, unwind_completes_after_session_is_deleted) {
  scripted_session self;
  session_open(&self, &sonde_tiny, "--compiler=off", "step_over.tiny", nullptr);
  session_add_line_breakpoint(&self, "X");
  assert_string_equal(session_run_script(&self, "return 100; over; close"), "X");
  assert_string_equal(read_stream(self.host.out), "363\n");
  session_close(&self);
}

Test(debug_unwinding, forced_return_replaces_raised_error) {
  FOR_EACH_TIER(tier) {
    scripted_session self;
    session_open(&self, &sonde_lua, tier, "local function f() error('x') end\nprint(f() + 1)",
                 nullptr);
    session_add_breakpoint(&self, nullptr,
                           (sonde_breakpoint_info){SONDE_BREAK_AT_ERROR, .on_uncaught = true});
    assert_string_equal(session_run_script(&self, "frame 1; return 41"), "native");
    assert_string_equal(read_stream(self.host.out), "42\n");
    session_close(&self);
  }
}

Test(debug_unwinding, terminate_request_ends_run_immediately) {
  scripted_session self;
  session_open(&self, &sonde_lua, "--compiler=off", "step_over.lua", nullptr);
  session_add_line_breakpoint(&self, "F");
  assert_string_equal(session_run_script(&self, "kill"), "F");
  cr_assert(self.host.error.status == SONDE_STOPPED);
  assert_string_equal(read_stream(self.host.out), "");
  session_close(&self);
}

// The `release_count` assertion checks that the outer unwind is disposed: a leaked unwind would
// keep a reference to its session, so `on_release` would not run.
Test(debug_unwinding, unwind_in_cleanup_handler_cancels_outer_unwind) {
  scripted_session self;
  session_open(&self, &sonde_lua, "--compiler=off",
               "local handler = {__close = function()\n"
               "  return -- H\n"
               "end}\n"
               "local function inner()\n"
               "  local guard <close> = setmetatable({}, handler)\n"
               "  return 1 -- I\n"
               "end\n"
               "local function outer() return 1 + inner() end\n"
               "print(outer())\n",
               nullptr);
  session_add_line_breakpoint(&self, "I");
  assert_string_equal(
      session_run_script(&self, "break H; return 10; over|frame 2; return 20; close"), "I H");
  assert_string_equal(read_stream(self.host.out), "20\n");
  cr_assert(host_run(&self.host, "return") == SONDE_OK && self.release_count == 1);
  session_close(&self);
}
