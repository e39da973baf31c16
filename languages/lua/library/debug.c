// The debug library.
#include "library/debug.h"
#include "library/base.h"
#include "library/load.h"
#include "library/traceback.h"
#include <stdlib.h>
#include <string.h>

sl_target_thread sl_get_target_thread(sonde_frame *frame) {
  sonde_value first = sl_get_argument(frame, 1);
  bool has_thread_argument = first.type == SL_THREAD;
  sl_coroutine *coroutine =
      has_thread_argument ? sonde_as_pointer(first) : sl_get_state(frame)->running;
  return (sl_target_thread){coroutine, sl_coroutine_get_frame(frame, coroutine),
                            has_thread_argument ? 2 : 1};
}

static sonde_value builtin_debug_traceback(sonde_frame *frame) {
  sl_target_thread target = sl_get_target_thread(frame);
  sonde_value message = sl_get_argument(frame, target.next_argument);
  if (!sl_is_nil(message) && !sl_is_string(message) && !sl_is_number(message)) return message;
  int64_t level =
      SL_GET_INTEGER_OR(frame, target.next_argument + 1, target.innermost_frame == frame ? 1 : 0);
  SL_TRY(sl_count_stack_walk_steps(frame, target.innermost_frame, level));
  return sl_format_traceback(frame, message, sl_get_frame_at_level(target.innermost_frame, level));
}

// Locals

// Stores in `*out` the local variable selected by the stack level and index arguments, which start
// at `target.next_argument`. Returns the variable's name, nil if it does not exist, or an error.
static sonde_value find_local_from_arguments(sonde_frame *frame, sl_target_thread target,
                                             sl_local_reference *out) {
  int64_t level = SL_CHECK_INTEGER(frame, target.next_argument),
          number = SL_CHECK_INTEGER(frame, target.next_argument + 1);
  SL_TRY(sl_count_stack_walk_steps(frame, target.innermost_frame, level));
  const sonde_frame *call = sl_get_frame_at_level(target.innermost_frame, level);
  if (!call) return sl_raise_argument_error(frame, target.next_argument, "level out of range");
  if (call->root)
    SL_TRY(sl_count_value_steps(frame, ((const sl_prototype *)call->root->data)->variable_count));
  *out = sl_find_frame_local(call, number);
  return out->name ? sl_make_c_string(frame, out->name) : sonde_null();
}

static sonde_value builtin_debug_getlocal(sonde_frame *frame) {
  sl_target_thread target = sl_get_target_thread(frame);
  sonde_value function = sl_get_argument(frame, target.next_argument);
  if (sl_is_function(function)) {
    const sl_string *name =
        sl_get_parameter_name(function, SL_CHECK_INTEGER(frame, target.next_argument + 1));
    return name ? sl_string_to_value(name) : sonde_null();
  }
  sl_local_reference local = {};
  sonde_value name = SL_TRY(find_local_from_arguments(frame, target, &local));
  return local.name ? SL_RETURN_VALUES(frame, name, local.value) : sonde_null();
}

static sonde_value builtin_debug_setlocal(sonde_frame *frame) {
  sl_target_thread target = sl_get_target_thread(frame);
  sl_local_reference local = {};
  sonde_value name = SL_TRY(find_local_from_arguments(frame, target, &local));
  sonde_value value = SL_TRY(sl_check_argument_present(frame, target.next_argument + 2));
  return sl_local_reference_set(local, value) ? name : sonde_null();
}

// Upvalues

// Stores in `*out` the upvalue selected by arguments `first` (a function) and `first + 1` (an
// index). Returns the upvalue's name, nil if it does not exist, or an error.
static sonde_value find_upvalue_from_arguments(sonde_frame *frame, uint32_t first,
                                               sl_upvalue_reference *out) {
  int64_t number = SL_CHECK_INTEGER(frame, first + 1);
  *out = sl_find_upvalue(SL_TRY(sl_check_function(frame, first)), number);
  return out->name ? sl_make_c_string(frame, out->name) : sonde_null();
}

static sonde_value builtin_debug_getupvalue(sonde_frame *frame) {
  sl_upvalue_reference upvalue = {};
  sonde_value name = SL_TRY(find_upvalue_from_arguments(frame, 1, &upvalue));
  return upvalue.name ? SL_RETURN_VALUES(frame, name, upvalue.value) : sl_make_empty_results();
}

static sonde_value builtin_debug_setupvalue(sonde_frame *frame) {
  sonde_value value = SL_TRY(sl_check_argument_present(frame, 3));
  sl_upvalue_reference upvalue = {};
  sonde_value name = SL_TRY(find_upvalue_from_arguments(frame, 1, &upvalue));
  return sl_upvalue_reference_set(upvalue, value) ? name : sl_make_empty_results();
}

static sonde_value builtin_debug_upvalueid(sonde_frame *frame) {
  sl_upvalue_reference upvalue = {};
  SL_TRY(find_upvalue_from_arguments(frame, 1, &upvalue));
  return upvalue.name ? sonde_pointer(SL_LIGHT_USERDATA, upvalue.identity) : sonde_null();
}

static sonde_value builtin_debug_upvaluejoin(sonde_frame *frame) {
  sl_upvalue_reference to = {}, from = {};
  SL_TRY(find_upvalue_from_arguments(frame, 1, &to));
  if (!to.name) return sl_raise_argument_error(frame, 2, "invalid upvalue index");
  SL_TRY(find_upvalue_from_arguments(frame, 3, &from));
  if (!from.name) return sl_raise_argument_error(frame, 4, "invalid upvalue index");
  if (!to.cell) return sl_raise_argument_error(frame, 1, "Lua function expected");
  if (!from.cell) return sl_raise_argument_error(frame, 3, "Lua function expected");
  *to.cell = *from.cell;
  return sl_make_empty_results();
}

