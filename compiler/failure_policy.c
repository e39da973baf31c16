#include "compiler/failure_policy.h"
#include "compiler/dump/graph_encoder.h"
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const action_names[] = {"silent", "print", "diagnose", "exit"};

static const char *get_error_cause(const sonde__compile_response *response) {
  if (response->status == SONDE__STATUS_MEMORY_LIMIT) return "heap limit exceeded";
  if (response->status == SONDE__STATUS_TIMEOUT) return "time limit exceeded";
  return sonde_error_message(&response->cause);
}

static void describe_limit(const sonde__tier_settings *settings, sonde__compile_status status,
                           char *buffer, size_t size) {
  uint64_t bytes = settings->memory_limit.bytes;
  if (status == SONDE__STATUS_TIMEOUT) {
    (void)snprintf(buffer, size, "limit %g ms, ", (double)settings->time_limit.nanoseconds / 1e6);
  } else if (status == SONDE__STATUS_MEMORY_LIMIT) {
    const char *unit = "\0KMG";
    for (; bytes % 1024 == 0 && unit[1]; bytes /= 1024) unit++;
    (void)snprintf(buffer, size, "limit %" PRIu64 "%.1s, ", bytes, unit);
  }
}

// Returns a pointer to the name of the innermost LLVM pass in `crash_report`, or nullptr if the
// report names no pass. A quotation mark terminates the name.
static const char *find_llvm_pass(const char *crash_report) {
  static const char marker[] = "Running pass ";
  const char *pass = nullptr;
  for (const char *rest = crash_report; rest && (rest = strstr(rest, marker)); pass = ++rest) {
    rest += strlen(marker);
    if (!*rest) break;
  }
  return pass;
}

sonde__compile_report sonde__describe_response(const sonde__compiler *compiler,
                                               const sonde__job *job,
                                               const sonde__compile_response *response) {
  sonde__compile_report report;
  const char *name = job->code->name.text;
  double milliseconds = (double)response->duration_ns / 1e6;
  if (response->status == SONDE__STATUS_COMPILED) {
    (void)snprintf(report.text, sizeof report.text,
                   "compiled %s: %u nodes, %u calls inlined, %zu bytes, %.0f ms", name,
                   job->node_count, job->inlined_count, response->code_size, milliseconds);
    return report;
  }
  char phase[128] = "before the first phase", limit[64] = "";
  const char *pass = find_llvm_pass(response->crash_report);
  if (pass) {
    (void)snprintf(phase, sizeof phase, "in phase %u (%s), LLVM pass '%.*s'", response->phase,
                   sonde__phase_to_string(response->phase), (int)strcspn(pass, "'\"\n"), pass);
  } else if (response->phase < SONDE__PHASE_COUNT) {
    (void)snprintf(phase, sizeof phase, "in phase %u (%s)", response->phase,
                   sonde__phase_to_string(response->phase));
  }
  describe_limit(compiler->settings, response->status, limit, sizeof limit);
  (void)snprintf(report.text, sizeof report.text,
                 "%s %s: %.600s, %s; %s%.0f ms spent, %u in the queue, worker %d",
                 response->status == SONDE__STATUS_FAILED ? "failed" : "bailout", name,
                 get_error_cause(response), phase, limit, milliseconds, job->queue_length,
                 response->worker_pid);
  sonde__replace_unprintable_characters(report.text);
  return report;
}

// Counts one report, and returns the action to take: `action`, downgraded by one level for each
// level that has already reached `max_reports` reports.
static sonde_problem_action downgrade_action(sonde__compiler *compiler,
                                             sonde_problem_action action) {
  uint32_t max_reports = compiler->settings->max_reports;
  for (; action != SONDE_PROBLEM_SILENT && action != SONDE_PROBLEM_EXIT && max_reports > 0;
       action--) {
    uint32_t *report_count = &compiler->report_counts[action];
    if (*report_count == max_reports) {
      fprintf(compiler->settings->messages,
              "sonde: after %u compiler error%s, the action '%s' is downgraded to '%s'; "
              "--compiler.max-problems sets this limit\n",
              max_reports, max_reports == 1 ? "" : "s", action_names[action],
              action_names[action - 1]);
    }
    if (*report_count <= max_reports) ++*report_count;
    if (*report_count <= max_reports) break;
  }
  return action;
}

