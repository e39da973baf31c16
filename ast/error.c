#include <sonde/base.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

sonde_status sonde_error_set(sonde_error *self, sonde_status status, const char *format, ...) {
  if (!self) return status;
  char *message;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&message, format, arguments) < 0) message = nullptr;
  va_end(arguments);

  // Free the old message after formatting, because it may be a format argument.
  free(self->message);
  *self = (sonde_error){status, message};
  return status;
}

const char *sonde_error_message(const sonde_error *self) {
  static const char *const default_messages[] = {
      [SONDE_OK] = "no error",
      [SONDE_NO_MEMORY] = "out of memory",
      [SONDE_BAD_ARGUMENT] = "bad argument",
      [SONDE_BAD_STATE] = "operation is invalid in the current state",
      [SONDE_IO_ERROR] = "I/O error",
      [SONDE_SYNTAX_ERROR] = "syntax error",
      [SONDE_GUEST_ERROR] = "the program failed",
      [SONDE_EXITED] = "the program exited",
      [SONDE_STOPPED] = "the program was terminated",
  };
  return self->message ? self->message : default_messages[self->status];
}

void sonde_error_clear(sonde_error *self) {
  if (!self) return;
  free(self->message);
  *self = (sonde_error){};
}
