#include "child.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t make_signal_set(int signal_number) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal_number);
  return signals;
}

// Dequeues one pending signal of `signals`. Returns false if there is none.
static bool dequeue_signal(sigset_t signals) {
  return sigtimedwait(&signals, nullptr, &(struct timespec){}) > 0;
}

// The group monitor

// Replies to each signal number that it receives with whether that signal was pending.
static void serve_monitor_requests(int socket) {
  prctl(PR_SET_NAME, "group-monitor"); // `pkill sonde` must not be mistaken for a group signal
  for (int signal_number; recv(socket, &signal_number, sizeof signal_number, 0) > 0;) {
    bool is_pending = dequeue_signal(make_signal_set(signal_number));
    send(socket, &is_pending, sizeof is_pending, MSG_NOSIGNAL);
  }
}

static bool query_monitor(const sonde__child *self, int signal_number) {
  bool is_pending = false;
  if (send(self->monitor_socket, &signal_number, sizeof signal_number, MSG_NOSIGNAL) > 0)
    TEMP_FAILURE_RETRY(recv(self->monitor_socket, &is_pending, sizeof is_pending, 0));
  return is_pending;
}

// Linux signals the newest member of a process group first, so a group signal is pending in the
// monitor before this process can receive it.
static bool was_sent_to_group(const sonde__child *self, int signal_number) {
  siginfo_t info = {};
  waitid(P_PID, (id_t)self->monitor_pid, &info, WSTOPPED | WNOHANG);
  if (info.si_pid) { // the group received SIGSTOP, and only this process was continued
    kill(self->monitor_pid, SIGCONT);
    query_monitor(self, SIGCONT);
  }
  return query_monitor(self, signal_number);
}

sonde_status sonde__child_init(sonde__child *self, void (*clean_up)(void *data), void *data,
                               sonde_error *error) {
  *self = (sonde__child){.monitor_pid = -1, .monitor_socket = -1};
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_SETMASK, &signals, &self->original_mask);
  // An inherited SIG_IGN would discard the command's status.
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &self->original_child_action);

  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
    return sonde_error_set(error, SONDE_IO_ERROR, "cannot create a socket pair: %m");
  self->monitor_socket = sockets[0];
  self->monitor_pid = fork();
  if (self->monitor_pid == 0) {
    close(sockets[0]);
    serve_monitor_requests(sockets[1]);
    clean_up(data);
    _exit(EXIT_SUCCESS);
  }
  sonde_status status = self->monitor_pid > 0
                            ? SONDE_OK
                            : sonde_error_set(error, SONDE_IO_ERROR, "cannot create a process: %m");
  close(sockets[1]);
  return status;
}

static void restore_signals(const sonde__child *self) {
  sigaction(SIGCHLD, &self->original_child_action, nullptr);
  pthread_sigmask(SIG_SETMASK, &self->original_mask, nullptr);
}

static void stop_monitor(sonde__child *self) {
  if (self->monitor_pid <= 0) return;
  kill(self->monitor_pid, SIGKILL);
  waitpid(self->monitor_pid, nullptr, 0);
  self->monitor_pid = -1;
}

void sonde__child_destroy(sonde__child *self) {
  stop_monitor(self);
  if (self->monitor_socket >= 0) close(self->monitor_socket);
  sigset_t signals;
  sigfillset(&signals);
  while (dequeue_signal(signals)) continue;
  restore_signals(self);
}

// The command

// A group signal that precedes the command's creation did not reach it, and must be forwarded.
static void discard_group_signals(const sonde__child *self) {
  sigset_t pending_signals;
  sigpending(&pending_signals);
  for (int signal_number = 1; signal_number < NSIG; signal_number++) {
    if (sigismember(&pending_signals, signal_number) == 1) was_sent_to_group(self, signal_number);
  }
}

// Returns only on failure. Unlike posix_spawnp, execvp runs a script without a `#!` line.
static void execute_command(const sonde__child *self, pid_t parent_id, char *const *command,
                            char *const *environment) {
  prctl(PR_SET_PDEATHSIG, SIGKILL); // SIGKILL cannot be forwarded
  if (getppid() != parent_id) return;
  restore_signals(self);
  environ = (char **)environment; // execvp searches the PATH of `environ`
  execvp(command[0], command);
}

int sonde__child_start(sonde__child *self, char *const *command, char *const *environment) {
  int error_pipe[2];
  if (pipe2(error_pipe, O_CLOEXEC) != 0) return errno;
  discard_group_signals(self);
  prctl(PR_SET_CHILD_SUBREAPER, 1); // for sonde__child_has_descendants
  pid_t parent_id = getpid();
  self->pid = _Fork(); // the fork handlers would make the child a process of the run
  if (self->pid == 0) {
    execute_command(self, parent_id, command, environment);
    (void)!write(error_pipe[1], &errno, sizeof errno);
    _exit(EXIT_FAILURE);
  }
  int error_number = self->pid < 0 ? errno : 0;
  close(error_pipe[1]);
  if (read(error_pipe[0], &error_number, sizeof error_number) > 0) waitpid(self->pid, nullptr, 0);
  close(error_pipe[0]);
  return error_number;
}

static void forward_signal(const sonde__child *self, const siginfo_t *info) {
  if (was_sent_to_group(self, info->si_signo) && getpgid(self->pid) == getpgrp()) return;
  if (info->si_code == SI_QUEUE) {
    sigqueue(self->pid, info->si_signo, info->si_value);
  } else {
    kill(self->pid, info->si_signo);
  }
}

// Stops this process as `signal_number` stopped the command, so that the shell's job control sees
// it. Without a terminal, SIGSTOP comes from a program that will continue only the command.
static void stop_with_command(int signal_number) {
  if (signal_number == SIGSTOP) {
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal < 0) return;
    close(terminal);
  }
  sigset_t signals = make_signal_set(signal_number);
  (void)raise(signal_number);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

// Returns true if the command has ended. Also reaps the orphans that this process has adopted.
static bool reap_children(sonde__child *self, int *wait_status) {
  for (pid_t pid; (pid = waitpid(-1, wait_status, WNOHANG | WUNTRACED)) > 0;) {
    if (pid == self->monitor_pid && !WIFSTOPPED(*wait_status)) self->monitor_pid = -1;
    if (pid != self->pid) continue;
    if (!WIFSTOPPED(*wait_status)) return true;
    stop_with_command(WSTOPSIG(*wait_status));
  }
  return false;
}

bool sonde__child_wait(sonde__child *self, int timeout_seconds, int *wait_status) {
  sigset_t signals;
  sigfillset(&signals);
  siginfo_t info;
  while (sigtimedwait(&signals, &info, &(struct timespec){.tv_sec = timeout_seconds}) > 0) {
    if (info.si_signo != SIGCHLD) {
      forward_signal(self, &info);
    } else if (reap_children(self, wait_status)) {
      return true;
    }
  }
  return false;
}

bool sonde__child_has_descendants(sonde__child *self) {
  stop_monitor(self);
  pid_t pid;
  while ((pid = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
  return pid == 0;
}
