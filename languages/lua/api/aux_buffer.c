// The auxiliary library: string buffers. Each buffer occupies one stack entry, which keeps its heap
// storage alive after the contents exceed the luaL_Buffer's inline storage.
#include "api/internal.h"
#include <string.h>

void luaL_buffinit(lua_State *L, luaL_Buffer *B) {
  B->L = L;
  B->b = B->init.b;
  B->size = sizeof B->init.b;
  B->n = 0;
  lua_pushlightuserdata(L, B);
}

// Grows `B` if necessary, and returns storage for `size` more bytes. `stack_index` is the index of
// the buffer's stack entry.
static char *reserve_bytes(luaL_Buffer *B, size_t size, int stack_index) {
  if (SONDE_UNLIKELY(size > B->size - B->n)) {
    if (size > SL_MAX_STRING_LENGTH - B->n) luaL_error(B->L, "buffer too large");
    size_t capacity = B->n + (size > B->n ? size : B->n);
    sl_string *storage = sl_string_new_uninitialized(B->L->state, capacity);
    if (!storage) sl_throw_memory_error(B->L);
    B->b = memcpy(storage->bytes, B->b, B->n);
    B->size = capacity;
    sl_set_value_at(B->L, stack_index, sl_string_to_value(storage));
  }
  return B->b + B->n;
}

static void append_bytes(luaL_Buffer *B, const char *bytes, size_t size, int stack_index) {
  if (size == 0) return;
  memcpy(reserve_bytes(B, size, stack_index), bytes, size);
  B->n += size;
}

char *luaL_prepbuffsize(luaL_Buffer *B, size_t sz) {
  return reserve_bytes(B, sz, -1);
}

char *luaL_buffinitsize(lua_State *L, luaL_Buffer *B, size_t sz) {
  luaL_buffinit(L, B);
  return reserve_bytes(B, sz, -1);
}

void luaL_addlstring(luaL_Buffer *B, const char *s, size_t l) {
  append_bytes(B, s, l, -1);
}

void luaL_addstring(luaL_Buffer *B, const char *s) {
  append_bytes(B, s, strlen(s), -1);
}

void luaL_addvalue(luaL_Buffer *B) {
  size_t size;
  const char *bytes = lua_tolstring(B->L, -1, &size);
  append_bytes(B, bytes, size, -2);
  B->L->top--;
}

void luaL_pushresult(luaL_Buffer *B) {
  // Popping the buffer's stack entry first is safe, because lua_pushlstring copies the bytes before
  // it can collect garbage.
  B->L->top--;
  lua_pushlstring(B->L, B->b, B->n);
}

void luaL_pushresultsize(luaL_Buffer *B, size_t sz) {
  B->n += sz;
  luaL_pushresult(B);
}

void luaL_addgsub(luaL_Buffer *b, const char *s, const char *p, const char *r) {
  sonde_value text =
      sl_check_result(b->L, sl_replace_substrings(sl_get_api_frame(b->L), s, strlen(s), p, r));
  append_bytes(b, sl_as_string(text)->bytes, sl_as_string(text)->length, -1);
}

const char *luaL_gsub(lua_State *L, const char *s, const char *p, const char *r) {
  sl_push_new_object(L, sl_replace_substrings(sl_get_api_frame(L), s, strlen(s), p, r));
  return lua_tostring(L, -1);
}
