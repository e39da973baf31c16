// C API tests: debug hooks that are installed by a signal handler or that yield.
#include "module.h"
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static void raise_error_in_hook(lua_State *L, lua_Debug *) {
  lua_sethook(L, nullptr, 0, 0);
  lua_pushliteral(L, "interrupted");
  lua_error(L);
}

static lua_State *signal_state;
static int signal_mask;

static void set_hook_on_signal(int) {
  lua_sethook(signal_state, raise_error_in_hook, signal_mask, 1);
}

// Takes a hook mask. Makes SIGALRM and SIGVTALRM set a hook that raises "interrupted", and returns
// the process ID.
static int install_signal_handler(lua_State *L) {
  signal_state = L;
  signal_mask = (int)luaL_checkinteger(L, 1);
  const struct sigaction action = {.sa_handler = set_hook_on_signal, .sa_flags = SA_RESTART};
  CHECK_CONDITION(sigaction(SIGALRM, &action, nullptr) == 0);
  CHECK_CONDITION(sigaction(SIGVTALRM, &action, nullptr) == 0);
  lua_pushinteger(L, getpid());
  return 1;
}

// Schedules SIGVTALRM after the number of microseconds of user CPU time in argument 1.
static int schedule_signal(lua_State *L) {
  const struct itimerval timer = {.it_value.tv_usec = luaL_checkinteger(L, 1)};
  return CHECK_CONDITION(setitimer(ITIMER_VIRTUAL, &timer, nullptr) == 0);
}

static int hook_call_count, hooked_line;

static void request_yield_in_hook(lua_State *L, lua_Debug *event) {
  if (!lua_isyieldable(L)) return;
  lua_yield(L, 0);
  hook_call_count++; // in a hook, lua_yield returns
  hooked_line = event->currentline;
}

// Installs request_yield_in_hook on the coroutine in argument 1, with the hook mask in argument 2
// and the instruction count in argument 3.
static int install_yield_hook(lua_State *L) {
  lua_sethook(lua_tothread(L, 1), request_yield_in_hook, (int)lua_tointeger(L, 2),
              (int)lua_tointeger(L, 3));
  return 0;
}

// Returns `hook_call_count`, the number of yields that the hook requested, and the line of the last
// yield. Resets `hook_call_count` to 0.
static int read_and_reset_hook_yields(lua_State *L) {
  lua_pushinteger(L, hook_call_count);
  lua_pushinteger(L, hooked_line);
  hook_call_count = 0;
  return 2;
}

const luaL_Reg hook_functions[] = {
    {"install_yield_hook", install_yield_hook},
    {"read_and_reset_hook_yields", read_and_reset_hook_yields},
    {"install_signal_handler", install_signal_handler},
    {"schedule_signal", schedule_signal},
    {},
};
