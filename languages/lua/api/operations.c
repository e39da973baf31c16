// The C API functions for indexing, metatables and operators. Operands stay on the stack until any
// metamethod has returned.
#include "api/internal.h"

// Replaces the top `count` entries with `result`. Returns the LUA_T* type code of `result`.
SONDE_INLINE int replace_operands(lua_State *L, int count, sonde_value result) {
  sl_throw_if_abrupt(L, result);
  if (count == 0) {
    sl_push_value(L, result);
  } else {
    L->top -= count - 1;
    sl_set_entry(&L->top[-1], result);
  }
  return sl_get_type_code(result);
}

SONDE_INLINE sl_table *get_table_at(const lua_State *L, int index) {
  return sl_as_table(sl_get_value_at(L, index));
}

SONDE_INLINE sonde_value get_globals(const lua_State *L) {
  return sl_table_get_integer(L->state->registry, LUA_RIDX_GLOBALS);
}

[[gnu::noinline]] static int get_value_slow_path(lua_State *L, sonde_value object, sonde_value key,
                                                 int operand_count) {
  return replace_operands(L, operand_count, SL_RUN_AS_THREAD(L, sl_get_indexed_value, object, key));
}

SONDE_INLINE int get_indexed_value(lua_State *L, sonde_value object, sonde_value key,
                                   int operand_count) {
  if (SONDE_LIKELY(object.type == SL_TABLE)) {
    const sl_table *table = sl_as_table(object);
    sonde_value value = sonde_payload(sl_get_raw_value(table, key));
    if (SONDE_LIKELY(!sl_is_nil(value)) ||
        sl_is_metamethod_absent(table->metatable, SL_NAME_INDEX)) {
      sl_count_api_string_steps(L, key);
      return replace_operands(L, operand_count, value);
    }
  }
  return get_value_slow_path(L, object, key, operand_count);
}

int lua_getglobal(lua_State *L, const char *name) {
  sonde_value key = sl_make_key(L, name);
  return get_indexed_value(L, get_globals(L), key, 0);
}

int lua_gettable(lua_State *L, int idx) {
  return get_indexed_value(L, sl_get_value_at(L, idx), sl_get_value_at(L, -1), 1);
}

int lua_getfield(lua_State *L, int idx, const char *k) {
  sonde_value key = sl_make_key(L, k);
  return get_indexed_value(L, sl_get_value_at(L, idx), key, 0);
}

int lua_geti(lua_State *L, int idx, lua_Integer n) {
  return get_indexed_value(L, sl_get_value_at(L, idx), sonde_integer(n), 0);
}

int lua_rawget(lua_State *L, int idx) {
  sl_count_api_string_steps(L, sl_get_value_at(L, -1));
  return replace_operands(L, 1, sl_get_raw_value(get_table_at(L, idx), sl_get_value_at(L, -1)));
}

int lua_rawgeti(lua_State *L, int idx, lua_Integer n) {
  return replace_operands(L, 0, sl_table_get_integer(get_table_at(L, idx), n));
}

int lua_rawgetp(lua_State *L, int idx, const void *p) {
  return replace_operands(L, 0,
                          sl_table_get(get_table_at(L, idx), sonde_pointer(SL_LIGHT_USERDATA, p)));
}

// Returns the field of `table` that a store to `key` overwrites without any other effect, or
// nullptr. A store to a table that the method cache references may have to flush that cache.
SONDE_INLINE sl_field *find_existing_field(const sl_table *table, sonde_value key) {
  sl_field *field = nullptr;
  if (key.type == SL_SHORT_STRING) {
    int32_t index = sl_shape_find_string(table->shape, sl_as_string(key));
    if (index != SL_NO_INDEX && !sl_table_is_prototype(table)) field = &table->values[index];
  } else if (key.type == SONDE_INTEGER && sl_is_in_array(table, sonde_as_integer(key))) {
    field = &table->array[sonde_as_integer(key) - 1];
  }
  return field && field->type != SONDE_NULL ? field : nullptr;
}

// The following three functions assign the value at the top of the stack to `key`, then pop
// `operand_count` entries.

[[gnu::noinline]] static void set_value_slow_path(lua_State *L, sonde_value object, sonde_value key,
                                                  int operand_count) {
  sl_throw_if_abrupt(
      L, SL_RUN_AS_THREAD(L, sl_set_indexed_value, object, key, sl_get_value_at(L, -1)));
  L->top -= operand_count;
}

