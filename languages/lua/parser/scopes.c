#include "parser/internal.h"
#include <string.h>

static sl_variable *get_variable(const sl_parser *self, const sl_local *local) {
  return &self->variables.items[local->variable];
}

uint32_t sl_declare_local(sl_parser *self, sl_string *name, uint32_t pending) {
  const sl_function *function = self->function;
  if (self->locals.count - function->first_local + pending >= SL_MAX_LOCALS) {
    sl_raise_limit_error(self, function, "local variables", SL_MAX_LOCALS);
  }
  SL_STACK_PUSH(self, self->variables, ((sl_variable){.name = name}));
  return self->variables.count - 1;
}

void sl_activate_local(sl_parser *self, uint32_t variable, sl_attribute attribute,
                       sl_boxes *boxes) {
  self->variables.items[variable].slot = sl_reserve_slots(self, 1);
  self->variables.items[variable].start = self->lexer.previous.end;
  SL_STACK_PUSH(self, self->locals,
                ((sl_local){.variable = variable, .attribute = attribute, .boxes = boxes}));
}

void sl_fold_last_local(sl_parser *self, const sonde_node *value) {
  sl_local *local = &self->locals.items[self->locals.count - 1];
  if (local->attribute != SL_CONST || value->kind != &sl_constant_kind) return;
  local->constant = ((const sl_constant *)value)->value;
  get_variable(self, local)->is_folded = true;
}

void sl_add_use(sl_parser *self, sl_local *local, sonde_node *node, const sonde_kind *boxed_kind) {
  sl_use *use = sl_allocate_temporary_memory(self, sizeof *use);
  *use = (sl_use){local->uses, node, boxed_kind};
  local->uses = use;
}

static void add_box(sl_parser *self, sl_boxes *boxes, uint16_t slot) {
  uint16_t *slots = sl_allocate_root_memory(self, (boxes->count + 1) * sizeof *slots);
  if (boxes->count > 0) memcpy(slots, boxes->slots, boxes->count * sizeof *slots);
  slots[boxes->count++] = slot;
  boxes->slots = slots;
}

void sl_end_locals(sl_parser *self, uint32_t first_local) {
  while (self->locals.count > first_local) {
    const sl_local *local = &self->locals.items[--self->locals.count];
    sl_variable *variable = get_variable(self, local);
    variable->end = self->lexer.token.end + 1;
    if (!variable->is_captured) continue;
    if (local->boxes) add_box(self, local->boxes, variable->slot);
    for (const sl_use *use = local->uses; use; use = use->next) {
      if (use->boxed_kind) {
        sonde_node_become(use->node, use->boxed_kind);
      } else {
        sl_defer_local_read(self, use->node);
      }
    }
  }
}

sl_local *sl_find_local(const sl_parser *self, uint16_t slot) {
  sl_local *local = &self->locals.items[self->locals.count - 1];
  while (get_variable(self, local)->slot != slot) local--;
  return local;
}

// Returns the innermost local named `name` with an index in [first, end), or nullptr.
static sl_local *find_local_by_name(const sl_parser *self, const sl_string *name, uint32_t first,
                                    uint32_t end) {
  for (uint32_t i = end; i-- > first;) {
    if (get_variable(self, &self->locals.items[i])->name == name) return &self->locals.items[i];
  }
  return nullptr;
}

// Returns the index of the upvalue `name` of `function`, adding it if necessary. `name` must be in
// scope.
static uint16_t find_or_add_upvalue(sl_parser *self, sl_function *function, sl_string *name) {
  for (uint32_t i = 0; i < function->captures.count; i++) {
    if (function->captures.items[i].capture.name == name) return (uint16_t)i;
  }
  sl_function *outer = function->outer;
  sl_capture_entry entry;
  const sl_local *local = find_local_by_name(self, name, outer->first_local, function->first_local);
  if (local) {
    get_variable(self, local)->is_captured = true;
    entry = (sl_capture_entry){{name, get_variable(self, local)->slot, true},
                               local->attribute != SL_NO_ATTRIBUTE};
  } else {
    uint16_t index = find_or_add_upvalue(self, outer, name);
    entry = (sl_capture_entry){{name, index, false}, outer->captures.items[index].is_read_only};
  }
  if (function->captures.count == SL_MAX_UPVALUES) {
    sl_raise_limit_error(self, function, "upvalues", SL_MAX_UPVALUES);
  }
  sonde_value key = sl_string_to_value(name);
  if (!sl_table_set(self->state, function->strings, key, key))
    sl_check_allocation(&self->lexer, nullptr);
  SL_STACK_PUSH(self, function->captures, entry);
  return (uint16_t)(function->captures.count - 1);
}

// Records the folded `local` in each function being parsed that is nested in its scope. The
// innermost function retains the name and the value, and the others keep that function alive.
static void record_outer_constant(sl_parser *self, const sl_local *local) {
  sl_outer_constant constant = {get_variable(self, local)->name, local->constant};
  for (sl_function *function = self->function; local < &self->locals.items[function->first_local];
       function = function->outer) {
    for (uint32_t i = 0; i < function->outer_constants.count; i++) {
      if (function->outer_constants.items[i].name == constant.name) return;
    }
    SL_STACK_PUSH(self, function->outer_constants, constant);
  }
}

// Returns a node that reads the local or upvalue `name`, or nullptr if `name` is a global.
static sl_node *create_variable_read_node(sl_parser *self, sl_string *name, uint32_t start) {
  sl_local *local = find_local_by_name(self, name, 0, self->locals.count);
  if (!local && name != self->state->names[SL_NAME_ENV]) return nullptr;
  if (local && get_variable(self, local)->is_folded) {
    record_outer_constant(self, local);
    return (sl_node *)sl_create_constant_node(self, local->constant, start);
  }
  if (local && local >= &self->locals.items[self->function->first_local]) {
    sl_node *read = sl_create_hidden_node(self, &sl_local_kind, start);
    read->slot = get_variable(self, local)->slot;
    sl_add_use(self, local, &read->base, &sl_boxed_kind);
    return read;
  }
  sl_node *read = sl_create_hidden_node(self, &sl_upvalue_kind, start);
  read->slot = find_or_add_upvalue(self, self->function, name);
  return read;
}

sonde_node *sl_create_variable_node(sl_parser *self, sl_string *name, uint32_t start) {
  sl_node *read = create_variable_read_node(self, name, start);
  if (read) {
    sl_mark_local_name(self, start);
    sl_extend_section(self, &read->base);
    return &read->base;
  }
  sl_node *globals = create_variable_read_node(self, self->state->names[SL_NAME_ENV], start);
  sonde_node *global = sl_create_field_access_node(self, &globals->base, name, start);
  global->tags |= SONDE_TAG_READ_VARIABLE;
  return global;
}
