// The slow paths of guest calls, native function calls, tail calls and call site profiling.
#include "instrument/instrumentation_handler.h"
#include "runtime/activation.h"
#include "runtime/fiber.h"
#include <string.h>

// The maximum argument count that a call site records for a tail call. An argument window of that
// size always fits in the reserved slots.
constexpr uint32_t MAX_TAIL_ARGUMENTS = SONDE_RESERVED_SLOT_COUNT - 1;

constexpr size_t STACK_CHECK_MARGIN = 4096; // extra C stack bytes that the slow path requires

sonde_value sonde__enter_first_call(sonde_frame *caller, sonde_root *root, sonde_slot *window,
                                    uint64_t count) {
  const sonde__root *self = sonde__as_root(root);
  const sonde__root_hooks *hooks = &self->shared_state->roots;
  if (hooks->on_first_run && !self->is_hidden) hooks->on_first_run(hooks->data, root);
  // Pairs with the acquire load in sonde__call_entry, so that the wrappers are visible to a thread
  // that does not call `on_first_run`.
  sonde__entry_fn *expected = sonde__enter_first_call;
  __atomic_compare_exchange_n(&root->entry, &expected, sonde__enter_root, false, __ATOMIC_RELEASE,
                              __ATOMIC_RELAXED);
  return sonde__enter_root(caller, root, window, count);
}

void sonde__report_hot_code(sonde_frame *frame, sonde_root *root, sonde_node *loop,
                            uint32_t *counter) {
  const sonde__code_hooks *hooks = &sonde__as_root(root)->shared_state->code;
  // Relaxed is sufficient: the hotness counter is approximate and publishes no other data.
  __atomic_store_n(counter, hooks->hotness_interval, __ATOMIC_RELAXED);
  if (hooks->on_hot) hooks->on_hot(hooks->data, frame, root, loop);
}

// A call of a root or a native function, saved while the slow path provides enough stack for it.
typedef struct pending_call {
  sonde_frame *caller;
  sonde_root *root;
  sonde_native_fn *native;
  sonde_slot *window;
  uint64_t count;
  sonde_value result;
} pending_call;

// Handles a pending interrupt, and then reports the return of `function`. In this order, a listener
// that `on_interrupt` attaches receives the return event.
[[gnu::noinline]] static sonde_value
finish_native_call(sonde_frame *frame, sonde_native_fn *function, sonde_value result) {
  if (!sonde_is_abrupt(result) && sonde__is_pending(frame->thread, SONDE__PENDING_INTERRUPT)) {
    sonde_value outcome = sonde__run_interrupt_handler(frame, sonde_frame_top(frame));
    if (sonde_is_abrupt(outcome)) result = outcome;
  }
  return sonde__report_return(frame, function, result);
}

SONDE_INLINE sonde_value activate_native(sonde_frame *caller, sonde_native_fn *function,
                                         sonde_slot *window, uint32_t count, bool may_report) {
  sonde_frame frame = {
      .slots = window + 1, .thread = caller->thread, .caller = caller, .argument_count = count};
  sonde_value result = sonde_null();
  if (may_report && sonde_calls_watched(&frame)) result = sonde__report_call(&frame);
  // If a listener skips the body, the return is reported even if no listener remains attached.
  bool is_skipped = sonde_is_abrupt(result);
  if (!is_skipped) result = function(&frame);
  if (!is_skipped && !sonde__is_slow_native_return(frame.thread)) return result;
  return finish_native_call(&frame, function, result);
}

// Returns true if the root's `entry` would immediately re-enter the slow path. The interpreter's
// entry point does so while call listeners are attached, so in that case this function decrements
// the hotness counter instead.
static bool should_bypass_entry(const pending_call *call) {
  sonde_root *root = call->root;
  if (sonde__poll_is_pending(call->caller->thread)) return true;
  if (!sonde_calls_watched(call->caller)) return false;
  // Relaxed is sufficient: sonde__call_entry reloads `entry` before calling it.
  if (__atomic_load_n(&root->entry, __ATOMIC_RELAXED) != sonde__enter_root) return false;
  if (!sonde__decrement_hotness_counter(&root->calls_until_hot))
    sonde__report_hot_code(call->caller, root, nullptr, &root->calls_until_hot);
  return true;
}

