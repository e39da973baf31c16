// A clock that is cheap enough to read at every call and return. It reads the system clock about
// 3,000 times per second, and extrapolates between readings from the CPU's cycle counter, whose
// rate it measures continuously. It needs no calibration, and a counter discontinuity costs only
// one extra system clock read.
#ifndef SONDE_PROFILE_CLOCK_H
#define SONDE_PROFILE_CLOCK_H

#include "timer.h"

// The extrapolation state of one clock. Initialize with {}. Not thread-safe.
typedef struct sonde__clock {
  uint64_t ticks, nanoseconds;      // both clocks at the last synchronization
  uint64_t max_extrapolation_ticks; // 0 until `rate` has been measured
  uint64_t rate;                    // nanoseconds per 2^32 ticks
  uint64_t last_reading;            // the last result of sonde__clock_read
} sonde__clock;

static inline uint64_t sonde__read_cycle_counter(void) {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return sonde__get_monotonic_time();
#endif
}

uint64_t sonde__clock_synchronize(sonde__clock *self);

// Approximates sonde__get_monotonic_time. The results are strictly increasing.
static inline uint64_t sonde__clock_read(sonde__clock *self) {
  uint64_t elapsed_ticks = sonde__read_cycle_counter() - self->ticks;
  uint64_t now;
  if (SONDE_LIKELY(elapsed_ticks < self->max_extrapolation_ticks)) {
    now = self->nanoseconds + (elapsed_ticks * self->rate >> 32);
  } else {
    now = sonde__clock_synchronize(self);
  }
  self->last_reading = now > self->last_reading ? now : self->last_reading + 1;
  return self->last_reading;
}

#endif
