// The pattern compiler and its cache.
#include "library/string_pattern.h"
#include <ctype.h>
#include <langinfo.h>
#include <string.h>

// Byte sets

typedef unsigned __int128 ascii_set;

#define MAKE_RANGE_SET(first, last) ((((ascii_set)2 << ((last) - (first))) - 1) << (first))
#define MAKE_BYTE_SET(byte) MAKE_RANGE_SET(byte, byte)
constexpr ascii_set DIGITS = MAKE_RANGE_SET('0', '9');
constexpr ascii_set LETTERS = MAKE_RANGE_SET('a', 'z') | MAKE_RANGE_SET('A', 'Z');
constexpr ascii_set GRAPHIC = MAKE_RANGE_SET('!', '~');

// Character classes, indexed by letter. The set is empty for a letter that names no class.
static const ascii_set classes['z' - 'a' + 1] = {
    ['a' - 'a'] = LETTERS, // NOLINT(misc-redundant-expression)
    ['c' - 'a'] = MAKE_RANGE_SET(0, 0x1F) | MAKE_BYTE_SET(0x7F),
    ['d' - 'a'] = DIGITS,
    ['g' - 'a'] = GRAPHIC,
    ['l' - 'a'] = MAKE_RANGE_SET('a', 'z'),
    ['p' - 'a'] = GRAPHIC & ~(LETTERS | DIGITS),
    ['s' - 'a'] = MAKE_RANGE_SET('\t', '\r') | MAKE_BYTE_SET(' '),
    ['u' - 'a'] = MAKE_RANGE_SET('A', 'Z'),
    ['w' - 'a'] = LETTERS | DIGITS,
    ['x' - 'a'] = DIGITS | MAKE_RANGE_SET('a', 'f') | MAKE_RANGE_SET('A', 'F'),
    ['z' - 'a'] = MAKE_BYTE_SET(0),
};

// The set of pattern metacharacters: the bytes of "$%(*+-.?[^".
static const sl_byte_set metacharacters = {
    .words = {(uint64_t)(MAKE_BYTE_SET('$') | MAKE_BYTE_SET('%') | MAKE_BYTE_SET('(') |
                         MAKE_BYTE_SET('*') | MAKE_BYTE_SET('+') | MAKE_BYTE_SET('-') |
                         MAKE_BYTE_SET('.') | MAKE_BYTE_SET('?')),
              (uint64_t)((MAKE_BYTE_SET('[') | MAKE_BYTE_SET('^')) >> 64)}};

static const sl_byte_set no_bytes = {.words = {}};
static const sl_byte_set all_bytes = {.words = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}};

static void add_range(sl_byte_set *set, char first, char last) {
  for (unsigned byte = (uint8_t)first; byte <= (uint8_t)last; byte++) {
    set->words[byte / 64] |= UINT64_C(1) << (byte % 64);
  }
}

static sl_byte_set make_singleton_set(char byte) {
  sl_byte_set set = no_bytes;
  add_range(&set, byte, byte);
  return set;
}

static sl_byte_set merge_sets(sl_byte_set a, sl_byte_set b) {
  for (int i = 0; i < 4; i++) a.words[i] |= b.words[i];
  return a;
}

static sl_byte_set subtract_sets(sl_byte_set a, sl_byte_set b) {
  for (int i = 0; i < 4; i++) a.words[i] &= ~b.words[i];
  return a;
}

// Returns `set` with `excluded_byte` computed. Call it after the last change to the set.
static sl_byte_set finalize_set(sl_byte_set set) {
  set.excluded_byte = SL_EXCLUDES_NONE;
  for (int i = 0; i < 4 && set.excluded_byte != SL_EXCLUDES_MULTIPLE; i++) {
    uint64_t excluded = ~set.words[i];
    if (!excluded) continue;
    bool is_single_exclusion =
        set.excluded_byte == SL_EXCLUDES_NONE && !(excluded & (excluded - 1));
    set.excluded_byte =
        is_single_exclusion ? i * 64 + __builtin_ctzll(excluded) : SL_EXCLUDES_MULTIPLE;
  }
  return set;
}

static ascii_set get_class_set(char name) {
  if (name >= 'a' && name <= 'z') return classes[name - 'a'];
  return name >= 'A' && name <= 'Z' ? classes[name - 'A'] : 0;
}

