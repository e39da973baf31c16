// Validates and copies filters. filter_match.c implements matching.
#include "instrument/nearest_section.h"
#include <stdlib.h>
#include <string.h>

#define MAKE_CRITERION(field, unit, test) {#field, offsetof(sonde_filter, field), unit, test}

const sonde__range_criterion sonde__range_criteria[SONDE__RANGE_CRITERION_COUNT] = {
    MAKE_CRITERION(offsets, SONDE__OFFSETS, SONDE__OVERLAPS),
    MAKE_CRITERION(without_offsets, SONDE__OFFSETS, SONDE__DISJOINT),
    MAKE_CRITERION(lines, SONDE__LINES, SONDE__OVERLAPS),
    MAKE_CRITERION(without_lines, SONDE__LINES, SONDE__DISJOINT),
    MAKE_CRITERION(first_lines, SONDE__LINES, SONDE__CONTAINS_FIRST),
    MAKE_CRITERION(last_lines, SONDE__LINES, SONDE__CONTAINS_LAST),
    MAKE_CRITERION(columns, SONDE__COLUMNS, SONDE__OVERLAPS),
    MAKE_CRITERION(without_columns, SONDE__COLUMNS, SONDE__DISJOINT),
    MAKE_CRITERION(first_columns, SONDE__COLUMNS, SONDE__CONTAINS_FIRST),
    MAKE_CRITERION(last_columns, SONDE__COLUMNS, SONDE__CONTAINS_LAST),
};

static sonde__filter_level get_filter_level(const sonde_filter *self) {
  for (int i = 0; i < SONDE__RANGE_CRITERION_COUNT; i++) {
    if (sonde__filter_get_ranges(self, i)->items) return SONDE__BY_SITE;
  }
  if (self->tags || self->without_tags || self->sections || self->nearest.line ||
      self->root_sections || self->root_name) {
    return SONDE__BY_SITE;
  }
  if (self->sources || self->include || self->exclude || self->skip_internal || self->predicate) {
    return SONDE__BY_SOURCE;
  }
  return SONDE__BY_LANGUAGE;
}

static sonde_status check_ranges(const sonde_filter *self, int index, sonde_error *error) {
  const sonde__range_criterion *criterion = &sonde__range_criteria[index];
  const sonde_ranges *ranges = sonde__filter_get_ranges(self, index);
  if (!ranges->items && ranges->count > 0) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "filter.%s.count is %zu, but the list has no items (`items` is null)",
                           criterion->name, (size_t)ranges->count);
  }
  int32_t minimum = criterion->unit == SONDE__OFFSETS ? 0 : 1;
  for (size_t i = 0; i < ranges->count; i++) {
    sonde_range range = ranges->items[i];
    if (range.first >= minimum && range.end >= range.first) continue;
    return sonde_error_set(
        error, SONDE_BAD_ARGUMENT,
        "filter.%s cannot be {%d, %d}: first must be at least %d, and end (exclusive) must be "
        "at least first",
        criterion->name, range.first, range.end, minimum);
  }
  return SONDE_OK;
}

// Validates the criteria of `self`, but not those of `self->also`.
static sonde_status check_criteria(const sonde_filter *self, const sonde_instrumenter *owner,
                                   sonde__filter_level max_level, sonde_error *error) {
  for (int i = 0; i < SONDE__RANGE_CRITERION_COUNT; i++) {
    sonde_status status = check_ranges(self, i, error);
    if (status != SONDE_OK) return status;
  }
  sonde_nearest nearest = self->nearest;
  if (!nearest.line && (nearest.column || nearest.by_end || nearest.tags)) {
    const char *other_field = nearest.by_end ? "by_end" : "tags";
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "filter.nearest.line is 0, but filter.nearest.%s is set",
                           nearest.column ? "column" : other_field);
  }
  if (self->also && self->also->nearest.line) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "filter.also has nearest, which is valid only in the outermost filter");
  }
  if (get_filter_level(self) > max_level) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "this kind of listener supports only %s",
                           max_level == SONDE__BY_SOURCE
                               ? "source and language criteria in its filter"
                               : "language criteria in its filter");
  }
  return sonde__tags_check(owner, self->tags | self->without_tags | nearest.tags, error);
}

// Each copy_* function replaces a list of filter criteria with a heap copy. On allocation failure,
// it stores nullptr in place of the list and returns false.

