#include "run_command.h"
#include "exit_hooks.h"
#include "interrupt.h"
#include "process_engine.h"
#include "recording_list.h"
#include <stdlib.h>
#include <string.h>

static sonde_status run_source(sonde_engine *engine, sonde_context *context, sonde_source *source,
                               const sonde__command_line *request, sonde_value *result,
                               sonde_error *error) {
  sonde_program *program;
  sonde_status status = sonde_program_parse(context, source, &program, error);
  if (status != SONDE_OK) return status;
  if (!request->adapter || sonde_adapter_start(request->adapter)) {
    sonde__recordings_set_exit_kind(engine, SONDE__ENDS_NORMALLY);
    status = sonde_program_run(program, &request->arguments, result, error);
  }
  sonde_program_delete(program);
  return status;
}

static sonde_status run_snippet(sonde_engine *engine, sonde_context *context, const char *text,
                                const sonde__command_line *request, sonde_value *result,
                                sonde_error *error) {
  sonde_source_info info = {.name = "(command line)", .text = text, .length = strlen(text)};
  sonde_source *source;
  sonde_status status = sonde_source_new(&info, &source, error);
  if (status != SONDE_OK) return status;
  status = run_source(engine, context, source, request, result, error);
  sonde_source_release(source);
  return status;
}

// Returns false if a termination signal other than SIGINT or SIGTERM was received. Such a signal,
// for example SIGPIPE, must end the process without a message.
static bool should_report_termination(void) {
  int signal_number = sonde__exit_hooks_get_signal();
  return signal_number == 0 || signal_number == SIGINT || signal_number == SIGTERM;
}

// Runs the snippets and then `file`, which may be nullptr, in one context. Returns the exit status.
static int run_guest_program(const sonde_launcher *self, sonde_engine *engine, const char *language,
                             sonde_source *file, const sonde__command_line *request) {
  sonde_error error = {};
  sonde_value result = sonde_integer(0);
  sonde_context *context = nullptr;
  sonde_status status = sonde_context_new(engine, language, &context, &error);
  sonde__exit_hooks_set_context(context);
  if (status == SONDE_OK) sonde__interrupt_enable(context);
  for (const char **snippet = request->snippets; status == SONDE_OK && *snippet; snippet++) {
    status = run_snippet(engine, context, *snippet, request, &result, &error);
  }
  if (status == SONDE_OK && file)
    status = run_source(engine, context, file, request, &result, &error);
  sonde__interrupt_disable();
  // After a termination signal, a one-step limit keeps guest finalizers from running, while tools
  // still receive the context's finalization events.
  if (context && sonde__exit_hooks_get_signal())
    (void)sonde_context_limit_steps(context, 1, nullptr);

  int exit_status = EXIT_SUCCESS;
  if (status == SONDE_EXITED) {
    exit_status = (int)sonde_as_integer(result);
    sonde_error_clear(&error);
  } else if (status != SONDE_OK && !sonde_console_has_quit(request->console) &&
             should_report_termination()) {
    exit_status = sonde__launcher_report_error(
        self, status == SONDE_STOPPED ? SONDE__EXIT_TERMINATED : SONDE__EXIT_FAILED, &error);
  }
  sonde_status final_status = context ? sonde_context_finalize(context, &error) : SONDE_OK;
  // sonde_context_finalize also returns SONDE_STOPPED for a guest that was already terminated.
  // Report only the first termination.
  if (final_status == SONDE_STOPPED && status != SONDE_STOPPED && !sonde__exit_hooks_get_signal()) {
    exit_status = sonde__launcher_report_error(self, SONDE__EXIT_TERMINATED, &error);
  } else if (final_status == SONDE_EXITED && status != SONDE_STOPPED) {
    exit_status = sonde_context_get_exit_status(context);
  }
  sonde_error_clear(&error);
  sonde__exit_hooks_set_context(nullptr);
  if (request->command == SONDE__RUN) sonde__exit_hooks_check_signal();
  sonde_context_delete(context);
  return exit_status;
}

// Flushes stdout and writes the reports. A write failure changes a successful `status` to
// SONDE__EXIT_FAILED, and leaves a nonzero `status` unchanged.
static int write_results(const sonde_launcher *self, sonde_engine *engine, int status) {
  sonde_error error = {};
  int failure_status = status == EXIT_SUCCESS ? SONDE__EXIT_FAILED : status;
  if (fflush(stdout) != 0 && !sonde__exit_hooks_get_signal())
    status = sonde__launcher_print_error(self, failure_status, "cannot write to stdout: %m");
  if (sonde_engine_finalize(engine, &error) != SONDE_OK)
    status = sonde__launcher_report_error(self, failure_status, &error);
  return status;
}

