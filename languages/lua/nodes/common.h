// Helpers shared by the node files. These files are both the interpreter and the input to partial
// evaluation, so each execute function handles its profiled cases inline and calls a slow path for
// all others.
#ifndef SL_NODES_COMMON_H
#define SL_NODES_COMMON_H

#include "core/allocation_events.h"
#include "core/call.h"
#include "core/error.h"
#include "core/metatable.h"
#include "core/operations.h"
#include "nodes/nodes.h"

// The profile bit, common to all node kinds, that enables the generic slow path.
enum { SL_GENERIC = 1 << 12 };

#define SL_SLOW_PATH static SONDE_BOUNDARY

#define SL_DEFINE_KIND(kind_name, type, function, kind_tags, ...) \
  {.name = (kind_name),                                           \
   .size = sizeof(type),                                          \
   .execute = (function),                                         \
   .tags = (kind_tags),                                           \
   __VA_OPT__(.fields = SONDE_FIELDS(__VA_ARGS__))}
#define SL_SLOT_FIELD SONDE_NUMBER(sl_node, slot)
#define SL_OPERAND_FIELD SONDE_CHILD(sl_unary, operand)
#define SL_BINARY_FIELDS SONDE_CHILD(sl_binary, left), SONDE_CHILD(sl_binary, right)

sonde_execute_fn sl_execute_local, sl_execute_constant, sl_execute_upvalue;

SONDE_INLINE uint16_t sl_get_slot(const sonde_node *node) {
  return ((const sl_node *)node)->slot;
}

SONDE_INLINE sonde_value sl_read_local(const sonde_node *node, const sonde_frame *frame) {
  return sonde_load(&sonde_slots(frame)[sl_get_slot(node)]);
}

SONDE_INLINE sl_cell *sl_get_upvalue_cell(const sonde_frame *frame, uint32_t index) {
  const sl_closure *closure = sonde_as_pointer(sonde_load(&sonde_slots(frame)[-1]));
  return closure->cells[index];
}

// Evaluates `child`. Most operands are locals or constants, which the interpreter reads without an
// indirect call. An instrumented operand is replaced by a probe node, which takes the indirect
// call.
SONDE_INLINE sonde_value sl_evaluate_child(const sonde_child *child, sonde_frame *frame) {
  if (sonde_is_compiled()) return sonde_execute(child, frame);
  sonde_node *node = sonde_child_get_raw_node(child);
  sonde_execute_fn *execute = sonde_executor(node);
  if (execute == sl_execute_local) return sl_read_local(node, frame);
  if (execute == sl_execute_constant) return ((sl_constant *)node)->value;
  return execute(node, frame);
}

// Like sl_evaluate_child, for a table or function operand, which is usually a local or an upvalue.
SONDE_INLINE sonde_value sl_evaluate_object(const sonde_child *child, sonde_frame *frame) {
  if (sonde_is_compiled()) return sonde_execute(child, frame);
  sonde_node *node = sonde_child_get_raw_node(child);
  sonde_execute_fn *execute = sonde_executor(node);
  if (execute == sl_execute_local) return sl_read_local(node, frame);
  if (execute == sl_execute_upvalue)
    return sl_get_cell(sl_get_upvalue_cell(frame, sl_get_slot(node)));
  return execute(node, frame);
}

// Returns whether evaluating `child` cannot trigger garbage collection.
SONDE_INLINE bool sl_is_leaf(const sonde_child *child) {
  const sonde_node *node = sonde_child_get_raw_node(child);
  return node->kind == &sl_local_kind || node->kind == &sl_constant_kind ||
         node->kind == &sl_upvalue_kind;
}

// Roots `value` in the temporary `slot` while `next` is evaluated.
SONDE_INLINE void sl_spill_value_to_slot(sonde_frame *frame, uint32_t slot, sonde_value value,
                                         const sonde_child *next) {
  if (sonde_is_compiled() && sl_is_leaf(next)) return;
  sonde_store(sonde_slot_at(frame, slot), value);
}

SONDE_INLINE sonde_value sl_fail_allocation(sonde_node *node, sonde_frame *frame) {
  sonde_deoptimize();
  sonde_frame_set_current_node(frame, node);
  return sl_raise_memory_error(frame);
}

