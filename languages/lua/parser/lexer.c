#include "parser/lexer.h"
#include "core/debug_info.h"
#include "core/number.h"
#include <stdlib.h>
#include <string.h>

static const char *get_spelling(int type) {
#define EXPAND_TOKEN_STRING(name, text) text,
  static const char *const spellings[] = {SL_KEYWORDS(EXPAND_TOKEN_STRING) SL_LONG_SYMBOLS(
      EXPAND_TOKEN_STRING) SL_OTHER_TOKENS(EXPAND_TOKEN_STRING)};
  return spellings[type - SL_TOKEN_AND];
}

const char *sl_get_token_name(int type, char out[SL_MAX_TOKEN_NAME]) {
  if (type >= SL_TOKEN_EOF) return get_spelling(type);
  if (type > SL_LAST_BYTE_TOKEN) {
    (void)snprintf(out, SL_MAX_TOKEN_NAME, "'%s'", get_spelling(type));
  } else {
    (void)snprintf(out, SL_MAX_TOKEN_NAME, type >= ' ' && type <= '~' ? "'%c'" : "'<\\%d>'", type);
  }
  return out;
}

void *sl_check_allocation(sl_lexer *self, void *allocated) {
  if (allocated) return allocated;
  self->error = sl_string_to_value(sl_get_state(self->frame)->names[SL_NAME_NO_MEMORY]);
  longjmp(self->error_jump, 1);
}

// Formats an error message into `self->error`. `near` is the token to quote, or nullptr.
[[gnu::format(printf, 3, 0)]] static void format_error(sl_lexer *self, const sl_token *near,
                                                       const char *format, va_list arguments) {
  char source[SL_MAX_SHORT_SOURCE], name[SL_MAX_TOKEN_NAME], *description, *message;
  sl_format_short_source(self->chunk_name, source);
  if (vasprintf(&description, format, arguments) < 0) description = nullptr;
  int length = -1;
  // Quote a string token as its decoded value between its original delimiters.
  if (description && near && near->type == SL_TOKEN_STRING) {
    const char *opening = self->text + near->start;
    int width = *opening == '[' ? (int)strspn(opening + 1, "=") + 2 : 1;
    length =
        asprintf(&message, "%s:%u: %s near '%.*s%s%.*s'", source, self->line, description, width,
                 opening, sl_as_string(near->value)->bytes, width, self->text + near->end - width);
  } else if (description && near && near->type > SL_TOKEN_EOF) {
    length = asprintf(&message, "%s:%u: %s near '%.*s'", source, self->line, description,
                      (int)(near->end - near->start), self->text + near->start);
  } else if (description) {
    length = asprintf(&message, "%s:%u: %s%s%s", source, self->line, description,
                      near ? " near " : "", near ? sl_get_token_name(near->type, name) : "");
  }
  free(description);

  sl_state *state = sl_get_state(self->frame);
  const sl_string *string = length < 0 ? nullptr : sl_string_new(state, message, (size_t)length);
  if (length >= 0) free(message);
  self->error = sl_string_to_value(string ? string : state->names[SL_NAME_NO_MEMORY]);
}

#define RAISE_ERROR_NEAR(self, near, format)     \
  do {                                           \
    va_list arguments;                           \
    va_start(arguments, format);                 \
    format_error(self, near, format, arguments); \
    va_end(arguments);                           \
    longjmp((self)->error_jump, 1);              \
  } while (0)

void sl_raise_syntax_error(sl_lexer *self, const char *format, ...) {
  RAISE_ERROR_NEAR(self, &self->token, format);
}

void sl_raise_semantic_error(sl_lexer *self, const char *format, ...) {
  RAISE_ERROR_NEAR(self, nullptr, format);
}

// Raises an error that quotes the partial token from `start` to the cursor.
[[noreturn]] static void raise_token_error(sl_lexer *self, uint32_t start,
                                           const char *description) {
  sl_raise_semantic_error(self, "%s near '%.*s'", description, (int)(self->cursor - start),
                          self->text + start);
}

// The state of a quoted string literal being scanned.
typedef struct quoted_string {
  const sl_buffer *value; // the bytes decoded so far
  char quote;
  uint32_t escape; // source offset of the most recent escape sequence
} quoted_string;

