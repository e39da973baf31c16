// Strings, the intern table and string buffers.
#ifndef SL_STRING_H
#define SL_STRING_H

#include "core/heap.h"
#include <stdarg.h>

static constexpr size_t SL_C_STRING_CACHE_SIZE = 128;

// The intern table of short strings. Its entries are weak references.
typedef struct sl_string_table {
  struct sl_intern_entry *entries;
  size_t mask, count;
  size_t peak_count; // `count` before the last sweep
  // Caches the results of sl_make_c_string by argument address, because C code passes the same few
  // literals repeatedly. Each collection clears it.
  const sl_string *c_string_cache[SL_C_STRING_CACHE_SIZE];
} sl_string_table;

// A single-byte string. All states share these, so they are in no intern table. The collector sees
// each as an individual block that is already marked.
typedef struct sl_static_character {
  alignas(SL_GRANULE_SIZE) sl_block_info info;
  size_t length;
  uint32_t hash;
  uint8_t bytes[2];
} sl_static_character;

extern const sl_static_character sl_characters[UINT8_MAX + 1];

SONDE_INLINE sl_string *sl_get_character_string(uint8_t byte) {
  return (sl_string *)((const char *)&sl_characters[byte] + SL_INDIVIDUAL_BLOCK_OFFSET);
}

static constexpr size_t SL_MAX_STRING_LENGTH = (size_t)INT64_MAX - 64;

SONDE_INLINE size_t sl_string_get_size(size_t length) {
  return offsetof(sl_string, bytes) + length + 1;
}

// sl_string_new and sl_string_new_uninitialized return nullptr on allocation failure. For
// sl_string_new_uninitialized, `length` must exceed SL_MAX_SHORT_STRING, and the caller writes the
// bytes.
sl_string *sl_string_new(sl_state *state, const char *bytes, size_t length);
sl_string *sl_string_new_uninitialized(sl_state *state, size_t length);

// The following four functions return a string value, or raise the out-of-memory error. They pass
// the string's length to sl_count_byte_steps.
sonde_value sl_make_string(sonde_frame *frame, const char *bytes, size_t length);
sonde_value sl_make_c_string(sonde_frame *frame, const char *text);
[[gnu::format(printf, 2, 3)]] sonde_value sl_format_string(sonde_frame *frame, const char *format,
                                                           ...);
[[gnu::format(printf, 2, 0)]] sonde_value sl_vformat_string(sonde_frame *frame, const char *format,
                                                            va_list arguments);

// Returns the message of `error` as a string and clears `error`. May raise the out-of-memory error.
sonde_value sl_consume_error_message(sonde_frame *frame, sonde_error *error);

// Returns `length` bytes of `text` with each occurrence of `pattern` replaced by `replacement`. May
// raise the out-of-memory error.
sonde_value sl_replace_substrings(sonde_frame *frame, const char *text, size_t length,
                                  const char *pattern, const char *replacement);

uint32_t sl_hash_long_string(sl_string *self);
[[gnu::pure]] bool sl_is_long_string_equal(const sl_string *a, const sl_string *b);

// Returns a negative, zero or positive value if `a` sorts before, equal to or after `b` in the
// collation order of the current locale.
[[gnu::pure]] int sl_string_compare(const sl_string *a, const sl_string *b);

// Initializes `state->strings` and `state->names`. Returns false on allocation failure.
[[nodiscard]] bool sl_string_table_init(sl_state *state);

// Removes the unmarked strings.
void sl_string_table_sweep(sl_string_table *self);

// Call after a sweep. Shrinks `state->strings` to suit the number of strings before the sweep,
// which predicts the next peak, or to suit the remaining strings if `is_urgent`.
void sl_string_table_shrink(sl_state *state, bool is_urgent);

// A growable byte buffer. It grows into the Lua heap, so it needs no cleanup. An allocation failure
// sets `has_failed`, and sl_buffer_finish reports it.
typedef struct sl_buffer {
  sonde_frame *frame;
  char *bytes;
  size_t length, capacity;
  sonde_slot *slot; // the slot that roots the heap storage, or nullptr
  bool has_failed;
  char inline_bytes[256];
} sl_buffer;

// A native function that makes a guest call while the buffer is in use must use
// sl_buffer_init_rooted; see sonde_frame_add_root.
void sl_buffer_init(sl_buffer *self, sonde_frame *frame);
void sl_buffer_init_rooted(sl_buffer *self, sonde_frame *frame);

char *sl_buffer_grow(sl_buffer *self, size_t size);

// Returns a pointer to `size` writable bytes at the end of the buffer, or nullptr on allocation
// failure. The caller adds the number of bytes written to `length`.
SONDE_INLINE char *sl_buffer_reserve(sl_buffer *self, size_t size) {
  // NOLINTNEXTLINE(*.NullPointerArithm): `bytes` is never null
  if (SONDE_LIKELY(size <= self->capacity - self->length)) return self->bytes + self->length;
  return sl_buffer_grow(self, size);
}

SONDE_INLINE void sl_buffer_add(sl_buffer *self, const void *bytes, size_t size) {
  char *destination = sl_buffer_reserve(self, size);
  if (!destination) return;
  __builtin_memcpy(destination, bytes, size);
  self->length += size;
}

SONDE_INLINE void sl_buffer_add_byte(sl_buffer *self, char byte) {
  sl_buffer_add(self, &byte, 1);
}

SONDE_INLINE void sl_buffer_add_copies(sl_buffer *self, char byte, size_t count) {
  char *destination = count ? sl_buffer_reserve(self, count) : nullptr;
  if (!destination) return;
  __builtin_memset(destination, byte, count);
  self->length += count;
}

void sl_buffer_add_c_string(sl_buffer *self, const char *text);
void sl_buffer_add_value(sl_buffer *self, sonde_value string_or_number);

// Returns the buffer's contents as a string. Raises the out-of-memory error if any allocation for
// the buffer failed.
sonde_value sl_buffer_finish(sl_buffer *self);

static constexpr size_t SL_MAX_UTF8 = 6;

// Encodes a code point of up to 31 bits as UTF-8, and returns the number of bytes written.
size_t sl_encode_utf8(uint32_t code, char out[SL_MAX_UTF8]);

#endif
