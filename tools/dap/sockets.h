// The listening socket for --dap, and its access control.
#ifndef SONDE_DAP_SOCKETS_H
#define SONDE_DAP_SOCKETS_H

#include <sonde/helper_thread.h>
#include <stdio.h>

typedef struct sonde__socket {
  sonde_descriptor_table *descriptors; // contains `fd` and the accepted connections
  int fd;                              // -1 if the socket is not open
  char *path;                          // the absolute path of a Unix socket; nullptr for TCP
} sonde__socket;

// Opens a listening socket at `address`: HOST:PORT, :PORT for the loopback interface, or the path
// of a Unix socket. For TCP, prints the bound address to `log_stream`. Call sonde__socket_close
// even after a failure.
sonde_status sonde__socket_open(sonde__socket *self, const char *address, FILE *log_stream,
                                sonde_error *error);

// Waits for a connection and accepts it. Returns -1 on failure, after sonde__socket_shutdown, or if
// the peer of a Unix socket has a different user ID.
int sonde__socket_accept(const sonde__socket *self);

// sonde__socket_shutdown shuts down the socket `fd` in `descriptors`, which wakes the threads that
// are blocked on `fd`. sonde__socket_close_descriptor closes `fd`.
void sonde__socket_shutdown(sonde_descriptor_table *descriptors, int fd);
void sonde__socket_close_descriptor(sonde_descriptor_table *descriptors, int fd);

void sonde__socket_close(sonde__socket *self);

#endif
