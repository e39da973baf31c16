// table.sort: a merge sort of a private copy of the list.
//
// Comparator calls dominate the cost, and merge sort makes fewer comparisons than quicksort: at
// most about n log n, and little more than n for sorted input. A comparator that is inconsistent or
// modifies the list cannot corrupt the copy.
#include "library/sequence_access.h"
#include <locale.h>
#include <string.h>
#include <sys/param.h>

typedef enum ordering {
  BY_INTEGER,
  BY_FLOAT,
  BY_STRING,   // bytewise comparison; used only in the C collation locale
  BY_OPERATOR, // the generic `<` operator, with metamethods
  BY_FUNCTION,
} ordering;

typedef struct sorter {
  sl_step_accumulator accumulator;
  ordering order;
  sonde_value function;
  sl_field *scratch; // merge buffer for half of the elements; reachable by the collector
} sorter;

static ordering get_element_ordering(sonde_value element) {
  if (element.type == SONDE_INTEGER) return BY_INTEGER;
  if (element.type == SONDE_FLOAT) return BY_FLOAT;
  return sl_is_string(element) ? BY_STRING : BY_OPERATOR;
}

static ordering select_ordering(const sl_field *elements, size_t count) {
  ordering order = get_element_ordering(sl_get_field(&elements[0]));
  for (size_t i = 1; i < count; i++) {
    if (get_element_ordering(sl_get_field(&elements[i])) != order) return BY_OPERATOR;
  }
  return order == BY_STRING && strcmp(setlocale(LC_COLLATE, nullptr), "C") != 0 ? BY_OPERATOR
                                                                                : order;
}

SONDE_INLINE bool is_string_less(const sl_string *a, const sl_string *b) {
  if (a->bytes[0] != b->bytes[0]) return (uint8_t)a->bytes[0] < (uint8_t)b->bytes[0];
  int order = memcmp(a->bytes, b->bytes, a->length < b->length ? a->length : b->length);
  return order ? order < 0 : a->length < b->length;
}

// Returns a truthy value if `left` sorts before `right`, and otherwise a falsy value. If the
// comparison completes abruptly, returns that completion.
SONDE_INLINE sonde_value is_less_than(sorter *self, ordering order, const sl_field *left,
                                      const sl_field *right) {
  sonde_frame *frame = self->accumulator.frame;
  sonde_value a = sl_get_field(left), b = sl_get_field(right);
  if (order > BY_FLOAT && SONDE_UNLIKELY(a.type == SL_LONG_STRING) && b.type == SL_LONG_STRING) {
    size_t length = MIN(sl_as_string(a)->length, sl_as_string(b)->length);
    SL_TRY(sl_accumulate_steps(&self->accumulator, length / SL_BYTES_PER_STEP));
  }
  switch (order) {
  case BY_INTEGER: return sonde_boolean(sonde_as_integer(a) < sonde_as_integer(b));
  case BY_FLOAT: return sonde_boolean(sonde_as_float(a) < sonde_as_float(b));
  case BY_STRING: return sonde_boolean(is_string_less(sl_as_string(a), sl_as_string(b)));
  case BY_OPERATOR: return sl_compare_values_less(frame, a, b, false);
  default:
    return sl_get_first_result(sl_get_state(frame), SL_CALL_FUNCTION(frame, self->function, a, b));
  }
}

