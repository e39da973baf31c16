// A timeline of calls in Chrome's trace event format. Events are buffered and then appended to a
// temporary file to keep memory use constant, and are copied from it into a report. The file is
// open only during an append, so the program can neither close nor inherit its descriptor.
//
// Each call is one complete event, written when the call ends. Separate begin and end events would
// be mismatched for coroutines, because Chrome DevTools pairs them on one stack for all tracks.
#ifndef SONDE_PROFILE_TIMELINE_H
#define SONDE_PROFILE_TIMELINE_H

#include "functions.h"

// Initialize with {}. Events are discarded while the timeline is closed.
typedef struct sonde__timeline {
  FILE *spool; // a memory stream over `buffer`, for the events that are not yet in the file
  char *buffer;
  size_t buffer_size;
  uint32_t call_count;
  const sonde__run *run;    // its directory holds the temporary file while this process is a member
  char file_path[PATH_MAX]; // empty until the file is created
  off_t file_size;
  uint64_t start_time; // a sonde__get_monotonic_time value
  int process_id;
} sonde__timeline;

typedef struct sonde__timed_call {
  uint32_t track;
  const sonde__function *function;
  // The interval must be strictly inside the caller's interval, because viewers round timestamps.
  uint64_t start, end;
} sonde__timed_call;

// sonde__timeline_open is idempotent. sonde__timeline_close discards the recorded events.
sonde_status sonde__timeline_open(sonde__timeline *self, const sonde__run *run, sonde_error *error);
void sonde__timeline_close(sonde__timeline *self);

// Discards the parent's events in a forked child, without changing the parent's file.
void sonde__timeline_restart_in_child(sonde__timeline *self);

void sonde__timeline_set_track_name(sonde__timeline *self, uint32_t track, const char *kind,
                                    uint32_t number);

// Writes `call` to `out`, which is the spool or a report started by sonde__timeline_begin_report.
void sonde__timeline_write_call(sonde__timeline *self, sonde__timed_call call, FILE *out);

// Spools the events of `report`, the timeline of another process. Returns false and sets errno on
// failure.
[[nodiscard]] bool sonde__timeline_add_report(sonde__timeline *self, FILE *report);

// Writes the report header and the spooled events. Returns false and sets errno if events were
// lost.
[[nodiscard]] bool sonde__timeline_begin_report(sonde__timeline *self, FILE *out);
void sonde__timeline_end_report(FILE *out);

#endif
