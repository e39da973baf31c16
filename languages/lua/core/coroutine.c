#include "core/call.h"
#include "core/error.h"
#include <lua.h>

sl_coroutine *sl_coroutine_new(sl_state *state, sonde_value function) {
  sl_coroutine *self = sl_heap_allocate_object(&state->heap, sizeof *self, LUA_TTHREAD);
  if (!self) return nullptr;
  *self = (sl_coroutine){.next = state->coroutines, .status = SL_SUSPENDED, .c.state = state};
  if (state->main) {
    self->extra_space = state->main->extra_space;
    self->hook = state->running->hook;
    self->hook.countdown = self->hook.count;
  }
  sl_set_field(&self->value, function);
  state->coroutines = self;
  return self;
}

sl_coroutine_status sl_coroutine_get_status(const sl_coroutine *self) {
  if (self->fiber || self->status == SL_RUNNING || self->status == SL_NORMAL) return self->status;
  return self->value.type != SONDE_NULL || self->c.top > self->c.base ? SL_SUSPENDED : SL_DEAD;
}

static sonde_value run_body(sonde_frame *base, void *data, sonde_value arguments) {
  sl_coroutine *self = data;
  sonde_slot *call_slots = sonde_frame_top(base);
  sonde_store(call_slots, sl_get_field(&self->value));
  sl_set_field(&self->value, sonde_null());
  ptrdiff_t entry_count = sl_begin_stack_frame(&self->c); // the entries below the function
  sonde_value results = sl_call_with_expanded_arguments(base, call_slots, 0, arguments, false);
  sl_end_stack_frame(&self->c, entry_count);
  results = sl_check_rejected_allocations(base, results);
  self->status = SL_DEAD;
  return results;
}

// Adds the growth of the coroutine's stack to the heap size. `fiber_size` records the peak of
// `size_bytes`, so a stack that repeatedly grows and shrinks is counted once.
static void account_stack_memory(sl_state *state, sl_coroutine *self, size_t size_bytes) {
  if (size_bytes <= self->fiber_size) return;
  sl_heap_add_external_size(&state->heap, size_bytes - self->fiber_size);
  self->fiber_size = size_bytes;
}

SONDE_INLINE sonde_value switch_to_coroutine(sonde_frame *frame, sl_coroutine *self,
                                             sonde_value value) {
  sl_state *state = sl_get_state(frame);
  sl_coroutine *resumer = state->running;
  uint32_t outer_nesting = resumer->nesting + 1;
  resumer->status = SL_NORMAL;
  resumer->resuming_frame = frame;
  self->status = SL_RUNNING;
  self->resumer = resumer;
  self->nesting += outer_nesting;
  state->running = self;

  value = sonde_fiber_resume(self->fiber, frame, value);

  state->running = resumer;
  self->nesting -= outer_nesting;
  self->resumer = nullptr;
  resumer->status = SL_RUNNING;
  if (self->status == SL_DEAD) {
    sonde_fiber_delete(self->fiber);
    self->fiber = nullptr;
    self->is_closing = false;
    self->hook_yield = (sl_hook_yield){};
    self->non_yieldable_depth = 0;
    sl_heap_remove_external_size(&state->heap, self->fiber_size);
    self->fiber_size = 0;
  } else {
    account_stack_memory(state, self, sonde_fiber_size(self->fiber));
  }
  return value;
}

static sonde_value make_error_completion(sonde_frame *frame, const char *reason) {
  return sonde_complete(SONDE_ERROR, SL_TRY(sl_make_c_string(frame, reason)));
}

