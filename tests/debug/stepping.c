#include "script.h"

// Runs `script` on step_over.lua and step_over.tiny, which use the same labels for corresponding
// lines, and asserts that each log equals `expected`.
static void expect_log_in_both_languages(const char *line_label, const char *script,
                                         const char *expected) {
  EXPECT_LUA_LOG("step_over.lua", line_label, script, expected);
  EXPECT_TINY_LOG("step_over.tiny", line_label, script, expected);
}

Test(debug_steps, step_over_skips_callees_and_coroutines) {
  expect_log_in_both_languages("A", "over*", "A B C D E F");
}

Test(debug_steps, step_over_tail_call_ends_in_caller) {
  expect_log_in_both_languages("R", "remove 1; over", "R B");
}

Test(debug_steps, step_over_yield_ends_in_same_coroutine) {
  EXPECT_LUA_LOG("step_over.lua", "Y", "over|over", "Y Z E");
}

Test(debug_steps, step_out_completes_when_function_raises) {
  expect_log_in_both_languages("X", "remove 1; out", "X C");
}

Test(debug_steps, multiline_statement_suspends_once) {
  expect_log_in_both_languages("E", "", "E");
}

Test(debug_steps, step_into_enters_nested_calls) {
  EXPECT_LUA_LOG("step_over.lua", "A", "into*", "A R T B X C Y D Z E F");
  EXPECT_TINY_LOG("step_over.tiny", "A", "into|into|into|into|", "A R T B X");
}

Test(debug_steps, queued_steps_suspend_once) {
  EXPECT_LUA_LOG("step_over.lua", "A", "over 2|into; over|", "A C Z");
  EXPECT_LUA_LOG("step_over.lua", "A", "into 2|out 1", "A T B");
  EXPECT_TINY_LOG("step_over.tiny", "T", "remove 1; out 2", "T B");
  EXPECT_TINY_LOG(
      "step_over.tiny", "A", "over 0; kill; over",
      "A(!invalid step: kind 1, count 0)(!cannot queue a step: termination was already requested)");
}

Test(debug_steps, breakpoint_hit_discards_remaining_steps) {
  EXPECT_TINY_LOG("step_over.tiny", "A", "break X; over 4|remove 2; hits", "A X(#2)");
}

Test(debug_steps, step_ending_at_breakpoint_suspends_once) {
  EXPECT_LUA_LOG("step_over.lua", "A", "break B; break B; over|hits; remove 2; remove 3; over|hits",
                 "A B(#2, #3, step) C(step)");
  EXPECT_LUA_LOG("step_over.lua", "A", "into|break T; into|hits; into|", "A R T(#2, step) B");
}

Test(debug_steps, step_over_skips_new_activation_at_same_depth) {
  static const char program[] = "local function f(n)\n"
                                "  return n -- F\n"
                                "end\n"
                                "local function loop(n)\n"
                                "  if n == 0 then return 0 end\n"
                                "  return loop(n - 1) -- L\n"
                                "end\n"
                                "local sum = f(1) + f(2)\n"
                                "loop(5) -- M\n"
                                "return sum -- N\n";
  EXPECT_LUA_LOG(program, "F", "remove 1; over", "F M");
  EXPECT_LUA_LOG(program, "L", "remove 1; over", "L N");
}

Test(debug_steps, step_over_recursive_call_ends_in_same_frame) {
  EXPECT_TINY_LOG("function fib(n) {\n"
                  "  if n < 2 { return n; }\n"
                  "  let a = fib(n - 1); # A\n"
                  "  return a + fib(n - 2); # B\n"
                  "}\n"
                  "fib(15);\n",
                  "A", "remove 1; over|print n; print a", "A B(15)(377)");
}

Test(debug_steps, step_continues_in_resumer_when_coroutine_fails) {
  EXPECT_LUA_LOG("local co = coroutine.create(function()\n"
                 "  coroutine.yield() -- Y\n"
                 "  error('planned') -- X\n"
                 "end)\n"
                 "coroutine.resume(co)\n"
                 "local function later()\n"
                 "  coroutine.resume(co)\n"
                 "  return -- L\n"
                 "end\n"
                 "later()\n",
                 "Y", "over|over", "Y X L");
}

Test(debug_steps, expression_step_suspends_on_enter_and_exit) {
  static const char program[] = "function id(x) { return x; }\n"
                                "let a = id(1 + 2) - 4; # A\n"
                                "print a; # B\n";
  EXPECT_TINY_LOG(program, "A",
                  "xinto|xinto|text; xover|text; xover|text; xover|text; xover|text; xover|",
                  "A A A(id(1 + 2)) A(id(1 + 2) -> 3) A(4) A(4 -> 4) A(id(1 + 2) - 4 -> -1) B");
  EXPECT_TINY_LOG(program, "A", "xinto 4|text; xout|text; xout|text; over|",
                  "A A(1) A(1 + 2 -> 3) A(id(1 + 2) -> 3) B");
  EXPECT_LUA_LOG("local function two() return 1, 2 end\n"
                 "local t = {two()} -- A\n",
                 "A", "xinto 2|text; xover|text", "A A(two()) A(two() -> 1)");
}

Test(debug_steps, step_into_skips_source_rejected_by_predicate) {
  EXPECT_LUA_LOG("local apply = load('local f = ...\\nlocal r = f()\\nreturn r', '=library')\n"
                 "apply(function() -- A\n"
                 "  return 1 -- B\n"
                 "end)\n"
                 "return -- C\n",
                 "A", "into*", "A B C");
}

Test(debug_steps, pending_step_is_discarded_when_run_ends) {
  scripted_session self;
  session_open(&self, &sonde_tiny, "--compiler=off", "step_over.tiny", nullptr);
  session_add_line_breakpoint(&self, "F");
  assert_string_equal(session_run_script(&self, "remove 1; into"), "F");
  assert_string_equal(session_run_script(&self, ""), "");
  session_close(&self);
}

Test(debug_steps, step_out_reports_return_value) {
  static const char program[] = "local function make(n) return {n}, 2 end\n"
                                "local function jump(n)\n"
                                "  make(0) -- J\n"
                                "  return make(n)\n"
                                "end\n"
                                "local function outer()\n"
                                "  local lost = jump(7) and collectgarbage() and make(8)\n"
                                "  return 'outer' -- O\n"
                                "end\n"
                                "outer()\n"
                                "return -- E\n";
  EXPECT_LUA_LOG(program, "J", "out|returned; over|returned", "J O({7}) E(nothing)");
  EXPECT_LUA_LOG(program, "J", "out 2|returned", "J E(\"outer\")");
  EXPECT_LUA_LOG("step_over.lua", "X", "out|returned", "X C(nothing)");
  EXPECT_TINY_LOG("step_over.tiny", "T", "remove 1; out 2|returned; print a", "T B(6)(6)");
}
