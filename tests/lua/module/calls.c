// C API tests: calls, errors, continuations, coroutines, chunks and the debug interface.
#include "module.h"
#include <fenv.h>

// Returns `status` and `context` to Lua, followed by all values on the stack.
static int return_status_and_stack(lua_State *L, int status, lua_KContext context) {
  lua_pushinteger(L, status);
  lua_pushinteger(L, context);
  lua_rotate(L, 1, 2);
  return lua_gettop(L);
}

// builtin_capi_call and builtin_capi_callk take a result count, a function and its arguments.

static int builtin_capi_call(lua_State *L) {
  lua_call(L, lua_gettop(L) - 2, (int)luaL_checkinteger(L, 1));
  return lua_gettop(L) - 1;
}

static int builtin_capi_callk(lua_State *L) {
  lua_callk(L, lua_gettop(L) - 2, (int)luaL_checkinteger(L, 1), 7, return_status_and_stack);
  return return_status_and_stack(L, LUA_OK, 0);
}

// builtin_capi_pcall and builtin_capi_pcallk take a message handler or nil, a function and its
// arguments.

static int builtin_capi_pcall(lua_State *L) {
  return return_status_and_stack(L, lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, !lua_isnil(L, 1)),
                                 0);
}

static int builtin_capi_pcallk(lua_State *L) {
  return return_status_and_stack(
      L,
      lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, !lua_isnil(L, 1), 7, return_status_and_stack),
      0);
}

static int raise_value(lua_State *L) {
  return lua_error(L);
}

static int builtin_capi_yield(lua_State *L) {
  return lua_yield(L, lua_gettop(L));
}

// Leaves the first argument on the stack, and yields the other arguments.
static int builtin_capi_yieldk(lua_State *L) {
  return lua_yieldk(L, lua_gettop(L) - 1, 8, return_status_and_stack);
}

static int continue_countdown(lua_State *L, int, lua_KContext remaining) {
  lua_settop(L, 0);
  lua_pushinteger(L, remaining);
  return remaining == 0 ? 0 : lua_yieldk(L, 1, remaining - 1, continue_countdown);
}

static int start_countdown(lua_State *L) {
  return continue_countdown(L, LUA_OK, luaL_checkinteger(L, 1));
}

// Resumes the coroutine in argument 1 with the remaining arguments. Returns the status of
// lua_resume, followed by the results or the error value.
static int builtin_capi_resume(lua_State *L) {
  lua_State *coroutine = lua_tothread(L, 1);
  int count = lua_gettop(L) - 1;
  lua_xmove(L, coroutine, count);
  int status = lua_resume(coroutine, L, count, &count);
  lua_pushinteger(L, status);
  lua_xmove(coroutine, L, status > LUA_YIELD ? 1 : count);
  return lua_gettop(L) - 1;
}

// Returns a coroutine whose body is the function in argument 1. Argument 2 is an optional finished
// coroutine to reuse.
static int create_coroutine(lua_State *L) {
  lua_State *coroutine = lua_isnone(L, 2) ? lua_newthread(L) : lua_tothread(L, 2);
  CHECK_CONDITION(lua_gettop(coroutine) == 0 && lua_status(coroutine) == LUA_OK);
  lua_pushvalue(L, 1);
  lua_xmove(L, coroutine, 1);
  return 1;
}

static int reset_thread(lua_State *L) {
  lua_State *coroutine = lua_tothread(L, 1);
  lua_pushinteger(L, lua_status(coroutine));
  lua_pushinteger(L, lua_resetthread(coroutine));
  lua_xmove(coroutine, L, lua_gettop(coroutine));
  return lua_gettop(L) - 1;
}

// Calls the function argument on the main thread's stack, from any coroutine.
static int call_function_on_main_thread(lua_State *L) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *main = lua_tothread(L, -1);
  CHECK_CONDITION(lua_pushthread(L) == (L == main) && lua_isyieldable(L) == (L != main));
  *(void **)lua_getextraspace(main) = &main;
  CHECK_CONDITION(*(void **)lua_getextraspace(lua_newthread(L)) == &main);
  lua_settop(L, 1);
  lua_xmove(L, main, 1);
  int status = lua_pcall(main, 0, 1, 0);
  lua_xmove(main, L, 1);
  lua_pushinteger(L, status);
  return 2;
}

// Marks arguments 2 to 4 as to-be-closed. Argument 1 selects how the function exits: "error" raises
// an error, "yield" yields, "early" closes two values before returning, and any other string
// returns normally.
static int close_three_values(lua_State *L) {
  const char *exit_mode = luaL_checkstring(L, 1);
  for (int i = 2; i <= 4; i++) lua_toclose(L, i);
  if (strcmp(exit_mode, "error") == 0) return luaL_error(L, "from C");
  if (strcmp(exit_mode, "yield") == 0) return lua_yield(L, 0);
  if (strcmp(exit_mode, "early") == 0) {
    lua_pop(L, 1);
    lua_closeslot(L, 3);
    CHECK_CONDITION(lua_isnil(L, 3));
  }
  lua_pushfstring(L, "%s!", exit_mode);
  lua_pushinteger(L, 2);
  return 2;
}

static const char *read_chunk(lua_State *L, void *, size_t *size) {
  lua_pushvalue(L, 1);
  lua_call(L, 0, 1);
  lua_replace(L, 2);
  return lua_tolstring(L, 2, size);
}

// Calls lua_load with the reader function in argument 1. Returns the loaded function or an error
// message, followed by the status.
static int builtin_capi_load(lua_State *L) {
  lua_settop(L, 2);
  lua_pushinteger(L, lua_load(L, read_chunk, nullptr, "=piece", nullptr));
  return 2;
}

