// Tests `sonde dap` with the client in dap_client.h. tests/editors covers third-party clients.
#include "dap_client.h"
#include "script.h"
#include <unistd.h>

TestSuite(dap_threads, .init = enter_temp_directory, .fini = remove_temp_directory, .timeout = 300);

#define assert_json_path(message, path, expected)                                            \
  do {                                                                                       \
    const json_t *json_root = message;                                                       \
    cr_assert(strcmp(query_json(json_root, path), expected) == 0, "expected %s at %s in %s", \
              expected, path, query_json(json_root, ""));                                    \
  } while (false)

// Writes `program` to a.lua, starts the adapter, and sends the startup requests from `initialize`
// to `configurationDone`. `breakpoints` is a comma-separated list of JSON `SourceBreakpoint`
// objects.
static dap_client launch_program(const char *tier, const char *program, const char *breakpoints) {
  file_write("a.lua", program);
  dap_client self = dap_start_adapter(tier);
  dap_send_request(&self, "initialize", "");
  assert_json_path(dap_wait_for_event(&self, "initialized"), "seq", "2");
  dap_send_request(&self, "launch", "{'program':'a.lua','args':['x y'],'env':{'NOTE':'é'}}");
  dap_send_request(&self, "setBreakpoints",
                   format_string("{'source':{'path':'%s/a.lua'},'breakpoints':[%s]}",
                                 get_temp_directory(), breakpoints));
  dap_send_request(&self, "setExceptionBreakpoints", "{'filters':['uncaught']}");
  dap_send_request(&self, "configurationDone", "");
  return self;
}

// Waits for a `stopped` event, checks its `reason`, and returns the innermost frame.
static json_t *wait_for_stop(dap_client *self, const char *reason) {
  assert_json_path(dap_wait_for_event(self, "stopped"), "body.reason",
                   format_string("'%s'", reason));
  const json_t *body = json_object_get(CALL_REQUEST(self, "stackTrace", "{'threadId':1}"), "body");
  return json_array_get(json_object_get(body, "stackFrames"), 0);
}

static json_t *evaluate_expression(dap_client *self, const char *expression) {
  return CALL_REQUEST(self, "evaluate", "{'expression':'%s'}", expression);
}

static void continue_program_to_exit(dap_client *self, const char *status) {
  dap_send_request(self, "continue", "{'threadId':1}");
  assert_json_path(dap_wait_for_event(self, "exited"), "body.exitCode", status);
  dap_wait_for_event(self, "terminated");
  cr_assert(dap_close_client(self) == 0);
}

Test(dap_threads, forwards_output_as_utf8_events_and_provides_empty_stdin) {
  dap_client self = launch_program("--compiler=off",
                                   "print(..., os.getenv('NOTE'), io.read('a') == '', '\\xFF')\n"
                                   "io.write('\\xC3') io.flush()\n"
                                   "io.write('\\xA9')\n"
                                   "os.execute('echo Content-Length: 1 >&2') os.exit(3)\n",
                                   "{'line':3},{'line':4}");
  wait_for_stop(&self, "breakpoint");
  assert_string_equal(self.output, "[stdout]x y\té\ttrue\t?\n");
  dap_send_request(&self, "continue", "{'threadId':1}");
  wait_for_stop(&self, "breakpoint");
  continue_program_to_exit(&self, "3");
  assert_string_equal(self.output, "[stdout]x y\té\ttrue\t?\n[stdout]é[stderr]Content-Length: 1\n");
}

Test(dap_threads, program_restarts_interpreter_from_arg) {
  dap_client self = launch_program(
      "--compiler=off", "os.execute(('\"%s\" -W -e \"print(42)\"'):format(arg[-1]))\nreturn\n",
      "{'line':2}");
  wait_for_stop(&self, "breakpoint");
  continue_program_to_exit(&self, "0");
  assert_string_equal(self.output, "[stdout]42\n");
}