// Copies the nullptr-terminated `*list`. The pointer array and the strings share one allocation.
static bool copy_strings(const char *const **list) {
  const char *const *strings = *list;
  if (!strings) return true;
  size_t count = 0, bytes = 0;
  while (strings[count]) bytes += strlen(strings[count++]) + 1;
  char **copy = (char **)malloc((count + 1) * sizeof(char *) + bytes);
  *list = (const char *const *)copy;
  if (!copy) return false;

  char *cursor = (char *)&copy[count + 1];
  for (size_t i = 0; i < count; i++) {
    copy[i] = cursor;
    cursor = stpcpy(cursor, strings[i]) + 1;
  }
  copy[count] = nullptr;
  return true;
}

// Returns a copy of `items` with a zeroed terminator item, or nullptr on allocation failure.
static void *duplicate_array(const void *items, size_t count, size_t size) {
  void *copy = calloc(count + 1, size);
  return copy ? memcpy(copy, items, count * size) : nullptr;
}

static bool copy_sources(sonde_source *const **list) {
  if (!*list) return true;
  size_t count = 0;
  while ((*list)[count]) count++;
  *list = (sonde_source **)duplicate_array(*list, count, sizeof(sonde_source *));
  for (size_t i = 0; *list && i < count; i++) sonde_source_retain((*list)[i]);
  return *list != nullptr;
}

static bool copy_sections(const sonde_section **list) {
  if (!*list) return true;
  size_t count = 0;
  while ((*list)[count].source) count++;
  *list = duplicate_array(*list, count, sizeof(sonde_section));
  for (size_t i = 0; *list && i < count; i++) sonde_source_retain((*list)[i].source);
  return *list != nullptr;
}

static bool copy_ranges(sonde_ranges *ranges) {
  if (!ranges->items) return true;
  ranges->items = duplicate_array(ranges->items, ranges->count, sizeof(sonde_range));
  return ranges->items != nullptr;
}

// Replaces every list in `self` with a copy. Continues after an allocation failure, so that `self`
// keeps no pointer to the caller's lists.
static bool copy_filter_criteria(sonde_filter *self) {
  bool ok = copy_sources(&self->sources);
  ok &= copy_sections(&self->sections);
  ok &= copy_sections(&self->root_sections);
  ok &= copy_strings(&self->include);
  ok &= copy_strings(&self->exclude);
  ok &= copy_strings(&self->languages);
  ok &= copy_strings(&self->mime_types);
  for (int i = 0; i < SONDE__RANGE_CRITERION_COUNT; i++)
    ok &= copy_ranges(sonde__filter_get_ranges(self, i));
  return ok;
}

static void delete_sections(const sonde_section *list) {
  for (size_t i = 0; list && list[i].source; i++) sonde_source_release(list[i].source);
  free((void *)list);
}

static void delete_filter_criteria(const sonde_filter *self) {
  for (size_t i = 0; self->sources && self->sources[i]; i++) sonde_source_release(self->sources[i]);
  free((void *)self->sources);
  delete_sections(self->sections);
  delete_sections(self->root_sections);
  free((void *)self->include);
  free((void *)self->exclude);
  free((void *)self->languages);
  free((void *)self->mime_types);
  for (int i = 0; i < SONDE__RANGE_CRITERION_COUNT; i++)
    free((void *)sonde__filter_get_ranges(self, i)->items);
}

sonde_status sonde__filter_init(sonde__filter *self, const sonde_instrumenter *owner,
                                const sonde_filter *criteria, sonde__filter_level max_level,
                                sonde_error *error) {
  *self = (sonde__filter){.context = owner->context};
  for (const sonde_filter **link = &self->criteria; criteria; criteria = criteria->also) {
    sonde_status status = check_criteria(criteria, owner, max_level, error);
    if (status != SONDE_OK) return status;
    for (int i = 0; i < SONDE__RANGE_CRITERION_COUNT; i++) {
      self->has_ranges |= sonde__filter_get_ranges(criteria, i)->items != nullptr;
    }
    sonde_filter *copy = malloc(sizeof *copy);
    if (copy) {
      *copy = *criteria;
      copy->also = nullptr;
      *link = copy;
      link = &copy->also;
    }
    if (!copy || !copy_filter_criteria(copy)) {
      return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory copying a filter");
    }
  }
  return SONDE_OK;
}

void sonde__filter_clear(sonde__filter *self) {
  sonde__nearest_clear(self);
  while (self->criteria) {
    const sonde_filter *copy = self->criteria;
    self->criteria = copy->also;
    delete_filter_criteria(copy);
    free((void *)copy);
  }
}

sonde_tags sonde__filter_get_tags(const sonde__filter *self) {
  sonde_tags tags = 0;
  for (const sonde_filter *criteria = self->criteria; criteria; criteria = criteria->also) {
    tags |= criteria->tags | criteria->nearest.tags;
  }
  return tags ? tags : ~(sonde_tags)0;
}
