// Coverage counts. They are keyed by path and source section and hold no AST pointers, so they
// outlive their roots, and a file that is reloaded with the same text accumulates into its earlier
// counts.
#ifndef SONDE_COVERAGE_RESULTS_H
#define SONDE_COVERAGE_RESULTS_H

#include "recording.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef enum sonde__item_kind {
  SONDE__STATEMENTS,
  SONDE__BRANCHES,
  SONDE__FUNCTIONS,
  SONDE__ITEM_KIND_COUNT,
} sonde__item_kind;

extern const char *const sonde__item_kind_names[SONDE__ITEM_KIND_COUNT]; // the JSON keys

typedef struct sonde__covered_location {
  uint32_t line, start, length;
} sonde__covered_location;

// The counts of one statement, branch or function.
typedef struct sonde__covered_item {
  // `location` and `name_digest` form the hash key. The name distinguishes a file's top level from
  // a function that spans the entire file.
  sonde__covered_location location;
  uint32_t name_digest;
  // The line on which the item is reported. It is `location.line`, except for a function with no
  // statement on that line: sonde__coverage_prepare_report sets it to the line of the function's
  // first statement, if any.
  uint32_t report_line;
  uint64_t counts[2]; // a branch has {true, false} counts; other kinds use only counts[0]
  UT_hash_handle hh;
  char name[]; // the name of a named function; otherwise empty
} sonde__covered_item;

typedef struct sonde__covered_file {
  sonde__covered_item *items[SONDE__ITEM_KIND_COUNT]; // hash tables keyed by location and name
  sonde_source *source;                               // retained
  uint64_t digest;                // hash of the original text, before invalid UTF-8 is replaced
  const sonde_language *language; // nullptr if the counts were read from a report
  // The entries of the other texts that were loaded from `path`, which reports omit.
  // sonde__coverage_select_version swaps the members that precede this field between two entries.
  struct sonde__covered_file *next_version;
  UT_hash_handle hh;
  char path[];
} sonde__covered_file;

// The coverage counts of all files. Initialize with {}.
typedef struct sonde__coverage_results {
  sonde__covered_file *files; // a hash table keyed by path
  bool is_boolean;            // counts saturate at 1
  bool is_merged;             // set by `sonde merge`: the files may be on another machine
} sonde__coverage_results;

// Returns nullptr if there is no entry for `path`.
sonde__covered_file *sonde__coverage_find_file(const sonde__coverage_results *self,
                                               const char *path);

// sonde__coverage_intern_file and sonde__coverage_intern_item return the existing entry or insert a
// new one, and return nullptr on allocation failure. A file entry retains `source`, which must have
// a path. Each distinct text loaded from a path has a separate entry.
sonde__covered_file *sonde__coverage_intern_file(sonde__coverage_results *self,
                                                 sonde_source *source);
sonde__covered_item *sonde__coverage_intern_item(sonde__covered_file *file, sonde__item_kind kind,
                                                 sonde__covered_location location,
                                                 const char *name);

void sonde__coverage_add_count(const sonde__coverage_results *self, sonde__covered_item *item,
                               int direction, uint64_t count);

// Prepares the results for a report: selects one version of each file, removes excluded items,
// sorts files by path, and sorts items in source order. Of two items with the same start offset,
// the enclosing item comes first. Returns false on allocation failure.
[[nodiscard]] bool sonde__coverage_prepare_report(sonde__coverage_results *self,
                                                  const sonde__report_context *report);

// If several texts were loaded from the path of `file`, moves one of them into `file` and prints a
// warning. It selects the text that is on disk, or else the text with the most executed statements.
void sonde__coverage_select_version(sonde__covered_file *file, const sonde__report_context *report);

// Returns the current contents of the path of `file`, which the caller releases, or nullptr if the
// path is not a readable regular file.
sonde_source *sonde__coverage_read_file(const sonde__covered_file *file);

void sonde__coverage_clear(sonde__coverage_results *self);

// The number of executed items and of all items. Each branch direction counts as one item.
typedef struct sonde__ratio {
  uint64_t hit, total;
} sonde__ratio;

// Returns the ratio for `file`, or for all files if `file` is nullptr.
sonde__ratio sonde__coverage_get_ratio(const sonde__coverage_results *self,
                                       const sonde__covered_file *file, sonde__item_kind kind);

// An iterator over the lines that are the `report_line` of an item. `count` is the first nonzero
// count among the line's statements and then its branches. On a line with no statement or branch,
// `count` is the first nonzero function count.
typedef struct sonde__covered_line {
  uint32_t number;
  uint64_t count;
  sonde__ratio directions;
  const sonde__covered_item *first_branch;
  const sonde__covered_item *next[SONDE__ITEM_KIND_COUNT]; // the first items of later lines
  bool is_boolean;
} sonde__covered_line;

// The functions that iterate over the reported lines of `file`. Call sonde__coverage_prepare_report
// first.
sonde__covered_line sonde__coverage_iterate_lines(const sonde__coverage_results *self,
                                                  const sonde__covered_file *file);
bool sonde__coverage_advance_line(sonde__covered_line *line);
sonde__ratio sonde__coverage_get_line_ratio(const sonde__coverage_results *self,
                                            const sonde__covered_file *file);

// Removes the items on lines that exclusion markers cover. Returns false on allocation failure.
[[nodiscard]] bool sonde__coverage_apply_exclusions(sonde__covered_file *file);

extern const sonde__report_format sonde__coverage_formats[];

// The format writers. Call sonde__coverage_prepare_report first.
void sonde__coverage_write_lcov(const sonde__coverage_results *self,
                                const sonde__report_context *report);
void sonde__coverage_write_cobertura(const sonde__coverage_results *self,
                                     const sonde__report_context *report);
void sonde__coverage_write_json(const sonde__coverage_results *self,
                                const sonde__report_context *report);
[[nodiscard]] bool sonde__coverage_write_html(const sonde__coverage_results *self,
                                              const sonde__report_context *report);
void sonde__coverage_write_summary(const sonde__coverage_results *self,
                                   const sonde__report_context *report);

static constexpr int SONDE__COVERAGE_VERSION = 1; // the JSON format version

#endif
