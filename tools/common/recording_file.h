// The report file of a recording, to which every process of a run adds its results.
#ifndef SONDE_TOOLS_RECORDING_FILE_H
#define SONDE_TOOLS_RECORDING_FILE_H

#include "recording.h"

// Adds this process to the set of processes that share the report at `self->output_path`; see
// run.h.
void sonde__recording_join_run(sonde__recording *self);

// Replaces the report file with the sum of this process's results and the run's earlier results,
// and leaves the run. The caller holds `self->lock`.
sonde_status sonde__recording_write_file(sonde__recording *self, sonde__report_context report,
                                         sonde_error *error);

// The callers of the next four functions hold `self->lock`.

// Writes the results to `out` in the format that sonde__recording_add_part reads. Returns false and
// sets errno on failure.
[[nodiscard]] bool sonde__recording_write_part(const sonde__recording *self, FILE *out);

// Adds the results of another process, from the file at `path`, to those of `self`.
sonde_status sonde__recording_add_part(sonde__recording *self, const char *path,
                                       sonde_error *error);

// Like sonde__recording_add_part, but reads `in`, which is nullptr if `path` could not be opened.
sonde_status sonde__recording_read_part(sonde__recording *self, FILE *in, const char *path,
                                        sonde_error *error);

// Returns the contents of a checkpoint, which the caller frees, or nullptr on allocation failure.
// Opens no descriptor.
char *sonde__recording_format_checkpoint(const sonde__recording *self, size_t *length);

// Leaves the run, if this process is still a member, without changing the report.
void sonde__recording_leave_run(sonde__recording *self);

#endif
