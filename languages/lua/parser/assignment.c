#include "parser/internal.h"

// Stock Lua reads a local operand directly from its register, so `a + f()` and `t[i] = f()` observe
// an assignment that `f` makes to the variable. Only a captured variable can be assigned by a
// callee. If the variable is captured, sl_defer_local_read evaluates the node's other operands into
// temporaries before the read.
void sl_record_early_read(sl_parser *self, sonde_node *node, const sonde_node *operand) {
  if (operand->kind != &sl_local_kind) return;
  sl_add_use(self, sl_find_local(self, ((const sl_node *)operand)->slot), node, nullptr);
}

static bool is_local(const sonde_node *node) {
  return node->kind == &sl_local_kind || node->kind == &sl_boxed_kind;
}

static sonde_node *create_comma_node(sl_parser *self, sonde_node *effect, sonde_node *value) {
  sl_binary *comma = sl_create_hidden_node(self, &sl_comma_kind, value->start);
  comma->left.node = effect;
  comma->right.node = value;
  return &comma->node.base;
}

void sl_defer_local_read(sl_parser *self, sonde_node *node) {
  sonde_child *operands[3];
  uint32_t count = 0, first = 0;
  for (const sonde_field *field = node->kind->fields; field->name && count < 3; field++) {
    operands[count++] = (sonde_child *)((char *)node + field->offset);
  }
  for (uint32_t i = 0; i < count; i++) {
    if (operands[i]->node->kind == &sl_comma_kind) return; // `node` is already rewritten
  }
  while (first < count && !is_local(operands[first]->node)) first++;

  // Slot `node->slot + i` is free while operand `i` is evaluated, so it can hold that operand's
  // value.
  for (uint32_t i = count; i-- > first + 1;) {
    sonde_node *operand = operands[i]->node;
    if (is_local(operand)) continue;
    uint16_t slot = (uint16_t)(((sl_node *)node)->slot + i);
    operands[first]->node =
        create_comma_node(self, sl_create_store_node(self, slot, operand), operands[first]->node);
    operands[i]->node = sl_create_temporary_node(self, slot, operand);
  }
}

static void check_writable_target(sl_parser *self, const sonde_node *target) {
  uint16_t slot = ((const sl_node *)target)->slot;
  const sl_string *name = nullptr;
  if (target->kind == &sl_local_kind) {
    const sl_local *local = sl_find_local(self, slot);
    if (local->attribute != SL_NO_ATTRIBUTE) name = self->variables.items[local->variable].name;
  } else if (target->kind == &sl_upvalue_kind) {
    const sl_capture_entry *entry = &self->function->captures.items[slot];
    if (entry->is_read_only) name = entry->capture.name;
  } else if (target->kind == &sl_constant_kind) { // a constant-folded variable
    name = sl_check_allocation(
        &self->lexer, sl_string_new(self->state, self->lexer.text + target->start, target->length));
  }
  if (!name) return;
  sl_raise_semantic_error(&self->lexer, "attempt to assign to const variable '%s'", name->bytes);
}

sonde_node *sl_create_assignment_node(sl_parser *self, sonde_node *target, sonde_node *value) {
  check_writable_target(self, target);
  const sl_node *read = (sl_node *)target;
  sl_node *write;
  if (target->kind == &sl_get_field_kind) {
    write = (sl_node *)target;
    sonde_node_become(target, &sl_set_field_kind);
    target->tags = target->tags & SONDE_TAG_READ_VARIABLE ? SONDE_TAG_WRITE_VARIABLE : 0;
    ((sl_field_access *)target)->value.node = value;
  } else if (target->kind == &sl_get_index_kind) {
    sl_set_index *store = sl_create_hidden_node(self, &sl_set_index_kind, target->start);
    store->object = ((sl_binary *)target)->left;
    store->key = ((sl_binary *)target)->right;
    store->value.node = value;
    write = &store->node;
  } else {
    bool is_upvalue = target->kind == &sl_upvalue_kind;
    sl_unary *store = sl_create_hidden_node(
        self, is_upvalue ? &sl_set_upvalue_kind : &sl_set_local_kind, target->start);
    store->operand.node = value;
    write = &store->node;
    if (!is_upvalue) {
      sl_add_use(self, sl_find_local(self, read->slot), &write->base, &sl_set_boxed_kind);
    }
  }
  write->slot = read->slot;
  write->top = read->top;
  write->line = self->lexer.previous.line;
  write->base.length = 0;
  return &write->base;
}