sonde_value sl_coroutine_resume(sonde_frame *frame, sl_coroutine *self, sonde_value results) {
  sl_state *state = sl_get_state(frame);
  sl_coroutine_status status = sl_coroutine_get_status(self);
  if (status >= SL_FAILED) return make_error_completion(frame, "cannot resume dead coroutine");
  if (status != SL_SUSPENDED)
    return make_error_completion(frame, "cannot resume non-suspended coroutine");
  if (sl_is_at_nesting_limit(state->running))
    return make_error_completion(frame, "C stack overflow");
  // A coroutine's stack is otherwise accounted only when it yields, so nested coroutines could
  // exceed the host's limit many times over.
  sl_coroutine *outer = state->running->resumer;
  if (SONDE_UNLIKELY(outer && outer->fiber))
    account_stack_memory(state, outer, sonde_fiber_size(outer->fiber));
  if (!self->fiber) {
    self->fiber = sonde_fiber_new(frame, run_body, self);
    if (!self->fiber) return make_error_completion(frame, "not enough memory");
    account_stack_memory(state, self, SL_MIN_FIBER_SIZE);
    sl_coroutine_restore_hook(self);
    if (self->value.type == SONDE_NULL) sl_set_field(&self->value, sl_get_entry(--self->c.top));
  }
  return switch_to_coroutine(frame, self, results);
}

bool sl_coroutine_can_yield(const sl_state *state, const sl_coroutine *self) {
  return (self != state->main || self->resumer) && self->non_yieldable_depth == 0;
}

sonde_value sl_coroutine_yield(sonde_frame *frame, sonde_value results) {
  const sl_state *state = sl_get_state(frame);
  sl_coroutine *self = state->running;
  if (self == state->main && !self->resumer)
    return sl_raise_runtime_error(frame, "attempt to yield from outside a coroutine");
  if (self->non_yieldable_depth > 0 || !sonde_fiber_can_yield(frame)) {
    return sl_raise_runtime_error(frame, "attempt to yield across a C-call boundary");
  }
  results = SL_TRY(sl_check_rejected_allocations(frame, results));
  self->status = SL_SUSPENDED;
  self->yield_count++;
  return sonde_fiber_yield(frame, results);
}

sonde_value sl_coroutine_fail(sonde_frame *frame, sonde_value error) {
  sl_coroutine *self = sl_get_state(frame)->running;
  self->status = SL_FAILED;
  sl_set_field(&self->value, error);
  return sonde_fiber_yield(frame, sonde_complete(SONDE_ERROR, error));
}

sonde_value sl_coroutine_close(sonde_frame *frame, sl_coroutine *self) {
  if (self->fiber && sl_is_at_nesting_limit(sl_get_state(frame)->running)) {
    return make_error_completion(frame, "C stack overflow");
  }
  sonde_value error =
      self->status == SL_FAILED ? sl_get_field(&self->value) : sl_make_fallback_sentinel();
  sl_set_field(&self->value, sonde_null());
  if (!self->fiber) {
    self->c.top = self->c.base;
    return sonde_null();
  }
  self->is_closing = true;
  self->non_yieldable_depth++;
  for (sl_protected_call *protected_call = self->protected_call; protected_call;
       protected_call = protected_call->outer)
    protected_call->handler = nullptr;
  sonde_value completion = switch_to_coroutine(frame, self, sonde_complete(SONDE_UNWIND, error));
  self->c.top = self->c.base;
  if (sonde_completion_of(completion) != SONDE_UNWIND)
    return sonde_is_abrupt(completion) ? completion : sonde_null();
  error = sonde_payload(completion);
  return error.type == sl_make_fallback_sentinel().type ? sonde_null()
                                                        : sonde_complete(SONDE_ERROR, error);
}

void sl_coroutine_discard(sonde_frame *frame, sl_coroutine *self, bool is_reachable) {
  if (!self->fiber || self->status == SL_RUNNING || self->status == SL_NORMAL) return;
  sl_set_field(&self->value, sonde_null());
  sonde_value payload = is_reachable ? sonde_null() : sonde_boolean(false);
  (void)switch_to_coroutine(frame, self, sonde_complete(SONDE_KILL, payload));
}

sonde_frame *sl_coroutine_get_frame(sonde_frame *frame, const sl_coroutine *self) {
  if (self->status == SL_RUNNING) return frame;
  if (self->status == SL_NORMAL) return self->resuming_frame;
  if (self->hook_yield.frame) return self->hook_yield.frame;
  return self->fiber ? sonde_fiber_frame(self->fiber) : nullptr;
}
