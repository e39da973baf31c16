// Fibers: the stacks on which coroutines run.
//
// A fiber starts with small pooled stacks and grows by segments, so a program can have 100,000
// fibers and each can recurse deeply. A fiber belongs to the thread state that created it.
//
// Threads: every function here runs on the thread that has entered the fiber's context.
#ifndef SONDE_FIBER_H
#define SONDE_FIBER_H

#include <sonde/frame.h>

SONDE_BEGIN_C

typedef struct sonde_fiber sonde_fiber;

// A fiber's body. `base` is the fiber's base frame, and `first` is the value passed to the first
// sonde_fiber_resume.
typedef sonde_value sonde_fiber_fn(sonde_frame *base, void *data, sonde_value first);

// Creates a fiber that runs `body` when it is first resumed.
//
// Ownership: the caller owns the result, until sonde_fiber_delete. Borrows `data`.
// Errors:    returns nullptr on allocation failure.
sonde_fiber *sonde_fiber_new(const sonde_frame *frame, sonde_fiber_fn *body, void *data);

// Frees a fiber that is neither running nor resuming another fiber. Its frames are discarded
// without unwinding.
//
// Ownership: consumes `self`.
// Errors:    none.
void sonde_fiber_delete(sonde_fiber *self);

// sonde_fiber_resume runs a new or suspended fiber, and returns the value that it yields or that
// its body returns. sonde_fiber_yield suspends the running fiber, and returns the `value` of the
// next resume. Both transfer completions unchanged. The slots below sonde_frame_top(frame) remain
// GC roots during the switch.
//
// Ownership: borrows its arguments.
// Errors:    none. Call sonde_fiber_yield only if sonde_fiber_can_yield returns true.
sonde_value sonde_fiber_resume(sonde_fiber *self, sonde_frame *frame, sonde_value value);
sonde_value sonde_fiber_yield(sonde_frame *frame, sonde_value value);

// Returns true if the running fiber was started by sonde_fiber_resume, and false if it was created
// for a call from the host.
//
// Ownership: borrows `frame`.
// Errors:    none.
bool sonde_fiber_can_yield(const sonde_frame *frame);

// Returns the innermost frame of a fiber that is suspended or is resuming another fiber. Returns
// nullptr before the first resume and after the body has returned.
//
// Ownership: the result is borrowed until the fiber runs again.
// Errors:    none.
sonde_frame *sonde_fiber_frame(const sonde_fiber *self);

// Returns true if the fiber's last yield transferred an error. A language yields an error to end a
// coroutine while preserving its frames for inspection.
//
// Ownership: borrows `self`.
// Errors:    none.
bool sonde_fiber_has_failed(const sonde_fiber *self);

// Returns the approximate number of stack bytes that a suspended fiber uses. A garbage collector
// should count them toward its threshold; otherwise unreachable deep fibers accumulate.
//
// Ownership: borrows `self`.
// Errors:    none.
size_t sonde_fiber_size(const sonde_fiber *self);

typedef void sonde_visit_fn(void *data, const sonde_slot *slots, size_t count);

// For the language's `collect`. sonde_visit_gc_roots visits the GC roots of the runtime: the host's
// programs, and the slots of the running fiber and its chain of resumers. sonde_fiber_visit visits
// the slots of one suspended fiber, and must be called for every reachable fiber.
//
// Both also zero the unused slots. A node may therefore leave a temporary uninitialized: a slot can
// contain a stale value, but never a pointer to a freed object.
//
// Ownership: the slots are borrowed until `visit` returns.
// Errors:    none.
void sonde_visit_gc_roots(sonde_frame *frame, sonde_visit_fn *visit, void *data);
void sonde_fiber_visit(sonde_fiber *self, sonde_visit_fn *visit, void *data);

SONDE_END_C

#endif
