// The private fields of fibers. Guest code always runs on a fiber. A call from the host runs on a
// *host fiber*, which has its own value stack but continues on the caller's C stack.
#ifndef SONDE_RUNTIME_FIBER_H
#define SONDE_RUNTIME_FIBER_H

#include "runtime/c_stacks.h"
#include "runtime/context.h"
#include "runtime/execution_context.h"

// A segment of a value stack.
typedef struct sonde__segment {
  struct sonde__segment *below, *above; // `above` may be an unused, cached segment
  sonde_slot *top;                      // the first unused slot, while a higher segment is in use
  size_t depth;                         // the number of used slots in all lower segments
  size_t size;
  sonde_slot slots[];
} sonde__segment;

// An additional segment of a C stack. This struct is a local variable on the previous C stack
// segment.
typedef struct sonde__c_stack_segment {
  struct sonde__c_stack_segment *below;
  sonde__execution_context execution_context;
  void *stack;
  size_t depth; // the number of additional segments, including this one
} sonde__c_stack_segment;

struct sonde_fiber {
  sonde__thread *thread;
  sonde_fiber *prev, *next;
  sonde_fiber *resumer;     // the fiber that resumed this one; nullptr if suspended or a host call
  sonde_fiber *interrupted; // the fiber that this host call interrupts; see sonde_enable_collection
  sonde_fiber_fn *body;
  void *data;

  sonde__segment *segment; // the current value stack segment; nullptr after the body returns
  void *stack; // the first C stack segment, released when the body returns; nullptr if `is_host`
  size_t stack_size;
  bool is_host;
  sonde__c_stack_segment *c_segment;
  uint8_t overflow_depth; // the number of sonde_overflow calls in progress
  bool has_failed;
  bool is_unguarded;     // its additional C stack segments may have no guard pages
  size_t accounted_size; // bytes counted toward the memory budget
  struct sonde__open_site_stack *open_sites; // the site stack of --instrument.verify

  // The remaining fields are saved at each fiber switch; a slow-path poll also saves `frame` and
  // `top`.
  sonde__execution_context execution_context;
  sonde__execution_context *return_to;
  sonde_frame *frame;
  sonde_slot *top;
  uintptr_t stack_limit;
};

typedef struct sonde__stacks {
  sonde_fiber *running; // while the thread state is offline, nullptr or the host frame's fiber
  sonde_fiber *fibers;  // all fibers that have stacks
  sonde_value transfer; // the value that a fiber switch passes
  sonde__c_stacks pool;
  sonde__segment *cached_segment; // the value stack of the last host call, for reuse
} sonde__stacks;

static inline sonde__stacks *sonde__get_stacks(const sonde__thread *thread) {
  return sonde__as_context_thread(thread)->stacks;
}

static inline sonde_fiber *sonde__get_running_fiber(const sonde_frame *frame) {
  return sonde__get_context_thread(frame)->stacks->running;
}

// sonde__stacks_new allocates the `stacks` of `thread`, and returns false on allocation failure.
// sonde__stacks_delete frees it, after all fibers are deleted.
[[nodiscard]] bool sonde__stacks_new(sonde__thread *thread);
void sonde__stacks_delete(sonde__thread *thread);

// sonde__host_fiber_begin initializes `self` as a host fiber, and makes it the running fiber. It
// returns false on allocation failure. sonde__host_fiber_end releases its stacks, and makes
// `previous`, which may be nullptr, the running fiber.
[[nodiscard]] bool sonde__host_fiber_begin(sonde_fiber *self, sonde__thread *thread);
void sonde__host_fiber_end(sonde_fiber *self, sonde_fiber *previous);

// Returns the base frame for `self`, whose value stack must be in its first segment.
static inline sonde_frame sonde__make_base_frame(const sonde_fiber *self) {
  return (sonde_frame){.slots = self->segment->slots + 1, .thread = &self->thread->base};
}

// Runs `body(base, data, null)` on a new host fiber. May be called from guest code that is running
// on `thread`. Returns false on allocation failure.
[[nodiscard]] bool sonde__run_body_on_fiber(sonde__thread *thread, sonde_fiber_fn *body, void *data,
                                            sonde_value *result);

// Calls `run(data)` on a new C stack segment. Returns false on stack overflow or allocation
// failure.
[[nodiscard]] bool sonde__extend_c_stack(sonde__thread *thread, void (*run)(void *data),
                                         void *data);

// Returns the `stack_limit` for the C stack segment whose lowest address is `stack`.
static inline uintptr_t sonde__compute_stack_limit(const void *stack) {
  return (uintptr_t)stack + SONDE__HEADROOM;
}

// sonde__segment_new allocates a segment of `size` zeroed slots. sonde__segments_delete frees the
// entire value stack that contains `segment`.
sonde__segment *sonde__segment_new(size_t size);
void sonde__segments_delete(sonde__segment *segment);

// Visits the slots of the running fiber and of the fibers that wait for it; see
// sonde_visit_gc_roots.
void sonde__visit_active_fibers(const sonde__thread *thread, sonde_visit_fn *visit, void *data);

// Calls `visit` for every frame of every fiber of `thread`, which must be offline or in a slow-path
// poll.
void sonde__visit_frames(const sonde__thread *thread, void (*visit)(void *data, sonde_frame *frame),
                         void *data);

#endif
