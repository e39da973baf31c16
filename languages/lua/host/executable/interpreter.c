#include "interpreter.h"
#include "api/internal.h"
#include "core/host_state.h"
#include "interrupt.h"
#include "library/standalone.h"
#include <sonde/stack.h>

void sl_define_arg(lua_State *L, const sonde_arguments *arguments) {
  sl_throw_if_abrupt(L, sl_set_arg_table(sl_get_api_frame(L), arguments));
}

int sl_push_script_arguments(lua_State *L) {
  int count = sl_push_results(L, sl_check_result(L, sl_get_script_arguments(sl_get_api_frame(L))));
  luaL_checkstack(L, LUA_MINSTACK, "too many arguments to script");
  return count;
}

// Pushes the value of `outcome`, or its error value. Returns false for an error.
static bool push_outcome(lua_State *L, sonde_value outcome) {
  bool has_failed = sonde_completion_of(outcome) == SONDE_ERROR;
  sl_push_value(L, has_failed ? sonde_payload(outcome) : outcome);
  return !has_failed;
}

bool sl_push_lua_init(lua_State *L) {
  return push_outcome(L, sl_load_lua_init(sl_get_api_frame(L)));
}

static int disable_interrupts(lua_State *) {
  sonde__interrupt_disable();
  return 0;
}

// os.exit may close the state during sl_call_interruptibly. The finalizer of this sentinel then
// removes the SIGINT handler's reference to the state.
void sl_prepare_interrupts(lua_State *L) {
  lua_newuserdatauv(L, 0, 0);
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, disable_interrupts);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, L);
}

bool sl_call_interruptibly(lua_State *L, int argument_count, int result_count) {
  sonde_frame *frame = sl_get_api_frame(L);
  int handler_index = lua_gettop(L) - argument_count;
  sl_push_new_object(L, sl_make_native(frame, sl_handle_uncaught_error, 0));
  lua_insert(L, handler_index);
  sonde__interrupt_enable(sonde_frame_context(frame));
  int status = lua_pcall(L, argument_count, result_count, handler_index);
  sonde__interrupt_disable();
  lua_remove(L, handler_index);
  return status == LUA_OK;
}

bool sl_run_finalizers(lua_State *L) {
  sonde__interrupt_disable(); // a termination may have unwound sl_call_interruptibly
  sonde_value outcome =
      sl_catch_termination(L, SL_RUN_IN_CONTEXT(L, sl_finalize_all_objects(sl_get_api_frame(L))));
  return !sonde_is_abrupt(outcome) || push_outcome(L, outcome);
}

void sl_report_error(lua_State *L, const char *program_name) {
  const char *message = lua_tostring(L, -1);
  (void)fprintf(stderr, "%s%s%s\n", program_name ? program_name : "", program_name ? ": " : "",
                message ? message : "(error message not a string)");
  lua_pop(L, 1);
}
