// Loading of text chunks, and of the binary chunks that string.dump writes.
//
// Each loader returns a closure whose first upvalue, if any, is the globals table. On failure it
// returns an error completion that has not been raised (no message handler has run). If a safepoint
// poll completes abruptly, it returns that completion. No loader collects garbage. `mode` has the
// same meaning as for `load`.
#ifndef SL_LOAD_H
#define SL_LOAD_H

#include "core/object.h"

// Loads `source` with the chunk name "@NAME" if it has a path, and "=NAME" otherwise.
sonde_value sl_load_script(sonde_frame *frame, sonde_source *source, const char *mode);

// Loads the file at `path`, or standard input if `path` is nullptr. Unless `is_read` is nullptr,
// sets `*is_read` to whether the file was read successfully.
sonde_value sl_load_file(sonde_frame *frame, const char *path, const char *mode, bool *is_read);

// Loads a text or binary chunk from `bytes`, as `load` does for a string.
sonde_value sl_load_chunk(sonde_frame *frame, const char *bytes, size_t length,
                          sl_string *chunk_name, const char *mode);

// Creates a source from `text` and parses it. For `is_file`, see sl_parse_source.
sonde_value sl_load_text(sonde_frame *frame, const char *text, size_t length, sl_string *chunk_name,
                         bool is_file);

// Like sl_load_text, but tools attribute the code to the file that `chunk_name` names, if any.
sonde_value sl_load_named_text(sonde_frame *frame, const char *text, size_t length,
                               sl_string *chunk_name, bool is_file);

// The state that sl_is_input_sufficient keeps between calls of a reader function. Initialize it
// with only `mode` set.
typedef struct sl_read_progress {
  const char *mode;
  size_t checked_length;       // the length of the text at the last syntax check
  size_t total_checked_length; // the sum of the text lengths of all syntax checks
} sl_read_progress;

// Returns true if further input cannot change the result of sl_load_chunk, false if it can, or an
// abrupt completion. Call it after each fragment from a reader function, with all `length` bytes
// read so far in `bytes`.
sonde_value sl_is_input_sufficient(sonde_frame *frame, sl_read_progress *progress,
                                   const char *bytes, size_t length);

// The first byte of every binary chunk. Lua source code cannot start with it.
static constexpr char SL_BINARY_MARKER = 0x1B;
sonde_value sl_load_binary(sonde_frame *frame, const char *bytes, size_t length,
                           const sl_string *chunk_name);

// Returns whether `bytes` is a proper prefix of a binary chunk.
bool sl_is_binary_truncated(const char *bytes, size_t length);

// Returns `closure` serialized as a binary chunk string, or an abrupt completion.
sonde_value sl_dump_closure(sonde_frame *frame, const sl_closure *closure, bool should_strip);
sonde_native_fn sl_builtin_string_dump;

// Wraps `message` in an error completion. Returns `message` unchanged if it is the memory error.
SONDE_INLINE sonde_value sl_make_load_error(sonde_value message) {
  return sonde_complete(SONDE_ERROR, SL_TRY(message));
}

// Applies sl_check_rejected_allocations to the outcome of a load, and returns a memory error as an
// error completion that has not been raised.
sonde_value sl_check_rejected_load(sonde_frame *frame, sonde_value loaded);

#endif
