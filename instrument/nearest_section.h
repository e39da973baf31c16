// Resolves a filter's `nearest` criterion to one section per source.
//
// Roots are loaded one at a time, so each is searched independently, and its resolution is ranked
// against the best so far. The tree lock guards a filter's resolutions.
#ifndef SONDE_INSTRUMENT_NEAREST_SECTION_H
#define SONDE_INSTRUMENT_NEAREST_SECTION_H

#include "instrument/site_index.h"

static inline bool sonde__has_nearest_criterion(const sonde__filter *filter) {
  return filter->criteria && filter->criteria->nearest.line;
}

// Updates each resolution of `filter` for which the root has a nearer site. Calls
// `on_section_change`, which may be nullptr, just before a resolved section changes. Returns false
// on allocation failure.
[[nodiscard]] bool sonde__nearest_update(sonde__filter *filter,
                                         sonde__root_instrumentation *root_state,
                                         void (*on_section_change)(void *data), void *data);

// Calls sonde__nearest_update for every loaded root, if `filter` has `nearest`.
[[nodiscard]] bool sonde__nearest_resolve(sonde__handler *handler, sonde__filter *filter);

bool sonde__nearest_matches(const sonde__filter *filter, const sonde_site *site);
void sonde__nearest_clear(sonde__filter *filter);

#endif
