// A *run* is the set of processes whose results are summed into one report file. Its processes
// coordinate through a directory below /tmp/sonde-UID, which the last process removes. If that
// process is killed or does not use Sonde, the next run of the same user removes the directory,
// whatever its report.
//
// A process joins the current run if the run still has a member, or if one of the run's *anchors*
// is the process itself or its ancestor. Otherwise it starts a new run. An anchor is a member that
// called exec, or the outermost process for which SONDE_OPTIONS was set.
//
// The run of `sonde exec` needs no anchors, because its collector determines when it ends; see
// recording_parts.h.
#ifndef SONDE_TOOLS_RUN_H
#define SONDE_TOOLS_RUN_H

#include "membership.h"
#include <limits.h>

// One process's state in a run. Initialize with {}.
typedef struct sonde__run {
  sonde__membership membership;
  int lock_fd; // valid between sonde__run_begin_leave and sonde__run_end_leave
  char report_path[PATH_MAX];
  char directory[PATH_MAX];
  char previous_path[PATH_MAX]; // the previous run's report, until this run has written one
  char sum_path[PATH_MAX];      // the results of the members that have left, if any
} sonde__run;

// Joins or starts the run for the absolute `report_path`. Renames the previous run's report to
// `previous_path`, so that it cannot be mistaken for this run's if the process is killed.
// `is_from_environment` specifies whether SONDE_OPTIONS named the report. On failure the process is
// not a member. Returns true if it started a new run.
bool sonde__run_join(sonde__run *self, const char *report_path, bool is_from_environment);

// Joins the run of a collector, whose parts directory is `directory`. Returns false on failure.
bool sonde__run_join_directory(sonde__run *self, const char directory[static PATH_MAX]);

// Locks the run for `report_path`, and ends the membership, if any. If `becomes_anchor`, the run
// continues in this process and its descendants. Sets `*is_last` if no other process can add to the
// run. Returns false, with nothing locked, if the directory cannot be used.
[[nodiscard]] bool sonde__run_begin_leave(sonde__run *self, const char *report_path,
                                          bool becomes_anchor, bool *is_last);

// Unlocks the run, and removes its directory if `is_last`. Restores the previous run's report if
// there is neither a new report nor a member that could write one.
void sonde__run_end_leave(sonde__run *self, bool is_last);

#endif
