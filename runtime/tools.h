// The tools of an engine, from its config and from --tool. The engine's `lifecycle_mutex` guards
// them.
#ifndef SONDE_RUNTIME_TOOLS_H
#define SONDE_RUNTIME_TOOLS_H

#include "runtime/options.h"
#include <sonde/tool.h>

// A tool that is registered with the engine, whether or not it has been created.
typedef struct sonde__tool_slot {
  struct sonde__tool_slot *next;
  const sonde_tool *tool;
  sonde__option_group options;      // the initial option values of each instance
  void *library;                    // the dlopen handle of a --tool library, or nullptr
  struct sonde__instance *instance; // nullptr unless the tool is currently created
} sonde__tool_slot;

// The registered tools of an engine, and their instances. Initialize it with {}.
typedef struct sonde__tools {
  sonde__tool_slot *slots;
  struct sonde__instance *instances; // newest first, including disposed instances
  struct sonde__instance *creating;  // the innermost instance whose `create` is running
  bool is_closed;                    // no further instance can be created
} sonde__tools;

// The tool lifecycle functions, in call order.

// Registers `tool` and its options with `engine`. Takes ownership of `library`, even on failure.
sonde_status sonde__tools_add(sonde_engine *engine, const sonde_tool *tool, void *library,
                              sonde_error *error);
sonde_status sonde__tools_load(sonde_engine *engine, const char *path, sonde_error *error);

// Creates each tool that was loaded from a library or has an explicitly set option.
sonde_status sonde__tools_create(sonde_engine *engine, sonde_error *error);

// Finalizes every tool instance that is not yet finalized. Stores the first failure in
// `first_error`, unless `first_error` is nullptr or already holds an error. Prints every other
// failure to the engine's error stream.
void sonde__tools_finalize(sonde_engine *engine, sonde_error *first_error);
void sonde__tools_dispose(sonde_engine *engine);
void sonde__tools_destroy(sonde_engine *engine);

#endif
