#include "runtime/context.h"
#include "runtime/engine.h"
#include <errno.h>
#include <stdlib.h>
#include <time.h>
#include <utlist.h>

typedef struct sonde__queued_action {
  struct sonde__queued_action *prev, *next;
  sonde_action *action;
  sonde__context_thread *context_thread;
  enum { ENTRY_QUEUED, ENTRY_DEQUEUED, ENTRY_FINISHED } state;
} sonde__queued_action;

// A submitted safepoint action. The fields after `info` are guarded by `engine->safepoints.lock`.
struct sonde_action {
  sonde_engine *engine;
  sonde_action_info info;
  struct timespec deadline; // the time by which all targets of a synchronous action must poll

  size_t reference_count;  // one for the handle, and one for each thread that is using the action
  size_t queued_count;     // entries in state ENTRY_QUEUED
  size_t unfinished_count; // entries that are not in state ENTRY_FINISHED
  bool is_cancelled, is_releasing, is_finished;
  size_t entry_count;
  sonde__queued_action entries[];
};

void sonde__safepoints_init(sonde__safepoints *self) {
  pthread_mutex_init(&self->lock, nullptr);
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&self->changed, &attributes);
  pthread_condattr_destroy(&attributes);
}

void sonde__safepoints_destroy(sonde__safepoints *self) {
  pthread_cond_destroy(&self->changed);
  pthread_mutex_destroy(&self->lock);
}

static sonde__safepoints *get_safepoints(const sonde__context_thread *context_thread) {
  return &context_thread->thread.context->engine->safepoints;
}

// The caller of each static function in this section holds `safepoints.lock`.

// Releases one reference to `self`. If all its entries are finished, first calls `on_release` with
// `safepoints.lock` temporarily released.
static void release_action_reference(sonde_action *self) {
  sonde__safepoints *safepoints = &self->engine->safepoints;
  if (self->unfinished_count == 0 && !self->is_releasing) {
    self->is_releasing = true;
    pthread_mutex_unlock(&safepoints->lock);
    if (self->info.on_release) self->info.on_release(self->info.data);
    pthread_mutex_lock(&safepoints->lock);
    self->is_finished = true;
    pthread_cond_broadcast(&safepoints->changed);
  }
  if (--self->reference_count == 0 && self->is_finished) free(self);
}

static void advance_entry_state(sonde__queued_action *entry) {
  sonde_action *action = entry->action;
  if (entry->state == ENTRY_QUEUED) {
    DL_DELETE(entry->context_thread->action_queue.entries, entry);
    action->queued_count--;
    entry->state = ENTRY_DEQUEUED;
  } else {
    action->unfinished_count--;
    entry->state = ENTRY_FINISHED;
  }
  pthread_cond_broadcast(&action->engine->safepoints.changed);
}

static void skip_queued_action(sonde__queued_action *entry) {
  advance_entry_state(entry);
  advance_entry_state(entry);
}

static bool cancel_action(sonde_action *self) {
  if (self->queued_count == 0) return false;
  self->is_cancelled = true;
  for (size_t i = 0; i < self->entry_count; i++) {
    if (self->entries[i].state == ENTRY_QUEUED) skip_queued_action(&self->entries[i]);
  }
  return true;
}

// Blocks until every target of a synchronous action has polled, or the action is cancelled.
static void wait_for_targets(sonde_action *self) {
  sonde__safepoints *safepoints = &self->engine->safepoints;
  while (self->info.is_synchronous && self->queued_count > 0) {
    if (pthread_cond_timedwait(&safepoints->changed, &safepoints->lock, &self->deadline) !=
        ETIMEDOUT)
      continue;
    size_t missing_count = self->queued_count;
    if (!cancel_action(self)) continue;
    fprintf(self->engine->err,
            "sonde: a synchronous action was cancelled: %zu of its %zu threads did not poll within "
            "%u ms\n",
            missing_count, self->entry_count, self->engine->settings.safepoint_timeout);
  }
}

