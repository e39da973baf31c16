// Usage: api-host TOPIC, or api-host SCENARIO [ARGUMENT].
#include "host.h"

jmp_buf panic_jump_buffer;

static int jump_to_host(lua_State *) {
  printf("panic ");
  longjmp(panic_jump_buffer, 1);
}

void finish_panic(lua_State *L) {
  print_stack(L);
  lua_settop(L, 0);
}

lua_State *open_state(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_atpanic(L, jump_to_host);
  return L;
}

[[noreturn]] static void exit_with_error(lua_State *L) {
  fprintf(stderr, "unexpected error: %s\n", lua_tostring(L, -1));
  exit(99);
}

void push_chunk(lua_State *L, const char *text) {
  if (luaL_loadbuffer(L, text, strlen(text), "=chunk") != LUA_OK) exit_with_error(L);
}

void run_chunk(lua_State *L, const char *text) {
  push_chunk(L, text);
  if (lua_pcall(L, 0, LUA_MULTRET, 0) != LUA_OK) exit_with_error(L);
}

void print_integer(long long value) {
  printf("= %lld ", value);
}

void print_number(double value) {
  printf("= %.17g ", value);
}

void print_string(const char *value) {
  printf(value ? "= '%s' " : "= NULL ", value);
}

static void print_entry(lua_State *L, int index) {
  if (lua_isinteger(L, index)) {
    printf(" %lld", lua_tointeger(L, index));
  } else if (lua_type(L, index) == LUA_TNUMBER) {
    printf(" %#g", lua_tonumber(L, index));
  } else if (lua_isstring(L, index)) {
    printf(" '%.300s'", lua_tostring(L, index));
  } else if (lua_isboolean(L, index)) {
    printf(lua_toboolean(L, index) ? " true" : " false");
  } else {
    printf(" %s", luaL_typename(L, index));
  }
}

void print_stack(lua_State *L) {
  printf("[");
  for (int index = 1; index <= lua_gettop(L); index++) print_entry(L, index);
  printf(" ]\n");
}

static void print_hook_event(lua_State *L, lua_Debug *event) {
  lua_getinfo(L, "S", event);
  printf("<%d %s> ", event->event, event->what);
}

static void run_topic(topic_fn *topic, bool uses_new_thread, bool uses_hook) {
  printf("== new thread: %d, hook: %d\n", uses_new_thread, uses_hook);
  lua_State *main_thread = open_state();
  lua_State *L = uses_new_thread ? lua_newthread(main_thread) : main_thread;
  if (uses_hook) lua_sethook(L, print_hook_event, LUA_MASKCALL | LUA_MASKRET, 0);
  topic(L);
  lua_sethook(L, nullptr, 0, 0);
  lua_close(main_thread);
}

static const struct {
  const char *name;
  topic_fn *topic;
  scenario_fn *scenario;
} commands[] = {
    {"stack", .topic = run_stack_topic},
    {"values", .topic = run_values_topic},
    {"tables", .topic = run_tables_topic},
    {"operators", .topic = run_operators_topic},
    {"auxiliary", .topic = run_auxiliary_topic},
    {"calls", .topic = run_calls_topic},
    {"chunks", .topic = run_chunks_topic},
    {"coroutines", .topic = run_coroutines_topic},
    {"debug", .topic = run_debug_topic},
    {"builtins", .topic = run_builtins_topic},
    {"libraries", .scenario = run_libraries_scenario},
    {"streams", .scenario = run_streams_scenario},
    {"collector", .scenario = run_collector_scenario},
    {"warnings", .scenario = run_warnings_scenario},
    {"close", .scenario = run_close_scenario},
    {"main-resume", .scenario = run_main_resume_scenario},
    {"panic", .scenario = run_panic_scenario},
    {"exit", .scenario = run_exit_scenario},
    {"threads", .scenario = run_threads_scenario},
};

// Ensures that coverage has a file to report, because it otherwise prints a message.
static void run_main_file(void) {
  lua_State *L = luaL_newstate();
  if (luaL_dofile(L, "main.lua")) exit_with_error(L);
  lua_close(L);
}

int main(int argc, char **argv) {
  for (size_t i = 0; argc > 1 && i < sizeof commands / sizeof *commands; i++) {
    if (strcmp(argv[1], commands[i].name) != 0) continue;
    if (commands[i].scenario) commands[i].scenario(argv[2]);
    for (int flags = 0; commands[i].topic && flags < 4; flags++)
      run_topic(commands[i].topic, flags & 1, flags & 2);
    run_main_file();
    puts("finished");
    return 0;
  }
  fputs("expected the name of a topic or a scenario\n", stderr);
  return 99;
}
