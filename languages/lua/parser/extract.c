// The extracted chunk declares the variables that the function uses from enclosing scopes, and then
// defines the function:
//
//   local count local limit<const> =0xa local increment=function(step) ... end
//
// Parsing assigns upvalue indices in order of first use, so they equal the original indices. The
// enclosing chunk is never executed.
#include "parser/extract.h"
#include "core/error.h"
#include "core/number.h"
#include "parser/lexer.h"
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

// The maximum number of declarations per enclosing function. A function can use more than
// SL_MAX_LOCALS outer variables.
constexpr uint32_t DECLARATIONS_PER_FUNCTION = 190;

typedef struct extractor {
  sl_buffer *out;
  const sl_prototype *prototype;
  sl_lexer lexer;       // spans the function from its parameter list through its `end`
  sl_table *new_names;  // maps a local name to its generated name; nullptr unless stripping
  char name_prefix[16]; // a generated name is this prefix and a number
  uint32_t declaration_count;
  uint32_t copied_end; // the source text before this offset has been processed
} extractor;

// Sets `self->name_prefix` to a string that does not occur in the function's text, so that no
// generated name shadows a global.
static sonde_value select_name_prefix(extractor *self) {
  const sl_lexer *lexer = &self->lexer;
  size_t length = lexer->length - lexer->cursor;
  strcpy(self->name_prefix, "L0_");
  for (uint32_t number = 1;; number++) {
    SL_TRY(sl_account_bytes(lexer->frame, length));
    if (!memmem(lexer->text + lexer->cursor, length, self->name_prefix, strlen(self->name_prefix)))
      return sonde_null();
    (void)snprintf(self->name_prefix, sizeof self->name_prefix, "L%" PRIu32 "_", number);
  }
}

// Appends `name` to `self->out`, or its generated name when stripping. `_ENV` and `self` have
// implicit uses and declarations, so they are never renamed.
static void add_local_name(extractor *self, const sl_string *name) {
  sl_state *state = sl_get_state(self->lexer.frame);
  if (!self->new_names || name == state->names[SL_NAME_ENV] ||
      (name->length == strlen("self") && strcmp(name->bytes, "self") == 0)) {
    sl_buffer_add(self->out, name->bytes, name->length);
    return;
  }
  sonde_value key = sl_string_to_value(name), new_name = sl_table_get(self->new_names, key);
  if (sl_is_nil(new_name)) {
    char text[sizeof self->name_prefix + SL_NUMBER_BUFFER_SIZE];
    char *digits = stpcpy(text, self->name_prefix);
    size_t length = (size_t)(digits - text) +
                    sl_format_number(sonde_integer(self->new_names->shape->count), digits);
    const sl_string *string = sl_string_new(state, text, length);
    new_name = string ? sl_string_to_value(string) : key;
    self->out->has_failed |= !string || !sl_table_set(state, self->new_names, key, new_name);
  }
  sl_buffer_add(self->out, sl_as_string(new_name)->bytes, sl_as_string(new_name)->length);
}

static void add_string_literal(sl_buffer *out, const sl_string *string) {
  sl_buffer_add_byte(out, '"');
  for (size_t i = 0; i < string->length; i++) {
    char byte = string->bytes[i];
    if (byte == '\n' || byte == '\r') {
      sl_buffer_add_c_string(out, byte == '\n' ? "\\n" : "\\r");
      continue;
    }
    if (byte == '"' || byte == '\\') sl_buffer_add_byte(out, '\\');
    sl_buffer_add_byte(out, byte);
  }
  sl_buffer_add_byte(out, '"');
}

// Appends an expression that the parser folds to exactly `real`. The expression has no decimal
// point, because that character depends on the locale.
static void add_float_literal(sl_buffer *out, double real) {
  char text[SL_NUMBER_BUFFER_SIZE] = "(1/0)";
  bool is_negated = signbit(real);
  if (isnan(real)) {
    sonde_value quotient = sl_apply_number_operator(SL_NAME_DIV, sonde_float(0), sonde_float(0));
    is_negated = is_negated != (bool)signbit(sonde_as_float(quotient));
    strcpy(text, "(0/0)");
  } else if (!isinf(real)) {
    int exponent;
    uint64_t significand = (uint64_t)ldexp(frexp(fabs(real), &exponent), __DBL_MANT_DIG__);
    (void)snprintf(text, sizeof text, "0x%" PRIx64 "p%d", significand, exponent - __DBL_MANT_DIG__);
  }
  if (is_negated) sl_buffer_add_byte(out, '-');
  sl_buffer_add_c_string(out, text);
}

