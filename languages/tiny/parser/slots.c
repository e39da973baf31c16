// Slot allocation. A function's variables occupy its first slots, followed by the outgoing call
// slots.
#include "parser.h"
#include <string.h>
#include <utlist.h>

static uint32_t get_first_free_slot(const tiny_scope *scope) {
  return scope->variable_count + scope->call_slot_count;
}

static void update_slot_count(tiny_scope *scope) {
  uint32_t used = get_first_free_slot(scope);
  if (scope->slot_count < used) scope->slot_count = used;
}

uint32_t tiny_declare_variable(tiny_parser *self, tiny_token name) {
  uint32_t slot = self->scope->variable_count;
  if (slot == TINY_MAX_VARIABLES) {
    tiny_report_error(self, name.start, "cannot declare '%.*s': more than %u variables in scope",
                      (int)name.length, name.text, TINY_MAX_VARIABLES);
    return 0;
  }
  self->scope->scope_starts[slot] = self->scope->function ? self->previous_end : 0;
  self->scope->variables[self->scope->variable_count++] = name;
  update_slot_count(self->scope);
  return slot;
}

void tiny_close_scope(tiny_parser *self, uint32_t first_slot) {
  tiny_root *root_data = self->scope->function->root_data;
  while (self->scope->variable_count > first_slot) {
    uint32_t slot = --self->scope->variable_count;
    tiny_token name = self->scope->variables[slot];
    tiny_variable *variable =
        sonde_root_allocate(root_data->root, sizeof *variable + name.length + 1);
    if (!variable) {
      tiny_report_out_of_memory(self);
      continue;
    }
    *variable = (tiny_variable){
        .slot = slot, .start = self->scope->scope_starts[slot], .end = self->previous_end};
    memcpy(variable->name, name.text, name.length);
    DL_APPEND(root_data->variables, variable);
  }
}

uint32_t tiny_find_variable(tiny_parser *self, tiny_token name) {
  for (uint32_t slot = self->scope->variable_count; slot-- > 0;) {
    tiny_token declared = self->scope->variables[slot];
    if (declared.length == name.length && memcmp(declared.text, name.text, name.length) == 0)
      return slot;
  }
  tiny_report_error(self, name.start, "unknown variable '%.*s'", (int)name.length, name.text);
  return 0;
}

uint32_t tiny_allocate_call_slot(tiny_parser *self) {
  uint32_t slot = get_first_free_slot(self->scope);
  self->scope->call_slot_count++;
  update_slot_count(self->scope);
  return slot;
}

void tiny_release_call_slots(tiny_parser *self, uint32_t first_slot) {
  self->scope->call_slot_count = first_slot - self->scope->variable_count;
}
