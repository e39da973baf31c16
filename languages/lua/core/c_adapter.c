#include "core/c_adapter.h"
#include "core/builtin_pointers.h"
#include "core/error.h"
#include "core/operations.h"
#include "core/thread_switch.h"
#include "core/value_factory.h"
#include <sonde/native.h>

constexpr size_t MIN_STACK_GROWTH = 2 * LUA_MINSTACK;

static_assert(offsetof(sl_coroutine, c) - offsetof(sl_coroutine, extra_space) == LUA_EXTRASPACE,
              "the lua_getextraspace macro requires extra_space to precede the lua_State");

bool sl_grow_stack(lua_State *L, size_t count) {
  size_t size = 0, used = 0, base_offset = 0;
  if (L->bottom) {
    size = (size_t)(L->end - L->bottom);
    used = (size_t)(L->top - L->bottom);
    base_offset = (size_t)(L->base - L->bottom);
  }
  if (count > LUAI_MAXSTACK - used) return false;
  size_t new_size = used + count + size + MIN_STACK_GROWTH;
  if (new_size > LUAI_MAXSTACK) new_size = LUAI_MAXSTACK;
  sl_entry *bottom =
      sl_heap_resize(&L->state->heap, L->bottom, size * sizeof *bottom, new_size * sizeof *bottom);
  if (!bottom) return false;
  L->bottom = bottom;
  L->base = bottom + base_offset;
  L->top = bottom + used;
  L->end = bottom + new_size;
  return true;
}

[[gnu::noinline]] void sl_exit_c_function(lua_State *L, sl_c_exit_kind exit_kind) {
  sl_c_call *call = sl_get_running_call(L);
  call->exit_kind = exit_kind;
  SL_LONG_JUMP(call->jump_buffer);
}

void sl_throw_completion(lua_State *L, sonde_value completion) {
  if (sl_is_host_call(L)) sl_throw_to_host(L, completion);
  sl_get_running_call(L)->thrown = completion;
  sl_exit_c_function(L, SL_C_THROWS);
}

void sl_throw_memory_error(lua_State *L) {
  sl_throw_completion(L, sl_raise_memory_error(sl_get_api_frame(L)));
}

void sl_grow_stack_and_push_value(lua_State *L, sonde_value value) {
  if (!sl_grow_stack(L, 1)) sl_throw_memory_error(L);
  sl_set_entry(L->top++, value);
}

sonde_value sl_check_collection_result(lua_State *L, sonde_value outcome) {
  if (!sonde_is_abrupt(outcome)) return outcome;
  if (!sl_is_host_call(L) || sonde_completion_of(outcome) == SONDE_ERROR)
    sl_throw_completion(L, outcome);
  (void)sl_catch_termination(L, outcome);
  return sonde_null();
}

// Running as the coroutine of `L` keeps it alive, even if the host has no other reference to it.
void sl_collect_from_api(lua_State *L) {
  (void)sl_check_collection_result(L, SL_RUN_AS_THREAD(L, sonde_collect));
}

// Pushes the result list `results` on the API stack of `L`. Like pop_results, returns a failure as
// a completion instead of throwing it with longjmp.

static sonde_value push_results(sonde_frame *frame, lua_State *L, sonde_value results) {
  size_t count = sl_expand_results(L->state, results);
  if (!sl_reserve_stack(L, count + LUA_MINSTACK))
    return sonde_overflow(frame, sonde_frame_top(frame));
  const sl_field *fields = L->state->results;
  for (size_t i = 0; i < count; i++) sl_set_entry(L->top++, sl_get_field(&fields[i]));
  return sonde_null();
}

static inline sonde_value pop_results(sonde_frame *frame, lua_State *L, int count) {
  if (count == 0) return sl_make_empty_results();
  if (count == 1) return sl_get_entry(--L->top);
  if (!sl_reserve_results(L->state, (size_t)count)) return sl_raise_memory_error(frame);
  L->top -= count;
  for (int i = 0; i < count; i++) sl_set_field(&L->state->results[i], sl_get_entry(&L->top[i]));
  return sl_make_results(L->state, (size_t)count);
}

