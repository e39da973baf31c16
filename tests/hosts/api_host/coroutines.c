// Coroutines that the host resumes.
#include "host.h"

// Resumes `thread`, prints the outcome, and pops the values that it yields or returns.
static int resume_and_print(lua_State *thread, lua_State *from, int argument_count) {
  int count = 0, status = lua_resume(thread, from, argument_count, &count);
  printf("resume: %d, status: %d, ", status, lua_status(thread));
  if (status > LUA_YIELD) {
    printf("error: %s\n", lua_tostring(thread, -1));
    lua_pop(thread, 1);
    return status;
  }
  printf("count: %d ", count);
  print_stack(thread);
  lua_pop(thread, count);
  return status;
}

static void resume_until_finished(lua_State *thread, lua_State *from) {
  do {
    lua_pushstring(thread, "argument");
  } while (resume_and_print(thread, from, 1) == LUA_YIELD);
}

// Pushes a new thread whose function is the Lua code `text`.
static lua_State *push_coroutine(lua_State *L, const char *text) {
  lua_State *thread = lua_newthread(L);
  push_chunk(thread, text);
  return thread;
}

static int print_continuation(lua_State *L, int status, lua_KContext context) {
  printf("continuation: %d, context: %d ", status, (int)context);
  print_stack(L);
  return lua_gettop(L);
}

static int yield_arguments(lua_State *L) {
  return lua_yieldk(L, lua_gettop(L), 1, print_continuation);
}

static int call_with_continuation(lua_State *L) {
  lua_callk(L, 0, LUA_MULTRET, 2, print_continuation);
  return print_continuation(L, LUA_OK, 0);
}

static int pcall_with_continuation(lua_State *L) {
  return print_continuation(L, lua_pcallk(L, 0, LUA_MULTRET, 0, 3, print_continuation), 0);
}

static int resume_nested(lua_State *L) {
  lua_State *thread = lua_newthread(L);
  lua_insert(L, 1);
  lua_xmove(L, thread, 1);
  resume_until_finished(thread, L);
  resume_and_print(L, L, 0);
  return 0;
}

static int call_on_main_thread(lua_State *L) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *main_thread = lua_tothread(L, -1);
  push_chunk(main_thread, "collectgarbage() return select(2, coroutine.running())");
  lua_call(main_thread, 0, 1);
  lua_xmove(main_thread, L, 1);
  return 1;
}

static void trace_continuations(lua_State *L) {
  lua_register(L, "yield_arguments", yield_arguments);
  lua_register(L, "call", call_with_continuation);
  lua_register(L, "protected_call", pcall_with_continuation);
  lua_register(L, "resume_nested", resume_nested);
  lua_register(L, "call_on_main_thread", call_on_main_thread);
  resume_until_finished(push_coroutine(L,
                                       "yield_arguments(1, 2)\n"
                                       "call(coroutine.yield)\n"
                                       "protected_call(function() error(coroutine.yield()) end)\n"
                                       "resume_nested(function() coroutine.yield(3) end)\n"
                                       "return call_on_main_thread()"),
                        L);
  lua_State *thread = lua_newthread(L);
  lua_pushcfunction(thread, yield_arguments);
  resume_until_finished(thread, nullptr);
  lua_settop(L, 0);
}

static void trace_calls_on_idle_threads(lua_State *L) {
  // The entries below the function are preserved.
  lua_State *thread = lua_newthread(L);
  lua_pushstring(thread, "below");
  push_chunk(thread, "return coroutine.yield(1)");
  resume_and_print(thread, L, 0);
  for (int round = 0; round < 2; round++) { // suspended, and then dead
    push_chunk(thread, "collectgarbage() error('in pcall', 0)");
    print_integer(lua_pcall(thread, 0, 0, 0));
    print_integer(lua_status(thread));
    print_stack(thread);
    lua_pop(thread, 1);
    resume_and_print(thread, L, 0);
  }
  lua_settop(L, 0);
}

