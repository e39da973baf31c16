#include "clock.h"

constexpr uint64_t SYNC_INTERVAL_TICKS = 1 << 20;

// A system clock read that takes more than this many ticks was probably interrupted.
constexpr uint64_t MAX_READ_LATENCY_TICKS = 1 << 10;

uint64_t sonde__clock_synchronize(sonde__clock *self) {
  uint64_t start_ticks = sonde__read_cycle_counter(), now = sonde__get_monotonic_time();
  uint64_t ticks = sonde__read_cycle_counter(), elapsed_ticks = ticks - self->ticks;
  if (ticks - start_ticks > MAX_READ_LATENCY_TICKS || elapsed_ticks < SYNC_INTERVAL_TICKS)
    return now;

  // Keep the previous `rate` if `elapsed_ticks` is at least 4 * SYNC_INTERVAL_TICKS, which
  // indicates an idle period or a counter discontinuity.
  if (self->nanoseconds && elapsed_ticks < 4 * SYNC_INTERVAL_TICKS) {
    self->rate = ((now - self->nanoseconds) << 32) / elapsed_ticks;
    self->max_extrapolation_ticks = SYNC_INTERVAL_TICKS;
  }
  self->ticks = ticks;
  self->nanoseconds = now;
  return now;
}
