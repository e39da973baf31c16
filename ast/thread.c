#include "ast/thread.h"
#include <sonde/language.h>
#include <utlist.h>

void sonde__shared_state_init(sonde__shared_state *self) {
  *self = (sonde__shared_state){
      .tree_lock = PTHREAD_MUTEX_INITIALIZER,
      .thread_lock = PTHREAD_MUTEX_INITIALIZER,
      .code.hotness_interval = UINT32_MAX,
  };
}

void sonde__shared_state_destroy(sonde__shared_state *self) {
  pthread_mutex_destroy(&self->tree_lock);
  pthread_mutex_destroy(&self->thread_lock);
}

void sonde__thread_register(sonde__thread *self, sonde__shared_state *shared_state) {
  self->shared_state = shared_state;
  self->step_size = 1;
  pthread_mutex_lock(&shared_state->thread_lock);
  self->base.pending = shared_state->watch_mask | SONDE__OFFLINE;
  self->action_serial = shared_state->action_serial;
  DL_APPEND(shared_state->threads, self);
  pthread_mutex_unlock(&shared_state->thread_lock);
}

void sonde__thread_unregister(sonde__thread *self) {
  sonde__shared_state *shared_state = self->shared_state;
  pthread_mutex_lock(&shared_state->thread_lock);
  DL_DELETE(shared_state->threads, self);
  pthread_mutex_unlock(&shared_state->thread_lock);
}

void sonde__thread_set_pending(sonde__thread *self, uint32_t bits) {
  // Relaxed is sufficient: the data that each `pending` bit signals is read either under a lock or
  // by the thread that wrote it.
  __atomic_fetch_or(&self->base.pending, bits, __ATOMIC_RELAXED);
}

void sonde__thread_clear_pending(sonde__thread *self, uint32_t bits) {
  // Relaxed is sufficient: clearing a `pending` bit publishes no other data.
  __atomic_fetch_and(&self->base.pending, ~bits, __ATOMIC_RELAXED);
}

