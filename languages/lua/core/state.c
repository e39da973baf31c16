#include "core/c_adapter.h"
#include "core/error.h"
#include "core/metatable.h"
#include <lua.h>
#include <stdlib.h>
#include <string.h>

static bool create_initial_objects(sl_state *self) {
  sl_table *globals = sl_table_new(self, 0, 0);
  self->registry = sl_table_new(self, 0, 0);
  self->main = self->running = sl_coroutine_new(self, sonde_null());
  if (!globals || !self->registry || !self->main) return false;
  return sl_table_set_integer(self, self->registry, LUA_RIDX_MAINTHREAD,
                              sonde_pointer(SL_THREAD, self->main)) &&
         sl_table_set_integer(self, self->registry, LUA_RIDX_GLOBALS, sl_table_to_value(globals));
}

sonde_value sl_get_globals(const sl_state *state) {
  return sl_table_get_integer(state->registry, LUA_RIDX_GLOBALS);
}

sonde_value sl_get_loaded_modules(const sl_state *state) {
  return sl_table_get_by_short_string(state->registry, state->names[SL_NAME_LOADED]);
}

sonde_value sl_check_globals(sonde_frame *frame) {
  sonde_value globals = sl_get_globals(sl_get_state(frame));
  if (globals.type == SL_TABLE) return globals;
  return sl_raise_runtime_error(frame, "attempt to index a %s value", sl_get_type_name(globals));
}

sonde_value sl_state_init(sonde_frame *base) {
  sl_state *self = sl_get_state(base);
  self->heap.thread = base->thread;
  self->heap.host.c = &self->c;
  sl_method_cache_init(self);
  self->collector.pause = 200;
  self->collector.step_multiplier = 100;
  self->collector.is_stressed = getenv("SONDE_LUA_GC_STRESS") != nullptr;
  sl_schedule_collection(self);
  if (!sl_reserve_results(self, SL_MIN_RESULT_CAPACITY) || !sl_string_table_init(self) ||
      !sl_shape_tree_init(self) || !create_initial_objects(self)) {
    return sonde_complete(SONDE_ERROR, sonde_null());
  }
  self->main->status = SL_RUNNING;
  return sonde_null();
}

void sl_state_destroy(sl_state *self) {
  for (const sl_coroutine *coroutine = self->coroutines; coroutine; coroutine = coroutine->next) {
    if (coroutine->fiber) sonde_fiber_delete(coroutine->fiber);
  }
  for (const sl_prototype *prototype = self->prototypes; prototype; prototype = prototype->next) {
    sonde_root_unload(prototype->root);
  }
  sl_collector_destroy(&self->collector);
  sl_method_cache_destroy(self);
  sl_heap_destroy(&self->heap);
}

static void write_stderr(const sonde_frame *frame, const char *text) {
  // A failure to write a warning cannot be reported.
  (void)sonde_write(frame, SONDE_STDERR, text, strlen(text));
}

sonde_value sl_emit_warning(sonde_frame *frame, const char *text, bool continues) {
  sl_state *self = sl_get_state(frame);
  if (self->c.has_custom_warn)
    return self->c.warn ? sl_call_warning_function(frame, text, continues) : sonde_null();
  bool is_first = !self->continues_warning;
  self->continues_warning = continues;
  if (is_first && !continues && text[0] == '@') {
    if (strcmp(text, "@on") == 0) self->prints_warnings = true;
    if (strcmp(text, "@off") == 0) self->prints_warnings = false;
  } else if (self->prints_warnings) {
    if (is_first) write_stderr(frame, "Lua warning: ");
    write_stderr(frame, text);
    if (!continues) write_stderr(frame, "\n");
  }
  return sonde_null();
}
