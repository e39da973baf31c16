#include "ast/source.h"
#include <errno.h>
#include <sonde/array.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct sonde_source {
  atomic_uint reference_count;
  atomic_uint weak_count; // weak references, plus one while `reference_count` is nonzero
  sonde_source_info info;
  uint32_t line_count;
  uint32_t *line_starts; // one allocation: the offsets, followed by the strings of `info`
};

static size_t count_bytes_before(const char *text, size_t length, char byte) {
  const char *found = memchr(text, byte, length);
  return found ? (size_t)(found - text) : length;
}

// Returns the number of lines in `text`. Stores the offset of each line in `starts`, unless
// `starts` is nullptr.
static uint32_t find_line_starts(const char *text, size_t length, uint32_t *starts) {
  uint32_t count = 1;
  if (starts) starts[0] = 0;
  // Each iteration advances past the next LF, or past an earlier CR that is not part of a CRLF.
  for (size_t offset = 0, line_feed = 0; offset < length; count++) {
    if (line_feed <= offset)
      line_feed = offset + count_bytes_before(text + offset, length - offset, '\n');
    size_t end = offset + count_bytes_before(text + offset, line_feed - offset, '\r');
    if (end == length) break;
    offset = (end + 1 == line_feed && line_feed < length ? line_feed : end) + 1;
    if (starts) starts[count] = (uint32_t)offset;
  }
  return count;
}

static const char *append_string(char **cursor, const char *bytes, size_t length) {
  char *copy = *cursor;
  if (length) memcpy(copy, bytes, length);
  copy[length] = '\0';
  *cursor += length + 1;
  return copy;
}

static sonde_status set_length_error(const char *name, sonde_error *error) {
  return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                         "source %s exceeds the maximum length of %d bytes", name,
                         SONDE_MAX_SOURCE_LENGTH);
}

sonde_status sonde_source_new(const sonde_source_info *info, sonde_source **out,
                              sonde_error *error) {
  if (!info->name) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "the source has no `name`");
  if (info->length > SONDE_MAX_SOURCE_LENGTH) return set_length_error(info->name, error);

  uint32_t line_count = find_line_starts(info->text, info->length, nullptr);
  size_t name_length = strlen(info->name);
  size_t path_length = info->path ? strlen(info->path) : 0;
  size_t strings_size = name_length + path_length + info->length + 3;
  sonde_source *self = malloc(sizeof *self);
  uint32_t *starts = self ? malloc(line_count * sizeof *starts + strings_size) : nullptr;
  if (!starts) {
    free(self);
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating source %s",
                           info->name);
  }

  atomic_init(&self->reference_count, 1);
  atomic_init(&self->weak_count, 1);
  self->line_starts = starts;
  self->line_count = find_line_starts(info->text, info->length, starts);
  self->info = *info;
  char *cursor = (char *)&starts[line_count];
  self->info.name = append_string(&cursor, info->name, name_length);
  if (info->path) self->info.path = append_string(&cursor, info->path, path_length);
  self->info.text = append_string(&cursor, info->text, info->length);
  *out = self;
  return SONDE_OK;
}

// Reads `file` until end of file, or until more than SONDE_MAX_SOURCE_LENGTH bytes are read.
// Returns a buffer that the caller frees, and stores the byte count in `*length`. On failure,
// returns nullptr and sets errno.
static char *read_stream(FILE *file, size_t *length) {
  constexpr size_t MIN_READ_SIZE = 32 * 1024;
  SONDE_ARRAY(char) text = {};
  do {
    bool has_capacity = sonde_array_reserve(&text, MIN_READ_SIZE);
    if (has_capacity)
      text.count += fread(text.items + text.count, 1, text.capacity - text.count, file);
    if (!has_capacity || ferror(file)) {
      sonde_array_free(&text);
      return nullptr;
    }
  } while (!feof(file) && text.count <= SONDE_MAX_SOURCE_LENGTH);
  *length = text.count;
  return text.items;
}

