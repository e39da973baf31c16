// The coroutine library, built on core/coroutine.h.
#include "core/allocation_events.h"
#include "library/base.h"

static sonde_value check_coroutine_argument(sonde_frame *frame) {
  sonde_value value = sl_get_argument(frame, 1);
  return value.type == SL_THREAD ? value : sl_raise_argument_type_error(frame, 1, "thread");
}

#define CHECK_COROUTINE(frame) \
  ((sl_coroutine *)sonde_as_pointer(SL_TRY(check_coroutine_argument(frame))))

static const char *get_status_name(const sl_coroutine *coroutine) {
  static const char *const names[] = {[SL_SUSPENDED] = "suspended",
                                      [SL_RUNNING] = "running",
                                      [SL_NORMAL] = "normal",
                                      [SL_FAILED] = "dead",
                                      [SL_DEAD] = "dead"};
  return names[sl_coroutine_get_status(coroutine)];
}

static sonde_value builtin_coroutine_create(sonde_frame *frame) {
  sonde_value function = SL_TRY(sl_check_function(frame, 1));
  sl_begin_allocation(frame, sizeof(sl_coroutine));
  sl_coroutine *coroutine = sl_coroutine_new(sl_get_state(frame), function);
  return coroutine ? sl_end_allocation(frame, sonde_pointer(SL_THREAD, coroutine))
                   : sl_raise_memory_error(frame);
}

static sonde_value builtin_coroutine_resume(sonde_frame *frame) {
  sl_coroutine *coroutine = CHECK_COROUTINE(frame);
  return sl_make_pcall_results(
      frame, sl_coroutine_resume(frame, coroutine, SL_TRY(sl_get_arguments_from(frame, 2))));
}

static sonde_value builtin_coroutine_yield(sonde_frame *frame) {
  return sl_coroutine_yield(frame, SL_TRY(sl_get_arguments_from(frame, 1)));
}

static sonde_value resume_wrapped_coroutine(sonde_frame *frame) {
  sl_coroutine *coroutine = sonde_as_pointer(sl_get_field(sl_get_upvalue(frame, 0)));
  sonde_value outcome =
      sl_coroutine_resume(frame, coroutine, SL_TRY(sl_get_arguments_from(frame, 1)));
  if (sonde_completion_of(outcome) != SONDE_ERROR) return outcome;
  // Close a failed coroutine here, because the caller of a coroutine.wrap function cannot. A
  // __close handler may replace the error.
  if (coroutine->status == SL_FAILED) outcome = sl_coroutine_close(frame, coroutine);
  if (sonde_completion_of(outcome) != SONDE_ERROR) return outcome;
  sonde_value error = sonde_payload(outcome);
  const sl_string *memory_message = sl_get_state(frame)->names[SL_NAME_NO_MEMORY];
  if (error.type == SL_SHORT_STRING && sl_as_string(error) == memory_message)
    return sl_raise_memory_error(frame); // a position prefix would make it an ordinary error
  return sl_raise_error_at_level(frame, 1, error);
}

static sonde_value builtin_coroutine_wrap(sonde_frame *frame) {
  sonde_value coroutine = SL_TRY(builtin_coroutine_create(frame));
  sonde_value wrapper =
      SL_TRY(sl_make_builtin(frame, "(wrapped coroutine)", resume_wrapped_coroutine, 1));
  sl_set_field(&((sl_native *)sonde_as_pointer(wrapper))->upvalues[0], coroutine);
  return wrapper;
}

static sonde_value builtin_coroutine_close(sonde_frame *frame) {
  sl_coroutine *coroutine = CHECK_COROUTINE(frame);
  if (coroutine->status == SL_RUNNING || coroutine->status == SL_NORMAL) {
    return sl_raise_error(frame, "cannot close a %s coroutine", get_status_name(coroutine));
  }
  sonde_value outcome = sl_coroutine_close(frame, coroutine);
  return sonde_is_abrupt(outcome) ? sl_make_pcall_results(frame, outcome) : sonde_boolean(true);
}

static sonde_value builtin_coroutine_status(sonde_frame *frame) {
  return sl_make_c_string(frame, get_status_name(CHECK_COROUTINE(frame)));
}

static sonde_value builtin_coroutine_isyieldable(sonde_frame *frame) {
  const sl_state *state = sl_get_state(frame);
  const sl_coroutine *coroutine = frame->argument_count ? CHECK_COROUTINE(frame) : state->running;
  return sonde_boolean(sl_coroutine_can_yield(state, coroutine));
}

static sonde_value builtin_coroutine_running(sonde_frame *frame) {
  const sl_state *state = sl_get_state(frame);
  return SL_RETURN_VALUES(frame, sonde_pointer(SL_THREAD, state->running),
                          sonde_boolean(state->running == state->main));
}

sonde_value sl_open_coroutine(sonde_frame *frame) {
  static const sl_function_entry functions[] = {
      SL_BUILTIN("coroutine.close", builtin_coroutine_close, nullptr),
      SL_BUILTIN("coroutine.create", builtin_coroutine_create, nullptr),
      SL_BUILTIN("coroutine.isyieldable", builtin_coroutine_isyieldable, nullptr),
      SL_BUILTIN("coroutine.resume", builtin_coroutine_resume, nullptr),
      SL_BUILTIN("coroutine.running", builtin_coroutine_running, nullptr),
      SL_BUILTIN("coroutine.status", builtin_coroutine_status, nullptr),
      SL_BUILTIN("coroutine.wrap", builtin_coroutine_wrap, nullptr),
      SL_BUILTIN("coroutine.yield", builtin_coroutine_yield, nullptr),
      {},
  };
  return sl_make_library(frame, functions, 0);
}
