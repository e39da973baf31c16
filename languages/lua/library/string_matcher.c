// A backtracking matcher for compiled patterns.
//
// A repetition that can match with another length pushes a choice point, and a failure resumes at
// the newest choice point. Backtracking need not undo captures, because rematching overwrites them.
// Each helper that advances through the subject returns the new position, or nullptr on failure.
#include "core/error.h"
#include "library/string_pattern.h"
#include <string.h>

constexpr size_t MAX_CHOICE_POINTS = 199;

typedef struct choice_point {
  const sl_item *item;
  const char *min_end; // the earliest position where the repetition can end
  const char *end;     // the end position of the repetition in the current attempt
} choice_point;

// Adds the steps for scanning the bytes in [`from`, `to`) to `accumulator.steps`, without a
// safepoint poll. Returns `to`.
SONDE_INLINE const char *add_scan_steps(sl_matcher *self, const char *from, const char *to) {
  self->accumulator.steps += (size_t)(to - from) / SL_BYTES_PER_STEP;
  return to;
}

SONDE_INLINE bool is_next_byte_in_set(const sl_matcher *self, const sl_byte_set *set,
                                      const char *cursor) {
  return cursor < self->subject.end && sl_byte_set_contains(set, *cursor);
}

// Returns the end of the run of bytes in `set` that starts at `from`.
SONDE_INLINE const char *skip_bytes_in_set(sl_matcher *self, const sl_byte_set *set,
                                           const char *from) {
  if (!is_next_byte_in_set(self, set, from)) return from;
  const char *cursor = from + 1, *end = self->subject.end;
  if (set->excluded_byte == SL_EXCLUDES_MULTIPLE) {
    while (cursor < end && sl_byte_set_contains(set, *cursor)) cursor++;
  } else {
    cursor = set->excluded_byte == SL_EXCLUDES_NONE
                 ? nullptr
                 : memchr(cursor, set->excluded_byte, (size_t)(end - cursor));
  }
  return add_scan_steps(self, from, cursor ? cursor : end);
}

SONDE_INLINE const char *match_literal(sl_matcher *self, const char *text, size_t length,
                                       const char *cursor) {
  if (length > (size_t)(self->subject.end - cursor)) return nullptr;
  if (length == 1) return *cursor == *text ? cursor + 1 : nullptr;
  const char *end = add_scan_steps(self, cursor, cursor + length);
  return memcmp(cursor, text, length) == 0 ? end : nullptr;
}

static const char *match_balanced_pair(sl_matcher *self, char open, char close, const char *from) {
  const char *end = self->subject.end;
  if (from == end || *from != open) return nullptr;
  size_t depth = 1;
  const char *cursor = from + 1;
  for (; cursor < end && depth > 0; cursor++)
    depth = *cursor == close ? depth - 1 : depth + (*cursor == open);
  add_scan_steps(self, from, cursor);
  return depth == 0 ? cursor : nullptr;
}

// Matches the frontier pattern %f[`set`] at `cursor`, treating the subject as preceded and followed
// by a NUL.
static const char *match_frontier(const sl_matcher *self, const sl_byte_set *set,
                                  const char *cursor) {
  char previous = (char)(cursor == self->subject.start ? '\0' : cursor[-1]);
  return !sl_byte_set_contains(set, previous) && sl_byte_set_contains(set, *cursor) ? cursor
                                                                                    : nullptr;
}

// Moves the end of the repetition in `latest` to the next candidate position. Returns that
// position, or nullptr if no candidate remains.
SONDE_INLINE const char *advance_choice_point(sl_matcher *self, choice_point *latest) {
  const sl_item *item = latest->item;
  const char *cursor = latest->end;
  if (item->kind == SL_ITEM_LAZY) {
    if (!is_next_byte_in_set(self, &item->set, cursor)) return nullptr;
    return latest->end = skip_bytes_in_set(self, &item->skip_set, cursor + 1);
  }
  while (cursor > latest->min_end) {
    if (!sl_byte_set_contains(&item->skip_set, *--cursor)) return latest->end = cursor;
  }
  return nullptr;
}

