// The standard libraries: opening them separately, their C functions, and file handles.
#include "host.h"

static const luaL_Reg libraries[] = {
    {LUA_GNAME, luaopen_base},          {LUA_LOADLIBNAME, luaopen_package},
    {LUA_COLIBNAME, luaopen_coroutine}, {LUA_TABLIBNAME, luaopen_table},
    {LUA_IOLIBNAME, luaopen_io},        {LUA_OSLIBNAME, luaopen_os},
    {LUA_STRLIBNAME, luaopen_string},   {LUA_MATHLIBNAME, luaopen_math},
    {LUA_UTF8LIBNAME, luaopen_utf8},    {LUA_DBLIBNAME, luaopen_debug},
};
constexpr size_t LIBRARY_COUNT = sizeof libraries / sizeof *libraries;

static int compare_strings(const void *a, const void *b) {
  return strcmp(a, b);
}

// Prints the sorted keys of the table at the top of the stack, and pops it.
static void print_keys(lua_State *L) {
  char keys[64][32];
  size_t count = 0;
  for (lua_pushnil(L); count < 64 && lua_next(L, -2); lua_pop(L, 2)) {
    const char *key = luaL_tolstring(L, -2, nullptr);
    // Only stock Lua unloads C modules, for which it has this registry key.
    if (strcmp(key, "_CLIBS") != 0) snprintf(keys[count++], sizeof *keys, "%s", key);
  }
  qsort(keys, count, sizeof *keys, compare_strings);
  for (size_t i = 0; i < count; i++) printf("%s ", keys[i]);
  puts("");
  lua_pop(L, 1);
}

static void print_environment(lua_State *L) {
  static const char *const probes[] = {
      "return ('x'):rep(2), '1' + 1",
      "return table.concat({1, 2}, ','), table.insert(1)",
      "return io.write 'written ', io.type(io.stdout), io.read(0)",
      "return math.floor(1.5), math.random(1)",
      "for _, code in utf8.codes 'a' do return code end",
      "package.preload.m = function(...) return ... end return require 'm'",
      "return coroutine.wrap(function() coroutine.yield(1) end)()",
      "return debug.traceback 'message'",
      "return os.time {year = 2000, month = 1, day = 1} > 0",
      "for key in pairs {1} do return key end",
  };
  lua_pushvalue(L, LUA_REGISTRYINDEX);
  print_keys(L);
  lua_pushglobaltable(L);
  print_keys(L);
  for (size_t i = 0; i < sizeof probes / sizeof *probes; i++) {
    push_chunk(L, probes[i]);
    lua_pcall(L, 0, LUA_MULTRET, 0);
    print_stack(L);
    lua_settop(L, 0);
  }
}

void run_libraries_scenario(const char *) {
  for (size_t i = 0; i < LIBRARY_COUNT; i++) {
    lua_State *L = luaL_newstate();
    luaL_requiref(L, libraries[i].name, libraries[i].func, true);
    print_keys(L);
    print_environment(L);
    lua_close(L);

    L = luaL_newstate();
    lua_pushcfunction(L, libraries[i].func);
    lua_call(L, 0, 1);
    print_keys(L);
    print_integer(libraries[i].func(L));
    print_keys(L);
    lua_settop(L, 0);
    print_environment(L);
    lua_close(L);
  }

  lua_State *L = luaL_newstate();
  print_environment(L);
  for (size_t i = LIBRARY_COUNT; i-- > 0; lua_pop(L, 1))
    luaL_requiref(L, libraries[i].name, libraries[i].func, i % 2 == 1);
  print_environment(L);
  TRACE(luaL_openlibs(L));
  print_environment(L);
  lua_close(L);
}

// Pushes the value of the Lua `expression`, and returns its C function.
static lua_CFunction push_builtin(lua_State *L, const char *expression) {
  run_chunk(L, lua_pushfstring(L, "return %s", expression));
  lua_remove(L, -2);
  return lua_tocfunction(L, -1);
}

static int call_builtin_directly(lua_State *L) {
  lua_CFunction function = lua_tocfunction(L, 1);
  lua_remove(L, 1);
  return function(L);
}

// Returns a copy of a C function and its upvalues.
static int copy_function(lua_State *L) {
  int count = 0;
  while (lua_getupvalue(L, 1, count + 1)) count++;
  lua_pushcclosure(L, lua_tocfunction(L, 1), count);
  return 1;
}

