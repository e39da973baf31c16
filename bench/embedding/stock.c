#include "host.h"
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>

static int double_number(lua_State *lua) {
  lua_pushinteger(lua, 2 * luaL_checkinteger(lua, 1));
  return 1;
}

host *host_new(void) {
  lua_State *lua = luaL_newstate();
  if (!lua) exit(EXIT_FAILURE);
  luaL_openlibs(lua);
  lua_register(lua, "twice", double_number);
  return (host *)lua;
}

void host_delete(host *self) {
  lua_close((lua_State *)self);
}

void host_load(host *self, const char *text) {
  if (luaL_loadstring((lua_State *)self, text) != LUA_OK) exit(EXIT_FAILURE);
}

long host_run(host *self) {
  lua_State *lua = (lua_State *)self;
  lua_pushvalue(lua, 1);
  if (lua_pcall(lua, 0, 1, 0) != LUA_OK) exit(EXIT_FAILURE);
  long result = (long)lua_tointeger(lua, -1);
  lua_pop(lua, 1);
  return result;
}
