#include "parser/internal.h"
#include <string.h>

// The parser inserts a C stack check every LEVELS_PER_CHECK nesting levels, and every
// LINKS_PER_CHECK operations of a left-associative chain. Typical code reaches neither count.
constexpr uint32_t LEVELS_PER_CHECK = 32;
constexpr uint32_t LINKS_PER_CHECK = 16;

void *sl_grow_parser_stack(sl_parser *self, void *items, uint32_t *capacity, size_t size) {
  uint32_t new_capacity = *capacity + *capacity / 2 + 4;
  items = sl_check_allocation(&self->lexer, sl_heap_resize(&self->state->heap, items,
                                                           *capacity * size, new_capacity * size));
  *capacity = new_capacity;
  return items;
}

void sl_account_memory(sl_parser *self, size_t *total_size, size_t size) {
  // The number of extra bytes in each budget reservation, so that most nodes need no reservation of
  // their own.
  constexpr size_t RESERVATION_SIZE = 2048;
  if (size > self->unused_reservation) {
    if (!sl_heap_reserve_external_size(&self->state->heap, size + RESERVATION_SIZE))
      sl_check_allocation(&self->lexer, nullptr);
    self->unused_reservation += size + RESERVATION_SIZE;
  }
  self->unused_reservation -= size;
  *total_size += size;
}

static void account_tree_memory(sl_parser *self, size_t size) {
  sl_account_memory(self, &self->function->prototype->tree_size, size);
}

void *sl_allocate_root_memory(sl_parser *self, size_t size) {
  account_tree_memory(self, size);
  return sl_check_allocation(&self->lexer, sonde_root_allocate(self->function->root, size));
}

void *sl_allocate_temporary_memory(sl_parser *self, size_t size) {
  return memset(sl_check_allocation(&self->lexer, sl_heap_allocate(&self->state->heap, size)), 0,
                size);
}

bool sl_accept_token(sl_parser *self, int type) {
  if (sl_get_token_type(self) != type) return false;
  sl_advance_token(&self->lexer);
  return true;
}

void sl_expect_token(sl_parser *self, int type) {
  char name[SL_MAX_TOKEN_NAME];
  if (!sl_accept_token(self, type)) {
    sl_raise_syntax_error(&self->lexer, "%s expected", sl_get_token_name(type, name));
  }
}

void sl_expect_closing_token(sl_parser *self, int type, const sl_token *opening) {
  if (sl_get_token_type(self) != type && opening->line != self->lexer.line) {
    char name[SL_MAX_TOKEN_NAME], opening_name[SL_MAX_TOKEN_NAME];
    sl_raise_syntax_error(&self->lexer, "%s expected (to close %s at line %u)",
                          sl_get_token_name(type, name),
                          sl_get_token_name(opening->type, opening_name), opening->line);
  }
  sl_expect_token(self, type);
}

sl_string *sl_expect_name(sl_parser *self) {
  sl_expect_token(self, SL_TOKEN_NAME);
  return sl_retain_string(self, sl_as_string(self->lexer.previous.value));
}

void sl_mark_local_name(sl_parser *self, uint32_t offset) {
  ((uint8_t *)self->local_name_map->bytes)[offset / 8] |= (uint8_t)(1U << offset % 8);
}

sl_string *sl_expect_local_name(sl_parser *self) {
  sl_mark_local_name(self, self->lexer.token.start);
  return sl_expect_name(self);
}

void sl_raise_limit_error(sl_parser *self, const sl_function *function, const char *item_name,
                          int limit) {
  if (!function->outer) {
    sl_raise_syntax_error(&self->lexer, "too many %s (limit is %d) in main function", item_name,
                          limit);
  }
  sl_raise_syntax_error(&self->lexer, "too many %s (limit is %d) in function at line %u", item_name,
                        limit, function->prototype->first_line);
}

static sonde_node *wrap_node_in_stack_check(sl_parser *self, sonde_node *node) {
  sl_unary *stack_check = sl_create_hidden_node(self, &sl_stack_check_kind, node->start);
  stack_check->operand.node = node;
  return &stack_check->node.base;
}

void sl_enter_nesting_level(sl_parser *self) {
  if (++self->nesting < SL_MAX_NESTING) return;
  sl_raise_syntax_error(&self->lexer, "C stack overflow (more than %d levels of nesting)",
                        SL_MAX_NESTING);
}

// A constant node is never wrapped in a stack check, so that constant folding does not depend on
// the nesting level.
sonde_node *sl_leave_nesting_level(sl_parser *self, sonde_node *node) {
  bool needs_check =
      self->nesting-- % LEVELS_PER_CHECK == 0 && node && node->kind != &sl_constant_kind;
  return needs_check ? wrap_node_in_stack_check(self, node) : node;
}

sonde_node *sl_add_chain_check(sl_parser *self, sonde_node *node, uint32_t chain_index) {
  return chain_index % LINKS_PER_CHECK == LINKS_PER_CHECK - 1 ? wrap_node_in_stack_check(self, node)
                                                              : node;
}

uint16_t sl_reserve_slots(sl_parser *self, uint32_t count) {
  sl_function *function = self->function;
  uint16_t first = function->top;
  if (first + count > SL_MAX_SLOTS) {
    sl_raise_syntax_error(&self->lexer, "function or expression needs too many registers");
  }
  function->top = (uint16_t)(first + count);
  if (function->slot_count < function->top) function->slot_count = function->top;
  return first;
}

