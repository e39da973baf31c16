#include "host.h"
#include <sonde/engine.h>
#include <sonde/ffi.h>
#include <sonde/lua.h>
#include <stdlib.h>
#include <string.h>

struct host {
  sonde_engine *engine;
  sonde_context *context;
  sonde_program *program;
};

static void check_status(sonde_status status) {
  if (status != SONDE_OK) exit(EXIT_FAILURE);
}

static long double_number(long number) {
  return 2 * number;
}

host *host_new(void) {
  host *self = calloc(1, sizeof *self);
  if (!self) exit(EXIT_FAILURE);
  sonde_engine_config config = {.languages = (const sonde_language *[]){&sonde_lua, nullptr}};
  check_status(sonde_engine_new(&config, &self->engine, nullptr));
  check_status(sonde_context_new(self->engine, "lua", &self->context, nullptr));
  check_status(sonde_context_define(self->context, "twice", "long(long)",
                                    (sonde_c_function *)double_number, nullptr));
  return self;
}

void host_delete(host *self) {
  sonde_context_delete(self->context);
  sonde_engine_delete(self->engine);
  free(self);
}

void host_load(host *self, const char *text) {
  sonde_source_info info = {.name = "program", .text = text, .length = strlen(text)};
  sonde_source *source;
  check_status(sonde_source_new(&info, &source, nullptr));
  check_status(sonde_program_parse(self->context, source, &self->program, nullptr));
  sonde_source_release(source);
}

long host_run(host *self) {
  sonde_value result;
  check_status(sonde_program_run(self->program, nullptr, &result, nullptr));
  return sonde_as_integer(result);
}
