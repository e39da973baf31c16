#include "compiler/compilation.h"
#include "compiler/failure_policy.h"
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Compilation is disabled after this many consecutive workers exit before their first phase.
constexpr uint32_t MAX_IDLE_EXITS = 5;

sonde_status sonde__compiler_init(sonde__compiler *self, const sonde__tier_settings *settings,
                                  sonde_error *error) {
  *self = (sonde__compiler){.settings = settings};
  self->initial_stream = sonde__identify_stream(settings->messages);
  sonde__worker_init(&self->process, settings->worker);
  return sonde__dumper_init(&self->dumper, settings, error);
}

void sonde__compiler_destroy(sonde__compiler *self) {
  sonde__worker_destroy(&self->process);
}

void sonde__job_clear(sonde__job *self) {
  free(self->root_name);
  free(self->snapshot);
  free(self->trees);
  *self = (sonde__job){};
}

bool sonde__compiler_needs_trees(const sonde__compiler *self, const char *root_name) {
  const sonde__tier_settings *settings = self->settings;
  return sonde__dumper_matches_root(&self->dumper, root_name) || settings->hooks.on_problem ||
         settings->on_bailout >= SONDE_PROBLEM_DIAGNOSE ||
         settings->on_failure >= SONDE_PROBLEM_DIAGNOSE;
}

bool sonde__compiler_has_worker(const sonde__compiler *self) {
  return sonde__core_module.size > 0 && self->settings->mode != SONDE__TIER_OFF;
}

bool sonde__compiler_start_worker(sonde__compiler *self) {
  sonde_error error = {};
  bool has_started = sonde__worker_start(&self->process, &error) == SONDE_OK;
  if (!has_started && !sonde__worker_is_cancelled(&self->process)) {
    sonde__report_missing_worker(self, sonde_error_message(&error));
  }
  sonde_error_clear(&error);
  return has_started;
}

// Compile requests

// Parses the `GLOB[:PHASE]` value of --compiler.crash-at. Returns SONDE__NO_PHASE unless the glob
// matches `root_name`. Root names may contain colons, so a suffix that is not a phase name is part
// of the glob.
static sonde__phase parse_crash_phase(const char *option, const char *root_name) {
  if (!option) return SONDE__NO_PHASE;
  const char *colon = strrchr(option, ':');
  sonde__phase phase =
      colon && !strcmp(colon + 1, "bailout") ? SONDE__PHASE_BAILOUT : SONDE__NO_PHASE;
  for (sonde__phase candidate = 0; colon && candidate < SONDE__PHASE_COUNT; candidate++) {
    if (strcmp(colon + 1, sonde__phase_to_string(candidate)) == 0) phase = candidate;
  }
  char *glob =
      phase == SONDE__NO_PHASE ? strdup(option) : strndup(option, (size_t)(colon - option));
  bool matches = glob && fnmatch(glob, root_name, 0) == 0;
  free(glob);
  if (!matches) return SONDE__NO_PHASE;
  return phase == SONDE__NO_PHASE ? SONDE__PHASE_EVALUATE : phase;
}

static sonde__compile_request make_request(const sonde__compiler *self, const sonde__job *job,
                                           bool is_dumped) {
  const sonde__tier_settings *settings = self->settings;
  sonde__compile_options options = {
      .memory_limit = settings->memory_limit.bytes,
      .crash_phase = parse_crash_phase(settings->crash_at, job->root_name),
      .verifies_ir = settings->verify != SONDE__VERIFY_OFF,
      .sends_graphs = is_dumped || sonde__dumper_has_verifiers(&self->dumper)};
  return (sonde__compile_request){&job->modules, options, job->snapshot, job->snapshot_size,
                                  settings->time_limit.nanoseconds};
}

static sonde__dump make_dump(const sonde__job *job, const sonde__compile_response *response) {
  return (sonde__dump){job->code->name.text, job->trees, response->graphs.items, job->trees_size,
                       response->graphs.count};
}

