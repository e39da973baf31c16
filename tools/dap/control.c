// Requests that start, resume and terminate the program.
#include "client.h"
#include <stdlib.h>
#include <string.h>

// Initialization and launch

static void on_log_message(void *client, uint32_t, const char *text) {
  sonde__client *self = client;
  if (self->hooks.flush) self->hooks.flush(self->hooks.data);
  char *line;
  int length = asprintf(&line, "%s\n", text);
  if (length < 0) return;
  sonde__send_output(self, "console", line, (size_t)length);
  free(line);
}

static void on_thread_start_or_exit(void *client, uint32_t thread, bool has_started) {
  sonde__send_event(client, "thread",
                    json_pack("{s:s, s:I}", "reason", has_started ? "started" : "exited",
                              "threadId", (json_int_t)thread));
}

static json_t *describe_error_filter(const char *name, const char *label, bool is_default) {
  return json_pack("{s:s, s:s, s:b, s:b}", "filter", name, "label", label, "default", is_default,
                   "supportsCondition", true);
}

static json_t *describe_capabilities(void) {
  static const char *const supported[] = {
      "supportsBreakpointLocationsRequest",
      "supportsCancelRequest",
      "supportsClipboardContext",
      "supportsCompletionsRequest",
      "supportsConditionalBreakpoints",
      "supportsConfigurationDoneRequest",
      "supportsDelayedStackTraceLoading",
      "supportsEvaluateForHovers",
      "supportsExceptionFilterOptions",
      "supportsExceptionInfoRequest",
      "supportsFunctionBreakpoints",
      "supportsHitConditionalBreakpoints",
      "supportsLoadedSourcesRequest",
      "supportsLogPoints",
      "supportsRestartFrame",
      "supportsSetVariable",
      "supportsSteppingGranularity",
      "supportsTerminateRequest",
      "supportTerminateDebuggee",
  };
  json_t *body = json_pack("{s:[oo], s:[ss]}", "exceptionBreakpointFilters",
                           describe_error_filter("uncaught", "Uncaught errors", true),
                           describe_error_filter("caught", "Caught errors", false),
                           "completionTriggerCharacters", ".", ":");
  for (size_t i = 0; i < sizeof supported / sizeof *supported; i++) {
    json_object_set_new(body, supported[i], json_true());
  }
  return body;
}

// Creates the debugger session and attaches the source listener. Each holds a reference to the
// client.
static sonde_status start_debugger(sonde__client *self, sonde_error *error) {
  sonde_debugger_config config = {
      sonde__dap_on_suspend,      sonde__dap_on_breakpoint_bound, on_log_message,
      on_thread_start_or_exit,    sonde__client_release,          self,
      .steps_by_expression = true};
  sonde_status status =
      sonde_debugger_new(self->engine, self->instrumenter, &config, &self->debugger, error);
  if (status != SONDE_OK) return status;
  self->reference_count++;

  sonde_source_listener listener = {
      .on_load = sonde__dap_on_source_load, .on_release = sonde__client_release, .data = self};
  status = sonde_attach_source_listener(self->instrumenter, &(sonde_filter){.skip_internal = true},
                                        &listener, &self->sources_listener, error);
  if (status == SONDE_OK) self->reference_count++;
  return status;
}

json_t *sonde__handle_initialize_request(sonde__dap_request *request) {
  sonde__client *self = request->client;
  if (self->debugger) return sonde__reject_request(request, "the session is already initialized");
  self->line_base = !json_is_false(json_object_get(request->arguments, "linesStartAt1"));
  self->column_base = !json_is_false(json_object_get(request->arguments, "columnsStartAt1"));
  sonde__send_response(request, describe_capabilities()); // must precede all events

  if (start_debugger(self, &request->error) == SONDE_OK) {
    sonde__send_event(self, "initialized", nullptr);
  } else {
    on_log_message(self, 0, sonde_error_message(&request->error));
    self->is_disconnecting = true;
  }
  return nullptr;
}

// Requests a pause of all guest threads. Callers have already sent their response, so a failure is
// reported in an `output` event.
static void pause_all_threads(sonde__client *self) {
  sonde_error error = {};
  if (sonde_debugger_pause(self->debugger, 0, &error) == SONDE_OK) return;
  on_log_message(self, 0, sonde_error_message(&error));
  sonde_error_clear(&error);
}

static void set_next_stop_reason(sonde__client *self, const char *reason) {
  pthread_mutex_lock(&self->lock);
  self->next_reason = reason;
  pthread_mutex_unlock(&self->lock);
}

// Sends the response, then starts the program if `configurationDone` and `launch` or `attach` have
// both been received.
static json_t *send_response_and_start_program(sonde__dap_request *request) {
  sonde__client *self = request->client;
  sonde__send_response(request, nullptr);
  if (!self->has_program || !self->is_configured) return nullptr;
  if (self->stops_on_entry) {
    set_next_stop_reason(self, "entry");
    pause_all_threads(self);
  }
  if (self->hooks.on_ready) self->hooks.on_ready(self->hooks.data);
  return nullptr;
}

static json_t *handle_launch_or_attach_request(sonde__dap_request *request, bool is_launch) {
  sonde__client *self = request->client;
  if (self->has_program)
    return sonde__reject_request(request, "the session has already launched or attached");
  if (is_launch != (self->hooks.launch != nullptr)) {
    return sonde__reject_request(request, is_launch
                                              ? "the program is already running; use 'attach'"
                                              : "'attach' requires a connection to a --dap socket");
  }
  if (is_launch &&
      self->hooks.launch(self->hooks.data, request->arguments, &request->error) != SONDE_OK) {
    return nullptr;
  }
  self->has_program = true;
  self->stops_on_entry = sonde__json_get_boolean(request->arguments, "stopOnEntry");
  pthread_mutex_lock(&self->lock);
  self->reports_stops = !sonde__json_get_boolean(request->arguments, "noDebug");
  self->mappings = json_incref(json_object_get(request->arguments, "pathMappings"));
  pthread_mutex_unlock(&self->lock);
  return send_response_and_start_program(request);
}

