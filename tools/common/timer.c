#include "timer.h"
#include <sonde/helper_thread.h>
#include <string.h>
#include <utlist.h>

// The fork handlers acquire every timer's lock. Otherwise the child could inherit a lock held by a
// timer thread that does not exist in the child.
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static sonde__timer *timers;

static void init_condition(sonde__timer *self) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&self->changed, &attributes);
  pthread_condattr_destroy(&attributes);
}

static int start_thread(sonde__timer *self);

static void on_fork_prepare(void) {
  pthread_mutex_lock(&list_lock);
  for (sonde__timer *timer = timers; timer; timer = timer->next) pthread_mutex_lock(&timer->lock);
}

static void on_fork_parent(void) {
  for (sonde__timer *timer = timers; timer; timer = timer->next) pthread_mutex_unlock(&timer->lock);
  pthread_mutex_unlock(&list_lock);
}

// Threads do not survive `fork`, so restart each running timer.
static void on_fork_child(void) {
  for (sonde__timer *timer = timers; timer; timer = timer->next) {
    init_condition(timer); // the inherited state lists the parent's timer thread as a waiter
    if (!timer->is_running) continue;
    timer->is_running = start_thread(timer) == 0;
    if (!timer->is_running && timer->on_restart_failure) timer->on_restart_failure(timer->data);
  }
  on_fork_parent();
}

static void register_fork_handlers(void) {
  pthread_atfork(on_fork_prepare, on_fork_parent, on_fork_child);
}

void sonde__timer_init(sonde__timer *self, uint64_t (*on_deadline)(void *data, uint64_t now),
                       void *data) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_fork_handlers);
  *self =
      (sonde__timer){.lock = PTHREAD_MUTEX_INITIALIZER, .on_deadline = on_deadline, .data = data};
  init_condition(self);
  pthread_mutex_lock(&list_lock);
  DL_APPEND(timers, self);
  pthread_mutex_unlock(&list_lock);
}

void sonde__timer_destroy(sonde__timer *self) {
  sonde__timer_stop(self);
  pthread_mutex_lock(&list_lock);
  DL_DELETE(timers, self);
  pthread_mutex_unlock(&list_lock);
  pthread_cond_destroy(&self->changed);
  pthread_mutex_destroy(&self->lock);
}

static void *run_timer_thread(void *data) {
  sonde__timer *self = data;
  pthread_mutex_lock(&self->lock);
  while (self->is_running) {
    uint64_t deadline = self->on_deadline(self->data, sonde__get_monotonic_time());
    struct timespec deadline_timespec = sonde__make_timespec(deadline);
    pthread_cond_timedwait(&self->changed, &self->lock, &deadline_timespec);
  }
  pthread_mutex_unlock(&self->lock);
  return nullptr;
}

static int start_thread(sonde__timer *self) {
  return sonde_helper_thread_start(&self->thread, nullptr, run_timer_thread, self);
}

sonde_status sonde__timer_start(sonde__timer *self, sonde_error *error) {
  if (self->is_running) return SONDE_OK;
  self->is_running = true;
  int error_number = start_thread(self);
  if (!error_number) return SONDE_OK;
  self->is_running = false;
  return sonde_error_set(error, SONDE_NO_MEMORY, "cannot start the timer thread: %s",
                         strerror(error_number));
}

void sonde__timer_stop(sonde__timer *self) {
  if (!self->is_running) return;
  pthread_mutex_lock(&self->lock);
  self->is_running = false;
  sonde__timer_wake(self);
  pthread_mutex_unlock(&self->lock);
  pthread_join(self->thread, nullptr);
}

void sonde__timer_wake(sonde__timer *self) {
  pthread_cond_signal(&self->changed);
}
