// File input: the formats of `read` and the iterators of `lines`.
#include "core/debug_info.h"
#include "library/file.h"
#include <ctype.h>
#include <errno.h>
#include <langinfo.h>
#include <poll.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

constexpr size_t MIN_BLOCK_SIZE = 4096;        // initial bytes per read in sl_read_bytes
constexpr size_t MAX_BLOCK_SIZE = 1024 * 1024; // maximum bytes read between safepoint polls
constexpr size_t MAX_NUMERAL_LENGTH = 200;     // maximum bytes in a numeral
constexpr uint32_t MAX_FORMATS = 250;          // maximum formats per `lines` iterator
constexpr size_t LINE_CHUNK_SIZE = 128; // bytes of a line read between buffer capacity checks

// Returns the number of bytes that can be read from `stream` without a system call. Uses
// glibc-specific FILE fields.
static size_t count_buffered_bytes(const FILE *stream) {
  return stream->_IO_read_ptr < stream->_IO_read_end
             ? (size_t)(stream->_IO_read_end - stream->_IO_read_ptr)
             : 0;
}

// Returns whether a read from `stream` can block. A read never blocks on a regular file, and fails
// immediately on a stream that is not open for reading.
static bool can_block(FILE *stream) {
  struct stat status;
  return __freadable(stream) && fstat(fileno(stream), &status) == 0 && !S_ISREG(status.st_mode);
}

// Waits, interruptibly, until one byte can be read from `stream` without blocking, and returns
// true. If a signal interrupts the wait, sets the stream's error indicator and returns false with
// errno set to EINTR. If a safepoint poll completes abruptly, returns that completion.
static sonde_value wait_until_readable(sonde_frame *frame, FILE *stream) {
  if (count_buffered_bytes(stream) > 0 || !can_block(stream)) return sonde_boolean(true);
  // Flush a pending prompt from line-buffered stdout, as a blocking read of stdin would.
  FILE *out = sonde_output(frame, SONDE_STDOUT);
  if (stream == sonde_input(frame) && __flbf(out)) fflush(out);
  bool is_ready = sl_is_true(SL_TRY(sonde_poll_descriptor(frame, fileno(stream), POLLIN, -1)));
  if (!is_ready) stream->_flags |= _IO_ERR_SEEN; // the glibc-specific flag that ferror tests
  return sonde_boolean(is_ready);
}

// Performs a safepoint poll, and counts the steps for input that has grown from `old_length` to
// `length` bytes. The total step count does not depend on the sizes of the individual reads, which
// vary for a pipe.
static sonde_value count_input_steps(sonde_frame *frame, size_t old_length, size_t length) {
  int error_number = errno; // the caller reports the errno of a failed read
  sonde_value result =
      sonde_charge(frame, length / SL_BYTES_PER_STEP - old_length / SL_BYTES_PER_STEP);
  errno = error_number;
  return result;
}

// Each read_* function returns the value read, nil if there is none, or an abrupt completion.

static sonde_value read_line(sonde_frame *frame, FILE *stream, bool keeps_newline) {
  sl_buffer line;
  sl_buffer_init(&line, frame);
  int byte = 0;
  while (byte != EOF && byte != '\n') {
    if (!sl_is_true(SL_TRY(wait_until_readable(frame, stream)))) return sonde_null();
    char *destination = sl_buffer_reserve(&line, LINE_CHUNK_SIZE);
    if (!destination) break;
    size_t count = 0;
    flockfile(stream);
    while (count < LINE_CHUNK_SIZE && (byte = getc_unlocked(stream)) != EOF && byte != '\n') {
      destination[count++] = (char)byte;
      if (count_buffered_bytes(stream) == 0) break;
    }
    funlockfile(stream);
    line.length += count;
    if (line.length >= SL_BYTES_PER_STEP)
      SL_TRY(count_input_steps(frame, line.length - count, line.length));
  }
  if (byte == EOF && line.length == 0) return sonde_null();
  if (byte == '\n' && keeps_newline) sl_buffer_add_byte(&line, '\n');
  return sl_buffer_finish(&line);
}

