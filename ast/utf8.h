// UTF-8 validation.
#ifndef SONDE_AST_UTF8_H
#define SONDE_AST_UTF8_H

#include <sonde/base.h>

// Returns the length in bytes of the character at `text`, or 0 if it is not valid in UTF-8 and in
// XML. `remaining` is the number of readable bytes, at least 1.
static inline size_t sonde__get_utf8_length(const unsigned char *text, size_t remaining) {
  if (text[0] < 0x80) return 1;
  size_t length = (size_t)__builtin_clz(~((unsigned)text[0] << 24));
  if (length < 2 || length > 4 || length > remaining) return 0;
  uint32_t code_point = text[0] & (0x7FU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code_point = code_point << 6 | (text[i] & 0x3FU);
  }
  static const uint32_t min_code_points[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  bool is_reserved =
      (code_point >= 0xD800 && code_point < 0xE000) || code_point == 0xFFFE || code_point == 0xFFFF;
  return code_point < min_code_points[length] || code_point > 0x10FFFF || is_reserved ? 0 : length;
}

#endif
