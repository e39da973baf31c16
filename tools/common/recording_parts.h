// The recordings of a run that has a *collector*: the process of `sonde exec`, which outlives the
// run's command and is the only one to write the report.
//
// The collector creates one *parts directory* for each of its recordings. Every other process saves
// its results there as one *part*, without reading the results of another process or acquiring a
// lock. A parts directory contains:
//
//   members        see membership.h
//   directory      a symbolic link to the base directory of relative paths and globs
//   report         a symbolic link to the collector's report, if any
//   NAME.partial   the checkpoint of a process that has not finished; initially empty
//   NAME.part      the results of a process that has finished
#ifndef SONDE_TOOLS_RECORDING_PARTS_H
#define SONDE_TOOLS_RECORDING_PARTS_H

#include "recording.h"

// Functions for the processes of the command

// If the output name of `self` denotes a parts directory, sets `self->is_part_only`, and replaces
// the base directory of the source filter with the collector's. Returns the name that selects the
// report format.
const char *sonde__parts_parse_output_name(sonde__recording *self);

// Finds the parts directory for `self`, if any. A recording with a separate report also adds its
// results to that of an enclosing `sonde exec`. Call after the tool is attached.
void sonde__parts_join(sonde__recording *self);

// Selects a new name for the part of this process. Call in a forked child.
void sonde__parts_reset_name(sonde__recording *self);

// Saves the results of `self` as a part, if it has a parts directory and the run has not ended. The
// caller holds `self->lock`.
sonde_status sonde__parts_save(sonde__recording *self, sonde_error *error);

// Deletes the checkpoint of this process, if it has not saved its part, and ends its membership.
void sonde__parts_leave(sonde__recording *self);

// Functions for the collector

// Creates the parts directory of `self` in `run_directory`, and stops the measurement of this
// process. Sets `*output_name` to the value of the tool's option that selects this directory. The
// caller frees it.
sonde_status sonde__parts_create_directory(sonde__recording *self, const char *run_directory,
                                           char **output_name, sonde_error *error);

// Adds the parts that have been saved to the results of `self`, and deletes them.
void sonde__parts_collect(sonde__recording *self);

// Ends the run, so that no process can save another part. Collects the remaining parts and the
// checkpoints, and calls `on_unfinished` with the description of each process that has no part.
void sonde__parts_close(sonde__recording *self,
                        void (*on_unfinished)(void *data, const char *process), void *data);

#endif