static void add_literal(sl_buffer *out, sonde_value value) {
  if (sl_is_string(value)) {
    add_string_literal(out, sl_as_string(value));
  } else if (value.type == SONDE_FLOAT) {
    add_float_literal(out, sonde_as_float(value));
  } else if (value.type == SONDE_INTEGER) {
    char text[SL_NUMBER_BUFFER_SIZE]; // hexadecimal, so negative values need no sign
    (void)snprintf(text, sizeof text, "0x%" PRIx64, value.bits);
    sl_buffer_add_c_string(out, text);
  } else if (sl_is_nil(value)) {
    sl_buffer_add_c_string(out, "nil");
  } else {
    sl_buffer_add_c_string(out, sl_is_true(value) ? "true" : "false");
  }
}

// Appends a `local` declaration of `name` with the value `*constant`. `constant` is nullptr if
// `name` is an upvalue.
static void add_declaration(extractor *self, const sl_string *name, const sonde_value *constant) {
  if (++self->declaration_count % DECLARATIONS_PER_FUNCTION == 0)
    sl_buffer_add_c_string(self->out, "return function() ");
  sl_buffer_add_c_string(self->out, "local ");
  add_local_name(self, name);
  if (constant) {
    sl_buffer_add_c_string(self->out, "<const> =");
    add_literal(self->out, *constant);
  }
  sl_buffer_add_byte(self->out, ' ');
}

// Returns whether `name` consists of identifiers separated by dots.
static bool is_name_path(const char *name) {
  for (;; name++) {
    size_t length = strcspn(name, ".");
    if (!sl_is_identifier(name, length)) return false;
    name += length;
    if (!*name) return true;
  }
}

// Writes the text before the parameter list, in a form that gives the function the same name for
// tools and the same implicit `self`. Returns the offset in `out` of the `function` keyword.
static size_t add_function_head(const extractor *self) {
  sl_buffer *out = self->out;
  const char *name = self->new_names ? nullptr : sonde_root_name(self->prototype->root);
  if (!name && self->prototype->is_method) name = "_:_";
  if (name && !self->prototype->is_method && !is_name_path(name)) name = nullptr;
  bool is_field = name && strpbrk(name, ".:");
  if (!is_field) {
    sl_buffer_add_c_string(out, name ? "local " : "return ");
    if (name) sl_buffer_add_c_string(out, name);
    if (name) sl_buffer_add_byte(out, '=');
  }
  size_t offset = out->length;
  sl_buffer_add_c_string(out, "function ");
  if (is_field) sl_buffer_add_c_string(out, name);
  return offset;
}

// Appends the source text in [self->copied_end, end) to `self->out`.
static void copy_source_until(extractor *self, uint32_t end) {
  sl_buffer_add(self->out, self->lexer.text + self->copied_end, end - self->copied_end);
  self->copied_end = end;
}

// Returns the offset of the next local name, or of the next byte that can start a comment or a
// string. Returns `lexer.length` if there is none.
static uint32_t find_local_name_or_delimiter(const extractor *self) {
  static const bool is_delimiter[UINT8_MAX + 1] = {
      ['-'] = true, ['"'] = true, ['\''] = true, ['['] = true};
  const sl_string *map = self->prototype->local_name_map;
  const uint8_t *text = (const uint8_t *)self->lexer.text;
  uint32_t offset = self->lexer.cursor, end = self->lexer.length;
  for (; offset < end; offset = offset / 8 * 8 + 8) {
    uint32_t name_bits = (uint8_t)map->bytes[offset / 8] >> offset % 8;
    uint32_t limit =
        MIN(end, name_bits ? offset + (uint32_t)__builtin_ctz(name_bits) : offset / 8 * 8 + 8);
    for (uint32_t i = offset; i < limit; i++) {
      if (is_delimiter[text[i]]) return i;
    }
    if (name_bits) return limit;
  }
  return end;
}

