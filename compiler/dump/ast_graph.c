#include "compiler/dump/ast_graph.h"
#include "compiler/dump/graph_encoder.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

// Unit and node descriptions

SONDE__CHECK_PRINTF_FORMAT(1)
static sonde__description format_description(const char *format, ...) {
  sonde__description description;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(description.text, sizeof description.text, format, arguments);
  va_end(arguments);
  sonde__replace_unprintable_characters(description.text);
  return description;
}

static sonde__description describe_location(sonde_section section, bool has_column) {
  if (!section.source) return format_description("no source");
  const char *name = sonde_source_describe(section.source)->name;
  sonde_position first = sonde_section_first(section);
  return has_column ? format_description("%.200s:%u:%u", name, first.line, first.column)
                    : format_description("%.200s:%u", name, first.line);
}

static bool find_section(void *data, sonde_child *slot) {
  const sonde_node **found = data, *node = sonde_child_node(slot);
  if (!*found && node->length > 0) *found = node;
  return !*found;
}

sonde__description sonde__describe_unit(const sonde_root *root, sonde__loop *loop) {
  const sonde_node *node = nullptr;
  // On allocation failure, the description uses the section of the root.
  if (loop) (void)sonde__walk_tree(&loop->iteration, find_section, (void *)&node);
  sonde_section section = node ? sonde_node_section(root, node) : sonde_root_section(root);
  const char *name = sonde_root_name(root);
  return format_description("%s%.100s (%s)", loop ? "loop in " : "", name ? name : "(anonymous)",
                            describe_location(section, false).text);
}

sonde__description sonde__describe_node(const sonde_root *root, const sonde_node *node) {
  if (node->length == 0) return format_description("'%s'", node->kind->name);
  return format_description("'%s' at %s", node->kind->name,
                            describe_location(sonde_node_section(root, node), true).text);
}

void sonde_log_node(const sonde_root *root, const sonde_node *node, FILE *out) {
  fprintf(out, "%s\n", sonde__describe_node(root, node).text);
}

// AST graphs. Nodes are numbered breadth-first, so a child's ID is available before the child is
// written.

typedef struct tree_writer {
  FILE *out;
  const sonde_root *root;
  SONDE_ARRAY(const sonde_node *) nodes; // indexed by node ID
} tree_writer;

static bool write_field(tree_writer *self, const sonde_node *node, const sonde_field *field) {
  const void *contents = (const char *)node + field->offset;
  if (field->type == SONDE_FIELD_NUMBER) {
    uint64_t number = 0;
    memcpy(&number, contents, field->size < sizeof number ? field->size : sizeof number);
    sonde__encode_property(self->out, format_description("field.%s", field->name).text, "%" PRIu64,
                           number);
    return true;
  }
  sonde_children list = {(sonde_child *)contents, 1};
  if (field->type == SONDE_FIELD_CHILDREN) list = *(const sonde_children *)contents;
  for (uint32_t i = 0; i < list.count; i++) {
    const sonde_node *child = sonde_child_get_raw_node(&list.items[i]);
    if (!child) continue;
    uint32_t child_id = (uint32_t)self->nodes.count;
    if (field->type == SONDE_FIELD_CHILD) {
      sonde__encode_edge(self->out, SONDE__COMMAND_SUCCESSOR, child_id, "%s", field->name);
    } else {
      sonde__encode_edge(self->out, SONDE__COMMAND_SUCCESSOR, child_id, "%s[%u]", field->name, i);
    }
    if (!sonde_array_push(&self->nodes, child)) return false;
  }
  return true;
}

static bool write_node(tree_writer *self, const sonde_node *node) {
  FILE *out = self->out;
  sonde__encode_node(out, node->kind->name, "%s", node->kind->name);
  if (node->length > 0) {
    sonde_section section = sonde_node_section(self->root, node);
    const char *text = sonde_source_describe(section.source)->text + section.start;
    size_t length = 0;
    while (length < section.length && length < 60 && !strchr("\r\n", text[length])) length++;
    sonde__encode_property(out, "source", "%s", describe_location(section, true).text);
    sonde__encode_property(out, "text", "%.*s", (int)length, text);
  }
  if (node->tags) sonde__encode_property(out, "tags", "0x%x", node->tags);
  uint32_t profile = sonde__load_profile(node);
  if (profile) sonde__encode_property(out, "profile", "0x%x", profile);

  bool succeeded = true;
  for (const sonde_field *field = node->kind->fields; succeeded && field && field->name; field++) {
    succeeded = write_field(self, node, field);
  }
  return succeeded;
}

static bool write_tree(FILE *out, const sonde_root *root, const sonde_node *body) {
  tree_writer self = {.out = out, .root = root};
  sonde__encode_graph_begin(out, SONDE_GRAPH_TREE, "tree", false);
  bool succeeded = sonde_array_push(&self.nodes, body);
  for (size_t i = 0; succeeded && i < self.nodes.count; i++)
    succeeded = write_node(&self, self.nodes.items[i]);
  sonde__encode_graph_end(out);
  sonde_array_free(&self.nodes);
  return succeeded;
}

// Call graph

// Encodes the tree of each callee inlined into call `caller` of `plan`, as nested groups.
// MAX_INLINING_DEPTH bounds the recursion.
static bool write_callees(FILE *out, const sonde__inlining_plan *plan, uint32_t caller) {
  bool succeeded = true;
  for (uint32_t i = caller + 1; succeeded && i < plan->calls.count; i++) {
    const sonde__planned_call *call = &plan->calls.items[i];
    if (call->caller != caller || call->decision != SONDE__INLINED) continue;
    sonde__encode_group_begin(out, sonde__describe_unit(call->root, nullptr).text);
    succeeded = write_tree(out, call->root, sonde_child_get_raw_node(&call->root->body)) &&
                write_callees(out, plan, i);
    sonde__encode_group_end(out);
  }
  return succeeded;
}

static void write_call(FILE *out, const sonde__inlining_plan *plan, uint32_t index,
                       sonde__loop *loop) {
  const sonde__planned_call *call = &plan->calls.items[index];
  const char *state = index == 0 ? "compiled" : sonde__inlining_decision_to_string(call->decision);
  bool is_unloaded = sonde__as_root(call->root)->is_unloaded;
  sonde__encode_node(out, "call", "%s: %s",
                     is_unloaded ? "?" : sonde__describe_unit(call->root, loop).text, state);
  sonde__encode_property(out, "state", "%s", state);
  sonde__encode_property(out, "size", "%u", call->size);
  sonde__encode_property(out, "frequency", "%.3g", call->frequency);
  sonde__encode_property(out, "depth", "%u", call->depth);
  for (uint32_t i = index + 1; i < plan->calls.count; i++) {
    if (plan->calls.items[i].caller != index) continue;
    sonde_section site = sonde_node_section(call->root, plan->calls.items[i].node);
    sonde__encode_edge(out, SONDE__COMMAND_SUCCESSOR, i, "%s", describe_location(site, true).text);
  }
}

bool sonde__encode_trees(FILE *out, const sonde__unit *unit, const sonde__inlining_plan *plan) {
  const sonde_node *body =
      unit->loop ? &unit->loop->base : sonde_child_get_raw_node(&unit->root->body);
  if (!write_tree(out, unit->root, body) || !write_callees(out, plan, 0)) return false;
  sonde__encode_graph_begin(out, SONDE_GRAPH_CALLS, "calls", false);
  for (uint32_t i = 0; i < plan->calls.count; i++)
    write_call(out, plan, i, i == 0 ? unit->loop : nullptr);
  sonde__encode_graph_end(out);
  return !ferror(out);
}
