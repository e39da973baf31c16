// Value stacks: linked lists of slot segments that are never reallocated, so slot addresses are
// stable.
#include "runtime/fiber.h"
#include <assert.h>
#include <sonde/language.h>
#include <stdlib.h>
#include <string.h>

// The maximum number of slots in a segment, unless a single argument window is larger.
constexpr size_t MAX_SEGMENT_SLOTS = 64 * 1024;
// The number of slots beyond SONDE_MAX_STACK_SLOTS that are available while a stack overflow error
// is being raised.
constexpr size_t OVERFLOW_HANDLER_SLOTS = 96 * 1024;

sonde__segment *sonde__segment_new(size_t size) {
  sonde__segment *self = calloc(1, sizeof *self + size * sizeof(sonde_slot));
  if (self) self->size = size;
  return self;
}

static void delete_segments_above(sonde__segment *segment) {
  while (segment->above) {
    sonde__segment *unused = segment->above;
    segment->above = unused->above;
    free(unused);
  }
}

void sonde__segments_delete(sonde__segment *segment) {
  if (!segment) return;
  while (segment->below) segment = segment->below;
  delete_segments_above(segment);
  free(segment);
}

static void set_current_segment(sonde_fiber *fiber, sonde__segment *segment) {
  fiber->segment = segment;
  fiber->thread->base.slot_limit = segment->slots + segment->size;
}

// Returns an unused segment of at least `size` slots directly above `segment`, allocating it if
// necessary. Smaller unused segments are kept above it, because one of them may still contain the
// arguments of a tail call.
static sonde__segment *ensure_segment_above(sonde__segment *segment, size_t size) {
  if (segment->above && segment->above->size >= size) return segment->above;
  size_t default_size =
      segment->size * 2 < MAX_SEGMENT_SLOTS ? segment->size * 2 : MAX_SEGMENT_SLOTS;
  sonde__segment *above = sonde__segment_new(size > default_size ? size + size / 2 : default_size);
  if (!above) return nullptr;
  above->below = segment;
  above->above = segment->above;
  if (above->above) above->above->below = above;
  segment->above = above;
  return above;
}

sonde_slot *sonde__move_window(sonde_frame *frame, sonde_slot *window, uint32_t filled_count,
                               size_t size) {
  sonde_fiber *fiber = sonde__get_running_fiber(frame);
  sonde__segment *segment = fiber->segment;
  size_t depth = segment->depth + (size_t)(window - segment->slots);
  size_t limit = SONDE_MAX_STACK_SLOTS + (fiber->overflow_depth ? OVERFLOW_HANDLER_SLOTS : 0);
  if (size > limit || depth > limit - size) return nullptr;

  sonde__segment *above = ensure_segment_above(segment, size);
  if (!above) return nullptr;
  segment->top = window;
  above->depth = depth;
  set_current_segment(fiber, above);
  return memcpy(above->slots, window, filled_count * sizeof *window);
}

void sonde__pop_slots(sonde_thread *thread) {
  sonde_fiber *fiber = sonde__get_stacks(sonde__as_thread(thread))->running;
  set_current_segment(fiber, fiber->segment->below);
}

sonde_value sonde_overflow(sonde_frame *frame, sonde_slot *top) {
  sonde_fiber *fiber = sonde__get_running_fiber(frame);
  fiber->overflow_depth++;
  sonde_value error = sonde__raise_stack_overflow(frame, top, fiber->overflow_depth > 1);
  fiber->overflow_depth--;
  return error;
}

sonde_slot *sonde_frame_top(const sonde_frame *frame) {
  if (frame->root) return frame->slots + frame->root->slot_count;
  return frame->slots + frame->argument_count + frame->root_count;
}

sonde_slot *sonde_frame_add_root(sonde_frame *frame, sonde_value value) {
  assert(!frame->root && frame->root_count < SONDE_MAX_FRAME_ROOTS);
  sonde_slot *slot = sonde_frame_top(frame);
  sonde_store(slot, value);
  frame->root_count++;
  return slot;
}

void sonde_fiber_visit(sonde_fiber *self, sonde_visit_fn *visit, void *data) {
  if (!self->segment) return;
  delete_segments_above(self->segment);
  self->segment->top = self->top;
  for (sonde__segment *segment = self->segment; segment; segment = segment->below) {
    size_t used = (size_t)(segment->top - segment->slots);
    visit(data, segment->slots, used);
    memset(segment->top, 0, (segment->size - used) * sizeof(sonde_slot));
  }
}

void sonde__visit_active_fibers(const sonde__thread *thread, sonde_visit_fn *visit, void *data) {
  sonde__stacks *stacks = sonde__get_stacks(thread);
  sonde__segments_delete(stacks->cached_segment);
  stacks->cached_segment = nullptr;
  for (sonde_fiber *fiber = stacks->running; fiber;
       fiber = fiber->is_host ? fiber->interrupted : fiber->resumer) {
    sonde_fiber_visit(fiber, visit, data);
  }
}
