// The monotonic clock, in nanoseconds, and a timer thread for tools.
#ifndef SONDE_TOOLS_TIMER_H
#define SONDE_TOOLS_TIMER_H

#include <pthread.h>
#include <sonde/base.h>
#include <time.h>

static inline uint64_t sonde__get_monotonic_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline struct timespec sonde__make_timespec(uint64_t nanoseconds) {
  return (struct timespec){(time_t)(nanoseconds / 1'000'000'000),
                           (long)(nanoseconds % 1'000'000'000)};
}

// A thread that calls `on_deadline` with `lock` held. The callback returns the next deadline, on
// the sonde__get_monotonic_time clock, or SONDE__NO_DEADLINE. A running timer also runs in a forked
// child.
typedef struct sonde__timer {
  pthread_mutex_t lock; // may also guard the tool's data
  pthread_cond_t changed;
  pthread_t thread;
  bool is_running;
  uint64_t (*on_deadline)(void *data, uint64_t now);
  // Optional. Called with `lock` held if a forked child cannot start the thread.
  void (*on_restart_failure)(void *data);
  void *data;
  struct sonde__timer *prev, *next; // in the process-wide list of timers
} sonde__timer;

static constexpr uint64_t SONDE__NO_DEADLINE = UINT64_MAX;

void sonde__timer_init(sonde__timer *self, uint64_t (*on_deadline)(void *data, uint64_t now),
                       void *data);
void sonde__timer_destroy(sonde__timer *self);

// sonde__timer_start and sonde__timer_stop are idempotent, and must not be called concurrently. The
// caller must not hold `self->lock`.
sonde_status sonde__timer_start(sonde__timer *self, sonde_error *error);
void sonde__timer_stop(sonde__timer *self);

// Makes the timer thread call `on_deadline` immediately. The caller holds `lock`.
void sonde__timer_wake(sonde__timer *self);

#endif
