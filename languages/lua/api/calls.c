// The C API functions for calls, errors, and loading and dumping chunks.
//
// Each coroutine has its own C stack, so a C function's frame still exists when a call that yielded
// returns. The API specifies that the continuation runs instead of the rest of the C function, so
// execute_call_request then unwinds that frame.
#include "api/internal.h"
#include "library/load.h"
#include <stdlib.h>
#include <string.h>

int sl_get_error_status(const sl_state *state, sonde_value error) {
  if (error.type != SL_SHORT_STRING) return LUA_ERRRUN;
  if (sl_as_string(error) == state->names[SL_NAME_NO_MEMORY]) return LUA_ERRMEM;
  bool is_handler_error =
      state->has_handler_failed && sl_as_string(error) == state->names[SL_NAME_HANDLER_FAILED];
  return is_handler_error ? LUA_ERRERR : LUA_ERRRUN;
}

int lua_error(lua_State *L) {
  sl_throw_completion(L, sl_raise_value(sl_get_api_frame(L), sl_get_value_at(L, -1)));
}

typedef struct call_request {
  int argument_count, result_count;
  bool is_protected;
  int handler; // stack index of the message handler, or 0
  lua_KContext context;
  lua_KFunction continuation;
} call_request;

// Calls `entries[0]` with the `count` entries that follow it, as the running coroutine `coroutine`.
SONDE_INLINE sonde_value call_entries(sonde_frame *frame, sl_coroutine *coroutine,
                                      const sl_entry *entries, uint32_t count) {
  if (sl_is_at_nesting_limit(coroutine)) return sl_raise_c_stack_overflow(frame);
  sonde_slot *top = sonde_frame_top(frame),
             *call_slots = sonde_window_open(frame, top, 0, (size_t)count + 1);
  if (!call_slots) return sonde_overflow(frame, top);
  for (uint32_t i = 0; i <= count; i++) sonde_store(&call_slots[i], sl_get_entry(&entries[i]));
  coroutine->nesting++;
  sonde_value results = sl_call_function_in_slots(frame, call_slots, count);
  coroutine->nesting--;
  sonde_window_close(frame, top, call_slots);
  return results;
}

// Pops a function and its arguments from `L`, which must be running, and calls the function above
// `frame`. Returns its results or an abrupt completion.
SONDE_INLINE sonde_value pop_and_call_function(sonde_frame *frame, lua_State *L,
                                               const call_request *request) {
  sl_coroutine *coroutine = sl_get_coroutine(L);
  sonde_slot handler; // the message handler's stack entry keeps it alive
  sl_protected_call protected_call = {.outer = coroutine->protected_call, .frame = frame};
  if (request->is_protected) coroutine->protected_call = &protected_call;
  if (request->handler) {
    sonde_store(&handler, sl_get_value_at(L, request->handler));
    protected_call.handler = &handler;
  }
  L->top -= request->argument_count + 1;
  uint32_t barrier = request->continuation == nullptr;
  ptrdiff_t entry_count = sl_begin_stack_frame(L);
  coroutine->non_yieldable_depth += barrier;
  sonde_value outcome = call_entries(frame, coroutine, L->top, (uint32_t)request->argument_count);
  if (request->is_protected) outcome = sl_check_rejected_allocations(frame, outcome);
  coroutine->non_yieldable_depth -= barrier;
  sl_end_stack_frame(L, entry_count);
  coroutine->protected_call = protected_call.outer;
  return outcome;
}

// Like pop_and_call_function, for an `L` that is not running.
[[gnu::noinline]] static sonde_value call_on_other_thread(lua_State *L, call_request request) {
  sl_thread_switch thread_switch;
  sonde_value outcome = pop_and_call_function(sl_enter_thread(&thread_switch, L), L, &request);
  if (!request.is_protected) return sl_leave_thread(&thread_switch, outcome);
  (void)sl_leave_thread(&thread_switch, sonde_null()); // the protected call caught any error
  return outcome;
}

