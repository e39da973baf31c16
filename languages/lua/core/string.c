#include "core/allocation_events.h"
#include "core/error.h"
#include "core/number.h"
#include "core/state.h"
#include <lua.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// An entry of the string table, which uses open addressing with linear probing and is at most half
// full.
typedef struct sl_intern_entry {
  sl_string *string;
  uint32_t hash; // a copy of `string->hash`, so that probing does not dereference `string`
} sl_intern_entry;

constexpr size_t MIN_TABLE_SIZE = 128;

// The single-byte strings have a constant hash, because there are too few to cause many collisions.
#define CHARACTER(byte)                                                                           \
  {                                                                                               \
    .info.is_marked = true, .length = 1, .hash = (byte) * UINT32_C(0x9E3779B1), .bytes = { byte } \
  }
#define CHARACTERS_4(n) CHARACTER(n), CHARACTER((n) + 1), CHARACTER((n) + 2), CHARACTER((n) + 3)
#define CHARACTERS_16(n) \
  CHARACTERS_4(n), CHARACTERS_4((n) + 4), CHARACTERS_4((n) + 8), CHARACTERS_4((n) + 12)
#define CHARACTERS_64(n) \
  CHARACTERS_16(n), CHARACTERS_16((n) + 16), CHARACTERS_16((n) + 32), CHARACTERS_16((n) + 48)
const sl_static_character sl_characters[UINT8_MAX + 1] = {CHARACTERS_64(0), CHARACTERS_64(64),
                                                          CHARACTERS_64(128), CHARACTERS_64(192)};

static_assert(offsetof(sl_static_character, bytes) ==
                  SL_INDIVIDUAL_BLOCK_OFFSET + offsetof(sl_string, bytes),
              "a static character must have the layout of a string in an individual block");

#define EXPAND_NAME_STRING(name, text) text,
const char *const sl_name_strings[SL_NAME_COUNT] = {SL_NAMES(EXPAND_NAME_STRING)};

// Like sl_static_character, for the strings that every intern table contains.
typedef struct static_name {
  alignas(SL_GRANULE_SIZE) sl_block_info info;
  size_t length;
  uint32_t hash;
  char bytes[28];
} static_name;

// Read-only after hash_static_names.
#define EXPAND_STATIC_NAME(name, text) \
  {.info.is_marked = true, .length = sizeof(text) - 1, .bytes = {text}},
static static_name static_names[SL_NAME_COUNT] = {SL_NAMES(EXPAND_STATIC_NAME)};

static uint64_t mix_hash(uint64_t a, uint64_t b) {
  __extension__ unsigned __int128 product = (unsigned __int128)a * b;
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t load_zero_extended_word(const char *bytes, size_t size) {
  uint64_t word = 0;
  memcpy(&word, bytes, size);
  return word;
}

// Returns the hash of `length` bytes. The seed is this function's address, which differs between
// runs; no guest-visible order depends on the hash.
static uint32_t hash_bytes(const char *bytes, size_t length) {
  const uint64_t multiplier = UINT64_C(0x9E3779B97F4A7C15);
  uint64_t hash = ((uintptr_t)hash_bytes + length) * multiplier, last = 0;
  if (length >= 8) {
    for (size_t i = 0; i + 8 < length; i += 8)
      hash = mix_hash(hash ^ load_zero_extended_word(bytes + i, 8), multiplier);
    last = load_zero_extended_word(bytes + length - 8, 8);
  } else if (length >= 4) {
    last = load_zero_extended_word(bytes, 4) << 32 | load_zero_extended_word(bytes + length - 4, 4);
  } else if (length > 0) {
    last = load_zero_extended_word(bytes, 1) << 16 |
           load_zero_extended_word(bytes + length / 2, 1) << 8 |
           load_zero_extended_word(bytes + length - 1, 1);
  }
  return (uint32_t)mix_hash(hash ^ last, multiplier);
}

uint32_t sl_hash_long_string(sl_string *self) {
  if (self->hash == 0) self->hash = hash_bytes(self->bytes, self->length) | UINT32_C(1) << 31;
  return self->hash;
}

static void insert_entry(sl_string_table *self, sl_intern_entry entry) {
  size_t index = entry.hash & self->mask;
  while (self->entries[index].string) index = (index + 1) & self->mask;
  self->entries[index] = entry;
}

static bool resize_intern_table(sl_state *state, size_t size) {
  sl_string_table *self = &state->strings;
  sl_intern_entry *old = self->entries;
  sl_intern_entry *entries = sl_heap_resize_pinned_block(&state->heap, nullptr, size * sizeof *old);
  if (!entries) return false;
  memset(entries, 0, size * sizeof *entries);
  size_t old_size = old ? self->mask + 1 : 0;
  self->entries = entries;
  self->mask = size - 1;
  for (size_t i = 0; i < old_size; i++) {
    if (old[i].string) insert_entry(self, old[i]);
  }
  sl_heap_free_pinned_block(&state->heap, old);
  return true;
}

static void hash_static_names(void) {
  for (size_t i = 0; i < SL_NAME_COUNT; i++) {
    static_names[i].hash = hash_bytes(static_names[i].bytes, static_names[i].length);
  }
}

bool sl_string_table_init(sl_state *state) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, hash_static_names);
  if (!resize_intern_table(state, MIN_TABLE_SIZE)) return false;
  for (size_t i = 0; i < SL_NAME_COUNT; i++) {
    state->names[i] = (sl_string *)((char *)&static_names[i] + SL_INDIVIDUAL_BLOCK_OFFSET);
    insert_entry(&state->strings, (sl_intern_entry){state->names[i], static_names[i].hash});
  }
  state->strings.count = SL_NAME_COUNT;
  return true;
}

