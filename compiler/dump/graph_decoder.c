// Decodes the command stream described in graph_encoder.h.
#include "compiler/dump/graph_encoder.h"
#include <stdlib.h>
#include <string.h>

typedef struct instruction {
  sonde__graph_command command;
  const char *first, *second;
} instruction;

// The preallocated arrays of one graph, and the number of used elements in each.
typedef struct graph_builder {
  sonde_graph graph;
  sonde_graph_node *nodes;
  sonde_block *blocks;
  sonde_property *properties;
  sonde_edge *edges;
  uint32_t *successors;
  size_t property_count, edge_count, successor_count;
} graph_builder;

// Decodes the command at `*cursor` into `out`, and advances `*cursor`. Returns false if no complete
// command precedes `end`, as when a worker crash truncates the input.
static bool read_instruction(const char **cursor, const char *end, instruction *out) {
  const char *second = memchr(*cursor, '\0', (size_t)(end - *cursor));
  const char *last = second ? memchr(second + 1, '\0', (size_t)(end - second - 1)) : nullptr;
  if (!last) return false;
  *out = (instruction){(sonde__graph_command) * *cursor, *cursor + 1, second + 1};
  *cursor = last + 1;
  return true;
}

static uint32_t parse_operand(const instruction *self) {
  return (uint32_t)strtoul(self->second, nullptr, 10);
}

static void add_node(graph_builder *self, const instruction *current) {
  self->nodes[self->graph.node_count++] =
      (sonde_graph_node){.kind = current->first,
                         .label = current->second,
                         .properties = self->properties + self->property_count,
                         .edges = self->edges + self->edge_count};
  if (self->graph.block_count > 0) self->blocks[self->graph.block_count - 1].count++;
}

static void apply_instruction(graph_builder *self, const instruction *current) {
  sonde_graph *graph = &self->graph;
  switch (current->command) {
  case SONDE__COMMAND_NODE: add_node(self, current); break;
  case SONDE__COMMAND_PROPERTY:
    self->properties[self->property_count++] = (sonde_property){current->first, current->second};
    self->nodes[graph->node_count - 1].property_count++;
    break;
  case SONDE__COMMAND_INPUT:
  case SONDE__COMMAND_SUCCESSOR:
    self->edges[self->edge_count++] = (sonde_edge){current->first, parse_operand(current),
                                                   current->command == SONDE__COMMAND_INPUT};
    self->nodes[graph->node_count - 1].edge_count++;
    break;
  case SONDE__COMMAND_BLOCK:
    self->blocks[graph->block_count++] = (sonde_block){
        .first = graph->node_count, .successors = self->successors + self->successor_count};
    break;
  case SONDE__COMMAND_BLOCK_SUCCESSOR:
    self->successors[self->successor_count++] = parse_operand(current);
    self->blocks[graph->block_count - 1].successor_count++;
    break;
  default: break;
  }
}

// Decodes the graph that starts with `begin` and passes it to `handler`. Skips a truncated graph.
// Returns false on allocation failure.
static bool decode_graph(const instruction *begin, const char *cursor, const char *end,
                         const sonde_dump_handler *handler) {
  size_t counts[128] = {};
  instruction current = *begin;
  for (const char *lookahead = cursor; current.command != SONDE__COMMAND_END_GRAPH;
       counts[current.command % 128]++) {
    if (!read_instruction(&lookahead, end, &current)) return true;
  }
  graph_builder self = {
      .nodes = calloc(counts[SONDE__COMMAND_NODE] + 1, sizeof *self.nodes),
      .blocks = calloc(counts[SONDE__COMMAND_BLOCK] + 1, sizeof *self.blocks),
      .properties = calloc(counts[SONDE__COMMAND_PROPERTY] + 1, sizeof *self.properties),
      .edges = calloc(counts[SONDE__COMMAND_INPUT] + counts[SONDE__COMMAND_SUCCESSOR] + 1,
                      sizeof *self.edges),
      .successors = calloc(counts[SONDE__COMMAND_BLOCK_SUCCESSOR] + 1, sizeof *self.successors),
  };
  self.graph = (sonde_graph){.type = (sonde_graph_type)(parse_operand(begin) >> 1),
                             .title = begin->first,
                             .is_clean = parse_operand(begin) & 1,
                             .nodes = self.nodes,
                             .blocks = self.blocks};
  bool is_allocated = self.nodes && self.blocks && self.properties && self.edges && self.successors;
  if (is_allocated) {
    while (read_instruction(&cursor, end, &current) && current.command != SONDE__COMMAND_END_GRAPH)
      apply_instruction(&self, &current);
    handler->write(handler->data, &self.graph);
  }
  free(self.nodes);
  free(self.blocks);
  free(self.properties);
  free(self.edges);
  free(self.successors);
  return is_allocated;
}

bool sonde__decode_graphs(const char *encoded, size_t size, const sonde_dump_handler *handler) {
  if (size == 0) return true;
  bool succeeded = true;
  instruction current;
  for (const char *cursor = encoded; read_instruction(&cursor, encoded + size, &current);) {
    if (current.command == SONDE__COMMAND_OPEN_GROUP && handler->open_group) {
      handler->open_group(handler->data, current.first);
    } else if (current.command == SONDE__COMMAND_CLOSE_GROUP && handler->close_group) {
      handler->close_group(handler->data);
    } else if (current.command == SONDE__COMMAND_BEGIN_GRAPH && handler->write) {
      succeeded &= decode_graph(&current, cursor, encoded + size, handler);
    }
  }
  return succeeded;
}
