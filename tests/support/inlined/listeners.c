#include "listeners.h"

void accumulate_enter_event(void *data, const sonde_event *event) {
  event_totals *self = data;
  self->compiled_enter_count += sonde_is_compiled();
  self->length_sum += event->site->section.length;
  sonde_value first = sonde_load(sonde_slot_at(event->frame, 0));
  if (first.type == SONDE_INTEGER) self->first_slot_sum += sonde_as_integer(first);
  if (++self->enter_count == self->forced_enter_number) {
    (void)sonde_event_force(event, sonde_integer(1000)); // the test checks the forced result
  }
}

void accumulate_exit_event(void *data, const sonde_event *, sonde_value result) {
  sonde_value value = sonde_payload(result);
  if (value.type == SONDE_INTEGER) ((event_totals *)data)->result_sum += sonde_as_integer(value);
}
