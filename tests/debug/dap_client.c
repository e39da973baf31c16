#include "dap_client.h"
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int TIMEOUT_MS = 60000; // exceeding this timeout fails the test

static const char *replace_character(const char *text, char from, char to) {
  char *copy = (char *)format_string("%s", text);
  for (char *cursor = copy; (cursor = strchr(cursor, from));) *cursor = to;
  return copy;
}

int spawn_sonde(int fd, const char *const *arguments) {
  const char *argv[8] = {SONDE_PROGRAM};
  for (int i = 0; arguments[i]; i++) argv[i + 1] = arguments[i];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "err", O_WRONLY | O_CREAT | O_TRUNC,
                                   0600);
  int pid;
  cr_assert(posix_spawn(&pid, argv[0], &actions, nullptr, (char *const *)argv, environ) == 0);
  posix_spawn_file_actions_destroy(&actions);
  return pid;
}

int wait_for_exit(int pid) {
  int status;
  cr_assert(waitpid(pid, &status, 0) == pid);
  assert_not_contains(file_read("err"), "Sanitizer");
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// Passes --instrument.steps=0 to disable the step limit, so that a nonterminating evaluation runs
// until the test cancels it.
dap_client dap_start_adapter(const char *option) {
  int socket_fds[2];
  cr_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, socket_fds) == 0);
  int pid = spawn_sonde(socket_fds[1], SONDE_STRINGS("dap", option, "--instrument.steps=0"));
  close(socket_fds[1]);
  return (dap_client){socket_fds[0], pid, .received = json_array(), .output = ""};
}

dap_client dap_connect_socket(const char *path) {
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  (void)snprintf(name.sun_path, sizeof name.sun_path, "%s", path);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  cr_assert(fd >= 0);
  for (int elapsed_ms = 0; connect(fd, &name, sizeof name) != 0; elapsed_ms += 5) {
    cr_assert(elapsed_ms < TIMEOUT_MS);
    poll(nullptr, 0, 5);
  }
  return (dap_client){fd, .received = json_array(), .output = ""};
}

int dap_close_client(dap_client *self) {
  close(self->fd);
  json_decref(self->received);
  return self->pid ? wait_for_exit(self->pid) : 0;
}

int dap_send_request(dap_client *self, const char *command, const char *arguments) {
  const char *body = replace_character(
      format_string("{'seq':%d,'type':'request','command':'%s'%s%s}", ++self->last_seq, command,
                    *arguments ? ",'arguments':" : "", arguments),
      '\'', '"');
  cr_assert(dprintf(self->fd, "Content-Length: %zu\r\n\r\n%s", strlen(body), body) > 0);
  return self->last_seq;
}

static bool receive_exact_bytes(const dap_client *self, char *out, size_t size) {
  cr_assert(poll(&(struct pollfd){self->fd, POLLIN, 0}, 1, TIMEOUT_MS) == 1,
            "timed out waiting for a DAP message");
  return recv(self->fd, out, size, MSG_WAITALL) == (ssize_t)size;
}

bool dap_receive_message(dap_client *self) {
  static const char header_prefix[] = "Content-Length: ";
  char header[64] = {};
  for (size_t i = 0; !strstr(header, "\r\n\r\n"); i++) {
    cr_assert(i < sizeof header - 1);
    if (!receive_exact_bytes(self, header + i, 1)) return false;
  }
  cr_assert(strncmp(header, header_prefix, strlen(header_prefix)) == 0);
  size_t size = strtoul(header + strlen(header_prefix), nullptr, 10);
  char *body = malloc(size);
  cr_assert(body && receive_exact_bytes(self, body, size));
  json_t *message = json_loadb(body, size, JSON_ALLOW_NUL, nullptr);
  free(body);
  cr_assert(json_array_append_new(self->received, message) == 0);
  assert_string_equal(query_json(message, "seq"),
                      format_string("%zu", json_array_size(self->received)));

  const json_t *content = json_object_get(message, "body");
  if (json_object_get(content, "output")) {
    self->output = format_string("%s[%s]%s", self->output,
                                 json_string_value(json_object_get(content, "category")),
                                 json_string_value(json_object_get(content, "output")));
  }
  return true;
}

static json_t *wait_for_message(dap_client *self, size_t *index, const char *key,
                                const char *value) {
  for (;;) {
    if (*index == json_array_size(self->received))
      cr_assert(dap_receive_message(self), "connection closed while waiting for %s", value);
    json_t *message = json_array_get(self->received, (*index)++);
    if (strcmp(query_json(message, key), value) == 0) return message;
  }
}

json_t *dap_wait_for_response(dap_client *self, int request_seq) {
  return wait_for_message(self, &(size_t){}, "request_seq", format_string("%d", request_seq));
}

json_t *dap_wait_for_event(dap_client *self, const char *name) {
  return wait_for_message(self, &self->next_event, "event", format_string("'%s'", name));
}

const char *query_json(const json_t *value, const char *path) {
  while (*path) {
    size_t length = strcspn(path, ".");
    value = json_is_array(value) ? json_array_get(value, strtoul(path, nullptr, 10))
                                 : json_object_getn(value, path, length);
    path += length + (path[length] == '.');
  }
  char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
  const char *result = replace_character(text ? text : "nothing", '"', '\'');
  free(text);
  return result;
}
