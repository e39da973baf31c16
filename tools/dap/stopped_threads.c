// Stopped threads: the `stopped` event, protocol IDs for frames and variables, and the loop in
// which a stopped thread handles its queued requests. While a thread is stopped, its suspended
// coroutines are also reported as threads.
#include "client.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

constexpr size_t MAX_COROUTINES = 100;
constexpr size_t MAX_THREADS = 1024;
constexpr uint32_t FIRST_COROUTINE_ID = 1 << 30;
constexpr size_t VALUE_WIDTH = 200;

// Returns the DAP thread ID of `coroutine`. The ID is derived from the fiber's address, so it is
// stable across stops.
static json_int_t get_coroutine_id(sonde_suspension_stack coroutine) {
  uintptr_t address = (uintptr_t)coroutine.frames[0].entry.fiber;
  return FIRST_COROUTINE_ID + (json_int_t)(address / 16 % FIRST_COROUTINE_ID);
}

// Stores the stack with the DAP thread ID `thread` in `*out`, and returns whether that stack
// exists. The running stack omits its innermost native frames, which are present when the thread
// stops at an error or a pause.
static bool find_stack(const sonde__stopped_thread *self, json_int_t thread,
                       sonde_suspension_stack *out) {
  size_t frame_index = sonde_suspension_get_default_frame_index(self->suspension);
  *out = self->suspension->stack;
  if (frame_index > 0)
    *out = (sonde_suspension_stack){out->frames + frame_index, out->count - frame_index};
  if (thread == self->suspension->thread) return true;
  for (size_t i = 0; i < self->coroutine_count; i++) {
    *out = self->coroutines[i];
    if (get_coroutine_id(*out) == thread) return true;
  }
  return false;
}

// Frame and variable handles

static bool find_handle(const sonde__stopped_thread *self, json_int_t id, bool is_container,
                        sonde__dap_handle *out) {
  for (size_t i = 0; i < self->handles.count; i++) {
    *out = self->handles.items[i];
    if (out->is_container != is_container || id < out->first_id ||
        (size_t)(id - out->first_id) >= out->count) {
      continue;
    }
    if (!is_container) out->frames += id - out->first_id;
    return true;
  }
  return false;
}

static int32_t add_handle(sonde__client *client, sonde__stopped_thread *self,
                          sonde__dap_handle handle) {
  for (size_t i = 0; !handle.is_container && i < self->handles.count; i++) {
    const sonde__dap_handle *existing = &self->handles.items[i];
    if (!existing->is_container && existing->frames == handle.frames) return existing->first_id;
  }
  if (handle.count > (size_t)(INT32_MAX - client->last_handle)) client->last_handle = 0;
  handle.first_id = client->last_handle + 1;
  if (!sonde_array_push(&self->handles, handle)) return 0;
  client->last_handle += (int32_t)handle.count;
  return handle.first_id;
}

int32_t sonde__register_handle(sonde__dap_request *request, sonde__dap_handle handle) {
  pthread_mutex_lock(&request->client->lock);
  int32_t first = add_handle(request->client, request->stopped, handle);
  pthread_mutex_unlock(&request->client->lock);
  return first;
}

// Request queue

// Returns whether `message` refers to the stopped thread `self`, and stores the frame or container
// that `message` refers to in `*handle`. A request without `frameId`, `variablesReference` or
// `threadId` matches every stopped thread.
static bool matches_request(const sonde__stopped_thread *self, const json_t *message,
                            sonde__dap_handle *handle) {
  const json_t *arguments = json_object_get(message, "arguments");
  static const char *const keys[] = {"frameId", "variablesReference"};
  for (int is_container = 0; is_container < 2; is_container++) {
    const json_t *id = json_object_get(arguments, keys[is_container]);
    if (json_is_integer(id)) return find_handle(self, json_integer_value(id), is_container, handle);
  }
  *handle = (sonde__dap_handle){};
  sonde_suspension_stack stack;
  return find_stack(self, sonde__json_get_integer(arguments, "threadId", self->suspension->thread),
                    &stack);
}

bool sonde__enqueue_request(sonde__client *self, json_t *message) {
  sonde__stopped_thread *stopped;
  sonde__dap_handle handle;
  pthread_mutex_lock(&self->lock);
  DL_FOREACH(self->stopped_threads, stopped) {
    if (!stopped->is_resumed && matches_request(stopped, message, &handle)) break;
  }
  // Queue a deep copy, so that threads share no JSON values.
  bool is_queued =
      stopped && json_array_append_new(stopped->request_queue, json_deep_copy(message)) == 0;
  if (is_queued && strcmp(sonde__json_get_string(message, "command"), "pause") == 0)
    sonde_cancel_set(&stopped->cancel, true);
  pthread_cond_broadcast(&self->changed);
  pthread_mutex_unlock(&self->lock);
  return is_queued;
}

