// The entry point of sonde-lua: a host of the C API that has the command line of lua5.4.
#include "interpreter.h"
#include "options.h"
#include "repl.h"
#include <lauxlib.h>
#include <lualib.h>
#include <sonde/launcher.h>
#include <sonde/lua.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int EXIT_USAGE_ERROR = 2;
constexpr int EXIT_TERMINATED = 124;

typedef struct session {
  sl_options options;
  sonde__line_editor *editor; // nullptr until interactive mode starts
  int exit_status;
} session;

// Scripts read the second word of this line as the version.
static void print_version(void) {
  (void)puts(LUA_RELEASE "  (Sonde " SONDE_VERSION ")  Language by Lua.org, PUC-Rio");
  (void)fflush(stdout);
}

// The functions below that return bool return false after an error, and leave its message on the
// stack.

static bool run_lua_init(lua_State *L) {
  if (!sl_push_lua_init(L)) return false;
  if (!lua_isnil(L, -1)) return sl_call_interruptibly(L, 0, 0);
  lua_pop(L, 1);
  return true;
}

static bool run_statement(lua_State *L, const char *text) {
  return luaL_loadbuffer(L, text, strlen(text), "=(command line)") == LUA_OK &&
         sl_call_interruptibly(L, 0, 0);
}

// `specification` is MODULE or GLOBAL=MODULE. Lua 5.4.4 assigns the module "name-suffix" to the
// global of that name, and 5.4.8 assigns it to "name". Both are set, unless "name" is in use.
static bool require_module(lua_State *L, const char *specification) {
  const char *separator = strchr(specification, '=');
  const char *global_name = lua_pushlstring(L, specification, strcspn(specification, "="));
  const char *base_name = lua_pushlstring(L, specification, strcspn(specification, "-"));
  lua_getglobal(L, "require");
  lua_pushstring(L, separator ? separator + 1 : specification);
  if (!sl_call_interruptibly(L, 1, 1)) return false;
  int module_index = lua_gettop(L);
  if (!separator && strcmp(base_name, global_name) != 0 &&
      lua_getglobal(L, base_name) == LUA_TNIL) {
    lua_pushvalue(L, module_index);
    lua_setglobal(L, base_name);
  }
  lua_settop(L, module_index);
  lua_setglobal(L, global_name);
  lua_pop(L, 2);
  return true;
}

static bool run_options(lua_State *L, const sl_options *options) {
  bool succeeded = true;
  for (int index = 1; succeeded && index < options->arguments.script;) {
    sl_option option = sl_options_read_option(options, &index);
    if (option.letter == 'e') succeeded = run_statement(L, option.value);
    if (option.letter == 'l') succeeded = require_module(L, option.value);
    if (option.letter == 'W') lua_warning(L, "@on", false);
  }
  return succeeded;
}

static bool has_script(const sl_options *options) {
  return options->arguments.script < options->arguments.count;
}

static bool run_script(lua_State *L, const sl_options *options) {
  const sonde_arguments *arguments = &options->arguments;
  const char *path = options->script_is_stdin ? nullptr : arguments->values[arguments->script];
  return luaL_loadfile(L, path) == LUA_OK &&
         sl_call_interruptibly(L, sl_push_script_arguments(L), 0);
}

static void open_libraries(lua_State *L, const sl_options *options) {
  if (options->ignores_environment) {
    lua_pushboolean(L, true);
    lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV");
  }
  luaL_openlibs(L);
  sl_define_arg(L, &options->arguments);
  lua_gc(L, LUA_GCGEN, 0, 0);
}

static bool run_command_line(lua_State *L, session *self) {
  const sl_options *options = &self->options;
  if (options->shows_version) print_version();
  sl_prepare_interrupts(L);
  open_libraries(L, options);
  if (!options->ignores_environment && !run_lua_init(L)) return false;
  if (!run_options(L, options)) return false;
  if (has_script(options) && !run_script(L, options)) return false;

  if (!options->is_interactive) {
    if (has_script(options) || options->has_statement || options->shows_version) return true;
    if (!isatty(STDIN_FILENO)) {
      // As in lua5.4, an error in this input does not change the exit status.
      if (luaL_loadfile(L, nullptr) != LUA_OK || !sl_call_interruptibly(L, 0, 0))
        sl_report_error(L, options->program_name);
      return true;
    }
    print_version();
  }
  sl_run_repl(L, &self->editor);
  return true;
}

// The frame of this function is the final "[C]: in ?" of a traceback. Scripts rely on that stack
// level to detect whether they are the main program or were loaded by `require`.
static int run_session(lua_State *L) {
  session *self = lua_touserdata(L, 1);
  if (run_command_line(L, self)) return 0;
  sl_report_error(L, self->options.program_name);
  self->exit_status = EXIT_FAILURE;
  return 0;
}

// The message handler of run_session. It distinguishes an error from a termination, which has the
// same status but calls no handler.
static int record_failure(lua_State *L) {
  session *self = lua_touserdata(L, lua_upvalueindex(1));
  self->exit_status = EXIT_FAILURE;
  return 1;
}

// Returns false after printing an error, such as an invalid option in SONDE_OPTIONS.
static bool start_engine(const char *program_name) {
  sonde_error error = {};
  if (sonde_start_process_engine((const sonde_language *[]){&sonde_lua, nullptr}, &error) ==
      SONDE_OK)
    return true;
  (void)fprintf(stderr, "%s: %s\n", program_name, sonde_error_message(&error));
  sonde_error_clear(&error);
  return false;
}

int main(int argc, char **argv) {
  session self = {};
  if (!sl_options_parse(argc, argv, &self.options)) return EXIT_FAILURE;
  const char *program_name = self.options.program_name;
  if (!start_engine(program_name)) return EXIT_USAGE_ERROR;
  lua_State *L = luaL_newstate();
  if (!L) {
    (void)fprintf(stderr, "%s: cannot create state: not enough memory\n", program_name);
    return EXIT_FAILURE;
  }

  lua_pushlightuserdata(L, &self);
  lua_pushcclosure(L, record_failure, 1);
  lua_pushcfunction(L, run_session);
  lua_pushlightuserdata(L, &self);
  int status = lua_pcall(L, 1, 0, 1);
  sonde__line_editor_delete(self.editor);
  if (status != LUA_OK) {
    bool is_terminated = status == LUA_ERRRUN && self.exit_status == EXIT_SUCCESS;
    self.exit_status = is_terminated ? EXIT_TERMINATED : EXIT_FAILURE;
    (void)fflush(stdout);
    sl_report_error(L, program_name);
  }
  // Only the first termination is reported.
  if (!sl_run_finalizers(L) && self.exit_status != EXIT_TERMINATED) {
    self.exit_status = EXIT_TERMINATED;
    (void)fflush(stdout);
    sl_report_error(L, program_name);
  }
  lua_close(L);
  return self.exit_status;
}
