#include "runtime/engine.h"
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

typedef struct service_registration {
  struct service_registration *next;
  const char *name;
  void *pointer;
} service_registration;

typedef struct sonde__instance {
  struct sonde__instance *next;
  sonde__tool_slot *slot;
  sonde_instrumenter *instrumenter;
  service_registration *services;
  bool is_ready, is_finalized;
  max_align_t data[];
} sonde__instance;

static sonde_status set_out_of_memory_error(const sonde_tool *tool, sonde_error *error) {
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating tool %s", tool->id);
}

static sonde__tool_slot *find_tool_slot(const sonde_engine *engine, const char *id) {
  sonde__tool_slot *slot = engine->tools.slots;
  while (slot && strcmp(slot->tool->id, id) != 0) slot = slot->next;
  return slot;
}

static sonde_status check_tool(const sonde_engine *engine, const sonde_tool *tool,
                               sonde_error *error) {
  if (!tool->id) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "a tool must define `id`");
  if (tool->abi != SONDE_TOOL_ABI) {
    return sonde__set_abi_error(tool->id, tool->abi, "SONDE_TOOL_ABI", error);
  }
  if (!tool->create) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s must define `create`", tool->id);
  }
  if (find_tool_slot(engine, tool->id)) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "duplicate tool id '%s'", tool->id);
  }
  size_t length = strlen(tool->id);
  for (const sonde_option *option = tool->options; option && option->name; option++) {
    const char *name = option->name;
    if (strncmp(name, tool->id, length) == 0 && (!name[length] || name[length] == '.')) continue;
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s's option --%s must be named --%s.%s",
                           tool->id, name, tool->id, name);
  }
  return SONDE_OK;
}

sonde_status sonde__tools_add(sonde_engine *engine, const sonde_tool *tool, void *library,
                              sonde_error *error) {
  sonde_status status = check_tool(engine, tool, error);
  sonde__tool_slot *slot = status == SONDE_OK ? malloc(sizeof *slot) : nullptr;
  // Only the options' fields are initialized, so that an unused tool costs few page faults.
  void *values = slot ? malloc(tool->data_size + 1) : nullptr;
  if (!values) {
    if (status == SONDE_OK) status = set_out_of_memory_error(tool, error);
    free(slot);
    if (library) dlclose(library);
    return status;
  }
  *slot = (sonde__tool_slot){
      .tool = tool, .options = {.options = tool->options, .values = values}, .library = library};
  sonde__options_zero_fields(&slot->options);
  LL_APPEND(engine->tools.slots, slot);
  LL_APPEND(engine->options.next, &slot->options);
  return SONDE_OK;
}

// A tool resolves Sonde's functions in the global lookup scope, which omits the shared library that
// contains them if the host loaded it with RTLD_LOCAL.
static void add_api_to_global_scope(void) {
  Dl_info info;
  struct link_map *map = nullptr;
  dladdr1((void *)add_api_to_global_scope, &info, (void **)&map, RTLD_DL_LINKMAP);
  void *library = map ? dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL) : nullptr;
  if (library) dlclose(library);
}

sonde_status sonde__tools_load(sonde_engine *engine, const char *path, sonde_error *error) {
  char *file; // must contain a slash, or dlopen would search the system library path
  if (asprintf(&file, "%s%s", strchr(path, '/') ? "" : "./", path) < 0) {
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory loading %s", path);
  }
  add_api_to_global_scope();
  // Use RTLD_LAZY, so that a library for another version of Sonde fails the ABI check instead of
  // symbol resolution.
  void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
  free(file);
  if (!library) return sonde_error_set(error, SONDE_IO_ERROR, "cannot load a tool: %s", dlerror());

  const sonde_tool *const *exported = dlsym(library, "sonde_exported_tool");
  if (exported) return sonde__tools_add(engine, *exported, library, error);
  dlclose(library);
  return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                         "%s is not a tool: it does not use SONDE_EXPORT_TOOL", path);
}

static bool declares_service(const sonde_tool *tool, const char *name) {
  for (const char *const *service = tool->services; service && *service; service++) {
    if (strcmp(*service, name) == 0) return true;
  }
  return false;
}

static const service_registration *find_service(const sonde__instance *self, const char *name) {
  const service_registration *registration = self->services;
  while (registration && strcmp(registration->name, name) != 0) registration = registration->next;
  return registration;
}

