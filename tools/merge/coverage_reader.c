// The reader for coverage JSON reports.
#include "../coverage/results.h"
#include "readers.h"

typedef struct import_state {
  sonde__coverage_results *results;
  const char *directory; // the base of relative paths, or nullptr
  sonde__covered_file *file;
  sonde__item_kind kind;
} import_state;

static sonde_status add_item(void *data, const json_t *item, const sonde__json_path *path,
                             sonde_error *error) {
  enum { LINE, START, LENGTH, COUNTS };
  static const sonde__integer_range ranges[] = {
      {1, INT32_MAX}, {0, INT32_MAX}, {0, INT32_MAX}, {0, INT64_MAX}, {0, INT64_MAX}};
  const import_state *self = data;
  uint64_t values[COUNTS + 2] = {};
  size_t count = COUNTS + (self->kind == SONDE__BRANCHES ? 2 : 1);
  sonde_status status = sonde__read_json_integers(item, path, count, ranges, values, error);
  if (status != SONDE_OK) return status;
  const char *name =
      self->kind == SONDE__FUNCTIONS ? json_string_value(json_array_get(item, count)) : "";
  if (!name) {
    return sonde__make_value_error(&(sonde__json_path){path, .index = count}, error, "a string",
                                   json_array_get(item, count));
  }
  sonde__covered_location location = {(uint32_t)values[LINE], (uint32_t)values[START],
                                      (uint32_t)values[LENGTH]};
  sonde__covered_item *merged = sonde__coverage_intern_item(self->file, self->kind, location, name);
  if (!merged) return SONDE_NO_MEMORY;
  for (int direction = 0; direction < 2; direction++)
    sonde__coverage_add_count(self->results, merged, direction, values[COUNTS + direction]);
  return SONDE_OK;
}

// Sets `self->file` to the merged entry for `info`, where `info.name` is the file's path in the
// report. If the file has an entry with another digest, `sonde merge` fails, and the summing of a
// run's processes adds a version.
static sonde_status intern_file(import_state *self, sonde_source_info info, uint64_t digest,
                                sonde_error *error) {
  const char *base = info.name[0] != '/' && self->directory ? self->directory : "";
  char *path;
  if (asprintf(&path, "%s%s%s", base, *base ? "/" : "", info.name) < 0) return SONDE_NO_MEMORY;
  info.path = path;
  sonde__covered_file *first = sonde__coverage_find_file(self->results, path);
  for (self->file = first; self->file && self->file->digest != digest;)
    self->file = self->file->next_version;
  bool is_mismatch = first && !self->file && self->results->is_merged;
  sonde_source *source = nullptr;
  if (!self->file && !is_mismatch && sonde_source_new(&info, &source, nullptr) == SONDE_OK) {
    self->file = sonde__coverage_intern_file(self->results, source);
    if (self->file) self->file->digest = digest;
  }
  sonde_source_release(source);
  free(path);
  if (is_mismatch) return sonde__make_digest_mismatch_error(info.name, error);
  return self->file ? SONDE_OK : SONDE_NO_MEMORY;
}

static sonde_status add_file(void *data, const json_t *entry, const sonde__json_path *path,
                             sonde_error *error) {
  import_state *self = data;
  sonde_source_info info = {.length = json_string_length(json_object_get(entry, "text"))};
  uint64_t digest;
  sonde_status status = sonde__read_json_string(entry, path, "path", &info.name, error);
  if (status == SONDE_OK) status = sonde__read_json_string(entry, path, "text", &info.text, error);
  if (status == SONDE_OK) status = sonde__read_json_digest(entry, path, &digest, error);
  if (status == SONDE_OK) status = intern_file(self, info, digest, error);
  for (self->kind = 0; status == SONDE_OK && self->kind < SONDE__ITEM_KIND_COUNT; self->kind++) {
    status = sonde__read_json_array(entry, path, sonde__item_kind_names[self->kind], add_item, self,
                                    error);
  }
  return status;
}

static sonde_status add_coverage_report(void *data, json_t *report,
                                        const sonde__source_filter *source_filter,
                                        sonde_error *error) {
  sonde__coverage_results *results = data;
  const json_t *has_counts = json_object_get(report, "counts");
  if (!json_is_boolean(has_counts)) {
    return sonde__make_value_error(&(sonde__json_path){.key = "counts"}, error, "a boolean",
                                   has_counts);
  }
  if (results->files && results->is_boolean == json_is_true(has_counts)) {
    return sonde_error_set(
        error, SONDE_BAD_ARGUMENT,
        "the report has --coverage.counts=%s, but earlier reports have --coverage.counts=%s",
        results->is_boolean ? "true" : "false", results->is_boolean ? "false" : "true");
  }
  results->is_boolean = json_is_false(has_counts);
  // Only `sonde merge` passes a base directory; the summing of a run's processes passes none.
  results->is_merged = source_filter->directory != nullptr;
  import_state self = {results, .directory = source_filter->directory};
  return sonde__read_json_array(report, nullptr, "files", add_file, &self, error);
}

static void clear_coverage(void *results) {
  sonde__coverage_clear(results);
}

const sonde__report_reader sonde__coverage_reader = {
    "sonde-coverage",        SONDE__COVERAGE_VERSION,
    sonde__coverage_formats, sizeof(sonde__coverage_results),
    add_coverage_report,     clear_coverage};
