#include "core/number.h"
#include "parser/internal.h"

// Operator precedence, lowest first.
typedef enum precedence_level {
  NO_OPERATOR,
  OR,
  AND,
  COMPARISON,
  BITWISE_OR,
  BITWISE_XOR,
  BITWISE_AND,
  SHIFT,
  CONCAT,
  SUM,
  PRODUCT,
  UNARY,
  POWER,
} precedence_level;

typedef struct binary_operator {
  precedence_level precedence;
  const sonde_kind *kind;
} binary_operator;

static binary_operator make_arithmetic_operator(precedence_level precedence, sl_name operation) {
  return (binary_operator){precedence, &sl_arithmetic_kinds[operation - SL_NAME_ADD]};
}

static binary_operator get_binary_operator(int token) {
  switch (token) {
  case SL_TOKEN_OR: return (binary_operator){OR, &sl_or_kind};
  case SL_TOKEN_AND: return (binary_operator){AND, &sl_and_kind};
  case '<': return (binary_operator){COMPARISON, &sl_less_kind};
  case '>': return (binary_operator){COMPARISON, &sl_greater_kind};
  case SL_TOKEN_LESS_EQUAL: return (binary_operator){COMPARISON, &sl_less_equal_kind};
  case SL_TOKEN_GREATER_EQUAL: return (binary_operator){COMPARISON, &sl_greater_equal_kind};
  case SL_TOKEN_EQUAL: return (binary_operator){COMPARISON, &sl_equal_kind};
  case SL_TOKEN_UNEQUAL: return (binary_operator){COMPARISON, &sl_unequal_kind};
  case SL_TOKEN_CONCAT: return (binary_operator){CONCAT, &sl_concat_kind};
  case '|': return make_arithmetic_operator(BITWISE_OR, SL_NAME_BOR);
  case '~': return make_arithmetic_operator(BITWISE_XOR, SL_NAME_BXOR);
  case '&': return make_arithmetic_operator(BITWISE_AND, SL_NAME_BAND);
  case SL_TOKEN_SHIFT_LEFT: return make_arithmetic_operator(SHIFT, SL_NAME_SHL);
  case SL_TOKEN_SHIFT_RIGHT: return make_arithmetic_operator(SHIFT, SL_NAME_SHR);
  case '+': return make_arithmetic_operator(SUM, SL_NAME_ADD);
  case '-': return make_arithmetic_operator(SUM, SL_NAME_SUB);
  case '*': return make_arithmetic_operator(PRODUCT, SL_NAME_MUL);
  case '/': return make_arithmetic_operator(PRODUCT, SL_NAME_DIV);
  case '%': return make_arithmetic_operator(PRODUCT, SL_NAME_MOD);
  case SL_TOKEN_FLOOR_DIVIDE: return make_arithmetic_operator(PRODUCT, SL_NAME_IDIV);
  case '^': return make_arithmetic_operator(POWER, SL_NAME_POW);
  default: return (binary_operator){NO_OPERATOR, nullptr};
  }
}

static const sonde_kind *get_unary_kind(int token) {
  switch (token) {
  case SL_TOKEN_NOT: return &sl_not_kind;
  case '-': return &sl_negate_kind;
  case '~': return &sl_complement_kind;
  case '#': return &sl_length_kind;
  default: return nullptr;
  }
}

static sonde_node *parse_subexpression(sl_parser *self, precedence_level min_precedence);

// Parses an operand that is evaluated while the left operand occupies a slot. The following slot is
// also reserved, because sl_defer_local_read may store this operand there.
static sonde_node *parse_right_operand(sl_parser *self, precedence_level min_precedence) {
  sl_reserve_slots(self, 2);
  self->function->top--;
  sonde_node *operand = parse_subexpression(self, min_precedence);
  self->function->top--;
  return operand;
}

static void check_list_length(sl_parser *self, uint32_t first) {
  if (self->nodes.count - first < SL_MAX_LIST_LENGTH) return;
  sl_raise_syntax_error(&self->lexer, "function or expression needs too many registers");
}

sonde_node *sl_parse_values(sl_parser *self, sl_list *list, bool unwraps_single) {
  uint32_t first = self->nodes.count;
  sonde_node *last;
  do {
    check_list_length(self, first);
    last = sl_parse_expression(self);
    sl_reserve_slots(self, 1);
    if (unwraps_single && self->nodes.count == first && sl_get_token_type(self) != ',') return last;
    SL_STACK_PUSH(self, self->nodes, last);
  } while (sl_accept_token(self, ','));
  list->is_open = sl_enable_multiple_results(self, last);
  sl_pop_nodes(self, first, &list->items);
  return nullptr;
}

