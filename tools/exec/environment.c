#include "environment.h"
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

// The dynamic loader expands ${PLATFORM}, so a 32-bit process selects an auditor of its own class.
static const char auditor_name[] = "/audit-${PLATFORM}.so";

// glibc silently ignores a longer entry of LD_AUDIT.
constexpr size_t MAX_AUDITOR_PATH_LENGTH = 254;

static sonde_status check_library_directory(const char *path, sonde_error *error) {
  if (!strchr(path, ':') && strlen(path) + strlen(auditor_name) <= MAX_AUDITOR_PATH_LENGTH)
    return SONDE_OK;
  return sonde_error_set(error, SONDE_BAD_STATE,
                         "LD_AUDIT cannot contain %s: the path has a colon or exceeds %zu bytes",
                         path, MAX_AUDITOR_PATH_LENGTH - strlen(auditor_name));
}

sonde_status sonde__find_library_directory(const sonde_exec_config *config,
                                           char out[static PATH_MAX], sonde_error *error) {
  char program[PATH_MAX], path[PATH_MAX];
  if (!realpath("/proc/self/exe", program))
    return sonde_error_set(error, SONDE_IO_ERROR, "cannot resolve /proc/self/exe: %m");
  *strrchr(program, '/') = '\0';
  for (const char *const *candidate = config->library_directories; *candidate; candidate++) {
    if (snprintf(path, sizeof path, "%s/%s/bin/..", program, *candidate) < PATH_MAX &&
        realpath(path, out)) {
      return check_library_directory(out, error);
    }
  }
  return sonde_error_set(error, SONDE_IO_ERROR, "exec requires the directory %s/%s/bin: %m",
                         program, config->library_directories[0]);
}

void sonde__write_option(FILE *out, const char *name, const char *value) {
  fprintf(out, " %s\"", name);
  for (; *value; value++) {
    if (*value == '"') fputc('"', out);
    fputc(*value, out);
  }
  fputc('"', out);
}

// Adds the entry `NAME=VALUE` that `format` produces, or replaces the entry with that name.
[[gnu::format(printf, 2, 3)]] static bool set_variable(sonde__environment *self, const char *format,
                                                       ...) {
  va_list arguments;
  va_start(arguments, format);
  char *entry;
  int length = sonde_array_reserve(self, 1) ? vasprintf(&entry, format, arguments) : -1;
  va_end(arguments);
  if (length < 0) return false;
  size_t index = 0, prefix_length = strcspn(entry, "=") + 1;
  while (index < self->count && strncmp(self->items[index], entry, prefix_length) != 0) index++;
  if (index < self->count) {
    free(self->items[index]);
  } else {
    self->count++;
  }
  self->items[index] = entry;
  return true;
}

// With any auditor, glibc's __libc_freeres frees memory of the loader that `malloc` did not
// allocate, which Valgrind would report as an error of the program.
static bool add_valgrind_option(sonde__environment *self) {
  const char *options = getenv("VALGRIND_OPTS");
  return set_variable(self, "VALGRIND_OPTS=--run-libc-freeres=no%s%s", options ? " " : "",
                      options ? options : "");
}

// Under an enclosing `sonde exec`, LD_AUDIT and PATH already contain the library directory.
static bool add_library_directory(sonde__environment *self, const char *directory) {
  const char *auditors = getenv("LD_AUDIT"), *search_path = getenv("PATH");
  const char *outer_directory = getenv(SONDE_EXEC_LIBRARY_VARIABLE);
  if (!auditors) auditors = "";
  if (outer_directory && strcmp(outer_directory, directory) == 0 && strstr(auditors, directory))
    return true;
  return add_valgrind_option(self) &&
         set_variable(self, SONDE_EXEC_LIBRARY_VARIABLE "=%s", directory) &&
         set_variable(self, "LD_AUDIT=%s%s%s%s", auditors, *auditors ? ":" : "", directory,
                      auditor_name) &&
         (!search_path || set_variable(self, "PATH=%s:%s/bin", search_path, directory));
}

bool sonde__environment_init(sonde__environment *self, const char *library_directory,
                             const char *run_directory, const char *options) {
  for (char **entry = environ; *entry; entry++) {
    if (!set_variable(self, "%s", *entry)) return false;
  }
  return add_library_directory(self, library_directory) &&
         set_variable(self, SONDE_EXEC_RUN_VARIABLE "=%s", run_directory) &&
         (!*options || set_variable(self, "SONDE_OPTIONS=%s", options)) &&
         sonde_array_push(self, nullptr);
}

void sonde__environment_destroy(sonde__environment *self) {
  for (size_t i = 0; i < self->count; i++) free(self->items[i]);
  sonde_array_free(self);
}
