// string.pack, string.packsize and string.unpack.
#include "library/string_internal.h"
#include "nodes/library_intrinsics.h"
#include <string.h>

constexpr size_t MAX_INTEGER_SIZE = 16;
constexpr size_t WORD_SIZE = sizeof(int64_t);
constexpr size_t NATIVE_ALIGNMENT = 8;

constexpr bool IS_NATIVE_BIG_ENDIAN = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;

// Format parsing

typedef enum option_kind {
  SIGNED,
  UNSIGNED,
  FLOAT,
  PREFIXED_STRING,   // a string with a length prefix of `size` bytes
  FIXED_STRING,      // a string of `size` bytes
  TERMINATED_STRING, // a NUL-terminated string
  PADDING,           // bytes with no corresponding value
  DIRECTIVE,         // sets endianness or alignment, or is a space
} option_kind;

typedef struct option {
  option_kind kind;
  size_t size;
  size_t padding; // alignment bytes before the field
} option;

typedef struct format_reader {
  sonde_frame *frame;
  const char *cursor; // the format ends at the first NUL
  bool is_big_endian;
  size_t max_alignment;
} format_reader;

static sonde_value init_format_reader(format_reader *self, sonde_frame *frame) {
  const sl_string *text = SL_CHECK_STRING(frame, 1);
  *self = (format_reader){frame, text->bytes, IS_NATIVE_BIG_ENDIAN, 1};
  sl_step_accumulator accumulator = sl_make_step_accumulator(frame);
  return sl_accumulate_steps(&accumulator, text->length);
}

static bool is_at_digit(const format_reader *self) {
  return *self->cursor >= '0' && *self->cursor <= '9';
}

// Parses a decimal size in the format, stopping before the value can exceed SL_MAX_RESULT_SIZE. A
// remaining digit is later rejected as an invalid option.
static size_t read_decimal_size(format_reader *self) {
  size_t number = 0;
  while (is_at_digit(self) && number <= (SL_MAX_RESULT_SIZE - 9) / 10) {
    number = number * 10 + (size_t)(*self->cursor++ - '0');
  }
  return number;
}

static sonde_value read_integer_size(format_reader *self, size_t fallback, size_t *out) {
  *out = is_at_digit(self) ? read_decimal_size(self) : fallback;
  if (*out >= 1 && *out <= MAX_INTEGER_SIZE) return sonde_null();
  return sl_raise_error(self->frame, "integral size (%zu) out of limits [1,%zu]", *out,
                        MAX_INTEGER_SIZE);
}

static sonde_value set_option(option *out, option_kind kind, size_t size) {
  *out = (option){.kind = kind, .size = size};
  return sonde_null();
}

// Parses one format option into `out`. The caller computes `out->padding`.
SONDE_INLINE sonde_value read_unaligned_option(format_reader *self, option *out) {
  char letter = *self->cursor++;
  option_kind integer = letter >= 'a' ? SIGNED : UNSIGNED;
  *out = (option){.kind = DIRECTIVE};
  switch (letter) {
  case 'b':
  case 'B': return set_option(out, integer, 1);
  case 'h':
  case 'H': return set_option(out, integer, sizeof(short));
  case 'l':
  case 'L': return set_option(out, integer, sizeof(long));
  case 'j':
  case 'J': return set_option(out, integer, sizeof(int64_t));
  case 'T': return set_option(out, UNSIGNED, sizeof(size_t));
  case 'i':
  case 'I': out->kind = integer; return read_integer_size(self, sizeof(int), &out->size);
  case 'f': return set_option(out, FLOAT, sizeof(float));
  case 'd':
  case 'n': return set_option(out, FLOAT, sizeof(double));
  case 's': out->kind = PREFIXED_STRING; return read_integer_size(self, sizeof(size_t), &out->size);
  case 'c':
    if (!is_at_digit(self))
      return sl_raise_error(self->frame, "missing size for format option 'c'");
    return set_option(out, FIXED_STRING, read_decimal_size(self));
  case 'z': return set_option(out, TERMINATED_STRING, 0);
  case 'x': return set_option(out, PADDING, 1);
  case 'X': return set_option(out, PADDING, 0);
  case '!': return read_integer_size(self, NATIVE_ALIGNMENT, &self->max_alignment);
  case '<':
  case '>': self->is_big_endian = letter == '>'; return sonde_null();
  case '=': self->is_big_endian = IS_NATIVE_BIG_ENDIAN; return sonde_null();
  case ' ': return sonde_null();
  default: return sl_raise_error(self->frame, "invalid format option '%c'", letter);
  }
}

// Parses the option that follows an 'X' option, and stores its size in `*out` as the alignment.
static sonde_value read_alignment(format_reader *self, size_t *out) {
  option next_option = {.size = 0};
  if (*self->cursor) SL_TRY(read_unaligned_option(self, &next_option));
  *out = next_option.size;
  if (next_option.size > 0 && next_option.kind != FIXED_STRING) return sonde_null();
  return sl_raise_argument_error(self->frame, 1, "invalid next option for option 'X'");
}

