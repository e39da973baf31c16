#include "instrument/tree_rewrite.h"
#include "instrument/execution_binding.h"
#include "instrument/probe.h"
#include "instrument/sections.h"
#include "instrument/trace.h"
#include "instrument/verify.h"
#include <sonde/language.h>
#include <stdlib.h>

// Maps nodes to site indexes by binary search. `indexes` is sorted by section and tags.
typedef struct site_lookup_table {
  const sonde__root_instrumentation *root_state;
  uint32_t *indexes;
  uint32_t count;
} site_lookup_table;

static int compare_nodes(const sonde_node *a, const sonde_node *b) {
  const uint32_t left[] = {a->source, a->start, a->length, a->tags};
  const uint32_t right[] = {b->source, b->start, b->length, b->tags};
  for (size_t i = 0; i < sizeof left / sizeof left[0]; i++) {
    if (left[i] != right[i]) return left[i] < right[i] ? -1 : 1;
  }
  return 0;
}

static int compare_indexes(const void *a, const void *b, void *data) {
  const sonde__site_entry *entries = data;
  return compare_nodes(entries[*(const uint32_t *)a].node, entries[*(const uint32_t *)b].node);
}

// Builds the lookup table for the sites of `root_state`. Returns false on allocation failure. The
// caller frees `self->indexes`.
static bool lookup_table_init(site_lookup_table *self,
                              const sonde__root_instrumentation *root_state) {
  uint32_t count = (uint32_t)root_state->sites.count;
  *self = (site_lookup_table){root_state, calloc(count + 1, sizeof(uint32_t)), count};
  if (!self->indexes) return false;
  for (uint32_t i = 0; i < self->count; i++) self->indexes[i] = i;
  qsort_r(self->indexes, self->count, sizeof(uint32_t), compare_indexes, root_state->sites.items);
  return true;
}