void sonde__resume_all_threads(sonde__client *self) {
  sonde__stopped_thread *stopped;
  DL_FOREACH(self->stopped_threads, stopped) {
    stopped->is_resumed = true;
    sonde_cancel_set(&stopped->cancel, true);
  }
  pthread_cond_broadcast(&self->changed);
}

json_t *sonde__handle_cancel_request(sonde__dap_request *request) {
  json_int_t request_seq = sonde__json_get_integer(request->arguments, "requestId", -1);
  sonde__stopped_thread *stopped;
  pthread_mutex_lock(&request->client->lock);
  DL_FOREACH(request->client->stopped_threads, stopped) {
    if (stopped->current_request_seq == request_seq) sonde_cancel_set(&stopped->cancel, true);
    for (size_t i = 0; i < json_array_size(stopped->request_queue); i++) {
      json_t *queued = json_array_get(stopped->request_queue, i);
      if (sonde__json_get_integer(queued, "seq", 0) != request_seq) continue;
      json_object_set_new(queued, "isCancelled", json_true());
    }
  }
  pthread_mutex_unlock(&request->client->lock);
  return nullptr;
}

// Suspension

static const char *get_stop_reason(const sonde_suspension *suspension, const char *next_reason) {
  if (suspension->is_error) return "exception";
  if (next_reason && (suspension->ends_step || suspension->is_pause)) return next_reason;
  if (suspension->hit_count > 0) return "breakpoint";
  return suspension->is_pause ? "pause" : "step";
}

static void send_stopped_event(sonde__client *client, sonde_suspension *suspension,
                               const char *reason, bool are_all_stopped) {
  if (client->hooks.flush) client->hooks.flush(client->hooks.data);
  json_t *ids = json_array(), *text = nullptr;
  for (size_t i = 0; i < suspension->hit_count; i++) {
    sonde_hit hit = suspension->hits[i];
    if (hit.breakpoint != 0) json_array_append_new(ids, json_integer(hit.breakpoint));
    char *line;
    int length =
        hit.problem ? asprintf(&line, "The breakpoint's condition failed: %s\n", hit.problem) : -1;
    if (length < 0) continue;
    sonde__send_output(client, "console", line, (size_t)length);
    free(line);
    if (!text) text = sonde__string_to_json(hit.problem);
  }
  if (!text && (suspension->is_error || suspension->is_after)) {
    text =
        sonde__value_to_json(suspension, suspension->value, suspension->is_error ? 0 : VALUE_WIDTH);
  }
  sonde__send_event(client, "stopped",
                    json_pack("{s:s, s:I, s:b, s:o*, s:o*}", "reason", reason, "threadId",
                              (json_int_t)suspension->thread, "allThreadsStopped", are_all_stopped,
                              "hitBreakpointIds", ids, "text", text));
}

// Returns the next queued request, or nullptr once the thread is resumed. The caller holds the
// client lock.
static json_t *wait_for_request(sonde__client *client, sonde__stopped_thread *self) {
  self->current_request_seq = 0;
  while (!self->is_resumed && json_array_size(self->request_queue) == 0) {
    pthread_cond_wait(&client->changed, &client->lock);
  }
  if (self->is_resumed) return nullptr;
  json_t *message = json_incref(json_array_get(self->request_queue, 0));
  json_array_remove(self->request_queue, 0);
  self->current_request_seq = sonde__json_get_integer(message, "seq", 0);
  sonde_cancel_set(&self->cancel, false);
  return message;
}

// Sends the `stopped` event, then handles queued requests until the thread is resumed. The caller
// holds the client lock, which is released while sending the event and while handling a request.
static void serve_stopped_thread(sonde__client *client, sonde__stopped_thread *self) {
  DL_APPEND(client->stopped_threads, self);
  const char *reason = get_stop_reason(self->suspension, client->next_reason);
  client->next_reason = nullptr;
  size_t count;
  const sonde__stopped_thread *stopped;
  DL_COUNT(client->stopped_threads, stopped, count);
  sonde_debugger *debugger = client->debugger;
  pthread_mutex_unlock(&client->lock);
  send_stopped_event(client, self->suspension, reason,
                     count == sonde_debugger_threads(debugger, nullptr, 0));

  pthread_mutex_lock(&client->lock);
  for (json_t *message; (message = wait_for_request(client, self));) {
    sonde__dap_handle handle = {};
    matches_request(self, message, &handle);
    pthread_mutex_unlock(&client->lock);
    sonde__dispatch_request(client, message, self, handle);
    json_decref(message);
    pthread_mutex_lock(&client->lock);
  }
  DL_DELETE(client->stopped_threads, self);
}

