// The script function `on(event, filter, function)`. Each hook has its own binding, so its errors
// are reported once, and code that matches no hook is not instrumented.
#include "filter.h"
#include "report.h"
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

typedef enum script_event_kind {
  LOAD,
  ENTER,
  OPERAND,
  RETURN,
  READ,
  CLOSE,
  EVENT_KIND_COUNT
} script_event_kind;

static const char *const event_kind_names[] = {"load",   "enter", "operand",
                                               "return", "read",  "close"};

// All fields except `reference_count` are guarded by the tool's lock.
typedef struct sonde__script_hook {
  struct sonde__script_hook *prev, *next;
  atomic_int reference_count; // one for the tool and one for each binding
  sonde__script_tool *tool;
  sonde_context *context;
  sonde_program *function;
  sonde_binding *binding; // nullptr while stopped; callbacks may still be in progress
  bool is_removed;        // set by off(); run_hook then unlinks the hook
  bool has_run;

  script_event_kind kind;
  sonde__script_filter parsed_filter;
  const char *filter_text; // the unmodified filter string, in `buffer`
  char buffer[];           // a tokenized copy of the filter, then `filter_text`
} hook;

static void release_hook(void *data) {
  hook *self = data;
  if (--self->reference_count == 0) free(self);
}

static void stop_hook(hook *self) {
  sonde_binding *binding = self->binding;
  self->binding = nullptr;
  sonde_binding_dispose(binding);
}

// Hook execution

static void run_hook(hook *self, sonde__script_event current) {
  sonde__script_tool *tool = self->tool;
  sonde_error error = {};
  pthread_mutex_lock(&tool->lock);
  sonde__script_event *outer_event = tool->current_event;
  current.hook = self;
  tool->current_event = &current;
  bool is_attached = self->binding != nullptr;
  bool has_failed =
      is_attached && sonde_program_run(self->function, nullptr, nullptr, &error) != SONDE_OK;
  tool->current_event = outer_event;
  self->has_run |= is_attached;
  if (is_attached && self->is_removed) {
    stop_hook(self);
    sonde_program_delete(self->function);
    DL_DELETE(tool->hooks, self);
    self->reference_count--; // not the last reference: the calling binding holds one
  }
  pthread_mutex_unlock(&tool->lock);

  if (has_failed) {
    sonde_event_fail(current.event, "%s", sonde_error_message(&error));
    sonde_error_clear(&error);
  } else if (current.is_forced &&
             sonde_event_force(current.event, current.forced_value) != SONDE_OK) {
    sonde_event_fail(current.event, "out of memory forcing a result");
  }
}

static void on_load(void *data, const sonde_event *event, sonde_source *source) {
  run_hook(data, (sonde__script_event){event, .source = source});
}

static void on_enter(void *data, const sonde_event *event) {
  run_hook(data, (sonde__script_event){.event = event});
}

static void on_exit_site(void *data, const sonde_event *event, sonde_value result) {
  run_hook(data, (sonde__script_event){event, .has_value = true, .value = result});
}

static void on_input_value(void *data, const sonde_event *event, uint32_t index, const sonde_site *,
                           sonde_value value) {
  run_hook(data,
           (sonde__script_event){event, .has_value = true, .value = value, .operand = index + 1});
}

static bool create_input_listener(void *data, const sonde_event *, sonde_listener *out) {
  *out = (sonde_listener){.on_input = on_input_value, .data = data};
  return true;
}

// Binding management

static sonde_status attach_hook(hook *self, sonde_error *error) {
  sonde_instrumenter *instrumenter = self->tool->instrumenter;
  sonde_filter *filter = &self->parsed_filter.filter;
  if (self->kind == LOAD) {
    sonde_source_listener listener = {.on_load = on_load, .on_release = release_hook, .data = self};
    return sonde_attach_source_listener(instrumenter, filter, &listener, &self->binding, error);
  }
  if (self->kind == OPERAND) {
    if (!filter->tags) filter->tags = SONDE_TAG_EXPRESSION;
    sonde_filter inputs = {.tags = SONDE_TAG_EXPRESSION};
    sonde_factory factory = {create_input_listener, &inputs, release_hook, self};
    return sonde_attach_factory(instrumenter, filter, &factory, &self->binding, error);
  }
  if (!filter->tags)
    filter->tags = filter->first_lines.items ? SONDE_TAG_STATEMENT : SONDE_TAG_ROOT;
  sonde_listener listener = {.on_enter = self->kind == ENTER ? on_enter : nullptr,
                             .on_exit = self->kind == RETURN ? on_exit_site : nullptr,
                             .on_release = release_hook,
                             .data = self};
  return sonde_attach_listener(instrumenter, filter, &listener, &self->binding, error);
}

static sonde_status start_hook(hook *self, sonde_error *error) {
  if (self->binding || self->kind >= READ) return SONDE_OK;
  self->reference_count++;
  sonde_status status = attach_hook(self, error);
  if (status != SONDE_OK) {
    self->reference_count--;
    self->binding = nullptr;
  }
  return status;
}