bool sonde__thread_set_pending_if_online(sonde__thread *self, uint32_t bits) {
  // Relaxed is sufficient, as in sonde__thread_set_pending.
  uint32_t pending = __atomic_load_n(&self->base.pending, __ATOMIC_RELAXED);
  do {
    if (pending & SONDE__OFFLINE) return false;
  } while (!__atomic_compare_exchange_n(&self->base.pending, &pending, pending | bits, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return true;
}

void sonde__error_append(sonde_error *self, sonde_status status, const char *message) {
  if (self->status == SONDE_OK) {
    (void)sonde_error_set(self, status, "%s", message);
  } else {
    (void)sonde_error_set(self, self->status, "%s; and also: %s", sonde_error_message(self),
                          message);
  }
}

static bool set_pending_error(sonde__shared_state *self, sonde__target target, uint32_t bit,
                              const char *message) {
  bool has_target = false;
  sonde__thread *thread;
  pthread_mutex_lock(&self->thread_lock);
  DL_FOREACH(self->threads, thread) {
    if (thread->context != target.context || (target.thread && thread != target.thread)) continue;
    if (!sonde__thread_set_pending_if_online(thread, bit)) continue;
    if (bit == SONDE__PENDING_ERROR) {
      sonde__error_append(&thread->deferred_error, SONDE_GUEST_ERROR, message);
    } else if (thread->termination_reason.status == SONDE_OK) {
      (void)sonde_error_set(&thread->termination_reason, SONDE_STOPPED, "%s", message);
    }
    has_target = true;
  }
  pthread_mutex_unlock(&self->thread_lock);
  return has_target;
}

bool sonde__terminate_threads(sonde__shared_state *self, sonde__target target, const char *reason) {
  return set_pending_error(self, target, SONDE__PENDING_TERMINATION, reason);
}

bool sonde__raise_error_in_threads(sonde__shared_state *self, sonde__target target,
                                   const char *message) {
  return set_pending_error(self, target, SONDE__PENDING_ERROR, message);
}

void sonde__thread_take_error(sonde__thread *self, uint32_t bit, sonde_error *out) {
  sonde_error *pending_error =
      bit == SONDE__PENDING_TERMINATION ? &self->termination_reason : &self->deferred_error;
  pthread_mutex_lock(&self->shared_state->thread_lock);
  *out = *pending_error;
  *pending_error = (sonde_error){};
  sonde__thread_clear_pending(self, bit);
  pthread_mutex_unlock(&self->shared_state->thread_lock);
}

sonde_value sonde__raise_message(sonde_frame *frame, sonde_slot *top, const char *message) {
  sonde__thread *thread = sonde__as_thread(frame->thread);
  if (thread->language->raise_error) return thread->language->raise_error(frame, top, message);
  sonde__terminate_threads(thread->shared_state, sonde__make_thread_target(thread), message);
  return sonde__make_kill_completion();
}

sonde_value sonde__raise_stack_overflow(sonde_frame *frame, sonde_slot *top, bool is_nested) {
  const sonde_language *language = sonde__as_thread(frame->thread)->language;
  if (language->overflow) return language->overflow(frame, top, is_nested);
  return sonde__raise_message(frame, top, "stack overflow");
}

void sonde__thread_run_actions(sonde__thread *self) {
  sonde__shared_state *shared_state = self->shared_state;
  sonde__action *finished = nullptr, *action, *next;
  pthread_mutex_lock(&shared_state->thread_lock);
  // Clear the bit under `thread_lock`, so that an action that is submitted later sets it again.
  sonde__thread_clear_pending(self, SONDE__PENDING_ACTIONS);
  DL_FOREACH_SAFE(shared_state->actions, action, next) {
    if (action->serial <= self->action_serial) continue;
    if (action->on_thread) action->on_thread(action, self);
    if (--action->remaining_count > 0) continue;
    DL_DELETE(shared_state->actions, action);
    DL_APPEND(finished, action);
  }
  self->action_serial = shared_state->action_serial;
  pthread_mutex_unlock(&shared_state->thread_lock);

  DL_FOREACH_SAFE(finished, action, next) {
    action->on_done(action);
  }
}

void sonde__thread_synchronize(sonde__thread *self) {
  // Discard the unreported ticks from the last time this thread state was online. Relaxed is
  // sufficient: `ticks` publishes no other data.
  sonde__thread_clear_pending(self, SONDE__PENDING_TICKS);
  __atomic_store_n(&self->ticks, 0, __ATOMIC_RELAXED);
  // This also waits for a submitter that is running an action for the offline thread state.
  sonde__thread_run_actions(self);
}

void sonde__submit_shared_action(sonde__shared_state *self, sonde__action *action) {
  uint32_t remaining = 0;
  sonde__thread *thread;
  pthread_mutex_lock(&self->thread_lock);
  action->serial = ++self->action_serial;
  DL_FOREACH(self->threads, thread) {
    // Pairs with the release in sonde__thread_set_offline. An offline thread state cannot go online
    // before `thread_lock` is released, because it then finds SONDE__PENDING_ACTIONS set.
    uint32_t pending =
        __atomic_fetch_or(&thread->base.pending, SONDE__PENDING_ACTIONS, __ATOMIC_ACQUIRE);
    if (pending & SONDE__OFFLINE) {
      if (action->on_thread) action->on_thread(action, thread);
      thread->action_serial = action->serial;
    } else {
      remaining++;
    }
  }
  action->remaining_count = remaining;
  if (remaining > 0) DL_APPEND(self->actions, action);
  pthread_mutex_unlock(&self->thread_lock);

  if (remaining == 0) action->on_done(action);
}

void sonde__interrupt_threads(sonde__shared_state *self) {
  sonde__thread *thread;
  pthread_mutex_lock(&self->thread_lock);
  DL_FOREACH(self->threads, thread) {
    sonde__thread_set_pending(thread, SONDE__PENDING_ACTIONS);
  }
  pthread_mutex_unlock(&self->thread_lock);
}

void sonde__add_ticks(sonde__shared_state *self, uint64_t ticks) {
  sonde__thread *thread;
  pthread_mutex_lock(&self->thread_lock);
  DL_FOREACH(self->threads, thread) {
    if (sonde__thread_is_offline(thread)) continue;
    // Relaxed is sufficient: the counter publishes no other data.
    __atomic_fetch_add(&thread->ticks, ticks, __ATOMIC_RELAXED);
    sonde__thread_set_pending(thread, SONDE__PENDING_TICKS);
  }
  pthread_mutex_unlock(&self->thread_lock);
}

void sonde__set_watch_mask(sonde__shared_state *self, uint32_t watch_mask) {
  sonde__thread *thread;
  pthread_mutex_lock(&self->thread_lock);
  DL_FOREACH(self->threads, thread) {
    sonde__thread_clear_pending(thread, self->watch_mask & ~watch_mask);
    sonde__thread_set_pending(thread, watch_mask);
  }
  self->watch_mask = watch_mask;
  pthread_mutex_unlock(&self->thread_lock);
}
