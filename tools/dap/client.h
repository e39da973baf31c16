// A connection to one DAP client.
//
// The *reader* thread reads requests, and handles those that need no stopped thread. It queues
// every other request on the stopped thread that the request refers to, and that thread responds.
// The reader therefore never waits for guest code, and can always pause or cancel it.
#ifndef SONDE_DAP_CLIENT_H
#define SONDE_DAP_CLIENT_H

#include <jansson.h>
#include <pthread.h>
#include <sonde/array.h>
#include <sonde/debug.h>
#include <sonde/helper_thread.h>
#include <stdatomic.h>

typedef struct sonde__client sonde__client;

// Optional callbacks supplied by the connection's owner.
typedef struct sonde__client_hooks {
  // Prepares the program that a `launch` request specifies. If this callback is nullptr, the client
  // can only attach.
  sonde_status (*launch)(void *data, const json_t *arguments, sonde_error *error);
  void (*on_ready)(void *data); // called after `configurationDone` and `launch` or `attach`
  void (*flush)(void *data);    // sends the program's buffered output; called on any thread
  void *data;
} sonde__client_hooks;

// A range of protocol IDs: `frameId` values for a stack, or one `variablesReference`.
typedef struct sonde__dap_handle {
  int32_t first_id;
  size_t count;
  // For a stack handle, the stack's frames. For a container handle, the frame in which
  // `setVariable` evaluates new values.
  const sonde_suspension_frame *frames;
  bool is_container;
  sonde_variable_container container;
  size_t start_index; // index of the first variable to list; nonzero for a "(more)" entry
} sonde__dap_handle;

typedef struct sonde__stopped_thread {
  sonde_suspension *suspension;
  const sonde_suspension_stack *coroutines;
  size_t coroutine_count;
  sonde_cancel cancel; // cancels the request that is being handled

  // The client lock guards the remaining fields of this struct.
  json_t *request_queue;
  json_int_t current_request_seq; // the `seq` of the request that is being handled, or 0
  bool is_resumed;
  SONDE_ARRAY(sonde__dap_handle) handles;
  struct sonde__stopped_thread *prev, *next;
} sonde__stopped_thread;

struct sonde__client {
  sonde_engine *engine;
  sonde_instrumenter *instrumenter;
  sonde__client_hooks hooks;
  atomic_int reference_count;
  sonde_descriptor_table *descriptors; // contains `input_fd` and `output_fd`
  pid_t process_id; // the ID of the connection's process; used to detect a forked child

  // `line_base`, `column_base` and `debugger` are set while handling the `initialize` request.
  int line_base, column_base;
  sonde_debugger *debugger;

  // Only the reader thread writes the fields from `input_fd` to `keeps_debuggee_running`.
  int input_fd;
  json_t *breakpoints; // maps each breakpoint set's key to an array of {"id", "request"}
  sonde_binding *sources_listener;
  bool has_program, is_configured, stops_on_entry, is_disconnecting;
  bool keeps_debuggee_running; // `disconnect` had `terminateDebuggee` set to false

  // Guards `output_fd` and `sequence`. No other client mutex is acquired while `write_lock` is
  // held.
  pthread_mutex_t write_lock;
  int output_fd; // -1 after a write failure or sonde__client_close
  json_int_t sequence;

  // Held while a request sets breakpoints and sends its response, so that no `breakpoint` event
  // precedes the response that contains the breakpoint's ID.
  pthread_mutex_t breakpoint_lock; // recursive
  bool is_setting_breakpoints;

  pthread_mutex_t lock; // the client lock; guards the remaining fields of this struct
  pthread_cond_t changed;
  sonde__stopped_thread *stopped_threads;
  int32_t last_handle;
  const char *next_reason; // overrides "step" or "pause" in the next `stopped` event
  bool reports_stops;      // true from `launch` or `attach` until disconnect, unless `noDebug`
  bool is_terminating;
  SONDE_ARRAY(sonde_source *) sources; // sources without a path, indexed by `sourceReference` - 1
  json_t *mappings;                    // the `pathMappings` argument: [{"localRoot", "remoteRoot"}]
  json_t *aliases; // maps a file's canonical path to the path that the client used
};

// A request that is being handled. A handler returns the response body or nullptr, and sets `error`
// to reject the request.
typedef struct sonde__dap_request {
  sonde__client *client;
  const json_t *message, *arguments;
  sonde__stopped_thread *stopped; // nullptr unless the request runs on a stopped thread
  sonde__dap_handle handle;       // the request's frame or container, or all zero
  sonde_error error;
  bool has_response; // the response has already been sent
} sonde__dap_request;

typedef json_t *sonde__request_handler(sonde__dap_request *request);

// client.c

// Creates a client connection that reads from `input_fd` and writes to `output_fd`. Borrows
// `descriptors` and both file descriptors until sonde__client_close. Returns nullptr on allocation
// failure.
sonde__client *sonde__client_new(sonde_engine *engine, sonde_instrumenter *instrumenter,
                                 sonde_descriptor_table *descriptors, int input_fd, int output_fd,
                                 sonde__client_hooks hooks);

// Handles requests until the client disconnects, or is idle for `timeout_ms` before `initialize`
// (-1 disables the timeout). Then deletes the debugger and resumes all stopped threads. Returns a
// protocol error message, or nullptr.
const char *sonde__client_serve(sonde__client *self, int timeout_ms);

