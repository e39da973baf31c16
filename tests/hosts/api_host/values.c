// Topics: the stack, and pushing and reading values.
#include "host.h"
#include <limits.h>
#include <stdint.h>

static void trace_stack_capacity(lua_State *L) {
  for (int i = 0; i < LUA_MINSTACK; i++) lua_pushinteger(L, i);
  TRACE_VALUE(lua_checkstack(L, 0));
  TRACE_VALUE(lua_checkstack(L, LUAI_MAXSTACK));
  TRACE_VALUE(lua_checkstack(L, INT_MAX));
  TRACE(luaL_checkstack(L, 100, "reason"));
  lua_settop(L, 0);
  TRACE_PANIC(luaL_checkstack(L, LUAI_MAXSTACK + 1, "reason"));
  TRACE_PANIC(luaL_checkstack(L, LUAI_MAXSTACK + 1, nullptr));

  constexpr int ARGUMENT_COUNT = 100000;
  push_chunk(L, "return ...");
  TRACE_VALUE(lua_checkstack(L, ARGUMENT_COUNT));
  lua_gc(L, LUA_GCCOLLECT);
  for (int i = 0; i < ARGUMENT_COUNT; i++) lua_pushinteger(L, i);
  lua_call(L, ARGUMENT_COUNT, LUA_MULTRET);
  printf("%d results, last %lld\n", lua_gettop(L), lua_tointeger(L, -1));
  lua_settop(L, 0);
}

static void trace_closable_slots(lua_State *L) {
  run_chunk(L, "function make_closable(name, failure)\n"
               "  return setmetatable({}, {__close = function(_, error_value)\n"
               "    print('close', name, error_value, (select(2, coroutine.running())))\n"
               "    if failure then error(failure, 0) end\n"
               "  end})\n"
               "end\n"
               "return make_closable 'a', make_closable 'b', false, make_closable 'c'");
  for (int index = 1; index <= 4; index++) TRACE(lua_toclose(L, index));
  TRACE(lua_closeslot(L, 4));
  TRACE(lua_pop(L, 2));
  TRACE(lua_settop(L, 0));

  run_chunk(L, "return make_closable 'a', make_closable('b', 'failure'), make_closable 'c'");
  for (int index = 1; index <= 3; index++) lua_toclose(L, index);
  TRACE_PANIC(lua_settop(L, 0));

  run_chunk(L, "return 1, make_closable 'pending', 'message'");
  lua_toclose(L, 2);
  TRACE_PANIC(lua_error(L));
  lua_newtable(L);
  TRACE_PANIC(lua_toclose(L, 1));
}

void run_stack_topic(lua_State *L) {
  TRACE_VALUE(lua_gettop(L));
  TRACE_VALUE(lua_type(L, 1));
  run_chunk(L, "return 1, 2, 3, 4, 5");
  TRACE_VALUE(lua_absindex(L, -2));
  TRACE_VALUE(lua_absindex(L, LUA_REGISTRYINDEX));
  TRACE(lua_rotate(L, 2, 1));
  TRACE(lua_rotate(L, 1, -2));
  TRACE(lua_rotate(L, -1, 0));
  TRACE(lua_copy(L, 1, -1));
  TRACE(lua_pushvalue(L, -3));
  TRACE(lua_insert(L, 1));
  TRACE(lua_remove(L, 2));
  TRACE(lua_replace(L, 1));
  TRACE(lua_settop(L, 7));
  TRACE(lua_settop(L, -4));
  TRACE(lua_pushvalue(L, LUA_REGISTRYINDEX));
  lua_State *other = lua_newthread(L);
  lua_insert(L, 1);
  TRACE(lua_xmove(L, other, 3));
  TRACE(lua_xmove(other, L, 2));
  TRACE(lua_xmove(L, L, 2));
  print_stack(other);
  lua_settop(L, 0);
  trace_stack_capacity(L);
  trace_closable_slots(L);
}

static int return_upvalues(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushinteger(L, lua_type(L, lua_upvalueindex(3)));
  return 2;
}

static const char *push_formatted_string(lua_State *L, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  return text;
}

