// string.find, match, gmatch and gsub.
#include "library/string_internal.h"
#include "library/string_pattern.h"
#include "nodes/library_intrinsics.h"
#include <string.h>

// Initializes `matcher` to search `subject` for `pattern`. Returns the compiled pattern's userdata,
// which the caller must root across calls to Lua code, or an abrupt completion.
SONDE_INLINE sonde_value init_matcher(sl_matcher *matcher, sonde_frame *frame,
                                      const sl_string *subject, sl_string *pattern,
                                      bool allows_anchor) {
  // The step count must not depend on whether the pattern is cached.
  SL_TRY(sl_count_value_steps(frame, pattern->length));
  sl_userdata *userdata = sl_get_compiled_pattern(sl_get_state(frame), pattern, allows_anchor);
  matcher->accumulator = sl_make_step_accumulator(frame);
  matcher->pattern = userdata ? sl_userdata_get_bytes(userdata) : nullptr;
  matcher->subject = (sl_span){subject->bytes, subject->bytes + subject->length};
  return userdata ? sonde_pointer(SL_USERDATA, userdata) : sl_raise_memory_error(frame);
}

// Captures

static size_t get_span_length(sl_span span) {
  return (size_t)(span.end - span.start);
}

// Returns the number of values that a match yields: the capture count, or 1 (the entire match) for
// a pattern without captures.
static uint32_t get_value_count(const sl_matcher *matcher) {
  return matcher->pattern->capture_count ? matcher->pattern->capture_count : 1;
}

static sl_span get_capture_span(const sl_matcher *matcher, uint32_t index) {
  return matcher->pattern->capture_count ? matcher->captures[index] : matcher->match;
}

static bool is_string_capture(const sl_matcher *matcher, uint32_t index) {
  return !((matcher->pattern->position_mask | matcher->pattern->unclosed_mask) >> index & 1);
}

SONDE_INLINE sonde_value get_capture_value(const sl_matcher *matcher, uint32_t index) {
  sonde_frame *frame = matcher->accumulator.frame;
  sl_span span = get_capture_span(matcher, index);
  if (is_string_capture(matcher, index))
    return sl_make_string(frame, span.start, get_span_length(span));
  if (matcher->pattern->unclosed_mask >> index & 1)
    return sl_raise_error(frame, "unfinished capture");
  return sonde_integer(span.start - matcher->subject.start + 1);
}

// Stores `count` captures in `state->results`, starting at `first_index`. Returns a result list of
// `first_index + count` values.
static sonde_value return_captures(const sl_matcher *matcher, size_t first_index, uint32_t count) {
  sl_state *state = sl_get_state(matcher->accumulator.frame);
  if (!sl_reserve_results(state, first_index + count))
    return sl_raise_memory_error(matcher->accumulator.frame);
  for (uint32_t i = 0; i < count; i++) {
    sl_set_field(&state->results[first_index + i], SL_TRY(get_capture_value(matcher, i)));
  }
  return sl_make_results(state, first_index + count);
}

// string.find and string.match

static const char *find_bytes(const char *cursor, const char *end, const sl_string *needle) {
  // memchr is faster unless the first byte of `needle` is frequent. After MAX_FALSE_STARTS
  // mismatches, use memmem, which is never quadratic.
  constexpr int MAX_FALSE_STARTS = 16;
  size_t length = needle->length;
  if (length == 0) return cursor;
  for (int i = 0; i < MAX_FALSE_STARTS; i++, cursor++) {
    cursor = memchr(cursor, needle->bytes[0], (size_t)(end - cursor));
    if (!cursor || length > (size_t)(end - cursor)) return nullptr;
    if (length == 1 || memcmp(cursor, needle->bytes, length) == 0) return cursor;
  }
  return memmem(cursor, (size_t)(end - cursor), needle->bytes, length);
}

static sonde_value find_plain_substring(sonde_frame *frame, const sl_string *subject, size_t offset,
                                        const sl_string *needle) {
  const char *from = subject->bytes + offset, *end = subject->bytes + subject->length;
  const char *found = find_bytes(from, end, needle);
  SL_TRY(sl_account_bytes(frame, (size_t)((found ? found : end) - from) + needle->length));
  if (!found) return sonde_null();
  int64_t match_offset = found - subject->bytes;
  return SL_RETURN_VALUES(frame, sonde_integer(match_offset + 1),
                          sonde_integer(match_offset + (int64_t)needle->length));
}

