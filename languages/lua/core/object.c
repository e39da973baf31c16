#include "core/state.h"
#include <lua.h>
#include <string.h>

sl_native *sl_native_new(sl_state *state, sonde_native_fn *function, uint32_t upvalue_count) {
  size_t size = sl_native_get_size(upvalue_count);
  sl_native *self = sl_heap_allocate_function(&state->heap, size);
  if (!self) return nullptr;
  *self = (sl_native){.function = function, .upvalue_count = upvalue_count};
  for (uint32_t i = 0; i < upvalue_count; i++) sl_set_field(&self->upvalues[i], sonde_null());
  return self;
}

sl_userdata *sl_userdata_new(sl_state *state, size_t size, uint16_t value_count) {
  if (size > PTRDIFF_MAX) return nullptr;
  sl_userdata *self =
      sl_heap_allocate_object(&state->heap, sl_userdata_get_size(size, value_count), LUA_TUSERDATA);
  if (!self) return nullptr;
  memset(self, 0, sl_userdata_get_size(size, value_count));
  self->size = size;
  self->value_count = value_count;
  return self;
}

sl_closure *sl_closure_new(sl_state *state, const sl_prototype *prototype) {
  size_t size = sl_closure_get_size(prototype->capture_count);
  sl_closure *self = sl_heap_allocate_function(&state->heap, size);
  if (!self) return nullptr;
  memset(self, 0, size);
  self->root = prototype->root;
  return self;
}

sl_cell *sl_cell_new(sl_state *state, sonde_value value) {
  sl_cell *self = sl_heap_allocate(&state->heap, sizeof *self);
  if (self) sl_set_cell(self, value);
  return self;
}

const void *sl_get_address(sonde_value value) {
  if (value.type == SL_USERDATA) return sl_userdata_get_bytes(sonde_as_pointer(value));
  if (value.type == SL_THREAD) return &((const sl_coroutine *)sonde_as_pointer(value))->c;
  const sl_native *native = value.type == SL_NATIVE ? sonde_as_pointer(value) : nullptr;
  if (native && native->c_function && native->upvalue_count == 0)
    return (const void *)(uintptr_t)native->c_function;
  return value.type >= SONDE_FIRST_LANGUAGE_TYPE ? sonde_as_pointer(value) : nullptr;
}

const char *sl_get_type_name(sonde_value value) {
  if (value.type == SL_CELL) return "upvalue"; // visible only to tools, in allocation events
  return sl_name_strings[sl_type_to_name((uint8_t)value.type)];
}