sonde_value sl_read_bytes(sonde_frame *frame, FILE *stream, size_t max_length) {
  sl_buffer text;
  sl_buffer_init(&text, frame);
  while (text.length < max_length) {
    size_t read_size = text.length > MIN_BLOCK_SIZE ? text.length : MIN_BLOCK_SIZE;
    if (read_size > MAX_BLOCK_SIZE) read_size = MAX_BLOCK_SIZE;
    if (read_size > max_length - text.length) read_size = max_length - text.length;
    if (read_size > count_buffered_bytes(stream) && can_block(stream)) {
      if (!sl_is_true(SL_TRY(wait_until_readable(frame, stream)))) break;
      read_size = count_buffered_bytes(stream) ? count_buffered_bytes(stream) : 1;
    }
    char *destination = sl_buffer_reserve(&text, read_size);
    size_t count = destination ? fread(destination, 1, read_size, stream) : 0;
    text.length += count;
    SL_TRY(count_input_steps(frame, text.length - count, text.length));
    if (count < read_size) break;
  }
  return sl_buffer_finish(&text);
}

static sonde_value read_counted_bytes(sonde_frame *frame, FILE *stream, int64_t count) {
  // lua5.4 converts a negative `count` to size_t, and then fails to allocate that size.
  if (count < 0) return sl_raise_memory_error(frame);
  if (count == 0) {
    if (!sl_is_true(SL_TRY(wait_until_readable(frame, stream)))) return sonde_null();
    int next = getc(stream);
    return next != EOF && ungetc(next, stream) != EOF ? sl_make_c_string(frame, "") : sonde_null();
  }
  sonde_value text = SL_TRY(sl_read_bytes(frame, stream, (size_t)count));
  return sl_as_string(text)->length ? text : sonde_null();
}

// The state of a scan for the longest input prefix that can start a numeral. ungetc can push back
// only one byte, so the prefix is consumed even if it is not a valid number.
typedef struct numeral_scanner {
  FILE *stream;
  int next;
  size_t length;
  bool is_too_long;
  char text[MAX_NUMERAL_LENGTH + 1];
} numeral_scanner;

static bool accept_byte_in_set(numeral_scanner *self, const char *bytes) {
  if (self->next == EOF || self->next == '\0' || !strchr(bytes, self->next)) return false;
  self->is_too_long = self->length == MAX_NUMERAL_LENGTH;
  if (self->is_too_long) return false;
  self->text[self->length++] = (char)self->next;
  self->next = getc(self->stream);
  return true;
}

// Consumes a run of digits, hexadecimal if `is_hex`. Returns whether the run is non-empty.
static bool accept_digits(numeral_scanner *self, bool is_hex) {
  size_t start_length = self->length;
  while (accept_byte_in_set(self, is_hex ? "0123456789abcdefABCDEF" : "0123456789")) {
  }
  return self->length > start_length;
}

static sonde_value read_number(sonde_frame *frame, FILE *stream) {
  numeral_scanner scanner = {.stream = stream};
  sl_step_accumulator accumulator = sl_make_step_accumulator(frame);
  do {
    SL_TRY(sl_accumulate_steps(&accumulator, 1));
    if (!sl_is_true(SL_TRY(wait_until_readable(frame, stream)))) return sonde_null();
    scanner.next = getc(stream);
  } while (isspace(scanner.next));

  accept_byte_in_set(&scanner, "+-");
  bool has_zero = accept_byte_in_set(&scanner, "0");
  bool is_hex = has_zero && accept_byte_in_set(&scanner, "xX");
  bool has_digits = accept_digits(&scanner, is_hex) || (has_zero && !is_hex);
  if (accept_byte_in_set(&scanner, ".") || accept_byte_in_set(&scanner, nl_langinfo(RADIXCHAR))) {
    has_digits |= accept_digits(&scanner, is_hex);
  }
  if (has_digits && accept_byte_in_set(&scanner, is_hex ? "pP" : "eE")) {
    accept_byte_in_set(&scanner, "+-");
    accept_digits(&scanner, false);
  }
  (void)ungetc(scanner.next, stream);
  return scanner.is_too_long ? sonde_null() : sl_parse_number(scanner.text, scanner.length);
}

