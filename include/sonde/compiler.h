// For embedders: hooks that handle compilation failures and receive the compiler's graphs. Set
// `compiler` in sonde_engine_config. docs/compiler.md describes the options.
#ifndef SONDE_COMPILER_H
#define SONDE_COMPILER_H

#include <sonde/graph.h>

SONDE_BEGIN_C

// The values of --compiler.on-bailout and --compiler.on-failure. Each action includes the preceding
// actions. The root remains interpreted unless a retry succeeds.
typedef enum sonde_problem_action {
  SONDE_PROBLEM_SILENT,
  SONDE_PROBLEM_PRINT,    // print one line to the engine's error stream
  SONDE_PROBLEM_DIAGNOSE, // recompile with all dumps enabled, into a new directory
  SONDE_PROBLEM_EXIT,     // exit the process with SONDE_PROBLEM_STATUS
} sonde_problem_action;

static constexpr int SONDE_PROBLEM_STATUS = 70;

typedef struct sonde_problem {
  bool is_failure; // true for an internal compiler error, false for a bailout
  const char *unit, *cause, *phase;
} sonde_problem;

// Ownership: the engine copies this struct, and borrows its pointers until sonde_engine_delete.
//            `problem` is borrowed until the callback returns.
// Threads:   as for the handlers in graph.h.
// Errors:    none.
typedef struct sonde_compiler_hooks {
  // Optional. Returns the action to perform for `problem`. `default_action` is the action that
  // --compiler.on-bailout or --compiler.on-failure selects.
  sonde_problem_action (*on_problem)(void *data, const sonde_problem *problem,
                                     sonde_problem_action default_action);
  void *data;

  const sonde_dump_handler *dump_handlers; // receive the compilations that match --dump.filter
  size_t dump_handler_count;
  const sonde_verify_handler *verify_handlers;
  size_t verify_handler_count;
} sonde_compiler_hooks;

// Terminates the worker process, and disables further compilation; installed code stays in use.
// Call it before `execve`, or the new program receives SIGCHLD and inherits a zombie process. Has
// no effect in a forked child that has not started a worker.
//
// Ownership: borrows `self`.
// Threads:   any.
// Errors:    none.
void sonde_engine_stop_compiler(sonde_engine *self);

SONDE_END_C

#endif
