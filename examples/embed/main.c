// Usage: embed shop.lua
//
// Runs a Lua program that calls a host function, with a time limit and coverage enabled.
#include <sonde/coverage.h>
#include <sonde/ffi.h>
#include <sonde/limits.h>
#include <sonde/lua.h>
#include <stdlib.h>

static long get_price(long item) {
  return item % 10;
}

static sonde_status run_file(sonde_context *context, const char *path, sonde_error *error) {
  sonde_source *source = nullptr;
  sonde_program *program; // owned by the context
  sonde_value result;
  sonde_status status =
      sonde_context_define(context, "price", "long(long)", (sonde_c_function *)get_price, error);
  if (status == SONDE_OK) status = sonde_source_read(path, &source, error);
  if (status == SONDE_OK) status = sonde_program_parse(context, source, &program, error);
  if (status == SONDE_OK) status = sonde_program_run(program, nullptr, &result, error);
  if (status == SONDE_OK) printf("%ld\n", (long)sonde_as_integer(result));
  sonde_source_release(source);
  return status;
}

int main(int argc, char **argv) {
  if (argc != 2) return EXIT_FAILURE;
  const sonde_language *languages[] = {&sonde_lua, nullptr};
  const sonde_tool *tools[] = {&sonde_coverage, &sonde_limits, nullptr};
  const char *options[] = {"--coverage", "--limit.time=10s", nullptr};
  sonde_engine_config config = {.languages = languages, .tools = tools, .options = options};

  sonde_error error = {};
  sonde_engine *engine = nullptr;
  sonde_context *context = nullptr;
  sonde_status status = sonde_engine_new(&config, &engine, &error);
  if (status == SONDE_OK) status = sonde_context_new(engine, "lua", &context, &error);
  if (status == SONDE_OK) status = run_file(context, argv[1], &error);
  sonde_context_delete(context);
  // Finalizing the engine prints the coverage report.
  if (status == SONDE_OK) status = sonde_engine_finalize(engine, &error);
  sonde_engine_delete(engine);

  if (status != SONDE_OK) fprintf(stderr, "%s\n", sonde_error_message(&error));
  sonde_error_clear(&error);
  return status == SONDE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
