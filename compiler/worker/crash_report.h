// Sends the host a stack trace, and the name of LLVM's current pass, when the worker crashes.
#ifndef SONDE_WORKER_CRASH_REPORT_H
#define SONDE_WORKER_CRASH_REPORT_H

// Installs the handlers for fatal signals and LLVM errors, and redirects standard error into the
// report.
void install_crash_handlers(void);

// Sends the host a crash report with the current stack trace. Does nothing unless
// install_crash_handlers has succeeded.
void send_crash_report(void);

#endif
