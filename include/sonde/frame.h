// Frames, their slots, and the fields of the thread state that node code reads.
//
// A frame's header is on the C stack and its slots are on the fiber's value stack. Both keep their
// addresses for the whole activation. A caller writes the callee's first slots in place, in an
// *argument window* directly above its own live slots: the function, then the arguments. Every slot
// below the newest argument window is therefore live, and every slot above it is dead.
//
// Ownership: a frame is borrowed until its activation ends.
// Threads:   the frame's thread.
// Errors:    none.
#ifndef SONDE_FRAME_H
#define SONDE_FRAME_H

#include <sonde/intrinsics.h>
#include <sonde/value.h>

SONDE_BEGIN_C

// A variable or a temporary. It is a distinct type so that type-based alias analysis can prove that
// heap stores do not modify slots. Access it only with sonde_load and sonde_store, and use a
// different type for values in the heap.
typedef struct sonde_slot {
  uint64_t bits;
  uint8_t type;
} sonde_slot;

struct sonde_frame {
  sonde_slot *slots; // slots[-1] is the function; node code uses sonde_slots
  sonde_thread *thread;
  sonde_frame *caller;                // nullptr in the base frame of a fiber
  sonde_root *root;                   // nullptr in a native frame and in a base frame
  const struct sonde__code_use *code; // the compiled code that this frame keeps alive, or nullptr
  // The current node: the location of the last call, poll or error, or nullptr. See
  // sonde_frame_set_current_node.
  sonde_node *site;
  uint32_t argument_count;
  uint16_t root_count; // GC roots added by sonde_frame_add_root; native and base frames only
  bool is_tail_call;   // this frame replaced the frame that made the call
};

// The part of the thread state that inline node code reads. Its fields are private to the
// framework.
struct sonde_thread {
  uint32_t pending;             // atomic: SONDE__POLL_WORK and SONDE__WATCH_* bits
  uintptr_t stack_limit;        // a call below this C stack address allocates a new stack segment
  const sonde_slot *slot_limit; // the end of the current value stack segment
  void *state;                  // the language's state for this context
  uint64_t *counters;           // atomic elements: this thread's values of counter probes
  sonde_root *tail_root;        // the target of the tail call in progress
  sonde_slot *tail_window;
};

enum {
  SONDE__OFFLINE = 1 << 15, // no thread has entered the context with this thread state
  // If any of these bits is set, the next poll takes the slow path.
  SONDE__POLL_WORK = 0x1FF | SONDE__OFFLINE,

  // Each SONDE__WATCH_* bit is set while the corresponding event type has a listener.
  SONDE__WATCH_RAISES = 1 << 9,
  SONDE__WATCH_ALLOCATIONS = 1 << 10,
  SONDE__WATCH_CALLS = 1 << 11,
  SONDE__WATCH_FIBERS = 1 << 12,
  SONDE__WATCH_STEPS = 1 << 13,
  SONDE__WATCH_SAMPLES = 1 << 14,
};

SONDE_INLINE bool sonde__is_pending(const sonde_thread *thread, uint32_t bits) {
  // A relaxed load is sufficient: the slow path synchronizes before it reads the data that a
  // `pending` bit signals.
  return SONDE_UNLIKELY(__atomic_load_n(&thread->pending, __ATOMIC_RELAXED) & bits);
}

static constexpr int SONDE_MAX_FRAME_ROOTS = 16; // maximum calls of sonde_frame_add_root per frame
// The number of slots that are always available above sonde_frame_top, for a small argument window.
static constexpr int SONDE_RESERVED_SLOT_COUNT = 8;

// The results of sonde_slots, sonde_thread_of and sonde_state are constant for a frame, so compiled
// code loads each once.
SONDE__PURE_INTRINSIC sonde_slot *sonde_slots(const sonde_frame *frame) {
  return frame->slots;
}

SONDE__PURE_INTRINSIC sonde_thread *sonde_thread_of(const sonde_frame *frame) {
  return frame->thread;
}

// Returns the language state of the frame's context, which the language's `create` initialized.
SONDE__PURE_INTRINSIC void *sonde_state(const sonde_frame *frame) {
  return frame->thread->state;
}

SONDE_INLINE sonde_value sonde_load(const sonde_slot *slot) {
  return sonde_value_of(slot->type, slot->bits);
}

// Stores `value`, which must not be an abrupt completion, in `slot`.
SONDE_INLINE void sonde_store(sonde_slot *slot, sonde_value value) {
  slot->bits = value.bits;
  slot->type = (uint8_t)value.type;
}

SONDE_INLINE sonde_slot *sonde_slot_at(const sonde_frame *frame, uint32_t index) {
  return sonde_slots(frame) + index;
}

// Declares that the slots from `first` upward are dead: each is written before it is next read.
// Compiled code defers stores to slots, and this call allows it to eliminate them.
SONDE__INTRINSIC void sonde_discard(const sonde_slot *first) {
  (void)first;
}

// Sets the frame's current node, which stack traces report. Call this function before making a
// guest call or raising an error.
SONDE_INLINE void sonde_frame_set_current_node(sonde_frame *frame, sonde_node *node) {
  frame->site = node;
}

// Keeps `value` alive until the native or base frame ends. Returns the slot, which may be
// overwritten with another value. The limit is SONDE_MAX_FRAME_ROOTS calls per frame.
sonde_slot *sonde_frame_add_root(sonde_frame *frame, sonde_value value);

// Returns the first slot above all slots that `frame` can use.
sonde_slot *sonde_frame_top(const sonde_frame *frame);

SONDE_END_C

#endif
