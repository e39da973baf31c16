#include "exit_hooks.h"
#include "finalizer.h"
#include "interposers.h"
#include "recording_list.h"
#include <errno.h>
#include <sonde/compiler.h>
#include <stdlib.h>

constexpr int CRASH_TIMEOUT_MS = 10'000;

// The engine passed to sonde__exit_hooks_start, or nullptr while monitoring is stopped.
static sonde_engine *monitored_engine;
static const sonde_tool *const *monitored_tools;
static sonde__process_owner process_owner;

static bool is_crash_signal(int signal_number) {
  return signal_number == SIGSEGV || signal_number == SIGBUS || signal_number == SIGILL ||
         signal_number == SIGFPE || signal_number == SIGABRT || signal_number == SIGSYS ||
         signal_number == SIGTRAP;
}

// Returns true if `signal_number` can be handled and its default action ends the process.
static bool is_fatal_signal(int signal_number) {
  static const int other_signals[] = {SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU,
                                      SIGCONT, SIGCHLD, SIGURG,  SIGWINCH};
  for (size_t i = 0; i < sizeof other_signals / sizeof *other_signals; i++) {
    if (signal_number == other_signals[i]) return false;
  }
  return true;
}

// After a crash the thread cannot continue, and SIGQUIT requests a core dump of the current state.
// In both cases the thread stays in the handler, and the guest is not unwound.
static void on_fatal_signal(int signal_number, siginfo_t *info, void *context) {
  if (!sonde__finalizer_is_running() ||
      (sonde__finalizer_get_signal() && sonde__finalizer_is_timeout_signal(info))) {
    sonde__terminate_process_by_signal(signal_number);
  }
  if (is_crash_signal(signal_number) || signal_number == SIGQUIT) {
    sonde__finalizer_run(false, CRASH_TIMEOUT_MS);
    sonde__terminate_process_by_signal(signal_number);
  }
  int saved_errno = errno;
  if (process_owner != SONDE__OWNED_BY_LAUNCHER) {
    sonde__finalizer_wait_for_termination(signal_number, context);
  } else {
    sonde__finalizer_request_termination(signal_number);
  }
  errno = saved_errno;
}

bool sonde__exit_hooks_is_default_handler(sighandler_t handler) {
  return sonde__finalizer_is_running() &&
         handler == (struct sigaction){.sa_sigaction = on_fatal_signal}.sa_handler;
}

bool sonde__exit_hooks_handles_signal(int signal_number) {
  return sonde__finalizer_is_running() && is_fatal_signal(signal_number);
}

