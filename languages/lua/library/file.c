// Opening, writing and closing files, and converting system call results to Lua results.
#include "library/file.h"
#include "core/c_adapter.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

sonde_value sl_make_errno_results(sonde_frame *frame, const char *path) {
  int code = errno;
  const char *reason = strerror(code);
  sonde_value message = SL_TRY(path ? sl_format_string(frame, "%s: %s", path, reason)
                                    : sl_make_c_string(frame, reason));
  return SL_RETURN_VALUES(frame, sonde_null(), message, sonde_integer(code));
}

sonde_value sl_make_command_results(sonde_frame *frame, int status) {
  if (status == -1) return sl_make_errno_results(frame, nullptr);
  sonde_value exit_kind = SL_TRY(sl_make_c_string(frame, WIFSIGNALED(status) ? "signal" : "exit"));
  int code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
  return SL_RETURN_VALUES(frame, status == 0 ? sonde_boolean(true) : sonde_null(), exit_kind,
                          sonde_integer(code));
}

// poll(2) cannot wait for the other end of a FIFO to be opened, so it is checked at this interval.
constexpr int FIFO_RETRY_MILLISECONDS = 5;

// Returns whether the FIFO that `fd` reads has a writer or data. tee(2) returns 0 only if it has
// neither, and unlike read(2) consumes no data.
static bool has_fifo_writer(int fd) {
  int scratch_pipe[2];
  if (pipe2(scratch_pipe, O_CLOEXEC) != 0) return true; // the first read waits instead
  bool has_writer = tee(fd, scratch_pipe[1], 1, SPLICE_F_NONBLOCK) != 0;
  close(scratch_pipe[0]);
  close(scratch_pipe[1]);
  return has_writer;
}

// Waits until a writer has opened the FIFO that `fd` reads. Returns true, nil if a signal
// interrupts the wait, or an abrupt completion.
static sonde_value wait_for_fifo_writer(sonde_frame *frame, int fd) {
  while (!has_fifo_writer(fd)) {
    // `fd` also becomes ready if a writer opens and closes the FIFO between two checks.
    sonde_value is_ready = sonde_poll_descriptor(frame, fd, POLLIN, FIFO_RETRY_MILLISECONDS);
    if (is_ready.type != SONDE_FALSE) return is_ready;
  }
  return sonde_boolean(true);
}

// Opens the FIFO at `path`, and waits interruptibly until its other end is open.
static sonde_value open_fifo(sonde_frame *frame, const char *path, const char *mode, FILE **out) {
  bool is_reader = mode[0] == 'r';
  int flags = (is_reader ? O_RDONLY : O_WRONLY) | (strchr(mode, 'e') ? O_CLOEXEC : 0), fd;
  while ((fd = open(path, flags | O_NONBLOCK)) < 0 && errno == ENXIO) {
    // Stop retrying if a signal interrupts the wait (EINTR).
    if (sl_is_nil(SL_TRY(sonde_poll_descriptor(frame, -1, 0, FIFO_RETRY_MILLISECONDS)))) break;
  }
  if (fd < 0) return sonde_null();
  sonde_value outcome = is_reader ? wait_for_fifo_writer(frame, fd) : sonde_boolean(true);
  if (outcome.type == SONDE_TRUE && fcntl(fd, F_SETFL, flags) == 0) *out = fdopen(fd, mode);
  if (!*out) close(fd);
  return sonde_is_abrupt(outcome) ? outcome : sonde_null();
}

sonde_value sl_open_stream(sonde_frame *frame, const char *path, const char *mode, FILE **out) {
  *out = nullptr;
  struct stat status;
  if (!strchr(mode, '+') && stat(path, &status) == 0 && S_ISFIFO(status.st_mode)) {
    return open_fifo(frame, path, mode, out);
  }
  *out = fopen(path, mode);
  return sonde_null();
}

