#include "compiler/worker_process.h"
#include "compiler/channel.h"
#include "compiler/jit.h"
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// LLVM never frees constants, so the worker is restarted after this many responses.
constexpr uint32_t MAX_RESPONSES_PER_WORKER = 1000;

constexpr uint64_t STARTUP_TIMEOUT_NS = UINT64_C(30) * 1000 * 1000 * 1000;

void sonde__worker_init(sonde__worker_process *self, const char *path) {
  *self = (sonde__worker_process){.path = path, .lock = PTHREAD_MUTEX_INITIALIZER};
}

// The worker's sockets are in the private descriptor table `descriptors`, so every function that
// uses the sockets runs through sonde_descriptor_table_call.

// Kills and reaps the worker. Returns its waitpid status, or 0 if it was not running.
static int terminate_worker(sonde__worker_process *self) {
  pthread_mutex_lock(&self->lock);
  int status = self->supervisor.pid ? sonde__supervisor_stop(&self->supervisor) : 0;
  self->supervisor = (sonde__supervisor){};
  pthread_mutex_unlock(&self->lock);
  self->sent_modules.count = 0;
  self->response_count = 0;
  return status;
}

static int stop_worker(void *self) {
  terminate_worker(self);
  return 0;
}

void sonde__worker_destroy(sonde__worker_process *self) {
  // If stop_worker cannot be run, deleting `descriptors` closes the sockets, which also terminates
  // the worker.
  if (self->supervisor.pid) (void)sonde_descriptor_table_call(self->descriptors, stop_worker, self);
  sonde_descriptor_table_delete(self->descriptors);
  sonde_array_free(&self->sent_modules);
  pthread_mutex_destroy(&self->lock);
}

void sonde__worker_reset_after_fork(sonde__worker_process *self) {
  sonde_descriptor_table_delete(self->descriptors);
  *self = (sonde__worker_process){
      .path = self->path, .lock = PTHREAD_MUTEX_INITIALIZER, .sent_modules = self->sent_modules};
  self->sent_modules.count = 0;
}

// Shuts down the worker's socket and terminates the worker. Does not close the descriptors, because
// another thread may be using them.
static int interrupt_worker(void *data) {
  sonde__supervisor *supervisor = data;
  shutdown(supervisor->worker_socket, SHUT_RDWR);
  sonde__supervisor_terminate(supervisor);
  return 0;
}

void sonde__worker_cancel(sonde__worker_process *self) {
  pthread_mutex_lock(&self->lock);
  self->is_cancelled = true;
  if (self->supervisor.pid) {
    // If interrupt_worker cannot be run, the current compilation runs to completion.
    (void)sonde_descriptor_table_call(self->descriptors, interrupt_worker, &self->supervisor);
  }
  pthread_mutex_unlock(&self->lock);
}

bool sonde__worker_is_cancelled(sonde__worker_process *self) {
  pthread_mutex_lock(&self->lock);
  bool is_cancelled = self->is_cancelled;
  pthread_mutex_unlock(&self->lock);
  return is_cancelled;
}

static sonde_status report_worker_exit(sonde__worker_process *self, sonde_error *error) {
  int status = terminate_worker(self);
  if (WIFSIGNALED(status)) {
    return sonde_error_set(error, SONDE_IO_ERROR, "the worker was killed by signal %d (%s)",
                           WTERMSIG(status), sigdescr_np(WTERMSIG(status)));
  }
  return sonde_error_set(error, SONDE_IO_ERROR, "the worker exited with status %d",
                         WEXITSTATUS(status));
}

// Requests and responses

static bool has_sent_module(const sonde__worker_process *self, const sonde_module *module) {
  for (size_t i = 0; i < self->sent_modules.count; i++) {
    if (self->sent_modules.items[i] == module) return true;
  }
  return false;
}

static void write_request(const sonde__compile_request *request, FILE *out) {
  sonde__write_message(out, SONDE__MESSAGE_OPTIONS, SONDE__PROTOCOL_VERSION, &request->options,
                       sizeof request->options);
  fwrite(request->snapshot, 1, request->snapshot_size, out);
}

void sonde__compile_request_save(const sonde__compile_request *request, FILE *out) {
  sonde__write_preamble(out);
  for (size_t i = 0; i < request->modules->count; i++) {
    sonde__write_module(out, request->modules->items[i]);
  }
  write_request(request, out);
}

typedef struct request_exchange {
  sonde__worker_process *worker;
  const sonde__compile_request *request;
  sonde__compile_response *response;
  char *messages; // the encoded request
  size_t messages_size;
} request_exchange;

