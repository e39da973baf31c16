#include "tooling/hook_lines.h"
#include "core/debug_info.h"
#include "core/error.h"
#include "core/value_factory.h"
#include "nodes/nodes.h"
#include <sonde/instrument.h>

uint32_t sl_get_node_line(const sonde_node *node) {
  return ((const sl_node *)node)->line;
}

bool sl_is_closure_assignment(const sonde_node *node) {
  bool is_field = node->kind == &sl_set_field_kind;
  if (!(node->tags & SONDE_TAG_STATEMENT)) return false;
  if (!is_field && node->kind != &sl_set_local_kind && node->kind != &sl_set_boxed_kind &&
      node->kind != &sl_set_upvalue_kind) {
    return false;
  }
  return sl_get_child_at(node, is_field)->kind == &sl_closure_kind;
}

// Returns true if `node` reads a variable, which stock Lua can use as a table operand directly.
static bool is_variable_read(const sonde_node *node) {
  return node->kind == &sl_local_kind || node->kind == &sl_boxed_kind ||
         node->kind == &sl_upvalue_kind;
}

uint32_t sl_get_entry_line(const sonde_site *site) {
  const sonde_node *node = site->node;
  if (node->kind == &sl_closure_kind || node->kind == &sl_generic_iteration_kind)
    return sl_get_node_line(node);
  if (node->kind == &sl_function_kind || node->kind == &sl_numeric_iteration_kind) return 0;
  if (sl_is_closure_assignment(node) && is_variable_read(sl_get_child_at(node, 0))) return 0;
  // A constructor creates its table before evaluating the first item.
  while (node->kind != &sl_record_kind && node->kind != &sl_constructor_kind &&
         (node = sl_get_child_at(node, 0))) {
    if (node->length > 0 && (node->tags & SL_HOOKED_TAGS)) return 0;
  }
  return sonde_section_first(site->section).line;
}

uint32_t sl_get_exit_line(const sonde_node *node) {
  bool has_exit_line = node->kind == &sl_if_kind || node->kind == &sl_numeric_iteration_kind ||
                       node->kind == &sl_function_kind || sl_is_closure_assignment(node);
  return has_exit_line ? sl_get_node_line(node) : 0;
}

bool sl_is_hookable(const sonde_node *node) {
  return !(node->tags & SONDE_TAG_LOOP) || node->kind == &sl_numeric_for_kind ||
         node->kind == &sl_generic_for_kind;
}

typedef struct line_set {
  const sonde_root *root;
  sl_state *state;
  sl_table *table;
  bool has_failed;
} line_set;

static void add_line(line_set *self, uint32_t line) {
  if (line == 0) return;
  self->has_failed |= !sl_table_set_integer(self->state, self->table, line, sonde_boolean(true));
}

static void add_site_lines(void *data, const sonde_site *site) {
  line_set *self = data;
  if (site->root != self->root || !sl_is_hookable(site->node)) return;
  if (site->tags & SONDE_TAG_CALL) add_line(self, sl_get_node_line(site->node));
  if (!(site->node->tags & SL_HOOKED_TAGS)) return;
  add_line(self, sl_get_entry_line(site));
  add_line(self, sl_get_exit_line(site->node));
}

sonde_value sl_get_active_lines(sonde_frame *frame, sonde_value function) {
  if (function.type != SL_CLOSURE) return sonde_null();
  const sl_prototype *prototype = sl_get_prototype(sonde_as_pointer(function));
  sonde_value table = SL_TRY(sl_make_table(frame, 0, 0));
  if (prototype->is_stripped) return table;
  SL_TRY(sl_count_byte_steps(frame, prototype->tree_size));

  line_set set = {prototype->root, sl_get_state(frame), sl_as_table(table), false};
  sonde_filter filter = {.root_sections = SONDE_SECTIONS(sonde_root_section(prototype->root))};
  sonde_error error = {};
  if (sonde_query_sites(sonde_language_instrumenter(frame), &filter, add_site_lines, &set,
                        &error) != SONDE_OK) {
    return sl_raise_value(frame, SL_TRY(sl_consume_error_message(frame, &error)));
  }
  return set.has_failed ? sl_raise_memory_error(frame) : table;
}