static void print_conversions(lua_State *L, int index) {
  int is_number, is_integer;
  lua_Number number = lua_tonumberx(L, index, &is_number);
  lua_Integer integer = lua_tointegerx(L, index, &is_integer);
  printf("%s: is %d%d%d%d%d, to %d %g/%d %lld/%d, pointers %d%d%d%d, length %llu\n",
         lua_typename(L, lua_type(L, index)), lua_isnumber(L, index), lua_isstring(L, index),
         lua_iscfunction(L, index), lua_isinteger(L, index), lua_isuserdata(L, index),
         lua_toboolean(L, index), number, is_number, integer, is_integer,
         lua_tocfunction(L, index) != nullptr, lua_touserdata(L, index) != nullptr,
         lua_tothread(L, index) != nullptr, lua_topointer(L, index) != nullptr,
         lua_rawlen(L, index));
}

static void trace_identities(lua_State *L) {
  TRACE_VALUE(lua_pushthread(L));
  TRACE_VALUE(lua_tothread(L, -1) == L);
  TRACE_VALUE(lua_topointer(L, -1) == L);
  lua_pushcfunction(L, return_upvalues);
  TRACE_VALUE((uintptr_t)lua_topointer(L, -1) == (uintptr_t)return_upvalues);
  void *bytes = lua_newuserdatauv(L, 24, 0);
  TRACE_VALUE(lua_topointer(L, -1) == bytes);
  TRACE_VALUE((uintptr_t)bytes % alignof(double) == 0);
  lua_settop(L, 0);

  // A new thread copies the extra space of the main thread, whichever thread creates it.
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  *(const char **)lua_getextraspace(L) = "creator";
  *(const char **)lua_getextraspace(lua_tothread(L, -1)) = "main";
  TRACE_VALUE(*(const char **)lua_getextraspace(lua_newthread(L)));
  TRACE_VALUE(*(const char **)lua_getextraspace(L));
  lua_settop(L, 0);
}

void run_values_topic(lua_State *L) {
  lua_checkstack(L, 40);
  lua_pushnil(L);
  lua_pushboolean(L, 2);
  lua_pushinteger(L, LUA_MININTEGER);
  lua_pushnumber(L, 3);
  lua_pushnumber(L, 0.5);
  lua_pushlightuserdata(L, L);
  lua_pushlstring(L, "a\0b", 3);
  lua_pushlstring(L, nullptr, 0);
  lua_pushstring(L, " 0x10 ");
  lua_pushstring(L, nullptr);
  lua_pushcfunction(L, return_upvalues);
  lua_createtable(L, 3, 100);
  lua_newuserdatauv(L, 10, 2);
  lua_newthread(L);
  push_chunk(L, "");
  for (int index = 1; index <= lua_gettop(L) + 1; index++) print_conversions(L, index);
  size_t length;
  TRACE_VALUE(lua_tolstring(L, 4, &length));
  TRACE_VALUE(lua_tolstring(L, 2, &length));
  lua_settop(L, 0);

  TRACE_VALUE(lua_pushfstring(L, "%s %s %d %I %f %c %U %% %p", "text", (char *)nullptr, -1,
                              (lua_Integer)LUA_MAXINTEGER, 2.0, 'x', 0x20ACL, (void *)16));
  TRACE_VALUE(push_formatted_string(L, "%d", 7));
  TRACE_VALUE((int)lua_stringtonumber(L, "1e2 "));
  TRACE_VALUE((int)lua_stringtonumber(L, "1e"));
  TRACE(lua_pushcclosure(L, return_upvalues, 2));
  TRACE(lua_call(L, 0, 2));
  TRACE_PANIC(lua_pushfstring(L, "%y"));
  trace_identities(L);

  TRACE_VALUE(lua_version(L));
  TRACE_VALUE(lua_setcstacklimit(L, 1000));
  TRACE_VALUE(strstr(lua_ident, "$LuaVersion: Lua 5.4") == lua_ident);
  TRACE(luaL_checkversion(L));
  TRACE_PANIC(luaL_checkversion_(L, 503, LUAL_NUMSIZES));
  TRACE_PANIC(luaL_checkversion_(L, LUA_VERSION_NUM, 4));
}
