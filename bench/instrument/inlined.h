// Listener callbacks that are also compiled to bitcode, so that the JIT can inline them.
#ifndef SONDE_BENCH_INLINED_H
#define SONDE_BENCH_INLINED_H

#include <sonde/event.h>

void ignore_event_inlined(void *data, const sonde_event *event);

// Adds the length of the site's source section to the `uint64_t` at `total`.
void add_section_length_inlined(void *total, const sonde_event *event);

#endif
