// Listener callbacks that are also compiled to bitcode. Their `data` is an `event_totals`.
#ifndef SONDE_TESTS_INLINED_LISTENERS_H
#define SONDE_TESTS_INLINED_LISTENERS_H

#include <sonde/instrument.h>

typedef struct event_totals {
  uint64_t enter_count, compiled_enter_count, length_sum;
  int64_t result_sum, first_slot_sum; // non-integer values are ignored
  // The one-based number of the enter event that forces the result 1000; 0 for none.
  uint64_t forced_enter_number;
} event_totals;

void accumulate_enter_event(void *data, const sonde_event *event);
void accumulate_exit_event(void *data, const sonde_event *event, sonde_value result);

#endif