Test(dap_threads, reports_verified_pending_and_failed_breakpoints) {
  file_write("b.lua", "local b = 1\n\nreturn b\n");
  dap_client self = launch_program("--compiler=off", "\ndofile('b.lua')\n",
                                   "{'line':1},{'line':0},{'line':1,'hitCondition':'often'}");
  json_t *set = dap_wait_for_response(&self, 3);
  assert_json_path(set, "body.breakpoints.0.verified", "true");
  assert_json_path(set, "body.breakpoints.0.line", "2");
  assert_json_path(set, "body.breakpoints.1.reason", "'failed'");
  assert_json_path(set, "body.breakpoints.2.message",
                   "'invalid hitCondition 'often'; expected N, >= N, > N or % N'");
  wait_for_stop(&self, "breakpoint");

  assert_json_path(CALL_REQUEST(&self, "setBreakpoints",
                                "{'source':{'path':'b.lua'},'breakpoints':[{'line':2}]}"),
                   "body.breakpoints.0",
                   "{'id':3,'verified':false,'message':'this source is not loaded "
                   "yet','reason':'pending','line':2}");
  dap_send_request(&self, "continue", "{'threadId':1}");
  assert_json_path(dap_wait_for_event(&self, "breakpoint"), "body.breakpoint.line", "3");
  assert_json_path(wait_for_stop(&self, "breakpoint"), "line", "3");
  assert_json_path(
      CALL_REQUEST(&self, "setBreakpoints",
                   "{'source':{'path':'b.lua'},'breakpoints':[{'line':1},{'line':2}]}"),
      "body.breakpoints.1.id", "3");
  continue_program_to_exit(&self, "0");
}

Test(dap_threads, reports_syntax_error_and_exits) {
  dap_client self = launch_program("--compiler=off", "local = 1\n", "{'line':1}");
  assert_json_path(dap_wait_for_event(&self, "exited"), "body.exitCode", "1");
  assert_contains(self.output, "a.lua:1:");
  cr_assert(dap_close_client(&self) == 0);
}

Test(dap_threads, applies_hit_conditions_conditions_and_logpoints) {
  FOR_EACH_TIER(tier) {
    dap_client self = launch_program(
        tier, "for i = 1, 30 do\n  local a = i\n  local b = i\n  local c = i\nend\n",
        "{'line':2,'hitCondition':'7'},{'line':3,'hitCondition':'% 2','condition':'i > 27'},"
        "{'line':4,'hitCondition':'>= 30','logMessage':'b is {b}'}");
    wait_for_stop(&self, "breakpoint");
    assert_json_path(evaluate_expression(&self, "i"), "body.result", "'7'");
    dap_send_request(&self, "continue", "{'threadId':1}");
    wait_for_stop(&self, "breakpoint");
    assert_json_path(evaluate_expression(&self, "i"), "body.result", "'29'");
    continue_program_to_exit(&self, "0");
    assert_string_equal(self.output, "[console]b is 30\n");
  }
}

Test(dap_threads, converts_zero_based_utf16_columns) {
  file_write("é b.lua", "\xEF\xBB\xBFlocal a = 0\r\na = '😀é'; a = 2; a = 3\r\n");
  dap_client self = dap_start_adapter("--compiler=off");
  CALL_REQUEST(&self, "initialize", "{'linesStartAt1':false,'columnsStartAt1':false}");
  CALL_REQUEST(&self, "setBreakpoints",
               "{'source':{'path':'é b.lua'},'breakpoints':[{'line':1,'column':18}]}");
  CALL_REQUEST(&self, "configurationDone", "{}");
  CALL_REQUEST(&self, "launch", "{'program':'é b.lua'}");
  json_t *frame = wait_for_stop(&self, "breakpoint");
  assert_json_path(frame, "line", "1");
  assert_json_path(frame, "column", "18");
  assert_json_path(evaluate_expression(&self, "a"), "body.result", "'2'");
  assert_json_path(
      CALL_REQUEST(&self, "breakpointLocations", "{'source':{'path':'é b.lua'},'line':1}"),
      "body.breakpoints", "[{'line':1,'column':0},{'line':1,'column':11},{'line':1,'column':18}]");
  continue_program_to_exit(&self, "0");
}