SONDE_INLINE sonde_value search_string(sonde_frame *frame, bool is_find) {
  const sl_string *subject = SL_CHECK_STRING(frame, 1);
  sl_string *pattern = SL_CHECK_STRING(frame, 2);
  size_t offset = sl_get_start_offset(subject, SL_GET_INTEGER_OR(frame, 3, 1));
  if (offset > subject->length) return sonde_null();
  if (is_find && (sl_is_true(sl_get_argument(frame, 4)) || !sl_has_metacharacters(pattern))) {
    return find_plain_substring(frame, subject, offset, pattern);
  }

  sl_matcher matcher;
  SL_TRY(init_matcher(&matcher, frame, subject, pattern, true));
  sonde_value found = SL_TRY(sl_find_match(&matcher, subject->bytes + offset));
  SL_TRY(sl_accumulate_steps(&matcher.accumulator, 0));
  if (!sl_is_true(found)) return sonde_null();
  if (!is_find) return return_captures(&matcher, 0, get_value_count(&matcher));

  sl_field *results = sl_get_state(frame)->results;
  sl_set_field(&results[0], sonde_integer(matcher.match.start - subject->bytes + 1));
  sl_set_field(&results[1], sonde_integer(matcher.match.end - subject->bytes));
  return return_captures(&matcher, 2, matcher.pattern->capture_count);
}

static sonde_value builtin_string_find(sonde_frame *frame) {
  return search_string(frame, true);
}

static sonde_value builtin_string_match(sonde_frame *frame) {
  return search_string(frame, false);
}

// string.gmatch

// Upvalue indices of iterate_matches.
enum { SUBJECT, PATTERN, OFFSET, HAS_MATCHED, UPVALUE_COUNT };

static sonde_value iterate_matches(sonde_frame *frame) {
  sl_field *upvalues = sl_get_upvalue(frame, 0);
  const sl_string *subject = sl_as_string(sl_get_field(&upvalues[SUBJECT]));
  sl_string *pattern = sl_as_string(sl_get_field(&upvalues[PATTERN]));
  size_t offset = upvalues[OFFSET].bits;
  if (offset > subject->length) return sl_make_empty_results();

  sl_matcher matcher;
  SL_TRY(init_matcher(&matcher, frame, subject, pattern, false));
  matcher.match.end = subject->bytes + offset;
  sonde_value found =
      SL_TRY(upvalues[HAS_MATCHED].type == SONDE_TRUE ? sl_find_next_match(&matcher)
                                                      : sl_find_match(&matcher, matcher.match.end));
  SL_TRY(sl_accumulate_steps(&matcher.accumulator, 0));
  if (!sl_is_true(found)) return sl_make_empty_results();

  sl_set_field(&upvalues[OFFSET], sonde_integer(matcher.match.end - subject->bytes));
  sl_set_field(&upvalues[HAS_MATCHED], found);
  return return_captures(&matcher, 0, get_value_count(&matcher));
}

static sonde_value builtin_string_gmatch(sonde_frame *frame) {
  const sl_string *subject = SL_CHECK_STRING(frame, 1);
  const sl_string *pattern = SL_CHECK_STRING(frame, 2);
  size_t offset = sl_get_start_offset(subject, SL_GET_INTEGER_OR(frame, 3, 1));

  sonde_value iterator =
      SL_TRY(sl_make_builtin(frame, "(string.gmatch iterator)", iterate_matches, UPVALUE_COUNT));
  sl_field *upvalues = ((sl_native *)sonde_as_pointer(iterator))->upvalues;
  sl_set_field(&upvalues[SUBJECT], sl_string_to_value(subject));
  sl_set_field(&upvalues[PATTERN], sl_string_to_value(pattern));
  sl_set_field(&upvalues[OFFSET], sonde_integer((int64_t)offset));
  return iterator;
}

// string.gsub

typedef struct substitution {
  sl_matcher matcher;
  sl_buffer out;
  // Start of the subject bytes not yet copied to `out`; nullptr before the first replacement.
  const char *pending_start;
} substitution;

static void add_span(sl_buffer *out, sl_span span) {
  sl_buffer_add(out, span.start, get_span_length(span));
}

// Appends the subject bytes from `pending_start` up to the current match to `out`, and advances
// `pending_start` past the match.
static void flush_bytes_before_match(substitution *self) {
  const sl_matcher *matcher = &self->matcher;
  const char *from = self->pending_start ? self->pending_start : matcher->subject.start;
  if (from != matcher->match.start) add_span(&self->out, (sl_span){from, matcher->match.start});
  self->pending_start = matcher->match.end;
}

// Appends the expansion of % followed by `code` in a replacement string.
static sonde_value expand_escape(substitution *self, char code) {
  const sl_matcher *matcher = &self->matcher;
  sonde_frame *frame = matcher->accumulator.frame;
  uint32_t index = (uint32_t)(code - '1');
  if (code == '%') {
    sl_buffer_add_byte(&self->out, '%');
  } else if (code == '0') {
    add_span(&self->out, matcher->match);
  } else if (code < '1' || code > '9') {
    return sl_raise_error(frame, "invalid use of '%%' in replacement string");
  } else if (index >= get_value_count(matcher)) {
    return sl_raise_error(frame, "invalid capture index %%%c", code);
  } else if (is_string_capture(matcher, index)) {
    add_span(&self->out, get_capture_span(matcher, index));
  } else {
    sl_buffer_add_value(&self->out, SL_TRY(get_capture_value(matcher, index)));
  }
  return sonde_null();
}