static sonde_value close_builtin_file(sonde_frame *frame, sl_file *file) {
  if (file->kind >= SL_FILE_STDIN) {
    // A C caller may have cleared `file->close`. Restore it, because a standard file stays open.
    *file = sl_make_file(file->stream, file->kind);
    sonde_value message = SL_TRY(sl_make_c_string(frame, "cannot close standard file"));
    return SL_RETURN_VALUES(frame, sonde_null(), message);
  }
  file->close = nullptr;
  if (file->kind == SL_FILE_PIPE) return sl_make_command_results(frame, pclose(file->stream));
  return fclose(file->stream) == 0 ? sonde_boolean(true) : sl_make_errno_results(frame, nullptr);
}

// The luaL_Stream.closef callback of a file that the io library created. Argument 1 is the file
// handle.
static int close_file_from_c_module(lua_State *L) {
  sl_file *file = sl_as_file(sl_get_entry(L->base));
  return sl_push_results(L, close_builtin_file(sl_get_api_frame(L), file));
}

sl_file sl_make_file(FILE *stream, sl_file_kind kind) {
  return (sl_file){stream, close_file_from_c_module, kind};
}

static sl_file_kind get_file_kind(const sl_file *self) {
  if (self->close == close_file_from_c_module) return self->kind;
  return self->close ? SL_FILE_FOREIGN : SL_FILE_CLOSED;
}

static sonde_stream get_engine_stream(const sl_file *file) {
  return file->kind == SL_FILE_STDOUT ? SONDE_STDOUT : SONDE_STDERR;
}

// Returns whether `file` is standard output or standard error, which are written through the engine
// so that tools receive output events. C code may have replaced the stream of either.
static bool is_engine_output(const sonde_frame *frame, const sl_file *file) {
  return get_file_kind(file) >= SL_FILE_STDOUT &&
         file->stream == sonde_output(frame, get_engine_stream(file));
}

static bool write_bytes(sonde_frame *frame, const sl_file *file, const char *bytes, size_t length) {
  if (is_engine_output(frame, file))
    return sonde_write(frame, get_engine_stream(file), bytes, length);
  return fwrite(bytes, 1, length, file->stream) == length;
}

// Writes `number` to `file`. Omits the ".0" suffix that `tostring` appends to a float with an
// integral value, as file:write does in lua5.4.
static bool write_number(sonde_frame *frame, const sl_file *file, sonde_value number) {
  char text[SL_NUMBER_BUFFER_SIZE];
  size_t length = sl_format_number(number, text);
  bool is_integral = length > 2 && text[length - 1] == '0' && strchr(".,", text[length - 2]);
  return write_bytes(frame, file, text, is_integral ? length - 2 : length);
}

sonde_value sl_file_write(sonde_frame *frame, sonde_value handle, uint32_t first) {
  const sl_file *file = sl_as_file(handle);
  for (uint32_t i = first; i <= frame->argument_count; i++) {
    bool is_written;
    if (sl_is_number(sl_get_argument(frame, i))) {
      is_written = write_number(frame, file, sl_get_argument(frame, i));
    } else {
      const sl_string *text = SL_CHECK_STRING(frame, i);
      SL_TRY(sl_count_byte_steps(frame, text->length));
      is_written = write_bytes(frame, file, text->bytes, text->length);
    }
    if (!is_written) return sl_make_errno_results(frame, nullptr);
  }
  return handle;
}

sonde_value sl_file_flush(sonde_frame *frame, sonde_value handle) {
  const sl_file *file = sl_as_file(handle);
  bool is_flushed = is_engine_output(frame, file) ? sonde_flush(frame, get_engine_stream(file))
                                                  : fflush(file->stream) == 0;
  return is_flushed ? sonde_boolean(true) : sl_make_errno_results(frame, nullptr);
}

sonde_value sl_file_close(sonde_frame *frame, sonde_value handle) {
  sl_file *file = sl_as_file(handle);
  if (get_file_kind(file) != SL_FILE_FOREIGN) return close_builtin_file(frame, file);
  sl_c_function *close = file->close;
  file->close = nullptr;
  return sl_run_c_function(frame, close, handle);
}
