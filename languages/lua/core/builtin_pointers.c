#include "core/builtin_pointers.h"
#include "core/error.h"
#include "core/thread_switch.h"
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

typedef struct builtin {
  sonde_native_fn *function;
  const sl_native *shared_native; // nullptr if each state allocates its own instances
  bool has_upvalues;
} builtin;

// clang-format off
#define REPEAT_16_TIMES(X, high)                                                       \
  X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7) \
  X(high##8) X(high##9) X(high##A) X(high##B) X(high##C) X(high##D) X(high##E) X(high##F)
#define FOR_EACH_INDEX(X)                                                                    \
  REPEAT_16_TIMES(X, 0x0) REPEAT_16_TIMES(X, 0x1) REPEAT_16_TIMES(X, 0x2) REPEAT_16_TIMES(X, 0x3) \
  REPEAT_16_TIMES(X, 0x4) REPEAT_16_TIMES(X, 0x5) REPEAT_16_TIMES(X, 0x6) REPEAT_16_TIMES(X, 0x7) \
  REPEAT_16_TIMES(X, 0x8) REPEAT_16_TIMES(X, 0x9) REPEAT_16_TIMES(X, 0xA) REPEAT_16_TIMES(X, 0xB) \
  REPEAT_16_TIMES(X, 0xC) REPEAT_16_TIMES(X, 0xD) REPEAT_16_TIMES(X, 0xE) REPEAT_16_TIMES(X, 0xF)
// clang-format on

constexpr size_t MAX_BUILTIN_COUNT = 256;

// Elements are appended under `builtins_lock`, and never change. The sequentially consistent
// increment of `builtin_count` publishes each element to the threads that load it.
static builtin builtins[MAX_BUILTIN_COUNT];
static atomic_size_t builtin_count;
static pthread_mutex_t builtins_lock = PTHREAD_MUTEX_INITIALIZER;

// Runs `function` in a frame that replaces `frame`, with the entries of `L` as its arguments.
static sonde_value run_builtin(sonde_frame *frame, const lua_State *L, sonde_native_fn *function) {
  size_t count = (size_t)(L->top - L->base);
  sonde_slot *top = sonde_frame_top(frame);
  sonde_slot *slots = sonde_window_open(
      frame, top, 0, 1 + count + SONDE_MAX_FRAME_ROOTS + SONDE_RESERVED_SLOT_COUNT);
  if (!slots) return sonde_overflow(frame, top);
  slots[0] = frame->slots[-1];
  for (size_t i = 0; i < count; i++) sonde_store(&slots[1 + i], sl_get_entry(&L->base[i]));
  sonde_frame replacement = *frame;
  replacement.slots = slots + 1;
  replacement.argument_count = (uint32_t)count;
  replacement.root_count = 0;
  sonde_value results = function(&replacement);
  sonde_window_close(frame, top, slots);
  return results;
}

[[gnu::noinline]] static int call_builtin(lua_State *L, const builtin *callee) {
  const sl_c_call *call = sl_get_running_call(L);
  if (callee->has_upvalues && (call->L != L || !call->native || !call->native->upvalue_count)) {
    sl_throw_completion(
        L, sl_raise_error(call->frame, "attempt to call a library function without its upvalues"));
  }
  return sl_push_results(L, SL_RUN_AS_THREAD(L, run_builtin, L, callee->function));
}

#define DEFINE_ENTRY_POINT(index)                 \
  static int call_builtin_##index(lua_State *L) { \
    return call_builtin(L, &builtins[index]);     \
  }
FOR_EACH_INDEX(DEFINE_ENTRY_POINT)

#define LIST_ENTRY_POINT(index) call_builtin_##index,
static sl_c_function *const entry_points[MAX_BUILTIN_COUNT] = {FOR_EACH_INDEX(LIST_ENTRY_POINT)};

sl_c_function *sl_get_builtin_pointer(const sl_native *native) {
  // A named builtin without upvalues is an sl_function_entry.
  const sl_native *shared_native = native->name && !native->upvalue_count ? native : nullptr;
  pthread_mutex_lock(&builtins_lock);
  size_t index = 0, count = builtin_count;
  while (index < count && (builtins[index].function != native->function ||
                           builtins[index].shared_native != shared_native)) {
    index++;
  }
  if (index == count) {
    assert(count < MAX_BUILTIN_COUNT);
    builtins[index] = (builtin){native->function, shared_native, native->upvalue_count > 0};
    builtin_count++;
  }
  pthread_mutex_unlock(&builtins_lock);
  return entry_points[index];
}

const sl_native *sl_find_shared_builtin(sl_c_function *function) {
  for (size_t index = 0, count = builtin_count; index < count; index++) {
    if (entry_points[index] == function) return builtins[index].shared_native;
  }
  return nullptr;
}
