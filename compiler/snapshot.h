// Serializes the worker's input for one compilation as protocol.h messages.
#ifndef SONDE_COMPILER_SNAPSHOT_H
#define SONDE_COMPILER_SNAPSHOT_H

#include "compiler/code_cache.h"
#include "compiler/inlining.h"
#include "compiler/worker_process.h"
#include <stdio.h>

// Called by compiled code on return from a deoptimized activation. `cause` is the node that
// deoptimized, or nullptr if the code was invalidated.
typedef void sonde__deoptimize_fn(const sonde__code_use *use, sonde_thread *thread,
                                  const sonde_node *cause);

// Writes the snapshot of `code->unit` to `out`, adds the required modules to `modules`, and records
// a dependency of `code` on each copied tree. Returns false on allocation failure. The caller holds
// the tree lock.
[[nodiscard]] bool sonde__take_snapshot(sonde__code *code, const sonde__inlining_plan *plan,
                                        sonde__deoptimize_fn *on_deoptimize, bool saves_profiles,
                                        sonde__module_set *modules, FILE *out);

#endif
