// The C API functions for stack indices and stack manipulation.
#include "api/internal.h"

static sl_entry *get_entry_at(const lua_State *L, int index) {
  return index > 0 ? &L->base[index - 1] : &L->top[index];
}

void sl_set_value_at(lua_State *L, int index, sonde_value value) {
  if (index > LUA_REGISTRYINDEX) {
    sl_set_entry(get_entry_at(L, index), value);
  } else {
    sl_set_field(sl_get_upvalue_at(L, index), value);
  }
}

int lua_gettop(lua_State *L) {
  return (int)(L->top - L->base);
}

int lua_absindex(lua_State *L, int idx) {
  return idx < 0 && idx > LUA_REGISTRYINDEX ? lua_gettop(L) + 1 + idx : idx;
}

// Grows the stack, and returns whether the host's allocator has granted the memory. lua_checkstack
// cannot raise an error, so a termination during the collection is left to the next poll.
[[gnu::noinline]] static bool grow_stack_checked(lua_State *L, size_t count) {
  sl_host_memory *host = &L->state->heap.host;
  if (!sl_grow_stack(L, count)) return false;
  if (host->rejected_size > 0) (void)SL_RUN_IN_CONTEXT(L, sl_force_collection(sl_get_api_frame(L)));
  if (host->rejected_size == 0) return true;
  sl_clear_rejected_requests(host);
  return false;
}

int lua_checkstack(lua_State *L, int n) {
  return n <= L->end - L->top || grow_stack_checked(L, (size_t)n);
}

// Closes the to-be-closed entries at stack offset `first` and above.
static void close_entries(lua_State *L, ptrdiff_t first) {
  sonde_slot *scratch_slot = sl_get_scratch_slot(sl_get_running_call(L));
  sl_throw_if_abrupt(L,
                     SL_RUN_AS_THREAD(L, sl_close_entries, L, first, scratch_slot, sonde_null()));
}

// Pushes `count` nils. If `count` is negative, pops `-count` entries instead, closing any
// to-be-closed values among them.
[[gnu::noinline]] static void adjust_stack_top(lua_State *L, ptrdiff_t count) {
  if (count > 0) sl_count_api_byte_steps(L, (size_t)count * sizeof(sl_field));
  for (; count > 0; count--) sl_push_value(L, sonde_null());
  ptrdiff_t new_size = L->top - L->bottom + count;
  if (L->closable > new_size) close_entries(L, new_size);
  L->top += count;
}

void lua_settop(lua_State *L, int idx) {
  ptrdiff_t count = idx < 0 ? idx + 1 : idx - (L->top - L->base);
  if (SONDE_LIKELY(count <= 0 && !L->closable)) {
    L->top += count;
  } else {
    adjust_stack_top(L, count);
  }
}

void lua_pushvalue(lua_State *L, int idx) {
  sl_push_value(L, sl_get_value_at(L, idx));
}

void lua_copy(lua_State *L, int fromidx, int toidx) {
  sl_set_value_at(L, toidx, sl_get_value_at(L, fromidx));
}

// Rotates the entries from `entries` to the top by following each cycle of the permutation once.
[[gnu::noinline]] static void rotate_entries(lua_State *L, sl_entry *entries, int n) {
  ptrdiff_t count = L->top - entries, shift = n < 0 ? count + n : n;
  sl_count_api_byte_steps(L, (size_t)count * sizeof(sl_field));
  for (ptrdiff_t start = 0, moved = 0; moved < count; start++) {
    sonde_value carried = sl_get_entry(&entries[start]);
    ptrdiff_t position = start;
    do {
      position += position + shift < count ? shift : shift - count;
      sonde_value displaced = sl_get_entry(&entries[position]);
      sl_set_entry(&entries[position], carried);
      carried = displaced;
      moved++;
    } while (position != start);
  }
}

// lua_insert and lua_remove rotate a few entries by one position.
void lua_rotate(lua_State *L, int idx, int n) {
  sl_entry *first = get_entry_at(L, idx), *last = L->top - 1;
  if ((n != 1 && n != -1) || (size_t)(last - first + 1) >= SL_BYTES_PER_STEP / sizeof(sl_field)) {
    rotate_entries(L, first, n);
    return;
  }
  sl_entry *entry = n > 0 ? last : first, *end = n > 0 ? first : last;
  sonde_value carried = sl_get_entry(entry);
  for (; entry != end; entry -= n) sl_set_entry(entry, sl_get_entry(entry - n));
  sl_set_entry(end, carried);
}

void lua_xmove(lua_State *from, lua_State *to, int n) {
  if (from == to) return;
  sl_count_api_byte_steps(from, (size_t)n * sizeof(sl_field));
  for (int i = n; i > 0; i--) sl_push_value(to, sl_get_value_at(from, -i));
  from->top -= n;
}

void lua_toclose(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  if (!sl_is_true(value)) return;
  if (sl_is_nil(sl_get_metamethod(L->state, value, SL_NAME_CLOSE))) {
    sl_throw_completion(
        L, sl_raise_runtime_error(sl_get_api_frame(L),
                                  "variable '(C temporary)' got a non-closable value"));
  }
  sl_entry *entry = get_entry_at(L, idx);
  entry->previous_closable = L->closable;
  L->closable = (uint32_t)(entry - L->bottom + 1);
}

void lua_closeslot(lua_State *L, int idx) {
  close_entries(L, get_entry_at(L, idx) - L->bottom);
  sl_set_value_at(L, idx, sonde_null());
}
