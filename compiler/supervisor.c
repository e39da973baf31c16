// The control socket carries a start_result from the supervisor, a one-byte stop request from the
// host, and the worker's wait status from the supervisor. End of file is also a stop request.
#include "compiler/supervisor.h"
#include "compiler/fork_lock.h"
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOST_END, CHILD_END };
constexpr size_t SUPERVISOR_STACK_SIZE = (size_t)64 * 1024;
constexpr size_t MAX_RETAINED_RANGES = 1024;

typedef struct address_range {
  uintptr_t start, end;
} address_range;

// The supervisor's configuration. The host prepares it before `clone`, because the child of a
// multithreaded process cannot safely allocate memory or acquire locks.
typedef struct supervisor_config {
  const char *worker_path;
  int control_sockets[2], worker_sockets[2];
  posix_spawn_file_actions_t file_actions;
  posix_spawnattr_t attributes;
  address_range retained_ranges[MAX_RETAINED_RANGES]; // page-aligned and sorted
  size_t retained_count;                              // 0 retains all memory
} supervisor_config;

typedef struct start_result {
  pid_t worker_pid;
  int error_number;
} start_result;

// The supervisor process

// Unmaps the copy of the host's memory, which would otherwise be duplicated as the host writes to
// it, and then waits for the stop request. Sanitizer state and the dynamic linker's tables are
// unmapped too, so this function calls only `syscall`, whose symbol the first call resolves.
[[noreturn, gnu::noinline, gnu::no_sanitize("address", "thread", "undefined")]]
static void supervise_worker(const supervisor_config *config, pid_t worker_pid) {
  uintptr_t start = 0;
  for (size_t i = 0; i < config->retained_count; i++) {
    const address_range *range = &config->retained_ranges[i];
    if (start < range->start) syscall(SYS_munmap, start, range->start - start);
    if (start < range->end) start = range->end;
  }

  int control_socket = config->control_sockets[CHILD_END], status = 0;
  char request;
  syscall(SYS_read, control_socket, &request, sizeof request);
  // A worker that closed its socket is already exiting, so SIGKILL does not alter its status.
  syscall(SYS_kill, -worker_pid, SIGKILL);
  syscall(SYS_wait4, worker_pid, &status, 0, nullptr);
  syscall(SYS_write, control_socket, &status, sizeof status);
  syscall(SYS_read, control_socket, &request, sizeof request);
  for (;;) syscall(SYS_exit_group, EXIT_SUCCESS);
}

// The supervisor's entry point. The process inherits the helper thread's signal mask, so none of
// the host's signal handlers run.
[[gnu::no_sanitize("address")]] static int run_supervisor(void *data) {
  const supervisor_config *config = data;
  prctl(PR_SET_NAME, "sonde-reaper");
  setpgid(0, 0);
  (void)signal(SIGCHLD, SIG_DFL); // SIG_IGN would discard the worker's status

  start_result result = {};
  char *arguments[] = {(char *)config->worker_path, nullptr};
  result.error_number = posix_spawn(&result.worker_pid, config->worker_path, &config->file_actions,
                                    &config->attributes, arguments, environ);
  close(config->control_sockets[HOST_END]);
  close(config->worker_sockets[HOST_END]);
  close(config->worker_sockets[CHILD_END]);
  send(config->control_sockets[CHILD_END], &result, sizeof result, MSG_NOSIGNAL);
  if (!result.error_number) supervise_worker(config, result.worker_pid);
  return EXIT_FAILURE;
}

// Configuration

// Appends the pages that contain `size` bytes at `start` to `retained_ranges`. Returns false if
// `retained_ranges` is full.
static bool retain_range(supervisor_config *self, uintptr_t start, size_t size) {
  if (self->retained_count == MAX_RETAINED_RANGES) return false;
  uintptr_t mask = getauxval(AT_PAGESZ) - 1;
  self->retained_ranges[self->retained_count++] =
      (address_range){start & ~mask, (start + size + mask) & ~mask};
  return true;
}

// A dl_iterate_phdr callback that retains the address range of `object`. Returns nonzero if the
// supervisor must retain all memory.
static int retain_loaded_object(struct dl_phdr_info *object, size_t, void *config) {
  // Valgrind maps its own memory between the loaded objects, so nothing may be unmapped.
  if (strstr(object->dlpi_name, "/vgpreload_")) return 1;
  uintptr_t start = UINTPTR_MAX, end = 0;
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD) continue;
    if (start > segment->p_vaddr) start = segment->p_vaddr;
    end = segment->p_vaddr + segment->p_memsz; // segments are in ascending order
  }
  return start < end && !retain_range(config, object->dlpi_addr + start, end - start);
}

static int compare_ranges(const void *a, const void *b) {
  uintptr_t first = ((const address_range *)a)->start, second = ((const address_range *)b)->start;
  return (first > second) - (first < second);
}

