// Root activation and call inlining. This node file is also compiled to bitcode. Partial evaluation
// starts at sonde__enter_root for a root, and at sonde__call_from_compiled_code for a call.
#include "runtime/activation.h"
#include "instrument/instrumentation_handler.h"

// Declares a new frame to the compiler, with its sonde_slots value and its inlined call id.
SONDE__INTRINSIC void sonde__open_frame(sonde_frame *, const sonde_slot *, uint32_t) {}

// Returns the compiler's id for inlining the given root at the given call site, or 0 if that call
// is not inlined. The root is a constant, and may be nullptr.
SONDE__INTRINSIC uint32_t sonde__get_inlined_call_id(const sonde_frame *, const sonde_call_site *,
                                                     const sonde_root *) {
  return 0;
}

// Returns the running compiled code, or nullptr in the interpreter.
SONDE__PURE_INTRINSIC const sonde__code_use *sonde__get_running_code(void) {
  return nullptr;
}

// Returns true if the running code may have been invalidated since its last validity check.
SONDE__INTRINSIC bool sonde__may_code_be_stale(void) {
  return false;
}

// Reports sampler ticks when compiled code enters or leaves a frame. The interpreter detects ticks
// in sonde__is_slow_call and sonde__is_slow_return instead.
SONDE_INLINE void report_pending_samples(sonde_frame *frame) {
  if (!sonde_is_compiled() || !(sonde__get_watch_mask() & SONDE__WATCH_SAMPLES)) return;
  bool has_ticks = sonde__is_pending(sonde_thread_of(frame), SONDE__PENDING_TICKS);
  if (SONDE_UNLIKELY(has_ticks)) sonde__report_samples_from_compiled_code(frame);
}

// Returns true if `frame` must call sonde__report_return. A frame reports its return even if its
// code was compiled before the call listener was attached.
SONDE_INLINE bool should_report_return(const sonde_frame *frame) {
  bool expects_listeners = sonde__get_watch_mask() & SONDE__WATCH_CALLS;
  if (!expects_listeners && !sonde__may_code_be_stale()) return false;
  if (!sonde__is_slow_return(sonde_thread_of(frame))) return false;
  if (!expects_listeners) sonde_deoptimize();
  return true;
}

SONDE_INLINE sonde_value activate_root(sonde_frame *caller, sonde_root *root, sonde_slot *window,
                                       uint64_t count, uint32_t inlined_call_id, bool may_report) {
  uint32_t argument_count = (uint32_t)count, parameter_count = root->parameter_count;
  sonde_slot *slots = window + 1;
  if (sonde__has_varargs(root, argument_count)) {
    sonde_slot *copy = slots + argument_count;
    SONDE_EACH(i, parameter_count + 1) {
      sonde_store(&copy[i], sonde_load(&window[i]));
    }
    slots = copy + 1;
  } else if (argument_count < parameter_count) {
    SONDE_EACH(i, parameter_count) {
      if (i >= argument_count) sonde_store(&slots[i], sonde_null());
    }
  }

  sonde_frame frame;
  sonde__open_frame(&frame, slots, inlined_call_id);
  frame.slots = slots;
  frame.thread = sonde_thread_of(caller);
  frame.caller = caller;
  frame.root = root;
  frame.code = sonde__get_running_code();
  frame.site = nullptr;
  frame.argument_count = argument_count;
  frame.root_count = 0;
  frame.is_tail_call = count >= SONDE__IS_TAIL_CALL;

  sonde_value result = sonde_null();
  if (may_report && sonde_calls_watched(&frame)) result = sonde__report_call(&frame);
  // If a listener skips the body, the return is reported even if no listener remains attached.
  bool is_skipped = sonde_is_abrupt(result);
  if (!is_skipped) result = sonde_execute(&root->body, &frame);
  report_pending_samples(&frame);
  if (is_skipped || should_report_return(&frame))
    result = sonde__report_return(&frame, nullptr, result);
  if (sonde_completion_of(result) != SONDE_TAIL_CALL) sonde_discard(window);
  return sonde_completion_of(result) == SONDE_RETURN ? sonde_payload(result) : result;
}

SONDE_BOUNDARY sonde_value sonde__interpret_root(sonde_frame *caller, sonde_root *root,
                                                 sonde_slot *window, uint64_t count) {
  return activate_root(caller, root, window, count, 0, true);
}

