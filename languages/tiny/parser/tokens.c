// Token consumption and syntax error reporting.
#include "parser.h"
#include <stdarg.h>

bool tiny_has_failed(const tiny_parser *self) {
  return sonde_is_abrupt(self->error);
}

void *tiny_report_error(tiny_parser *self, uint32_t offset, const char *format, ...) {
  if (tiny_has_failed(self)) return nullptr;
  char message[200];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  sonde_section section = {self->source, offset, 1};
  self->error = sonde_complete(SONDE_ERROR, tiny_format_error(self->frame, section, message));
  self->token = (tiny_token){.type = TINY_END, .text = ""};
  return nullptr;
}

void *tiny_report_out_of_memory(tiny_parser *self) {
  return tiny_report_error(self, self->token.start, "out of memory building the syntax tree");
}

void *tiny_report_unexpected_token(tiny_parser *self, const char *expected) {
  tiny_token found = self->token;
  if (found.type == TINY_END)
    return tiny_report_error(self, self->previous_end, "expected %s at end of input", expected);
  return tiny_report_error(self, found.start, "expected %s before '%.*s'", expected,
                           (int)found.length, found.text);
}

tiny_token tiny_consume_token(tiny_parser *self) {
  tiny_token token = self->token;
  if (token.type == TINY_END) return token;
  self->previous_end = token.start + token.length;
  self->token = tiny_scan_token(self->source, self->previous_end);
  return token;
}

bool tiny_accept_token(tiny_parser *self, const char *text) {
  if (!tiny_token_equals(self->token, text)) return false;
  tiny_consume_token(self);
  return true;
}

void tiny_expect_symbol(tiny_parser *self, char symbol) {
  if (!tiny_accept_token(self, (char[]){symbol, 0}))
    tiny_report_unexpected_token(self, (char[]){'\'', symbol, '\'', 0});
}

tiny_token tiny_expect_name(tiny_parser *self) {
  if (self->token.type != TINY_NAME) tiny_report_unexpected_token(self, "a name");
  return tiny_consume_token(self);
}
