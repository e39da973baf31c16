// The process of the command, which receives the signals of `sonde exec` and determines whether it
// stops.
//
// The command stays in the caller's process group, so the terminal and pipelines work as without
// `sonde exec`. A signal that is sent to that group must therefore not be forwarded. The kernel
// does not report the target of a signal, so a *group monitor* in the same group blocks every
// signal: one that is also pending there was sent to the group.
#ifndef SONDE_EXEC_CHILD_H
#define SONDE_EXEC_CHILD_H

#include <signal.h>
#include <sonde/base.h>

typedef struct sonde__child {
  pid_t pid, monitor_pid;
  int monitor_socket;
  sigset_t original_mask;
  struct sigaction original_child_action;
} sonde__child;

// Blocks every signal and starts the group monitor. Call while the process has one thread. If this
// process ends without sonde__child_destroy, the monitor calls `clean_up(data)`.
sonde_status sonde__child_init(sonde__child *self, void (*clean_up)(void *data), void *data,
                               sonde_error *error);

// Executes `command`, searching PATH. Returns 0 or an errno value.
[[nodiscard]] int sonde__child_start(sonde__child *self, char *const *command,
                                     char *const *environment);

// Forwards signals until the command ends or `timeout_seconds` pass without a signal. Returns true
// and sets `*wait_status` if the command has ended.
bool sonde__child_wait(sonde__child *self, int timeout_seconds, int *wait_status);

// Stops the group monitor, discards the pending signals, and restores the signal mask.
void sonde__child_destroy(sonde__child *self);

// Returns true if a process that the command started is still running. Call it only after the
// command has ended, because it stops the group monitor.
bool sonde__child_has_descendants(sonde__child *self);

#endif