// Fills `retained_ranges` with the loaded objects and the calling thread's stack, which contains
// the supervisor's stack and thread-local storage. An empty range marks the top of the address
// space.
static void find_retained_ranges(supervisor_config *self) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void *stack;
  size_t stack_size;
  pthread_attr_getstack(&attributes, &stack, &stack_size);
  pthread_attr_destroy(&attributes);

  sonde__block_fork(); // dl_iterate_phdr holds a lock that `fork` does not reset
  bool is_complete = retain_range(self, (uintptr_t)stack, stack_size) &&
                     retain_range(self, getauxval(AT_EXECFN) + getauxval(AT_PAGESZ), 0) &&
                     dl_iterate_phdr(retain_loaded_object, self) == 0;
  sonde__unblock_fork();
  if (!is_complete) self->retained_count = 0;
  qsort(self->retained_ranges, self->retained_count, sizeof(address_range), compare_ranges);
}

// Configures posix_spawn to give the worker default signal handling, its socket as standard input
// and output, and a separate process group, which receives no terminal signals. Returns 0 or an
// errno value.
static int configure_worker(supervisor_config *self) {
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&self->attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&self->attributes, &signals);
  posix_spawnattr_setflags(&self->attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  posix_spawn_file_actions_t *actions = &self->file_actions;
  int socket = self->worker_sockets[CHILD_END];
  int error_number = posix_spawn_file_actions_adddup2(actions, socket, STDIN_FILENO);
  if (!error_number)
    error_number = posix_spawn_file_actions_adddup2(actions, socket, STDOUT_FILENO);
  if (error_number) return error_number;
  return posix_spawn_file_actions_addopen(actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
}

// The host process

// Starts the supervisor without CLONE_VM: the supervisor keeps its privileges if the host drops
// them, so it must not share the host's memory. Returns 0 or an errno value.
[[gnu::no_sanitize("address")]] static int clone_supervisor(supervisor_config *config, pid_t *pid) {
  posix_spawn_file_actions_init(&config->file_actions);
  posix_spawnattr_init(&config->attributes);
  int error_number = configure_worker(config);
  if (!error_number) {
    find_retained_ranges(config);
    alignas(max_align_t) char stack[SUPERVISOR_STACK_SIZE];
    *pid = clone(run_supervisor, stack + sizeof stack, 0, config);
    if (*pid < 0) error_number = errno;
  }
  posix_spawnattr_destroy(&config->attributes);
  posix_spawn_file_actions_destroy(&config->file_actions);
  return error_number;
}

static bool receive_exact_bytes(int socket, void *value, size_t size) {
  ssize_t received;
  do received = recv(socket, value, size, MSG_WAITALL);
  while (received < 0 && errno == EINTR); // `setuid` signals every thread
  return received == (ssize_t)size;
}

static void close_sockets(const sonde__supervisor *self) {
  if (self->control_socket >= 0) close(self->control_socket);
  if (self->worker_socket >= 0) close(self->worker_socket);
}

static void reap_supervisor(pid_t pid) {
  while (pid > 0 && waitpid(pid, nullptr, (int)__WCLONE) < 0 && errno == EINTR) continue;
}

// AddressSanitizer is disabled because it could move `config` off the thread's stack, into memory
// that the supervisor unmaps.
[[gnu::no_sanitize("address")]] int sonde__supervisor_start(sonde__supervisor *self,
                                                            const char *worker_path) {
  supervisor_config config = {
      .worker_path = worker_path, .control_sockets = {-1, -1}, .worker_sockets = {-1, -1}};
  bool has_sockets =
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, config.control_sockets) == 0 &&
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, config.worker_sockets) == 0;
  sonde__supervisor started = {.control_socket = config.control_sockets[HOST_END],
                               .worker_socket = config.worker_sockets[HOST_END]};
  start_result result = {.error_number =
                             has_sockets ? clone_supervisor(&config, &started.pid) : errno};
  if (config.control_sockets[CHILD_END] >= 0) close(config.control_sockets[CHILD_END]);
  if (config.worker_sockets[CHILD_END] >= 0) close(config.worker_sockets[CHILD_END]);
  if (!result.error_number && !receive_exact_bytes(started.control_socket, &result, sizeof result))
    result.error_number = ECHILD;
  started.worker_pid = result.worker_pid;
  if (result.error_number) {
    close_sockets(&started);
    reap_supervisor(started.pid);
  } else {
    *self = started;
  }
  return result.error_number;
}

void sonde__supervisor_terminate(sonde__supervisor *self) {
  if (self->is_terminated) return;
  self->is_terminated = true;
  self->worker_status = SIGKILL; // reported if the supervisor itself was killed
  send(self->control_socket, "", 1, MSG_NOSIGNAL);
  // SIGKILL prevents a tool such as Valgrind from writing a second report for the supervisor. If
  // the host has dropped its privileges, the supervisor exits at end of file instead.
  if (receive_exact_bytes(self->control_socket, &self->worker_status, sizeof self->worker_status))
    kill(self->pid, SIGKILL);
  shutdown(self->control_socket, SHUT_RDWR);
  reap_supervisor(self->pid);
}

int sonde__supervisor_stop(sonde__supervisor *self) {
  sonde__supervisor_terminate(self);
  close_sockets(self);
  return self->worker_status;
}
