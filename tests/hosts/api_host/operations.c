// Topics: indexing and operators, with and without metamethods.
#include "host.h"

static const char pointer_key;

// Accesses the value at index 1 with every indexing function that calls metamethods.
static void trace_indexing(lua_State *L) {
  const char *long_name = "a key that is too long to be interned as a short string";
  for (int round = 0; round < 2; round++) { // the second round finds the keys
    TRACE_VALUE(lua_getfield(L, 1, "name"));
    TRACE_VALUE(lua_getfield(L, 1, long_name));
    TRACE_VALUE(lua_geti(L, 1, 1));
    TRACE_VALUE((lua_pushnumber(L, 2), lua_gettable(L, 1)));
    TRACE_VALUE((lua_pushnil(L), lua_gettable(L, 1)));
    lua_settop(L, 1);
    TRACE((lua_pushinteger(L, round), lua_setfield(L, 1, "name")));
    TRACE((lua_pushinteger(L, round), lua_setfield(L, -2, long_name)));
    TRACE((lua_pushinteger(L, round), lua_seti(L, 1, 1)));
    TRACE((lua_pushinteger(L, 2), lua_pushinteger(L, round), lua_settable(L, -3)));
  }
  TRACE((lua_pushnil(L), lua_setfield(L, 1, "name")));
  TRACE((lua_pushinteger(L, 3), lua_setfield(L, 1, "name")));
  TRACE_VALUE(lua_getfield(L, 1, "name"));
  lua_settop(L, 0);
}

static void trace_raw_access(lua_State *L) {
  run_chunk(L, "return setmetatable({}, {__index = error, __newindex = error, __len = error})");
  TRACE((lua_pushinteger(L, 10), lua_rawseti(L, 1, 1)));
  TRACE((lua_pushinteger(L, 2), lua_pushinteger(L, 20), lua_rawset(L, 1)));
  lua_pushnil(L);
  while (lua_next(L, 1)) TRACE(lua_pop(L, 1));
  TRACE((lua_pushinteger(L, 30), lua_rawsetp(L, 1, &pointer_key)));
  TRACE_VALUE(lua_rawgeti(L, 1, 2));
  TRACE_VALUE(lua_rawget(L, 1));
  TRACE_VALUE(lua_rawgetp(L, 1, &pointer_key));
  TRACE_VALUE((int)lua_rawlen(L, 1));
  TRACE_PANIC(lua_next(L, 1));
  TRACE_PANIC((lua_newtable(L), lua_pushnil(L), lua_pushnil(L), lua_rawset(L, 1)));

  lua_newuserdatauv(L, 0, 1);
  TRACE_VALUE((lua_pushinteger(L, 1), lua_setiuservalue(L, 1, 1)));
  TRACE_VALUE((lua_pushinteger(L, 2), lua_setiuservalue(L, 1, 2)));
  TRACE_VALUE(lua_getiuservalue(L, 1, 1));
  TRACE_VALUE(lua_getiuservalue(L, 1, 2));
  TRACE_VALUE(lua_getmetatable(L, 1));
  TRACE_VALUE((lua_newtable(L), lua_setmetatable(L, 1)));
  TRACE_VALUE(lua_getmetatable(L, 1));
  TRACE_VALUE(lua_setmetatable(L, 2));
  TRACE_VALUE((lua_pushnil(L), lua_setmetatable(L, 2)));
  lua_settop(L, 0);
}

void run_tables_topic(lua_State *L) {
  static const char *const objects[] = {
      "return {}",
      "return setmetatable({}, {})",
      "local parent = {name = 'inherited'}\n"
      "return setmetatable({}, {__index = parent, __newindex = parent})",
      "return setmetatable({}, {\n"
      "  __index = function(_, key) collectgarbage() return key, 'ignored' end,\n"
      "  __newindex = function(self, key, value)\n"
      "    rawset(self, key, value) print(key, (select(2, coroutine.running())))\n"
      "  end})",
      "local parent = {}\n"
      "return debug.setmetatable(true, {__index = parent, __newindex = parent})",
  };
  for (size_t i = 0; i < sizeof objects / sizeof *objects; i++) {
    run_chunk(L, objects[i]);
    trace_indexing(L);
  }
  trace_raw_access(L);

  TRACE_PANIC((lua_pushnil(L), lua_getfield(L, 1, "name")));
  TRACE_PANIC((lua_pushinteger(L, 1), lua_pushnil(L), lua_seti(L, 1, 1)));
  TRACE_PANIC((lua_newtable(L), lua_pushnil(L), lua_pushnil(L), lua_settable(L, 1)));
  TRACE_VALUE(lua_getglobal(L, "undefined"));
  TRACE((lua_pushinteger(L, 1), lua_setglobal(L, "defined")));
  run_chunk(L, "local function reject(_, name) error('undeclared ' .. name, 2) end\n"
               "setmetatable(_G, {__index = reject, __newindex = reject})");
  TRACE_VALUE(lua_getglobal(L, "defined"));
  TRACE(lua_setglobal(L, "defined"));
  TRACE_PANIC(lua_setglobal(L, "undefined"));
  TRACE_PANIC(lua_getglobal(L, "undefined"));

  lua_newtable(L);
  lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
  TRACE_VALUE(lua_getglobal(L, "print"));
  TRACE(run_chunk(L, "return print"));
}

// Applies every operator to the two values that the Lua code `operands` returns.
static void trace_operators(lua_State *L, const char *operands) {
  puts(operands);
  run_chunk(L, operands);
  lua_setglobal(L, "right");
  lua_setglobal(L, "left");
// lua_checkstack avoids a bug of lua_concat in 5.4.4, which requires that the stack does not move.
#define TRACE_OPERATOR(statement) \
  TRACE_PANIC(                    \
      (lua_checkstack(L, 100), lua_getglobal(L, "left"), lua_getglobal(L, "right"), statement))
  for (volatile int operation = LUA_OPADD; operation <= LUA_OPBNOT; operation++)
    TRACE_OPERATOR(lua_arith(L, operation));
  for (volatile int operation = LUA_OPEQ; operation <= LUA_OPLE; operation++)
    TRACE_OPERATOR(print_integer(lua_compare(L, 1, 2, operation)));
  TRACE_OPERATOR(print_integer(lua_compare(L, 1, 3, LUA_OPLT)));
  TRACE_OPERATOR(print_integer(lua_rawequal(L, 1, 2)));
  TRACE_OPERATOR(lua_len(L, 1));
  TRACE_OPERATOR(print_integer(luaL_len(L, 1)));
  for (volatile int count = 0; count <= 2; count++) TRACE_OPERATOR(lua_concat(L, count));
}

void run_operators_topic(lua_State *L) {
  trace_operators(L, "return 7, 2");
  trace_operators(L, "return 1, 0");
  trace_operators(L, "return 1.5, 1.5");
  trace_operators(L, "return '10', '4'");
  trace_operators(L, "return {1, 2}, nil");
  trace_operators(
      L, "local metatable = {}\n"
         "for name in ('add sub mul mod pow div idiv band bor bxor shl shr unm bnot eq lt le len "
         "concat'):gmatch '%a+' do\n"
         "  metatable['__' .. name] = function() return name end\n"
         "end\n"
         "return setmetatable({}, metatable), setmetatable({}, metatable)");
}
