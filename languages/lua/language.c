// Defines the sonde_language for Lua, and launches a main program as the lua5.4 executable does.
#include "core/debug_info.h"
#include "core/host_state.h"
#include "library/ffi.h"
#include "library/library.h"
#include "library/load.h"
#include "library/standalone.h"
#include "library/traceback.h"
#include "parser/references.h"
#include "tooling/hooks.h"
#include "tooling/tool_support.h"
#include <lauxlib.h>
#include <sonde/lua.h>

extern const sonde_module sl_module; // generated from the node files; see CMakeLists.txt

static sonde_value create_state(sonde_frame *base) {
  sl_get_state(base)->resolve_operand = sl_resolve_operand;
  if (sonde_host_frame_get_data(base)) return sl_host_state_init(base);
  SL_TRY(sl_state_init(base));
  // lua5.4 starts scripts in generational mode.
  sl_get_state(base)->collector.is_generational = true;
  return sl_open_libraries(base);
}

static sonde_value finalize_state(sonde_frame *base) {
  const sl_state *state = sl_get_state(base);
  sonde_value outcome = state->skips_finalizers ? sonde_null() : sl_finalize_all_objects(base);
  sl_discard_all_coroutines(base);
  return outcome;
}

static void destroy_state(void *state) {
  sl_ffi_destroy(&((sl_state *)state)->collector);
  sl_state_destroy(state);
}

static sonde_value parse_script(sonde_frame *base, sonde_source *source) {
  return sl_load_script(base, source, "bt");
}

// Calls its first argument with the remaining arguments. Its native frame is the final "[C]: in ?"
// of a traceback; scripts rely on that stack level to detect whether they are the main program or
// were loaded by `require`.
static sonde_value launch_function(sonde_frame *frame) {
  const sonde_slot *handler =
      sonde_frame_add_root(frame, SL_TRY(sl_make_native(frame, sl_handle_uncaught_error, 0)));
  sonde_value arguments = SL_TRY(sl_get_arguments_from(frame, 2));
  sonde_value results =
      sl_call_function_protected(frame, sl_get_argument(frame, 1), arguments, handler);
  return sl_get_first_result(sl_get_state(frame), results);
}

static sonde_value run_main_chunk(sonde_frame *base, sonde_value function, sonde_value arguments) {
  sonde_value launcher = SL_TRY(sl_make_native(base, launch_function, 0));
  return sl_call_with_argument_list(base, launcher,
                                    SL_TRY(sl_prepend_result(base, function, arguments)));
}

static const char *_Atomic interpreter_path; // sequentially consistent

void sonde_lua_set_interpreter_path(const char *path) {
  interpreter_path = path;
}

static sonde_value run_script(sonde_frame *base, sonde_value function,
                              const sonde_arguments *arguments) {
  if (!arguments) return run_main_chunk(base, function, sl_make_empty_results());
  sl_state *state = sl_get_state(base);
  SL_TRY(sl_set_arg_table_of_launcher(base, arguments, interpreter_path));
  if (!state->has_run_command_line) {
    state->has_run_command_line = true;
    sonde_value initializer = SL_TRY(sl_load_lua_init(base));
    if (!sl_is_nil(initializer)) SL_TRY(run_main_chunk(base, initializer, sl_make_empty_results()));
  }
  bool has_script = arguments->script < arguments->count;
  return run_main_chunk(
      base, function, has_script ? SL_TRY(sl_get_script_arguments(base)) : sl_make_empty_results());
}

static void raise_interrupt_error(lua_State *L, lua_Debug *) {
  lua_sethook(L, nullptr, 0, 0);
  luaL_error(L, "interrupted!");
}

// As in lua5.4, only the main coroutine is interrupted, so a coroutine scheduler does not handle
// the error as the failure of one task.
static void request_user_interrupt(void *state) {
  sl_set_hook(((sl_state *)state)->main, raise_interrupt_error,
              LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

static void display_value(void *state, sonde_value value, FILE *out) {
  value = sl_get_first_result(state, value); // an exit listener may receive multiple results
  char digits[SL_NUMBER_BUFFER_SIZE];
  if (sl_is_string(value)) {
    (void)fwrite(sl_as_string(value)->bytes, 1, sl_as_string(value)->length, out);
  } else if (sl_is_number(value)) {
    (void)fwrite(digits, 1, sl_format_number(value, digits), out);
  } else if (sl_is_nil(value)) {
    (void)fputs("nil", out);
  } else if (value.type == SONDE_FALSE || value.type == SONDE_TRUE) {
    (void)fputs(sl_is_true(value) ? "true" : "false", out);
  } else {
    (void)fprintf(out, "%s: %p", sl_get_display_type(state, value), sl_get_address(value));
  }
}

static sonde_value get_first_result(void *state, sonde_value results) {
  if (results.type == sl_make_fallback_sentinel().type)
    return sonde_null(); // an unwind without an error; see sl_coroutine_close
  return sl_get_first_result(state, results);
}

const sonde_language sonde_lua = {
    .id = "lua",
    .abi = SONDE_LANGUAGE_ABI,
    .extension = ".lua",
    .mime_type = "text/x-lua",
    .tags = SONDE_TAG_ROOT | SONDE_TAG_ROOT_BODY | SONDE_TAG_STATEMENT | SONDE_TAG_EXPRESSION |
            SONDE_TAG_CALL | SONDE_TAG_BRANCH | SONDE_TAG_LOOP | SONDE_TAG_READ_VARIABLE |
            SONDE_TAG_WRITE_VARIABLE | SONDE_TAG_CONSTANT_CONDITION,
    .own_tags = (const char *const[]){"line", nullptr}, // SL_TAG_LINE
    .module = &sl_module,
    .marshaller = &sl_marshaller,
    .state_size = sizeof(sl_state),
    .create = create_state,
    .finalize = finalize_state,
    .destroy = destroy_state,
    .parse = parse_script,
    .run = run_script,
    .display = display_value,
    .overflow = sl_raise_stack_overflow,
    .collect = sl_collect_garbage,
    .on_interrupt = sl_attach_hook_listeners,
    .request_user_interrupt = request_user_interrupt,
    .raise_error = sl_raise_tool_error,
    .run_reentrant = sl_run_reentrant_call,
    .visit_variables = sl_visit_variables,
    .visit_globals = sl_visit_globals,
    .name_type = sl_get_type_name,
    .describe = sl_get_value_info,
    .visit_members = sl_visit_members,
    .evaluate = sl_evaluate_source_in_frame,
    .first_result = get_first_result,
    .name_native = sl_get_native_name,
    .find_comment = sl_find_comment,
};