// Raises a syntax error that quotes the bytes of `string` decoded so far, followed by the source
// text in [string->escape, end).
[[noreturn]] static void raise_string_error(sl_lexer *self, const quoted_string *string,
                                            uint32_t end, const char *description) {
  sl_raise_semantic_error(self, "%s near '%c%.*s%.*s'", description, string->quote,
                          (int)string->value->length, string->value->bytes,
                          (int)(end - string->escape), self->text + string->escape);
}

static bool is_at_end(const sl_lexer *self) {
  return self->cursor >= self->length;
}

static char peek_char(const sl_lexer *self) {
  return self->text[self->cursor];
}

static bool is_line_break(char c) {
  return c == '\n' || c == '\r';
}

static bool is_horizontal_space(char c) {
  return c == ' ' || c == '\t' || c == '\v' || c == '\f';
}

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool is_name_byte(char c) {
  return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || is_digit(c);
}

// Consumes one line break. CR LF and LF CR each count as one.
static void consume_line_break(sl_lexer *self) {
  char first = self->text[self->cursor++];
  if (is_line_break(peek_char(self)) && peek_char(self) != first) self->cursor++;
  self->line++;
}

// Returns the length of the long bracket that starts at the cursor, or 0 if there is none. The
// cursor must be at '[' or ']'.
static uint32_t get_long_bracket_length(const sl_lexer *self) {
  const char *bracket = self->text + self->cursor;
  uint32_t level = (uint32_t)strspn(bracket + 1, "=");
  return bracket[level + 1] == bracket[0] ? level + 2 : 0;
}

// Reads a long string into `buffer`, or skips a long comment if `buffer` is nullptr.
static void read_long_string(sl_lexer *self, sl_buffer *buffer) {
  uint32_t bracket = get_long_bracket_length(self), first_line = self->line;
  self->cursor += bracket;
  if (is_line_break(peek_char(self))) consume_line_break(self);
  while (peek_char(self) != ']' || get_long_bracket_length(self) != bracket) {
    if (is_at_end(self)) {
      self->token.type = SL_TOKEN_EOF;
      sl_raise_syntax_error(self, "unfinished long %s (starting at line %u)",
                            buffer ? "string" : "comment", first_line);
    }
    char c = peek_char(self);
    if (buffer) sl_buffer_add_byte(buffer, (char)(is_line_break(c) ? '\n' : c));
    if (is_line_break(c)) {
      consume_line_break(self);
    } else {
      self->cursor++;
    }
  }
  self->cursor += bracket;
}

// Advances to the next line break or the end of the source, skipping embedded NUL bytes.
static void skip_line(sl_lexer *self) {
  for (;; self->cursor++) {
    self->cursor += (uint32_t)strcspn(self->text + self->cursor, "\r\n");
    if (peek_char(self) != '\0' || is_at_end(self)) return;
  }
}

static void skip_whitespace(sl_lexer *self, bool skips_comments) {
  for (;;) {
    char c = peek_char(self);
    if ((unsigned char)c > ' ' && c != '-') return; // fast path: not whitespace or a comment
    if (is_horizontal_space(c)) {
      self->cursor++;
    } else if (is_line_break(c)) {
      consume_line_break(self);
    } else if (skips_comments && c == '-' && self->text[self->cursor + 1] == '-') {
      self->cursor += 2;
      if (peek_char(self) == '[' && get_long_bracket_length(self)) {
        read_long_string(self, nullptr);
        continue;
      }
      skip_line(self);
    } else {
      return;
    }
  }
}

// Raises an error that quotes the escape sequence through the byte at the cursor.
[[noreturn]] static void raise_escape_error(sl_lexer *self, const quoted_string *string,
                                            const char *description) {
  raise_string_error(self, string, self->cursor + 1, description);
}

static uint32_t read_hex_digit(sl_lexer *self, const quoted_string *string) {
  unsigned digit = sl_get_digit_value(peek_char(self));
  if (digit > 15) raise_escape_error(self, string, "hexadecimal digit expected");
  self->cursor++;
  return digit;
}