static void trace_reset(lua_State *L) {
  run_chunk(L, "function make_closable(failure)\n"
               "  return setmetatable({}, {__close = function(_, error_value)\n"
               "    collectgarbage()\n"
               "    print('close', error_value, (select(2, coroutine.running())))\n"
               "    if failure then error(failure, 0) end\n"
               "  end})\n"
               "end");
  static const char *const bodies[] = {
      "local value <close> = make_closable() coroutine.yield(1, 2)",
      "local value <close> = make_closable() error 'in body'",
      "local value <close> = make_closable 'in handler' coroutine.yield()",
      "return 1",
  };
  lua_State *thread = lua_newthread(L);
  lua_sethook(thread, nullptr, 0, 0);
  for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
    int count;
    push_chunk(thread, bodies[i]);
    print_integer(lua_resume(thread, L, 0, &count));
    print_integer(lua_resetthread(thread));
    print_integer(lua_status(thread));
    print_stack(thread);
    lua_settop(thread, 0);
  }
  run_chunk(thread, "return make_closable(), make_closable 'in slot', make_closable()");
  for (int index = 1; index <= 3; index++) lua_toclose(thread, index);
  print_integer(lua_resetthread(thread));
  print_stack(thread);
  lua_settop(L, 0);
}

static void yield_from_hook(lua_State *L, lua_Debug *) {
  lua_yield(L, 0);
}

static void trace_hook_yields(lua_State *L) {
  lua_State *thread = push_coroutine(L, "local sum = 0\nsum = sum + 1\nsum = sum + 2\nreturn sum");
  lua_sethook(thread, yield_from_hook, LUA_MASKLINE, 0);
  int count, status;
  lua_Debug info;
  while ((status = lua_resume(thread, L, 0, &count)) == LUA_YIELD)
    printf("yield: %d values, has frame: %d\n", count, lua_getstack(thread, 0, &info));
  print_integer(status);
  print_stack(thread);

  push_chunk(thread, "local sum = 0 for i = 1, 10000 do sum = sum + i end return sum");
  lua_sethook(thread, yield_from_hook, LUA_MASKCOUNT, 1000);
  int yield_count = 0;
  while (lua_resume(thread, L, 0, &count) == LUA_YIELD) yield_count++;
  print_integer(yield_count >= 10);
  print_stack(thread);
  lua_settop(L, 0);
}

void run_coroutines_topic(lua_State *L) {
  TRACE_VALUE(lua_status(L));
  TRACE_VALUE(lua_isyieldable(L));
  lua_State *thread = push_coroutine(L, "return coroutine.yield(coroutine.isyieldable(), ...)");
  resume_until_finished(thread, L);
  resume_and_print(thread, L, 0);
  thread = push_coroutine(L, "coroutine.yield() error 'message'");
  resume_until_finished(thread, nullptr);
  resume_and_print(thread, L, 0);
  run_chunk(L, "return coroutine.create(function(...) return coroutine.yield(...) end)");
  resume_until_finished(lua_tothread(L, -1), L);

  // A running thread needs no reference.
  thread = push_coroutine(L, "local t = {'alive'} collectgarbage() collectgarbage() return t[1]");
  lua_settop(L, 0);
  resume_and_print(thread, L, 0);

  trace_continuations(L);
  trace_calls_on_idle_threads(L);
  trace_reset(L);
  trace_hook_yields(L);
}

void run_main_resume_scenario(const char *) {
  lua_State *L = open_state();
  TRACE_PANIC(lua_yield(L, 0));
  lua_register(L, "yield_arguments", yield_arguments);
  resume_and_print(L, nullptr, 0);
  push_chunk(L, "print(select(2, coroutine.running()), coroutine.isyieldable())\n"
                "coroutine.yield(...) collectgarbage() yield_arguments(2)\n"
                "return coroutine.wrap(function() coroutine.yield(3) end)()");
  resume_until_finished(L, nullptr);
  TRACE(run_chunk(L, "return pcall(coroutine.yield) == false"));
  lua_settop(L, 0);

  // While the main thread is suspended, the host uses it and other threads.
  push_chunk(L, "local kept = {'kept'} coroutine.yield() error(kept[1])");
  resume_and_print(L, nullptr, 0);
  TRACE_VALUE(lua_gc(L, LUA_GCCOLLECT));
  TRACE(run_chunk(L, "return select(2, coroutine.running())"));
  resume_until_finished(push_coroutine(L, "collectgarbage() coroutine.yield(4)"), L);
  TRACE(luaL_traceback(L, L, nullptr, 0));
  lua_settop(L, 0);
  resume_and_print(L, nullptr, 0);
  lua_pushstring(L, "chunk:1: kept");
  TRACE_VALUE(lua_resetthread(L));
  TRACE(run_chunk(L, "return 'usable'"));

  push_chunk(L,
             "local value <close> = setmetatable({}, {__close = function() print 'closed' end})\n"
             "coroutine.yield()");
  resume_and_print(L, nullptr, 0);
  lua_close(L);
}
