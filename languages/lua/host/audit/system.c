#include "system.h"
#include <fcntl.h>

// The compiler may call `memset` and `memcpy` even in freestanding code.
void *memset(void *destination, int byte, size_t size);
void *memcpy(void *destination, const void *source, size_t size);

void *memset(void *destination, int byte, size_t size) {
  for (size_t i = 0; i < size; i++) ((volatile char *)destination)[i] = (char)byte;
  return destination;
}

void *memcpy(void *destination, const void *source, size_t size) {
  for (size_t i = 0; i < size; i++) ((volatile char *)destination)[i] = ((const char *)source)[i];
  return destination;
}

const char *skip_prefix(const char *text, const char *prefix) {
  for (; *prefix; text++, prefix++) {
    if (*text != *prefix) return nullptr;
  }
  return text;
}

bool are_strings_equal(const char *first, const char *second) {
  const char *rest = skip_prefix(first, second);
  return rest && !*rest;
}

size_t get_string_length(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

const char *get_base_name(const char *path) {
  const char *name = path;
  for (; *path; path++) {
    if (*path == '/') name = path + 1;
  }
  return name;
}

char *concatenate_strings(char out[static PATH_MAX], const char *const *parts) {
  size_t length = 0;
  for (; *parts; parts++) {
    for (const char *text = *parts; *text && length < PATH_MAX - 1; text++) out[length++] = *text;
  }
  out[length] = '\0';
  return out;
}

const char *format_number(char buffer[static NUMBER_BUFFER_SIZE], uint64_t number) {
  char *start = buffer + NUMBER_BUFFER_SIZE;
  *--start = '\0';
  do *--start = (char)('0' + number % 10);
  while (number /= 10);
  return start;
}

bool resolve_path(const char *path, char out[static PATH_MAX]) {
  long fd = CALL_SYSTEM(open, (long)path, O_PATH | O_CLOEXEC);
  if (fd < 0) return false;
  char number[NUMBER_BUFFER_SIZE];
  CONCATENATE(out, "/proc/self/fd/", format_number(number, (uint64_t)fd));
  long length = CALL_SYSTEM(readlink, (long)out, (long)out, PATH_MAX - 1);
  CALL_SYSTEM(close, fd);
  if (length > 0) out[length] = '\0';
  return length > 0;
}

char **find_variable(char **environment, const char *prefix) {
  while (*environment && !skip_prefix(*environment, prefix)) environment++;
  return *environment ? environment : nullptr;
}