static uint32_t read_code_point(sl_lexer *self, const quoted_string *string) {
  if (peek_char(self) != '{') raise_escape_error(self, string, "missing '{'");
  self->cursor++;
  uint32_t code = read_hex_digit(self, string);
  while (sl_get_digit_value(peek_char(self)) <= 15) {
    if (code > INT32_MAX >> 4) raise_escape_error(self, string, "UTF-8 value too large");
    code = code << 4 | read_hex_digit(self, string);
  }
  if (peek_char(self) != '}') raise_escape_error(self, string, "missing '}'");
  self->cursor++;
  return code;
}

// Decodes one escape sequence into `buffer`. The cursor must be after the backslash and before the
// end of the source.
static void read_escape(sl_lexer *self, sl_buffer *buffer, const quoted_string *string) {
  static const char letters[] = "abfnrtv\\\"'", escaped_bytes[] = "\a\b\f\n\r\t\v\\\"'";
  char c = peek_char(self);
  const char *letter = c ? strchr(letters, c) : nullptr;
  if (is_line_break(c)) {
    consume_line_break(self);
    sl_buffer_add_byte(buffer, '\n');
    return;
  }
  if (is_digit(c)) {
    unsigned code = 0;
    for (int i = 0; i < 3 && is_digit(peek_char(self)); i++) {
      code = code * 10 + sl_get_digit_value(self->text[self->cursor++]);
    }
    if (code > UINT8_MAX) raise_escape_error(self, string, "decimal escape too large");
    sl_buffer_add_byte(buffer, (char)code);
    return;
  }
  if (!letter && c != 'x' && c != 'u' && c != 'z') {
    raise_escape_error(self, string, "invalid escape sequence");
  }
  self->cursor++;
  if (letter) {
    sl_buffer_add_byte(buffer, escaped_bytes[letter - letters]);
  } else if (c == 'x') {
    uint32_t high = read_hex_digit(self, string);
    sl_buffer_add_byte(buffer, (char)(high << 4 | read_hex_digit(self, string)));
  } else if (c == 'u') {
    char bytes[SL_MAX_UTF8];
    sl_buffer_add(buffer, bytes, sl_encode_utf8(read_code_point(self, string), bytes));
  } else {
    skip_whitespace(self, false);
  }
}

static void read_quoted_string(sl_lexer *self, sl_buffer *buffer) {
  quoted_string string = {.value = buffer, .quote = self->text[self->cursor++]};
  while (peek_char(self) != string.quote) {
    string.escape = self->cursor;
    if (is_at_end(self)) {
      self->token.type = SL_TOKEN_EOF;
      sl_raise_syntax_error(self, "unfinished string");
    }
    if (is_line_break(peek_char(self)))
      raise_string_error(self, &string, self->cursor, "unfinished string");
    char c = self->text[self->cursor++];
    if (c != '\\') {
      sl_buffer_add_byte(buffer, c);
    } else if (!is_at_end(self)) {
      read_escape(self, buffer, &string);
    }
  }
  self->cursor++;
}

static sonde_value make_string(sl_lexer *self, const char *bytes, size_t length) {
  return sl_string_to_value(
      sl_check_allocation(self, sl_string_new(sl_get_state(self->frame), bytes, length)));
}

static int read_string(sl_lexer *self, sl_token *token) {
  sl_buffer buffer;
  sl_buffer_init(&buffer, self->frame);
  (peek_char(self) == '[' ? read_long_string : read_quoted_string)(self, &buffer);
  if (buffer.has_failed) sl_check_allocation(self, nullptr);
  token->value = make_string(self, buffer.bytes, buffer.length);
  return SL_TOKEN_STRING;
}

// Consumes every character that can be part of a numeral, plus one adjacent letter, so that "3x" is
// an error.
static int read_number(sl_lexer *self, sl_token *token) {
  const char *text = self->text + token->start;
  char exponent = text[0] == '0' && (text[1] | 0x20) == 'x' ? 'p' : 'e';
  if (exponent == 'p') self->cursor += 2;
  for (;; self->cursor++) {
    char c = peek_char(self), after = self->text[is_at_end(self) ? self->cursor : self->cursor + 1];
    if ((c | 0x20) == exponent) {
      self->cursor += after == '+' || after == '-';
    } else if (sl_get_digit_value(c) > 15 && c != '.') {
      break;
    }
  }
  self->cursor += is_name_byte(peek_char(self));
  token->value = sl_parse_number(text, self->cursor - token->start);
  if (sl_is_nil(token->value)) raise_token_error(self, token->start, "malformed number");
  return SL_TOKEN_NUMBER;
}

