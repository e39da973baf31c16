#include "runtime/fiber.h"
#include "instrument/instrumentation_handler.h"
#include "runtime/context.h"
#include "runtime/context_switch.h"
#include "runtime/event_verifier.h"
#include "runtime/os_thread.h"
#include <stdlib.h>
#include <utlist.h>

// The number of slots in a fiber's first value stack segment. Calls that cross into the next
// segment take a slow path, so a host fiber has the large size unless its context `is_compact`.
constexpr size_t SMALL_SEGMENT_SLOTS = 96;
constexpr size_t LARGE_SEGMENT_SLOTS = 4096;
// The maximum number of additional C stack segments per fiber. The value stack usually overflows
// before this limit is reached.
constexpr size_t MAX_C_STACK_SEGMENTS = 768;

bool sonde__stacks_new(sonde__thread *thread) {
  sonde__stacks *stacks = calloc(1, sizeof *stacks);
  sonde__as_context_thread(thread)->stacks = stacks;
  return stacks != nullptr;
}

void sonde__stacks_delete(sonde__thread *thread) {
  sonde__stacks *stacks = sonde__get_stacks(thread);
  if (!stacks) return;
  sonde__c_stacks_destroy(&stacks->pool);
  sonde__segments_delete(stacks->cached_segment);
  free(stacks);
}

static void run_fiber_body(void *data) {
  sonde_fiber *self = data;
  sonde__stacks *stacks = sonde__get_stacks(self->thread);
  sonde_frame base = sonde__make_base_frame(self);
  stacks->transfer = self->body(&base, self->data, stacks->transfer);
  self->frame = nullptr;
  sonde__execution_context_finish(&self->execution_context, self->return_to);
}

// Returns the approximate number of bytes that the fiber's stacks use. `innermost` is the address
// of the newest object on its C stack. The host's own C stack is not counted.
static size_t estimate_stack_size(const sonde_fiber *self, const void *innermost) {
  size_t slots = self->segment->depth + self->segment->size, c_stack = self->stack_size;
  uintptr_t bottom = (uintptr_t)self->stack;
  if (self->c_segment) {
    c_stack += self->c_segment->depth * SONDE__LARGE_STACK;
    bottom = (uintptr_t)self->c_segment->stack;
  }
  // `innermost` is in the newest segment, unless a sanitizer has moved the object to a fake stack.
  size_t unused = (uintptr_t)innermost - bottom;
  return slots * sizeof(sonde_slot) + (unused < c_stack ? c_stack - unused : 0);
}

static void set_accounted_size(sonde_fiber *self, size_t size) {
  sonde__adjust_reserved_memory(sonde__as_context_thread(self->thread), self->accounted_size, size);
  self->accounted_size = size;
}

// Counts the stacks of `self` toward the memory budget, so that deeply recursive coroutines cannot
// bypass the budget. Called for the running fiber at each fiber switch and each change of C stack
// segment.
static void account_stack_memory(sonde_fiber *self) {
  if (SONDE_LIKELY(!sonde__get_memory_budget(self->thread->context))) return;
  set_accounted_size(self, estimate_stack_size(self, __builtin_frame_address(0)));
}

// If a guard page cannot be restored, `is_unguarded` remains set, and the next resume retries.
// Until then, only the stack check at each call protects that segment, as it does a small stack.
[[gnu::cold]] static void set_guard_pages(sonde_fiber *self, bool is_enabled) {
  self->is_unguarded = !is_enabled;
  for (const sonde__c_stack_segment *segment = self->c_segment; segment; segment = segment->below) {
    self->is_unguarded |= !sonde__c_stack_set_guard(segment->stack, is_enabled);
  }
}

// Releases an additional C stack segment of `self`. The pool accepts only a guarded stack.
static inline void release_c_stack_segment(const sonde_fiber *self, void *stack) {
  sonde__c_stacks *pool = &sonde__get_stacks(self->thread)->pool;
  if (self->is_unguarded && !sonde__c_stack_set_guard(stack, true)) {
    sonde__c_stack_unmap(pool, stack);
  } else {
    sonde__c_stack_release_large(pool, stack);
  }
}

// Releases the C stack segments of `self` to the pool, and returns its value stack, which the
// caller then owns.
static sonde__segment *detach_stacks(sonde_fiber *self) {
  sonde__stacks *stacks = sonde__get_stacks(self->thread);
  while (self->c_segment) {
    sonde__c_stack_segment *c_segment = self->c_segment;
    self->c_segment = c_segment->below;
    sonde__execution_context_destroy(&c_segment->execution_context);
    release_c_stack_segment(self, c_segment->stack);
  }
  if (!self->is_host) {
    sonde__execution_context_destroy(&self->execution_context);
    sonde__c_stack_release(&stacks->pool, self->stack, self->stack_size);
  }
  DL_DELETE(stacks->fibers, self);
  if (self->accounted_size) set_accounted_size(self, 0);
  sonde__open_site_stack_delete(self->open_sites);

  sonde__segment *segment = self->segment;
  self->segment = nullptr;
  return segment;
}

