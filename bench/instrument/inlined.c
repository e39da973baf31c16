#include "inlined.h"

void ignore_event_inlined(void *, const sonde_event *) {}

void add_section_length_inlined(void *total, const sonde_event *event) {
  *(uint64_t *)total += event->site->section.length;
}