// Encodes the request, preceded by the symbols and modules that the worker has not yet received,
// and adds its modules to `sent_modules`. Returns false on allocation failure.
static bool encode_request(request_exchange *self) {
  sonde__worker_process *worker = self->worker;
  FILE *out = open_memstream(&self->messages, &self->messages_size);
  if (!out) return false;
  if (worker->response_count == 0) sonde__write_preamble(out);
  bool succeeded = true;
  for (size_t i = 0; succeeded && i < self->request->modules->count; i++) {
    const sonde_module *module = self->request->modules->items[i];
    if (has_sent_module(worker, module)) continue;
    sonde__write_module(out, module);
    succeeded = sonde_array_push(&worker->sent_modules, module);
  }
  write_request(self->request, out);
  succeeded &= !ferror(out);
  return fclose(out) == 0 && succeeded;
}

// Appends the graph `encoded` to `self->graphs`. Omits the graph on allocation failure.
static void append_graph(sonde__compile_response *self, const char *encoded, size_t size) {
  if (size == 0 || !sonde_array_reserve(&self->graphs, size)) return;
  memcpy(self->graphs.items + self->graphs.count, encoded, size);
  self->graphs.count += size;
}

// Records one worker message in `self`, and takes ownership of `body`. Returns whether the response
// has further messages.
static bool handle_message(sonde__compile_response *self, const sonde__message_header *header,
                           char *body) {
  switch (header->type) {
  case SONDE__MESSAGE_PHASE: self->phase = (sonde__phase)header->address; break;
  case SONDE__MESSAGE_GRAPH: append_graph(self, body, header->size); break;
  case SONDE__MESSAGE_LAYOUT:
    if (header->size == sizeof self->code_layout) memcpy(&self->code_layout, body, header->size);
    break;
  case SONDE__MESSAGE_CRASH_REPORT:
    free(self->crash_report);
    self->crash_report = body;
    return true;
  case SONDE__MESSAGE_CODE:
    self->status = SONDE__STATUS_COMPILED;
    self->code = body;
    self->code_size = header->size;
    return false;
  case SONDE__MESSAGE_MEMORY_LIMIT: self->status = SONDE__STATUS_MEMORY_LIMIT; break;
  default:
    self->status =
        header->type == SONDE__MESSAGE_BAILOUT ? SONDE__STATUS_BAILOUT : SONDE__STATUS_FAILED;
    (void)sonde_error_set(&self->cause, SONDE_BAD_STATE, "%s", body);
    break;
  }
  free(body);
  return header->type == SONDE__MESSAGE_PHASE || header->type == SONDE__MESSAGE_GRAPH ||
         header->type == SONDE__MESSAGE_LAYOUT;
}

static int exchange_messages(void *data) {
  const request_exchange *exchange = data;
  sonde__worker_process *self = exchange->worker;
  const sonde__compile_request *request = exchange->request;
  sonde__compile_response *response = exchange->response;
  uint64_t start_time = sonde__channel_read_clock();
  sonde__channel channel = {self->supervisor.worker_socket, start_time + STARTUP_TIMEOUT_NS, false};
  // Read the response even if sending fails, because a worker that exits mid-request first sends
  // its error message.
  if (!sonde__channel_send(&channel, exchange->messages, exchange->messages_size))
    shutdown(channel.socket, SHUT_WR);

  sonde__message_header header;
  char *body = sonde__channel_receive(&channel, &header);
  // Start the time limit at the first phase message, so that it excludes module loading.
  channel.deadline =
      request->time_limit_ns ? sonde__channel_read_clock() + request->time_limit_ns : UINT64_MAX;
  while (body && handle_message(response, &header, body)) {
    body = sonde__channel_receive(&channel, &header);
  }
  response->duration_ns = sonde__channel_read_clock() - start_time;

  if (!body)
    response->status = channel.has_timed_out ? SONDE__STATUS_TIMEOUT : SONDE__STATUS_FAILED;
  if (!body && !channel.has_timed_out) (void)report_worker_exit(self, &response->cause);
  bool is_alive =
      response->status == SONDE__STATUS_COMPILED || response->status == SONDE__STATUS_BAILOUT;
  if (!is_alive || ++self->response_count == MAX_RESPONSES_PER_WORKER) terminate_worker(self);
  return 0;
}