int sl_push_result_list(lua_State *L, sonde_value results) {
  sl_throw_if_abrupt(L, push_results(sl_get_api_frame(L), L, results));
  return (int)results.bits;
}

sonde_value sl_pop_result_list(lua_State *L, int count) {
  return sl_check_result(L, pop_results(sl_get_api_frame(L), L, count));
}

sonde_slot *sl_get_scratch_slot(sl_c_call *call) {
  if (!call->scratch_slot) call->scratch_slot = sonde_frame_add_root(call->frame, sonde_null());
  return call->scratch_slot;
}

sonde_value sl_close_entries(sonde_frame *frame, lua_State *L, ptrdiff_t first,
                             sonde_slot *scratch_slot, sonde_value outcome) {
  while (L->closable > first) {
    sl_entry *entry = &L->bottom[L->closable - 1];
    if (L->top <= entry) L->top = entry + 1; // an entry that was popped must stay rooted
    L->closable = entry->previous_closable;
    outcome = sl_close_value(frame, sl_get_entry(entry), scratch_slot, outcome);
  }
  return outcome;
}

// Runs the function of the sl_c_call `data`, or its continuation.
[[gnu::noinline]] static void enter_c_function(void *data) {
  sl_c_call *call = data;
  if (SL_SET_JUMP(call->jump_buffer)) return;
  call->result_count = SONDE_LIKELY(!call->continuation)
                           ? call->function(call->L)
                           : call->continuation(call->L, call->status, call->context);
  call->exit_kind = SL_C_RETURNS;
}

SONDE_INLINE void run_on_native_stack(sl_c_call *call) {
  if (SONDE_LIKELY(sonde_has_native_stack(call->frame))) {
    enter_c_function(call);
  } else if (!sonde_run_on_native_stack(call->frame, enter_c_function, call)) {
    call->thrown = sonde_overflow(call->frame, sonde_frame_top(call->frame));
    call->exit_kind = SL_C_THROWS;
  }
}

// Yields the top `call->result_count` entries of the API stack. Returns the values passed to the
// next resume, or an abrupt completion.
static sonde_value yield_values(sl_c_call *call) {
  sonde_value values = SL_TRY(pop_results(call->frame, call->L, call->result_count));
  ptrdiff_t entry_count = sl_begin_stack_frame(call->L);
  values = sl_coroutine_yield(call->frame, values);
  sl_end_stack_frame(call->L, entry_count);
  return values;
}

// Handles the exit of `call->function`, and runs each continuation that it requests. Returns the
// final results or an abrupt completion.
static sonde_value run_continuations(sl_c_call *call) {
  for (;; run_on_native_stack(call)) {
    if (call->exit_kind == SL_C_RETURNS)
      return pop_results(call->frame, call->L, call->result_count);
    if (call->exit_kind == SL_C_THROWS) return call->thrown;
    if (call->exit_kind == SL_C_YIELDS) {
      sonde_value values = SL_TRY(yield_values(call));
      if (!call->continuation) return values;
      SL_TRY(push_results(call->frame, call->L, values));
    }
  }
}

// The general case of call_c_function after `call->function` has exited. `first` is the stack
// offset of the function's first entry.
[[gnu::noinline]] static sonde_value finish_c_function(sl_c_call *call, ptrdiff_t first) {
  sonde_value outcome = run_continuations(call);
  if (call->L->closable <= first) return outcome;
  if (!sonde_is_abrupt(outcome)) outcome = sonde_complete(SONDE_RETURN, outcome);
  outcome = sl_close_entries(call->frame, call->L, first, sl_get_scratch_slot(call), outcome);
  return sonde_completion_of(outcome) == SONDE_RETURN ? sonde_payload(outcome) : outcome;
}