// Copies the function's text with its local names replaced, and with each comment reduced to its
// line breaks or a space. Other code is not tokenized, which would double the cost of stripping.
static void add_stripped_text(extractor *self) {
  sl_lexer *lexer = &self->lexer;
  self->copied_end = lexer->cursor;
  while ((lexer->cursor = find_local_name_or_delimiter(self)) < lexer->length) {
    uint32_t start = lexer->cursor, start_line = lexer->line;
    if (lexer->text[start] == '-' && lexer->text[start + 1] == '-') {
      copy_source_until(self, start);
      sl_skip_to_token(lexer);
      sl_buffer_add_byte(self->out, ' ');
      sl_buffer_add_copies(self->out, '\n', lexer->line - start_line);
      self->copied_end = lexer->cursor;
      continue;
    }
    sl_advance_token(lexer);
    if (lexer->token.type != SL_TOKEN_NAME) continue;
    copy_source_until(self, start);
    add_local_name(self, sl_as_string(lexer->token.value));
    self->copied_end = lexer->cursor;
  }
  copy_source_until(self, lexer->length);
}

static sonde_value add_function_text(extractor *self) {
  sl_lexer *lexer = &self->lexer;
  size_t length = lexer->length - lexer->cursor;
  if (!self->new_names) {
    sl_buffer_add(self->out, lexer->text + lexer->cursor, length);
    return sonde_null();
  }
  SL_TRY(sonde_count_steps(lexer->frame, length / SL_SOURCE_BYTES_PER_STEP));
  // The text has already parsed successfully, so the lexer can fail only in a safepoint poll or an
  // allocation.
  if (setjmp(lexer->error_jump))
    return sonde_is_abrupt(lexer->error) ? lexer->error : sl_raise_memory_error(lexer->frame);
  add_stripped_text(self);
  return sonde_null();
}

static sonde_value add_nested_function(extractor *self, sl_extraction *extraction) {
  const sl_prototype *prototype = self->prototype;
  size_t start = self->out->length;
  uint32_t line_break_count = prototype->first_line - 1;
  extraction->omitted_line_count = MIN(line_break_count, SL_MAX_OMITTED_LINES);
  sl_buffer_add_copies(self->out, '\n', line_break_count - extraction->omitted_line_count);

  for (uint32_t i = 0; i < prototype->capture_count; i++)
    add_declaration(self, prototype->captures[i].name, nullptr);
  for (uint32_t i = 0; i < prototype->outer_constant_count; i++) {
    const sl_outer_constant *constant = &prototype->outer_constants[i];
    add_declaration(self, constant->name, &constant->value);
  }
  extraction->offset = add_function_head(self) - start;
  sl_buffer_add_copies(self->out, '\n', prototype->parameters_line - prototype->first_line);
  SL_TRY(add_function_text(self));
  for (uint32_t i = 0; i < self->declaration_count / DECLARATIONS_PER_FUNCTION; i++)
    sl_buffer_add_c_string(self->out, " end");
  return sonde_null();
}

sonde_value sl_extract_function(sl_buffer *out, const sl_prototype *prototype, bool should_strip,
                                sl_extraction *extraction) {
  *extraction = (sl_extraction){};
  sonde_section section = sonde_root_section(prototype->root);
  if (!section.source) return sonde_null(); // the main function of an empty chunk

  extractor self = {.out = out,
                    .prototype = prototype,
                    .lexer = {.frame = out->frame,
                              .chunk_name = prototype->chunk_name,
                              .text = sonde_source_describe(section.source)->text,
                              .length = section.start + section.length,
                              .cursor = prototype->parameters_start,
                              .last_poll_offset = prototype->parameters_start}};
  // Keep a main chunk's "#!" line, so that tools recognize the text as that of the file.
  if (!should_strip && !prototype->first_line) self.lexer.cursor = 0;
  if (should_strip) {
    self.new_names = sl_table_new(sl_get_state(out->frame), 0, 0);
    if (!self.new_names) return sl_raise_memory_error(out->frame);
    SL_TRY(select_name_prefix(&self));
  }
  return prototype->first_line ? add_nested_function(&self, extraction) : add_function_text(&self);
}
