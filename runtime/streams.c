// The engine's standard streams, and guest access to them.
#include "runtime/context.h"
#include "runtime/engine.h"

FILE *sonde_engine_output(const sonde_engine *self, sonde_stream stream) {
  return stream == SONDE_STDOUT ? self->out : self->err;
}

static const sonde_engine *get_engine(const sonde_frame *frame) {
  return sonde__as_thread(frame->thread)->context->engine;
}

FILE *sonde_input(const sonde_frame *frame) {
  return get_engine(frame)->in;
}

FILE *sonde_output(const sonde_frame *frame, sonde_stream stream) {
  return sonde_engine_output(get_engine(frame), stream);
}

bool sonde_write(const sonde_frame *frame, sonde_stream stream, const void *bytes, size_t size) {
  if (size == 0) return true;
  sonde__send_output_write((sonde_frame *)frame, stream, bytes, size);
  if (sonde__is_pending(frame->thread, SONDE__PENDING_TERMINATION)) return true;
  FILE *file = sonde_output(frame, stream);
  // Single-byte writes, such as separators and newlines, are common, and putc is much faster than
  // fwrite.
  if (size == 1) return putc(*(const unsigned char *)bytes, file) != EOF;
  return fwrite(bytes, 1, size, file) == size;
}

bool sonde_flush(const sonde_frame *frame, sonde_stream stream) {
  sonde__send_output_flush((sonde_frame *)frame, stream);
  return fflush(sonde_output(frame, stream)) == 0;
}