sl_string *sl_string_new_uninitialized(sl_state *state, size_t length) {
  if (length > SL_MAX_STRING_LENGTH) return nullptr;
  sl_string *self = sl_heap_allocate_object(&state->heap, sl_string_get_size(length), LUA_TSTRING);
  if (!self) return nullptr;
  self->length = length;
  self->hash = 0;
  self->bytes[length] = '\0';
  return self;
}

static sl_string *copy_string(sl_state *state, const char *bytes, size_t length) {
  sl_string *self = sl_string_new_uninitialized(state, length);
  if (self && length > 0) memcpy(self->bytes, bytes, length);
  return self;
}

static sl_string *intern_string(sl_state *state, const char *bytes, size_t length) {
  sl_string_table *self = &state->strings;
  if (SONDE_UNLIKELY(self->count >= self->mask / 2) &&
      !resize_intern_table(state, 2 * (self->mask + 1))) {
    return nullptr;
  }
  uint32_t hash = hash_bytes(bytes, length);
  size_t index = hash & self->mask;
  for (sl_string *existing; (existing = self->entries[index].string);
       index = (index + 1) & self->mask) {
    if (self->entries[index].hash != hash || existing->length != length) continue;
    if (length == 0 || memcmp(existing->bytes, bytes, length) == 0) return existing;
  }
  sl_string *string = copy_string(state, bytes, length);
  if (!string) return nullptr;
  string->hash = hash;
  self->entries[index] = (sl_intern_entry){string, hash};
  self->count++;
  return string;
}

sl_string *sl_string_new(sl_state *state, const char *bytes, size_t length) {
  if (length > SL_MAX_SHORT_STRING) return copy_string(state, bytes, length);
  return length == 1 ? sl_get_character_string((uint8_t)bytes[0])
                     : intern_string(state, bytes, length);
}

void sl_string_table_sweep(sl_string_table *self) {
  memset((void *)self->c_string_cache, 0, sizeof self->c_string_cache);
  size_t size = self->mask + 1, start = 0;
  self->peak_count = self->count;
  while (self->entries[start].string) start++;

  // Each probe cluster is scanned from its start, so reinserting a live entry can only move it
  // backward.
  bool has_hole = false;
  for (size_t i = 1; i < size; i++) {
    sl_intern_entry *entry = &self->entries[(start + i) & self->mask], found = *entry;
    if (!found.string) {
      has_hole = false;
    } else if (!sl_is_marked(found.string)) {
      entry->string = nullptr;
      self->count--;
      has_hole = true;
    } else if (has_hole) {
      entry->string = nullptr;
      insert_entry(self, found);
    }
  }
}

void sl_string_table_shrink(sl_state *state, bool is_urgent) {
  const sl_string_table *self = &state->strings;
  size_t count = is_urgent ? self->count : self->peak_count, size = self->mask + 1;
  while (size > MIN_TABLE_SIZE && count < size / 8) size /= 2;
  if (size <= self->mask) (void)resize_intern_table(state, size);
}

