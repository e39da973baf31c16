// The common base of the measuring tools: report formats, a source filter and the recorder service.
// A tool's data starts with a sonde__recording, whose `methods` implement the tool-specific parts.
#ifndef SONDE_TOOLS_RECORDING_H
#define SONDE_TOOLS_RECORDING_H

#include "retained_report.h"
#include "run.h"
#include "source_filter.h"
#include <pthread.h>
#include <sonde/recorder.h>

// The output streams and the source filter that a format writer uses.
typedef struct sonde__report_context {
  FILE *out;
  FILE *diagnostics; // nullptr for a checkpoint, whose writer must not open a descriptor
  const sonde__source_filter *source_filter;
} sonde__report_context;

// A list of formats is terminated by {} and searched in order, so ".speedscope.json" must precede
// ".json". The extension "" denotes the summary.
typedef struct sonde__report_format {
  const char *extension;
  // Returns false and sets errno on failure. The caller checks `report->out` for errors.
  bool (*write)(void *results, const sonde__report_context *report);
} sonde__report_format;

// Sets `*out` to the format whose extension matches the file name `name`, or to the summary for "".
// Otherwise fails with SONDE_BAD_ARGUMENT and a message that starts with `error_prefix` and lists
// the supported extensions.
sonde_status sonde__find_report_format(const sonde__report_format *formats, const char *name,
                                       const char *error_prefix, const sonde__report_format **out,
                                       sonde_error *error);

// Atomically replaces the file at `path`, from sonde__report_prepare_path, with a report.
sonde_status sonde__save_report(const sonde__report_format *format, void *results,
                                sonde__report_context report, const char *path, sonde_error *error);

// Like sonde__save_report, but if there is no file at `path`, the new file has the owner and mode
// of the file at `template_path`, if any.
sonde_status sonde__save_report_with_permissions(const sonde__report_format *format, void *results,
                                                 sonde__report_context report, const char *path,
                                                 const char *template_path, sonde_error *error);

typedef struct sonde__recording sonde__recording;

// Selects how finalization handles the results.
typedef enum sonde__recording_exit_kind {
  SONDE__ENDS_NORMALLY,
  SONDE__ENDS_BY_EXEC,      // the run continues in this process, which may record again
  SONDE__ENDS_BEFORE_START, // no program ran, so the previous report is kept
} sonde__recording_exit_kind;

// `is_empty`, `clear`, `zero` and `add_report` are called with the recording's lock held, and the
// other methods without it.
typedef struct sonde__recording_methods {
  const char *id;
  const sonde__report_format *formats;
  // The message printed if there are no results and no include or exclude pattern is set.
  const char *empty_reason;
  sonde_status (*attach)(sonde__recording *self, sonde_error *error);
  void (*detach)(sonde__recording *self); // also called if `attach` failed
  // Optional. Adds the engine's pending counts to `results`.
  void (*collect)(sonde__recording *self);
  bool (*is_empty)(const sonde__recording *self); // if true, a warning replaces the summary
  void (*clear)(sonde__recording *self);
  // Sets every measurement to zero in a forked child. The bindings remain attached.
  void (*zero)(sonde__recording *self);
  // Required if `reader` is nullptr. Adds `report`, which another process wrote in `format`, to the
  // results. Returns false and sets errno on failure.
  bool (*add_report)(sonde__recording *self, FILE *report);
} sonde__recording_methods;

struct sonde__recording {
  sonde_recorder service;
  const char *output_name; // set by the tool's option; nullptr or "" selects the summary
  sonde__source_filter source_filter;

  const sonde__recording_methods *methods;
  sonde_engine *engine;
  sonde_instrumenter *instrumenter;
  const sonde__report_format *format;
  char *output_path; // absolute; nullptr for the summary

  // Guards `is_attached` and the bindings against a fork on another thread. Acquired before `lock`.
  pthread_mutex_t control_lock;
  bool is_attached;

  sonde__recording *prev, *next; // links in the process-wide list; see recording_list.h
  _Atomic sonde__recording_exit_kind exit_kind;
  bool is_in_forked_child, has_path_per_process;

  // See checkpoint.h. The tool sets `has_checkpoints`; `control_lock` guards the other checkpoint
  // fields.
  bool has_checkpoints;
  uint64_t checkpoint_digest; // 0 if this process has no checkpoint
  char checkpoint_path[PATH_MAX];

  sonde__run run;
  sonde__retained_report retained_report;
  // The reader that adds the results of the run's other processes to `results`. If it is nullptr,
  // `methods->add_report` adds them.
  const struct sonde__report_reader *reader;
  bool has_added_parts; // true if `results` includes those of another process

  // See recording_parts.h. Each path is empty if it does not apply.
  bool is_part_only;              // true if the collector writes the report instead of this process
  char parts_directory[PATH_MAX]; // where this process saves its part
  char part_path[PATH_MAX];       // the path of that part, without a suffix
  char collected_directory[PATH_MAX]; // the parts directory of which this process is the collector

  pthread_mutex_t lock; // guards `*results`, `has_lost_data` and `reference_count`
  void *results;
  bool has_lost_data;  // true if an allocation failed during recording
  int reference_count; // one for the tool and one for each binding
  void (*destroy)(sonde__recording *self);
};

// The options common to the measuring tools. `type` is the tool's data type, whose first member is
// `recording`.
#define SONDE__RECORDING_OPTIONS(id, type, description)                                     \
  {id, SONDE_OPTION(type, recording.output_name), .value = "FILE", .implied = "",           \
   .help = (description)},                                                                  \
      {id ".include", SONDE_OPTION(type, recording.source_filter.include), .value = "GLOB", \
       .help = "include only files that match GLOB; may be repeated"},                      \
      {id ".exclude", SONDE_OPTION(type, recording.source_filter.exclude), .value = "GLOB", \
       .help = "exclude files that match GLOB; may be repeated"}

extern const char *const sonde__recording_services[];

// The tool's `create`, `finalize` and `dispose` callbacks. Before sonde__recording_create, set
// `methods`, `results`, `reader` and `destroy`. `destroy` frees the tool's data after the last
// binding callback has returned.
sonde_status sonde__recording_create(sonde__recording *self, sonde_engine *engine,
                                     sonde_instrumenter *instrumenter, sonde_error *error);
sonde_status sonde__recording_finalize(void *data, sonde_error *error);
void sonde__recording_dispose(void *data);

// Calls the tool's `collect` method, if it has one and is attached. The caller holds
// `self->control_lock`.
void sonde__recording_collect(sonde__recording *self);

// Returns true if there are no results to report. The caller holds `self->lock`.
bool sonde__recording_is_empty(const sonde__recording *self);

// Reference counting for bindings. Pass the status of each attach call through
// sonde__recording_retain_on_success, and use sonde__recording_release as the binding's
// `on_release`, with the recording as its data.
sonde_status sonde__recording_retain_on_success(sonde__recording *self, sonde_status attach_status);
void sonde__recording_release(void *data);

#endif