[[gnu::noinline]] static void set_raw_value(lua_State *L, sl_table *table, sonde_value key,
                                            int operand_count) {
  sl_throw_if_abrupt(L, sl_set_raw_value(sl_get_api_frame(L), table, key, sl_get_value_at(L, -1)));
  L->top -= operand_count;
}

SONDE_INLINE void set_indexed_value(lua_State *L, sonde_value object, sonde_value key,
                                    int operand_count) {
  sl_table *table = sl_as_table(object);
  sl_field *field = object.type == SL_TABLE ? find_existing_field(table, key) : nullptr;
  if (field) {
    sl_set_field(field, sl_get_value_at(L, -1));
    L->top -= operand_count;
  } else if (object.type == SL_TABLE &&
             sl_is_metamethod_absent(table->metatable, SL_NAME_NEWINDEX)) {
    set_raw_value(L, table, key, operand_count);
  } else {
    set_value_slow_path(L, object, key, operand_count);
  }
}

void lua_setglobal(lua_State *L, const char *name) {
  sonde_value key = sl_make_key(L, name);
  set_indexed_value(L, get_globals(L), key, 1);
}

void lua_settable(lua_State *L, int idx) {
  set_indexed_value(L, sl_get_value_at(L, idx), sl_get_value_at(L, -2), 2);
}

void lua_setfield(lua_State *L, int idx, const char *k) {
  sonde_value key = sl_make_key(L, k);
  set_indexed_value(L, sl_get_value_at(L, idx), key, 1);
}

void lua_seti(lua_State *L, int idx, lua_Integer n) {
  set_indexed_value(L, sl_get_value_at(L, idx), sonde_integer(n), 1);
}

void lua_rawset(lua_State *L, int idx) {
  set_raw_value(L, get_table_at(L, idx), sl_get_value_at(L, -2), 2);
}

void lua_rawseti(lua_State *L, int idx, lua_Integer n) {
  if (!sl_table_set_integer(L->state, get_table_at(L, idx), n, sl_get_value_at(L, -1)))
    sl_throw_memory_error(L);
  L->top--;
}

void lua_rawsetp(lua_State *L, int idx, const void *p) {
  set_raw_value(L, get_table_at(L, idx), sonde_pointer(SL_LIGHT_USERDATA, p), 1);
}

[[gnu::noinline]] static int push_next_entry_slow_path(lua_State *L, int idx) {
  sonde_value entry = sl_check_result(
      L, sl_get_next_entry(sl_get_api_frame(L), get_table_at(L, idx), sl_get_value_at(L, -1)));
  L->top--;
  if (sl_is_nil(entry)) return false;
  sl_push_value(L, sl_get_field(&L->state->results[0]));
  sl_push_value(L, sl_get_field(&L->state->results[1]));
  return true;
}

// Returns the iteration position after `key`, or SIZE_MAX if sl_table_find_position_after is
// needed.
SONDE_INLINE size_t get_position_after(const sl_table *table, sonde_value key) {
  if (key.type == SL_SHORT_STRING) {
    int32_t index = sl_shape_find_string(table->shape, sl_as_string(key));
    return index == SL_NO_INDEX ? SIZE_MAX : table->array_size + (size_t)index + 1;
  }
  if (key.type == SONDE_INTEGER && sl_is_in_array(table, sonde_as_integer(key))) return key.bits;
  return sl_is_nil(key) ? 0 : SIZE_MAX;
}

int lua_next(lua_State *L, int idx) {
  const sl_table *table = get_table_at(L, idx);
  sonde_value key = sl_get_value_at(L, -1), value;
  size_t position = get_position_after(table, key);
  if (position == SIZE_MAX || sonde_steps_watched(sl_get_api_frame(L)))
    return push_next_entry_slow_path(L, idx);
  if (!sl_table_get_next_entry(table, position, &key, &value)) {
    L->top--;
    return false;
  }
  sl_set_entry(&L->top[-1], key);
  sl_push_value(L, value);
  return true;
}

int lua_getmetatable(lua_State *L, int objindex) {
  const sl_table *metatable = sl_get_metatable(L->state, sl_get_value_at(L, objindex));
  if (metatable) sl_push_value(L, sl_table_to_value(metatable));
  return metatable != nullptr;
}

