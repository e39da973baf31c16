// The utf8 library. Its loops rely on a string's NUL terminator, which is not a continuation byte.
#include "library/library.h"
#include <string.h>

constexpr uint32_t MAX_UNICODE = 0x10FFFF;
constexpr uint32_t FIRST_SURROGATE = 0xD800;
constexpr uint32_t LAST_SURROGATE = 0xDFFF;

#define INVALID_CODE "invalid UTF-8 code"

static bool is_continuation(char byte) {
  return ((uint8_t)byte & 0xC0) == 0x80;
}

// Decodes the UTF-8 sequence at `bytes` into `*out`. Returns its length in bytes, or 0 if it is
// invalid. If `is_lax`, accepts any 31-bit code, including surrogates.
SONDE_INLINE size_t decode_sequence(const char *bytes, bool is_lax, uint32_t *out) {
  static const uint32_t min_code[SL_MAX_UTF8 + 1] = {0,       0,        0x80,     0x800,
                                                     0x10000, 0x200000, 0x4000000};
  uint32_t code = *out = (uint8_t)bytes[0];
  if (code < 0x80) return 1;

  size_t length = (size_t)__builtin_clz(~(code << 24)); // the number of leading 1 bits
  if (length < 2 || length > SL_MAX_UTF8) return 0;
  code &= 0x7FU >> length;
  for (size_t i = 1; i < length; i++) {
    if (!is_continuation(bytes[i])) return 0;
    code = code << 6 | ((uint8_t)bytes[i] & 0x3FU);
  }
  bool is_unicode = code <= MAX_UNICODE && (code < FIRST_SURROGATE || code > LAST_SURROGATE);
  *out = code;
  return code >= min_code[length] && (is_lax || is_unicode) ? length : 0;
}

// Converts a negative `position`, which counts from the end of `string`, to a 1-based position, or
// to 0 if it precedes the first byte. Returns any other `position` unchanged.
static int64_t resolve_position(const sl_string *string, int64_t position) {
  if (position >= 0) return position;
  int64_t from_start = (int64_t)string->length + position + 1;
  return from_start > 0 ? from_start : 0;
}

static sonde_value builtin_utf8_char(sonde_frame *frame) {
  sl_buffer out;
  sl_buffer_init(&out, frame);
  for (uint32_t argument_number = 1; argument_number <= frame->argument_count; argument_number++) {
    uint64_t code = (uint64_t)SL_CHECK_INTEGER(frame, argument_number);
    if (code > INT32_MAX)
      return sl_raise_argument_error(frame, argument_number, "value out of range");
    char *destination = sl_buffer_reserve(&out, SL_MAX_UTF8);
    if (destination) out.length += sl_encode_utf8((uint32_t)code, destination);
  }
  return sl_buffer_finish(&out);
}

static sonde_value builtin_utf8_codepoint(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  int64_t first = resolve_position(string, SL_GET_INTEGER_OR(frame, 2, 1));
  int64_t last = resolve_position(string, SL_GET_INTEGER_OR(frame, 3, first));
  bool is_lax = sl_is_true(sl_get_argument(frame, 4));
  if (first < 1) return sl_raise_argument_error(frame, 2, "out of bounds");
  if (last > (int64_t)string->length) return sl_raise_argument_error(frame, 3, "out of bounds");
  if (last >= first && !sl_reserve_results(state, (size_t)(last - first) + 1)) {
    return sl_raise_error(frame, "stack overflow (string slice too long)");
  }

  if (first <= last) SL_TRY(sl_count_value_steps(frame, (size_t)(last - first) + 1));
  size_t count = 0;
  for (size_t offset = (size_t)first - 1; offset < (size_t)last;) {
    uint32_t code;
    size_t length = decode_sequence(string->bytes + offset, is_lax, &code);
    if (!length) return sl_raise_error(frame, INVALID_CODE);
    sl_set_field(&state->results[count++], sonde_integer(code));
    offset += length;
  }
  return sl_make_results(state, count);
}

static bool is_ascii_word(const char *bytes) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  return !(word & UINT64_C(0x8080808080808080));
}

static sonde_value builtin_utf8_len(sonde_frame *frame) {
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  int64_t first = resolve_position(string, SL_GET_INTEGER_OR(frame, 2, 1));
  int64_t last = resolve_position(string, SL_GET_INTEGER_OR(frame, 3, -1));
  bool is_lax = sl_is_true(sl_get_argument(frame, 4));
  if (first < 1 || first - 1 > (int64_t)string->length) {
    return sl_raise_argument_error(frame, 2, "initial position out of bounds");
  }
  if (last > (int64_t)string->length) {
    return sl_raise_argument_error(frame, 3, "final position out of bounds");
  }

  sl_step_accumulator accumulator = sl_make_step_accumulator(frame);
  size_t count = 0;
  for (size_t offset = (size_t)first - 1, end = (size_t)last; offset < end;) {
    const char *cursor = string->bytes + offset;
    if (end - offset >= sizeof(uint64_t) && is_ascii_word(cursor)) {
      offset += sizeof(uint64_t);
      count += sizeof(uint64_t);
    } else {
      uint32_t code;
      size_t length = decode_sequence(cursor, is_lax, &code);
      if (!length) return SL_RETURN_VALUES(frame, sonde_null(), sonde_integer((int64_t)offset + 1));
      offset += length;
      count++;
    }
    SL_TRY(sl_accumulate_steps(&accumulator, 1));
  }
  return sonde_integer((int64_t)count);
}

