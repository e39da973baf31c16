// Writes the Graphviz DOT format.
#include "compiler/dump/format.h"

// Escapes quotes, backslashes and ampersands. In a DOT label, a backslash starts an escape sequence
// and an ampersand starts an HTML entity.
static void write_escaped_string(FILE *out, const char *string) {
  for (; *string; string++) {
    if (*string == '"' || *string == '\\') fputc('\\', out);
    fputc(*string, out);
    if (*string == '&') fputs("amp;", out);
  }
}

static void write_node(FILE *out, const sonde_graph *graph, uint32_t index) {
  const sonde_graph_node *node = &graph->nodes[index];
  fprintf(out, "  n%u [label=\"", index);
  write_escaped_string(out, node->label);
  for (uint32_t i = 0; i < node->property_count; i++) {
    fputs("\\n", out);
    write_escaped_string(out, node->properties[i].name);
    fputs(": ", out);
    write_escaped_string(out, node->properties[i].value);
  }
  fputs("\"];\n", out);
  for (uint32_t i = 0; i < node->edge_count; i++) {
    fprintf(out, "  n%u -> n%u [label=\"", index, node->edges[i].node);
    write_escaped_string(out, node->edges[i].name);
    fputs("\"];\n", out);
  }
}

// Writes basic block `index` as one DOT node, because Graphviz layout takes minutes with one DOT
// node per IR instruction.
static void write_block(FILE *out, const sonde_graph *graph, uint32_t index) {
  const sonde_block *block = &graph->blocks[index];
  fprintf(out, "  b%u [fontname=monospace, label=\"B%u\\l", index, index);
  for (uint32_t i = 0; i < block->count; i++) {
    if (sonde__write_instruction(out, graph, block->first + i, write_escaped_string))
      fputs("\\l", out);
  }
  fputs("\"];\n", out);
  for (uint32_t i = 0; i < block->successor_count; i++) {
    fprintf(out, "  b%u -> b%u;\n", index, block->successors[i]);
  }
}

static void write_graph(sonde__dump_document *document, const sonde_graph *graph) {
  FILE *out = document->out;
  fputs("digraph {\n  node [shape=box];\n  label=\"", out);
  write_escaped_string(out, document->name);
  fputs(": ", out);
  write_escaped_string(out, graph->title);
  fputs("\";\n", out);
  for (uint32_t i = 0; i < graph->block_count; i++) write_block(out, graph, i);
  for (uint32_t i = 0; graph->block_count == 0 && i < graph->node_count; i++)
    write_node(out, graph, i);
  fputs("}\n", out);
}

const sonde__dump_format sonde__dot_format = {
    .name = "dot",
    .extension = ".dot",
    .directory_extension = ".graphs",
    .types = SONDE__GRAPH_MASK_DEFAULT,
    .write = write_graph,
};
