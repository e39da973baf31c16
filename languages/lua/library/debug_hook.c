// debug.sethook and debug.gethook. debug.sethook installs a C hook, call_lua_hook, which looks up
// the coroutine's Lua hook function in a registry table and calls it.
#include "core/c_adapter.h"
#include "library/debug.h"
#include "tooling/hooks.h"
#include <string.h>

static const struct {
  char letter;
  int mask;
} mask_letters[] = {{'c', LUA_MASKCALL}, {'r', LUA_MASKRET}, {'l', LUA_MASKLINE}};

constexpr size_t LETTER_COUNT = sizeof mask_letters / sizeof *mask_letters;

static sonde_value get_hook_table(sonde_frame *frame) {
  sl_table *registry = sl_get_state(frame)->registry;
  sonde_value table = SL_TRY(sl_get_named_field(frame, registry, "_HOOKKEY"));
  if (table.type == SL_TABLE) return table;
  table = SL_TRY(sl_make_weak_table(frame, "k"));
  SL_TRY(sl_set_named_field(frame, registry, "_HOOKKEY", table));
  return table;
}

static sonde_value get_hook_function(sonde_frame *frame, const sl_coroutine *coroutine) {
  const sl_table *functions = sl_as_table(SL_TRY(get_hook_table(frame)));
  return sl_table_get(functions, sonde_pointer(SL_THREAD, coroutine));
}

static void call_lua_hook(lua_State *L, lua_Debug *event) {
  static const char *const names[] = {
      [LUA_HOOKCALL] = "call",   [LUA_HOOKRET] = "return",         [LUA_HOOKLINE] = "line",
      [LUA_HOOKCOUNT] = "count", [LUA_HOOKTAILCALL] = "tail call",
  };
  sonde_frame *frame = sl_get_api_frame(L);
  sonde_value function = sl_check_result(L, get_hook_function(frame, sl_get_coroutine(L)));
  // A new coroutine inherits the C hook, but has no Lua hook function in the registry table.
  if (!sl_is_function(function)) return;
  sonde_value name = sl_check_result(L, sl_make_c_string(frame, names[event->event]));
  sonde_value line = event->currentline < 0 ? sonde_null() : sonde_integer(event->currentline);
  sl_throw_if_abrupt(L, SL_CALL_FUNCTION(frame, function, name, line));
}

sonde_value sl_builtin_debug_sethook(sonde_frame *frame) {
  sl_target_thread target = sl_get_target_thread(frame);
  sonde_value function = sl_get_argument(frame, target.next_argument);
  int mask = 0, count = 0;
  if (!sl_is_nil(function)) {
    const char *mask_string = SL_CHECK_C_STRING(frame, target.next_argument + 1);
    SL_TRY(sl_check_function(frame, target.next_argument));
    count = (int)SL_GET_INTEGER_OR(frame, target.next_argument + 2, 0);
    mask = LUA_MASKCOUNT;
    for (size_t i = 0; i < LETTER_COUNT; i++) {
      if (strchr(mask_string, mask_letters[i].letter)) mask |= mask_letters[i].mask;
    }
  }
  sl_table *functions = sl_as_table(SL_TRY(get_hook_table(frame)));
  SL_TRY(sl_set_raw_value(frame, functions, sonde_pointer(SL_THREAD, target.coroutine), function));
  sl_set_hook(target.coroutine, call_lua_hook, mask, count);
  return sl_make_empty_results();
}

sonde_value sl_builtin_debug_gethook(sonde_frame *frame) {
  const sl_coroutine *coroutine = sl_get_target_thread(frame).coroutine;
  const sl_hook *hook = &coroutine->hook;
  if (!hook->function) return sonde_null();
  char mask[LETTER_COUNT];
  size_t length = 0;
  for (size_t i = 0; i < LETTER_COUNT; i++) {
    if (hook->mask & mask_letters[i].mask) mask[length++] = mask_letters[i].letter;
  }
  sonde_value function =
      SL_TRY(hook->function == call_lua_hook ? get_hook_function(frame, coroutine)
                                             : sl_make_c_string(frame, "external hook"));
  sonde_value text = SL_TRY(sl_make_string(frame, mask, length));
  return SL_RETURN_VALUES(frame, function, text, sonde_integer(hook->count));
}
