#include "exec.h"
#include "../cli/command_line.h"
#include "../cli/finalizer.h"
#include "child.h"
#include "collector.h"
#include "environment.h"
#include "report.h"
#include "run_directory.h"
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };
constexpr int COLLECTION_INTERVAL_SECONDS = 1;

typedef struct exec_state {
  const sonde_launcher *launcher;
  char library_directory[PATH_MAX];
  sonde__run_directory run_directory;
  sonde__child child;
  sonde__collector *collector;
  int signal_number; // the signal that terminated the command, or 0
} exec_state;

// Prints each distinct description in the auditor's file.
static void print_unmeasured_runtimes(const exec_state *self) {
  FILE *in = sonde__open_run_file(self->run_directory.path, SONDE_EXEC_UNMEASURED_FILE, "re");
  if (!in) return;
  SONDE_ARRAY(char *) descriptions = {};
  char *description = nullptr;
  for (size_t capacity = 0; getdelim(&description, &capacity, '\0', in) > 0;) {
    size_t index = 0;
    while (index < descriptions.count && strcmp(descriptions.items[index], description) != 0)
      index++;
    if (index < descriptions.count) continue;
    fprintf(stderr, "%s: not measured: ", self->launcher->name);
    sonde__write_escaped(description, '\0', stderr);
    fputc('\n', stderr);
    if (sonde_array_push(&descriptions, description)) description = nullptr;
  }
  free(description);
  for (size_t i = 0; i < descriptions.count; i++) free(descriptions.items[i]);
  sonde_array_free(&descriptions);
  (void)fclose(in);
}

// Opens and closes the file SONDE_EXEC_MEASURED_FILE of `run_directory`. Returns false on failure.
static bool open_measured_file(const char *run_directory, const char *mode) {
  FILE *file = sonde__open_run_file(run_directory, SONDE_EXEC_MEASURED_FILE, mode);
  return file ? fclose(file) == 0 : errno == EACCES;
}

static void print_audit_results(const exec_state *self) {
  print_unmeasured_runtimes(self);
  const char *outer_run_directory = secure_getenv(SONDE_EXEC_RUN_VARIABLE);
  if (!open_measured_file(self->run_directory.path, "re")) {
    sonde__launcher_print_error(self->launcher, 0,
                                "no %s was measured: the command started none, or only in a static "
                                "executable or with a cleared environment",
                                self->launcher->exec->runtime_name);
  } else if (outer_run_directory) {
    open_measured_file(outer_run_directory, "wxe");
  }
}

// Starts `command`. Returns EXIT_SUCCESS, or the exit status for its failure to start.
static int start_command(exec_state *self, char *const *command) {
  sonde__environment environment = {};
  int error_number =
      sonde__environment_init(&environment, self->library_directory, self->run_directory.path,
                              sonde__collector_get_options(self->collector))
          ? sonde__child_start(&self->child, command, environment.items)
          : ENOMEM;
  sonde__environment_destroy(&environment);
  if (!error_number) return EXIT_SUCCESS;
  return sonde__launcher_print_error(self->launcher,
                                     error_number == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE,
                                     "cannot execute %s: %s", command[0], strerror(error_number));
}

static int wait_for_command(exec_state *self) {
  int wait_status;
  while (!sonde__child_wait(&self->child, COLLECTION_INTERVAL_SECONDS, &wait_status))
    sonde__collector_poll(self->collector);
  sonde__collector_close(self->collector, &self->child);
  print_audit_results(self);
  if (WIFSIGNALED(wait_status)) self->signal_number = WTERMSIG(wait_status);
  return self->signal_number ? 128 + self->signal_number : WEXITSTATUS(wait_status);
}

static void remove_run_directory(void *data) {
  sonde__run_directory_remove(&((exec_state *)data)->run_directory);
}

static int run_command(exec_state *self, const char *const *options, char *const *command) {
  sonde_error error = {};
  if (sonde__child_init(&self->child, remove_run_directory, self, &error) != SONDE_OK)
    return sonde__launcher_report_error(self->launcher, SONDE__EXIT_FAILED, &error);
  if (sonde__collector_new(self->launcher, options, self->run_directory.path, &self->collector,
                           &error) != SONDE_OK) {
    return sonde__launcher_report_error(self->launcher, SONDE__EXIT_USAGE_ERROR, &error);
  }
  int status = start_command(self, command);
  if (status == EXIT_SUCCESS) status = wait_for_command(self);
  bool succeeded = sonde__collector_finalize(self->collector);
  return status == EXIT_SUCCESS && !succeeded ? SONDE__EXIT_FAILED : status;
}

int sonde__exec_command(const sonde_launcher *launcher, const char *const *options,
                        char *const *command) {
  exec_state self = {.launcher = launcher};
  sonde_error error = {};
  if (sonde__find_library_directory(launcher->exec, self.library_directory, &error) != SONDE_OK ||
      sonde__run_directory_create(&self.run_directory, &error) != SONDE_OK) {
    return sonde__launcher_report_error(launcher, SONDE__EXIT_USAGE_ERROR, &error);
  }
  int status = run_command(&self, options, command);
  remove_run_directory(&self);
  sonde__child_destroy(&self.child);
  if (!self.signal_number) return status;
  prctl(PR_SET_DUMPABLE, 0); // a core dump of this process could replace that of the command
  sonde__terminate_process_by_signal(self.signal_number);
}