static void trace_other_state(lua_State *L) {
  lua_State *sandbox = luaL_newstate();
  static const char *const names[] = {"pairs",       "ipairs",     "select",
                                      "string.gsub", "math.floor", "pcall"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const char *separator = strchr(names[i], '.');
    lua_pushcfunction(sandbox, push_builtin(L, names[i]));
    lua_setglobal(sandbox, separator ? separator + 1 : names[i]);
  }
  run_chunk(sandbox, "local sum = 0\n"
                     "for _, n in pairs {1, 2} do sum = sum + n end\n"
                     "for _, n in ipairs {3.5} do sum = sum + floor(n) end\n"
                     "return sum, select('#', 1), gsub('ab', '%a', '%0.'), pcall(floor)");
  print_stack(sandbox);

  // A function that is pushed before its library is opened equals the library's.
  lua_getglobal(sandbox, "gsub");
  luaL_openlibs(sandbox);
  TRACE_VALUE(push_builtin(sandbox, "string.gsub") == push_builtin(L, "string.gsub"));
  TRACE_VALUE(lua_rawequal(sandbox, -1, -2));
  lua_pushcfunction(sandbox, push_builtin(L, "io.type"));
  push_builtin(sandbox, "io.type");
  TRACE_VALUE(lua_rawequal(sandbox, -1, -2));
  lua_close(sandbox);
  lua_settop(L, 0);
}

void run_builtins_topic(lua_State *L) {
  lua_CFunction format = push_builtin(L, "string.format");
  TRACE_VALUE((lua_pushcfunction(L, format), lua_rawequal(L, 1, 2)));
  TRACE_VALUE(format == push_builtin(L, "string.rep"));
  lua_settop(L, 0);
  TRACE_VALUE((lua_pushstring(L, "%5.1f"), lua_pushinteger(L, 2), print_integer(format(L)),
               lua_replace(L, 1), lua_settop(L, 1), 0));
  TRACE_PANIC((lua_settop(L, 0), format(L)));

  lua_register(L, "call", call_builtin_directly);
  lua_register(L, "copy", copy_function);
  run_chunk(L, "print(call(select, -1, 1, 2), call(string.find, 'abc', 'b+'))\n"
               "print(call(pcall, error, 'caught'))\n"
               "print(pcall(function() call(error, 'level 1') end))\n"
               "print(pcall(function() call(string.rep) end))\n"
               "local resume = coroutine.wrap(function() return call(coroutine.yield, 1) end)\n"
               "print(resume(), resume(2))");
  lua_sethook(L, nullptr, 0, 0);
  trace_other_state(L);
  run_chunk(L, "local different = {}\n"
               "local function compare_copies(prefix, functions)\n"
               "  for name, value in pairs(functions) do\n"
               "    if type(value) == 'function' and copy(value) ~= value then\n"
               "      different[#different + 1] = prefix .. '.' .. name\n"
               "    end\n"
               "  end\n"
               "end\n"
               "for name, library in pairs(package.loaded) do compare_copies(name, library) end\n"
               "compare_copies('file', getmetatable(io.stdout))\n"
               "compare_copies('file', getmetatable(io.stdout).__index)\n"
               "compare_copies('string', getmetatable '')\n"
               "compare_copies('iterator', {ipairs {}, (utf8.codes '')})\n"
               "table.sort(different)\n"
               "print(table.concat(different, ' '))\n"
               "print(copy(math.random)(1), copy(require) 'os' == os)\n"
               "print(copy(('a b'):gmatch '%a')(), copy(coroutine.wrap(math.abs))(-1))");
}

static int close_stream(lua_State *L) {
  luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
  puts("the host closes its stream");
  return luaL_fileresult(L, fclose(stream->f) == 0, nullptr);
}

static void push_stream(lua_State *L) {
  luaL_Stream *stream = lua_newuserdatauv(L, sizeof *stream, 0);
  *stream = (luaL_Stream){tmpfile(), close_stream};
  luaL_setmetatable(L, LUA_FILEHANDLE);
}

void run_streams_scenario(const char *) {
  // The io library adds its methods to an existing metatable.
  lua_State *L = luaL_newstate();
  luaL_newmetatable(L, LUA_FILEHANDLE);
  push_stream(L);
  lua_setglobal(L, "file");
  luaL_openlibs(L);
  TRACE(run_chunk(L, "file:write('one\\ntwo'):seek 'set'\n"
                     "return io.type(file), file:read(), file:close(), io.type(file)"));
  lua_settop(L, 0);

  run_chunk(L, "file = io.tmpfile() return file, io.stdout");
  luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
  fputs("from C", stream->f);
  TRACE_VALUE(((luaL_Stream *)lua_touserdata(L, 2))->f == stdout);
  TRACE(run_chunk(L, "file:seek 'set' return file:read 'a'"));
  lua_CFunction close_function = stream->closef;
  stream->closef = nullptr;
  lua_settop(L, 1);
  TRACE_VALUE(close_function(L));
  TRACE(run_chunk(L, "return io.type(file)"));
  lua_settop(L, 0);

  // Hosts redirect io.write in either of these ways.
  run_chunk(L, "return io.stdout");
  stream = lua_touserdata(L, 1);
  stream->f = stderr;
  run_chunk(L, "io.write 'to stderr\\n' print 'to stdout'");
  stream->f = stdout;
  push_stream(L);
  lua_setfield(L, LUA_REGISTRYINDEX, "_IO_output");
  TRACE(run_chunk(L, "io.write 'redirected' io.output():seek 'set' return io.output():read 'a'"));
  lua_close(L);
}
