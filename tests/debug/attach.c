// Tests --dap=SOCKET, in an embedded engine and on the command line.
#include "dap_client.h"
#include "script.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sonde/dap.h>
#include <sonde/ffi.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

TestSuite(attach_threads, .init = enter_temp_directory, .fini = remove_temp_directory,
          .timeout = 300);

static sonde_status open_engine(const char *option, FILE *log_stream, sonde_engine **out,
                                sonde_error *error) {
  sonde_engine_config config = {.languages =
                                    (const sonde_language *[]){&sonde_tiny, &sonde_lua, nullptr},
                                .tools = (const sonde_tool *[]){&sonde_dap, nullptr},
                                .options = SONDE_STRINGS(option),
                                .ignores_environment = true,
                                .err = log_stream};
  return sonde_engine_new(&config, out, error);
}

static void attach_client(dap_client *self, const char *arguments) {
  CALL_REQUEST(self, "initialize", "{}");
  assert_string_equal(query_json(CALL_REQUEST(self, "attach", "%s", arguments), "success"), "true");
}

static void *run_busy_loop(void *data) {
  host *self = data;
  sonde_status status = host_run(
      self, "let done = 0;\nlet i = 0;\nwhile done == 0 {\n  i = i + 1;\n}\nreturn done;\n");
  cr_assert(status == SONDE_OK);
  return nullptr;
}

Test(attach_threads, disconnect_resumes_program_and_allows_reattach) {
  host self = {};
  cr_assert(open_engine("--dap=dap.sock", nullptr, &self.engine, nullptr) == SONDE_OK);
  cr_assert(sonde_context_new(self.engine, "tiny", &self.context, nullptr) == SONDE_OK);
  pthread_t thread;
  cr_assert(pthread_create(&thread, nullptr, run_busy_loop, &self) == 0);

  const char *previous_value = "";
  for (int iteration = 0; iteration < 2; iteration++) {
    dap_client client = dap_connect_socket("dap.sock");
    attach_client(&client, "{}");
    CALL_REQUEST(&client, "setBreakpoints",
                 "{'source':{'path':'test'},'breakpoints':[{'line':4,'hitCondition':'> 5'}]}");
    dap_wait_for_event(&client, "stopped");
    const char *current_value =
        query_json(CALL_REQUEST(&client, "evaluate", "{'expression':'i'}"), "body.result");
    cr_assert(strcmp(current_value, previous_value) != 0);
    previous_value = current_value;
    if (iteration == 1) CALL_REQUEST(&client, "evaluate", "{'expression':'done = 8'}");
    dap_close_client(&client);
  }
  pthread_join(thread, nullptr);
  cr_assert(sonde_as_integer(self.result) == 8);

  dap_client last = dap_connect_socket("dap.sock");
  attach_client(&last, "{}");
  sonde_context_delete(self.context);
  cr_assert(sonde_tool_stop(self.engine, "dap", nullptr) == SONDE_OK);
  dap_wait_for_event(&last, "terminated");
  sonde_engine_delete(self.engine);
  dap_close_client(&last);
  cr_assert(access("dap.sock", F_OK) != 0);
}

static sem_t cleanup_started, cleanup_released;

static void block_thread_in_cleanup(void) {
  sem_post(&cleanup_started);
  sem_wait(&cleanup_released);
}

static void *run_program_with_cleanup(void *self) {
  sonde_status status = host_run(self, "local function f()\n"
                                       "  local guard <close> = setmetatable({}, {__close = "
                                       "function() block_thread_in_cleanup() end})\n"
                                       "  return 1\n"
                                       "end\n"
                                       "return f() + 100");
  cr_assert(status == SONDE_OK);
  return nullptr;
}