static void set_running_fiber(sonde__thread *thread, sonde_fiber *fiber) {
  sonde__stacks *stacks = sonde__get_stacks(thread);
  if (stacks->running) stacks->running->stack_limit = thread->base.stack_limit;
  stacks->running = fiber;
  if (!fiber) return;
  thread->base.stack_limit = fiber->stack_limit;
  thread->base.slot_limit = fiber->segment->slots + fiber->segment->size;
}

// Runs `self` until it yields or finishes, and returns the transferred value.
static sonde_value switch_to_fiber(sonde_fiber *self, sonde_value value) {
  sonde__thread *thread = self->thread;
  sonde__stacks *stacks = sonde__get_stacks(thread);
  sonde_fiber *previous = stacks->running;
  sonde__execution_context caller;
  self->return_to = &caller;
  stacks->transfer = value;
  set_running_fiber(thread, self);
  sonde__execution_context_switch(&caller, &self->execution_context);
  set_running_fiber(thread, previous);
  self->return_to = nullptr;
  return stacks->transfer;
}

bool sonde__host_fiber_begin(sonde_fiber *self, sonde__thread *thread) {
  sonde__stacks *stacks = sonde__get_stacks(thread);
  sonde__segment *segment = stacks->cached_segment;
  if (!segment) {
    segment =
        sonde__segment_new(thread->context->is_compact ? SMALL_SEGMENT_SLOTS : LARGE_SEGMENT_SLOTS);
  }
  if (!segment) return false;
  stacks->cached_segment = nullptr;
  *self =
      (sonde_fiber){.thread = thread, .segment = segment, .is_host = true, .top = segment->slots};
  DL_APPEND(stacks->fibers, self);
  set_running_fiber(thread, self);
  return true;
}

void sonde__host_fiber_end(sonde_fiber *self, sonde_fiber *previous) {
  sonde__stacks *stacks = sonde__get_stacks(self->thread);
  set_running_fiber(self->thread, previous);
  // The cached segment retains stale values, which cannot become dangling pointers:
  // sonde__visit_active_fibers frees the segment before a collection can free those values.
  sonde__segments_delete(stacks->cached_segment);
  stacks->cached_segment = detach_stacks(self);
}

static void run_host_fiber_body(void *data) {
  sonde_fiber *self = data;
  sonde_frame base = sonde__make_base_frame(self);
  sonde_value result = self->body(&base, self->data, sonde_null());
  sonde__get_stacks(self->thread)->transfer = result;
}

bool sonde__run_body_on_fiber(sonde__thread *thread, sonde_fiber_fn *body, void *data,
                              sonde_value *result) {
  sonde__stacks *stacks = sonde__get_stacks(thread);
  sonde_fiber fiber, *previous = stacks->running;
  uintptr_t stack_limit =
      previous ? thread->base.stack_limit
               : sonde__os_thread_get_stack_limit(sonde__as_context_thread(thread)->os_thread);
  if (!sonde__host_fiber_begin(&fiber, thread)) return false;
  thread->base.stack_limit = stack_limit;
  fiber.body = body;
  fiber.data = data;

  bool has_run = true;
  if ((uintptr_t)__builtin_frame_address(0) >= stack_limit) {
    run_host_fiber_body(&fiber);
  } else {
    has_run = sonde__extend_c_stack(thread, run_host_fiber_body, &fiber);
  }
  *result = stacks->transfer;
  sonde__host_fiber_end(&fiber, previous);
  return has_run;
}

sonde_fiber *sonde_fiber_new(const sonde_frame *frame, sonde_fiber_fn *body, void *data) {
  sonde_fiber *self = malloc(sizeof *self);
  if (!self) return nullptr;
  *self = (sonde_fiber){.thread = sonde__as_thread(frame->thread), .body = body, .data = data};
  sonde__stacks *stacks = sonde__get_stacks(self->thread);
  self->segment = sonde__segment_new(SMALL_SEGMENT_SLOTS);
  self->stack = self->segment ? sonde__c_stack_acquire(&stacks->pool, SONDE__SMALL_STACK) : nullptr;
  if (!self->stack) {
    sonde__segments_delete(self->segment);
    free(self);
    return nullptr;
  }
  self->stack_size = SONDE__SMALL_STACK;
  self->stack_limit = sonde__compute_stack_limit(self->stack);
  self->top = self->segment->slots;
  sonde__execution_context_init(&self->execution_context, self->stack, self->stack_size,
                                run_fiber_body, self);
  DL_APPEND(stacks->fibers, self);
  return self;
}

