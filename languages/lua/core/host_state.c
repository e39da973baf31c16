#include "core/host_state.h"
#include "core/thread_switch.h"
#include "core/value_factory.h"
#include <stdlib.h>

typedef struct host_settings {
  lua_Alloc allocator;
  void *allocator_data;
} host_settings;

lua_State *sl_host_state_new(sonde_engine *engine, lua_Alloc allocator, void *allocator_data) {
  sl_c_call *call = malloc(sizeof *call);
  host_settings settings = {allocator, allocator_data};
  sonde_frame *frame;
  if (!call || sonde_host_frame_new(engine, "lua", &settings, &frame, nullptr) != SONDE_OK) {
    free(call);
    return nullptr;
  }
  sl_state *state = sl_get_state(frame);
  lua_State *L = &state->main->c;
  *call = (sl_c_call){.L = L, .frame = frame};
  L->call = state->c.host_call = call;
  return L;
}

sonde_value sl_host_state_init(sonde_frame *base) {
  const host_settings *settings = sonde_host_frame_get_data(base);
  sl_state *state = sl_get_state(base);
  state->c.allocator = settings->allocator;
  state->c.allocator_data = settings->allocator_data;
  SL_TRY(sl_state_init(base));
  if (sl_reserve_stack(&state->main->c, LUA_MINSTACK) && !state->heap.host.has_reached_limit)
    return sonde_null();
  return sonde_complete(SONDE_ERROR, sonde_null());
}

// Makes the host the innermost C function of `coroutine`, and makes that coroutine the running one.
static void set_host_coroutine(sl_state *state, sl_coroutine *coroutine) {
  state->running->status = SL_DEAD;
  state->running->c.call = nullptr;
  state->running = coroutine;
  coroutine->status = SL_RUNNING;
  coroutine->c.call = state->c.host_call;
  state->c.host_call->L = &coroutine->c;
}

void sl_detach_host_from_main(lua_State *L) {
  sl_state *state = L->state;
  if (!sl_is_host_call(L) || state->running != state->main) return;
  sl_coroutine *coroutine = sl_coroutine_new(state, sonde_null());
  if (!coroutine) sl_throw_memory_error(L);
  coroutine->hook = (sl_hook){};
  set_host_coroutine(state, coroutine);
}

void sl_attach_host_to_main(lua_State *L) {
  if (sl_is_host_call(L) && !L->state->main->fiber) set_host_coroutine(L->state, L->state->main);
}

static bool is_exit(sonde_value outcome) {
  return sonde_completion_of(outcome) == SONDE_KILL && sonde_payload(outcome).type == SONDE_INTEGER;
}

[[noreturn]] static void exit_process(sonde_value completion) {
  exit((int)sonde_as_integer(sonde_payload(completion))); // NOLINT(concurrency-mt-unsafe)
}

// Discards the calls in progress, if they are on the host's C stack. Their frames may no longer
// exist: hosts close a state after a longjmp or a C++ exception has crossed them.
static void abandon_calls(sl_state *state) {
  sl_c_call *call = state->c.host_call;
  if (!sonde_host_frame_abandon_calls(call->frame)) return;
  sl_coroutine *coroutine = sl_get_coroutine(call->L);
  set_host_coroutine(state, coroutine);
  coroutine->protected_call = nullptr;
  coroutine->nesting = 0;
}

// Returns the kill completion if a __close handler or a finalizer calls os.exit or is terminated.
static sonde_value finalize_values(lua_State *L) {
  sonde_value outcome = sl_reset_thread(L, sonde_null());
  if (is_exit(outcome) && L->state->skips_finalizers) return outcome;
  sonde_value finalized = SL_RUN_IN_CONTEXT(L, sl_finalize_all_objects(sl_get_api_frame(L)));
  return sonde_is_abrupt(finalized) ? finalized : outcome;
}

void sl_host_state_close(sl_state *state) {
  sl_c_call *call = state->c.host_call;
  abandon_calls(state);
  sonde_value outcome = finalize_values(&state->main->c);
  if (is_exit(outcome)) exit_process(outcome);
  state->skips_finalizers = true;
  sonde_host_frame_delete(call->frame);
  free(call);
}

// Closes the state for os.exit. A termination of the finalizers cannot be returned to the host, so
// it is printed and replaces the exit status.
static void close_state_before_exit(lua_State *L) {
  constexpr int EXIT_TERMINATED = 124;
  sonde_value outcome = finalize_values(L);
  if (is_exit(outcome)) exit_process(outcome);
  if (sonde_completion_of(outcome) == SONDE_KILL) {
    sonde_error error = {};
    (void)sonde_host_frame_end_termination(L->state->c.host_call->frame, outcome, &error);
    (void)fprintf(stderr, "sonde: %s\n", sonde_error_message(&error));
    sonde_error_clear(&error);
    exit_process(sonde_make_exit_completion(EXIT_TERMINATED));
  }
  sl_host_state_close(L->state);
}

sonde_value sl_catch_termination(lua_State *L, sonde_value outcome) {
  if (!sonde_is_abrupt(outcome) || sonde_completion_of(outcome) == SONDE_ERROR) return outcome;
  sl_state *state = L->state;
  sonde_frame *frame = state->c.host_call->frame;
  sonde_error error = {};
  if (sonde_host_frame_end_termination(frame, outcome, &error) == SONDE_EXITED) {
    sonde_error_clear(&error);
    if (!state->skips_finalizers) close_state_before_exit(L);
    exit_process(outcome);
  }
  sonde_value reason = sl_make_c_string(frame, sonde_error_message(&error));
  sonde_error_clear(&error);
  return sonde_is_abrupt(reason) ? reason : sonde_complete(SONDE_ERROR, reason);
}

void sl_throw_to_host(lua_State *L, sonde_value completion) {
  completion = sl_reset_thread(L, sl_catch_termination(L, completion));
  sonde_value error = sonde_payload(sl_catch_termination(L, completion));
  if (sl_reserve_stack(L, 1)) sl_set_entry(L->top++, error);
  if (L->state->c.panic) L->state->c.panic(L);
  abort();
}
