// string.format. Integers and common float formats are converted without snprintf.
#include "library/string_internal.h"
#include <langinfo.h>
#include <string.h>

// Conversion specifications

enum {
  LEFT = 1 << 0,      // the '-' flag
  PLUS = 1 << 1,      // the '+' flag
  SPACE = 1 << 2,     // the ' ' flag
  ALTERNATE = 1 << 3, // the '#' flag
  ZEROS = 1 << 4,     // the '0' flag
  PRECISION = 1 << 5,
  MALFORMED = 1 << 6, // the modifiers have invalid syntax; no conversion allows this flag
  ANY_MODIFIER = MALFORMED - 1,
};

constexpr int MAX_MODIFIERS = 20; // maximum bytes between the % and the conversion letter

typedef struct conversion {
  const char *text; // points to the % in the format string
  int length;       // bytes in `text`, including the conversion letter
  char letter;
  unsigned modifiers;
  size_t width, precision; // `width` and `precision` are each less than 100
} conversion;

static bool is_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

static unsigned get_modifier_flag(char byte) {
  switch (byte) {
  case '-': return LEFT;
  case '+': return PLUS;
  case ' ': return SPACE;
  case '#': return ALTERNATE;
  case '0': return ZEROS;
  default: return 0;
  }
}

static const char *read_two_digits(const char *cursor, size_t *out) {
  for (int i = 0; i < 2 && is_digit(*cursor); i++) *out = *out * 10 + (size_t)(*cursor++ - '0');
  return cursor;
}

// Parses the conversion specification at `percent` into `out`. Returns false if its modifiers
// exceed MAX_MODIFIERS bytes.
static bool read_conversion(const char *percent, conversion *out) {
  *out = (conversion){.text = percent};
  const char *cursor = percent + 1;
  if (*cursor < 'A') {
    while (get_modifier_flag(*cursor)) out->modifiers |= get_modifier_flag(*cursor++);
    cursor = read_two_digits(cursor, &out->width);
    if (*cursor == '.') {
      out->modifiers |= PRECISION;
      cursor = read_two_digits(cursor + 1, &out->precision);
    }
    for (; get_modifier_flag(*cursor) || is_digit(*cursor) || *cursor == '.'; cursor++)
      out->modifiers |= MALFORMED;
    if (cursor - (percent + 1) > MAX_MODIFIERS) return false;
  }
  out->letter = *cursor;
  out->length = (int)(cursor + 1 - percent);
  return true;
}

static sonde_value check_modifiers(sonde_frame *frame, const conversion *spec, unsigned allowed) {
  if (!(spec->modifiers & ~allowed)) return sonde_null();
  return sl_raise_error(frame, "invalid conversion specification: '%.*s'", spec->length,
                        spec->text);
}

// Padding and digit output

static void add_padded_field(sl_buffer *out, const conversion *spec, const char *bytes,
                             size_t length) {
  size_t padding = spec->width > length ? spec->width - length : 0;
  if (!(spec->modifiers & LEFT)) sl_buffer_add_copies(out, ' ', padding);
  sl_buffer_add(out, bytes, length);
  if (spec->modifiers & LEFT) sl_buffer_add_copies(out, ' ', padding);
}

// A formatted number, built from right to left at the end of `buffer`.
typedef struct numeral {
  size_t length;
  char buffer[128]; // fits the maximum field width plus a prefix
} numeral;

static char *get_numeral_text(numeral *self) {
  return self->buffer + sizeof self->buffer - self->length;
}

static void prepend_byte(numeral *self, char byte) {
  self->length++;
  *get_numeral_text(self) = byte;
}

static void pad_numeral_with_zeros(numeral *self, size_t length) {
  while (self->length < length) prepend_byte(self, '0');
}

// Prepends the digits of `value` in `base` to `self`. Prepends nothing if `value` is 0.
SONDE_INLINE void prepend_digits(numeral *self, uint64_t value, unsigned base, bool is_upper) {
  const char *digits = is_upper ? "0123456789ABCDEF" : "0123456789abcdef";
  char *end = get_numeral_text(self), *cursor = end;
  for (; value; value /= base) *--cursor = digits[value % base];
  self->length += (size_t)(end - cursor);
}

static const char *get_sign_prefix(const conversion *spec, bool is_negative) {
  if (is_negative) return "-";
  if (spec->modifiers & PLUS) return "+";
  return spec->modifiers & SPACE ? " " : "";
}

