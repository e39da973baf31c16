// Stack index resolution, and conversion to type and status codes, shared by the files that
// implement the Lua 5.4 C API. See core/c_adapter.h for how C functions are called.
#ifndef SL_API_INTERNAL_H
#define SL_API_INTERNAL_H

#include "core/c_adapter.h"
#include "core/thread_switch.h"
#include "library/library.h"
#include <lauxlib.h>

// Returns the upvalue at pseudo-index `index`, or nullptr if there is none.
SONDE_INLINE sl_field *sl_get_upvalue_at(const lua_State *L, int index) {
  sl_native *native = L->call ? L->call->native : nullptr;
  uint32_t number = (uint32_t)(LUA_REGISTRYINDEX - index);
  return native && number <= native->upvalue_count ? &native->upvalues[number - 1] : nullptr;
}

SONDE_INLINE bool sl_is_valid_index(const lua_State *L, int index) {
  return index <= L->top - L->base && (index >= LUA_REGISTRYINDEX || sl_get_upvalue_at(L, index));
}

// Returns the value at acceptable index `index`, or nil if there is none. This function makes no
// out-of-line calls, so most API functions that inline it need not save registers.
SONDE_INLINE sonde_value sl_get_value_at(const lua_State *L, int index) {
  if (index > 0) {
    return index <= L->top - L->base ? sl_get_entry(&L->base[index - 1]) : sonde_null();
  }
  if (SONDE_LIKELY(index > LUA_REGISTRYINDEX)) return sl_get_entry(&L->top[index]);
  if (index == LUA_REGISTRYINDEX) return sl_table_to_value(L->state->registry);
  const sl_field *upvalue = sl_get_upvalue_at(L, index);
  return upvalue ? sl_get_field(upvalue) : sonde_null();
}

void sl_set_value_at(lua_State *L, int index, sonde_value value);

// Returns the LUA_T* type code of `value`.
SONDE_INLINE int sl_get_type_code(sonde_value value) {
  static const int8_t codes[SL_DEAD_KEY] = {
      [SONDE_NULL] = LUA_TNIL,
      [SONDE_FALSE] = LUA_TBOOLEAN,
      [SONDE_TRUE] = LUA_TBOOLEAN,
      [SONDE_INTEGER] = LUA_TNUMBER,
      [SONDE_FLOAT] = LUA_TNUMBER,
      [SL_SHORT_STRING] = LUA_TSTRING,
      [SL_LONG_STRING] = LUA_TSTRING,
      [SL_TABLE] = LUA_TTABLE,
      [SL_CLOSURE] = LUA_TFUNCTION,
      [SL_NATIVE] = LUA_TFUNCTION,
      [SL_USERDATA] = LUA_TUSERDATA,
      [SL_THREAD] = LUA_TTHREAD,
      [SL_LIGHT_USERDATA] = LUA_TLIGHTUSERDATA,
  };
  return codes[value.type];
}

// Like sl_count_byte_steps and sl_count_string_steps, for API functions that cannot throw. If the
// step limit is exceeded, the program is terminated at its next step or safepoint poll.
SONDE_INLINE void sl_count_api_byte_steps(const lua_State *L, size_t size) {
  if (SONDE_UNLIKELY(size >= SL_BYTES_PER_STEP) && sl_get_running_call(L))
    (void)sl_count_byte_steps(sl_get_api_frame(L), size);
}

SONDE_INLINE void sl_count_api_string_steps(const lua_State *L, sonde_value value) {
  if (value.type == SL_LONG_STRING) sl_count_api_byte_steps(L, sl_as_string(value)->length);
}

// Returns the value at `index` converted to a number, or nil if it is not convertible.
SONDE_INLINE sonde_value sl_get_number_at(const lua_State *L, int index) {
  sonde_value value = sl_get_value_at(L, index);
  if (SONDE_LIKELY(sl_is_number(value))) return value;
  sl_count_api_string_steps(L, value);
  return sl_to_number(value);
}

SONDE_INLINE sonde_value sl_make_key(lua_State *L, const char *name) {
  return sl_check_result(L, sl_make_c_string(sl_get_api_frame(L), name));
}

// Like sl_table_get, with the lookup of a short string or an array element inlined.
SONDE_INLINE sonde_value sl_get_raw_value(const sl_table *table, sonde_value key) {
  if (key.type == SL_SHORT_STRING) return sl_table_get_by_short_string(table, sl_as_string(key));
  if (key.type == SONDE_INTEGER) return sl_table_get_integer(table, sonde_as_integer(key));
  return sl_table_get(table, key);
}

// Like SL_RUN_AS_THREAD, but avoids its cost unless `may_call_metamethod`.
#define SL_RUN_OPERATION(L, may_call_metamethod, function, ...)       \
  ((may_call_metamethod) ? SL_RUN_AS_THREAD(L, function, __VA_ARGS__) \
                         : function(sl_get_api_frame(L), __VA_ARGS__))

// Returns the status code for the error value `error`: LUA_ERRMEM, LUA_ERRERR or LUA_ERRRUN.
int sl_get_error_status(const sl_state *state, sonde_value error);

#endif
