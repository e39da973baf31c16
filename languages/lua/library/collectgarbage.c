// The `collectgarbage` function, and the collector control that it shares with lua_gc.
#include "library/base.h"
#include <limits.h>

constexpr size_t KILOBYTE = 1024;
constexpr size_t BASE_STEP_SIZE = 64 * KILOBYTE; // bytes that each step adds to `accumulated_steps`
constexpr size_t STEP_FACTOR = 4;                // multiplier for the requested step size

// Emulates an incremental collection step of size `kilobytes`. The collector is not incremental,
// and a full collection per step would make a loop of steps take quadratic time. Each step
// therefore increases `accumulated_steps`, and a full collection runs when that counter reaches
// `live_size`. Returns whether a collection ran, as a boolean, or an abrupt completion.
static sonde_value step_collector(sonde_frame *frame, int kilobytes) {
  sl_collector *collector = &sl_get_state(frame)->collector;
  collector->accumulated_steps +=
      BASE_STEP_SIZE + (kilobytes > 0 ? (size_t)kilobytes * KILOBYTE * STEP_FACTOR : 0);
  if (collector->accumulated_steps < collector->live_size) return sonde_boolean(false);
  collector->accumulated_steps = 0;
  SL_TRY(sl_force_collection(frame));
  return sonde_boolean(true);
}

static sonde_value exchange_parameter(int *parameter, int value) {
  int previous = *parameter;
  *parameter = value;
  return sonde_integer(previous);
}

static sonde_value exchange_mode(sonde_frame *frame, bool is_generational,
                                 const int parameters[2]) {
  sl_collector *collector = &sl_get_state(frame)->collector;
  if (!is_generational && parameters[0]) collector->pause = parameters[0];
  if (!is_generational && parameters[1]) collector->step_multiplier = parameters[1];
  const char *previous = collector->is_generational ? "generational" : "incremental";
  collector->is_generational = is_generational;
  return sl_make_c_string(frame, previous);
}

sonde_value sl_control_collector(sonde_frame *frame, sl_collector_action action,
                                 const int parameters[2]) {
  sl_state *state = sl_get_state(frame);
  sl_collector *collector = &state->collector;
  if (collector->is_finalizing) return sonde_null();
  switch (action) {
  case SL_GC_COLLECT: SL_TRY(sl_force_collection(frame)); return sonde_integer(0);
  case SL_GC_COUNT:
    return sonde_float((double)sl_heap_get_used_size(&state->heap) / (double)KILOBYTE);
  case SL_GC_STOP:
  case SL_GC_RESTART:
    collector->is_stopped = action == SL_GC_STOP;
    sl_schedule_collection(state);
    return sonde_integer(0);
  case SL_GC_IS_RUNNING: return sonde_boolean(!collector->is_stopped);
  case SL_GC_STEP: return step_collector(frame, parameters[0]);
  case SL_GC_SET_PAUSE: return exchange_parameter(&collector->pause, parameters[0]);
  case SL_GC_SET_MULTIPLIER: return exchange_parameter(&collector->step_multiplier, parameters[0]);
  default: return exchange_mode(frame, action == SL_GC_GENERATIONAL, parameters);
  }
}

uint32_t sl_get_collector_parameter_count(sl_collector_action action) {
  if (action >= SL_GC_INCREMENTAL) return 2;
  return action >= SL_GC_STEP ? 1 : 0;
}

sonde_value sl_builtin_collectgarbage(sonde_frame *frame) {
  static const char *const options[] = {"collect",     "count",        "stop",     "restart",
                                        "isrunning",   "step",         "setpause", "setstepmul",
                                        "incremental", "generational", nullptr};
  sl_collector_action action =
      (sl_collector_action)SL_TRY(sl_check_option(frame, 1, "collect", options)).bits;
  int parameters[2] = {};
  for (uint32_t i = 0; i < sl_get_collector_parameter_count(action); i++) {
    int64_t value = SL_GET_INTEGER_OR(frame, 2 + i, 0);
    if (value > 0) parameters[i] = value < INT_MAX ? (int)value : INT_MAX;
  }
  return sl_control_collector(frame, action, parameters);
}
