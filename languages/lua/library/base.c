// The base library. See also load.c, collectgarbage.c and nodes/base_intrinsics.c.
#include "library/base.h"
#include "core/debug_info.h"
#include "nodes/base_intrinsics.h"
#include <ctype.h>

static sonde_value call_fast_path(sonde_frame *frame, sl_fast_path_fn *fast_path) {
  return fast_path(sl_get_state(frame), frame->slots, frame->argument_count);
}

static bool is_fallback_sentinel(sonde_value value) {
  return value.type == sl_make_fallback_sentinel().type;
}

static sonde_value builtin_type(sonde_frame *frame) {
  SL_TRY(sl_check_argument_present(frame, 1));
  return call_fast_path(frame, sl_try_fast_type);
}

static sonde_value builtin_getmetatable(sonde_frame *frame) {
  SL_TRY(sl_check_argument_present(frame, 1));
  return call_fast_path(frame, sl_try_fast_getmetatable);
}

static sonde_value check_metatable_argument(sonde_frame *frame) {
  sonde_value metatable = sl_get_argument(frame, 2);
  if (metatable.type == SL_TABLE || (sl_is_nil(metatable) && frame->argument_count >= 2)) {
    return metatable;
  }
  return sl_raise_argument_type_error(frame, 2, "nil or table");
}

sonde_value sl_replace_metatable(sonde_frame *frame) {
  sonde_value value = sl_get_argument(frame, 1),
              metatable = SL_TRY(check_metatable_argument(frame));
  sl_table *table = sl_is_nil(metatable) ? nullptr : sl_as_table(metatable);
  return sl_set_metatable(sl_get_state(frame), value, table) ? value : sl_raise_memory_error(frame);
}

static sonde_value builtin_setmetatable(sonde_frame *frame) {
  sonde_value table = SL_TRY(sl_check_table(frame, 1));
  if (sl_is_nil(sl_get_metamethod(sl_get_state(frame), table, SL_NAME_METATABLE))) {
    return sl_replace_metatable(frame);
  }
  SL_TRY(check_metatable_argument(frame));
  return sl_raise_error(frame, "cannot change a protected metatable");
}

static sonde_value builtin_rawget(sonde_frame *frame) {
  const sl_table *table = SL_CHECK_TABLE(frame, 1);
  sonde_value key = SL_TRY(sl_check_argument_present(frame, 2));
  SL_TRY(sl_count_string_steps(frame, key));
  return sl_table_get(table, key);
}

static sonde_value builtin_rawset(sonde_frame *frame) {
  sl_table *table = SL_CHECK_TABLE(frame, 1);
  sonde_value key = SL_TRY(sl_check_argument_present(frame, 2));
  SL_TRY(sl_set_raw_value(frame, table, key, SL_TRY(sl_check_argument_present(frame, 3))));
  return sl_table_to_value(table);
}

static sonde_value builtin_rawequal(sonde_frame *frame) {
  sonde_value left = SL_TRY(sl_check_argument_present(frame, 1)),
              right = SL_TRY(sl_check_argument_present(frame, 2));
  SL_TRY(sl_count_equality_steps(frame, left, right));
  return sonde_boolean(sl_is_raw_equal(left, right));
}

static sonde_value builtin_rawlen(sonde_frame *frame) {
  sonde_value length = call_fast_path(frame, sl_try_fast_rawlen);
  return is_fallback_sentinel(length) ? sl_raise_argument_type_error(frame, 1, "table or string")
                                      : length;
}

static sonde_value builtin_select(sonde_frame *frame) {
  sonde_value count = call_fast_path(frame, sl_try_fast_select);
  if (!is_fallback_sentinel(count)) return count;
  int64_t index = SL_CHECK_INTEGER(frame, 1), end = frame->argument_count;
  if (index < 0) index += end;
  if (index < 1) return sl_raise_argument_error(frame, 1, "index out of range");
  return index < end ? sl_get_arguments_from(frame, (uint32_t)index + 1) : sl_make_empty_results();
}

// Iteration

static sonde_value builtin_next(sonde_frame *frame) {
  return sl_get_next_entry(frame, SL_CHECK_TABLE(frame, 1), sl_get_argument(frame, 2));
}

static const sl_function_entry next_builtin = SL_BUILTIN("next", builtin_next, nullptr);

static sonde_value builtin_pairs(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  sonde_value value = SL_TRY(sl_check_argument_present(frame, 1));
  sonde_value method = sl_get_metamethod(state, value, SL_NAME_PAIRS);
  if (sl_is_nil(method)) {
    return SL_RETURN_VALUES(frame, sl_builtin_to_value(&next_builtin), value, sonde_null());
  }
  size_t count = sl_expand_results(state, SL_TRY(sl_call_with_argument_list(frame, method, value)));
  for (; count < 3; count++) sl_set_field(&state->results[count], sonde_null());
  return sl_make_results(state, 3);
}