// Stores the table and key children of `target`, if it has them, in `operands`. Returns their
// count.
static uint32_t get_target_operands(sonde_node *target, sonde_child *operands[2]) {
  if (target->kind == &sl_get_field_kind) {
    operands[0] = &((sl_field_access *)target)->object;
    return 1;
  }
  if (target->kind != &sl_get_index_kind) return 0;
  operands[0] = &((sl_binary *)target)->left;
  operands[1] = &((sl_binary *)target)->right;
  return 2;
}

// Validates an assignment target, and reserves slots that hold its operands while the values are
// evaluated.
static sonde_node *prepare_target(sl_parser *self, sonde_node *expression) {
  sonde_node *target = sl_unwrap_expression(self, expression);
  if (target) check_writable_target(self, target);
  sonde_child *operands[2];
  uint32_t count = target ? get_target_operands(target, operands) : 0;
  if (!target ||
      (count == 0 && target->kind != &sl_local_kind && target->kind != &sl_upvalue_kind)) {
    sl_raise_syntax_error(&self->lexer, "syntax error");
  }
  sl_reserve_slots(self, count);
  return target;
}

// Builds an assignment with multiple targets or values. The targets are `self->nodes` from `first`
// onward. All target operands and then all values are evaluated into temporaries, and the targets
// are assigned right to left.
static sonde_node *create_multiple_assignment_node(sl_parser *self, uint32_t first,
                                                   sl_declare *values) {
  uint32_t end = self->nodes.count;
  values->count = end - first;
  self->function->top = values->node.slot;
  sl_reserve_slots(self, values->count + 2); // plus two temporaries for the store nodes

  for (uint32_t i = first; i < end; i++) {
    sl_node *target = (sl_node *)self->nodes.items[i];
    sonde_child *operands[2];
    uint32_t count = get_target_operands(&target->base, operands);
    for (uint32_t j = 0; j < count; j++) {
      uint16_t slot = (uint16_t)(target->slot + j);
      SL_STACK_PUSH(self, self->nodes, sl_create_store_node(self, slot, operands[j]->node));
      operands[j]->node = sl_create_temporary_node(self, slot, operands[j]->node);
    }
    if (count > 0) target->slot = target->top = (uint16_t)(values->node.slot + values->count);
  }
  SL_STACK_PUSH(self, self->nodes, &values->node.base);
  for (uint32_t i = end; i-- > first;) {
    uint16_t slot = (uint16_t)(values->node.slot + i - first);
    sonde_node *value = sl_create_temporary_node(self, slot, &values->node.base);
    SL_STACK_PUSH(self, self->nodes, sl_create_assignment_node(self, self->nodes.items[i], value));
  }

  sl_block *block = sl_create_hidden_node(self, &sl_block_kind, self->nodes.items[first]->start);
  sl_pop_nodes(self, end, &block->statements);
  return &block->node.base;
}

static const char *get_target_name(const sl_parser *self, const sonde_node *target) {
  if (target->kind == &sl_get_field_kind) return ((sl_field_access *)target)->cache.key->bytes;
  const sl_token *last = &self->lexer.previous;
  return last->type == SL_TOKEN_NAME ? sl_as_string(last->value)->bytes : nullptr;
}

sonde_node *sl_parse_assignment(sl_parser *self, sonde_node *first_target, uint32_t calls_before) {
  uint32_t first = self->nodes.count;
  uint16_t top = self->function->top;
  sonde_node *target = prepare_target(self, first_target);
  const char *name = get_target_name(self, target);
  SL_STACK_PUSH(self, self->nodes, target);
  while (sl_accept_token(self, ',')) {
    if (self->nodes.count - first == SL_MAX_NESTING) {
      sl_raise_syntax_error(&self->lexer, "C stack overflow (more than %d targets)",
                            SL_MAX_NESTING);
    }
    SL_STACK_PUSH(self, self->nodes, prepare_target(self, sl_parse_suffixed_expression(self)));
  }
  sl_expect_token(self, '=');

  uint16_t slot = self->function->top;
  self->name_hint = sl_get_token_type(self) == SL_TOKEN_FUNCTION ? name : nullptr;
  sl_list values = {};
  sonde_node *statement, *value = sl_parse_values(self, &values, self->nodes.count - first == 1);
  if (value) {
    sonde_child *operands[2];
    uint32_t count = self->call_count == calls_before ? 0 : get_target_operands(target, operands);
    statement = sl_create_assignment_node(self, target, value);
    for (uint32_t i = 0; i < count; i++) sl_record_early_read(self, statement, operands[i]->node);
  } else {
    sl_declare *declare = sl_create_hidden_node(self, &sl_declare_kind, target->start);
    declare->node.slot = slot;
    declare->values = values;
    statement = create_multiple_assignment_node(self, first, declare);
  }
  self->nodes.count = first;
  self->function->top = top;
  return statement;
}
