#include "collector.h"
#include "../cli/command_line.h"
#include "environment.h"
#include "recording_list.h"
#include "recording_parts.h"
#include "report.h"
#include "timer.h"
#include <string.h>
#include <unistd.h>

// The timeout for the processes that end shortly after the command: those that received the same
// signal, or that the command stopped without waiting for them.
constexpr uint64_t EXIT_TIMEOUT_NS = 3'000'000'000;
constexpr long EXIT_POLL_INTERVAL_NS = 5'000'000;

struct sonde__collector {
  const sonde_launcher *launcher;
  sonde_engine *engine;
  FILE *discarded_output;
  SONDE_ARRAY(sonde_tool) tools;
  SONDE_ARRAY(const sonde_tool *) tool_list; // null-terminated; points into `tools`
  SONDE_ARRAY(sonde__recording *) recordings;
  SONDE_ARRAY(char *) unfinished_processes;
  char *options;
};

// A collector lives until the process ends, because deleting its engine would finalize the tools
// of --tool, which would then report on a program that never ran.
[[gnu::used]] static sonde__collector *process_collector;

static sonde_status make_out_of_memory_error(sonde_error *error) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory preparing the options of exec");
}

static bool is_recording_tool(const sonde_tool *tool) {
  return tool->services == sonde__recording_services;
}

// A tool that is not a recording is created only to validate its options, so its copy has no
// `finalize`.
static bool copy_tools(sonde__collector *self) {
  for (const sonde_tool *const *tool = self->launcher->tools; *tool; tool++) {
    sonde_tool copy = **tool;
    if (!is_recording_tool(*tool)) copy.finalize = nullptr;
    if (!sonde_array_push(&self->tools, copy)) return false;
  }
  for (size_t i = 0; i < self->tools.count; i++) {
    if (!sonde_array_push(&self->tool_list, &self->tools.items[i])) return false;
  }
  return sonde_array_push(&self->tool_list, nullptr) &&
         sonde_array_reserve(&self->recordings, self->tools.count);
}

static sonde_status create_engine(sonde__collector *self, const char *const *options,
                                  sonde_error *error) {
  self->discarded_output = fopencookie(nullptr, "w", (cookie_io_functions_t){});
  if (!self->discarded_output || !copy_tools(self)) return make_out_of_memory_error(error);
  sonde_engine_config config = {
      .languages = self->launcher->languages,
      .tools = self->tool_list.items,
      .options = options,
      .out = self->discarded_output,
      .allows_native_libraries = true,
  };
  sonde_status status = sonde_engine_new(&config, &self->engine, error);
  if (status != SONDE_OK) return status;
  sonde__recordings_set_exit_kind(self->engine, SONDE__ENDS_BEFORE_START);
  for (const sonde_tool *const *tool = config.tools; *tool; tool++) {
    sonde__recording *recording = sonde__recordings_find(self->engine, (*tool)->id);
    if (recording) {
      self->recordings.items[self->recordings.count++] = recording;
    } else if (status == SONDE_OK) {
      status = sonde_tool_stop(self->engine, (*tool)->id, error);
    }
  }
  return status;
}

// Writes SONDE_OPTIONS and `options`, with the working directory as the base of relative paths.
static sonde_status write_user_options(const char *const *options, FILE *out, sonde_error *error) {
  const char *inherited_options = secure_getenv("SONDE_OPTIONS");
  if (!inherited_options && !*options) return SONDE_OK;
  char directory[PATH_MAX];
  if (!getcwd(directory, sizeof directory))
    return sonde_error_set(error, SONDE_IO_ERROR, "cannot get the working directory: %m");
  if (inherited_options) {
    sonde__write_option(out, "--base-directory=", directory);
    fprintf(out, " %s", inherited_options);
  }
  sonde__write_option(out, "--base-directory=", directory);
  for (; *options; options++) sonde__write_option(out, "", *options);
  fputs(" --base-directory=", out);
  return SONDE_OK;
}

