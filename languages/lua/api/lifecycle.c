// The C API functions that create and close states. See core/host_state.h.
#include "api/internal.h"
#include <pthread.h>
#include <sonde/lua.h>
#include <stdatomic.h>

static sonde_engine *default_engine; // never deleted, because a host need not close its states

static void create_default_engine(void) {
  sonde_engine_config config = {.languages = (const sonde_language *[]){&sonde_lua, nullptr},
                                .ignores_environment = true,
                                .allows_native_libraries = true};
  (void)sonde_engine_new(&config, &default_engine, nullptr); // a failure leaves it nullptr
}

static sonde_engine *get_default_engine(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_default_engine);
  return default_engine;
}

static sonde_engine *(*_Atomic engine_provider)(void) =
    get_default_engine; // sequentially consistent

void sonde_lua_set_engine_provider(sonde_engine *(*get_engine)(void)) {
  engine_provider = get_engine;
}

static lua_State *create_state(lua_Alloc allocator, void *allocator_data) {
  sonde_engine *(*get_engine)(void) = engine_provider;
  sonde_engine *engine = get_engine();
  return engine ? sl_host_state_new(engine, allocator, allocator_data) : nullptr;
}

lua_State *lua_newstate(lua_Alloc f, void *ud) {
  lua_State *L = create_state(f, ud);
  if (L) lua_setwarnf(L, nullptr, nullptr);
  return L;
}

static int print_panic_message(lua_State *L) {
  (void)fprintf(stderr, "PANIC: unprotected error in call to Lua API (%s)\n",
                lua_isstring(L, -1) ? lua_tostring(L, -1) : "error object is not a string");
  return 0;
}

lua_State *luaL_newstate(void) {
  lua_State *L = create_state(nullptr, nullptr);
  if (L) lua_atpanic(L, print_panic_message);
  return L;
}

// An embedder owns a state that it created as a context, so only its finalizers run. A C module may
// close such a state just before it exits the process.
void lua_close(lua_State *L) {
  if (L->state->c.host_call) {
    sl_host_state_close(L->state);
  } else {
    (void)sl_finalize_all_objects(sl_get_api_frame(L));
  }
}

lua_CFunction lua_atpanic(lua_State *L, lua_CFunction panicf) {
  lua_CFunction previous = L->state->c.panic;
  L->state->c.panic = panicf;
  return previous;
}
