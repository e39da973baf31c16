// A debugger session that executes a script and logs its suspensions.
//
// A script lists the commands for each suspension, with `;` between commands and `|` between
// suspensions. If the script ends with `*`, its last commands are repeated.
//
//   into N, over N, out N     steps; N is optional, and the prefix `x` steps by expression
//   frame N                   selects the frame for subsequent commands
//   restart, return EXPR, kill, remove ID, break LINE, close
//   print EXPR, set NAME EXPR (for a local), list SCOPE, open EXPR, stack, coroutines, hits,
//   text, returned
//
// The log identifies each suspension by its line's label, a letter in a trailing comment, or else
// by the line number. Command output follows in parentheses.
#ifndef SONDE_TESTS_DEBUG_SCRIPT_H
#define SONDE_TESTS_DEBUG_SCRIPT_H

#include "tests/support/support.h"
#include <sonde/debug.h>
#include <sonde/lua.h>
#include <sonde/tiny.h>

#define FOR_EACH_TIER(option)                                                                \
  for (const char *const *option##_at = SONDE_STRINGS("--compiler=off", "--compiler=eager"), \
                         *(option);                                                          \
       ((option) = *option##_at); option##_at++)

typedef struct scripted_session {
  host host;
  sonde_debugger *debugger;
  sonde_source *source;
  const char *script; // the commands not yet executed
  const char *log;
  const char *bound_lines; // the label of each line that a breakpoint was bound to
  int release_count;
} scripted_session;

// Creates an engine and a debugger session for `program`, which is source text or the name of a
// file in cases/. `tier` is the --compiler option, and `option` is an additional engine option or
// nullptr.
void session_open(scripted_session *self, const sonde_language *language, const char *tier,
                  const char *program, const char *option);
void session_close(scripted_session *self);

// Opens a second session on the engine and source of `first`. Close the second session with
// sonde_debugger_delete.
void session_open_shared(scripted_session *self, const scripted_session *first);

// Adds a breakpoint and returns its ID. `line_label` is a label letter or a line number; if
// non-null, it overrides `info.source` and `info.line`.
uint32_t session_add_breakpoint(scripted_session *self, const char *line_label,
                                sonde_breakpoint_info info);
uint32_t session_add_line_breakpoint(scripted_session *self, const char *line_label);

// Runs the program with `script`, and returns the log of that run.
const char *session_run_script(scripted_session *self, const char *script);

// For each tier, runs `program` four times so that the eager tier compiles it, sets a breakpoint at
// `line_label`, runs `script`, and asserts that the log equals `expected`.
void expect_log(const sonde_language *language, const char *program, const char *line_label,
                const char *script, const char *expected);
#define EXPECT_LUA_LOG(...) expect_log(&sonde_lua, __VA_ARGS__)
#define EXPECT_TINY_LOG(...) expect_log(&sonde_tiny, __VA_ARGS__)

#endif
