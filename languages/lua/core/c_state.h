// Per-state and per-coroutine data for C modules. The code in api/ updates it, and the collector
// marks it.
#ifndef SL_C_STATE_H
#define SL_C_STATE_H

#include "core/object.h"

// A value on a coroutine's C API stack.
typedef struct sl_entry {
  uint64_t bits;
  uint8_t type;
  uint32_t previous_closable; // for a to-be-closed entry: the previous `lua_State.closable`
} sl_entry;

// The C API state of a coroutine. Its stack is allocated in the Lua heap on first use, and may move
// when it grows. Lua functions never use this stack: arguments and results are copied in and out.
struct lua_State {
  sl_entry *top;  // the first free entry
  sl_entry *base; // the entry at stack index 1
  sl_entry *bottom, *end;
  struct sl_c_call *call; // the innermost C function call in progress in this coroutine
  sl_state *state;
  uint32_t closable; // 1 + the offset from `bottom` of the last to-be-closed entry, or 0 if none
};

typedef void *sl_allocator_fn(void *data, void *block, size_t old_size, size_t size);
typedef void sl_warning_fn(void *data, const char *text, int continues);

typedef struct sl_ffi_state {
  sl_table *metatable; // metatable of the userdata that own types and callbacks, or nullptr
  int error_number;    // errno after the last foreign call
} sl_ffi_state;

static constexpr size_t SL_FUNCTION_CACHE_SIZE = 8;

typedef struct sl_c_state {
  // For a state from lua_newstate, the call that represents the host; see core/host_state.h.
  // Otherwise nullptr.
  struct sl_c_call *host_call;
  sl_ffi_state ffi;
  // maps the address of a C function without upvalues to its native function, or nullptr
  sl_table *functions;
  sl_native *function_cache[SL_FUNCTION_CACHE_SIZE]; // values of `functions`, indexed by address
  sl_c_function *panic;
  sl_allocator_fn *allocator; // nullptr selects the default allocator
  void *allocator_data;
  bool has_custom_warn;
  sl_warning_fn *warn; // used if `has_custom_warn`; nullptr discards warnings
  void *warn_data;
} sl_c_state;

SONDE_INLINE sonde_value sl_get_entry(const sl_entry *entry) {
  return sonde_value_of(entry->type, entry->bits);
}

SONDE_INLINE void sl_set_entry(sl_entry *entry, sonde_value value) {
  entry->bits = value.bits;
  entry->type = (uint8_t)value.type;
}

// While Lua code runs or the coroutine is suspended, its API stack appears empty, and C can use it
// to pass values. sl_begin_stack_frame hides the current entries and returns their count.
// sl_end_stack_frame discards any entries pushed since, and restores the `count` hidden entries.
SONDE_INLINE ptrdiff_t sl_begin_stack_frame(lua_State *L) {
  ptrdiff_t count = L->top - L->base;
  L->base = L->top;
  return count;
}

SONDE_INLINE void sl_end_stack_frame(lua_State *L, ptrdiff_t count) {
  L->top = L->base;
  L->base -= count;
}

#endif
