#include "sockets.h"
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

constexpr int RETRY_DELAY_MS = 50;
constexpr int BACKLOG = 8;
constexpr int SOCKET_TYPE = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

static sonde_status set_listen_error(const char *address, const char *cause, sonde_error *error) {
  return sonde_error_set(error, SONDE_IO_ERROR, "--dap=%s: cannot listen: %s", address, cause);
}

static void set_socket_option(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof value);
}

// Returns whether `name` is a socket file on which no process is listening.
static bool is_stale_socket(const struct sockaddr_un *name) {
  struct stat file;
  if (lstat(name->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) return false;
  int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
  if (fd < 0) return false;
  bool is_refused = connect(fd, name, sizeof *name) != 0 && errno == ECONNREFUSED;
  close(fd);
  return is_refused;
}

static sonde_status open_unix_socket(sonde__socket *self, const char *path, sonde_error *error) {
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  if (!*path || strlen(path) >= sizeof name.sun_path) {
    return set_listen_error(path, "the socket path must be 1 to 107 bytes long", error);
  }
  memcpy(name.sun_path, path, strlen(path));
  if (is_stale_socket(&name)) unlink(path);

  // bind creates the socket file with the socket's mode, so calling fchmod before bind prevents
  // other users from connecting at any time.
  self->fd = socket(AF_UNIX, SOCKET_TYPE, 0);
  if (self->fd < 0 || fchmod(self->fd, S_IRUSR | S_IWUSR) != 0 ||
      bind(self->fd, &name, sizeof name) != 0) {
    return set_listen_error(path, strerror(errno), error);
  }
  self->path = realpath(path, nullptr); // absolute, because the program may call chdir
  if (!self->path || listen(self->fd, BACKLOG) != 0)
    return set_listen_error(path, strerror(errno), error);
  return SONDE_OK;
}

static void print_tcp_address(int fd, FILE *log_stream) {
  struct sockaddr_storage name;
  socklen_t size = sizeof name;
  char host[NI_MAXHOST], port[NI_MAXSERV];
  if (getsockname(fd, (struct sockaddr *)&name, &size) == 0 &&
      getnameinfo((struct sockaddr *)&name, size, host, sizeof host, port, sizeof port,
                  NI_NUMERICHOST | NI_NUMERICSERV) == 0) {
    fprintf(log_stream,
            "sonde: listening on %s:%s; any client that can connect can debug this program\n", host,
            port);
    fflush(log_stream);
  }
}

static sonde_status open_tcp_socket(sonde__socket *self, const char *address, const char *port,
                                    sonde_error *error) {
  if (strtoull(port, nullptr, 10) > UINT16_MAX)
    return set_listen_error(address, "the port must be at most 65535", error);
  char host[NI_MAXHOST];
  int length = (int)(port - 1 - address), has_brackets = *address == '[' && length >= 2;
  (void)snprintf(host, sizeof host, "%.*s", length - 2 * has_brackets, address + has_brackets);
  struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *addresses;
  int error_code = getaddrinfo(*host ? host : "127.0.0.1", port, &hints, &addresses);
  if (error_code) return set_listen_error(address, gai_strerror(error_code), error);

  self->fd = socket(addresses->ai_family, SOCKET_TYPE, 0);
  if (self->fd >= 0) set_socket_option(self->fd, SOL_SOCKET, SO_REUSEADDR, true);
  bool is_open = self->fd >= 0 && bind(self->fd, addresses->ai_addr, addresses->ai_addrlen) == 0 &&
                 listen(self->fd, BACKLOG) == 0;
  sonde_status status = is_open ? SONDE_OK : set_listen_error(address, strerror(errno), error);
  freeaddrinfo(addresses);
  return status;
}

static sonde_status open_socket(sonde__socket *self, const char *address, FILE *log_stream,
                                sonde_error *error) {
  const char *colon = strrchr(address, ':');
  bool is_tcp =
      colon && !strchr(address, '/') && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
  if (!is_tcp) return open_unix_socket(self, address, error);
  sonde_status status = open_tcp_socket(self, address, colon + 1, error);
  if (status == SONDE_OK && self->fd >= 0) print_tcp_address(self->fd, log_stream);
  return status;
}

sonde_status sonde__socket_open(sonde__socket *self, const char *address, FILE *log_stream,
                                sonde_error *error) {
  *self = (sonde__socket){.fd = -1};
  sonde_status status = open_socket(self, address, log_stream, error);
  int original_fd = self->fd;
  if (status == SONDE_OK) self->descriptors = sonde_descriptor_table_new(&self->fd, 1);
  if (status == SONDE_OK && !self->descriptors)
    status = set_listen_error(address, strerror(errno), error);
  if (original_fd >= 0) close(original_fd);
  if (!self->descriptors) self->fd = -1;
  return status;
}

static bool is_peer_same_user(int fd) {
  struct ucred peer;
  socklen_t size = sizeof peer;
  return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

// Accepts a connection and returns its descriptor, or -1 on failure. Sets a send timeout and, for
// TCP, keepalive, so that a client that stops reading or becomes unreachable cannot block the
// program indefinitely.
static int accept_connection(const sonde__socket *self) {
  constexpr int TIMEOUT_SECONDS = 10;
  constexpr int KEEPALIVE_PROBE_COUNT = 3;
  int fd = accept4(self->fd, nullptr, nullptr, SOCK_CLOEXEC);
  if (fd < 0) return -1;
  if (self->path && !is_peer_same_user(fd)) {
    close(fd);
    return -1;
  }
  struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  if (self->path) return fd;
  set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
  set_socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
  set_socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, TIMEOUT_SECONDS);
  set_socket_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, TIMEOUT_SECONDS);
  set_socket_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBE_COUNT);
  return fd;
}

