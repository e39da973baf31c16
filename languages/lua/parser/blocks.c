// A block is parsed as a flat statement list. At the end of the block, the scope of each <close>
// variable is nested in its own node, and each statement range with labels is split into segments
// at the labels.
#include "parser/internal.h"

void sl_open_scope(sl_parser *self, sl_scope *scope, bool is_loop) {
  sl_scope *outer = self->function->scope;
  *scope = (sl_scope){
      .outer = outer,
      .first_local = self->locals.count,
      .first_label = self->labels.count,
      .first_jump = self->jumps.count,
      .first_statement = self->nodes.count,
      .first_closing = self->closings.count,
      .top = self->function->top,
      .is_loop = is_loop || (outer && outer->is_loop),
      .has_closing = outer && outer->has_closing,
  };
  self->function->scope = scope;
}

bool sl_is_block_end(const sl_parser *self) {
  int type = sl_get_token_type(self);
  return type == SL_TOKEN_EOF || type == SL_TOKEN_END || type == SL_TOKEN_ELSE ||
         type == SL_TOKEN_ELSEIF || type == SL_TOKEN_UNTIL;
}

void sl_parse_statements(sl_parser *self) {
  while (!sl_is_block_end(self)) {
    bool is_last = sl_get_token_type(self) == SL_TOKEN_RETURN;
    sl_parse_statement(self);
    if (is_last) break;
  }
}

void sl_begin_closing_scope(sl_parser *self, uint16_t slot) {
  sl_block *node = sl_create_hidden_node(self, &sl_closing_kind, self->lexer.previous.end);
  node->node.slot = slot;
  node->node.top = slot + 2;
  sl_reserve_slots(self, 1); // sl_close_variable needs one scratch slot
  self->function->top--;
  self->function->scope->has_closing = true;
  SL_STACK_PUSH(self, self->closings, ((sl_closing){node, self->nodes.count, self->labels.count}));
}

// Returns the index that `indices` maps `name` to, or -1 if there is none.
static int64_t find_name_index(const sl_table *indices, const sl_string *name) {
  sonde_value index = indices ? sl_table_get(indices, sl_string_to_value(name)) : sonde_null();
  return sl_is_nil(index) ? -1 : sonde_as_integer(index);
}

static void set_name_index(sl_parser *self, sl_table **indices, const sl_string *name,
                           int64_t index) {
  if (!*indices) *indices = sl_check_allocation(&self->lexer, sl_table_new(self->state, 0, 0));
  if (!sl_table_set(self->state, *indices, sl_string_to_value(name), sonde_integer(index))) {
    sl_check_allocation(&self->lexer, nullptr);
  }
}

// Returns the visible label `name`, or nullptr. The index in `last_labels` may be stale: the label
// may be out of scope, and another label may have reused its index.
static sl_label *find_label(const sl_parser *self, const sl_string *name) {
  int64_t index = find_name_index(self->function->last_labels, name);
  if (index < 0 || index >= self->labels.count) return nullptr;
  return self->labels.items[index].name == name ? &self->labels.items[index] : nullptr;
}

sonde_node *sl_parse_goto(sl_parser *self) {
  uint32_t start = self->lexer.token.start;
  sl_advance_token(&self->lexer);
  sl_string *name = sl_expect_local_name(self);
  sl_goto *node = sl_create_node(self, &sl_goto_kind, start);
  sl_label *label = find_label(self, name);
  if (label) {
    label->is_used = label->has_backward_jump = true;
    node->label = label->number;
  } else {
    int64_t previous = find_name_index(self->function->last_jumps, name);
    set_name_index(self, &self->function->last_jumps, name, self->jumps.count);
    SL_STACK_PUSH(self, self->jumps, ((sl_jump){node, name, self->locals.count, previous}));
  }
  return &node->node.base;
}

// Resolves the current block's pending gotos that target `label`.
static void resolve_jumps(sl_parser *self, sl_label *label) {
  sl_function *function = self->function;
  const sl_jump *invalid_jump = nullptr; // the first invalid goto in source order
  int64_t index = find_name_index(function->last_jumps, label->name);
  while (index >= function->scope->first_jump) {
    const sl_jump *jump = &self->jumps.items[index];
    if (jump->local_count < label->local_count) invalid_jump = jump;
    jump->node->label = label->number;
    label->is_used = true;
    index = jump->previous;
  }
  if (invalid_jump) {
    const sl_local *local = &self->locals.items[invalid_jump->local_count];
    sl_raise_semantic_error(&self->lexer, "<goto %s> at line %u jumps into the scope of local '%s'",
                            invalid_jump->name->bytes, invalid_jump->node->node.line,
                            self->variables.items[local->variable].name->bytes);
  }
  if (label->is_used) set_name_index(self, &function->last_jumps, label->name, index);
}

