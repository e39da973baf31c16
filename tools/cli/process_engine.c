#include "process_engine.h"
#include "exit_hooks.h"
#include <errno.h>
#include <pthread.h>
#include <sonde/launcher.h>
#include <stdatomic.h>
#include <stdlib.h>

// Guards `published_engine` and the stores to `process_engine`. It detects the recursion of a tool
// whose `create` requests the process engine.
static pthread_mutex_t engine_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

// The engine of the running sonde_launch, or nullptr.
static sonde_engine *published_engine;

// The result of sonde_get_process_engine, which is never deleted. The release store pairs with the
// acquire load in that function, which reads it without `engine_lock`.
static sonde_engine *_Atomic process_engine;

// Creates an engine with the standard tools, whose reports are written when the process ends.
static sonde_status create_engine(const sonde_language *const *languages, bool ignores_environment,
                                  sonde__process_owner owner, sonde_engine **out,
                                  sonde_error *error) {
  sonde_engine_config config = {.languages = languages,
                                .tools = sonde_standard_tools,
                                .ignores_environment = ignores_environment,
                                .allows_native_libraries = true};
  // Without options nothing is printed, even in a host whose sandbox has no worker.
  const char *options = secure_getenv("SONDE_OPTIONS");
  static const char *const silent_options[] = {"--compiler.on-failure=silent", nullptr};
  if (!options || !*options) config.options = silent_options;
  sonde_status status = sonde_engine_new(&config, out, error);
  if (status == SONDE_OK) sonde__exit_hooks_start(*out, sonde_standard_tools, owner);
  return status;
}

static sonde_engine *create_host_engine(const sonde_language *const *languages) {
  sonde_error error = {};
  sonde_engine *engine = nullptr;
  sonde_status status = create_engine(languages, false, SONDE__OWNED_BY_HOST, &engine, &error);
  // Many hosts do not check whether they got an interpreter, so an invalid option is not fatal.
  if (status != SONDE_OK && status != SONDE_NO_MEMORY) {
    fprintf(stderr, "sonde: %s (continuing without SONDE_OPTIONS)\n", sonde_error_message(&error));
    status = create_engine(languages, true, SONDE__OWNED_BY_HOST, &engine, nullptr);
  }
  sonde_error_clear(&error);
  return status == SONDE_OK ? engine : nullptr;
}

sonde_status sonde_start_process_engine(const sonde_language *const *languages,
                                        sonde_error *error) {
  sonde_engine *engine = nullptr;
  sonde_status status = SONDE_OK;
  pthread_mutex_lock(&engine_lock);
  if (!process_engine && !published_engine)
    status = create_engine(languages, false, SONDE__OWNED_BY_INTERPRETER, &engine, error);
  if (engine) atomic_store_explicit(&process_engine, engine, memory_order_release);
  pthread_mutex_unlock(&engine_lock);
  return status;
}

sonde_engine *sonde_get_process_engine(const sonde_language *const *languages) {
  sonde_engine *engine = atomic_load_explicit(&process_engine, memory_order_acquire);
  if (engine || pthread_mutex_lock(&engine_lock) != 0) return engine;
  int saved_errno = errno;
  engine = process_engine;
  if (!engine) engine = published_engine ? published_engine : create_host_engine(languages);
  atomic_store_explicit(&process_engine, engine, memory_order_release);
  pthread_mutex_unlock(&engine_lock);
  errno = saved_errno;
  return engine;
}

void sonde__process_engine_publish(sonde_engine *engine) {
  pthread_mutex_lock(&engine_lock);
  published_engine = engine;
  pthread_mutex_unlock(&engine_lock);
}

void sonde__process_engine_release(sonde_engine *engine, const sonde_tool *const *tools) {
  pthread_mutex_lock(&engine_lock);
  published_engine = nullptr;
  bool is_in_use = engine == process_engine;
  pthread_mutex_unlock(&engine_lock);
  if (is_in_use) {
    sonde__stop_tools(engine, tools);
  } else {
    sonde_engine_delete(engine);
  }
}