// Disables further output, and releases the owner's reference.
void sonde__client_close(sonde__client *self);
void sonde__client_release(void *self);

// sonde__send_event sends the event `name`, and sonde__send_response sends the response to the
// request `self`. Both functions take ownership of `body`, which may be nullptr.
void sonde__send_event(sonde__client *self, const char *name, json_t *body);
void sonde__send_response(sonde__dap_request *self, json_t *body);

void sonde__send_output(sonde__client *self, const char *category, const char *text, size_t length);

// Runs the handler for `message` and sends the response. `stopped` and `handle` initialize the
// fields of sonde__dap_request.
void sonde__dispatch_request(sonde__client *self, const json_t *message,
                             sonde__stopped_thread *stopped, sonde__dap_handle handle);

// Sets `self->error` to SONDE_BAD_ARGUMENT with the formatted message, which makes the response an
// error response. Returns nullptr.
[[gnu::format(printf, 2, 3)]] json_t *sonde__reject_request(sonde__dap_request *self,
                                                            const char *format, ...);

// sonde__bytes_to_json and sonde__string_to_json create a JSON string from their input, replacing
// invalid UTF-8 sequences.
json_t *sonde__bytes_to_json(const char *bytes, size_t length);
json_t *sonde__string_to_json(const char *text);

// The sonde__json_get_* functions return the member `key` of `object`. If the member is missing or
// has another type, the string, boolean and integer variants return nullptr, false and `fallback`
// respectively.
const char *sonde__json_get_string(const json_t *object, const char *key);
bool sonde__json_get_boolean(const json_t *object, const char *key);
json_int_t sonde__json_get_integer(const json_t *object, const char *key, json_int_t fallback);

// stopped_threads.c

void sonde__dap_on_suspend(void *client, sonde_suspension *suspension);

// Queues a copy of `message` on the stopped thread that the message refers to. Returns false if no
// stopped thread matches or allocation fails.
bool sonde__enqueue_request(sonde__client *self, json_t *message);

// Resumes every stopped thread. The caller holds the client lock.
void sonde__resume_all_threads(sonde__client *self);

// Assigns `handle.count` consecutive protocol IDs to `handle`, and returns the first ID. Returns 0
// on allocation failure.
int32_t sonde__register_handle(sonde__dap_request *request, sonde__dap_handle handle);

sonde__request_handler sonde__handle_threads_request, sonde__handle_stack_trace_request,
    sonde__handle_exception_info_request, sonde__handle_cancel_request;

// control.c

// Terminates all guest code that is running in `engine`.
void sonde__terminate_program(sonde_engine *engine);

sonde__request_handler sonde__handle_initialize_request, sonde__handle_launch_request,
    sonde__handle_attach_request, sonde__handle_configuration_done_request,
    sonde__handle_disconnect_request, sonde__handle_terminate_request, sonde__handle_pause_request,
    sonde__handle_continue_request, sonde__handle_next_request, sonde__handle_step_in_request,
    sonde__handle_step_out_request, sonde__handle_restart_frame_request,
    sonde__handle_force_return_request;

// variables.c

// Returns the result of sonde_suspension_format_value as a JSON string.
json_t *sonde__value_to_json(sonde_suspension *suspension, sonde_value value, size_t width);

sonde__request_handler sonde__handle_scopes_request, sonde__handle_variables_request,
    sonde__handle_set_variable_request, sonde__handle_evaluate_request,
    sonde__handle_completions_request;

// breakpoints.c

void sonde__dap_on_breakpoint_bound(void *client, const sonde_breakpoint_state *state);

sonde__request_handler sonde__handle_set_breakpoints_request,
    sonde__handle_set_function_breakpoints_request, sonde__handle_set_exception_breakpoints_request,
    sonde__handle_breakpoint_locations_request;

// sources.c

// The source that a request refers to. Exactly one field is set.
typedef struct sonde__source_spec {
  sonde_source *source; // for a `sourceReference`; borrowed from the client
  char *path;           // a path on the server's machine; the caller frees it
} sonde__source_spec;

// Parses the source that `request` specifies into `*out`. If the request specifies no valid source,
// rejects the request and returns false.
bool sonde__parse_source_spec(sonde__dap_request *request, sonde__source_spec *out);

// Returns the loaded source that matches `spec`, or else reads a source from the file `spec.path`.
// The caller releases the result. Returns nullptr if no loaded source matches and the file cannot
// be read.
sonde_source *sonde__load_source_spec(sonde__client *self, sonde__source_spec spec);

// Sets "line" and "column" of `object` to the start of `section`, relative to the client's
// `line_base` and `column_base`. Also sets "source" if `includes_source` is true.
void sonde__json_set_location(sonde__client *self, json_t *object, sonde_section section,
                              bool includes_source);

// Converts `unit_count`, an offset in UTF-16 code units as in DAP columns, to a byte offset in the
// UTF-8 string `bytes`. The result is at most `length`.
size_t sonde__utf16_offset_to_bytes(const char *bytes, size_t length, json_int_t unit_count);

void sonde__dap_on_source_load(void *client, const sonde_event *event, sonde_source *source);

sonde__request_handler sonde__handle_source_request, sonde__handle_loaded_sources_request;

#endif
