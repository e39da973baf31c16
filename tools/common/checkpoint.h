// Checkpoints preserve the results of a process that SIGKILL ends. A checkpoint is a JSON report of
// one process, at REPORT.PID.partial, which is deleted when that process writes its report. Under
// `sonde exec` it is in the parts directory instead; see recording_parts.h.
#ifndef SONDE_TOOLS_CHECKPOINT_H
#define SONDE_TOOLS_CHECKPOINT_H

#include "recording.h"

// Replaces this process's checkpoint if the results have changed. On failure the old checkpoint is
// preserved. Guest code may be running. The caller holds `recording->control_lock`.
void sonde__checkpoint_save(sonde__recording *recording);

// Deletes this process's checkpoint, if any. `recording` must be detached.
void sonde__checkpoint_delete(const sonde__recording *recording);

// Deletes the checkpoints of all processes for the absolute `report_path`.
void sonde__checkpoint_delete_all(const char *report_path);

// Adds the checkpoints of other processes to the results of `recording`, and deletes them. The
// caller holds `recording->lock` and the run's lock, and the run has no members.
void sonde__checkpoint_recover_all(sonde__recording *recording);

#endif