int lua_setmetatable(lua_State *L, int objindex) {
  sl_table *metatable = sl_is_nil(sl_get_value_at(L, -1)) ? nullptr : get_table_at(L, -1);
  if (!sl_set_metatable(L->state, sl_get_value_at(L, objindex), metatable))
    sl_throw_memory_error(L);
  L->top--;
  return true;
}

int lua_getiuservalue(lua_State *L, int idx, int n) {
  const sl_field *field = sl_get_user_value(sonde_as_pointer(sl_get_value_at(L, idx)), n);
  int type = replace_operands(L, 0, field ? sl_get_field(field) : sonde_null());
  return field ? type : LUA_TNONE;
}

int lua_setiuservalue(lua_State *L, int idx, int n) {
  sl_field *field = sl_get_user_value(sonde_as_pointer(sl_get_value_at(L, idx)), n);
  if (field) sl_set_field(field, sl_get_value_at(L, -1));
  L->top--;
  return field != nullptr;
}

static bool has_metatable(const lua_State *L, sonde_value left, sonde_value right) {
  return sl_get_metatable(L->state, left) || sl_get_metatable(L->state, right);
}

void lua_arith(lua_State *L, int op) {
  static_assert(SL_NAME_BNOT - SL_NAME_ADD == LUA_OPBNOT, "the operators are in the API's order");
  int count = op == LUA_OPUNM || op == LUA_OPBNOT ? 1 : 2;
  sl_name operation = (sl_name)(SL_NAME_ADD + op);
  sonde_value left = sl_get_value_at(L, -count), right = sl_get_value_at(L, -1);
  replace_operands(L, count,
                   SL_RUN_OPERATION(L, has_metatable(L, left, right), sl_perform_arithmetic,
                                    operation, left, right));
}

static bool has_valid_indices(lua_State *L, int left, int right) {
  return sl_is_valid_index(L, left) && sl_is_valid_index(L, right);
}

int lua_rawequal(lua_State *L, int idx1, int idx2) {
  sonde_value left = sl_get_value_at(L, idx1), right = sl_get_value_at(L, idx2);
  if (sl_is_nil(left) && !has_valid_indices(L, idx1, idx2)) return false;
  if (right.type == SL_LONG_STRING) sl_count_api_string_steps(L, left);
  return sl_is_raw_equal(left, right);
}

int lua_compare(lua_State *L, int idx1, int idx2, int op) {
  if (!has_valid_indices(L, idx1, idx2)) return false;
  sonde_value left = sl_get_value_at(L, idx1), right = sl_get_value_at(L, idx2);
  bool may_call = !(sl_is_string(left) && sl_is_string(right)) && has_metatable(L, left, right);
  sonde_value result =
      op == LUA_OPEQ
          ? SL_RUN_OPERATION(L, may_call, sl_compare_values_equal, left, right)
          : SL_RUN_OPERATION(L, may_call, sl_compare_values_less, left, right, op == LUA_OPLE);
  return sl_is_true(sl_check_result(L, result));
}

void lua_len(lua_State *L, int idx) {
  sonde_value value = sl_get_value_at(L, idx);
  sl_push_value(L,
                SL_RUN_OPERATION(L, sl_get_metatable(L->state, value), sl_get_value_length, value));
}

// `parts` needs no GC root: the operands stay on the stack, and a partial result is not used after
// it is passed to a metamethod.
void lua_concat(lua_State *L, int n) {
  constexpr int MAX_PARTS = 64;
  if (n == 0) lua_pushliteral(L, "");
  while (n > 1) {
    sonde_slot parts[MAX_PARTS];
    int count = n < MAX_PARTS ? n : MAX_PARTS;
    bool may_call = false;
    for (int i = 0; i < count; i++) {
      sonde_value part = sl_get_value_at(L, i - count);
      sonde_store(&parts[i], part);
      may_call |= !sl_is_string(part) && !sl_is_number(part);
    }
    sonde_value joined = sl_check_result(
        L, SL_RUN_OPERATION(L, may_call, sl_concatenate_slots, parts, (uint32_t)count));
    L->top -= count;
    sl_push_new_object(L, joined);
    n -= count - 1;
  }
}