typedef struct accept_request {
  const sonde__socket *socket;
  int fd;
} accept_request;

static int wait_for_connection(void *data) {
  accept_request *request = data;
  struct pollfd poll_request = {request->socket->fd, POLLIN, 0};
  if (poll(&poll_request, 1, -1) < 0 || (poll_request.revents & POLLHUP)) return 0;
  request->fd = accept_connection(request->socket);
  return request->fd < 0 ? ECONNABORTED : 0;
}

int sonde__socket_accept(const sonde__socket *self) {
  accept_request request = {self, -1};
  if (sonde_descriptor_table_call(self->descriptors, wait_for_connection, &request) != 0)
    poll(nullptr, 0, RETRY_DELAY_MS); // delay the retry: descriptors or threads may be exhausted
  return request.fd;
}

static int shut_down_descriptor(void *fd) {
  return shutdown(*(int *)fd, SHUT_RDWR) == 0 ? 0 : errno;
}

void sonde__socket_shutdown(sonde_descriptor_table *descriptors, int fd) {
  // Retry on EAGAIN (no helper thread can be created), because the caller may then wait for a
  // thread that only this shutdown unblocks.
  while (sonde_descriptor_table_call(descriptors, shut_down_descriptor, &fd) == EAGAIN)
    poll(nullptr, 0, RETRY_DELAY_MS);
}

static int close_descriptor(void *fd) {
  return close(*(int *)fd) == 0 ? 0 : errno;
}

void sonde__socket_close_descriptor(sonde_descriptor_table *descriptors, int fd) {
  // If the call fails, `fd` is closed when `descriptors` is deleted.
  (void)sonde_descriptor_table_call(descriptors, close_descriptor, &fd);
}

void sonde__socket_close(sonde__socket *self) {
  if (self->path) unlink(self->path);
  if (self->fd >= 0) sonde__socket_close_descriptor(self->descriptors, self->fd);
  sonde_descriptor_table_delete(self->descriptors);
  free(self->path);
  *self = (sonde__socket){.fd = -1};
}
