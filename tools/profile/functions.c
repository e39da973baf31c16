#include "functions.h"
#include "report_format.h"
#include <inttypes.h>

// Root numbers are never reused, so a program that keeps loading code needs a bounded cache.
constexpr size_t ROOT_CACHE_CAPACITY = 16384;

static sonde__function *function_new(const char *name, const char *file, sonde_position position,
                                     size_t *key_size) {
  size_t name_size = strlen(name) + 1, file_size = strlen(file) + 1;
  *key_size = name_size + file_size + sizeof position;
  sonde__function *self = malloc(sizeof *self + *key_size);
  if (!self) return nullptr;
  *self = (sonde__function){.name = self->key,
                            .file = self->key + name_size,
                            .line = position.line,
                            .column = position.column};
  memcpy(mempcpy(mempcpy(self->key, name, name_size), file, file_size), &position, sizeof position);
  return self;
}

static sonde__function *find_label(const sonde__function_table *self, const char *label,
                                   size_t size) {
  sonde__function *found;
  HASH_FIND(by_label, self->labels, label, size, found);
  return found;
}

// Indexes `added` by label and detects duplicates. The label is the key without the column, or only
// the name if the function has no line.
[[nodiscard]] static bool add_label(sonde__function_table *self, sonde__function *added,
                                    size_t key_size) {
  size_t size = added->line ? key_size - sizeof added->column : strlen(added->name);
  sonde__function *duplicate = find_label(self, added->key, size);
  if (duplicate) {
    duplicate->shares_label = added->shares_label = true;
    return true;
  }
  HASH_ADD_KEYPTR(by_label, self->labels, added->key, size, added);
  return added->by_label.tbl != nullptr;
}

sonde__function *sonde__intern_function(sonde__function_table *self, const char *name,
                                        const char *file, sonde_position position) {
  size_t key_size;
  sonde__function *added = function_new(name, file, position, &key_size), *existing;
  if (!added) return nullptr;
  HASH_FIND(hh, self->by_key, added->key, key_size, existing);
  if (!existing) {
    added->index = HASH_COUNT(self->by_key);
    HASH_ADD_KEYPTR(hh, self->by_key, added->key, key_size, added);
  }
  if (existing || !added->hh.tbl) {
    free(added);
    return existing;
  }
  return add_label(self, added, key_size) ? added : nullptr;
}

const sonde__function *sonde__intern_named_function(sonde__function_table *self, const char *name) {
  const sonde__function *existing = find_label(self, name, strlen(name));
  return existing ? existing : sonde__intern_function(self, name, "", (sonde_position){});
}

const sonde__file *sonde__file_find(const sonde__function_table *self, const char *path) {
  sonde__file *found;
  HASH_FIND(hh, self->files, path, strlen(path), found);
  return found;
}

bool sonde__file_add(sonde__function_table *self, const char *path, uint64_t digest) {
  size_t length = strlen(path);
  sonde__file *added = malloc(sizeof *added + length + 1);
  if (!added) return false;
  added->digest = digest;
  memcpy(added->path, path, length + 1);
  HASH_ADD_KEYPTR(hh, self->files, added->path, length, added);
  if (added->hh.tbl) return true;
  free(added);
  return false;
}

static const sonde__function *add_root_function(sonde__function_table *self,
                                                const sonde__source_filter *source_filter,
                                                const sonde_root *root) {
  const char *name = sonde_root_name(root) ? sonde_root_name(root) : "(anonymous)";
  sonde_section section = sonde_root_section(root);
  if (!section.source) return sonde__intern_named_function(self, name);

  const sonde_source_info *source = sonde_source_describe(section.source);
  const char *file =
      source->path ? sonde__get_relative_path(source_filter, source->path) : source->name;
  if (source->path && !sonde__file_find(self, file) &&
      !sonde__file_add(self, file, sonde__compute_digest(source->text, source->length))) {
    return nullptr;
  }
  sonde__function *function =
      sonde__intern_function(self, name, file, sonde_section_first(section));
  if (!function) return nullptr;
  function->is_excluded =
      sonde_root_is_internal(root) || !sonde__source_filter_matches(source_filter, source);
  return function;
}

[[gnu::noinline]] static const sonde__function *
cache_root_function(sonde__function_table *self, const sonde__source_filter *source_filter,
                    const sonde_root *root) {
  uint64_t number = sonde_root_number(root);
  size_t index = number % ROOT_CACHE_CAPACITY;
  if (!sonde_array_extend_to(&self->by_root, index + 1)) return nullptr;
  const sonde__function *function = add_root_function(self, source_filter, root);
  self->by_root.items[index] = (sonde__cached_function){number, function};
  return function;
}

const sonde__function *sonde__intern_root_function(sonde__function_table *self,
                                                   const sonde__source_filter *source_filter,
                                                   const sonde_root *root) {
  uint64_t number = sonde_root_number(root);
  size_t index = number % ROOT_CACHE_CAPACITY;
  const sonde__cached_function *cached =
      index < self->by_root.count ? &self->by_root.items[index] : nullptr;
  if (cached && cached->root_number == number && cached->function) return cached->function;
  return cache_root_function(self, source_filter, root);
}

void sonde__function_table_clear(sonde__function_table *self) {
  HASH_CLEAR(by_label, self->labels);
  SONDE__CLEAR_TABLE(self->by_key);
  SONDE__CLEAR_TABLE(self->files);
  sonde_array_free(&self->by_root);
  *self = (sonde__function_table){};
}

void sonde__function_write_label(const sonde__function *self, const sonde__report_context *report,
                                 void (*write)(const char *text, FILE *out)) {
  write(self->name, report->out);
  if (!self->line) return;
  fputs(" (", report->out);
  write(self->file, report->out);
  fprintf(report->out, ":%" PRIu32, self->line);
  if (self->shares_label) fprintf(report->out, ":%" PRIu32, self->column);
  fputc(')', report->out);
}