bool sl_has_ascii_ctype(void) {
  const char *encoding = nl_langinfo(CODESET);
  return strcmp(encoding, "ANSI_X3.4-1968") == 0 || strcmp(encoding, "UTF-8") == 0;
}

// Adds the bytes above 127 that the current locale assigns to the class with the lowercase `name`.
static void add_locale_members(sl_byte_set *set, char name) {
  static int (*const predicates['z' - 'a' + 1])(int) = {
      // NOLINTNEXTLINE(misc-redundant-expression)
      ['a' - 'a'] = isalpha, ['c' - 'a'] = iscntrl, ['g' - 'a'] = isgraph, ['l' - 'a'] = islower,
      ['p' - 'a'] = ispunct, ['s' - 'a'] = isspace, ['u' - 'a'] = isupper, ['w' - 'a'] = isalnum};
  int (*is_member)(int) = predicates[name - 'a'];
  if (!is_member || sl_has_ascii_ctype()) return;
  for (int byte = INT8_MAX + 1; byte <= UINT8_MAX; byte++) {
    if (is_member(byte)) add_range(set, (char)byte, (char)byte);
  }
}

// Returns the set matched by % followed by `name`: a class, its complement, or the literal byte.
static sl_byte_set get_escape_set(char name) {
  ascii_set members = get_class_set(name);
  if (!members) return make_singleton_set(name);
  sl_byte_set set = {.words = {(uint64_t)members, (uint64_t)(members >> 64)}};
  add_locale_members(&set, (char)(name | ('a' - 'A')));
  return name >= 'a' ? set : subtract_sets(all_bytes, set);
}

bool sl_has_metacharacters(const sl_string *text) {
  for (size_t i = 0; i < text->length; i++) {
    if (sl_byte_set_contains(&metacharacters, text->bytes[i])) return true;
  }
  return false;
}

// Parsing. The pattern string is NUL-terminated, so one byte of lookahead needs no bounds check.

typedef struct pattern_reader {
  const char *cursor, *end;
  uint32_t capture_count, position_mask, unclosed_mask; // final values are copied to sl_pattern
} pattern_reader;

static void mark_item_malformed(sl_item *item, const char *message) {
  item->kind = SL_ITEM_MALFORMED;
  item->text = message;
}

// Parses "[...]" into `item->set`. On a syntax error, marks `item` malformed and returns false.
static bool read_bracketed_set(pattern_reader *self, sl_item *item) {
  bool is_negated = self->cursor[1] == '^';
  const char *first = self->cursor + 1 + is_negated, *close = first;
  while (close < self->end && (*close != ']' || close == first)) {
    close += *close == '%' ? 2 : 1;
  }
  if (close >= self->end) {
    mark_item_malformed(item, "malformed pattern (missing ']')");
    return false;
  }

  sl_byte_set set = no_bytes;
  for (const char *cursor = first; cursor < close;) {
    if (*cursor == '%') {
      set = merge_sets(set, get_escape_set(cursor[1]));
      cursor += 2;
    } else {
      bool is_range = cursor[1] == '-' && cursor + 2 < close;
      add_range(&set, cursor[0], cursor[is_range ? 2 : 0]);
      cursor += is_range ? 3 : 1;
    }
  }
  item->set = is_negated ? subtract_sets(all_bytes, set) : set;
  self->cursor = close + 1;
  return true;
}

static bool is_quantifier(char byte) {
  return byte == '*' || byte == '+' || byte == '-' || byte == '?';
}

// Parses the optional quantifier after a set, and sets `item->kind`.
static void read_quantifier(pattern_reader *self, sl_item *item) {
  item->minimum = *self->cursor == '+';
  switch (*self->cursor) {
  case '*':
  case '+': item->kind = SL_ITEM_GREEDY; break;
  case '-': item->kind = SL_ITEM_LAZY; break;
  case '?': item->kind = SL_ITEM_OPTIONAL; break;
  default: item->kind = SL_ITEM_SINGLE; return;
  }
  self->cursor++;
}

// Parses one literal byte with its quantifier, or else the longest run of unquantified literals.
static void read_literal(pattern_reader *self, sl_item *item) {
  const char *start = self->cursor++;
  if (is_quantifier(*self->cursor)) {
    item->set = make_singleton_set(*start);
    read_quantifier(self, item);
    return;
  }
  while (self->cursor < self->end && !sl_byte_set_contains(&metacharacters, *self->cursor) &&
         *self->cursor != ')' && !is_quantifier(self->cursor[1])) {
    self->cursor++;
  }
  item->kind = SL_ITEM_LITERAL;
  item->text = start;
  item->length = (size_t)(self->cursor - start);
}

