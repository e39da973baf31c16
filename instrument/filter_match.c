// Matches sites, roots, sources and contexts against filter criteria.
#include "instrument/nearest_section.h"
#include <fnmatch.h>
#include <sonde/language.h>
#include <string.h>
#include <sys/param.h>

static bool contains_string(const char *const *strings, const char *string) {
  for (; string && *strings; strings++) {
    if (strcmp(*strings, string) == 0) return true;
  }
  return false;
}

static bool contains_source(sonde_source *const *sources, const sonde_source *source) {
  for (; *sources; sources++) {
    if (*sources == source) return true;
  }
  return false;
}

static bool contains_section(const sonde_section *sections, sonde_section section) {
  for (; sections->source; sections++) {
    if (sonde__is_same_section(*sections, section)) return true;
  }
  return false;
}

static bool matches_any_pattern(const char *const *patterns, const sonde_source_info *source) {
  for (; *patterns; patterns++) {
    if (fnmatch(*patterns, source->name, 0) == 0) return true;
    if (source->path && fnmatch(*patterns, source->path, 0) == 0) return true;
  }
  return false;
}

// The positions of a section's first and last bytes, as offsets, lines or columns.
typedef struct extent {
  int64_t first, last;
} extent;

static extent get_extent(const sonde__range_criterion *criterion, sonde_section section) {
  if (criterion->unit == SONDE__OFFSETS) {
    return (extent){section.start, (int64_t)section.start + section.length - 1};
  }
  sonde_position first = sonde_section_first(section), last = sonde_section_last(section);
  if (criterion->unit == SONDE__LINES) return (extent){first.line, last.line};
  return (extent){first.column, last.column};
}

static bool matches_ranges(const sonde__range_criterion *criterion, const sonde_ranges *ranges,
                           sonde_section section) {
  extent span = get_extent(criterion, section);
  if (criterion->test == SONDE__CONTAINS_FIRST) span.last = span.first;
  if (criterion->test == SONDE__CONTAINS_LAST) span.first = span.last;
  // A multi-line section may end in a lower column than it starts in.
  int64_t low = MIN(span.first, span.last), high = MAX(span.first, span.last);

  bool overlaps = false;
  for (size_t i = 0; i < ranges->count && !overlaps; i++) {
    sonde_range range = ranges->items[i];
    overlaps = range.first < range.end && low < range.end && high >= range.first;
  }
  overlaps = overlaps && section.start < sonde_source_describe(section.source)->length;
  return overlaps != (criterion->test == SONDE__DISJOINT);
}

bool sonde__filter_matches_context(const sonde__filter *self, const sonde_context *context,
                                   const sonde_language *language) {
  if (self->context && self->context != context) return false;
  for (const sonde_filter *criteria = self->criteria; criteria; criteria = criteria->also) {
    if (criteria->languages && !contains_string(criteria->languages, language->id)) return false;
    if (criteria->mime_types && !contains_string(criteria->mime_types, language->mime_type))
      return false;
  }
  return true;
}

bool sonde__filter_matches_source(const sonde__filter *self, const sonde_source *source) {
  const sonde_source_info *info = sonde_source_describe(source);
  for (const sonde_filter *criteria = self->criteria; criteria; criteria = criteria->also) {
    if (criteria->skip_internal && info->internal) return false;
    if (criteria->sources && !contains_source(criteria->sources, source)) return false;
    if (criteria->include && !matches_any_pattern(criteria->include, info)) return false;
    if (criteria->exclude && matches_any_pattern(criteria->exclude, info)) return false;
    if (criteria->predicate && !criteria->predicate(criteria->predicate_data, source)) return false;
  }
  return true;
}

bool sonde__filter_matches_root(const sonde__filter *self, const sonde_root *root) {
  const sonde__root *root_private = sonde__as_root(root);
  if (!sonde__filter_matches_context(self, root_private->context, root_private->language))
    return false;
  for (const sonde_filter *criteria = self->criteria; criteria; criteria = criteria->also) {
    if (criteria->skip_internal && root_private->is_internal) return false;
    if (criteria->root_sections &&
        !contains_section(criteria->root_sections, sonde_root_section(root))) {
      return false;
    }
    if (criteria->root_name && !criteria->root_name(criteria->predicate_data, root_private->name))
      return false;
  }
  return true;
}

bool sonde__filter_matches_node(const sonde__filter *self, const sonde_site *site) {
  for (const sonde_filter *criteria = self->criteria; criteria; criteria = criteria->also) {
    if (criteria->tags && !(site->tags & criteria->tags)) return false;
    if (site->tags & criteria->without_tags) return false;
    if (criteria->sections && !contains_section(criteria->sections, site->section)) return false;
    if (criteria->nearest.line && !sonde__nearest_matches(self, site)) return false;
    for (int i = 0; self->has_ranges && i < SONDE__RANGE_CRITERION_COUNT; i++) {
      const sonde_ranges *ranges = sonde__filter_get_ranges(criteria, i);
      if (ranges->items && !matches_ranges(&sonde__range_criteria[i], ranges, site->section)) {
        return false;
      }
    }
  }
  return true;
}

bool sonde__filter_matches_site(const sonde__filter *self, const sonde_site *site) {
  return sonde__filter_matches_node(self, site) && sonde__filter_matches_root(self, site->root) &&
         sonde__filter_matches_source(self, site->section.source);
}

// Tests only `tags` and the non-negated offset and line ranges, because `span` overlaps such a
// range whenever a section inside `span` matches it.
bool sonde__filter_may_match(const sonde__filter *self, sonde_tags tags, sonde_section span) {
  for (const sonde_filter *criteria = self->criteria; criteria; criteria = criteria->also) {
    if (criteria->tags && !(tags & criteria->tags)) return false;
    for (int i = 0; span.source && i < SONDE__RANGE_CRITERION_COUNT; i++) {
      sonde__range_criterion overlap = sonde__range_criteria[i];
      const sonde_ranges *ranges = sonde__filter_get_ranges(criteria, i);
      if (!ranges->items || overlap.unit == SONDE__COLUMNS || overlap.test == SONDE__DISJOINT)
        continue;
      overlap.test = SONDE__OVERLAPS;
      if (!matches_ranges(&overlap, ranges, span)) return false;
    }
  }
  return true;
}
