// The data with which the launcher offers `sonde exec` for Lua.
#ifndef SONDE_LUA_AUDIT_EXEC_CONFIG_H
#define SONDE_LUA_AUDIT_EXEC_CONFIG_H

#include <sonde/exec.h>

// The library directory of an installation, and that of the build tree.
static const char *const sonde__lua_library_directories[] = {SONDE_INSTALLED_LIBRARY_DIRECTORY,
                                                             "lib/sonde", nullptr};

static const sonde_exec_config sonde__lua_exec_config = {"Lua 5.4", sonde__lua_library_directories};

#endif