Test(dap_threads, paginates_variables_and_invalidates_references_on_resume) {
  dap_client self = launch_program(
      "--compiler=off",
      "local t = {n = 0}\nfor i = 1, 2500 do t[i] = i end\nt.n = 1\nprint(t[2])\n", "{'line':3}");
  const char *frame = query_json(wait_for_stop(&self, "breakpoint"), "id");
  json_t *table = evaluate_expression(&self, "t");
  assert_json_path(table, "body.indexedVariables", "2500");
  const char *id = query_json(table, "body.variablesReference");
  assert_json_path(
      CALL_REQUEST(&self, "variables",
                   "{'variablesReference':%s,'filter':'indexed','start':2499,'count':9}", id),
      "body.variables",
      "[{'value':'2500','type':'number','variablesReference':0,'name':'[2500]'}]");
  assert_json_path(
      CALL_REQUEST(&self, "variables", "{'variablesReference':%s,'filter':'named'}", id),
      "body.variables.0.name", "'n'");
  const char *next_page_id =
      query_json(CALL_REQUEST(&self, "variables", "{'variablesReference':%s}", id),
                 "body.variables.1000.variablesReference");
  assert_json_path(CALL_REQUEST(&self, "variables", "{'variablesReference':%s}", next_page_id),
                   "body.variables.0.name", "'[1001]'");
  assert_json_path(
      CALL_REQUEST(&self, "setVariable", "{'variablesReference':%s,'name':'[2]','value':'#t'}", id),
      "body.value", "'2500'");

  json_t *stepped = CALL_REQUEST(&self, "next", "{'threadId':1}");
  wait_for_stop(&self, "step");
  cr_assert(json_integer_value(json_object_get(stepped, "seq")) < (json_int_t)self.next_event);
  assert_json_path(CALL_REQUEST(&self, "variables", "{'variablesReference':%s}", id), "success",
                   "false");
  assert_json_path(CALL_REQUEST(&self, "scopes", "{'frameId':%s}", frame), "success", "false");
  continue_program_to_exit(&self, "0");
  assert_string_equal(self.output, "[stdout]2500\n");
}

Test(dap_threads, hover_and_completion_run_no_guest_code) {
  dap_client self = launch_program(
      "--compiler=off",
      "local trap = setmetatable({real = {deep = 1}, rest = 2}, {__index = os.exit})\nreturn\n",
      "{'line':2}");
  wait_for_stop(&self, "breakpoint");
  assert_json_path(
      CALL_REQUEST(&self, "evaluate", "{'expression':'trap.real.deep','context':'hover'}"),
      "body.result", "'1'");
  assert_json_path(CALL_REQUEST(&self, "evaluate", "{'expression':'trap.x','context':'hover'}"),
                   "message", "'cannot resolve 'trap.x' without running guest code'");
  assert_json_path(CALL_REQUEST(&self, "completions", "{'text':'1 + trap.reXX','column':12}"),
                   "body.targets",
                   "[{'label':'real','type':'variable'},{'label':'rest','type':'variable'}]");
  continue_program_to_exit(&self, "0");
}

Test(dap_threads, restarts_frame_and_forces_return_after_exception) {
  dap_client self = launch_program(
      "--compiler=off", "local function f(n)\n  error({code = n})\nend\nprint(f(1))\nf(2)\n", "");
  const char *frame = query_json(wait_for_stop(&self, "exception"), "id");
  assert_json_path(CALL_REQUEST(&self, "exceptionInfo", "{'threadId':1}"), "body.description",
                   "'{code = 1}'");
  CALL_REQUEST(&self, "restartFrame", "{'frameId':%s}", frame);
  json_t *restarted_frame = wait_for_stop(&self, "restart");
  assert_json_path(restarted_frame, "line", "2");
  CALL_REQUEST(&self, "forceReturn", "{'frameId':%s,'expression':'n + 1'}",
               query_json(restarted_frame, "id"));
  assert_json_path(wait_for_stop(&self, "step"), "line", "5");
  dap_send_request(&self, "continue", "{'threadId':1}");
  wait_for_stop(&self, "exception");
  continue_program_to_exit(&self, "1");
  assert_contains(self.output, "[stdout]2\n[stderr]sonde");
}

