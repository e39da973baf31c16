// Tests of the auxiliary library (luaL_*), and the module's entry points.
#include "module.h"
#include <errno.h>

static int builtin_capi_format_arguments(lua_State *L) {
  static const char *const colors[] = {"red", "green", nullptr};
  lua_Integer integer = luaL_checkinteger(L, 1);
  lua_Number number = luaL_optnumber(L, 2, 0.5);
  const char *text = luaL_optstring(L, 3, "none");
  int color = luaL_checkoption(L, 4, "green", colors);
  lua_pushfstring(L, "%I %f %s %d %I", integer, number, text, color, luaL_optinteger(L, 5, 9));
  return 1;
}

static int builtin_capi_require_table(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checkany(L, 2);
  luaL_checkstack(L, 2000000, "as asked");
  return 0;
}

static int builtin_capi_new_point(lua_State *L) {
  *(lua_Number *)lua_newuserdata(L, sizeof(lua_Number)) = luaL_checknumber(L, 1);
  luaL_setmetatable(L, "Point");
  return 1;
}

static int get_point_x(lua_State *L) {
  lua_pushnumber(L, *(lua_Number *)luaL_checkudata(L, 1, "Point"));
  lua_pushvalue(L, lua_upvalueindex(1));
  return 2;
}

static int check_references(lua_State *L) {
  int references[100];
  for (int i = 0; i < 100; i++) {
    lua_pushinteger(L, i);
    references[i] = luaL_ref(L, LUA_REGISTRYINDEX);
    CHECK_CONDITION(references[i] > LUA_RIDX_LAST);
  }
  lua_Unsigned length = lua_rawlen(L, LUA_REGISTRYINDEX);
  for (int i = 0; i < 100; i += 2) luaL_unref(L, LUA_REGISTRYINDEX, references[i]);
  for (int i = 0; i < 100; i += 2) {
    lua_pushinteger(L, i);
    references[i] = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  CHECK_CONDITION(lua_rawlen(L, LUA_REGISTRYINDEX) == length);
  for (int i = 0; i < 100; i++) {
    CHECK_CONDITION(lua_rawgeti(L, LUA_REGISTRYINDEX, references[i]) && lua_tointeger(L, -1) == i);
    lua_pop(L, 1);
  }
  lua_pushnil(L);
  CHECK_CONDITION(luaL_ref(L, LUA_REGISTRYINDEX) == LUA_REFNIL && lua_gettop(L) == 0);
  luaL_unref(L, LUA_REGISTRYINDEX, LUA_NOREF);
  return 0;
}

// Lua arguments: an integer n and a function f. Returns the concatenation of "[" .. f(i) .. "a  b]"
// for i from 1 to n, followed by ".", built with a luaL_Buffer.
static int builtin_capi_build_string(lua_State *L) {
  luaL_Buffer buffer;
  luaL_buffinit(L, &buffer);
  for (lua_Integer i = 1; i <= lua_tointeger(L, 1); i++) {
    luaL_addchar(&buffer, '[');
    lua_pushvalue(L, 2);
    lua_pushinteger(L, i);
    lua_call(L, 1, 1);
    luaL_addvalue(&buffer);
    luaL_addgsub(&buffer, "a b", " ", "  ");
    luaL_addstring(&buffer, "]]");
    luaL_buffsub(&buffer, 1);
  }
  *luaL_prepbuffsize(&buffer, 5000) = '.';
  luaL_pushresultsize(&buffer, 1);
  CHECK_CONDITION(lua_gettop(L) == 3);
  return 1;
}

static int check_auxiliary_functions(lua_State *L) {
  CHECK_CONDITION(luaL_dostring(L, "return setmetatable({}, {__kind = type})") == LUA_OK);
  CHECK_CONDITION(luaL_getmetafield(L, 1, "absent") == LUA_TNIL && !luaL_callmeta(L, 1, "absent"));
  CHECK_CONDITION(!luaL_testudata(L, 1, "Point") && luaL_callmeta(L, 1, "__kind"));
  CHECK_CONDITION(!luaL_getsubtable(L, 1, "inner") && luaL_getsubtable(L, 1, "inner"));
  CHECK_CONDITION(lua_rawequal(L, -1, -2));
  luaL_requiref(L, "string", luaopen_string, false);
  CHECK_CONDITION(lua_getfield(L, -1, "rep") == LUA_TFUNCTION && lua_iscfunction(L, -1));
  lua_settop(L, 2);
  lua_remove(L, 1);
  luaL_requiref(L, "required", luaopen_capi_inner, true);
  luaL_gsub(L, "a.b.c", ".", "::");
  luaL_where(L, 0);
  CHECK_CONDITION(luaL_execresult(L, 0) == 3);
  errno = ENOENT;
  CHECK_CONDITION(luaL_fileresult(L, false, "name") == 3);
  CHECK_CONDITION(stack_matches(
      L, "table required a::b::c  true exit 0 nil name: No such file or directory 2"));
  return 0;
}

static int close_stream(lua_State *L) {
  const luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
  CHECK_CONDITION(!stream->closef && fclose(stream->f) == 0);
  lua_pushliteral(L, "closed by C");
  return 1;
}

static int open_stream(lua_State *L) {
  luaL_Stream *stream = lua_newuserdatauv(L, sizeof *stream, 0);
  *stream = (luaL_Stream){tmpfile(), close_stream};
  luaL_setmetatable(L, LUA_FILEHANDLE);
  return 1;
}

// Writes "from C" to the io library file handle in argument 1, and closes the handle.
static int finish_stream(lua_State *L) {
  luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
  CHECK_CONDITION(fputs("from C", stream->f) >= 0);
  lua_CFunction close = stream->closef;
  stream->closef = nullptr;
  return close(L);
}

static void append_warning(void *buffer, const char *text, int continues) {
  size_t length = strlen(buffer);
  (void)snprintf((char *)buffer + length, 64 - length, "%s%s", text, continues ? "+" : ".");
}

// Calls the function argument, and returns the warnings that were emitted.
static int catch_warnings(lua_State *L) {
  char buffer[64] = "";
  lua_setwarnf(L, append_warning, buffer);
  lua_warning(L, "own", false);
  lua_call(L, 0, 0);
  lua_setwarnf(L, nullptr, nullptr);
  lua_pushstring(L, buffer);
  return 1;
}

// Takes the name of a standard library, and returns the result of its luaopen_* function.
static int open_library(lua_State *L) {
  static const char *const names[] = {"_G",      "coroutine", "debug", "io",   "math", "os",
                                      "package", "string",    "table", "utf8", nullptr};
  static const lua_CFunction openers[] = {
      luaopen_base, luaopen_coroutine, luaopen_debug,  luaopen_io,    luaopen_math,
      luaopen_os,   luaopen_package,   luaopen_string, luaopen_table, luaopen_utf8};
  lua_pushcfunction(L, openers[luaL_checkoption(L, 1, nullptr, names)]);
  lua_call(L, 0, 1);
  return 1;
}

static int get_global(lua_State *L) {
  lua_getglobal(L, luaL_checkstring(L, 1));
  return 1;
}

const luaL_Reg auxiliary_functions[] = {
    {"open_library", open_library},
    {"get_global", get_global},
    {"format_arguments", builtin_capi_format_arguments},
    {"require_table", builtin_capi_require_table},
    {"new_point", builtin_capi_new_point},
    {"check_references", check_references},
    {"build_string", builtin_capi_build_string},
    {"check_helpers", check_auxiliary_functions},
    {"open_stream", open_stream},
    {"finish_stream", finish_stream},
    {"catch_warnings", catch_warnings},
    {"placeholder", nullptr},
    {0},
};

int luaopen_capi(lua_State *L) {
  luaL_checkversion(L);
  if (luaL_newmetatable(L, "Point")) {
    lua_pushliteral(L, "shared");
    luaL_setfuncs(L, (const luaL_Reg[]){{"x", get_point_x}, {0}}, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
  }
  lua_newtable(L);
  luaL_setfuncs(L, value_functions, 0);
  luaL_setfuncs(L, call_functions, 0);
  luaL_setfuncs(L, auxiliary_functions, 0);
  luaL_setfuncs(L, hook_functions, 0);
  return 1;
}

// Returns the module name as the module's value.
int luaopen_capi_inner(lua_State *L) {
  lua_settop(L, 1);
  return 1;
}
