// Number arithmetic, parsing and formatting, shared by the nodes, the slow paths and the parser.
#ifndef SL_NUMBER_H
#define SL_NUMBER_H

#include "core/table.h"
#include <math.h>

// Converts `real` to an integer in `*out`. Returns false unless `real` is exactly representable as
// an int64_t.
SONDE_INLINE bool sl_float_to_integer(double real, int64_t *out) {
  if (!(real >= -0x1p63 && real < 0x1p63)) return false;
  *out = (int64_t)real;
  return (double)*out == real;
}

// Converts `number`, which must be an integer or a float, to a double.
SONDE_INLINE double sl_to_float(sonde_value number) {
  return number.type == SONDE_INTEGER ? (double)sonde_as_integer(number) : sonde_as_float(number);
}

// Converts `value` to an integer in `*out`. Returns false unless `value` is a number that is
// exactly representable as an int64_t.
SONDE_INLINE bool sl_to_integer(sonde_value value, int64_t *out) {
  *out = sonde_as_integer(value);
  if (value.type == SONDE_INTEGER) return true;
  return value.type == SONDE_FLOAT && sl_float_to_integer(sonde_as_float(value), out);
}

// An operator is identified by its metamethod name, from SL_NAME_ADD to SL_NAME_BNOT.
SONDE_INLINE bool sl_is_bitwise_operator(sl_name operation) {
  return (operation >= SL_NAME_BAND && operation <= SL_NAME_SHR) || operation == SL_NAME_BNOT;
}

SONDE_INLINE bool sl_is_float_only_operator(sl_name operation) {
  return operation == SL_NAME_DIV || operation == SL_NAME_POW;
}

SONDE_INLINE bool sl_is_division_by_zero(sl_name operation, int64_t right) {
  return (operation == SL_NAME_MOD || operation == SL_NAME_IDIV) && right == 0;
}

SONDE_INLINE uint64_t sl_shift_bits_left(uint64_t bits, int64_t distance) {
  if (distance <= -64 || distance >= 64) return 0;
  return distance >= 0 ? bits << distance : bits >> -distance;
}

// Applies `operation` to two integers. Requires that sl_is_float_only_operator and
// sl_is_division_by_zero are both false for the arguments. Unary operators ignore `right`.
SONDE_INLINE int64_t sl_apply_integer_operator(sl_name operation, int64_t left, int64_t right) {
  uint64_t a = (uint64_t)left, b = (uint64_t)right; // unsigned arithmetic wraps around
  switch (operation) {
  case SL_NAME_ADD: return (int64_t)(a + b);
  case SL_NAME_SUB: return (int64_t)(a - b);
  case SL_NAME_MUL: return (int64_t)(a * b);
  case SL_NAME_MOD: {
    if (right == -1) return 0; // INT64_MIN % -1 would trap
    int64_t remainder_value = left % right;
    return remainder_value != 0 && (remainder_value ^ right) < 0 ? remainder_value + right
                                                                 : remainder_value;
  }
  case SL_NAME_IDIV:
    if (right == -1) return (int64_t)(0 - a);
    return left / right - (left % right != 0 && (left ^ right) < 0);
  case SL_NAME_BAND: return (int64_t)(a & b);
  case SL_NAME_BOR: return (int64_t)(a | b);
  case SL_NAME_BXOR: return (int64_t)(a ^ b);
  case SL_NAME_SHL: return (int64_t)sl_shift_bits_left(a, right);
  case SL_NAME_SHR: return (int64_t)sl_shift_bits_left(a, (int64_t)(0 - b));
  case SL_NAME_UNM: return (int64_t)(0 - a);
  default: return (int64_t)~a;
  }
}

[[gnu::const]] double sl_compute_float_modulo(double left, double right);
[[gnu::const]] double sl_compute_float_power(double left, double right);

// sl_add_floats and sl_multiply_floats return `first` if both operands are NaN. A C compiler may
// swap the operands of `+` and `*`, so they use assembly outside the JIT, which preserves the
// order.
SONDE_INLINE double sl_add_floats(double first, double second) {
#ifdef __x86_64__
  if (!sonde_is_compiled()) {
    __asm__("addsd %1, %0" : "+x"(first) : "x"(second));
    return first;
  }
#endif
  return first + second;
}

SONDE_INLINE double sl_multiply_floats(double first, double second) {
#ifdef __x86_64__
  if (!sonde_is_compiled()) {
    __asm__("mulsd %1, %0" : "+x"(first) : "x"(second));
    return first;
  }
#endif
  return first * second;
}

// Returns fmod(left, right). Of two NaNs it returns `left`, as libm does, although the x87
// instruction that GCC substitutes for fmod does not.
SONDE_INLINE double sl_compute_float_remainder(double left, double right) {
  return SONDE_UNLIKELY(isnan(left)) ? left + left : fmod(left, right);
}

// Applies `operation`, which must not be a bitwise operator, to two floats. Negation ignores
// `right`. As in Debian's lua5.4, the sum of two NaNs is `right`, and any other operator returns
// `left`.
SONDE_INLINE double sl_apply_float_operator(sl_name operation, double left, double right) {
  switch (operation) {
  case SL_NAME_ADD: return sl_add_floats(right, left);
  case SL_NAME_SUB: return left - right;
  case SL_NAME_MUL: return sl_multiply_floats(left, right);
  case SL_NAME_MOD: return sl_compute_float_modulo(left, right);
  case SL_NAME_POW: return right == 2 ? left * left : sl_compute_float_power(left, right);
  case SL_NAME_DIV: return left / right;
  case SL_NAME_IDIV: return floor(left / right);
  default: return -left;
  }
}

// Applies `operation` to two numbers. Returns nil if an operand is not a number or the operation
// would raise an error.
[[gnu::const]] sonde_value sl_apply_number_operator(sl_name operation, sonde_value left,
                                                    sonde_value right);

// Returns whether `left < right`, or `left <= right` if `or_equal`. The comparison is exact for any
// combination of integer and float.
[[gnu::const]] bool sl_is_number_less(sonde_value left, sonde_value right, bool or_equal);

// Returns the value of a decimal or hexadecimal digit, or 16 for any other character.
SONDE_INLINE unsigned sl_get_digit_value(char c) {
  if (c >= '0' && c <= '9') return (unsigned)(c - '0');
  char lower = (char)(c | 0x20);
  return lower >= 'a' && lower <= 'f' ? (unsigned)(lower - 'a' + 10) : 16;
}

// Parses `length` bytes of `text` as a numeral with optional surrounding whitespace. Returns nil if
// it is invalid. `text[length]` must be NUL or another byte that cannot continue a numeral.
sonde_value sl_parse_number(const char *text, size_t length);

// Returns `value` if it is a number, its parsed value if it is a string that contains a numeral,
// and otherwise nil.
sonde_value sl_to_number(sonde_value value);

static constexpr size_t SL_NUMBER_BUFFER_SIZE = 48;

// Formats `number` as `tostring` does, NUL-terminated, and returns the length.
size_t sl_format_number(sonde_value number, char out[SL_NUMBER_BUFFER_SIZE]);

#endif
