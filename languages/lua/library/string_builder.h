// A builder for a string whose length is known in advance. Unlike sl_buffer, it writes a long
// string in place, without a copy. The string is not a GC root, so no collection may run before
// sl_string_builder_finish. The caller counts the steps for writing the bytes.
#ifndef SL_STRING_BUILDER_H
#define SL_STRING_BUILDER_H

#include "core/allocation_events.h"
#include "core/error.h"
#include "core/state.h"

typedef struct sl_string_builder {
  sl_string *string; // nullptr for a short string, which is interned when finished
  size_t length;
  char short_bytes[SL_MAX_SHORT_STRING];
} sl_string_builder;

// Returns storage for `length` bytes, or nullptr on allocation failure.
SONDE_INLINE char *sl_string_builder_begin(sl_string_builder *self, sonde_frame *frame,
                                           size_t length) {
  self->string = nullptr;
  self->length = length;
  if (length <= SL_MAX_SHORT_STRING) return self->short_bytes;
  sl_begin_allocation(frame, sl_string_get_size(length));
  self->string = sl_string_new_uninitialized(sl_get_state(frame), length);
  return self->string ? self->string->bytes : nullptr;
}

// Returns the finished string, or the memory error.
SONDE_INLINE sonde_value sl_string_builder_finish(const sl_string_builder *self,
                                                  sonde_frame *frame) {
  if (self->string) return sl_end_allocation(frame, sl_string_to_value(self->string));
  return sl_make_string(frame, self->short_bytes, self->length);
}

#endif
