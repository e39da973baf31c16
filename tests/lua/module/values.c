// C API tests: the stack, values, tables and operators.
#include "module.h"

bool stack_matches(lua_State *L, const char *expected) {
  for (int i = 1, top = lua_gettop(L); i <= top; i++) {
    size_t length;
    const char *text = luaL_tolstring(L, i, &length);
    bool matches = strncmp(expected, text, length) == 0;
    lua_pop(L, 1);
    if (!matches || expected[length] != (i == top ? '\0' : ' ')) return false;
    expected += length + (i < top);
  }
  return *expected == '\0';
}

static int check_stack_operations(lua_State *L) {
  for (int i = 1; i <= 6; i++) lua_pushinteger(L, i);
  lua_rotate(L, 1, 2);
  CHECK_CONDITION(stack_matches(L, "5 6 1 2 3 4"));
  lua_rotate(L, -4, -1);
  CHECK_CONDITION(stack_matches(L, "5 6 2 3 4 1"));
  lua_remove(L, 2);
  lua_insert(L, 1);
  lua_replace(L, 2);
  CHECK_CONDITION(stack_matches(L, "1 4 2 3"));
  lua_settop(L, 6);
  lua_copy(L, 1, -1);
  lua_pushvalue(L, -4);
  CHECK_CONDITION(stack_matches(L, "1 4 2 3 nil 1 2"));
  CHECK_CONDITION(lua_absindex(L, -2) == 6 &&
                  lua_absindex(L, LUA_REGISTRYINDEX) == LUA_REGISTRYINDEX);
  CHECK_CONDITION(lua_isnil(L, 5) && lua_isnone(L, 8) && lua_isnone(L, lua_upvalueindex(1)));
  CHECK_CONDITION(!lua_rawequal(L, 5, 8) && !lua_compare(L, 8, 8, LUA_OPEQ));
  CHECK_CONDITION(!lua_checkstack(L, 2000000) && lua_checkstack(L, 50000));
  for (int i = 0; i < 50000; i++) lua_pushfstring(L, "%d", i);
  CHECK_CONDITION(lua_tointeger(L, 8) == 0 && lua_tointeger(L, -1) == 49999);
  return 50000;
}

static int check_conversions(lua_State *L) {
  int is_number;
  size_t length;
  lua_pushliteral(L, " 0x10 ");
  lua_pushnumber(L, 2.5);
  lua_pushlstring(L, "a\0b", 3);
  lua_pushlightuserdata(L, &length);
  CHECK_CONDITION(lua_isnumber(L, 1) && !lua_isinteger(L, 1) && lua_tointeger(L, 1) == 16);
  CHECK_CONDITION(lua_tointegerx(L, 2, &is_number) == 0 && !is_number && lua_isstring(L, 2));
  CHECK_CONDITION(lua_tonumberx(L, 3, &is_number) == 0 && !is_number && lua_rawlen(L, 3) == 3);
  CHECK_CONDITION(strcmp(lua_tolstring(L, 2, &length), "2.5") == 0 &&
                  lua_type(L, 2) == LUA_TSTRING);
  CHECK_CONDITION(length == 3 && !lua_tolstring(L, 4, &length) && length == 0);
  CHECK_CONDITION(lua_touserdata(L, 4) == &length && lua_topointer(L, 4) == &length &&
                  lua_isuserdata(L, 4));
  CHECK_CONDITION(!lua_pushstring(L, nullptr) && !lua_toboolean(L, -1) && lua_toboolean(L, 1));
  CHECK_CONDITION(strcmp(lua_typename(L, LUA_TNONE), "no value") == 0 && lua_version(L) == 504);
  lua_settop(L, 0);
  CHECK_CONDITION(lua_stringtonumber(L, "1e1") == 4 && lua_stringtonumber(L, "1x") == 0);
  lua_pushfstring(L, "%s|%d|%I|%f|%c|%U|%%|%s", "a", -1, (lua_Integer)1 << 40, 3.0, 'z', 0x20ACL,
                  (char *)nullptr);
  CHECK_CONDITION(stack_matches(L, "10.0 a|-1|1099511627776|3.0|z|\xE2\x82\xAC|%|(null)"));
  return 0;
}

// Tests the table access functions. Argument 1 is a table whose `__newindex` doubles the stored
// value, and whose `__index` returns `"no" .. key`.
static int check_tables(lua_State *L) {
  lua_pushinteger(L, 1);
  lua_setfield(L, 1, "a");
  lua_pushinteger(L, 2);
  lua_seti(L, 1, 1);
  lua_pushliteral(L, "b");
  lua_pushinteger(L, 3);
  lua_settable(L, -3);
  lua_pushinteger(L, 4);
  lua_rawseti(L, 1, 2);
  lua_pushinteger(L, 5);
  lua_rawsetp(L, 1, L);
  lua_pushboolean(L, true);
  lua_pushinteger(L, 6);
  lua_rawset(L, 1);

  lua_Integer sum = 0;
  for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) sum += lua_tointeger(L, -1);
  CHECK_CONDITION(sum == 2 + 4 + 6 + 4 + 5 + 6 && lua_rawlen(L, 1) == 2 && luaL_len(L, 1) == 2);
  CHECK_CONDITION(lua_getfield(L, 1, "a") == LUA_TNUMBER && lua_geti(L, 1, 9) == LUA_TSTRING);
  CHECK_CONDITION(lua_rawgeti(L, 1, 9) == LUA_TNIL && lua_rawgetp(L, 1, L) == LUA_TNUMBER);
  lua_pushliteral(L, "c");
  CHECK_CONDITION(lua_gettable(L, 1) == LUA_TSTRING);
  lua_pushboolean(L, true);
  CHECK_CONDITION(lua_rawget(L, 1) == LUA_TNUMBER);
  lua_remove(L, 1);
  CHECK_CONDITION(stack_matches(L, "2 no9 nil 5 noc 6"));

  lua_setglobal(L, "from_c");
  lua_pushglobaltable(L);
  CHECK_CONDITION(lua_getfield(L, -1, "from_c") == LUA_TNUMBER &&
                  lua_getglobal(L, "from_c") == LUA_TNUMBER);
  return 0;
}