static void run_queued_action(sonde__queued_action *entry, sonde_frame *frame) {
  sonde_action *self = entry->action;
  sonde__safepoints *safepoints = &self->engine->safepoints;
  self->reference_count++;
  advance_entry_state(entry);
  wait_for_targets(self);
  bool should_run = !(self->info.is_synchronous && self->is_cancelled);
  if (should_run) {
    pthread_mutex_unlock(&safepoints->lock);
    entry->context_thread->action_queue.running = self;
    self->info.run(self->info.data, frame);
    entry->context_thread->action_queue.running = nullptr;
    pthread_mutex_lock(&safepoints->lock);
  }
  advance_entry_state(entry);
  while (should_run && self->info.is_synchronous && self->unfinished_count > 0) {
    pthread_cond_wait(&safepoints->changed, &safepoints->lock);
  }
  release_action_reference(self);
}

static sonde__queued_action *find_runnable_entry(const sonde__action_queue *queue) {
  sonde__queued_action *entry = queue->entries;
  while (entry && queue->defers_side_effects && entry->action->info.has_side_effects) {
    entry = entry->next;
  }
  return entry;
}

static bool is_action_target(const sonde_action_info *info,
                             const sonde__context_thread *context_thread) {
  if (info->context && info->context != context_thread->thread.context) return false;
  for (sonde_thread *const *thread = info->threads; thread && *thread; thread++) {
    if (*thread == &context_thread->thread.base) return true;
  }
  return !info->threads;
}

static void enqueue_action(sonde_action *self, const sonde_action_info *info) {
  for (sonde__context_thread *context_thread = self->engine->safepoints.threads; context_thread;
       context_thread = context_thread->action_queue.next) {
    if (!is_action_target(info, context_thread) ||
        !sonde__thread_set_pending_if_online(&context_thread->thread, SONDE__PENDING_SAFEPOINTS)) {
      continue;
    }
    sonde__queued_action *entry = &self->entries[self->entry_count++];
    *entry = (sonde__queued_action){.action = self, .context_thread = context_thread};
    DL_APPEND(context_thread->action_queue.entries, entry);
  }
  self->queued_count = self->unfinished_count = self->entry_count;
}

static bool is_unfinished_target(const sonde__context_thread *context_thread, const void *action) {
  const sonde_action *self = action;
  for (size_t i = 0; i < self->entry_count; i++) {
    if (self->entries[i].state != ENTRY_FINISHED &&
        self->entries[i].context_thread == context_thread)
      return true;
  }
  return false;
}

// The remaining functions acquire `safepoints.lock` themselves, or do not require it.

void sonde__safepoints_add_thread(sonde__context_thread *context_thread) {
  sonde__safepoints *safepoints = get_safepoints(context_thread);
  pthread_mutex_lock(&safepoints->lock);
  DL_APPEND2(safepoints->threads, context_thread, action_queue.prev, action_queue.next);
  pthread_mutex_unlock(&safepoints->lock);
}

void sonde__safepoints_remove_thread(sonde__context_thread *context_thread) {
  sonde__safepoints *safepoints = get_safepoints(context_thread);
  pthread_mutex_lock(&safepoints->lock);
  DL_DELETE2(safepoints->threads, context_thread, action_queue.prev, action_queue.next);
  pthread_mutex_unlock(&safepoints->lock);
}

void sonde__safepoints_skip_actions(sonde__context_thread *context_thread) {
  sonde__safepoints *safepoints = get_safepoints(context_thread);
  pthread_mutex_lock(&safepoints->lock);
  sonde__thread_clear_pending(&context_thread->thread, SONDE__PENDING_SAFEPOINTS);
  while (context_thread->action_queue.entries) {
    sonde_action *action = context_thread->action_queue.entries->action;
    action->reference_count++;
    skip_queued_action(context_thread->action_queue.entries);
    release_action_reference(action);
  }
  pthread_mutex_unlock(&safepoints->lock);
}

// Runs the thread's queued actions. An action that is submitted during this call is deferred to the
// next poll, so that the guest makes progress even if an action resubmits itself.
void sonde__safepoints_run(sonde__context_thread *context_thread, sonde_frame *frame) {
  if (context_thread->action_queue.running) return;
  sonde__safepoints *safepoints = get_safepoints(context_thread);
  pthread_mutex_lock(&safepoints->lock);
  // SONDE__PENDING_SAFEPOINTS is cleared under the lock that submission holds, so no submission is
  // missed.
  sonde__thread_clear_pending(&context_thread->thread, SONDE__PENDING_SAFEPOINTS);
  sonde__queued_action *entry;
  size_t count;
  DL_COUNT(context_thread->action_queue.entries, entry, count);
  while (count-- > 0 && (entry = find_runnable_entry(&context_thread->action_queue)))
    run_queued_action(entry, frame);
  pthread_mutex_unlock(&safepoints->lock);
}

