// The operations that sonde-lua needs beyond the C API, in the form of API functions. They use the
// implementation of `sonde run`; see library/standalone.h.
#ifndef SL_EXECUTABLE_INTERPRETER_H
#define SL_EXECUTABLE_INTERPRETER_H

#include <lua.h>
#include <sonde/language.h>

// Sets the global `arg`.
void sl_define_arg(lua_State *L, const sonde_arguments *arguments);

// Pushes the elements of the global `arg` from index 1, and returns their count.
int sl_push_script_arguments(lua_State *L);

// Pushes the function of LUA_INIT, or nil if the variable is not set, and returns true. If the code
// cannot be loaded, pushes the message and returns false.
[[nodiscard]] bool sl_push_lua_init(lua_State *L);

// Call once before sl_call_interruptibly.
void sl_prepare_interrupts(lua_State *L);

// Like lua_pcall, with the message handler that adds a traceback. During the call, SIGINT raises an
// error. Returns false if the call fails.
[[nodiscard]] bool sl_call_interruptibly(lua_State *L, int argument_count, int result_count);

// Runs the finalizers, as lua_close would. If a tool or a limit terminates them, pushes the reason
// and returns false. Call it from outside any Lua call.
[[nodiscard]] bool sl_run_finalizers(lua_State *L);

// Pops an error message and prints it on stderr, after `program_name` unless that is nullptr.
void sl_report_error(lua_State *L, const char *program_name);

#endif
