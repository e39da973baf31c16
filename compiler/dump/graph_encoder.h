// Serializes graphs and groups as a flat command stream. The host encodes under the tree lock, and
// the worker encodes after each phase. Both streams are decoded for the handlers later, with no
// lock held.
//
// Write errors are recorded in the stream's error indicator.
#ifndef SONDE_COMPILER_DUMP_GRAPH_ENCODER_H
#define SONDE_COMPILER_DUMP_GRAPH_ENCODER_H

#include <sonde/graph.h>
#include <stdio.h>

#define SONDE__CHECK_PRINTF_FORMAT(position) [[gnu::format(printf, position, (position) + 1)]]

// A command is one opcode character followed by two NUL-terminated strings.
typedef enum sonde__graph_command {
  SONDE__COMMAND_OPEN_GROUP = '(',
  SONDE__COMMAND_CLOSE_GROUP = ')',
  SONDE__COMMAND_BEGIN_GRAPH = 'G',
  SONDE__COMMAND_END_GRAPH = 'E',
  SONDE__COMMAND_BLOCK = 'B',
  SONDE__COMMAND_BLOCK_SUCCESSOR = 'T',
  SONDE__COMMAND_NODE = 'N',
  SONDE__COMMAND_PROPERTY = 'P',
  SONDE__COMMAND_INPUT = 'I',
  SONDE__COMMAND_SUCCESSOR = 'S',
} sonde__graph_command;

void sonde__encode_group_begin(FILE *out, const char *name);
void sonde__encode_group_end(FILE *out);
void sonde__encode_graph_begin(FILE *out, sonde_graph_type type, const char *title, bool is_clean);
void sonde__encode_graph_end(FILE *out);

// Starts a block, which contains all nodes up to the next block. Nodes and blocks are numbered from
// 0 in encoding order.
void sonde__encode_block(FILE *out);
void sonde__encode_block_successor(FILE *out, uint32_t block);
SONDE__CHECK_PRINTF_FORMAT(3)
void sonde__encode_node(FILE *out, const char *kind, const char *label, ...);

// sonde__encode_property and sonde__encode_edge add to the most recently encoded node. A node's
// input edges must precede its successor edges.
SONDE__CHECK_PRINTF_FORMAT(3)
void sonde__encode_property(FILE *out, const char *name, const char *value, ...);
SONDE__CHECK_PRINTF_FORMAT(4)
void sonde__encode_edge(FILE *out, sonde__graph_command command, uint32_t node, const char *name,
                        ...);

// Replaces control characters and invalid UTF-8 bytes with question marks.
void sonde__replace_unprintable_characters(char *string);

// Passes each group and each complete graph to `handler`. Returns false on allocation failure.
[[nodiscard]] bool sonde__decode_graphs(const char *encoded, size_t size,
                                        const sonde_dump_handler *handler);

#endif
