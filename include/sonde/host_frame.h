// For interpreter authors: implementing a language's own embedding API, such as Lua's lua_newstate.
//
// With such an API, the host creates and reads guest values between calls. A *host frame* is a base
// frame that lasts as long as its context, so the language can pass it to any function that takes a
// frame. Guest code that it calls runs on the host's C stack.
//
// While the host is *outside*, the language may use its heap, but tools receive no events, and no
// budget applies. Call sonde_host_frame_enter before parsing, calling guest code, resuming a fiber
// or collecting garbage. Entering and leaving take no lock.
//
// Threads: one thread at a time. The context may move to another thread while the host is outside.
#ifndef SONDE_HOST_FRAME_H
#define SONDE_HOST_FRAME_H

#include <sonde/engine.h>

SONDE_BEGIN_C

// Creates a context as sonde_context_new does, and stores its host frame in `*out`. The host is
// outside. The functions of engine.h that enter the context report that it is busy, except in a
// callback.
//
// Ownership: the caller owns `*out`, until sonde_host_frame_delete. Borrows `data`, which the
//            language's `create` obtains from sonde_host_frame_get_data.
// Errors:    those of sonde_context_new.
sonde_status sonde_host_frame_new(sonde_engine *engine, const char *language, void *data,
                                  sonde_frame **out, sonde_error *error);

// Finalizes and deletes the context of `frame`. If the host is not outside, the guest calls in
// progress are abandoned, and the caller must never return to them. In that case the context's
// memory is not freed if the caller is running on one of its stacks.
//
// Ownership: consumes `frame`.
// Errors:    none.
void sonde_host_frame_delete(sonde_frame *frame);

// Abandons the guest calls in progress, so that the host is outside, and returns true. The caller
// must never return to those calls. Returns false, and has no effect, unless they all run on the
// host's C stack.
//
// Ownership: borrows `frame`.
// Errors:    none.
bool sonde_host_frame_abandon_calls(sonde_frame *frame);

// Returns the `data` with which the context of `frame` was created, or nullptr if that context has
// no host frame. `frame` may be any frame.
//
// Ownership: borrows `frame`.
// Errors:    none.
void *sonde_host_frame_get_data(const sonde_frame *frame);

// Returns true if `frame` is a host frame and the host is outside. `frame` may be any frame.
//
// Ownership: borrows `frame`.
// Errors:    none.
SONDE_INLINE bool sonde_host_frame_is_outside(const sonde_frame *frame) {
  return sonde__is_pending(frame->thread, SONDE__OFFLINE);
}

// Enter and leave the context. The host must be outside before sonde_host_frame_enter, and must
// call sonde_host_frame_leave on the same thread.
//
// Ownership: borrows `frame`.
// Errors:    the failure of a context listener is written to the engine's error stream.
void sonde_host_frame_enter(sonde_frame *frame);
void sonde_host_frame_leave(sonde_frame *frame);

// The maximum distance in bytes between `stack_limit` and the top of its C stack.
static constexpr int SONDE__MAX_STACK_DISTANCE = (2048 - 160) * 1024;
[[gnu::cold]] void sonde__reset_stack_limit(sonde_thread *thread);

// Call this function before guest code if the host is not outside. Foreign code may call back on
// another C stack: that of another thread, of its own coroutine, or of another context. The stack
// check detects a stack at lower addresses, and this function detects one at higher addresses.
//
// Ownership: borrows `frame`, which may be any frame.
// Errors:    none.
SONDE_INLINE void sonde_host_frame_check_stack(const sonde_frame *frame) {
  uintptr_t top = frame->thread->stack_limit + SONDE__MAX_STACK_DISTANCE;
  if (SONDE_UNLIKELY((uintptr_t)__builtin_frame_address(0) > top))
    sonde__reset_stack_limit(frame->thread);
}

// Acknowledges the kill or unwind `completion` that guest code returned to the host, so that the
// context can run again. The host must be outside.
//
// Ownership: borrows `frame`.
// Errors:    always fails: SONDE_EXITED if the guest requested an exit, whose status is the payload
//            of `completion`, and otherwise SONDE_STOPPED with the reason.
sonde_status sonde_host_frame_end_termination(sonde_frame *frame, sonde_value completion,
                                              sonde_error *error);

SONDE_END_C

#endif
