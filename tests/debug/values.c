#include "script.h"

Test(debug_values, listing_variables_has_no_side_effects) {
  FOR_EACH_TIER(tier) {
    scripted_session self;
    session_open(&self, &sonde_lua, tier, "step_inspect.lua", nullptr);
    session_add_line_breakpoint(&self, "P");
    assert_string_equal(
        session_run_script(&self, "list 0; list 1; open trap; open ring; open wide"),
        "P(tag=\"inner\", tag #2=\"outer\", "
        "wide={1, 2, 3, 4, 5, 6, 7, ...} (100000 members), ring={next = table, "
        "trap={real = 1})((function)=function, ...=10, ... #2=nil)"
        "(0+2, real=1, (metatable)={__tostring = function)(0+1, next={next = table)"
        "(100000+0, [99998]=99998, [99999]=99999, [100000]=100000)");
    assert_string_equal(read_stream(self.host.out), "0\tinner\t2\n");
    session_close(&self);
  }
}

Test(debug_values, evaluation_uses_lexical_scope_of_frame) {
  EXPECT_LUA_LOG(
      "step_inspect.lua", "P",
      "print tag; print select('#', ...) .. (...); print touched; print depot; print nowhere;"
      "frame 1; print depot",
      "P(\"inner\")(\"210\")(0)(!variable 'depot' is not available: this function does not use it)"
      "(nil)(42)");
  EXPECT_TINY_LOG("step_inspect.tiny", "P",
                  "list 0; print tag + n; print depot; frame 1; print depot",
                  "P(tag=\"inner\", tag #2=\"outer\", n=10)(\"inner10\")"
                  "(!(eval):1: unknown variable 'depot')(42)");
}

Test(debug_values, outer_local_is_unavailable_after_chunk_is_collected) {
  EXPECT_LUA_LOG("local f = load('local secret = 1\\nreturn function(g) g() end')()\n"
                 "collectgarbage()\n"
                 "f(function()\n"
                 "  return -- P\n"
                 "end)",
                 "P", "frame 1; print secret",
                 "P(!variable 'secret' is not available: this function does not use it)");
}

Test(debug_values, error_breakpoint_suspends_at_raise_site) {
  sonde_breakpoint_info all = {SONDE_BREAK_AT_ERROR, .on_caught = true, .on_uncaught = true};
  FOR_EACH_TIER(tier) {
    scripted_session self;
    session_open(&self, &sonde_lua, tier, "step_inspect.lua", nullptr);
    session_add_breakpoint(&self, nullptr, all);
    assert_string_equal(session_run_script(&self, "hits; print clue; stack"),
                        "Q(#1, caught)(99)(?@Q, coroutine.resume@native, (main)@25)");
    session_close(&self);

    session_open(&self, &sonde_tiny, tier, "step_inspect.tiny", nullptr);
    session_add_breakpoint(&self, nullptr, all);
    assert_string_equal(session_run_script(&self, "hits; print clue"), "Q(#1, uncaught)(99)");
    session_close(&self);
  }
}

Test(debug_values, assignments_persist_in_any_frame) {
  EXPECT_LUA_LOG(
      "local up, limit <const> = 1, 5\n"
      "local function f(a)\n"
      "  local b = up\n"
      "  return a + b + up -- F\n"
      "end\n"
      "local plain = 0\n"
      "local r = f(1)\n"
      "return r -- R\n",
      "F",
      "print a = 10; set b 200; print up = 3000; frame 1; print plain, g = 7, 8; set limit 1; out|"
      "print r; print plain + g + limit",
      "F(nil)(nil)(nil)(!variable 'limit' is read-only) R(3210)(20)");
  EXPECT_TINY_LOG("step_over.tiny", "T", "remove 1; print n = triple(n); out|print a",
                  "T(6) B(18)");
  EXPECT_TINY_LOG("step_inspect.tiny", "P", "set tag #2 5; over|print tag", "P 10(5)");
}

Test(debug_values, evaluation_uses_local_env_variable) {
  EXPECT_LUA_LOG("local _ENV = {x = 4}\nlocal y = x -- P\n", "P", "print x; print print",
                 "P(4)(nil)");
}

Test(debug_values, failed_evaluation_does_not_affect_program) {
  EXPECT_LUA_LOG(
      "xpcall(function()\n"
      "  local a = 1 -- P\n"
      "  return a -- Q\n"
      "end, function() handled = true end)\n",
      "P", "print error('x', 0); print 1 +; print os.exit(3); over|print handled",
      "P(!x)(!(eval):2: unexpected symbol near 'end')(!the program exited with status 3) Q(nil)");
}

Test(debug_values, nonterminating_evaluation_exceeds_step_limit) {
  scripted_session self;
  session_open(&self, &sonde_lua, "--compiler=off", "step_over.lua", "--instrument.steps=1000");
  session_add_line_breakpoint(&self, "F");
  assert_contains(session_run_script(&self, "print while true do end"),
                  "exceeded its budget of 1000 steps");
  assert_string_equal(read_stream(self.host.out), "6\tfalse\t1\t2\t6\n");
  session_close(&self);
}

Test(debug_values, suspended_coroutines_have_stacks_and_variables) {
  EXPECT_LUA_LOG("local function worker(job)\n"
                 "  coroutine.yield() -- Y\n"
                 "  done = job\n"
                 "end\n"
                 "local co = coroutine.wrap(worker)\n"
                 "co('a')\n"
                 "co() -- P\n"
                 "return -- Q\n",
                 "P", "coroutines; print job; set job 5; restart; over|print done",
                 "P(coroutine.yield@native, worker@Y)(\"a\")(!cannot unwind to a frame of a "
                 "suspended coroutine) Q(5)");
}

Test(debug_values, strings_and_keys_are_quoted) {
  EXPECT_LUA_LOG(
      "local t = {['a b'] = 'q\"\\n\\0', [1.5] = ('\\u{e9}'):rep(30), [true] = 1}\n"
      "return t -- P\n",
      "P", "open t",
      "P(0+3, [\"a b\"]=\"q\\\"\\n\\x00\", [1.5]=\"éééééééééé\"... (60 bytes), [true]=1)");
}
