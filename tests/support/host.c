#include "tests/support/support.h"
#include <sonde/coverage.h>
#include <sonde/limits.h>
#include <sonde/profile.h>
#include <sonde/script.h>

host host_open(const sonde_language *language, const char *const *options) {
  host self = {.out = tmpfile(), .err = tmpfile()};
  cr_assert(self.out && self.err);
  sonde_engine_config config = {
      .languages = (const sonde_language *[]){language, nullptr},
      .tools = (const sonde_tool *[]){&sonde_coverage, &sonde_profile, &sonde_trace,
                                      &sonde_allocations, &sonde_limits, &sonde_script, nullptr},
      .options = options,
      .ignores_environment = true,
      .out = self.out,
      .err = self.err,
  };
  bool is_open =
      sonde_engine_new(&config, &self.engine, &self.error) == SONDE_OK &&
      sonde_context_new(self.engine, language->id, &self.context, &self.error) == SONDE_OK;
  cr_assert(is_open, "%s", sonde_error_message(&self.error));
  return self;
}

void host_close(host *self) {
  sonde_context_delete(self->context);
  sonde_engine_delete(self->engine);
  sonde_error_clear(&self->error);
  (void)fclose(self->out);
  (void)fclose(self->err);
}

static sonde_status parse_program(host *self, const char *text, sonde_program **out) {
  sonde_error_clear(&self->error);
  sonde_source_info info = {.name = "test", .text = text, .length = strlen(text)};
  sonde_source *source;
  cr_assert(sonde_source_new(&info, &source, nullptr) == SONDE_OK);
  sonde_status status = sonde_program_parse(self->context, source, out, &self->error);
  sonde_source_release(source);
  return status;
}

sonde_program *host_parse(host *self, const char *text) {
  sonde_program *program;
  sonde_status status = parse_program(self, text, &program);
  cr_assert(status == SONDE_OK, "%s", sonde_error_message(&self->error));
  return program;
}

sonde_status host_run(host *self, const char *text) {
  sonde_program *program;
  sonde_status status = parse_program(self, text, &program);
  if (status != SONDE_OK) return status;
  status = sonde_program_run(program, nullptr, &self->result, &self->error);
  sonde_program_delete(program);
  return status;
}
