// Creates and disposes instrumenters.
#include "instrument/binding.h"
#include <sonde/language.h>
#include <string.h>
#include <utlist.h>

sonde_instrumenter *sonde__instrumenter_new(sonde__handler *handler, const char *name) {
  size_t name_size = strlen(name) + 1;
  sonde_instrumenter *self = sonde__refcounted_new(sizeof *self + name_size);
  if (!self) return nullptr;
  self->handler = handler;
  memcpy(self->name, name, name_size);
  sonde__handler_lock(handler);
  DL_PREPEND(handler->instrumenters, self);
  sonde__handler_unlock(handler);
  return self;
}

sonde_instrumenter *sonde__language_instrumenter_new(sonde__handler *handler,
                                                     const sonde_context *context,
                                                     const sonde_language *language) {
  sonde_instrumenter *self = sonde__instrumenter_new(handler, language->id);
  if (!self) return nullptr;
  self->context = context;
  self->tag_map = sonde__tags_find_map(&handler->tags, language);
  return self;
}

void sonde__language_instrumenter_delete(sonde_instrumenter *self) {
  if (!self) return;
  sonde__instrumenter_dispose(self);
  sonde__handler *handler = self->handler;
  sonde__handler_lock(handler);
  DL_DELETE(handler->instrumenters, self);
  sonde__sources_remove_context(&handler->sources, self->context);
  sonde__handler_unlock(handler);
  sonde__refcounted_release(&self->header);
}

sonde_status sonde__instrumenter_check_live(const sonde_instrumenter *self, sonde_error *error) {
  if (!self->is_disposed) return SONDE_OK;
  return sonde_error_set(error, SONDE_BAD_STATE, "%s has been disposed", self->name);
}

void sonde__instrumenter_dispose(sonde_instrumenter *self) {
  if (!self) return;
  sonde__handler_lock(self->handler);
  self->is_disposed = true;
  while (self->bindings) {
    sonde_binding *binding = self->bindings;
    sonde__refcounted_retain(&binding->header); // another thread may dispose `binding`
    sonde__handler_unlock(self->handler);
    sonde_binding_dispose(binding);
    sonde__refcounted_release(&binding->header);
    sonde__handler_lock(self->handler);
  }
  sonde__handler_unlock(self->handler);
}