static void read_capture_open(pattern_reader *self, sl_item *item) {
  if (self->capture_count == SL_MAX_CAPTURES) {
    mark_item_malformed(item, "too many captures");
    return;
  }
  item->kind = SL_ITEM_OPEN_CAPTURE;
  item->capture = (uint8_t)self->capture_count++;
  bool is_position = self->cursor[1] == ')';
  *(is_position ? &self->position_mask : &self->unclosed_mask) |= 1U << item->capture;
  self->cursor += is_position ? 2 : 1;
}

static void read_capture_close(pattern_reader *self, sl_item *item) {
  if (!self->unclosed_mask) {
    mark_item_malformed(item, "invalid pattern capture");
    return;
  }
  item->kind = SL_ITEM_CLOSE_CAPTURE;
  // A ")" closes the innermost unclosed capture, which is the highest bit of `unclosed_mask`.
  item->capture = (uint8_t)(31 - __builtin_clz(self->unclosed_mask));
  self->unclosed_mask &= ~(1U << item->capture);
  self->cursor++;
}

static void read_back_reference(pattern_reader *self, sl_item *item) {
  static const char *const messages[] = {"invalid capture index %0", "invalid capture index %1",
                                         "invalid capture index %2", "invalid capture index %3",
                                         "invalid capture index %4", "invalid capture index %5",
                                         "invalid capture index %6", "invalid capture index %7",
                                         "invalid capture index %8", "invalid capture index %9"};
  uint32_t digit = (uint32_t)(*self->cursor++ - '0'), capture = digit - 1;
  if (capture >= self->capture_count || (self->unclosed_mask >> capture & 1)) {
    mark_item_malformed(item, messages[digit]);
  } else if (self->position_mask >> capture & 1) {
    item->kind = SL_ITEM_SINGLE; // a back-reference to a position capture never matches
    item->set = no_bytes;
  } else {
    item->kind = SL_ITEM_BACK_REFERENCE;
    item->capture = (uint8_t)capture;
  }
}

static void read_balanced_pair(pattern_reader *self, sl_item *item) {
  if (self->end - self->cursor < 3) {
    mark_item_malformed(item, "malformed pattern (missing arguments to '%b')");
    return;
  }
  item->kind = SL_ITEM_BALANCED;
  item->text = self->cursor + 1;
  self->cursor += 3;
}

static void read_frontier(pattern_reader *self, sl_item *item) {
  if (*++self->cursor != '[') {
    mark_item_malformed(item, "missing '[' after '%f' in pattern");
  } else if (read_bracketed_set(self, item)) {
    item->kind = SL_ITEM_FRONTIER;
  }
}

static void read_escape(pattern_reader *self, sl_item *item) {
  char name = *++self->cursor;
  if (self->cursor == self->end) {
    mark_item_malformed(item, "malformed pattern (ends with '%')");
  } else if (name == 'b') {
    read_balanced_pair(self, item);
  } else if (name == 'f') {
    read_frontier(self, item);
  } else if (name >= '0' && name <= '9') {
    read_back_reference(self, item);
  } else if (get_class_set(name)) {
    item->set = get_escape_set(*self->cursor++);
    read_quantifier(self, item);
  } else {
    read_literal(self, item);
  }
}

// Parses the next pattern item into `item`. Returns false if it is the last item (SL_ITEM_ACCEPT or
// SL_ITEM_MALFORMED).
static bool read_item(pattern_reader *self, sl_item *item) {
  char byte = *self->cursor;
  if (self->cursor == self->end) {
    item->kind = SL_ITEM_ACCEPT;
  } else if (byte == '(') {
    read_capture_open(self, item);
  } else if (byte == ')') {
    read_capture_close(self, item);
  } else if (byte == '%') {
    read_escape(self, item);
  } else if (byte == '[') {
    if (read_bracketed_set(self, item)) read_quantifier(self, item);
  } else if (byte == '.') {
    item->set = all_bytes;
    self->cursor++;
    read_quantifier(self, item);
  } else if (byte == '$' && self->cursor + 1 == self->end) {
    item->kind = SL_ITEM_END_ANCHOR;
    self->cursor++;
  } else {
    read_literal(self, item);
  }
  return item->kind != SL_ITEM_ACCEPT && item->kind != SL_ITEM_MALFORMED;
}

