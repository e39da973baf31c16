// Context creation, finalization and deletion.
#include "runtime/engine.h"
#include "runtime/lifecycle.h"
#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

// Calls the language's `destroy` with all thread states online, so that listeners receive the
// events of the fibers that `destroy` discards.
static void destroy_language(sonde_context *self) {
  sonde__context_thread *context_thread;
  LL_FOREACH(self->threads, context_thread) {
    assert(!context_thread->is_acquired);
    sonde__thread_set_online(&context_thread->thread);
  }
  self->language->destroy(self->state);
  LL_FOREACH(self->threads, context_thread) {
    sonde__thread_set_offline(&context_thread->thread);
    sonde_error_clear(&context_thread->thread.termination_reason);
    sonde_error_clear(&context_thread->thread.deferred_error);
  }
  sonde__context_enter_phase_or_log(self, SONDE_LANGUAGE_DISPOSED);
}

static void close_context(sonde_context *self) {
  self->is_closed = true;
  sonde__instrumenter_dispose(self->instrumenter);
  if (self->has_called_create) destroy_language(self);
  while (self->programs) sonde_program_delete(self->programs);
  sonde__context_thread *context_thread, *next;
  LL_FOREACH(self->threads, context_thread) {
    sonde__thread_enter_phase_or_log(context_thread, SONDE_THREAD_DISPOSED);
  }
  sonde__context_enter_phase_or_log(self, SONDE_CONTEXT_CLOSED);

  LL_FOREACH_SAFE(self->threads, context_thread, next) {
    sonde__context_thread_delete(context_thread);
  }
  sonde__language_instrumenter_delete(self->instrumenter);
  pthread_mutex_destroy(&self->lock);
  free(self->state);
  free(self);
}

typedef sonde_value step_fn(sonde_frame *base);

static sonde_value run_startup_step(sonde_frame *base, void *step, sonde_value) {
  sonde__as_thread(base->thread)->context->has_called_create = true;
  return (*(step_fn **)step)(base);
}

// Runs the language's `step`, if any, between two lifecycle phases: `initial_phase`, and then
// `initial_phase + 1` on success or `initial_phase + 2` on failure.
static sonde_status perform_startup_step(sonde_context *self, step_fn *step,
                                         sonde_context_phase initial_phase, sonde_error *error) {
  sonde_status status = sonde__context_enter_phase(self, initial_phase, error);
  sonde__host_call call = {
      .body = run_startup_step, .data = (void *)&step, .on_error = SONDE_GUEST_ERROR};
  if (status == SONDE_OK && step) status = sonde__context_enter(self, &call, error);
  if (status == SONDE_OK) return sonde__context_enter_phase(self, initial_phase + 1, error);
  sonde__context_enter_phase_or_log(self, initial_phase + 2);
  return status;
}

static sonde_status start_context(sonde_context *self, sonde_error *error) {
  const sonde_language *language = self->language;
  sonde_status status = sonde__context_enter_phase(self, SONDE_CONTEXT_CREATED, error);
  if (status == SONDE_OK)
    status = perform_startup_step(self, language->create, SONDE_LANGUAGE_CREATING, error);
  if (status != SONDE_OK) return status;
  return perform_startup_step(self, language->initialize, SONDE_LANGUAGE_INITIALIZING, error);
}

sonde_status sonde__context_new(sonde_engine *engine, const char *language,
                                const sonde_context *settings, sonde_context **out,
                                sonde_error *error) {
  const sonde_language *descriptor = sonde__engine_find_language(engine, language);
  if (!descriptor)
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "unknown language '%s'", language);

  sonde_context *self = malloc(sizeof *self);
  void *state = self ? calloc(1, descriptor->state_size ? descriptor->state_size : 1) : nullptr;
  sonde_instrumenter *instrumenter =
      state ? sonde__language_instrumenter_new(engine->handler, self, descriptor) : nullptr;
  if (!instrumenter) {
    free(self);
    free(state);
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a context");
  }
  *self = (sonde_context){.engine = engine,
                          .language = descriptor,
                          .state = state,
                          .instrumenter = instrumenter,
                          .is_private = settings->is_private,
                          .is_compact = settings->is_compact,
                          .host_data = settings->host_data,
                          .lock = PTHREAD_MUTEX_INITIALIZER};

  sonde_status status = start_context(self, error);
  if (status == SONDE_OK) {
    *out = self;
  } else {
    close_context(self);
  }
  return status;
}

sonde_status sonde_context_new(sonde_engine *engine, const char *language, sonde_context **out,
                               sonde_error *error) {
  return sonde__context_new(engine, language, &(sonde_context){}, out, error);
}

sonde_status sonde_context_new_private(sonde_engine *engine, const char *language,
                                       sonde_context **out, sonde_error *error) {
  return sonde__context_new(engine, language, &(sonde_context){.is_private = true}, out, error);
}

static sonde_value finalize_language(sonde_frame *base, void *, sonde_value) {
  return sonde__as_thread(base->thread)->language->finalize(base);
}

static sonde_value collect_garbage(sonde_frame *base, void *, sonde_value) {
  return sonde_collect(base);
}

sonde_status sonde_context_collect(sonde_context *self, sonde_error *error) {
  return sonde__context_enter(self, &(sonde__host_call){.body = collect_garbage}, error);
}

// Finalization rarely allocates, because the thread state and the stacks that the language's
// `create` used are still cached.
sonde_status sonde_context_finalize(sonde_context *self, sonde_error *error) {
  if (self->is_finalized) return SONDE_OK;
  self->is_finalized = true;
  sonde__host_call call = {.body = finalize_language, .on_error = SONDE_GUEST_ERROR};
  sonde_status status =
      self->language->finalize ? sonde__context_enter(self, &call, error) : SONDE_OK;
  if (status == SONDE_EXITED) self->exit_status = (int)sonde_as_integer(call.result);
  sonde__context_enter_phase_or_log(self, SONDE_LANGUAGE_FINALIZED);
  return status;
}

int sonde_context_get_exit_status(const sonde_context *self) {
  return self->exit_status;
}

void sonde_context_delete(sonde_context *self) {
  if (!self) return;
  (void)sonde_context_finalize(self, nullptr); // deletion proceeds even if finalization fails
  close_context(self);
}

const sonde_language *sonde_context_language(const sonde_context *self) {
  return self->language;
}

void sonde_context_interrupt(sonde_context *self) {
  if (self->language->request_user_interrupt) self->language->request_user_interrupt(self->state);
}

void sonde_context_display(const sonde_context *self, sonde_value value, FILE *out) {
  self->language->display(self->state, value, out);
}

sonde_instrumenter *sonde_language_instrumenter(const sonde_frame *frame) {
  return sonde__as_thread(frame->thread)->context->instrumenter;
}
