#include "recording.h"
#include "checkpoint.h"
#include "recording_file.h"
#include "recording_list.h"
#include "recording_parts.h"
#include "report.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *const sonde__recording_services[] = {SONDE_RECORDER_SERVICE, nullptr};

static bool has_extension(const char *name, const char *extension) {
  size_t length = strlen(name), extension_length = strlen(extension);
  if (extension_length == 0) return length == 0;
  return length >= extension_length && strcmp(name + length - extension_length, extension) == 0;
}

sonde_status sonde__find_report_format(const sonde__report_format *formats, const char *name,
                                       const char *error_prefix, const sonde__report_format **out,
                                       sonde_error *error) {
  char extension_list[100] = "";
  for (const sonde__report_format *format = formats; format->extension; format++) {
    if (has_extension(name, format->extension)) {
      *out = format;
      return SONDE_OK;
    }
    size_t used_length = strlen(extension_list);
    if (!*format->extension) continue;
    (void)snprintf(extension_list + used_length, sizeof extension_list - used_length, "%s%s",
                   used_length ? ", " : "", format->extension);
  }
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s%s: unknown format; the name must end in %s",
                         error_prefix, name, extension_list);
}

typedef struct save_request {
  const sonde__report_format *format;
  void *results;
  sonde__report_context report;
} save_request;

static bool write_temporary_file(void *data, FILE *out) {
  save_request *self = data;
  self->report.out = out;
  return self->format->write(self->results, &self->report);
}

sonde_status sonde__save_report(const sonde__report_format *format, void *results,
                                sonde__report_context report, const char *path,
                                sonde_error *error) {
  return sonde__save_report_with_permissions(format, results, report, path, path, error);
}

sonde_status sonde__save_report_with_permissions(const sonde__report_format *format, void *results,
                                                 sonde__report_context report, const char *path,
                                                 const char *template_path, sonde_error *error) {
  return sonde__report_replace_file(path, template_path, write_temporary_file,
                                    &(save_request){format, results, report}, error);
}

sonde_status sonde__recording_retain_on_success(sonde__recording *self,
                                                sonde_status attach_status) {
  pthread_mutex_lock(&self->lock);
  self->reference_count += attach_status == SONDE_OK;
  pthread_mutex_unlock(&self->lock);
  return attach_status;
}

void sonde__recording_release(void *data) {
  sonde__recording *self = data;
  pthread_mutex_lock(&self->lock);
  bool is_last = --self->reference_count == 0;
  pthread_mutex_unlock(&self->lock);
  if (!is_last) return;
  self->destroy(self);
  sonde__source_filter_destroy(&self->source_filter);
  pthread_mutex_destroy(&self->lock);
  pthread_mutex_destroy(&self->control_lock);
  free(self->output_path);
}

void sonde__recording_collect(sonde__recording *self) {
  if (self->is_attached && self->methods->collect) self->methods->collect(self);
}

bool sonde__recording_is_empty(const sonde__recording *self) {
  return !self->has_added_parts && self->methods->is_empty(self);
}

static sonde_status start_recording(sonde_recorder *service, sonde_error *error) {
  sonde__recording *self = (sonde__recording *)service;
  pthread_mutex_lock(&self->control_lock);
  sonde_status status = self->is_attached ? SONDE_OK : self->methods->attach(self, error);
  self->is_attached = status == SONDE_OK;
  if (!self->is_attached) self->methods->detach(self);
  pthread_mutex_unlock(&self->control_lock);
  return status;
}

static void collect_results_and_detach_tool(sonde__recording *self) {
  pthread_mutex_lock(&self->control_lock);
  sonde__recording_collect(self);
  if (self->is_attached) self->methods->detach(self);
  self->is_attached = false;
  pthread_mutex_unlock(&self->control_lock);
}

static sonde_status stop_recording(sonde_recorder *service, sonde_error *) {
  collect_results_and_detach_tool((sonde__recording *)service);
  return SONDE_OK;
}

static sonde_status reset_recording(sonde_recorder *service, sonde_error *error) {
  sonde__recording *self = (sonde__recording *)service;
  bool was_attached = self->is_attached;
  collect_results_and_detach_tool(self);
  pthread_mutex_lock(&self->lock);
  self->methods->clear(self);
  self->has_lost_data = self->has_added_parts = false;
  pthread_mutex_unlock(&self->lock);
  return was_attached ? start_recording(service, error) : SONDE_OK;
}

static sonde_status make_out_of_memory_error(const sonde__recording *self, sonde_error *error) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory recording or writing the %s report",
                         self->methods->id);
}

static sonde__report_context make_report_context(const sonde__recording *self, FILE *out) {
  return (sonde__report_context){out, sonde_engine_output(self->engine, SONDE_STDERR),
                                 &self->source_filter};
}