static sonde_value expand_replacement_template(substitution *self, const sl_string *template) {
  SL_TRY(sl_count_byte_steps(self->out.frame, template->length));
  flush_bytes_before_match(self);
  const char *cursor = template->bytes, *end = cursor + template->length;
  while (cursor < end) {
    const char *escape = cursor;
    while (escape < end && *escape != '%') escape++;
    if (escape != cursor) add_span(&self->out, (sl_span){cursor, escape});
    if (escape == end) break;
    SL_TRY(expand_escape(self, escape[1]));
    cursor = escape + 2;
  }
  return sonde_null();
}

// Returns the replacement for the current match by indexing or calling `replacer`.
static sonde_value lookup_replacement(const sl_matcher *matcher, sonde_value replacer) {
  sonde_frame *frame = matcher->accumulator.frame;
  if (replacer.type == SL_TABLE)
    return sl_get_indexed_value(frame, replacer, SL_TRY(get_capture_value(matcher, 0)));

  sonde_value call[1 + SL_MAX_CAPTURES];
  uint32_t count = get_value_count(matcher);
  call[0] = replacer;
  for (uint32_t i = 0; i < count; i++) call[1 + i] = SL_TRY(get_capture_value(matcher, i));
  return sl_get_first_result(sl_get_state(frame),
                             sl_call_function_in_array(frame, call, 1 + count));
}

static sonde_value replace_match(substitution *self, sonde_value replacer) {
  if (sl_is_string(replacer)) return expand_replacement_template(self, sl_as_string(replacer));

  sonde_value replacement = SL_TRY(lookup_replacement(&self->matcher, replacer));
  if (!sl_is_true(replacement)) return sonde_null();
  if (!sl_is_string(replacement) && !sl_is_number(replacement)) {
    return sl_raise_error(self->out.frame, "invalid replacement value (a %s)",
                          sl_get_type_name(replacement));
  }
  flush_bytes_before_match(self);
  sl_buffer_add_value(&self->out, replacement);
  return sonde_null();
}

static sonde_value check_replacement_argument(sonde_frame *frame, uint32_t argument_number) {
  sonde_value replacer = sl_get_argument(frame, argument_number);
  if (sl_is_string(replacer) || replacer.type == SL_TABLE || sl_is_function(replacer)) {
    return replacer;
  }
  if (sl_is_number(replacer)) return sl_check_string(frame, argument_number);
  return sl_raise_argument_type_error(frame, argument_number, "string/function/table");
}

static sonde_value builtin_string_gsub(sonde_frame *frame) {
  const sl_string *subject = SL_CHECK_STRING(frame, 1);
  sl_string *pattern = SL_CHECK_STRING(frame, 2);
  int64_t limit = SL_GET_INTEGER_OR(frame, 4, INT64_MAX);
  sonde_value replacer = SL_TRY(check_replacement_argument(frame, 3));

  substitution self;
  sl_matcher *matcher = &self.matcher;
  sonde_frame_add_root(frame, SL_TRY(init_matcher(matcher, frame, subject, pattern, true)));
  sl_buffer_init_rooted(&self.out, frame);
  self.pending_start = nullptr;
  if (matcher->pattern->is_anchored && limit > 1) limit = 1;

  int64_t count = 0;
  for (; count < limit && !self.out.has_failed; count++) {
    sonde_value found =
        count ? sl_find_next_match(matcher) : sl_find_match(matcher, subject->bytes);
    if (!sl_is_true(SL_TRY(found))) break;
    size_t length = self.out.length;
    SL_TRY(replace_match(&self, replacer));
    SL_TRY(sl_accumulate_steps(&matcher->accumulator,
                               1 + (self.out.length - length) / SL_BYTES_PER_STEP));
  }

  SL_TRY(sl_accumulate_steps(&matcher->accumulator, 0));
  if (!self.pending_start)
    return SL_RETURN_VALUES(frame, sl_string_to_value(subject), sonde_integer(count));
  add_span(&self.out, (sl_span){self.pending_start, matcher->subject.end});
  sonde_value result = SL_TRY(sl_buffer_finish(&self.out));
  return SL_RETURN_VALUES(frame, result, sonde_integer(count));
}

static const sl_function_entry functions[] = {
    SL_BUILTIN("string.find", builtin_string_find, nullptr),
    SL_BUILTIN("string.gmatch", builtin_string_gmatch, nullptr),
    SL_BUILTIN("string.gsub", builtin_string_gsub, nullptr),
    SL_BUILTIN("string.match", builtin_string_match, nullptr),
    {},
};

sonde_value sl_add_search_functions(sonde_frame *frame, sl_table *library) {
  return sl_add_functions(frame, library, functions, sonde_null());
}
