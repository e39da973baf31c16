// The auxiliary library: argument checks and error reporting.
#include "api/internal.h"
#include "core/debug_info.h"
#include "library/base.h"
#include "library/file.h"
#include <string.h>

void luaL_where(lua_State *L, int lvl) {
  char position[SL_MAX_POSITION];
  sonde_frame *innermost = sl_coroutine_get_frame(sl_get_api_frame(L), sl_get_coroutine(L));
  (void)sl_count_stack_walk_steps(sl_get_api_frame(L), innermost, lvl);
  sl_format_level_position(innermost, lvl, position);
  lua_pushstring(L, position);
}

int luaL_error(lua_State *L, const char *fmt, ...) {
  va_list arguments;
  va_start(arguments, fmt);
  lua_pushvfstring(L, fmt, arguments);
  va_end(arguments);
  sl_throw_completion(L, sl_raise_error_at_level(sl_get_api_frame(L), 1, sl_get_value_at(L, -1)));
}

int luaL_argerror(lua_State *L, int arg, const char *extramsg) {
  sl_throw_completion(L,
                      sl_raise_argument_error(sl_get_api_frame(L), (uint32_t)arg, "%s", extramsg));
}

int luaL_typeerror(lua_State *L, int arg, const char *tname) {
  sonde_value actual = lua_isnone(L, arg) ? sl_make_empty_results() : sl_get_value_at(L, arg);
  sl_throw_completion(L, sl_raise_type_mismatch(sl_get_api_frame(L), (uint32_t)arg, tname, actual));
}

void luaL_checkany(lua_State *L, int arg) {
  if (lua_isnone(L, arg)) luaL_argerror(L, arg, "value expected");
}

void luaL_checktype(lua_State *L, int arg, int t) {
  if (lua_type(L, arg) != t) luaL_typeerror(L, arg, lua_typename(L, t));
}

lua_Number luaL_checknumber(lua_State *L, int arg) {
  sonde_value value = sl_get_number_at(L, arg);
  return sl_is_nil(value) ? luaL_typeerror(L, arg, "number") : sl_to_float(value);
}

lua_Integer luaL_checkinteger(lua_State *L, int arg) {
  int64_t integer;
  if (sl_to_integer(sl_get_value_at(L, arg), &integer)) return integer;
  sonde_value number = sl_get_number_at(L, arg);
  if (sl_is_nil(number)) return luaL_typeerror(L, arg, "number");
  if (sl_to_integer(number, &integer)) return integer;
  return luaL_argerror(L, arg, "number has no integer representation");
}

const char *luaL_checklstring(lua_State *L, int arg, size_t *l) {
  if (!lua_isstring(L, arg)) luaL_typeerror(L, arg, "string");
  return lua_tolstring(L, arg, l);
}

static bool has_argument(const lua_State *L, int index) {
  return !sl_is_nil(sl_get_value_at(L, index));
}

lua_Number luaL_optnumber(lua_State *L, int arg, lua_Number def) {
  return has_argument(L, arg) ? luaL_checknumber(L, arg) : def;
}

lua_Integer luaL_optinteger(lua_State *L, int arg, lua_Integer def) {
  return has_argument(L, arg) ? luaL_checkinteger(L, arg) : def;
}

const char *luaL_optlstring(lua_State *L, int arg, const char *def, size_t *l) {
  if (has_argument(L, arg)) return luaL_checklstring(L, arg, l);
  if (l) *l = def ? strlen(def) : 0;
  return def;
}

int luaL_checkoption(lua_State *L, int arg, const char *def, const char *const lst[]) {
  const char *name = def && !has_argument(L, arg) ? def : luaL_checkstring(L, arg);
  return (int)sonde_as_integer(
      sl_check_result(L, sl_find_option(sl_get_api_frame(L), (uint32_t)arg, name, lst)));
}

void luaL_checkstack(lua_State *L, int sz, const char *msg) {
  if (lua_checkstack(L, sz)) return;
  sonde_frame *frame = sl_get_api_frame(L);
  sl_throw_completion(L, msg ? sl_raise_error(frame, "stack overflow (%s)", msg)
                             : sl_raise_error(frame, "stack overflow"));
}

int luaL_fileresult(lua_State *L, int stat, const char *fname) {
  return sl_push_results(L, stat ? sonde_boolean(true)
                                 : sl_make_errno_results(sl_get_api_frame(L), fname));
}

int luaL_execresult(lua_State *L, int stat) {
  return sl_push_results(L, sl_make_command_results(sl_get_api_frame(L), stat));
}
