// Encodes the worker's IR and machine code graphs; see dump/graph_encoder.h.
#ifndef SONDE_WORKER_GRAPHS_H
#define SONDE_WORKER_GRAPHS_H

#include "compiler/worker/backend.h"
#include "compiler/worker/bitcode_modules.h"
#include <stdio.h>

// Encodes the IR of `function`. Successor edges link the side-effecting instructions in order, and
// other instructions are reachable only as inputs. Addresses get symbolic names, so the graph is
// deterministic.
void encode_function_graph(FILE *out, const bitcode_modules *modules, LLVMValueRef function,
                           const char *title, bool is_clean);

// Encodes the disassembly of the last function that `backend` linked.
void encode_machine_code(FILE *out, const llvm_backend *backend);

#endif