void sl_parse_labels(sl_parser *self) {
  uint32_t first = self->labels.count;
  while (sl_accept_token(self, SL_TOKEN_COLONS)) {
    sl_label label = {.line = self->lexer.previous.line, .name = sl_expect_local_name(self)};
    sl_expect_token(self, SL_TOKEN_COLONS);
    const sl_label *duplicate = find_label(self, label.name);
    if (duplicate) {
      sl_raise_semantic_error(&self->lexer, "label '%s' already defined on line %u",
                              label.name->bytes, duplicate->line);
    }
    label.number = ++self->function->label_count;
    label.statement = self->nodes.count;
    label.top = self->function->top;
    set_name_index(self, &self->function->last_labels, label.name, self->labels.count);
    SL_STACK_PUSH(self, self->labels, label);
    while (sl_accept_token(self, ';')) continue;
  }

  // A label at the end of a block is outside the scope of the block's locals, unless `until`
  // follows.
  const sl_scope *scope = self->function->scope;
  bool is_last = sl_is_block_end(self) && sl_get_token_type(self) != SL_TOKEN_UNTIL;
  for (uint32_t i = first; i < self->labels.count; i++) {
    self->labels.items[i].local_count = is_last ? scope->first_local : self->locals.count;
    self->labels.items[i].is_trailing = is_last;
    resolve_jumps(self, &self->labels.items[i]);
  }
}

static sonde_node *create_segment_node(sl_parser *self, uint32_t first, uint32_t end) {
  sl_block *block = sl_create_hidden_node(self, &sl_block_kind, self->lexer.previous.start);
  if (!sonde_children_init(self->function->root, &block->statements, &self->nodes.items[first],
                           end - first)) {
    sl_check_allocation(&self->lexer, nullptr);
  }
  return &block->node.base;
}

static sonde_node *create_label_loop_node(sl_parser *self, sl_labels *labels, uint16_t slot) {
  labels->node.slot = slot;
  labels->node.top = slot + 1;
  if (self->function->slot_count <= slot) self->function->slot_count = slot + 1;
  sl_unary *wrapper = sl_create_hidden_node(self, &sl_label_loop_kind, labels->node.base.start);
  wrapper->node.slot = slot;
  wrapper->operand.node = sl_create_loop_node(self, &labels->node);
  return &wrapper->node.base;
}

// If a goto targets any label with an index in [first_label, end_label), replaces the statements in
// `self->nodes` from index `first` onward with one sl_labels node.
static void split_statements_at_labels(sl_parser *self, uint32_t first, uint32_t first_label,
                                       uint32_t end_label) {
  uint32_t used = 0;
  for (uint32_t i = first_label; i < end_label; i++) used += self->labels.items[i].is_used;
  if (used == 0) return;

  sl_labels *node = sl_create_hidden_node(self, &sl_labels_kind, self->lexer.previous.start);
  node->labels = sl_allocate_root_memory(self, (used + 1) * sizeof *node->labels);
  uint32_t end = self->nodes.count, segment_start = first, count = 1;
  uint16_t top = self->function->scope->top;
  for (uint32_t i = first_label; i < end_label; i++) {
    const sl_label *label = &self->labels.items[i];
    if (!label->is_used) continue;
    uint32_t segment_end = label->is_trailing ? end : label->statement;
    SL_STACK_PUSH(self, self->nodes, create_segment_node(self, segment_start, segment_end));
    segment_start = segment_end;
    node->labels[count++] = label->number;
    node->has_backward_jump |= label->has_backward_jump;
    if (label->has_backward_jump && label->top > top) top = label->top;
  }
  SL_STACK_PUSH(self, self->nodes, create_segment_node(self, segment_start, end));
  sl_pop_nodes(self, end, &node->segments);
  self->nodes.count = first;
  SL_STACK_PUSH(self, self->nodes,
                node->has_backward_jump ? create_label_loop_node(self, node, top)
                                        : &node->node.base);
}

void sl_close_scope(sl_parser *self, sonde_children *statements) {
  sl_scope *scope = self->function->scope;

  // Trailing labels are outside the scope of every <close> variable of the block.
  uint32_t end_label = self->labels.count, first_trailing = end_label;
  while (first_trailing > scope->first_label &&
         self->labels.items[first_trailing - 1].is_trailing) {
    first_trailing--;
  }
  uint32_t inner_end = first_trailing;
  while (self->closings.count > scope->first_closing) {
    sl_closing closing = self->closings.items[--self->closings.count];
    split_statements_at_labels(self, closing.statement, closing.first_label, inner_end);
    sl_pop_nodes(self, closing.statement, &closing.node->statements);
    SL_STACK_PUSH(self, self->nodes, &closing.node->node.base);
    for (uint32_t i = closing.first_label; i < inner_end; i++)
      self->labels.items[i].is_used = false;
    inner_end = closing.first_label;
  }
  split_statements_at_labels(self, scope->first_statement, scope->first_label, end_label);
  if (statements) sl_pop_nodes(self, scope->first_statement, statements);

  for (uint32_t i = scope->first_jump; i < self->jumps.count; i++) {
    self->jumps.items[i].local_count = scope->first_local;
  }
  self->labels.count = scope->first_label;
  sl_end_locals(self, scope->first_local);
  self->function->top = scope->top;
  self->function->scope = scope->outer;
}

void sl_parse_block(sl_parser *self, sonde_children *statements) {
  sl_scope scope;
  sl_open_scope(self, &scope, false);
  sl_parse_statements(self);
  sl_close_scope(self, statements); // NOLINT(*.StackAddressEscape): this call unlinks `scope`
}
