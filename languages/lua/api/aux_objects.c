// The auxiliary library: named metatables, references and modules.
#include "api/internal.h"
#include "library/sequence_access.h"

SONDE_INLINE sonde_value get_registry_field(lua_State *L, const char *name) {
  return sl_get_raw_value(L->state->registry, sl_make_key(L, name));
}

int luaL_newmetatable(lua_State *L, const char *tname) {
  sonde_value existing = get_registry_field(L, tname);
  if (!sl_is_nil(existing)) {
    sl_push_value(L, existing);
    return false;
  }
  sonde_frame *frame = sl_get_api_frame(L);
  sonde_value metatable = sl_check_result(L, sl_make_table(frame, 0, 0));
  sl_throw_if_abrupt(L, sl_set_named_field(frame, sl_as_table(metatable), "__name",
                                           sl_make_c_string(frame, tname)));
  sl_throw_if_abrupt(L, sl_set_named_field(frame, L->state->registry, tname, metatable));
  sl_push_value(L, metatable);
  return true;
}

void luaL_setmetatable(lua_State *L, const char *tname) {
  sl_push_value(L, get_registry_field(L, tname));
  lua_setmetatable(L, -2);
}

void *luaL_testudata(lua_State *L, int ud, const char *tname) {
  const sl_table *metatable = sl_get_metatable(L->state, sl_get_value_at(L, ud));
  sonde_value expected = get_registry_field(L, tname);
  return expected.type == SL_TABLE && sl_as_table(expected) == metatable ? lua_touserdata(L, ud)
                                                                         : nullptr;
}

void *luaL_checkudata(lua_State *L, int ud, const char *tname) {
  void *bytes = luaL_testudata(L, ud, tname);
  if (!bytes) luaL_typeerror(L, ud, tname);
  return bytes;
}

static sonde_value get_metafield(lua_State *L, int index, const char *name) {
  const sl_table *metatable = sl_get_metatable(L->state, sl_get_value_at(L, index));
  return metatable ? sl_check_result(L, sl_get_named_field(sl_get_api_frame(L), metatable, name))
                   : sonde_null();
}

int luaL_getmetafield(lua_State *L, int obj, const char *e) {
  sonde_value field = get_metafield(L, obj, e);
  if (!sl_is_nil(field)) sl_push_value(L, field);
  return sl_get_type_code(field);
}

int luaL_callmeta(lua_State *L, int obj, const char *e) {
  sonde_value method = get_metafield(L, obj, e);
  if (sl_is_nil(method)) return false;
  sonde_value results = SL_RUN_AS_THREAD(L, SL_CALL_FUNCTION, method, sl_get_value_at(L, obj));
  sl_push_value(L, sl_get_first_result(L->state, results));
  return true;
}

const char *luaL_tolstring(lua_State *L, int idx, size_t *len) {
  sonde_value value = sl_get_value_at(L, idx);
  sl_push_new_object(L,
                     SL_RUN_OPERATION(L, sl_get_metatable(L->state, value), sl_to_string, value));
  return lua_tolstring(L, -1, len);
}

lua_Integer luaL_len(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  return sonde_as_integer(sl_check_result(
      L, SL_RUN_OPERATION(L, sl_get_metatable(L->state, value), sl_list_get_length, value)));
}

// The key of the free list's head in a luaL_ref table. The entry of each freed reference holds the
// next free reference, so the table's sequence has no nil entries.
// The key follows the registry's predefined entries.
constexpr int64_t FREE_LIST_KEY = LUA_RIDX_LAST + 1;

SONDE_INLINE void set_element(lua_State *L, sl_table *table, int64_t key, sonde_value value) {
  if (!sl_table_set_integer(L->state, table, key, value)) sl_throw_memory_error(L);
}

int luaL_ref(lua_State *L, int t) {
  sl_table *table = sl_as_table(sl_get_value_at(L, t));
  sonde_value value = sl_get_entry(--L->top);
  if (sl_is_nil(value)) return LUA_REFNIL;
  sonde_value head = sl_table_get_integer(table, FREE_LIST_KEY);
  if (SONDE_UNLIKELY(sl_is_nil(head))) set_element(L, table, FREE_LIST_KEY, sonde_integer(0));
  int64_t reference = head.type == SONDE_INTEGER ? sonde_as_integer(head) : 0;
  if (reference == 0) {
    reference = sl_table_get_length(L->state, table) + 1;
  } else {
    set_element(L, table, FREE_LIST_KEY, sl_table_get_integer(table, reference));
  }
  set_element(L, table, reference, value);
  return (int)reference;
}

void luaL_unref(lua_State *L, int t, int ref) {
  if (ref <= 0) return;
  sl_table *table = sl_as_table(sl_get_value_at(L, t));
  set_element(L, table, ref, sl_table_get_integer(table, FREE_LIST_KEY));
  set_element(L, table, FREE_LIST_KEY, sonde_integer(ref));
}

void luaL_setfuncs(lua_State *L, const luaL_Reg *l, int nup) {
  int table = lua_gettop(L) - nup;
  for (const luaL_Reg *entry = l; entry->name; entry++) {
    if (entry->func) {
      for (int i = 1; i <= nup; i++) lua_pushvalue(L, table + i);
      lua_pushcclosure(L, entry->func, nup);
    } else {
      lua_pushboolean(L, false);
    }
    lua_setfield(L, table, entry->name);
  }
  lua_settop(L, table);
}

int luaL_getsubtable(lua_State *L, int idx, const char *fname) {
  sonde_frame *frame = sl_get_api_frame(L);
  sonde_value parent = sl_get_value_at(L, idx);
  if (lua_getfield(L, idx, fname) == LUA_TTABLE) return true;
  sl_set_value_at(L, -1, sl_check_result(L, sl_make_table(frame, 0, 0)));
  sonde_value key = sl_check_result(L, sl_make_c_string(frame, fname));
  sl_throw_if_abrupt(
      L, SL_RUN_AS_THREAD(L, sl_set_indexed_value, parent, key, sl_get_value_at(L, -1)));
  return false;
}

void luaL_requiref(lua_State *L, const char *modname, lua_CFunction openf, int glb) {
  sl_push_value(L, sl_ensure_registry_table(sl_get_api_frame(L), LUA_LOADED_TABLE));
  int loaded = lua_gettop(L);
  lua_getfield(L, loaded, modname);
  if (!lua_toboolean(L, -1)) {
    sonde_frame *frame = sl_get_api_frame(L);
    sonde_value opener = sl_check_result(L, sl_make_c_function(frame, openf, 0));
    sonde_value name = sl_check_result(L, sl_make_c_string(frame, modname));
    sonde_value results = SL_RUN_AS_THREAD(L, SL_CALL_FUNCTION, opener, name);
    sl_set_value_at(L, -1, sl_check_result(L, sl_get_first_result(L->state, results)));
    lua_pushvalue(L, -1);
    lua_setfield(L, loaded, modname);
  }
  lua_remove(L, loaded);
  if (!glb) return;
  lua_pushvalue(L, -1);
  lua_setglobal(L, modname);
}