// Calls the tool's `dispose`, and disposes its bindings. `held_mutex`, unless it is nullptr, is
// released during `dispose`, which may wait for a thread that needs that mutex.
static void dispose_instance(sonde__instance *self, pthread_mutex_t *held_mutex) {
  self->is_ready = false;
  if (held_mutex) pthread_mutex_unlock(held_mutex);
  if (self->slot->tool->dispose) self->slot->tool->dispose(self->data);
  if (held_mutex) pthread_mutex_lock(held_mutex);
  sonde__instrumenter_dispose(self->instrumenter);
  self->slot->instance = nullptr;
}

static sonde_status create_instance(sonde_engine *engine, sonde__tool_slot *slot,
                                    sonde_error *error) {
  const sonde_tool *tool = slot->tool;
  sonde__instance *self = calloc(1, sizeof *self + tool->data_size);
  if (self) self->instrumenter = sonde__instrumenter_new(engine->handler, tool->id);
  if (!self || !self->instrumenter) {
    free(self);
    return set_out_of_memory_error(tool, error);
  }
  self->slot = slot;
  sonde__options_copy_fields(&slot->options, self->data);
  LL_PREPEND(engine->tools.instances, self);
  slot->instance = self;

  sonde__instance *outer = engine->tools.creating;
  engine->tools.creating = self;
  sonde_status status = tool->create(self->data, engine, self->instrumenter, error);
  engine->tools.creating = outer;
  if (status != SONDE_OK) {
    dispose_instance(self, nullptr);
    return status;
  }
  self->is_ready = true;
  for (const char *const *name = tool->services; name && *name; name++) {
    if (find_service(self, *name)) continue;
    fprintf(engine->err, "sonde: %s declares the service '%s' but did not register it\n", tool->id,
            *name);
  }
  return SONDE_OK;
}

static sonde_status start_tool(sonde_engine *engine, sonde__tool_slot *slot, sonde_error *error) {
  if (slot->instance && slot->instance->is_ready) return SONDE_OK;
  if (slot->instance) {
    return sonde_error_set(error, SONDE_BAD_STATE, "%s cannot be looked up from its own %s",
                           slot->tool->id, engine->tools.creating ? "create" : "dispose");
  }
  if (!engine->tools.is_closed) return create_instance(engine, slot, error);
  return sonde_error_set(error, SONDE_BAD_STATE, "%s cannot start: the engine is being deleted",
                         slot->tool->id);
}

static sonde_status finalize_instance(sonde__instance *self, sonde_error *error) {
  bool should_finalize = !self->is_finalized && self->slot->tool->finalize;
  self->is_finalized = true;
  return should_finalize ? self->slot->tool->finalize(self->data, error) : SONDE_OK;
}

static sonde_status stop_tool(sonde_engine *engine, sonde__tool_slot *slot, sonde_error *error) {
  sonde__instance *self = slot->instance;
  if (!self || !self->is_ready) return SONDE_OK;
  sonde_status status = finalize_instance(self, error);
  dispose_instance(self, &engine->lifecycle_mutex);
  return status;
}

static sonde_status apply_operation_to_tool(
    sonde_status (*operation)(sonde_engine *, sonde__tool_slot *, sonde_error *),
    sonde_engine *engine, const char *id, sonde_error *error) {
  sonde__tool_slot *slot = find_tool_slot(engine, id);
  if (!slot) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "unknown tool '%s'", id);
  pthread_mutex_lock(&engine->lifecycle_mutex);
  sonde_status status = operation(engine, slot, error);
  pthread_mutex_unlock(&engine->lifecycle_mutex);
  return status;
}

sonde_status sonde_tool_start(sonde_engine *engine, const char *id, sonde_error *error) {
  return apply_operation_to_tool(start_tool, engine, id, error);
}

sonde_status sonde_tool_stop(sonde_engine *engine, const char *id, sonde_error *error) {
  return apply_operation_to_tool(stop_tool, engine, id, error);
}

static sonde_status add_service(sonde__instance *self, const char *name, void *pointer,
                                sonde_error *error) {
  if (!self)
    return sonde_error_set(error, SONDE_BAD_STATE,
                           "service '%s' can be registered only in a tool's `create`", name);
  const sonde_tool *tool = self->slot->tool;
  if (!declares_service(tool, name)) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "%s does not declare the service '%s'; add it to `services`", tool->id,
                           name);
  }
  service_registration *registration = malloc(sizeof *registration);
  if (!registration) return set_out_of_memory_error(tool, error);
  *registration = (service_registration){.name = name, .pointer = pointer};
  LL_APPEND(self->services, registration);
  return SONDE_OK;
}

