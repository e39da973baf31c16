#include "parser/references.h"
#include "core/error.h"
#include "nodes/nodes.h"
#include <string.h>

static sl_reference get_node_reference(const sonde_frame *frame, const sonde_node *node);
static const sonde_node *get_origin_node(const sonde_node *node);

static sl_reference get_field_reference(const sonde_frame *frame, const sonde_child *object,
                                        const char *name) {
  const sonde_node *node = get_origin_node(sonde_child_node(object));
  bool is_variable = node->kind == &sl_local_kind || node->kind == &sl_boxed_kind ||
                     node->kind == &sl_upvalue_kind;
  const char *table = is_variable ? get_node_reference(frame, node).name : nullptr;
  return (sl_reference){table && strcmp(table, "_ENV") == 0 ? "global" : "field", name};
}

static const char *get_key_name(const sonde_node *key) {
  key = get_origin_node(key);
  if (key->kind != &sl_constant_kind) return "?";
  sonde_value value = ((const sl_constant *)key)->value;
  if (value.type == SONDE_INTEGER && value.bits <= UINT8_MAX) return "integer index";
  return sl_is_string(value) ? sl_as_string(value)->bytes : "?";
}

// Returns false if the constants in `node` prove that its truth value is never `truth`. Left
// operands are traversed iteratively, because the parser does not limit their depth.
static bool can_have_truth_value(const sonde_node *node, bool truth) {
  for (;;) {
    if (node->kind == &sl_constant_kind)
      return sl_is_true(((const sl_constant *)node)->value) == truth;
    if (node->kind == &sl_not_kind || node->kind == &sl_stack_check_kind) {
      truth ^= node->kind == &sl_not_kind;
      node = sonde_child_node(&((const sl_unary *)node)->operand);
      continue;
    }
    if (node->kind != &sl_and_kind && node->kind != &sl_or_kind) return true;
    const sl_binary *logical = (const sl_binary *)node;
    if (can_have_truth_value(sonde_child_node(&logical->right), truth)) return true;
    if (truth != (node->kind == &sl_or_kind)) return false;
    node = sonde_child_node(&logical->left);
  }
}

// Returns whether `node` is an `and` or `or` whose result is always its right operand.
static bool always_yields_right_operand(const sonde_node *node) {
  return (node->kind == &sl_and_kind || node->kind == &sl_or_kind) &&
         !can_have_truth_value(sonde_child_node(&((const sl_binary *)node)->left),
                               node->kind == &sl_or_kind);
}

// Returns the source expression that produces the value of `node`. Skips the temporary, comma and
// stack check nodes that the parser inserts, and logical operators that never short-circuit.
static const sonde_node *get_origin_node(const sonde_node *node) {
  for (;;) {
    if (node->kind == &sl_temporary_kind) {
      node = ((const sl_temporary *)node)->origin;
    } else if (node->kind == &sl_comma_kind || always_yields_right_operand(node)) {
      node = sonde_child_node(&((const sl_binary *)node)->right);
    } else if (node->kind == &sl_stack_check_kind) {
      node = sonde_child_node(&((const sl_unary *)node)->operand);
    } else {
      return node;
    }
  }
}

static sl_reference get_node_reference(const sonde_frame *frame, const sonde_node *node) {
  node = get_origin_node(node);
  const sl_prototype *prototype = frame->root->data;
  bool is_stripped = prototype->is_stripped;
  uint16_t slot = ((const sl_node *)node)->slot;
  if (node->kind == &sl_local_kind || node->kind == &sl_boxed_kind) {
    const sl_variable *variable = sl_find_variable_at(frame, slot, node->start);
    if (variable && !is_stripped) return (sl_reference){"local", variable->name->bytes};
  } else if (node->kind == &sl_upvalue_kind) {
    const sl_string *name = prototype->captures[slot].name;
    return (sl_reference){"upvalue", is_stripped ? "?" : name->bytes};
  } else if (node->kind == &sl_constant_kind) {
    sonde_value value = ((const sl_constant *)node)->value;
    if (sl_is_string(value)) return (sl_reference){"constant", sl_as_string(value)->bytes};
  } else if (node->kind == &sl_get_field_kind) {
    const sl_field_access *access = (const sl_field_access *)node;
    return get_field_reference(frame, &access->object, access->cache.key->bytes);
  } else if (node->kind == &sl_get_index_kind) {
    const sl_binary *access = (const sl_binary *)node;
    return get_field_reference(frame, &access->left,
                               get_key_name(sonde_child_node(&access->right)));
  }
  return (sl_reference){};
}

// Returns the name of the metamethod that `kind` calls, without the "__" prefix, or nullptr.
static const char *get_metamethod_name(const sonde_kind *kind) {
  static const char *const arithmetic[] = {"add",  "sub",  "mul", "mod",  "pow", "div",
                                           "idiv", "band", "bor", "bxor", "shl", "shr"};
  static const struct {
    const sonde_kind *kind;
    const char *event;
  } other_events[] = {
      {&sl_get_field_kind, "index"},
      {&sl_get_index_kind, "index"},
      {&sl_set_field_kind, "newindex"},
      {&sl_set_index_kind, "newindex"},
      {&sl_negate_kind, "unm"},
      {&sl_complement_kind, "bnot"},
      {&sl_length_kind, "len"},
      {&sl_concat_kind, "concat"},
      {&sl_equal_kind, "eq"},
      {&sl_unequal_kind, "eq"},
      {&sl_less_kind, "lt"},
      {&sl_greater_kind, "lt"},
      {&sl_less_equal_kind, "le"},
      {&sl_greater_equal_kind, "le"},
      {&sl_closing_kind, "close"},
      {&sl_generic_for_kind, "close"},
  };
  for (size_t i = 0; i < sizeof arithmetic / sizeof arithmetic[0]; i++) {
    if (kind == &sl_arithmetic_kinds[i]) return arithmetic[i];
  }
  for (size_t i = 0; i < sizeof other_events / sizeof other_events[0]; i++) {
    if (kind == other_events[i].kind) return other_events[i].event;
  }
  return nullptr;
}

static sl_reference get_callee_reference(const sonde_frame *frame) {
  const sonde_node *site = frame->site;
  if (site->kind == &sl_call_kind) {
    return get_node_reference(frame, sonde_child_node(&((const sl_call *)site)->function));
  }
  if (site->kind == &sl_method_call_kind) {
    return (sl_reference){"method", ((const sl_method_call *)site)->cache.key->bytes};
  }
  if (site->kind == &sl_generic_iteration_kind) {
    return (sl_reference){"for iterator", "for iterator"};
  }
  const char *event = get_metamethod_name(site->kind);
  return (sl_reference){event ? "metamethod" : nullptr, event};
}

sl_reference sl_resolve_operand(const sonde_frame *frame, int operand) {
  if (operand == SL_CALLEE) return get_callee_reference(frame);
  const sonde_node *child = sl_get_child_at(frame->site, (uint32_t)operand);
  // A unary operator passes its only child as both operands.
  if (!child) child = sl_get_child_at(frame->site, 0);
  return child ? get_node_reference(frame, child) : (sl_reference){};
}