sonde_status sonde__hooks_start(sonde__script_tool *tool, sonde_error *error) {
  sonde_status status = SONDE_OK;
  for (hook *entry = tool->hooks; entry && status == SONDE_OK; entry = entry->next) {
    status = start_hook(entry, error);
  }
  return status;
}

void sonde__hooks_stop(sonde__script_tool *tool) {
  for (hook *entry = tool->hooks; entry; entry = entry->next) stop_hook(entry);
}

void sonde__hooks_clear(sonde__script_tool *tool) {
  sonde__hooks_stop(tool);
  for (hook *entry = tool->hooks, *next; entry; entry = next) {
    next = entry->next;
    release_hook(entry);
  }
  tool->hooks = nullptr;
}

// The "read" and "close" hooks, which have no binding

static sonde_status run_hooks_of_kind(sonde__script_tool *tool, script_event_kind kind, FILE *out,
                                      sonde_error *error) {
  sonde_status first_status = SONDE_OK;
  for (const hook *entry = tool->hooks; entry; entry = entry->next) {
    if (entry->kind != kind) continue;
    sonde_value result;
    sonde_status status = sonde_program_run(entry->function, nullptr, &result,
                                            first_status == SONDE_OK ? error : nullptr);
    if (status == SONDE_OK && out) sonde_context_display(entry->context, result, out);
    if (first_status == SONDE_OK) first_status = status;
  }
  return first_status;
}

sonde_status sonde__hooks_close(sonde__script_tool *tool, sonde_error *error) {
  FILE *diagnostics = sonde_engine_output(tool->engine, SONDE_STDERR);
  for (const hook *entry = tool->hooks; entry; entry = entry->next) {
    if (entry->has_run || entry->kind >= READ) continue;
    fprintf(diagnostics,
            "sonde: a script's %s hook matched no executed code: ", event_kind_names[entry->kind]);
    sonde__write_escaped(entry->filter_text, '\0', diagnostics);
    fputc('\n', diagnostics);
  }
  return run_hooks_of_kind(tool, CLOSE, nullptr, error);
}

sonde_status sonde__hooks_read(sonde__script_tool *tool, FILE *out, sonde_error *error) {
  return run_hooks_of_kind(tool, READ, out, error);
}

// Native functions

static sonde_status add_hook(hook prototype, const char *filter, sonde_error *error) {
  if (prototype.kind >= READ && *filter) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s requires an empty filter, got '%s'",
                           event_kind_names[prototype.kind], filter);
  }
  size_t size = strlen(filter) + 1;
  hook *self = malloc(sizeof *self + 2 * size);
  if (!self) return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a hook");
  *self = prototype;
  memcpy(self->buffer, filter, size);
  self->filter_text = memcpy(self->buffer + size, filter, size);
  sonde_status status =
      sonde__script_filter_parse(&self->parsed_filter, self->tool, self->buffer, error);
  if (status == SONDE_OK && !self->tool->is_stopped) status = start_hook(self, error);
  if (status == SONDE_OK) {
    DL_APPEND(self->tool->hooks, self);
  } else {
    free(self);
  }
  return status;
}

static sonde_value builtin_on(void *data, sonde_frame *frame) {
  const char *name, *filter;
  sonde_value failure = sonde__script_read_string(frame, 1, &name);
  if (!sonde_is_abrupt(failure)) failure = sonde__script_read_string(frame, 2, &filter);
  if (sonde_is_abrupt(failure)) return failure;
  script_event_kind kind = LOAD;
  while (kind < EVENT_KIND_COUNT && strcmp(event_kind_names[kind], name) != 0) kind++;
  if (kind == EVENT_KIND_COUNT) {
    return sonde__script_raise_error(
        frame, 1, "event must be load, enter, operand, return, read or close, got '%s'", name);
  }
  sonde_value value = sonde__script_get_argument(frame, 3);
  if (!sonde__script_get_marshaller(frame)->is_function(value)) {
    return sonde__script_raise_error(frame, 3, "function expected, got %s",
                                     sonde__script_get_argument_type(frame, 3));
  }

  sonde_error error = {};
  sonde_program *function = nullptr;
  sonde_status status = sonde_program_new_from_function(frame, value, &function, &error);
  if (status == SONDE_OK) {
    hook prototype = {
        .reference_count = 1, data, sonde_frame_context(frame), function, .kind = kind};
    status = add_hook(prototype, filter, &error);
  }
  if (status == SONDE_OK) return sonde_null();
  sonde_program_delete(function);
  failure = sonde__script_raise_error(frame, status == SONDE_BAD_ARGUMENT ? 2 : 0, "%s",
                                      sonde_error_message(&error));
  sonde_error_clear(&error);
  return failure;
}

// Removes the currently running hook.
static sonde_value builtin_off(void *data, sonde_frame *frame) {
  const sonde__script_event *current = ((const sonde__script_tool *)data)->current_event;
  if (!current)
    return sonde__script_raise_error(frame, 0,
                                     "no hook is running: call `off` from the hook to remove");
  current->hook->is_removed = true;
  return sonde_null();
}

const sonde__script_native sonde__hook_natives[] = {{"on", builtin_on}, {"off", builtin_off}, {}};
