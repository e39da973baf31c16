// A stdio stream that performs its system calls in a private descriptor table.
#include <errno.h>
#include <fcntl.h>
#include <sonde/helper_thread.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct private_file {
  sonde_descriptor_table *table;
  int fd;
  char buffer[1 << 16]; // 64 KiB, because each system call starts a thread
} private_file;

typedef struct file_operation {
  enum { OPEN, READ, WRITE, SEEK, CLOSE } type;
  int fd;
  const char *input; // the path for OPEN, or the bytes for WRITE
  char *output;
  size_t size;
  off_t offset;
  int flags; // the `flags` of `open`, or the `whence` of `lseek`
  unsigned permissions;
  ssize_t result;
} file_operation;

// Writes all `self->size` bytes, and returns 0 or an errno value. stdio treats a partial write as
// an error, so a partial `write` is continued.
static int write_all_bytes(file_operation *self) {
  while ((size_t)self->result < self->size) {
    ssize_t size = write(self->fd, self->input + self->result, self->size - (size_t)self->result);
    if (size < 0) return errno;
    self->result += size;
  }
  return 0;
}

static int perform_file_operation(void *data) {
  file_operation *self = data;
  switch (self->type) {
  case OPEN: self->result = open(self->input, self->flags | O_CLOEXEC, self->permissions); break;
  case READ: self->result = read(self->fd, self->output, self->size); break;
  case WRITE: return write_all_bytes(self);
  case SEEK: self->result = lseek(self->fd, self->offset, self->flags); break;
  case CLOSE: self->result = close(self->fd); break;
  }
  return self->result < 0 ? errno : 0;
}

// Performs `operation` in the file's descriptor table. Returns the result of the system call, or -1
// with errno set.
static ssize_t submit_file_operation(const private_file *self, file_operation operation) {
  operation.fd = self->fd;
  int error_number = sonde_descriptor_table_call(self->table, perform_file_operation, &operation);
  if (!error_number) return operation.result;
  errno = error_number;
  return -1;
}

static ssize_t read_file(void *self, char *bytes, size_t size) {
  return submit_file_operation(self, (file_operation){.type = READ, .output = bytes, .size = size});
}

static ssize_t write_file(void *self, const char *bytes, size_t size) {
  ssize_t result =
      submit_file_operation(self, (file_operation){WRITE, .input = bytes, .size = size});
  return result < 0 ? 0 : result; // fopencookie requires 0 for an error
}

static int seek_file(void *self, off64_t *offset, int whence) {
  *offset = submit_file_operation(self, (file_operation){SEEK, .offset = *offset, .flags = whence});
  return *offset < 0 ? -1 : 0;
}

static int close_file(void *data) {
  private_file *self = data;
  int result = self->fd < 0 ? 0 : (int)submit_file_operation(self, (file_operation){.type = CLOSE});
  sonde_descriptor_table_delete(self->table);
  free(self);
  return result;
}

FILE *sonde_open_private_file(const char *path, int flags, unsigned permissions) {
  private_file *self = malloc(sizeof *self);
  if (!self) return nullptr;
  self->fd = -1;
  self->table = sonde_descriptor_table_new(nullptr, 0);
  file_operation operation = {OPEN, .input = path, .flags = flags, .permissions = permissions};
  if (self->table) self->fd = (int)submit_file_operation(self, operation);

  // The stream's mode is always "r+"; the descriptor's `flags` enforce the access mode.
  cookie_io_functions_t functions = {read_file, write_file, seek_file, close_file};
  FILE *stream = self->fd < 0 ? nullptr : fopencookie(self, "r+", functions);
  if (stream) {
    (void)setvbuf(stream, self->buffer, _IOFBF, sizeof self->buffer);
    return stream;
  }
  int error_number = errno;
  close_file(self);
  errno = error_number;
  return nullptr;
}
