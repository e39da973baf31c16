// Runs the phases of one compilation.
#ifndef SONDE_WORKER_PHASES_H
#define SONDE_WORKER_PHASES_H

#include "compiler/worker/backend.h"
#include "compiler/worker/evaluator.h"
#include <stdio.h>

// Compiles `snapshot`. Sends the machine code to the host and returns true, or sends a bailout and
// returns false. If `ir_output` is not nullptr, the textual LLVM IR is written to it after each
// phase.
bool run_phases(llvm_backend *backend, bitcode_modules *modules, const received_snapshot *snapshot,
                memory_arena *arena, FILE *ir_output);

#endif
