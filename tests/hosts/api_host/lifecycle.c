// Scenarios that apply to a whole state: the collector, warnings, closing, panics and os.exit.
#include "host.h"

static void *allocate_block(void *allocation_count, void *block, size_t, size_t size) {
  ++*(size_t *)allocation_count;
  if (size > 0) return realloc(block, size);
  free(block);
  return nullptr;
}

static int collect_in_finalizer(lua_State *L) {
  TRACE_VALUE(lua_gc(L, LUA_GCCOLLECT));
  return 0;
}

void run_collector_scenario(const char *) {
  size_t first_count = 0, second_count = 0;
  lua_State *L = lua_newstate(allocate_block, &first_count);
  void *data;
  TRACE_VALUE(lua_getallocf(L, &data) == allocate_block && data == &first_count);
  lua_setallocf(L, allocate_block, &second_count);
  TRACE_VALUE(lua_getallocf(L, &data) == allocate_block && data == &second_count);
  TRACE_VALUE(lua_atpanic(L, nullptr) == nullptr);

  TRACE_VALUE(lua_gc(L, LUA_GCISRUNNING));
  TRACE_VALUE(lua_gc(L, LUA_GCGEN, 0, 0));
  TRACE_VALUE(lua_gc(L, LUA_GCINC, 160, 400, 0));
  TRACE_VALUE(lua_gc(L, LUA_GCSETPAUSE, 200));
  TRACE_VALUE(lua_gc(L, LUA_GCSETSTEPMUL, 100));
  TRACE_VALUE(lua_gc(L, 100));
  TRACE_VALUE(lua_gc(L, LUA_GCSTOP));
  TRACE_VALUE(lua_gc(L, LUA_GCISRUNNING));
  for (int i = 0; i < 100; i++, lua_pop(L, 1)) lua_newuserdatauv(L, 100000, 0);
  TRACE_VALUE(lua_gc(L, LUA_GCCOUNT) > 9000 && lua_gc(L, LUA_GCCOUNTB) < 1024);
  TRACE_VALUE(lua_gc(L, LUA_GCSTEP, 1000000));
  TRACE_VALUE(lua_gc(L, LUA_GCCOUNT) < 1000);
  TRACE_VALUE(lua_gc(L, LUA_GCRESTART));

  // Each function that allocates also collects.
  for (int i = 0; i < 60000; i++, lua_pop(L, 1)) {
    lua_pushinteger(L, 1000000000000 + i);
    lua_tolstring(L, -1, nullptr);
  }
  TRACE_VALUE(lua_gc(L, LUA_GCCOUNT) < 1500);

  lua_newtable(L);
  lua_newtable(L);
  lua_pushcfunction(L, collect_in_finalizer);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
  TRACE_VALUE(lua_gc(L, LUA_GCCOLLECT));
  lua_close(L);
}

static void print_warning(void *, const char *text, int continues) {
  printf("<%s %d>\n", text, continues);
}

static void forward_warning(void *L, const char *text, int) {
  lua_getglobal(L, "on_warning");
  lua_pushstring(L, text);
  lua_call(L, 1, 0);
}

void run_warnings_scenario(const char *) {
  size_t allocation_count = 0;
  lua_State *L = lua_newstate(allocate_block, &allocation_count);
  lua_warning(L, "@on", false);
  lua_warning(L, "discarded", false);
  lua_close(L);

  L = open_state();
  lua_warning(L, "disabled", false);
  lua_warning(L, "@on", false);
  lua_warning(L, "first ", true);
  lua_warning(L, "second", false);
  run_chunk(L, "setmetatable({}, {__gc = function() error 'in finalizer' end})");
  lua_gc(L, LUA_GCCOLLECT);
  lua_setwarnf(L, print_warning, nullptr);
  run_chunk(L, "warn('@off') warn('a', 'b')");
  lua_setwarnf(L, nullptr, nullptr);
  lua_warning(L, "discarded", false);

  lua_setwarnf(L, forward_warning, L);
  run_chunk(L,
            "function on_warning(text) collectgarbage() print(text) assert(text ~= 'fatal') end\n"
            "local a, b = {'a'}, {'b'}\n"
            "warn 'forwarded'\n"
            "print(a[1], b[1], pcall(warn, 'fatal'))");
  lua_warning(L, "from the host", false);
  lua_setwarnf(L, print_warning, nullptr);
  run_chunk(L, "kept = setmetatable({}, {__gc = function() error {} end})");
  lua_close(L);
}

// Returns a state with pending finalizers, a suspended coroutine and to-be-closed slots.
static lua_State *open_state_with_pending_values(void) {
  lua_State *L = open_state();
  lua_warning(L, "@on", false);
  run_chunk(L, "function make_object(name, failure)\n"
               "  return setmetatable({}, {\n"
               "    __gc = function() print('gc', name) setmetatable({}, {__gc = print}) end,\n"
               "    __close = function(_, error_value)\n"
               "      print('close', name, error_value)\n"
               "      if failure then error(failure, 0) end\n"
               "    end})\n"
               "end\n"
               "first, second = make_object 'first', make_object 'second'\n"
               "suspended = coroutine.wrap(function()\n"
               "  local value <close> = make_object 'suspended' coroutine.yield()\n"
               "end)\n"
               "suspended()\n"
               "return make_object 'lower', make_object('upper', 'failure')");
  lua_toclose(L, 1);
  lua_toclose(L, 2);
  lua_gc(L, LUA_GCSTOP);
  return L;
}

static int jump_out_of_lua(lua_State *) {
  longjmp(panic_jump_buffer, 1);
}

void run_close_scenario(const char *) {
  lua_close(open_state_with_pending_values());
  lua_close(lua_newthread(open_state_with_pending_values()));

  // After a longjmp or a C++ exception has crossed Lua's frames, the host closes the state.
  lua_State *volatile L = open_state_with_pending_values();
  lua_register(L, "jump", jump_out_of_lua);
  if (setjmp(panic_jump_buffer) == 0) {
    push_chunk(L, "local function recurse(n) return n > 0 and 1 + recurse(n - 1) or jump() end\n"
                  "recurse(100)");
    lua_call(L, 0, 0);
  }
  lua_close(L);
}

// Runs the Lua code `text` without protection, with the panic function of luaL_newstate.
void run_panic_scenario(const char *text) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  push_chunk(L, text);
  lua_call(L, 0, 0);
}

static void print_exit_message(void) {
  puts("exit handler");
}

// Runs the Lua code `text`, which calls os.exit.
void run_exit_scenario(const char *text) {
  static lua_State *L;
  L = open_state_with_pending_values();
  if (atexit(print_exit_message) != 0) exit(99);
  run_chunk(L, text);
  lua_close(L);
}