void sonde__exit_hooks_set_default_action(int signal_number) {
  struct sigaction action = {.sa_handler = SIG_DFL};
  if (sonde__exit_hooks_handles_signal(signal_number)) {
    action = (struct sigaction){.sa_sigaction = on_fatal_signal,
                                .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
  }
  sigaction(signal_number, &action, nullptr);
}

static void reset_default_actions(void) {
  for (int signal_number = 1; signal_number < NSIG; signal_number++) {
    struct sigaction action;
    if (is_fatal_signal(signal_number) && sigaction(signal_number, nullptr, &action) == 0 &&
        (action.sa_handler == SIG_DFL || action.sa_sigaction == on_fatal_signal)) {
      sonde__exit_hooks_set_default_action(signal_number);
    }
  }
}

// Finalizes the tools on the finalizer thread. Returns false if finalization fails or times out.
// Does not return if a termination signal was received.
static bool finalize_tools_before_exit(bool precedes_exec) {
  if (!sonde__finalizer_is_running()) return true;
  bool succeeded = sonde__finalizer_run(precedes_exec, SONDE__FINALIZATION_TIMEOUT_MS);
  if (sonde__finalizer_get_signal())
    sonde__terminate_process_by_signal(sonde__finalizer_get_signal());
  return succeeded;
}

void sonde__exit_hooks_prepare_exit(void) {
  finalize_tools_before_exit(false);
  if (monitored_engine) sonde_engine_stop_compiler(monitored_engine);
}

void sonde__exit_hooks_prepare_exec(void) {
  finalize_tools_before_exit(true);
  if (monitored_engine) sonde_engine_stop_compiler(monitored_engine);
}

// glibc allows an exit handler to call `exit`, and then runs the remaining handlers.
static void on_process_exit(int status, void *) {
  if (process_owner == SONDE__OWNED_BY_HOST) return;
  if (!finalize_tools_before_exit(false) && status == EXIT_SUCCESS) exit(EXIT_FAILURE);
}

void sonde__stop_tools(sonde_engine *engine, const sonde_tool *const *tools) {
  for (; *tools; tools++) (void)sonde_tool_stop(engine, (*tools)->id, nullptr);
}

// A host may run guest code in its exit handlers and destructors. They all run before a destructor
// of the lowest priority in a library that the host depends on.
[[gnu::destructor(101)]] static void finalize_tools_of_host(void) {
  if (process_owner != SONDE__OWNED_BY_LAUNCHER && finalize_tools_before_exit(false))
    sonde__stop_tools(monitored_engine, monitored_tools);
}

// Stops and restarts each recording tool. The new tool instance joins the run of the instance that
// it replaces, so the results of both instances are summed.
static void restart_recordings(void) {
  for (const sonde_tool *const *tool = monitored_tools; *tool; tool++) {
    if (!sonde__recordings_contain(monitored_engine, (*tool)->id)) continue;
    sonde_error error = {};
    if (sonde_tool_stop(monitored_engine, (*tool)->id, &error) != SONDE_OK ||
        sonde_tool_start(monitored_engine, (*tool)->id, &error) != SONDE_OK) {
      fprintf(stderr, "sonde: %s\n", sonde_error_message(&error));
    }
    sonde_error_clear(&error);
  }
}

void sonde__exit_hooks_handle_exec_failure(void) {
  if (sonde__finalizer_is_running()) restart_recordings();
}

void sonde__exit_hooks_save_reports(void) {
  if (!sonde__finalizer_is_running()) return;
  sonde__recordings_set_exit_kind(monitored_engine, SONDE__ENDS_BY_EXEC);
  restart_recordings();
}

void sonde__exit_hooks_prepare_privilege_drop(uid_t user_id) {
  if (sonde__finalizer_is_running()) sonde__recordings_retain_reports(monitored_engine, user_id);
}

void sonde__exit_hooks_start(sonde_engine *engine, const sonde_tool *const *tools,
                             sonde__process_owner owner) {
  monitored_engine = engine;
  process_owner = owner;
  monitored_tools = tools;
  bool has_finalizer = sonde_engine_needs_finalization(engine) && sonde__finalizer_start(engine);
  // The launcher stops the compiler before an `exec` even without tools.
  if (has_finalizer || owner == SONDE__OWNED_BY_LAUNCHER) sonde__install_interposers();
  if (!has_finalizer) return;
  static bool has_exit_handlers;
  if (!has_exit_handlers) {
    has_exit_handlers = on_exit(on_process_exit, nullptr) == 0 &&
                        at_quick_exit(sonde__exit_hooks_prepare_exit) == 0;
  }
  reset_default_actions();
}

void sonde__exit_hooks_set_context(sonde_context *context) {
  if (sonde__finalizer_is_running()) sonde__finalizer_set_context(context);
}

int sonde__exit_hooks_get_signal(void) {
  return sonde__finalizer_get_signal();
}

void sonde__exit_hooks_check_signal(void) {
  int signal_number = sonde__finalizer_get_signal();
  if (!signal_number) return;
  finalize_tools_before_exit(false);
  sonde__terminate_process_by_signal(signal_number);
}

static void stop_finalizer(void) {
  if (!sonde__finalizer_is_running()) return;
  sonde__exit_hooks_check_signal();
  sonde__finalizer_stop();
  reset_default_actions();
  sonde__exit_hooks_check_signal();
}

void sonde__exit_hooks_stop(void) {
  stop_finalizer();
  monitored_engine = nullptr;
}
