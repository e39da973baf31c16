// The host's handle to the worker process. Used by one thread at a time, except where noted.
#ifndef SONDE_COMPILER_WORKER_PROCESS_H
#define SONDE_COMPILER_WORKER_PROCESS_H

#include "compiler/protocol.h"
#include "compiler/supervisor.h"
#include <pthread.h>
#include <sonde/array.h>
#include <sonde/helper_thread.h>
#include <sonde/language.h>
#include <sys/types.h>

typedef struct sonde__worker_process {
  const char *path; // nullptr for the default location

  pthread_mutex_t lock; // guards `supervisor` and `is_cancelled` against sonde__worker_cancel
  sonde__supervisor supervisor; // `pid` is 0 if the worker is not running
  bool is_cancelled;
  sonde_descriptor_table *descriptors; // contains the supervisor's sockets; created on first use

  SONDE_ARRAY(const sonde_module *) sent_modules;
  uint32_t response_count;
} sonde__worker_process;

// The modules that one compilation uses, in addition to the core module. Functions of modules
// beyond the capacity of `items` are called instead of inlined.
typedef struct sonde__module_set {
  const sonde_module *items[16];
  size_t count;
} sonde__module_set;

typedef struct sonde__compile_request {
  const sonde__module_set *modules;
  sonde__compile_options options;
  const char *snapshot;
  size_t snapshot_size;
  uint64_t time_limit_ns; // 0 for no limit
} sonde__compile_request;

typedef enum sonde__compile_status {
  SONDE__STATUS_COMPILED,
  SONDE__STATUS_BAILOUT,
  SONDE__STATUS_MEMORY_LIMIT,
  SONDE__STATUS_TIMEOUT,
  SONDE__STATUS_FAILED,
} sonde__compile_status;

typedef struct sonde__compile_response {
  sonde__compile_status status;
  sonde_error cause;  // set for a bailout or a failure
  sonde__phase phase; // the last phase that started, or SONDE__NO_PHASE
  pid_t worker_pid;
  uint64_t duration_ns;
  char *code;
  size_t code_size;
  sonde__code_layout code_layout;
  char *crash_report;       // the stack trace of a failure, or nullptr
  SONDE_ARRAY(char) graphs; // in the format of dump/graph_encoder.h
} sonde__compile_response;

void sonde__worker_init(sonde__worker_process *self, const char *path);
void sonde__worker_destroy(sonde__worker_process *self);

// Call in a forked child. Drops the reference to the parent's worker, so that the next
// sonde__worker_start spawns a new process.
void sonde__worker_reset_after_fork(sonde__worker_process *self);

// Starts the worker if it is not running, and waits for its handshake.
sonde_status sonde__worker_start(sonde__worker_process *self, sonde_error *error);

// Sends `request` to the running worker and waits for `response`. If the worker exits, the next
// sonde__worker_start spawns a new process.
void sonde__worker_compile(sonde__worker_process *self, const sonde__compile_request *request,
                           sonde__compile_response *response);
void sonde__compile_response_clear(sonde__compile_response *self);

// Writes all messages that a new worker needs to replay `request`.
void sonde__compile_request_save(const sonde__compile_request *request, FILE *out);

// sonde__worker_cancel terminates the worker, and aborts the current and all later waits for a
// response. sonde__worker_is_cancelled returns whether sonde__worker_cancel has been called. Any
// thread may call either function.
void sonde__worker_cancel(sonde__worker_process *self);
bool sonde__worker_is_cancelled(sonde__worker_process *self);

#endif