// Pushes the results or the error of a call, and returns its status. `has_yielded` specifies
// whether the running coroutine yielded during the call.
[[gnu::noinline]] static int finish_call(lua_State *L, call_request request, sonde_value outcome,
                                         bool has_yielded) {
  if (sl_is_host_call(L)) outcome = sl_catch_termination(L, outcome);
  int status = LUA_OK;
  if (request.is_protected && sonde_completion_of(outcome) == SONDE_ERROR) {
    sl_push_value(L, sonde_payload(outcome));
    status = sl_get_error_status(L->state, sonde_payload(outcome));
  } else {
    int count = sl_push_results(L, outcome), expected = request.result_count;
    if (expected != LUA_MULTRET && expected != count)
      lua_settop(L, lua_gettop(L) - count + expected);
  }

  // Run the continuation after a yield, and also, as stock Lua does, after a caught error in a
  // yieldable coroutine.
  const sl_coroutine *running = L->state->running;
  bool should_continue = has_yielded || (status != LUA_OK && L == &running->c &&
                                         sl_coroutine_can_yield(L->state, running));
  if (!request.continuation || !should_continue) return status;
  sl_c_call *caller = sl_get_running_call(L);
  caller->continuation = request.continuation;
  caller->context = request.context;
  caller->status = status == LUA_OK ? LUA_YIELD : status;
  sl_exit_c_function(L, SL_C_CONTINUES);
}

SONDE_INLINE int execute_call_request(lua_State *L, const call_request *request) {
  const sl_coroutine *running = L->state->running;
  uint32_t yields_before = running->yield_count;
  sonde_value outcome = SL_RUN_IN_CONTEXT(L, SONDE_LIKELY(L == &running->c)
                                                 ? pop_and_call_function(L->call->frame, L, request)
                                                 : call_on_other_thread(L, *request));
  bool has_yielded = running->yield_count != yields_before;
  if (SONDE_UNLIKELY(has_yielded || sonde_is_abrupt(outcome) ||
                     (unsigned)request->result_count > 1)) {
    return finish_call(L, *request, outcome, has_yielded);
  }
  // The result replaces the function, so the stack has room for it.
  if (request->result_count) sl_set_entry(L->top++, sl_get_first_result(L->state, outcome));
  return LUA_OK;
}

void lua_callk(lua_State *L, int nargs, int nresults, lua_KContext ctx, lua_KFunction k) {
  execute_call_request(L, &(call_request){nargs, nresults, .context = ctx, .continuation = k});
}

int lua_pcallk(lua_State *L, int nargs, int nresults, int errfunc, lua_KContext ctx,
               lua_KFunction k) {
  return execute_call_request(L, &(call_request){nargs, nresults, true, errfunc, ctx, k});
}

// If `loaded` is a function, pushes it and returns LUA_OK. Otherwise pushes the error value, and
// returns LUA_ERRMEM for a memory error or `failure` for any other error.
static int finish_load(lua_State *L, sonde_value loaded, int failure) {
  if (L->state->heap.host.needs_collection)
    loaded = SL_RUN_IN_CONTEXT(L, sl_check_rejected_load(sl_get_api_frame(L), loaded));
  if (sl_is_host_call(L)) loaded = sl_catch_termination(L, loaded);
  bool has_failed = sonde_completion_of(loaded) == SONDE_ERROR;
  if (has_failed) loaded = sonde_payload(loaded);
  sl_push_new_object(L, loaded);
  if (!has_failed) return LUA_OK;
  return sl_get_error_status(L->state, loaded) == LUA_ERRMEM ? LUA_ERRMEM : failure;
}

static sonde_value load_bytes(sonde_frame *frame, const char *bytes, size_t length,
                              const char *name, const char *mode) {
  sl_string *chunk_name = sl_as_string(SL_TRY(sl_make_c_string(frame, name ? name : "?")));
  return sl_load_chunk(frame, bytes, length, chunk_name, mode ? mode : "bt");
}

int luaL_loadbufferx(lua_State *L, const char *buff, size_t sz, const char *name,
                     const char *mode) {
  sonde_value loaded = SL_RUN_IN_CONTEXT(L, load_bytes(sl_get_api_frame(L), buff, sz, name, mode));
  return finish_load(L, loaded, LUA_ERRSYNTAX);
}

int luaL_loadstring(lua_State *L, const char *s) {
  return luaL_loadbuffer(L, s, strlen(s), s);
}

