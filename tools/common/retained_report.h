// A report file that is opened before the process changes its user or its root directory, so that
// the process can still write it. The report is then written in place instead of being replaced.
//
// The callers of these functions hold `recording->lock`.
#ifndef SONDE_TOOLS_RETAINED_REPORT_H
#define SONDE_TOOLS_RETAINED_REPORT_H

#include <sonde/base.h>
#include <stdio.h>
#include <sys/types.h>

typedef struct sonde__recording sonde__recording;

// Initialize with {}. The streams are private files, which a forked child cannot use.
typedef struct sonde__retained_report {
  FILE *report;
  FILE *sum;        // the run's earlier results, or nullptr if there are none
  pid_t process_id; // the process that opened the streams, or 0
} sonde__retained_report;

// Creates and opens the report of `recording`, and makes `owner` its owner unless that is -1. Does
// nothing if the run has another member, which would replace the file.
void sonde__retained_report_open(sonde__recording *recording, uid_t owner);

// Returns true if the report is open and the run's directory is no longer accessible.
bool sonde__retained_report_is_needed(const sonde__recording *recording);

// Writes the sum of the results of `recording` and the run's earlier results.
sonde_status sonde__retained_report_write(sonde__recording *recording, sonde_error *error);

void sonde__retained_report_close(sonde__retained_report *self);

#endif
