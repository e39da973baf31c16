// Per-root instrumentation state, and the search for sites that match a filter.
//
// The tree is walked only when a filter accepts the root and one of its sources. The walk builds an
// index of the sites, and a summary of their tags and extent that lets most filters skip the root.
// The index is append-only, so a site's index never changes.
//
// The tree lock guards all this state. Once `header.is_live` is false, the root has been unloaded.
#ifndef SONDE_INSTRUMENT_SITE_INDEX_H
#define SONDE_INSTRUMENT_SITE_INDEX_H

#include "ast/root.h"
#include "instrument/filter.h"
#include "instrument/handler_internal.h"
#include <sonde/array.h>

static constexpr uint32_t SONDE__NO_SITE = UINT32_MAX;

// One site in a root's index.
typedef struct sonde__site_entry {
  sonde_node *node;
  sonde_child *slot;          // the child slot of `node`, or nullptr once another node occupies it
  struct sonde__probe *probe; // created when a binding first matches; not always in `slot`
  uint64_t creation_serial;   // the handler's `serial` when a rewrite added the site, or 0
  uint32_t parent, previous;  // indexes of the nearest ancestor site and the previous sibling site
  uint32_t last_child;        // temporary: used only while building or merging the index
  bool is_replaced;           // removed from the tree; only older activations can reach it
  bool is_duplicate;          // an older site has the same section and tags
} sonde__site_entry;

// The sites of a root, initially in preorder.
typedef SONDE_ARRAY(sonde__site_entry) sonde__site_index;

typedef struct sonde__root_instrumentation {
  sonde__refcounted_header header;
  sonde_root *root;
  const sonde__language_tag_map *tag_map;
  bool has_run;
  sonde_tags prepared_tags; // tags already passed to the language's `prepare_tags`
  bool is_replacing;        // a replacement is in progress, so `prepare_tags` must not be called

  bool is_indexed;
  sonde__site_index sites;
  uint32_t reported_count; // the index of the first site not yet reported to section listeners
  sonde_tags tags;         // the union of the tags of all sites
  sonde_section span;      // encloses all sites; has no source in a multi-source root

  struct sonde__counter_baseline *baselines; // one per matching counter binding
  struct sonde__node_checksums *checksums;   // see verify.h
} sonde__root_instrumentation;

static inline sonde__root_instrumentation *sonde__get_root_instrumentation(const sonde_root *root) {
  return sonde__as_root(root)->probes;
}

// Returns the sources of `root`, and stores their number in `*count`. The first element may be
// nullptr.
sonde_source *const *sonde__get_root_sources(const sonde_root *root, uint32_t *count);

// Stores in `*out` the sites that the tree would have if `staged` replaced `slot`. If `slot` and
// `staged` are nullptr, indexes the current tree. Returns false on allocation failure. The caller
// frees `*out`, even after a failure.
[[nodiscard]] bool sonde__index_tree(const sonde__root_instrumentation *root_state,
                                     const sonde_child *slot, sonde_child *staged,
                                     sonde__site_index *out);

// sonde__ensure_site_index builds the index if there is none, and returns false on allocation
// failure. sonde__update_site_summary recomputes `tags` and `span`.
[[nodiscard]] bool sonde__ensure_site_index(sonde__root_instrumentation *self);
void sonde__update_site_summary(sonde__root_instrumentation *self);

sonde_site sonde__get_site(const sonde__root_instrumentation *self, uint32_t index);

// Returns whether `filter` matches the root and at least one of its sources.
bool sonde__is_root_accepted(sonde__root_instrumentation *self, const sonde__filter *filter);

// An iterator over the sites of one root that match a filter.
typedef struct sonde__site_scan {
  sonde__root_instrumentation *root_state;
  const sonde__filter *filter;
  sonde_site site;         // the current site
  sonde__site_entry entry; // a copy of the current site's entry
  uint32_t index;

  uint32_t next, end;
  const sonde_source *cached_source; // the last source tested against the filter
  bool is_source_accepted;           // whether the filter matches `cached_source`
} sonde__site_scan;

// sonde__scan_start returns false on allocation failure, which is possible only if the root is not
// yet indexed. sonde__scan_next returns the next matching entry, or nullptr at the end. The tree
// lock may be released between calls.
[[nodiscard]] bool sonde__scan_start(sonde__site_scan *self,
                                     sonde__root_instrumentation *root_state,
                                     const sonde__filter *filter);
sonde__site_entry *sonde__scan_next(sonde__site_scan *self);

// Calls `visit` for each matching site until it returns false. The caller holds no lock, and none
// is held during `visit`. If the root is unloaded meanwhile, the current site stays valid and the
// iteration ends after it. Returns false on allocation failure.
[[nodiscard]] bool sonde__visit_sites(const sonde__handler *handler,
                                      sonde__root_instrumentation *self,
                                      const sonde__filter *filter,
                                      bool (*visit)(void *data, const sonde__site_scan *scan),
                                      void *data);

#endif
