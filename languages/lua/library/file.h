// File handles, and the file operations that implement the io library's functions and methods.
#ifndef SL_FILE_H
#define SL_FILE_H

#include "library/library.h"

typedef enum sl_file_kind {
  SL_FILE_CLOSED,
  SL_FILE_REGULAR,
  SL_FILE_PIPE,
  SL_FILE_FOREIGN, // created by a C module
  SL_FILE_STDIN,   // the engine owns the three standard streams, which are never closed
  SL_FILE_STDOUT,
  SL_FILE_STDERR,
} sl_file_kind;

// The contents of a file handle's userdata. `stream` and `close` match the layout of luaL_Stream. A
// handle created by a C module has no `kind` field.
typedef struct sl_file {
  FILE *stream;
  sl_c_function *close; // nullptr after the file is closed
  sl_file_kind kind;
} sl_file;

sl_file sl_make_file(FILE *stream, sl_file_kind kind);

SONDE_INLINE sl_file *sl_as_file(sonde_value handle) {
  return sl_userdata_get_bytes(sonde_as_pointer(handle));
}

// Like fopen, but interruptible while it waits for the other end of a FIFO. Returns null or an
// abrupt completion. If the open fails, `*out` is nullptr and errno is set.
sonde_value sl_open_stream(sonde_frame *frame, const char *path, const char *mode, FILE **out);

// Reads up to `max_length` bytes from `stream`. Returns a string, possibly empty, or an abrupt
// completion. The buffer grows on demand, so `max_length` may be arbitrarily large.
sonde_value sl_read_bytes(sonde_frame *frame, FILE *stream, size_t max_length);

// The implementations of file:read, file:write, file:flush and file:close. `handle` must be open.
// `first` is the number of the argument of `frame` that holds the first format or value.
sonde_value sl_file_read(sonde_frame *frame, sonde_value handle, uint32_t first);
sonde_value sl_file_write(sonde_frame *frame, sonde_value handle, uint32_t first);
sonde_value sl_file_flush(sonde_frame *frame, sonde_value handle);
sonde_value sl_file_close(sonde_frame *frame, sonde_value handle);

// Returns an iterator that reads from `handle` with the formats in the arguments of `frame`,
// starting at argument 2. If `should_close` is true, the iterator closes the file at end of file.
sonde_value sl_make_lines_iterator(sonde_frame *frame, sonde_value handle, bool should_close);

// Returns the results for a failed system call: nil, a message, and errno. The message includes
// `path` unless it is nullptr.
sonde_value sl_make_errno_results(sonde_frame *frame, const char *path);

// Converts the `status` returned by `system` or `pclose` to the results of os.execute.
sonde_value sl_make_command_results(sonde_frame *frame, int status);

#endif