sonde_status sonde_source_read(const char *path, sonde_source **out, sonde_error *error) {
  sonde_source_info info = {.name = path ? path : "stdin"};
  FILE *file = path ? fopen(path, "rbe") : stdin;
  if (!file) return sonde_error_set(error, SONDE_IO_ERROR, "cannot open %s: %m", path);
  char *text = read_stream(file, &info.length);
  int error_number = errno;
  if (path) (void)fclose(file);
  if (!text) {
    return sonde_error_set(error, error_number == ENOMEM ? SONDE_NO_MEMORY : SONDE_IO_ERROR,
                           "cannot read %s: %s", info.name, strerror(error_number));
  }

  static const char byte_order_mark[] = {'\xEF', '\xBB', '\xBF'};
  info.text = text;
  if (info.length >= sizeof byte_order_mark && info.length <= SONDE_MAX_SOURCE_LENGTH &&
      memcmp(text, byte_order_mark, sizeof byte_order_mark) == 0) {
    info.text += sizeof byte_order_mark;
    info.length -= sizeof byte_order_mark;
  }
  char *absolute_path = path ? realpath(path, nullptr) : nullptr; // fails for a pipe
  info.path = absolute_path;
  sonde_status status =
      path && !absolute_path && errno == ENOMEM
          ? sonde_error_set(error, SONDE_NO_MEMORY, "out of memory resolving path %s", path)
          : sonde_source_new(&info, out, error);
  free(absolute_path);
  free(text);
  return status;
}

sonde_source *sonde_source_retain(sonde_source *self) {
  // Relaxed is sufficient: the caller already holds a reference.
  atomic_fetch_add_explicit(&self->reference_count, 1, memory_order_relaxed);
  return self;
}

void sonde_source_release(sonde_source *self) {
  // Pairs with the other decrements of `reference_count`, so that all reads of the text happen
  // before the text is freed.
  if (self && atomic_fetch_sub_explicit(&self->reference_count, 1, memory_order_acq_rel) == 1) {
    free(self->line_starts);
    sonde__source_release_weak(self);
  }
}

void sonde__source_retain_weak(sonde_source *self) {
  // Relaxed is sufficient: the caller already holds a reference.
  atomic_fetch_add_explicit(&self->weak_count, 1, memory_order_relaxed);
}

void sonde__source_release_weak(sonde_source *self) {
  // Pairs with the other decrements of `weak_count`, so that all reads of `self` happen before it
  // is freed.
  if (atomic_fetch_sub_explicit(&self->weak_count, 1, memory_order_acq_rel) == 1) free(self);
}

bool sonde__source_try_retain(sonde_source *self) {
  // Relaxed is sufficient: a source is immutable, and `reference_count` never increases from 0.
  unsigned count = atomic_load_explicit(&self->reference_count, memory_order_relaxed);
  do {
    if (count == 0) return false;
  } while (!atomic_compare_exchange_weak_explicit(&self->reference_count, &count, count + 1,
                                                  memory_order_relaxed, memory_order_relaxed));
  return true;
}

bool sonde__source_is_expired(sonde_source *self) {
  // Relaxed is sufficient: `reference_count` never increases from 0.
  return atomic_load_explicit(&self->reference_count, memory_order_relaxed) == 0;
}

bool sonde__source_find_offset(const sonde_source *self, sonde_position position,
                               uint32_t *offset) {
  if (position.line == 0 || position.line > self->line_count) return false;
  uint32_t start = self->line_starts[position.line - 1];
  uint32_t end = position.line < self->line_count ? self->line_starts[position.line] - 1
                                                  : (uint32_t)self->info.length;
  size_t column_offset =
      position.column ? position.column - 1 : strspn(self->info.text + start, " \t");
  *offset = column_offset < end - start ? start + (uint32_t)column_offset : end;
  return true;
}

sonde_section sonde_source_line(sonde_source *self, uint32_t line) {
  uint32_t start, end = (uint32_t)self->info.length;
  if (line == 0 || line > self->line_count) return (sonde_section){self, end, 0};
  start = self->line_starts[line - 1];
  if (line < self->line_count) end = self->line_starts[line];
  const char *text = self->info.text;
  while (end > start && (text[end - 1] == '\n' || text[end - 1] == '\r')) end--;
  return (sonde_section){self, start, end - start};
}

const sonde_source_info *sonde_source_describe(const sonde_source *self) {
  return &self->info;
}

sonde_position sonde_source_position(const sonde_source *self, uint32_t offset) {
  if (offset > self->info.length) offset = (uint32_t)self->info.length;
  uint32_t low = 0, high = self->line_count; // the 0-based line index is in [low, high)
  while (high - low > 1) {
    uint32_t middle = low + (high - low) / 2;
    if (self->line_starts[middle] <= offset) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return (sonde_position){low + 1, offset - self->line_starts[low] + 1};
}

sonde_position sonde_section_first(sonde_section section) {
  return sonde_source_position(section.source, section.start);
}

sonde_position sonde_section_last(sonde_section section) {
  return sonde_source_position(section.source,
                               section.start + (section.length ? section.length - 1 : 0));
}
