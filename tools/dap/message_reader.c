#include "message_reader.h"
#include <stdlib.h>
#include <string.h>

static const char header[] = "Content-Length: \r\n\r\n"; // the length digits go at LENGTH_OFFSET
constexpr size_t HEADER_SIZE = sizeof header - 1;
constexpr size_t LENGTH_OFFSET = HEADER_SIZE - 4;
constexpr size_t MAX_LENGTH_DIGITS = 20;

static const char *parse_header_byte(sonde__message_reader *self, char byte) {
  if (self->header_offset == LENGTH_OFFSET && byte >= '0' && byte <= '9') {
    self->body_size = 10 * self->body_size + (size_t)(byte - '0');
    bool is_in_range =
        self->body_size <= SONDE__MAX_MESSAGE_SIZE && ++self->digit_count <= MAX_LENGTH_DIGITS;
    return is_in_range ? nullptr : "Content-Length exceeds the limit of 1 MiB";
  }
  if (byte != header[self->header_offset] ||
      (self->header_offset == LENGTH_OFFSET && self->body_size == 0)) {
    return "expected a Content-Length header with a positive value";
  }
  if (++self->header_offset < HEADER_SIZE) return nullptr;
  self->body = malloc(self->body_size);
  return self->body ? nullptr : "out of memory allocating the message body";
}

// Returns whether `message` is a well-formed DAP request. Also sets its `arguments` member to an
// empty object if that member is missing or is not an object.
static bool is_request(json_t *message) {
  const char *type = json_string_value(json_object_get(message, "type"));
  if (!type || strcmp(type, "request") != 0 || !json_is_integer(json_object_get(message, "seq")) ||
      !json_is_string(json_object_get(message, "command"))) {
    return false;
  }
  return json_is_object(json_object_get(message, "arguments")) ||
         json_object_set_new(message, "arguments", json_object()) == 0;
}

json_t *sonde__message_reader_read(sonde__message_reader *self, const char **bytes,
                                   const char *end) {
  while (!self->error && !self->body && *bytes < end) {
    self->error = parse_header_byte(self, *(*bytes)++);
  }
  if (self->error || !self->body) return nullptr;

  size_t remaining = self->body_size - self->body_offset, available = (size_t)(end - *bytes);
  size_t copy_size = remaining < available ? remaining : available;
  memcpy(self->body + self->body_offset, *bytes, copy_size);
  *bytes += copy_size;
  self->body_offset += copy_size;
  if (copy_size < remaining) return nullptr;

  json_t *message = json_loadb(self->body, self->body_size, 0, nullptr);
  sonde__message_reader_clear(self);
  if (is_request(message)) return message;
  self->error = message
                    ? "the message is not a request with an integer 'seq' and a string 'command'"
                    : "the message body is not valid JSON";
  json_decref(message);
  return nullptr;
}

void sonde__message_reader_clear(sonde__message_reader *self) {
  free(self->body);
  *self = (sonde__message_reader){};
}