// The caller holds `self->lock`.
static sonde_status write_results(sonde__recording *self, const sonde__report_format *format,
                                  FILE *out, sonde_error *error) {
  sonde__report_context report = make_report_context(self, out);
  if (self->has_lost_data) return make_out_of_memory_error(self, error);
  if (format->write(self->results, &report)) return SONDE_OK;
  if (errno == ENOMEM) return make_out_of_memory_error(self, error);
  return sonde_error_set(error, SONDE_IO_ERROR, "cannot write the %s report: %m",
                         self->methods->id);
}

static sonde_status write_current_results(sonde_recorder *service, const char *extension, FILE *out,
                                          sonde_error *error) {
  sonde__recording *self = (sonde__recording *)service;
  const sonde__report_format *format = nullptr;
  sonde_status status =
      sonde__find_report_format(self->methods->formats, extension, "", &format, error);
  if (!format) return status;
  pthread_mutex_lock(&self->control_lock);
  sonde__recording_collect(self);
  pthread_mutex_unlock(&self->control_lock);
  pthread_mutex_lock(&self->lock);
  status = write_results(self, format, out, error);
  pthread_mutex_unlock(&self->lock);
  return status;
}

// Sets `self->output_path` from `output_name`. Runs at creation and again before the report is
// written, because %p expands differently in a forked child.
static sonde_status prepare_output_path(sonde__recording *self, sonde_error *error) {
  free(self->output_path);
  return sonde__report_prepare_path(self->output_name, self->source_filter.directory,
                                    &self->output_path, error);
}

sonde_status sonde__recording_create(sonde__recording *self, sonde_engine *engine,
                                     sonde_instrumenter *instrumenter, sonde_error *error) {
  self->service =
      (sonde_recorder){start_recording, stop_recording, reset_recording, write_current_results};
  self->engine = engine;
  self->instrumenter = instrumenter;
  self->reference_count = 1;
  pthread_mutex_init(&self->lock, nullptr);
  pthread_mutex_init(&self->control_lock, nullptr);
  sonde__source_filter_init(&self->source_filter);

  const char *output_name = sonde__parts_parse_output_name(self);
  char option[32];
  (void)snprintf(option, sizeof option, "--%s=", self->methods->id);
  sonde_status status =
      sonde__find_report_format(self->methods->formats, output_name, option, &self->format, error);
  if (status == SONDE_OK && *output_name && !self->is_part_only)
    status = prepare_output_path(self, error);
  if (status == SONDE_OK)
    status = sonde_service_register(engine, SONDE_RECORDER_SERVICE, self, error);
  if (status == SONDE_OK) status = start_recording(&self->service, error);
  if (status == SONDE_OK) status = sonde__recordings_add(self, error);
  if (status != SONDE_OK) return status;
  sonde__parts_join(self);
  if (self->output_path && !self->is_part_only) sonde__recording_join_run(self);
  return SONDE_OK;
}

static void print_empty_reason(const sonde__recording *self, FILE *out) {
  const char *id = self->methods->id;
  fprintf(out, "sonde: %s matched nothing: ", id);
  if (self->source_filter.include.count > 0 || self->source_filter.exclude.count > 0) {
    fprintf(out, "no loaded file matches --%s.include and --%s.exclude\n", id, id);
  } else {
    fprintf(out, "%s\n", self->methods->empty_reason);
  }
}

// The caller holds `self->lock`. The report file is replaced even if the results are empty, so that
// a stale report is not mistaken for the report of this run.
static sonde_status write_report(sonde__recording *self, sonde_error *error) {
  sonde__report_context report = make_report_context(self, nullptr);
  bool is_empty = sonde__recording_is_empty(self);
  if (is_empty && !self->is_in_forked_child) print_empty_reason(self, report.diagnostics);
  if (!self->output_path)
    return is_empty ? SONDE_OK : write_results(self, self->format, report.diagnostics, error);
  if (sonde__retained_report_is_needed(self)) return sonde__retained_report_write(self, error);
  sonde_status status = prepare_output_path(self, error);
  if (status != SONDE_OK) return status;
  return sonde__recording_write_file(self, report, error);
}

sonde_status sonde__recording_finalize(void *data, sonde_error *error) {
  sonde__recording *self = data;
  collect_results_and_detach_tool(self);
  if (self->exit_kind == SONDE__ENDS_BEFORE_START) {
    sonde__parts_leave(self);
    return SONDE_OK;
  }
  pthread_mutex_lock(&self->lock);
  sonde_status status =
      self->has_lost_data ? make_out_of_memory_error(self, error) : sonde__parts_save(self, error);
  if (status == SONDE_OK && !self->is_part_only) status = write_report(self, error);
  pthread_mutex_unlock(&self->lock);
  if (status == SONDE_OK) {
    sonde__checkpoint_delete(self);
    sonde__parts_leave(self);
  }
  return status;
}

void sonde__recording_dispose(void *data) {
  sonde__recording *self = data;
  sonde__recordings_remove(self);
  if (self->is_attached) self->methods->detach(self);
  sonde__recording_leave_run(self);
  sonde__retained_report_close(&self->retained_report);
  sonde__recording_release(self);
}
