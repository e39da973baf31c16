// Exclusion markers: comments that remove code from a report.
#include "results.h"

typedef struct text_line {
  const char *text;
  size_t length;
  uint32_t number;
} text_line;

// Moves `self` to the next line. Returns false if the current line ends at `end`.
static bool advance_line(text_line *self, const char *end) {
  const char *next = self->text + self->length;
  if (self->number > 0) {
    if (next == end) return false;
    next += next[0] == '\r' && next[1] == '\n' ? 2 : 1; // the text is NUL-terminated
  }
  const char *line_end = next;
  while (line_end < end && *line_end != '\n' && *line_end != '\r') line_end++;
  *self = (text_line){next, (size_t)(line_end - next), self->number + 1};
  return true;
}

static bool contains_marker(text_line line, const char *marker) {
  return memmem(line.text, line.length, marker, strlen(marker)) != nullptr;
}

// Returns whether `line` contains "luacov:", optional whitespace and then `directive`.
static bool has_luacov_directive(text_line line, const char *directive) {
  const char *marker = memmem(line.text, line.length, "luacov:", strlen("luacov:"));
  if (!marker) return false;
  marker += strlen("luacov:");
  return strncmp(marker + strspn(marker, " \t"), directive, strlen(directive)) == 0;
}

// Advances `*cursor` past the items on line `number`, and deletes those items if `is_excluded`.
static void filter_line_items(sonde__covered_item **items, sonde__covered_item **cursor,
                              uint32_t number, bool is_excluded) {
  while (*cursor && (*cursor)->location.line <= number) {
    sonde__covered_item *item = *cursor;
    *cursor = item->hh.next;
    if (!is_excluded) continue;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): false positive; the table outlives the item
    HASH_DEL(*items, item);
    free(item);
  }
}

// Returns whether code precedes the luacov marker on `line`. A marker after code applies to that
// line only; any other marker applies until the next marker.
static bool has_code_before_marker(text_line line) {
  const char *marker = memmem(line.text, line.length, "luacov:", strlen("luacov:"));
  for (const char *cursor = line.text; marker && cursor < marker; cursor++) {
    if (!strchr(" \t-#/*;", *cursor)) return true;
  }
  return false;
}

// Returns a copy of the text of `file` in which every byte outside a comment, except whitespace, is
// replaced by '.'. Returns nullptr on allocation failure.
static char *mask_code(const sonde__covered_file *file) {
  const sonde_source_info *source = sonde_source_describe(file->source);
  char *text = malloc(source->length + 1);
  if (!text) return nullptr;
  memcpy(text, source->text, source->length + 1);
  for (uint32_t offset = 0; file->language->find_comment && offset < source->length;) {
    sonde_section comment = file->language->find_comment(file->source, offset);
    for (size_t end = comment.length ? comment.start : source->length; offset < end; offset++) {
      if (!strchr(" \t\r\n", text[offset])) text[offset] = '.';
    }
    offset += comment.length;
  }
  return text;
}

static void remove_excluded_items(sonde__covered_file *file, const char *text, const char *end) {
  sonde__covered_item *cursors[SONDE__ITEM_KIND_COUNT];
  memcpy(cursors, file->items, sizeof cursors);
  bool is_disabled = false, are_branches_disabled = false;
  for (text_line line = {.text = text}; advance_line(&line, end);) {
    bool disables = has_luacov_directive(line, "disable"),
         enables = has_luacov_directive(line, "enable");
    if (contains_marker(line, "LCOV_EXCL_START") || (disables && !has_code_before_marker(line)))
      is_disabled = true;
    if (contains_marker(line, "LCOV_EXCL_STOP") || (enables && !has_code_before_marker(line)))
      is_disabled = false;
    if (contains_marker(line, "LCOV_EXCL_BR_START")) are_branches_disabled = true;
    if (contains_marker(line, "LCOV_EXCL_BR_STOP")) are_branches_disabled = false;
    bool is_excluded =
        (is_disabled && !enables) || disables || contains_marker(line, "LCOV_EXCL_LINE");
    bool excludes_branches = are_branches_disabled || contains_marker(line, "LCOV_EXCL_BR_LINE");
    for (int kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) {
      filter_line_items(&file->items[kind], &cursors[kind], line.number,
                        is_excluded || (kind == SONDE__BRANCHES && excludes_branches));
    }
  }
}

bool sonde__coverage_apply_exclusions(sonde__covered_file *file) {
  if (!file->language) return true; // the run that wrote the report has applied the exclusions
  const sonde_source_info *source = sonde_source_describe(file->source);
  text_line entire_source = {source->text, source->length, 0};
  if (!contains_marker(entire_source, "luacov:") && !contains_marker(entire_source, "LCOV_EXCL_"))
    return true;
  char *text = mask_code(file);
  if (!text) return false;
  remove_excluded_items(file, text, text + source->length);
  free(text);
  return true;
}
