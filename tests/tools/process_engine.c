// Tests sonde_get_process_engine in a process that has no launcher.
#include "tests/tools/process_support.h"
#include <sonde/launcher.h>
#include <sonde/lua.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(process_engine, .init = set_up_process_test, .fini = remove_temp_directory);

static const sonde_language *const languages[] = {&sonde_lua, nullptr};

// Runs main.lua in a new context of the process engine, and leaves the context open.
static bool run_main_file(void) {
  sonde_engine *engine = sonde_get_process_engine(languages);
  sonde_context *context;
  sonde_source *source;
  sonde_program *program;
  return engine && sonde_context_new(engine, "lua", &context, nullptr) == SONDE_OK &&
         sonde_source_read("main.lua", &source, nullptr) == SONDE_OK &&
         sonde_program_parse(context, source, &program, nullptr) == SONDE_OK &&
         sonde_program_run(program, nullptr, nullptr, nullptr) == SONDE_OK;
}

// Runs main.lua in two contexts of a child process, whose stderr is the file `messages`.
static void run_child_process(const char *options) {
  file_write("main.lua", "local value = 1\n");
  pid_t child = fork();
  if (child == 0) {
    setenv("SONDE_OPTIONS", options, 1);
    bool succeeded = freopen("messages", "w", stderr);
    for (int i = 0; i < 2; i++) succeeded = succeeded && run_main_file();
    fflush(stderr);
    quick_exit(succeeded ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  int status;
  cr_assert_eq(waitpid(child, &status, 0), child);
  cr_assert_eq(status, 0);
}

Test(process_engine, writes_one_report_for_open_contexts) {
  run_child_process("--coverage=out.info");
  assert_contains(file_read("out.info"), "DA:1,2\n");
  assert_string_equal(file_read("messages"), "");
}

Test(process_engine, reports_invalid_options_once_and_continues) {
  run_child_process("--covrage");
  assert_string_equal(file_read("messages"),
                      "sonde: in SONDE_OPTIONS: unknown option --covrage; "
                      "did you mean --coverage? (continuing without SONDE_OPTIONS)\n");
}
