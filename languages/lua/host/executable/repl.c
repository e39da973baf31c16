#include "repl.h"
#include "interpreter.h"
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

typedef enum input_status { HAS_LINE, CANCELLED, END_OF_INPUT } input_status;

// Prompts with the value of the global `prompt_name`, or with `default_prompt` if that is nil.
// Pushes the line if the result is HAS_LINE.
static input_status read_line(lua_State *L, sonde__line_editor *editor, const char *prompt_name,
                              const char *default_prompt) {
  int top = lua_gettop(L);
  bool has_prompt = lua_getglobal(L, prompt_name) != LUA_TNIL;
  const char *prompt = has_prompt ? luaL_tolstring(L, -1, nullptr) : default_prompt;
  bool is_cancelled;
  char *line = sonde__line_editor_read(editor, prompt, &is_cancelled);
  lua_settop(L, top);
  if (!line) return is_cancelled ? CANCELLED : END_OF_INPUT;
  lua_pushstring(L, line);
  free(line);
  return HAS_LINE;
}

// Replaces the string on top of the stack with its function or its syntax error.
static int load_string(lua_State *L) {
  size_t length;
  const char *text = lua_tolstring(L, -1, &length);
  int status = luaL_loadbuffer(L, text, length, "=stdin");
  lua_remove(L, -2);
  return status;
}

// Returns true if the syntax error on top of the stack is at the end of the text.
static bool is_incomplete(lua_State *L) {
  static const char suffix[] = "<eof>";
  size_t length;
  const char *message = lua_tolstring(L, -1, &length);
  return length >= strlen(suffix) && strcmp(message + length - strlen(suffix), suffix) == 0;
}

// Loads the input at index 1 as a statement, in which a leading "=" means "return".
static int load_statement(lua_State *L) {
  const char *input = lua_tostring(L, 1);
  lua_pushfstring(L, *input == '=' ? "return %s" : "%s", input + (*input == '='));
  return load_string(L);
}

// Loads the line at index 1 as an expression list, or else as a statement, which it extends with
// further lines until it is complete. Pushes the function and returns true, or else pushes an error
// message, or nil if the input was cancelled.
static bool load_input(lua_State *L, sonde__line_editor *editor) {
  // With the added semicolon, a call that ends in one is a statement, whose results are not
  // printed.
  lua_pushfstring(L, "return %s;", lua_tostring(L, 1));
  if (load_string(L) == LUA_OK) return true;
  for (;;) {
    lua_settop(L, 1);
    int status = load_statement(L);
    if (status != LUA_ERRSYNTAX || !is_incomplete(L)) return status == LUA_OK;
    input_status input = read_line(L, editor, "_PROMPT2", ">> ");
    if (input == CANCELLED) lua_pushnil(L);
    if (input != HAS_LINE) return false;
    lua_pushfstring(L, "%s\n%s", lua_tostring(L, 1), lua_tostring(L, -1));
    lua_replace(L, 1);
  }
}

// Passes the whole stack to the global `print`.
static void print_results(lua_State *L) {
  int result_count = lua_gettop(L);
  if (result_count == 0) return;
  luaL_checkstack(L, LUA_MINSTACK, "too many results to print");
  lua_getglobal(L, "print");
  lua_insert(L, 1);
  if (lua_pcall(L, result_count, 0, 0) == LUA_OK) return;
  lua_pushfstring(L, "error calling 'print' (%s)", lua_tostring(L, -1));
  sl_report_error(L, nullptr);
}

static void evaluate_input(lua_State *L, sonde__line_editor *editor) {
  bool is_loaded = load_input(L, editor);
  sonde__line_editor_add_history(editor, lua_tostring(L, 1));
  lua_replace(L, 1);
  lua_settop(L, 1);
  if (is_loaded && sl_call_interruptibly(L, 0, LUA_MULTRET)) {
    print_results(L);
  } else if (!lua_isnil(L, -1)) {
    sl_report_error(L, nullptr);
  }
}

void sl_run_repl(lua_State *L, sonde__line_editor **editor) {
  *editor = sonde__line_editor_new(&(sonde__line_editor_config){
      .history_name = ".sonde_lua_history",
      .complete = sl_complete_name,
      .data = L,
      .echoes_input = true,
      .accepts_tabs = true,
  });
  if (!*editor) luaL_error(L, "out of memory allocating the line editor");
  for (input_status status = HAS_LINE; status != END_OF_INPUT;) {
    lua_settop(L, 0);
    status = read_line(L, *editor, "_PROMPT", "> ");
    if (status == HAS_LINE) evaluate_input(L, *editor);
  }
}
