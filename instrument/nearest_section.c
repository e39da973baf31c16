#include "instrument/nearest_section.h"
#include "ast/source.h"
#include <sonde/language.h>
#include <stdlib.h>
#include <utlist.h>

// The resolution steps documented for sonde_nearest, in decreasing priority.
typedef enum resolution_rank { EXACT, IN_ROOT, LATER_ON_LINE, NO_MATCH } resolution_rank;

typedef struct sonde__resolution {
  struct sonde__resolution *next;
  sonde_section section; // holds a weak source reference; a `length` of 0 means no match
  resolution_rank rank;
  int64_t distance; // for equal `rank`, prefer the lower distance, then the longer section
} sonde__resolution;

// The state of a search in one source of one root.
typedef struct nearest_search {
  sonde__root_instrumentation *root_state;
  sonde__filter base; // the filter without `nearest`
  sonde_nearest nearest;
  sonde_source *source;
  uint32_t offset; // the byte offset of the requested position
} nearest_search;

static bool has_tags(sonde_nearest nearest, const sonde_site *site) {
  return !nearest.tags || (site->tags & nearest.tags);
}

static bool is_candidate(const nearest_search *self, const sonde_site *site,
                         const sonde__site_entry *entry) {
  return !entry->is_replaced && site->section.source == self->source &&
         has_tags(self->nearest, site) && sonde__filter_matches_node(&self->base, site);
}

static uint32_t get_anchor_offset(const nearest_search *self, sonde_section section) {
  return section.start + (self->nearest.by_end ? section.length - 1 : 0);
}

static bool contains_position(sonde_section section, const nearest_search *self) {
  return section.source == self->source && self->offset - section.start < section.length &&
         self->offset >= section.start;
}

static bool is_nearer_candidate(const sonde__resolution *a, const sonde__resolution *b) {
  if (a->rank != b->rank) return a->rank < b->rank;
  if (a->distance != b->distance) return a->distance < b->distance;
  return a->section.length > b->section.length;
}

// Returns the best candidate on line `self->nearest.line`, with rank NO_MATCH if there is none.
// Implements steps 1 and 3 of sonde_nearest.
static sonde__resolution search_line(const nearest_search *self) {
  sonde__resolution best = {.rank = NO_MATCH};
  for (uint32_t i = 0; i < self->root_state->sites.count; i++) {
    sonde_site site = sonde__get_site(self->root_state, i);
    if (!is_candidate(self, &site, &self->root_state->sites.items[i])) continue;
    uint32_t anchor = get_anchor_offset(self, site.section);
    sonde_position position = sonde_source_position(self->source, anchor);
    if (position.line != self->nearest.line || position.column < self->nearest.column) continue;

    bool is_exact = !self->nearest.column || position.column == self->nearest.column;
    bool prefers_last = is_exact && self->nearest.by_end;
    sonde__resolution candidate = {.section = site.section,
                                   .rank = is_exact ? EXACT : LATER_ON_LINE,
                                   .distance = prefers_last ? -(int64_t)anchor : anchor};
    if (is_nearer_candidate(&candidate, &best)) best = candidate;
  }
  return best;
}

static bool is_descendant(const sonde__root_instrumentation *root_state, uint32_t index,
                          uint32_t ancestor) {
  do index = root_state->sites.items[index].parent;
  while (index != ancestor && index != SONDE__NO_SITE);
  return index == ancestor;
}

// Returns the section of the first candidate under site `ancestor` that is anchored at or after
// `self->offset`, or else of the last candidate before that offset. Returns an empty section if
// there is no candidate.
static sonde_section search_descendants(const nearest_search *self, uint32_t ancestor) {
  sonde__resolution best = {.rank = NO_MATCH};
  for (uint32_t i = 0; i < self->root_state->sites.count; i++) {
    sonde_site site = sonde__get_site(self->root_state, i);
    if (!is_candidate(self, &site, &self->root_state->sites.items[i])) continue;
    if (!is_descendant(self->root_state, i, ancestor)) continue;
    int64_t delta = (int64_t)get_anchor_offset(self, site.section) - self->offset;
    sonde__resolution candidate = {.section = site.section,
                                   .rank = IN_ROOT,
                                   .distance = delta >= 0 ? delta : UINT32_MAX - delta};
    if (is_nearer_candidate(&candidate, &best)) best = candidate;
  }
  return best.section;
}

static uint32_t find_smallest_enclosing_site(const nearest_search *self) {
  uint32_t smallest = SONDE__NO_SITE, length = UINT32_MAX;
  for (uint32_t i = 0; i < self->root_state->sites.count; i++) {
    sonde_section section = sonde__get_site(self->root_state, i).section;
    if (self->root_state->sites.items[i].is_replaced || !contains_position(section, self)) continue;
    if (section.length > length) continue;
    smallest = i;
    length = section.length;
  }
  return smallest;
}

