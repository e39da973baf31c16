// Lua 5.4 on Sonde. Include `sonde_lua` in the language list of an engine.
#ifndef SONDE_LUA_H
#define SONDE_LUA_H

#include <sonde/base.h>

SONDE_BEGIN_C

extern const sonde_language sonde_lua;

// Selects the engine in which lua_newstate and luaL_newstate create states, and therefore their
// tools. `get_engine` is called for each new state. It returns an engine whose languages include
// `sonde_lua`, or nullptr to make the creation fail. By default, all such states share an engine
// that has no tools and ignores SONDE_OPTIONS.
//
// Ownership: the engine must outlive its states.
// Threads:   any. `get_engine` runs on each thread that creates a state.
// Errors:    none.
void sonde_lua_set_engine_provider(sonde_engine *(*get_engine)(void));

// Names the program, such as sonde-lua, that a script starts to run Lua again. When
// sonde_program_run receives a launcher's arguments, `arg` then holds the equivalent command line
// of that program: `path` is at the lowest index, and of the launcher's arguments only `-e CODE`
// and `--` remain. By default, or if `path` is nullptr, `arg` holds all arguments.
//
// Ownership: borrows `path` until the next call.
// Threads:   any.
// Errors:    none.
void sonde_lua_set_interpreter_path(const char *path);

SONDE_END_C

#endif
