// The service of the tools that measure a program: coverage, profile, trace, allocations and
// script. A host uses it to measure a single call or test.
//
//   void *service;
//   sonde_service_find(engine, "coverage", SONDE_RECORDER_SERVICE, &service, &error);
//   sonde_recorder *coverage = service;
//   coverage->reset(coverage, &error);
//   sonde_program_run(test, nullptr, nullptr, &error);
//   coverage->write(coverage, ".json", out, &error);
#ifndef SONDE_RECORDER_H
#define SONDE_RECORDER_H

#include <sonde/tool.h>

SONDE_BEGIN_C

// A tool starts recording when it is created. `stop` keeps the results, and `reset` discards them.
// `start` and `stop` are idempotent.
//
// Ownership: each function borrows its arguments.
// Threads:   any, one at a time. Guest code may run concurrently.
// Errors:    SONDE_NO_MEMORY; SONDE_BAD_ARGUMENT for a `format` that the tool does not support. A
//            failed write sets the error indicator of `out`.
typedef struct sonde_recorder sonde_recorder;
struct sonde_recorder {
  sonde_status (*start)(sonde_recorder *self, sonde_error *error);
  sonde_status (*stop)(sonde_recorder *self, sonde_error *error);
  sonde_status (*reset)(sonde_recorder *self, sonde_error *error);
  // Writes the current results. `format` is a report file extension, or "" for the summary.
  sonde_status (*write)(sonde_recorder *self, const char *format, FILE *out, sonde_error *error);
};

#define SONDE_RECORDER_SERVICE "recorder"

SONDE_END_C

#endif
