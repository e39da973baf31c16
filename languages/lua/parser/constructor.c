#include "parser/internal.h"

// The maximum item count of a record constructor. The limit leaves inline capacity for the keys
// that a record preallocates for later insertions.
constexpr uint32_t MAX_RECORD_ITEMS = 40;

// A table constructor item with an explicit key. An sl_record_kind node needs only `value`, so no
// sl_entry_kind node is built until the constructor's node kind is known.
typedef struct entry {
  sonde_node base; // allows storage on the parser's node stack; only `kind` and `start` are set
  sl_string *name; // the key in `name = value`
  sonde_node *key; // the key in `[key] = value`
  sonde_node *value;
  uint32_t line;
} entry;

static sonde_node *parse_entry(sl_parser *self) {
  entry *item = sl_allocate_temporary_memory(self, sizeof *item);
  item->base = (sonde_node){.kind = &sl_entry_kind, .start = self->lexer.token.start};
  if (sl_accept_token(self, '[')) {
    item->key = sl_parse_expression(self);
    sl_expect_token(self, ']');
  } else {
    item->name = sl_expect_name(self);
  }
  sl_expect_token(self, '=');
  self->name_hint =
      item->name && sl_get_token_type(self) == SL_TOKEN_FUNCTION ? item->name->bytes : nullptr;
  sl_reserve_slots(self, 1);
  item->value = sl_parse_expression(self);
  self->function->top--;
  item->line = self->lexer.previous.line;
  return &item->base;
}

static sonde_node *create_entry_node(sl_parser *self, const entry *item) {
  sl_binary *node = sl_create_hidden_node(self, &sl_entry_kind, item->base.start);
  node->node.line = item->line;
  node->left.node = item->key;
  node->right.node = item->value;
  if (item->name) {
    node->left.node =
        sl_create_constant_node(self, sl_string_to_value(item->name), item->base.start);
    node->left.node->length = 0;
  }
  return &node->node.base;
}

// Returns the key of `item` if it is a constant, and otherwise nil.
static sonde_value get_constant_key(const entry *item) {
  if (item->name) return sl_string_to_value(item->name);
  return item->key->kind == &sl_constant_kind ? ((sl_constant *)item->key)->value : sonde_null();
}

// Returns the shared shape for the keys of the keyed `items`. Returns nullptr if the keys are not
// distinct constant short strings, or if the shape cannot be created or retained.
static sl_shape *get_record_shape(sl_parser *self, sonde_node *const *items, uint32_t count) {
  sl_shape *shape = self->state->shapes.empty;
  for (uint32_t i = 0; shape && i < count; i++) {
    if (items[i]->kind != &sl_entry_kind) continue;
    sonde_value name = get_constant_key((entry *)items[i]);
    if (name.type != SL_SHORT_STRING ||
        sl_shape_find_string(shape, sl_as_string(name)) != SL_NO_INDEX) {
      return nullptr;
    }
    shape = sl_get_successor_shape(self->state, shape, sl_as_string(name));
  }
  return shape && sl_retain_shape(self->state, self->function->prototype, shape) ? shape : nullptr;
}

static void assign_field_indices(sl_parser *self, sl_constructor *table, sonde_node **items,
                                 uint32_t count) {
  if (count <= MAX_RECORD_ITEMS && !table->list.is_open) {
    table->shape = get_record_shape(self, items, count);
  }
  table->field_indices = sl_allocate_root_memory(self, count);
  uint8_t next_key = 0, next_element = (uint8_t)table->key_count;
  for (uint32_t i = 0; i < count; i++) {
    const entry *keyed = items[i]->kind == &sl_entry_kind ? (entry *)items[i] : nullptr;
    if (!table->shape) {
      table->field_indices[i] = keyed != nullptr;
      if (keyed) items[i] = create_entry_node(self, keyed);
    } else if (keyed) {
      table->field_indices[i] = next_key++;
      items[i] = keyed->value;
      // The key node is discarded, so copy its SL_TAG_LINE tag to the value node.
      if (keyed->key) items[i]->tags |= keyed->key->tags & SL_TAG_LINE;
    } else {
      table->field_indices[i] = next_element++;
    }
  }
  if (!table->shape) return;
  sonde_node_become(&table->node.base, &sl_record_kind);
  table->capacity = table->key_count;
  table->array_capacity = table->element_count;
}

sonde_node *sl_parse_constructor(sl_parser *self) {
  sl_token opening = self->lexer.token;
  sl_expect_token(self, '{');
  sl_constructor *table = sl_create_node(self, &sl_constructor_kind, opening.start);
  sl_reserve_slots(self, 1);
  table->node.top = self->function->top;

  uint32_t first = self->nodes.count;
  sonde_node *item = nullptr;
  while (sl_get_token_type(self) != '}') {
    bool is_entry = sl_get_token_type(self) == '[' || (sl_get_token_type(self) == SL_TOKEN_NAME &&
                                                       sl_peek_token(&self->lexer) == '=');
    item = is_entry ? parse_entry(self) : sl_parse_expression(self);
    ++*(is_entry ? &table->key_count : &table->element_count);
    SL_STACK_PUSH(self, self->nodes, item);
    if (!sl_accept_token(self, ',') && !sl_accept_token(self, ';')) break;
  }
  sl_expect_closing_token(self, '}', &opening);
  table->list.is_open = item && sl_enable_multiple_results(self, item);
  table->element_count -= table->list.is_open;

  uint32_t count = self->nodes.count - first;
  assign_field_indices(self, table, count ? &self->nodes.items[first] : nullptr, count);
  sl_pop_nodes(self, first, &table->list.items);
  self->function->top = table->node.slot;
  sl_extend_section(self, &table->node.base);
  return &table->node.base;
}
