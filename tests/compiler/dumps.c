#include "tests/compiler/support.h"
#include <arpa/inet.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PHASES "[evaluate] [simplify] [early-cse] [combine] [prune] [clean-up]"
#define SUM_OUTLINE "(sum (app.lua:2) [tree] (square (app.lua:1) [tree]) [calls] " PHASES ")"

TestSuite(dumps, .init = create_test_programs, .fini = remove_temp_directory);

Test(dumps, write_one_group_and_file_per_compilation) {
  const char *messages = RUN_APP_PROGRAM("--dump=out", "--compiler.verify=fail");
  const char *path = glob_single_path("out/*-sum-app-lua-2.bgv");
  assert_contains(messages, format_string("sonde: dumped sum (app.lua:2) to %s\n", path));
  const char *outline = read_bgv_file(path);
  assert_string_equal(outline, SUM_OUTLINE);
  assert_count(messages, "\n", 2);
}

Test(dumps, preserve_existing_files) {
  RUN_APP_PROGRAM("--dump=out");
  const char *first = glob_single_path("out/0001-*");
  file_write(first, "mine");
  RUN_APP_PROGRAM("--dump=out");
  assert_string_equal(file_read(first), "mine");
  read_bgv_file(glob_single_path("out/0002-loop-*"));
}

Test(dumps, filter_selects_roots_by_name) {
  RUN_MANY_FUNCTIONS("--dump=out", "--dump.filter=f1*");
  const char *const *paths = glob_paths("out/*");
  assert_string_equal(paths[0], "out/0001-f1-many-lua-1.bgv");
  assert_string_equal(paths[1], "out/0002-f10-many-lua-10.bgv");
  cr_assert(!paths[2]);
}

Test(dumps, cfg_option_selects_ir_code_or_both) {
  const char *const cases[][2] = {
      {"ir", PHASES}, {"code", "[machine code]"}, {"both", PHASES " [machine code]"}};
  for (size_t i = 0; i < 3; i++) {
    const char *selection = cases[i][0];
    RUN_APP_PROGRAM(format_string("--dump=%s", selection), "--dump.format=cfg",
                    format_string("--dump.cfg=%s", selection));
    const char *outline =
        read_cfg_file(glob_single_path(format_string("%s/0002-*.cfg", selection)));
    assert_string_equal(outline, format_string("(sum (app.lua:2) %s)", cases[i][1]));
  }
  assert_contains(file_read(glob_single_path("code/0002-*")), ": ret");
}

Test(dumps, text_format_is_deterministic) {
  file_write("objects.lua", "local Point = {} Point.__index = Point\n"
                            "function Point:norm() return math.sqrt(self.x ^ 2 + #self.name) end\n"
                            "for i = 1, 20 do setmetatable({x = i, name = 'p'}, Point):norm() end");
  for (int i = 0; i < 2; i++) {
    assert_output_and_get_stderr(
        RUN_EAGER_MODE(format_string("--dump=out%d", i), "--dump.format=text", "objects.lua"), "");
  }
  process_result diff_run = RUN_COMMAND("diff", "-r", "out0", "out1");
  cr_assert(diff_run.status == 0, "%.2000s", diff_run.out);
  assert_contains(file_read(glob_paths("out0/*loop*/*evaluate.txt")[0]), "call @sl_");
}

Test(dumps, escape_guest_strings_in_every_format) {
  file_write("odd.lua",
             "local f = load('return function() return \"<&\\\\\"\\\\\\\\N|@ \\xff\\x01é\" end',\n"
             "               '=../\"<a>&\\\\ <|@ \\n\\t\\xff é')()\n"
             "f() f() f() f()");
  assert_output_and_get_stderr(
      RUN_EAGER_MODE("--dump=out", "--dump.format=bgv,xml,cfg,dot", "odd.lua"), "");
  assert_contains(read_bgv_file(glob_single_path("out/*.bgv")), "../\"<a>&\\ <|@ ??? é:1");
  read_cfg_file(glob_single_path("out/*.cfg"));
  process_result name = RUN_COMMAND("xmllint", "--xpath", "string(/*/group/properties/p)",
                                    glob_single_path("out/*.xml"));
  cr_assert(name.status == 0, "%s", name.err);
  assert_contains(name.out, "../\"<a>&\\ <|@ ??? é:1");
  for (const char *const *path = glob_paths("out/*.graphs/*.dot"); *path; path++) {
    process_result dot_run = RUN_COMMAND("dot", "-Tsvg", *path);
    cr_assert(dot_run.status == 0 && !dot_run.err[0], "%s: %s", *path, dot_run.err);
    assert_contains(dot_run.out, "&quot;&lt;a&gt;&amp;\\ &lt;|@ ??? é:1");
  }
  glob_single_path("out/*.graphs/*clean-up.dot");
}

