// Publishes the unwind tables of compiled code, so that native backtraces pass through it. There
// are two consumers: libgcc's unwinder, which `backtrace` and C++ use, and a debugger, through
// GDB's JIT interface. Both registries are process-wide.
#ifndef SONDE_COMPILER_UNWIND_INFO_H
#define SONDE_COMPILER_UNWIND_INFO_H

#include "compiler/protocol.h"

typedef struct sonde__unwind_info sonde__unwind_info;

// Registers the code mapped at `base` under the symbol `name`. Returns nullptr, and registers
// nothing, on allocation failure. Call with no lock held.
sonde__unwind_info *sonde__unwind_info_register(char *base, const sonde__code_layout *layout,
                                                const char *name);

// Unregisters and frees `self`, which may be nullptr. Call before unmapping the code, with no lock
// held.
void sonde__unwind_info_unregister(sonde__unwind_info *self);

#endif
