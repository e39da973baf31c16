#include "core/thread_switch.h"
#include "core/error.h"

sonde_frame *sl_enter_thread(sl_thread_switch *self, lua_State *L) {
  sl_coroutine *caller = L->state->running, *target = sl_get_coroutine(L);
  sonde_frame *frame = sl_get_api_frame(L);

  // `slots[0]`, the function slot, holds the frame at which sl_get_frame_at_level continues.
  // `slots[1]`, the argument slot, roots `caller`. Both are among the slots that a native frame
  // reserves for GC roots.
  sonde_slot *slots = sonde_frame_top(frame);
  sonde_store(&slots[0], sonde_pointer(SL_LIGHT_USERDATA, sl_coroutine_get_frame(frame, target)));
  sonde_store(&slots[1], sonde_pointer(SL_THREAD, caller));
  *self = (sl_thread_switch){
      .frame = {.slots = slots + 1, .thread = frame->thread, .caller = frame, .argument_count = 1},
      .caller = caller,
      .target = target,
      .protected_call = {.outer = target->protected_call, .frame = &self->frame},
      .resuming_frame = target->resuming_frame,
      .status = target->status,
      .nesting = target->nesting,
  };

  caller->status = SL_NORMAL;
  caller->resuming_frame = frame;
  target->status = SL_RUNNING;
  target->protected_call = &self->protected_call;
  target->nesting = caller->nesting + 1;
  target->non_yieldable_depth++;
  L->state->running = target;
  sl_coroutine_restore_hook(target);
  return &self->frame;
}

sonde_value sl_leave_thread(sl_thread_switch *self, sonde_value outcome) {
  sl_coroutine *target = self->target;
  target->status = self->status;
  target->resuming_frame = self->resuming_frame;
  target->protected_call = self->protected_call.outer;
  target->nesting = self->nesting;
  target->non_yieldable_depth--;
  self->caller->status = SL_RUNNING;
  target->c.state->running = self->caller;
  if (sonde_completion_of(outcome) != SONDE_ERROR) return outcome;
  return sl_raise_value(self->frame.caller, sonde_payload(outcome));
}

static sonde_value close_thread(lua_State *L, sonde_value outcome) {
  sl_c_call *call = sl_get_running_call(L);
  sonde_slot *scratch_slot = sl_get_scratch_slot(call);
  sonde_store(scratch_slot, sonde_payload(outcome));
  sonde_value closed = sl_coroutine_close(call->frame, sl_get_coroutine(L));
  if (sonde_is_abrupt(closed) && sonde_completion_of(closed) != SONDE_ERROR) return closed;
  if (!sonde_is_abrupt(outcome)) outcome = closed;
  if (!L->closable) return outcome;

  sl_thread_switch thread_switch;
  outcome = sl_close_entries(sl_enter_thread(&thread_switch, L), L, 0, scratch_slot, outcome);
  (void)sl_leave_thread(&thread_switch, sonde_null());
  L->top = L->base;
  return outcome;
}

sonde_value sl_reset_thread(lua_State *L, sonde_value outcome) {
  outcome = SL_RUN_IN_CONTEXT(L, close_thread(L, outcome));
  sl_attach_host_to_main(L);
  return outcome;
}