// Parses the next format option into `out`, and computes the padding that aligns a field at byte
// `offset`.
static sonde_value read_option(format_reader *self, size_t offset, option *out) {
  SL_TRY(read_unaligned_option(self, out));
  size_t alignment = out->kind == FIXED_STRING ? 1 : out->size;
  if (out->kind == PADDING && out->size == 0) SL_TRY(read_alignment(self, &alignment));
  if (alignment > self->max_alignment) alignment = self->max_alignment;
  if (alignment <= 1) return sonde_null();
  if (alignment & (alignment - 1)) {
    return sl_raise_argument_error(self->frame, 1, "format asks for alignment not power of 2");
  }
  out->padding = (0 - offset) & (alignment - 1);
  return sonde_null();
}

static bool has_value(option field) {
  return field.kind != PADDING && field.kind != DIRECTIVE;
}

// Returns the byte offset, within an integer of `size` bytes in the current endianness, of the byte
// whose rank is `significance` (0 is the least significant byte).
static size_t get_byte_index(const format_reader *self, size_t significance, size_t size) {
  return self->is_big_endian ? size - 1 - significance : significance;
}

sonde_value sl_builtin_string_packsize(sonde_frame *frame) {
  format_reader self;
  SL_TRY(init_format_reader(&self, frame));
  size_t size = 0;
  while (*self.cursor) {
    option field;
    SL_TRY(read_option(&self, size, &field));
    if (field.kind == PREFIXED_STRING || field.kind == TERMINATED_STRING) {
      return sl_raise_argument_error(frame, 1, "variable-length format");
    }
    size += field.padding + field.size;
    if (size > SL_MAX_RESULT_SIZE)
      return sl_raise_argument_error(frame, 1, "format result too large");
  }
  return sonde_integer((int64_t)size);
}

// Packing

static void pack_integer_bits(const format_reader *self, sl_buffer *out, uint64_t bits, size_t size,
                              bool is_negative) {
  char *destination = sl_buffer_reserve(out, size);
  if (!destination) return;
  uint64_t extension = is_negative ? UINT64_C(0xFF) << 56 : 0;
  for (size_t significance = 0; significance < size; significance++, bits = bits >> 8 | extension) {
    destination[get_byte_index(self, significance, size)] = (char)bits;
  }
  out->length += size;
}

static bool fits_unsigned(uint64_t bits, size_t size) {
  return size >= WORD_SIZE || bits >> (size * 8) == 0;
}

// Sign-extends the low `size` bytes of `bits`.
static int64_t extend_sign(uint64_t bits, size_t size) {
  size_t unused = size >= WORD_SIZE ? 0 : (WORD_SIZE - size) * 8;
  return (int64_t)(bits << unused) >> unused;
}

static sonde_value pack_integer(const format_reader *self, sl_buffer *out, option field,
                                uint32_t argument_number) {
  int64_t value = SL_CHECK_INTEGER(self->frame, argument_number);
  if (field.kind == SIGNED && extend_sign((uint64_t)value, field.size) != value) {
    return sl_raise_argument_error(self->frame, argument_number, "integer overflow");
  }
  if (field.kind == UNSIGNED && !fits_unsigned((uint64_t)value, field.size)) {
    return sl_raise_argument_error(self->frame, argument_number, "unsigned overflow");
  }
  pack_integer_bits(self, out, (uint64_t)value, field.size, field.kind == SIGNED && value < 0);
  return sonde_null();
}

typedef union float_bits {
  float real;
  uint32_t bits;
} float_bits;

static sonde_value pack_float(const format_reader *self, sl_buffer *out, option field,
                              uint32_t argument_number) {
  double value = SL_CHECK_FLOAT(self->frame, argument_number);
  bool is_single = field.size == sizeof(float);
  uint64_t bits = is_single ? (float_bits){.real = (float)value}.bits : sonde_float(value).bits;
  pack_integer_bits(self, out, bits, field.size, false);
  return sonde_null();
}

static sonde_value pack_string(const format_reader *self, sl_buffer *out, option field,
                               uint32_t argument_number) {
  sonde_frame *frame = self->frame;
  const sl_string *string = SL_CHECK_STRING(frame, argument_number);
  size_t length = string->length, zeros = 0;
  if (field.kind == PREFIXED_STRING) {
    if (!fits_unsigned(length, field.size)) {
      return sl_raise_argument_error(frame, argument_number,
                                     "string length does not fit in given size");
    }
    pack_integer_bits(self, out, length, field.size, false);
  } else if (field.kind == FIXED_STRING) {
    if (length > field.size) {
      return sl_raise_argument_error(frame, argument_number, "string longer than given size");
    }
    zeros = field.size - length;
  } else {
    SL_TRY(sl_count_byte_steps(frame, length));
    if (strlen(string->bytes) != length) {
      return sl_raise_argument_error(frame, argument_number, "string contains zeros");
    }
    zeros = 1;
  }
  sl_buffer_add(out, string->bytes, length);
  sl_buffer_add_copies(out, '\0', zeros);
  return sl_account_bytes(frame, length + zeros);
}

