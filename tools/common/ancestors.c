#include "ancestors.h"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The 1-based fields of /proc/PID/stat; see proc(5).
enum { COMMAND = 2, PARENT_ID = 4, GROUP_ID = 5, START_TIME = 22, IGNORED_SIGNALS = 33 };

static FILE *open_process_file(pid_t id, const char *name) {
  char path[64];
  (void)snprintf(path, sizeof path, "/proc/%d/%s", id, name);
  return fopen(path, "re");
}

bool sonde__read_process_info(pid_t id, sonde__process_info *out) {
  FILE *file = open_process_file(id, "stat");
  if (!file) return false;
  char text[1024] = "";
  (void)fread(text, 1, sizeof text - 1, file);
  (void)fclose(file);

  uint64_t fields[IGNORED_SIGNALS + 1];
  const char *cursor = strrchr(text, ')'); // the command may contain spaces and parentheses
  for (int index = COMMAND + 1; index <= IGNORED_SIGNALS; index++) {
    cursor = cursor ? strchr(cursor + 1, ' ') : nullptr;
    if (!cursor) return false;
    fields[index] = strtoull(cursor, nullptr, 10);
  }
  // A shell with job control leads its process group and ignores SIGTSTP.
  bool has_job_control =
      fields[GROUP_ID] == (uint64_t)id && fields[IGNORED_SIGNALS] >> (SIGTSTP - 1) & 1;
  *out = (sonde__process_info){id, (pid_t)fields[PARENT_ID], fields[START_TIME], has_job_control};
  return true;
}

static bool has_initial_variable(pid_t id, const char *name, const char *value) {
  FILE *file = open_process_file(id, "environ");
  if (!file) return false;
  char *entry = nullptr;
  size_t capacity = 0, length = strlen(name);
  bool is_found = false;
  while (!is_found && getdelim(&entry, &capacity, '\0', file) > 0) {
    is_found = strncmp(entry, name, length) == 0 && entry[length] == '=' &&
               strcmp(entry + length + 1, value) == 0;
  }
  free(entry);
  (void)fclose(file);
  return is_found;
}

bool sonde__find_outermost_ancestor(const char *name, sonde__process_info *out) {
  const char *value = getenv(name);
  bool is_found = false;
  for (sonde__process_info process = {.parent_id = getppid()};
       value && sonde__read_process_info(process.parent_id, &process) &&
       !process.is_interactive_shell && has_initial_variable(process.id, name, value);) {
    *out = process;
    is_found = true;
  }
  return is_found;
}