// First-set analysis

// Returns the set of bytes that a match starting at `item` can begin with. `follow_set` is that set
// for the next item. For a repetition, also computes `item->skip_set` and `item->can_backtrack`.
// The end of the subject is not a byte, so the matcher never skips it.
static sl_byte_set compute_first_set(sl_item *item, sl_byte_set follow_set) {
  switch (item->kind) {
  case SL_ITEM_OPTIONAL:
  case SL_ITEM_GREEDY:
  case SL_ITEM_LAZY:
    item->set = finalize_set(item->set);
    item->skip_set = finalize_set(subtract_sets(item->set, follow_set));
    item->can_backtrack =
        memcmp(item->skip_set.words, item->set.words, sizeof follow_set.words) != 0;
    return item->minimum ? item->set : merge_sets(item->set, follow_set);
  case SL_ITEM_LITERAL:
  case SL_ITEM_BALANCED: return make_singleton_set(item->text[0]);
  case SL_ITEM_SINGLE:
  case SL_ITEM_FRONTIER: return item->set;
  case SL_ITEM_OPEN_CAPTURE:
  case SL_ITEM_CLOSE_CAPTURE: return follow_set;
  case SL_ITEM_END_ANCHOR: return no_bytes;
  default: return all_bytes;
  }
}

static sl_userdata *compile_pattern(sl_state *state, const sl_string *text, bool is_anchored) {
  const pattern_reader start = {.cursor = text->bytes + is_anchored,
                                .end = text->bytes + text->length};
  size_t count = 1;
  sl_item ignored;
  for (pattern_reader counter = start; read_item(&counter, &ignored);) count++;

  sl_userdata *userdata = sl_userdata_new(state, sizeof(sl_pattern) + count * sizeof(sl_item), 1);
  if (!userdata) return nullptr;
  sl_set_field(sl_get_user_value(userdata, 1), sl_string_to_value(text));
  sl_pattern *pattern = sl_userdata_get_bytes(userdata);

  pattern_reader source = start;
  for (size_t i = 0; i < count; i++) read_item(&source, &pattern->items[i]);
  pattern->capture_count = source.capture_count;
  pattern->position_mask = source.position_mask;
  pattern->unclosed_mask = source.unclosed_mask;
  pattern->is_anchored = is_anchored;

  sl_byte_set first = all_bytes;
  while (count > 0) first = compute_first_set(&pattern->items[--count], first);
  pattern->skip_set = finalize_set(subtract_sets(all_bytes, first));
  return userdata;
}

// Pattern cache

static bool matches_cached_pattern(const sl_userdata *userdata, const sl_string *text,
                                   bool is_anchored) {
  return userdata && sl_get_user_value(userdata, 1)->bits == (uintptr_t)text &&
         ((const sl_pattern *)sl_userdata_get_bytes(userdata))->is_anchored == is_anchored;
}

sl_userdata *sl_get_compiled_pattern(sl_state *state, sl_string *text, bool allows_anchor) {
  if (SONDE_UNLIKELY(!state->pattern_cache)) {
    state->pattern_cache = sl_userdata_new(state, sizeof(sl_pattern_cache), 0);
    if (!state->pattern_cache) return nullptr;
  }
  sl_pattern_cache *cache = sl_userdata_get_bytes(state->pattern_cache);
  uint64_t generation = state->collector.collection_count + state->locale_change_count;
  if (SONDE_UNLIKELY(cache->generation != generation)) {
    memset(cache->buckets, 0, sizeof cache->buckets);
    cache->generation = generation;
  }

  bool is_anchored = allows_anchor && text->bytes[0] == '^';
  uint32_t hash = text->length <= SL_MAX_SHORT_STRING ? text->hash : sl_hash_long_string(text);
  sl_userdata **bucket = cache->buckets[hash % SL_PATTERN_CACHE_BUCKETS];
  if (matches_cached_pattern(bucket[0], text, is_anchored)) return bucket[0];
  if (matches_cached_pattern(bucket[1], text, is_anchored)) return bucket[1];
  bucket[1] = bucket[0];
  bucket[0] = compile_pattern(state, text, is_anchored);
  return bucket[0];
}
