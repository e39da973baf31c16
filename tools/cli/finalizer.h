// A process-wide thread that finalizes the tools on request. The requesting thread may be in a
// signal handler, on a small stack or holding a lock, so it cannot finalize them itself.
// Between requests, the thread saves checkpoints.
#ifndef SONDE_CLI_FINALIZER_H
#define SONDE_CLI_FINALIZER_H

#include <signal.h>
#include <sonde/engine.h>

// Starts the finalizer thread, which is also restarted in each forked child. Returns false if the
// thread cannot be created.
[[nodiscard]] bool sonde__finalizer_start(sonde_engine *engine);
void sonde__finalizer_stop(void);

// Sets the context that a termination signal stops. `context` may be nullptr.
void sonde__finalizer_set_context(sonde_context *context);

// The remaining functions are async-signal-safe.

// Returns whether the finalizer thread runs in the calling process. The result is false in a child
// that was created without fork handlers, as by `vfork`.
bool sonde__finalizer_is_running(void);

// Requests tool finalization, and waits at most `timeout_ms` for it to complete. Returns false if a
// tool failed or the timeout expired. If `precedes_exec`, this process remains part of each
// report's run (see run.h) after the `exec`.
bool sonde__finalizer_run(bool precedes_exec, int timeout_ms);

// Terminates the guest. If the guest does not return to the launcher before a timeout, finalizes
// the tools and ends the process with `signal_number`. Only the first signal has an effect.
void sonde__finalizer_request_termination(int signal_number);

// Blocks in the handler of `signal_number` while the tools are finalized and the process ends with
// that signal. Returns only if finalization stalls, so that the interrupted code can release its
// locks. The calling thread then receives the signal again. `context` is the handler's argument.
void sonde__finalizer_wait_for_termination(int signal_number, const ucontext_t *context);

// Returns the first `signal_number` that was passed to either function above, or 0.
int sonde__finalizer_get_signal(void);

// Returns true if `info` describes the signal that is sent when a termination exceeds
// SONDE__FINALIZATION_TIMEOUT_MS.
bool sonde__finalizer_is_timeout_signal(const siginfo_t *info);

// Ends the process by the default action of `signal_number`.
[[noreturn]] void sonde__terminate_process_by_signal(int signal_number);

// Bounds the wait for finalization, which deadlocks if it needs a lock that a blocked or crashed
// thread holds.
static constexpr int SONDE__FINALIZATION_TIMEOUT_MS = 60'000;

#endif
