#include "core/number.h"
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

double sl_compute_float_modulo(double left, double right) {
  double remainder_value = sl_compute_float_remainder(left, right);
  return remainder_value != 0 && (remainder_value < 0) != (right < 0) ? remainder_value + right
                                                                      : remainder_value;
}

double sl_compute_float_power(double left, double right) {
  return pow(left, right);
}

sonde_value sl_apply_number_operator(sl_name operation, sonde_value left, sonde_value right) {
  if (!sl_is_number(left) || !sl_is_number(right)) return sonde_null();
  int64_t a = sonde_as_integer(left), b = sonde_as_integer(right);
  if (sl_is_bitwise_operator(operation)) {
    if (!sl_to_integer(left, &a) || !sl_to_integer(right, &b)) return sonde_null();
  } else if (left.type == SONDE_FLOAT || right.type == SONDE_FLOAT ||
             sl_is_float_only_operator(operation)) {
    return sonde_float(sl_apply_float_operator(operation, sl_to_float(left), sl_to_float(right)));
  }
  if (sl_is_division_by_zero(operation, b)) return sonde_null();
  return sonde_integer(sl_apply_integer_operator(operation, a, b));
}

// A long double represents every int64_t and every double exactly.
static long double to_long_double(sonde_value number) {
  static_assert(__LDBL_MANT_DIG__ >= 64, "long double is too narrow");
  if (number.type == SONDE_INTEGER) return (long double)sonde_as_integer(number);
  return sonde_as_float(number);
}

bool sl_is_number_less(sonde_value left, sonde_value right, bool or_equal) {
  return or_equal ? to_long_double(left) <= to_long_double(right)
                  : to_long_double(left) < to_long_double(right);
}

static bool is_space(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}

// Parses the digits from `digits` to `end` into `*out`. A hexadecimal integer wraps around on
// overflow. Returns false for an invalid digit or a decimal overflow; the caller then parses the
// text as a float.
static bool parse_integer(const char *digits, const char *end, bool is_negative, int64_t *out) {
  bool is_hex = end - digits > 2 && digits[0] == '0' && (digits[1] | 0x20) == 'x';
  uint64_t base = is_hex ? 16 : 10, value = 0, max_magnitude = (uint64_t)INT64_MAX + is_negative;
  for (const char *c = is_hex ? digits + 2 : digits; c < end; c++) {
    unsigned digit = sl_get_digit_value(*c);
    if (digit >= base || (!is_hex && value > (max_magnitude - digit) / 10)) return false;
    value = value * base + digit;
  }
  *out = (int64_t)(is_negative ? 0 - value : value);
  return true;
}

sonde_value sl_parse_number(const char *text, size_t length) {
  const char *end = text + length;
  while (text < end && is_space(*text)) text++;
  while (text < end && is_space(end[-1])) end--;
  const char *digits = text < end && (*text == '-' || *text == '+') ? text + 1 : text;
  // Reject "inf" and "nan", which strtod would accept.
  if (digits == end ||
      (sl_get_digit_value(*digits) > 9 && *digits != '.' && *digits != nl_langinfo(RADIXCHAR)[0]))
    return sonde_null();

  int64_t integer;
  if (parse_integer(digits, end, *text == '-', &integer)) return sonde_integer(integer);
  char *parse_end;
  locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr); // glibc returns a static object for "C"
  double real = strtod_l(text, &parse_end, c_locale);
  freelocale(c_locale);
  if (parse_end != end) real = strtod(text, &parse_end); // retry with the current locale
  return parse_end == end ? sonde_float(real) : sonde_null();
}

sonde_value sl_to_number(sonde_value value) {
  if (sl_is_number(value)) return value;
  if (!sl_is_string(value)) return sonde_null();
  return sl_parse_number(sl_as_string(value)->bytes, sl_as_string(value)->length);
}

static size_t format_integer(int64_t integer, char *out) {
  uint64_t magnitude = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer;
  size_t length = integer < 0 ? 2 : 1;
  for (uint64_t power = 10; power <= magnitude; power *= 10) length++;
  out[0] = '-';
  out[length] = '\0';
  char *cursor = out + length;
  do {
    *--cursor = (char)('0' + magnitude % 10);
    magnitude /= 10;
  } while (magnitude != 0);
  return length;
}

size_t sl_format_number(sonde_value number, char out[SL_NUMBER_BUFFER_SIZE]) {
  if (number.type == SONDE_INTEGER) return format_integer(sonde_as_integer(number), out);
  double real = sonde_as_float(number);
  int64_t integer;
  size_t length = real != 0 && fabs(real) < 1e14 && sl_float_to_integer(real, &integer)
                      ? format_integer(integer, out)
                      : (size_t)snprintf(out, SL_NUMBER_BUFFER_SIZE, "%.14g", real);
  if (strspn(out, "-0123456789") < length) return length;
  // Append ".0", with the locale's decimal point, to distinguish the float from an integer.
  out[length] = nl_langinfo(RADIXCHAR)[0];
  memcpy(out + length + 1, "0", sizeof "0");
  return length + 2;
}
