// `capi`, a C module that the test scripts load into both lua5.4 and Sonde. Each source file
// defines one table of its functions.
#ifndef SONDE_TESTS_MODULE_H
#define SONDE_TESTS_MODULE_H

#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

#define CHECK_CONDITION(condition) \
  ((condition) ? 0 : luaL_error(L, "%s:%d: failed: %s", __FILE__, __LINE__, #condition))

// Returns true if the stack's values, converted by `tostring` and joined with spaces, equal
// `expected`.
bool stack_matches(lua_State *L, const char *expected);

extern const luaL_Reg value_functions[], call_functions[], auxiliary_functions[], hook_functions[];

int luaopen_capi(lua_State *L);
int luaopen_capi_inner(lua_State *L);

#endif