static int load_file(lua_State *L) {
  lua_pushinteger(L, luaL_loadfile(L, luaL_checkstring(L, 1)));
  return 2;
}

static int write_chunk(lua_State *, const void *bytes, size_t size, void *buffer) {
  luaL_addlstring(buffer, bytes, size);
  return 0;
}

static int builtin_capi_dump(lua_State *L) {
  luaL_Buffer buffer;
  luaL_buffinitsize(lua_newthread(L), &buffer, 0);
  lua_pushvalue(L, 1);
  if (lua_dump(L, write_chunk, &buffer, false) != 0) return 0;
  luaL_pushresult(&buffer);
  lua_xmove(buffer.L, L, 1);
  return 1;
}

// Returns debug information about the caller, and increments its first local and first upvalue.
static int inspect_caller(lua_State *L) {
  lua_Debug activation;
  CHECK_CONDITION(!lua_getstack(L, 100, &activation) && lua_getstack(L, 1, &activation));
  CHECK_CONDITION(!lua_getinfo(L, "?", &activation) && lua_getinfo(L, "Slnutf", &activation));
  const char *local = lua_getlocal(L, &activation, 1), *upvalue = lua_getupvalue(L, 1, 1);
  lua_pushinteger(L, lua_tointeger(L, 2) + 1);
  CHECK_CONDITION(lua_setlocal(L, &activation, 1) && !lua_getlocal(L, &activation, 50));
  lua_pushinteger(L, lua_tointeger(L, 3) + 1);
  CHECK_CONDITION(lua_setupvalue(L, 1, 1) && !lua_getupvalue(L, 1, 50) && lua_upvalueid(L, 1, 1));
  lua_settop(L, 1);
  CHECK_CONDITION(strcmp(lua_getlocal(L, nullptr, 1), local) == 0);
  CHECK_CONDITION(lua_getinfo(L, ">L", &activation) &&
                  lua_rawgeti(L, 1, activation.currentline) == LUA_TBOOLEAN);
  lua_pushfstring(L, "%s %s %s %d %d %d %s %s", activation.what, activation.namewhat,
                  activation.name, activation.currentline - activation.linedefined,
                  activation.nparams, activation.nups, local, upvalue);
  luaL_traceback(L, L, "here", 0);
  return 2;
}

static int join_upvalues(lua_State *L) {
  lua_upvaluejoin(L, 1, 1, 2, 1);
  return 0;
}

static void record_line(lua_State *L, lua_Debug *event) {
  int line = event->currentline;
  CHECK_CONDITION(event->event == LUA_HOOKLINE && lua_getinfo(L, "l", event) &&
                  event->currentline == line);
  lua_getglobal(L, "hooked_lines");
  lua_pushinteger(L, line);
  lua_rawseti(L, -2, luaL_len(L, -2) + 1);
  lua_pop(L, 1);
}

static int install_line_hook(lua_State *L) {
  lua_newtable(L);
  lua_setglobal(L, "hooked_lines");
  lua_sethook(L, record_line, LUA_MASKLINE, 0);
  CHECK_CONDITION(lua_gethook(L) == record_line && lua_gethookmask(L) == LUA_MASKLINE &&
                  !lua_gethookcount(L));
  return 0;
}

// Takes a Lua thread, the name of a C API function and an operand. Calls the API function on that
// thread's stack, and returns its single result.
static int call_api_function_on_thread(lua_State *L) {
  static const char *const names[] = {"call", "pcall", "getfield", "len", "tolstring", nullptr};
  lua_State *thread = lua_tothread(L, 1);
  int operation = luaL_checkoption(L, 2, nullptr, names), top = lua_gettop(thread);
  lua_xmove(L, thread, 1);
  switch (operation) {
  case 0: lua_call(thread, 0, 1); break;
  case 1: lua_pcall(thread, 0, 1, 0); break;
  case 2: lua_getfield(thread, -1, "key"); break;
  case 3: lua_len(thread, -1); break;
  default: luaL_tolstring(thread, -1, nullptr);
  }
  lua_xmove(thread, L, 1);
  lua_settop(thread, top);
  return 1;
}

static int create_empty_thread(lua_State *L) {
  lua_newthread(L);
  return 1;
}

// Sets the rounding mode to FE_UPWARD if argument 1 is true, and to FE_TONEAREST otherwise. Returns
// whether the previous mode was FE_UPWARD.
static int set_upward_rounding(lua_State *L) {
  lua_pushboolean(L, fegetround() == FE_UPWARD);
  CHECK_CONDITION(fesetround(lua_toboolean(L, 1) ? FE_UPWARD : FE_TONEAREST) == 0);
  return 1;
}

const luaL_Reg call_functions[] = {
    {"set_upward_rounding", set_upward_rounding},
    {"call_api_function_on_thread", call_api_function_on_thread},
    {"create_empty_thread", create_empty_thread},
    {"hook_lines", install_line_hook},
    {"call", builtin_capi_call},
    {"callk", builtin_capi_callk},
    {"pcall", builtin_capi_pcall},
    {"pcallk", builtin_capi_pcallk},
    {"raise", raise_value},
    {"yield", builtin_capi_yield},
    {"yieldk", builtin_capi_yieldk},
    {"count_down", start_countdown},
    {"resume", builtin_capi_resume},
    {"create_coroutine", create_coroutine},
    {"reset_thread", reset_thread},
    {"call_on_main", call_function_on_main_thread},
    {"close_three", close_three_values},
    {"load", builtin_capi_load},
    {"load_file", load_file},
    {"dump", builtin_capi_dump},
    {"inspect_caller", inspect_caller},
    {"join_upvalues", join_upvalues},
    {0},
};
