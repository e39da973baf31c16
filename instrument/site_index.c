#include "instrument/site_index.h"

sonde_source *const *sonde__get_root_sources(const sonde_root *root, uint32_t *count) {
  const sonde__root *self = sonde__as_root(root);
  *count = self->source_count;
  return atomic_load_explicit(&self->sources, memory_order_relaxed); // ordered by the tree lock
}

static sonde_site make_site(const sonde__root_instrumentation *self, const sonde_node *node) {
  return (sonde_site){self->root, node, sonde_node_section(self->root, node),
                      sonde__tags_export(self->tag_map, node->tags)};
}

sonde_site sonde__get_site(const sonde__root_instrumentation *self, uint32_t index) {
  return make_site(self, self->sites.items[index].node);
}

typedef struct indexer {
  const sonde__root_instrumentation *root_state;
  const sonde_child *slot;
  sonde_child *staged;
  sonde__site_index *output;
  bool has_failed;
} indexer;

static const sonde_node *index_child(void *data, sonde_child *slot, uintptr_t *parent) {
  indexer *self = data;
  if (slot == self->slot) slot = self->staged;
  sonde_node *node = sonde_child_node(slot);
  if (!node) return nullptr;
  sonde_site site = make_site(self->root_state, node);
  if (!site.section.source || !site.tags) return node;
  if (!sonde_array_reserve(self->output, 1)) {
    self->has_failed = true;
    return nullptr;
  }

  sonde__site_entry *entries = self->output->items;
  uint32_t index = (uint32_t)self->output->count++;
  entries[index] = (sonde__site_entry){.node = node,
                                       .slot = slot,
                                       .parent = (uint32_t)*parent,
                                       .previous = SONDE__NO_SITE,
                                       .last_child = SONDE__NO_SITE};
  if (*parent != SONDE__NO_SITE) {
    entries[index].previous = entries[*parent].last_child;
    entries[*parent].last_child = index;
  }
  *parent = index;
  return node;
}

bool sonde__index_tree(const sonde__root_instrumentation *root_state, const sonde_child *slot,
                       sonde_child *staged, sonde__site_index *out) {
  *out = (sonde__site_index){};
  indexer self = {root_state, slot, staged, out, false};
  return sonde__walk_tree_with_state(&root_state->root->body, SONDE__NO_SITE, index_child, &self) &&
         !self.has_failed;
}

// Computes `span` from the sites' sections, because a site may lie outside the root's section.
void sonde__update_site_summary(sonde__root_instrumentation *self) {
  uint32_t start = UINT32_MAX, end = 0;
  for (uint32_t i = 0; i < self->sites.count; i++) {
    const sonde_node *node = self->sites.items[i].node;
    self->tags |= sonde__tags_export(self->tag_map, node->tags);
    if (node->start < start) start = node->start;
    if (node->start + node->length > end) end = node->start + node->length;
  }
  uint32_t source_count;
  sonde_source *const *sources = sonde__get_root_sources(self->root, &source_count);
  bool has_span = source_count == 1 && self->sites.count > 0;
  self->span = has_span ? (sonde_section){sources[0], start, end - start} : (sonde_section){};
}

bool sonde__ensure_site_index(sonde__root_instrumentation *self) {
  if (self->is_indexed) return true;
  sonde__site_index site_index;
  if (!sonde__index_tree(self, nullptr, nullptr, &site_index)) {
    sonde_array_free(&site_index);
    return false;
  }
  self->is_indexed = true;
  self->sites = site_index;
  self->reported_count = (uint32_t)site_index.count;
  sonde__update_site_summary(self);
  return true;
}

static bool matches_source(sonde__site_scan *self, const sonde_source *source) {
  if (source != self->cached_source) {
    self->cached_source = source;
    self->is_source_accepted = sonde__filter_matches_source(self->filter, source);
  }
  return self->is_source_accepted;
}

static bool matches_root(sonde__site_scan *self) {
  if (!sonde__filter_matches_root(self->filter, self->root_state->root)) return false;
  uint32_t count;
  sonde_source *const *sources = sonde__get_root_sources(self->root_state->root, &count);
  for (uint32_t i = 0; i < count; i++) {
    if (sources[i] && matches_source(self, sources[i])) return true;
  }
  return false;
}

bool sonde__is_root_accepted(sonde__root_instrumentation *self, const sonde__filter *filter) {
  return matches_root(&(sonde__site_scan){.root_state = self, .filter = filter});
}

bool sonde__scan_start(sonde__site_scan *self, sonde__root_instrumentation *root_state,
                       const sonde__filter *filter) {
  *self = (sonde__site_scan){.root_state = root_state, .filter = filter};
  if (!matches_root(self)) return true;
  if (!sonde__ensure_site_index(root_state)) return false;
  if (sonde__filter_may_match(filter, root_state->tags, root_state->span))
    self->end = (uint32_t)root_state->sites.count;
  return true;
}

sonde__site_entry *sonde__scan_next(sonde__site_scan *self) {
  while (self->next < self->end) {
    self->index = self->next++;
    self->site = sonde__get_site(self->root_state, self->index);
    if (sonde__filter_matches_node(self->filter, &self->site) &&
        matches_source(self, self->site.section.source)) {
      self->entry = self->root_state->sites.items[self->index];
      return &self->root_state->sites.items[self->index];
    }
  }
  return nullptr;
}

bool sonde__visit_sites(const sonde__handler *handler, sonde__root_instrumentation *self,
                        const sonde__filter *filter,
                        bool (*visit)(void *data, const sonde__site_scan *at), void *data) {
  sonde__site_scan scan = {};
  sonde__handler_lock(handler);
  bool ok = !sonde__refcounted_is_live(&self->header) || sonde__scan_start(&scan, self, filter);
  bool has_site = sonde__scan_next(&scan);
  if (has_site) sonde__root_pin(self->root);
  sonde__handler_unlock(handler);
  if (!has_site) return ok;

  while (has_site && visit(data, &scan)) {
    sonde__handler_lock(handler);
    has_site = sonde__refcounted_is_live(&self->header) && sonde__scan_next(&scan);
    sonde__handler_unlock(handler);
  }
  sonde__root_unpin(self->root);
  return true;
}
