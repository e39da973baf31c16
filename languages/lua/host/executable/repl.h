// Interactive mode: the read-eval-print loop.
#ifndef SL_EXECUTABLE_REPL_H
#define SL_EXECUTABLE_REPL_H

#include "line_editor.h"
#include <lua.h>

// Evaluates standard input until it ends. Clears the stack of `L`. Stores the line editor in
// `*editor`, which the caller deletes, because an error or a termination may unwind this call.
void sl_run_repl(lua_State *L, sonde__line_editor **editor);

// A sonde__complete_fn for globals, fields, methods and keywords. `state` is the lua_State. Runs no
// Lua code and raises no error.
size_t sl_complete_name(void *state, const char *input, sonde__completions *out);

#endif
