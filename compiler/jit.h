// The settings and lifecycle of the compiled tier. jit.c connects them to the engine.
#ifndef SONDE_COMPILER_JIT_H
#define SONDE_COMPILER_JIT_H

#include "ast/shared_state.h"
#include <sonde/compiler.h>
#include <sonde/language.h>
#include <sonde/option.h>

// The enumerators of each enum are in the order of the corresponding option's choices.
typedef enum sonde__tier_mode {
  SONDE__TIER_ON,
  SONDE__TIER_OFF,
  SONDE__TIER_EAGER,
} sonde__tier_mode;

enum { SONDE__VERIFY_OFF, SONDE__VERIFY_REPORT, SONDE__VERIFY_FAIL };
enum { SONDE__CFG_IR, SONDE__CFG_CODE, SONDE__CFG_BOTH };

typedef struct sonde__tier_settings {
  // The values of sonde__tier_options.
  int mode; // a sonde__tier_mode
  bool log, writes_perf_map;
  uint32_t inlining_budget;
  uint32_t threshold; // 0 selects the default for `mode`
  const char *worker;
  sonde_size memory_limit;
  sonde_duration time_limit;
  int on_bailout, on_failure; // each a sonde_problem_action
  uint32_t max_reports;
  const char *crash_at;
  int verify;
  const char *diagnostics_directory;
  const char *dump, *formats, *graphs, *filter, *viewer;
  int cfg;

  sonde_compiler_hooks hooks;
  FILE *out, *messages; // the engine's output and error streams
} sonde__tier_settings;

extern const sonde_option sonde__tier_options[];

typedef struct sonde__tier sonde__tier;

// Creates the tier, and installs the hooks in `shared_state->code`. Call before any root is
// created. Borrows `settings`. Starts no process or thread until code becomes hot. The caller must
// delete `*out` even on failure.
sonde_status sonde__tier_new(sonde__shared_state *shared_state,
                             const sonde__tier_settings *settings, sonde__tier **out,
                             sonde_error *error);

// Implements sonde_engine_stop_compiler.
void sonde__tier_stop(sonde__tier *self);

// Stops the compiler thread and the worker, and frees `self`, which may be nullptr. Call after all
// roots are unloaded and all threads are unregistered.
void sonde__tier_delete(sonde__tier *self);

// The bitcode of the framework's node files.
extern const sonde_module sonde__core_module;

#endif