sonde_value sonde__enter_root(sonde_frame *caller, sonde_root *root, sonde_slot *window,
                              uint64_t count) {
  const sonde_thread *thread = sonde_thread_of(caller);
  if (sonde__is_slow_call(thread) || !sonde__has_c_stack(thread) ||
      !sonde__has_slots(thread, window, sonde__count_required_slots(root, (uint32_t)count))) {
    // A root's code is kept alive only by its frames, and no frame exists yet. The tail call exits
    // the compiled code before the poll can free it.
    SONDE__MUST_TAIL return sonde__enter_slow_path(caller, root, window, count);
  }
  if (!sonde_is_compiled() && !sonde__decrement_hotness_counter(&root->calls_until_hot)) {
    sonde__report_hot_code(caller, root, nullptr, &root->calls_until_hot);
    return sonde__call_entry(caller, root, window, count); // `entry` may be compiled code now
  }
  return activate_root(caller, root, window, count, 0, sonde_is_compiled());
}

static sonde_root *get_call_target(const sonde_call_site *site, uint32_t index) {
  return sonde_constant_pointer(&site->targets[index]);
}

// Calls `root` inline. An inlined call uses negligible C stack and cannot recurse, so only the
// value stack is checked for overflow.
SONDE_INLINE sonde_value call_inlined_root(sonde_frame *frame, sonde_root *root, sonde_slot *window,
                                           uint64_t count, uint32_t inlined_call_id) {
  size_t required_slots = sonde__count_required_slots(root, (uint32_t)count);
  if (sonde__has_slots(sonde_thread_of(frame), window, required_slots)) {
    report_pending_samples(frame);
    return activate_root(frame, root, window, count, inlined_call_id, true);
  }
  if (!sonde__as_root(root)->has_spilled) sonde_deoptimize();
  return sonde__enter_slow_path(frame, root, window, count);
}

SONDE_INLINE sonde_value call_target(sonde_call_site *site, sonde_frame *frame, sonde_root *root,
                                     sonde_slot *window, uint32_t count) {
  sonde_root *first = get_call_target(site, 0), *second = get_call_target(site, 1);
  uint32_t first_id = sonde__get_inlined_call_id(frame, site, first);
  if (first_id && root == first) return call_inlined_root(frame, first, window, count, first_id);
  uint32_t second_id = sonde__get_inlined_call_id(frame, site, second);
  if (second_id && root == second)
    return call_inlined_root(frame, second, window, count, second_id);

  if (first_id && (second_id || !second) && !site->is_megamorphic[0]) {
    sonde_deoptimize();
    sonde__record_call_target(site, frame, root);
  }
  return sonde__call_entry(frame, root, window, count);
}

sonde_value sonde__call_from_compiled_code(sonde_call_site *site, sonde_frame *frame,
                                           sonde_root *root, sonde_slot *window, uint32_t count) {
  sonde_value result = call_target(site, frame, root, window, count);
  if (SONDE_LIKELY(sonde_completion_of(result) != SONDE_TAIL_CALL)) return result;

  const sonde_thread *thread = sonde_thread_of(frame);
  sonde_root *target = get_call_target(site, 2);
  uint32_t inlined_call_id = sonde__get_inlined_call_id(frame, site, target);
  if (!target) {
    sonde_deoptimize();
  } else if (inlined_call_id) {
    if (thread->tail_root == target && result.bits == site->tail_count) {
      const sonde_slot *source = thread->tail_window;
      uint32_t tail_count = site->tail_count;
      SONDE_EACH(i, tail_count + 1) {
        sonde_store(&window[i], sonde_load(&source[i]));
      }
      result = call_inlined_root(frame, target, window, tail_count | SONDE__IS_TAIL_CALL,
                                 inlined_call_id);
      if (sonde_completion_of(result) != SONDE_TAIL_CALL) return result;
    }
    if (!site->is_megamorphic[1]) {
      sonde_deoptimize();
      // Set `is_megamorphic[1]` here, because sonde__run_tail_calls would profile the remaining
      // chain as a first tail call. Relaxed is sufficient: the flag is only an optimization hint.
      __atomic_store_n(&site->is_megamorphic[1], true, __ATOMIC_RELAXED);
    }
  }
  return sonde__run_tail_calls(site, frame, window, result.bits);
}
