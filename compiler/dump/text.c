// Writes a deterministic text format for `diff`, without addresses or timestamps.
#include "compiler/dump/format.h"
#include <stdlib.h>
#include <string.h>

constexpr uint32_t MAX_INDENT_DEPTH = 60;

static void write_properties(FILE *out, const sonde_graph_node *node) {
  for (uint32_t i = 0; i < node->property_count; i++) {
    fprintf(out, "%s%s=%s", i == 0 ? "  {" : ", ", node->properties[i].name,
            node->properties[i].value);
  }
  fputs(node->property_count > 0 ? "}\n" : "\n", out);
}

// An entry of the traversal stack: the edge to an unwritten node, and that node's depth.
typedef struct pending_node {
  const sonde_edge *edge;
  uint32_t depth;
} pending_node;

static void write_tree(sonde__dump_document *document, const sonde_graph *graph) {
  pending_node *stack = calloc(graph->node_count + 1, sizeof *stack);
  if (!stack) {
    document->has_failed = true;
    return;
  }
  static const sonde_edge root_edge = {.name = nullptr};
  size_t count = 0;
  stack[count++] = (pending_node){&root_edge, 0};
  while (count > 0) {
    pending_node next = stack[--count];
    const sonde_graph_node *node = &graph->nodes[next.edge->node];
    int indent = 2 * (int)(next.depth < MAX_INDENT_DEPTH ? next.depth : MAX_INDENT_DEPTH);
    if (next.edge->name) fprintf(document->out, "%*s%s: ", indent, "", next.edge->name);
    fputs(node->label, document->out);
    write_properties(document->out, node);
    for (uint32_t i = node->edge_count; i-- > 0;) {
      stack[count++] = (pending_node){&node->edges[i], next.depth + 1};
    }
  }
  free(stack);
}

// Returns whether `node` is an IR constant, which is printed inline at each use.
static bool is_constant(const sonde_graph_node *node) {
  return strcmp(node->kind, "constant") == 0;
}

bool sonde__write_instruction(FILE *out, const sonde_graph *graph, uint32_t index,
                              void (*write_string)(FILE *out, const char *string)) {
  const sonde_graph_node *node = &graph->nodes[index];
  if (is_constant(node) || strcmp(node->kind, "begin") == 0) return false;
  fprintf(out, "  %u|", index);
  write_string(out, node->label);
  const char *separator = " ";
  for (const sonde_edge *edge = node->edges; edge < node->edges + node->edge_count; edge++) {
    if (!edge->is_input || strcmp(edge->name, "merge") == 0) continue;
    const sonde_graph_node *input = &graph->nodes[edge->node];
    if (is_constant(input)) {
      fputs(separator, out);
      write_string(out, input->label);
    } else {
      fprintf(out, "%s%%%u", separator, edge->node);
    }
    separator = ", ";
  }
  return true;
}

static void write_unescaped_string(FILE *out, const char *string) {
  fputs(string, out);
}

static void write_blocks(FILE *out, const sonde_graph *graph) {
  for (uint32_t i = 0; i < graph->block_count; i++) {
    const sonde_block *block = &graph->blocks[i];
    fprintf(out, "Block B%u %s-> ", i, i == 0 ? "* " : "");
    for (uint32_t j = 0; j < block->successor_count; j++)
      fprintf(out, "B%u ", block->successors[j]);
    fputc('\n', out);
    for (uint32_t j = 0; j < block->count; j++) {
      if (sonde__write_instruction(out, graph, block->first + j, write_unescaped_string))
        fputc('\n', out);
    }
  }
}

static void write_graph(sonde__dump_document *document, const sonde_graph *graph) {
  if (graph->type == SONDE_GRAPH_IR) {
    write_blocks(document->out, graph);
  } else {
    write_tree(document, graph);
  }
}

const sonde__dump_format sonde__text_format = {
    .name = "text",
    .extension = ".txt",
    .directory_extension = ".graph-strings",
    .types = SONDE__GRAPH_MASK_DEFAULT,
    .write = write_graph,
};
