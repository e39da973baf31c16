#include "parser/internal.h"
#include <string.h>

// Tags `node` as a statement that spans from `start` through the last consumed token.
static sonde_node *mark_as_statement(sl_parser *self, sonde_node *node, uint32_t start) {
  node->start = start;
  node->tags |= SONDE_TAG_STATEMENT;
  sl_extend_section(self, node);
  return node;
}

static void parse_condition(sl_parser *self, sl_conditional *conditional) {
  conditional->test.node = sl_parse_expression(self);
  sl_tag_constant_condition(&conditional->node.base, conditional->test.node);
}

// Each `elseif` becomes a separate `if` statement, the only child of the preceding arm's
// `else_body`.
static sonde_node *parse_if(sl_parser *self) {
  sl_token opening = self->lexer.token;
  uint32_t first = self->nodes.count;
  sl_conditional *arm;
  do {
    sl_token keyword = self->lexer.token;
    sl_advance_token(&self->lexer);
    arm = sl_create_node(self, &sl_if_kind, keyword.start);
    SL_STACK_PUSH(self, self->nodes, &arm->node.base);
    parse_condition(self, arm);
    sl_expect_token(self, SL_TOKEN_THEN);
    arm->node.line = self->lexer.previous.line;
    sl_parse_block(self, &arm->body);
  } while (sl_get_token_type(self) == SL_TOKEN_ELSEIF);
  if (sl_accept_token(self, SL_TOKEN_ELSE)) sl_parse_block(self, &arm->else_body);
  sl_expect_closing_token(self, SL_TOKEN_END, &opening);

  for (uint32_t i = self->nodes.count - 1; i > first; i--) {
    sl_node *next_arm = (sl_node *)self->nodes.items[i];
    mark_as_statement(self, &next_arm->base, next_arm->base.start);
    self->nodes.items[i] = sl_add_chain_check(self, &next_arm->base, i - first);
    sl_pop_nodes(self, i, &((sl_conditional *)self->nodes.items[i - 1])->else_body);
  }
  return self->nodes.items[--self->nodes.count];
}

static void parse_loop_body(sl_parser *self, const sl_token *opening, sonde_children *body) {
  sl_parse_statements(self);
  sl_close_scope(self, body);
  sl_expect_closing_token(self, SL_TOKEN_END, opening);
}

static sonde_node *create_tagged_loop_node(sl_parser *self, sl_node *iteration) {
  sonde_node *loop = sl_create_loop_node(self, iteration);
  loop->tags = SONDE_TAG_LOOP;
  return loop;
}

static sonde_node *parse_while(sl_parser *self) {
  sl_token opening = self->lexer.token;
  sl_advance_token(&self->lexer);
  sl_conditional *iteration = sl_create_node(self, &sl_while_kind, opening.start);
  parse_condition(self, iteration);
  sl_expect_token(self, SL_TOKEN_DO);
  sl_scope scope;
  sl_open_scope(self, &scope, true);
  parse_loop_body(self, &opening, &iteration->body);
  sl_extend_section(self, &iteration->node.base);
  return create_tagged_loop_node(self, &iteration->node);
}

static sonde_node *parse_repeat(sl_parser *self) {
  sl_token opening = self->lexer.token;
  sl_advance_token(&self->lexer);
  sl_block *iteration = sl_create_hidden_node(self, &sl_block_kind, opening.start);
  sl_scope scope;
  sl_open_scope(self, &scope, true);
  sl_parse_statements(self);

  sl_token keyword = self->lexer.token;
  sl_expect_closing_token(self, SL_TOKEN_UNTIL, &opening);
  sl_conditional *until = sl_create_node(self, &sl_until_kind, keyword.start);
  parse_condition(self, until);
  SL_STACK_PUSH(self, self->nodes, mark_as_statement(self, &until->node.base, keyword.start));
  sl_close_scope(self, &iteration->statements);
  return create_tagged_loop_node(self, &iteration->node);
}

static void add_hidden_variables(sl_parser *self, uint32_t count) {
  static const char text[] = "(for state)";
  sl_string *name =
      sl_check_allocation(&self->lexer, sl_string_new(self->state, text, sizeof text - 1));
  name = sl_retain_string(self, name);
  while (count-- > 0)
    sl_activate_local(self, sl_declare_local(self, name, 0), SL_NO_ATTRIBUTE, nullptr);
}

