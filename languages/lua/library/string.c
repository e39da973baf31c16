// Registration of the string library, and its functions that take no pattern or format.
#include "library/load.h"
#include "library/string_builder.h"
#include "library/string_internal.h"
#include "library/string_pattern.h"
#include "nodes/library_intrinsics.h"
#include <ctype.h>
#include <stdckdint.h>
#include <string.h>

static sonde_value builtin_string_len(sonde_frame *frame) {
  return sonde_integer((int64_t)SL_CHECK_STRING(frame, 1)->length);
}

static sonde_value builtin_string_sub(sonde_frame *frame) {
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  int64_t first = SL_CHECK_INTEGER(frame, 2);
  sl_slice slice = sl_get_slice(string, first, SL_GET_INTEGER_OR(frame, 3, -1));
  if (slice.length == string->length) return sl_string_to_value(string);

  return sl_make_string(frame, slice.bytes, slice.length);
}

static sonde_value builtin_string_byte(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  int64_t first = SL_GET_INTEGER_OR(frame, 2, 1);
  sl_slice slice = sl_get_slice(string, first, SL_GET_INTEGER_OR(frame, 3, first));
  if (!sl_reserve_results(state, slice.length)) {
    return sl_raise_error(frame, "stack overflow (string slice too long)");
  }
  SL_TRY(sl_count_value_steps(frame, slice.length));
  for (size_t i = 0; i < slice.length; i++) {
    sl_set_field(&state->results[i], sonde_integer((uint8_t)slice.bytes[i]));
  }
  return sl_make_results(state, slice.length);
}

static sonde_value builtin_string_char(sonde_frame *frame) {
  sl_string_builder builder;
  char *out = sl_string_builder_begin(&builder, frame, frame->argument_count);
  if (!out) return sl_raise_memory_error(frame);
  for (uint32_t argument_number = 1; argument_number <= frame->argument_count; argument_number++) {
    uint64_t code = (uint64_t)SL_CHECK_INTEGER(frame, argument_number);
    if (code > UINT8_MAX)
      return sl_raise_argument_error(frame, argument_number, "value out of range");
    *out++ = (char)code;
  }
  return sl_string_builder_finish(&builder, frame);
}

typedef void transform_fn(char *restrict out, const char *restrict in, size_t length);

// Returns a new string of the same length as argument 1, whose bytes `rewrite` computes from
// argument 1.
SONDE_INLINE sonde_value transform_string(sonde_frame *frame, transform_fn *rewrite) {
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  SL_TRY(sl_account_bytes(frame, string->length));
  sl_string_builder builder;
  char *out = sl_string_builder_begin(&builder, frame, string->length);
  if (!out) return sl_raise_memory_error(frame);
  rewrite(out, string->bytes, string->length);
  return sl_string_builder_finish(&builder, frame);
}

// Copies `in` to `out`, inverting the case of the ASCII letters from `first` to `first` + 25 in a
// vectorizable loop. If `in` has a non-ASCII byte and the locale classifies such bytes, converts
// all of `in` again with the locale-dependent `convert`.
SONDE_INLINE void copy_converted_case(char *restrict out, const char *restrict in, size_t length,
                                      char first, int (*convert)(int)) {
  uint8_t combined_bits = 0;
  for (size_t i = 0; i < length; i++) {
    out[i] = (char)((uint8_t)(in[i] - first) <= 'z' - 'a' ? in[i] ^ ('a' - 'A') : in[i]);
    combined_bits |= (uint8_t)in[i];
  }
  if (combined_bits <= INT8_MAX || sl_has_ascii_ctype()) return;
  for (size_t i = 0; i < length; i++) out[i] = (char)convert((uint8_t)in[i]);
}

static void copy_lowercase(char *restrict out, const char *restrict in, size_t length) {
  copy_converted_case(out, in, length, 'A', tolower);
}

