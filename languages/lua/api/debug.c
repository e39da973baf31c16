// The debug interface, built on the debug library. lua_Debug.i_ci holds a sonde_frame pointer.
#include "library/debug.h"
#include "api/internal.h"
#include "library/traceback.h"
#include "tooling/hook_lines.h"
#include "tooling/hooks.h"
#include <string.h>

static sonde_frame *get_frame_at_level(lua_State *L, int level) {
  sonde_frame *innermost = sl_coroutine_get_frame(sl_get_api_frame(L), sl_get_coroutine(L));
  (void)sl_count_stack_walk_steps(sl_get_api_frame(L), innermost, level);
  return sl_get_frame_at_level(innermost, level);
}

int lua_getstack(lua_State *L, int level, lua_Debug *ar) {
  ar->i_ci = (struct CallInfo *)get_frame_at_level(L, level);
  return ar->i_ci != nullptr;
}

void luaL_traceback(lua_State *L, lua_State *L1, const char *msg, int level) {
  sonde_frame *frame = sl_get_api_frame(L);
  sonde_value message = msg ? sl_check_result(L, sl_make_c_string(frame, msg)) : sonde_null();
  sl_push_new_object(L, sl_format_traceback(frame, message, get_frame_at_level(L1, level)));
}

int lua_getinfo(lua_State *L, const char *what, lua_Debug *ar) {
  bool is_on_stack = *what == '>';
  const sonde_frame *call = is_on_stack ? nullptr : (sonde_frame *)ar->i_ci;
  sonde_value function = is_on_stack ? sl_get_entry(--L->top) : sl_frame_get_function(call);
  bool is_valid = sl_get_function_info(function, call, what + is_on_stack, ar);
  if (strchr(what, 'f')) sl_push_value(L, function);
  if (strchr(what, 'L')) sl_push_value(L, sl_get_active_lines(sl_get_api_frame(L), function));
  return is_valid;
}

const char *lua_getlocal(lua_State *L, const lua_Debug *ar, int n) {
  if (!ar) {
    const sl_string *name = sl_get_parameter_name(sl_get_value_at(L, -1), n);
    return name ? name->bytes : nullptr;
  }
  sl_local_reference local = sl_find_frame_local((sonde_frame *)ar->i_ci, n);
  if (local.name) sl_push_value(L, local.value);
  return local.name;
}

const char *lua_setlocal(lua_State *L, const lua_Debug *ar, int n) {
  sl_local_reference local = sl_find_frame_local((sonde_frame *)ar->i_ci, n);
  if (!sl_local_reference_set(local, sl_get_value_at(L, -1))) return nullptr;
  L->top--;
  return local.name;
}

// Unlike the debug library, C code can access a builtin's upvalues, so that it can copy the
// builtin.
static sl_upvalue_reference find_upvalue(const lua_State *L, int function_index, int number) {
  sonde_value function = sl_get_value_at(L, function_index);
  sl_upvalue_reference upvalue = sl_find_upvalue(function, number);
  if (upvalue.name && function.type == SL_NATIVE) {
    upvalue.field = upvalue.identity;
    upvalue.value = sl_get_field(upvalue.field);
  }
  return upvalue;
}

const char *lua_getupvalue(lua_State *L, int funcindex, int n) {
  sl_upvalue_reference upvalue = find_upvalue(L, funcindex, n);
  if (upvalue.name) sl_push_value(L, upvalue.value);
  return upvalue.name;
}

const char *lua_setupvalue(lua_State *L, int funcindex, int n) {
  sl_upvalue_reference upvalue = find_upvalue(L, funcindex, n);
  if (!sl_upvalue_reference_set(upvalue, sl_get_value_at(L, -1))) return nullptr;
  L->top--;
  return upvalue.name;
}

void *lua_upvalueid(lua_State *L, int fidx, int n) {
  return sl_find_upvalue(sl_get_value_at(L, fidx), n).identity;
}

void lua_upvaluejoin(lua_State *L, int fidx1, int n1, int fidx2, int n2) {
  *sl_find_upvalue(sl_get_value_at(L, fidx1), n1).cell =
      *sl_find_upvalue(sl_get_value_at(L, fidx2), n2).cell;
}

void lua_sethook(lua_State *L, lua_Hook func, int mask, int count) {
  sl_set_hook(sl_get_coroutine(L), func, mask, count);
}

lua_Hook lua_gethook(lua_State *L) {
  return sl_get_coroutine(L)->hook.function;
}

int lua_gethookmask(lua_State *L) {
  return sl_get_coroutine(L)->hook.mask;
}

int lua_gethookcount(lua_State *L) {
  return sl_get_coroutine(L)->hook.count;
}