// Reads one value from `stream` as specified by `format`. `argument_number` is the argument number
// of `format`, for error messages.
static sonde_value read_format(sonde_frame *frame, FILE *stream, sonde_value format,
                               uint32_t argument_number) {
  int64_t count;
  if (sl_to_integer(format, &count)) return read_counted_bytes(frame, stream, count);
  if (sl_is_number(format)) {
    return sl_raise_argument_error(frame, argument_number, "number has no integer representation");
  }
  if (!sl_is_string(format)) {
    const char *type = sl_get_display_type(sl_get_state(frame), format);
    return sl_raise_argument_error(frame, argument_number, "string expected, got %s", type);
  }
  const char *letters = sl_as_string(format)->bytes;
  switch (letters[letters[0] == '*']) { // Lua 5.1 formats have a "*" prefix
  case 'n': return read_number(frame, stream);
  case 'l': return read_line(frame, stream, false);
  case 'L': return read_line(frame, stream, true);
  case 'a': return sl_read_bytes(frame, stream, SIZE_MAX);
  default: return sl_raise_argument_error(frame, argument_number, "invalid format");
  }
}

// Reads one value for each format in the result list `formats`, stopping after the first nil, and
// returns the values. Each value overwrites its format in `state->results`, which stays valid
// because reading neither calls Lua code nor collects garbage.
static sonde_value read_formats(sonde_frame *frame, FILE *stream, sonde_value formats,
                                uint32_t first) {
  sl_state *state = sl_get_state(frame);
  size_t count = sl_expand_results(state, formats);
  if (count == 0) return read_line(frame, stream, false);
  for (uint32_t i = 0; i < count; i++) {
    sonde_value format = sl_get_field(&state->results[i]);
    sonde_value value = SL_TRY(read_format(frame, stream, format, first + i));
    sl_set_field(&state->results[i], value);
    if (sl_is_nil(value)) return sl_make_results(state, i + 1);
  }
  return sl_make_results(state, count);
}

static sonde_value read_file(sonde_frame *frame, sonde_value handle, sonde_value formats,
                             uint32_t first) {
  FILE *stream = sl_as_file(handle)->stream;
  clearerr(stream);
  sonde_value results = SL_TRY(read_formats(frame, stream, formats, first));
  return ferror(stream) ? sl_make_errno_results(frame, nullptr) : results;
}

sonde_value sl_file_read(sonde_frame *frame, sonde_value handle, uint32_t first) {
  return read_file(frame, handle, SL_TRY(sl_get_arguments_from(frame, first)), first);
}

enum { HANDLE, SHOULD_CLOSE, FORMATS }; // upvalue indices of iterate_lines

static sonde_value get_iterator_formats(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  const sl_native *iterator = sonde_as_pointer(sl_frame_get_function(frame));
  size_t count = iterator->upvalue_count - FORMATS;
  if (!sl_reserve_results(state, count)) return sl_raise_memory_error(frame);
  for (size_t i = 0; i < count; i++) state->results[i] = iterator->upvalues[FORMATS + i];
  return sl_make_results(state, count);
}

static sonde_value iterate_lines(sonde_frame *frame) {
  const sl_state *state = sl_get_state(frame);
  sonde_value handle = sl_get_field(sl_get_upvalue(frame, HANDLE));
  if (!sl_as_file(handle)->close) return sl_raise_error(frame, "file is already closed");
  sonde_value results = SL_TRY(read_file(frame, handle, SL_TRY(get_iterator_formats(frame)), 2));
  if (!sl_is_nil(sl_get_first_result(state, results))) return results;

  if (results.type == SL_RESULTS) { // an I/O error: the nil is followed by a message
    return sl_raise_error(frame, "%s", sl_as_string(sl_get_field(&state->results[1]))->bytes);
  }
  if (sl_is_true(sl_get_field(sl_get_upvalue(frame, SHOULD_CLOSE))))
    SL_TRY(sl_file_close(frame, handle));
  return sl_make_empty_results();
}

sonde_value sl_make_lines_iterator(sonde_frame *frame, sonde_value handle, bool should_close) {
  uint32_t count = frame->argument_count > 1 ? frame->argument_count - 1 : 0;
  if (count > MAX_FORMATS)
    return sl_raise_argument_error(frame, MAX_FORMATS + 2, "too many arguments");
  sonde_value iterator =
      SL_TRY(sl_make_builtin(frame, "(lines iterator)", iterate_lines, FORMATS + count));
  sl_field *upvalues = ((sl_native *)sonde_as_pointer(iterator))->upvalues;
  sl_set_field(&upvalues[HANDLE], handle);
  sl_set_field(&upvalues[SHOULD_CLOSE], sonde_boolean(should_close));
  for (uint32_t i = 0; i < count; i++) {
    sl_set_field(&upvalues[FORMATS + i], sl_get_argument(frame, i + 2));
  }
  return iterator;
}
