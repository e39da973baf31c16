// Writes the Ideal Graph Visualizer's XML format.
#include "compiler/dump/format.h"
#include <sonde/escape.h>

static void write_property(FILE *out, const char *name, const char *value) {
  fputs("<p name=\"", out);
  sonde_write_xml_string(name, out);
  fputs("\">", out);
  sonde_write_xml_string(value, out);
  fputs("</p>", out);
}

static void write_nodes(FILE *out, const sonde_graph *graph) {
  fputs("<nodes>\n", out);
  for (uint32_t i = 0; i < graph->node_count; i++) {
    const sonde_graph_node *node = &graph->nodes[i];
    fprintf(out, "<node id=\"%u\"><properties><p name=\"idx\">%u</p>", i, i);
    write_property(out, "name", node->label);
    write_property(out, "class", node->kind);
    for (uint32_t j = 0; j < node->property_count; j++) {
      write_property(out, node->properties[j].name, node->properties[j].value);
    }
    fputs("</properties></node>\n", out);
  }
  fputs("</nodes>\n", out);
}

// An input edge goes from the definition to its user, and a successor edge from the node to its
// successor.
static void write_edges(FILE *out, const sonde_graph *graph) {
  fputs("<edges>\n", out);
  for (uint32_t i = 0; i < graph->node_count; i++) {
    const sonde_graph_node *node = &graph->nodes[i];
    uint32_t input_count = sonde__count_inputs(node);
    for (uint32_t j = 0; j < node->edge_count; j++) {
      const sonde_edge *edge = &node->edges[j];
      if (edge->is_input) {
        fprintf(out, "<edge from=\"%u\" to=\"%u\" toIndex=\"%u\"", edge->node, i, j + 1);
      } else {
        fprintf(out, "<edge from=\"%u\" to=\"%u\" fromIndex=\"%u\"", i, edge->node,
                j - input_count);
      }
      fputs(" label=\"", out);
      sonde_write_xml_string(edge->name, out);
      fputs("\"/>\n", out);
    }
  }
  fputs("</edges>\n", out);
}

static void write_blocks(FILE *out, const sonde_graph *graph) {
  fputs("<controlFlow>\n", out);
  for (uint32_t i = 0; i < graph->block_count; i++) {
    const sonde_block *block = &graph->blocks[i];
    fprintf(out, "<block name=\"%u\"><successors>", i);
    for (uint32_t j = 0; j < block->successor_count; j++) {
      fprintf(out, "<successor name=\"%u\"/>", block->successors[j]);
    }
    fputs("</successors><nodes>", out);
    for (uint32_t j = 0; j < block->count; j++) fprintf(out, "<node id=\"%u\"/>", block->first + j);
    fputs("</nodes></block>\n", out);
  }
  fputs("</controlFlow>\n", out);
}

static void write_graph(sonde__dump_document *document, const sonde_graph *graph) {
  FILE *out = document->out;
  fputs("<graph name=\"", out);
  sonde_write_xml_string(graph->title, out);
  fputs("\">\n", out);
  write_nodes(out, graph);
  write_edges(out, graph);
  if (graph->block_count > 0) write_blocks(out, graph);
  fputs("</graph>\n", out);
}

static void begin_document(sonde__dump_document *document) {
  fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<graphDocument>\n", document->out);
}

static void open_group(sonde__dump_document *document, const char *name) {
  fputs("<group><properties>", document->out);
  write_property(document->out, "name", name);
  fputs("</properties>\n", document->out);
}

static void close_group(sonde__dump_document *document) {
  fputs("</group>\n", document->out);
}

static void end_document(sonde__dump_document *document) {
  fputs("</graphDocument>\n", document->out);
}

const sonde__dump_format sonde__xml_format = {
    .name = "xml",
    .extension = ".gv.xml",
    .types = SONDE__GRAPH_MASK_DEFAULT,
    .supports_viewer = true,
    .begin = begin_document,
    .open_group = open_group,
    .write = write_graph,
    .close_group = close_group,
    .end = end_document,
};
