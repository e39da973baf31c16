#include "merge.h"
#include "readers.h"
#include "report.h"
#include <stdlib.h>
#include <string.h>

static const sonde__report_reader *const readers[] = {
    &sonde__coverage_reader, &sonde__samples_reader, &sonde__allocations_reader, nullptr};

typedef struct merge_state {
  const sonde__report_reader *reader; // selected by the first input
  void *results;
  sonde__source_filter source_filter;
} merge_state;

static sonde_status select_reader(merge_state *self, json_t *report, sonde_error *error) {
  if (json_object_get(report, "traceEvents")) {
    return sonde_error_set(
        error, SONDE_BAD_ARGUMENT,
        "the input is a trace-event timeline; expected a coverage, profile or allocation report");
  }
  const char *format;
  uint64_t version;
  sonde_status status = sonde__read_json_string(report, nullptr, "format", &format, error);
  if (status != SONDE_OK) return status;
  status = sonde__read_json_integer(json_object_get(report, "version"),
                                    &(sonde__json_path){.key = "version"}, 0, INT32_MAX, &version,
                                    error);
  if (status != SONDE_OK) return status;
  const sonde__report_reader *const *reader = readers;
  while (*reader && strcmp((*reader)->format, format) != 0) reader++;
  if (!*reader) {
    return sonde__make_value_error(&(sonde__json_path){.key = "format"}, error,
                                   "sonde-coverage, sonde-profile or sonde-allocations",
                                   json_object_get(report, "format"));
  }
  if ((int)version != (*reader)->version) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "unsupported format version %d; expected version %d", (int)version,
                           (*reader)->version);
  }
  if (self->reader && self->reader != *reader) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "the format is %s, but the first input's format is %s", format,
                           self->reader->format);
  }
  self->reader = *reader;
  if (!self->results) self->results = calloc(1, self->reader->size);
  return self->results ? SONDE_OK : SONDE_NO_MEMORY;
}

static sonde_status add_input(merge_state *self, const char *path, sonde_error *error) {
  FILE *in = fopen(path, "re");
  if (!in) return sonde_error_set(error, SONDE_IO_ERROR, "cannot open %s: %m", path);
  json_error_t syntax_error;
  json_t *report = json_loadf(in, JSON_ALLOW_NUL, &syntax_error);
  (void)fclose(in);

  sonde_error cause = {};
  cause.status =
      report ? select_reader(self, report, &cause)
             : sonde_error_set(&cause, SONDE_BAD_ARGUMENT, "invalid JSON at line %d, column %d: %s",
                               syntax_error.line, syntax_error.column, syntax_error.text);
  if (cause.status == SONDE_OK && self->reader) {
    cause.status = self->reader->add(self->results, report, &self->source_filter, &cause);
  }
  json_decref(report);
  sonde_status status = cause.status;
  if (status != SONDE_OK) {
    status =
        sonde_error_set(error, status, "cannot merge %s: %s", path, sonde_error_message(&cause));
  }
  sonde_error_clear(&cause);
  return status;
}

static sonde_status write_merged_report(const merge_state *self, const char *output,
                                        sonde__report_context report, sonde_error *error) {
  const sonde__report_format *format = nullptr;
  sonde_status status =
      sonde__find_report_format(self->reader->formats, output, "-o ", &format, error);
  if (!format) return status;
  if (!*output) return format->write(self->results, &report) ? SONDE_OK : SONDE_NO_MEMORY;
  char *path;
  status = sonde__report_prepare_path(output, self->source_filter.directory, &path, error);
  if (status == SONDE_OK) status = sonde__save_report(format, self->results, report, path, error);
  free(path);
  return status;
}

sonde_status sonde__merge_reports(const char *output, const char *const *inputs, FILE *out,
                                  FILE *diagnostics, sonde_error *error) {
  if (!*inputs)
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "merge requires at least one REPORT.json");
  merge_state self = {};
  sonde__source_filter_init(&self.source_filter);
  sonde_status status = SONDE_OK;
  for (; *inputs && status == SONDE_OK; inputs++) status = add_input(&self, *inputs, error);
  if (status == SONDE_OK && self.reader) {
    status = write_merged_report(
        &self, output, (sonde__report_context){out, diagnostics, &self.source_filter}, error);
  }
  if (self.reader && self.results) self.reader->clear(self.results);
  free(self.results);
  sonde__source_filter_destroy(&self.source_filter);
  return status;
}
