// Loads the host's code with RTLD_LOCAL, runs it and unloads it.
#include "commands.h"
#include <dlfcn.h>
#include <stdlib.h>

int main(int, char **argv) {
  void *plugin = dlopen(PLUGIN_PATH, RTLD_LAZY | RTLD_LOCAL);
  void *function = plugin ? dlsym(plugin, "run_commands") : nullptr;
  if (!function) return EXIT_FAILURE;
  ((void (*)(char **))function)(argv + 1);
  return dlclose(plugin);
}
