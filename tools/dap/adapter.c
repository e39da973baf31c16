// Implements `sonde dap`, a DAP server on the standard streams for one program that the client
// launches.
#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sonde/dap.h>
#include <sonde/helper_thread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

constexpr long TERMINATE_INTERVAL_NS = 10'000'000;
constexpr int MAX_TERMINATE_ATTEMPTS = 200; // at TERMINATE_INTERVAL_NS, 2 seconds in total
constexpr int TERMINATED_EXIT_STATUS = 124;

struct sonde_adapter {
  sonde__client *client;
  sonde__output output;
  sonde_descriptor_table *descriptors; // contains `protocol_fds`
  int protocol_fds[2];                 // duplicates of the original stdin and stdout
  // A duplicate of the original standard error. It stays in the program's descriptor table, because
  // restore_stderr passes it to dup2 in that table.
  int saved_stderr_fd;
  struct stat saved_stderr_status;
  pthread_t reader;
  const char *protocol_error; // written by the `reader` thread; read after joining that thread

  json_t *launch_json; // owns the strings in `launch`
  sonde_adapter_launch launch;

  pthread_mutex_t lock; // guards the four state flags
  pthread_cond_t changed;
  bool is_running, is_parsed, is_ready, is_disconnected; // these flags are set in declaration order
};

static void set_state_flag(sonde_adapter *self, bool *flag, bool value) {
  pthread_mutex_lock(&self->lock);
  *flag = value;
  pthread_cond_broadcast(&self->changed);
  pthread_mutex_unlock(&self->lock);
}

// Launch request

static sonde_status parse_program_arguments(sonde_adapter *self, const char *program,
                                            sonde_error *error) {
  const json_t *args = json_object_get(self->launch_json, "args");
  size_t count = json_array_size(args);
  const char **values = (const char **)calloc(count + 3, sizeof *values);
  if (!values)
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating program arguments");
  free((void *)self->launch.arguments.values);
  self->launch.arguments = (sonde_arguments){(int)count + 2, 1, values};
  values[0] = program_invocation_name;
  values[1] = program;
  if (args && !json_is_null(args) && !json_is_array(args)) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "'args' must be an array of strings, but is not an array");
  }
  for (size_t i = 0; i < count; i++) {
    values[2 + i] = json_string_value(json_array_get(args, i));
    if (!values[2 + i]) {
      return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                             "'args' must be an array of strings, but args[%zu] is not a string",
                             i);
    }
  }
  return SONDE_OK;
}

// Sets each environment variable in the JSON object `variables`, or unsets it if its value is null.
// setenv is safe here: no guest code is running yet, so no other thread reads the environment.
static sonde_status apply_environment(json_t *variables, sonde_error *error) {
  for (void *iterator = json_object_iter(variables); iterator;
       iterator = json_object_iter_next(variables, iterator)) {
    const char *name = json_object_iter_key(iterator);
    const json_t *value = json_object_iter_value(iterator);
    bool is_set = json_is_string(value) ? setenv(name, json_string_value(value), true) == 0
                                        : json_is_null(value) && unsetenv(name) == 0;
    if (!is_set)
      return sonde_error_set(error, SONDE_BAD_ARGUMENT, "cannot set variable '%s' from 'env'",
                             name);
  }
  return SONDE_OK;
}

static sonde_status prepare_launch(void *data, const json_t *arguments, sonde_error *error) {
  sonde_adapter *self = data;
  json_decref(self->launch_json);
  self->launch_json = json_deep_copy(arguments);
  const char *program = sonde__json_get_string(self->launch_json, "program");
  const char *directory = sonde__json_get_string(self->launch_json, "cwd");
  self->launch.language = sonde__json_get_string(self->launch_json, "language");
  if (!program) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "'program' is missing");
  if (directory && *directory && chdir(directory) != 0) {
    return sonde_error_set(error, SONDE_IO_ERROR, "cannot change directory to %s: %m", directory);
  }
  sonde_status status = parse_program_arguments(self, program, error);
  if (status == SONDE_OK)
    status = apply_environment(json_object_get(self->launch_json, "env"), error);
  if (status == SONDE_OK) status = sonde_source_read(program, &self->launch.program, error);
  if (status != SONDE_OK) return status;

  set_state_flag(self, &self->is_running, true);
  pthread_mutex_lock(&self->lock);
  while (!self->is_parsed) pthread_cond_wait(&self->changed, &self->lock);
  pthread_mutex_unlock(&self->lock);
  return SONDE_OK;
}

// Reader thread and client callbacks

static void on_client_ready(void *data) {
  sonde_adapter *self = data;
  set_state_flag(self, &self->is_ready, true);
}

static void flush_output(void *data) {
  sonde__output_flush(&((sonde_adapter *)data)->output);
}

static bool is_running(sonde_adapter *self) {
  pthread_mutex_lock(&self->lock);
  bool result = self->is_running;
  pthread_mutex_unlock(&self->lock);
  return result;
}