Test(dap_threads, step_out_lists_return_value_before_locals) {
  dap_client self = launch_program(
      "--compiler=off", "local a = 1\nlocal function f()\n  return 42\nend\nf()\nreturn\n",
      "{'line':3}");
  wait_for_stop(&self, "breakpoint");
  dap_send_request(&self, "stepOut", "{'threadId':1}");
  json_t *scopes = CALL_REQUEST(&self, "scopes", "{'frameId':%s}",
                                query_json(wait_for_stop(&self, "step"), "id"));
  assert_json_path(scopes, "body.scopes.0.namedVariables", "3");
  json_t *locals = CALL_REQUEST(&self, "variables", "{'variablesReference':%s}",
                                query_json(scopes, "body.scopes.0.variablesReference"));
  assert_json_path(locals, "body.variables.0",
                   "{'value':'42','type':'number','variablesReference':0,'name':'(returned)'}");
  assert_json_path(locals, "body.variables.2.name", "'a'");
  continue_program_to_exit(&self, "0");
}

Test(dap_threads, exposes_string_sources_and_suspended_coroutines) {
  dap_client self = launch_program(
      "--compiler=off",
      "local co = coroutine.wrap(load('coroutine.yield()\\nreturn 1', '=text'))\nco()\nco()\n",
      "{'line':3}");
  wait_for_stop(&self, "breakpoint");
  const char *id = query_json(CALL_REQUEST(&self, "threads", "{}"), "body.threads.1.id");
  json_t *stack = CALL_REQUEST(&self, "stackTrace", "{'threadId':%s}", id);
  assert_json_path(stack, "body.stackFrames.0.line", "0");
  assert_json_path(stack, "body.stackFrames.1.source", "{'name':'text','sourceReference':1}");
  assert_json_path(CALL_REQUEST(&self, "loadedSources", "{}"), "body.sources.1.sourceReference",
                   "1");
  assert_json_path(CALL_REQUEST(&self, "source", "{'sourceReference':1}"), "body.content",
                   "'coroutine.yield()\\nreturn 1'");
  CALL_REQUEST(&self, "setBreakpoints",
               "{'source':{'sourceReference':1},'breakpoints':[{'line':2}]}");
  dap_send_request(&self, "continue", "{'threadId':1}");
  assert_json_path(wait_for_stop(&self, "breakpoint"), "line", "2");
  continue_program_to_exit(&self, "0");
}

Test(dap_threads, pauses_busy_loop_and_cancels_evaluations) {
  FOR_EACH_TIER(tier) {
    dap_client self = launch_program(tier, "print('~')\nwhile true do end\n", "");
    dap_wait_for_event(&self, "output");
    assert_json_path(CALL_REQUEST(&self, "threads", "{}"), "body.threads",
                     "[{'id':1,'name':'Thread 1'}]");
    assert_json_path(evaluate_expression(&self, "1"), "success", "false");
    dap_send_request(&self, "pause", "{'threadId':1}");
    assert_json_path(wait_for_stop(&self, "pause"), "line", "2");

    int running =
        dap_send_request(&self, "evaluate", "{'expression':'print(1) while true do end'}");
    int waiting = dap_send_request(&self, "evaluate", "{'expression':'1'}");
    dap_wait_for_event(&self, "output");
    dap_send_request(&self, "cancel", format_string("{'requestId':%d}", waiting));
    dap_send_request(&self, "cancel", format_string("{'requestId':%d}", running));
    assert_json_path(dap_wait_for_response(&self, running), "message", "'cancelled'");
    assert_json_path(dap_wait_for_response(&self, waiting), "message", "'cancelled'");

    dap_send_request(&self, "continue", "{'threadId':1}");
    dap_send_request(&self, "pause", "{'threadId':1}");
    wait_for_stop(&self, "pause");
    dap_send_request(&self, "terminate", "");
    dap_wait_for_event(&self, "terminated");
    cr_assert(dap_close_client(&self) == 0);
  }
}

