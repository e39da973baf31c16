// Tests the interactive mode of sonde-lua on a pseudo-terminal.
#include "tests/support/terminal.h"
#include <sys/stat.h>
#include <termios.h>

TestSuite(lua_repl, .init = enter_temp_directory, .fini = remove_temp_directory, .timeout = 300);

static terminal start_repl(const char *code) {
  return terminal_start(SONDE_STRINGS(SONDE_LUA_PROGRAM, "-i", "-e", code), "> ");
}

// Sends Ctrl-D, and returns the contents of stderr.
static const char *end_repl(const terminal *self) {
  terminal_send_keys(self, "\004");
  return terminal_wait_for_exit(self, 0);
}

Test(lua_repl, starts_without_arguments_and_edits_lines) {
  terminal self = terminal_start(SONDE_STRINGS(SONDE_LUA_PROGRAM), "PUC-Rio\r\n> ");
  self.prompt = "> ";
  terminal_expect_reply(&self, "* 8\0016 \005\1777\n", "\n42\r\n"); // Ctrl-A, Ctrl-E, Backspace
  terminal_expect_reply(&self, "#'é' + 100\n", "\n102\r\n");
  terminal_send_keys(&self, "_PROMPT = '\\1\\27[1m\\2lua> \\1\\27[m\\2'\n");
  terminal_read_until(&self, "\n\033[1mlua>\033[m ");
  self.prompt = "lua>";
  struct termios modes;
  terminal_send_keys(&self, "print(6 * 9) return io.read():upper()\n");
  terminal_read_until(&self, "54\r\n");
  cr_assert(tcgetattr(self.fd, &modes) == 0);
  cr_assert((modes.c_lflag & (ICANON | ECHO | ISIG)) == (ICANON | ECHO | ISIG));
  terminal_expect_reply(&self, "text\n", "TEXT");
  const char *errors = end_repl(&self);
  assert_string_equal(errors, "");
}

Test(lua_repl, history_keeps_whole_statements_across_sessions) {
  umask(0);
  terminal self = start_repl("");
  terminal_expect_reply(&self, "for i = 1, 2 do -- comment\n", "\n>");
  terminal_expect_reply(&self, "print(i * 21) end\n", "42\r\n");
  terminal other = start_repl("");
  terminal_expect_reply(&self, "50 + 1\n", "51\r\n");
  terminal_expect_reply(&other, "60 + 1\n", "61\r\n");
  terminal_expect_reply(&other, " 70 + 1\n", "71\r\n");
  end_repl(&self);
  end_repl(&other);
  struct stat status;
  cr_assert(stat(".sonde_lua_history", &status) == 0 && (status.st_mode & 0777) == 0600);

  self = start_repl("");
  terminal_expect_reply(&self, "\020\020\020\n", "21\r\n42\r\n"); // Ctrl-P
  terminal_expect_reply(&self, "\020\020\020\n", "51\r\n");
  end_repl(&self);
}

// Types `input` and Tab, waits for the output `reply`, and expects that Tab inserted `insertion`.
static void expect_tab_result(const terminal *self, const char *input, const char *reply,
                              const char *insertion) {
  terminal_send_keys(self, input);
  terminal_read_until(self, input);
  terminal_send_keys(self, "\t");
  terminal_read_until(self, reply);
  terminal_expect_reply(self, "]]\001=[[\n", format_string("\n%s%s\r\n", input, insertion));
}

static void expect_completion(const terminal *self, const char *input, const char *insertion) {
  expect_tab_result(self, input, insertion, insertion);
}

Test(lua_repl, tab_completes_names_without_running_code) {
  terminal self = start_repl(
      "local class = {apply = print, apples = 1} class.__index = class\n"
      "basket = setmetatable({apples = 2, apricots = 3, ['a b'] = 4, inner = {value = 5}}, class)\n"
      "cycle = {} setmetatable(cycle, {__index = cycle}) text = ''\n"
      "proxy = setmetatable({}, {__index = os.exit, __pairs = os.exit})");
  expect_completion(&self, "x = bask", "et");
  expect_completion(&self, "'a'..bask", "et");
  expect_completion(&self, "whi", "le");
  expect_completion(&self, "f(basket.inner.", "value");
  expect_completion(&self, "basket.a", "p");
  expect_tab_result(&self, "basket.ap", "\r\napples  apply  apricots\r\n", "");
  expect_completion(&self, "basket:a", "pply");
  expect_completion(&self, "text:up", "per");
  expect_completion(&self, "io.stdout:wr", "ite");
  for (const char *const *input = SONDE_STRINGS("proxy.", "proxy.a.b", "cycle.a.", "absent.pri",
                                                "f().pri", "'pri", "-- pri", "basket.whi");
       *input; input++) {
    expect_tab_result(&self, *input, "\a", "");
  }
  end_repl(&self);
}

Test(lua_repl, pasted_tabs_are_inserted) {
  terminal self = start_repl("");
  terminal_expect_reply(&self, "do\n\tlocal\tx = 'pri\t'\n\tprint(#x * 11)\nend\n", "44\r\n");
  end_repl(&self);
}

// The Lua loop calls io.flush because ThreadSanitizer defers a signal until the thread calls a libc
// function.
Test(lua_repl, ctrl_c_cancels_input_and_interrupts_evaluation) {
  terminal self = start_repl("");
  terminal_expect_reply(&self, "if true then\n", "\n>");
  terminal_expect_reply(&self, "os.exit(1)\003", "^C");
  for (int i = 0; i < 2; i++) {
    terminal_send_keys(&self, "x = 6 * 7 print(x) while true do io.flush() end\n");
    terminal_read_until(&self, "42\r\n");
    terminal_expect_reply(&self, "\003", "");
  }
  terminal_expect_reply(&self, "x + 1\n", "43\r\n");
  assert_contains(end_repl(&self), "interrupted!\nstack traceback:\n");
}
