// For tool writers: the tool descriptor. instrument.h and activity.h declare the listeners, and
// docs/writing-a-tool.md contains a complete example.
//
// A tool has no global state: each engine allocates separate data for it. An engine creates a tool
// once: at engine creation, in config order, if one of the tool's options is set; or later, on the
// first lookup of one of its services. On deletion, the engine finalizes all tools before it
// disposes any.
#ifndef SONDE_TOOL_H
#define SONDE_TOOL_H

#include <sonde/activity.h>
#include <sonde/engine.h>
#include <sonde/option.h>
#include <sonde/safepoint.h>
#include <sonde/stack.h>

SONDE_BEGIN_C

struct sonde_tool {
  // The offsets of `id` and `abi` are the same in every version of Sonde.
  const char *id; // the tool id, such as "coverage"
  uint64_t abi;   // must be SONDE_TOOL_ABI

  const sonde_option *options; // bound to fields of the tool's data; terminated by {}

  // The size of the tool's data, which is zero-initialized before the option values are stored. The
  // data is freed with the engine, after the tool's last binding has been released.
  size_t data_size;

  // Initializes the tool and attaches its bindings. `create` should detect errors early, such as an
  // unwritable report path; if it fails, the tool's bindings are disposed. `engine` and
  // `instrumenter` remain valid until the engine is deleted.
  sonde_status (*create)(void *data, sonde_engine *engine, sonde_instrumenter *instrumenter,
                         sonde_error *error);

  // Optional. Writes the tool's report, before the engine disposes any tool. Guest code may be
  // running or blocked on another thread, for example if the process is terminating through `exit`
  // or a signal.
  sonde_status (*finalize)(void *data, sonde_error *error);

  // Optional. Frees the resources that `data` references; also called if `create` failed. Remaining
  // bindings are disposed afterwards, so if guest code may be running, free their resources in
  // `on_release`.
  void (*dispose)(void *data);

  const char *const *services; // the names that `create` registers; terminated by nullptr
};

#define SONDE_TOOL_ABI                                                                         \
  (SONDE_LANGUAGE_ABI + sizeof(sonde_tool) + sizeof(sonde_option) + sizeof(sonde_filter) +     \
   sizeof(sonde_site) + sizeof(sonde_event) + sizeof(sonde_listener) + sizeof(sonde_factory) + \
   sizeof(sonde_counter) + sizeof(sonde_call_listener) + sizeof(sonde_action_info))

// sonde_tool_start creates the tool `id` unless it is already created. sonde_tool_stop finalizes
// and disposes it if it is created. A restart creates a new instance with the same option values.
//
// Ownership: borrows its arguments.
// Threads:   any, but not from that tool's `create`, `finalize` or `dispose`.
// Errors:    SONDE_BAD_ARGUMENT for an unknown `id`, SONDE_BAD_STATE while the engine is being
//            deleted, SONDE_NO_MEMORY, any error from `create` or `finalize`.
sonde_status sonde_tool_start(sonde_engine *engine, const char *id, sonde_error *error);
sonde_status sonde_tool_stop(sonde_engine *engine, const char *id, sonde_error *error);

// Registers a *service*: a named pointer, usually to a struct of functions, that a tool provides to
// embedders and other tools. `name` must be in the `services` of the tool being created.
//
// Ownership: borrows `name` and `service` until the tool is disposed.
// Threads:   inside `create`.
// Errors:    SONDE_BAD_STATE outside `create`, SONDE_BAD_ARGUMENT if `name` is not declared,
//            SONDE_NO_MEMORY.
sonde_status sonde_service_register(sonde_engine *engine, const char *name, void *service,
                                    sonde_error *error);

// Stores in `*out` the first service registered as `name` by the tool whose id is `tool` or, if
// `tool` is nullptr, by the first tool that declares `name`. Creates that tool if necessary, but
// only if it declares `name`.
//
// Ownership: the tool owns the service, which is valid until sonde_tool_stop or
//            sonde_engine_delete.
// Threads:   any.
// Errors:    SONDE_BAD_ARGUMENT if the service does not exist, SONDE_BAD_STATE if the tool is
//            currently being created, any error of sonde_tool_start.
sonde_status sonde_service_find(sonde_engine *engine, const char *tool, const char *name,
                                void **out, sonde_error *error);

// Exports the tool of a shared library for --tool=LIBRARY: `SONDE_EXPORT_TOOL(my_tool);`. The
// library does not link to Sonde; the loading executable provides those symbols.
#define SONDE_EXPORT_TOOL(tool)                                                              \
  __attribute__((visibility("default"))) extern const sonde_tool *const sonde_exported_tool; \
  const sonde_tool *const sonde_exported_tool = &(tool)

SONDE_END_C

#endif