Test(dap_threads, eof_terminates_program_and_writes_reports) {
  dap_client self = launch_program("--coverage=out.info", "print('~')\nwhile true do end\n", "");
  dap_wait_for_event(&self, "output");
  cr_assert(dap_close_client(&self) == 0);
  assert_contains(file_read("out.info"), "DA:2,1");
}

Test(dap_threads, returns_error_response_for_missing_arguments) {
  dap_client self = launch_program("--compiler=off", "return\n", "{'line':1}");
  wait_for_stop(&self, "breakpoint");
  const char *const *commands =
      SONDE_STRINGS("initialize", "launch", "attach", "setBreakpoints", "breakpointLocations",
                    "source", "scopes", "variables", "setVariable", "evaluate", "completions",
                    "exceptionInfo", "restartFrame", "forceReturn", "stackTrace", "readMemory");
  for (; *commands; commands++) {
    assert_json_path(dap_wait_for_response(&self, dap_send_request(&self, *commands, "")),
                     "success", "false");
    assert_json_path(CALL_REQUEST(&self, *commands, "{'frameId':-9,'source':7,'threadId':0}"),
                     "success", "false");
  }
  continue_program_to_exit(&self, "0");
}

Test(dap_threads, rejects_missing_program_and_malformed_input) {
  dap_client self = dap_start_adapter("--compiler=off");
  CALL_REQUEST(&self, "initialize", "{}");
  assert_contains(query_json(CALL_REQUEST(&self, "launch", "{'program':'no.lua'}"), "message"),
                  "cannot open no.lua");
  cr_assert(write(self.fd, "hello", 5) == 5);
  cr_assert(dap_close_client(&self) == 2);
  assert_contains(file_read("err"), "invalid DAP input");
}

Test(dap_threads, session_continues_after_descriptors_are_closed_and_reused) {
  dap_client self = launch_program("--compiler=off",
                                   "require('sonde.ffi').bind('closefrom', 'void(int)')(3)\n"
                                   "local files = {}\n"
                                   "for i = 1, 16 do files[i] = io.open('file' .. i, 'w+') end\n"
                                   "print('output')\n"
                                   "for _, file in ipairs(files) do\n"
                                   "  assert(file:seek('end') == 0 and file:close())\n"
                                   "end\n",
                                   "{'line':4}");
  wait_for_stop(&self, "breakpoint");
  continue_program_to_exit(&self, "0");
  assert_string_equal(self.output, "[stdout]output\n");
}

// The dap_fork suite does not run under ThreadSanitizer, which does not track synchronization in a
// child forked from a multithreaded process.
TestSuite(dap_fork, .init = enter_temp_directory, .fini = remove_temp_directory, .timeout = 300);

Test(dap_fork, forked_child_ignores_breakpoints_and_preserves_session) {
  // The forked child cannot free objects that only the parent's other threads reference.
  disable_leak_detection();
  dap_client self = launch_program("--compiler=off",
                                   "local ffi = require 'sonde.ffi'\n"
                                   "local child = ffi.bind('fork', 'int()')()\n"
                                   "if child > 0 then ffi.bind('wait', 'int(pointer)')(nil) end\n"
                                   "io.write(child > 0 and 'parent' or '')\n",
                                   "{'line':4}");
  wait_for_stop(&self, "breakpoint");
  continue_program_to_exit(&self, "0");
  assert_string_equal(self.output, "[stdout]parent");
}
