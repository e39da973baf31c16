#include "runtime/engine.h"
#include "instrument/verify.h"
#include "runtime/activation.h"
#include "runtime/context.h"
#include "runtime/event_verifier.h"
#include "runtime/fork.h"
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define TOOL_OPTION                                                      \
  {"tool", SONDE_OPTION(sonde__settings, libraries), .value = "LIBRARY", \
   .help = "load a tool from a shared library; may be repeated"}

static const sonde_option engine_options[] = {
    TOOL_OPTION,
    {"instrument.strict", SONDE_OPTION(sonde__settings, is_strict),
     .help = "raise a tool's callback failure as a guest error"},
    {"instrument.trace", SONDE_OPTION(sonde__settings, is_tracing),
     .help = "log the insertion and removal of bindings and wrappers to stderr"},
    {"instrument.verify", SONDE_OPTION(sonde__settings, is_verifying),
     .help = "verify the language's trees and events, for language authors"},
    {"instrument.steps", SONDE_OPTION(sonde__settings, tool_steps), .value = "N",
     .preset = "100000000", .help = "step budget of guest code that a tool runs; 0 for unlimited"},
    {"safepoint.timeout", SONDE_OPTION(sonde__settings, safepoint_timeout), .value = "MS",
     .preset = "60000", .help = "timeout for all targets of a synchronous action to poll"},
    {0},
};

static sonde_status set_out_of_memory_error(sonde_error *error) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating an engine");
}

sonde_status sonde__set_abi_error(const char *id, uint64_t abi, const char *macro,
                                  sonde_error *error) {
  if (abi == 0)
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s must set `.abi = %s`", id, macro);
  return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                         "%s was built for another version of Sonde (`abi` is %#" PRIx64
                         ", which differs from %s); recompile it with the current headers",
                         id, abi, macro);
}

// Returns the name of the first required operation that `language` lacks, or nullptr.
static const char *find_missing_operation(const sonde_language *language) {
  if (!language->create) return "create";
  if (!language->destroy) return "destroy";
  if (!language->parse) return "parse";
  if (!language->run) return "run";
  return language->display ? nullptr : "display";
}

static sonde_status check_language(const sonde_engine *self, const sonde_language *language,
                                   sonde_error *error) {
  const char *id = language->id;
  if (!id) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "a language must define `id`");
  if (language->abi != SONDE_LANGUAGE_ABI) {
    return sonde__set_abi_error(id, language->abi, "SONDE_LANGUAGE_ABI", error);
  }
  const char *missing = find_missing_operation(language);
  if (missing)
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s must define `%s`", id, missing);
  if (!sonde__engine_find_language(self, id)) return SONDE_OK;
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "duplicate language id '%s'", id);
}

static sonde_status add_languages(sonde_engine *self, const sonde_language *const *languages,
                                  sonde_error *error) {
  size_t count = 0;
  while (languages && languages[count]) count++;
  self->languages = calloc(count + 1, sizeof(const sonde_language *));
  if (!self->languages) return set_out_of_memory_error(error);
  for (size_t i = 0; i < count; i++) {
    sonde_status status = check_language(self, languages[i], error);
    if (status != SONDE_OK) return status;
    self->languages[i] = languages[i];
  }
  return SONDE_OK;
}

// Loads the libraries that the --tool options specify. --tool is parsed before all other options,
// because the libraries declare additional options.
static sonde_status load_libraries(sonde_engine *self, const char *environment,
                                   const char *const *arguments, sonde_error *error) {
  static const sonde_option options[] = {TOOL_OPTION, {0}};
  sonde__settings settings = {};
  sonde__option_group group = {options, &settings, .ignores_unknown = true};
  sonde_status status = sonde__options_parse(&group, environment, arguments, error);
  for (size_t i = 0; status == SONDE_OK && i < settings.libraries.count; i++) {
    status = sonde__tools_load(self, settings.libraries.items[i], error);
  }
  sonde__options_clear(&group);
  return status;
}

static sonde_status read_options(sonde_engine *self, const sonde_engine_config *config,
                                 sonde_error *error) {
  for (const sonde_tool *const *tool = config->tools; tool && *tool; tool++) {
    sonde_status status = sonde__tools_add(self, *tool, nullptr, error);
    if (status != SONDE_OK) return status;
  }
  // An option can specify an executable, so a setuid process must ignore SONDE_OPTIONS.
  const char *environment = config->ignores_environment ? nullptr : secure_getenv("SONDE_OPTIONS");
  sonde_status status = load_libraries(self, environment, config->options, error);
  if (status != SONDE_OK) return status;
  return sonde__options_parse(&self->options, environment, config->options, error);
}

static sonde_status start_instrumentation(sonde_engine *self, sonde_error *error) {
  sonde__handler_settings settings = {
      .error_stream = self->err,
      .is_strict = self->settings.is_strict,
      .is_tracing = self->settings.is_tracing,
      .is_verifying = self->settings.is_verifying,
  };
  self->handler = sonde__handler_new(&self->shared_state, &settings);
  if (self->handler) self->instrumenter = sonde__instrumenter_new(self->handler, "embedder");
  if (!self->instrumenter) return set_out_of_memory_error(error);
  for (const sonde_language **language = self->languages; *language; language++) {
    sonde_status status = sonde__handler_add_language(self->handler, *language, error);
    if (status != SONDE_OK) return status;
  }
  return settings.is_verifying ? sonde__event_verifier_start(self->handler, error) : SONDE_OK;
}

