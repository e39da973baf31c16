// On a fatal signal, LLVM's signal handler prints the current pass to standard error, restores
// on_fatal_signal as the handler and raises the signal again. Standard error is redirected to a
// memfd, whose contents become the crash report.
#include "compiler/worker/crash_report.h"
#include "compiler/worker/diagnostics.h"
#include <execinfo.h>
#include <llvm-c/ErrorHandling.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

constexpr int MAX_FRAME_COUNT = 64;
constexpr size_t MAX_REPORT_SIZE = (size_t)16 * 1024;

static bool is_installed;
static const char *volatile fatal_error_reason;

// Runs in a signal handler, so it uses neither stdio nor the heap.
void send_crash_report(void) {
  if (!is_installed) return;
  void *frames[MAX_FRAME_COUNT];
  backtrace_symbols_fd(frames, backtrace(frames, MAX_FRAME_COUNT), STDERR_FILENO);

  static char report[MAX_REPORT_SIZE];
  ssize_t size = pread(STDERR_FILENO, report, sizeof report, 0);
  if (size <= 0) return;
  sonde__message_header header = {.type = SONDE__MESSAGE_CRASH_REPORT, .size = (uint64_t)size};
  struct iovec message[] = {{&header, sizeof header}, {report, header.size}};
  if (writev(STDOUT_FILENO, message, 2) < 0) _exit(1); // the host has disconnected
}

// Aborts, because only LLVM's signal handler can print the current pass.
static void on_fatal_error(const char *reason) {
  fatal_error_reason = reason;
  abort();
}

static void on_fatal_signal(int signal_number) {
  if (fatal_error_reason) exit_with_failure("%s", fatal_error_reason);
  send_crash_report();
  (void)raise(signal_number); // SA_RESETHAND has restored the default action
}

void install_crash_handlers(void) {
  int report_file = memfd_create("sonde-crash-report", 0);
  if (report_file < 0) return;
  is_installed = dup2(report_file, STDERR_FILENO) >= 0;
  close(report_file);
  void *frame;
  backtrace(&frame, 1); // the first call loads libgcc, which allocates

  // SA_ONSTACK selects the alternate signal stack that LLVM installs, so that the handler can run
  // after a stack overflow.
  struct sigaction action = {.sa_handler = on_fatal_signal,
                             .sa_flags = (int)(SA_RESETHAND | SA_NODEFER | SA_ONSTACK)};
  const int fatal_signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
  for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++) {
    sigaction(fatal_signals[i], &action, nullptr);
  }
  LLVMEnablePrettyStackTrace();
  LLVMInstallFatalErrorHandler(on_fatal_error);
}