static int builtin_capi_arith(lua_State *L) {
  int operation = (int)luaL_checkinteger(L, 1);
  lua_arith(L, operation);
  return lua_gettop(L) - 1;
}

static int builtin_capi_compare(lua_State *L) {
  for (int op = LUA_OPEQ; op <= LUA_OPLE; op++) lua_pushboolean(L, lua_compare(L, 1, 2, op));
  return 3;
}

static int builtin_capi_concat(lua_State *L) {
  lua_concat(L, lua_gettop(L));
  return lua_gettop(L);
}

static int increment_counter(lua_State *L) {
  lua_pushinteger(L, lua_tointeger(L, lua_upvalueindex(1)) + lua_tointeger(L, lua_upvalueindex(2)));
  lua_copy(L, -1, lua_upvalueindex(1));
  return 1;
}

static int make_counter(lua_State *L) {
  lua_pushcclosure(L, increment_counter, 2);
  lua_pushcfunction(L, increment_counter);
  lua_pushcfunction(L, increment_counter);
  CHECK_CONDITION(lua_rawequal(L, 2, 3) && !lua_rawequal(L, 1, 2) &&
                  lua_tocfunction(L, 1) == increment_counter);
  lua_settop(L, 1);
  return 1;
}

// Returns a new userdata. The arguments are its size in bytes, its user value count, and its
// metatable or nil.
static int make_userdata(lua_State *L) {
  size_t size = (size_t)luaL_checkinteger(L, 1);
  int count = (int)luaL_checkinteger(L, 2);
  lua_settop(L, 3);
  memset(lua_newuserdatauv(L, size, count), 0xFF, size);
  CHECK_CONDITION(lua_rawlen(L, 4) == size && !lua_getmetatable(L, 4));
  for (int i = 1; i <= count + 1; i++) {
    CHECK_CONDITION(lua_getiuservalue(L, 4, i) == (i <= count ? LUA_TNIL : LUA_TNONE));
    lua_pushfstring(L, "value %d", i);
    CHECK_CONDITION(lua_setiuservalue(L, 4, i) == (i <= count));
    lua_settop(L, 4);
  }
  lua_pushvalue(L, 3);
  lua_setmetatable(L, 4);
  return 1;
}

// Tests lua_gc, then allocates 200 MB of garbage without calling into Lua.
static int check_collector_options(lua_State *L) {
  CHECK_CONDITION(lua_gc(L, LUA_GCSTOP) == 0 && !lua_gc(L, LUA_GCISRUNNING));
  CHECK_CONDITION(lua_gc(L, LUA_GCRESTART) == 0 && lua_gc(L, LUA_GCISRUNNING));
  lua_gc(L, LUA_GCGEN, 0, 0);
  CHECK_CONDITION(lua_gc(L, LUA_GCINC, 0, 0, 0) == LUA_GCGEN &&
                  lua_gc(L, LUA_GCSETPAUSE, 200) == 200);
  CHECK_CONDITION(lua_gc(L, LUA_GCCOLLECT) == 0 && lua_gc(L, LUA_GCCOUNTB) < 1024 &&
                  lua_gc(L, 99) == -1);
  for (int i = 0; i < 200; i++) {
    lua_newuserdatauv(L, 1 << 20, 0);
    lua_pop(L, 1);
  }
  CHECK_CONDITION(lua_gc(L, LUA_GCCOUNT) < 50 * 1024);

  void *data;
  lua_Alloc allocate = lua_getallocf(L, &data);
  char *block = allocate(data, nullptr, 0, 10);
  CHECK_CONDITION(block && !allocate(data, block, 10, 0));
  return 0;
}

// Checks that pointers into a string and a userdata stay valid across a call to the function in
// argument 1.
static int check_pointer_stability(lua_State *L) {
  const char *text = lua_pushlstring(L, "kept and more", 4);
  char *bytes = memcpy(lua_newuserdatauv(L, sizeof "bytes", 0), "bytes", sizeof "bytes");
  lua_pushvalue(L, 1);
  lua_call(L, 0, 0);
  CHECK_CONDITION(text == lua_tostring(L, 2) && strcmp(text, "kept") == 0);
  CHECK_CONDITION(bytes == lua_touserdata(L, 3) && strcmp(bytes, "bytes") == 0);
  return 0;
}

// Uses more C stack than the initial stack size of a coroutine.
static int use_large_c_stack(lua_State *L) {
  volatile char bytes[700 * 1024];
  for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = 1;
  lua_pushinteger(L, bytes[0]);
  return 1;
}

const luaL_Reg value_functions[] = {
    {"check_stack_operations", check_stack_operations},
    {"check_conversions", check_conversions},
    {"check_tables", check_tables},
    {"check_collector_options", check_collector_options},
    {"check_pointer_stability", check_pointer_stability},
    {"arith", builtin_capi_arith},
    {"compare", builtin_capi_compare},
    {"concat", builtin_capi_concat},
    {"make_counter", make_counter},
    {"make_userdata", make_userdata},
    {"use_stack", use_large_c_stack},
    {0},
};
