// A C++ host whose exceptions cross the C API.
#include <cstdio>
#include <lua.hpp>
#include <memory>
#include <stdexcept>

static int throw_error_message(lua_State *L) {
  throw std::runtime_error(lua_tostring(L, -1));
}

static void call_chunk(lua_State *L, const char *text) {
  try {
    luaL_loadstring(L, text);
    lua_call(L, 0, 0);
  } catch (const std::runtime_error &error) {
    std::printf("caught: %s\n", error.what());
  }
}

int main() {
  const std::unique_ptr<lua_State, decltype(&lua_close)> state(luaL_newstate(), lua_close);
  lua_State *L = state.get();
  luaL_openlibs(L);
  lua_atpanic(L, throw_error_message);
  call_chunk(L, "error 'from the panic function'");
  call_chunk(L, "kept = setmetatable({}, {__gc = function() print 'finalized' end})");

  // After an exception has crossed Lua's frames, the state can only be closed.
  lua_register(L, "throw", throw_error_message);
  call_chunk(L, "string.gsub('from a C function', '.+', throw)");
}
