// Topics: calls, loading and dumping chunks, and the debug interface.
#include "host.h"

static int add_traceback(lua_State *L) {
  luaL_traceback(L, L, lua_tostring(L, 1), 1);
  return 1;
}

static int call_argument(lua_State *L) {
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

static int raise_argument_error(lua_State *L) {
  return (int)luaL_checkinteger(L, 1);
}

void run_calls_topic(lua_State *L) {
  lua_pushstring(L, "below");
  for (int count = LUA_MULTRET; count <= 3; count++) {
    push_chunk(L, "return ..., 2");
    lua_pushinteger(L, 1);
    TRACE(lua_call(L, 1, count));
    lua_settop(L, 1);
  }
  TRACE_VALUE((lua_pushnil(L), lua_pcall(L, 0, 0, 0)));
  TRACE_VALUE((push_chunk(L, "error {}"), lua_pcall(L, 0, 3, 0)));
  TRACE_VALUE((push_chunk(L, "coroutine.yield()"), lua_pcall(L, 0, 0, 0)));
  TRACE_VALUE((lua_pushcfunction(L, raise_argument_error), lua_pcall(L, 0, 0, 0)));
  lua_settop(L, 0);

  lua_pushcfunction(L, add_traceback);
  lua_pushcfunction(L, call_argument);
  push_chunk(L, "local function fail() error 'message' end\nfail()");
  TRACE_VALUE(lua_pcall(L, 1, 0, 1));
  lua_settop(L, 0);
  run_chunk(L, "return setmetatable({}, {__call = function(_, ...) return select('#', ...) end})");
  TRACE((lua_pushnil(L), lua_call(L, 1, 1)));

  TRACE_PANIC((push_chunk(L, "error 'unprotected'"), lua_call(L, 0, 0)));
  TRACE_PANIC((lua_pushinteger(L, 1), lua_call(L, 0, 0)));
  push_chunk(L, "local value <close> = setmetatable({}, {__close = function(_, error_value)\n"
                "  print('close', error_value)\n"
                "end})\n"
                "error(1)");
  TRACE_PANIC(lua_call(L, 0, 0));
  TRACE(run_chunk(L, "return 'usable'"));
  lua_settop(L, 0);

  lua_sethook(L, nullptr, 0, 0);
  push_chunk(L, "error 'in handler'");
  TRACE_VALUE((push_chunk(L, "error 'message'"), print_integer(lua_pcall(L, 0, 0, 1) != LUA_OK),
               lua_settop(L, 0), 0));
}

typedef struct byte_stream {
  char bytes[4096];
  size_t length, position;
} byte_stream;

static const char *read_byte(lua_State *L, void *data, size_t *size) {
  byte_stream *stream = data;
  if (stream->position % 32 == 0) lua_gc(L, LUA_GCCOLLECT);
  *size = stream->position < stream->length;
  return &stream->bytes[stream->position++];
}

static const char *fail_read(lua_State *L, void *, size_t *) {
  luaL_error(L, "cannot read");
  return nullptr;
}

static int write_bytes(lua_State *, const void *bytes, size_t size, void *data) {
  byte_stream *stream = data;
  if (size > sizeof stream->bytes - stream->length) return 7;
  memcpy(stream->bytes + stream->length, bytes, size);
  stream->length += size;
  return 0;
}

static void write_file(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  if (!file || fputs(text, file) < 0 || fclose(file) != 0) exit(99);
}

void run_chunks_topic(lua_State *L) {
  TRACE_VALUE(luaL_loadstring(L, "return 1 +"));
  TRACE_VALUE(luaL_loadbufferx(L, "return 1", 8, "=name", "b"));
  TRACE_VALUE(luaL_loadbufferx(L, "x x", 3, nullptr, nullptr));
  TRACE_VALUE(luaL_loadbufferx(L, nullptr, 0, "@empty", "t"));
  lua_settop(L, 0);
  write_file("script.lua", "\xEF\xBB\xBF#!lua\r\nreturn debug.getinfo(1).currentline\r\n");
  write_file("invalid.lua", "?");
  TRACE_VALUE(luaL_dofile(L, "script.lua"));
  TRACE_VALUE(luaL_loadfilex(L, "script.lua", "b"));
  TRACE_VALUE(luaL_loadfile(L, "invalid.lua"));
  TRACE_VALUE(luaL_loadfile(L, "missing.lua"));
  TRACE_VALUE(luaL_loadfile(L, "."));
  TRACE_VALUE(luaL_loadfile(L, nullptr));
  lua_settop(L, 0);

  byte_stream text = {"return function(a) return a * 2, _VERSION end", .length = 45};
  TRACE_VALUE(lua_load(L, read_byte, &text, "=reader", nullptr));
  lua_call(L, 0, 1);
  for (int is_stripped = 0; is_stripped < 2; is_stripped++) {
    byte_stream dump = {};
    TRACE_VALUE(lua_dump(L, write_bytes, &dump, is_stripped));
    TRACE_VALUE(dump.bytes[0] == LUA_SIGNATURE[0]);
    TRACE_VALUE(luaL_loadbufferx(L, dump.bytes, dump.length, "=dump", "t"));
    TRACE_VALUE(lua_load(L, read_byte, &dump, "=dump", "b"));
    TRACE((lua_pushinteger(L, 21), lua_call(L, 1, 2)));
    lua_settop(L, 1);
  }
  TRACE_VALUE(lua_dump(L, write_bytes, &(byte_stream){.length = 4096}, false));
  lua_getglobal(L, "print");
  TRACE_VALUE(lua_dump(L, write_bytes, &text, false));
  TRACE_VALUE(lua_load(L, fail_read, nullptr, "=reader", nullptr));
}

static void print_function_info(const lua_Debug *info) {
  printf("%s %s %s:%d-%d, %d upvalues, %d parameters, vararg %d\n", info->what, info->source,
         info->short_src, info->linedefined, info->lastlinedefined, info->nups, info->nparams,
         info->isvararg);
}

static void trace_upvalues(lua_State *L) {
  run_chunk(L, "local a, b = 1, 2\n"
               "return function(x, y)\n return a end, function(...) return b, a end");
  TRACE_VALUE(lua_getupvalue(L, 2, 1));
  TRACE_VALUE(lua_setupvalue(L, 1, 1));
  TRACE_VALUE(lua_getupvalue(L, 1, 2));
  TRACE_VALUE(lua_upvalueid(L, 1, 1) == lua_upvalueid(L, 2, 2));
  TRACE(lua_upvaluejoin(L, 1, 1, 2, 1));
  TRACE_VALUE(lua_upvalueid(L, 1, 1) == lua_upvalueid(L, 2, 1));
  lua_settop(L, 1);
  TRACE_VALUE(lua_getlocal(L, nullptr, 2));
  lua_Debug info;
  TRACE_VALUE(lua_getinfo(L, ">SufL", &info));
  print_function_info(&info);
  TRACE_VALUE((lua_settop(L, 1), lua_getinfo(L, ">?", &info)));
}

static void trace_suspended_frames(lua_State *L) {
  lua_State *thread = lua_newthread(L);
  TRACE_VALUE(lua_gethookmask(thread));
  lua_sethook(thread, nullptr, 0, 0);
  lua_Debug info;
  TRACE_VALUE(lua_getstack(thread, 0, &info));
  push_chunk(thread, "local function wait(count)\n coroutine.yield()\n error(count) end\nwait(1)");
  int count;
  lua_resume(thread, L, 0, &count);
  for (int level = 0; lua_getstack(thread, level, &info); level++) {
    lua_getinfo(thread, "Slnut", &info);
    printf("%s '%s' at %d: ", info.namewhat, info.name ? info.name : "", info.currentline);
    print_function_info(&info);
  }
  lua_getstack(thread, 1, &info);
  TRACE_VALUE(lua_getlocal(thread, &info, 1));
  print_stack(thread);
  TRACE_VALUE(
      (lua_pop(thread, 1), lua_pushstring(thread, "changed"), lua_setlocal(thread, &info, 1)));
  TRACE(luaL_traceback(L, thread, "suspended", 0));
  TRACE_VALUE(lua_resume(thread, L, 0, &count));
  TRACE(luaL_traceback(L, thread, lua_tostring(thread, -1), 0));
  lua_settop(L, 0);
}

static void print_line(lua_State *, lua_Debug *event) {
  printf("line %d ", event->currentline);
}

static void raise_timeout(lua_State *L, lua_Debug *) {
  luaL_error(L, "timeout");
}

void run_debug_topic(lua_State *L) {
  lua_Debug info;
  TRACE_VALUE(lua_getstack(L, 0, &info));
  TRACE_VALUE(lua_getstack(L, -1, &info));
  TRACE(luaL_traceback(L, L, nullptr, 0));
  TRACE(luaL_traceback(L, L, "message", 1));
  lua_settop(L, 0);
  TRACE(run_chunk(L, "return debug.traceback(), debug.getinfo(2)"));
  lua_settop(L, 0);
  trace_upvalues(L);
  trace_suspended_frames(L);

  lua_sethook(L, print_line, LUA_MASKLINE, 0);
  TRACE(run_chunk(L, "local a = 1\nlocal b = 2\nreturn a + b"));
  TRACE(run_chunk(L, "return 1"));
  lua_sethook(L, raise_timeout, LUA_MASKCOUNT, 100);
  TRACE_VALUE(lua_gethook(L) == raise_timeout);
  TRACE_VALUE(lua_gethookcount(L));
  TRACE_VALUE((push_chunk(L, "while true do end"), lua_pcall(L, 0, 0, 0)));
  TRACE_PANIC((push_chunk(L, "while true do end"), lua_call(L, 0, 0)));
  TRACE_VALUE(lua_gethookmask(L));
}
