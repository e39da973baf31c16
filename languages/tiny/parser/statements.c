// Parsing of statements, function definitions and programs.
#include "parser.h"
#include <string.h>

// The maximum tree depth that one level of statement nesting adds: a loop, an if and a block.
constexpr uint32_t STATEMENT_DEPTH = 3;

static sonde_node *parse_statement(tiny_parser *self);

static sonde_node *parse_block(tiny_parser *self, uint32_t start) {
  uint32_t outer_variable_count = self->scope->variable_count;
  tiny_node_list list = {};
  tiny_expect_symbol(self, '{');
  while (self->token.type != TINY_END && !tiny_token_equals(self->token, "}")) {
    tiny_append_node(self, &list, parse_statement(self));
  }
  tiny_expect_symbol(self, '}');
  tiny_close_scope(self, outer_variable_count);
  return tiny_build_node(self, &tiny_block, start,
                         &(tiny_block_node){.statements = tiny_list_to_children(self, &list)});
}

// Parses `CONDITION { ... }`, which is common to `if` and `while`.
static tiny_if_node parse_guarded_block(tiny_parser *self) {
  uint32_t depth = self->depth;
  tiny_if_node if_node = {.condition.node = tiny_parse_expression(self)};
  self->depth = depth;
  if_node.then_branch.node = parse_block(self, self->token.start);
  return if_node;
}

static sonde_node *build_if_node(tiny_parser *self, uint32_t start, const tiny_if_node *if_node) {
  sonde_node *node = tiny_build_node(self, &tiny_if, start, if_node);
  const sonde_node *condition = if_node->condition.node;
  if (node && condition && condition->kind == &tiny_constant)
    node->tags |= SONDE_TAG_CONSTANT_CONDITION;
  return node;
}

static sonde_node *parse_if(tiny_parser *self, uint32_t start) {
  tiny_if_node if_node = parse_guarded_block(self);
  if (tiny_accept_token(self, "else")) {
    uint32_t next = self->token.start;
    // Wrap `else if` in a block, because every statement must be the child of a block.
    if (tiny_token_equals(self->token, "if")) {
      tiny_node_list list = {};
      tiny_append_node(self, &list, parse_statement(self));
      tiny_block_node block = {.statements = tiny_list_to_children(self, &list)};
      if_node.else_branch.node = tiny_build_node(self, &tiny_block, next, &block);
    } else {
      if_node.else_branch.node = parse_block(self, next);
    }
  }
  return build_if_node(self, start, &if_node);
}

static sonde_node *parse_while(tiny_parser *self, uint32_t start) {
  tiny_if_node if_node = parse_guarded_block(self);
  if_node.else_branch.node =
      tiny_build_node(self, &tiny_break, self->previous_end, &(sonde_node){});
  sonde_node *iteration = build_if_node(self, start, &if_node);
  sonde_node *loop =
      sonde_loop_new(tiny_get_current_root(self), iteration, self->scope->variable_count);
  if (!loop) return tiny_report_out_of_memory(self);
  loop->start = start;
  loop->length = self->previous_end - start;
  loop->tags = SONDE_TAG_LOOP;
  return loop;
}

static sonde_node *parse_command(tiny_parser *self, const sonde_kind *kind, uint32_t start) {
  return tiny_build_node(self, kind, start,
                         &(tiny_command_node){.operand.node = tiny_parse_expression(self)});
}

// Parses a semicolon-terminated statement, but does not consume the semicolon.
static sonde_node *parse_simple_statement(tiny_parser *self, uint32_t start) {
  if (tiny_accept_token(self, "print")) return parse_command(self, &tiny_print, start);
  if (tiny_accept_token(self, "return")) return parse_command(self, &tiny_return, start);
  if (tiny_accept_token(self, "exit")) return parse_command(self, &tiny_exit, start);
  if (tiny_accept_token(self, "halt")) {
    sonde_node *halt = tiny_build_constant(self, start, sonde_null());
    if (halt) halt->tags = TINY_TAG_HALT;
    return halt;
  }

  bool is_declaration = tiny_accept_token(self, "let");
  if (!is_declaration && self->token.type != TINY_NAME)
    return tiny_report_unexpected_token(self, "a statement");
  tiny_token name = tiny_expect_name(self);
  if (!is_declaration && tiny_accept_token(self, "(")) return tiny_parse_call(self, name);
  tiny_expect_symbol(self, '=');
  tiny_variable_node write = {.value.node = tiny_parse_expression(self)};
  write.slot = is_declaration ? tiny_declare_variable(self, name) : tiny_find_variable(self, name);
  return tiny_build_node(self, &tiny_write, start, &write);
}

