#include "ast/root.h"
#include <sonde/array.h>

constexpr size_t INITIAL_STACK_CAPACITY = 32;

typedef struct walk_entry {
  sonde_child *child;
  uintptr_t state;
} walk_entry;

// The child slots that remain to be visited; the last item is visited next.
typedef SONDE_ARRAY(walk_entry) walk_stack;

[[nodiscard]] static bool push_child_slots(walk_stack *stack, sonde_child *children, size_t count,
                                           uintptr_t state) {
  if (!sonde_array_reserve(stack, count)) return false;
  while (count-- > 0) stack->items[stack->count++] = (walk_entry){&children[count], state};
  return true;
}

sonde_children sonde__get_field_children(const sonde_node *node, const sonde_field *field) {
  void *bytes = (char *)node + field->offset;
  if (field->type == SONDE_FIELD_CHILD) return (sonde_children){bytes, 1};
  return field->type == SONDE_FIELD_CHILDREN ? *(sonde_children *)bytes : (sonde_children){};
}

[[nodiscard]] static bool push_children(walk_stack *stack, const sonde_node *node,
                                        uintptr_t state) {
  const sonde_field *fields = node->kind->fields;
  size_t count = 0;
  while (fields && fields[count].name) count++;

  while (count-- > 0) {
    sonde_children children = sonde__get_field_children(node, &fields[count]);
    if (!push_child_slots(stack, children.items, children.count, state)) return false;
  }
  return true;
}

bool sonde__walk_tree_with_state(sonde_child *top, uintptr_t state, sonde__state_visitor_fn *visit,
                                 void *data) {
  walk_stack stack = {};
  bool succeeded = sonde_array_reserve(&stack, INITIAL_STACK_CAPACITY) &&
                   push_child_slots(&stack, top, 1, state);
  while (succeeded && stack.count > 0) {
    walk_entry next = sonde_array_pop(&stack);
    const sonde_node *node = visit(data, next.child, &next.state);
    if (node) succeeded = push_children(&stack, node, next.state);
  }
  sonde_array_free(&stack);
  return succeeded;
}

typedef struct stateless_visitor {
  bool (*visit)(void *data, sonde_child *child);
  void *data;
} stateless_visitor;

static const sonde_node *visit_child_without_state(void *data, sonde_child *child, uintptr_t *) {
  const stateless_visitor *visitor = data;
  return child->node && visitor->visit(visitor->data, child) ? sonde_child_node(child) : nullptr;
}

bool sonde__walk_tree(sonde_child *top, bool (*visit)(void *data, sonde_child *child), void *data) {
  return sonde__walk_tree_with_state(top, 0, visit_child_without_state,
                                     &(stateless_visitor){visit, data});
}
