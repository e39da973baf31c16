// Finalization of the tools when the process ends before the launcher finalizes them: by `exit`,
// `_exit`, `exec`, a crash, or a signal whose default action is termination. The process then ends
// as it would without tools.
//
// The state behind these functions is process-wide, like signal dispositions. A signal is handled
// only while its disposition would otherwise be SIG_DFL.
#ifndef SONDE_CLI_EXIT_HOOKS_H
#define SONDE_CLI_EXIT_HOOKS_H

#include <signal.h>
#include <sonde/engine.h>

// Specifies which code controls the guest and the exit status.
typedef enum sonde__process_owner {
  // A termination signal unwinds the guest. A failure to write a report changes exit status 0 to 1.
  SONDE__OWNED_BY_LAUNCHER,
  // A thread never continues after a fatal signal, and the exit status never changes.
  SONDE__OWNED_BY_HOST,
  // Like SONDE__OWNED_BY_HOST, but a failure to write a report changes exit status 0 to 1.
  SONDE__OWNED_BY_INTERPRETER,
} sonde__process_owner;

// Starts monitoring process termination, unless no tool of `engine` needs finalization. `tools` is
// the null-terminated tool list of `engine`.
void sonde__exit_hooks_start(sonde_engine *engine, const sonde_tool *const *tools,
                             sonde__process_owner owner);

// Sets the context that a termination signal stops. Reset it to nullptr before deleting the
// context.
void sonde__exit_hooks_set_context(sonde_context *context);

// Returns the termination signal that was received, or 0.
int sonde__exit_hooks_get_signal(void);

// If a termination signal was received, finalizes the tools and ends the process with that signal.
void sonde__exit_hooks_check_signal(void);

// Stops monitoring. Call before deleting the engine. Also calls sonde__exit_hooks_check_signal.
void sonde__exit_hooks_stop(void);

// Disposes the finalized `tools` of an engine that cannot be deleted, so that they release their
// external resources, such as the socket of --dap. `tools` is null-terminated.
void sonde__stop_tools(sonde_engine *engine, const sonde_tool *const *tools);

// While monitoring is inactive, the predicates below return false,
// sonde__exit_hooks_set_default_action installs SIG_DFL, and the other functions finalize no tools.

// Returns true if a handler currently replaces the default action of `signal_number`.
bool sonde__exit_hooks_handles_signal(int signal_number);

// Restores the default action of `signal_number`. For a fatal signal during monitoring, installs a
// handler that finalizes the tools before that action. Async-signal-safe.
void sonde__exit_hooks_set_default_action(int signal_number);

// Returns true if `handler` is the handler that replaces SIG_DFL.
bool sonde__exit_hooks_is_default_handler(sighandler_t handler);

// Call sonde__exit_hooks_prepare_exit before `_exit`, and sonde__exit_hooks_prepare_exec before
// `exec`. Both finalize the tools and are async-signal-safe. If the `exec` fails, call
// sonde__exit_hooks_handle_exec_failure to restart the recording tools.
void sonde__exit_hooks_prepare_exit(void);
void sonde__exit_hooks_prepare_exec(void);
void sonde__exit_hooks_handle_exec_failure(void);

// Writes the reports and restarts the recording tools. Call before a C library function, such as
// `daemon`, that ends this process without calling the `_exit` wrapper.
void sonde__exit_hooks_save_reports(void);

// Keeps the reports writable. Call before the effective user changes to `user_id`, or with -1
// before the root directory changes.
void sonde__exit_hooks_prepare_privilege_drop(uid_t user_id);

#endif