// Runs on the reader thread and serves the client. After a disconnect, requests termination of the
// program repeatedly, because a request has no effect between the parsing, execution and
// finalization phases.
static void *read_requests(void *data) {
  sonde_adapter *self = data;
  self->protocol_error = sonde__client_serve(self->client, -1);
  set_state_flag(self, &self->is_disconnected, true);
  for (int i = 0; !self->client->keeps_debuggee_running && is_running(self); i++) {
    if (i == MAX_TERMINATE_ATTEMPTS)
      _exit(TERMINATED_EXIT_STATUS); // the program is in native code without safepoint polls
    sonde__terminate_program(self->client->engine);
    nanosleep(&(struct timespec){.tv_nsec = TERMINATE_INTERVAL_NS}, nullptr);
  }
  return nullptr;
}

// Adapter lifecycle

static void ignore_signal(int) {}

// Duplicates the standard streams to private descriptors for the protocol, and redirects standard
// input to /dev/null.
static bool save_standard_streams(sonde_adapter *self) {
  self->saved_stderr_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (self->saved_stderr_fd < 0 || fstat(STDERR_FILENO, &self->saved_stderr_status) != 0)
    return false;
  self->protocol_fds[0] = STDIN_FILENO;
  self->protocol_fds[1] = STDOUT_FILENO;
  self->descriptors = sonde_descriptor_table_new(self->protocol_fds, 2);
  if (!self->descriptors) return false;
  // Ignore SIGPIPE with a no-op handler, because child processes would inherit SIG_IGN.
  sigaction(SIGPIPE, &(struct sigaction){.sa_handler = ignore_signal}, nullptr);
  int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
  return null_fd >= 0 && dup2(null_fd, STDIN_FILENO) == STDIN_FILENO && close(null_fd) == 0;
}

// Restores standard error from `saved_stderr_fd`, unless the program has closed or replaced that
// descriptor.
static void restore_stderr(const sonde_adapter *self) {
  struct stat status;
  if (self->saved_stderr_fd >= 0 && fstat(self->saved_stderr_fd, &status) == 0 &&
      status.st_dev == self->saved_stderr_status.st_dev &&
      status.st_ino == self->saved_stderr_status.st_ino) {
    dup2(self->saved_stderr_fd, STDERR_FILENO);
  }
}

static void adapter_delete(sonde_adapter *self) {
  if (self->client) sonde__client_close(self->client);
  sonde_descriptor_table_delete(self->descriptors);
  restore_stderr(self);
  sonde_source_release(self->launch.program);
  free((void *)self->launch.arguments.values);
  json_decref(self->launch_json);
  free(self);
}

sonde_status sonde_adapter_open(sonde_engine *engine, sonde_adapter **out, sonde_error *error) {
  sonde_adapter *self = calloc(1, sizeof *self);
  if (!self)
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating the debug adapter");
  pthread_mutex_init(&self->lock, nullptr);
  pthread_cond_init(&self->changed, nullptr);
  if (save_standard_streams(self)) {
    self->client = sonde__client_new(
        engine, sonde_engine_instrumenter(engine), self->descriptors, self->protocol_fds[0],
        self->protocol_fds[1],
        (sonde__client_hooks){prepare_launch, on_client_ready, flush_output, self});
  }
  bool has_output = self->client && sonde__output_start(&self->output, self->client);
  int error_code =
      has_output ? sonde_helper_thread_start(&self->reader, nullptr, read_requests, self) : errno;
  if (has_output && error_code == 0) {
    *out = self;
    return SONDE_OK;
  }
  if (has_output) sonde__output_stop(&self->output);
  adapter_delete(self);
  return sonde_error_set(error, SONDE_IO_ERROR, "cannot start the adapter: %s",
                         strerror(error_code));
}

const sonde_adapter_launch *sonde_adapter_wait(sonde_adapter *self) {
  pthread_mutex_lock(&self->lock);
  while (!self->is_running && !self->is_disconnected)
    pthread_cond_wait(&self->changed, &self->lock);
  bool has_program = self->is_running;
  pthread_mutex_unlock(&self->lock);
  return has_program ? &self->launch : nullptr;
}

bool sonde_adapter_start(sonde_adapter *self) {
  set_state_flag(self, &self->is_parsed, true);
  pthread_mutex_lock(&self->lock);
  while (!self->is_ready && !self->is_disconnected) pthread_cond_wait(&self->changed, &self->lock);
  bool is_ready = self->is_ready;
  pthread_mutex_unlock(&self->lock);
  return is_ready;
}

void sonde_adapter_report_exit(sonde_adapter *self, int status) {
  sonde_adapter_start(self); // after a parse error, the launcher has not called this function
  set_state_flag(self, &self->is_running, false);
  flush_output(self);
  sonde__send_event(self->client, "exited", json_pack("{s:i}", "exitCode", status));
  sonde__send_event(self->client, "terminated", nullptr);
}

sonde_status sonde_adapter_close(sonde_adapter *self, sonde_error *error) {
  set_state_flag(self, &self->is_running, false);
  if (self->client->process_id == getpid()) pthread_join(self->reader, nullptr);
  sonde__output_stop(&self->output);
  const char *protocol_error = self->protocol_error;
  adapter_delete(self);
  return protocol_error
             ? sonde_error_set(error, SONDE_BAD_ARGUMENT, "invalid DAP input: %s", protocol_error)
             : SONDE_OK;
}
