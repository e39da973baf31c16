#include "recording_file.h"
#include "../merge/readers.h"
#include "checkpoint.h"
#include "report.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A source filter without a base directory. It keeps the paths in the run's sum absolute, because
// the run's processes may have different working directories.
static const sonde__source_filter no_directory;

void sonde__recording_join_run(sonde__recording *self) {
  const char *options = getenv("SONDE_OPTIONS");
  self->has_path_per_process = sonde__report_has_process_id(self->output_name);
  bool is_from_environment =
      !self->has_path_per_process && options && strstr(options, self->output_name);
  bool is_new_run = sonde__run_join(&self->run, self->output_path, is_from_environment);
  if (is_new_run && !self->has_path_per_process) sonde__checkpoint_delete_all(self->output_path);
}

void sonde__recording_leave_run(sonde__recording *self) {
  bool is_last;
  if (!self->is_part_only && sonde__membership_is_held(&self->run.membership) &&
      sonde__run_begin_leave(&self->run, self->output_path, false, &is_last)) {
    sonde__run_end_leave(&self->run, is_last);
  }
  sonde__membership_release(&self->run.membership);
}

// Returns the format in which processes exchange their results.
static const sonde__report_format *get_part_format(const sonde__recording *self) {
  if (!self->reader) return self->format;
  const sonde__report_format *format = self->reader->formats;
  while (strcmp(format->extension, ".json") != 0) format++;
  return format;
}

bool sonde__recording_write_part(const sonde__recording *self, FILE *out) {
  sonde__report_context report = {out, sonde_engine_output(self->engine, SONDE_STDERR),
                                  &no_directory};
  return get_part_format(self)->write(self->results, &report);
}

char *sonde__recording_format_checkpoint(const sonde__recording *self, size_t *length) {
  char *text = nullptr;
  FILE *out = open_memstream(&text, length);
  if (!out) return nullptr;
  sonde__report_context report = {out, nullptr, &no_directory};
  bool is_written = get_part_format(self)->write(self->results, &report) && !ferror(out);
  if (fclose(out) == 0 && is_written) return text;
  free(text);
  return nullptr;
}

static sonde_status add_json_report(sonde__recording *self, FILE *in, sonde_error *error) {
  json_t *report = json_loadf(in, JSON_ALLOW_NUL, nullptr);
  const char *format = json_string_value(json_object_get(report, "format"));
  sonde_status status =
      format && strcmp(format, self->reader->format) == 0
          ? self->reader->add(self->results, report, &no_directory, error)
          : sonde_error_set(error, SONDE_BAD_ARGUMENT, "expected results in the format %s",
                            self->reader->format);
  json_decref(report);
  return status;
}

sonde_status sonde__recording_read_part(sonde__recording *self, FILE *in, const char *path,
                                        sonde_error *error) {
  sonde_status status = SONDE_OK;
  if (in && self->reader) {
    status = add_json_report(self, in, error);
  } else if (!in || !self->methods->add_report(self, in)) {
    status = sonde_error_set(error, SONDE_IO_ERROR, "cannot read %s: %m", path);
  }
  self->has_added_parts |= status == SONDE_OK;
  return status;
}

sonde_status sonde__recording_add_part(sonde__recording *self, const char *path,
                                       sonde_error *error) {
  FILE *in = fopen(path, "re");
  sonde_status status = sonde__recording_read_part(self, in, path, error);
  if (in) (void)fclose(in);
  return status;
}

static sonde_status save_results(const sonde__recording *self, sonde__report_context report,
                                 const char *path, sonde_error *error) {
  return sonde__save_report_with_permissions(self->format, self->results, report, path,
                                             self->run.previous_path, error);
}

static sonde_status save_sum(const sonde__recording *self, sonde__report_context report,
                             sonde_error *error) {
  report.source_filter = &no_directory;
  return sonde__save_report(get_part_format(self), self->results, report, self->run.sum_path,
                            error);
}

// Writes this process's results to a separate file whose name is prefixed with the process id,
// because the error `cause` prevents adding them to the run's results.
static sonde_status save_separate_report(const sonde__recording *self, sonde__report_context report,
                                         const sonde_error *cause, sonde_error *error) {
  const char *name = strrchr(self->output_path, '/') + 1;
  char *path;
  if (asprintf(&path, "%.*s%d-%s", (int)(name - self->output_path), self->output_path, getpid(),
               name) < 0) {
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory writing %s", self->output_path);
  }
  fprintf(report.diagnostics, "sonde: writing %s, because the results cannot be added to %s: %s\n",
          path, name, sonde_error_message(cause));
  sonde_status status = save_results(self, report, path, error);
  free(path);
  return status;
}

// The caller holds the run's lock.
static sonde_status merge_results_into_run(sonde__recording *self, sonde__report_context report,
                                           bool is_last, sonde_error *error) {
  sonde_error cause = {};
  if (access(self->run.sum_path, F_OK) == 0)
    cause.status = sonde__recording_add_part(self, self->run.sum_path, &cause);

  sonde_status status;
  if (cause.status != SONDE_OK) {
    status = save_separate_report(self, report, &cause, error);
  } else {
    // If the run has no members, every remaining checkpoint belongs to a process that was killed.
    if (!self->has_path_per_process && !sonde__has_members(self->run.directory))
      sonde__checkpoint_recover_all(self);
    status = save_results(self, report, self->output_path, error);
    if (status == SONDE_OK && !is_last) status = save_sum(self, report, error);
  }
  sonde_error_clear(&cause);
  return status;
}

sonde_status sonde__recording_write_file(sonde__recording *self, sonde__report_context report,
                                         sonde_error *error) {
  bool is_last;
  if (!sonde__run_begin_leave(&self->run, self->output_path, self->exit_kind == SONDE__ENDS_BY_EXEC,
                              &is_last)) {
    return save_results(self, report, self->output_path, error);
  }
  sonde_status status = merge_results_into_run(self, report, is_last, error);
  // Delete the checkpoint under the run's lock, so that no other process adds its counts again.
  if (status == SONDE_OK) sonde__checkpoint_delete(self);
  sonde__run_end_leave(&self->run, is_last);
  return status;
}
