// Topic: the auxiliary library.
#include "host.h"
#include <errno.h>

static void push_arguments(lua_State *L) {
  lua_settop(L, 0);
  lua_pushinteger(L, 1);
  lua_pushnumber(L, 2.5);
  lua_pushstring(L, "two");
  lua_pushnil(L);
}

static void trace_argument_checks(lua_State *L) {
  static const char *const options[] = {"one", "two", nullptr};
  size_t length;
  push_arguments(L);
  TRACE(luaL_checkany(L, 4));
  TRACE(luaL_checktype(L, 3, LUA_TSTRING));
  TRACE_VALUE(luaL_checkinteger(L, 1));
  TRACE_VALUE(luaL_checknumber(L, 2));
  TRACE_VALUE(luaL_optinteger(L, 4, 7));
  TRACE_VALUE(luaL_optnumber(L, 5, 7));
  TRACE_VALUE(luaL_optlstring(L, 5, "default", &length));
  TRACE_VALUE(luaL_checkoption(L, 3, nullptr, options));
  TRACE_VALUE(luaL_checkoption(L, 4, "one", options));
  TRACE_VALUE(luaL_checklstring(L, 2, &length));
  TRACE(luaL_where(L, 0));
  TRACE(luaL_where(L, 1));
  TRACE_PANIC((push_arguments(L), luaL_checkany(L, 5)));
  TRACE_PANIC((push_arguments(L), luaL_checktype(L, 1, LUA_TTABLE)));
  TRACE_PANIC((push_arguments(L), luaL_checkinteger(L, 2)));
  TRACE_PANIC((push_arguments(L), luaL_checknumber(L, 3)));
  TRACE_PANIC((push_arguments(L), luaL_checklstring(L, -1, nullptr)));
  TRACE_PANIC((push_arguments(L), luaL_checkoption(L, 1, nullptr, options)));
  TRACE_PANIC((push_arguments(L), luaL_typeerror(L, 6, "widget")));
  TRACE_PANIC(luaL_argerror(L, 1, "reason"));
  TRACE_PANIC(luaL_error(L, "code %d", 3));
}

static void trace_metatables(lua_State *L) {
  TRACE_VALUE(luaL_newmetatable(L, "widget"));
  TRACE_VALUE(luaL_newmetatable(L, "widget"));
  lua_settop(L, 0);
  void *bytes = lua_newuserdatauv(L, 8, 0);
  TRACE_VALUE(luaL_testudata(L, 1, "widget") == nullptr);
  TRACE(luaL_setmetatable(L, "widget"));
  TRACE_VALUE(luaL_checkudata(L, 1, "widget") == bytes);
  TRACE_VALUE(luaL_testudata(L, 1, "undefined") == nullptr);
  TRACE_VALUE(luaL_getmetafield(L, 1, "__name"));
  TRACE_VALUE(luaL_getmetafield(L, 1, "__tostring"));
  TRACE_VALUE(luaL_callmeta(L, 1, "__tostring"));
  TRACE_PANIC(luaL_checkudata(L, 1, LUA_FILEHANDLE));

  run_chunk(L, "return setmetatable({}, {__tostring = function() return 'text' end}), 1.0, nil");
  TRACE_VALUE(luaL_callmeta(L, -3, "__tostring"));
  for (int index = 1; index <= 3; index++) TRACE_VALUE(luaL_tolstring(L, index, nullptr));
  run_chunk(L, "return setmetatable({}, {__tostring = function() end})");
  TRACE_PANIC(luaL_tolstring(L, -1, nullptr));
}

static void trace_references(lua_State *L, int table) {
  int references[8];
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 8; i++) {
      lua_pushinteger(L, i);
      print_integer(references[i] = luaL_ref(L, table));
    }
    for (int i = 0; i < 8; i += 3) luaL_unref(L, table, references[i]);
  }
  TRACE_VALUE(lua_rawgeti(L, table, references[1]));
  TRACE_VALUE((lua_pushnil(L), luaL_ref(L, table)));
  TRACE(luaL_unref(L, table, LUA_NOREF));
  TRACE(luaL_unref(L, table, LUA_REFNIL));
  lua_settop(L, 0);
}

static void trace_buffers(lua_State *L) {
  luaL_Buffer buffer;
  luaL_buffinit(L, &buffer);
  luaL_addstring(&buffer, "start ");
  luaL_addgsub(&buffer, "a.b.c", ".", "::");
  for (int i = 0; i < 1000; i++) {
    lua_pushinteger(L, i);
    luaL_addvalue(&buffer);
    luaL_addlstring(&buffer, ", ", 2);
    if (i % 300 == 0) lua_gc(L, LUA_GCCOLLECT);
  }
  memset(luaL_prepbuffsize(&buffer, 5000), 'x', 5000);
  luaL_addsize(&buffer, 5000);
  TRACE(luaL_pushresult(&buffer));
  TRACE_VALUE((int)lua_rawlen(L, 1));
  lua_settop(L, 0);
  memset(luaL_buffinitsize(L, &buffer, 3000), 'y', 3000);
  TRACE(luaL_pushresultsize(&buffer, 3));
  TRACE_VALUE(luaL_gsub(L, "a-b--c", "-", "+-"));
  lua_settop(L, 0);
}

static int return_upvalue(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  return 1;
}

static int open_module(lua_State *L) {
  static const luaL_Reg functions[] = {{"get", return_upvalue}, {"placeholder", nullptr}, {}};
  print_stack(L);
  lua_newtable(L);
  lua_pushvalue(L, 1);
  luaL_setfuncs(L, functions, 1);
  return 1;
}

void run_auxiliary_topic(lua_State *L) {
  trace_argument_checks(L);
  trace_metatables(L);
  trace_references(L, LUA_REGISTRYINDEX);
  lua_newtable(L);
  trace_references(L, 1);

  TRACE(luaL_requiref(L, "module", open_module, false));
  TRACE_VALUE(lua_getglobal(L, "module"));
  TRACE(luaL_requiref(L, "module", open_module, true));
  TRACE(run_chunk(L, "return module.get(), module.placeholder"));
  TRACE_VALUE(luaL_getsubtable(L, -3, "child"));
  TRACE_VALUE(luaL_getsubtable(L, 1, "child"));
  lua_settop(L, 0);

  TRACE_VALUE((errno = ENOENT, luaL_fileresult(L, false, "path")));
  TRACE_VALUE(luaL_fileresult(L, true, nullptr));
  lua_settop(L, 0);
  TRACE_VALUE((errno = 0, luaL_execresult(L, 0)));
  TRACE_VALUE((errno = 0, luaL_execresult(L, 3 << 8)));
  TRACE_VALUE((errno = ENOENT, luaL_execresult(L, -1)));
  lua_settop(L, 0);

  lua_sethook(L, nullptr, 0, 0); // stock Lua reports the __close call that frees a buffer
  trace_buffers(L);
}
