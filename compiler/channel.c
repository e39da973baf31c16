#include "compiler/channel.h"
#include "compiler/jit.h"
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_DEFINED(address, size) 0
#endif

constexpr size_t MAX_MESSAGE_SIZE = (size_t)256 * 1024 * 1024;
constexpr uint64_t NANOSECONDS_PER_SECOND = 1'000'000'000;

// The C library functions that LLVM's code generator may emit calls to.
// clang-format off
#define FOR_EACH_LIBRARY_CALL(X)                                                                        \
  X(memcpy) X(memmove) X(memset) X(memcmp) X(floor) X(ceil) X(trunc) X(round) X(rint)           \
  X(nearbyint) X(fmod) X(fma) X(fmin) X(fmax) X(pow) X(exp) X(exp2) X(exp10) X(ldexp) X(log)    \
  X(log2) X(log10) X(sin) X(cos) X(tan) X(sincos) X(sqrt) X(cbrt)
// clang-format on

uint64_t sonde__channel_read_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)now.tv_nsec;
}

// Call after `send` or `recv` fails. Polls the socket for `event` until `self->deadline`, and
// returns whether to retry the failed call.
static bool wait_for_socket(sonde__channel *self, short event) {
  if (errno != EAGAIN && errno != EINTR) return false;
  uint64_t now = sonde__channel_read_clock();
  self->has_timed_out = now >= self->deadline;
  if (self->has_timed_out) return false;
  uint64_t remaining = self->deadline - now;
  struct timespec timeout = {(time_t)(remaining / NANOSECONDS_PER_SECOND),
                             (long)(remaining % NANOSECONDS_PER_SECOND)};
  struct pollfd descriptor = {.fd = self->socket, .events = event};
  return ppoll(&descriptor, 1, &timeout, nullptr) >= 0 || errno == EINTR;
}

bool sonde__channel_send(sonde__channel *self, const char *bytes, size_t size) {
  // A snapshot copies whole structs, and the worker never uses their uninitialized padding.
  (void)VALGRIND_MAKE_MEM_DEFINED(bytes, size);
  for (size_t offset = 0; offset < size;) {
    ssize_t sent = send(self->socket, bytes + offset, size - offset, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && !wait_for_socket(self, POLLOUT)) return false;
    if (sent > 0) offset += (size_t)sent;
  }
  return true;
}

static bool receive_bytes(sonde__channel *self, char *bytes, size_t size) {
  for (size_t offset = 0; offset < size;) {
    ssize_t received = recv(self->socket, bytes + offset, size - offset, MSG_DONTWAIT);
    if (received == 0 || (received < 0 && !wait_for_socket(self, POLLIN))) return false;
    if (received > 0) offset += (size_t)received;
  }
  return true;
}

char *sonde__channel_receive(sonde__channel *self, sonde__message_header *header) {
  // Check the deadline even if data is ready, so that a timeout does not depend on process
  // scheduling.
  self->has_timed_out |= sonde__channel_read_clock() >= self->deadline;
  if (self->has_timed_out || !receive_bytes(self, (char *)header, sizeof *header)) return nullptr;
  char *body = header->size <= MAX_MESSAGE_SIZE ? calloc(1, header->size + 1) : nullptr;
  if (body && receive_bytes(self, body, header->size)) return body;
  free(body);
  return nullptr;
}

void sonde__write_message_header(FILE *out, sonde__message_type type, uintptr_t address,
                                 size_t size) {
  sonde__message_header header = {type, address, size};
  fwrite(&header, sizeof header, 1, out);
}

void sonde__write_message(FILE *out, sonde__message_type type, uintptr_t address, const void *body,
                          size_t size) {
  sonde__write_message_header(out, type, address, size);
  fwrite(body, 1, size, out);
}

void sonde__write_module(FILE *out, const sonde_module *module) {
  sonde__write_message(out, SONDE__MESSAGE_ADDRESSES, 0, module->addresses,
                       module->address_count * sizeof(void *));
  sonde__write_message(out, SONDE__MESSAGE_MODULE, 0, module->bitcode, module->size);
}

void sonde__write_preamble(FILE *out) {
#define DEFINE_SYMBOL(name) {#name, (void (*)(void))(name)},
  static const struct {
    const char *name;
    void (*function)(void);
  } symbols[] = {FOR_EACH_LIBRARY_CALL(DEFINE_SYMBOL){"bcmp", (void (*)(void))memcmp}};

  for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
    sonde__write_message(out, SONDE__MESSAGE_SYMBOL, (uintptr_t)symbols[i].function,
                         symbols[i].name, strlen(symbols[i].name));
  }
  sonde__write_module(out, &sonde__core_module);
}
