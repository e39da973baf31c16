#include "interposers.h"
#include "exit_hooks.h"
#include "symbol_redirection.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// clang-tidy mistakes `typeof(function)` for a parenthesized expression.
// NOLINTBEGIN(*-redundant-parentheses)

static struct {
  typeof(sigaction) *sigaction;
  typeof(signal) *signal, *sysv_signal;
  typeof(raise) *raise;
  typeof(kill) *kill;
  typeof(_exit) *_exit, *iso_exit;
  typeof(daemon) *daemon;
  typeof(setuid) *setuid, *seteuid;
  typeof(setreuid) *setreuid;
  typeof(setresuid) *setresuid;
  typeof(chroot) *chroot;
  typeof(execve) *execve, *execvpe;
  typeof(fexecve) *fexecve;
  typeof(execveat) *execveat;
  void *execv, *execvp, *execl, *execle, *execlp; // their wrappers call execve or execvpe instead
} originals;

// Signal dispositions

// Reinstalls the handler that replaces SIG_DFL. The sonde__exit_hooks_handles_signal check also
// prevents infinite recursion through the `sigaction` wrapper.
static void restore_default_action(int signal_number) {
  if (sonde__exit_hooks_handles_signal(signal_number))
    sonde__exit_hooks_set_default_action(signal_number);
}

static int intercept_sigaction(int signal_number, const struct sigaction *action,
                               struct sigaction *old_action) {
  bool sets_default = action && action->sa_handler == SIG_DFL;
  if (originals.sigaction(signal_number, action, old_action) != 0) return -1;
  if (old_action && sonde__exit_hooks_is_default_handler(old_action->sa_handler))
    *old_action = (struct sigaction){.sa_handler = SIG_DFL};
  if (sets_default) restore_default_action(signal_number);
  return 0;
}

static sighandler_t set_handler(typeof(signal) *original, int signal_number, sighandler_t handler) {
  sighandler_t old_handler = original(signal_number, handler);
  if (old_handler != SIG_ERR && handler == SIG_DFL) restore_default_action(signal_number);
  return sonde__exit_hooks_is_default_handler(old_handler) ? SIG_DFL : old_handler;
}

static sighandler_t intercept_signal(int signal_number, sighandler_t handler) {
  return set_handler(originals.signal, signal_number, handler);
}

// glibc redirects `signal` to this function in code that is compiled as strict ISO C.
static sighandler_t intercept_sysv_signal(int signal_number, sighandler_t handler) {
  return set_handler(originals.sysv_signal, signal_number, handler);
}

// The kernel restores SIG_DFL when it calls a handler that has SA_RESETHAND. Such a handler usually
// ends the process by sending its signal again.
static void restore_default_action_after_reset(int signal_number) {
  struct sigaction action;
  if (signal_number > 0 && originals.sigaction(signal_number, nullptr, &action) == 0 &&
      action.sa_handler == SIG_DFL) {
    restore_default_action(signal_number);
  }
}

static int intercept_raise(int signal_number) {
  restore_default_action_after_reset(signal_number);
  return originals.raise(signal_number);
}

static int intercept_kill(pid_t process_id, int signal_number) {
  restore_default_action_after_reset(signal_number);
  return originals.kill(process_id, signal_number);
}

// Wrappers of the functions that end the process

static void intercept_raw_exit(int status) {
  sonde__exit_hooks_prepare_exit();
  originals._exit(status);
}

static void intercept_iso_exit(int status) {
  sonde__exit_hooks_prepare_exit();
  originals.iso_exit(status);
}

static int intercept_daemon(int keeps_directory, int keeps_streams) {
  sonde__exit_hooks_save_reports();
  return originals.daemon(keeps_directory, keeps_streams);
}

// Wrappers of the functions that drop privileges

static void prepare_user_change(uid_t effective_id) {
  if (geteuid() == 0 && effective_id != 0 && effective_id != (uid_t)-1)
    sonde__exit_hooks_prepare_privilege_drop(effective_id);
}

static int intercept_setuid(uid_t user_id) {
  prepare_user_change(user_id);
  return originals.setuid(user_id);
}

static int intercept_seteuid(uid_t effective_id) {
  prepare_user_change(effective_id);
  return originals.seteuid(effective_id);
}

static int intercept_setreuid(uid_t real_id, uid_t effective_id) {
  prepare_user_change(effective_id);
  return originals.setreuid(real_id, effective_id);
}

static int intercept_setresuid(uid_t real_id, uid_t effective_id, uid_t saved_id) {
  prepare_user_change(effective_id);
  return originals.setresuid(real_id, effective_id, saved_id);
}

static int intercept_chroot(const char *path) {
  sonde__exit_hooks_prepare_privilege_drop((uid_t)-1);
  return originals.chroot(path);
}

// Wrappers of the exec functions. Some tools cannot continue after finalization, so the tools are
// not finalized if the exec is certain to fail.

static bool is_executable(int directory_fd, const char *path) {
  return faccessat(directory_fd, path, X_OK, AT_EACCESS) == 0;
}

