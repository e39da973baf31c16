// Tests of the tracer's internal clock.
#include "tools/profile/clock.h"
#include "tests/support/support.h"

// Each reading is bracketed by two readings of the system clock, so the result does not depend on
// thread scheduling.
Test(clock, increases_strictly_and_tracks_monotonic_time) {
  constexpr uint64_t TOLERANCE_NS = 100'000;
  constexpr uint64_t DURATION_NS = 20'000'000;
  sonde__clock clock = {};
  uint64_t previous = 0, end = sonde__get_monotonic_time() + DURATION_NS, max_error = 0;
  for (uint64_t after = 0; after < end;) {
    uint64_t before = sonde__get_monotonic_time(), now = sonde__clock_read(&clock);
    after = sonde__get_monotonic_time();
    if (now <= previous) cr_assert_fail("sonde__clock_read did not increase");
    if (now + max_error < before) max_error = before - now;
    if (now > after + max_error) max_error = now - after;
    previous = now;
  }
  cr_assert(max_error < TOLERANCE_NS, "max_error is %llu ns", (unsigned long long)max_error);
}
