// Tests the embedder callbacks in sonde_compiler_hooks.
#include "tests/compiler/support.h"
#include <sonde/compiler.h>
#include <sonde/tiny.h>

static const char *event_log = "";

// Runs a hot function with `hooks` and `option`, and returns the engine's error output.
static const char *run_program_with_hooks(const sonde_compiler_hooks *hooks, const char *option) {
  host self = {.out = tmpfile(), .err = tmpfile()};
  sonde_engine_config config = {
      .languages = (const sonde_language *[]){&sonde_tiny, nullptr},
      .options = SONDE_STRINGS("--compiler=eager", "--compiler.log", option),
      .ignores_environment = true,
      .compiler = hooks,
      .out = self.out,
      .err = self.err,
  };
  cr_assert(sonde_engine_new(&config, &self.engine, nullptr) == SONDE_OK &&
            sonde_context_new(self.engine, "tiny", &self.context, nullptr) == SONDE_OK);
  cr_assert(host_run(&self, "function f(n) { return n + 1; } print f(f(f(f(f(0)))));") == SONDE_OK);
  const char *output = read_stream(self.out), *messages = read_stream(self.err);
  assert_string_equal(output, "5\n");
  host_close(&self);
  return messages;
}

static sonde_problem_action override_action(void *data, const sonde_problem *compile_error,
                                            sonde_problem_action default_action) {
  event_log = format_string("%d|%s|%s|%s|%d", compile_error->is_failure, compile_error->unit,
                            compile_error->cause, compile_error->phase, default_action);
  return *(sonde_problem_action *)data;
}

Test(compiler_hooks, callback_overrides_configured_action) {
  sonde_problem_action action = SONDE_PROBLEM_PRINT;
  sonde_compiler_hooks hooks = {.on_problem = override_action, .data = &action};
  assert_contains(run_program_with_hooks(&hooks, "--compiler.crash-at=f:bailout"),
                  "on-bailout=silent suppresses this message");
  assert_string_equal(event_log, "0|f (test:1)|forced by --compiler.crash-at|evaluate|0");
  action = SONDE_PROBLEM_SILENT;
  assert_not_contains(run_program_with_hooks(&hooks, "--compiler.crash-at=f:prune"),
                      "suppresses this message");
  assert_string_equal(
      event_log, "1|f (test:1)|the worker was killed by signal 11 (Segmentation fault)|prune|1");
}

static void on_open_group(void *, const char *name) {
  event_log = format_string("%s(%s", event_log, name);
}

static void on_graph_decoded(void *, const sonde_graph *graph) {
  event_log = format_string("%s %d:%s", event_log, graph->type, graph->nodes[0].kind);
}

static void on_close_group(void *) {
  event_log = format_string("%s)", event_log);
}

Test(compiler_hooks, dump_handler_receives_graphs_matching_filter) {
  sonde_dump_handler handler = {on_open_group, on_graph_decoded, on_close_group, nullptr};
  sonde_compiler_hooks hooks = {.dump_handlers = &handler, .dump_handler_count = 1};
  run_program_with_hooks(&hooks, "--dump.filter=g");
  assert_string_equal(event_log, "");
  run_program_with_hooks(&hooks, nullptr);
  assert_string_equal(event_log, format_string("(f (test:1) 0:block 1:call%s 3:machine)",
                                               repeat_string(" 2:begin", 6)));
}

static sonde_status reject_phase(void *phase, const sonde_graph *graph, sonde_error *error) {
  if (strcmp(graph->title, phase) != 0) return SONDE_OK;
  return sonde_error_set(error, SONDE_BAD_STATE, "rejected by the test handler");
}

Test(compiler_hooks, verify_handler_error_fails_compilation) {
  sonde_verify_handler handler = {reject_phase, "none"};
  sonde_compiler_hooks hooks = {.verify_handlers = &handler, .verify_handler_count = 1};
  assert_contains(run_program_with_hooks(&hooks, nullptr), "compiled f");
  handler.data = "combine";
  const char *messages = run_program_with_hooks(&hooks, nullptr);
  assert_contains(messages,
                  "failed f (test:1): rejected by the test handler, in phase 3 (combine)");
  assert_not_contains(messages, "compiled f");
}
