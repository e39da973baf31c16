#include "source_filter.h"
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

void sonde__source_filter_init(sonde__source_filter *self) {
  self->directory = realpath(".", nullptr);
}

void sonde__source_filter_destroy(sonde__source_filter *self) {
  free(self->directory);
}

void sonde__source_filter_set_directory(sonde__source_filter *self, const char *directory) {
  self->has_foreign_directory = !self->directory || strcmp(self->directory, directory) != 0;
  free(self->directory);
  self->directory = strdup(directory);
}

const char *sonde__get_relative_path(const sonde__source_filter *self, const char *path) {
  if (!self->directory) return path;
  size_t length = strcmp(self->directory, "/") == 0 ? 0 : strlen(self->directory);
  bool is_in_directory = strncmp(path, self->directory, length) == 0 && path[length] == '/';
  return is_in_directory ? path + length + 1 : path;
}

// Returns whether the glob `pattern` matches `path` or one of its ancestor directories.
static bool matches_pattern(const char *pattern, const char *path) {
  char trimmed_pattern[PATH_MAX];
  size_t length = strlen(pattern);
  if (length > 1 && length < sizeof trimmed_pattern && pattern[length - 1] == '/') {
    *(char *)mempcpy(trimmed_pattern, pattern, length - 1) = '\0';
    pattern = trimmed_pattern;
  }
  return fnmatch(pattern, path, FNM_LEADING_DIR) == 0;
}

// Unlike the patterns of a sonde_filter, `patterns` are also matched against the path relative to
// the working directory, so that `src/*` matches regardless of the name the file was loaded by.
static bool matches_any_pattern(const sonde__source_filter *self, sonde_texts patterns,
                                const sonde_source_info *source) {
  const char *path = source->path ? source->path : source->name;
  const char *relative = sonde__get_relative_path(self, path);
  // A relative source name is relative to the working directory.
  const char *name = self->has_foreign_directory ? path : source->name;
  for (size_t i = 0; i < patterns.count; i++) {
    const char *pattern = patterns.items[i];
    if (matches_pattern(pattern, path) || matches_pattern(pattern, name)) return true;
    if (strncmp(pattern, "./", 2) == 0) pattern += 2;
    if (matches_pattern(pattern, relative)) return true;
  }
  return false;
}

bool sonde__source_filter_matches(const sonde__source_filter *self,
                                  const sonde_source_info *source) {
  if (source->internal || matches_any_pattern(self, self->exclude, source)) return false;
  return self->include.count == 0 || matches_any_pattern(self, self->include, source);
}

static bool is_selected_source(void *data, const sonde_source *source) {
  const sonde_source_info *info = sonde_source_describe(source);
  return info->path && sonde__source_filter_matches(data, info);
}

sonde_filter sonde__source_filter_to_filter(sonde__source_filter *self) {
  return (sonde_filter){
      .skip_internal = true, .predicate = is_selected_source, .predicate_data = self};
}

const sonde_language *sonde__find_language_for_file(const sonde_language *const *languages,
                                                    const char *file) {
  const char *extension = strrchr(file, '.');
  for (; extension && *languages; languages++) {
    const char *language_extension = (*languages)->extension;
    if (language_extension && strcasecmp(language_extension, extension) == 0) return *languages;
  }
  return nullptr;
}
