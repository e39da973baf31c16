// Scenario: several threads, each with its own states.
#include "host.h"
#include <pthread.h>
#include <time.h>

constexpr int THREAD_COUNT = 8;

static const char workload[] =
    "local seed, add = ...\n"
    "local sum = 0\n"
    "for i = 1, 20000 do sum = (sum * 31 + i + seed) % 1000003 end\n"
    "for i = 1, 20 do sum = add(sum, load('return ' .. i .. ' * ...')(seed)) end\n"
    "local generate = coroutine.wrap(function()\n"
    "  for i = 1, 200 do coroutine.yield(add(i, seed)) end\n"
    "end)\n"
    "for _ = 1, 200 do sum = sum + generate() end\n"
    "local metatable = {__gc = function() sum = sum + 1 end}\n"
    "for i = 1, 200 do setmetatable({('%d %.2f'):format(i, i):gsub('%d', '%0%0')}, metatable) end\n"
    "collectgarbage()\n"
    "debug.sethook(function() end, 'l')\n"
    "math.randomseed(seed)\n"
    "debug.sethook()\n"
    "local time = os.time {year = 2000, month = 1, day = seed}\n"
    "return table.concat({sum, math.random(1000), os.date('%j', time),\n"
    "  select(2, io.open 'missing'), select(2, pcall(error, tostring(seed / 2)))}, ' ')";

typedef struct worker {
  pthread_t thread;
  int seed, state_count;
  char result[128];
} worker;

static int add_integers(lua_State *L) {
  lua_pushinteger(L, luaL_checkinteger(L, 1) + luaL_checkinteger(L, 2));
  return 1;
}

static void *run_worker(void *data) {
  worker *self = data;
  for (int i = 0; i < self->state_count; i++) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_getglobal(L, "select");
    lua_pushcfunction(L, lua_tocfunction(L, -1));
    lua_setglobal(L, "select");
    luaL_loadbuffer(L, workload, sizeof workload - 1, "@workload.lua");
    lua_pushinteger(L, self->seed);
    lua_pushcfunction(L, add_integers);
    lua_pcall(L, 2, 1, 0);
    snprintf(self->result, sizeof self->result, "%s", lua_tostring(L, -1));
    lua_close(L);
  }
  return nullptr;
}

// `state_count` is the number of states that each thread creates in turn.
void run_threads_scenario(const char *state_count) {
  FILE *file = fopen("workload.lua", "w");
  if (!file || fputs(workload, file) < 0 || fclose(file) != 0) exit(99);
  // Without TZ, each mktime reallocates a string under a lock that ThreadSanitizer cannot observe.
  if (setenv("TZ", "UTC0", true) != 0) exit(99);
  tzset();
  worker workers[THREAD_COUNT];
  for (int i = 0; i < THREAD_COUNT; i++) {
    workers[i] = (worker){.seed = i + 1, .state_count = (int)strtol(state_count, nullptr, 10)};
    if (pthread_create(&workers[i].thread, nullptr, run_worker, &workers[i]) != 0) exit(99);
  }
  for (int i = 0; i < THREAD_COUNT; i++) {
    pthread_join(workers[i].thread, nullptr);
    puts(workers[i].result);
  }
}