static void run_pending_call(void *data) {
  pending_call *call = data;
  if (call->native) {
    uint32_t count = (uint32_t)call->count;
    call->result = activate_native(call->caller, call->native, call->window, count, true);
  } else if (should_bypass_entry(call)) {
    call->result = sonde__interpret_root(call->caller, call->root, call->window, call->count);
  } else {
    call->result = sonde__call_entry(call->caller, call->root, call->window, call->count);
  }
}

static sonde_value call_slow_path(pending_call *call, size_t required_slots) {
  sonde_frame *caller = call->caller;
  sonde_slot *window = call->window;
  uint32_t filled_count = (uint32_t)call->count + 1;
  if (sonde__poll_is_pending(caller->thread)) {
    sonde_value poll_result = sonde__poll_safepoint(caller, window + filled_count);
    if (sonde_is_abrupt(poll_result)) return poll_result;
  }

  call->window = sonde_window_open(caller, window, filled_count,
                                   required_slots > filled_count ? required_slots : filled_count);
  if (!call->window) return sonde_overflow(caller, window);
  if (call->root && call->window != window) {
    // Relaxed is sufficient: `has_spilled` is only a hint for the compiler.
    __atomic_store_n(&sonde__as_root(call->root)->has_spilled, true, __ATOMIC_RELAXED);
  }

  // STACK_CHECK_MARGIN ensures that the C stack check in the root's `entry` also succeeds.
  sonde__thread *thread = sonde__as_thread(caller->thread);
  bool has_run = true;
  if ((uintptr_t)__builtin_frame_address(0) >= thread->base.stack_limit + STACK_CHECK_MARGIN) {
    run_pending_call(call);
  } else {
    has_run = sonde__extend_c_stack(thread, run_pending_call, call);
  }
  sonde_window_close(caller, window, call->window);
  return has_run ? call->result : sonde_overflow(caller, window);
}

sonde_value sonde__enter_slow_path(sonde_frame *caller, sonde_root *root, sonde_slot *window,
                                   uint64_t count) {
  pending_call call = {.caller = caller, .root = root, .window = window, .count = count};
  return call_slow_path(&call, sonde__count_required_slots(root, (uint32_t)count));
}

sonde_value sonde_call_native(sonde_frame *frame, sonde_native_fn *function, sonde_slot *window,
                              uint32_t count) {
  const sonde_thread *thread = frame->thread;
  size_t required_slots = (size_t)count + 1 + SONDE_MAX_FRAME_ROOTS + SONDE_RESERVED_SLOT_COUNT;
  if (sonde__is_slow_call(thread) || !sonde__has_c_stack(thread) ||
      !sonde__has_slots(thread, window, required_slots)) {
    pending_call call = {.caller = frame, .native = function, .window = window, .count = count};
    return call_slow_path(&call, required_slots);
  }
  return activate_native(frame, function, window, count, false);
}

sonde_value sonde_call_with(sonde_frame *frame, sonde_root *root, sonde_value function,
                            const sonde_value *arguments, uint32_t count) {
  sonde_slot *top = sonde_frame_top(frame);
  sonde_slot *window = sonde_window_open(frame, top, 0, 1 + (size_t)count);
  if (!window) return sonde_overflow(frame, top);
  sonde_store(&window[0], function);
  for (uint32_t i = 0; i < count; i++) sonde_store(&window[1 + i], arguments[i]);
  sonde_value result = sonde_call(nullptr, frame, root, window, count);
  sonde_window_close(frame, top, window);
  return result;
}

sonde_value sonde__run_tail_calls(sonde_call_site *site, sonde_frame *frame, sonde_slot *window,
                                  uint64_t count) {
  const sonde_thread *thread = frame->thread;
  for (;;) {
    sonde_root *root = thread->tail_root;
    if (site) sonde__record_tail_target(site, frame, root, count);
    sonde_slot *opened_window = sonde_window_open(frame, window, 0, count + 1);
    if (!opened_window) return sonde_overflow(frame, window);
    // Copy the function and its arguments to `opened_window`, which is lower on the stack or in
    // another segment. Copy field by field, because wider loads would stall store-to-load
    // forwarding.
    const sonde_slot *source = thread->tail_window;
    for (size_t i = 0; i <= count; i++) sonde_store(&opened_window[i], sonde_load(&source[i]));
    sonde_value result = sonde__call_entry(frame, root, opened_window, count | SONDE__IS_TAIL_CALL);
    sonde_window_close(frame, window, opened_window);
    if (sonde_completion_of(result) != SONDE_TAIL_CALL) return result;

    // A call site profiles only the first call of a tail call chain. Relaxed is sufficient:
    // `is_megamorphic` is only an optimization hint.
    if (site) __atomic_store_n(&site->is_megamorphic[1], true, __ATOMIC_RELAXED);
    site = nullptr;
    count = result.bits;
  }
}