static sonde_value iterate_ipairs(sonde_frame *frame) {
  sonde_value index =
      sonde_integer(sl_apply_integer_operator(SL_NAME_ADD, SL_CHECK_INTEGER(frame, 2), 1));
  sonde_value value = SL_TRY(sl_get_indexed_value(frame, sl_get_argument(frame, 1), index));
  return sl_is_nil(value) ? value : SL_RETURN_VALUES(frame, index, value);
}

static const sl_function_entry ipairs_iterator =
    SL_BUILTIN("(ipairs iterator)", iterate_ipairs, nullptr);

static sonde_value builtin_ipairs(sonde_frame *frame) {
  sonde_value value = SL_TRY(sl_check_argument_present(frame, 1));
  sonde_value iterator = sl_builtin_to_value(&ipairs_iterator);
  return SL_RETURN_VALUES(frame, iterator, value, sonde_integer(0));
}

// Errors

sonde_value sl_raise_error_at_level(sonde_frame *frame, int64_t level, sonde_value error) {
  if (!sl_is_string(error) || level <= 0) return sl_raise_value(frame, error);
  SL_TRY(sl_count_stack_walk_steps(frame, frame, level));
  char position[SL_MAX_POSITION];
  sl_format_level_position(frame, level, position);
  sl_buffer message;
  sl_buffer_init(&message, frame);
  sl_buffer_add_c_string(&message, position);
  sl_buffer_add_value(&message, error);
  return sl_raise_value(frame, SL_TRY(sl_buffer_finish(&message)));
}

sonde_value sl_make_pcall_results(sonde_frame *frame, sonde_value outcome) {
  if (sonde_completion_of(outcome) == SONDE_ERROR) {
    return SL_RETURN_VALUES(frame, sonde_boolean(false), sonde_payload(outcome));
  }
  return sl_prepend_result(frame, sonde_boolean(true), SL_TRY(outcome));
}

static sonde_value builtin_assert(sonde_frame *frame) {
  if (sl_is_true(SL_TRY(sl_check_argument_present(frame, 1))))
    return sl_get_arguments_from(frame, 1);
  if (frame->argument_count < 2) return sl_raise_error(frame, "assertion failed!");
  return sl_raise_error_at_level(frame, 1, sl_get_argument(frame, 2));
}

static sonde_value builtin_error(sonde_frame *frame) {
  int64_t level = SL_GET_INTEGER_OR(frame, 2, 1);
  return sl_raise_error_at_level(frame, level, sl_get_argument(frame, 1));
}

static sonde_value builtin_pcall(sonde_frame *frame) {
  sonde_value function = SL_TRY(sl_check_argument_present(frame, 1));
  sonde_value arguments = SL_TRY(sl_get_arguments_from(frame, 2));
  return sl_make_pcall_results(frame,
                               sl_call_function_protected(frame, function, arguments, nullptr));
}

static sonde_value builtin_xpcall(sonde_frame *frame) {
  SL_TRY(sl_check_function(frame, 2));
  sonde_value function = sl_get_argument(frame, 1),
              arguments = SL_TRY(sl_get_arguments_from(frame, 3));
  return sl_make_pcall_results(
      frame, sl_call_function_protected(frame, function, arguments, &frame->slots[1]));
}

static sonde_value builtin_warn(sonde_frame *frame) {
  uint32_t count = frame->argument_count;
  SL_TRY(sl_check_string(frame, 1));
  for (uint32_t i = 2; i <= count; i++) SL_TRY(sl_check_string(frame, i));
  for (uint32_t i = 1; i <= count; i++)
    SL_TRY(sl_emit_warning(frame, SL_CHECK_C_STRING(frame, i), i < count));
  return sl_make_empty_results();
}

// Conversions

static sonde_value builtin_tostring(sonde_frame *frame) {
  return sl_to_string(frame, SL_TRY(sl_check_argument_present(frame, 1)));
}

constexpr int MAX_BASE = 36;

// Returns the value of the digit `byte`, or MAX_BASE if `byte` is not a digit in any base.
static unsigned get_digit_value(char byte) {
  if (byte >= '0' && byte <= '9') return (unsigned)(byte - '0');
  if (byte >= 'a' && byte <= 'z') return (unsigned)(byte - 'a') + 10;
  if (byte >= 'A' && byte <= 'Z') return (unsigned)(byte - 'A') + 10;
  return MAX_BASE;
}

static const char *skip_whitespace(const char *text) {
  while (isspace((unsigned char)*text)) text++;
  return text;
}