static void parse_range(sl_parser *self, sl_for *loop, sl_iteration *iteration) {
  uint32_t first = self->nodes.count;
  sonde_node *value = nullptr;
  for (uint32_t i = 0; i < SL_NUMERIC_SLOTS; i++) {
    if (i < SL_FOR_STEP || sl_get_token_type(self) == ',') {
      sl_expect_token(self, i == 0 ? '=' : ',');
      value = sl_parse_expression(self);
    } else {
      value = sl_create_constant_node(self, sonde_integer(1), loop->node.base.start);
      value->length = 0;
    }
    SL_STACK_PUSH(self, self->nodes, value);
    sl_reserve_slots(self, 1);
  }
  if (value->kind == &sl_constant_kind && ((sl_constant *)value)->value.type == SONDE_INTEGER) {
    iteration->step = sonde_as_integer(((sl_constant *)value)->value);
  }
  sl_pop_nodes(self, first, &loop->values.items);
}

static sonde_node *parse_for(sl_parser *self) {
  sl_token opening = self->lexer.token;
  sl_advance_token(&self->lexer);
  sl_string *names[SL_MAX_LOCALS];
  uint32_t count = 0;
  do {
    if (count == SL_MAX_LOCALS)
      sl_raise_limit_error(self, self->function, "local variables", SL_MAX_LOCALS);
    names[count++] = sl_expect_local_name(self);
  } while (sl_accept_token(self, ','));
  bool is_numeric = count == 1 && sl_get_token_type(self) == '=';
  if (count == 1 && !is_numeric && sl_get_token_type(self) != SL_TOKEN_IN) {
    sl_raise_syntax_error(&self->lexer, "'=' or 'in' expected");
  }

  sl_for *loop =
      sl_create_node(self, is_numeric ? &sl_numeric_for_kind : &sl_generic_for_kind, opening.start);
  sl_iteration *iteration = sl_create_node(
      self, is_numeric ? &sl_numeric_iteration_kind : &sl_generic_iteration_kind, opening.start);
  if (is_numeric) {
    parse_range(self, loop, iteration);
  } else {
    sl_expect_token(self, SL_TOKEN_IN);
    iteration->node.line = self->lexer.token.line;
    sl_parse_values(self, &loop->values, false);
  }
  self->function->top = loop->node.slot;
  sl_expect_token(self, SL_TOKEN_DO);
  loop->node.line = self->lexer.previous.line;

  sl_scope hidden, body;
  sl_open_scope(self, &hidden, true);
  hidden.has_closing |= !is_numeric;
  add_hidden_variables(self, is_numeric ? SL_NUMERIC_SLOTS : SL_FOR_MODE);
  if (!is_numeric) {
    // Reserve one slot for SL_FOR_MODE, and three slots for the iterator call. The call slots
    // overlap the loop variables.
    sl_reserve_slots(self, 4);
    self->function->top -= 3;
  }
  loop->node.top = iteration->node.top = self->function->top;
  iteration->count = count;
  for (uint32_t i = 0; i < count; i++) {
    sl_activate_local(self, sl_declare_local(self, names[i], 0), SL_NO_ATTRIBUTE,
                      &iteration->boxes);
  }
  sl_open_scope(self, &body, true);
  sl_parse_statements(self);
  sl_close_scope(self, &iteration->body);
  sl_close_scope(self, nullptr);
  sl_expect_closing_token(self, SL_TOKEN_END, &opening);
  sl_extend_section(self, &iteration->node.base);
  loop->loop.node = sl_create_loop_node(self, &iteration->node);
  return &loop->node.base;
}

