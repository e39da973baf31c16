// A host that uses only Lua's C API, so that one executable measures either liblua5.4.so.0.
//
// Usage: PROGRAM CASE COUNT. Repeats the operation of CASE COUNT times, and prints a checksum and
// then the cost of one operation: nanoseconds, or resident bytes for the `idle` cases.
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

static const char script[] = "function add(a, b) return a + b end\n"
                             "function handle(request)\n"
                             "  local user = request.path:match('^/users/(%d+)')\n"
                             "  if not user then return 404 end\n"
                             "  return request.method == 'GET' and #user or 405\n"
                             "end\n"
                             "function call_host(count)\n"
                             "  local sum = 0\n"
                             "  for i = 1, count do sum = sum + twice(i) end\n"
                             "  return sum\n"
                             "end\n"
                             "function generate() for i = 1, 1e18 do coroutine.yield(i) end end\n";

static void check_status(lua_State *L, int status) {
  if (status != LUA_OK) lua_error(L);
}

static int double_number(lua_State *L) {
  lua_pushinteger(L, 2 * luaL_checkinteger(L, 1));
  return 1;
}

static lua_State *open_empty_state(void) {
  lua_State *L = luaL_newstate();
  if (!L) exit(EXIT_FAILURE);
  return L;
}

static lua_State *open_state_with_libraries(void) {
  lua_State *L = open_empty_state();
  luaL_openlibs(L);
  return L;
}

static lua_State *open_state_with_script(void) {
  lua_State *L = open_state_with_libraries();
  lua_register(L, "twice", double_number);
  check_status(L, luaL_dostring(L, script));
  return L;
}

static lua_Integer pop_integer(lua_State *L) {
  lua_Integer result = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return result;
}

typedef lua_State *open_fn(void);

static lua_Integer open_and_close_states(open_fn *open_state, long count) {
  for (long i = 0; i < count; i++) lua_close(open_state());
  return count;
}

static lua_Integer accumulate_states(open_fn *open_state, long count) {
  for (long i = 0; i < count; i++) open_state();
  return count;
}

static lua_Integer call_add(open_fn *open_state, long count) {
  lua_State *L = open_state();
  lua_Integer sum = 0;
  for (long i = 0; i < count; i++) {
    lua_getglobal(L, "add");
    lua_pushinteger(L, i);
    lua_pushinteger(L, 1);
    check_status(L, lua_pcall(L, 2, 1, 0));
    sum += pop_integer(L);
  }
  return sum;
}

static lua_Integer call_handler(open_fn *open_state, long count) {
  lua_State *L = open_state();
  lua_Integer sum = 0;
  for (long i = 0; i < count; i++) {
    lua_getglobal(L, "handle");
    lua_createtable(L, 0, 2);
    lua_pushstring(L, i % 4 ? "GET" : "POST");
    lua_setfield(L, -2, "method");
    lua_pushfstring(L, "/users/%d/profile", (int)(i % 1000));
    lua_setfield(L, -2, "path");
    check_status(L, lua_pcall(L, 1, 1, 0));
    sum += pop_integer(L);
  }
  return sum;
}

static lua_Integer call_host(open_fn *open_state, long count) {
  lua_State *L = open_state();
  lua_getglobal(L, "call_host");
  lua_pushinteger(L, count);
  check_status(L, lua_pcall(L, 1, 1, 0));
  return pop_integer(L);
}

static lua_Integer resume_generator(open_fn *open_state, long count) {
  lua_State *L = open_state(), *thread = lua_newthread(L);
  lua_getglobal(thread, "generate");
  lua_Integer sum = 0;
  for (long i = 0; i < count; i++) {
    int result_count;
    if (lua_resume(thread, L, 0, &result_count) != LUA_YIELD) exit(EXIT_FAILURE);
    sum += pop_integer(thread);
  }
  return sum;
}

static double get_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double get_resident_bytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return (double)usage.ru_maxrss * 1024;
}

static const struct {
  const char *name;
  lua_Integer (*run)(open_fn *open_state, long count);
  open_fn *open_state;
  double (*read_metric)(void);
} cases[] = {
    {"create-empty", open_and_close_states, open_empty_state, get_nanoseconds},
    {"create-libraries", open_and_close_states, open_state_with_libraries, get_nanoseconds},
    {"create-script", open_and_close_states, open_state_with_script, get_nanoseconds},
    {"call-lua", call_add, open_state_with_script, get_nanoseconds},
    {"call-handler", call_handler, open_state_with_script, get_nanoseconds},
    {"call-c", call_host, open_state_with_script, get_nanoseconds},
    {"resume", resume_generator, open_state_with_script, get_nanoseconds},
    {"idle-empty", accumulate_states, open_empty_state, get_resident_bytes},
    {"idle-libraries", accumulate_states, open_state_with_libraries, get_resident_bytes},
    {"idle-script", accumulate_states, open_state_with_script, get_resident_bytes},
};

int main(int argc, char **argv) {
  for (size_t i = 0; argc == 3 && i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    long count = strtol(argv[2], nullptr, 10);
    double start = cases[i].read_metric();
    lua_Integer checksum = cases[i].run(cases[i].open_state, count);
    printf("%lld %f\n", checksum, (cases[i].read_metric() - start) / (double)count);
    return EXIT_SUCCESS;
  }
  (void)fputs("expected CASE COUNT\n", stderr);
  return EXIT_FAILURE;
}
