// Makes every Lua state of the process a context of the process engine, which has the tools.
#include <sonde/helper_thread.h>
#include <sonde/launcher.h>
#include <sonde/lua.h>

static sonde_engine *get_engine(void) {
  static const sonde_language *const languages[] = {&sonde_lua, nullptr};
  return sonde_get_process_engine(languages);
}

[[gnu::constructor(101)]] static void register_engine_provider(void) {
  sonde_lua_set_engine_provider(get_engine);
  sonde_helper_threads_watch_main_thread();
}