static void copy_uppercase(char *restrict out, const char *restrict in, size_t length) {
  copy_converted_case(out, in, length, 'a', toupper);
}

static void copy_reversed(char *restrict out, const char *restrict in, size_t length) {
  for (size_t i = 0; i < length; i++) out[i] = in[length - 1 - i];
}

static sonde_value builtin_string_lower(sonde_frame *frame) {
  return transform_string(frame, copy_lowercase);
}

static sonde_value builtin_string_upper(sonde_frame *frame) {
  return transform_string(frame, copy_uppercase);
}

static sonde_value builtin_string_reverse(sonde_frame *frame) {
  return transform_string(frame, copy_reversed);
}

// Fills `length` bytes of `out` by repeating its first `period` bytes.
static sonde_value repeat_prefix(sonde_frame *frame, char *out, size_t period, size_t length) {
  constexpr size_t MAX_COPY_BLOCK_SIZE = 64 * 1024;
  sl_step_accumulator accumulator = sl_make_step_accumulator(frame);
  for (size_t filled = period; filled < length;) {
    size_t size = period < length - filled ? period : length - filled;
    memcpy(out + filled, out, size);
    filled += size;
    if (period < MAX_COPY_BLOCK_SIZE) period = filled;
    SL_TRY(sl_accumulate_steps(&accumulator, size / SL_BYTES_PER_STEP));
  }
  return sonde_null();
}

static sonde_value builtin_string_rep(sonde_frame *frame) {
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  int64_t count = SL_CHECK_INTEGER(frame, 2);
  const sl_string *separator =
      sl_is_nil(sl_get_argument(frame, 3)) ? nullptr : SL_CHECK_STRING(frame, 3);
  if (count <= 0) return sl_make_string(frame, "", 0);

  size_t separator_length = separator ? separator->length : 0,
         period = string->length + separator_length, length;
  if (ckd_mul(&length, period, (size_t)count) || length > SL_MAX_RESULT_SIZE) {
    return sl_raise_error(frame, "resulting string too large");
  }
  if (count == 1) return sl_string_to_value(string);
  length -= separator_length;

  sl_string_builder builder;
  char *out = sl_string_builder_begin(&builder, frame, length);
  if (!out) return sl_raise_memory_error(frame);
  memcpy(out, string->bytes, string->length);
  if (separator) memcpy(out + string->length, separator->bytes, separator_length);
  SL_TRY(repeat_prefix(frame, out, period, length));
  return sl_string_builder_finish(&builder, frame);
}

static const sl_function_entry functions[] = {
    SL_BUILTIN("string.byte", builtin_string_byte, sl_try_fast_byte),
    SL_BUILTIN("string.char", builtin_string_char, sl_try_fast_char),
    SL_BUILTIN("string.dump", sl_builtin_string_dump, nullptr),
    SL_BUILTIN("string.format", sl_builtin_string_format, nullptr),
    SL_BUILTIN("string.len", builtin_string_len, sl_try_fast_len),
    SL_BUILTIN("string.lower", builtin_string_lower, nullptr),
    SL_BUILTIN("string.pack", sl_builtin_string_pack, nullptr),
    SL_BUILTIN("string.packsize", sl_builtin_string_packsize, nullptr),
    SL_BUILTIN("string.rep", builtin_string_rep, nullptr),
    SL_BUILTIN("string.reverse", builtin_string_reverse, nullptr),
    SL_BUILTIN("string.sub", builtin_string_sub, sl_try_fast_sub),
    SL_BUILTIN("string.unpack", sl_builtin_string_unpack, nullptr),
    SL_BUILTIN("string.upper", builtin_string_upper, nullptr),
    {},
};

sonde_value sl_open_string(sonde_frame *frame) {
  sonde_value library = SL_TRY(sl_make_library(frame, functions, 4));
  SL_TRY(sl_open_string_metatable(frame, library));
  return sl_add_search_functions(frame, sl_as_table(library));
}
