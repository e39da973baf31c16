#include "results.h"
#include "report_format.h"

const char *const sonde__item_kind_names[SONDE__ITEM_KIND_COUNT] = {"statements", "branches",
                                                                    "functions"};

sonde__covered_file *sonde__coverage_find_file(const sonde__coverage_results *self,
                                               const char *path) {
  sonde__covered_file *file;
  HASH_FIND(hh, self->files, path, strlen(path), file);
  return file;
}

// Adds an empty entry for `source`. If `first` is not nullptr, links the entry as another version
// of `first`; otherwise inserts it into `self->files`.
static sonde__covered_file *add_file(sonde__coverage_results *self, sonde__covered_file *first,
                                     sonde_source *source, uint64_t digest) {
  const char *path = sonde_source_describe(source)->path;
  size_t length = strlen(path);
  sonde__covered_file *file = calloc(1, sizeof *file + length + 1);
  if (!file) return nullptr;
  memcpy(file->path, path, length + 1);
  if (first) {
    file->next_version = first->next_version;
    first->next_version = file;
  } else {
    HASH_ADD_KEYPTR(hh, self->files, file->path, length, file);
    if (!file->hh.tbl) {
      free(file);
      return nullptr;
    }
  }
  file->source = sonde_source_retain(source);
  file->digest = digest;
  return file;
}

sonde__covered_file *sonde__coverage_intern_file(sonde__coverage_results *self,
                                                 sonde_source *source) {
  const sonde_source_info *info = sonde_source_describe(source);
  sonde__covered_file *first = sonde__coverage_find_file(self, info->path), *file = first;
  while (file && file->source != source) file = file->next_version;
  if (file) return file;

  uint64_t digest = sonde__compute_digest(info->text, info->length);
  for (file = first; file && file->digest != digest;) file = file->next_version;
  if (!file) return add_file(self, first, source, digest);
  // Keep the newer source, so that its other sites are found without computing the digest.
  sonde_source_release(file->source);
  file->source = sonde_source_retain(source);
  return file;
}

sonde__covered_item *sonde__coverage_intern_item(sonde__covered_file *file, sonde__item_kind kind,
                                                 sonde__covered_location location,
                                                 const char *name) {
  constexpr size_t KEY_SIZE = offsetof(sonde__covered_item, report_line);
  size_t name_length = strlen(name);
  sonde__covered_item *item,
      key = {.location = location,
             .name_digest = (uint32_t)sonde__compute_digest(name, name_length),
             .report_line = location.line};
  // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the key has no padding
  HASH_FIND(hh, file->items[kind], &key, KEY_SIZE, item);
  if (item) return item;

  item = malloc(sizeof *item + name_length + 1);
  if (!item) return nullptr;
  *item = key;
  memcpy(item->name, name, name_length + 1);
  HASH_ADD(hh, file->items[kind], location, KEY_SIZE, item);
  if (item->hh.tbl) return item;
  free(item);
  return nullptr;
}

void sonde__coverage_add_count(const sonde__coverage_results *self, sonde__covered_item *item,
                               int direction, uint64_t count) {
  item->counts[direction] += count;
  if (self->is_boolean && item->counts[direction] > 1) item->counts[direction] = 1;
}

static int compare_files(const sonde__covered_file *a, const sonde__covered_file *b) {
  return strcmp(a->path, b->path);
}

// Compares lines before offsets, because the two orders may differ in a report that was read from
// JSON.
static int compare_items(const sonde__covered_item *a, const sonde__covered_item *b) {
  if (a->location.line != b->location.line) return a->location.line < b->location.line ? -1 : 1;
  if (a->location.start != b->location.start) return a->location.start < b->location.start ? -1 : 1;
  if (a->location.length != b->location.length)
    return a->location.length > b->location.length ? -1 : 1;
  return strcmp(a->name, b->name);
}

static void sort_items(sonde__covered_item **items) {
  HASH_SORT(*items, compare_items);
}

static void set_function_lines(sonde__covered_file *file) {
  const sonde__covered_item *statement = file->items[SONDE__STATEMENTS];
  for (sonde__covered_item *function = file->items[SONDE__FUNCTIONS]; function;
       function = function->hh.next) {
    sonde__covered_location location = function->location;
    while (statement && statement->location.line < location.line) statement = statement->hh.next;
    bool has_statement = statement && statement->location.start < location.start + location.length;
    function->report_line = has_statement ? statement->location.line : location.line;
  }
}

bool sonde__coverage_prepare_report(sonde__coverage_results *self,
                                    const sonde__report_context *report) {
  HASH_SORT(self->files, compare_files);
  for (sonde__covered_file *file = self->files; file; file = file->hh.next) {
    sonde__coverage_select_version(file, report);
    for (int kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) sort_items(&file->items[kind]);
    if (!sonde__coverage_apply_exclusions(file)) return false;
    set_function_lines(file);
  }
  return true;
}