sonde_status sonde_service_register(sonde_engine *engine, const char *name, void *service,
                                    sonde_error *error) {
  pthread_mutex_lock(&engine->lifecycle_mutex);
  sonde_status status = add_service(engine->tools.creating, name, service, error);
  pthread_mutex_unlock(&engine->lifecycle_mutex);
  return status;
}

sonde_status sonde_service_find(sonde_engine *engine, const char *tool, const char *name,
                                void **out, sonde_error *error) {
  sonde__tool_slot *slot;
  LL_FOREACH(engine->tools.slots, slot) {
    if ((!tool || strcmp(slot->tool->id, tool) == 0) && declares_service(slot->tool, name)) break;
  }
  pthread_mutex_lock(&engine->lifecycle_mutex);
  sonde_status status = slot ? start_tool(engine, slot, error) : SONDE_OK;
  const service_registration *registration =
      slot && status == SONDE_OK ? find_service(slot->instance, name) : nullptr;
  pthread_mutex_unlock(&engine->lifecycle_mutex);
  if (registration) *out = registration->pointer;
  if (registration || status != SONDE_OK) return status;
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "unknown service '%s'", name);
}

sonde_status sonde__tools_create(sonde_engine *engine, sonde_error *error) {
  sonde_status status = SONDE_OK;
  for (sonde__tool_slot *slot = engine->tools.slots; slot && status == SONDE_OK;
       slot = slot->next) {
    if (slot->options.is_set || slot->library)
      status = apply_operation_to_tool(start_tool, engine, slot->tool->id, error);
  }
  return status;
}

// Returns the first tool instance that is not finalized, or nullptr. Each call searches from the
// first slot, because a tool's `finalize` may create another tool by a service lookup.
static sonde__instance *find_unfinalized_instance(const sonde_engine *engine) {
  for (const sonde__tool_slot *slot = engine->tools.slots; slot; slot = slot->next) {
    if (slot->instance && !slot->instance->is_finalized) return slot->instance;
  }
  return nullptr;
}

bool sonde_engine_needs_finalization(sonde_engine *self) {
  pthread_mutex_lock(&self->lifecycle_mutex);
  const sonde__tool_slot *slot = self->tools.slots;
  while (slot && !(slot->instance && !slot->instance->is_finalized && slot->tool->finalize))
    slot = slot->next;
  pthread_mutex_unlock(&self->lifecycle_mutex);
  return slot != nullptr;
}

void sonde__tools_finalize(sonde_engine *engine, sonde_error *first_error) {
  pthread_mutex_lock(&engine->lifecycle_mutex);
  for (sonde__instance *instance; (instance = find_unfinalized_instance(engine));) {
    sonde_error error = {};
    error.status = finalize_instance(instance, &error);
    if (error.status != SONDE_OK && first_error && first_error->status == SONDE_OK) {
      *first_error = error;
      continue;
    }
    if (error.status != SONDE_OK) fprintf(engine->err, "sonde: %s\n", sonde_error_message(&error));
    sonde_error_clear(&error);
  }
  pthread_mutex_unlock(&engine->lifecycle_mutex);
}

void sonde__tools_dispose(sonde_engine *engine) {
  engine->tools.is_closed = true;
  for (sonde__instance *instance = engine->tools.instances; instance; instance = instance->next) {
    if (instance->is_ready) dispose_instance(instance, nullptr);
  }
}

void sonde__tools_destroy(sonde_engine *engine) {
  sonde__instance *instance, *next_instance;
  LL_FOREACH_SAFE(engine->tools.instances, instance, next_instance) {
    service_registration *service, *next;
    LL_FOREACH_SAFE(instance->services, service, next) {
      free(service);
    }
    free(instance);
  }
  sonde__tool_slot *slot, *next_slot;
  LL_FOREACH_SAFE(engine->tools.slots, slot, next_slot) {
    sonde__options_clear(&slot->options);
    free(slot->options.values);
    if (slot->library) dlclose(slot->library);
    free(slot);
  }
}
