// A DAP client for tests. JSON text in arguments and results uses single quotes instead of double
// quotes. The client checks the framing and sequence number of every received message.
#ifndef SONDE_TESTS_DEBUG_DAP_CLIENT_H
#define SONDE_TESTS_DEBUG_DAP_CLIENT_H

#include "tests/support/support.h"
#include <jansson.h>

typedef struct dap_client {
  int fd, pid; // `pid` is 0 for an attached client
  int last_seq;
  json_t *received;
  size_t next_event;  // the index in `received` at which dap_wait_for_event resumes
  const char *output; // all `output` events so far, each as "[category]text"
} dap_client;

// Starts `sonde` with `fd` as standard input and output, and standard error redirected to the file
// "err". Returns its process ID.
int spawn_sonde(int fd, const char *const *arguments);

// Waits for `pid`, asserts that it printed no sanitizer report, and returns its exit status.
int wait_for_exit(int pid);

// dap_start_adapter runs `sonde dap OPTION`. dap_connect_socket retries until the Unix socket at
// `path` accepts the connection.
dap_client dap_start_adapter(const char *option);
dap_client dap_connect_socket(const char *path);

// Closes the connection. Returns the adapter's exit status, or 0 for an attached client.
int dap_close_client(dap_client *self);

// dap_send_request sends a request and returns its `seq`. dap_wait_for_response waits for and
// returns the response to `request_seq`. CALL_REQUEST calls both functions, with printf-style
// arguments.
int dap_send_request(dap_client *self, const char *command, const char *arguments);
json_t *dap_wait_for_response(dap_client *self, int request_seq);
#define CALL_REQUEST(self, command, ...) \
  dap_wait_for_response(self, dap_send_request(self, command, format_string(__VA_ARGS__)))

// Waits for and returns the next event named `name`, searching `received` from index `next_event`.
json_t *dap_wait_for_event(dap_client *self, const char *name);

// Reads one message and appends it to `received`. Returns false if the connection is closed.
bool dap_receive_message(dap_client *self);

// Returns the element of `value` at a `path` such as "body.scopes.0.name", as compact JSON with
// single quotes.
const char *query_json(const json_t *value, const char *path);

#endif