bool sonde__is_in_read_only_action(const sonde__context_thread *context_thread) {
  return context_thread->action_queue.running &&
         !context_thread->action_queue.running->info.has_side_effects;
}

bool sonde_set_side_effects_deferred(const sonde_frame *frame, bool is_deferred) {
  sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  bool was_deferred = context_thread->action_queue.defers_side_effects;
  context_thread->action_queue.defers_side_effects = is_deferred;
  if (was_deferred && !is_deferred)
    sonde__thread_set_pending(&context_thread->thread, SONDE__PENDING_SAFEPOINTS);
  return was_deferred;
}

static bool is_in_synchronous_action(const sonde__context_thread *context_thread, const void *) {
  return context_thread->action_queue.running &&
         context_thread->action_queue.running->info.is_synchronous;
}

static struct timespec compute_deadline(uint32_t milliseconds) {
  constexpr int64_t NANOSECONDS_PER_SECOND = 1000000000;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  int64_t nanoseconds = now.tv_nsec + (int64_t)milliseconds * 1000000;
  return (struct timespec){now.tv_sec + nanoseconds / NANOSECONDS_PER_SECOND,
                           nanoseconds % NANOSECONDS_PER_SECOND};
}

sonde_status sonde_action_submit(sonde_engine *engine, const sonde_action_info *info,
                                 sonde_action **out, sonde_error *error) {
  if (!info->run) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "an action must define `run`");
  if (info->is_synchronous && sonde__find_entered_thread(is_in_synchronous_action, nullptr)) {
    return sonde_error_set(error, SONDE_BAD_STATE,
                           "a synchronous action cannot submit another synchronous action");
  }
  sonde__safepoints *safepoints = &engine->safepoints;
  pthread_mutex_lock(&safepoints->lock);
  const sonde__context_thread *context_thread;
  size_t count;
  DL_COUNT2(safepoints->threads, context_thread, count, action_queue.next);
  sonde_action *self = malloc(sizeof *self + count * sizeof(sonde__queued_action));
  if (!self) {
    pthread_mutex_unlock(&safepoints->lock);
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating an action");
  }
  *self = (sonde_action){.engine = engine,
                         .info = *info,
                         .deadline = compute_deadline(engine->settings.safepoint_timeout),
                         .reference_count = out ? 2 : 1};
  if (out) *out = self;
  enqueue_action(self, info);
  release_action_reference(self);
  pthread_mutex_unlock(&safepoints->lock);
  return SONDE_OK;
}

sonde_status sonde_action_wait(sonde_action *self) {
  sonde__safepoints *safepoints = &self->engine->safepoints;
  pthread_mutex_lock(&safepoints->lock);
  sonde_status status = SONDE_BAD_STATE;
  if (!sonde__find_entered_thread(is_unfinished_target, self)) {
    self->reference_count++;
    wait_for_targets(self);
    release_action_reference(
        self); // calls `on_release` if this thread has just cancelled the action
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the caller also holds a reference
    while (!self->is_finished) pthread_cond_wait(&safepoints->changed, &safepoints->lock);
    status = self->is_cancelled ? SONDE_STOPPED : SONDE_OK;
  }
  pthread_mutex_unlock(&safepoints->lock);
  return status;
}

bool sonde_action_cancel(sonde_action *self) {
  sonde__safepoints *safepoints = &self->engine->safepoints;
  pthread_mutex_lock(&safepoints->lock);
  self->reference_count++;
  bool is_cancelled = cancel_action(self);
  release_action_reference(self);
  pthread_mutex_unlock(&safepoints->lock);
  return is_cancelled;
}

void sonde_action_release(sonde_action *self) {
  if (!self) return;
  sonde__safepoints *safepoints = &self->engine->safepoints;
  pthread_mutex_lock(&safepoints->lock);
  release_action_reference(self);
  pthread_mutex_unlock(&safepoints->lock);
}

sonde_status sonde_action_raise(sonde_frame *frame, const char *message) {
  const sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  if (!context_thread->action_queue.running || sonde__is_in_read_only_action(context_thread))
    return SONDE_BAD_STATE;
  sonde__raise_error_in_threads(context_thread->thread.shared_state,
                                sonde__make_thread_target(&context_thread->thread), message);
  return SONDE_OK;
}
