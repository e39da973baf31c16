// A libFuzzer target that passes each input to the function returned by the Lua file TARGET. That
// function asserts the invariants, so an uncaught error aborts the fuzzer.
#include <sonde/engine.h>
#include <sonde/ffi.h>
#include <sonde/lua.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

constexpr uint64_t MAX_STEPS = 20000;
constexpr size_t MAX_MEMORY = 64 << 20;

static sonde_context *context;
static sonde_program *program;
static const char *input, *input_end; // `*input_end` is a NUL

// Returns the next NUL-separated segment of the input, or nullptr after the last segment.
static const char *read_next_segment(void) {
  if (input > input_end) return nullptr;
  const char *segment = input;
  input += strlen(segment) + 1;
  return segment;
}

static void require_condition(bool condition, const sonde_error *error) {
  if (condition) return;
  fprintf(stderr, "%s\n", sonde_error_message(error));
  abort();
}

static void create_context(void) {
  static const char text[] = "target = target or dofile [[" TARGET "]]\n"
                             "local segments = {}\n"
                             "for piece in function() return read_next_segment() end do\n"
                             "  segments[#segments + 1] = piece\n"
                             "end\n"
                             "target(table.concat(segments, '\\0'))";
  static sonde_engine *engine;
  sonde_engine_config config = {.languages = (const sonde_language *[]){&sonde_lua, nullptr},
                                .options = (const char *[]){"--compiler=off", nullptr}};
  sonde_source_info info = {.name = "driver", .text = text, .length = sizeof text - 1};
  sonde_source *source = nullptr;
  sonde_error error = {};
  require_condition((engine || sonde_engine_new(&config, &engine, &error) == SONDE_OK) &&
                        sonde_context_new(engine, "lua", &context, &error) == SONDE_OK &&
                        sonde_context_define(context, "read_next_segment", "string()",
                                             (sonde_c_function *)read_next_segment,
                                             &error) == SONDE_OK &&
                        sonde_source_new(&info, &source, &error) == SONDE_OK &&
                        sonde_program_parse(context, source, &program, &error) == SONDE_OK,
                    &error);
  sonde_source_release(source);
  sonde_context_limit_memory(context, MAX_MEMORY);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  if (!context) create_context();
  char *copy = calloc(1, size + 1);
  if (!copy) return 0;
  input = memcpy(copy, bytes, size);
  input_end = copy + size;
  sonde_error error = {};
  require_condition(sonde_context_limit_steps(context, MAX_STEPS + 20 * size, &error) == SONDE_OK,
                    &error);
  sonde_status status = sonde_program_run(program, nullptr, nullptr, &error);
  require_condition(status == SONDE_OK || status == SONDE_STOPPED, &error);
  sonde_error_clear(&error);
  free(copy);
  return 0;
}