static void report_fiber_change(const sonde_fiber *self, sonde_frame *frame,
                                sonde_fiber_change change) {
  if (!sonde__is_pending(&self->thread->base, SONDE__WATCH_FIBERS | SONDE__PENDING_TICKS)) return;
  if (frame) sonde__report_samples(frame, false);
  sonde__report_fiber(self->thread, frame, self, change);
}

void sonde_fiber_delete(sonde_fiber *self) {
  if (self->frame) report_fiber_change(self, nullptr, SONDE_FIBER_DISCARDED);
  if (self->segment) sonde__segments_delete(detach_stacks(self));
  free(self);
}

static sonde_fiber *save_running_fiber(sonde_frame *frame) {
  sonde_fiber *fiber = sonde__get_running_fiber(frame);
  fiber->frame = frame;
  fiber->top = sonde_frame_top(frame);
  account_stack_memory(fiber);
  return fiber;
}

sonde_value sonde_fiber_resume(sonde_fiber *self, sonde_frame *frame, sonde_value value) {
  report_fiber_change(self, frame, SONDE_FIBER_RESUMED);
  self->resumer = save_running_fiber(frame);
  if (self->is_unguarded) set_guard_pages(self, true);
  value = switch_to_fiber(self, value);
  self->resumer = nullptr;
  if (self->c_segment &&
      sonde__c_stacks_must_limit_guards(&sonde__get_stacks(self->thread)->pool)) {
    set_guard_pages(self, false);
  }
  if (self->frame) return value;
  sonde__segments_delete(detach_stacks(self));
  report_fiber_change(self, frame, SONDE_FIBER_FINISHED);
  return value;
}

sonde_value sonde_fiber_yield(sonde_frame *frame, sonde_value value) {
  sonde_fiber *self = save_running_fiber(frame);
  sonde__stacks *stacks = sonde__get_stacks(self->thread);
  self->has_failed = sonde_completion_of(value) == SONDE_ERROR;
  report_fiber_change(self, frame, SONDE_FIBER_YIELDED);
  stacks->transfer = value;
  sonde__execution_context_switch(&self->execution_context, self->return_to);
  return stacks->transfer;
}

bool sonde_fiber_can_yield(const sonde_frame *frame) {
  return sonde__get_running_fiber(frame)->resumer != nullptr;
}

sonde_frame *sonde_fiber_frame(const sonde_fiber *self) {
  return self->frame;
}

bool sonde_fiber_has_failed(const sonde_fiber *self) {
  return self->has_failed;
}

size_t sonde_fiber_size(const sonde_fiber *self) {
  return self->frame ? estimate_stack_size(self, self->frame) : 0;
}

bool sonde__extend_c_stack(sonde__thread *thread, void (*run)(void *data), void *data) {
  sonde__stacks *stacks = sonde__get_stacks(thread);
  sonde_fiber *fiber = stacks->running;
  sonde__c_stack_segment segment; // not zero-initialized, because `execution_context` is large
  segment.below = fiber->c_segment;
  segment.depth = segment.below ? segment.below->depth + 1 : 1;
  if (segment.depth > MAX_C_STACK_SEGMENTS + (size_t)fiber->overflow_depth) return false;
  account_stack_memory(fiber);
  segment.stack = sonde__c_stack_acquire_large(&stacks->pool);
  if (!segment.stack) return false;

  uintptr_t stack_limit = thread->base.stack_limit;
  thread->base.stack_limit = sonde__compute_stack_limit(segment.stack);
  fiber->c_segment = &segment;
  sonde__execution_context_call(&segment.execution_context, segment.stack, SONDE__LARGE_STACK, run,
                                data);
  fiber->c_segment = segment.below;
  thread->base.stack_limit = stack_limit;
  account_stack_memory(fiber);
  release_c_stack_segment(fiber, segment.stack);
  return true;
}

void sonde__visit_frames(const sonde__thread *thread, void (*visit)(void *data, sonde_frame *frame),
                         void *data) {
  const sonde_fiber *fiber;
  DL_FOREACH(sonde__get_stacks(thread)->fibers, fiber) {
    for (sonde_frame *frame = fiber->frame; frame; frame = frame->caller) visit(data, frame);
  }
}