// Passes the steps added by add_scan_steps to sl_accumulate_steps, then raises `message` as an
// error.
SL_ERROR_PATH static sonde_value raise_match_error(sl_matcher *self, const char *message) {
  SL_TRY(sl_accumulate_steps(&self->accumulator, 0));
  return sl_raise_error(self->accumulator.frame, "%s", message);
}

// Matches the entire pattern at `start`. Returns whether it matched, as a boolean, or an abrupt
// completion.
SONDE_INLINE sonde_value match_pattern_at_position(sl_matcher *self, const char *start,
                                                   choice_point *choices) {
  size_t choice_count = 0;
  const char *cursor = start;
  for (const sl_item *item = self->pattern->items;; item++) {
    const char *min_end = cursor;
    bool has_choice = false;
    switch (item->kind) {
    case SL_ITEM_LITERAL: cursor = match_literal(self, item->text, item->length, cursor); break;
    case SL_ITEM_SINGLE:
      cursor = is_next_byte_in_set(self, &item->set, cursor) ? cursor + 1 : nullptr;
      break;
    case SL_ITEM_OPTIONAL:
      cursor += is_next_byte_in_set(self, &item->set, cursor);
      has_choice = item->can_backtrack && cursor > min_end;
      break;
    case SL_ITEM_GREEDY:
      min_end += item->minimum;
      cursor = skip_bytes_in_set(self, &item->set, cursor);
      has_choice = item->can_backtrack && cursor > min_end;
      if (cursor < min_end) cursor = nullptr;
      break;
    case SL_ITEM_LAZY:
      cursor = skip_bytes_in_set(self, &item->skip_set, cursor);
      has_choice = is_next_byte_in_set(self, &item->set, cursor);
      break;
    case SL_ITEM_FRONTIER: cursor = match_frontier(self, &item->set, cursor); break;
    case SL_ITEM_BALANCED:
      cursor = match_balanced_pair(self, item->text[0], item->text[1], cursor);
      break;
    case SL_ITEM_OPEN_CAPTURE: self->captures[item->capture].start = cursor; continue;
    case SL_ITEM_CLOSE_CAPTURE: self->captures[item->capture].end = cursor; continue;
    case SL_ITEM_BACK_REFERENCE: {
      sl_span capture = self->captures[item->capture];
      cursor = match_literal(self, capture.start, (size_t)(capture.end - capture.start), cursor);
      break;
    }
    case SL_ITEM_END_ANCHOR: cursor = cursor == self->subject.end ? cursor : nullptr; break;
    case SL_ITEM_MALFORMED: return raise_match_error(self, item->text);
    case SL_ITEM_ACCEPT: self->match = (sl_span){start, cursor}; return sonde_boolean(true);
    }

    if (has_choice) {
      if (choice_count == MAX_CHOICE_POINTS) return raise_match_error(self, "pattern too complex");
      choices[choice_count++] = (choice_point){item, min_end, cursor};
    }
    if (cursor) continue;

    SL_TRY(sl_accumulate_steps(&self->accumulator, (size_t)(item - self->pattern->items) + 1));
    for (; choice_count > 0; choice_count--) {
      cursor = advance_choice_point(self, &choices[choice_count - 1]);
      if (cursor) break;
    }
    if (!cursor) return sonde_boolean(false);
    item = choices[choice_count - 1].item;
  }
}

sonde_value sl_find_match(sl_matcher *self, const char *from) {
  const sl_pattern *pattern = self->pattern;
  choice_point choices[MAX_CHOICE_POINTS];
  for (const char *start = from;; start++) {
    if (!pattern->is_anchored) start = skip_bytes_in_set(self, &pattern->skip_set, start);
    sonde_value found = match_pattern_at_position(self, start, choices);
    if (found.type != SONDE_FALSE || pattern->is_anchored || start == self->subject.end) {
      return found;
    }
  }
}