// Appends `prefix` and `text` to `out`, padded to `spec->width`. `prefix` is at most two bytes
// long, and precedes any zero padding.
static void add_numeral(sl_buffer *out, const conversion *spec, const char *prefix, numeral *text) {
  size_t prefix_length = prefix[0] ? 1 + (size_t)(prefix[1] != '\0') : 0;
  if ((spec->modifiers & (ZEROS | LEFT)) == ZEROS && spec->width > prefix_length) {
    pad_numeral_with_zeros(text, spec->width - prefix_length);
  }
  while (prefix_length > 0) prepend_byte(text, prefix[--prefix_length]);
  add_padded_field(out, spec, get_numeral_text(text), text->length);
}

// Integer conversions

static void add_integer(sl_buffer *out, conversion *spec, int64_t value) {
  numeral text;
  text.length = 0;
  uint64_t bits = (uint64_t)value;
  const char *prefix = "";
  bool is_alternate = spec->modifiers & ALTERNATE;
  switch (spec->letter) {
  case 'o':
    prepend_digits(&text, bits, 8, false);
    if (is_alternate) prepend_byte(&text, '0');
    break;
  case 'x':
  case 'X':
    prepend_digits(&text, bits, 16, spec->letter == 'X');
    if (is_alternate && bits) prefix = spec->letter == 'X' ? "0X" : "0x";
    break;
  case 'u': prepend_digits(&text, bits, 10, false); break;
  default:
    prepend_digits(&text, value < 0 ? 0 - bits : bits, 10, false);
    prefix = get_sign_prefix(spec, value < 0);
  }
  pad_numeral_with_zeros(&text, spec->modifiers & PRECISION ? spec->precision : 1);
  if (spec->modifiers & PRECISION) spec->modifiers &= ~(unsigned)ZEROS;
  add_numeral(out, spec, prefix, &text);
}

static sonde_value format_integer_argument(sl_buffer *out, conversion *spec,
                                           uint32_t argument_number, unsigned flags) {
  int64_t value = SL_CHECK_INTEGER(out->frame, argument_number);
  SL_TRY(check_modifiers(out->frame, spec, flags | LEFT | ZEROS | PRECISION));
  add_integer(out, spec, value);
  return sonde_null();
}

// Float conversions. A mantissa times a power of ten up to 10^19 fits in 128 bits, so one
// multiplication yields the exact digits of a float whose scaled value fits in 64 bits.

constexpr size_t MAX_DECIMALS = 19;
constexpr size_t MAX_SIGNIFICANT = 17;
constexpr size_t DEFAULT_PRECISION = 6;

static uint64_t get_power_of_ten(size_t exponent) {
  uint64_t power = 1;
  while (exponent-- > 0) power *= 10;
  return power;
}

// Returns `magnitude` * `scale`, rounded half to even. Returns UINT64_MAX if the product overflows,
// or if a nonzero `magnitude` is outside [2^-70, 2^52).
static uint64_t round_scaled_magnitude(double magnitude, uint64_t scale) {
  if (magnitude == 0) return 0;
  if (!(magnitude >= 0x1p-70 && magnitude < 0x1p52)) return UINT64_MAX;
  uint64_t bits = sonde_float(magnitude).bits, hidden_bit = UINT64_C(1) << 52;
  unsigned shift = 1075 - (unsigned)(bits >> 52); // magnitude = mantissa / 2^shift
  unsigned __int128 product = (unsigned __int128)(bits % hidden_bit + hidden_bit) * scale;
  unsigned __int128 half = (unsigned __int128)1 << (shift - 1);
  unsigned __int128 rounded = (product + half - 1 + (product >> shift & 1)) >> shift;
  return rounded < UINT64_MAX ? (uint64_t)rounded : UINT64_MAX;
}

// Returns the digits that %g prints for `magnitude`, as an integer, and stores the number of
// fractional digits in `*decimals`. Returns UINT64_MAX if %g would use an exponent, or if
// `magnitude` or `precision` is outside the range of the fast path.
static uint64_t get_significant_digits(double magnitude, size_t precision, size_t *decimals) {
  if (precision > MAX_SIGNIFICANT || (magnitude < 1e-4 && magnitude != 0)) return UINT64_MAX;
  *decimals = magnitude < 1 ? precision + 3 : precision - 1;
  if (*decimals > MAX_DECIMALS) return UINT64_MAX;

  uint64_t limit = get_power_of_ten(precision), scale = get_power_of_ten(*decimals), digits;
  for (; (digits = round_scaled_magnitude(magnitude, scale)) >= limit; scale /= 10) {
    if ((*decimals)-- == 0) return UINT64_MAX;
  }
  for (; *decimals > 0 && digits % 10 == 0; digits /= 10) (*decimals)--;
  return digits;
}

