// Finds the comments in a source that has already been parsed. Unlike the lexer, this scanner needs
// no Lua state and reports no errors.
#include "tooling/tool_support.h"
#include <string.h>

// Returns the position after the long string at `start`, or nullptr if no long bracket opens there.
static const char *skip_long_string(const char *start, const char *end) {
  if (*start != '[') return nullptr;
  size_t level = strspn(start + 1, "=");
  if (start[level + 1] != '[') return nullptr;
  for (const char *cursor = start; (cursor = memchr(cursor, ']', (size_t)(end - cursor)));) {
    cursor++;
    if (strspn(cursor, "=") == level && cursor[level] == ']') return cursor + level + 1;
  }
  return end;
}

static const char *skip_quoted_string(const char *start, const char *end) {
  const char *cursor = start + 1;
  while (cursor < end && *cursor != *start) cursor += *cursor == '\\' ? 2 : 1;
  return cursor < end ? cursor + 1 : end;
}

static const char *find_line_end(const char *cursor, const char *end) {
  while (cursor < end && *cursor != '\n' && *cursor != '\r') cursor++;
  return cursor;
}

sonde_section sl_find_comment(sonde_source *source, uint32_t offset) {
  const sonde_source_info *info = sonde_source_describe(source);
  const char *cursor = info->text + offset, *end = info->text + info->length;
  if (offset == 0 && *cursor == '#') cursor = find_line_end(cursor, end);
  while (cursor < end && strncmp(cursor, "--", 2) != 0) {
    bool is_quote = *cursor == '"' || *cursor == '\'';
    const char *next = is_quote ? skip_quoted_string(cursor, end) : skip_long_string(cursor, end);
    cursor = next ? next : cursor + 1;
  }
  if (cursor == end) return (sonde_section){};
  const char *comment_end = skip_long_string(cursor + 2, end);
  if (!comment_end) comment_end = find_line_end(cursor, end);
  return (sonde_section){source, (uint32_t)(cursor - info->text), (uint32_t)(comment_end - cursor)};
}
