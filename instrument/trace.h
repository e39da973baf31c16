// --instrument.trace: logs each of the handler's actions on the error stream. The sonde__trace_*
// functions do nothing unless the option is set.
#ifndef SONDE_INSTRUMENT_TRACE_H
#define SONDE_INSTRUMENT_TRACE_H

#include "instrument/binding.h"

void sonde__trace_binding(const sonde_binding *binding, const char *action);
void sonde__trace_root(const sonde__handler *handler, const sonde_root *root, const char *action);
void sonde__trace_site(const sonde__handler *handler, const sonde_site *site, const char *action);

// Logs that `binding` matched `match_count` of the sites of `root`. `site_count` is 0 if the root
// was skipped without a scan.
void sonde__trace_visit(const sonde_binding *binding, const sonde_root *root, uint32_t match_count,
                        uint32_t site_count);

// Prints " at FILE:LINE:COLUMN", or nothing if `section` has no source.
void sonde__print_location(sonde_section section, FILE *out);

#endif
