// Connection lifecycle, request dispatch and message output.
#include "client.h"
#include "message_reader.h"
#include "report_format.h"
#include "sockets.h"
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// JSON helpers

json_t *sonde__bytes_to_json(const char *bytes, size_t length) {
  json_t *string = json_stringn(bytes, length); // fails on invalid UTF-8
  char *sanitized = nullptr;
  size_t size;
  FILE *out = string ? nullptr : open_memstream(&sanitized, &size);
  if (!out) return string;
  sonde_write_valid_utf8(bytes, length, out);
  if (fclose(out) == 0) string = json_stringn(sanitized, size);
  free(sanitized);
  return string;
}

json_t *sonde__string_to_json(const char *text) {
  return sonde__bytes_to_json(text, strlen(text));
}

const char *sonde__json_get_string(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

bool sonde__json_get_boolean(const json_t *object, const char *key) {
  return json_is_true(json_object_get(object, key));
}

json_int_t sonde__json_get_integer(const json_t *object, const char *key, json_int_t fallback) {
  const json_t *value = json_object_get(object, key);
  return json_is_integer(value) ? json_integer_value(value) : fallback;
}

// Message output

typedef struct io_request {
  int fd;
  char *bytes;
  size_t size;
  int timeout_ms; // the poll timeout in read_input; -1 disables the timeout
} io_request;

// Writes all bytes of the io_request `data` to its `fd`. Runs in the client's descriptor table.
// Returns 0 or an errno value.
static int write_all_bytes(void *data) {
  const io_request *request = data;
  for (size_t offset = 0; offset < request->size;) {
    // The write runs on a helper thread that blocks SIGPIPE; a pending SIGPIPE is discarded when
    // that thread exits.
    ssize_t written = write(request->fd, request->bytes + offset, request->size - offset);
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) offset += (size_t)written;
  }
  return 0;
}

// Sends `message` to the client with the next sequence number, and releases `message`. Disconnects
// the client if the message cannot be encoded or written.
static void send_message(sonde__client *self, json_t *message) {
  if (self->process_id != getpid()) {
    json_decref(message);
    return;
  }
  pthread_mutex_lock(&self->write_lock);
  if (self->output_fd >= 0) {
    json_object_set_new(message, "seq", json_integer(++self->sequence));
    char *text = json_dumps(message, JSON_COMPACT), *framed = nullptr;
    int size = text ? asprintf(&framed, "Content-Length: %zu\r\n\r\n%s", strlen(text), text) : -1;
    io_request request = {.fd = self->output_fd, .bytes = framed, .size = (size_t)size};
    if (size < 0 ||
        sonde_descriptor_table_call(self->descriptors, write_all_bytes, &request) != 0) {
      sonde__socket_shutdown(self->descriptors, self->output_fd); // wakes the reader thread
      self->output_fd = -1;
    }
    if (size >= 0) free(framed);
    free(text);
  }
  pthread_mutex_unlock(&self->write_lock);
  json_decref(message);
}

void sonde__send_event(sonde__client *self, const char *name, json_t *body) {
  send_message(self, json_pack("{s:s, s:s, s:o*}", "type", "event", "event", name, "body", body));
}

void sonde__send_output(sonde__client *self, const char *category, const char *text,
                        size_t length) {
  sonde__send_event(
      self, "output",
      json_pack("{s:s, s:o}", "category", category, "output", sonde__bytes_to_json(text, length)));
}

void sonde__send_response(sonde__dap_request *self, json_t *body) {
  bool has_failed = self->error.status != SONDE_OK;
  if (has_failed) {
    json_decref(body);
    body = json_object();
  }
  self->has_response = true;
  send_message(
      self->client,
      json_pack("{s:s, s:I, s:s, s:b, s:o*, s:o*}", "type", "response", "request_seq",
                sonde__json_get_integer(self->message, "seq", 0), "command",
                sonde__json_get_string(self->message, "command"), "success", !has_failed, "message",
                has_failed ? sonde__string_to_json(sonde_error_message(&self->error)) : nullptr,
                "body", body));
}

json_t *sonde__reject_request(sonde__dap_request *self, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sonde_error_clear(&self->error);
  self->error.status = SONDE_BAD_ARGUMENT;
  if (vasprintf(&self->error.message, format, arguments) < 0) self->error.message = nullptr;
  va_end(arguments);
  return nullptr;
}