// classify_name and read_symbol expand to one comparison per token, which the C compiler reduces to
// a few branches.

SONDE_INLINE int classify_name(const char *text, size_t length) {
#define TRY_KEYWORD(name, word)                                                \
  if (length == sizeof(word) - 1 && memcmp(text, word, sizeof(word) - 1) == 0) \
    return SL_TOKEN_##name;
  SL_KEYWORDS(TRY_KEYWORD)
  return SL_TOKEN_NAME;
}

static int read_name(sl_lexer *self, sl_token *token) {
  const char *text = self->text + token->start;
  size_t length = 1;
  while (is_name_byte(text[length])) length++;
  self->cursor += (uint32_t)length;
  int type = classify_name(text, length);
  if (type == SL_TOKEN_NAME) token->value = make_string(self, text, length);
  return type;
}

SONDE_INLINE bool accept_symbol(sl_lexer *self, const char *symbol) {
  const char *text = self->text + self->cursor;
  if (text[0] != symbol[0] || text[1] != symbol[1]) return false;
  if (symbol[2] && text[2] != symbol[2]) return false;
  self->cursor += symbol[2] ? 3 : 2;
  return true;
}

static int read_symbol(sl_lexer *self) {
#define TRY_SYMBOL(name, symbol) \
  if (accept_symbol(self, symbol)) return SL_TOKEN_##name;
  SL_LONG_SYMBOLS(TRY_SYMBOL)
  return (unsigned char)self->text[self->cursor++];
}

static int read_token(sl_lexer *self, sl_token *token) {
  if (is_at_end(self)) return SL_TOKEN_EOF;
  const char *text = self->text + self->cursor;
  if (is_digit(text[0]) || (text[0] == '.' && is_digit(text[1]))) return read_number(self, token);
  if (is_name_byte(text[0])) return read_name(self, token);
  if (text[0] == '"' || text[0] == '\'' || (text[0] == '[' && get_long_bracket_length(self))) {
    return read_string(self, token);
  }
  if (text[0] == '[' && text[1] == '=') {
    self->cursor += 1 + (uint32_t)strspn(text + 1, "=");
    raise_token_error(self, token->start, "invalid long string delimiter");
  }
  return read_symbol(self);
}

static sl_token scan_token(sl_lexer *self) {
  skip_whitespace(self, true);
  sl_token token = {.start = self->cursor};
  token.type = read_token(self, &token);
  token.end = self->cursor;
  token.line = self->line;
  return token;
}

// Polls the safepoint, and aborts the parse on an abrupt completion. Charges 0 steps, because tools
// also parse code and must not change the step count.
[[gnu::noinline]] static void poll_safepoint(sl_lexer *self) {
  self->last_poll_offset = self->cursor;
  self->error = sonde_charge(self->frame, 0);
  if (sonde_is_abrupt(self->error)) longjmp(self->error_jump, 1);
}

void sl_advance_token(sl_lexer *self) {
  constexpr uint32_t BYTES_PER_POLL = 16 * 1024;
  if (self->cursor - self->last_poll_offset >= BYTES_PER_POLL) poll_safepoint(self);
  self->previous = self->token;
  self->token = self->has_next ? self->next : scan_token(self);
  self->has_next = false;
}

void sl_skip_to_token(sl_lexer *self) {
  skip_whitespace(self, true);
}

bool sl_is_identifier(const char *text, size_t length) {
  for (size_t i = 0; i < length; i++) {
    if (!is_name_byte(text[i])) return false;
  }
  return length > 0 && !is_digit(text[0]) && classify_name(text, length) == SL_TOKEN_NAME;
}

int sl_peek_token(sl_lexer *self) {
  if (!self->has_next) self->next = scan_token(self);
  self->has_next = true;
  return self->next.type;
}