int luaL_loadfilex(lua_State *L, const char *filename, const char *mode) {
  bool is_read;
  sonde_value loaded = SL_RUN_IN_CONTEXT(
      L, sl_load_file(sl_get_api_frame(L), filename, mode ? mode : "bt", &is_read));
  return finish_load(L, loaded, is_read ? LUA_ERRSYNTAX : LUA_ERRFILE);
}

// The input that lua_load has read. `stream` is an open_memstream stream that updates `bytes` and
// `length`.
typedef struct chunk_input {
  FILE *stream;
  char *bytes;
  size_t length;
  sl_read_progress progress;
} chunk_input;

[[gnu::noinline]] static void read_fragments(sl_c_call *call, lua_State *L, lua_Reader reader,
                                             void *data, chunk_input *input) {
  if (SL_SET_JUMP(call->jump_buffer)) return;
  size_t size;
  for (const char *fragment; (fragment = reader(L, data, &size)) && size > 0;) {
    if (fwrite(fragment, 1, size, input->stream) != size || fflush(input->stream) != 0)
      sl_throw_memory_error(L);
    sonde_value is_sufficient =
        sl_is_input_sufficient(call->frame, &input->progress, input->bytes, input->length);
    if (sl_is_true(sl_check_result(L, is_sufficient))) break;
  }
  call->exit_kind = SL_C_RETURNS;
}

// Runs read_fragments as a protected call. Returns null, or the completion that `reader` throws.
// `reader` runs as part of the calling C function and may use that function's Lua stack.
static sonde_value read_fragments_protected(lua_State *L, lua_Reader reader, void *data,
                                            chunk_input *input) {
  sl_coroutine *running = L->state->running;
  sl_c_call *outer = sl_get_running_call(L), inner = *outer;
  sl_protected_call protected_call = {.outer = running->protected_call,
                                      .frame = outer->frame,
                                      .handler = sl_get_message_handler(running)};
  int top = lua_gettop(L);
  running->protected_call = &protected_call;
  running->c.call = &inner;
  running->non_yieldable_depth++;
  read_fragments(&inner, L, reader, data, input);
  running->non_yieldable_depth--;
  running->c.call = outer;
  running->protected_call = protected_call.outer;
  outer->scratch_slot = inner.scratch_slot;
  if (inner.exit_kind == SL_C_RETURNS) return sonde_null();
  L->top = L->base + top;
  return inner.thrown;
}

// Returns the function that `reader` supplies the text of, or an abrupt completion. Sets `*is_read`
// unless `reader` failed.
static sonde_value load_from_reader(lua_State *L, lua_Reader reader, void *data,
                                    const char *chunk_name, const char *mode, bool *is_read) {
  sonde_frame *frame = sl_get_api_frame(L);
  chunk_input input = {.progress = {.mode = mode ? mode : "bt"}};
  input.stream = open_memstream(&input.bytes, &input.length);
  if (!input.stream) return sl_raise_memory_error(frame);
  sonde_value outcome = read_fragments_protected(L, reader, data, &input);
  bool is_complete = fclose(input.stream) == 0;
  *is_read = !sonde_is_abrupt(outcome);
  if (*is_read) {
    outcome = is_complete ? load_bytes(frame, input.bytes, input.length, chunk_name, mode)
                          : sl_raise_memory_error(frame);
  }
  free(input.bytes);
  return outcome;
}

int lua_load(lua_State *L, lua_Reader reader, void *dt, const char *chunkname, const char *mode) {
  bool is_read = false;
  sonde_value loaded =
      SL_RUN_IN_CONTEXT(L, load_from_reader(L, reader, dt, chunkname, mode, &is_read));
  return finish_load(L, loaded, is_read ? LUA_ERRSYNTAX : LUA_ERRRUN);
}

int lua_dump(lua_State *L, lua_Writer writer, void *data, int strip) {
  sonde_value function = sl_get_value_at(L, -1);
  if (function.type != SL_CLOSURE) return 1;
  sonde_value dump =
      sl_check_result(L, sl_dump_closure(sl_get_api_frame(L), sonde_as_pointer(function), strip));
  sonde_store(sl_get_scratch_slot(sl_get_running_call(L)), dump);
  return writer(L, sl_as_string(dump)->bytes, sl_as_string(dump)->length, data);
}
