// The process-wide list of recordings, for the events that affect a whole process: fork, exec and
// SIGKILL.
#ifndef SONDE_TOOLS_RECORDING_LIST_H
#define SONDE_TOOLS_RECORDING_LIST_H

#include "recording.h"

// Adds `recording` to the list, so that its measurements are reset in a forked child. Fails with
// SONDE_BAD_ARGUMENT if another recording of its engine has the same output path.
sonde_status sonde__recordings_add(sonde__recording *recording, sonde_error *error);

// Removes `recording` from the list. Does nothing if `recording` is not in the list.
void sonde__recordings_remove(sonde__recording *recording);

// Sets the `exit_kind` of every recording of `engine`.
void sonde__recordings_set_exit_kind(const sonde_engine *engine,
                                     sonde__recording_exit_kind exit_kind);

// Saves the checkpoints of the recordings of `engine`; see checkpoint.h.
void sonde__recordings_save_checkpoints(const sonde_engine *engine);

// Opens the reports of the recordings of `engine` for `owner`; see retained_report.h.
void sonde__recordings_retain_reports(const sonde_engine *engine, uid_t owner);

// Returns the recording of `engine` for the tool `id`, or nullptr. It is valid until the tool is
// stopped.
sonde__recording *sonde__recordings_find(const sonde_engine *engine, const char *id);

// Returns true if `engine` has a recording for the tool `id`.
bool sonde__recordings_contain(const sonde_engine *engine, const char *id);

#endif
