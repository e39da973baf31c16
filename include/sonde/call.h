// Guest function calls. Stack checks, polls, hotness counting, inlining, tail calls and entry into
// compiled code are implemented here for every language.
//
// A call takes an *argument window*: the outgoing argument slots directly above the caller's live
// slots, which contain the function followed by `count` arguments. They become the callee's first
// slots, so the call overwrites them and every slot above. A call may poll and therefore collect
// garbage, so a value that the caller uses afterwards must be in a slot below `window`. Call
// sonde_frame_set_current_node before the call.
//
// Ownership: every argument is borrowed.
// Threads:   the thread of `frame`.
// Errors:    returned as completions. A stack overflow returns the result of sonde_overflow.
#ifndef SONDE_CALL_H
#define SONDE_CALL_H

#include <sonde/root.h>

SONDE_BEGIN_C

static constexpr int SONDE_MAX_STACK_SLOTS = 1000000; // per fiber

// The target profile of one call site. Embed it, zero-initialized, in the calling node.
typedef struct sonde_call_site {
  sonde_root *targets[3]; // atomic: the first two callees, then the first tail callee
  uint32_t count;         // atomic: approximate number of interpreted calls
  uint16_t tail_count;    // atomic: argument count of the first tail call
  bool is_megamorphic[2]; // atomic: [0] more than two callees, [1] more than one tail callee
} sonde_call_site;

void sonde__record_call_target(sonde_call_site *site, const sonde_frame *frame, sonde_root *root);
sonde_value sonde__run_tail_calls(sonde_call_site *site, sonde_frame *frame, sonde_slot *window,
                                  uint64_t count);
sonde_value sonde__call_from_compiled_code(sonde_call_site *site, sonde_frame *frame,
                                           sonde_root *root, sonde_slot *window, uint32_t count);

SONDE_INLINE sonde_value sonde__call_entry(sonde_frame *frame, sonde_root *root, sonde_slot *window,
                                           uint64_t count) {
  // Pairs with the release stores that publish the root's wrappers and install its code.
  return __atomic_load_n(&root->entry, __ATOMIC_ACQUIRE)(frame, root, window, count);
}

// Calls `root` and any roots that it tail-calls, and returns the result. If the body completes
// normally, its value is the result. `site` is nullptr or belongs to a node of `frame->root`.
SONDE_INLINE sonde_value sonde_call(sonde_call_site *site, sonde_frame *frame, sonde_root *root,
                                    sonde_slot *window, uint32_t count) {
  if (site && sonde_is_compiled())
    return sonde__call_from_compiled_code(site, frame, root, window, count);
  if (site) {
    // Relaxed accesses are sufficient: the fields of `site` are only optimization hints.
    uint32_t calls = __atomic_load_n(&site->count, __ATOMIC_RELAXED);
    __atomic_store_n(&site->count, calls + 1, __ATOMIC_RELAXED);
    if (SONDE_UNLIKELY(root != __atomic_load_n(&site->targets[0], __ATOMIC_RELAXED)) &&
        root != __atomic_load_n(&site->targets[1], __ATOMIC_RELAXED) &&
        !__atomic_load_n(&site->is_megamorphic[0], __ATOMIC_RELAXED)) {
      sonde__record_call_target(site, frame, root);
    }
  }
  sonde_value result = sonde__call_entry(frame, root, window, count);
  if (SONDE_LIKELY(sonde_completion_of(result) != SONDE_TAIL_CALL)) return result;
  return sonde__run_tail_calls(site, frame, window, result.bits);
}

// Like sonde_call, for C code such as a language's `run` or a native function. Builds the argument
// window at sonde_frame_top(frame). `function` becomes slot -1 of the callee.
sonde_value sonde_call_with(sonde_frame *frame, sonde_root *root, sonde_value function,
                            const sonde_value *arguments, uint32_t count);

// Returns a completion that ends the current activation and makes its caller call `root`. The slots
// of `window` must not be modified while the completion propagates.
SONDE_INLINE sonde_value sonde_tail_call(sonde_frame *frame, sonde_root *root, sonde_slot *window,
                                         uint32_t count) {
  sonde_thread *thread = sonde_thread_of(frame);
  thread->tail_root = root;
  thread->tail_window = window;
  return sonde_complete(SONDE_TAIL_CALL, sonde_integer(count));
}

// A native function: a guest-callable function implemented in C. Its arguments are the first
// `frame->argument_count` slots.
typedef sonde_value sonde_native_fn(sonde_frame *frame);

// Calls the native `function` in a new frame.
sonde_value sonde_call_native(sonde_frame *frame, sonde_native_fn *function, sonde_slot *window,
                              uint32_t count);

// Returns the varargs of `frame`: the arguments that follow the declared parameters of its variadic
// root. Stores the number of varargs in `*count`.
SONDE_INLINE const sonde_slot *sonde_frame_get_varargs(const sonde_frame *frame, uint32_t *count) {
  uint32_t parameters = frame->root->parameter_count;
  *count = frame->argument_count > parameters ? frame->argument_count - parameters : 0;
  return sonde_slots(frame) - 1 - *count;
}

sonde_slot *sonde__move_window(sonde_frame *frame, sonde_slot *window, uint32_t filled_count,
                               size_t size);
void sonde__pop_slots(sonde_thread *thread);

// Opens an argument window whose size is known only at run time. Returns `size` slots that start
// with the first `filled_count` slots of `window`; the result is `window` itself if the current
// stack segment has enough capacity. Returns nullptr on stack overflow, in which case
// sonde_overflow creates the error. Call sonde_window_close after the call, or immediately before
// returning a tail call.
SONDE_INLINE sonde_slot *sonde_window_open(sonde_frame *frame, sonde_slot *window,
                                           uint32_t filled_count, size_t size) {
  if (SONDE_LIKELY(size <= (size_t)(sonde_thread_of(frame)->slot_limit - window))) return window;
  return sonde__move_window(frame, window, filled_count, size);
}

SONDE_INLINE void sonde_window_close(sonde_frame *frame, const sonde_slot *window,
                                     const sonde_slot *opened_window) {
  if (SONDE_UNLIKELY(opened_window != window)) sonde__pop_slots(sonde_thread_of(frame));
}

// Raises the language's stack overflow error. `top` is the first unused slot.
sonde_value sonde_overflow(sonde_frame *frame, sonde_slot *top);

SONDE_END_C

#endif