void sonde__dap_on_suspend(void *client, sonde_suspension *suspension) {
  sonde__client *owner = client;
  if (owner->process_id != getpid()) return; // no client can resume a forked child
  sonde__stopped_thread self = {suspension, .request_queue = json_array()};
  self.coroutines = sonde_suspension_get_coroutines(suspension, &self.coroutine_count);
  if (self.coroutine_count > MAX_COROUTINES) self.coroutine_count = MAX_COROUTINES;

  pthread_mutex_lock(&owner->lock);
  if (owner->reports_stops && !owner->is_terminating) serve_stopped_thread(owner, &self);
  if (owner->is_terminating) sonde_suspension_terminate_context(suspension);
  pthread_mutex_unlock(&owner->lock);

  // Respond to requests that were still queued when the thread resumed.
  for (size_t i = 0; i < json_array_size(self.request_queue); i++) {
    sonde__dispatch_request(owner, json_array_get(self.request_queue, i), nullptr,
                            (sonde__dap_handle){});
  }
  json_decref(self.request_queue);
  sonde_array_free(&self.handles);
}

// Thread and stack requests

static const char *get_frame_name(const sonde_suspension_frame *frame) {
  return frame->entry.name ? frame->entry.name : "(anonymous)";
}

static void add_coroutine_thread(json_t *threads, sonde_suspension_stack stack) {
  char name[VALUE_WIDTH];
  (void)snprintf(name, sizeof name, "Coroutine %s", get_frame_name(&stack.frames[stack.count - 1]));
  json_array_append_new(threads, json_pack("{s:I, s:o}", "id", get_coroutine_id(stack), "name",
                                           sonde__string_to_json(name)));
}

json_t *sonde__handle_threads_request(sonde__dap_request *request) {
  sonde__client *self = request->client;
  uint32_t ids[MAX_THREADS] = {1}; // thread ID 1 is reported before the program starts
  size_t count = sonde_debugger_threads(self->debugger, ids, MAX_THREADS);
  if (count == 0 && self->hooks.launch) count = 1;
  json_t *threads = json_array();
  for (size_t i = 0; i < count && i < MAX_THREADS; i++) {
    json_array_append_new(threads, json_pack("{s:I, s:o}", "id", (json_int_t)ids[i], "name",
                                             json_sprintf("Thread %u", ids[i])));
  }
  const sonde__stopped_thread *stopped;
  pthread_mutex_lock(&self->lock);
  DL_FOREACH(self->stopped_threads, stopped) {
    for (size_t i = 0; !stopped->is_resumed && i < stopped->coroutine_count; i++) {
      add_coroutine_thread(threads, stopped->coroutines[i]);
    }
  }
  pthread_mutex_unlock(&self->lock);
  return json_pack("{s:o}", "threads", threads);
}

static json_t *describe_frame(sonde__client *client, const sonde_suspension_frame *frame,
                              json_int_t id) {
  json_t *json = json_pack("{s:I, s:o, s:i, s:i, s:b}", "id", id, "name",
                           sonde__string_to_json(get_frame_name(frame)), "line", 0, "column", 0,
                           "canRestart", frame->entry.frame->root != nullptr);
  if (frame->entry.section.source) {
    sonde__json_set_location(client, json, frame->entry.section, true);
  } else {
    json_object_set_new(json, "presentationHint", json_string("subtle"));
  }
  return json;
}

json_t *sonde__handle_stack_trace_request(sonde__dap_request *request) {
  const json_t *arguments = request->arguments;
  sonde_suspension_stack stack;
  if (!find_stack(request->stopped, sonde__json_get_integer(arguments, "threadId", 0), &stack)) {
    return sonde__reject_request(request, "'threadId' is missing");
  }
  json_int_t first_id = sonde__register_handle(
      request, (sonde__dap_handle){.count = stack.count, .frames = stack.frames});
  size_t first = (size_t)sonde__json_get_integer(arguments, "startFrame", 0);
  size_t levels = (size_t)sonde__json_get_integer(arguments, "levels", 0);
  json_t *frames = json_array();
  for (size_t i = first; i < stack.count && (levels == 0 || i - first < levels); i++) {
    json_array_append_new(
        frames, describe_frame(request->client, &stack.frames[i], first_id + (json_int_t)i));
  }
  return json_pack("{s:o, s:I}", "stackFrames", frames, "totalFrames", (json_int_t)stack.count);
}

json_t *sonde__handle_exception_info_request(sonde__dap_request *request) {
  sonde_suspension *suspension = request->stopped->suspension;
  if (!suspension->is_error)
    return sonde__reject_request(request, "the thread is not stopped at an error");
  sonde_value_info info = sonde_suspension_get_value_info(
      suspension, (sonde_variable_container){.value = suspension->value});
  return json_pack(
      "{s:s, s:s, s:o, s:{s:o}}", "exceptionId",
      suspension->is_caught ? "caught error" : "uncaught error", "breakMode",
      suspension->is_caught ? "always" : "unhandled", "description",
      sonde__value_to_json(suspension, suspension->value, info.is_text ? 0 : VALUE_WIDTH),
      "details", "typeName", sonde__string_to_json(info.type));
}
