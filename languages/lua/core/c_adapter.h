// The adapter between C functions (lua_CFunction) and native functions. It lets modules compiled
// against stock Lua 5.4's headers run unchanged.
//
// A C function is a native function whose `function` is the adapter, which copies the arguments to
// the coroutine's API stack (core/c_state.h) and copies the results back. In the C API, errors and
// yields do not return, so they longjmp to the adapter, which converts them to completions. A
// longjmp never crosses a node: when C calls Lua, the completion is returned as a value and thrown
// afterward.
//
// A call made from C runs above the frame of the running coroutine's innermost C function. See
// core/thread_switch.h for a call on another lua_State, and core/host_state.h for a call from
// outside any C function.
#ifndef SL_C_ADAPTER_H
#define SL_C_ADAPTER_H

#include "core/call.h"
#include "core/jump.h"
#include <lua.h>

typedef enum sl_c_exit_kind {
  SL_C_RETURNS,
  SL_C_THROWS,
  SL_C_YIELDS,
  SL_C_CONTINUES
} sl_c_exit_kind;

// An active call of a C function. Allocated on the C stack.
typedef struct sl_c_call {
  struct sl_c_call *outer;
  lua_State *L;
  sonde_frame *frame;
  sl_native *native; // holds the upvalues of `function`; may be nullptr
  lua_CFunction function;

  // How `function` or its latest continuation exited. The following fields hold the data for that
  // exit kind, including the next continuation, if any.
  sl_c_exit_kind exit_kind;
  int result_count; // number of values returned or yielded
  sonde_value thrown;
  lua_KFunction continuation;
  lua_KContext context;
  int status;

  sonde_slot *scratch_slot; // a GC root, or nullptr until sl_get_scratch_slot is called
  sl_jump_buffer jump_buffer;
} sl_c_call;

// Returns a native function that calls `function` and has `upvalue_count` nil upvalues, or the
// builtin that `function` represents. Raises the out-of-memory error on allocation failure.
sonde_value sl_make_c_function(sonde_frame *frame, lua_CFunction function, uint32_t upvalue_count);

// Calls `function` in the native frame `frame`, with the result list `arguments` as its arguments.
// Returns its results or an abrupt completion.
sonde_value sl_run_c_function(sonde_frame *frame, lua_CFunction function, sonde_value arguments);

// Helpers for implementing API functions. Unless noted otherwise, they throw on failure.

SONDE_INLINE sl_c_call *sl_get_running_call(const lua_State *L) {
  return L->state->running->c.call;
}

SONDE_INLINE sonde_frame *sl_get_api_frame(const lua_State *L) {
  return sl_get_running_call(L)->frame;
}

SONDE_INLINE sl_coroutine *sl_get_coroutine(lua_State *L) {
  return (sl_coroutine *)((char *)L - offsetof(sl_coroutine, c));
}

// Returns a GC root slot that keeps a value alive during one API operation.
sonde_slot *sl_get_scratch_slot(sl_c_call *call);

// sl_exit_c_function and the sl_throw_* functions longjmp out of the running C function to its
// adapter.
[[noreturn]] void sl_exit_c_function(lua_State *L, sl_c_exit_kind exit_kind);
[[noreturn]] void sl_throw_completion(lua_State *L, sonde_value completion);
[[noreturn]] void sl_throw_memory_error(lua_State *L);

SONDE_INLINE void sl_throw_if_abrupt(lua_State *L, sonde_value value) {
  if (sonde_is_abrupt(value)) sl_throw_completion(L, value);
}

// Returns `value`, or throws it if it is an abrupt completion.
SONDE_INLINE sonde_value sl_check_result(lua_State *L, sonde_value value) {
  sl_throw_if_abrupt(L, value);
  return value;
}

// Grows the API stack of `L` to fit `count` more entries. Returns false on allocation failure or if
// the entry count would exceed LUAI_MAXSTACK.
[[nodiscard]] bool sl_grow_stack(lua_State *L, size_t count);

[[nodiscard]] SONDE_INLINE bool sl_reserve_stack(lua_State *L, size_t count) {
  return SONDE_LIKELY(count <= (size_t)(L->end - L->top)) || sl_grow_stack(L, count);
}

[[gnu::cold]] void sl_grow_stack_and_push_value(lua_State *L, sonde_value value);

// Pushes `value`, or throws it if it is an abrupt completion.
SONDE_INLINE void sl_push_value(lua_State *L, sonde_value value) {
  sl_throw_if_abrupt(L, value);
  if (SONDE_LIKELY(L->top != L->end)) {
    sl_set_entry(L->top++, value);
  } else {
    sl_grow_stack_and_push_value(L, value);
  }
}

// Throws `outcome`, the result of a collection, if it is abrupt. A termination is not thrown to the
// host, because that would cause a panic: nil is returned instead.
sonde_value sl_check_collection_result(lua_State *L, sonde_value outcome);

void sl_collect_from_api(lua_State *L);

// Collects garbage if the heap has reached its threshold. C code can allocate indefinitely without
// reaching any other collection point.
SONDE_INLINE void sl_collect_if_needed(lua_State *L) {
  const sl_heap *heap = &L->state->heap;
  if (SONDE_UNLIKELY(heap->size >= heap->threshold)) sl_collect_from_api(L);
}

SONDE_INLINE void sl_push_new_object(lua_State *L, sonde_value value) {
  sl_push_value(L, value);
  sl_collect_if_needed(L);
}

// sl_push_results pushes the result list `results` (see core/call.h) and returns the number of
// entries pushed. sl_pop_results pops `count` entries and returns them as a result list. Their slow
// paths, for more than one value, are sl_push_result_list and sl_pop_result_list.
int sl_push_result_list(lua_State *L, sonde_value results);
sonde_value sl_pop_result_list(lua_State *L, int count);

SONDE_INLINE int sl_push_results(lua_State *L, sonde_value results) {
  if (results.type == SL_RESULTS && results.bits == 0) return 0;
  if (results.type == SL_RESULTS) return sl_push_result_list(L, results);
  sl_push_value(L, results);
  return 1;
}

SONDE_INLINE sonde_value sl_pop_results(lua_State *L, int count) {
  if (count == 0) return sl_make_empty_results();
  return count == 1 ? sl_get_entry(--L->top) : sl_pop_result_list(L, count);
}

// Closes the to-be-closed entries at stack offset `first` and above, in reverse order. Returns
// `outcome`, or the completion of a __close handler that replaced it. `frame` is the innermost
// frame, and `scratch_slot` is as for sl_close_value. Does not throw.
sonde_value sl_close_entries(sonde_frame *frame, lua_State *L, ptrdiff_t first,
                             sonde_slot *scratch_slot, sonde_value outcome);

// Calls the function that lua_setwarnf has set, as a C function in the native frame `frame`.
// Returns null or an abrupt completion.
sonde_value sl_call_warning_function(sonde_frame *frame, const char *text, bool continues);

#endif
