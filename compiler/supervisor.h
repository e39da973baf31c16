// Runs the worker as a process that the host program does not observe.
//
// `wait` ignores a child that was cloned without an exit signal, but `execve` resets that signal to
// SIGCHLD. The worker is therefore the child of a supervisor process, which never calls `execve`. A
// double fork is insufficient: the orphan becomes a child of the host if the host is PID 1 or a
// subreaper, and a permanent zombie if PID 1 does not reap.
//
// The supervisor kills and reaps the worker on request, or when the host exits or crashes.
//
// Call these functions on helper threads in the same private descriptor table.
#ifndef SONDE_COMPILER_SUPERVISOR_H
#define SONDE_COMPILER_SUPERVISOR_H

#include <sys/types.h>

typedef struct sonde__supervisor {
  pid_t pid, worker_pid;
  bool is_terminated;
  int worker_status; // a wait status; valid if `is_terminated`
  int control_socket;
  int worker_socket; // connected to the worker's standard input and output
} sonde__supervisor;

// Starts the executable at `worker_path`. Returns 0, or an errno value with `self` unchanged.
[[nodiscard]] int sonde__supervisor_start(sonde__supervisor *self, const char *worker_path);

// Terminates and reaps the worker and the supervisor, unless `is_terminated` is set.
void sonde__supervisor_terminate(sonde__supervisor *self);

// Calls sonde__supervisor_terminate, and closes the sockets. Returns the worker's wait status.
int sonde__supervisor_stop(sonde__supervisor *self);

#endif