void sonde__worker_compile(sonde__worker_process *self, const sonde__compile_request *request,
                           sonde__compile_response *response) {
  *response = (sonde__compile_response){.phase = SONDE__NO_PHASE,
                                        .worker_pid = self->supervisor.worker_pid};
  size_t sent_module_count = self->sent_modules.count;
  request_exchange exchange = {.worker = self, .request = request, .response = response};
  int error_number =
      encode_request(&exchange)
          ? sonde_descriptor_table_call(self->descriptors, exchange_messages, &exchange)
          : ENOMEM;
  free(exchange.messages);
  if (!error_number) return;
  self->sent_modules.count = sent_module_count; // the worker received nothing
  response->status = SONDE__STATUS_FAILED;
  (void)sonde_error_set(&response->cause, SONDE_NO_MEMORY, "cannot send the request: %s",
                        strerror(error_number));
}

void sonde__compile_response_clear(sonde__compile_response *self) {
  sonde_error_clear(&self->cause);
  free(self->code);
  free(self->crash_report);
  sonde_array_free(&self->graphs);
}

// Worker startup

// Returns the allocated path of the worker in `relative_directory`, which is relative to the
// directory of `file`. Returns nullptr and sets errno if `file` cannot be resolved.
static char *resolve_worker_path(const char *file, const char *relative_directory) {
  char *real_path = realpath(file, nullptr), *path = nullptr;
  if (real_path &&
      asprintf(&path, "%s/%ssonde-compiler", dirname(real_path), relative_directory) < 0)
    path = nullptr;
  free(real_path);
  return path;
}

// Locates the worker beside the shared `library`, or else in the installation's program directory.
// `l_name` may be relative to an earlier working directory, but the library's origin is absolute.
static char *find_worker_for_library(struct link_map *library) {
  char origin[PATH_MAX], *file;
  if (dlinfo(library, RTLD_DI_ORIGIN, origin) != 0 ||
      asprintf(&file, "%s/%s", origin, strrchr(library->l_name, '/') + 1) < 0) {
    return nullptr;
  }
  char *path = resolve_worker_path(file, "");
  if (path && access(path, F_OK) != 0) {
    free(path);
    path = resolve_worker_path(file, SONDE_LIB_TO_BIN "/");
  }
  free(file);
  return path;
}

// Locates the worker relative to the shared library or the executable that contains this code.
static char *get_default_worker_path(void) {
  Dl_info library;
  struct link_map *map = nullptr;
  dladdr1(&sonde__core_module, &library, (void **)&map, RTLD_DL_LINKMAP);
  if (map && strchr(map->l_name, '/')) return find_worker_for_library(map);
  return resolve_worker_path("/proc/self/exe", "");
}

static sonde_status perform_handshake(sonde__worker_process *self, const char *path,
                                      sonde_error *error) {
  sonde__channel channel = {self->supervisor.worker_socket,
                            sonde__channel_read_clock() + STARTUP_TIMEOUT_NS, false};
  sonde__message_header header = {};
  free(sonde__channel_receive(&channel, &header));
  if (header.type == SONDE__MESSAGE_READY && header.address == SONDE__PROTOCOL_VERSION) {
    return SONDE_OK;
  }
  if (header.type == 0 && !channel.has_timed_out) return report_worker_exit(self, error);
  terminate_worker(self);
  return sonde_error_set(error, SONDE_IO_ERROR, "%s is not a worker with protocol version %u", path,
                         SONDE__PROTOCOL_VERSION);
}

typedef struct worker_launch {
  sonde__worker_process *worker;
  const char *path;
  sonde_error *error;
  sonde_status handshake_status;
} worker_launch;

static int launch_worker(void *data) {
  worker_launch *launch = data;
  sonde__worker_process *self = launch->worker;
  pthread_mutex_lock(&self->lock);
  int error_number =
      self->is_cancelled ? ECANCELED : sonde__supervisor_start(&self->supervisor, launch->path);
  pthread_mutex_unlock(&self->lock);
  if (!error_number)
    launch->handshake_status = perform_handshake(self, launch->path, launch->error);
  return error_number;
}

sonde_status sonde__worker_start(sonde__worker_process *self, sonde_error *error) {
  if (self->supervisor.pid) return SONDE_OK;
  char *default_path = self->path ? nullptr : get_default_worker_path();
  worker_launch launch = {self, self->path ? self->path : default_path, error, SONDE_OK};
  if (launch.path && !self->descriptors) self->descriptors = sonde_descriptor_table_new(nullptr, 0);
  int error_number = launch.path && self->descriptors
                         ? sonde_descriptor_table_call(self->descriptors, launch_worker, &launch)
                         : errno;
  sonde_status status = error_number ? sonde_error_set(error, SONDE_IO_ERROR, "cannot start %s: %s",
                                                       launch.path ? launch.path : "the worker",
                                                       strerror(error_number))
                                     : launch.handshake_status;
  free(default_path);
  return status;
}