// Parses `text` as an integer in `base`, wrapping on overflow. Returns nil if `text` is malformed.
static sonde_value parse_integer_in_base(const sl_string *text, unsigned base) {
  const char *cursor = skip_whitespace(text->bytes);
  bool is_negative = *cursor == '-';
  if (is_negative || *cursor == '+') cursor++;
  const char *digits = cursor;
  uint64_t magnitude = 0;
  for (; get_digit_value(*cursor) < base; cursor++)
    magnitude = magnitude * base + get_digit_value(*cursor);
  if (cursor == digits || skip_whitespace(cursor) != text->bytes + text->length)
    return sonde_null();
  return sonde_integer((int64_t)(is_negative ? 0 - magnitude : magnitude));
}

static sonde_value builtin_tonumber(sonde_frame *frame) {
  if (sl_is_nil(sl_get_argument(frame, 2)))
    return sl_coerce_to_number(frame, SL_TRY(sl_check_argument_present(frame, 1)));
  int64_t base = SL_CHECK_INTEGER(frame, 2);
  sonde_value text = sl_get_argument(frame, 1);
  if (!sl_is_string(text)) return sl_raise_argument_type_error(frame, 1, "string");
  if (base < 2 || base > MAX_BASE) return sl_raise_argument_error(frame, 2, "base out of range");
  SL_TRY(sl_count_string_steps(frame, text));
  return parse_integer_in_base(sl_as_string(text), (unsigned)base);
}

// Ignores write errors and flushes standard output after each call, as `print` does in lua5.4.
static sonde_value builtin_print(sonde_frame *frame) {
  for (uint32_t i = 1; i <= frame->argument_count; i++) {
    const sl_string *text = sl_as_string(SL_TRY(sl_to_string(frame, sl_get_argument(frame, i))));
    SL_TRY(sl_count_byte_steps(frame, text->length));
    if (i > 1) sonde_write(frame, SONDE_STDOUT, "\t", 1);
    sonde_write(frame, SONDE_STDOUT, text->bytes, text->length);
  }
  sonde_write(frame, SONDE_STDOUT, "\n", 1);
  sonde_flush(frame, SONDE_STDOUT);
  return sl_make_empty_results();
}

sonde_value sl_open_base(sonde_frame *frame) {
  static const sl_function_entry functions[] = {
      SL_BUILTIN("assert", builtin_assert, sl_try_fast_assert),
      SL_BUILTIN("collectgarbage", sl_builtin_collectgarbage, nullptr),
      SL_BUILTIN("dofile", sl_builtin_dofile, nullptr),
      SL_BUILTIN("error", builtin_error, nullptr),
      SL_BUILTIN("getmetatable", builtin_getmetatable, sl_try_fast_getmetatable),
      SL_BUILTIN("ipairs", builtin_ipairs, nullptr),
      SL_BUILTIN("load", sl_builtin_load, nullptr),
      SL_BUILTIN("loadfile", sl_builtin_loadfile, nullptr),
      SL_BUILTIN("pairs", builtin_pairs, nullptr),
      SL_BUILTIN("pcall", builtin_pcall, nullptr),
      SL_BUILTIN("print", builtin_print, nullptr),
      SL_BUILTIN("rawequal", builtin_rawequal, sl_try_fast_rawequal),
      SL_BUILTIN("rawget", builtin_rawget, sl_try_fast_rawget),
      SL_BUILTIN("rawlen", builtin_rawlen, sl_try_fast_rawlen),
      SL_BUILTIN("rawset", builtin_rawset, nullptr),
      SL_BUILTIN("select", builtin_select, sl_try_fast_select),
      SL_BUILTIN("setmetatable", builtin_setmetatable, sl_try_fast_setmetatable),
      SL_BUILTIN("tonumber", builtin_tonumber, sl_try_fast_tonumber),
      SL_BUILTIN("tostring", builtin_tostring, sl_try_fast_tostring),
      SL_BUILTIN("type", builtin_type, sl_try_fast_type),
      SL_BUILTIN("warn", builtin_warn, nullptr),
      SL_BUILTIN("xpcall", builtin_xpcall, nullptr),
      {},
  };
  sl_state *state = sl_get_state(frame);
  sl_table *globals = sl_as_table(SL_TRY(sl_check_globals(frame)));
  constexpr size_t GLOBAL_COUNT = 64; // the standard globals, and some of the program's
  if (!sl_table_reserve_keys(state, globals, GLOBAL_COUNT)) return sl_raise_memory_error(frame);
  SL_TRY(sl_add_functions(frame, globals, functions, sonde_null()));
  SL_TRY(sl_set_named_field(frame, globals, "_G", sl_table_to_value(globals)));
  SL_TRY(sl_set_named_field(frame, globals, "_VERSION", sl_make_c_string(frame, "Lua 5.4")));
  SL_TRY(sl_set_named_field(frame, globals, "next", sl_builtin_to_value(&next_builtin)));
  state->next_function = sonde_as_pointer(sl_builtin_to_value(&next_builtin));
  state->ipairs_step = sonde_as_pointer(sl_builtin_to_value(&ipairs_iterator));
  return sl_table_to_value(globals);
}