// Request dispatch

typedef enum request_precondition {
  RUNS_ON_READER,
  PREFERS_STOPPED_THREAD,
  REQUIRES_STOPPED_THREAD
} request_precondition;

typedef struct command {
  const char *name;
  sonde__request_handler *handler;
  request_precondition precondition;
} command;

static json_t *handle_unknown_request(sonde__dap_request *request) {
  return sonde__reject_request(request, "unknown request '%s'",
                               sonde__json_get_string(request->message, "command"));
}

static const command commands[] = {
    {"initialize", sonde__handle_initialize_request, RUNS_ON_READER},
    {"launch", sonde__handle_launch_request, RUNS_ON_READER},
    {"attach", sonde__handle_attach_request, RUNS_ON_READER},
    {"configurationDone", sonde__handle_configuration_done_request, RUNS_ON_READER},
    {"disconnect", sonde__handle_disconnect_request, RUNS_ON_READER},
    {"terminate", sonde__handle_terminate_request, RUNS_ON_READER},
    {"cancel", sonde__handle_cancel_request, RUNS_ON_READER},
    {"threads", sonde__handle_threads_request, RUNS_ON_READER},
    {"setBreakpoints", sonde__handle_set_breakpoints_request, RUNS_ON_READER},
    {"setFunctionBreakpoints", sonde__handle_set_function_breakpoints_request, RUNS_ON_READER},
    {"setExceptionBreakpoints", sonde__handle_set_exception_breakpoints_request, RUNS_ON_READER},
    {"breakpointLocations", sonde__handle_breakpoint_locations_request, RUNS_ON_READER},
    {"source", sonde__handle_source_request, RUNS_ON_READER},
    {"loadedSources", sonde__handle_loaded_sources_request, RUNS_ON_READER},
    {"pause", sonde__handle_pause_request, PREFERS_STOPPED_THREAD},
    {"continue", sonde__handle_continue_request, REQUIRES_STOPPED_THREAD},
    {"next", sonde__handle_next_request, REQUIRES_STOPPED_THREAD},
    {"stepIn", sonde__handle_step_in_request, REQUIRES_STOPPED_THREAD},
    {"stepOut", sonde__handle_step_out_request, REQUIRES_STOPPED_THREAD},
    {"restartFrame", sonde__handle_restart_frame_request, REQUIRES_STOPPED_THREAD},
    {"forceReturn", sonde__handle_force_return_request, REQUIRES_STOPPED_THREAD},
    {"stackTrace", sonde__handle_stack_trace_request, REQUIRES_STOPPED_THREAD},
    {"exceptionInfo", sonde__handle_exception_info_request, REQUIRES_STOPPED_THREAD},
    {"scopes", sonde__handle_scopes_request, REQUIRES_STOPPED_THREAD},
    {"variables", sonde__handle_variables_request, REQUIRES_STOPPED_THREAD},
    {"setVariable", sonde__handle_set_variable_request, REQUIRES_STOPPED_THREAD},
    {"evaluate", sonde__handle_evaluate_request, REQUIRES_STOPPED_THREAD},
    {"completions", sonde__handle_completions_request, REQUIRES_STOPPED_THREAD},
    {nullptr, handle_unknown_request, RUNS_ON_READER},
};

static const command *find_command(const json_t *message) {
  const command *entry = commands;
  while (entry->name && strcmp(entry->name, sonde__json_get_string(message, "command")) != 0)
    entry++;
  return entry;
}

void sonde__dispatch_request(sonde__client *self, const json_t *message,
                             sonde__stopped_thread *stopped, sonde__dap_handle handle) {
  const command *entry = find_command(message);
  sonde__dap_request request = {self, message, json_object_get(message, "arguments"), stopped,
                                .handle = handle};
  json_t *body = nullptr;
  if (entry->precondition == REQUIRES_STOPPED_THREAD && !stopped) {
    sonde__reject_request(
        &request,
        "cannot handle '%s': the thread is not stopped, or the ID is from an earlier stop",
        entry->name);
  } else if (sonde__json_get_boolean(message, "isCancelled")) {
    sonde__reject_request(&request, "cancelled");
  } else {
    body = entry->handler(&request);
  }
  if (!request.has_response) sonde__send_response(&request, body);
  sonde_error_clear(&request.error);
}

