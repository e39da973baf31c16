// Session lifecycle, hooks and per-thread state.
#include "breakpoint.h"
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

void sonde__session_retain(sonde_debugger *self) {
  // Relaxed ordering is sufficient: the caller already holds a reference.
  atomic_fetch_add_explicit(&self->reference_count, 1, memory_order_relaxed);
}

static void debug_thread_delete(sonde__debug_thread *self) {
  sonde_array_free(&self->stepping.queue);
  sonde_array_free(&self->stepping.targets);
  free(self);
}

void sonde__session_release(sonde_debugger *self) {
  // Acquire-release ordering makes other threads' accesses to the session happen before it is
  // freed.
  if (atomic_fetch_sub_explicit(&self->reference_count, 1, memory_order_acq_rel) > 1) return;
  if (self->config.on_release) self->config.on_release(self->config.data);
  sonde__debug_thread *debug_thread, *next;
  DL_FOREACH_SAFE(self->threads, debug_thread, next) {
    debug_thread_delete(debug_thread);
  }
  pthread_mutex_destroy(&self->lock);
  free(self);
}

// Hooks

sonde__hook *sonde__hook_new(sonde_debugger *session, const char *target) {
  size_t length = target ? strlen(target) : 0;
  sonde__hook *self = calloc(1, sizeof *self + length + 1);
  if (!self) return nullptr;
  if (target) memcpy(self->target, target, length + 1);
  self->session = session;
  sonde__session_retain(session);
  pthread_mutex_lock(&session->lock);
  self->serial = ++session->serial;
  pthread_mutex_unlock(&session->lock);
  return self;
}

void sonde__hook_release(void *hook) {
  sonde_debugger *session = ((sonde__hook *)hook)->session;
  free(hook);
  sonde__session_release(session);
}

sonde_status sonde__hook_finish_attach(sonde__hook *self, sonde_status status, sonde__hook **slot) {
  if (status != SONDE_OK) {
    sonde__hook_release(self);
  } else if (sonde_is_cancelled(&self->session->closed)) {
    sonde_binding_dispose(self->binding);
  } else {
    *slot = self;
  }
  return status;
}

void sonde__hook_dispose(sonde__hook **slot) {
  const sonde__hook *self = *slot;
  *slot = nullptr;
  if (self) sonde_binding_dispose(self->binding);
}

// Per-thread state

static void report_thread_event(const sonde_debugger *self, uint32_t id, bool has_started) {
  if (self->config.on_thread) self->config.on_thread(self->config.data, id, has_started);
}

sonde__debug_thread *sonde__get_debug_thread(sonde_debugger *self, const sonde_thread *thread) {
  pthread_mutex_lock(&self->lock);
  sonde__debug_thread *debug_thread;
  DL_SEARCH_SCALAR(self->threads, debug_thread, thread, thread);
  sonde__debug_thread *created = debug_thread ? nullptr : malloc(sizeof *created);
  if (created) {
    *created =
        (sonde__debug_thread){.session = self, .thread = thread, .id = ++self->last_thread_id};
    DL_APPEND(self->threads, created);
  }
  pthread_mutex_unlock(&self->lock);
  if (created) report_thread_event(self, created->id, true);
  return debug_thread ? debug_thread : created;
}

static void on_thread_phase(void *hook, const sonde_event *, sonde_context *, sonde_thread *thread,
                            sonde_thread_phase phase) {
  sonde_debugger *self = ((sonde__hook *)hook)->session;
  sonde__debug_thread *debug_thread = sonde__get_debug_thread(self, thread);
  if (!debug_thread || phase == SONDE_THREAD_INITIALIZED || phase == SONDE_THREAD_ENTERED) return;

  // Discard pending steps when the thread leaves the context or is disposed.
  pthread_mutex_lock(&self->lock);
  sonde__step_dispose_hooks(debug_thread);
  debug_thread->stepping.queue.count = 0;
  if (phase == SONDE_THREAD_DISPOSED) DL_DELETE(self->threads, debug_thread);
  pthread_mutex_unlock(&self->lock);
  if (phase != SONDE_THREAD_DISPOSED) return;
  report_thread_event(self, debug_thread->id, false);
  debug_thread_delete(debug_thread);
}

size_t sonde_debugger_threads(sonde_debugger *self, uint32_t *out, size_t capacity) {
  size_t count = 0;
  const sonde__debug_thread *debug_thread;
  pthread_mutex_lock(&self->lock);
  DL_FOREACH(self->threads, debug_thread) {
    if (count < capacity) out[count] = debug_thread->id;
    count++;
  }
  pthread_mutex_unlock(&self->lock);
  return count;
}

// Session lifecycle

// Attaches the session's thread hook and adds its halt breakpoint. Called without the session lock:
// the session is not shared yet, and the listener acquires the lock for each existing thread.
static sonde_status attach_session(sonde_debugger *self, sonde_error *error) {
  sonde_status status = sonde_tag_named(self->instrumenter, "halt", &self->halt_tag, error);
  if (status != SONDE_OK) return status;
  sonde__hook *hook = sonde__hook_new(self, nullptr);
  if (!hook) return sonde__set_out_of_memory_error(error, "the session's thread hook");
  sonde_context_listener listener = {.on_thread = on_thread_phase,
                                     .on_release = sonde__hook_release,
                                     .data = hook,
                                     .include_existing = true};
  status =
      sonde_attach_context_listener(self->instrumenter, nullptr, &listener, &hook->binding, error);
  if (sonde__hook_finish_attach(hook, status, &self->thread_hook) != SONDE_OK) return status;
  return sonde_breakpoint_add(self, &(sonde_breakpoint_info){.kind = SONDE_BREAK_AT_HALT}, nullptr,
                              error);
}

sonde_status sonde_debugger_new(sonde_engine *engine, sonde_instrumenter *instrumenter,
                                const sonde_debugger_config *config, sonde_debugger **out,
                                sonde_error *error) {
  if (!config->on_suspend)
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "config->on_suspend must not be null");
  sonde_debugger *self = malloc(sizeof *self);
  if (!self) return sonde__set_out_of_memory_error(error, "a debugger session");
  *self = (sonde_debugger){engine, instrumenter, *config, .reference_count = 1,
                           .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
  sonde_status status = attach_session(self, error);
  if (status == SONDE_OK) {
    *out = self;
  } else {
    self->config.on_release = nullptr;
    sonde_debugger_delete(self);
  }
  return status;
}

void sonde_debugger_delete(sonde_debugger *self) {
  if (!self) return;
  pthread_mutex_lock(&self->lock);
  sonde_cancel_set(&self->closed, true);
  while (self->breakpoints) sonde_breakpoint_remove(self, self->breakpoints->id);
  sonde__debug_thread *debug_thread;
  DL_FOREACH(self->threads, debug_thread) {
    sonde__step_dispose_hooks(debug_thread);
  }
  sonde__hook_dispose(&self->entry_hook);
  pthread_mutex_unlock(&self->lock);
  sonde__hook_dispose(&self->thread_hook); // no other thread accesses `thread_hook`
  sonde__session_release(self);
}
