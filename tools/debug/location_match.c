// Matches user-supplied paths and function names against sources and roots.
#include "breakpoint.h"
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static void decode_file_uri(char *text) {
  const char *cursor = text + strlen("file://");
  cursor += strcspn(cursor, "/"); // skip the host component
  while (*cursor) {
    if (*cursor == '%' && isxdigit((unsigned char)cursor[1]) &&
        isxdigit((unsigned char)cursor[2])) {
      *text++ = (char)strtoul((char[]){cursor[1], cursor[2], '\0'}, nullptr, 16);
      cursor += 3;
    } else {
      *text++ = *cursor++;
    }
  }
  *text = '\0';
}

// Source paths are canonical, so `path` is canonicalized with realpath. If realpath fails, for
// example because the file does not exist yet, the path is returned without canonicalization.
char *sonde__path_normalize(const char *path) {
  while (strncmp(path, "./", 2) == 0) path += 2;
  char *copy = strdup(path);
  if (!copy) return nullptr;
  if (strncmp(copy, "file://", strlen("file://")) == 0) decode_file_uri(copy);
  char *real_path = realpath(copy, nullptr);
  if (!real_path) return copy;
  free(copy);
  return real_path;
}

static bool ends_with_component(const char *string, const char *suffix, const char *separators) {
  size_t length = strlen(string), suffix_length = strlen(suffix);
  if (suffix_length > length || strcmp(string + length - suffix_length, suffix) != 0) return false;
  return suffix_length == length || strchr(separators, string[length - suffix_length - 1]);
}

bool sonde__path_matches(void *target, const sonde_source *source) {
  const sonde_source_info *info = sonde_source_describe(source);
  if (info->internal) return false;
  if (strcmp(info->name, target) == 0) return true;
  if (info->path) return ends_with_component(info->path, target, "/");
  // A loader that reads the file itself often uses the file's path as the source name.
  char real_path[PATH_MAX];
  return *(char *)target == '/' && realpath(info->name, real_path) &&
         strcmp(real_path, target) == 0;
}

bool sonde__function_matches(void *target, const char *name) {
  return name && ends_with_component(name, target, ".:");
}

sonde_status sonde_debugger_visit_sites(sonde_debugger *self, sonde_source *source,
                                        const char *path, sonde_tags tags,
                                        void (*visit)(void *data, const sonde_site *site),
                                        void *data, sonde_error *error) {
  sonde_source *const sources[] = {source, nullptr};
  sonde_filter filter = {
      .tags = tags, .sources = source ? sources : nullptr, .skip_internal = !source};
  if (path && !source) {
    filter.predicate = sonde__path_matches;
    filter.predicate_data = sonde__path_normalize(path);
    if (!filter.predicate_data) return sonde__set_out_of_memory_error(error, "a normalized path");
  }
  sonde_status status = sonde_query_sites(self->instrumenter, &filter, visit, data, error);
  free(filter.predicate_data);
  return status;
}