// Creates the parts directory of `recording`, and writes the options that select it.
static sonde_status write_recording_options(sonde__recording *recording, const char *run_directory,
                                            FILE *out, sonde_error *error) {
  char *output_name = nullptr;
  sonde_status status =
      sonde__parts_create_directory(recording, run_directory, &output_name, error);
  if (status == SONDE_OK) {
    const char *id = recording->methods->id;
    char name[64];
    (void)snprintf(name, sizeof name, "--%s=", id);
    sonde__write_option(out, name, output_name);
    if (strcmp(id, "coverage") == 0) fputs(" --coverage.fail-under=0", out); // for the total only
  }
  free(output_name);
  return status;
}

static sonde_status format_options(sonde__collector *self, const char *const *options,
                                   const char *run_directory, sonde_error *error) {
  size_t length;
  FILE *out = open_memstream(&self->options, &length);
  if (!out) return make_out_of_memory_error(error);
  sonde_status status = write_user_options(options, out, error);
  for (size_t i = 0; status == SONDE_OK && i < self->recordings.count; i++)
    status = write_recording_options(self->recordings.items[i], run_directory, out, error);
  bool has_failed = ferror(out);
  if ((fclose(out) != 0 || has_failed) && status == SONDE_OK)
    status = make_out_of_memory_error(error);
  return status;
}

sonde_status sonde__collector_new(const sonde_launcher *launcher, const char *const *options,
                                  const char *run_directory, sonde__collector **out,
                                  sonde_error *error) {
  sonde__collector *self = process_collector = calloc(1, sizeof *self);
  if (!self) return make_out_of_memory_error(error);
  self->launcher = launcher;
  sonde_status status = create_engine(self, options, error);
  if (status == SONDE_OK) status = format_options(self, options, run_directory, error);
  if (status == SONDE_OK) {
    *out = self;
  } else {
    sonde__collector_finalize(self);
  }
  return status;
}

const char *sonde__collector_get_options(const sonde__collector *self) {
  return self->options;
}

void sonde__collector_poll(sonde__collector *self) {
  for (size_t i = 0; i < self->recordings.count; i++)
    sonde__parts_collect(self->recordings.items[i]);
}

static bool has_running_processes(const sonde__collector *self) {
  for (size_t i = 0; i < self->recordings.count; i++) {
    if (sonde__has_members(self->recordings.items[i]->collected_directory)) return true;
  }
  return false;
}

// Prints a message for `process`, unless another recording has already reported it.
static void report_unfinished_process(void *data, const char *process) {
  sonde__collector *self = data;
  for (size_t i = 0; i < self->unfinished_processes.count; i++) {
    if (strcmp(self->unfinished_processes.items[i], process) == 0) return;
  }
  char *copy = strdup(process);
  if (copy && !sonde_array_push(&self->unfinished_processes, copy)) free(copy);
  fprintf(stderr, "%s: the results of ", self->launcher->name);
  sonde__write_escaped(process, '\0', stderr);
  fputs(" are incomplete: it was killed or is still running\n", stderr);
}

// A background process may not have started its interpreter yet.
static bool may_receive_results(const sonde__collector *self, sonde__child *child) {
  return self->recordings.count > 0 &&
         (has_running_processes(self) || sonde__child_has_descendants(child));
}

void sonde__collector_close(sonde__collector *self, sonde__child *child) {
  uint64_t deadline = sonde__get_monotonic_time() + EXIT_TIMEOUT_NS;
  while (may_receive_results(self, child) && sonde__get_monotonic_time() < deadline)
    nanosleep(&(struct timespec){.tv_nsec = EXIT_POLL_INTERVAL_NS}, nullptr);
  for (size_t i = 0; i < self->recordings.count; i++)
    sonde__parts_close(self->recordings.items[i], report_unfinished_process, self);
  // A forked process has no checkpoint until its first is saved.
  if (self->unfinished_processes.count == 0 && may_receive_results(self, child)) {
    sonde__launcher_print_error(self->launcher, 0,
                                "the results omit a background process that is still running");
  }
  sonde__recordings_set_exit_kind(self->engine, SONDE__ENDS_NORMALLY);
}

bool sonde__collector_finalize(sonde__collector *self) {
  bool succeeded = true;
  for (size_t i = 0; self && i < self->recordings.count; i++) {
    sonde_error error = {};
    if (sonde_tool_stop(self->engine, self->recordings.items[i]->methods->id, &error) == SONDE_OK)
      continue;
    sonde__launcher_report_error(self->launcher, 0, &error);
    succeeded = false;
  }
  return succeeded;
}
