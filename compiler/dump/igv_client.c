#include "compiler/dump/igv_client.h"
#include <errno.h>
#include <netdb.h>
#include <sonde/helper_thread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

constexpr time_t TIMEOUT_SECONDS = 5; // for each connect, send and receive

bool sonde__igv_parse_address(sonde__igv_client *self, const char *address) {
  const char *colon = strrchr(address, ':');
  if (!colon) return false;
  const char *port = colon + 1;
  size_t length = (size_t)(colon - address);
  if (length >= 2 && address[0] == '[' && address[length - 1] == ']') {
    address++;
    length -= 2;
  }
  unsigned long port_number = strtoul(port, nullptr, 10);
  if (length >= sizeof self->host || port[strspn(port, "0123456789")] ||
      port_number - 1 >= UINT16_MAX) {
    return false;
  }
  (void)snprintf(self->host, sizeof self->host, "%.*s", (int)length, address);
  (void)snprintf(self->port, sizeof self->port, "%u", (uint16_t)port_number);
  if (length == 0) strcpy(self->host, "127.0.0.1"); // NOLINT(*.strcpy): the literal fits
  return true;
}

// Returns a connected socket, or -1 with errno set.
static int connect_socket(const struct addrinfo *address) {
  int connection =
      socket(address->ai_family, address->ai_socktype | SOCK_CLOEXEC, address->ai_protocol);
  if (connection < 0) return -1;
  struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
  setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  if (connect(connection, address->ai_addr, address->ai_addrlen) == 0) return connection;
  int error_number = errno == EINPROGRESS ? ETIMEDOUT : errno;
  close(connection);
  errno = error_number;
  return -1;
}

typedef struct document_transfer {
  const sonde__igv_client *client;
  char *bytes;
  size_t size;
  bool has_handshake;
  int resolver_status; // the result of getaddrinfo
} document_transfer;

// Sends `transfer->bytes` on the socket `connection`. Returns 0 on success, or an errno value.
static int send_document(int connection, const document_transfer *transfer) {
  for (size_t offset = 0; offset < transfer->size;) {
    ssize_t sent =
        send(connection, transfer->bytes + offset, transfer->size - offset, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return errno;
    if (sent > 0) offset += (size_t)sent;
  }

  // The viewer sends a handshake on its XML port. Closing with unread data would reset the
  // connection.
  shutdown(connection, SHUT_WR);
  char handshake[16];
  if (transfer->has_handshake) (void)recv(connection, handshake, sizeof handshake, 0);
  return 0;
}

// Connects to the viewer and sends the document_transfer `data`. Runs in a private descriptor
// table. Returns 0 or an errno value; a getaddrinfo error is stored in `resolver_status` instead.
static int send_document_to_viewer(void *data) {
  document_transfer *self = data;
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *addresses;
  self->resolver_status = getaddrinfo(self->client->host, self->client->port, &hints, &addresses);
  if (self->resolver_status != 0) return 0;
  int connection = -1;
  for (const struct addrinfo *address = addresses; address && connection < 0;
       address = address->ai_next) {
    connection = connect_socket(address);
  }
  int error_number = connection < 0 ? errno : send_document(connection, self);
  if (connection >= 0) close(connection);
  freeaddrinfo(addresses);
  return error_number;
}

const char *sonde__igv_send_dump(const sonde__igv_client *self, const sonde__dump *dump,
                                 const sonde__dump_format *format, uint32_t types) {
  document_transfer transfer = {.client = self, .has_handshake = format == &sonde__xml_format};
  FILE *out = open_memstream(&transfer.bytes, &transfer.size);
  if (!out) return strerror(errno);
  bool is_encoded = sonde__dump_write(dump, format, types, out);
  int error_number = fclose(out) == 0 && is_encoded
                         ? sonde_descriptor_table_call(nullptr, send_document_to_viewer, &transfer)
                         : ENOMEM;
  free(transfer.bytes);
  if (transfer.resolver_status != 0) return gai_strerror(transfer.resolver_status);
  return error_number ? strerror(error_number) : nullptr;
}
