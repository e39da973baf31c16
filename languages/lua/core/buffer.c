#include "core/allocation_events.h"
#include "core/error.h"
#include "core/number.h"
#include "core/state.h"
#include <string.h>

void sl_buffer_init(sl_buffer *self, sonde_frame *frame) {
  self->frame = frame;
  self->bytes = self->inline_bytes;
  self->length = 0;
  self->capacity = sizeof self->inline_bytes;
  self->slot = nullptr;
  self->has_failed = false;
}

void sl_buffer_init_rooted(sl_buffer *self, sonde_frame *frame) {
  sl_buffer_init(self, frame);
  self->slot = sonde_frame_add_root(frame, sonde_null());
}

// Returns the long string that stores the contents of `self`, or nullptr if they are still in
// `inline_bytes`. The string's length equals the buffer's capacity.
static sl_string *get_storage(const sl_buffer *self) {
  return self->bytes == self->inline_bytes
             ? nullptr
             : (sl_string *)(self->bytes - offsetof(sl_string, bytes));
}

static bool set_capacity(sl_buffer *self, size_t capacity) {
  sl_state *state = sl_get_state(self->frame);
  sl_string *storage = get_storage(self);
  if (storage) {
    storage = sl_heap_resize(&state->heap, storage, sl_string_get_size(self->capacity),
                             sl_string_get_size(capacity));
  } else {
    storage = sl_string_new_uninitialized(state, capacity);
    if (storage) memcpy(storage->bytes, self->inline_bytes, self->length);
  }
  if (!storage) return false;
  storage->length = self->capacity = capacity;
  storage->bytes[capacity] = '\0';
  self->bytes = storage->bytes;
  if (self->slot) sonde_store(self->slot, sl_string_to_value(storage));
  return true;
}

char *sl_buffer_grow(sl_buffer *self, size_t size) {
  if (!self->has_failed && size <= SL_MAX_STRING_LENGTH - self->length) {
    size_t required_capacity = self->length + size,
           default_capacity = self->capacity + self->capacity / 2 + 256;
    if (set_capacity(self,
                     required_capacity > default_capacity ? required_capacity : default_capacity))
      return self->bytes + self->length;
  }
  self->has_failed = true;
  return nullptr;
}

void sl_buffer_add_c_string(sl_buffer *self, const char *text) {
  sl_buffer_add(self, text, strlen(text));
}

void sl_buffer_add_value(sl_buffer *self, sonde_value string_or_number) {
  if (sl_is_string(string_or_number)) {
    const sl_string *string = sl_as_string(string_or_number);
    sl_buffer_add(self, string->bytes, string->length);
    return;
  }
  char *destination = sl_buffer_reserve(self, SL_NUMBER_BUFFER_SIZE);
  if (destination) self->length += sl_format_number(string_or_number, destination);
}

sonde_value sl_buffer_finish(sl_buffer *self) {
  if (self->has_failed) return sl_raise_memory_error(self->frame);
  if (self->length <= SL_MAX_SMALL_SIZE)
    return sl_make_string(self->frame, self->bytes, self->length);
  SL_TRY(sl_count_byte_steps(self->frame, self->length));
  sl_begin_allocation(self->frame, sl_string_get_size(self->length));
  if (!set_capacity(self, self->length)) return sl_raise_memory_error(self->frame);
  return sl_end_allocation(self->frame, sl_string_to_value(get_storage(self)));
}

sonde_value sl_replace_substrings(sonde_frame *frame, const char *text, size_t length,
                                  const char *pattern, const char *replacement) {
  sl_buffer out;
  sl_buffer_init(&out, frame);
  const char *end = text + length, *found;
  size_t pattern_length = strlen(pattern);
  while (pattern_length && (found = memmem(text, (size_t)(end - text), pattern, pattern_length))) {
    sl_buffer_add(&out, text, (size_t)(found - text));
    sl_buffer_add_c_string(&out, replacement);
    text = found + pattern_length;
  }
  sl_buffer_add(&out, text, (size_t)(end - text));
  return sl_buffer_finish(&out);
}
