// The entry point of the `sonde` executable.
#include <limits.h>
#include <sonde/launcher.h>
#include <sonde/lua.h>
#include <sonde/tiny.h>
#include <string.h>
#include <unistd.h>

// Returns the absolute path of sonde-lua, which is installed beside this program, or nullptr.
static const char *find_lua_interpreter(void) {
  static const char name[] = "sonde-lua";
  static char path[PATH_MAX + sizeof name];
  char *separator = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : nullptr;
  if (!separator) return nullptr;
  memcpy(separator + 1, name, sizeof name);
  return access(path, X_OK) == 0 ? path : nullptr;
}

#ifdef SONDE_HAS_AUDITOR
#include "../../languages/lua/host/audit/exec_config.h"
#define EXEC_CONFIG (&sonde__lua_exec_config)
#else
#define EXEC_CONFIG nullptr
#endif

int main(int argc, char **argv) {
  static const sonde_language *const languages[] = {&sonde_lua, &sonde_tiny, nullptr};
  sonde_lua_set_interpreter_path(find_lua_interpreter());
  return sonde_launch(&(sonde_launcher){"sonde", SONDE_VERSION, languages, nullptr, EXEC_CONFIG},
                      argc, argv);
}