// Like sl_begin_allocation, for a `node` that is not yet the frame's current node.
SONDE_INLINE void sl_begin_node_allocation(sonde_node *node, sonde_frame *frame, size_t size) {
  if (!sonde_allocations_watched(frame)) return;
  sonde_frame_set_current_node(frame, node);
  sl_report_allocation_estimate(frame, size);
}

// Allocates a cell that holds `value`, and stores the cell in `slot`. Returns null, or raises the
// out-of-memory error.
SONDE_INLINE sonde_value sl_box_value(sonde_node *node, sonde_frame *frame, uint32_t slot,
                                      sonde_value value) {
  sl_begin_node_allocation(node, frame, sizeof(sl_cell));
  sl_cell *cell = sl_heap_allocate(&sl_get_state(frame)->heap, sizeof *cell);
  if (SONDE_UNLIKELY(!cell)) return sl_fail_allocation(node, frame);
  sl_set_cell(cell, value);
  sonde_store(&sonde_slots(frame)[slot], sonde_pointer(SL_CELL, cell));
  (void)sl_end_allocation(frame, sonde_pointer(SL_CELL, cell));
  return sonde_null();
}

SONDE_INLINE sonde_value sl_box_variables(sonde_node *node, sonde_frame *frame,
                                          const sl_boxes *boxes) {
  SONDE_EACH(i, boxes->count) {
    uint16_t slot = boxes->slots[i];
    SL_TRY(sl_box_value(node, frame, slot, sonde_load(&sonde_slots(frame)[slot])));
  }
  return sonde_null();
}

// Evaluates `list` into the slots from `first` onward, and returns null. If the list is open and
// its last expression has zero or multiple results, returns those results and leaves the last slot
// unchanged.
SONDE_INLINE sonde_value sl_evaluate_list(const sl_list *list, sonde_frame *frame, uint32_t first) {
  const sonde_child *items = list->items.items;
  uint32_t count = list->items.count;
  SONDE_EACH(i, count) {
    sonde_value value = SL_TRY(sl_evaluate_child(&items[i], frame));
    bool may_be_multiple = !sonde_is_compiled() || (list->is_open && i + 1 == count);
    if (may_be_multiple && SONDE_UNLIKELY(value.type == SL_RESULTS)) return value;
    sonde_store(sonde_slot_at(frame, first + i), value);
  }
  return sonde_null();
}

// Stores `results` in `count` slots from `first` onward, padding with nil.
SONDE_INLINE void sl_store_results(sonde_frame *frame, uint32_t first, uint32_t count,
                                   sonde_value results) {
  const sl_field *fields = sl_get_state(frame)->results;
  SONDE_EACH(i, count) {
    sonde_value value = i < results.bits ? sl_get_field(&fields[i]) : sonde_null();
    sonde_store(sonde_slot_at(frame, first + i), value);
  }
}

// Evaluates `list` into the slots from `first` onward, and pads with nil so that `count` slots are
// set. Returns null or an abrupt completion.
SONDE_INLINE sonde_value sl_adjust_list(const sl_list *list, sonde_frame *frame, uint32_t first,
                                        uint32_t count) {
  uint32_t item_count = list->items.count;
  sonde_value extra_results = SL_TRY(sl_evaluate_list(list, frame, first));
  if (extra_results.type == SL_RESULTS) {
    if (count >= item_count)
      sl_store_results(frame, first + item_count - 1, count - item_count + 1, extra_results);
  } else if (count > item_count) {
    sl_store_results(frame, first + item_count, count - item_count, sl_make_empty_results());
  }
  return sonde_null();
}

// Calls the __close metamethod of the value in `slot`, whose scope exits with `completion`. Returns
// the scope's final completion.
sonde_value sl_close_variable(sonde_node *node, sonde_frame *frame, uint32_t slot,
                              sonde_value completion);

// Raises an error if the value in `slot` is truthy and has no __close metamethod. Otherwise returns
// null.
sonde_value sl_check_closable_value(sonde_node *node, sonde_frame *frame, uint32_t slot);

#endif
