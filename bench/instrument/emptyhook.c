// A module for lua5.4. Loading it installs an empty C line hook.
#include <lua.h>

static void ignore_event(lua_State *, lua_Debug *) {}

int luaopen_emptyhook(lua_State *L);

int luaopen_emptyhook(lua_State *L) {
  lua_sethook(L, ignore_event, LUA_MASKLINE, 0);
  return 0;
}
