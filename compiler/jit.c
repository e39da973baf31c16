// Connects the compiled tier to the engine. The public functions that depend on both are defined
// here, in the top layer, so that runtime/ does not depend on compiler/.
#include "compiler/jit.h"
#include "runtime/engine.h"
#include "runtime/fork.h"

typedef struct jit_state {
  sonde__tier_settings settings;
  sonde__tier *tier;
} jit_state;

static_assert(offsetof(jit_state, settings) == 0, "option offsets are relative to `settings`");

static sonde_status start_jit(void *state, sonde_engine *engine, const sonde_engine_config *config,
                              sonde_error *error) {
  jit_state *self = state;
  self->settings.out = engine->out;
  self->settings.messages = engine->err;
  if (config->compiler) self->settings.hooks = *config->compiler;
  return sonde__tier_new(&engine->shared_state, &self->settings, &self->tier, error);
}

static void destroy_jit(void *state) {
  const jit_state *self = state;
  sonde__tier_delete(self->tier);
}

static const sonde__jit_provider jit_provider = {
    .options = sonde__tier_options,
    .state_size = sizeof(jit_state),
    .start = start_jit,
    .destroy = destroy_jit,
};

sonde_status sonde_engine_new(const sonde_engine_config *config, sonde_engine **out,
                              sonde_error *error) {
  return sonde__engine_new(config, &jit_provider, out, error);
}

void sonde_engine_print_options(const sonde_engine_config *config, FILE *out) {
  sonde__engine_print_options(config, &jit_provider, out);
}

void sonde_engine_stop_compiler(sonde_engine *self) {
  sonde__tier_stop(((jit_state *)self->jit_state)->tier);
}

// Reaps the supervisors of the engines that remain at `exit`. An orphaned supervisor would become
// an ordinary child of a subreaper, such as the host that forked this process.
[[gnu::destructor]] static void stop_compilers(void) {
  sonde__try_visit_engines(sonde_engine_stop_compiler);
}
