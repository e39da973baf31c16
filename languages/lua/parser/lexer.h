// The Lua lexer.
#ifndef SL_LEXER_H
#define SL_LEXER_H

#include "core/state.h"
#include <setjmp.h>

// clang-format off
#define SL_KEYWORDS(X)                                                                        \
  X(AND, "and") X(BREAK, "break") X(DO, "do") X(ELSE, "else") X(ELSEIF, "elseif")             \
  X(END, "end") X(FALSE, "false") X(FOR, "for") X(FUNCTION, "function") X(GOTO, "goto")       \
  X(IF, "if") X(IN, "in") X(LOCAL, "local") X(NIL, "nil") X(NOT, "not") X(OR, "or")           \
  X(REPEAT, "repeat") X(RETURN, "return") X(THEN, "then") X(TRUE, "true") X(UNTIL, "until")   \
  X(WHILE, "while")
#define SL_LONG_SYMBOLS(X)                                                                    \
  X(DOTS, "...") X(CONCAT, "..") X(FLOOR_DIVIDE, "//") X(EQUAL, "==") X(GREATER_EQUAL, ">=")  \
  X(LESS_EQUAL, "<=") X(UNEQUAL, "~=") X(SHIFT_LEFT, "<<") X(SHIFT_RIGHT, ">>") X(COLONS, "::")
#define SL_OTHER_TOKENS(X)                                                                    \
  X(EOF, "<eof>") X(NAME, "<name>") X(NUMBER, "<number>") X(STRING, "<string>")
// clang-format on

// The type of a single-byte token is the value of that byte.
#define SL_DECLARE_TOKEN(name, text) SL_TOKEN_##name,
enum {
  SL_LAST_BYTE_TOKEN = UINT8_MAX,
  SL_KEYWORDS(SL_DECLARE_TOKEN) SL_LONG_SYMBOLS(SL_DECLARE_TOKEN) SL_OTHER_TOKENS(SL_DECLARE_TOKEN)
};

typedef struct sl_token {
  int type;
  uint32_t start, end;
  uint32_t line;     // the line on which the token ends
  sonde_value value; // set for a name, number or string token
} sl_token;

// A syntax error aborts the parse with a longjmp that crosses only parser frames. The collector
// reclaims everything that the parser allocated.
typedef struct sl_lexer {
  sonde_frame *frame;
  const sl_string *chunk_name;
  const char *text; // NUL-terminated
  uint32_t length, cursor, line;
  uint32_t last_poll_offset; // value of `cursor` at the last safepoint poll

  sl_token token;
  sl_token next;
  bool has_next;
  sl_token previous; // the last consumed token

  jmp_buf error_jump;
  sonde_value error; // after longjmp: the error message, or a safepoint poll's abrupt completion
} sl_lexer;

// sl_advance_token consumes the current token. sl_peek_token returns the type of the token after
// the current token.
void sl_advance_token(sl_lexer *self);
int sl_peek_token(sl_lexer *self);

// Advances the cursor past whitespace and comments. `self->has_next` must be false.
void sl_skip_to_token(sl_lexer *self);

// Returns whether the `length` bytes of `text` are a name that is not a keyword.
bool sl_is_identifier(const char *text, size_t length);

// Both functions abort the parse with a formatted message. sl_raise_syntax_error also appends
// "near" and the current token to the message.
[[noreturn]] [[gnu::format(printf, 2, 3)]] void sl_raise_syntax_error(sl_lexer *self,
                                                                      const char *format, ...);
[[noreturn]] [[gnu::format(printf, 2, 3)]] void sl_raise_semantic_error(sl_lexer *self,
                                                                        const char *format, ...);

// Returns `allocated`, or aborts the parse with the out-of-memory error if it is nullptr.
[[gnu::returns_nonnull]] void *sl_check_allocation(sl_lexer *self, void *allocated);

static constexpr size_t SL_MAX_TOKEN_NAME = 16;

// Returns the name of the token type `type` for error messages. The result may point to `out`.
const char *sl_get_token_name(int type, char out[SL_MAX_TOKEN_NAME]);

#endif