// Merges the sorted runs [`out`, `right`) and [`right`, `end`). `order` is a compile-time constant,
// so inlining specializes the loop for each ordering.
SONDE_INLINE sonde_value merge_runs(sorter *self, ordering order, sl_field *out,
                                    const sl_field *right, const sl_field *end) {
  // Skip the merge if the runs are already in order. Ranges shorter than MIN_PRESORTED_CHECK_LENGTH
  // elements are not checked, because they are rarely in order and are cheap to merge.
  constexpr ptrdiff_t MIN_PRESORTED_CHECK_LENGTH = 8;
  if (end - out >= MIN_PRESORTED_CHECK_LENGTH &&
      !sl_is_true(SL_TRY(is_less_than(self, order, right, right - 1)))) {
    return sonde_null();
  }

  size_t left_count = (size_t)(right - out);
  const sl_field *left = memcpy(self->scratch, out, left_count * sizeof *out);
  const sl_field *left_end = left + left_count;
  while (left < left_end && right < end) {
    // Select the next element without a branch, which would be mispredicted half of the time on
    // random input.
    bool takes_right = sl_is_true(SL_TRY(is_less_than(self, order, right, left)));
    *out++ = *(takes_right ? right : left);
    right += takes_right;
    left += !takes_right;
    if (order > BY_FLOAT) SL_TRY(sl_accumulate_steps(&self->accumulator, 1));
  }
  while (left < left_end) *out++ = *left++;
  return order > BY_FLOAT ? sonde_null() : sl_accumulate_steps(&self->accumulator, left_count);
}

static sonde_value sort_elements(sorter *self, sl_field *elements, size_t count) {
  size_t half = (count + 1) / 2;
  sl_field *right = elements + half, *end = elements + count;
  if (half > 1) SL_TRY(sort_elements(self, elements, half));
  if (count - half > 1) SL_TRY(sort_elements(self, right, count - half));
  switch (self->order) {
  case BY_INTEGER: return merge_runs(self, BY_INTEGER, elements, right, end);
  case BY_FLOAT: return merge_runs(self, BY_FLOAT, elements, right, end);
  case BY_STRING: return merge_runs(self, BY_STRING, elements, right, end);
  case BY_OPERATOR: return merge_runs(self, BY_OPERATOR, elements, right, end);
  default: return merge_runs(self, BY_FUNCTION, elements, right, end);
  }
}

// Raises an error if the last element compares less than the first, which no valid order allows. A
// stricter check would reject programs that work in stock Lua, which usually tolerates `<=`, and
// accepts any comparator for lists of up to MAX_UNCHECKED_LENGTH elements.
static sonde_value check_sort_order(sorter *self, const sl_field *elements, size_t count) {
  constexpr size_t MAX_UNCHECKED_LENGTH = 3;
  if (count <= MAX_UNCHECKED_LENGTH || self->order < BY_OPERATOR) return sonde_null();
  sonde_value is_inconsistent =
      SL_TRY(is_less_than(self, self->order, &elements[count - 1], &elements[0]));
  if (!sl_is_true(is_inconsistent)) return sonde_null();
  return sl_raise_error(self->accumulator.frame, "invalid order function for sorting");
}

sonde_value sl_builtin_table_sort(sonde_frame *frame) {
  sonde_value list =
      SL_TRY(sl_check_list(frame, 1, SL_ACCESS_READ | SL_ACCESS_WRITE | SL_ACCESS_LENGTH));
  int64_t length = sonde_as_integer(SL_TRY(sl_list_get_length(frame, list)));
  if (length < 2) return sl_make_empty_results();
  if (length >= INT32_MAX) return sl_raise_argument_error(frame, 1, "array too big");
  sonde_value function = sl_get_argument(frame, 2);
  if (!sl_is_nil(function)) SL_TRY(sl_check_function(frame, 2));

  size_t count = (size_t)length;
  sonde_value copy = SL_TRY(sl_list_copy(frame, list, 1, count, (count + 1) / 2));
  sl_field *elements = sl_as_table(copy)->array;
  sorter self = {
      .accumulator = sl_make_step_accumulator(frame),
      .order = sl_is_nil(function) ? select_ordering(elements, count) : BY_FUNCTION,
      .function = function,
      .scratch = elements + count,
  };
  SL_TRY(sort_elements(&self, elements, count));
  SL_TRY(check_sort_order(&self, elements, count));

  for (size_t i = 0; i < count; i++) {
    SL_TRY(sl_list_set(frame, list, (int64_t)i + 1, sl_get_field(&elements[i])));
    SL_TRY(sl_accumulate_steps(&self.accumulator, 1));
  }
  return sl_make_empty_results();
}
