// The interface through which an engine uses a JIT compiler. The runtime references no symbol of
// compiler/: compiler/jit.c implements this interface and passes it to the functions below.
#ifndef SONDE_RUNTIME_JIT_H
#define SONDE_RUNTIME_JIT_H

#include <sonde/engine.h>
#include <sonde/option.h>

typedef struct sonde__jit_provider {
  // The JIT's state starts as `state_size` zeroed bytes, in which the engine stores the parsed
  // values of `options`.
  const sonde_option *options;
  size_t state_size;

  // Installs the compiler's hooks in `engine->shared_state.code`. Called after the options are
  // parsed, and before any root or tool is created.
  sonde_status (*start)(void *state, sonde_engine *engine, const sonde_engine_config *config,
                        sonde_error *error);

  // Called after all contexts are deleted, even if `start` failed or was never called.
  void (*destroy)(void *state);
} sonde__jit_provider;

// Implement sonde_engine_new and sonde_engine_print_options for an engine that uses `jit`, which
// must outlive the engine.
sonde_status sonde__engine_new(const sonde_engine_config *config, const sonde__jit_provider *jit,
                               sonde_engine **out, sonde_error *error);
void sonde__engine_print_options(const sonde_engine_config *config, const sonde__jit_provider *jit,
                                 FILE *out);

#endif
