// The private fields of an engine.
#ifndef SONDE_RUNTIME_ENGINE_H
#define SONDE_RUNTIME_ENGINE_H

#include "instrument/instrumentation_handler.h"
#include "runtime/jit.h"
#include "runtime/safepoint.h"
#include "runtime/tools.h"
#include <stdatomic.h>

// The values of the engine's own options.
typedef struct sonde__settings {
  sonde_texts libraries;
  bool is_strict, is_tracing, is_verifying;
  uint32_t tool_steps;
  uint32_t safepoint_timeout;
} sonde__settings;

struct sonde_engine {
  sonde__shared_state shared_state;
  sonde__handler *handler;
  const sonde__jit_provider *jit;
  void *jit_state;                  // `jit->state_size` bytes
  sonde_instrumenter *instrumenter; // the embedder's instrumenter
  FILE *in, *out, *err;
  const sonde_language **languages; // terminated by nullptr

  sonde__settings settings;
  sonde__option_group options, jit_options; // the tools' option groups follow `jit_options`
  bool allows_native_libraries;
  sonde__safepoints safepoints;
  atomic_bool has_host_frames; // sonde_host_frame_new has been called

  // A recursive mutex that is held during tool lifecycle callbacks and context listener callbacks.
  // It precedes all other locks in the lock order, and guards `tools` and `contexts`.
  pthread_mutex_t lifecycle_mutex;
  sonde__tools tools;
  sonde_context *contexts; // writes also require `shared_state.thread_lock`

  sonde_engine *prev, *next; // links in the process-wide list; see fork.h
};

// Returns the language with the given `id`, or nullptr.
const sonde_language *sonde__engine_find_language(const sonde_engine *self, const char *id);

// Sets `error` for the language or tool `id`, whose `abi` differs from this build's value of the
// macro named `macro`. Returns SONDE_BAD_ARGUMENT.
sonde_status sonde__set_abi_error(const char *id, uint64_t abi, const char *macro,
                                  sonde_error *error);

#endif
