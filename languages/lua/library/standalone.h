// The conventions of the standalone interpreter (section 7 of the Lua manual) that `sonde run` and
// sonde-lua share.
#ifndef SL_STANDALONE_H
#define SL_STANDALONE_H

#include "library/library.h"
#include <sonde/language.h>

// The message handler for uncaught errors. Returns the error message with a traceback appended, or
// only the string that the error object's __tostring metamethod returns.
sonde_native_fn sl_handle_uncaught_error;

// Sets the global `arg`. Index 0 holds the script's name, or the interpreter's if there is no
// script.
sonde_value sl_set_arg_table(sonde_frame *frame, const sonde_arguments *arguments);

// Like sl_set_arg_table, for the `arguments` of a launcher whose options are not lua5.4's. Unless
// `interpreter_path` is nullptr, `arg` holds the equivalent command line of that interpreter.
sonde_value sl_set_arg_table_of_launcher(sonde_frame *frame, const sonde_arguments *arguments,
                                         const char *interpreter_path);

// Returns the elements of the global `arg` from index 1, as results. Raises an error if `arg` is
// not a table.
sonde_value sl_get_script_arguments(sonde_frame *frame);

// Loads the value of LUA_INIT_5_4, or else of LUA_INIT: Lua code, or "@" followed by a file path.
// Returns the function, nil if neither variable is set, or a load error.
sonde_value sl_load_lua_init(sonde_frame *frame);

#endif
