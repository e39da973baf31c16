// Tests `sonde debug` on a pseudo-terminal and with redirected input.
#include "dap_client.h"
#include "script.h"
#include "tests/support/terminal.h"
#include <stdlib.h>
#include <unistd.h>

TestSuite(console_threads, .init = enter_temp_directory, .fini = remove_temp_directory,
          .timeout = 300);

static terminal start_debugger(const char *tier, const char *file) {
  return terminal_start(SONDE_STRINGS(SONDE_PROGRAM, "debug", tier, "--instrument.steps=0", file),
                        "(sonde) ");
}

static void expect_silent_exit(const terminal *self, int status) {
  const char *errors = terminal_wait_for_exit(self, status);
  assert_string_equal(errors, "");
}

// The Lua loop calls io.flush because ThreadSanitizer defers a signal until the thread calls a libc
// function.
Test(console_threads, ctrl_c_pauses_program_and_cancels_evaluation) {
  file_write("a.lua", "local done, i = false, 0\n"
                      "while not done do i = i + 1; if i == 9999 then print('spinning') end"
                      " if i % 1000 == 0 then io.flush() end end\n"
                      "os.exit(done)\n");
  FOR_EACH_TIER(tier) {
    terminal self = start_debugger(tier, "a.lua");
    terminal_send_keys(&self, "run\n");
    terminal_read_until(&self, "spinning");
    terminal_expect_reply(&self, "\003", "Paused, (main) at a.lua:2");
    terminal_send_keys(&self, "p print(6 * 7) while true do end\n");
    terminal_read_until(&self, "42");
    terminal_expect_reply(&self, "\003", "Error: cancelled");
    terminal_send_keys(&self, "set done = 7\nc\n");
    terminal_read_until(&self, "The program exited with status 7.");
    expect_silent_exit(&self, 7);
  }
}

Test(console_threads, tab_completes_and_history_persists_across_sessions) {
  file_write("a.lua", "local basket = {apples = 12, apricots = 'é'}\nreturn\n");
  terminal self = start_debugger("--compiler=off", "a.lua");
  terminal_expect_reply(&self, "nex\t\n", "=>   2");
  terminal_expect_reply(&self, "pri\tbas\t.a\t\t", "apples  apricots");
  terminal_expect_reply(&self, "p\t * 2\n", "24\r\n");
  terminal_expect_reply(&self, "\020\1773\n", "36\r\n");
  terminal_expect_reply(&self, "p basket.apricots == 'é'\n", "true");
  terminal_send_keys(&self, "\004");
  expect_silent_exit(&self, 0);

  self = start_debugger("--compiler=off", "a.lua");
  terminal_expect_reply(&self, "\020\n", "Error: (eval):1: attempt to index");
  terminal_send_keys(&self, "q\n");
  expect_silent_exit(&self, 0);
}

static process_result run_debugger(const char *name, const char *program, const char *commands) {
  file_write(name, program);
  return process_run(SONDE_STRINGS(SONDE_PROGRAM, "debug", name), commands);
}

Test(console_threads, tiny_session_matches_expected_transcript) {
  process_result run = run_debugger(
      "a.tiny",
      "function square(n) {\r\n\treturn n * n;\r\n}\r\nlet i = 0;\r\nwhile i < 5 {\r\n"
      "  i = i + 1;\r\n  print square(i);\r\n}\r\n",
      "b 2 if n > 1\nlog 7, i is {i}\nignore 1 1\nr\nbt\nup\ninfo locals\nlist\ndown\n"
      "disable 2\ni b\ndisplay n\nset n = 4\nrestart\nundisplay 1\nreturn 0\ndelete\nsi "
      "2\nni\nn\n\nc\n");
  assert_string_equal(run.out, file_read(SONDE_SOURCE_DIR "/tests/debug/cases/session.txt"));
  cr_assert(run.status == 0);
}

Test(console_threads, prints_errors_and_coroutines_with_control_characters_escaped) {
  process_result run = run_debugger(
      "a.lua",
      "local co = coroutine.wrap(function(job) coroutine.yield() end)\nco({'\\27[2J', n = 1})\n"
      "error('\\27[31m')\n",
      "b nowhere.lua:1\nc\ncoroutine\ncoroutine 1\nmembers job\nfinish\nc\n");
  assert_contains(run.out, "Breakpoint 1 is pending: this source is not loaded yet");
  assert_contains(run.out, "Uncaught error: a.lua:3: \\x1b[31m\n(main) at a.lua:3");
  assert_contains(
      run.out,
      "[1] = \"\\x1B[2J\"\nn = 1\n(sonde) Error: cannot finish a frame of a suspended coroutine");
  assert_not_contains(run.out, "\033");
  cr_assert(run.status == 1);
}

Test(console_threads, finish_prints_return_value) {
  process_result run = run_debugger("a.lua", "local function f()\n  return {1}\nend\nf()\nreturn\n",
                                    "b 2\nc\nfinish\n");
  assert_contains(run.out, "(sonde) Returned {1}\n(main) at a.lua:5\n");
}

Test(console_threads, each_invalid_command_prints_one_error) {
  const char *const *commands = SONDE_STRINGS(
      "zap", "co", "n 0", "n x", "up 9", "down", "frame -1", "delete 4", "ignore", "condition 1",
      "catch", "log 1", "p", "p (", "info", "list 99", "coroutine 1", "undisplay 0", "c 3");
  const char *input = "";
  size_t count = 0;
  for (; commands[count]; count++) input = format_string("%s%s\n", input, commands[count]);
  process_result run = run_debugger("a.lua", "print('ran')\n", input);
  for (const char *cursor = run.out; (cursor = strstr(cursor, "(sonde) Error: ")); cursor++)
    count--;
  cr_assert(count == 0 && run.status == 0, "%s", run.out);
  assert_not_contains(run.out, "\nran");
  assert_string_equal(run.err, "");
}
