// Reads the fields of a JSON report, with error messages that locate an invalid field.
#include "readers.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static constexpr size_t MAX_PATH_SIZE = 128;

static void append_path(const sonde__json_path *path, char text[static MAX_PATH_SIZE]) {
  if (!path) return;
  append_path(path->parent, text);
  size_t length = strlen(text);
  if (path->key) {
    (void)snprintf(text + length, MAX_PATH_SIZE - length, "%s%s", length ? "." : "", path->key);
  } else {
    (void)snprintf(text + length, MAX_PATH_SIZE - length, "[%zu]", path->index);
  }
}

sonde_status sonde__make_field_error(const sonde__json_path *path, sonde_error *error,
                                     const char *format, ...) {
  char path_text[MAX_PATH_SIZE] = "", message[JSON_ERROR_TEXT_LENGTH];
  append_path(path, path_text);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s: %s", path_text, message);
}

sonde_status sonde__make_value_error(const sonde__json_path *path, sonde_error *error,
                                     const char *expected, const json_t *value) {
  if (!value) return sonde__make_field_error(path, error, "expected %s, got no value", expected);
  char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
  if (!text) return sonde__make_field_error(path, error, "expected %s", expected);
  constexpr int MAX_QUOTED_LENGTH = 40;
  sonde_status status =
      sonde__make_field_error(path, error, "expected %s, got %.*s%s", expected, MAX_QUOTED_LENGTH,
                              text, strlen(text) > MAX_QUOTED_LENGTH ? "..." : "");
  free(text);
  return status;
}

sonde_status sonde__read_json_string(const json_t *object, const sonde__json_path *path,
                                     const char *key, const char **out, sonde_error *error) {
  *out = json_string_value(json_object_get(object, key));
  if (*out) return SONDE_OK;
  return sonde__make_value_error(&(sonde__json_path){path, .key = key}, error, "a string",
                                 json_object_get(object, key));
}

sonde_status sonde__read_json_integer(const json_t *value, const sonde__json_path *path,
                                      int64_t min_value, int64_t max_value, uint64_t *out,
                                      sonde_error *error) {
  int64_t number = json_integer_value(value);
  *out = (uint64_t)number;
  if (json_is_integer(value) && number >= min_value && number <= max_value) return SONDE_OK;
  char expected[64];
  (void)snprintf(expected, sizeof expected, "an integer from %" PRId64 " to %" PRId64, min_value,
                 max_value);
  return sonde__make_value_error(path, error, expected, value);
}

sonde_status sonde__read_json_integers(const json_t *array, const sonde__json_path *path,
                                       size_t count, const sonde__integer_range *ranges,
                                       uint64_t *out, sonde_error *error) {
  sonde_status status = SONDE_OK;
  for (size_t i = 0; status == SONDE_OK && i < count; i++) {
    status =
        sonde__read_json_integer(json_array_get(array, i), &(sonde__json_path){path, .index = i},
                                 ranges[i].min, ranges[i].max, &out[i], error);
  }
  return status;
}

sonde_status sonde__read_json_digest(const json_t *object, const sonde__json_path *path,
                                     uint64_t *out, sonde_error *error) {
  const char *text = json_string_value(json_object_get(object, "digest"));
  char *end = nullptr;
  *out = text ? strtoull(text, &end, 16) : 0;
  if (text && end != text && !*end) return SONDE_OK;
  return sonde__make_value_error(&(sonde__json_path){path, .key = "digest"}, error,
                                 "a string of hexadecimal digits",
                                 json_object_get(object, "digest"));
}

sonde_status sonde__read_json_array(const json_t *object, const sonde__json_path *path,
                                    const char *key, sonde__json_element_fn *read_element,
                                    void *data, sonde_error *error) {
  const json_t *array = json_object_get(object, key);
  sonde__json_path array_path = {path, .key = key};
  if (!json_is_array(array)) return sonde__make_value_error(&array_path, error, "an array", array);
  sonde_status status = SONDE_OK;
  for (size_t i = 0; status == SONDE_OK && i < json_array_size(array); i++) {
    status = read_element(data, json_array_get(array, i),
                          &(sonde__json_path){&array_path, .index = i}, error);
  }
  return status;
}