static int report_unknown_language(const sonde_launcher *self, const sonde__command_line *request) {
  return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR,
                                     "unknown language '%s'; see %s --help", request->language,
                                     self->name);
}

static int run_program_in_console(const sonde_launcher *self, sonde_engine *engine,
                                  const char *language, sonde_source *file,
                                  sonde__command_line request) {
  sonde_error error = {};
  if (sonde_console_open(engine, &request.console, &error) != SONDE_OK) {
    return sonde__launcher_report_error(self, SONDE__EXIT_FAILED, &error);
  }
  int status = run_guest_program(self, engine, language, file, &request);
  sonde_console_close(request.console, status);
  return status;
}

// Runs the program that the DAP client specifies, and sends its exit status to the client. Returns
// the exit status of the adapter.
static int run_debug_adapter(const sonde_launcher *self, sonde_engine *engine,
                             sonde__command_line request) {
  sonde_error error = {};
  sonde_adapter *adapter;
  if (sonde_adapter_open(engine, &adapter, &error) != SONDE_OK)
    return sonde__launcher_report_error(self, SONDE__EXIT_FAILED, &error);
  const sonde_adapter_launch *launch_request = sonde_adapter_wait(adapter);
  if (launch_request) {
    request.file = sonde_source_describe(launch_request->program)->name;
    request.arguments = launch_request->arguments;
    request.adapter = adapter;
    if (launch_request->language) request.language = launch_request->language;
    const sonde_language *language = sonde__choose_language(self, &request);
    int status =
        language ? run_guest_program(self, engine, language->id, launch_request->program, &request)
                 : report_unknown_language(self, &request);
    sonde_adapter_report_exit(adapter, write_results(self, engine, status));
    sonde__exit_hooks_check_signal();
  }
  if (sonde_adapter_close(adapter, &error) != SONDE_OK)
    return sonde__launcher_report_error(self, SONDE__EXIT_USAGE_ERROR, &error);
  return EXIT_SUCCESS;
}

static int run_engine(const sonde_launcher *self, const char *language, sonde_source *file,
                      const sonde__command_line *request) {
  sonde_engine_config config = {
      .languages = self->languages,
      .tools = self->tools,
      .options = request->options,
      .allows_native_libraries = true,
  };
  sonde_error error = {};
  sonde_engine *engine;
  if (sonde_engine_new(&config, &engine, &error) != SONDE_OK) {
    return sonde__launcher_report_error(self, SONDE__EXIT_USAGE_ERROR, &error);
  }

  sonde__recordings_set_exit_kind(engine, SONDE__ENDS_BEFORE_START);
  sonde__exit_hooks_start(engine, self->tools, SONDE__OWNED_BY_LAUNCHER);
  sonde__process_engine_publish(engine);

  int status;
  if (request->command == SONDE__DAP) {
    status = run_debug_adapter(self, engine, *request);
  } else {
    status = request->command == SONDE__DEBUG
                 ? run_program_in_console(self, engine, language, file, *request)
                 : run_guest_program(self, engine, language, file, request);
    status = write_results(self, engine, status);
  }
  sonde__exit_hooks_stop();
  sonde__process_engine_release(engine, self->tools);
  return status;
}

int sonde__run_command(const sonde_launcher *self, const sonde__command_line *request) {
  if (request->command == SONDE__DAP && (request->file || request->snippets[0])) {
    return sonde__launcher_print_error(
        self, SONDE__EXIT_USAGE_ERROR,
        "dap does not accept FILE or -e; the launch request specifies the program");
  }
  if (request->command != SONDE__DAP && !request->file && !request->snippets[0]) {
    return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR,
                                       "missing program; expected FILE, - or -e CODE");
  }
  const sonde_language *language = sonde__choose_language(self, request);
  if (!language) return report_unknown_language(self, request);

  // Read the file before creating the engine, so that a mistyped path does not overwrite the
  // previous run's reports.
  sonde_source *file = nullptr;
  if (request->file) {
    sonde_error error = {};
    const char *path = strcmp(request->file, "-") == 0 ? nullptr : request->file;
    if (sonde_source_read(path, &file, &error) != SONDE_OK)
      return sonde__launcher_report_error(self, SONDE__EXIT_USAGE_ERROR, &error);
  }
  int status = run_engine(self, language->id, file, request);
  sonde_source_release(file);
  return status;
}