// Appends `value` to `out` without snprintf, for common %f and %g conversions. Returns false, with
// `out` unchanged, if `spec` or `value` requires snprintf.
static bool try_add_simple_float(sl_buffer *out, const conversion *spec, double value) {
  size_t decimals = spec->modifiers & PRECISION ? spec->precision : DEFAULT_PRECISION;
  uint64_t digits = UINT64_MAX;
  if (spec->letter == 'f' && decimals <= MAX_DECIMALS) {
    digits = round_scaled_magnitude(fabs(value), get_power_of_ten(decimals));
  } else if (spec->letter == 'g') {
    digits = get_significant_digits(fabs(value), decimals ? decimals : 1, &decimals);
  }
  const char *point = nl_langinfo(RADIXCHAR);
  if (digits == UINT64_MAX || (spec->modifiers & ALTERNATE) || point[1]) return false;

  numeral text;
  text.length = 0;
  for (size_t i = 0; i < decimals; i++, digits /= 10)
    prepend_byte(&text, (char)('0' + digits % 10));
  if (decimals) prepend_byte(&text, point[0]);
  if (!digits) prepend_byte(&text, '0');
  prepend_digits(&text, digits, 10, false);
  add_numeral(out, spec, get_sign_prefix(spec, signbit(value)), &text);
  return true;
}

static void add_float(sl_buffer *out, const conversion *spec, double value) {
  if (try_add_simple_float(out, spec, value)) return;
  char format[sizeof "%f" + MAX_MODIFIERS] = {};
  memcpy(format, spec->text, (size_t)spec->length);
  char text[512]; // at most 309 integer digits and 99 fractional digits
  int length = snprintf(text, sizeof text, format, value);
  if (length > 0) sl_buffer_add(out, text, (size_t)length);
}

// Literals (%q)

static void add_quoted_string(sl_buffer *out, const sl_string *string) {
  const char *unescaped_start = string->bytes, *end = unescaped_start + string->length;
  sl_buffer_add_byte(out, '"');
  for (const char *cursor = unescaped_start; cursor < end; cursor++) {
    uint8_t byte = (uint8_t)*cursor;
    bool is_control = (byte < ' ' && byte != '\n') || byte == 0x7F;
    if (!is_control && byte != '"' && byte != '\\' && byte != '\n') continue;
    sl_buffer_add(out, unescaped_start, (size_t)(cursor - unescaped_start));
    sl_buffer_add_byte(out, '\\');
    unescaped_start = cursor + is_control;
    if (is_control) {
      conversion code = {.letter = 'd', .modifiers = ZEROS, .width = is_digit(cursor[1]) ? 3 : 1};
      add_integer(out, &code, byte);
    }
  }
  sl_buffer_add(out, unescaped_start, (size_t)(end - unescaped_start));
  sl_buffer_add_byte(out, '"');
}

static void add_float_literal(sl_buffer *out, double value) {
  if (isnan(value)) {
    sl_buffer_add_c_string(out, "(0/0)");
  } else if (isinf(value)) {
    sl_buffer_add_c_string(out, value < 0 ? "-1e9999" : "1e9999");
  } else {
    char text[SL_NUMBER_BUFFER_SIZE];
    (void)snprintf(text, sizeof text, "%a", value);
    char *point = strchr(text, nl_langinfo(RADIXCHAR)[0]);
    if (point) *point = '.';
    sl_buffer_add_c_string(out, text);
  }
}

static sonde_value format_literal_argument(sl_buffer *out, uint32_t argument_number) {
  sonde_value value = sl_get_argument(out->frame, argument_number);
  switch (value.type) {
  case SONDE_NULL: sl_buffer_add_c_string(out, "nil"); break;
  case SONDE_FALSE: sl_buffer_add_c_string(out, "false"); break;
  case SONDE_TRUE: sl_buffer_add_c_string(out, "true"); break;
  case SONDE_INTEGER:
    if (sonde_as_integer(value) == INT64_MIN) {
      // Use hexadecimal, because Lua would parse the decimal literal of INT64_MIN as a float.
      sl_buffer_add_c_string(out, "0x8000000000000000");
    } else {
      sl_buffer_add_value(out, value);
    }
    break;
  case SONDE_FLOAT: add_float_literal(out, sonde_as_float(value)); break;
  case SL_SHORT_STRING:
  case SL_LONG_STRING: add_quoted_string(out, sl_as_string(value)); break;
  default: return sl_raise_argument_error(out->frame, argument_number, "value has no literal form");
  }
  return sonde_null();
}

// Strings, pointers and dispatch