static sonde_node *parse_function_statement(sl_parser *self) {
  sl_token keyword = self->lexer.token;
  sl_advance_token(&self->lexer);
  sl_buffer name;
  sl_buffer_init(&name, self->lexer.frame);
  uint32_t start = self->lexer.token.start;
  sl_string *part = sl_expect_name(self);
  sonde_node *target = sl_create_variable_node(self, part, start);
  bool is_method = false;
  for (uint32_t chain_index = 0;; chain_index++) {
    sl_buffer_add(&name, part->bytes, part->length);
    if (is_method || (sl_get_token_type(self) != '.' && sl_get_token_type(self) != ':')) break;
    is_method = sl_get_token_type(self) == ':';
    sl_buffer_add_byte(&name, (char)sl_get_token_type(self));
    sl_advance_token(&self->lexer);
    part = sl_expect_name(self);
    target = sl_create_field_access_node(self, sl_add_chain_check(self, target, chain_index), part,
                                         start);
  }
  if (name.has_failed) sl_check_allocation(&self->lexer, nullptr);
  const sl_string *text =
      sl_check_allocation(&self->lexer, sl_string_new(self->state, name.bytes, name.length));

  uint16_t top = sl_reserve_slots(self, 2);
  sonde_node *function = sl_parse_function(self, &keyword, text->bytes, is_method);
  self->function->top = top;
  sonde_node *statement = sl_create_assignment_node(self, target, function);
  ((sl_node *)statement)->line = keyword.line;
  return statement;
}

static sonde_node *parse_local_function(sl_parser *self) {
  sl_token keyword = self->lexer.previous;
  sl_string *name = sl_expect_local_name(self);
  sl_unary *store = sl_create_hidden_node(self, &sl_set_local_kind, keyword.start);
  sl_activate_local(self, sl_declare_local(self, name, 0), SL_NO_ATTRIBUTE, nullptr);
  sl_add_use(self, sl_find_local(self, store->node.slot), &store->node.base,
             &sl_new_boxed_function_kind);
  store->operand.node = sl_parse_function(self, &keyword, name->bytes, false);
  store->node.line = self->lexer.previous.line;
  return &store->node.base;
}

static sl_attribute parse_attribute(sl_parser *self) {
  if (!sl_accept_token(self, '<')) return SL_NO_ATTRIBUTE;
  const char *name = sl_expect_name(self)->bytes;
  sl_expect_token(self, '>');
  if (strcmp(name, "const") == 0) return SL_CONST;
  if (strcmp(name, "close") == 0) return SL_CLOSE;
  sl_raise_semantic_error(&self->lexer, "unknown attribute '%s'", name);
}

// Parses a `local` variable declaration. If it declares a <close> variable, stores that variable's
// slot in `*closing`.
static sonde_node *parse_local(sl_parser *self, int *closing) {
  uint32_t start = self->lexer.previous.start, first = self->variables.count, count = 0;
  uint16_t slot = self->function->top;
  sl_attribute attributes[SL_MAX_LOCALS];
  do {
    sl_declare_local(self, sl_expect_local_name(self), count);
    attributes[count] = parse_attribute(self);
    if (attributes[count] == SL_CLOSE) {
      if (*closing >= 0) {
        sl_raise_semantic_error(&self->lexer, "multiple to-be-closed variables in local list");
      }
      *closing = (int)(slot + count);
    }
    count++;
  } while (sl_accept_token(self, ','));

  sl_list values = {};
  sonde_node *value = nullptr;
  if (sl_accept_token(self, '=')) {
    bool is_function = sl_get_token_type(self) == SL_TOKEN_FUNCTION;
    self->name_hint = is_function ? self->variables.items[first].name->bytes : nullptr;
    value = sl_parse_values(self, &values, count == 1);
  }
  self->function->top = slot;

  if (value) {
    sonde_node *store = sl_create_store_node(self, slot, value);
    sl_activate_local(self, first, attributes[0], nullptr);
    sl_add_use(self, sl_find_local(self, slot), store, &sl_new_boxed_kind);
    sl_fold_last_local(self, value);
    return store;
  }
  sl_declare *declare = sl_create_hidden_node(self, &sl_declare_kind, start);
  declare->values = values;
  declare->count = count;
  for (uint32_t i = 0; i < count; i++) {
    sl_activate_local(self, first + i, attributes[i], &declare->boxes);
  }
  // Stock Lua folds only the last variable of a list, which is observable through the debug
  // library.
  if (values.items.count == count) sl_fold_last_local(self, values.items.items[count - 1].node);
  return &declare->node.base;
}

