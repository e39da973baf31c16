// Node construction.
#include "parser.h"
#include <string.h>

constexpr uint32_t MAX_TREE_DEPTH = 200; // a deeper tree would need sonde_execute_deep

sonde_root *tiny_get_current_root(const tiny_parser *self) {
  return self->scope->function->root_data->root;
}

sonde_node *tiny_build_node(tiny_parser *self, const sonde_kind *kind, uint32_t start,
                            const void *prototype) {
  if (tiny_has_failed(self)) return nullptr;
  sonde_node *node =
      sonde_node_new(tiny_get_current_root(self), kind, start, self->previous_end - start);
  if (!node) return tiny_report_out_of_memory(self);
  memcpy(node + 1, (const sonde_node *)prototype + 1, kind->size - sizeof *node);
  return node;
}

sonde_node *tiny_build_constant(tiny_parser *self, uint32_t start, sonde_value value) {
  return tiny_build_node(self, &tiny_constant, start, &(tiny_constant_node){.value = value});
}

void tiny_append_node(tiny_parser *self, tiny_node_list *list, sonde_node *node) {
  if (!sonde_array_push(list, node)) tiny_report_out_of_memory(self);
}

sonde_children tiny_list_to_children(tiny_parser *self, tiny_node_list *list) {
  sonde_children children = {};
  if (!sonde_children_init(tiny_get_current_root(self), &children, list->items,
                           (uint32_t)list->count)) {
    tiny_report_out_of_memory(self);
  }
  sonde_array_free(list);
  return children;
}

void tiny_increase_nesting_depth(tiny_parser *self, uint32_t levels) {
  self->depth += levels;
  if (self->depth > MAX_TREE_DEPTH)
    tiny_report_error(self, self->token.start, "syntax tree depth exceeds %u", MAX_TREE_DEPTH);
}