// Sends `request` for the frame of `f`, then disconnects or disposes the tool during the unwind.
// Returns the program's result.
static int64_t disconnect_client_during_unwind(const char *request, bool stops_tool) {
  host self = {};
  cr_assert(open_engine("--dap=dap.sock", nullptr, &self.engine, nullptr) == SONDE_OK);
  cr_assert(sonde_context_new(self.engine, "lua", &self.context, nullptr) == SONDE_OK);
  cr_assert(sonde_context_define(self.context, "block_thread_in_cleanup", "void()",
                                 block_thread_in_cleanup, nullptr) == SONDE_OK);
  sem_init(&cleanup_started, 0, 0);
  sem_init(&cleanup_released, 0, 0);
  dap_client client = dap_connect_socket("dap.sock");
  attach_client(&client, "{}");
  CALL_REQUEST(&client, "setBreakpoints", "{'source':{'path':'test'},'breakpoints':[{'line':3}]}");
  pthread_t thread;
  cr_assert(pthread_create(&thread, nullptr, run_program_with_cleanup, &self) == 0);
  dap_wait_for_event(&client, "stopped");
  const char *frame =
      query_json(CALL_REQUEST(&client, "stackTrace", "{'threadId':1}"), "body.stackFrames.0.id");
  CALL_REQUEST(&client, request, "{'frameId':%s,'expression':'7'}", frame);
  sem_wait(&cleanup_started);

  if (stops_tool) {
    cr_assert(sonde_tool_stop(self.engine, "dap", nullptr) == SONDE_OK);
  } else {
    CALL_REQUEST(&client, "disconnect", "{}");
  }
  while (dap_receive_message(&client))
    continue; // the server deletes the session before it closes the socket
  dap_close_client(&client);
  sem_post(&cleanup_released);
  sem_post(&cleanup_released); // a restarted frame runs its cleanup handler again
  pthread_join(thread, nullptr);
  cr_assert(self.error.status == SONDE_OK, "%s", sonde_error_message(&self.error));
  sonde_context_delete(self.context);
  sonde_engine_delete(self.engine);
  return sonde_as_integer(self.result);
}

Test(attach_threads, unwind_completes_after_disconnect_or_tool_disposal) {
  for (int stops_tool = 0; stops_tool < 2; stops_tool++) {
    cr_assert(disconnect_client_during_unwind("forceReturn", stops_tool) == 107);
    cr_assert(disconnect_client_during_unwind("restartFrame", stops_tool) == 101);
  }
}

Test(attach_threads, malformed_input_closes_connection_without_response) {
  static const char request[] =
      "Content-Length: 49\r\n\r\n{\"seq\":1,\"type\":\"request\",\"command\":\"initialize\"}";
  sonde_engine *engine;
  cr_assert(open_engine("--dap=dap.sock", nullptr, &engine, nullptr) == SONDE_OK);
  const char *const *prefixes = SONDE_STRINGS(
      "POST / HTTP/1.1\r\n", "CONNECT a:1 HTTP/1.1\r\n", "Content-Length: 1048577",
      "Content-Length: -1\r\n\r\n", "Content-Length: 0\r\n\r\n", "Content-Length: 2\r\n\r\n{]",
      "Content-Length: 2\r\n\r\n[]",
      "Content-Length: 46\r\n\r\n{\"seq\":1,\"type\":\"request\",\"command\":\"threads\"}", "");
  for (; *prefixes; prefixes++) {
    dap_client client = dap_connect_socket("dap.sock");
    cr_assert(dprintf(client.fd, "%s%s", *prefixes, request) > 0);
    cr_assert(dap_receive_message(&client) == (**prefixes == '\0'), "%s", *prefixes);
    dap_close_client(&client);
  }
  sonde_engine_delete(engine);
}