static sonde_node *parse_statement(tiny_parser *self) {
  uint32_t start = self->token.start, depth = self->depth;
  tiny_increase_nesting_depth(self, STATEMENT_DEPTH);
  sonde_node *statement;
  if (tiny_accept_token(self, "if")) {
    statement = parse_if(self, start);
  } else if (tiny_accept_token(self, "while")) {
    statement = parse_while(self, start);
  } else {
    statement = parse_simple_statement(self, start);
    tiny_expect_symbol(self, ';');
  }
  self->depth = depth;
  if (statement) statement->tags |= SONDE_TAG_STATEMENT;
  return statement;
}

static void parse_function(tiny_parser *self) {
  uint32_t start = tiny_consume_token(self).start;
  tiny_token name = tiny_expect_name(self);
  tiny_scope inner = {}, *outer = self->scope;
  self->scope = &inner;
  tiny_expect_symbol(self, '(');
  if (self->token.type == TINY_NAME) {
    do tiny_declare_variable(self, tiny_expect_name(self));
    while (tiny_accept_token(self, ","));
  }
  tiny_expect_symbol(self, ')');

  inner.function = tiny_find_or_declare_function(self, name, inner.variable_count);
  if (inner.function && inner.function->info.body) {
    tiny_report_error(self, name.start, "'%s' is already defined", inner.function->info.name);
  } else if (inner.function) {
    tiny_set_function_body(self, parse_block(self, start));
  }
  self->scope = outer;
}

static void parse_program(tiny_parser *self) {
  tiny_node_list list = {};
  while (self->token.type != TINY_END) {
    if (tiny_token_equals(self->token, "function")) {
      parse_function(self);
    } else {
      tiny_append_node(self, &list, parse_statement(self));
    }
  }
  tiny_block_node block = {.statements = tiny_list_to_children(self, &list)};
  tiny_set_function_body(self, tiny_build_node(self, &tiny_block, 0, &block));
}

sonde_value tiny_parse_source(sonde_frame *base, sonde_source *source) {
  tiny_scope top_scope = {};
  tiny_parser self = {
      .frame = base, .source = source, .token = tiny_scan_token(source, 0), .scope = &top_scope};
  top_scope.function = tiny_function_new(&self, (tiny_token){.text = "(main)", .length = 6}, 0);
  if (!top_scope.function) return self.error;

  parse_program(&self);
  return tiny_finish_parse(&self, top_scope.function);
}

sonde_value tiny_parse_source_at_location(sonde_frame *base, sonde_source *source, uint32_t offset,
                                          const tiny_location *location) {
  tiny_scope top_scope = {};
  tiny_parser self = {base, source, tiny_scan_token(source, offset), .scope = &top_scope,
                      .location = location};
  for (uint32_t i = 0; i < location->variable_count; i++) {
    const char *name = location->variables[i]->name;
    tiny_declare_variable(&self, (tiny_token){.text = name, .length = (uint32_t)strlen(name)});
  }
  top_scope.function = tiny_function_new(&self, (tiny_token){.text = "(eval)", .length = 6},
                                         location->variable_count);
  if (!top_scope.function) return self.error;

  top_scope.function->root_data->location_node = location->node;
  sonde_node *body = parse_command(&self, &tiny_return, 0);
  tiny_accept_token(&self, ";");
  if (self.token.type != TINY_END) tiny_report_unexpected_token(&self, "end of input");
  tiny_set_function_body(&self, body);
  return tiny_finish_parse(&self, top_scope.function);
}
