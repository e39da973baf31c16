// The C API functions that read values from the stack and push values onto it.
#include "api/internal.h"
#include "core/allocation_events.h"
#include "core/builtin_pointers.h"
#include <string.h>

int lua_type(lua_State *L, int idx) {
  return sl_is_valid_index(L, idx) ? sl_get_type_code(sl_get_value_at(L, idx)) : LUA_TNONE;
}

const char *lua_typename(lua_State *L, int tp) {
  static const sl_name names[LUA_NUMTYPES] = {
      [LUA_TNIL] = SL_NAME_NIL,
      [LUA_TBOOLEAN] = SL_NAME_BOOLEAN,
      [LUA_TLIGHTUSERDATA] = SL_NAME_USERDATA,
      [LUA_TNUMBER] = SL_NAME_NUMBER,
      [LUA_TSTRING] = SL_NAME_STRING,
      [LUA_TTABLE] = SL_NAME_TABLE,
      [LUA_TFUNCTION] = SL_NAME_FUNCTION,
      [LUA_TUSERDATA] = SL_NAME_USERDATA,
      [LUA_TTHREAD] = SL_NAME_THREAD,
  };
  (void)L;
  return tp == LUA_TNONE ? "no value" : sl_name_strings[names[tp]];
}

int lua_isnumber(lua_State *L, int idx) {
  return !sl_is_nil(sl_get_number_at(L, idx));
}

int lua_isinteger(lua_State *L, int idx) {
  return sl_get_value_at(L, idx).type == SONDE_INTEGER;
}

int lua_isstring(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  return sl_is_string(value) || sl_is_number(value);
}

int lua_iscfunction(lua_State *L, int idx) {
  return sl_get_value_at(L, idx).type == SL_NATIVE;
}

int lua_isuserdata(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  return value.type == SL_USERDATA || value.type == SL_LIGHT_USERDATA;
}

lua_Number lua_tonumberx(lua_State *L, int idx, int *isnum) {
  sonde_value number = sl_get_number_at(L, idx);
  if (isnum) *isnum = !sl_is_nil(number);
  return sl_is_nil(number) ? 0 : sl_to_float(number);
}

lua_Integer lua_tointegerx(lua_State *L, int idx, int *isnum) {
  int64_t integer;
  bool is_integer = sl_to_integer(sl_get_number_at(L, idx), &integer);
  if (isnum) *isnum = is_integer;
  return is_integer ? integer : 0;
}

int lua_toboolean(lua_State *L, int idx) {
  return sl_is_true(sl_get_value_at(L, idx));
}

// Replaces the number at `index` with its string, and returns that string.
[[gnu::noinline]] static sonde_value convert_number_to_string(lua_State *L, int index) {
  sonde_value string =
      sl_check_result(L, sl_number_to_string(sl_get_api_frame(L), sl_get_value_at(L, index)));
  sl_set_value_at(L, index, string);
  sl_collect_if_needed(L);
  return string;
}

const char *lua_tolstring(lua_State *L, int idx, size_t *len) {
  sonde_value value = sl_get_value_at(L, idx);
  if (SONDE_UNLIKELY(sl_is_number(value))) value = convert_number_to_string(L, idx);
  const sl_string *string = sl_is_string(value) ? sl_as_string(value) : nullptr;
  if (len) *len = string ? string->length : 0;
  return string ? string->bytes : nullptr;
}

lua_Unsigned lua_rawlen(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  if (sl_is_string(value)) return sl_as_string(value)->length;
  if (value.type == SL_TABLE)
    return (lua_Unsigned)sl_table_get_length(L->state, sl_as_table(value));
  return value.type == SL_USERDATA ? ((const sl_userdata *)sonde_as_pointer(value))->size : 0;
}

lua_CFunction lua_tocfunction(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  if (value.type != SL_NATIVE) return nullptr;
  const sl_native *native = sonde_as_pointer(value);
  return native->c_function ? native->c_function : sl_get_builtin_pointer(native);
}

void *lua_touserdata(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  if (value.type == SL_USERDATA) return sl_userdata_get_bytes(sonde_as_pointer(value));
  return value.type == SL_LIGHT_USERDATA ? sonde_as_pointer(value) : nullptr;
}

const void *lua_topointer(lua_State *L, int idx) {
  return sl_get_address(sl_get_value_at(L, idx));
}

void lua_pushnil(lua_State *L) {
  sl_push_value(L, sonde_null());
}

void lua_pushboolean(lua_State *L, int b) {
  sl_push_value(L, sonde_boolean(b));
}

void lua_pushinteger(lua_State *L, lua_Integer n) {
  sl_push_value(L, sonde_integer(n));
}

void lua_pushnumber(lua_State *L, lua_Number n) {
  sl_push_value(L, sonde_float(n));
}

void lua_pushlightuserdata(lua_State *L, void *p) {
  sl_push_value(L, sonde_pointer(SL_LIGHT_USERDATA, p));
}

size_t lua_stringtonumber(lua_State *L, const char *s) {
  size_t length = strlen(s);
  sl_count_api_byte_steps(L, length);
  sonde_value number = sl_parse_number(s, length);
  if (sl_is_nil(number)) return 0;
  sl_push_value(L, number);
  return length + 1;
}

