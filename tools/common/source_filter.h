// File selection for a tool: the options --TOOL.include and --TOOL.exclude.
#ifndef SONDE_TOOLS_SOURCE_FILTER_H
#define SONDE_TOOLS_SOURCE_FILTER_H

#include <sonde/tool.h>

typedef struct sonde__source_filter {
  sonde_texts include, exclude; // set by the tool's options
  char *directory;              // the base of relative paths and patterns, or nullptr
  bool has_foreign_directory;   // true if `directory` differs from the initial working directory
} sonde__source_filter;

// Saves the working directory, which the guest may change. Call before the other functions.
void sonde__source_filter_init(sonde__source_filter *self);
void sonde__source_filter_destroy(sonde__source_filter *self);

// Replaces the base directory with the canonical path `directory`.
void sonde__source_filter_set_directory(sonde__source_filter *self, const char *directory);

// Returns whether the patterns select `source`, which need not have a path.
bool sonde__source_filter_matches(const sonde__source_filter *self,
                                  const sonde_source_info *source);

// Returns a filter that matches non-internal code in the selected files. It excludes sources that
// have no path.
sonde_filter sonde__source_filter_to_filter(sonde__source_filter *self);

// Returns the absolute `path` relative to the base directory, or unchanged if it is
// outside that directory.
const char *sonde__get_relative_path(const sonde__source_filter *self, const char *path);

// Returns the entry of the null-terminated `languages` whose extension matches `file`, or nullptr.
const sonde_language *sonde__find_language_for_file(const sonde_language *const *languages,
                                                    const char *file);

#endif
