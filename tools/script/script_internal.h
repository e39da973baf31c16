// Internal declarations of the script tool. Each script has a private context, and calls the tool
// through native functions. Script functions and native functions run one at a time, under the
// tool's lock.
#ifndef SONDE_SCRIPT_SCRIPT_INTERNAL_H
#define SONDE_SCRIPT_SCRIPT_INTERNAL_H

#include <pthread.h>
#include <sonde/ffi.h>
#include <sonde/recorder.h>

// The event that the running hook is handling.
typedef struct sonde__script_event {
  const sonde_event *event;
  struct sonde__script_hook *hook;
  sonde_source *source; // the loaded source, for a "load" event
  bool has_value;
  sonde_value value; // the guest's result or operand; may be a completion
  uint32_t operand;  // the 1-based operand index, or 0

  bool is_forced;
  sonde_value forced_value; // a guest value; valid if `is_forced`
} sonde__script_event;

typedef struct sonde__script_tool {
  sonde_recorder service; // first member, so a service pointer casts to the tool
  sonde_texts files;
  sonde_engine *engine;
  sonde_instrumenter *instrumenter;
  struct sonde__script_tool *next; // the link in the process-wide list

  pthread_mutex_t lock;               // recursive; guards the fields below
  sonde_context **contexts;           // one per file, null-terminated
  sonde__script_event *current_event; // nullptr outside a hook
  struct sonde__script_hook *hooks;
  bool is_stopped; // if true, new hooks are not attached until `start`
} sonde__script_tool;

// Callers of the sonde__hooks_* functions hold the tool's lock.

// sonde__hooks_start attaches the bindings of all hooks, and sonde__hooks_stop disposes them.
sonde_status sonde__hooks_start(sonde__script_tool *tool, sonde_error *error);
void sonde__hooks_stop(sonde__script_tool *tool);

// sonde__hooks_close reports the hooks that never ran, and runs the "close" hooks.
// sonde__hooks_read runs the "read" hooks, and writes their results to `out`. Both run every hook
// and return the first error.
sonde_status sonde__hooks_close(sonde__script_tool *tool, sonde_error *error);
sonde_status sonde__hooks_read(sonde__script_tool *tool, FILE *out, sonde_error *error);

// Detaches and releases all hooks. Their functions are owned by the scripts' contexts.
void sonde__hooks_clear(sonde__script_tool *tool);

// `function` receives the sonde__script_tool as its data. A list is terminated by {}.
typedef struct sonde__script_native {
  const char *name;
  sonde_host_fn *function;
} sonde__script_native;

extern const sonde__script_native sonde__hook_natives[], sonde__event_natives[];

// Returns nullptr if the frame's language has no marshaller. A script's language always has one.
static inline const sonde_marshaller *sonde__script_get_marshaller(const sonde_frame *frame) {
  return sonde_context_language(sonde_frame_context(frame))->marshaller;
}

// Returns the 1-based argument `argument_number`, or null if it is missing.
static inline sonde_value sonde__script_get_argument(const sonde_frame *frame,
                                                     uint32_t argument_number) {
  return argument_number <= frame->argument_count ? sonde_load(&frame->slots[argument_number - 1])
                                                  : sonde_null();
}

// Raises an error in the script about argument `argument_number`, or a general error if it is 0.
[[gnu::format(printf, 3, 4)]] sonde_value
sonde__script_raise_error(sonde_frame *frame, uint32_t argument_number, const char *format, ...);

// Returns the type name of argument `argument_number`, for error messages.
static inline const char *sonde__script_get_argument_type(const sonde_frame *frame,
                                                          uint32_t argument_number) {
  return sonde__script_get_marshaller(frame)->type_name(
      sonde__script_get_argument(frame, argument_number));
}

// Reads string argument `argument_number` into `*out`. Returns null, or an error completion.
static inline sonde_value sonde__script_read_string(sonde_frame *frame, uint32_t argument_number,
                                                    const char **out) {
  bool is_string = sonde__script_get_marshaller(frame)->read_string(
      sonde__script_get_argument(frame, argument_number), out);
  return is_string
             ? sonde_null()
             : sonde__script_raise_error(frame, argument_number, "string expected, got %s",
                                         sonde__script_get_argument_type(frame, argument_number));
}

#endif
