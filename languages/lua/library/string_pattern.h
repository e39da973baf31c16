// Lua patterns, compiled to an array of items.
//
// Patterns have no alternation, so a match visits every item in order. The compiler can therefore
// precompute each capture's index and the set of bytes that each pattern suffix can start with. The
// matcher uses those sets to skip positions that cannot match.
//
// Lua reports a malformed pattern only when matching reaches the syntax error, so a syntax error is
// compiled to an SL_ITEM_MALFORMED item. Character classes such as %a classify ASCII bytes as the C
// locale does, and other bytes by the current locale.
#ifndef SL_STRING_PATTERN_H
#define SL_STRING_PATTERN_H

#include "core/state.h"

static constexpr uint32_t SL_MAX_CAPTURES = 32;
static constexpr int SL_EXCLUDES_NONE = -1;
static constexpr int SL_EXCLUDES_MULTIPLE = -2;

typedef struct sl_byte_set {
  uint64_t words[4];
  // The only byte missing from the set, which lets a scan use memchr; or an SL_EXCLUDES_* value.
  int excluded_byte;
} sl_byte_set;

SONDE_INLINE bool sl_byte_set_contains(const sl_byte_set *self, char byte) {
  return (self->words[(uint8_t)byte / 64] >> ((uint8_t)byte % 64)) & 1;
}

typedef enum sl_item_kind {
  SL_ITEM_LITERAL,        // the bytes of `text`
  SL_ITEM_SINGLE,         // one byte in `set`
  SL_ITEM_OPTIONAL,       // `set` with the quantifier ?
  SL_ITEM_GREEDY,         // `set` with the quantifier * or +
  SL_ITEM_LAZY,           // `set` with the quantifier -
  SL_ITEM_FRONTIER,       // the frontier pattern %f[`set`]
  SL_ITEM_BALANCED,       // %b; `text` holds the two delimiters
  SL_ITEM_OPEN_CAPTURE,   // the "(" that starts capture number `capture`
  SL_ITEM_CLOSE_CAPTURE,  // the ")" that ends capture number `capture`
  SL_ITEM_BACK_REFERENCE, // a back-reference, %1 to %9
  SL_ITEM_END_ANCHOR,     // a $ at the end of the pattern
  SL_ITEM_MALFORMED,      // a syntax error; `text` holds the message
  SL_ITEM_ACCEPT,
} sl_item_kind;

typedef struct sl_item {
  sl_item_kind kind;
  uint8_t capture;
  uint8_t minimum;    // minimum repetition count: 1 for +, otherwise 0
  bool can_backtrack; // the repetition may match with more than one length
  union {
    struct {
      const char *text;
      size_t length;
    };
    struct {
      sl_byte_set set;
      sl_byte_set skip_set; // bytes in `set` that the following items cannot start with
    };
  };
} sl_item;

// A compiled pattern. It is stored in a userdata, whose user value keeps the source string alive.
typedef struct sl_pattern {
  sl_byte_set skip_set; // bytes that no match can start with
  uint32_t capture_count;
  uint32_t position_mask; // one bit for each position capture, "()"
  uint32_t unclosed_mask; // one bit for each capture with no closing ")"
  bool is_anchored;
  sl_item items[];
} sl_pattern;

// Returns whether the current locale assigns no character class or case to bytes above 127.
bool sl_has_ascii_ctype(void);

// Returns whether `text` contains a pattern metacharacter.
bool sl_has_metacharacters(const sl_string *text);

static constexpr uint32_t SL_PATTERN_CACHE_BUCKETS = 128;

// A weak cache of the patterns compiled since the last collection. Initialize it with {}.
typedef struct sl_pattern_cache {
  uint64_t generation; // sum of the collection and locale change counts when the entries were added
  // Buckets of two entries, indexed by the hash of the pattern string. The newer entry is first.
  sl_userdata *buckets[SL_PATTERN_CACHE_BUCKETS][2];
} sl_pattern_cache;

// Returns the userdata that holds the compiled form of `text`, or nullptr on allocation failure. If
// `allows_anchor` is false, a leading ^ is a literal byte.
sl_userdata *sl_get_compiled_pattern(sl_state *state, sl_string *text, bool allows_anchor);

typedef struct sl_span {
  const char *start, *end;
} sl_span;

// The state of a left-to-right search for the matches of one pattern in one subject.
typedef struct sl_matcher {
  sl_step_accumulator accumulator;
  const sl_pattern *pattern;
  sl_span subject;
  sl_span match; // the most recent match
  sl_span captures[SL_MAX_CAPTURES];
} sl_matcher;

// Searches for a match that starts at or after `from`, and stores it in `self->match`. Returns
// whether a match was found, as a boolean, or an abrupt completion.
sonde_value sl_find_match(sl_matcher *self, const char *from);

// Like sl_find_match, starting at the end of the previous match.
SONDE_INLINE sonde_value sl_find_next_match(sl_matcher *self) {
  const char *from = self->match.end;
  sonde_value found = sl_find_match(self, from);
  if (found.type != SONDE_TRUE || self->match.end != from) return found;

  // Reject an empty match at the end of the previous match.
  return from == self->subject.end ? sonde_boolean(false) : sl_find_match(self, from + 1);
}

#endif