Test(attach_threads, socket_has_mode_0600_and_replaces_only_stale_socket) {
  umask(0);
  int stale_fd = socket(AF_UNIX, SOCK_STREAM, 0);
  cr_assert(stale_fd >= 0 && bind(stale_fd, &(struct sockaddr_un){AF_UNIX, "dap.sock"},
                                  sizeof(struct sockaddr_un)) == 0);
  close(stale_fd);
  sonde_engine *engine, *second;
  cr_assert(open_engine("--dap=dap.sock", nullptr, &engine, nullptr) == SONDE_OK);
  cr_assert(open_engine("--dap=dap.sock", nullptr, &second, nullptr) == SONDE_IO_ERROR);
  struct stat file;
  cr_assert(stat("dap.sock", &file) == 0 && (file.st_mode & 0777) == 0600);
  sonde_engine_delete(engine);

  file_write("notes", "mine");
  cr_assert(open_engine("--dap=notes", nullptr, &second, nullptr) == SONDE_IO_ERROR);
  assert_string_equal(file_read("notes"), "mine");
  cr_assert(open_engine("--dap=:70000", nullptr, &second, nullptr) == SONDE_IO_ERROR);
}

Test(attach_threads, port_without_host_binds_to_loopback) {
  FILE *log_stream = tmpfile();
  sonde_engine *engine;
  cr_assert(log_stream && open_engine("--dap=:0", log_stream, &engine, nullptr) == SONDE_OK);
  const char *address = strstr(read_stream(log_stream), " 127.0.0.1:");
  cr_assert(address);
  uint16_t port = (uint16_t)strtoul(strchr(address, ':') + 1, nullptr, 10);
  struct sockaddr_in name = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  dap_client client = {socket(AF_INET, SOCK_STREAM, 0), .received = json_array(), .output = ""};
  cr_assert(client.fd >= 0 && connect(client.fd, &name, sizeof name) == 0);
  attach_client(&client, "{}");
  dap_close_client(&client);
  sonde_engine_delete(engine);
  (void)fclose(log_stream);
}

Test(attach_threads, waits_for_client_and_applies_path_mappings) {
  file_write("a.lua", "local a = 1\nprint(a)\n");
  int out = open("out", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  int pid = spawn_sonde(out, SONDE_STRINGS("run", "--dap=dap.sock", "--dap.wait", "a.lua"));
  close(out);
  dap_client client = dap_connect_socket("dap.sock");
  attach_client(&client, format_string("{'pathMappings':[{'localRoot':'/far/','remoteRoot':'%s'}]}",
                                       get_temp_directory()));
  CALL_REQUEST(&client, "setBreakpoints",
               "{'source':{'path':'/far/a.lua'},'breakpoints':[{'line':2}]}");
  CALL_REQUEST(&client, "configurationDone", "{}");
  dap_wait_for_event(&client, "stopped");
  assert_string_equal(query_json(CALL_REQUEST(&client, "stackTrace", "{'threadId':1}"),
                                 "body.stackFrames.0.source.path"),
                      "'/far/a.lua'");
  CALL_REQUEST(&client, "evaluate", "{'expression':'a = 5'}");
  CALL_REQUEST(&client, "disconnect", "{}");
  dap_close_client(&client);
  cr_assert(wait_for_exit(pid) == 0);
  assert_string_equal(file_read("out"), "5\n");
}

Test(attach_threads, server_accepts_client_after_all_descriptors_are_closed) {
  file_write("a.lua", "require('sonde.ffi').bind('closefrom', 'void(int)')(3)\n"
                      "local file = io.open('data', 'w')\n"
                      "assert(file:seek('end') == 0 and file:close())\n");
  int pid = spawn_sonde(open("/dev/null", O_RDWR),
                        SONDE_STRINGS("run", "--dap=dap.sock", "--dap.wait", "a.lua"));
  dap_client client = dap_connect_socket("dap.sock");
  attach_client(&client, "{}");
  CALL_REQUEST(&client, "setBreakpoints", "{'source':{'path':'a.lua'},'breakpoints':[{'line':3}]}");
  dap_send_request(&client, "configurationDone", "{}");
  dap_wait_for_event(&client, "stopped");
  dap_send_request(&client, "continue", "{'threadId':1}");
  dap_wait_for_event(&client, "terminated");
  dap_close_client(&client);
  cr_assert(wait_for_exit(pid) == 0);
}