bool sl_is_long_string_equal(const sl_string *a, const sl_string *b) {
  return a == b || (a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0);
}

// strcoll stops at a NUL byte, so the strings are compared one NUL-terminated segment at a time.
int sl_string_compare(const sl_string *a, const sl_string *b) {
  size_t i = 0, j = 0;
  while (i <= a->length && j <= b->length) {
    int order = strcoll(a->bytes + i, b->bytes + j);
    if (order != 0) return order;
    i += strlen(a->bytes + i) + 1;
    j += strlen(b->bytes + j) + 1;
  }
  return (i <= a->length) - (j <= b->length);
}

// Creates a string and sends allocation events. Whether a short string is new is known only after
// interning it, so both of its events are sent afterward.
[[gnu::noinline]] static sonde_value make_reported_string(sonde_frame *frame, const char *bytes,
                                                          size_t length) {
  sl_state *state = sl_get_state(frame);
  bool is_long = length > SL_MAX_SHORT_STRING;
  if (is_long) sl_report_allocation_estimate(frame, sl_string_get_size(length));
  size_t old_count = state->strings.count;
  const sl_string *string = sl_string_new(state, bytes, length);
  if (!string) return sl_raise_memory_error(frame);
  if (!is_long && state->strings.count == old_count) return sl_string_to_value(string);
  if (!is_long) sl_report_allocation_estimate(frame, sl_string_get_size(length));
  return sl_end_allocation(frame, sl_string_to_value(string));
}

sonde_value sl_make_string(sonde_frame *frame, const char *bytes, size_t length) {
  SL_TRY(sl_count_byte_steps(frame, length));
  if (sonde_allocations_watched(frame)) return make_reported_string(frame, bytes, length);
  const sl_string *string = sl_string_new(sl_get_state(frame), bytes, length);
  return string ? sl_string_to_value(string) : sl_raise_memory_error(frame);
}

[[gnu::noinline]] static sonde_value make_cached_string(sonde_frame *frame, const char *text,
                                                        const sl_string **cache_entry) {
  sonde_value string = SL_TRY(sl_make_string(frame, text, strlen(text)));
  *cache_entry = sl_as_string(string);
  return string;
}

sonde_value sl_make_c_string(sonde_frame *frame, const char *text) {
  uintptr_t address = (uintptr_t)text;
  size_t index = (address ^ address / SL_C_STRING_CACHE_SIZE) % SL_C_STRING_CACHE_SIZE;
  const sl_string **cache_entry = &sl_get_state(frame)->strings.c_string_cache[index];
  const sl_string *cached = *cache_entry;
  if (!cached || strcmp(cached->bytes, text) != 0)
    return make_cached_string(frame, text, cache_entry);
  SL_TRY(sl_count_byte_steps(frame, cached->length)); // same step count as a cache miss
  return sl_string_to_value(cached);
}

sonde_value sl_vformat_string(sonde_frame *frame, const char *format, va_list arguments) {
  char *text;
  int length = vasprintf(&text, format, arguments);
  if (length < 0) return sl_raise_memory_error(frame);
  sonde_value string = sl_make_string(frame, text, (size_t)length);
  free(text);
  return string;
}

sonde_value sl_format_string(sonde_frame *frame, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sonde_value string = sl_vformat_string(frame, format, arguments);
  va_end(arguments);
  return string;
}

sonde_value sl_consume_error_message(sonde_frame *frame, sonde_error *error) {
  sonde_value message = sl_make_c_string(frame, sonde_error_message(error));
  sonde_error_clear(error);
  return message;
}

size_t sl_encode_utf8(uint32_t code, char out[SL_MAX_UTF8]) {
  if (code < 0x80) {
    out[0] = (char)code;
    return 1;
  }
  size_t length = 2; // an n-byte sequence encodes 5n + 1 bits
  while (length < SL_MAX_UTF8 && code >> (5 * length + 1) != 0) length++;
  for (size_t i = length - 1; i > 0; i--, code >>= 6) out[i] = (char)(0x80 | (code & 0x3F));
  out[0] = (char)(0xFF00U >> length | code);
  return length;
}