static void parse_arguments(sl_parser *self, sl_list *arguments) {
  sl_token opening = self->lexer.token;
  if (sl_accept_token(self, '(')) {
    if (sl_get_token_type(self) != ')') sl_parse_values(self, arguments, false);
    sl_expect_closing_token(self, ')', &opening);
    return;
  }
  uint32_t first = self->nodes.count;
  if (sl_accept_token(self, SL_TOKEN_STRING)) {
    SL_STACK_PUSH(self, self->nodes, sl_create_constant_node(self, opening.value, opening.start));
  } else if (opening.type == '{') {
    SL_STACK_PUSH(self, self->nodes, sl_parse_constructor(self));
  } else {
    sl_raise_syntax_error(&self->lexer, "function arguments expected");
  }
  sl_reserve_slots(self, 1);
  sl_pop_nodes(self, first, &arguments->items);
}

static sonde_node *parse_call(sl_parser *self, sonde_node *function, uint32_t start) {
  bool is_method = sl_accept_token(self, ':');
  sl_call *call = sl_create_node(self, is_method ? &sl_method_call_kind : &sl_call_kind, start);
  if (is_method) sl_init_cache(&((sl_method_call *)call)->cache, sl_expect_name(self));
  call->function.node = function;
  call->node.line = self->lexer.token.line;
  call->node.slot = sl_reserve_slots(self, is_method ? 2 : 1);
  call->node.top = self->function->top;
  parse_arguments(self, &call->arguments);
  self->function->top = call->node.slot;
  self->call_count++;
  sl_extend_section(self, &call->node.base);
  return &call->node.base;
}

static sonde_node *parse_index(sl_parser *self, sonde_node *object, uint32_t start) {
  uint32_t calls_before = self->call_count;
  sl_advance_token(&self->lexer);
  sonde_node *key = parse_right_operand(self, NO_OPERATOR);
  sl_expect_token(self, ']');
  sonde_node *access = sl_create_index_access_node(self, object, key, start);
  // For an assignment target, sl_parse_assignment records the read of `object` instead.
  bool is_target = sl_get_token_type(self) == '=';
  if (self->call_count != calls_before && !is_target) sl_record_early_read(self, access, object);
  return access;
}

static sonde_node *parse_primary_expression(sl_parser *self) {
  sl_token first = self->lexer.token;
  if (first.type == SL_TOKEN_NAME)
    return sl_create_variable_node(self, sl_expect_name(self), first.start);
  if (!sl_accept_token(self, '(')) sl_raise_syntax_error(&self->lexer, "unexpected symbol");
  sonde_node *inner = sl_parse_expression(self);
  sl_expect_closing_token(self, ')', &first);
  const sonde_node *unwrapped = sl_unwrap_expression(self, inner);
  if (unwrapped) self->parenthesized = unwrapped;
  return inner;
}

sonde_node *sl_parse_suffixed_expression(sl_parser *self) {
  uint32_t start = self->lexer.token.start;
  sonde_node *node = parse_primary_expression(self);
  for (uint32_t chain_index = 0;; chain_index++) {
    switch (sl_get_token_type(self)) {
    case '.':
      sl_advance_token(&self->lexer);
      node = sl_add_chain_check(self, node, chain_index);
      node = sl_create_field_access_node(self, node, sl_expect_name(self), start);
      break;
    case '[': node = parse_index(self, sl_add_chain_check(self, node, chain_index), start); break;
    case ':':
    case '(':
    case '{':
    case SL_TOKEN_STRING:
      node = parse_call(self, sl_add_chain_check(self, node, chain_index), start);
      break;
    default: return node;
    }
  }
}

static sonde_node *parse_simple_expression(sl_parser *self) {
  sl_token token = self->lexer.token;
  switch (token.type) {
  case '{': return sl_parse_constructor(self);
  case SL_TOKEN_FUNCTION:
    sl_advance_token(&self->lexer);
    return sl_parse_function(self, &token, self->name_hint, false);
  case SL_TOKEN_DOTS:
    if (!self->function->is_variadic) {
      sl_raise_syntax_error(&self->lexer, "cannot use '...' outside a vararg function");
    }
    sl_advance_token(&self->lexer);
    return sl_create_node(self, &sl_vararg_kind, token.start);
  case SL_TOKEN_NIL: token.value = sonde_null(); break;
  case SL_TOKEN_TRUE:
  case SL_TOKEN_FALSE: token.value = sonde_boolean(token.type == SL_TOKEN_TRUE); break;
  case SL_TOKEN_NUMBER:
  case SL_TOKEN_STRING: break;
  default: return sl_parse_suffixed_expression(self);
  }
  sl_advance_token(&self->lexer);
  return sl_create_constant_node(self, token.value, token.start);
}