sonde__file_identity sonde__identify_stream(FILE *stream) {
  struct stat status;
  int fd = fileno(stream);
  if (fd < 0 || fstat(fd, &status) != 0) return (sonde__file_identity){};
  return (sonde__file_identity){status.st_dev, status.st_ino};
}

// Returns true if the program has closed the error stream's descriptor or reused it for another
// file, as a daemon does.
static bool is_error_stream_replaced(const sonde__compiler *compiler) {
  sonde__file_identity current = sonde__identify_stream(compiler->settings->messages);
  return current.device != compiler->initial_stream.device ||
         current.inode != compiler->initial_stream.inode;
}

static sonde_problem_action choose_action(sonde__compiler *compiler,
                                          const sonde_problem *compile_error) {
  const sonde__tier_settings *settings = compiler->settings;
  sonde_problem_action action =
      (sonde_problem_action)(compile_error->is_failure ? settings->on_failure
                                                       : settings->on_bailout);
  if (settings->hooks.on_problem) {
    action = settings->hooks.on_problem(settings->hooks.data, compile_error, action);
  }
  if (action == SONDE_PROBLEM_PRINT && is_error_stream_replaced(compiler))
    return SONDE_PROBLEM_SILENT;
  return downgrade_action(compiler, action <= SONDE_PROBLEM_EXIT ? action : SONDE_PROBLEM_PRINT);
}

sonde_problem_action sonde__report_compile_error(sonde__compiler *compiler, const sonde__job *job,
                                                 const sonde__compile_response *response) {
  const sonde__tier_settings *settings = compiler->settings;
  sonde_problem compile_error = {.is_failure = response->status == SONDE__STATUS_FAILED,
                                 .unit = job->code->name.text,
                                 .cause = get_error_cause(response),
                                 .phase = sonde__phase_to_string(response->phase)};
  sonde_problem_action action = choose_action(compiler, &compile_error);
  sonde__compile_report report = sonde__describe_response(compiler, job, response);
  if (action != SONDE_PROBLEM_SILENT) {
    fprintf(settings->messages, "%s%s (--compiler.on-%s=silent suppresses this message%s)\n",
            settings->log ? "" : "sonde: compiler: ", report.text,
            compile_error.is_failure ? "failure" : "bailout",
            action == SONDE_PROBLEM_PRINT ? ", and =diagnose saves diagnostics" : "");
  } else if (settings->log) {
    fprintf(settings->messages, "%s\n", report.text);
  }
  return action;
}

void sonde__report_missing_worker(sonde__compiler *compiler, const char *cause) {
  const sonde__tier_settings *settings = compiler->settings;
  sonde_problem compile_error = {true, "the worker", cause,
                                 sonde__phase_to_string(SONDE__NO_PHASE)};
  sonde_problem_action action = choose_action(compiler, &compile_error);
  if (action != SONDE_PROBLEM_SILENT || settings->log) {
    fprintf(settings->messages,
            "%s%s; running interpreted (--compiler=off suppresses this message)\n",
            settings->log ? "failed to start the compiler: " : "sonde: no compiler: ", cause);
  }
  if (action == SONDE_PROBLEM_EXIT) sonde__exit_after_compile_error(compiler);
}

// Uses _exit: atexit handlers are unsafe while other threads run guest code.
void sonde__exit_after_compile_error(const sonde__compiler *compiler) {
  fputs("sonde: exiting after a compiler error\n", compiler->settings->messages);
  (void)fflush(compiler->settings->messages);
  (void)fflush(compiler->settings->out);
  _exit(SONDE_PROBLEM_STATUS);
}
