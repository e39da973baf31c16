// Parses Lua source code into ASTs.
#ifndef SL_PARSER_H
#define SL_PARSER_H

#include "core/object.h"

// Parses `source`, and returns a closure whose only upvalue is the globals table, or an error
// completion that has not been raised. If `is_file`, skips a first line that starts with "#". If a
// safepoint poll completes abruptly, returns that completion. Never collects garbage.
sonde_value sl_parse_source(sonde_frame *frame, sonde_source *source, sl_string *chunk_name,
                            bool is_file);

// Like sl_parse_source, but returns the main function's prototype as a light userdata. The
// prototype is valid for inspection until the next collection. It cannot be executed, and is not
// reported to tools.
sonde_value sl_parse_outline(sonde_frame *frame, sonde_source *source, sl_string *chunk_name);

// Returns true if `source` has a syntax error that appending more text cannot remove, and otherwise
// false. If a safepoint poll completes abruptly, returns that completion. Tools are not notified of
// the parsed functions.
sonde_value sl_has_permanent_syntax_error(sonde_frame *frame, sonde_source *source);

#endif
