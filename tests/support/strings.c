#include "tests/support/support.h"
#include <stdarg.h>
#include <stdlib.h>

// Returned strings stay reachable from `retained_strings`, so that the leak checker reports only
// leaks in the code under test.
typedef struct retained_string {
  struct retained_string *next;
  char bytes[];
} retained_string;

static retained_string *retained_strings;

static char *allocate_string(size_t length) {
  retained_string *string = calloc(1, sizeof *string + length + 1);
  if (!string) abort();
  string->next =
      // Relaxed ordering is sufficient, because no thread reads the list.
      __atomic_exchange_n(&retained_strings, string, __ATOMIC_RELAXED);
  return string->bytes;
}

const char *format_string(const char *format, ...) {
  char *string;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&string, format, arguments);
  va_end(arguments);
  if (length < 0) abort();
  const char *copy = memcpy(allocate_string((size_t)length), string, (size_t)length);
  free(string);
  return copy;
}

const char *repeat_string(const char *string, size_t count) {
  char *result = allocate_string(strlen(string) * count);
  for (char *end = result; count > 0; count--) end = stpcpy(end, string);
  return result;
}

const char *read_stream(FILE *file) {
  cr_assert(fseek(file, 0, SEEK_END) == 0);
  long end = ftell(file);
  if (end < 0) abort();
  size_t length = (size_t)end;
  cr_assert(fseek(file, 0, SEEK_SET) == 0);
  char *string = allocate_string(length);
  cr_assert(fread(string, 1, length, file) == length);
  cr_assert(fseek(file, 0, SEEK_END) == 0); // so that later writes append
  return string;
}
