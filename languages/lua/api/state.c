// The C API functions that apply to the whole state: collector control, warnings, the allocator and
// opening the standard libraries.
#include "api/internal.h"
#include "library/base.h"
#include <lualib.h>
#include <stdlib.h>
#include <string.h>

const char lua_ident[] = "$LuaVersion: " LUA_RELEASE " (Sonde) $"; // in the format of ident(1)

lua_Number lua_version(lua_State *) {
  return LUA_VERSION_NUM;
}

void luaL_checkversion_(lua_State *L, lua_Number ver, size_t sz) {
  if (sz != LUAL_NUMSIZES) luaL_error(L, "core and library have incompatible numeric types");
  if (ver != LUA_VERSION_NUM)
    luaL_error(L, "version mismatch: app. needs %f, Lua core provides %f", ver, lua_version(L));
}

static void *reallocate_block(void *, void *block, size_t, size_t size) {
  if (size > 0) return realloc(block, size);
  free(block);
  return nullptr;
}

// Returns the allocator for use by C modules. The Lua heap does not use this allocator.
lua_Alloc lua_getallocf(lua_State *L, void **ud) {
  const sl_c_state *c = &L->state->c;
  if (ud) *ud = c->allocator_data;
  return c->allocator ? c->allocator : reallocate_block;
}

void lua_setallocf(lua_State *L, lua_Alloc f, void *ud) {
  L->state->c.allocator = f;
  L->state->c.allocator_data = ud;
}

void lua_setwarnf(lua_State *L, lua_WarnFunction f, void *ud) {
  sl_c_state *c = &L->state->c;
  c->has_custom_warn = true;
  c->warn = f;
  c->warn_data = ud;
}

void lua_warning(lua_State *L, const char *msg, int tocont) {
  const sl_c_state *c = &L->state->c;
  if (c->warn) {
    c->warn(c->warn_data, msg, tocont); // as part of the caller, which may be the host
  } else {
    (void)sl_emit_warning(sl_get_api_frame(L), msg, tocont); // only `c->warn` can fail
  }
}

int lua_setcstacklimit(lua_State *, unsigned int) {
  return SL_MAX_NESTING;
}

int lua_gc(lua_State *L, int what, ...) {
  static const sl_collector_action actions[] = {
      [LUA_GCSTOP] = SL_GC_STOP,
      [LUA_GCRESTART] = SL_GC_RESTART,
      [LUA_GCCOLLECT] = SL_GC_COLLECT,
      [LUA_GCCOUNT] = SL_GC_COUNT,
      [LUA_GCCOUNTB] = SL_GC_COUNT,
      [LUA_GCSTEP] = SL_GC_STEP,
      [LUA_GCSETPAUSE] = SL_GC_SET_PAUSE,
      [LUA_GCSETSTEPMUL] = SL_GC_SET_MULTIPLIER,
      [LUA_GCISRUNNING] = SL_GC_IS_RUNNING,
      [LUA_GCGEN] = SL_GC_GENERATIONAL,
      [LUA_GCINC] = SL_GC_INCREMENTAL,
  };
  // LUA_GCSETSTEPMUL + 1 is an unassigned option code.
  if (what < 0 || what > LUA_GCINC || what == LUA_GCSETSTEPMUL + 1) return -1;

  int parameters[2] = {};
  va_list arguments;
  va_start(arguments, what);
  for (uint32_t i = 0; i < sl_get_collector_parameter_count(actions[what]); i++) {
    parameters[i] = va_arg(arguments, int);
  }
  va_end(arguments);

  bool was_generational = L->state->collector.is_generational;
  sonde_value result = sl_check_collection_result(
      L, SL_RUN_AS_THREAD(L, sl_control_collector, actions[what], parameters));
  if (sl_is_nil(result)) return -1;
  if (sl_is_string(result)) return was_generational ? LUA_GCGEN : LUA_GCINC;
  if (!sl_is_number(result)) return sl_is_true(result);
  double number = sl_to_float(result);
  return (int)(what == LUA_GCCOUNTB ? (number - floor(number)) * 1024 : number);
}

#define DEFINE_OPENER(name)                                     \
  int luaopen_##name(lua_State *L) {                            \
    sl_push_new_object(L, sl_open_##name(sl_get_api_frame(L))); \
    return 1;                                                   \
  }
DEFINE_OPENER(base)
DEFINE_OPENER(coroutine)
DEFINE_OPENER(debug)
DEFINE_OPENER(io)
DEFINE_OPENER(math)
DEFINE_OPENER(os)
DEFINE_OPENER(package)
DEFINE_OPENER(string)
DEFINE_OPENER(table)
DEFINE_OPENER(utf8)

void luaL_openlibs(lua_State *L) {
  sl_throw_if_abrupt(L, sl_open_libraries(sl_get_api_frame(L)));
}
