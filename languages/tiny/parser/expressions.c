// Expression parsing.
#include "parser.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

sonde_node *tiny_parse_call(tiny_parser *self, tiny_token name) {
  uint32_t first_slot = tiny_allocate_call_slot(self); // holds the function value
  tiny_node_list list = {};
  if (!tiny_token_equals(self->token, ")")) {
    do {
      tiny_append_node(self, &list, tiny_parse_expression(self));
      tiny_allocate_call_slot(self);
    } while (tiny_accept_token(self, ","));
  }
  tiny_expect_symbol(self, ')');
  tiny_release_call_slots(self, first_slot);

  tiny_call_node call = {.first_call_slot = first_slot,
                         .arguments = tiny_list_to_children(self, &list)};
  call.native = tiny_find_native(sonde_state(self->frame), name.text, name.length);
  if (!call.native) call.callee = tiny_find_callee(self, name, call.arguments.count);
  return tiny_build_node(self, &tiny_call, name.start, &call);
}

static sonde_node *parse_number(tiny_parser *self, tiny_token token) {
  errno = 0;
  int64_t number = strtoll(token.text, nullptr, 10);
  if (errno)
    return tiny_report_error(self, token.start, "integer literal %.*s does not fit in 64 bits",
                             (int)token.length, token.text);
  return tiny_build_constant(self, token.start, sonde_integer(number));
}

static sonde_node *parse_string(tiny_parser *self, tiny_token token) {
  tiny_string *string =
      sonde_root_allocate(tiny_get_current_root(self), sizeof *string + token.length);
  if (!string) return tiny_report_out_of_memory(self);
  string->length = token.length - 2;
  string->bytes = memcpy(string + 1, token.text + 1, string->length);
  return tiny_build_constant(self, token.start, sonde_pointer(TINY_STRING, string));
}

static sonde_node *parse_operand(tiny_parser *self) {
  tiny_increase_nesting_depth(self, 1);
  uint32_t start = self->token.start;
  if (self->token.type == TINY_NUMBER) return parse_number(self, tiny_consume_token(self));
  if (self->token.type == TINY_STRING_LITERAL) return parse_string(self, tiny_consume_token(self));
  if (self->token.type == TINY_NAME) {
    tiny_token name = tiny_consume_token(self);
    if (tiny_accept_token(self, "(")) return tiny_parse_call(self, name);
    return tiny_build_node(self, &tiny_read, start,
                           &(tiny_variable_node){.slot = tiny_find_variable(self, name)});
  }
  if (tiny_accept_token(self, "&")) {
    const sonde_root *root = tiny_find_callback(self, tiny_expect_name(self));
    return tiny_build_constant(self, start, sonde_pointer(TINY_FUNCTION, root));
  }
  if (tiny_accept_token(self, "-")) {
    tiny_binary_node negation = {.operation = TINY_SUBTRACT};
    // Negation is `0 - operand`. The 0 has an empty source section, so it is not instrumented.
    negation.left.node = tiny_build_constant(self, self->previous_end, sonde_integer(0));
    negation.right.node = parse_operand(self);
    return tiny_build_node(self, &tiny_binary, start, &negation);
  }
  if (tiny_accept_token(self, "(")) {
    sonde_node *inner = tiny_parse_expression(self);
    tiny_expect_symbol(self, ')');
    return inner;
  }
  if (self->token.text[0] == '"')
    return tiny_report_error(self, start, "unterminated string literal");
  return tiny_report_unexpected_token(self, "an expression");
}

static const struct {
  const char *text;
  int precedence;
} operators[] = {
    [TINY_EQUAL] = {"==", 0},      [TINY_NOT_EQUAL] = {"!=", 0}, [TINY_LESS] = {"<", 0},
    [TINY_LESS_EQUAL] = {"<=", 0}, [TINY_GREATER] = {">", 0},    [TINY_GREATER_EQUAL] = {">=", 0},
    [TINY_ADD] = {"+", 1},         [TINY_SUBTRACT] = {"-", 1},   [TINY_MULTIPLY] = {"*", 2},
    [TINY_DIVIDE] = {"/", 2},      [TINY_REMAINDER] = {"%", 2},
};

static bool accept_operator(tiny_parser *self, int min_precedence, tiny_operator *out) {
  for (size_t i = 0; i < sizeof operators / sizeof operators[0]; i++) {
    *out = (tiny_operator)i;
    if (operators[i].precedence >= min_precedence && tiny_accept_token(self, operators[i].text)) {
      return true;
    }
  }
  return false;
}

static sonde_node *parse_binary_expression(tiny_parser *self, int min_precedence) {
  uint32_t start = self->token.start;
  sonde_node *left = parse_operand(self);
  tiny_binary_node binary = {};
  while (accept_operator(self, min_precedence, &binary.operation)) {
    binary.left.node = left;
    binary.right.node = parse_binary_expression(self, operators[binary.operation].precedence + 1);
    left = tiny_build_node(self, &tiny_binary, start, &binary);
  }
  return left;
}

sonde_node *tiny_parse_expression(tiny_parser *self) {
  return parse_binary_expression(self, 0);
}