SONDE_INLINE const char *push_string(lua_State *L, sonde_value string) {
  sl_push_new_object(L, string);
  return sl_as_string(string)->bytes;
}

const char *lua_pushlstring(lua_State *L, const char *s, size_t len) {
  return push_string(L, sl_make_string(sl_get_api_frame(L), s, len));
}

const char *lua_pushstring(lua_State *L, const char *s) {
  if (s) return push_string(L, sl_make_c_string(sl_get_api_frame(L), s));
  lua_pushnil(L);
  return nullptr;
}

// Appends the lua_pushfstring conversion `letter` to `out`. Returns false if `letter` is invalid.
static bool add_conversion(sl_buffer *out, char letter, va_list *arguments) {
  char text[32];
  switch (letter) {
  case '%': sl_buffer_add_byte(out, '%'); break;
  case 'c': sl_buffer_add_byte(out, (char)va_arg(*arguments, int)); break;
  case 'd': sl_buffer_add_value(out, sonde_integer((int64_t)va_arg(*arguments, int))); break;
  case 'I': sl_buffer_add_value(out, sonde_integer(va_arg(*arguments, lua_Integer))); break;
  case 'f': sl_buffer_add_value(out, sonde_float(va_arg(*arguments, lua_Number))); break;
  case 'U':
    sl_buffer_add(out, text, sl_encode_utf8((uint32_t)va_arg(*arguments, long), text));
    break;
  case 'p':
    (void)snprintf(text, sizeof text, "%p", va_arg(*arguments, void *));
    sl_buffer_add_c_string(out, text);
    break;
  case 's': {
    const char *string = va_arg(*arguments, const char *);
    sl_buffer_add_c_string(out, string ? string : "(null)");
    break;
  }
  default: return false;
  }
  return true;
}

const char *lua_pushvfstring(lua_State *L, const char *fmt, va_list argp) {
  sl_buffer out;
  sl_buffer_init(&out, sl_get_api_frame(L));
  va_list arguments;
  va_copy(arguments, argp);
  while (*fmt) {
    size_t literal_length = strcspn(fmt, "%");
    sl_buffer_add(&out, fmt, literal_length);
    fmt += literal_length;
    if (!*fmt || !add_conversion(&out, fmt[1], &arguments)) break;
    fmt += 2;
  }
  va_end(arguments);
  if (*fmt)
    sl_throw_completion(
        L, sl_raise_runtime_error(out.frame, "invalid option '%.2s' to 'lua_pushfstring'", fmt));
  return push_string(L, sl_buffer_finish(&out));
}

const char *lua_pushfstring(lua_State *L, const char *fmt, ...) {
  va_list arguments;
  va_start(arguments, fmt);
  const char *text = lua_pushvfstring(L, fmt, arguments);
  va_end(arguments);
  return text;
}

SONDE_INLINE sl_native **get_function_cache_entry(const lua_State *L, lua_CFunction function) {
  constexpr size_t FUNCTION_ALIGNMENT = 16;
  size_t index = (uintptr_t)function / FUNCTION_ALIGNMENT % SL_FUNCTION_CACHE_SIZE;
  return &L->state->c.function_cache[index];
}

[[gnu::noinline]] static void push_uncached_function(lua_State *L, lua_CFunction fn, int n) {
  sonde_value function =
      sl_check_result(L, sl_make_c_function(sl_get_api_frame(L), fn, (uint32_t)n));
  sl_native *native = sonde_as_pointer(function);
  if (n == 0) *get_function_cache_entry(L, fn) = native;
  L->top -= n;
  for (int i = 0; i < n; i++) sl_set_field(&native->upvalues[i], sl_get_entry(&L->top[i]));
  // Without upvalues this call must not raise a memory error, because it is how a host enters
  // protected mode. Such functions are interned, so they cause no garbage.
  if (n == 0) {
    sl_push_value(L, function);
  } else {
    sl_push_new_object(L, function);
  }
}

void lua_pushcclosure(lua_State *L, lua_CFunction fn, int n) {
  const sl_native *cached = *get_function_cache_entry(L, fn);
  if (n == 0 && cached && cached->c_function == fn) {
    sl_push_value(L, sonde_pointer(SL_NATIVE, cached));
  } else {
    push_uncached_function(L, fn, n);
  }
}

void lua_createtable(lua_State *L, int narr, int nrec) {
  size_t elements = narr > 0 ? (size_t)narr : 0, keys = nrec > 0 ? (size_t)nrec : 0;
  sl_push_new_object(L, sl_make_table(sl_get_api_frame(L), elements, keys));
  sl_count_api_byte_steps(L, (elements + keys) * sizeof(sl_field));
}

void *lua_newuserdatauv(lua_State *L, size_t sz, int nuvalue) {
  sl_begin_allocation(sl_get_api_frame(L), sz);
  sl_userdata *userdata = sl_userdata_new(L->state, sz, (uint16_t)nuvalue);
  if (!userdata) sl_throw_memory_error(L);
  sl_push_new_object(L,
                     sl_end_allocation(sl_get_api_frame(L), sonde_pointer(SL_USERDATA, userdata)));
  sl_count_api_byte_steps(L, sz);
  return sl_userdata_get_bytes(userdata);
}
