// Runs one compilation: sends the request to the worker, dumps and verifies the graphs, and applies
// the failure policy. Used by one thread at a time, without the tree lock.
#ifndef SONDE_COMPILER_COMPILATION_H
#define SONDE_COMPILER_COMPILATION_H

#include "compiler/code_cache.h"
#include "compiler/dump/dumper.h"
#include "compiler/worker_process.h"

// Identifies the file that a stream writes to. Both fields are 0 if the stream has no open
// descriptor.
typedef struct sonde__file_identity {
  dev_t device;
  ino_t inode;
} sonde__file_identity;

typedef struct sonde__compiler {
  const sonde__tier_settings *settings;
  sonde__worker_process process;
  sonde__file_identity initial_stream; // the identity of `settings->messages` at engine creation
  sonde__dumper dumper;
  uint32_t idle_exit_count;                       // consecutive workers that exited while idle
  uint32_t report_counts[SONDE_PROBLEM_EXIT + 1]; // indexed by sonde_problem_action
  bool has_perf_map_failed;
} sonde__compiler;

// The inputs of one compilation, captured under the tree lock. Owns `root_name`, `snapshot` and
// `trees`.
typedef struct sonde__job {
  sonde__code *code;
  sonde__module_set modules;
  char *root_name;
  char *snapshot, *trees;
  size_t snapshot_size, trees_size;
  uint32_t node_count, inlined_count, queue_length;
  const char *bailout_reason; // set if the host bails out without running the worker
} sonde__job;

typedef enum sonde__compilation_result {
  SONDE__RESULT_MAPPED,         // the code is ready to install
  SONDE__RESULT_NOT_COMPILABLE, // the unit stays interpreted
  SONDE__RESULT_CANCELLED,      // the failure was not caused by the unit, which may be queued again
  SONDE__RESULT_NO_WORKER,      // no unit can be compiled
} sonde__compilation_result;

// One log line without a newline: "failed f (a.lua:1): the cause, in phase 3 (combine); 9 ms, ...".
typedef struct sonde__compile_report {
  char text[1400];
} sonde__compile_report;

// Validates and borrows `settings`.
sonde_status sonde__compiler_init(sonde__compiler *self, const sonde__tier_settings *settings,
                                  sonde_error *error);
void sonde__compiler_destroy(sonde__compiler *self);

// Returns whether a job for `root_name` must include encoded `trees`. Callable from any thread.
bool sonde__compiler_needs_trees(const sonde__compiler *self, const char *root_name);

// Returns false in a build without LLVM or with --compiler=off; trees can still be dumped in both
// cases. Callable from any thread.
bool sonde__compiler_has_worker(const sonde__compiler *self);

// Reports the error and returns false if the worker cannot be started.
bool sonde__compiler_start_worker(sonde__compiler *self);

// Compiles `job`. If the result is SONDE__RESULT_MAPPED, `report` receives the log line.
sonde__compilation_result sonde__compile_job(sonde__compiler *self, const sonde__job *job,
                                             sonde__compile_report *report);

void sonde__job_clear(sonde__job *self);

#endif
