// The lexical scanner.
#ifndef TINY_SCANNER_H
#define TINY_SCANNER_H

#include <sonde/source.h>

typedef enum tiny_token_type {
  TINY_END,
  TINY_NAME,
  TINY_NUMBER,
  TINY_STRING_LITERAL, // includes both quotes
  TINY_SYMBOL,         // a keyword, an operator, punctuation, or an invalid token
} tiny_token_type;

typedef struct tiny_token {
  tiny_token_type type;
  const char *text;
  uint32_t start, length;
} tiny_token;

// Returns the first token at or after `offset`.
tiny_token tiny_scan_token(const sonde_source *source, uint32_t offset);

bool tiny_token_equals(tiny_token token, const char *text);

#endif