// Returns the section of the candidate nearest to `self->offset` in the root (step 2 of
// sonde_nearest). A position inside a candidate's operands resolves to that candidate, not to a
// nested candidate that follows the position.
static sonde_section search_root(const nearest_search *self) {
  const sonde_root *root = self->root_state->root;
  const sonde__language_tag_map *tag_map = self->root_state->tag_map;
  if (tag_map->language->find_nearest) {
    sonde_tags tags = sonde__tags_import(tag_map, self->nearest.tags);
    const sonde_node *node = tag_map->language->find_nearest(root, self->offset, tags);
    if (node) return sonde_node_section(root, node);
  }

  const sonde__site_entry *entries = self->root_state->sites.items;
  uint32_t smallest = find_smallest_enclosing_site(self);
  for (uint32_t index = smallest; index != SONDE__NO_SITE; index = entries[index].parent) {
    sonde_site site = sonde__get_site(self->root_state, index);
    bool is_acceptable = is_candidate(self, &site, &entries[index]);
    if (is_acceptable && index != smallest) return site.section;
    sonde_section descendant = search_descendants(self, index);
    if (descendant.source) return descendant;
    if (is_acceptable) return site.section;
  }
  return search_descendants(self, SONDE__NO_SITE);
}

static sonde__resolution resolve_position(nearest_search *self) {
  sonde__resolution candidate = search_line(self);
  sonde_section root_section = sonde_root_section(self->root_state->root);
  sonde_position position = {self->nearest.line, self->nearest.column};
  if (candidate.rank != EXACT && sonde__source_find_offset(self->source, position, &self->offset) &&
      contains_position(root_section, self)) {
    candidate = (sonde__resolution){
        .section = search_root(self), .rank = IN_ROOT, .distance = root_section.length};
    if (candidate.section.source != self->source) candidate.section.length = 0;
  }
  candidate.section.source = self->source;
  return candidate;
}

static sonde__resolution *find_resolution(const sonde__filter *filter, const sonde_source *source) {
  sonde__resolution *resolution;
  LL_SEARCH_SCALAR(filter->resolutions, resolution, section.source, source);
  return resolution;
}

static void delete_resolution(sonde__resolution *self) {
  sonde__source_release_weak(self->section.source);
  free(self);
}

static bool add_resolution(sonde__filter *filter, sonde__resolution candidate) {
  for (sonde__resolution **link = &filter->resolutions; *link;) {
    sonde__resolution *old = *link;
    if (sonde__source_is_expired(old->section.source)) {
      *link = old->next;
      delete_resolution(old);
    } else {
      link = &old->next;
    }
  }
  sonde__resolution *copy = malloc(sizeof *copy);
  if (!copy) return false;
  *copy = candidate;
  sonde__source_retain_weak(candidate.section.source);
  LL_PREPEND(filter->resolutions, copy);
  return true;
}

bool sonde__nearest_update(sonde__filter *filter, sonde__root_instrumentation *root_state,
                           void (*on_section_change)(void *data), void *data) {
  if (!sonde__filter_matches_root(filter, root_state->root)) return true;
  sonde_filter criteria = *filter->criteria;
  criteria.nearest = (sonde_nearest){};
  sonde__filter base = {.criteria = &criteria, .has_ranges = filter->has_ranges};
  nearest_search self = {root_state, .base = base, .nearest = filter->criteria->nearest};

  uint32_t count;
  sonde_source *const *sources = sonde__get_root_sources(root_state->root, &count);
  for (uint32_t i = 0; i < count; i++) {
    self.source = sources[i];
    if (!self.source || !sonde__filter_matches_source(filter, self.source)) continue;
    if (!sonde__ensure_site_index(root_state)) return false;
    sonde__resolution candidate = resolve_position(&self),
                      *current = find_resolution(filter, self.source);
    if (candidate.rank == NO_MATCH) continue;
    if (!current) {
      if (!add_resolution(filter, candidate)) return false;
      continue;
    }
    // After a tree rewrite, search_root may select a different section at the same `distance`.
    bool is_revised = candidate.rank == IN_ROOT && current->rank == IN_ROOT &&
                      candidate.distance == current->distance && candidate.section.length > 0;
    if (!is_revised && !is_nearer_candidate(&candidate, current)) continue;
    if (on_section_change && !sonde__is_same_section(candidate.section, current->section))
      on_section_change(data);
    candidate.next = current->next;
    *current = candidate;
  }
  return true;
}

bool sonde__nearest_resolve(sonde__handler *handler, sonde__filter *filter) {
  if (!sonde__has_nearest_criterion(filter)) return true;
  SONDE__FOR_EACH_ROOT(root_state, handler) {
    if (!sonde__nearest_update(filter, root_state, nullptr, nullptr)) return false;
  }
  return true;
}

bool sonde__nearest_matches(const sonde__filter *filter, const sonde_site *site) {
  const sonde__resolution *current = find_resolution(filter, site->section.source);
  return current && sonde__is_same_section(current->section, site->section) &&
         has_tags(filter->criteria->nearest, site);
}

void sonde__nearest_clear(sonde__filter *filter) {
  sonde__resolution *resolution, *next;
  LL_FOREACH_SAFE(filter->resolutions, resolution, next) {
    delete_resolution(resolution);
  }
}
