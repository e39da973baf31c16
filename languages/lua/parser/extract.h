// Extracts one function from its chunk, as the source text of a new chunk.
#ifndef SL_EXTRACT_H
#define SL_EXTRACT_H

#include "core/string.h"

static constexpr uint32_t SL_MAX_OMITTED_LINES = UINT16_MAX;

typedef struct sl_extraction {
  uint32_t omitted_line_count; // the number of line breaks that must be prepended to the text
  size_t offset;               // byte offset of the `function` keyword; unused for a main chunk
} sl_extraction;

// Appends to `out` a chunk that defines the function of `prototype` with the same upvalues and line
// numbers, and that contains no other part of the original chunk. If `should_strip`, comments are
// omitted, and local variables and labels are renamed. Returns null or an abrupt completion, and
// never collects garbage. The caller checks `out->has_failed`.
sonde_value sl_extract_function(sl_buffer *out, const sl_prototype *prototype, bool should_strip,
                                sl_extraction *extraction);

#endif