// Returns the site index of `node`, or SONDE__NO_SITE. Sets `*has_duplicate` to whether any site
// has the same section and tags.
static uint32_t find_site_index(const site_lookup_table *self, const sonde_node *node,
                                bool *has_duplicate) {
  const sonde__site_entry *entries = self->root_state->sites.items;
  uint32_t low = 0, high = self->count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (compare_nodes(entries[self->indexes[middle]].node, node) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  *has_duplicate = false;
  for (; low < self->count && compare_nodes(entries[self->indexes[low]].node, node) == 0; low++) {
    *has_duplicate = true;
    if (entries[self->indexes[low]].node == node) return self->indexes[low];
  }
  return SONDE__NO_SITE;
}

// Node replacement

// Returns the index in the root's `sites` of entry `index` of `new_index`. merge_site_index stores
// that index in the entry's `last_child`.
static uint32_t get_merged_index(const sonde__site_index *new_index, uint32_t index) {
  return index == SONDE__NO_SITE ? index : new_index->items[index].last_child;
}

// Merges `new_index` into `root_state->sites`, which must have capacity for `new_index->count` more
// entries.
static void merge_site_index(sonde__root_instrumentation *root_state,
                             const site_lookup_table *table, sonde__site_index *new_index,
                             const sonde_child *slot, uint64_t serial) {
  for (uint32_t i = 0; i < root_state->sites.count; i++) {
    root_state->sites.items[i].is_replaced = true;
    if (root_state->sites.items[i].slot == slot) root_state->sites.items[i].slot = nullptr;
  }
  for (uint32_t i = 0; i < new_index->count; i++) {
    sonde__site_entry *new_entry = &new_index->items[i];
    bool has_duplicate;
    uint32_t index = find_site_index(table, new_entry->node, &has_duplicate);
    if (index == SONDE__NO_SITE) {
      index = (uint32_t)root_state->sites.count++;
      root_state->sites.items[index] = (sonde__site_entry){
          .node = new_entry->node, .creation_serial = serial, .is_duplicate = has_duplicate};
    }
    new_entry->last_child = index;
    sonde__site_entry *entry = &root_state->sites.items[index];
    entry->slot = new_entry->slot;
    entry->parent = get_merged_index(new_index, new_entry->parent);
    entry->previous = get_merged_index(new_index, new_entry->previous);
    entry->is_replaced = false;
    if (entry->probe) sonde__probe_update_slot(entry->probe);
  }
  sonde__update_site_summary(root_state);
}

// Reindexes the tree as if `staged` replaced `slot`. Changes nothing on allocation failure.
static bool reindex_tree(sonde__handler *handler, sonde__root_instrumentation *root_state,
                         const sonde_child *slot, sonde_child *staged) {
  sonde__site_index new_index = {};
  site_lookup_table table = {};
  bool ok = sonde__ensure_site_index(root_state) &&
            sonde__index_tree(root_state, slot, staged, &new_index) &&
            sonde_array_reserve(&root_state->sites, new_index.count) &&
            lookup_table_init(&table, root_state) &&
            sonde__sources_queue_events(handler, root_state->root, SONDE_EVENT_SOURCE_LOAD);
  if (ok) merge_site_index(root_state, &table, &new_index, slot, ++handler->serial);
  free(table.indexes);
  sonde_array_free(&new_index);
  return ok;
}

// The new nodes are instrumented in a staging slot, before any other thread can reach them.
sonde_status sonde__rewrite_replace_child(void *data, sonde_root *root, sonde_child *slot,
                                          sonde_node *node) {
  sonde__handler *handler = data;
  sonde__root_instrumentation *root_state = sonde__get_root_instrumentation(root);
  sonde_child staged = {node};
  if (!reindex_tree(handler, root_state, slot, &staged)) return SONDE_NO_MEMORY;
  sonde__trace_root(handler, root, "changed");

  // On allocation failure, a `nearest` binding keeps its old section, or a source's run event is
  // not sent.
  (void)sonde__update_nearest_bindings(handler, root_state);
  if (root_state->has_run) (void)sonde__sources_queue_events(handler, root, SONDE_EVENT_SOURCE_RUN);
  bool was_replacing = root_state->is_replacing;
  root_state->is_replacing = true;
  sonde__instrument_root(handler, root_state);
  root_state->is_replacing = was_replacing;

  for (uint32_t i = 0; i < root_state->sites.count; i++) {
    if (root_state->sites.items[i].slot == &staged) root_state->sites.items[i].slot = slot;
  }
  __atomic_store_n(&slot->node, staged.node, __ATOMIC_RELEASE); // pairs with sonde_execute
  return SONDE_OK;
}

// Node fusion

typedef struct fusion_query {
  sonde__handler *handler;
  const site_lookup_table *table;
  sonde_tags hidden_tags;
  const sonde_node *fused_node;
  bool is_requested;
} fusion_query;

static bool check_fused_child(void *data, sonde_child *slot) {
  fusion_query *self = data;
  const sonde_node *node = sonde_child_node(slot);
  if (node != self->fused_node && (node->tags & self->hidden_tags) && !self->is_requested) {
    bool has_duplicate;
    uint32_t index = find_site_index(self->table, node, &has_duplicate);
    self->is_requested = index != SONDE__NO_SITE &&
                         sonde__is_probe_requested(self->handler, self->table->root_state, index);
  }
  return !self->is_requested;
}

// No binding matches a root without a site index, so all fusions of such a root are applied. If the
// lookup table cannot be allocated, all nodes are unfused.
void sonde__rewrite_update_fusions(sonde__handler *handler,
                                   sonde__root_instrumentation *root_state) {
  sonde__fusion *fusions = sonde__as_root(root_state->root)->fusions;
  if (!fusions) return;
  site_lookup_table table = {root_state, nullptr, 0};
  bool has_table = !root_state->is_indexed || root_state->sites.count == 0 ||
                   lookup_table_init(&table, root_state);
  for (sonde__fusion *fusion = fusions; fusion; fusion = fusion->next) {
    fusion_query query = {handler, &table, fusion->hidden_tags, fusion->node, false};
    bool may_fuse = has_table &&
                    sonde__walk_tree(&(sonde_child){fusion->node}, check_fused_child, &query) &&
                    !query.is_requested;
    if (!sonde__fusion_apply(fusion, may_fuse)) continue;
    sonde_site site = {root_state->root, fusion->node,
                       sonde_node_section(root_state->root, fusion->node), 0};
    sonde__trace_site(handler, &site, may_fuse ? "fused" : "un-fused");
    sonde__verify_update_checksum(root_state, fusion->node);
  }
  free(table.indexes);
}

// Rewrite hooks

void sonde__rewrite_begin(void *data, sonde_root *root) {
  sonde__verify_checksums(data, sonde__get_root_instrumentation(root));
}

static void finish_rewrite(sonde__handler *handler, sonde__root_instrumentation *root_state) {
  sonde__rewrite_update_fusions(handler, root_state);
  sonde__verify_tree(handler, root_state);
}

void sonde__rewrite_end(void *data, sonde_root *root) {
  finish_rewrite(data, sonde__get_root_instrumentation(root));
  sonde__unlock_handler_and_report_loads(data, sonde__get_root_instrumentation(root));
}

void sonde__rewrite_prepare_tags(const sonde_binding *binding,
                                 sonde__root_instrumentation *root_state) {
  const sonde__language_tag_map *tag_map = root_state->tag_map;
  if (!tag_map->language->prepare_tags || root_state->is_replacing) return;
  sonde_tags requested_tags = sonde__filter_get_tags(&binding->filter);
  if (binding->inputs.criteria) requested_tags |= sonde__filter_get_tags(&binding->inputs);
  sonde_tags new_tags = requested_tags & tag_map->declared & ~root_state->prepared_tags;
  if (!new_tags || !sonde__is_root_accepted(root_state, &binding->filter)) return;

  root_state->prepared_tags |= new_tags;
  sonde__rewrite_begin(binding->handler, root_state->root);
  tag_map->language->prepare_tags(root_state->root, sonde__tags_import(tag_map, new_tags));
  finish_rewrite(binding->handler, root_state);
  sonde__root_increment_version(root_state->root);
}

void sonde__unlock_handler_and_report_loads(sonde__handler *handler,
                                            sonde__root_instrumentation *root_state) {
  sonde__site_range added = {root_state->reported_count, (uint32_t)root_state->sites.count};
  root_state->reported_count = added.end;
  sonde__list_iterator listeners = {};
  bool has_added_sites = added.first < added.end; // an unloaded root has fewer sites, not more
  if (has_added_sites) {
    listeners = sonde__list_iterator_open(&handler->bindings[SONDE__SECTIONS]);
    sonde__refcounted_retain(&root_state->header); // a listener may unload the root
  }
  bool has_source_events = handler->sources.queue != nullptr;
  sonde__handler_unlock(handler);

  if (has_source_events) sonde__sources_dispatch_events(handler);
  if (!has_added_sites) return;
  sonde__sections_report_added_sites(listeners, root_state, added);
  sonde__refcounted_release(&root_state->header);
}