static void dispatch_input_messages(sonde__client *self, sonde__message_reader *reader,
                                    const char *bytes, const char *end) {
  for (json_t *message;
       !self->is_disconnecting && (message = sonde__message_reader_read(reader, &bytes, end));) {
    const command *entry = find_command(message);
    if (!self->debugger && entry->handler != sonde__handle_initialize_request) {
      reader->error = "the first request is not 'initialize'";
    } else if (entry->precondition == RUNS_ON_READER || !sonde__enqueue_request(self, message)) {
      sonde__dispatch_request(self, message, nullptr, (sonde__dap_handle){});
    }
    json_decref(message);
  }
}

// Connection lifecycle

// Reads from the `fd` of the io_request `data`, in the client's descriptor table. Sets the
// request's `size` to the number of bytes read, which is 0 at end of file or after the timeout.
// Returns 0 or an errno value.
static int read_input(void *data) {
  io_request *request = data;
  int ready = poll(&(struct pollfd){request->fd, POLLIN, 0}, 1, request->timeout_ms);
  ssize_t size = ready > 0 ? read(request->fd, request->bytes, request->size) : ready;
  if (size < 0) return errno;
  request->size = (size_t)size;
  return 0;
}

const char *sonde__client_serve(sonde__client *self, int timeout_ms) {
  sonde__message_reader reader = {};
  while (!self->is_disconnecting && !reader.error) {
    char bytes[1 << 14];
    io_request request = {self->input_fd, bytes, sizeof bytes, self->debugger ? -1 : timeout_ms};
    int error_number = sonde_descriptor_table_call(self->descriptors, read_input, &request);
    if (error_number == EINTR) continue;
    if (error_number || request.size == 0) break;
    dispatch_input_messages(self, &reader, bytes, bytes + request.size);
  }
  const char *protocol_error = reader.error;
  sonde__message_reader_clear(&reader);

  pthread_mutex_lock(&self->lock);
  self->reports_stops = false;
  self->is_terminating |= self->hooks.launch && !self->keeps_debuggee_running;
  sonde__resume_all_threads(self);
  pthread_mutex_unlock(&self->lock);
  sonde_binding_dispose(self->sources_listener);
  sonde_debugger_delete(self->debugger); // a running callback may still use the debugger
  return protocol_error;
}

sonde__client *sonde__client_new(sonde_engine *engine, sonde_instrumenter *instrumenter,
                                 sonde_descriptor_table *descriptors, int input_fd, int output_fd,
                                 sonde__client_hooks hooks) {
  sonde__client *self = malloc(sizeof *self);
  if (!self) return nullptr;
  *self = (sonde__client){.engine = engine,
                          .instrumenter = instrumenter,
                          .hooks = hooks,
                          .reference_count = 1,
                          .descriptors = descriptors,
                          .process_id = getpid(),
                          .input_fd = input_fd,
                          .breakpoints = json_object(),
                          .write_lock = PTHREAD_MUTEX_INITIALIZER,
                          .output_fd = output_fd,
                          .breakpoint_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .aliases = json_object()};
  if (self->breakpoints && self->aliases) return self;
  sonde__client_release(self);
  return nullptr;
}

void sonde__client_release(void *self) {
  sonde__client *client = self;
  // Acquire-release ordering makes other threads' accesses to `client` happen before it is freed.
  if (atomic_fetch_sub_explicit(&client->reference_count, 1, memory_order_acq_rel) > 1) return;
  for (size_t i = 0; i < client->sources.count; i++) sonde_source_release(client->sources.items[i]);
  sonde_array_free(&client->sources);
  json_decref(client->breakpoints);
  json_decref(client->mappings);
  json_decref(client->aliases);
  pthread_mutex_destroy(&client->write_lock);
  pthread_mutex_destroy(&client->breakpoint_lock);
  pthread_mutex_destroy(&client->lock);
  pthread_cond_destroy(&client->changed);
  free(client);
}

void sonde__client_close(sonde__client *self) {
  pthread_mutex_lock(&self->write_lock);
  self->output_fd = -1;
  pthread_mutex_unlock(&self->write_lock);
  sonde__client_release(self);
}