// Calls `function` with the stack entries from `arguments` to `L->top` as its arguments.
SONDE_INLINE sonde_value call_c_function(sonde_frame *frame, lua_State *L, lua_CFunction function,
                                         sl_native *native, sl_entry *arguments) {
  ptrdiff_t outer_size = (char *)arguments - (char *)L->base; // the stack may move
  sl_c_call call; // not zero-initialized, because clearing the large `jump_buffer` is slow
  call.outer = L->call;
  call.L = L;
  call.frame = frame;
  call.native = native;
  call.function = function;
  call.continuation = nullptr;
  call.scratch_slot = nullptr;
  L->call = &call;
  L->base = arguments;

  run_on_native_stack(&call);
  sonde_value outcome;
  if (SONDE_UNLIKELY(call.exit_kind != SL_C_RETURNS || call.result_count > 1 || L->closable)) {
    outcome = finish_c_function(&call, L->base - L->bottom);
  } else {
    outcome = call.result_count ? sl_get_entry(&L->top[-1]) : sl_make_empty_results();
  }

  L->call = call.outer;
  L->top = L->base;
  L->base = (sl_entry *)((char *)L->base - outer_size);
  return outcome;
}

static sonde_value execute_adapter(sonde_frame *frame) {
  lua_State *L = &sl_get_state(frame)->running->c;
  if (!sl_reserve_stack(L, (size_t)frame->argument_count + LUA_MINSTACK))
    return sonde_overflow(frame, sonde_frame_top(frame));
  const sonde_slot *slots = frame->slots;
  size_t count = frame->argument_count;
  sl_entry *arguments = L->top;
  L->top += count;
  for (size_t i = 0; i < count; i++) sl_set_entry(&arguments[i], sonde_load(&slots[i]));
  sl_native *native = sonde_as_pointer(sonde_load(&slots[-1]));
  return call_c_function(frame, L, native->c_function, native, arguments);
}

sonde_value sl_run_c_function(sonde_frame *frame, lua_CFunction function, sonde_value arguments) {
  lua_State *L = &sl_get_state(frame)->running->c;
  SL_TRY(push_results(frame, L, arguments));
  size_t count = arguments.type == SL_RESULTS ? arguments.bits : 1;
  return call_c_function(frame, L, function, nullptr, L->top - count);
}

// The arguments are the text, as light userdata, and whether the warning continues.
static int invoke_warning_function(lua_State *L) {
  const sl_c_state *c = &L->state->c;
  c->warn(c->warn_data, sonde_as_pointer(sl_get_entry(&L->base[0])),
          sl_is_true(sl_get_entry(&L->base[1])));
  return 0;
}

sonde_value sl_call_warning_function(sonde_frame *frame, const char *text, bool continues) {
  sl_coroutine *running = sl_get_state(frame)->running;
  running->non_yieldable_depth++;
  sonde_value outcome = sl_run_c_function(
      frame, invoke_warning_function,
      SL_RETURN_VALUES(frame, sonde_pointer(SL_LIGHT_USERDATA, text), sonde_boolean(continues)));
  running->non_yieldable_depth--;
  return sonde_is_abrupt(outcome) ? outcome : sonde_null();
}

static sonde_value make_adapter(sonde_frame *frame, lua_CFunction function,
                                uint32_t upvalue_count) {
  sonde_value value = SL_TRY(sl_make_native(frame, execute_adapter, upvalue_count));
  ((sl_native *)sonde_as_pointer(value))->c_function = function;
  return value;
}

sonde_value sl_make_c_function(sonde_frame *frame, lua_CFunction function, uint32_t upvalue_count) {
  if (upvalue_count > 0) return make_adapter(frame, function, upvalue_count);

  // Functions without upvalues are interned by address, so that they compare equal.
  sl_c_state *c = &sl_get_state(frame)->c;
  if (!c->functions) c->functions = sl_as_table(SL_TRY(sl_make_table(frame, 0, 0)));
  sonde_value address = sonde_value_of(SL_LIGHT_USERDATA, (uintptr_t)function);
  sonde_value value = sl_table_get(c->functions, address);
  if (!sl_is_nil(value)) return value;
  const sl_native *builtin = sl_find_shared_builtin(function);
  value = builtin ? sonde_pointer(SL_NATIVE, builtin) : SL_TRY(make_adapter(frame, function, 0));
  SL_TRY(sl_set_raw_value(frame, c->functions, address, value));
  return value;
}
