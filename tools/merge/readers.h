// The interface that adds one JSON report to the merged results.
#ifndef SONDE_MERGE_READERS_H
#define SONDE_MERGE_READERS_H

#include "recording.h"
#include <jansson.h>

typedef struct sonde__report_reader {
  const char *format; // the value of the report's "format" key
  int version;
  const sonde__report_format *formats;
  size_t size; // size in bytes of the results, which are zero-initialized
  // Adds `report` to `results`. Fails with SONDE_BAD_ARGUMENT and a message that names the invalid
  // field if `report` does not match the schema.
  sonde_status (*add)(void *results, json_t *report, const sonde__source_filter *source_filter,
                      sonde_error *error);
  void (*clear)(void *results);
} sonde__report_reader;

extern const sonde__report_reader sonde__coverage_reader, sonde__samples_reader,
    sonde__allocations_reader, sonde__calls_reader;

// The position of a JSON value, for error messages. A null path denotes the entire report.
typedef struct sonde__json_path {
  const struct sonde__json_path *parent;
  const char *key; // nullptr for an array element
  size_t index;
} sonde__json_path;

// The functions below fail with SONDE_BAD_ARGUMENT and a message that starts with the value's path,
// such as "files[0].statements[2][1]: ".

[[gnu::format(printf, 3, 4)]] sonde_status
sonde__make_field_error(const sonde__json_path *path, sonde_error *error, const char *format, ...);

// Reports "expected EXPECTED, got VALUE". `value` is nullptr if the field is missing.
sonde_status sonde__make_value_error(const sonde__json_path *path, sonde_error *error,
                                     const char *expected, const json_t *value);

// Reads the field `key` of the object at `path`. `*out` is borrowed from `object`.
sonde_status sonde__read_json_string(const json_t *object, const sonde__json_path *path,
                                     const char *key, const char **out, sonde_error *error);

// Reads the integer `value`, which is at `path`, into `*out`. Fails if `value` is nullptr, is not
// an integer, or is outside [`min_value`, `max_value`].
sonde_status sonde__read_json_integer(const json_t *value, const sonde__json_path *path,
                                      int64_t min_value, int64_t max_value, uint64_t *out,
                                      sonde_error *error);

typedef struct sonde__integer_range {
  int64_t min, max; // inclusive
} sonde__integer_range;

// Reads the first `count` elements of the array at `path`. Element i must be in `ranges[i]`.
sonde_status sonde__read_json_integers(const json_t *array, const sonde__json_path *path,
                                       size_t count, const sonde__integer_range *ranges,
                                       uint64_t *out, sonde_error *error);

// Parses the "digest" field of the object at `path`.
sonde_status sonde__read_json_digest(const json_t *object, const sonde__json_path *path,
                                     uint64_t *out, sonde_error *error);

typedef sonde_status sonde__json_element_fn(void *data, const json_t *element,
                                            const sonde__json_path *path, sonde_error *error);

// Calls `read_element` for each element of the array field `key` of the object at `path`. Stops at
// the first failure, and returns its status.
sonde_status sonde__read_json_array(const json_t *object, const sonde__json_path *path,
                                    const char *key, sonde__json_element_fn *read_element,
                                    void *data, sonde_error *error);

static inline sonde_status sonde__make_digest_mismatch_error(const char *path, sonde_error *error) {
  return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                         "the text of %s differs from that in an earlier report", path);
}

#endif