json_t *sonde__handle_launch_request(sonde__dap_request *request) {
  return handle_launch_or_attach_request(request, true);
}

json_t *sonde__handle_attach_request(sonde__dap_request *request) {
  return handle_launch_or_attach_request(request, false);
}

json_t *sonde__handle_configuration_done_request(sonde__dap_request *request) {
  if (request->client->is_configured) return nullptr;
  request->client->is_configured = true;
  return send_response_and_start_program(request);
}

// Termination

static void terminate_context(void *, sonde_frame *frame) {
  sonde_context_stop(sonde_frame_context(frame), "the debugger terminated the program");
}

void sonde__terminate_program(sonde_engine *engine) {
  // If submitting the action fails, `is_terminating` still terminates the program at its next
  // suspension.
  (void)sonde_action_submit(engine, &(sonde_action_info){.run = terminate_context}, nullptr,
                            nullptr);
}

json_t *sonde__handle_terminate_request(sonde__dap_request *request) {
  sonde__client *self = request->client;
  sonde__send_response(request, nullptr);
  pthread_mutex_lock(&self->lock);
  self->is_terminating = true;
  sonde__resume_all_threads(self);
  pthread_mutex_unlock(&self->lock);
  sonde__terminate_program(self->engine);
  // If the program has not started, the pause request suspends it at its first statement, where
  // `is_terminating` terminates it.
  pause_all_threads(self);
  return nullptr;
}

json_t *sonde__handle_disconnect_request(sonde__dap_request *request) {
  const json_t *terminate_debuggee = json_object_get(request->arguments, "terminateDebuggee");
  request->client->is_disconnecting = true;
  request->client->keeps_debuggee_running = json_is_false(terminate_debuggee);
  return json_is_true(terminate_debuggee) ? sonde__handle_terminate_request(request) : nullptr;
}

// Pause, resume and stepping

json_t *sonde__handle_pause_request(sonde__dap_request *request) {
  // If the thread is already stopped, sonde__enqueue_request has canceled any running evaluation,
  // and no further action is needed.
  if (request->stopped) return nullptr;
  sonde__send_response(request, nullptr); // must precede the `stopped` event
  // Pause all threads: `threadId` may be a coroutine's ID or a placeholder.
  pause_all_threads(request->client);
  return nullptr;
}

json_t *sonde__handle_continue_request(sonde__dap_request *request) {
  sonde__client *self = request->client;
  bool resumes_all = !sonde__json_get_boolean(request->arguments, "singleThread");
  sonde__send_response(request, json_pack("{s:b}", "allThreadsContinued", resumes_all));
  pthread_mutex_lock(&self->lock);
  request->stopped->is_resumed = true;
  if (resumes_all) sonde__resume_all_threads(self);
  pthread_mutex_unlock(&self->lock);
  return nullptr;
}

static json_t *request_step(sonde__dap_request *request, sonde_step_kind kind) {
  const char *granularity = sonde__json_get_string(request->arguments, "granularity");
  sonde_step step = {kind, 1, granularity && strcmp(granularity, "instruction") == 0};
  if (sonde_suspension_request_step(request->stopped->suspension, step, &request->error) !=
      SONDE_OK)
    return nullptr;
  pthread_mutex_lock(&request->client->lock);
  request->stopped->is_resumed = true;
  pthread_mutex_unlock(&request->client->lock);
  return nullptr;
}

json_t *sonde__handle_next_request(sonde__dap_request *request) {
  return request_step(request, SONDE_STEP_OVER);
}

json_t *sonde__handle_step_in_request(sonde__dap_request *request) {
  return request_step(request, SONDE_STEP_INTO);
}

json_t *sonde__handle_step_out_request(sonde__dap_request *request) {
  return request_step(request, SONDE_STEP_OUT);
}

json_t *sonde__handle_restart_frame_request(sonde__dap_request *request) {
  sonde_suspension *suspension = request->stopped->suspension;
  if (!request->handle.frames) return sonde__reject_request(request, "'frameId' is missing");
  if (sonde_suspension_restart_frame(suspension, request->handle.frames, &request->error) !=
      SONDE_OK)
    return nullptr;
  set_next_stop_reason(request->client, "restart");
  return request_step(request, SONDE_STEP_INTO);
}

// `forceReturn` is a Sonde extension to DAP. Its arguments are "frameId" and "expression".
json_t *sonde__handle_force_return_request(sonde__dap_request *request) {
  sonde_suspension *suspension = request->stopped->suspension;
  const sonde_suspension_frame *frame = request->handle.frames;
  const char *expression = sonde__json_get_string(request->arguments, "expression");
  if (!frame) return sonde__reject_request(request, "'frameId' is missing");
  sonde_value value = sonde_null();
  if (expression &&
      sonde_suspension_evaluate_expression(suspension, frame, expression, &request->stopped->cancel,
                                           &value, &request->error) != SONDE_OK) {
    return nullptr;
  }
  if (sonde_suspension_force_return(suspension, frame, value, &request->error) != SONDE_OK)
    return nullptr;
  request_step(request, SONDE_STEP_OVER);
  sonde__send_response(request, nullptr);
  // Clients do not expect a custom request to resume the thread, so send a `continued` event.
  sonde__send_event(request->client, "continued",
                    json_pack("{s:I, s:b}", "threadId", (json_int_t)suspension->thread,
                              "allThreadsContinued", false));
  return nullptr;
}
