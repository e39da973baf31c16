// Optional debugger support: enumerating variables, inspecting values, and evaluating an expression
// in a frame.
#include "parser/scanner.h"
#include "tiny.h"
#include <string.h>

static bool is_in_scope(const tiny_variable *variable, const sonde_node *node) {
  uint32_t offset = node ? node->start : 0;
  return variable->start <= offset && offset < variable->end;
}

void tiny_visit_variables(sonde_frame *frame, const sonde_node *node, sonde_variable_fn *visit,
                          void *data) {
  const tiny_root *function = frame->root->data;
  for (const tiny_variable *declared = function->variables; declared; declared = declared->next) {
    if (!is_in_scope(declared, node)) continue;
    sonde_slot *slot = &frame->slots[declared->slot];
    sonde_variable variable = {declared->name, SONDE_SCOPE_LOCAL, sonde_load(slot)};
    if (visit(data, &variable)) sonde_store(slot, variable.value);
  }
}

static size_t count_fields(sonde_value value) {
  if (value.type != TINY_RECORD) return 0;
  return ((const tiny_string *)sonde_as_pointer(value))->length / sizeof(sonde_value);
}

void tiny_describe_value(void *, sonde_value value, sonde_value_info *out) {
  out->is_text = value.type == TINY_STRING;
  out->is_boolean = value.type == SONDE_INTEGER && value.bits <= 1;
  out->is_true = out->is_boolean && value.bits == 1;
  out->element_count = count_fields(value);
}

// Records are immutable, so the result of `visit` is ignored.
void tiny_visit_members(void *, sonde_value value, size_t first, size_t count,
                        sonde_member_fn *visit, void *data) {
  for (size_t i = first; i < count_fields(value) && i - first < count; i++) {
    const tiny_string *record = sonde_as_pointer(value);
    sonde_member member = {.key = sonde_integer((int64_t)i)};
    memcpy(&member.value, record->bytes + i * sizeof member.value, sizeof member.value);
    visit(data, &member);
  }
}

// Returns the root that was already parsed from `source` in the scope of `location_node`, or
// nullptr.
static sonde_root *find_cached_expression(tiny_state *state, const sonde_source *source,
                                          const sonde_node *location_node) {
  sonde_root *found = nullptr;
  pthread_mutex_lock(&state->mutex);
  for (const tiny_root *entry = state->roots; entry && !found; entry = entry->next) {
    if (entry->location_node == location_node && sonde_root_section(entry->root).source == source)
      found = entry->root;
  }
  pthread_mutex_unlock(&state->mutex);
  return found;
}

// Fills `location` with the variables in scope at `node`. Those variables always occupy consecutive
// slots, starting at slot 0.
static void init_location(tiny_location *location, const sonde_frame *frame,
                          const sonde_node *node) {
  if (!frame->root) return;
  location->program = sonde_root_section(frame->root).source;
  location->node = node ? node : sonde_child_node(&frame->root->body);
  const tiny_root *function = frame->root->data;
  for (const tiny_variable *variable = function->variables; variable; variable = variable->next) {
    if (!is_in_scope(variable, location->node)) continue;
    location->variables[variable->slot] = variable;
    if (location->variable_count <= variable->slot) location->variable_count = variable->slot + 1;
  }
}

static sonde_value evaluate_expression(sonde_frame *base, const sonde_frame *frame,
                                       const tiny_location *location, sonde_source *source,
                                       uint32_t offset) {
  sonde_root *root = find_cached_expression(sonde_state(base), source, location->node);
  sonde_value function = root ? sonde_pointer(TINY_FUNCTION, root)
                              : tiny_parse_source_at_location(base, source, offset, location);
  if (sonde_is_abrupt(function)) return function;

  sonde_value arguments[TINY_MAX_VARIABLES];
  for (uint32_t i = 0; i < location->variable_count; i++)
    arguments[i] = sonde_load(&frame->slots[i]);
  return tiny_call_function(base, function, arguments, location->variable_count);
}

// An expression cannot modify variables, so it runs as a function that takes their values as
// arguments. A leading `name =` is handled here, by storing the result in the variable's slot.
sonde_value tiny_evaluate_source_in_frame(sonde_frame *base, sonde_frame *frame,
                                          const sonde_node *node, sonde_source *source) {
  tiny_location location = {};
  init_location(&location, frame, node);
  tiny_token name = tiny_scan_token(source, 0),
             next_token = tiny_scan_token(source, name.start + name.length);
  for (uint32_t slot = location.variable_count; tiny_token_equals(next_token, "=") && slot-- > 0;) {
    if (!tiny_token_equals(name, location.variables[slot]->name)) continue;
    sonde_value value =
        evaluate_expression(base, frame, &location, source, next_token.start + next_token.length);
    if (!sonde_is_abrupt(value)) sonde_store(&frame->slots[slot], value);
    return value;
  }
  return evaluate_expression(base, frame, &location, source, 0);
}
