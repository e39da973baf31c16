// Reports the sites of a root to section listeners.
#ifndef SONDE_INSTRUMENT_SECTIONS_H
#define SONDE_INSTRUMENT_SECTIONS_H

#include "instrument/binding.h"
#include "instrument/site_index.h"

// Indexes a new root if a section listener's filter accepts it, so that reporting cannot fail.
// Returns false on allocation failure. The caller holds the tree lock.
[[nodiscard]] bool sonde__sections_prepare(sonde__handler *handler,
                                           sonde__root_instrumentation *root_state);

// The half-open range [`first`, `end`) of site indexes.
typedef struct sonde__site_range {
  uint32_t first, end;
} sonde__site_range;

// sonde__sections_report reports all sites of the root as loaded or unloaded, according to `type`.
// sonde__sections_report_added_sites reports the sites in `added` as loaded. Both close
// `listeners`. The caller holds no lock.
void sonde__sections_report(sonde__list_iterator listeners, sonde__root_instrumentation *root_state,
                            sonde_event_type type);
void sonde__sections_report_added_sites(sonde__list_iterator listeners,
                                        sonde__root_instrumentation *root_state,
                                        sonde__site_range added);

#endif