static void verify_response(sonde__compiler *self, const sonde__job *job,
                            sonde__compile_response *response) {
  sonde__dump dump = make_dump(job, response);
  sonde__file_name phase = {};
  if (sonde__dumper_verify(&self->dumper, &dump, &phase, &response->cause) == SONDE_OK) return;
  response->status = SONDE__STATUS_FAILED;
  for (sonde__phase candidate = 0; candidate < SONDE__PHASE_COUNT; candidate++) {
    if (strcmp(phase.text, sonde__phase_to_string(candidate)) == 0) response->phase = candidate;
  }
}

static void attempt_compilation(sonde__compiler *self, const sonde__job *job,
                                const sonde__compile_request *request,
                                sonde__compile_response *response) {
  if (job->bailout_reason) {
    *response =
        (sonde__compile_response){.status = SONDE__STATUS_BAILOUT, .phase = SONDE__NO_PHASE};
    (void)sonde_error_set(&response->cause, SONDE_BAD_STATE, "%s", job->bailout_reason);
    return;
  }
  sonde__worker_compile(&self->process, request, response);
  if (response->status == SONDE__STATUS_COMPILED && sonde__dumper_has_verifiers(&self->dumper)) {
    verify_response(self, job, response);
  }
  if (response->status == SONDE__STATUS_COMPILED &&
      !sonde__code_map(job->code, response->code, response->code_size, &response->code_layout)) {
    response->status = SONDE__STATUS_FAILED;
    (void)sonde_error_set(&response->cause, SONDE_NO_MEMORY,
                          "cannot map %zu bytes of executable memory: %s", response->code_size,
                          strerror(errno));
  }
}

// Diagnostic retry

static FILE *create_file(const char *directory, const char *name) {
  char *path;
  if (asprintf(&path, "%s/%s", directory, name) < 0) return nullptr;
  FILE *file = sonde__create_file(path);
  free(path);
  return file;
}

// Closes `file`, which may be nullptr. Returns whether all writes succeeded.
static bool close_file(FILE *file) {
  if (!file) return false;
  bool succeeded = !ferror(file);
  return fclose(file) == 0 && succeeded;
}

// Recompiles `job` with all dumps written to `directory`, and overwrites `response` with the
// result.
static void retry_compilation(sonde__compiler *self, const sonde__job *job,
                              sonde__compile_response *response, const char *directory, FILE *log) {
  fprintf(log, "%s\n%s\nRetrying with all dump formats enabled.\n",
          sonde__describe_response(self, job, response).text,
          response->crash_report ? response->crash_report : "");
  sonde__compile_request request = make_request(self, job, true);
  request.options.verifies_ir = true;
  if (!job->bailout_reason) {
    FILE *snapshot = create_file(directory, "snapshot");
    if (snapshot) sonde__compile_request_save(&request, snapshot);
    fprintf(log,
            close_file(snapshot) ? "To replay the compilation: sonde-compiler %s/snapshot\n"
                                 : "Cannot save the snapshot in %s\n",
            directory);
    sonde_error error = {};
    bool has_worker = sonde__worker_start(&self->process, &error) == SONDE_OK;
    if (!has_worker) fprintf(log, "Retry skipped: %s\n", sonde_error_message(&error));
    sonde_error_clear(&error);
    if (!has_worker) return;
  }
  sonde__compile_response_clear(response);
  attempt_compilation(self, job, &request, response);
  sonde__dump dump = make_dump(job, response);
  sonde__dump_save_all_formats(&dump, directory, log);
  fprintf(log, "%s\n\n%s\n", sonde__describe_response(self, job, response).text,
          response->status == SONDE__STATUS_COMPILED
              ? "The retry succeeded, and its code will be installed."
              : "The retry failed again.");
}

