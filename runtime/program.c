// Programs: guest functions to which the host holds a reference.
#include "runtime/context.h"
#include <stdlib.h>
#include <utlist.h>

typedef struct parse_call {
  sonde_program *program;
  sonde_source *source;
  bool is_registered;
} parse_call;

static sonde_status program_new(sonde_context *context, sonde_program **out, sonde_error *error) {
  *out = malloc(sizeof **out);
  if (!*out) {
    (void)sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a program");
    return SONDE_NO_MEMORY;
  }
  **out = (sonde_program){.context = context};
  return SONDE_OK;
}

static void register_program(sonde_program *self, sonde_value function) {
  sonde_store(&self->function, function);
  pthread_mutex_lock(&self->context->lock);
  DL_APPEND(self->context->programs, self);
  pthread_mutex_unlock(&self->context->lock);
}

sonde_status sonde_program_new_from_function(const sonde_frame *frame, sonde_value function,
                                             sonde_program **out, sonde_error *error) {
  sonde_status status = program_new(sonde__as_thread(frame->thread)->context, out, error);
  if (status == SONDE_OK) register_program(*out, function);
  return status;
}

// Parses the source of the parse_call `data`. Registers the program as a GC root before the thread
// leaves the context, so that no collection can free the parsed function.
static sonde_value parse_program(sonde_frame *base, void *data, sonde_value) {
  parse_call *call = data;
  sonde_context *context = call->program->context;
  sonde_value function = context->language->parse(base, call->source);
  if (sonde_is_abrupt(function)) return function;

  register_program(call->program, function);
  call->is_registered = true;
  return function;
}

sonde_status sonde_program_parse(sonde_context *context, sonde_source *source, sonde_program **out,
                                 sonde_error *error) {
  sonde_program *self;
  sonde_status status = program_new(context, &self, error);
  if (status != SONDE_OK) return status;

  parse_call request = {.program = self, .source = source};
  sonde__host_call call = {.body = parse_program, .data = &request, .on_error = SONDE_SYNTAX_ERROR};
  status = sonde__context_enter(context, &call, error);
  if (status == SONDE_OK) {
    *out = self;
  } else if (request.is_registered) { // the thread was terminated after a successful parse
    sonde_program_delete(self);
  } else {
    free(self);
  }
  return status;
}

typedef struct run_call {
  const sonde_program *program;
  const sonde_arguments *arguments;
} run_call;

static sonde_value run_program(sonde_frame *base, void *data, sonde_value) {
  const run_call *call = data;
  const sonde_language *language = call->program->context->language;
  return language->run(base, sonde_load(&call->program->function), call->arguments);
}

sonde_status sonde_program_run(sonde_program *self, const sonde_arguments *arguments,
                               sonde_value *result, sonde_error *error) {
  sonde__host_call call = {
      .body = run_program, .data = &(run_call){self, arguments}, .on_error = SONDE_GUEST_ERROR};
  sonde_status status = sonde__context_enter(self->context, &call, error);
  if (result && (status == SONDE_OK || status == SONDE_EXITED)) *result = call.result;
  return status;
}

void sonde_program_delete(sonde_program *self) {
  if (!self) return;
  sonde_context *context = self->context;
  pthread_mutex_lock(&context->lock);
  DL_DELETE(context->programs, self);
  pthread_mutex_unlock(&context->lock);
  free(self);
}
