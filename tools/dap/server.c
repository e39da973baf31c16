// Implements --dap=SOCKET with a server thread that handles one client at a time. While no client
// is connected, no debugger session exists, so the program runs without debugger probes.
#include "client.h"
#include "sockets.h"
#include <sonde/dap.h>
#include <sonde/helper_thread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int INITIALIZE_TIMEOUT_MS = 5000;

typedef struct dap_server {
  const char *address;
  bool should_wait;

  sonde_engine *engine;
  sonde_instrumenter *instrumenter;
  sonde__socket socket;
  pthread_t thread;
  bool has_thread;
  pid_t owner_pid; // the process that owns `thread` and `socket`

  pthread_mutex_t lock; // guards `client`, `is_ready` and `is_disposed`
  pthread_cond_t changed;
  sonde__client *client; // the connected client, or nullptr
  bool is_ready, is_disposed;
} dap_server;

static const sonde_option options[] = {
    {"dap", SONDE_OPTION(dap_server, address), .value = "SOCKET",
     .help = "listen for a DAP client on a Unix socket path, :PORT or HOST:PORT"},
    {"dap.wait", SONDE_OPTION(dap_server, should_wait),
     .help = "wait for a DAP client before running the program"},
    {},
};

static void on_client_ready(void *data) {
  dap_server *self = data;
  pthread_mutex_lock(&self->lock);
  self->is_ready = true;
  pthread_cond_broadcast(&self->changed);
  pthread_mutex_unlock(&self->lock);
}

// Sets `self->client` to `client`, which may be nullptr. Returns false if the tool has been
// disposed.
static bool set_client(dap_server *self, sonde__client *client) {
  pthread_mutex_lock(&self->lock);
  self->client = client;
  bool is_running = !self->is_disposed;
  pthread_mutex_unlock(&self->lock);
  return is_running;
}

static void serve_client(dap_server *self, int fd) {
  sonde__client_hooks hooks = {.on_ready = on_client_ready, .data = self};
  sonde__client *client =
      sonde__client_new(self->engine, self->instrumenter, self->socket.descriptors, fd, fd, hooks);
  if (!client) return;
  const char *protocol_error =
      set_client(self, client) ? sonde__client_serve(client, INITIALIZE_TIMEOUT_MS) : nullptr;
  if (protocol_error && client->debugger)
    sonde__send_output(client, "console", protocol_error, strlen(protocol_error));
  sonde__socket_shutdown(self->socket.descriptors, fd); // unblocks any thread that is sending
  set_client(self, nullptr);
  sonde__client_close(client);
}

static void *listen_for_clients(void *data) {
  dap_server *self = data;
  while (set_client(self, nullptr)) {
    int fd = sonde__socket_accept(&self->socket);
    if (fd < 0) continue;
    serve_client(self, fd);
    sonde__socket_close_descriptor(self->socket.descriptors, fd);
  }
  return nullptr;
}

static sonde_status start_server_thread(dap_server *self, sonde_error *error) {
  int error_code = sonde_helper_thread_start(&self->thread, nullptr, listen_for_clients, self);
  self->has_thread = error_code == 0;
  if (self->has_thread) return SONDE_OK;
  return sonde_error_set(error, SONDE_NO_MEMORY, "--dap: cannot create the server thread: %s",
                         strerror(error_code));
}

// Blocks the guest thread until a client is ready or the tool is disposed. Blocks only in
// SONDE_THREAD_ENTERED, the only phase in which a blocked listener does not delay the engine's
// other lifecycle events.
static void wait_for_client(void *data, const sonde_event *event, sonde_context *, sonde_thread *,
                            sonde_thread_phase phase) {
  dap_server *self = data;
  if (phase != SONDE_THREAD_ENTERED) return;
  pthread_mutex_lock(&self->lock);
  while (!self->is_ready && !self->is_disposed) pthread_cond_wait(&self->changed, &self->lock);
  pthread_mutex_unlock(&self->lock);
  sonde_event_detach(event);
}

static sonde_status create_server(void *data, sonde_engine *engine,
                                  sonde_instrumenter *instrumenter, sonde_error *error) {
  dap_server *self = data;
  self->engine = engine;
  self->instrumenter = instrumenter;
  self->socket.fd = -1;
  self->owner_pid = getpid();
  pthread_mutex_init(&self->lock, nullptr);
  pthread_cond_init(&self->changed, nullptr);
  if (!self->address) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "--dap=SOCKET is missing");

  FILE *log_stream = sonde_engine_output(engine, SONDE_STDERR);
  sonde_status status = sonde__socket_open(&self->socket, self->address, log_stream, error);
  if (status == SONDE_OK && self->should_wait) {
    sonde_context_listener context_listener = {.on_thread = wait_for_client, .data = self};
    status =
        sonde_attach_context_listener(instrumenter, nullptr, &context_listener, nullptr, error);
  }
  if (status == SONDE_OK) status = start_server_thread(self, error);
  if (status == SONDE_OK && self->should_wait) {
    fprintf(log_stream, "sonde: waiting for a debugger at %s\n", self->address);
    fflush(log_stream);
  }
  return status;
}

static void dispose_server(void *data) {
  dap_server *self = data;
  if (getpid() != self->owner_pid) { // a forked child must not close or unlink its parent's socket
    sonde_descriptor_table_delete(self->socket.descriptors);
    free(self->socket.path);
    return;
  }
  pthread_mutex_lock(&self->lock);
  self->is_disposed = true;
  pthread_cond_broadcast(&self->changed);
  if (self->client) {
    sonde__send_event(self->client, "terminated", nullptr);
    sonde__socket_shutdown(self->socket.descriptors, self->client->input_fd);
  }
  pthread_mutex_unlock(&self->lock);
  if (self->has_thread) {
    sonde__socket_shutdown(self->socket.descriptors,
                           self->socket.fd); // wakes the server thread from poll
    pthread_join(self->thread, nullptr);
  }
  sonde__socket_close(&self->socket);
  // `lock` is not destroyed, because a thread in wait_for_client may still use it. It is freed with
  // the tool's data.
}

const sonde_tool sonde_dap = {
    .id = "dap",
    .abi = SONDE_TOOL_ABI,
    .options = options,
    .data_size = sizeof(dap_server),
    .create = create_server,
    .dispose = dispose_server,
};