static void diagnose_compilation(sonde__compiler *self, const sonde__job *job,
                                 sonde__compile_response *response) {
  FILE *messages = self->settings->messages;
  if (self->settings->dump) {
    fprintf(messages, "sonde: retry skipped: --dump is already enabled\n");
    return;
  }
  const char *parent = self->settings->diagnostics_directory;
  if (parent && !sonde__create_directories(parent)) {
    fprintf(messages, "sonde: retry skipped: %s cannot be created: %s\n", parent, strerror(errno));
    return;
  }
  char directory[PATH_MAX]; // mkdtemp rejects a truncated template
  (void)snprintf(directory, sizeof directory, "%s%ssonde-%s-XXXXXX", parent ? parent : "",
                 parent ? "/" : "", sonde__sanitize_file_name(job->code->name.text).text);
  FILE *log = mkdtemp(directory) ? create_file(directory, "retry.log") : nullptr;
  if (!log) {
    fprintf(messages, "sonde: retry skipped: %s cannot be created: %s\n", directory,
            strerror(errno));
    return;
  }
  retry_compilation(self, job, response, directory, log);
  if (close_file(log)) {
    fprintf(messages, "sonde: the retry %s; see %s/retry.log\n",
            response->status == SONDE__STATUS_COMPILED ? "succeeded" : "failed again", directory);
  } else {
    fprintf(messages, "sonde: cannot write %s/retry.log: %s\n", directory, strerror(errno));
  }
}

// Response handling

// Linux perf reads JIT symbols only from /tmp/perf-PID.map.
static void add_perf_map_entry(sonde__compiler *self, const sonde__code *code, size_t size) {
  char path[64];
  (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE *map = sonde_open_private_file(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW, 0600);
  if (map) fprintf(map, "%" PRIxPTR " %zx %s\n", (uintptr_t)code->entry, size, code->name.text);
  self->has_perf_map_failed = !close_file(map);
  if (self->has_perf_map_failed) {
    fprintf(self->settings->messages, "sonde: cannot write %s: %s\n", path, strerror(errno));
  }
}

static bool is_job_cancelled(sonde__compiler *self, const sonde__job *job) {
  // A relaxed load is sufficient: this check only suppresses a report, and finish_job checks for
  // invalidation again under the tree lock.
  return __atomic_load_n(&job->code->is_invalid, __ATOMIC_RELAXED) ||
         sonde__worker_is_cancelled(&self->process);
}

static sonde__compilation_result handle_response(sonde__compiler *self, const sonde__job *job,
                                                 sonde__compile_response *response) {
  const sonde__tier_settings *settings = self->settings;
  // If the worker exited before the first phase, the unit did not cause the failure.
  bool worker_died_idle =
      response->status == SONDE__STATUS_FAILED && response->phase == SONDE__NO_PHASE;
  self->idle_exit_count = worker_died_idle ? self->idle_exit_count + 1 : 0;
  if (self->idle_exit_count == MAX_IDLE_EXITS) {
    sonde__report_missing_worker(self, sonde_error_message(&response->cause));
    return SONDE__RESULT_NO_WORKER;
  }
  if (response->status != SONDE__STATUS_COMPILED) {
    sonde_problem_action action = sonde__report_compile_error(self, job, response);
    if (action >= SONDE_PROBLEM_DIAGNOSE) diagnose_compilation(self, job, response);
    if (action == SONDE_PROBLEM_EXIT) {
      sonde__worker_destroy(&self->process);
      sonde__exit_after_compile_error(self);
    }
  }
  if (response->status != SONDE__STATUS_COMPILED)
    return worker_died_idle ? SONDE__RESULT_CANCELLED : SONDE__RESULT_NOT_COMPILABLE;

  if (settings->writes_perf_map && !self->has_perf_map_failed) {
    add_perf_map_entry(self, job->code, response->code_layout.entry_size);
  }
  return SONDE__RESULT_MAPPED;
}

sonde__compilation_result sonde__compile_job(sonde__compiler *self, const sonde__job *job,
                                             sonde__compile_report *report) {
  if (!job->bailout_reason && !sonde__compiler_start_worker(self)) return SONDE__RESULT_NO_WORKER;
  bool is_dumped = sonde__dumper_matches_root(&self->dumper, job->root_name);
  sonde__compile_request request = make_request(self, job, is_dumped);
  sonde__compile_response response;
  attempt_compilation(self, job, &request, &response);

  sonde__compilation_result result = SONDE__RESULT_CANCELLED;
  if (!is_job_cancelled(self, job)) {
    sonde__dump dump = make_dump(job, &response);
    if (is_dumped) sonde__dumper_dispatch(&self->dumper, &dump);
    result = handle_response(self, job, &response);
    *report = sonde__describe_response(self, job, &response);
  }
  sonde__compile_response_clear(&response);
  return result;
}
