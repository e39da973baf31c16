// The foreign function interface: calls to C functions described by a signature string.
#ifndef SL_FFI_H
#define SL_FFI_H

#include "core/collector.h"
#include <sonde/ffi.h>

extern const sonde_marshaller sl_marshaller;

// The loader of the module `sonde.ffi`.
sonde_native_fn sl_open_ffi;

// Frees the types and callbacks whose finalizers will never run, for example after os.exit.
void sl_ffi_destroy(const sl_collector *collector);

// Returns the C symbol name of `function` if ffi.bind or the embedder bound it by name, and
// otherwise nullptr.
const char *sl_get_bound_function_name(sonde_value function);

#endif