static sonde_node *parse_return(sl_parser *self) {
  uint32_t start = self->lexer.token.start;
  uint16_t slot = self->function->top;
  sl_advance_token(&self->lexer);
  sl_list values = {};
  sonde_node *value;
  if (sl_is_block_end(self) || sl_get_token_type(self) == ';') {
    value = sl_create_constant_node(self, sonde_value_of(SL_RESULTS, 0), start);
    value->length = 0;
  } else {
    value = sl_parse_values(self, &values, true);
  }
  self->function->top = slot;
  sl_accept_token(self, ';');

  if (!value) {
    sl_declare *list = sl_create_hidden_node(self, &sl_return_list_kind, start);
    list->values = values;
    return &list->node.base;
  }
  if (sl_enable_multiple_results(self, value) && !self->function->scope->has_closing) {
    sonde_node *last = sl_unwrap_expression(self, value);
    if (last->tags & SONDE_TAG_CALL) ((sl_call *)last)->is_tail = true;
  }
  sl_unary *single = sl_create_hidden_node(self, &sl_return_kind, start);
  single->operand.node = value;
  return &single->node.base;
}

static sonde_node *parse_break(sl_parser *self) {
  sl_function *function = self->function;
  sl_advance_token(&self->lexer);
  if (!function->scope->is_loop && !function->invalid_break_line) {
    function->invalid_break_line = self->lexer.previous.line;
  }
  return sl_create_hidden_node(self, &sl_break_kind, self->lexer.previous.start);
}

static sonde_node *parse_call_or_assignment(sl_parser *self) {
  uint32_t calls_before = self->call_count;
  sonde_node *expression = sl_parse_suffixed_expression(self);
  if (sl_get_token_type(self) == '=' || sl_get_token_type(self) == ',') {
    return sl_parse_assignment(self, expression, calls_before);
  }
  if (!sl_enable_multiple_results(self, expression))
    sl_raise_syntax_error(&self->lexer, "syntax error");
  return expression;
}

// A `do` block only introduces a scope, so it is not tagged as a statement.
static sonde_node *parse_do(sl_parser *self) {
  sl_token opening = self->lexer.token;
  sl_advance_token(&self->lexer);
  sl_block *block = sl_create_hidden_node(self, &sl_block_kind, opening.start);
  sl_parse_block(self, &block->statements);
  sl_expect_closing_token(self, SL_TOKEN_END, &opening);
  return &block->node.base;
}

static sonde_node *parse_statement_by_keyword(sl_parser *self, int *closing) {
  switch (sl_get_token_type(self)) {
  case SL_TOKEN_IF: return parse_if(self);
  case SL_TOKEN_WHILE: return parse_while(self);
  case SL_TOKEN_REPEAT: return parse_repeat(self);
  case SL_TOKEN_FOR: return parse_for(self);
  case SL_TOKEN_FUNCTION: return parse_function_statement(self);
  case SL_TOKEN_RETURN: return parse_return(self);
  case SL_TOKEN_BREAK: return parse_break(self);
  case SL_TOKEN_GOTO: return sl_parse_goto(self);
  case SL_TOKEN_LOCAL:
    sl_advance_token(&self->lexer);
    if (sl_accept_token(self, SL_TOKEN_FUNCTION)) return parse_local_function(self);
    return parse_local(self, closing);
  default: return parse_call_or_assignment(self);
  }
}

void sl_parse_statement(sl_parser *self) {
  sl_token first = self->lexer.token;
  if (sl_accept_token(self, ';')) return;
  if (first.type == SL_TOKEN_COLONS) {
    sl_parse_labels(self);
    return;
  }
  int closing = -1;
  self->marked_line = first.line;
  sl_enter_nesting_level(self);
  sonde_node *node =
      first.type == SL_TOKEN_DO
          ? parse_do(self)
          : mark_as_statement(self, parse_statement_by_keyword(self, &closing), first.start);
  SL_STACK_PUSH(self, self->nodes, sl_leave_nesting_level(self, node));
  if (closing >= 0) sl_begin_closing_scope(self, (uint16_t)closing);
}