static bool is_in_search_path(const char *file) {
  const char *directories = getenv("PATH");
  if (strchr(file, '/')) return is_executable(AT_FDCWD, file);
  if (!directories) return true; // the default search path applies
  for (const char *end;; directories = end + 1) {
    end = strchrnul(directories, ':');
    int length = (int)(end - directories);
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%.*s%s%s", length, directories, length ? "/" : "", file) <
            PATH_MAX &&
        is_executable(AT_FDCWD, path)) {
      return true;
    }
    if (!*end) return false;
  }
}

static int handle_exec_failure(void) {
  int saved_errno = errno;
  sonde__exit_hooks_handle_exec_failure();
  errno = saved_errno;
  return -1;
}

#define CALL_EXEC(may_succeed, name, ...)                                                       \
  ((may_succeed)                                                                                \
       ? (sonde__exit_hooks_prepare_exec(), originals.name(__VA_ARGS__), handle_exec_failure()) \
       : originals.name(__VA_ARGS__))

static int intercept_execve(const char *path, char *const arguments[], char *const environment[]) {
  return CALL_EXEC(is_executable(AT_FDCWD, path), execve, path, arguments, environment);
}

static int intercept_execvpe(const char *file, char *const arguments[], char *const environment[]) {
  return CALL_EXEC(is_in_search_path(file), execvpe, file, arguments, environment);
}

static int intercept_fexecve(int fd, char *const arguments[], char *const environment[]) {
  return CALL_EXEC(true, fexecve, fd, arguments, environment);
}

static int intercept_execveat(int fd, const char *path, char *const arguments[],
                              char *const environment[], int flags) {
  return CALL_EXEC(!*path || is_executable(fd, path), execveat, fd, path, arguments, environment,
                   flags);
}

static int intercept_execv(const char *path, char *const arguments[]) {
  return intercept_execve(path, arguments, environ);
}

static int intercept_execvp(const char *file, char *const arguments[]) {
  return intercept_execvpe(file, arguments, environ);
}

// Calls `exec` with the null-terminated list that starts with `first` and continues in `rest`. If
// `has_environment`, the environment follows the list. Avoids malloc, which is unsafe after
// `vfork`.
static int call_exec_with_argument_list(typeof(execve) *exec, const char *file, const char *first,
                                        va_list rest, bool has_environment) {
  va_list copy;
  va_copy(copy, rest);
  size_t count = 0;
  for (const char *argument = first; argument; argument = va_arg(copy, const char *)) count++;
  va_end(copy);
  char **arguments = alloca((count + 1) * sizeof *arguments);
  arguments[0] = (char *)first;
  for (size_t i = 1; i <= count; i++) arguments[i] = va_arg(rest, char *);
  return exec(file, arguments, has_environment ? va_arg(rest, char *const *) : environ);
}

#define DEFINE_LIST_EXEC(name, exec, has_environment)                                       \
  static int intercept_##name(const char *file, const char *first, ...) {                   \
    va_list rest;                                                                           \
    va_start(rest, first);                                                                  \
    int result =                                                                            \
        call_exec_with_argument_list(intercept_##exec, file, first, rest, has_environment); \
    va_end(rest);                                                                           \
    return result;                                                                          \
  }

DEFINE_LIST_EXEC(execl, execve, false)
DEFINE_LIST_EXEC(execle, execve, true)
DEFINE_LIST_EXEC(execlp, execvpe, false)

// NOLINTEND(*-redundant-parentheses)

#define REDIRECTION(name, wrapper) {#name, (void *)(wrapper), (void **)&originals.name}

static void redirect_functions(void) {
  static const sonde__redirection redirections[] = {
      REDIRECTION(sigaction, intercept_sigaction),
      REDIRECTION(signal, intercept_signal),
      REDIRECTION(sysv_signal, intercept_sysv_signal),
      REDIRECTION(raise, intercept_raise),
      REDIRECTION(kill, intercept_kill),
      REDIRECTION(_exit, intercept_raw_exit),
      {"_Exit", (void *)intercept_iso_exit, (void **)&originals.iso_exit},
      REDIRECTION(daemon, intercept_daemon),
      REDIRECTION(setuid, intercept_setuid),
      REDIRECTION(seteuid, intercept_seteuid),
      REDIRECTION(setreuid, intercept_setreuid),
      REDIRECTION(setresuid, intercept_setresuid),
      REDIRECTION(chroot, intercept_chroot),
      REDIRECTION(execve, intercept_execve),
      REDIRECTION(execvpe, intercept_execvpe),
      REDIRECTION(fexecve, intercept_fexecve),
      REDIRECTION(execveat, intercept_execveat),
      REDIRECTION(execv, intercept_execv),
      REDIRECTION(execvp, intercept_execvp),
      REDIRECTION(execl, intercept_execl),
      REDIRECTION(execle, intercept_execle),
      REDIRECTION(execlp, intercept_execlp),
      {},
  };
  sonde__redirect_symbols(redirections);
}

void sonde__install_interposers(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, redirect_functions);
}