static void free_items(sonde__covered_item *items) {
  sonde__covered_item *item = items;
  HASH_CLEAR(hh, items);
  for (sonde__covered_item *next; item; item = next) {
    next = item->hh.next;
    free(item);
  }
}

static void free_versions(sonde__covered_file *file) {
  for (sonde__covered_file *next; file; file = next) {
    next = file->next_version;
    for (int kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) free_items(file->items[kind]);
    sonde_source_release(file->source);
    free(file);
  }
}

void sonde__coverage_clear(sonde__coverage_results *self) {
  sonde__covered_file *file = self->files;
  HASH_CLEAR(hh, self->files);
  for (sonde__covered_file *next; file; file = next) {
    next = file->hh.next;
    free_versions(file);
  }
}

static void add_item_to_ratio(sonde__ratio *ratio, const sonde__covered_item *item,
                              sonde__item_kind kind) {
  ratio->total += kind == SONDE__BRANCHES ? 2 : 1;
  ratio->hit += (uint64_t)(item->counts[0] > 0) + (item->counts[1] > 0);
}

sonde__ratio sonde__coverage_get_ratio(const sonde__coverage_results *self,
                                       const sonde__covered_file *file, sonde__item_kind kind) {
  sonde__ratio ratio = {};
  for (const sonde__covered_file *current = file ? file : self->files; current;
       current = current->hh.next) {
    for (const sonde__covered_item *item = current->items[kind]; item; item = item->hh.next) {
      add_item_to_ratio(&ratio, item, kind);
    }
    if (file) break;
  }
  return ratio;
}

sonde__covered_line sonde__coverage_iterate_lines(const sonde__coverage_results *self,
                                                  const sonde__covered_file *file) {
  sonde__covered_line line = {.is_boolean = self->is_boolean};
  for (int kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) line.next[kind] = file->items[kind];
  return line;
}

// Returns the number of the next line, or UINT32_MAX at the end. Skips the functions that are
// reported on the line of a later statement.
static uint32_t find_next_line(sonde__covered_line *line) {
  uint32_t number = UINT32_MAX;
  for (int kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) {
    const sonde__covered_item *item = line->next[kind];
    while (item && item->report_line != item->location.line) item = item->hh.next;
    line->next[kind] = item;
    if (item && item->report_line < number) number = item->report_line;
  }
  return number;
}

bool sonde__coverage_advance_line(sonde__covered_line *line) {
  line->number = find_next_line(line);
  line->count = 0;
  line->directions = (sonde__ratio){};
  line->first_branch = line->next[SONDE__BRANCHES];
  bool has_code = false;
  for (sonde__item_kind kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) {
    bool is_counted = kind != SONDE__FUNCTIONS || !has_code;
    const sonde__covered_item *item = line->next[kind];
    for (; item && item->location.line == line->number; item = item->hh.next) {
      has_code = true;
      if (is_counted && line->count == 0) line->count = item->counts[0] + item->counts[1];
      if (kind == SONDE__BRANCHES) add_item_to_ratio(&line->directions, item, kind);
    }
    line->next[kind] = item;
  }
  if (line->is_boolean) line->count = line->count > 0;
  return line->number != UINT32_MAX;
}

sonde__ratio sonde__coverage_get_line_ratio(const sonde__coverage_results *self,
                                            const sonde__covered_file *file) {
  sonde__ratio ratio = {};
  for (sonde__covered_line line = sonde__coverage_iterate_lines(self, file);
       sonde__coverage_advance_line(&line);) {
    ratio.total++;
    ratio.hit += line.count > 0;
  }
  return ratio;
}

// Defines the sonde__report_format callback for a sonde__coverage_write_* function that returns
// void.
#define DEFINE_FORMAT_WRITER(name)                                               \
  static bool write_##name(void *results, const sonde__report_context *report) { \
    if (!sonde__coverage_prepare_report(results, report)) return false;          \
    sonde__coverage_write_##name(results, report);                               \
    return true;                                                                 \
  }

DEFINE_FORMAT_WRITER(lcov)
DEFINE_FORMAT_WRITER(cobertura)
DEFINE_FORMAT_WRITER(json)
DEFINE_FORMAT_WRITER(summary)

static bool write_html(void *results, const sonde__report_context *report) {
  return sonde__coverage_prepare_report(results, report) &&
         sonde__coverage_write_html(results, report);
}

const sonde__report_format sonde__coverage_formats[] = {
    {".info", write_lcov}, {".xml", write_cobertura}, {".json", write_json},
    {".html", write_html}, {"", write_summary},       {},
};