Test(dumps, xml_contains_all_graphs_without_dangling_edges) {
  RUN_APP_PROGRAM("--dump=out", "--dump.format=xml");
  const char *path = glob_single_path("out/0002-*.gv.xml");
  const char *const queries[][2] = {
      {"count(/graphDocument/group/graph)", "8\n"},
      {"count(/graphDocument/group/group/graph)", "1\n"},
      {"count(//edge) > 500", "true\n"},
      {"count(//edge[@from >= count(../../nodes/node) or @to >= count(../../nodes/node)])", "0\n"},
  };
  for (size_t i = 0; i < sizeof queries / sizeof queries[0]; i++) {
    assert_output_and_get_stderr(RUN_COMMAND("xmllint", "--xpath", queries[i][0], path),
                                 queries[i][1]);
  }
}

Test(dumps, create_directory_or_report_error_once) {
  file_write("plain", "");
  assert_count(RUN_APP_PROGRAM("--dump=plain"), "cannot create directory plain: Not a directory",
               1);
  assert_contains(RUN_APP_PROGRAM("--dump=new/deeper/."), "dumped loop in sum");
  assert_contains(RUN_APP_PROGRAM("--dump=plain/out"),
                  "cannot create directory plain/out: Not a directory");
}

// A file size limit simulates a full disk.
Test(dumps, write_error_preserves_program_output) {
  const char *messages = assert_output_and_get_stderr(
      RUN_COMMAND("sh", "-c", "trap '' XFSZ; ulimit -f 4; exec \"$0\" \"$@\"", SONDE_PROGRAM, "run",
                  "--compiler=eager", "--dump=out", "--dump.format=bgv,text", "app.lua"),
      APP_OUTPUT);
  assert_contains(messages, ".bgv: File too large");
  assert_contains(messages, ".graph-strings: File too large");
}

// Viewer connections

typedef struct mock_viewer {
  int socket, port;
  bool sends_handshake;
  char *received;
  size_t size;
} mock_viewer;

static mock_viewer bind_mock_viewer(void) {
  mock_viewer self = {.socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  cr_assert(self.socket >= 0);
  cr_assert(bind(self.socket, (struct sockaddr *)&address, length) == 0 &&
            getsockname(self.socket, (struct sockaddr *)&address, &length) == 0);
  self.port = ntohs(address.sin_port);
  return self;
}

static void *receive_document(void *data) {
  mock_viewer *self = data;
  int connection = accept(self->socket, nullptr, nullptr);
  FILE *out = open_memstream(&self->received, &self->size);
  if (self->sends_handshake && write(connection, "y", 1) != 1) abort();
  char bytes[4096];
  for (ssize_t count; (count = read(connection, bytes, sizeof bytes)) > 0;) {
    fwrite(bytes, 1, (size_t)count, out);
  }
  (void)fclose(out);
  close(connection);
  return nullptr;
}

static void send_dumps_to_viewer(mock_viewer *self, const char *format) {
  pthread_t thread;
  cr_assert(listen(self->socket, 1) == 0 &&
            pthread_create(&thread, nullptr, receive_document, self) == 0);
  const char *messages = RUN_MANY_FUNCTIONS(format_string("--dump.viewer=127.0.0.1:%d", self->port),
                                            format, "--dump.filter=f3");
  pthread_join(thread, nullptr);
  assert_string_equal(
      messages,
      format_string("sonde: dumped f3 (many.lua:3) to the viewer at 127.0.0.1:%d\n", self->port));
  cr_assert(!glob_paths("*")[2], "expected only app.lua and many.lua in the directory");
}

Test(dumps, send_bgv_to_viewer) {
  mock_viewer igv = bind_mock_viewer();
  send_dumps_to_viewer(&igv, "--dump.format=bgv");
  const char *outline = read_bgv(igv.received, igv.size);
  assert_string_equal(outline, "(f3 (many.lua:3) [tree] [calls] " PHASES ")");
  free(igv.received);
}

Test(dumps, send_xml_to_viewer_with_handshake) {
  mock_viewer igv = bind_mock_viewer();
  igv.sends_handshake = true;
  send_dumps_to_viewer(&igv, "--dump.format=xml");
  process_result xmllint_run =
      process_run(SONDE_STRINGS("xmllint", "--xpath", "count(//graph)", "-"), igv.received);
  assert_output_and_get_stderr(xmllint_run, "8\n");
  free(igv.received);
}

Test(dumps, report_refused_connection_once) {
  mock_viewer unlistening = bind_mock_viewer();
  const char *messages =
      RUN_MANY_FUNCTIONS(format_string("--dump.viewer=127.0.0.1:%d", unlistening.port));
  assert_string_equal(messages,
                      format_string("sonde: disabling dumps to the viewer at 127.0.0.1:%d: "
                                    "Connection refused\n",
                                    unlistening.port));
}
