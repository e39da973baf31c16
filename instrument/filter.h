// Validation, copying and matching of filters.
#ifndef SONDE_INSTRUMENT_FILTER_H
#define SONDE_INSTRUMENT_FILTER_H

#include <sonde/instrument.h>

// The criteria that a filter may use. Each level includes the preceding levels.
typedef enum sonde__filter_level {
  SONDE__BY_LANGUAGE,
  SONDE__BY_SOURCE,
  SONDE__BY_SITE,
} sonde__filter_level;

// The internal form of a sonde_filter, owned by a binding or a query.
typedef struct sonde__filter {
  const sonde_filter *criteria;          // a deep copy; nullptr matches everything
  const sonde_context *context;          // the only context that matches, or nullptr for all
  struct sonde__resolution *resolutions; // see nearest_section.h
  bool has_ranges;
} sonde__filter;

// Validates and copies `criteria`. Returns SONDE_BAD_ARGUMENT if it is malformed, exceeds
// `max_level` or uses a tag that `owner` may not use. Call sonde__filter_clear even after a
// failure.
sonde_status sonde__filter_init(sonde__filter *self, const sonde_instrumenter *owner,
                                const sonde_filter *criteria, sonde__filter_level max_level,
                                sonde_error *error);
void sonde__filter_clear(sonde__filter *self);

// Describes one range criterion: the name and byte offset of its sonde_filter field, the unit of
// its ranges, and the test that a section must pass.
typedef struct sonde__range_criterion {
  const char *name;
  size_t offset;
  enum { SONDE__OFFSETS, SONDE__LINES, SONDE__COLUMNS } unit;
  enum { SONDE__OVERLAPS, SONDE__DISJOINT, SONDE__CONTAINS_FIRST, SONDE__CONTAINS_LAST } test;
} sonde__range_criterion;

static constexpr int SONDE__RANGE_CRITERION_COUNT = 10;
extern const sonde__range_criterion sonde__range_criteria[SONDE__RANGE_CRITERION_COUNT];

static inline sonde_ranges *sonde__filter_get_ranges(const sonde_filter *filter, int criterion) {
  return (sonde_ranges *)((char *)filter + sonde__range_criteria[criterion].offset);
}

// Returns the union of the filter's `tags` and `nearest.tags` criteria, or all tags if it has none.
sonde_tags sonde__filter_get_tags(const sonde__filter *self);

// A site matches if its root, source and node all match. The tests are separate because root and
// source matching are slow, and their results rarely vary within a root. The caller holds the tree
// lock if the filter has `nearest`.
bool sonde__filter_matches_site(const sonde__filter *self, const sonde_site *site);
bool sonde__filter_matches_root(const sonde__filter *self, const sonde_root *root);
bool sonde__filter_matches_source(const sonde__filter *self, const sonde_source *source);
bool sonde__filter_matches_node(const sonde__filter *self, const sonde_site *site);
bool sonde__filter_matches_context(const sonde__filter *self, const sonde_context *context,
                                   const sonde_language *language);

// A conservative test: returns false only if the filter cannot match any node whose tags are a
// subset of `tags` and whose section is inside `span`. A `span` without a source is unbounded.
bool sonde__filter_may_match(const sonde__filter *self, sonde_tags tags, sonde_section span);

static inline bool sonde__is_same_section(sonde_section a, sonde_section b) {
  return a.source == b.source && a.start == b.start && a.length == b.length;
}

#endif
