#include "tooling/tool_support.h"
#include "core/call.h"
#include "core/debug_info.h"
#include "core/error.h"
#include "core/table.h"

sonde_value sl_raise_tool_error(sonde_frame *frame, sonde_slot *top, const char *message) {
  return sl_raise_value_at(frame, top, SL_TRY(sl_make_c_string(frame, message)));
}

// `state->results` may hold the results of a returning call, so `body` runs with a separate result
// buffer.
sonde_value sl_run_reentrant_call(sonde_frame *base, sonde_fiber_fn *body, void *data) {
  sl_state *state = sl_get_state(base);
  sl_field *results = state->results;
  sl_field *nested_results =
      sl_heap_resize_pinned_block(&state->heap, nullptr, SL_LIST_RESULT_CAPACITY * sizeof *results);
  if (!nested_results) return sl_raise_memory_error(base);
  size_t capacity = state->result_capacity;
  sl_coroutine *running = state->running;
  state->results = nested_results;
  state->result_capacity = SL_LIST_RESULT_CAPACITY;
  running->non_yieldable_depth++;

  sonde_value outcome = sl_get_first_result(state, body(base, data, sonde_null()));

  running->non_yieldable_depth--;
  sl_heap_free_pinned_block(&state->heap, state->results);
  state->results = results;
  state->result_capacity = capacity;
  return outcome;
}

typedef struct variable_visitor {
  sonde_variable_fn *visit;
  void *data;
} variable_visitor;

static void visit_cell(variable_visitor visitor, const char *name, sonde_scope_kind scope,
                       sl_cell *cell) {
  sonde_variable variable = {name, scope, sl_get_cell(cell)};
  if (visitor.visit(visitor.data, &variable)) sl_set_cell(cell, variable.value);
}

static void visit_slot(variable_visitor visitor, const char *name, sonde_scope_kind scope,
                       sonde_slot *slot) {
  sonde_variable variable = {name, scope, sonde_load(slot)};
  if (variable.value.type == SL_CELL) {
    visit_cell(visitor, name, scope, sonde_as_pointer(variable.value));
  } else if (visitor.visit(visitor.data, &variable)) {
    sonde_store(slot, variable.value);
  }
}

bool sl_is_variable_in_scope(const sonde_frame *frame, const sonde_node *node, uint32_t index) {
  const sl_variable *variable = &((const sl_prototype *)frame->root->data)->variables[index];
  if (index < frame->root->parameter_count) return true;
  return node && node != sonde_child_node(&frame->root->body) && variable->start <= node->start &&
         node->start < variable->end;
}

static void visit_locals(variable_visitor visitor, sonde_frame *frame, const sonde_node *node) {
  const sl_prototype *prototype = frame->root->data;
  for (uint32_t i = prototype->variable_count; i-- > 0;) {
    const sl_variable *variable = &prototype->variables[i];
    const char *name = variable->name->bytes;
    // Names that start with "(" are hidden loop variables.
    if (!sl_is_variable_in_scope(frame, node, i) || name[0] == '(') continue;
    sonde_slot *slot = &frame->slots[variable->slot];
    if (variable->is_folded) { // no code reads a constant-folded slot, so it is read-only
      visitor.visit(visitor.data, &(sonde_variable){name, SONDE_SCOPE_LOCAL, sonde_load(slot)});
    } else {
      visit_slot(visitor, name, SONDE_SCOPE_LOCAL, slot);
    }
  }
}

void sl_visit_variables(sonde_frame *frame, const sonde_node *node, sonde_variable_fn *visit,
                        void *data) {
  const sl_prototype *prototype = frame->root->data;
  variable_visitor visitor = {visit, data};
  if (!prototype->is_stripped) visit_locals(visitor, frame, node);

  sonde_value function = sl_frame_get_function(frame);
  // "(function)" is read-only, so the result of `visit` is ignored.
  visit(data, &(sonde_variable){"(function)", SONDE_SCOPE_FUNCTION, function});
  uint32_t count = 0;
  sonde_slot *varargs =
      frame->root->is_variadic ? (sonde_slot *)sonde_frame_get_varargs(frame, &count) : nullptr;
  for (uint32_t i = 0; i < count; i++)
    visit_slot(visitor, "...", SONDE_SCOPE_FUNCTION, &varargs[i]);

  const sl_closure *closure = sonde_as_pointer(function);
  for (uint32_t i = 0; !prototype->is_stripped && i < prototype->capture_count; i++) {
    visit_cell(visitor, prototype->captures[i].name->bytes, SONDE_SCOPE_CAPTURED,
               closure->cells[i]);
  }
}

void sl_visit_globals(void *state, sonde_variable_fn *visit, void *data) {
  if (sl_get_globals(state).type != SL_TABLE) return;
  sl_table *globals = sl_as_table(sl_get_globals(state));
  sonde_value key, value;
  for (size_t position = 0;
       (position = sl_table_get_next_entry(globals, position, &key, &value));) {
    if (!sl_is_string(key)) continue;
    sonde_variable variable = {sl_as_string(key)->bytes, SONDE_SCOPE_GLOBAL, value};
    // The key exists, so the store does not allocate or change the iteration order.
    if (visit(data, &variable)) (void)sl_table_set(state, globals, key, variable.value);
  }
}