static sonde_status start_engine(sonde_engine *self, const sonde_engine_config *config,
                                 sonde_error *error) {
  sonde_status status = add_languages(self, config->languages, error);
  if (status == SONDE_OK) status = read_options(self, config, error);
  if (status == SONDE_OK) status = start_instrumentation(self, error);
  if (status == SONDE_OK) status = self->jit->start(self->jit_state, self, config, error);
  return status == SONDE_OK ? sonde__tools_create(self, error) : status;
}

static void destroy_engine(sonde_engine *self) {
  sonde__tools_dispose(self); // also deletes the tools' private contexts
  assert(!self->shared_state.threads && "all contexts must be deleted before the engine");
  sonde__instrumenter_dispose(self->instrumenter);
  self->jit->destroy(self->jit_state);
  sonde__handler_delete(self->handler);
  sonde__tools_destroy(self);
  sonde__options_clear(&self->options);
  sonde__options_clear(&self->jit_options);
  sonde__fork_unregister_engine(self);
  sonde__safepoints_destroy(&self->safepoints);
  sonde__shared_state_destroy(&self->shared_state);
  pthread_mutex_destroy(&self->lifecycle_mutex);
  free(self->jit_state);
  free(self->languages);
  free(self);
}

sonde_status sonde__engine_new(const sonde_engine_config *config, const sonde__jit_provider *jit,
                               sonde_engine **out, sonde_error *error) {
  sonde_engine *self = malloc(sizeof *self);
  void *jit_state = self ? calloc(1, jit->state_size) : nullptr;
  if (!jit_state) {
    free(self);
    return set_out_of_memory_error(error);
  }
  *self = (sonde_engine){
      .jit = jit,
      .jit_state = jit_state,
      .in = config->in ? config->in : stdin,
      .out = config->out ? config->out : stdout,
      .err = config->err ? config->err : stderr,
      .options = {.options = engine_options, .values = &self->settings, .next = &self->jit_options},
      .jit_options = {.options = jit->options, .values = jit_state},
      .lifecycle_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
      .allows_native_libraries = config->allows_native_libraries,
  };
  sonde__shared_state_init(&self->shared_state);
  self->shared_state.first_entry = sonde__enter_first_call;
  self->shared_state.append_termination_trace = sonde__append_termination_trace;
  self->shared_state.check_steps = sonde__check_steps;
  sonde__safepoints_init(&self->safepoints);
  sonde__fork_register_engine(self);

  sonde_status status = start_engine(self, config, error);
  if (status == SONDE_OK) {
    *out = self;
  } else {
    destroy_engine(self); // no guest code ran, so the tools are not finalized
  }
  return status;
}

sonde_status sonde_engine_finalize(sonde_engine *self, sonde_error *error) {
  sonde_error first_error = {};
  sonde__tools_finalize(self, &first_error);
  sonde_status status = first_error.status;
  size_t diagnostic_count = sonde__verify_count_diagnostics(self->handler);
  if (status != SONDE_OK) {
    (void)sonde_error_set(error, status, "%s", sonde_error_message(&first_error));
  } else if (diagnostic_count > 0) {
    status = sonde_error_set(error, SONDE_BAD_STATE, "--instrument.verify reported %zu error%s",
                             diagnostic_count, diagnostic_count == 1 ? "" : "s");
  }
  sonde_error_clear(&first_error);
  return status;
}

void sonde_engine_delete(sonde_engine *self) {
  if (!self) return;
  sonde__tools_finalize(self, nullptr);
  sonde__send_output_close(self->handler, SONDE_STDOUT);
  sonde__send_output_close(self->handler, SONDE_STDERR);
  destroy_engine(self);
}

void sonde__engine_print_options(const sonde_engine_config *config, const sonde__jit_provider *jit,
                                 FILE *out) {
  for (const sonde_tool *const *tool = config->tools; tool && *tool; tool++) {
    if ((*tool)->abi == SONDE_TOOL_ABI) sonde__options_print((*tool)->options, out);
  }
  sonde__options_print(engine_options, out);
  sonde__options_print(jit->options, out);
}

const sonde_language *sonde__engine_find_language(const sonde_engine *self, const char *id) {
  const sonde_language *const *language = self->languages;
  while (*language && strcmp((*language)->id, id) != 0) language++;
  return *language;
}

sonde_instrumenter *sonde_engine_instrumenter(sonde_engine *self) {
  return self->instrumenter;
}

const sonde_language *const *sonde_engine_languages(const sonde_engine *self) {
  return self->languages;
}

void sonde_engine_tick(sonde_engine *engine, uint64_t ticks) {
  sonde__add_ticks(&engine->shared_state, ticks);
}
