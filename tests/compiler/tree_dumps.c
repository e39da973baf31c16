// Tests the dumps that do not require LLVM.
#include "compiler/dump/dumper.h"
#include "tests/compiler/support.h"
#include <sonde/tiny.h>

TestSuite(tree_dumps, .init = create_test_programs, .fini = remove_temp_directory);

Test(tree_dumps, show_wrappers_fields_and_sections) {
  RUN_APP_PROGRAM("--dump=out", "--dump.format=text", "--coverage=out.info",
                  "--coverage.branches=false", "--dump.filter=sum");
  const char *tree = file_read(glob_single_path("out/0001-loop-in-sum*/000-tree.txt"));
  assert_contains(tree, "body[0]: counting probe\n");
  assert_contains(tree, "wrapped: if  {source=app.lua:4:19, text=if i % 2 == 0 then");
  assert_contains(tree, "left: local  {source=app.lua:4:22, text=i, tags=0x108, field.slot=5}");
  const char *callee = file_read(glob_single_path("out/0001-*/001-tree-of-square-app-lua-1.txt"));
  assert_contains(callee, "text=x * x");
  const char *calls = file_read(glob_single_path("out/0001-*/002-calls.txt"));
  assert_contains(calls, "\n  app.lua:4:54: square (app.lua:1): inlined");
}

Test(tree_dumps, report_reason_for_each_call_not_inlined) {
  file_write("calls.lua", format_string("local function large(x) return x %s end\n"
                                        "local function deep(n) if n > 0 then deep(n - 1) end end\n"
                                        "local function f(n) large(n) deep(n) end\n"
                                        "for i = 1, 40 do f(9) end\n",
                                        repeat_string("+ x ", 180)));
  assert_output_and_get_stderr(RUN_EAGER_MODE("--compiler.threshold=30", "--compiler.inlining=100",
                                              "--dump=out", "--dump.format=text",
                                              "--dump.filter=(main)", "calls.lua"),
                               "");
  const char *calls = file_read(glob_single_path("out/0001-*/*-calls.txt"));
  assert_contains(calls, "f (calls.lua:3): inlined");
  assert_contains(calls, "large (calls.lua:1): too large");
  assert_count(calls, "deep (calls.lua:2): inlined", 2);
  assert_count(calls, "deep (calls.lua:2): too recursive", 1);
}

Test(tree_dumps, create_directory_and_dump_with_compiler_off) {
  assert_output_and_get_stderr(
      RUN_SONDE("run", "--compiler=off", "--compiler.threshold=2", "--dump=a/b/c", "app.lua"),
      APP_OUTPUT);
  const char *outline = read_bgv_file(glob_single_path("a/b/c/*-square-*"));
  assert_string_equal(outline, "(square (app.lua:1) [tree] [calls])");
}

static void log_site(void *out, const sonde_site *site) {
  sonde_log_node(site->root, site->node, out);
}

Test(tree_dumps, log_node_prints_kind_and_location) {
  host self = host_open(&sonde_tiny, nullptr);
  host_parse(&self, "\n  print 1;");
  cr_assert(sonde_query_sites(sonde_engine_instrumenter(self.engine),
                              &(sonde_filter){.tags = SONDE_TAG_STATEMENT}, log_site, self.out,
                              nullptr) == SONDE_OK);
  const char *line = read_stream(self.out);
  assert_string_equal(line, "'print' at test:2:3\n");
  host_close(&self);
}

Test(tree_dumps, invalid_options_are_rejected_by_name) {
  const char *const cases[][2] = {
      {"--dump.format=bgv,png", "--dump.format takes bgv|xml|cfg|text|dot, not 'png'"},
      {"--dump.viewer=localhost", "--dump.viewer takes HOST:PORT, not 'localhost'"},
      {"--dump.viewer=localhost:65536", "--dump.viewer takes HOST:PORT"},
      {"--dump=", "--dump requires a directory"},
      {"--compiler.memory-limit=12X", "takes a size such as"},
      {"--compiler.memory-limit=99999999999999G", "takes a size such as"},
      {"--compiler.time-limit=5", "takes a time such as"},
      {"--compiler.time-limit=1.2.3s", "takes a time such as"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
    process_result run = RUN_SONDE("run", cases[i][0], "app.lua");
    cr_assert(run.status == 2 && !run.out[0], "%s", cases[i][0]);
    assert_contains(run.err, cases[i][1]);
  }
}

Test(tree_dumps, dead_code_check_lists_unreachable_nodes) {
  const sonde_edge next = {"next", 3, false}, first = {"0", 1, true}, itself = {"0", 2, true};
  sonde_graph_node nodes[] = {
      {.kind = "begin", .edges = &next, .edge_count = 1},
      {.kind = "add"},
      {.kind = "phi", .edges = &itself, .edge_count = 1},
      {.kind = "ret", .edges = &first, .edge_count = 1},
  };
  sonde_graph graph = {.type = SONDE_GRAPH_IR, .nodes = nodes, .node_count = 4};
  sonde_error error = {};
  cr_assert(sonde__verify_no_dead_code(&graph, &error) == SONDE_OK,
            "expected no check unless is_clean is set");
  graph.is_clean = true;
  cr_assert(sonde__verify_no_dead_code(&graph, &error) != SONDE_OK);
  assert_contains(sonde_error_message(&error), "1 dead nodes remain: 2|phi");
  nodes[1] = (sonde_graph_node){.kind = "add", .edges = &itself, .edge_count = 1};
  cr_assert(sonde__verify_no_dead_code(&graph, &error) == SONDE_OK);
  sonde_error_clear(&error);
}

Test(tree_dumps, graphs_option_selects_trees_without_call_graph) {
  RUN_MANY_FUNCTIONS("--dump=out", "--dump.graphs=tree", "--dump.filter=f3");
  assert_string_equal(read_bgv_file(glob_single_path("out/*")), "(f3 (many.lua:3) [tree])");
  process_result run = RUN_EAGER_MODE("--dump=out", "--dump.graphs=tree,trees", "app.lua");
  cr_assert(run.status == 2);
  assert_contains(run.err, "--dump.graphs takes tree|calls|ir|code, not 'trees'");
}
