// Tiny's lexical scanner. Source text is NUL-terminated, so the string searches in this file cannot
// read past its end.
#include "scanner.h"
#include "../tiny.h"
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

bool tiny_token_equals(tiny_token token, const char *text) {
  return token.length == strlen(text) && memcmp(token.text, text, token.length) == 0;
}

static bool is_keyword(tiny_token token) {
  static const char *const keywords[] = {"else", "exit",  "function", "halt", "if",
                                         "let",  "print", "return",   "while"};
  for (size_t i = 0; i < sizeof keywords / sizeof keywords[0]; i++) {
    if (tiny_token_equals(token, keywords[i])) return true;
  }
  return false;
}

static const char *skip_whitespace(const char *text) {
  for (;;) {
    text += strspn(text, " \t\r\n");
    if (*text != '#') return text;
    text += strcspn(text, "\r\n");
  }
}

sonde_section tiny_find_comment(sonde_source *source, uint32_t offset) {
  const char *text = sonde_source_describe(source)->text;
  for (;;) {
    offset += (uint32_t)strcspn(text + offset, "#\"");
    if (text[offset] != '"') break;
    offset += tiny_scan_token(source, offset).length;
  }
  return (sonde_section){source, offset, (uint32_t)strcspn(text + offset, "\r\n")};
}

tiny_token tiny_scan_token(const sonde_source *source, uint32_t offset) {
  const sonde_source_info *info = sonde_source_describe(source);
  const char *text = skip_whitespace(info->text + offset);
  tiny_token token = {TINY_SYMBOL, text, (uint32_t)(text - info->text), 1};
  uint32_t digit_count = (uint32_t)strspn(text, DIGITS),
           word_length = (uint32_t)strspn(text, LETTERS DIGITS);

  if (token.start == info->length) {
    token.type = TINY_END;
    token.length = 0;
  } else if (word_length > 0) {
    token.length = word_length;
    if (digit_count == word_length) token.type = TINY_NUMBER;
    if (digit_count == 0 && !is_keyword(token)) token.type = TINY_NAME;
  } else if (*text == '"') {
    token.length += (uint32_t)strcspn(text + 1, "\"\r\n");
    if (text[token.length] == '"') {
      token.type = TINY_STRING_LITERAL;
      token.length++;
    }
  } else if (*text && strchr("=!<>", *text) && text[1] == '=') {
    token.length = 2;
  } else {
    while ((text[token.length] & 0xC0) == 0x80) token.length++; // Include UTF-8 continuation bytes.
  }
  return token;
}
