// Filters select the code to which a binding applies.
//
//   sonde_filter filter = {.tags = SONDE_TAG_STATEMENT, .exclude = SONDE_STRINGS("*/vendor/*")};
//
// A filter is plain data, and every function that accepts one makes a deep copy. Each field is a
// criterion. A zero field is ignored, so {} and nullptr match everything. Code must satisfy every
// criterion, and satisfies a criterion by matching any of its values. An empty list differs from a
// zero field: it matches nothing or, for `exclude` and the `without_` criteria, excludes nothing.
#ifndef SONDE_FILTER_H
#define SONDE_FILTER_H

#include <sonde/source.h>
#include <stdio.h>

SONDE_BEGIN_C

// The half-open range [first, end). Offsets are 0-based; lines and columns are 1-based.
typedef struct sonde_range {
  int32_t first, end;
} sonde_range;

typedef struct sonde_ranges {
  const sonde_range *items;
  size_t count;
} sonde_ranges;

// A source position, such as a breakpoint location, that selects the nearest site:
//
//   1. If `column` is 0, the first tagged site that starts on the line; otherwise a tagged site
//      that starts exactly at the position. The longer site is chosen in a tie.
//   2. Otherwise, a site in the innermost function that encloses the position. The search starts at
//      the smallest enclosing site and moves outward, preferring a following site to a preceding
//      site.
//   3. Outside every function, the first later site on the same line, if any.
//
// The position is resolved separately in each matching source. If code that is loaded later
// contains a nearer site, the binding moves to that site.
typedef struct sonde_nearest {
  uint32_t line, column; // `column` may be 0
  bool by_end;           // use each site's last byte, and select the last site on a line
  sonde_tags tags;       // the site must have one of these tags; 0 matches any
} sonde_nearest;

// Predicates must be deterministic. They run on any thread with the engine's tree lock held, so the
// only Sonde functions that they may call are those in source.h. A predicate that cannot compute
// its result returns false.
typedef struct sonde_filter {
  // Node criteria. Column criteria ignore line numbers. A section that lies outside its source
  // fails every range criterion except the `without_` criteria.
  sonde_tags tags;         // the node has at least one of these tags
  sonde_tags without_tags; // the node has none of these tags
  const sonde_section *sections;
  sonde_ranges offsets, lines, columns;                         // the section overlaps a range
  sonde_ranges without_offsets, without_lines, without_columns; // the section overlaps no range
  sonde_ranges first_lines, first_columns;                      // the first byte is in a range
  sonde_ranges last_lines, last_columns;                        // the last byte is in a range
  sonde_nearest nearest; // applied to the sites that match all other criteria; invalid in `also`

  // Criteria for the node's own root, not for lexically enclosing functions. `name` may be nullptr.
  const sonde_section *root_sections;
  bool (*root_name)(void *data, const char *name);

  // Source criteria. `include` and `exclude` are fnmatch patterns in which `*` also matches
  // slashes. They are matched against both the path and the name of the source.
  sonde_source *const *sources;
  const char *const *include;
  const char *const *exclude;
  bool skip_internal; // neither the source nor the root is internal
  bool (*predicate)(void *data, const sonde_source *source);

  // Language criteria.
  const char *const *languages; // language ids
  const char *const *mime_types;

  void *predicate_data;            // passed to both predicates; borrowed until `on_release`
  const struct sonde_filter *also; // an additional filter that must also match
} sonde_filter;

// List literals for filter fields, valid until the end of the enclosing block. Each macro except
// SONDE_RANGES appends the terminator.
#define SONDE_STRINGS(...) ((const char *const[]){__VA_ARGS__, nullptr})
#define SONDE_SOURCES(...) ((sonde_source *const[]){__VA_ARGS__, nullptr})
#define SONDE_SECTIONS(...) ((const sonde_section[]){__VA_ARGS__, {0}})
#define SONDE_RANGES(...)                             \
  ((sonde_ranges){(const sonde_range[]){__VA_ARGS__}, \
                  sizeof((const sonde_range[]){__VA_ARGS__}) / sizeof(sonde_range)})

// Writes the filter as one human-readable line, such as `tags statement|call, lines 3..5`.
//
// Ownership: borrows `self` and `out`.
// Threads:   any.
// Errors:    a failed write sets the error indicator of `out`.
void sonde_filter_print(const sonde_filter *self, FILE *out);

SONDE_END_C

#endif