static sonde_value format_string_argument(sl_buffer *out, const conversion *spec,
                                          uint32_t argument_number) {
  sonde_frame *frame = out->frame;
  sonde_value value = sl_get_argument(frame, argument_number);
  bool has_no_modifiers = spec->length == 2;
  bool is_used_directly =
      (sl_is_string(value) || (has_no_modifiers && sl_is_number(value))) &&
      sl_is_nil(sl_get_metamethod(sl_get_state(frame), value, SL_NAME_TOSTRING));
  if (!is_used_directly) value = SL_TRY(sl_to_string(frame, value));
  if (has_no_modifiers) {
    sl_buffer_add_value(out, value);
    return sonde_null();
  }

  const sl_string *string = sl_as_string(value);
  size_t length = string->length;
  SL_TRY(sl_count_byte_steps(frame, length));
  if (memchr(string->bytes, '\0', length)) {
    return sl_raise_argument_error(frame, argument_number, "string contains zeros");
  }
  SL_TRY(check_modifiers(frame, spec, LEFT | PRECISION));
  if ((spec->modifiers & PRECISION) && spec->precision < length) length = spec->precision;
  add_padded_field(out, spec, string->bytes, length);
  return sonde_null();
}

static void add_address(sl_buffer *out, const conversion *spec, sonde_value value) {
  const void *address = sl_get_address(value);
  char text[32] = "(null)";
  if (address) (void)snprintf(text, sizeof text, "%p", address);
  add_padded_field(out, spec, text, strlen(text));
}

static sonde_value format_argument(sl_buffer *out, conversion *spec, uint32_t argument_number) {
  sonde_frame *frame = out->frame;
  switch (spec->letter) {
  case 's': return format_string_argument(out, spec, argument_number);
  case 'd':
  case 'i': return format_integer_argument(out, spec, argument_number, PLUS | SPACE);
  case 'u': return format_integer_argument(out, spec, argument_number, 0);
  case 'o':
  case 'x':
  case 'X': return format_integer_argument(out, spec, argument_number, ALTERNATE);
  case 'a':
  case 'A':
    SL_TRY(check_modifiers(frame, spec, ANY_MODIFIER));
    add_float(out, spec, SL_CHECK_FLOAT(frame, argument_number));
    return sonde_null();
  case 'e':
  case 'E':
  case 'f':
  case 'g':
  case 'G': {
    double value = SL_CHECK_FLOAT(frame, argument_number);
    SL_TRY(check_modifiers(frame, spec, ANY_MODIFIER));
    add_float(out, spec, value);
    return sonde_null();
  }
  case 'c': {
    SL_TRY(check_modifiers(frame, spec, LEFT));
    char byte = (char)SL_CHECK_INTEGER(frame, argument_number);
    add_padded_field(out, spec, &byte, 1);
    return sonde_null();
  }
  case 'p':
    SL_TRY(check_modifiers(frame, spec, LEFT));
    add_address(out, spec, sl_get_argument(frame, argument_number));
    return sonde_null();
  case 'q':
    if (spec->length > 2) return sl_raise_error(frame, "specifier '%%q' cannot have modifiers");
    return format_literal_argument(out, argument_number);
  default:
    return sl_raise_error(frame, "invalid conversion '%.*s' to 'format'", spec->length, spec->text);
  }
}

sonde_value sl_builtin_string_format(sonde_frame *frame) {
  const sl_string *format = SL_CHECK_STRING(frame, 1);
  const char *cursor = format->bytes, *end = cursor + format->length;
  uint32_t argument_number = 1;
  sl_step_accumulator accumulator = sl_make_step_accumulator(frame);
  sl_buffer out;
  sl_buffer_init_rooted(&out, frame);

  while (cursor < end) {
    size_t length = out.length;
    if (*cursor != '%') {
      const char *text = cursor++;
      while (cursor < end && *cursor != '%') cursor++;
      sl_buffer_add(&out, text, (size_t)(cursor - text));
    } else if (cursor[1] == '%') {
      sl_buffer_add_byte(&out, '%');
      cursor += 2;
    } else {
      if (++argument_number > frame->argument_count)
        return sl_raise_argument_error(frame, argument_number, "no value");
      conversion spec;
      if (!read_conversion(cursor, &spec))
        return sl_raise_error(frame, "invalid format (too long)");
      SL_TRY(format_argument(&out, &spec, argument_number));
      cursor += spec.length;
    }
    SL_TRY(sl_accumulate_steps(&accumulator, 1 + (out.length - length) / SL_BYTES_PER_STEP));
  }
  return sl_buffer_finish(&out);
}
