#include "library/standalone.h"
#include "core/debug_info.h"
#include "core/table_length.h"
#include "library/load.h"
#include "library/traceback.h"
#include <luaconf.h>
#include <stdlib.h>
#include <string.h>

sonde_value sl_handle_uncaught_error(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  sonde_value error = sl_get_argument(frame, 1);
  if (!sl_is_string(error) && !sl_is_number(error)) {
    sonde_value method = sl_get_metamethod(state, error, SL_NAME_TOSTRING);
    if (!sl_is_nil(method)) {
      sonde_value text = sl_get_first_result(state, SL_TRY(SL_CALL_FUNCTION(frame, method, error)));
      if (sl_is_string(text)) return text;
    }
    error =
        SL_TRY(sl_format_string(frame, "(error object is a %s value)", sl_get_type_name(error)));
  }
  return sl_format_traceback(frame, error, sl_get_frame_at_level(frame, 1));
}

static sonde_value set_argument(sonde_frame *frame, sl_table *table, int index, const char *text) {
  return sl_set_raw_value(frame, table, sonde_integer(index),
                          SL_TRY(sl_make_c_string(frame, text)));
}

// Returns how many strings the launcher's argument `text` begins, if lua5.4 has the same option, or
// else 0.
static int get_common_option_length(const char *text) {
  if (strcmp(text, "-e") == 0) return 2;
  return strncmp(text, "-e", 2) == 0 || strcmp(text, "--") == 0;
}

// Copies `arguments->values` to `out`, with `interpreter_path` in place of the launcher's name, and
// without the launcher's arguments that lua5.4 would reject. Returns the number of omitted strings.
static int replace_launcher(const sonde_arguments *arguments, const char *interpreter_path,
                            const char **out) {
  int count = 0, remaining_length = 0;
  out[count++] = interpreter_path;
  for (int i = 1; i < arguments->count; i++) {
    if (remaining_length == 0)
      remaining_length = i < arguments->script ? get_common_option_length(arguments->values[i]) : 1;
    if (remaining_length == 0) continue;
    out[count++] = arguments->values[i];
    remaining_length--;
  }
  return arguments->count - count;
}

sonde_value sl_set_arg_table(sonde_frame *frame, const sonde_arguments *arguments) {
  int origin = arguments->script < arguments->count ? arguments->script : 0;
  sonde_value table = SL_TRY(sl_make_table(frame, 0, 0));
  for (int i = 0; i < arguments->count; i++) {
    SL_TRY(set_argument(frame, sl_as_table(table), i - origin, arguments->values[i]));
  }
  return sl_set_named_field(frame, sl_as_table(SL_TRY(sl_check_globals(frame))), "arg", table);
}

sonde_value sl_set_arg_table_of_launcher(sonde_frame *frame, const sonde_arguments *arguments,
                                         const char *interpreter_path) {
  if (!interpreter_path || arguments->script == 0) return sl_set_arg_table(frame, arguments);
  const char **values = (const char **)calloc((size_t)arguments->count, sizeof *values);
  if (!values) return sl_raise_memory_error(frame);
  int omitted_count = replace_launcher(arguments, interpreter_path, values);
  sonde_value outcome =
      sl_set_arg_table(frame, &(sonde_arguments){arguments->count - omitted_count,
                                                 arguments->script - omitted_count, values});
  free((void *)values);
  return outcome;
}

sonde_value sl_get_script_arguments(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  sonde_value table =
      SL_TRY(sl_get_named_field(frame, sl_as_table(SL_TRY(sl_check_globals(frame))), "arg"));
  if (table.type != SL_TABLE) return sl_raise_error(frame, "'arg' is not a table");
  int64_t count = sl_table_get_length(state, sl_as_table(table));
  if (count > LUAI_MAXSTACK) return sl_raise_error(frame, "too many arguments to script");
  if (!sl_reserve_results(state, (size_t)count)) return sl_raise_memory_error(frame);
  for (int64_t i = 0; i < count; i++) {
    sl_set_field(&state->results[i], sl_table_get_integer(sl_as_table(table), i + 1));
  }
  return sl_make_results(state, (size_t)count);
}

sonde_value sl_load_lua_init(sonde_frame *frame) {
  const char *variable = secure_getenv("LUA_INIT_5_4") ? "LUA_INIT_5_4" : "LUA_INIT";
  const char *text = secure_getenv(variable);
  if (!text) return sonde_null();
  if (*text == '@') return sl_load_file(frame, text + 1, "bt", nullptr);
  sl_string *name = sl_as_string(SL_TRY(sl_format_string(frame, "=%s", variable)));
  return sl_load_chunk(frame, text, strlen(text), name, "bt");
}