// If `left` and `right` are numeric constants and `operation` succeeds, stores the result in `left`
// and returns true.
static bool fold_constants(sl_parser *self, sl_name operation, sonde_node *left,
                           const sonde_node *right, uint32_t start) {
  if (left->kind != &sl_constant_kind || right->kind != &sl_constant_kind) return false;
  sl_constant *constant = (sl_constant *)left;
  sonde_value value =
      sl_apply_number_operator(operation, constant->value, ((const sl_constant *)right)->value);
  if (sl_is_nil(value)) return false;
  constant->value = value;
  left->start = start;
  sl_extend_section(self, left);
  return true;
}

static sonde_node *parse_unary_expression(sl_parser *self) {
  sl_token token = self->lexer.token;
  const sonde_kind *kind = get_unary_kind(token.type);
  if (!kind) return parse_simple_expression(self);
  sl_advance_token(&self->lexer);
  sonde_node *operand = parse_subexpression(self, UNARY);
  if (token.type == '-' && fold_constants(self, SL_NAME_UNM, operand, operand, token.start))
    return operand;
  if (token.type == '~' && fold_constants(self, SL_NAME_BNOT, operand, operand, token.start))
    return operand;
  sl_unary *unary = sl_create_node(self, kind, token.start);
  unary->operand.node = operand;
  unary->node.line = token.line;
  return &unary->node.base;
}

// Parses consecutive `..` operators into one node, so that no intermediate strings are created.
static sonde_node *parse_concat(sl_parser *self, sonde_node *left, uint32_t start) {
  uint32_t first = self->nodes.count;
  sl_concat *concat = sl_create_node(self, &sl_concat_kind, start);
  SL_STACK_PUSH(self, self->nodes, left);
  sl_reserve_slots(self, 1);
  while (sl_accept_token(self, SL_TOKEN_CONCAT)) {
    concat->node.line = self->lexer.previous.line;
    check_list_length(self, first);
    SL_STACK_PUSH(self, self->nodes, parse_subexpression(self, CONCAT));
    sl_reserve_slots(self, 1);
  }
  concat->node.top = self->function->top;
  self->function->top = concat->node.slot;
  sl_pop_nodes(self, first, &concat->parts);
  sl_extend_section(self, &concat->node.base);
  return &concat->node.base;
}

static sonde_node *parse_binary_expression(sl_parser *self, sonde_node *left,
                                           binary_operator operation, uint32_t start) {
  uint32_t line = self->lexer.token.line, calls_before = self->call_count;
  sl_advance_token(&self->lexer);
  bool is_logical = operation.precedence <= AND;
  precedence_level min_precedence =
      operation.precedence == POWER ? UNARY : operation.precedence; // ^ is right-associative
  sonde_node *right = is_logical ? parse_subexpression(self, min_precedence)
                                 : parse_right_operand(self, min_precedence);
  if (operation.precedence > COMPARISON) {
    sl_name name = (sl_name)(SL_NAME_ADD + (operation.kind - sl_arithmetic_kinds));
    if (fold_constants(self, name, left, right, start)) return left;
  }

  sl_binary *binary = sl_create_node(self, operation.kind, start);
  binary->left.node = left;
  binary->right.node = right;
  if (is_logical) sl_tag_constant_condition(&binary->node.base, left);
  if (operation.precedence != COMPARISON) binary->node.line = line;
  if (!is_logical && self->call_count != calls_before) {
    sl_record_early_read(self, &binary->node.base, left);
  }
  return &binary->node.base;
}

// Parses an expression whose binary operators all have a precedence above `min_precedence`.
static sonde_node *parse_subexpression(sl_parser *self, precedence_level min_precedence) {
  uint32_t start = self->lexer.token.start;
  bool starts_line = self->marked_line != self->lexer.token.line;
  self->marked_line = self->lexer.token.line;
  sl_enter_nesting_level(self);
  sonde_node *node = parse_unary_expression(self);
  for (uint32_t chain_index = 0;; chain_index++) {
    binary_operator operation = get_binary_operator(sl_get_token_type(self));
    if (operation.precedence <= min_precedence) break;
    node = sl_add_chain_check(self, node, chain_index);
    node = operation.precedence == CONCAT ? parse_concat(self, node, start)
                                          : parse_binary_expression(self, node, operation, start);
  }
  if (starts_line) node->tags |= SL_TAG_LINE;
  return sl_leave_nesting_level(self, node);
}

sonde_node *sl_parse_expression(sl_parser *self) {
  return parse_subexpression(self, NO_OPERATOR);
}
