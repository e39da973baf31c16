// Fast paths of the math, string and table libraries (see sl_fast_path_fn), and helpers that they
// share with the corresponding native functions.
#ifndef SL_LIBRARY_INTRINSICS_H
#define SL_LIBRARY_INTRINSICS_H

#include "core/number.h"

// The following six fast paths never fall back when called with one number argument.
sl_fast_path_fn sl_try_fast_abs, sl_try_fast_sqrt, sl_try_fast_sin, sl_try_fast_cos,
    sl_try_fast_exp, sl_try_fast_log;

// When called with one number argument, the following three fast paths fall back only if the result
// is not representable as an integer.
sl_fast_path_fn sl_try_fast_floor, sl_try_fast_ceil, sl_try_fast_tointeger;

sl_fast_path_fn sl_try_fast_min, sl_try_fast_max, sl_try_fast_fmod, sl_try_fast_ult;
sl_fast_path_fn sl_try_fast_byte, sl_try_fast_char, sl_try_fast_len, sl_try_fast_sub;
sl_fast_path_fn sl_try_fast_insert, sl_try_fast_remove;

// Implements math.fmod for two numbers. Returns the fallback sentinel for integer division by 0.
SONDE_INLINE sonde_value sl_compute_truncated_remainder(sonde_value left, sonde_value right) {
  if (left.type != SONDE_INTEGER || right.type != SONDE_INTEGER) {
    return sonde_float(sl_compute_float_remainder(sl_to_float(left), sl_to_float(right)));
  }
  int64_t divisor = sonde_as_integer(right);
  if (divisor == 0) return sl_make_fallback_sentinel();

  // Handle a divisor of -1 separately, because INT64_MIN % -1 would trap.
  return sonde_integer(divisor == -1 ? 0 : sonde_as_integer(left) % divisor);
}

// Converts a one-based `position`, which counts from the end if negative, to a byte offset. The
// offset may exceed the length of `string`.
SONDE_INLINE size_t sl_get_start_offset(const sl_string *string, int64_t position) {
  int64_t offset = position < 0 ? (int64_t)string->length + position : position - 1;
  return offset > 0 ? (size_t)offset : 0;
}

typedef struct sl_slice {
  const char *bytes;
  size_t length;
} sl_slice;

// Returns the byte range that string.sub selects for positions `first` to `last`.
SONDE_INLINE sl_slice sl_get_slice(const sl_string *string, int64_t first, int64_t last) {
  int64_t length = (int64_t)string->length, start = (int64_t)sl_get_start_offset(string, first);
  int64_t end = last < 0 ? length + last + 1 : last;
  if (end > length) end = length;
  if (end <= start) return (sl_slice){string->bytes, 0};
  return (sl_slice){string->bytes + start, (size_t)(end - start)};
}

#endif