// Metatables, user values and the interactive prompt

static sonde_value builtin_debug_getmetatable(sonde_frame *frame) {
  const sl_table *metatable =
      sl_get_metatable(sl_get_state(frame), SL_TRY(sl_check_argument_present(frame, 1)));
  return metatable ? sl_table_to_value(metatable) : sonde_null();
}

static sonde_value builtin_debug_getregistry(sonde_frame *frame) {
  return sl_table_to_value(sl_get_state(frame)->registry);
}

static sonde_value builtin_debug_getuservalue(sonde_frame *frame) {
  int64_t number = SL_GET_INTEGER_OR(frame, 2, 1);
  sonde_value owner = sl_get_argument(frame, 1);
  if (owner.type != SL_USERDATA) return sonde_null();
  const sl_field *field = sl_get_user_value(sonde_as_pointer(owner), number);
  return field ? SL_RETURN_VALUES(frame, sl_get_field(field), sonde_boolean(true)) : sonde_null();
}

static sonde_value builtin_debug_setuservalue(sonde_frame *frame) {
  int64_t number = SL_GET_INTEGER_OR(frame, 3, 1);
  sonde_value owner = sl_get_argument(frame, 1);
  if (owner.type != SL_USERDATA) return sl_raise_argument_type_error(frame, 1, "userdata");
  sonde_value value = SL_TRY(sl_check_argument_present(frame, 2));
  sl_field *field = sl_get_user_value(sonde_as_pointer(owner), number);
  if (!field) return sonde_null();
  sl_set_field(field, value);
  return owner;
}

// debug.setcstacklimit is deprecated and has no effect, as in lua5.4.
static sonde_value builtin_debug_setcstacklimit(sonde_frame *frame) {
  SL_TRY(sl_check_integer(frame, 1));
  return sonde_integer(SL_MAX_NESTING);
}

// Prints the debug.debug prompt and returns a line of standard input, or nil at end of file.
static sonde_value read_command(sonde_frame *frame) {
  static const char text[] = "lua_debug> ";
  sonde_write(frame, SONDE_STDERR, text, sizeof text - 1);
  char *line = nullptr;
  size_t capacity = 0;
  ssize_t length = getline(&line, &capacity, sonde_input(frame));
  sonde_value command = length < 0 ? sonde_null() : sl_make_string(frame, line, (size_t)length);
  free(line);
  return command;
}

static sonde_value run_command(sonde_frame *frame, const sl_string *command) {
  sl_string *name = sl_as_string(SL_TRY(sl_make_c_string(frame, "=(debug command)")));
  sonde_value function = SL_TRY(sl_load_text(frame, command->bytes, command->length, name, false));
  return sl_call_function_protected(frame, function, sl_make_empty_results(), nullptr);
}

static sonde_value builtin_debug_debug(sonde_frame *frame) {
  for (;;) {
    sonde_value command = SL_TRY(read_command(frame));
    if (sl_is_nil(command) || strcmp(sl_as_string(command)->bytes, "cont\n") == 0) break;
    sonde_value outcome = run_command(frame, sl_as_string(command));
    if (sonde_completion_of(outcome) != SONDE_ERROR) {
      SL_TRY(outcome);
      continue;
    }
    const sl_string *message = sl_as_string(SL_TRY(sl_to_string(frame, sonde_payload(outcome))));
    sonde_write(frame, SONDE_STDERR, message->bytes, message->length);
    sonde_write(frame, SONDE_STDERR, "\n", 1);
  }
  return sl_make_empty_results();
}

sonde_value sl_open_debug(sonde_frame *frame) {
  static const sl_function_entry functions[] = {
      SL_BUILTIN("debug.debug", builtin_debug_debug, nullptr),
      SL_BUILTIN("debug.gethook", sl_builtin_debug_gethook, nullptr),
      SL_BUILTIN("debug.getinfo", sl_builtin_debug_getinfo, nullptr),
      SL_BUILTIN("debug.getlocal", builtin_debug_getlocal, nullptr),
      SL_BUILTIN("debug.getmetatable", builtin_debug_getmetatable, nullptr),
      SL_BUILTIN("debug.getregistry", builtin_debug_getregistry, nullptr),
      SL_BUILTIN("debug.getupvalue", builtin_debug_getupvalue, nullptr),
      SL_BUILTIN("debug.getuservalue", builtin_debug_getuservalue, nullptr),
      SL_BUILTIN("debug.setcstacklimit", builtin_debug_setcstacklimit, nullptr),
      SL_BUILTIN("debug.sethook", sl_builtin_debug_sethook, nullptr),
      SL_BUILTIN("debug.setlocal", builtin_debug_setlocal, nullptr),
      SL_BUILTIN("debug.setmetatable", sl_replace_metatable, nullptr),
      SL_BUILTIN("debug.setupvalue", builtin_debug_setupvalue, nullptr),
      SL_BUILTIN("debug.setuservalue", builtin_debug_setuservalue, nullptr),
      SL_BUILTIN("debug.traceback", builtin_debug_traceback, nullptr),
      SL_BUILTIN("debug.upvalueid", builtin_debug_upvalueid, nullptr),
      SL_BUILTIN("debug.upvaluejoin", builtin_debug_upvaluejoin, nullptr),
      {},
  };
  return sl_make_library(frame, functions, 0);
}