void *sl_create_hidden_node(sl_parser *self, const sonde_kind *kind, uint32_t start) {
  account_tree_memory(self, kind->size);
  sl_node *node =
      sl_check_allocation(&self->lexer, sonde_node_new(self->function->root, kind, start, 0));
  node->line = self->lexer.previous.line;
  node->top = node->slot = self->function->top;
  return node;
}

void sl_extend_section(const sl_parser *self, sonde_node *node) {
  node->length = self->lexer.previous.end - node->start;
}

void *sl_create_node(sl_parser *self, const sonde_kind *kind, uint32_t start) {
  sonde_node *node = sl_create_hidden_node(self, kind, start);
  sl_extend_section(self, node);
  return node;
}

sonde_node *sl_create_constant_node(sl_parser *self, sonde_value value, uint32_t start) {
  sl_constant *constant = sl_create_node(self, &sl_constant_kind, start);
  if (sl_is_string(value)) value = sl_string_to_value(sl_retain_string(self, sl_as_string(value)));
  constant->value = value;
  return &constant->node.base;
}

sonde_node *sl_create_temporary_node(sl_parser *self, uint16_t slot, const sonde_node *origin) {
  sl_temporary *temporary = sl_create_hidden_node(self, &sl_temporary_kind, origin->start);
  temporary->node.slot = slot;
  temporary->origin = origin;
  return &temporary->node.base;
}

sonde_node *sl_create_store_node(sl_parser *self, uint16_t slot, sonde_node *value) {
  sl_unary *store = sl_create_hidden_node(self, &sl_set_local_kind, value->start);
  store->node.slot = slot;
  store->operand.node = value;
  return &store->node.base;
}

void sl_init_cache(sl_field_cache *cache, sl_string *key) {
  *cache = (sl_field_cache){.key = key, .stable_hash = sl_compute_stable_hash(key)};
}

sonde_node *sl_create_index_access_node(sl_parser *self, sonde_node *object, sonde_node *key,
                                        uint32_t start) {
  if (key->kind == &sl_constant_kind && ((sl_constant *)key)->value.type == SL_SHORT_STRING) {
    return sl_create_field_access_node(self, object, sl_as_string(((sl_constant *)key)->value),
                                       start);
  }
  sl_binary *access = sl_create_node(self, &sl_get_index_kind, start);
  access->left.node = object;
  access->right.node = key;
  return &access->node.base;
}

sonde_node *sl_create_field_access_node(sl_parser *self, sonde_node *object, sl_string *name,
                                        uint32_t start) {
  if (name->length > SL_MAX_SHORT_STRING) {
    return sl_create_index_access_node(
        self, object, sl_create_constant_node(self, sl_string_to_value(name), start), start);
  }
  sl_field_access *access = sl_create_node(self, &sl_get_field_kind, start);
  access->object.node = object;
  sl_init_cache(&access->cache, name);
  return &access->node.base;
}

sonde_node *sl_create_loop_node(sl_parser *self, sl_node *iteration) {
  return sl_check_allocation(
      &self->lexer, sonde_loop_new(self->function->root, &iteration->base, iteration->top));
}

void sl_tag_constant_condition(sonde_node *branch, const sonde_node *condition) {
  while (condition->kind == &sl_not_kind || condition->kind == &sl_stack_check_kind)
    condition = ((const sl_unary *)condition)->operand.node;
  if (condition->kind == &sl_constant_kind) branch->tags |= SONDE_TAG_CONSTANT_CONDITION;
}

sl_string *sl_retain_string(sl_parser *self, sl_string *string) {
  sonde_value value = sl_string_to_value(string);
  bool is_stored = true;
  if (value.type == SL_LONG_STRING) {
    if (!self->long_strings)
      self->long_strings = sl_check_allocation(&self->lexer, sl_table_new(self->state, 0, 0));
    sonde_value existing = sl_table_get(self->long_strings, value);
    if (sl_is_nil(existing)) {
      is_stored = sl_table_set(self->state, self->long_strings, value, value);
    } else {
      value = existing;
    }
  }
  is_stored = is_stored && sl_table_set(self->state, self->function->strings, value, value);
  return sl_check_allocation(&self->lexer, is_stored ? sl_as_string(value) : nullptr);
}

void sl_pop_nodes(sl_parser *self, uint32_t first, sonde_children *list) {
  uint32_t count = self->nodes.count - first;
  account_tree_memory(self, count * sizeof(sonde_child));
  if (count > 0 &&
      !sonde_children_init(self->function->root, list, &self->nodes.items[first], count)) {
    sl_check_allocation(&self->lexer, nullptr);
  }
  self->nodes.count = first;
}

sonde_node *sl_unwrap_expression(const sl_parser *self, sonde_node *node) {
  while (node->kind == &sl_stack_check_kind) node = ((sl_unary *)node)->operand.node;
  return node == self->parenthesized ? nullptr : node;
}

bool sl_enable_multiple_results(const sl_parser *self, sonde_node *node) {
  node = sl_unwrap_expression(self, node);
  if (!node) return false;
  if (node->kind == &sl_vararg_kind) {
    sonde_node_become(node, &sl_varargs_kind);
    return true;
  }
  if (!(node->tags & SONDE_TAG_CALL)) return false;
  ((sl_call *)node)->is_open = true;
  return true;
}
