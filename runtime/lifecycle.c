#include "runtime/lifecycle.h"
#include "instrument/control_request.h"
#include "runtime/engine.h"
#include <utlist.h>

// A phase change of a context, or of one of its thread states.
typedef struct lifecycle_event {
  sonde_context *context;
  sonde__context_thread *context_thread; // nullptr for a context phase
  int phase;
} lifecycle_event;

// Delivers `event` to `binding` if its filter matches. Appends any callback failure to `failures`.
static void notify_listener(sonde_binding *binding, lifecycle_event event, sonde_error *failures) {
  if (!sonde__binding_is_live(binding) || event.context->is_private) return;
  if (!sonde__filter_matches_context(&binding->filter, event.context, event.context->language))
    return;
  const sonde_context_listener *listener = &binding->callbacks.context;
  sonde_event_type type = event.context_thread ? SONDE_EVENT_THREAD : SONDE_EVENT_CONTEXT;
  sonde__checked_event checked = {{.type = type, .binding = binding}, *failures};
  if (event.context_thread && listener->on_thread) {
    listener->on_thread(listener->data, &checked.event, event.context,
                        &event.context_thread->thread.base, (sonde_thread_phase)event.phase);
  } else if (!event.context_thread && listener->on_context) {
    listener->on_context(listener->data, &checked.event, event.context,
                         (sonde_context_phase)event.phase);
  }
  *failures = checked.error;
}

static sonde_status notify_listeners(lifecycle_event event, sonde_error *error) {
  sonde_error failures = {};
  SONDE__FOR_EACH_BINDING(binding, event.context->engine->handler, SONDE__CONTEXTS) {
    notify_listener(binding, event, &failures);
  }
  sonde_status status = failures.status;
  if (status != SONDE_OK)
    (void)sonde_error_set(error, status, "%s", sonde_error_message(&failures));
  sonde_error_clear(&failures);
  return status;
}

sonde_status sonde__context_enter_phase(sonde_context *context, sonde_context_phase phase,
                                        sonde_error *error) {
  sonde_engine *engine = context->engine;
  pthread_mutex_lock(&engine->lifecycle_mutex);
  context->phases |= 1U << phase;
  if (phase == SONDE_CONTEXT_CREATED || phase == SONDE_CONTEXT_CLOSED) {
    pthread_mutex_lock(&engine->shared_state.thread_lock);
    if (phase == SONDE_CONTEXT_CREATED) DL_APPEND(engine->contexts, context);
    if (phase == SONDE_CONTEXT_CLOSED) DL_DELETE(engine->contexts, context);
    pthread_mutex_unlock(&engine->shared_state.thread_lock);
  }
  sonde_status status = notify_listeners((lifecycle_event){context, nullptr, (int)phase}, error);
  pthread_mutex_unlock(&engine->lifecycle_mutex);
  return status;
}

sonde_status sonde__thread_enter_phase(sonde__context_thread *context_thread,
                                       sonde_thread_phase phase, sonde_error *error) {
  lifecycle_event event = {context_thread->thread.context, context_thread, (int)phase};
  // These phases occur on every host call, so they are delivered without `lifecycle_mutex`.
  if (phase == SONDE_THREAD_ENTERED || phase == SONDE_THREAD_LEFT)
    return notify_listeners(event, error);
  pthread_mutex_t *lock = &event.context->engine->lifecycle_mutex;
  pthread_mutex_lock(lock);
  context_thread->is_reported = phase == SONDE_THREAD_INITIALIZED;
  sonde_status status = notify_listeners(event, error);
  pthread_mutex_unlock(lock);
  return status;
}

// Prints the message of `failures`, if any, to the engine's error stream, and clears `failures`.
static void print_failures(const sonde_context *context, sonde_error *failures) {
  if (failures->status == SONDE_OK) return;
  fprintf(context->engine->err, "sonde: %s\n", sonde_error_message(failures));
  sonde_error_clear(failures);
}

void sonde__context_enter_phase_or_log(sonde_context *context, sonde_context_phase phase) {
  sonde_error failures = {};
  (void)sonde__context_enter_phase(context, phase, &failures);
  print_failures(context, &failures);
}

void sonde__thread_enter_phase_or_log(sonde__context_thread *context_thread,
                                      sonde_thread_phase phase) {
  sonde_error failures = {};
  (void)sonde__thread_enter_phase(context_thread, phase, &failures);
  print_failures(context_thread->thread.context, &failures);
}

static void replay_context(sonde_binding *binding, sonde_context *context) {
  sonde_error failures = {};
  for (int phase = SONDE_CONTEXT_CREATED; phase < SONDE_CONTEXT_CLOSED; phase++) {
    if (context->phases >> phase & 1)
      notify_listener(binding, (lifecycle_event){context, nullptr, phase}, &failures);
  }
  for (sonde__context_thread *context_thread = context->threads; context_thread;
       context_thread = context_thread->next) {
    if (context_thread->is_reported)
      notify_listener(binding, (lifecycle_event){context, context_thread, SONDE_THREAD_INITIALIZED},
                      &failures);
  }
  print_failures(context, &failures);
}

static sonde_engine *get_engine(const sonde__handler *handler) {
  return (sonde_engine *)((char *)handler->shared_state - offsetof(sonde_engine, shared_state));
}

static void replay_contexts(sonde_binding *binding, sonde__list_iterator *iterator) {
  sonde__list_iterator_close(iterator);
  if (!binding->callbacks.context.include_existing) return;
  // Stop at `last`: a context that a callback creates during the replay is reported when it is
  // created, so it must not also be replayed.
  sonde_context *first = get_engine(binding->handler)->contexts,
                *last = first ? first->prev : nullptr;
  for (sonde_context *context = first; context;
       context = context == last ? nullptr : context->next) {
    replay_context(binding, context);
  }
}

static const sonde__binding_kind context_kind = {
    .name = "context listener", .category = SONDE__CONTEXTS, .on_attached = replay_contexts};

sonde_status sonde_attach_context_listener(sonde_instrumenter *self, const sonde_filter *filter,
                                           const sonde_context_listener *listener,
                                           sonde_binding **out, sonde_error *error) {
  if (self->context) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "a language cannot attach a context listener");
  }
  pthread_mutex_t *lock = &get_engine(self->handler)->lifecycle_mutex;
  pthread_mutex_lock(lock);
  sonde_status status = sonde__attach_binding(self, &context_kind, filter,
                                              SONDE__MAKE_CALLBACKS(context, listener), out, error);
  pthread_mutex_unlock(lock);
  return status;
}
