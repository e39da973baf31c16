// Strings and error values. Each language manages its own heap. Tiny uses the simplest safe scheme:
// a linked list with a size limit, which is freed with the context.
#include "tiny.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

constexpr size_t MAX_STRING_BYTES = 64 << 20;

const tiny_string tiny_out_of_memory_message = {.bytes = "out of memory",
                                                .length = sizeof "out of memory" - 1};

static tiny_string wrap_c_string(const char *string) {
  return (tiny_string){.bytes = string, .length = strlen(string)};
}

const char *tiny_get_type_name(sonde_value value) {
  static const char *const names[] = {[SONDE_NULL] = "null",        [SONDE_INTEGER] = "integer",
                                      [SONDE_FLOAT] = "float",      [TINY_STRING] = "string",
                                      [TINY_FUNCTION] = "function", [TINY_RECORD] = "record"};
  return value.type <= TINY_RECORD && names[value.type] ? names[value.type] : "function";
}

tiny_string tiny_value_to_string(sonde_value value, char buffer[static TINY_NUMBER_BUFFER_SIZE]) {
  if (value.type == TINY_STRING) return *(const tiny_string *)sonde_as_pointer(value);
  if (value.type == SONDE_INTEGER) {
    (void)snprintf(buffer, TINY_NUMBER_BUFFER_SIZE, "%" PRId64, sonde_as_integer(value));
  } else if (value.type == SONDE_FLOAT) { // floats come only from native calls
    (void)snprintf(buffer, TINY_NUMBER_BUFFER_SIZE, "%g", sonde_as_float(value));
  } else {
    return wrap_c_string(tiny_get_type_name(value));
  }
  return wrap_c_string(buffer);
}

void tiny_count_byte_steps(sonde_frame *frame, size_t length) {
  constexpr size_t BYTES_PER_STEP = 64;
  (void)sonde_count_steps(frame, length / BYTES_PER_STEP);
}

bool tiny_are_values_equal(sonde_frame *frame, sonde_value left, sonde_value right) {
  if (left.type != right.type) return false;
  if (left.type != TINY_STRING) return left.bits == right.bits;
  const tiny_string *a = sonde_as_pointer(left), *b = sonde_as_pointer(right);
  if (a->length != b->length) return false;
  tiny_count_byte_steps(frame, a->length);
  return memcmp(a->bytes, b->bytes, a->length) == 0;
}

// Adds `string` to `state->strings`. Returns false if the total size would exceed `limit`.
[[nodiscard]] static bool try_register_string(tiny_state *state, tiny_string *string, size_t size,
                                              size_t limit) {
  pthread_mutex_lock(&state->mutex);
  bool is_within_limit = state->string_bytes + size <= limit;
  if (is_within_limit) {
    LL_PREPEND(state->strings, string);
    state->string_bytes += size;
  }
  pthread_mutex_unlock(&state->mutex);
  return is_within_limit;
}

// Allocates the concatenation of `a` and `b`. Returns nullptr on allocation failure, or if the
// context's strings would exceed `limit` bytes.
static tiny_string *string_new(sonde_frame *frame, tiny_string a, tiny_string b, size_t limit) {
  size_t length = a.length + b.length, size = sizeof(tiny_string) + length + 1;
  tiny_string *self = sonde_allocate(frame, size);
  if (!self) return nullptr;
  char *bytes = (char *)(self + 1);
  *self = (tiny_string){.bytes = bytes, .length = length};
  if (!try_register_string(sonde_state(frame), self, size, limit)) {
    free(self);
    sonde_release_memory(sonde_thread_of(frame), size);
    return nullptr;
  }

  memcpy(bytes, a.bytes, a.length);
  memcpy(bytes + a.length, b.bytes, b.length);
  bytes[length] = '\0';
  sonde_report_allocated(frame, (sonde_allocation){sonde_pointer(TINY_STRING, self), .size = size});
  return self;
}

static sonde_value make_string_value(sonde_frame *frame, uint8_t type, tiny_string a,
                                     tiny_string b) {
  const tiny_string *string = string_new(frame, a, b, MAX_STRING_BYTES);
  if (!string) return tiny_raise_error(frame, "out of memory: total string size exceeds 64 MiB");
  tiny_count_byte_steps(frame, string->length);
  return sonde_pointer(type, string);
}

sonde_value tiny_concatenate_values(sonde_frame *frame, sonde_value left, sonde_value right) {
  char digits[2][TINY_NUMBER_BUFFER_SIZE];
  return make_string_value(frame, TINY_STRING, tiny_value_to_string(left, digits[0]),
                           tiny_value_to_string(right, digits[1]));
}

sonde_value tiny_copy_bytes(sonde_frame *frame, uint8_t type, const void *bytes, size_t length) {
  return make_string_value(frame, type, (tiny_string){.bytes = bytes, .length = length},
                           wrap_c_string(""));
}

// Error messages are exempt from MAX_STRING_BYTES, so that exceeding that limit can be reported.
// Every error ends the run, so each run allocates at most one message.
sonde_value tiny_format_error(sonde_frame *frame, sonde_section section, const char *message) {
  char *prefix = nullptr;
  if (section.source &&
      asprintf(&prefix, "%s:%" PRIu32 ": ", sonde_source_describe(section.source)->name,
               sonde_section_first(section).line) < 0) {
    return sonde_pointer(TINY_STRING, &tiny_out_of_memory_message);
  }
  const tiny_string *string =
      string_new(frame, wrap_c_string(prefix ? prefix : ""), wrap_c_string(message), SIZE_MAX);
  free(prefix);
  return sonde_pointer(TINY_STRING, string ? string : &tiny_out_of_memory_message);
}

sonde_value tiny_raise_error(sonde_frame *frame, const char *message) {
  return sonde_raise(
      frame, tiny_format_error(frame, sonde_frame_get_source_section(frame), message), false);
}