// Stores `root` in the first empty element of `site->targets` from index `first` to `last`, unless
// it is already there. Returns false if those elements are full, or on allocation failure. The
// stores are relaxed, because the targets are only hints.
static bool record_target(sonde_call_site *site, const sonde_frame *frame, sonde_root *root,
                          uint32_t first, uint32_t last) {
  sonde__root *caller = sonde__as_root(frame->root);
  pthread_mutex_lock(&caller->shared_state->tree_lock);
  bool is_linked = site->targets[0] || site->targets[2];
  if (!is_linked) {
    sonde__site_link *link = sonde_root_allocate(frame->root, sizeof *link);
    is_linked = link != nullptr;
    if (link) {
      *link = (sonde__site_link){caller->sites, site};
      caller->sites = link;
    }
  }
  bool is_recorded = false;
  for (uint32_t i = first; is_linked && !is_recorded && i <= last; i++) {
    if (!site->targets[i]) {
      __atomic_store_n(&site->targets[i], sonde__root_retain(root), __ATOMIC_RELAXED);
    }
    is_recorded = site->targets[i] == root;
  }
  pthread_mutex_unlock(&caller->shared_state->tree_lock);
  return is_recorded;
}

void sonde__record_call_target(sonde_call_site *site, const sonde_frame *frame, sonde_root *root) {
  // Relaxed accesses are sufficient: the fields of `site` are only optimization hints.
  if (__atomic_load_n(&site->is_megamorphic[0], __ATOMIC_RELAXED)) return;
  if (!record_target(site, frame, root, 0, 1)) {
    __atomic_store_n(&site->is_megamorphic[0], true, __ATOMIC_RELAXED);
  }
}

void sonde__record_tail_target(sonde_call_site *site, const sonde_frame *frame, sonde_root *root,
                               uint64_t count) {
  // Relaxed accesses are sufficient: the fields of `site` are only optimization hints.
  const sonde_root *recorded_target = __atomic_load_n(&site->targets[2], __ATOMIC_RELAXED);
  if (!recorded_target) {
    // Record 0 if `count` exceeds MAX_TAIL_ARGUMENTS, so that the call never matches `tail_count`
    // and is never inlined.
    uint16_t tail_count = count <= MAX_TAIL_ARGUMENTS ? (uint16_t)count : 0;
    __atomic_store_n(&site->tail_count, tail_count, __ATOMIC_RELAXED);
    record_target(site, frame, root, 2, 2);
  } else if (recorded_target != root ||
             count != __atomic_load_n(&site->tail_count, __ATOMIC_RELAXED)) {
    __atomic_store_n(&site->is_megamorphic[1], true, __ATOMIC_RELAXED);
  }
}

typedef struct deep_child {
  const sonde_child *child;
  sonde_frame *frame;
  sonde_value result;
} deep_child;

static void execute_child_on_extended_stack(void *data) {
  deep_child *self = data;
  self->result = sonde_execute(self->child, self->frame);
}

sonde_value sonde_execute_deep(const sonde_child *child, sonde_frame *frame) {
  if (sonde__has_c_stack(frame->thread)) return sonde_execute(child, frame);
  deep_child deep = {.child = child, .frame = frame};
  if (sonde__extend_c_stack(sonde__as_thread(frame->thread), execute_child_on_extended_stack,
                            &deep)) {
    return deep.result;
  }
  return sonde_overflow(frame, sonde_frame_top(frame));
}

sonde_value sonde__resume_sequence(const sonde_children *list, uint32_t first, sonde_frame *frame) {
  sonde_children remaining = {list->items + first, list->count - first};
  return sonde_sequence(&remaining, frame);
}
