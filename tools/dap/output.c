#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sonde/helper_thread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

// Returns the length in bytes of the incomplete UTF-8 sequence at the end of `bytes`, or 0 if the
// last sequence is complete.
static size_t count_incomplete_utf8_bytes(const char *bytes, size_t size) {
  for (size_t count = 1; count <= 3 && count <= size; count++) {
    unsigned char byte = (unsigned char)bytes[size - count];
    if ((byte & 0xC0) == 0x80) continue;
    size_t sequence_length = (size_t)(byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0) + 1;
    return sequence_length > count ? count : 0;
  }
  return 0;
}

// Reads up to SONDE__PIPE_SIZE bytes, the pipe's capacity, from the pipe for `stream`, and sends
// them as an `output` event. Returns false at end of file.
static bool drain_pipe(sonde__output *self, sonde_stream stream) {
  struct sonde__pipe *pipe = &self->pipes[stream];
  pthread_mutex_lock(&self->lock);
  char *bytes = self->buffer;
  memcpy(bytes, pipe->partial, pipe->partial_size);
  // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the pipe does not block
  ssize_t read_size = read(pipe->fd, bytes + pipe->partial_size, SONDE__PIPE_SIZE);
  if (read_size > 0) {
    size_t size = pipe->partial_size + (size_t)read_size;
    pipe->partial_size = count_incomplete_utf8_bytes(bytes, size);
    size -= pipe->partial_size;
    memcpy(pipe->partial, bytes + size, pipe->partial_size);
    const char *category = stream == SONDE_STDOUT ? "stdout" : "stderr";
    if (size > 0) sonde__send_output(self->client, category, bytes, size);
  }
  pthread_mutex_unlock(&self->lock);
  return read_size != 0;
}

static void *forward_output(void *data) {
  sonde__output *self = data;
  struct pollfd fds[] = {{self->pipes[0].fd, POLLIN, 0},
                         {self->pipes[1].fd, POLLIN, 0},
                         {self->shutdown_fd, POLLIN, 0}};
  while (!fds[2].revents) {
    if (poll(fds, 3, -1) < 0) continue;
    for (sonde_stream stream = SONDE_STDOUT; stream <= SONDE_STDERR; stream++) {
      if (fds[stream].revents && !drain_pipe(self, stream)) fds[stream].fd = -1;
    }
  }
  return nullptr;
}

static bool redirect_descriptor_to_pipe(int fd, int *read_fd) {
  int pipe_fds[2];
  if (pipe2(pipe_fds, O_CLOEXEC) != 0) return false;
  *read_fd = pipe_fds[0];
  bool succeeded = fcntl(pipe_fds[0], F_SETFL, O_NONBLOCK) == 0 && dup2(pipe_fds[1], fd) == fd;
  close(pipe_fds[1]);
  return succeeded;
}

// Redirects standard output and standard error to pipes, and moves the pipes' read ends and
// `shutdown_fd` to a private descriptor table. Returns false on failure.
static bool open_descriptors(sonde__output *self) {
  int originals[] = {-1, -1, eventfd(0, EFD_CLOEXEC)};
  if (originals[2] >= 0 && redirect_descriptor_to_pipe(STDOUT_FILENO, &originals[0]) &&
      redirect_descriptor_to_pipe(STDERR_FILENO, &originals[1])) {
    int duplicates[] = {originals[0], originals[1], originals[2]};
    self->descriptors = sonde_descriptor_table_new(duplicates, 3);
    self->pipes[SONDE_STDOUT].fd = duplicates[0];
    self->pipes[SONDE_STDERR].fd = duplicates[1];
    self->shutdown_fd = duplicates[2];
  }
  for (size_t i = 0; i < 3; i++) {
    if (originals[i] >= 0) close(originals[i]);
  }
  return self->descriptors != nullptr;
}

bool sonde__output_start(sonde__output *self, sonde__client *client) {
  *self = (sonde__output){client, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (!open_descriptors(self)) return false;
  (void)setvbuf(stdout, nullptr, _IOLBF, BUFSIZ); // line-buffered, as on a terminal
  int error_number =
      sonde_helper_thread_start(&self->thread, self->descriptors, forward_output, self);
  if (error_number) sonde_descriptor_table_delete(self->descriptors);
  errno = error_number;
  return error_number == 0;
}

static int drain_pipes(void *self) {
  drain_pipe(self, SONDE_STDOUT);
  drain_pipe(self, SONDE_STDERR);
  return 0;
}

void sonde__output_flush(sonde__output *self) {
  fflush(stdout);
  fflush(stderr);
  // If the pipes cannot be drained here, as in a forked child, the forwarding thread of the
  // adapter's process sends the output later.
  (void)sonde_descriptor_table_call(self->descriptors, drain_pipes, self);
}

static int request_shutdown(void *shutdown_fd) {
  return eventfd_write(*(int *)shutdown_fd, 1) == 0 ? 0 : errno;
}

void sonde__output_stop(sonde__output *self) {
  int error_number;
  while ((error_number = sonde_descriptor_table_call(self->descriptors, request_shutdown,
                                                     &self->shutdown_fd)) == EAGAIN)
    poll(nullptr, 0, 1);
  if (!error_number) pthread_join(self->thread, nullptr); // a forked child has no thread to join
  sonde_descriptor_table_delete(self->descriptors);
}
