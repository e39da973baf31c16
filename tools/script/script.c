// The script lifecycle: each script runs once to register its hooks, and is closed when the tool is
// finalized.
#include "script_internal.h"
#include "source_filter.h"
#include <sonde/script.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static const sonde_option options[] = {
    {"script", SONDE_OPTION(sonde__script_tool, files), .value = "FILE",
     .help = "run a tool that is written in a guest language; may be repeated"},
    {},
};

static sonde_status define_natives(sonde__script_tool *self, sonde_context *context,
                                   const sonde__script_native *natives, sonde_error *error) {
  sonde_status status = SONDE_OK;
  for (; status == SONDE_OK && natives->name; natives++) {
    status = sonde_context_define_native(context, natives->name, natives->function, self, error);
  }
  return status;
}

static sonde_status run_file(sonde_context *context, const char *file, sonde_error *error) {
  sonde_source *source;
  sonde_status status = sonde_source_read(file, &source, error);
  if (status != SONDE_OK) return status;
  sonde_program *program;
  status = sonde_program_parse(context, source, &program, error);
  sonde_source_release(source);
  if (status != SONDE_OK) return status;
  status = sonde_program_run(program, nullptr, nullptr, error);
  sonde_program_delete(program);
  return status;
}

// Creates a private context in `*out`, and runs the script `file` in it. `*out` may be set even on
// failure, and the caller must then delete it.
static sonde_status load_script(sonde__script_tool *self, const char *file, sonde_context **out,
                                sonde_error *error) {
  const sonde_language *language =
      sonde__find_language_for_file(sonde_engine_languages(self->engine), file);
  if (!language) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "--script: no language matches the extension of %s", file);
  }
  sonde_status status = sonde_context_new_private(self->engine, language->id, out, error);
  if (status == SONDE_OK) status = define_natives(self, *out, sonde__hook_natives, error);
  if (status == SONDE_OK) status = define_natives(self, *out, sonde__event_natives, error);
  return status == SONDE_OK ? run_file(*out, file, error) : status;
}

// Callers of load_scripts and unload_scripts hold the tool's lock.

static sonde_status load_scripts(sonde__script_tool *self, sonde_error *error) {
  self->contexts = calloc(self->files.count + 1, sizeof(sonde_context *));
  if (!self->contexts)
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating script contexts");
  sonde_status status = SONDE_OK;
  for (size_t i = 0; status == SONDE_OK && i < self->files.count; i++) {
    status = load_script(self, self->files.items[i], &self->contexts[i], error);
  }
  return status;
}

// Deletes the scripts' contexts before clearing the hooks, because a script's finalizers may
// register new hooks.
static void unload_scripts(sonde__script_tool *self) {
  bool was_stopped = self->is_stopped;
  self->is_stopped = true;
  sonde__hooks_stop(self);
  for (sonde_context **context = self->contexts; context && *context; context++)
    sonde_context_delete(*context);
  free(self->contexts);
  self->contexts = nullptr;
  sonde__hooks_clear(self);
  self->is_stopped = was_stopped;
}

// Recorder service

static sonde__script_tool *lock_tool(void *tool) {
  pthread_mutex_lock(&((sonde__script_tool *)tool)->lock);
  return tool;
}

static sonde_status unlock_tool(sonde__script_tool *self, sonde_status status) {
  pthread_mutex_unlock(&self->lock);
  return status;
}

static sonde_status start_scripts(sonde_recorder *service, sonde_error *error) {
  sonde__script_tool *self = lock_tool(service);
  self->is_stopped = false;
  return unlock_tool(self, sonde__hooks_start(self, error));
}

static sonde_status stop_scripts(sonde_recorder *service, sonde_error *) {
  sonde__script_tool *self = lock_tool(service);
  self->is_stopped = true;
  sonde__hooks_stop(self);
  return unlock_tool(self, SONDE_OK);
}

static sonde_status reset_scripts(sonde_recorder *service, sonde_error *error) {
  sonde__script_tool *self = lock_tool(service);
  unload_scripts(self);
  return unlock_tool(self, load_scripts(self, error));
}

static sonde_status write_script_results(sonde_recorder *service, const char *format, FILE *out,
                                         sonde_error *error) {
  if (*format) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "unsupported format '%s'; the script tool accepts only \"\"", format);
  }
  sonde__script_tool *self = lock_tool(service);
  return unlock_tool(self, sonde__hooks_read(self, out, error));
}

// The fork handlers acquire every tool's lock, so that a child does not inherit a script that
// another thread is running.

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static sonde__script_tool *tools;

static void on_fork_prepare(void) {
  pthread_mutex_lock(&list_lock);
  for (sonde__script_tool *tool = tools; tool; tool = tool->next) lock_tool(tool);
}

static void on_fork_parent(void) {
  for (sonde__script_tool *tool = tools; tool; tool = tool->next) pthread_mutex_unlock(&tool->lock);
  pthread_mutex_unlock(&list_lock);
}

// The child cannot unlock a recursive mutex, because the owner's thread ID has changed.
static void on_fork_child(void) {
  for (sonde__script_tool *tool = tools; tool; tool = tool->next)
    tool->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  pthread_mutex_unlock(&list_lock);
}

static void register_fork_handlers(void) {
  pthread_atfork(on_fork_prepare, on_fork_parent, on_fork_child);
}

// Tool lifecycle

static sonde_status create_script_tool(void *data, sonde_engine *engine,
                                       sonde_instrumenter *instrumenter, sonde_error *error) {
  sonde__script_tool *self = data;
  self->service =
      (sonde_recorder){start_scripts, stop_scripts, reset_scripts, write_script_results};
  self->engine = engine;
  self->instrumenter = instrumenter;
  self->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_fork_handlers);
  pthread_mutex_lock(&list_lock);
  LL_PREPEND(tools, self);
  pthread_mutex_unlock(&list_lock);
  sonde_status status = sonde_service_register(engine, SONDE_RECORDER_SERVICE, self, error);
  return status == SONDE_OK ? reset_scripts(&self->service, error) : status;
}

static sonde_status finalize_script_tool(void *data, sonde_error *error) {
  sonde__script_tool *self = lock_tool(data);
  sonde_status status = sonde__hooks_close(self, error);
  unload_scripts(self);
  return unlock_tool(self, status);
}

static void dispose_script_tool(void *data) {
  sonde__script_tool *self = lock_tool(data);
  unload_scripts(self);
  pthread_mutex_unlock(&self->lock);
  pthread_mutex_lock(&list_lock);
  LL_DELETE(tools, self);
  pthread_mutex_unlock(&list_lock);
}

static const char *const services[] = {SONDE_RECORDER_SERVICE, nullptr};

const sonde_tool sonde_script = {
    .id = "script",
    .abi = SONDE_TOOL_ABI,
    .options = options,
    .data_size = sizeof(sonde__script_tool),
    .create = create_script_tool,
    .finalize = finalize_script_tool,
    .dispose = dispose_script_tool,
    .services = services,
};
