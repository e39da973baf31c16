// The coroutine functions of the C API.
#include "api/internal.h"
#include "tooling/hooks.h"

// lua_closethread was added in Lua 5.4.6. Older headers do not declare it, but newer modules link
// against it.
LUA_API int(lua_closethread)(lua_State *L, lua_State *from); // NOLINT(*-redundant-declaration)

lua_State *lua_tothread(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  if (value.type != SL_THREAD) return nullptr;
  sl_coroutine *coroutine = sonde_as_pointer(value);
  if (!sl_reserve_stack(&coroutine->c, LUA_MINSTACK) && !coroutine->c.bottom)
    sl_throw_memory_error(L);
  if (!coroutine->fiber && coroutine->value.type != SONDE_NULL) {
    // The C API requires a new coroutine's function to be on its stack.
    sl_push_value(&coroutine->c, sl_get_field(&coroutine->value));
    sl_set_field(&coroutine->value, sonde_null());
  }
  return &coroutine->c;
}

lua_State *lua_newthread(lua_State *L) {
  sl_coroutine *coroutine = sl_coroutine_new(L->state, sonde_null());
  if (!coroutine) sl_throw_memory_error(L);
  const sl_hook *hook = &sl_get_coroutine(L)->hook;
  sl_set_hook(coroutine, hook->function, hook->mask, hook->count);
  sl_push_new_object(L, sonde_pointer(SL_THREAD, coroutine));
  return lua_tothread(L, -1);
}

int lua_pushthread(lua_State *L) {
  sl_push_value(L, sonde_pointer(SL_THREAD, sl_get_coroutine(L)));
  return sl_get_coroutine(L) == L->state->main;
}

int lua_status(lua_State *L) {
  const sl_coroutine *coroutine = sl_get_coroutine(L);
  if (!coroutine->fiber) return LUA_OK;
  if (coroutine->status == SL_FAILED) {
    return sl_get_error_status(L->state, sl_get_field(&coroutine->value));
  }
  return coroutine->status == SL_SUSPENDED ? LUA_YIELD : LUA_OK;
}

int lua_isyieldable(lua_State *L) {
  return sl_coroutine_can_yield(L->state, sl_get_coroutine(L)) || sl_can_yield_from_hook(L);
}

int lua_yieldk(lua_State *L, int nresults, lua_KContext ctx, lua_KFunction k) {
  sl_c_call *call = sl_get_running_call(L);
  if (!sl_coroutine_can_yield(L->state, L->state->running)) {
    if (sl_can_yield_from_hook(L)) {
      // The coroutine yields after the hook function returns.
      sl_get_coroutine(L)->hook_yield.is_requested = true;
      return 0;
    }
    sl_throw_completion(
        // sl_coroutine_yield raises the error for a non-yieldable call.
        L, sl_coroutine_yield(call->frame, sl_make_empty_results()));
  }
  call->result_count = nresults;
  call->continuation = k;
  call->context = ctx;
  call->status = LUA_YIELD;
  sl_exit_c_function(L, SL_C_YIELDS);
}

static int push_error(lua_State *L, sonde_value outcome) {
  if (sl_is_host_call(L)) outcome = sl_catch_termination(L, outcome);
  if (sonde_completion_of(outcome) != SONDE_ERROR) sl_throw_completion(L, outcome);
  sl_push_value(L, sonde_payload(outcome));
  return sl_get_error_status(L->state, sonde_payload(outcome));
}

// The `from` parameter is unused, because it is always the running coroutine.
int lua_resume(lua_State *L, lua_State *, int narg, int *nres) {
  sl_coroutine *coroutine = sl_get_coroutine(L);
  bool is_main = coroutine == L->state->main;
  if (SONDE_UNLIKELY(is_main)) sl_detach_host_from_main(L);
  sonde_value arguments = sl_pop_results(L, narg);
  // Discard any yielded values that the caller left on the stack.
  if (coroutine->fiber && coroutine->status == SL_SUSPENDED) L->top = L->base;
  sonde_value outcome =
      SL_RUN_IN_CONTEXT(L, sl_coroutine_resume(sl_get_api_frame(L), coroutine, arguments));
  if (SONDE_UNLIKELY(is_main)) sl_attach_host_to_main(L);
  if (sonde_is_abrupt(outcome)) {
    *nres = 1;
    return push_error(L, outcome);
  }
  sl_push_results(L, outcome);
  // As in stock Lua, the count of a finished coroutine includes any entries below its function.
  *nres = (int)(L->top - L->base);
  return coroutine->fiber ? LUA_YIELD : LUA_OK;
}

int lua_closethread(lua_State *L, lua_State *) {
  sonde_value outcome = sl_reset_thread(L, sonde_null());
  return sonde_is_abrupt(outcome) ? push_error(L, outcome) : LUA_OK;
}

int lua_resetthread(lua_State *L) {
  return lua_closethread(L, nullptr);
}