// Returns the start offset of the sequence that contains the byte at `offset`.
static size_t find_sequence_start(const sl_string *string, size_t offset) {
  while (offset > 0 && is_continuation(string->bytes[offset])) offset--;
  return offset;
}

// Returns the offset of the first UTF-8 sequence that starts at or after `offset`, or the length of
// `string` if there is none.
static size_t find_next_sequence(const sl_string *string, size_t offset) {
  while (is_continuation(string->bytes[offset])) offset++;
  return offset;
}

static sonde_value builtin_utf8_offset(sonde_frame *frame) {
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  int64_t count = SL_CHECK_INTEGER(frame, 2);
  int64_t position = SL_GET_INTEGER_OR(frame, 3, count >= 0 ? 1 : string->length + 1);
  size_t offset = (size_t)resolve_position(string, position) - 1;
  if (offset > string->length) return sl_raise_argument_error(frame, 3, "position out of bounds");
  if (count == 0) {
    size_t start = find_sequence_start(string, offset);
    SL_TRY(sl_count_byte_steps(frame, offset - start));
    return sonde_integer((int64_t)start + 1);
  }
  if (is_continuation(string->bytes[offset])) {
    return sl_raise_error(frame, "initial position is a continuation byte");
  }

  sl_step_accumulator accumulator = sl_make_step_accumulator(frame);
  for (; count < 0; count++) {
    if (offset == 0) return sonde_null();
    size_t end = offset;
    offset = find_sequence_start(string, end - 1);
    SL_TRY(sl_accumulate_steps(&accumulator, 1 + (end - offset) / SL_BYTES_PER_STEP));
  }
  for (; count > 1; count--) {
    if (offset == string->length) return sonde_null();
    size_t start = offset;
    offset = find_next_sequence(string, start + 1);
    SL_TRY(sl_accumulate_steps(&accumulator, 1 + (offset - start) / SL_BYTES_PER_STEP));
  }
  return sonde_integer((int64_t)offset + 1);
}

// Returns the position and code point of the first UTF-8 sequence that starts after the position in
// argument 2, or no results at the end of the string.
SONDE_INLINE sonde_value iterate_codes(sonde_frame *frame, bool is_lax) {
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  sonde_value control = sl_get_argument(frame, 2);
  int64_t previous = sonde_as_integer(control);
  if (control.type != SONDE_INTEGER &&
      !sl_to_integer(SL_TRY(sl_coerce_to_number(frame, control)), &previous)) {
    previous = 0;
  }
  if ((size_t)previous >= string->length) return sl_make_empty_results();
  size_t offset = find_next_sequence(string, (size_t)previous);
  SL_TRY(sl_count_byte_steps(frame, offset - (size_t)previous));
  if (offset == string->length) return sl_make_empty_results();

  uint32_t code;
  size_t length = decode_sequence(string->bytes + offset, is_lax, &code);
  if (!length || is_continuation(string->bytes[offset + length])) {
    return sl_raise_error(frame, INVALID_CODE);
  }
  return SL_RETURN_VALUES(frame, sonde_integer((int64_t)offset + 1), sonde_integer(code));
}

static sonde_value iterate_codes_strict(sonde_frame *frame) {
  return iterate_codes(frame, false);
}

static sonde_value iterate_codes_lax(sonde_frame *frame) {
  return iterate_codes(frame, true);
}

static sonde_value builtin_utf8_codes(sonde_frame *frame) {
  const sl_string *string = SL_CHECK_STRING(frame, 1);
  if (is_continuation(string->bytes[0])) return sl_raise_argument_error(frame, 1, INVALID_CODE);
  static const sl_function_entry iterators[] = {
      SL_BUILTIN("(utf8.codes iterator)", iterate_codes_strict, nullptr),
      SL_BUILTIN("(utf8.codes iterator)", iterate_codes_lax, nullptr),
  };
  sonde_value iterator = sl_builtin_to_value(&iterators[sl_is_true(sl_get_argument(frame, 2))]);
  return SL_RETURN_VALUES(frame, iterator, sl_string_to_value(string), sonde_integer(0));
}

static const sl_function_entry functions[] = {
    SL_BUILTIN("utf8.char", builtin_utf8_char, nullptr),
    SL_BUILTIN("utf8.codepoint", builtin_utf8_codepoint, nullptr),
    SL_BUILTIN("utf8.codes", builtin_utf8_codes, nullptr),
    SL_BUILTIN("utf8.len", builtin_utf8_len, nullptr),
    SL_BUILTIN("utf8.offset", builtin_utf8_offset, nullptr),
    {},
};

sonde_value sl_open_utf8(sonde_frame *frame) {
  static const char pattern[] = "[\0-\x7F\xC2-\xFD][\x80-\xBF]*";
  sonde_value library = SL_TRY(sl_make_library(frame, functions, 1));
  SL_TRY(sl_set_named_field(frame, sl_as_table(library), "charpattern",
                            sl_make_string(frame, pattern, sizeof pattern - 1)));
  return library;
}