static sonde_value pack_value(const format_reader *self, sl_buffer *out, option field,
                              uint32_t argument_number) {
  bool is_number = field.kind <= FLOAT;
  if (argument_number > self->frame->argument_count) {
    return sl_raise_argument_error(self->frame, argument_number, "%s expected, got nil",
                                   is_number ? "number" : "string");
  }
  if (!is_number) return pack_string(self, out, field, argument_number);
  if (field.kind == FLOAT) return pack_float(self, out, field, argument_number);
  return pack_integer(self, out, field, argument_number);
}

sonde_value sl_builtin_string_pack(sonde_frame *frame) {
  format_reader self;
  SL_TRY(init_format_reader(&self, frame));
  sl_buffer out;
  sl_buffer_init(&out, frame);
  for (uint32_t argument_number = 2; *self.cursor;) {
    option field;
    SL_TRY(read_option(&self, out.length, &field));
    sl_buffer_add_copies(&out, '\0', field.padding + (has_value(field) ? 0 : field.size));
    if (has_value(field)) SL_TRY(pack_value(&self, &out, field, argument_number++));
  }
  return sl_buffer_finish(&out);
}

// Unpacking

static sonde_value raise_truncation_error(sonde_frame *frame) {
  return sl_raise_argument_error(frame, 2, "data string too short");
}

// Decodes a number's bits or a string's length prefix from `bytes`, as an integer value.
static sonde_value unpack_integer_bits(const format_reader *self, option field, const char *bytes) {
  size_t size = field.size;
  uint64_t bits = 0;
  for (size_t significance = size < WORD_SIZE ? size : WORD_SIZE; significance-- > 0;) {
    bits = bits << 8 | (uint8_t)bytes[get_byte_index(self, significance, size)];
  }
  int64_t value = field.kind == SIGNED ? extend_sign(bits, size) : (int64_t)bits;

  uint8_t extension = field.kind == SIGNED && value < 0 ? 0xFF : 0;
  for (size_t significance = WORD_SIZE; significance < size; significance++) {
    if ((uint8_t)bytes[get_byte_index(self, significance, size)] != extension) {
      return sl_raise_error(self->frame, "%zu-byte integer does not fit into Lua Integer", size);
    }
  }
  return sonde_integer(value);
}

// Decodes and returns the value of `field` at `*offset` in `data`, and advances `*offset` past it.
// At least `field.size` bytes must remain in `data`.
static sonde_value unpack_value(const format_reader *self, option field, const sl_string *data,
                                size_t *offset) {
  sonde_frame *frame = self->frame;
  const char *bytes = data->bytes + *offset;
  *offset += field.size;
  size_t remaining = data->length - *offset;
  switch (field.kind) {
  case FLOAT: {
    uint64_t bits = unpack_integer_bits(self, field, bytes).bits;
    if (field.size == sizeof(double)) return sonde_value_of(SONDE_FLOAT, bits);
    return sonde_float((float_bits){.bits = (uint32_t)bits}.real);
  }
  case PREFIXED_STRING: {
    size_t length = SL_TRY(unpack_integer_bits(self, field, bytes)).bits;
    if (length > remaining) return raise_truncation_error(frame);
    *offset += length;
    return sl_make_string(frame, bytes + field.size, length);
  }
  case FIXED_STRING: return sl_make_string(frame, bytes, field.size);
  case TERMINATED_STRING: {
    size_t length = strlen(bytes);
    SL_TRY(sl_count_byte_steps(frame, length));
    if (length == remaining)
      return sl_raise_argument_error(frame, 2, "unfinished string for format 'z'");
    *offset += length + 1;
    return sl_make_string(frame, bytes, length);
  }
  default: return unpack_integer_bits(self, field, bytes);
  }
}

sonde_value sl_builtin_string_unpack(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  format_reader self;
  SL_TRY(init_format_reader(&self, frame));
  const sl_string *data = SL_CHECK_STRING(frame, 2);
  size_t offset = sl_get_start_offset(data, SL_GET_INTEGER_OR(frame, 3, 1));
  if (offset > data->length)
    return sl_raise_argument_error(frame, 3, "initial position out of string");

  size_t count = 0;
  while (*self.cursor) {
    option field;
    SL_TRY(read_option(&self, offset, &field));
    if (field.padding + field.size > data->length - offset) return raise_truncation_error(frame);
    offset += field.padding + (has_value(field) ? 0 : field.size);
    if (!has_value(field)) continue;

    // Reserve results for this value and for the final result, the position of the first unread
    // byte.
    if (!sl_reserve_results(state, count + 2)) {
      return sl_raise_error(frame, "stack overflow (too many results)");
    }
    sonde_value value = SL_TRY(unpack_value(&self, field, data, &offset));
    sl_set_field(&state->results[count++], value);
  }
  sl_set_field(&state->results[count], sonde_integer((int64_t)offset + 1));
  return sl_make_results(state, count + 1);
}
