#include "timeline.h"
#include "report_format.h"
#include "timer.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

constexpr uint32_t CALLS_PER_APPEND = 4096;

static const char report_header[] = "{\"traceEvents\":[\n", report_footer[] = "\n]}\n";

sonde_status sonde__timeline_open(sonde__timeline *self, const sonde__run *run,
                                  sonde_error *error) {
  if (self->spool) return SONDE_OK;
  *self = (sonde__timeline){
      .run = run, .start_time = sonde__get_monotonic_time(), .process_id = getpid()};
  self->spool = open_memstream(&self->buffer, &self->buffer_size);
  if (self->spool) return SONDE_OK;
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating the timeline");
}

void sonde__timeline_close(sonde__timeline *self) {
  if (!self->spool) return;
  (void)fclose(self->spool);
  free(self->buffer);
  if (self->file_path[0]) unlink(self->file_path);
  *self = (sonde__timeline){.process_id = self->process_id};
}

void sonde__timeline_restart_in_child(sonde__timeline *self) {
  if (!self->spool) return;
  (void)fseek(self->spool, 0, SEEK_SET);
  self->file_path[0] = '\0';
  self->file_size = 0;
  self->process_id = getpid();
}

static int open_file_for_writing(sonde__timeline *self) {
  if (self->file_path[0]) return open(self->file_path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
  const char *directory =
      sonde__membership_is_held(&self->run->membership) ? self->run->directory : P_tmpdir;
  int fd = snprintf(self->file_path, PATH_MAX, "%s/sonde-timeline-XXXXXX", directory) < PATH_MAX
               ? mkostemp(self->file_path, O_CLOEXEC)
               : -1;
  if (fd < 0) self->file_path[0] = '\0';
  return fd;
}

// Moves the buffered events to the temporary file. On failure the events stay in the buffer, and
// the next call retries.
static void append_buffer_to_file(sonde__timeline *self) {
  int fd = fflush(self->spool) == 0 ? open_file_for_writing(self) : -1;
  if (fd < 0) return;
  ssize_t written_size = pwrite(fd, self->buffer, self->buffer_size, self->file_size);
  if (close(fd) != 0 || written_size != (ssize_t)self->buffer_size) return;
  self->file_size += written_size;
  (void)fseek(self->spool, 0, SEEK_SET);
}

// Every event starts with a comma, because the report header contains the first event.
#define FORMAT_EVENT_PREFIX(phase) \
  ",\n{\"ph\":\"" phase "\",\"cat\":\"guest\",\"pid\":%d,\"tid\":%" PRIu32
#define MICROSECONDS_FORMAT "%" PRIu64 ".%03" PRIu64

void sonde__timeline_set_track_name(sonde__timeline *self, uint32_t track, const char *kind,
                                    uint32_t number) {
  if (!self->spool) return;
  fprintf(self->spool,
          FORMAT_EVENT_PREFIX(
              "M") ",\"ts\":0,\"name\":\"thread_name\",\"args\":{\"name\":\"%s %" PRIu32 "\"}}",
          self->process_id, track, kind, number);
}

void sonde__timeline_write_call(sonde__timeline *self, sonde__timed_call call, FILE *out) {
  uint64_t start = call.start > self->start_time ? call.start - self->start_time : 0;
  uint64_t duration = call.end - call.start;
  fprintf(out,
          FORMAT_EVENT_PREFIX("X") ",\"ts\":" MICROSECONDS_FORMAT ",\"dur\":" MICROSECONDS_FORMAT
                                   ",\"name\":",
          self->process_id, call.track, start / 1000, start % 1000, duration / 1000,
          duration % 1000);
  sonde_write_json_string(call.function->name, out);
  fputs(",\"args\":{\"file\":", out);
  sonde_write_json_string(call.function->file, out);
  fprintf(out, ",\"line\":%" PRIu32 "}}", call.function->line);
  if (out == self->spool && ++self->call_count % CALLS_PER_APPEND == 0) append_buffer_to_file(self);
}

static bool copy_bytes(FILE *in, off_t size, FILE *out) {
  char block[1 << 14];
  while (size > 0) {
    size_t block_size = (size_t)MIN(size, (off_t)sizeof block);
    if (fread(block, 1, block_size, in) != block_size) return false;
    fwrite(block, 1, block_size, out);
    size -= (off_t)block_size;
  }
  return true;
}

static bool copy_spooled_events(sonde__timeline *self, FILE *out) {
  if (self->file_size > 0) {
    FILE *file = fopen(self->file_path, "re");
    if (!file) return false;
    bool is_copied = copy_bytes(file, self->file_size, out);
    (void)fclose(file);
    if (!is_copied) return false;
  }
  if (fflush(self->spool) != 0 || ferror(self->spool)) return false;
  fwrite(self->buffer, 1, self->buffer_size, out);
  return true;
}

bool sonde__timeline_add_report(sonde__timeline *self, FILE *report) {
  constexpr off_t BYTES_PER_APPEND = 1 << 20;
  char header[sizeof report_header] = "";
  errno = EIO; // reported for a truncated or invalid file, unless a library call sets errno
  if (!self->spool || fseeko(report, 1 - (off_t)sizeof report_footer, SEEK_END) != 0) return false;
  off_t end = ftello(report);
  if (fseeko(report, 0, SEEK_SET) != 0 || !fgets(header, sizeof header, report) ||
      strcmp(header, report_header) != 0 || fputs(",\n", self->spool) < 0) {
    return false;
  }
  for (off_t size = end - ftello(report); size > 0; size -= BYTES_PER_APPEND) {
    if (!copy_bytes(report, MIN(size, BYTES_PER_APPEND), self->spool)) return false;
    append_buffer_to_file(self);
  }
  return true;
}

bool sonde__timeline_begin_report(sonde__timeline *self, FILE *out) {
  fputs(report_header, out);
  errno = EIO; // reported for a truncated file, unless a library call sets errno
  fprintf(out,
          "{\"ph\":\"M\",\"cat\":\"guest\",\"pid\":%d,\"tid\":0,\"ts\":0,"
          "\"name\":\"process_name\",\"args\":{\"name\":\"sonde\"}}",
          self->process_id);
  return !self->spool || copy_spooled_events(self, out);
}

void sonde__timeline_end_report(FILE *out) {
  fputs(report_footer, out);
}
